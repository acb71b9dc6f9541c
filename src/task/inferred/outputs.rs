//! Tells, by their names, the files that a sound project may change while a run lasts.

use std::path::Path;

const SCRATCH_ENDINGS: [&str; 7] = ["log", "lock", "pid", "tmp", "swp", "swo", "bak"];
const SCRATCH_NAMES: [&str; 4] = [".ds_store", "nohup.out", "log", "logs"];
const DATABASE_ENDINGS: [&str; 5] = ["db", "sqlite", "sqlite3", "duckdb", "shelve"];
const OUTPUT_FOLDERS: [&str; 8] = ["out", "output", "outputs", "result", "results", "tmp", "work", "build"];

fn parts(file: &Path) -> impl Iterator<Item = String> {
    file.iter().map(|part| part.to_string_lossy().to_lowercase())
}

/// The file's ending, without the `-wal` or `-journal` of a database's companion.
fn ending(file: &Path) -> String {
    let ending = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ending.split('-').next().unwrap_or_default().to_owned()
}

/// Whether the user, or another program of theirs, may change the file at any time, as with a cache or the keys in
/// `.env`. `is_named` says that a script names it, and not merely its folder: `expected.log` may then be an answer.
pub(super) fn is_volatile(file: &Path, is_named: bool) -> bool {
    let is_cache = |part: String| part.split(['_', '-', '.']).any(|word| word.ends_with("cache"));
    let is_scratch = SCRATCH_ENDINGS.contains(&&*ending(file))
        || parts(file).any(|part| SCRATCH_NAMES.contains(&&*part) || part.ends_with('~'));
    parts(file).any(is_cache)
        || parts(file).any(|part| part == ".env" || part.starts_with(".env."))
        || (is_scratch && !is_named)
}

/// Whether a task may well write the file, where no sandbox prevents it.
pub(super) fn is_likely_output(file: &Path) -> bool {
    DATABASE_ENDINGS.contains(&&*ending(file))
        || SCRATCH_ENDINGS.contains(&&*ending(file))
        || file.parent().is_some_and(|folder| parts(folder).any(|part| OUTPUT_FOLDERS.contains(&&*part)))
}
