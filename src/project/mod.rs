//! What the user writes: `metaharness.json`, task files and data sets.

mod backend;
mod config;
mod error;
mod grader;
mod json;
mod load;
mod model;
mod overrides;
mod patterns;
mod references;
mod rubric;
mod seed;
mod suite;
mod table;
mod task;
mod text;

pub use backend::Prices;
pub use backend::{AgentOptions, GeminiSandbox};
pub use config::{
    Accept, Config, Direction, KeepWorkspaces, Retry, SandboxMode, ScopeMode, SearchMode, SelectionPolicy,
    WriteEntry,
};
pub(crate) use error::invalid;
pub use error::{Invalid, suggest};
pub use grader::{Grader, as_object, as_text, parse_number};
pub use load::{Project, read_config, runs_dir_of, seconds};
pub use model::{Api, ModelConfig};
pub use overrides::Overrides;
pub use patterns::{Pattern, relative_path};
pub use rubric::{DIMENSION_PREFIX, Rubric};
pub use seed::{child_seed, derive_seed, sha256};
pub use suite::{Case, Split, Suite};
pub use task::{Dataset, Protocol, Task, TaskKind};
pub use text::{MAX_CONFIG_BYTES, read_text};
