//! Turns the runs of a suite's command into one trial for each case that was asked for.

use super::process::{Command, Ran};
use crate::budget::{Halt, Loss};
use crate::config::Direction;
use crate::env::Notice;
use crate::grader::CaseData;
use crate::input::some_of;
use crate::process::{Ending, clip};
use crate::results::{CaseFinder, CaseResult, CaseStatus, ResultFormat, SuiteReport};
use crate::store::{CandidateId, Trial, TrialStatus};
use crate::task::artifacts::Kept;
use crate::task::feedback::{load_errors_in, without_source};
use crate::task::harness::broken_status;
use crate::task::run::bounded;
use crate::task::{Scored, TaskRun};
use crate::workspace::remove_all;

fn id_of(case: &CaseData) -> &str {
    case.id.as_deref().unwrap_or_default()
}

/// Runs the command, and again for the cases that met an outage.
pub(super) fn run(command: &Command, run: &TaskRun) -> Result<(), Halt> {
    let mut pending = run.cases.clone();
    let mut outages = 0;
    loop {
        let ids: Vec<&str> = pending.iter().map(|(_, case)| id_of(case)).collect();
        let ran = command.run(run, &ids)?;
        let costs = ran.book(run)?;
        let finder =
            ran.report.as_ref().ok().map(|report| CaseFinder::new(report, command.format.has_tests()));
        let results: Vec<_> = ids.iter().map(|id| finder.as_ref()?.find(id)).collect();
        let missing: Vec<&str> =
            ids.iter().zip(&results).filter(|(_, it)| it.is_none()).map(|(id, _)| *id).collect();
        let absence = (!missing.is_empty()).then(|| Absence::of(command, run, &ran, &missing));
        let is_only_one = ran.figures().cases <= 1;

        let mut trials = Vec::new();
        let mut outage = None;
        for ((position, case), result) in std::mem::take(&mut pending).into_iter().zip(results) {
            if let Some(problem) = result.as_ref().and_then(|result| command.outage_of(result)) {
                outage = Some(problem);
                pending.push((position, case));
                continue;
            }
            let mut trial = match (&result, &absence) {
                (Some(result), _) if result.status != CaseStatus::Skipped => {
                    trial_of(command, run, case, result)
                }
                (None, Some(absence)) => run.trial(case, absence.status, absence.score, &absence.feedback),
                _ => run.trial(case, TrialStatus::Failed, Some(0.0), "the test was skipped"),
            };
            let seconds =
                ran.finished.seconds / if is_only_one { ids.len() } else { ran.figures().cases } as f64;
            trial.seconds = result.as_ref().and_then(|result| result.seconds).unwrap_or(seconds);
            trial.metrics = costs.metrics_of(run, id_of(case), result.as_ref())?;
            trial.reading.suite = Some(ran.figures());
            run.log(case.id.as_deref(), result.as_ref().map_or("", |result| &result.log))?;
            run.append(case.id.as_deref(), "trace.jsonl", &costs.trace_of(id_of(case)))?;
            let prepaid_usd = trial.metrics.get("cost_usd").copied().unwrap_or(0.0);
            trials.push(Scored { position, trial, prepaid_usd });
        }
        keep_artifacts(command, run, &mut trials)?;
        for warning in ran.report.iter().flat_map(|report| &report.warnings) {
            warn(run, warning);
        }
        if !trials.is_empty() {
            outages = 0;
            run.save(trials)?;
        }
        let Some(problem) = outage else { return Ok(()) };
        outages += 1;
        // The command may run all its cases again, whatever it is asked for.
        run.report(Loss::Advance { task: run.task.id.clone(), usd: 0.0, needed_usd: costs.total_usd })?;
        let problem =
            format!("{problem} (if that is the candidate's own failure, set the task's `outage_pattern`)");
        run.context.retries().back_off(&run.describe(), problem, outages)?;
    }
}

fn warn(run: &TaskRun, what: &str) {
    run.context.notify(Notice::Warning(format!("{} {what}", run.describe())));
}

fn is_minimizing(run: &TaskRun) -> bool {
    run.context.project.config.direction == Direction::Minimize
}

fn trial_of(command: &Command, run: &TaskRun, case: &CaseData, result: &CaseResult) -> Trial {
    let status = match result.status {
        _ if result.score.is_none() => TrialStatus::Error,
        CaseStatus::Crashed | CaseStatus::Ungraded => TrialStatus::Error,
        // A measurement neither passes nor fails.
        _ if is_minimizing(run) && !command.format.has_tests() => TrialStatus::Passed,
        CaseStatus::Passed => TrialStatus::Passed,
        CaseStatus::Failed | CaseStatus::Skipped => TrialStatus::Failed,
    };
    let quotes_source = command.format == ResultFormat::Junit && run.has_private_task_logs();
    let feedback = if quotes_source { without_source(&result.feedback) } else { result.feedback.clone() };
    Trial {
        input: bounded(&result.input),
        expected: bounded(&result.expected),
        output: bounded(&result.output),
        ..run.trial(case, status, result.score, feedback.trim())
    }
}

