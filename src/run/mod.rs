//! A run from start to stop, in each of its modes. `optimize` has the loop, and is the place to start reading.
//!
//! A round's result follows from the finished rounds, its stored proposals and its trials. So a resume
//! simply runs the unfinished round again, and finds in the run folder whatever was already paid for.

mod ablate;
mod axes;
mod baseline;
mod check;
mod conditions;
mod contest;
mod driver;
mod earlier;
mod error;
mod events;
mod exposure;
mod file_watch;
mod folder_watch;
mod frontier;
mod gates;
mod guard;
mod guarded;
mod hashes;
mod history;
mod imports;
mod leaderboard;
mod limits;
mod listing;
mod missing_paths;
mod open;
mod optimize;
mod parents;
mod plan;
mod propose;
mod prune;
mod readings;
mod record;
mod redactions;
mod refine;
mod resume;
mod reuse;
mod saving;
mod search_anomalies;
mod solver_warnings;
mod start;
mod state;
mod stop;
mod study;
mod test_looks;
#[cfg(test)]
mod tests;
mod tries;
mod unused_skills;
mod verdict;
mod verdict_anomalies;
mod verdict_claims;
mod verdict_plan;
mod verdict_sources;
mod verify;
mod warnings;

pub use ablate::{Ablation, Effect, ablate};
pub use axes::CONTEXT_METRICS;
pub use check::{Finding, Level, check};
pub use error::RunError;
pub use events::Event;
pub use open::RunChoice;
pub use optimize::optimize;
pub use plan::Plan;
pub use prune::{PartStatus, PrunedPart, PruningResult, prune};
pub use refine::Refinement;
pub use stop::Ended;
pub use verdict_plan::most_verdict_trials;
pub use verify::verify;
