//! Reads the rows of a Parquet file, through the `parquet` crate's records.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row as Record};
use parquet::schema::types::Type;
use serde_json::Value;

use super::columns::holds_column;
use super::error::excerpt;
use super::matching::has_ending;
use super::nested::fields_of;
use super::records::{Collector, Layout};
use super::row::{MAX_ROWS, Row};
use super::text::MAX_DATA_BYTES;

/// The file, if it begins as Parquet does, or is a web page that a download has left under such a name. A CSV header
/// may begin with the same four letters.
pub(super) fn open(path: &Path) -> Option<File> {
    let mut file = path.is_file().then(|| File::open(path).ok())??;
    let mut start = [0; 5];
    file.read_exact(&mut start).ok()?;
    let has_magic = start.starts_with(b"PAR1") || start.starts_with(b"PARE");
    let is_named = has_ending(path, &["parquet"]);
    (if is_named { has_magic || start[0] == b'<' } else { has_magic && start[4] == 0x15 }).then_some(file)
}

pub(super) fn rows(
    file: File,
    layout: &Layout,
    required: &[&str],
    optional: &[&str],
    take: &mut dyn FnMut(Row),
) -> Result<(), String> {
    let reader = attempt(|| SerializedFileReader::new(file))?;
    let mut wanted = [required, optional].concat();
    if let Layout::Under(path) = layout {
        wanted.push(path);
    }
    let projection = project(&reader, &wanted)?;
    let mut collector = Collector::new(layout, required, optional);
    let mut records = attempt(|| reader.get_row_iter(projection))?;
    while let Some(record) = attempt(|| records.next().transpose())? {
        let Err(problem) = add(&mut collector, &record) else {
            collector.rows.drain(..).for_each(&mut *take);
            continue;
        };
        // The message can offer the other columns only if they have been read.
        let whole = attempt(|| reader.get_row_iter(None)?.next().transpose()).ok().flatten();
        let fuller = whole.and_then(|it| add(&mut Collector::new(layout, required, optional), &it).err());
        return Err(fuller.unwrap_or(problem));
    }
    Ok(())
}

fn add(collector: &mut Collector, record: &Record) -> Result<(), String> {
    collector.add(&fields_of(&object_of(record)).unwrap_or_default())
}

/// The columns with which the `wanted` paths begin, so that others, such as images, are never unpacked. Checks the
/// limits on them.
fn project(reader: &dyn FileReader, wanted: &[&str]) -> Result<Option<Type>, String> {
    let is_wanted = |name: &str| wanted.iter().any(|path| holds_column(name, path));
    let metadata = reader.metadata();
    if metadata.file_metadata().num_rows() > MAX_ROWS as i64 {
        return Err(format!("more than the limit of {MAX_ROWS} rows; use a part of the file"));
    }
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    let used = chunks.filter(|chunk| chunk.column_path().parts().first().is_some_and(|it| is_wanted(it)));
    if used.map(|chunk| i128::from(chunk.uncompressed_size())).sum::<i128>() > MAX_DATA_BYTES.into() {
        let limit = MAX_DATA_BYTES >> 20;
        return Err(format!(
            "more than the limit of {limit} MiB in the columns that are used; use a part of it"
        ));
    }
    let schema = metadata.file_metadata().schema();
    attempt(|| {
        let fields: Vec<_> = schema.get_fields().iter().filter(|it| is_wanted(it.name())).cloned().collect();
        (!fields.is_empty())
            .then(|| Type::group_type_builder(schema.name()).with_fields(fields).build())
            .transpose()
    })
}

fn object_of(record: &Record) -> Value {
    record.get_column_iter().map(|(name, field)| (name.clone(), value_of(field))).collect()
}

/// The crate's own conversion makes 0.10000000149 of a 32-bit 0.1, and Base64 of text that is not marked as text.
fn value_of(field: &Field) -> Value {
    match field {
        Field::Float(number) => number.to_string().parse::<f64>().map_or(Value::Null, Value::from),
        Field::Bytes(bytes) => bytes.as_utf8().map_or_else(|_| field.to_json_value(), Value::from),
        Field::Group(record) => object_of(record),
        Field::ListInternal(list) => list.elements().iter().map(value_of).collect(),
        _ => field.to_json_value(),
    }
}

/// Calls the crate, which panics on some damaged files and on types that it does not know.
fn attempt<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                print(info);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    IS_EXPECTED.set(false);
    let cause = match result {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string().replace("Parquet error: ", ""),
        Err(payload) => payload.downcast_ref::<String>().map_or("damaged data", String::as_str).to_owned(),
    };
    if cause.contains("Disabled feature") {
        return Err(
            "has a compression that cannot be read; write it with Snappy, Zstandard, gzip or LZ4".into()
        );
    }
    Err(format!(
        "cannot be read as Parquet ({}); fetch it again if it is cut off or damaged, or export it as JSON Lines",
        excerpt(&cause)
    ))
}
