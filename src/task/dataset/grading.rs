//! Grades one answer, and makes a trial of the result.

use serde_json::Value;

use crate::budget::{Halt, Loss};
use crate::env::Use;
use crate::grader::{Answer, CaseData, Grader, Grading};
use crate::store::TrialStatus;
use crate::task::{Scored, TaskRun};

pub(super) fn grade(
    run: &TaskRun,
    grader: &dyn Grader,
    position: usize,
    case: &CaseData,
    output: &Value,
) -> Result<Scored, Halt> {
    let Grading { result, metrics, prepaid_usd } = grader.grade(&Answer {
        case,
        output,
        context: run.context,
        workspace: Some(run.workspace()?),
        split: run.batch.split,
        task: &run.task.id,
        timeout: run.task.timeout,
        trial_variables: &|| run.variables(),
        devices: &run.batch.devices,
        trace: &|lines| run.append(case.id.as_deref(), "trace.jsonl", lines),
        grader_files: &|| run.task.files_for(&[Use::Grader]).cloned().collect(),
        book_loss: &|usd| {
            run.report(usd.map_or(Loss::Unreadable, |usd| Loss::Repeated { task: run.task.id.clone(), usd }))
        },
    })?;
    let mut trial = match result {
        Ok(grade) => run.trial(case, grade.status, Some(grade.score), &grade.feedback),
        Err(why) => run.trial(case, TrialStatus::Error, None, &why.to_string()),
    };
    trial.metrics = metrics;
    Ok(Scored { position, trial, prepaid_usd })
}
