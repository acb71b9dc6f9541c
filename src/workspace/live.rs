//! Stores the files of a checkout in which a proposer is still at work, and leaves them as they are.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, open, openat, readlinkat};

use super::scan::{Finding, KnownFile, Scan};
use super::times::Time;
use super::tree::{Entry, Kind};
use super::{Objects, RelPath, Rules, TreeId};
use crate::process::secrets;

const LARGEST_FILE: u64 = 64 << 20;

/// A proposer's checkout as it was handed over, for another thread to compare it with.
pub struct LiveView {
    pub(super) root: PathBuf,
    pub(super) objects: Arc<Objects>,
    pub(super) rules: Arc<Rules>,
    pub(super) tree: Option<TreeId>,
    pub(super) known: BTreeMap<RelPath, KnownFile>,
    pub(super) clock: Time,
}

impl LiveView {
    /// The tree that a snapshot would give now.
    pub fn snapshot(&self) -> Result<TreeId> {
        ensure!(self.root.symlink_metadata()?.is_dir(), "the workspace is no longer a folder");
        let Self { root, known, rules, clock, .. } = self;
        let scan = Scan {
            root,
            known,
            rules,
            generated: None,
            clock: *clock,
            is_for_proposer: true,
            is_in_use: true,
        };
        let mut edits = Vec::new();
        for finding in scan.run()? {
            match finding {
                Finding::Touched(path, kind, _) => {
                    let bytes = read_within(root, path.as_path(), kind)
                        .with_context(|| format!("cannot read {path}"))?;
                    let id = self.objects.with(|git| Ok(git.blob(&secrets().redact(&bytes))?))?;
                    edits.push((path, Some(Entry { kind, id })));
                }
                Finding::Missing(path) => edits.push((path, None)),
                _ => {}
            }
        }
        self.objects.edit_tree(self.tree, edits)
    }
}

/// Reads a file, or a link's target. No link is followed on the way, since the proposer could swap one in that leads
/// to a file that its sandbox hides.
fn read_within(root: &Path, path: &Path, kind: Kind) -> Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut folder: OwnedFd = open(root, flags | OFlags::DIRECTORY, Mode::empty())?;
    for name in path.parent().into_iter().flatten() {
        folder = openat(&folder, name, flags | OFlags::DIRECTORY, Mode::empty())?;
    }
    let name = path.file_name().context("it has no name")?;
    if kind == Kind::Link {
        return Ok(readlinkat(&folder, name, Vec::new())?.into_bytes());
    }
    let mut bytes = Vec::new();
    File::from(openat(&folder, name, flags, Mode::empty())?)
        .take(LARGEST_FILE + 1)
        .read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} MiB", LARGEST_FILE >> 20);
    Ok(bytes)
}
