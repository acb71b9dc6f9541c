//! What the user writes: `metaharness.json`, task files and data sets.

mod adhoc;
mod agent_task;
mod backend;
mod cell;
mod check;
mod files;
mod grader;
mod keys;
mod load;
mod model;
mod overrides;
mod patterns;
mod portable;
mod python;
mod ray;
mod references;
mod rubric;
mod schema;
mod suite;
mod task;
mod toolchain;

pub use adhoc::{STARTING_BUDGET, default_runs_dir};
pub use agent_task::{AgentTask, CheckSource, is_code};
pub use backend::{AgentOptions, GeminiSandbox, Prices};
pub use cell::CellSetup;
pub use grader::Grader;
pub use keys::{
    Accept, Config, Direction, ExecutorKind, KeepWorkspaces, Retry, SandboxMode, ScopeMode, SearchMode,
    SelectionPolicy, WriteEntry,
};
pub use load::{CONFIG_FILE, Project, config_in, config_of, resolve, runs_dir_of, seconds};
pub use model::{Api, ModelConfig};
pub use overrides::{Overrides, parse_time};
pub use patterns::{Pattern, relative_path};
pub use portable::{Mirror, Portable};
pub use python::benchmark_name;
pub use ray::{Placement, RayConfig};
pub use references::{RunsIn, named_paths};
pub use rubric::{DIMENSION_PREFIX, Rubric};
pub use schema::{SCHEMA_FILE, Schema};
pub use suite::{Case, Split, Suite, case_name};
pub use task::{Dataset, Protocol, Task, TaskKind};
pub use toolchain::Toolchain;
