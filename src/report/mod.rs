//! Reports. Each is a pure function of a run folder, and works on a live or killed run.

mod ablation;
mod cells;
mod chart;
mod commit;
mod findings;
mod inert;
mod ledger;
mod matrix;
mod page;
mod patches;
mod python;
mod refinement;
mod results;
mod rubric;
mod source;
mod summary;
mod table;
mod verdict;
mod view;
mod words;

pub use ablation::ablation_text;
pub use commit::{commit_message, standing};
pub use findings::{stats_rows, stats_text};
pub use inert::{for_terminal, one_line, shorten};
pub use ledger::{LEDGER_COLUMNS, ledger, ledger_text};
pub use matrix::{AGGREGATE_COLUMNS, MatrixTables, write_matrix_tables};
pub use page::Page;
pub use patches::write_patches;
pub use refinement::{Round, rounds_text};
pub use results::Results;
pub use source::Source;
pub use summary::{SUMMARY_COLUMNS, summary};
pub use table::{Row, cell, text_table, tsv};
pub use verdict::{spending, stopping, verdict_lines};
pub use view::RunView;
pub use words::{change_of, score_of, story_of};
