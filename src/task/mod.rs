//! Tasks: how they are read, what files they depend on, and how each type turns a tree and a case into a trial.
//! Each type is one file or folder, listed in `registry`.

mod agent;
mod agent_checks;
mod artifacts;
mod batch;
mod case_proof;
mod command;
mod dataset;
mod deal;
mod feedback;
mod files;
mod harbor;
mod harness;
mod inferred;
mod info;
mod inputs;
mod kind;
mod listings;
mod loader;
mod metric;
mod number;
mod pattern;
mod phrase;
mod preparation;
mod properties;
mod references;
mod registry;
mod run;
mod set;
mod sets;
mod suite;
mod tally;
mod trace;
mod watch;
mod withheld;
#[cfg(test)]
mod word_count;

pub use agent::{Patches, WrittenAgentTask, is_code};
pub use agent_checks::CommandFailure;
pub use batch::TrialBatch;
pub use case_proof::{CaseProof, ProofTrial, Proving};
pub use files::ProjectFiles;
pub use inferred::is_tool_folder;
pub use info::TaskInfo;
pub use inputs::InputFiles;
pub use kind::{Checked, TaskType};
pub use listings::Listings;
pub use loader::Loader;
pub use preparation::Preparation;
pub use properties::{Payment, Properties, Start};
pub use registry::{hash_as_written, load_task, schema};
pub use run::{BatchInfo, Scored, TaskRun, TrialSink, bounded, log_prefix};
pub use set::{Case, Task, TaskSet};
pub use sets::TaskSets;
