//! The keys of `metaharness.json`. The doc comments double as its JSON Schema.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ModelConfig;
use super::agent_checks::AgentCheck;

/// A project's settings. Paths are relative to the project folder.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The JSON Schema, for editors.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// The goal, in words, for the proposer. Required.
    pub objective: String,
    /// More sentences for the proposer. They are not enforced.
    pub constraints: Vec<String>,
    /// The starting workspace; `.` for the project folder itself.
    pub baseline_dir: PathBuf,
    /// Where run folders go.
    pub runs_dir: PathBuf,
    /// The search tasks, whose trials the proposer reads.
    pub tasks_file: PathBuf,
    /// Tasks that decide keeps. The proposer sees only their totals.
    pub selection_tasks_file: Option<PathBuf>,
    /// Held-out tasks, run only after the search.
    pub test_tasks_file: Option<PathBuf>,
    /// A seeded split of `tasks_file` and its cases.
    pub split: Option<SplitShares>,
    /// With no `split` and no `test_tasks_file`, holds out half of the cases once that half is six or more,
    /// unless they may share a build.
    pub auto_split: bool,
    /// Whether a higher or a lower score is better.
    pub direction: Direction,
    /// An objective over each trial's metrics, such as `score - 0.001 * seconds`.
    pub score: Option<String>,
    /// The axes of the Pareto frontier.
    #[schemars(with = "BTreeMap<String, Direction>")]
    pub pareto: IndexMap<String, Direction>,
    /// Makes the goal less of this metric, such as `cost_usd`, with a score that is worse by at most `margin`.
    pub reduce: Option<String>,
    /// By how much the score may be worse than the baseline's, in the score's own unit, for the sake of `reduce`.
    pub margin: Option<f64>,
    /// Commands and rubrics that run on the work of an `agent` task's solver. Each becomes a metric of its name.
    #[schemars(with = "BTreeMap<String, AgentCheck>")]
    pub agent_checks: IndexMap<String, AgentCheck>,
    /// The frozen model, which harnesses reach through the metering gateway.
    pub model: Option<ModelConfig>,
    /// The model of the `rubric` grader, if it is not the frozen one.
    pub judge: Option<ModelConfig>,
    /// Files that must exist and hold text.
    pub required_files: Vec<String>,
    /// A cheap gate that a candidate must pass before its tasks run.
    pub validate_command: Option<String>,
    /// Runs once in each checkout, to install dependencies into `cache_paths`.
    pub setup_command: Option<String>,
    /// Seconds allowed for `validate_command` and for `setup_command`.
    pub command_timeout_seconds: f64,
    /// Workspace paths that stay in a checkout and are in no snapshot, such as `.venv`.
    pub cache_paths: Vec<String>,
    /// Workspace paths left out of snapshots.
    pub exclude_paths: Vec<String>,
    /// Paths that neither proposers nor candidate code can read.
    pub hidden_paths: Vec<String>,
    /// Folders of the project that stay writable inside the sandbox.
    pub writable_paths: Vec<PathBuf>,
    /// The paths or globs that a proposer may change. An empty list allows everything.
    pub allowed_write_paths: Vec<WriteEntry>,
    /// `single-class` rejects a candidate that changes more than one class of file.
    pub write_scope_mode: ScopeMode,
    /// Reject a candidate that makes a file larger than this. A file that is larger already may not grow.
    pub max_file_bytes: Option<usize>,
    /// Reject a candidate that adds a task id or a forbidden token.
    pub leakage_gate: bool,
    /// Tokens for the leakage gate, beside the task ids.
    pub leakage_forbidden: Vec<String>,
    /// Whether proposers and candidate code are confined.
    pub sandbox: SandboxMode,
    /// Which candidates get a `workspace/` folder in the run.
    pub keep_workspaces: KeepWorkspaces,
    /// The number of rounds. 0 scores only the baseline.
    pub default_budget: u32,
    /// The proposer to use without `--backend`, or several with commas between them.
    pub default_backend: Option<String>,
    /// Each agent's options, by its name.
    pub backends: Map<String, Value>,
    /// A template that replaces the built-in proposer prompt.
    pub prompt_template: Option<PathBuf>,
    /// The most trials that `metaharness try` runs for one proposal. 0 turns it off.
    pub try_trials: Option<usize>,
    /// Candidates per round.
    pub proposal_batch_size: i32,
    /// The strategy that chooses parents.
    pub search_mode: String,
    /// `pareto` breaks ties by a context-size metric when `pareto` names no axes.
    pub selection_policy: SelectionPolicy,
    /// How a candidate is compared with the best so far.
    pub accept: Accept,
    /// A fixed number of repeats per case, in place of noise detection.
    pub repeats: Option<u32>,
    /// Fixed screens, as case counts: `[10, 50]`.
    pub stages: Vec<usize>,
    /// Seeds samples, splits and trials.
    pub seed: u64,
    /// How many proposals or trials run at once.
    pub jobs: usize,
    /// Where trials run.
    pub executor: String,
    /// The settings of the `ray` executor.
    pub ray: Map<String, Value>,
    /// A cap on the dollars spent by proposers and trials.
    pub max_usd: Option<f64>,
    /// A cap on the trials, the verdict's included.
    pub max_trials: Option<usize>,
    /// Start no round after this many seconds.
    pub max_time_seconds: Option<f64>,
    /// Stop once the best score reaches this.
    pub target: Option<f64>,
    /// Stop after this many rounds without a keep.
    pub patience: Option<u32>,
    /// Backoff for rate limits, outages and exit status 75.
    pub retry: Retry,
    /// The Python metaharness's plugins. They cannot run here: use the `command` backend.
    // Not stored with a run, since their options may hold keys.
    #[serde(skip_serializing)]
    pub backend_plugins: BTreeMap<String, Value>,
    /// The Python metaharness's canned edit for `fake`. It has no effect here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example_profile: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            schema: None,
            objective: String::new(),
            constraints: Vec::new(),
            baseline_dir: "baseline".into(),
            runs_dir: "runs".into(),
            tasks_file: "tasks.json".into(),
            selection_tasks_file: None,
            test_tasks_file: None,
            split: None,
            auto_split: false,
            direction: Direction::Maximize,
            score: None,
            pareto: IndexMap::new(),
            reduce: None,
            margin: None,
            agent_checks: IndexMap::new(),
            model: None,
            judge: None,
            required_files: Vec::new(),
            validate_command: None,
            setup_command: None,
            command_timeout_seconds: 1800.0,
            cache_paths: Vec::new(),
            exclude_paths: Vec::new(),
            hidden_paths: Vec::new(),
            writable_paths: Vec::new(),
            allowed_write_paths: Vec::new(),
            write_scope_mode: ScopeMode::All,
            max_file_bytes: None,
            leakage_gate: false,
            leakage_forbidden: Vec::new(),
            sandbox: SandboxMode::Auto,
            keep_workspaces: KeepWorkspaces::Auto,
            default_budget: 1,
            default_backend: None,
            backends: Map::new(),
            prompt_template: None,
            try_trials: None,
            proposal_batch_size: 1,
            search_mode: "hill-climb".into(),
            selection_policy: SelectionPolicy::Single,
            accept: Accept::Race,
            repeats: None,
            stages: Vec::new(),
            seed: 0,
            jobs: 1,
            executor: "local".into(),
            ray: Map::new(),
            max_usd: None,
            max_trials: None,
            max_time_seconds: None,
            target: None,
            patience: None,
            retry: Retry::default(),
            backend_plugins: BTreeMap::new(),
            example_profile: None,
        }
    }
}

