//! The git side of applying a candidate: finding the user's uncommitted edits, and committing to a new branch.
//!
//! This runs the real `git`, since only that applies all of the user's settings: identity, line ends, filters.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::objects::AUTHOR;
use super::repository::{git, list_paths};
use super::{ApplyPlan, RelPath, enclosing_repository};
use crate::input::invalid;
use crate::process::Job;

/// A commit that was put on a new branch.
pub struct Branched {
    pub commit: String,
    /// Each path that it changes, from the plan's folder, with `added`, `modified` or `deleted`.
    pub changes: Vec<(String, &'static str)>,
    /// Whether git had no name and address for the user.
    pub is_anonymous: bool,
}

/// What a git command prints, or else an error.
fn output(job: Job) -> Result<String> {
    let finished = job.run().context("nothing was changed; this needs git on the PATH")?;
    if !finished.succeeded() {
        bail!("nothing was changed, since git {}", finished.explain());
    }
    Ok(finished.stdout.trim_end_matches('\n').to_owned())
}

/// The fields that a git command prints with `-z`, however many there are.
fn fields(folder: &Path, arguments: &[&str]) -> Result<Vec<String>> {
    let listed =
        list_paths(folder, arguments).map_err(|error| anyhow!("nothing was changed, since {error:#}"))?;
    Ok(listed.iter().map(RelPath::to_string).collect())
}

fn succeeds(job: Job) -> Result<bool> {
    Ok(job.run()?.succeeded())
}

/// The top of the working tree that holds `folder`. A repository that ignores the folder does not count.
fn top_of(folder: &Path) -> Result<Option<PathBuf>> {
    let Some(repository) = enclosing_repository(folder) else { return Ok(None) };
    let counts = || anyhow::Ok(!repository.ignores(folder)? || !repository.tracked(folder)?.is_empty());
    let top = repository.top();
    let counts = counts().with_context(|| {
        format!("nothing was changed, since the git repository in {} cannot be read", top.display())
    })?;
    Ok(counts.then(|| top.to_owned()))
}

impl ApplyPlan {
    /// The nearest existing folder above `path`. Git must be run there, because the path may be in a submodule.
    fn folder_of(&self, path: &RelPath) -> PathBuf {
        let above = path.as_path().ancestors().skip(1).map(|folder| self.root.join(folder));
        above
            .into_iter()
            .find(|full| full.canonicalize().is_ok_and(|real| real == *full && real.is_dir()))
            .unwrap_or(self.root.clone())
    }

    /// The paths with edits that were made since the snapshot and are in no commit. Outside git, there are none.
    pub fn uncommitted(&self) -> Result<Vec<RelPath>> {
        let mut found = Vec::new();
        if self.moved.is_empty() || top_of(&self.root)?.is_none() {
            return Ok(found);
        }
        for path in &self.moved {
            let folder = self.folder_of(path);
            let full = self.root.join(path.as_path());
            let words = ["status", "--porcelain", "--ignored", "--untracked-files=all", "--"].map(OsStr::new);
            if !output(git(&folder, words.into_iter().chain([full.strip_prefix(&folder)?.as_os_str()])))?
                .is_empty()
            {
                found.push(path.clone());
            }
        }
        Ok(found)
    }

    /// The paths below the folder that differ from `HEAD`, or are untracked and not ignored.
    pub fn dirty_paths(&self) -> Result<BTreeSet<String>> {
        let changed =
            fields(&self.root, &["diff", "--name-only", "--no-renames", "--relative", "-z", "HEAD", "--"])?;
        let untracked = fields(&self.root, &["ls-files", "--others", "--exclude-standard", "-z"])?;
        Ok(changed.into_iter().chain(untracked).collect())
    }

