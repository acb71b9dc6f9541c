//! The `file_phrase` task: a file must hold some phrases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::{Configurable, TaskFault, required};
use super::{Loader, Payment, Properties, Start, TaskRun, TaskType};
use crate::agent::RequiredText;
use crate::budget::Halt;
use crate::config::relative_path;
use crate::env::Input;
use crate::grader::ScoreRange;
use crate::input::JsonPlace;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The file, in the workspace.
    path: Option<String>,
    /// The phrases that it must hold, exactly as they are written.
    required_phrases: Option<Vec<String>>,
}

pub struct FilePhrase {
    path: String,
    phrases: Vec<String>,
}

impl Configurable for FilePhrase {
    const NAME: &'static str = "file_phrase";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, _: &mut Loader) -> Result<Self, TaskFault> {
        let path = relative_path(&required("path", &options.path)?).map_err(|why| format!("`path` {why}"))?;
        Ok(Self { path, phrases: options.required_phrases.clone().unwrap_or_default() })
    }
}

impl FilePhrase {
    fn text(&self) -> RequiredText<'_> {
        RequiredText { path: &self.path, phrases: &self.phrases }
    }
}

impl TaskType for FilePhrase {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: false,
            score: ScoreRange::PassOrFail,
            payment: Payment::NoProgram,
            start: Start::SharedCheckout,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn required_text(&self) -> Option<RequiredText<'_>> {
        Some(self.text())
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let path = &self.path;
        let problem = match self.text().missing_in(run.workspace()?) {
            Ok(missing) if missing.is_empty() => String::new(),
            Ok(missing) => {
                let quoted: Vec<String> = missing.iter().map(|phrase| format!("{phrase:?}")).collect();
                format!("{path} lacks {}", quoted.join(", "))
            }
            Err(why) => format!("{path} {why}"),
        };
        let mut trial = run.pass_or_fail(run.only_case(), problem.is_empty(), &problem);
        trial.input = path.as_str().into();
        trial.expected = self.phrases.as_slice().into();
        run.save_only(trial, 0.0)
    }
}
