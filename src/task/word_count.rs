//! The `word_count` task, for tests of the loop: it counts the words of a file, and starts no program.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::{Configurable, TaskFault, required};
use super::{Loader, Payment, Properties, Start, TaskRun, TaskType};
use crate::budget::Halt;
use crate::env::Input;
use crate::grader::ScoreRange;
use crate::input::JsonPlace;
use crate::store::TrialStatus;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    path: Option<String>,
    /// What each trial says it cost.
    usd: Option<f64>,
}

pub struct WordCount {
    path: String,
    usd: Option<f64>,
}

impl Configurable for WordCount {
    const NAME: &'static str = "word_count";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, _: &mut Loader) -> Result<Self, TaskFault> {
        Ok(Self { path: required("path", &options.path)?, usd: options.usd })
    }
}

impl TaskType for WordCount {
    fn properties(&self) -> Properties {
        Properties {
            is_sample: false,
            score: ScoreRange::Measurement,
            payment: Payment::Metered,
            start: Start::PerCase,
        }
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    /// A file that holds the word `crash` has no score.
    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let bytes = run.workspace()?.read_file(&self.path).map_err(anyhow::Error::msg)?;
        let text = String::from_utf8(bytes)?;
        let mut trial = match text.contains("crash") {
            true => run.trial(run.only_case(), TrialStatus::Error, None, "it crashed"),
            false => run.trial(
                run.only_case(),
                TrialStatus::Passed,
                Some(text.split_whitespace().count() as f64),
                "",
            ),
        };
        trial.metrics.extend(self.usd.map(|usd| ("cost_usd".into(), usd)));
        run.save_only(trial, 0.0)
    }
}
