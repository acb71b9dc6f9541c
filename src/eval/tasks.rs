//! Runs one job, in one slot: `file_phrase`, `command` and `metric` tasks here, and data sets next door.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use super::score_line::{ScoreLine, finite, last_match};
use super::{Actor, Attempt, Purchase, Site, Till, dataset, solving};
use crate::config::{Case, Split, Suite, Task, TaskKind};
use crate::process::{Ending, Finished, Job, Pace, clip};
use crate::stats::{child_seed, derive_seed};
use crate::store::{CandidateId, Metrics, Trial, TrialStatus, append_text};
use crate::workspace::{Checkout, Purpose, TreeId};

/// The most bytes of one text in a trial's record.
const LONGEST_TEXT: usize = 16 << 10;
/// `file_phrase` and `required_files` read whole files.
const LARGEST_FILE: u64 = 64 << 20;

/// Cases of one tree at one repeat that run together.
pub struct Work<'a> {
    pub site: &'a Site<'a>,
    pub till: &'a dyn Till,
    /// The first that had the tree.
    pub candidate: CandidateId,
    pub split: Split,
    pub suite: &'a Suite,
    pub tree: TreeId,
    pub repeat: u32,
    pub round: u32,
    /// Positions in the suite.
    pub cases: Vec<usize>,
    pub logs: PathBuf,
    /// The variables by which a cluster gives the job its GPUs.
    pub devices: Vec<(String, String)>,
    /// The part of the coming trials' cost that the gateway has already booked.
    pub prepaid: Mutex<f64>,
}

/// Takes finished trials, with their positions in the suite, and saves them before it returns.
pub type Sink<'a> = dyn FnMut(Vec<(usize, Trial)>) -> Result<()> + 'a;

