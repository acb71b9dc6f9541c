//! Sets up the `csv` crate's reader, and finds the faults that it passes over in silence.

use std::io::Read;

use csv::StringRecord;

use super::row::MAX_ROWS;
use super::text::MAX_RECORD_BYTES;

const MOST_COLUMNS: usize = 100_000;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether quotes enclose cells, or are just text.
    pub quoting: bool,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("a quote is never closed; close it, or double it")]
    OpenQuote,
    #[error("text follows a cell's closing quote; put quotes around the whole cell and double those inside")]
    AfterQuote,
    #[error("a row is longer than the limit of {} MiB; shorten it, or close its quote", MAX_RECORD_BYTES >> 20)]
    LongRow,
    #[error("more than the limit of {MOST_COLUMNS} columns; remove some")]
    WideRow,
    #[error("more than the limit of {MAX_ROWS} rows; use a part of the file")]
    ManyRows,
}

/// Where the next row begins. The reader's `position` is that of the empty lines before it.
pub(super) fn row_start(text: &str, position: &csv::Position) -> usize {
    let start = position.byte() as usize;
    start + text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count()
}

impl Dialect {
    pub fn reader<R: Read>(self, input: R) -> csv::Reader<R> {
        let mut builder = csv::ReaderBuilder::new();
        builder.flexible(true).delimiter(self.delimiter).quoting(self.quoting);
        let mut reader = builder.from_reader(input);
        // With a header already set, the reader treats the first row like any other and keeps no copies of it.
        reader.set_headers(StringRecord::new());
        reader
    }

    /// Checks the quotes and the limits, and keeps no row. The error holds the offset of the row at fault.
    pub fn check(self, text: &str) -> Result<(), (usize, Fault)> {
        let mut reader = self.reader(text.as_bytes().take(0));
        let mut record = StringRecord::new();
        let mut rows = 0;
        loop {
            let start = row_start(text, reader.position());
            if self.starts_too_wide(&text.as_bytes()[start..]) {
                return Err((start, Fault::WideRow));
            }
            // The reader gets just enough to see that a row is too long, so that it cannot fill the memory.
            let empty_lines = start as u64 - reader.position().byte();
            reader.get_mut().set_limit(empty_lines + MAX_RECORD_BYTES as u64 + 2);
            // The text is UTF-8, so reading fails only where that limit cuts a character.
            if !reader.read_record(&mut record).map_err(|_| (start, Fault::LongRow))? {
                return Ok(());
            }
            let written = &text[start..reader.position().byte() as usize];
            self.check_row(written, &record).map_err(|fault| (start, fault))?;
            rows += usize::from(!record.as_slice().is_empty());
            // The header is not counted.
            if rows > MAX_ROWS + 1 {
                return Err((start, Fault::ManyRows));
            }
        }
    }

    /// Whether a row has too many cells before its first quote. The reader would spend 8 bytes on each.
    fn starts_too_wide(self, rest: &[u8]) -> bool {
        let unquoted = memchr::memchr2(b'"', b'\n', rest).unwrap_or(rest.len());
        unquoted >= MOST_COLUMNS
            && memchr::memchr_iter(self.delimiter, &rest[..unquoted]).count() >= MOST_COLUMNS
    }

    fn check_row(self, written: &str, record: &StringRecord) -> Result<(), Fault> {
        if written.strip_suffix('\n').unwrap_or(written).len() > MAX_RECORD_BYTES {
            Err(Fault::LongRow)
        } else if record.len() > MOST_COLUMNS {
            Err(Fault::WideRow)
        } else if self.quoting && written.contains('"') {
            check_quotes(written, record)
        } else {
            Ok(())
        }
    }
}

/// The reader accepts any quoting. A quoted cell is well formed if quoting it again gives what was `written`.
fn check_quotes(mut written: &str, record: &StringRecord) -> Result<(), Fault> {
    for cell in record {
        let mut length = cell.len();
        if let Some(inside) = written.strip_prefix('"') {
            let escaped = cell.replace('"', "\"\"");
            match inside.strip_prefix(&escaped) {
                Some("") => return Err(Fault::OpenQuote),
                Some(rest) if rest.starts_with('"') => length = escaped.len() + 2,
                _ => return Err(Fault::AfterQuote),
            }
        }
        written = written.get(length + 1..).unwrap_or_default();
    }
    Ok(())
}
