//! What the user writes: `metaharness.json`, task files and data sets.

mod adhoc;
mod agent_task;
mod backend;
mod cell;
mod check;
mod columns;
mod config;
mod delimited;
mod error;
mod files;
mod grader;
mod json;
mod load;
mod model;
mod notation;
mod overrides;
mod patterns;
mod portable;
#[cfg(test)]
mod properties;
mod python;
mod ray;
mod references;
mod rubric;
mod schema;
mod seed;
mod strict;
mod suite;
mod table;
mod task;
mod text;
mod toolchain;

pub use adhoc::{STARTING_BUDGET, default_runs_dir};
pub use agent_task::{AgentTask, CheckSource, is_code};
pub use backend::{AgentOptions, GeminiSandbox, Prices};
pub use cell::{CellSetup, merge_json};
pub use config::{
    Accept, Config, Direction, ExecutorKind, KeepWorkspaces, Retry, SandboxMode, ScopeMode, SearchMode,
    SelectionPolicy, WriteEntry,
};
pub(crate) use error::invalid;
pub use error::{Invalid, first_few, some_of, suggest};
pub use grader::{Grader, as_object, as_text, parse_number};
pub use json::{parse_document, parse_value};
pub use load::{CONFIG_FILE, Project, config_in, config_of, resolve, runs_dir_of, seconds};
pub use model::{Api, ModelConfig};
pub use notation::Notation;
pub use overrides::{Overrides, parse_time};
pub use patterns::{Pattern, relative_path};
pub use portable::{Mirror, Portable};
pub use python::benchmark_name;
pub use ray::{Placement, RayConfig};
pub use references::{RunsIn, named_paths};
pub use rubric::{DIMENSION_PREFIX, Rubric};
pub use schema::{SCHEMA_FILE, Schema};
pub use seed::{child_seed, derive_seed, sha256};
pub use suite::{Case, Split, Suite, case_name};
pub use table::{Row, read_table};
pub use task::{Dataset, Protocol, Task, TaskKind};
pub use text::{MAX_CONFIG_BYTES, read_prose, read_text};
pub use toolchain::Toolchain;
