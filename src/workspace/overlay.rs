//! Makes trees from other trees, and makes a git repository that holds a single tree.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use git2::{Repository, RepositoryInitOptions, Signature};

use super::objects::AUTHOR;
use super::pack::Pack;
use super::tree::{Entry, Kind};
use super::{ObjectSet, Objects, RelPath, TreeId, remove_all};

impl Objects {
    /// Makes a store that also reads, in place, the objects in these folders.
    pub fn borrowing(dir: &Path, object_dirs: &[PathBuf]) -> Result<Self> {
        let objects = Self::create(dir)?;
        let write = || {
            std::fs::create_dir_all(dir.join("objects/info"))?;
            let mut lines = Vec::new();
            for (number, folder) in object_dirs.iter().enumerate() {
                let path = folder.as_os_str().as_bytes();
                // The list has no way to write a line end, so such a folder is reached through a link.
                if path.contains(&b'\n') || path.contains(&b'\r') {
                    let link = format!("./info/link-{number}");
                    std::os::unix::fs::symlink(folder, dir.join("objects").join(&link))?;
                    lines.extend(link.bytes());
                } else {
                    lines.extend(path);
                }
                lines.push(b'\n');
            }
            std::fs::write(dir.join("objects/info/alternates"), lines)
        };
        // This store lives no longer than the process, so its config leaves out the syncing that survives a power
        // cut.
        std::fs::write(dir.join("config"), "[core]\n\tbare = true\n\tprotectNTFS = false\n")
            .and_then(|()| write())
            .with_context(|| format!("cannot write in {}", dir.display()))?;
        Ok(objects)
    }

    /// A tree's files and links.
    pub fn paths(&self, tree: TreeId) -> Result<Vec<RelPath>> {
        Ok(self.changes(None, tree)?.into_iter().map(|change| change.path).collect())
    }

    /// `tree` with its submodules as plain files. A submodule whose commit is not in the store is left out.
    pub fn with_submodules(&self, tree: TreeId) -> Result<TreeId> {
        let mut edits = Vec::new();
        for link in self.changes(None, tree)?.into_iter().filter(|change| change.new.is_none()) {
            let inner = self.with(|git| {
                let commit = git.find_tree(tree.0)?.get_path(link.path.as_path())?.id();
                Ok(git.find_commit(commit).ok().map(|commit| TreeId(commit.tree_id())))
            })?;
            if let Some(inner) = inner {
                let files = self.changes(None, self.with_submodules(inner)?)?;
                edits.extend(files.into_iter().map(|file| (link.path.join(file.path.bytes()), file.new)));
            }
            edits.push((link.path, None));
        }
        if edits.is_empty() { Ok(tree) } else { self.edit_tree(Some(tree), edits) }
    }

    /// `base`, in which the paths that `covers` picks are exactly as in `top`: present or absent.
    pub fn overlay(&self, base: TreeId, top: TreeId, covers: impl Fn(&Path) -> bool) -> Result<TreeId> {
        let mut taken = self.changes(None, top)?;
        taken.retain(|file| covers(file.path.as_path()));
        let files: HashSet<&Path> = taken.iter().map(|file| file.path.as_path()).collect();
        let folders: HashSet<&Path> = files.iter().flat_map(|file| file.ancestors()).collect();
        // A file must also be removed where `top` has a folder, and a folder where `top` has a file.
        let is_removed = |path: &Path| {
            covers(path) || folders.contains(path) || path.ancestors().any(|part| files.contains(part))
        };
        let removed = self.paths(base)?.into_iter().filter(|path| is_removed(path.as_path()));
        let mut edits: BTreeMap<RelPath, Option<Entry>> = removed.map(|path| (path, None)).collect();
        edits.extend(taken.iter().map(|file| (file.path.clone(), file.new)));
        self.edit_tree(Some(base), edits.into_iter().collect())
    }

    /// `tree` with other content in one of its files.
    pub fn with_content(&self, tree: TreeId, path: &Path, content: &[u8]) -> Result<TreeId> {
        let entry = self.with(|git| {
            let mode = git.find_tree(tree.0)?.get_path(path)?.filemode();
            let kind = Kind::of(mode as u32).context("it is not a file")?;
            Ok(Entry { kind, id: git.blob(content)? })
        })?;
        self.edit_tree(Some(tree), vec![(path.into(), Some(entry))])
    }

    /// `tree` without the paths that `is_removed` picks.
    pub fn without(&self, tree: TreeId, is_removed: impl Fn(&Path) -> bool) -> Result<TreeId> {
        let removed = self.paths(tree)?.into_iter().filter(|path| is_removed(path.as_path()));
        self.edit_tree(Some(tree), removed.map(|path| (path, None)).collect())
    }

    /// Makes `folder` a git repository with one commit, `tree`, and no other object. Git ignores `ignored`.
    pub fn make_repository(&self, tree: TreeId, folder: &Path, ignored: &[String]) -> Result<()> {
        let dir = folder.join(".git");
        let make = || {
            remove_all(&dir)?;
            let mut options = RepositoryInitOptions::new();
            Repository::init_opts(folder, options.external_template(false).initial_head("main"))?;
            let pack = Pack::start(&dir, Compression::none())?;
            self.add_to_pack(&pack, tree, &ObjectSet::default())?;
            pack.finish()?;
            let git = Repository::open(folder)?;
            let (name, email) = AUTHOR;
            let mut config = git.config()?;
            config.set_str("user.name", name)?;
            config.set_str("user.email", email)?;
            config.set_bool("core.protectNTFS", false)?;
            let tree = git.find_tree(tree.0)?;
            let author = Signature::now(name, email)?;
            git.commit(Some("HEAD"), &author, &author, "Start", &tree, &[])?;
            let mut index = git.index()?;
            index.read_tree(&tree)?;
            index.write()?;
            std::fs::create_dir_all(dir.join("info"))?;
            let lines: String = ignored.iter().map(|path| format!("/{path}\n")).collect();
            anyhow::Ok(std::fs::write(dir.join("info/exclude"), lines)?)
        };
        make().with_context(|| format!("cannot make a git repository in {}", folder.display()))
    }
}
