//! CSV and TSV: finds the delimiter and the header, and refuses what the `csv` crate would silently misread.

use csv::StringRecord;

use super::columns::{find_columns, same_name};
use super::table::{MAX_ROWS, Place, Row};
use super::text::{MAX_RECORD_BYTES, line_at};

/// How many rows may stand above the header.
const HEADER_WITHIN: usize = 30;
/// How much of the text is searched for the header.
const SNIFFED_BYTES: usize = 256 << 10;
const MOST_COLUMNS: usize = 100_000;
/// What spreadsheets and people call a row of totals.
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "sum", "average", "mean", "summe", "gesamt"];

#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    /// Whether quotes enclose cells, or are just text.
    quoting: bool,
    /// Whether spaces around cells are layout, as in `a, b, c`.
    padded: bool,
}

enum Fault {
    OpenQuote,
    AfterQuote,
    LongRow,
    WideRow,
    ManyRows,
}

impl Fault {
    fn message(&self) -> String {
        match self {
            Self::OpenQuote => "a quote is never closed; close it, or double it".into(),
            Self::AfterQuote => {
                "text follows a cell's closing quote; put quotes around the whole cell and double those inside".into()
            }
            Self::LongRow => format!("a row is longer than the limit of {} MiB; shorten it", MAX_RECORD_BYTES >> 20),
            Self::WideRow => format!("more than the limit of {MOST_COLUMNS} columns; remove some"),
            Self::ManyRows => format!("more than the limit of {MAX_ROWS} rows; use a part of the file"),
        }
    }
}

impl Dialect {
    fn reader(self, text: &str) -> csv::Reader<&[u8]> {
        csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.delimiter)
            .quoting(self.quoting)
            .from_reader(text.as_bytes())
    }

    /// The length of the cell with which `rest` begins, up to its delimiter or line end.
    fn cell_length(self, rest: &[u8]) -> Result<usize, Fault> {
        let padding = |at: usize| rest[at..].iter().take_while(|&&byte| self.padded && byte == b' ').count();
        let mut at = padding(0);
        if !self.quoting || rest.get(at) != Some(&b'"') {
            return Ok(memchr::memchr2(self.delimiter, b'\n', rest).unwrap_or(rest.len()));
        }
        while rest.get(at) == Some(&b'"') {
            at += memchr::memchr(b'"', &rest[at + 1..]).ok_or(Fault::OpenQuote)? + 2;
        }
        at += padding(at);
        match rest.get(at) {
            Some(&next) if next != self.delimiter && next != b'\n' => Err(Fault::AfterQuote),
            _ => Ok(at),
        }
    }

    /// Checks the quotes and the limits, holding nothing. `each` gets every cell as written, and what ends it.
    /// The error holds the offset of the row at fault.
    fn walk(self, text: &str, mut each: impl FnMut(&str, u8)) -> Result<(), (usize, Fault)> {
        let bytes = text.as_bytes();
        let (mut at, mut row_start, mut columns, mut rows) = (0, 0, 0, 0);
        while at < bytes.len() {
            let end = at + self.cell_length(&bytes[at..]).map_err(|fault| (row_start, fault))?;
            columns += 1;
            if end - row_start > MAX_RECORD_BYTES {
                return Err((row_start, Fault::LongRow));
            } else if columns > MOST_COLUMNS {
                return Err((row_start, Fault::WideRow));
            }
            let ending = bytes.get(end).copied().unwrap_or(b'\n');
            each(&text[at..end], ending);
            at = end + 1;
            if ending == b'\n' {
                // A row of bare delimiters is blank, and the header is not counted.
                rows += usize::from(end - row_start >= columns);
                if rows > MAX_ROWS + 1 {
                    return Err((row_start, Fault::ManyRows));
                }
                (row_start, columns) = (at, 0);
            }
        }
        Ok(())
    }
}

fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

/// How many of the `wanted` names the record holds.
fn hits(record: &StringRecord, wanted: &[&str]) -> usize {
    wanted.iter().filter(|name| record.iter().any(|cell| same_name(cell, name))).count()
}

/// Where a record begins. The reader's position is that of the empty lines before it.
fn offset(text: &str, record: &StringRecord) -> usize {
    let start = record.position().map_or(0, |at| at.byte() as usize);
    start + text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count()
}