impl Work<'_> {
    pub fn run(&self, sink: &mut Sink) -> Result<()> {
        let first = &self.suite.cases[self.cases[0]];
        if let Some(task) = first.task.agent() {
            return sink(vec![(self.cases[0], solving::run(self, first, task)?)]);
        }
        let mut slot = self.site.lease(Purpose::Trial, self.tree)?;
        let mut traces = Vec::new();
        for (position, &at) in self.cases.iter().enumerate() {
            let case = &self.suite.cases[at];
            let mut trial = match &case.task.kind {
                TaskKind::Dataset(dataset) => return dataset::run(self, dataset, &mut slot, sink),
                TaskKind::Agent(task) => solving::run(self, case, task)?,
                TaskKind::FilePhrase { path, phrases } => self.file_phrase(case, path, phrases, &slot),
                TaskKind::Command { command, expect_exit_code } => {
                    self.command(case, command, *expect_exit_code, &mut slot)?
                }
                TaskKind::Metric { command, pattern } => {
                    self.metric(case, command, pattern.as_ref(), &mut slot)?
                }
            };
            if position + 1 < self.cases.len() && case.task.command().is_some() {
                let before = std::mem::replace(&mut traces, slot.traces()?);
                trial.changed_checkout = before != traces;
            }
            sink(vec![(at, trial)])?;
        }
        Ok(())
    }

    /// The seed that all candidates get at this repeat.
    pub fn seed(&self) -> u64 {
        child_seed(self.site.project.config.seed, "trial", self.repeat.into())
    }

    /// A job for `task`, with the variables that the task is promised.
    pub fn job(&self, task: &Task, command: &str, folder: &Path, actor: Actor, slot: &Checkout) -> Job {
        self.with_variables(self.site.prepare(Job::shell(command, folder, task.timeout), actor, slot), task)
    }

    /// Adds the variables that `task` is promised.
    pub fn with_variables(&self, job: Job, task: &Task) -> Job {
        self.with_devices(job)
            .env("METAHARNESS_TASK_ID", &task.id)
            .env("METAHARNESS_REPEAT", self.repeat.to_string())
            .env("METAHARNESS_SEED", self.seed().to_string())
            // Else a killed Python harness takes the answers in its buffer with it.
            .env("PYTHONUNBUFFERED", "1")
    }

    /// Gives a job the GPUs that a cluster has set aside for this work.
    pub fn with_devices(&self, job: Job) -> Job {
        self.devices.iter().fold(job, |job, (name, value)| job.env(name, value))
    }

    /// A job for `task` in the candidate's checkout.
    pub fn harness(&self, task: &Task, command: &str, slot: &mut Checkout) -> Job {
        self.job(task, command, &slot.path_to_use(), Actor::Candidate(self.split), slot)
    }

    /// A trial with this result and no details yet.
    pub fn trial(&self, case: &Case, status: TrialStatus, score: Option<f64>, feedback: &str) -> Trial {
        Trial {
            task: case.task.id.clone(),
            case: case.id.clone(),
            repeat: self.repeat,
            status,
            score,
            input: bounded(&case.input),
            expected: bounded(&case.expected),
            output: Value::Null,
            feedback: clip(feedback, LONGEST_TEXT).into_owned(),
            metrics: Metrics::new(),
            seconds: 0.0,
            round: self.round,
            task_hash: case.task.hash.clone(),
            returncode: None,
            changed_checkout: false,
            worker: None,
        }
    }

    /// A trial that scores 1 or 0.
    pub fn pass_or_fail(&self, case: &Case, passed: bool, feedback: &str) -> Trial {
        let status = if passed { TrialStatus::Passed } else { TrialStatus::Failed };
        self.trial(case, status, Some(passed.into()), feedback)
    }

    /// Adds to the log of the case or task called `name`.
    pub fn log(&self, name: &str, text: &str) -> Result<()> {
        if text.is_empty() { Ok(()) } else { append_text(&self.log_file(name, "log"), text) }
    }

    /// The file with this ending, in the stage's logs, of the case or task called `name`.
    pub fn log_file(&self, name: &str, ending: &str) -> PathBuf {
        let plain: String = name
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || "-_".contains(c) { c } else { '_' })
            .take(80)
            .collect();
        let tag =
            if plain == name { String::new() } else { format!("-{:04x}", derive_seed(0, name, 0) >> 48) };
        self.logs.join(format!("{plain}{tag}.r{}.{ending}", self.repeat))
    }

    /// Runs a case's process until it gives a result that is the candidate's own.
    pub fn run_case(
        &self,
        case: &Case,
        slot: &mut Checkout,
        mut run: impl FnMut(&mut Checkout) -> Result<Attempt<Finished>>,
    ) -> Result<Finished> {
        self.site.with_retries(&self.describe(&case.task), || {
            if !case.task.shares_checkout {
                slot.checkout(self.tree)?;
            }
            let attempt = run(slot)?;
            if !matches!(&attempt, Attempt::Done(finished) if finished.succeeded()) {
                slot.ensure_room()?;
            }
            Ok(attempt)
        })
    }

    /// A try that will be repeated is never a trial, so what it says it cost is booked here.
    fn attempt(&self, case: &Case, finished: Finished) -> Result<Attempt<Finished>> {
        let is_own_cost = finished.ending == Ending::TRY_AGAIN && self.site.models.frozen.is_none();
        let reported =
            is_own_cost.then(|| ScoreLine::read(&finished.stdout)?.metrics.remove("cost_usd")).flatten();
        reported.map(|usd| self.till.lose(Purchase::Trials(case.task.id.clone()), usd)).transpose()?;
        Ok(Attempt::of(finished))
    }

    /// The task, for a message.
    pub fn describe(&self, task: &Task) -> String {
        format!("the {} task `{}`", self.split.name(), task.id)
    }

    fn file_phrase(&self, case: &Case, path: &str, phrases: &[String], slot: &Checkout) -> Trial {
        let problem = match missing_phrases(slot.path(), path, phrases) {
            Ok(missing) if missing.is_empty() => String::new(),
            Ok(missing) => format!(
                "{path} lacks {}",
                missing.iter().map(|phrase| format!("{phrase:?}")).collect::<Vec<_>>().join(", ")
            ),
            Err(why) => format!("{path} {why}"),
        };
        Trial {
            input: path.into(),
            expected: phrases.into(),
            ..self.pass_or_fail(case, problem.is_empty(), &problem)
        }
    }

    fn command(&self, case: &Case, command: &str, expected: i32, slot: &mut Checkout) -> Result<Trial> {
        let wanted = Ending::Exited(expected);
        let (finished, reading) = self.run_metered(case, command, slot, |job| {
            let finished = job.run()?;
            Ok(if finished.ending == wanted {
                Attempt::Done(finished)
            } else {
                self.attempt(case, finished)?
            })
        })?;
        let mut trial = match finished.ending {
            ending if ending == wanted => self.pass_or_fail(case, true, ""),
            Ending::TimedOut => self.trial(case, TrialStatus::Timeout, Some(0.0), &finished.explain()),
            _ => self.pass_or_fail(case, false, &finished.explain()),
        };
        if let Ending::Exited(code) = finished.ending {
            trial.returncode = Some(code);
        }
        let trial =
            self.with_metrics(trial, ScoreLine::read(&finished.stdout).unwrap_or_default().metrics, &reading);
        self.with_output(Trial { expected: expected.into(), ..trial }, command, &finished)
    }

    fn metric(
        &self,
        case: &Case,
        command: &str,
        pattern: Option<&Regex>,
        slot: &mut Checkout,
    ) -> Result<Trial> {
        // The last match may lie in the part of a long output that is not kept.
        let mut streamed = None;
        let (finished, reading) = self.run_metered(case, command, slot, |job| {
            streamed = None;
            let mut follow = |line: &[u8]| {
                let found = pattern.and_then(|pattern| {
                    last_match(pattern, &String::from_utf8_lossy(line)).map(str::to_owned)
                });
                streamed = found.or(streamed.take());
                Pace::Same
            };
            self.attempt(case, job.run_with(&mut follow)?)
        })?;
        let mut line = ScoreLine::read(&finished.stdout).unwrap_or_default();
        let mut lack = "its last line has no finite score, as in {\"score\": 0.8}".to_owned();
        if let Some(pattern) = pattern {
            let found = last_match(pattern, finished.stdout_tail())
                .or(streamed.as_deref())
                .or_else(|| last_match(pattern, &finished.stderr));
            line.score = found.and_then(finite);
            lack = found.map_or(format!("nothing it printed matches `{pattern}`"), |text| {
                format!("`{text}` is not a finite number")
            });
        }
        let trial = match line.score {
            _ if !finished.succeeded() => self.trial(case, broken(&finished), None, &finished.explain()),
            Some(score) => self.trial(case, TrialStatus::Passed, Some(score), &line.feedback),
            None => self.trial(case, TrialStatus::Error, None, &lack),
        };
        self.with_output(self.with_metrics(trial, line.metrics, &reading), command, &finished)
    }

    fn with_output(&self, trial: Trial, command: &str, finished: &Finished) -> Result<Trial> {
        self.log(&trial.task, &finished.log())?;
        Ok(Trial {
            input: command.into(),
            output: clip(&finished.stdout, LONGEST_TEXT).into(),
            seconds: finished.seconds,
            ..trial
        })
    }
}

