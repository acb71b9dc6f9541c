//! A suite's options, and what the rest of the program is told about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::process::Command;
use super::{list, trials};
use crate::budget::Halt;
use crate::config::Direction;
use crate::env::{Input, Use};
use crate::grader::{CaseData, ScoreRange};
use crate::input::JsonPlace;
use crate::results::ResultFormat;
use crate::task::kind::{Configurable, TaskFault, required};
use crate::task::{Loader, Payment, Preparation, Properties, Start, TaskRun, TaskType};

/// How the SDKs of the providers, Inspect and promptfoo begin the text of an error that is the provider's.
const OUTAGE_PATTERN: &str = concat!(
    r"^(?:RetryError\b|API (?:call )?error: (?:40[138]|429|5\d\d|.*(?:fetch failed|timed out|[Rr]ate.?limit))|",
    r"(?:failed on \w+ with .)?(?:(?:openai|anthropic|litellm)[\w.]*\.)?",
    r"(?:RateLimit|APIConnection|APITimeout|Overloaded)Error\b|",
    r"(?:(?:openai|anthropic|litellm)[\w.]*\.)?\w+Error\W+Error code: (?:40[138]|429|5\d\d))"
);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Runs in the workspace.
    command: Option<String>,
    /// The format of what a suite writes to `$METAHARNESS_RESULTS`. Default: `jsonl`.
    format: Option<ResultFormat>,
    /// Prints the ids of a suite's cases, one a line. Without it, they are those of a first run on the baseline.
    list_command: Option<String>,
    /// Runs once for each candidate and repeat, and leaves what it has learned in `$METAHARNESS_STATE_DIR`.
    prepare_command: Option<String>,
    /// Seconds allowed for one run of `prepare_command`. Default: 3600.
    prepare_timeout_seconds: Option<f64>,
    /// Which of Inspect's scorers gives the score. Default: the task's headline, or else its first.
    scorer: Option<String>,
    /// A regular expression for the failure text of a case that met an outage, and is run again. "" matches none.
    outage_pattern: Option<String>,
}

pub struct Suite {
    command: Command,
    list_command: Option<String>,
    preparation: Option<Preparation>,
    direction: Direction,
}

impl Configurable for Suite {
    const NAME: &'static str = "suite";
    type Options = Options;

    fn new(options: &mut Options, _: &JsonPlace, loader: &mut Loader) -> Result<Self, TaskFault> {
        let format = options.format.unwrap_or_default();
        if options.scorer.is_some() && format != ResultFormat::Inspect {
            return Err("`scorer` is only for the `format` \"inspect\"; remove it".into());
        }
        if options.list_command.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err("`list_command` is empty; write a command, or remove the key".into());
        }
        let pattern = Some(options.outage_pattern.as_deref().unwrap_or(OUTAGE_PATTERN));
        let outage = pattern.filter(|pattern| !pattern.is_empty()).map(regex::Regex::new).transpose();
        let command = Command {
            text: required("command", &options.command)?,
            format,
            scorer: options.scorer.clone(),
            outage: outage.map_err(|error| format!("`outage_pattern` is no regular expression: {error}"))?,
        };
        Ok(Self {
            command,
            list_command: options.list_command.clone(),
            preparation: Preparation::new(&options.prepare_command, options.prepare_timeout_seconds)?,
            direction: loader.project.config.direction,
        })
    }
}

impl TaskType for Suite {
    fn properties(&self) -> Properties {
        let score = match self.direction {
            _ if self.command.format.has_tests() => ScoreRange::PassOrFail,
            Direction::Maximize => ScoreRange::OutOfOne,
            Direction::Minimize => ScoreRange::Measurement,
        };
        Properties { is_sample: true, score, payment: Payment::Metered, start: Start::PerPass }
    }

    fn inputs(&self) -> Vec<Input> {
        let commands = [&self.command.text].into_iter().chain(&self.list_command);
        let own = commands.map(|command| Input::command(command, Use::Scorer));
        own.chain(self.preparation.iter().map(Preparation::input)).collect()
    }

    fn lists_cases(&self) -> bool {
        true
    }

    fn preparation(&self) -> Option<&Preparation> {
        self.preparation.as_ref()
    }

    fn question(&self, case: &CaseData) -> Option<String> {
        Some(format!("{}\n{}", self.command.text, case.id.as_ref()?))
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        match (&run.only_case().id, &self.list_command) {
            (Some(_), _) => trials::run(&self.command, run),
            (None, Some(list_command)) => list::from_command(list_command, self.command.format, run),
            (None, None) => list::from_first_run(&self.command, run),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_providers_own_failure_is_an_outage() {
        let outage = regex::Regex::new(OUTAGE_PATTERN).unwrap();
        for text in [
            "openai.RateLimitError: Error code: 429",
            "anthropic._exceptions.OverloadedError: Error code: 529",
            "failed on setup with \"openai.APIConnectionError: Connection error.\"",
            "AuthenticationError(\"Error code: 401 - {}\")",
            "openai.InternalServerError: Error code: 503",
            "RetryError(<Future at 0x7f state=finished raised APIConnectionError>)",
            "API error: 500 Internal Server Error",
            "API call error: Error: Request failed after 4 retries: TypeError: fetch failed",
        ] {
            assert!(outage.is_match(text), "{text}");
        }
        for text in [
            "openai.BadRequestError: Error code: 400 - the prompt is too long",
            "API error: 400 Bad Request",
            "AssertionError: assert 'RateLimitError' in text",
            "Failed: DID NOT RAISE <class 'openai.RateLimitError'>",
            "shop.errors.RateLimitError: too many orders",
        ] {
            assert!(!outage.is_match(text), "{text}");
        }
    }
}