impl Config {
    /// The model blocks, each with its key.
    pub fn models(&self) -> impl Iterator<Item = (&'static str, &ModelConfig)> {
        let blocks = [("model", &self.model), ("judge", &self.judge)];
        blocks.into_iter().filter_map(|(key, model)| Some((key, model.as_ref()?)))
    }
}

/// Declares a choice whose names are the same in JSON and on the command line.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($(#[$meta])* $variant),+ }
    };
}

choice!(
    /// Which way a number gets better.
    Direction { #[default] Maximize, Minimize }
);
choice!(
    /// How many classes of file one candidate may change.
    ScopeMode { #[default] All, SingleClass }
);
choice!(
    /// `auto` confines where it can, and `require` refuses to run where it cannot.
    SandboxMode { #[default] Auto, Require, Off }
);
choice!(
    /// `auto` keeps all workspaces of a small tree, and only the best of a large one.
    KeepWorkspaces { #[default] Auto, All, Best }
);
choice!(
    /// How ties are broken.
    SelectionPolicy { #[default] Single, Pareto }
);
choice!(
    /// `race` allows for noise; `greedy` keeps any strictly better score.
    Accept { #[default] Race, Greedy }
);

impl Direction {
    /// Multiplying by this makes higher better, and multiplying again undoes it.
    pub fn sign(self) -> f64 {
        match self {
            Self::Maximize => 1.0,
            Self::Minimize => -1.0,
        }
    }
}

/// Shares of the cases, which add up to 1.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SplitShares {
    pub search: f64,
    pub selection: f64,
    pub test: f64,
}

/// Exponential backoff.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Retry {
    /// Tries in all, before the run stops.
    pub attempts: u32,
    /// The first wait. Each is twice the last, up to five minutes.
    pub initial_seconds: f64,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 12, initial_seconds: 1.0 }
    }
}

impl Retry {
    /// How long to wait after this many failures, or `None` to give up.
    pub fn wait_after(&self, failures: u32) -> Option<Duration> {
        let seconds = self.initial_seconds * 2f64.powi(failures.clamp(1, 40) as i32 - 1);
        (failures < self.attempts).then(|| Duration::from_secs_f64(seconds.min(300.0)))
    }
}

/// An entry of `allowed_write_paths`: a path, or `{"path", "class"}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
#[schemars(rename = "WriteEntry", extend("type" = ["string", "object"]))]
pub struct WriteEntry {
    pub path: String,
    #[serde(default)]
    pub class: Option<String>,
}

impl From<&str> for WriteEntry {
    fn from(path: &str) -> Self {
        Self { path: path.to_owned(), class: None }
    }
}

impl Serialize for WriteEntry {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WriteEntry::serialize(self, serializer)
    }
}

/// Takes a string or an object. Unlike `untagged`, this keeps serde's precise errors.
impl<'de> Deserialize<'de> for WriteEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = WriteEntry;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a string or an object")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<WriteEntry, E> {
                Ok(text.into())
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<WriteEntry, M::Error> {
                WriteEntry::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either)
    }
}
