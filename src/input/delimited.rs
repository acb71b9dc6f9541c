//! CSV and TSV: finds the delimiter and the header, and reads the rows under it.

use std::borrow::Cow;
use std::path::Path;

use csv::StringRecord;
use regex::{Captures, Regex};

use super::columns::{find_columns, same_name};
use super::dialect::{Dialect, Fault, row_start};
use super::row::{Place, Row};
use super::text::line_at;
use super::warning::warn;

/// How many rows may stand above the header.
const HEADER_WITHIN: usize = 30;
/// How much of the text is searched for the header.
const SEARCHED_BYTES: usize = 256 << 10;
const USUAL_DELIMITERS: &[u8] = b",\t;|";

/// A row that may be the header, as one delimiter splits it.
struct Header {
    delimiter: u8,
    names: StringRecord,
    /// Where it begins in the text.
    start: usize,
}

impl Header {
    /// Whether a space follows each delimiter, as in `a, b, c`. Then spaces around cells are layout.
    fn is_padded(&self) -> bool {
        let mut later = self.names.iter().skip(1).filter(|name| !name.is_empty()).peekable();
        !b"\t ".contains(&self.delimiter) && later.peek().is_some() && later.all(|name| name.starts_with(' '))
    }
}

/// A file's text from its header on, with its quotes and limits checked.
struct Table<'a> {
    path: &'a Path,
    text: Cow<'a, str>,
    first_line: usize,
    dialect: Dialect,
}

/// Gives `take` each row of `text`, whose line ends are `\n`.
pub(super) fn rows(
    path: &Path,
    text: &str,
    delimiter: Option<u8>,
    required: &[&str],
    optional: &[&str],
    take: &mut dyn FnMut(Row),
) -> Result<(), String> {
    match find_header(text, delimiter, required) {
        Some(header) => Table::under(&header, path, text)?.rows(None, required, optional, take),
        None if text.chars().all(|c| c.is_whitespace() || ",;|\"".contains(c)) => Ok(()),
        None => Err("has no header near its start; name the columns in the first row".into()),
    }
}

/// The same for a file without a header, whose columns have these `names`.
pub(super) fn rows_without_header(
    path: &Path,
    text: &str,
    delimiter: Option<u8>,
    names: &[String],
    required: &[&str],
    optional: &[&str],
    take: &mut dyn FnMut(Row),
) -> Result<(), String> {
    let in_file = sep_line(text);
    let start = in_file.map_or(0, |_| {
        text.trim_start_matches('\n').split_once('\n').map_or(text.len(), |it| text.len() - it.1.len())
    });
    let delimiters = delimiter.or(in_file).map_or(USUAL_DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let head = &text[start..text.floor_char_boundary(start + SEARCHED_BYTES)];
    let fitting_rows = |&delimiter: &u8| {
        let records = Dialect { delimiter, quoting: true }.reader(head.as_bytes()).into_records();
        records.map_while(Result::ok).take(HEADER_WITHIN).filter(|record| record.len() == names.len()).count()
    };
    let most = delimiters.iter().map(fitting_rows).max();
    let fitting: Vec<u8> = delimiters.into_iter().filter(|it| Some(fitting_rows(it)) == most).collect();
    if let [one, other, ..] = fitting[..]
        && most > Some(0)
        && names.len() > 1
    {
        let [one, other] = [one, other].map(char::from);
        return Err(format!(
            "both {one:?} and {other:?} give the columns of `header`; name one as `delimiter`"
        ));
    }
    let delimiter = fitting.first().copied().unwrap_or(b',');
    let header = Header { delimiter, names: StringRecord::from(names), start };
    Table::under(&header, path, text)?.rows(Some(header.names), required, optional, take)
}

fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

fn has_name(record: &StringRecord, name: &str) -> bool {
    record.iter().any(|cell| same_name(cell, name))
}

fn offset(text: &str, record: &StringRecord) -> usize {
    record.position().map_or(0, |position| row_start(text, position))
}

/// The delimiter that a first line such as `sep=;` names, as Excel reads it.
fn sep_line(text: &str) -> Option<u8> {
    match text.trim_start_matches(['\n', '"']).as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', mark, ..] => {
            Some(*mark).filter(|mark| mark.is_ascii() && !b"\"\n".contains(mark))
        }
        _ => None,
    }
}