    /// Refuses a branch that cannot be made.
    pub fn check_branch(&self, name: &str) -> Result<()> {
        let root = &self.root;
        let reference = format!("refs/heads/{name}");
        let refuse = |problem: String| Err(invalid!("--branch {name}: {problem}"));
        let Some(top) = top_of(root)? else {
            return refuse(format!(
                "{} is in no git repository, or is ignored by it; leave out --branch to change the files in place",
                root.display()
            ));
        };
        // This fails with git's own advice if git is missing or does not trust the repository.
        output(git(root, ["rev-parse", "--git-dir"]))?;
        if name.starts_with('-') || name == "HEAD" || !succeeds(git(root, ["check-ref-format", &reference]))?
        {
            return refuse("not a valid branch name; use letters, digits, `-` and `/`".into());
        }
        if succeeds(git(root, ["show-ref", "--verify", "--quiet", &reference]))? {
            return refuse("this branch exists; choose another name".into());
        }
        if !succeeds(git(root, ["rev-parse", "--verify", "--quiet", "HEAD"]))? {
            return refuse("the repository has no commits yet; make one, or leave out --branch".into());
        }
        for file in &self.files {
            if top_of(&self.folder_of(&file.path))?.is_some_and(|own| own != top) {
                return refuse(format!(
                    "{} is in a submodule or nested repository, which this branch cannot change; leave out --branch, and commit it there",
                    file.path
                ));
            }
        }
        Ok(())
    }

    /// Commits the merged files on top of `HEAD` as the new branch `name`, unless `HEAD` has them already.
    /// The user's index, working tree and current branch stay as they are.
    pub fn commit(&self, name: &str, message: &str) -> Result<Option<Branched>> {
        let ask = |arguments: &[&str]| output(git(&self.root, arguments));
        let head = ask(&["rev-parse", "HEAD"])?;
        let tree = self.stage(&head)?;
        let words =
            fields(&self.root, &["diff-tree", "-r", "--name-status", "--relative", "-z", &head, &tree])?;
        let kind = |letter: &str| match letter {
            "A" => "added",
            "D" => "deleted",
            _ => "modified",
        };
        let changes: Vec<_> =
            words.as_chunks().0.iter().map(|[letter, path]| (path.clone(), kind(letter))).collect();
        if changes.is_empty() {
            return Ok(None);
        }
        let mut job = git(&self.root, ["commit-tree", &tree, "-p", &head]).stdin(message);
        let mut is_anonymous = false;
        for role in ["GIT_AUTHOR", "GIT_COMMITTER"] {
            if !succeeds(git(&self.root, ["var", &format!("{role}_IDENT")]))? {
                job = job.env(format!("{role}_NAME"), AUTHOR.0).env(format!("{role}_EMAIL"), AUTHOR.1);
                is_anonymous = true;
            }
        }
        let commit = output(job)?;
        // The empty old value makes this fail if the branch has appeared meanwhile.
        ask(&["update-ref", "-m", "metaharness apply", &format!("refs/heads/{name}"), &commit, ""])?;
        Ok(Some(Branched { commit, changes, is_anonymous }))
    }

    /// Adds the merged files to the tree of `head`, from a working tree and an index of our own.
    fn stage(&self, head: &str) -> Result<String> {
        let repository = enclosing_repository(&self.root).context("the repository is gone")?;
        let prefix = self.root.strip_prefix(repository.top())?;
        let work = self.scratch.path().join("work");
        let kept: Vec<_> =
            self.files.iter().filter_map(|file| Some((file.path.clone(), file.new?))).collect();
        self.objects.write_files(&work.join(prefix), &kept)?;
        let paths = |deleted: bool| -> Vec<u8> {
            let files = self.files.iter().filter(|file| file.new.is_none() == deleted);
            files
                .flat_map(|file| {
                    [prefix.join(file.path.as_path()).as_os_str().as_encoded_bytes(), b"\0"].concat()
                })
                .collect()
        };
        let staging = |arguments: &[&str]| {
            git(&work, ["-c", "core.sparseCheckout=false"].iter().chain(arguments))
                .env("GIT_DIR", &repository.git_dir)
                .env("GIT_WORK_TREE", &work)
                .env("GIT_INDEX_FILE", self.scratch.path().join("index"))
        };
        output(staging(&["read-tree", head]))?;
        output(staging(&["update-index", "--force-remove", "-z", "--stdin"]).stdin(paths(true)))?;
        output(staging(&["update-index", "--add", "--replace", "-z", "--stdin"]).stdin(paths(false)))?;
        output(staging(&["write-tree"]))
    }
}
