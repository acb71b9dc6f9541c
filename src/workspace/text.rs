//! Reads and edits the text of files in a tree, without a checkout.

use std::path::Path;

use anyhow::Result;
use git2::ErrorCode;

use super::tree::{Entry, Kind};
use super::{Objects, TreeId};

impl Objects {
    fn file_at(&self, tree: TreeId, path: &Path) -> Result<Option<Entry>> {
        self.with(|git| match git.find_tree(tree.0)?.get_path(path) {
            Ok(entry) => {
                let kind = Kind::of(entry.filemode() as u32).filter(|kind| *kind != Kind::Link);
                Ok(kind.map(|kind| Entry { kind, id: entry.id() }))
            }
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        })
    }

    /// The text of a file of `tree`. `None` if there is no such file, or it is not UTF-8.
    pub fn text(&self, tree: TreeId, path: &Path) -> Result<Option<String>> {
        let Some(entry) = self.file_at(tree, path)? else { return Ok(None) };
        self.with(|git| Ok(String::from_utf8(git.find_blob(entry.id)?.content().to_vec()).ok()))
    }

    /// `tree` with this text in the file at `path`.
    pub fn with_text(&self, tree: TreeId, path: &Path, text: &str) -> Result<TreeId> {
        let kind = self.file_at(tree, path)?.map_or(Kind::File, |entry| entry.kind);
        let id = self.with(|git| Ok(git.blob(text.as_bytes())?))?;
        self.edit_tree(Some(tree), vec![(path.into(), Some(Entry { kind, id }))])
    }
}
