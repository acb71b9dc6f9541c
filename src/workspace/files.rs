//! File system steps that must work on whatever a program has left behind.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::RelPath;

/// What `stat` says of a file. A program can set its mtime but not its ctime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub(super) size: u64,
    pub(super) mode: u32,
    inode: u64,
    pub(super) mtime: (i64, i64),
    pub(super) ctime: (i64, i64),
}

impl Stamp {
    /// The stamp of the file that `path` leads to, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|stat| Self::from(&stat))
    }
}

impl From<&Metadata> for Stamp {
    fn from(stat: &Metadata) -> Self {
        Self {
            size: stat.size(),
            mode: stat.mode(),
            inode: stat.ino(),
            mtime: (stat.mtime(), stat.mtime_nsec()),
            ctime: (stat.ctime(), stat.ctime_nsec()),
        }
    }
}

/// Whether the disk of `path` has this many bytes free. A disk that does not report its space is taken to have them.
pub fn has_room(path: &Path, bytes: u64) -> bool {
    !rustix::fs::statvfs(path)
        .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes)
}

/// Gives a folder's owner full access again.
pub(super) fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}

/// The topmost file or link that stands where `path` needs a folder.
pub(super) fn first_non_folder(root: &Path, path: &Path) -> Option<PathBuf> {
    let above = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    above
        .map(|folder| root.join(folder))
        .filter(|full| full.symlink_metadata().is_ok_and(|stat| !stat.is_dir()))
        .last()
}

/// Whether nothing is at `path`, and no file or link stands in the way to it.
pub(super) fn is_vacant(root: &Path, path: &Path) -> bool {
    root.join(path).symlink_metadata().is_err() && first_non_folder(root, path).is_none()
}

/// Creates those of `folders` whose place is vacant.
pub(super) fn make_folders<'a>(root: &Path, folders: impl IntoIterator<Item = &'a RelPath>) -> Result<()> {
    for folder in folders.into_iter().map(RelPath::as_path).filter(|folder| is_vacant(root, folder)) {
        let full = root.join(folder);
        fs::create_dir_all(&full).with_context(|| format!("cannot create {}", full.display()))?;
    }
    Ok(())
}

/// Removes a file, link or folder, even one made read-only. It is fine if there is none.
pub fn remove_all(path: &Path) -> Result<()> {
    fn unlock_all(folder: &Path) {
        let _ = unlock(folder);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unlock_all(&entry.path());
            }
        }
    }
    let removed = match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(stat) if stat.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock_all(path);
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// Copies a file or folder over `to`, replacing what is in the way. No link is followed on either side.
pub fn copy_over(from: &Path, to: &Path) -> Result<()> {
    let failed = || format!("cannot copy {} to {}", from.display(), to.display());
    let kind = fs::symlink_metadata(from).with_context(failed)?.file_type();
    if !(kind.is_dir() && fs::symlink_metadata(to).is_ok_and(|stat| stat.is_dir())) {
        remove_all(to)?;
    }
    if kind.is_dir() {
        fs::create_dir_all(to).with_context(failed)?;
        for entry in fs::read_dir(from).with_context(failed)? {
            let name = entry?.file_name();
            copy_over(&from.join(&name), &to.join(&name))?;
        }
    } else if kind.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to).with_context(failed)?;
    } else if kind.is_file() {
        fs::copy(from, to).with_context(failed)?;
    }
    Ok(())
}

/// Writes a file, and the folders above it, for a program to read in a checkout or a temporary folder. Secrets are
/// not removed, and a kill may leave it half written, so files that are kept must be written through `store`.
pub fn write_scratch(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, content)).with_context(|| format!("cannot write {}", path.display()))
}
