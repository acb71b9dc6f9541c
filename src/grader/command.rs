//! The `command` grader: a program of the user's, which runs in the project folder, out of the candidate's reach.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answer::NoGrade;
use super::kind::Configurable;
use super::{Answer, Grade, Grader, Grading, ScoreLine, ScoreRange};
use crate::budget::Halt;
use crate::config::{Direction, Project};
use crate::env::{Attempt, Input, Program, Role, Use};
use crate::process::Ending;
use crate::store::TrialStatus;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// Gets the case and the answer as JSON on stdin.
    command: String,
}

impl Configurable for Command {
    const NAME: &'static str = "command";
    type Options = Self;

    fn new(options: Self, _: &Project) -> Result<Self, String> {
        Ok(options)
    }
}

impl Grader for Command {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::OutOfOne
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::command(&self.command, Use::Grader)]
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn needs_expected(&self) -> bool {
        false
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        let Answer { case, output, context, workspace, .. } = *answer;
        let id = case.id.as_deref().unwrap_or_default();
        let question = json!({"id": id, "input": case.input, "expected": case.expected, "output": output});
        let program = Program::shell(&self.command, answer.timeout)
            .in_folder(&context.project.dir)
            .variables((answer.trial_variables)().workspace(workspace.path()))
            .stdin(format!("{question}\n"));
        let what = format!("the grader of the {} task `{}`", answer.split.name(), answer.task);
        let finished =
            context.retries().run(&what, || workspace.run(Role::Grader, program.clone()).map(Attempt::of))?;

        let line = ScoreLine::read(&finished.stdout);
        let printed = format!("{}\n{}", finished.stdout.trim(), finished.stderr.trim());
        // A loss has no pass mark, and the 0 of a grader that fails would be the best possible loss.
        let is_loss = context.project.config.direction == Direction::Minimize;
        let result = match (finished.ending, &line) {
            (Ending::Exited(0), Some(ScoreLine { score: Some(score), feedback, .. })) => {
                let status = if is_loss || *score >= 1.0 { TrialStatus::Passed } else { TrialStatus::Failed };
                Ok(Grade { status, score: *score, feedback: feedback.clone() })
            }
            (Ending::Exited(0), None) => Ok(Grade::pass_or_fail(true, printed.trim())),
            (Ending::Exited(1), _) if !is_loss => Ok(Grade::pass_or_fail(false, printed.trim())),
            _ => Err(NoGrade::ProgramFailed(finished.explain())),
        };
        Ok(Grading { metrics: line.unwrap_or_default().metrics, ..result.into() })
    }
}
