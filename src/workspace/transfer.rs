//! Sends snapshots to a store on another machine, as packs that leave out what that store is known to have.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use git2::{ObjectType, Oid};

use super::pack::Pack;
use super::{Objects, TreeId};

/// A set of git objects, by their ids.
#[derive(Default)]
pub struct ObjectSet(HashSet<Oid>);

impl Objects {
    /// Writes the objects of `tree` that are not in `known` as a pack in the store `outbox`. Returns the pack's
    /// files, which are named by their content, and the objects in it.
    pub fn pack_tree(
        &self,
        tree: TreeId,
        known: &ObjectSet,
        outbox: &Self,
    ) -> Result<(Vec<PathBuf>, ObjectSet)> {
        let pack = Pack::start(&outbox.dir, Compression::fast())?;
        let packed = self.add_to_pack(&pack, tree, known)?;
        Ok((if packed.0.is_empty() { Vec::new() } else { pack.finish()?.into() }, packed))
    }

    pub(super) fn add_to_pack(&self, pack: &Pack, tree: TreeId, known: &ObjectSet) -> Result<ObjectSet> {
        self.with(|git| {
            let database = git.odb()?;
            let mut packed = HashSet::new();
            let mut pending = vec![tree.0];
            while let Some(id) = pending.pop() {
                if known.0.contains(&id) || packed.contains(&id) {
                    continue;
                }
                packed.insert(id);
                let object = database.read(id)?;
                pack.add(object.kind(), object.data())?;
                if object.kind() == ObjectType::Tree {
                    pending.extend(git.find_tree(id)?.iter().map(|entry| entry.id()));
                }
            }
            Ok(ObjectSet(packed))
        })
    }

    /// The folder that packs from elsewhere go into.
    pub fn pack_folder(&self) -> PathBuf {
        self.dir.join("objects/pack")
    }
}

/// Saves a file that another machine has sent. It gets its name only when it is complete.
pub fn receive_file(folder: &Path, name: &str, mut content: impl Read) -> Result<()> {
    ensure!(Path::new(name).file_name() == Some(name.as_ref()), "the file name {name:?} is not plain");
    let failed = || format!("cannot write {}", folder.join(name).display());
    let mut file = tempfile::NamedTempFile::new_in(folder).with_context(failed)?;
    std::io::copy(&mut content, &mut file).with_context(failed)?;
    file.persist(folder.join(name)).map(drop).with_context(failed)
}
