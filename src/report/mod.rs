//! Reports. Each is a pure function of a run folder, and works on a live or killed run.

mod inert;
mod ledger;
mod rubric;
mod summary;
mod table;
mod verdict;
mod view;

pub use inert::{for_terminal, one_line};
pub use ledger::{LEDGER_COLUMNS, ledger};
pub use rubric::RubricSummary;
pub use summary::{SUMMARY_COLUMNS, summary};
pub use table::{Row, cell, text_table, tsv};
pub use verdict::{spending, stopping, verdict_lines};
pub use view::RunView;
