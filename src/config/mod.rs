//! A project's settings: `metaharness.json`, the flags that override it, and the mode that a run is in.

mod adhoc;
mod adhoc_dataset;
mod agent_checks;
mod check;
mod frozen;
mod keys;
mod load;
mod mode;
mod model;
mod options;
mod overrides;
mod paths;
mod patterns;
mod project;
mod python;
mod split;
mod time;

pub use adhoc::{Adhoc, STARTING_BUDGET};
pub use adhoc_dataset::AdhocDataset;
pub use agent_checks::{PatchRubric, TextOr};
pub use frozen::{EXECUTOR_KEYS, first_frozen_change};
pub use keys::{
    Accept, Config, Direction, KeepWorkspaces, Retry, SandboxMode, ScopeMode, SelectionPolicy, SplitShares,
    WriteEntry,
};
pub use load::{config_in, config_of, runs_dir_of};
pub use mode::{Cell, Mode, Pruning, Revision};
pub use model::{Api, ModelConfig, Prices};
pub use options::RunOptions;
pub use overrides::{Overrides, Placement};
pub use paths::{CONFIG_FILE, SCHEMA_FILE, default_runs_dir, resolve};
pub use patterns::{Pattern, number_pattern, relative_path};
pub use project::{Credentials, Project};
pub use python::{benchmark_name, task_id};
pub use split::{Split, case_name};
pub use time::{parse_time, seconds};
