//! Makes `agent` tasks from a repository, and proves each by running its tests.

mod collector;
mod head;
mod history;
mod import;
mod layout;
mod mutations;
mod prover;
mod reason;
mod related;
mod review;
mod task_files;
mod test_lists;

pub use collector::{Collected, Collector, Examined};
pub use head::Head;
pub use history::{MOST_BROKEN_IN_A_ROW, mine_history};
pub use import::{Imported, Skip, import_rows, read_rows};
pub use layout::Layout;
pub use mutations::Mutator;
pub use prover::{Prover, Recipe};
pub use reason::Reason;
pub use review::{FlagKind, Outcomes, Review, Reviewer, Rewrite, Rewriter, TaskList};
pub use task_files::{Existing, TaskFiles};