/// Keeps each case's own folder of artifacts, and then the rest as the task's.
fn keep_artifacts(command: &Command, run: &TaskRun, trials: &mut [Scored]) -> anyhow::Result<()> {
    let harness = command.harness(run);
    let mut kept = Vec::new();
    for Scored { trial, .. } in trials.iter_mut() {
        if let Some(folder) = harness.artifacts_of(trial.case.as_deref().unwrap_or_default())? {
            run.keep_artifacts(trial, &folder)?;
            kept.push(folder);
        }
    }
    kept.iter().try_for_each(|folder| remove_all(folder))?;
    let rest = Kept::of_case(run, None, &harness.artifacts_dir()?)?;
    if !run.has_private_task_logs() {
        trials.iter_mut().for_each(|scored| rest.name_in(&mut scored.trial));
    }
    Ok(())
}

/// What becomes of the cases for which a run has no result.
struct Absence {
    status: TrialStatus,
    score: Option<f64>,
    feedback: String,
}

impl Absence {
    fn of(command: &Command, run: &TaskRun, ran: &Ran, missing: &[&str]) -> Self {
        let finished = &ran.finished;
        let is_baseline = run.batch.candidate == CandidateId::BASELINE;
        let (score, summary, details) = match &ran.report {
            Err(problem) => (None, command.summarize(finished, problem), command.explain(finished, problem)),
            Ok(report) => {
                let summary =
                    format!("the suite {}, and has no result for this case", finished.ending_text());
                let output = format!("{}\n{}", clip(&report.load_errors, 3000), clip(&finished.log(), 3000));
                let has_none = missing.len() == ran.figures().asked && finished.ending != Ending::TimedOut;
                if run.batch.round == 0 && has_none && missing.len() > 1 && report.ran().next().is_some() {
                    let summary =
                        "the suite has results for none of the cases that it was asked for".to_owned();
                    let details = format!("{summary}: {}", compare_ids(missing, report));
                    (None, summary, details)
                } else {
                    if is_baseline && run.batch.repeat == 0 {
                        warn(
                            run,
                            &format!(
                                "has no result on the baseline for some cases, so they fail: {}",
                                compare_ids(missing, report)
                            ),
                        );
                    }
                    // A case that is left out must never do better than one that is run.
                    let is_zero_good = is_minimizing(run)
                        || (run.batch.has_negative_scores && !command.format.has_tests())
                        || report.ran().any(|(_, it)| it.score.is_some_and(|score| score < 0.0));
                    ((!is_zero_good).then_some(0.0), summary.clone(), format!("{summary}\n{}", output.trim()))
                }
            }
        };
        let is_failure = score.is_some() && finished.ending != Ending::TimedOut;
        let status = if is_failure { TrialStatus::Failed } else { broken_status(finished) };
        if !run.has_private_task_logs() {
            return Self { status, score, feedback: details.trim_end().to_owned() };
        }
        // The user gets the details, and the proposer only what no held-out case can have caused.
        if is_baseline && score.is_none() {
            warn(run, &format!("gives the baseline no score, since {details}"));
        }
        let _ = run.log(None, &format!("--- no result\n{}\n", details.lines().next().unwrap_or_default()));
        let load_errors = ran.report.as_ref().map_or("", |report| &report.load_errors);
        // Once cases have run, any line of the output may be about one of them.
        let load_errors = match ran.report.iter().any(|report| report.ran().next().is_some()) {
            true if command.format == ResultFormat::GoTest => {
                load_errors_in(&format!("{load_errors}\n{}", finished.stderr))
            }
            true => load_errors_in(load_errors),
            false => load_errors_in(&format!("{load_errors}\n{}\n{}", finished.stderr, finished.stdout)),
        };
        let log = run.log_file(None, "log");
        let log = log.file_name().unwrap_or_default().display();
        let feedback =
            format!("{summary}; its output is in {log}, which proposers are not shown\n{load_errors}");
        Self { status, score, feedback: feedback.trim_end().to_owned() }
    }
}

fn compare_ids(missing: &[&str], report: &SuiteReport) -> String {
    let quoted = |id: &str| format!("`{id}`");
    format!(
        "it was asked for {}, and reported {}",
        some_of(missing.iter().copied().map(quoted), 3),
        Some(some_of(report.ran().map(|(id, _)| quoted(id)), 3))
            .filter(|ids| !ids.is_empty())
            .unwrap_or("none".into())
    )
}
