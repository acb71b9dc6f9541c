//! The `command` grader's option, and what it remembers from one answer to the next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blame::Record;
use super::program::GraderProgram;
use super::prove::prove;
use crate::budget::Halt;
use crate::config::Project;
use crate::env::{Input, Use};
use crate::grader::kind::Configurable;
use crate::grader::{Answer, Grader, Grading, Probe, Proof, ScoreRange};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Gets the case and the answer as JSON on stdin.
    command: String,
}

pub struct Command {
    program: GraderProgram,
    record: Record,
}

impl Configurable for Command {
    const NAME: &'static str = "command";
    type Options = Options;

    fn new(options: Options, _: &Project) -> Result<Self, String> {
        if options.command.trim().is_empty() {
            return Err("the grader's `command` is empty, which would pass every answer; fill it in".into());
        }
        Ok(Self { program: GraderProgram::new(options.command), record: Record::default() })
    }
}

impl Grader for Command {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::OutOfOne
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::command(&self.program.command, Use::Grader)]
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn needs_expected(&self) -> bool {
        false
    }

    fn prove(&self, probe: &Probe) -> Result<Proof, Halt> {
        prove(&self.program, &self.record, probe, &|case| self.own_answers(case))
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        self.record.grade(&self.program, answer)
    }
}
