//! The files that `verify` compares the baseline with: those of a commit, or of a folder.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::repository::{ask, enclosing_repository, git, list_paths};
use super::{Baseline, Objects, RelPath, Rules, TreeId};
use crate::config::{Project, config_in};
use crate::input::invalid;

pub enum OtherSide {
    Folder(PathBuf),
    /// The id of a commit of the baseline's repository.
    Commit(String),
}

impl OtherSide {
    /// Finds what `name` stands for. A folder with a project's config stands for that project's baseline.
    pub fn find(project: &Project, name: &str) -> Result<Self> {
        let root = &project.baseline_dir;
        let has_repository = enclosing_repository(root).is_some();
        let arguments =
            ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")];
        let commit = if has_repository { ask(root, &arguments).ok().flatten() } else { None };
        let folder = Path::new(name).canonicalize().ok().filter(|folder| folder.is_dir());
        match (commit, folder) {
            (Some(commit), Some(_)) => Err(invalid!(
                "--against {name}: is both a commit and a folder; write ./{name} for the folder, or {} for the commit",
                &commit[..12]
            )),
            (Some(commit), None) => Ok(Self::Commit(commit)),
            (None, Some(folder)) => {
                let inner = config_in(&folder)?.map(|config| folder.join(config.baseline_dir));
                Ok(Self::Folder(inner.unwrap_or(folder)))
            }
            (None, None) if has_repository => Err(invalid!(
                "--against {name}: is neither a folder nor a commit of the repository; correct it, or fetch it (a shallow clone may lack it)"
            )),
            (None, None) => Err(invalid!(
                "--against {name}: is not a folder, and {} is in no git repository; name a folder with the other version",
                root.display()
            )),
        }
    }

    /// Stores its files. `today` is the snapshot of the baseline in `root`, which was made by `rules`.
    pub fn snapshot(&self, root: &Path, rules: Rules, objects: &Objects, today: TreeId) -> Result<TreeId> {
        match self {
            Self::Folder(folder) => Ok(Baseline::scan(folder, rules)?.snapshot(objects)?.0),
            Self::Commit(commit) => commit_snapshot(commit, root, &rules, objects, today),
        }
    }
}

/// Today's snapshot, with the files that git finds changed as git would check them out. A file that only differs by its
/// line ends or another filter, such as Git LFS, is then the same on both sides.
fn commit_snapshot(
    commit: &str,
    root: &Path,
    rules: &Rules,
    objects: &Objects,
    today: TreeId,
) -> Result<TreeId> {
    let differing = |more: &[&str]| {
        let diff = [
            "diff",
            "--name-only",
            "--no-renames",
            "--no-ext-diff",
            "--ignore-submodules=none",
            "--relative",
            "-z",
        ];
        list_paths(root, &[&diff[..], more, &[commit, "--"]].concat())
    };
    let is_harness = |path: &RelPath| !path.as_path().ancestors().any(|part| rules.is_excluded(part));
    // `git diff` does not look at the files that are marked assume-unchanged or skip-worktree.
    let marked = list_paths(root, &["ls-files", "-v", "-z"])?.into_iter().filter_map(|line| {
        let [tag, b' ', path @ ..] = line.bytes() else { return None };
        Some(RelPath::new(path))
            .filter(|path| (tag.is_ascii_lowercase() || *tag == b'S') && root.join(path.as_path()).is_file())
    });
    let mut changed: BTreeSet<RelPath> = marked.chain(differing(&[])?).collect();
    let mut added = differing(&["--diff-filter=A"])?;
    let untracked = list_paths(root, &["ls-files", "--others", "--exclude-standard", "-z"])?;
    added.extend(untracked.into_iter().filter(|path| !changed.contains(path)));
    changed.extend(added.iter().cloned());
    changed.retain(is_harness);
    let in_commit = &changed - &added.into_iter().collect();

    let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let files = scratch.path().join("files");
    let run = |arguments: &[&str], input: Vec<u8>| {
        let finished =
            git(root, arguments).env("GIT_INDEX_FILE", scratch.path().join("index")).stdin(input).run()?;
        if !finished.succeeded() {
            bail!("cannot read the files of {commit}: git {}", finished.explain());
        }
        Ok(())
    };
    run(&["-c", "core.sparseCheckout=false", "read-tree", commit], Vec::new())?;
    let names = in_commit.iter().flat_map(|path| [path.bytes(), b"\0"].concat()).collect();
    run(&["checkout-index", "-z", "--stdin", &format!("--prefix={}/", files.display())], names)?;
    // Git writes each file by its path from the top of the repository.
    let inner = files.join(ask(root, &["rev-parse", "--show-prefix"])?.unwrap_or_default());
    if let Some(submodule) = in_commit
        .iter()
        .find(|path| inner.join(path.as_path()).symlink_metadata().is_ok_and(|it| it.is_dir()))
    {
        return Err(invalid!(
            "--against: the submodule {submodule} differs; check the other version out in a folder, and name that"
        ));
    }
    let theirs = objects.import_files(&inner, in_commit.iter().map(|path| inner.join(path.as_path())))?;
    let changed: HashSet<&Path> = changed.iter().map(RelPath::as_path).collect();
    // A submodule that is new stands for all of its files.
    objects.overlay(today, theirs, |path| path.ancestors().any(|part| changed.contains(part)))
}