/// Finds the row and the delimiter under which most of the `wanted` names appear.
fn find_header(text: &str, stated: Option<u8>, wanted: &[&str]) -> Option<Header> {
    let text = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
    let in_file = sep_line(text);
    let delimiters = stated.or(in_file).map_or(USUAL_DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let mut best: Option<Header> = None;
    let mut best_hits = 0;
    let mut best_width = 0;
    for delimiter in delimiters {
        let records = Dialect { delimiter, quoting: true }.reader(text.as_bytes()).into_records();
        let records = records.map_while(Result::ok).skip(usize::from(in_file.is_some()));
        for (nth, names) in records.filter(|record| !is_blank(record)).take(HEADER_WITHIN + 1).enumerate() {
            let hits = wanted.iter().filter(|name| has_name(&names, name)).count();
            // If no row has a wanted name, the widest first row makes the best error message.
            let width = if hits > 0 || nth == 0 { names.len() } else { 0 };
            // A tie goes to the earlier row, unless another delimiter finds more columns.
            let is_wider = best.as_ref().is_none_or(|best| delimiter != best.delimiter && width > best_width);
            if hits > best_hits || (hits == best_hits && is_wider) {
                best = Some(Header { delimiter, start: offset(text, &names), names });
                best_hits = hits;
                best_width = width;
            }
        }
    }
    best
}

/// Drops the spaces around cells. The reader's own trimming comes too late: it takes a quote after a space for text.
fn without_padding(text: &str, delimiter: u8) -> Cow<'_, str> {
    let bare = format!(r"[^\x{delimiter:02x}\n]");
    let cell = Regex::new(&format!(r#" *"(?:[^"]|"")*"{bare}*|{bare}+"#)).expect("any ASCII delimiter fits");
    cell.replace_all(text, |found: &Captures| found[0].trim_matches(' ').to_owned())
}

impl<'a> Table<'a> {
    fn under(header: &Header, path: &'a Path, file: &'a str) -> Result<Self, String> {
        let first_line = line_at(file.as_bytes(), header.start);
        let text = &file[header.start..];
        let text = if header.is_padded() { without_padding(text, header.delimiter) } else { text.into() };
        let mut dialect = Dialect { delimiter: header.delimiter, quoting: true };
        let mut checked = dialect.check(&text);
        // Much TSV is written without any quoting, and its cells may begin with a quote.
        let may_be_unquoted = dialect.delimiter == b'\t' && !text.starts_with('"');
        if may_be_unquoted
            && matches!(checked, Err((_, Fault::OpenQuote | Fault::AfterQuote | Fault::LongRow)))
        {
            dialect.quoting = false;
            checked = dialect.check(&text);
        }
        checked.map_err(|(at, fault)| {
            format!("line {}: {fault}", first_line + line_at(text.as_bytes(), at) - 1)
        })?;
        Ok(Self { path, text, first_line, dialect })
    }

    /// The first row is the header, unless that is `stated`.
    fn rows(
        &self,
        stated: Option<StringRecord>,
        required: &[&str],
        optional: &[&str],
        take: &mut dyn FnMut(Row),
    ) -> Result<(), String> {
        let mut reader = self.dialect.reader(self.text.as_bytes());
        let is_stated = stated.is_some();
        let source = if is_stated { "`header`" } else { "header" };
        let Some(header) = stated.or_else(|| reader.records().next()?.ok()) else { return Ok(()) };
        let names: Vec<&str> = header.iter().collect();
        let columns = find_columns(&names, required, optional).map_err(|why| format!("{source}: {why}"))?;
        let needed = columns[..required.len()].iter().flatten().max().map_or(0, |last| last + 1);
        let mut record = StringRecord::new();
        let mut line = self.first_line;
        let mut previous_start = 0;
        let mut first_width = None;
        let mut joined = None;
        let mut has_long_cells = false;
        while reader.read_record(&mut record).map_err(|error| error.to_string())? {
            if is_blank(&record) || record == header {
                continue;
            }
            let start = offset(&self.text, &record);
            line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[previous_start..start]).count();
            previous_start = start;
            if required.len() > 1 && required.iter().all(|name| has_name(&record, name)) {
                if record.iter().zip(&header).all(|(again, name)| same_name(again, name)) {
                    continue;
                }
                return Err(format!(
                    "line {line}: a second header, with other columns; make the parts alike"
                ));
            }
            let is_name = |(cell, name): (&str, &str)| name.len() > 1 && same_name(cell, name);
            if is_stated && first_width.is_none() && record.iter().zip(&header).any(is_name) {
                return Err(format!(
                    "line {line} looks like the file's own header; remove that line, or `header`"
                ));
            }
            // Delimiters at the end of every row are harmless. In only some rows, they show that cells have shifted.
            let widest = names.len().max(*first_width.get_or_insert(record.len()));
            let overflows =
                record.len() > widest || record.iter().skip(names.len()).any(|cell| !cell.trim().is_empty());
            if record.len() < needed || overflows {
                return Err(format!(
                    "line {line}: {} cells under a header of {}; complete or remove the row, and put quotes \
                     around text that holds {:?}",
                    record.len(),
                    names.len(),
                    char::from(self.dialect.delimiter)
                ));
            }
            let written = self.text[start..reader.position().byte() as usize].trim_end_matches('\n');
            if written.contains('\n') {
                match self.looks_joined(written, needed, names.len()) {
                    true => joined = joined.or(Some((line, line + written.lines().count() - 1))),
                    false => has_long_cells = true,
                }
            }
            let cell = |at: &Option<usize>| at.and_then(|at| record.get(at)).into();
            take(Row { place: Place::Line(line), cells: columns.iter().map(cell).collect() });
        }
        // Prose has commas, so among real cells of several lines one may look like rows by chance.
        if let Some((first, last)) = joined.filter(|_| self.dialect.delimiter == b'\t' || !has_long_cells) {
            warn(&format!(
                "{}: quotes make one row of lines {first} to {last}, though each looks like a row; if they are rows, \
                 put quotes around each cell that begins with a quote, and double those inside it",
                self.path.display()
            ));
        }
        Ok(())
    }

    /// In a file that was written without quoting, two stray quotes make one cell of all the rows between them.
    /// That cannot be told from a real cell of several lines, so it is only warned of.
    fn looks_joined(&self, written: &str, needed: usize, width: usize) -> bool {
        let delimiter = char::from(self.dialect.delimiter);
        let lines = written.lines().filter(|line| !line.is_empty());
        let widths: Vec<usize> = lines.map(|line| line.split(delimiter).count()).collect();
        let is_header_quoted = self.text.starts_with('"');
        let has_prose_commas = written.split(delimiter).skip(1).any(|after| after.starts_with([' ', '\n']));
        let may_be_chance = has_prose_commas && (widths.len() == 2 || is_header_quoted);
        match delimiter {
            // The file's writer quotes its cells.
            _ if is_header_quoted && written.matches('"').count() > 2 => false,
            // A row may leave out the columns that are not used.
            '\t' => widths.iter().all(|&own| own >= needed.max(2).min(width)),
            _ => width > 1 && !may_be_chance && widths.iter().all(|&own| own == width),
        }
    }
}
