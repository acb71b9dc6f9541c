//! Reads the user's files as text, JSON and tables, with errors that name the place and the fix.

mod columns;
mod delimited;
mod error;
mod hash;
mod json;
mod notation;
#[cfg(test)]
mod properties;
mod strict;
mod table;
mod text;
mod value;

pub(crate) use error::invalid;
pub use error::{Invalid, first_few, some_of, suggest};
pub use hash::sha256;
pub use json::{parse_document, parse_records, parse_value};
pub use notation::Notation;
pub use table::{MAX_ROWS, Row, read_table};
pub use text::{MAX_CONFIG_BYTES, excerpt, read_prose, read_text};
pub use value::{as_object, as_text, merge_json, parse_number};
