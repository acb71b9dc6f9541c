//! What a task type is given to run its cases: the workspace, the logs, and the way to save trials.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TaskInfo;
use crate::budget::{CostReporter, Halt, Loss};
use crate::config::{Split, case_name};
use crate::env::{RunContext, Variables, Workspace};
use crate::grader::CaseData;
use crate::input::as_text;
use crate::model::Account;
use crate::process::clip;
use crate::stats::{child_seed, derive_seed};
use crate::store::{CandidateId, Metrics, PRIVATE_MARK, Reading, Trial, TrialStatus, append_text};
use crate::workspace::{Purpose, Stamp, TreeId};

/// The most bytes of one text in a trial's record.
pub(super) const LONGEST_TEXT: usize = 16 << 10;

/// What the cases of a batch have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct BatchInfo {
    /// The first candidate that had the tree.
    pub candidate: CandidateId,
    pub split: Split,
    pub tree: TreeId,
    pub repeat: u32,
    /// The round that pays for it.
    pub round: u32,
    /// The folder for its logs and traces.
    pub logs: PathBuf,
    /// Whether it runs the `prepare_command` of its one case's task, in place of the case.
    pub is_preparation: bool,
    /// What that command has left for its cases.
    pub state: Option<TreeId>,
    /// Whether the baseline has scores below 0, so that the 0 of a missing case could be a gain.
    pub has_negative_scores: bool,
    /// The variables by which a cluster gives it GPUs.
    #[serde(skip)]
    pub devices: Variables,
}

impl BatchInfo {
    /// A task of the batch, for a message.
    pub fn describe(&self, task: &TaskInfo) -> String {
        match self.is_preparation {
            true => format!("`prepare_command` of the task `{}`", task.id),
            false => format!("the {} task `{}`", self.split.name(), task.id),
        }
    }

    /// What the work for the task with this id is charged to.
    pub fn account(&self, task: &str) -> Account {
        if self.is_preparation { Account::Preparation(task.into()) } else { Account::Trials(task.into()) }
    }

    /// A trial with this result and no details yet.
    pub fn trial(
        &self,
        task: &TaskInfo,
        case: &CaseData,
        status: TrialStatus,
        score: Option<f64>,
        feedback: &str,
    ) -> Trial {
        Trial {
            task: task.id.clone(),
            case: case.id.clone(),
            repeat: self.repeat,
            status,
            score,
            input: bounded(&case.input),
            expected: bounded(&case.expected),
            output: Value::Null,
            feedback: clip(feedback, LONGEST_TEXT).into_owned(),
            metrics: Metrics::new(),
            skills: None,
            artifacts: Vec::new(),
            artifacts_left_out: Vec::new(),
            seconds: 0.0,
            round: self.round,
            task_hash: task.hash.clone(),
            returncode: None,
            changed_checkout: false,
            worker: None,
            reading: Reading::default(),
        }
    }

    /// The log with this ending of a task's case, or else of the task.
    fn log_file(&self, task: &str, case: Option<&str>, ending: &str) -> PathBuf {
        let step = if self.is_preparation { "prepare." } else { "" };
        self.logs.join(format!("{}{step}{ending}", log_prefix(task, case, self.repeat)))
    }

    /// Adds each trial's trace to its `artifacts`, and gives them their stored paths. Their logs must have arrived.
    pub fn complete_artifacts(&self, trials: &mut [Scored]) {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // This saves a look for each trial of a harness that leaves no logs.
        let has_logs = self.logs.exists();
        for Scored { trial, .. } in trials {
            if has_logs {
                let trace = self.log_file(&trial.task, trial.case.as_deref(), "trace.jsonl");
                trial.artifacts.extend(trace.exists().then(|| name(&trace)));
            }
            for path in &mut trial.artifacts {
                *path = format!("{}/{path}", name(&self.logs));
            }
        }
    }
}

/// What the names of the logs of a task's case, or else of the task, start with.
pub fn log_prefix(task: &str, case: Option<&str>, repeat: u32) -> String {
    let name = case_name(task, case);
    let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let mut plain: String = name.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
    plain.truncate(plain.floor_char_boundary(80));
    // The whole hash tells apart the names that were changed, and those that a file system may normalize.
    let is_whole = plain == name && name.is_ascii();
    let tag = if is_whole { String::new() } else { format!("-{:016x}", derive_seed(0, &name, 0)) };
    format!("{plain}{tag}.r{repeat}.")
}

/// A finished trial.
#[derive(Serialize, Deserialize)]
pub struct Scored {
    /// Its case's position in the task set.
    pub position: usize,
    pub trial: Trial,
    /// The part of its `cost_usd` that has already been booked.
    pub prepaid_usd: f64,
}

/// Where a batch's results go.
pub trait TrialSink: CostReporter {
    /// Saves the trials before it returns. It fails if the batch must not go on.
    fn save(&mut self, trials: Vec<Scored>) -> Result<(), Halt>;
}

/// What the tasks of one batch share while it runs.
pub(super) struct BatchState<'a> {
    sink: RefCell<&'a mut dyn TrialSink>,
    workspace: OnceCell<Workspace<'a>>,
    /// What the earlier tasks have touched in a shared checkout.
    touched: RefCell<Vec<(PathBuf, Option<Stamp>)>>,
    context: &'a RunContext<'a>,
}

