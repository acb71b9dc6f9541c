//! Reports. Each is a pure function of a run folder, and works on a live or killed run.

mod cells;
mod chart;
mod findings;
mod inert;
mod ledger;
mod matrix;
mod page;
mod python;
mod results;
mod rubric;
mod source;
mod summary;
mod table;
mod verdict;
mod view;

pub use findings::{stats_rows, stats_text};
pub use inert::{for_terminal, one_line};
pub use ledger::{LEDGER_COLUMNS, ledger};
pub use matrix::{AGGREGATE_COLUMNS, MatrixTables, write_matrix_tables};
pub use page::Page;
pub use results::Results;
pub use rubric::RubricSummary;
pub use source::Source;
pub use summary::{SUMMARY_COLUMNS, summary};
pub use table::{Row, cell, text_table, tsv};
pub use verdict::{spending, stopping, verdict_lines};
pub use view::RunView;
