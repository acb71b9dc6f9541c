//! Durable writes. All text passes through here, so this is also where secrets are removed.

#![expect(clippy::disallowed_methods, reason = "this is the way to write")]

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::process::secrets;

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| {
        let fix = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free some space",
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                "; make the folder writable"
            }
            _ => "",
        };
        anyhow!("cannot write {}: {error}{fix}", path.display())
    }
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map(|()| folder)
}

/// A file that is written under a temporary name, and gets its own name only when it is complete.
pub struct Staged {
    path: PathBuf,
    file: NamedTempFile,
}

impl Staged {
    /// Starts a file that will replace `path`.
    pub fn new(path: &Path) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".tmp").permissions(fs::Permissions::from_mode(0o666));
        let file =
            make_parent(path).and_then(|folder| builder.tempfile_in(folder)).map_err(cannot_write(path))?;
        Ok(Self { path: path.to_owned(), file })
    }

    /// Adds bytes. A secret that is split between two calls is not removed.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file().write_all(&secrets().redact(bytes)).map_err(cannot_write(&self.path))
    }

    /// Gives the file its name. With `durable`, it also survives a power cut.
    pub fn finish(self, durable: bool) -> Result<()> {
        let rename = || {
            if durable {
                self.file.as_file().sync_all()?;
            }
            self.file.persist(&self.path).map_err(|error| error.error)?;
            if durable {
                File::open(make_parent(&self.path)?)?.sync_all()?;
            }
            Ok(())
        };
        rename().map_err(cannot_write(&self.path))
    }
}

/// Replaces a file in one step, without waiting for the disk. Use it for files that can be made again or that only
/// inform.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = Staged::new(path)?;
    file.write(bytes)?;
    file.finish(false)
}

/// Replaces a file in one step, so that it survives a power cut.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = Staged::new(path)?;
    file.write(bytes)?;
    file.finish(true)
}

/// Replaces a JSON file in one step. With `durable`, it also survives a power cut.
pub fn write_json(path: &Path, value: &impl Serialize, durable: bool) -> Result<()> {
    let mut file = Staged::new(path)?;
    let mut bytes =
        serde_json::to_vec_pretty(value).with_context(|| format!("cannot write {}", path.display()))?;
    bytes.push(b'\n');
    file.write(&bytes)?;
    file.finish(durable)
}

/// Adds text to a log.
pub fn append_text(path: &Path, text: &str) -> Result<()> {
    let file = make_parent(path).and_then(|_| OpenOptions::new().create(true).append(true).open(path));
    file.and_then(|mut file| file.write_all(&secrets().redact(text.as_bytes()))).map_err(cannot_write(path))
}

/// Adds text to a file, so that the text and the file's name survive a power cut.
pub fn append_durably(path: &Path, text: &str) -> Result<()> {
    append_text(path, text)?;
    let sync = || -> io::Result<()> {
        OpenOptions::new().append(true).open(path)?.sync_all()?;
        File::open(make_parent(path)?)?.sync_all()
    };
    sync().map_err(cannot_write(path))
}

/// Reads a JSON file that we wrote.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_optional_json(path)?.with_context(|| format!("{} is missing", path.display()))
}

/// Reads a JSON file that we may have written.
pub fn read_optional_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(anyhow!("cannot read {}: {error}", path.display())),
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|error| anyhow!("{} is damaged: {error}", path.display())),
    }
}

/// A JSON Lines file that only grows.
pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// Opens or creates it, and drops a last line that a crash left unfinished.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = make_parent(path)
                .and_then(|_| OpenOptions::new().create(true).read(true).append(true).open(path))?;
            drop_torn_line(&file).map(|()| file)
        };
        Ok(Self { file: open().map_err(cannot_write(path))?, path: path.to_owned() })
    }

    /// Adds records in one write. Once it returns, they survive a kill of this process.
    pub fn append<'a, T: Serialize + 'a>(&self, records: impl IntoIterator<Item = &'a T>) -> Result<()> {
        let mut bytes = Vec::new();
        for record in records {
            serde_json::to_writer(&mut bytes, record)?;
            bytes.push(b'\n');
        }
        let written = (&self.file).write_all(&secrets().redact(&bytes));
        if written.is_err() {
            // A full disk can leave half a line, which the next record would otherwise continue.
            let _ = drop_torn_line(&self.file);
        }
        written.map_err(cannot_write(&self.path))
    }

    /// Removes all records.
    pub fn clear(&self) -> Result<()> {
        self.file.set_len(0).map_err(cannot_write(&self.path))
    }

    /// Makes what was added survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(cannot_write(&self.path))
    }
}

fn drop_torn_line(file: &File) -> io::Result<()> {
    let length = file.metadata()?.len();
    let mut block = [0; 4096];
    let mut end = length;
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(at) = memchr::memrchr(b'\n', block) {
            end = start + at as u64 + 1;
            break;
        }
        end = start;
    }
    if end < length { file.set_len(end) } else { Ok(()) }
}

/// Calls `each` with every record of a journal. A missing file counts as empty, and an unfinished last line is
/// skipped.
pub fn read_journal<T: DeserializeOwned>(path: &Path, mut each: impl FnMut(T)) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => BufReader::new(file.with_context(unreadable)?),
    };
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line).with_context(unreadable)?;
        if !line.ends_with(b"\n") {
            break;
        }
        let damaged =
            |error| anyhow!("{}:{number} is damaged ({error}); restore or delete that line", path.display());
        each(serde_json::from_slice(&line).map_err(damaged)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_durable_append_adds_to_a_file_and_a_durable_write_replaces_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/j.jsonl");
        append_durably(&path, "1\n").unwrap();
        append_durably(&path, "2\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "1\n2\n");
        write_durably(&path, b"3\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "3\n");
    }

    #[test]
    fn a_torn_last_line_is_passed_over_and_then_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("j.jsonl");
        fs::write(&path, format!("1\n2\n{}", "3".repeat(9000))).unwrap();
        let mut seen: Vec<u32> = Vec::new();
        read_journal(&path, |record| seen.push(record)).unwrap();
        assert_eq!(seen, [1, 2]);
        Journal::open(&path).unwrap().append([&4]).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "1\n2\n4\n");
    }
}