impl<'a> BatchState<'a> {
    pub fn new(context: &'a RunContext<'a>, sink: &'a mut dyn TrialSink) -> Self {
        Self { sink: sink.into(), workspace: OnceCell::new(), touched: RefCell::default(), context }
    }
}

/// One task's part of a batch.
pub struct TaskRun<'a, 'b> {
    pub context: &'b RunContext<'b>,
    pub batch: &'a BatchInfo,
    pub task: &'a TaskInfo,
    /// The cases to run, each with its position in the task set. There is at least one.
    pub cases: Vec<(usize, &'a CaseData)>,
    state: &'a BatchState<'b>,
    /// Whether later tasks of the batch will see what this one leaves in the workspace.
    is_followed: bool,
    has_private_logs: Cell<bool>,
}

impl<'a, 'b> TaskRun<'a, 'b> {
    pub(super) fn new(
        state: &'a BatchState<'b>,
        batch: &'a BatchInfo,
        task: &'a TaskInfo,
        cases: Vec<(usize, &'a CaseData)>,
        is_followed: bool,
    ) -> Self {
        Self {
            context: state.context,
            batch,
            task,
            cases,
            state,
            is_followed,
            has_private_logs: false.into(),
        }
    }

    /// The batch's workspace. It holds the candidate's tree when it is first asked for.
    pub fn workspace(&self) -> Result<&'a Workspace<'b>> {
        if let Some(workspace) = self.state.workspace.get() {
            return Ok(workspace);
        }
        let workspace = self.context.workspace(Purpose::Trial, self.batch.tree)?;
        Ok(self.state.workspace.get_or_init(|| workspace))
    }

    /// Saves finished trials. It fails if the batch must not go on.
    pub fn save(&self, mut trials: Vec<Scored>) -> Result<(), Halt> {
        if self.is_followed && self.task.properties.runs_program() {
            let before = self.state.touched.replace(self.workspace()?.touched_files()?);
            let has_changed = before != *self.state.touched.borrow();
            for scored in &mut trials {
                scored.trial.changed_checkout = has_changed;
            }
        }
        self.state.sink.borrow_mut().save(trials)
    }

    /// Saves the trial of a task that is a single case.
    pub fn save_only(&self, trial: Trial, prepaid_usd: f64) -> Result<(), Halt> {
        self.save(vec![Scored { position: self.cases[0].0, trial, prepaid_usd }])
    }

    /// The case of a task that is a single case.
    pub fn only_case(&self) -> &'a CaseData {
        self.cases[0].1
    }

    /// Reports money that has bought no trial, or none yet.
    pub fn report(&self, loss: Loss) -> Result<(), Halt> {
        self.state.sink.borrow_mut().report(loss)
    }

    /// The seed that all candidates get at this repeat.
    pub fn seed(&self) -> u64 {
        child_seed(self.context.project.config.seed, "trial", self.batch.repeat.into())
    }

    /// The variables that the task's programs are promised.
    pub fn variables(&self) -> Variables {
        self.batch
            .devices
            .clone()
            .and(Variables::for_task(&self.task.id))
            .trial(self.batch.repeat, self.seed())
    }

    /// The task, for a message.
    pub fn describe(&self) -> String {
        self.batch.describe(self.task)
    }

    /// A trial with this result and no details yet.
    pub fn trial(&self, case: &CaseData, status: TrialStatus, score: Option<f64>, feedback: &str) -> Trial {
        self.batch.trial(self.task, case, status, score, feedback)
    }

    /// A trial that scores 1 or 0.
    pub fn pass_or_fail(&self, case: &CaseData, passed: bool, feedback: &str) -> Trial {
        let status = if passed { TrialStatus::Passed } else { TrialStatus::Failed };
        self.trial(case, status, Some(passed.into()), feedback)
    }

    /// Adds to the log of the case with this id, or else of the task.
    pub fn log(&self, case: Option<&str>, text: &str) -> Result<()> {
        self.append(case, "log", text)
    }

    /// Adds to the file with this ending of the case with this id, or else of the task.
    pub fn append(&self, case: Option<&str>, ending: &str, text: &str) -> Result<()> {
        if text.is_empty() { Ok(()) } else { append_text(&self.log_file(case, ending), text) }
    }

    /// The log file with this ending of the case with this id, or else of the task.
    pub fn log_file(&self, case: Option<&str>, ending: &str) -> PathBuf {
        let mark = if case.is_none() && self.has_private_task_logs() { PRIVATE_MARK } else { "" };
        self.batch.log_file(&self.task.id, case, &format!("{mark}{ending}"))
    }

    /// If the project holds cases out, keeps from proposers the logs that belong to no case, as they may tell of any.
    pub fn keep_task_logs_private(&self) {
        let project = self.context.project;
        let has_file =
            [Split::Selection, Split::Test].into_iter().any(|split| project.tasks_file(split).is_some());
        // The first preparation runs before the cases are listed, and so before they are split.
        let may_be_split = self.batch.is_preparation && project.config.auto_split;
        self.has_private_logs.set(has_file || project.config.split.is_some() || may_be_split);
    }

    pub fn has_private_task_logs(&self) -> bool {
        self.has_private_logs.get()
    }
}

/// `value`, or its head and tail as text if it is long.
pub fn bounded(value: &Value) -> Value {
    match as_text(value) {
        text if text.len() > LONGEST_TEXT => clip(&text, LONGEST_TEXT).into(),
        _ => value.clone(),
    }
}
