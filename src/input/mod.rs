//! Reads the user's files as text, JSON and tables, with errors that name the place and the fix.

mod columns;
mod delimited;
mod dialect;
mod encoding;
mod error;
mod hash;
mod json;
mod json_error;
mod json_limits;
mod json_place;
mod matching;
mod nested;
mod notation;
mod options;
mod parquet;
mod problem;
#[cfg(test)]
mod properties;
mod records;
mod row;
mod table;
mod text;
mod value;
mod warning;

pub use columns::{column_names, holds_path};
pub(crate) use error::invalid;
pub use error::{Invalid, excerpt, first_few, plural, some_of, suggest};
pub use hash::sha256;
pub use json::{read_json, read_json_records};
pub use json_place::{JsonPlace, parse_value};
pub use matching::{fixed_regex, has_ending};
pub use notation::Notation;
pub use options::{Object, default_options, members_among, to_object, without_nulls};
pub use problem::Problem;
pub use row::{MAX_ROWS, Row};
pub use table::{TableFile, TableFormat, read_table};
pub use text::{read_prose, read_text};
pub use value::{as_object, as_text, merge_json, parse_number};
pub use warning::on_warning;
