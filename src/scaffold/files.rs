//! Writes a set of new files: all of them, or none.

#![expect(clippy::disallowed_methods, reason = "these files must not replace any, as `store` would")]

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::input::invalid;

/// A file to create.
pub struct NewFile {
    pub path: &'static str,
    pub executable: bool,
    pub bytes: Vec<u8>,
}

impl NewFile {
    /// An indented JSON document.
    pub fn json(path: &'static str, value: &serde_json::Value) -> Self {
        Self { path, executable: false, bytes: format!("{value:#}\n").into_bytes() }
    }

    fn create(&self, path: &Path, made: &mut Vec<PathBuf>) -> io::Result<()> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mode = if self.executable { 0o777 } else { 0o666 };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        made.push(path.to_owned());
        file.write_all(&self.bytes)
    }
}

/// Creates `files` under `dir`, unless something is in the way of one of them.
pub fn write_new(dir: &Path, files: &[NewFile]) -> Result<()> {
    for path in files.iter().map(|file| dir.join(file.path)) {
        let in_the_way = |part: &&Path| part.symlink_metadata().is_ok() && (*part == path || !part.is_dir());
        if let Some(taken) = path.ancestors().find(in_the_way) {
            return Err(invalid!(
                "{}: exists, and metaharness overwrites nothing; move it away, or name another folder",
                taken.display()
            ));
        }
    }
    let mut made = Vec::new();
    for file in files {
        let path = dir.join(file.path);
        if let Err(error) = file.create(&path, &mut made) {
            made.iter().for_each(|path| drop(fs::remove_file(path)));
            bail!("cannot write {}: {error}; check the folder's permissions and space", path.display());
        }
    }
    Ok(())
}