/// The status of a trial whose process did not end well.
pub(super) fn broken(finished: &Finished) -> TrialStatus {
    if finished.ending == Ending::TimedOut { TrialStatus::Timeout } else { TrialStatus::Error }
}

/// `value`, or its head and tail as text if it is long.
pub(super) fn bounded(value: &Value) -> Value {
    match crate::input::as_text(value) {
        text if text.len() > LONGEST_TEXT => clip(&text, LONGEST_TEXT).into(),
        _ => value.clone(),
    }
}

/// A file of a checkout. A link is followed only as far as the checkout goes. The error completes "the file …".
pub(super) fn read_inside(root: &Path, path: &str) -> Result<Vec<u8>, String> {
    let file = root.join(path).canonicalize().map_err(|_| "does not exist")?;
    match file.metadata() {
        _ if !file.starts_with(root) => Err("is a link that leaves the workspace".into()),
        Ok(stat) if stat.is_file() && stat.len() <= LARGEST_FILE => {
            std::fs::read(file).map_err(|error| format!("cannot be read: {error}"))
        }
        _ => Err(format!("is not a regular file of at most {} MiB", LARGEST_FILE >> 20)),
    }
}

/// The phrases that a file of a checkout lacks.
pub fn missing_phrases<'a>(
    root: &Path,
    path: &str,
    phrases: &'a [String],
) -> Result<Vec<&'a String>, String> {
    let text = String::from_utf8_lossy(&read_inside(root, path)?).replace("\r\n", "\n");
    Ok(phrases.iter().filter(|phrase| !text.contains(&phrase.replace("\r\n", "\n"))).collect())
}
