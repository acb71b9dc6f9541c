//! Finds the marks that stand for secrets in a snapshot, so that none is scored or delivered as if it were the text.

use std::collections::BTreeSet;

use anyhow::Result;
use git2::ObjectType;

use super::tree::Entry;
use super::{Change, Objects, RelPath, TreeId};
use crate::input::invalid;
use crate::process::{marked_variables, secrets};

impl Objects {
    /// The variable of each mark in a file.
    fn marks_of(&self, entry: Option<Entry>) -> Result<Vec<String>> {
        let Some(entry) = entry else { return Ok(Vec::new()) };
        self.with(|git| Ok(marked_variables(git.find_blob(entry.id)?.content())))
    }

    /// The variables that have more marks in the file `new` than in `old`.
    fn marks_gained(&self, old: Option<Entry>, new: Option<Entry>) -> Result<Vec<String>> {
        let mut gained = self.marks_of(new)?;
        if !gained.is_empty() {
            for variable in self.marks_of(old)? {
                gained.iter().position(|other| *other == variable).map(|at| gained.remove(at));
            }
        }
        Ok(gained)
    }

    /// The files to which `new` adds the value of a secret variable, once for each such variable.
    pub fn added_secrets(&self, old: TreeId, new: TreeId) -> Result<Vec<(RelPath, String)>> {
        let mut added = Vec::new();
        if !secrets().is_empty() {
            for change in self.changes(Some(old), new)? {
                let gained = BTreeSet::from_iter(self.marks_gained(change.old, change.new)?).into_iter();
                added.extend(
                    gained.filter(|name| secrets().has(name)).map(|name| (change.path.clone(), name)),
                );
            }
        }
        Ok(added)
    }

    /// A candidate's change as it is to be merged with the file that is `present`: with the secrets back that the
    /// snapshots lack. It may add marks only for the variables that the baseline `holds`. This must not be a store
    /// that is kept.
    pub(super) fn with_secrets(
        &self,
        change: Change,
        present: Option<Entry>,
        holds: &BTreeSet<String>,
    ) -> Result<Change> {
        let Change { path, mut old, mut new } = change;
        if present == new {
            return Ok(Change { path, old, new });
        }
        let gained = self.marks_gained(old, new)?;
        if let Some(variable) = gained.iter().find(|variable| !holds.contains(*variable)) {
            return Err(invalid!(
                "{path}: the candidate has [redacted:{variable}] where its proposer wrote the value of {variable}, so nothing was changed; `metaharness diff` shows the edit"
            ));
        }
        // Marks that the user's file has too are its own text.
        if !gained.is_empty() || !self.marks_gained(present, old)?.is_empty() {
            let restore = |entry: Entry| {
                self.with(|git| {
                    let content = secrets().restore(git.find_blob(entry.id)?.content());
                    Ok(Entry { id: git.odb()?.write(ObjectType::Blob, &content)?, ..entry })
                })
            };
            old = old.map(restore).transpose()?;
            new = new.map(restore).transpose()?;
        }
        Ok(Change { path, old, new })
    }

    /// Fails if `new` has a mark that the user's file at `path` lacks.
    pub(super) fn refuse_marks(
        &self,
        path: &RelPath,
        present: Option<Entry>,
        new: Option<Entry>,
    ) -> Result<()> {
        match self.marks_gained(present, new)?.first() {
            None => Ok(()),
            Some(variable) => Err(invalid!(
                "{path}: the run's copy lacks the value of {variable}, which counts as a secret, so nothing was changed; set {variable} as it was in the run, and try again"
            )),
        }
    }
}