/// Finds the dialect and the header's offset together: the pair under which most wanted names appear.
fn sniff(text: &str, wanted: &[&str]) -> Option<(Dialect, usize)> {
    let text = &text[..text.floor_char_boundary(SNIFFED_BYTES)];
    let (delimiters, skip) = match text.trim_start_matches(['\n', '"']).as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', mark, ..]
            if mark.is_ascii() && !b"\"\n".contains(mark) =>
        {
            (vec![*mark], 1)
        }
        _ => (b",\t;|".to_vec(), 0),
    };
    let mut best: Option<((usize, usize), Dialect, usize)> = None;
    for delimiter in delimiters {
        let dialect = Dialect { delimiter, quoting: true, padded: false };
        let records = dialect.reader(text).into_records().map_while(Result::ok).skip(skip);
        for (nth, record) in records.filter(|record| !is_blank(record)).take(HEADER_WITHIN + 1).enumerate() {
            let hits = hits(&record, wanted);
            // With no hit at all, the widest first row makes the best error message.
            let fit = (hits, if hits > 0 || nth == 0 { record.len() } else { 0 });
            if best.is_none_or(|(most, by, _)| hits > most.0 || (fit > most && delimiter != by.delimiter)) {
                let mut later = record.iter().skip(1).filter(|name| !name.is_empty()).peekable();
                let padded = !b"\t ".contains(&delimiter)
                    && later.peek().is_some()
                    && later.all(|name| name.starts_with(' '));
                best = Some((fit, Dialect { padded, ..dialect }, offset(text, &record)));
            }
        }
    }
    best.map(|(_, dialect, start)| (dialect, start))
}

/// The rows of `text`, whose line ends are `\n`.
pub(super) fn rows(text: &str, required: &[&str], optional: &[&str]) -> Result<Vec<Row>, String> {
    let Some((mut dialect, start)) = sniff(text, required) else {
        return match text.chars().all(|c| c.is_whitespace() || ",;|\"".contains(c)) {
            true => Ok(Vec::new()),
            false => Err("has no header near its start; name the columns in the first row".into()),
        };
    };
    let table = &text[start..];
    let mut checked = dialect.walk(table, |_, _| {});
    // Much TSV is written without any quoting, and its texts may begin with a quote.
    let is_bare_tsv = dialect.delimiter == b'\t' && !table.starts_with('"');
    if is_bare_tsv && matches!(checked, Err((_, Fault::OpenQuote | Fault::AfterQuote))) {
        dialect.quoting = false;
        checked = dialect.walk(table, |_, _| {});
    }
    let mut trimmed = String::new();
    if dialect.padded && checked.is_ok() {
        checked = dialect.walk(table, |cell, ending| {
            trimmed.push_str(cell.trim_matches(' '));
            trimmed.push(ending.into());
        });
    }
    let line = |at: usize| line_at(text.as_bytes(), start + at);
    checked.map_err(|(at, fault)| format!("line {}: {}", line(at), fault.message()))?;
    read(if dialect.padded { &trimmed } else { table }, line(0), dialect, required, optional)
}

/// Reads a table that begins with its header, which stands on `line`.
fn read(
    text: &str,
    mut line: usize,
    dialect: Dialect,
    required: &[&str],
    optional: &[&str],
) -> Result<Vec<Row>, String> {
    let mut records = dialect.reader(text).into_records();
    let Some(Ok(header)) = records.next() else { return Ok(Vec::new()) };
    let names: Vec<&str> = header.iter().collect();
    let columns = find_columns(&names, required, optional).map_err(|why| format!("header: {why}"))?;
    let needed = columns[..required.len()].iter().flatten().max().map_or(0, |last| last + 1);
    let (mut rows, mut counted, mut first_width) = (Vec::new(), 0, None);
    let (mut totals, mut ends_in_total) = (0, false);
    for record in records {
        let record = record.map_err(|error| error.to_string())?;
        if is_blank(&record) || record == header {
            continue;
        }
        let start = offset(text, &record);
        line += line_at(&text.as_bytes()[counted..], start - counted) - 1;
        counted = start;
        if required.len() > 1 && required.iter().all(|name| hits(&record, &[name]) > 0) {
            if record.iter().zip(&header).all(|(again, name)| same_name(again, name)) {
                continue;
            }
            return Err(format!("line {line}: a second header, with other columns; make the parts alike"));
        }
        // Delimiters at the end of every row are harmless. In a few rows, they show that the cells have shifted.
        let widest = names.len().max(*first_width.get_or_insert(record.len()));
        let overflows =
            record.len() > widest || record.iter().skip(names.len()).any(|cell| !cell.trim().is_empty());
        if record.len() < needed || overflows {
            return Err(format!(
                "line {line}: {} cells under a header of {}; complete or remove the row, and put quotes \
                 around text that holds {:?}",
                record.len(),
                names.len(),
                char::from(dialect.delimiter)
            ));
        }
        let label = record.iter().map(str::trim).find(|cell| !cell.is_empty()).unwrap_or_default();
        ends_in_total = TOTALS.iter().any(|total| label.trim_end_matches(':').eq_ignore_ascii_case(total));
        totals += usize::from(ends_in_total);
        let cell = |at: &Option<usize>| at.and_then(|at| record.get(at)).into();
        rows.push(Row { place: Place::Line(line), cells: columns.iter().map(cell).collect() });
    }
    if ends_in_total && totals == 1 && rows.len() > 1 {
        return Err(format!(
            "line {line}: looks like a row of totals; remove it, or move it up if it is data"
        ));
    }
    Ok(rows)
}
