//! Finds the user's git repository, in any format. What libgit2 cannot read of it is asked of the real `git`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Oid, Repository};

use super::RelPath;
use super::objects::configure_library;
use crate::process::{Ending, Job};

const GIT: [&str; 7] = [
    "git",
    "--no-optional-locks",
    "--literal-pathspecs",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.splitIndex=false",
];
const GIT_TIMEOUT: Duration = Duration::from_secs(600);

/// The repository around a folder. It is found by its files alone, so it may be one that nothing can read.
pub struct Enclosing {
    top: PathBuf,
    pub(super) git_dir: PathBuf,
    common_dir: PathBuf,
}

/// Where a repository's `HEAD` is.
#[derive(Default)]
pub struct Head {
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

/// The user's own `git`, started in `folder`.
pub(super) fn git<S: AsRef<OsStr>>(folder: &Path, arguments: impl IntoIterator<Item = S>) -> Job {
    let arguments = arguments.into_iter().map(|word| word.as_ref().to_owned());
    Job::new(GIT.map(OsString::from).into_iter().chain(arguments), folder, GIT_TIMEOUT)
}

/// The paths that a git command prints with `-z`.
pub(super) fn list_paths(folder: &Path, arguments: &[&str]) -> Result<Vec<RelPath>> {
    // The list goes through a file, since a job keeps only the ends of a long output, and only as text.
    let list = tempfile::NamedTempFile::new().context("cannot create a temporary file; check TMPDIR")?;
    let shell = ["/bin/sh", "-c", "exec \"$@\" > \"$0\""].map(OsStr::new);
    let command = GIT.iter().chain(arguments).map(OsStr::new);
    let argv = shell.into_iter().chain([list.path().as_os_str()]).chain(command);
    let finished = Job::new(argv, folder, GIT_TIMEOUT).run()?;
    if !finished.succeeded() {
        bail!("git {}", finished.explain());
    }
    let listed = fs::read(list.path())?;
    Ok(listed.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(RelPath::new).collect())
}

/// The line that a git command prints, or `None` if it exits with 1, which stands for "there is none".
pub(super) fn ask(folder: &Path, arguments: &[&str]) -> Result<Option<String>> {
    let finished = git(folder, arguments).run().context("this needs git on the PATH")?;
    match finished.ending {
        Ending::Exited(0) => Ok(Some(finished.stdout.trim_end_matches('\n').to_owned())),
        Ending::Exited(1) => Ok(None),
        _ => bail!("git {}", finished.explain()),
    }
}

/// The path that `file` holds after `label`. A relative one starts at the file's folder.
fn path_in(file: &Path, label: &str) -> Option<PathBuf> {
    let text = fs::read(file).ok()?;
    let path = text.strip_prefix(label.as_bytes())?.trim_ascii();
    file.parent()?.join(OsStr::from_bytes(path)).canonicalize().ok()
}

/// The git repository whose working tree holds `folder`, a canonical path.
pub fn enclosing_repository(folder: &Path) -> Option<Enclosing> {
    folder.ancestors().find_map(|top| {
        let mark = top.join(".git");
        let git_dir = if mark.is_dir() { mark.canonicalize().ok()? } else { path_in(&mark, "gitdir:")? };
        // Git passes over a `.git` that is empty. One that is damaged or closed to us still counts.
        let lacks = |name: &&str| git_dir.join(name).try_exists().is_ok_and(|exists| !exists);
        if ["HEAD", "objects"].iter().all(lacks) {
            return None;
        }
        let common_dir = path_in(&git_dir.join("commondir"), "").unwrap_or(git_dir.clone());
        Some(Enclosing { top: top.to_owned(), git_dir, common_dir })
    })
}

/// Why libgit2 cannot open a repository. It continues a sentence about a folder, and gives the fix.
fn unreadable(error: &git2::Error) -> String {
    if error.message().contains("sha256") {
        return "is in a git repository with SHA-256 ids, whose commits metaharness cannot read; \
                use a copy with SHA-1 ids, which `git fast-export` and `git fast-import` make"
            .into();
    }
    format!(
        "is in a git repository that cannot be read ({}); see what `git fsck` says, or use a fresh clone",
        error.message()
    )
}

/// Opens the repository that holds `folder`, which may be a bare one. The error continues a sentence about the
/// folder, and gives the fix.
pub(super) fn discover(folder: &Path) -> Result<Repository, String> {
    configure_library();
    match Repository::discover(folder) {
        Err(error) if error.code() == ErrorCode::NotFound && enclosing_repository(folder).is_none() => {
            Err("is in no git repository; name a git checkout".into())
        }
        opened => opened.map_err(|error| unreadable(&error)),
    }
}

/// The commit that `name` stands for, if there is one.
pub fn find_commit(repository: &Repository, name: &str) -> Result<Option<Oid>> {
    // libgit2 reads the objects of a repository with a reftable, but none of its references.
    if repository.commondir().join("reftable").is_dir() {
        let commit = format!("{name}^{{commit}}");
        let arguments = ["--git-dir=.", "rev-parse", "--verify", "--quiet", "--end-of-options", &commit];
        return Ok(ask(repository.path(), &arguments)?.map(|id| id.parse()).transpose()?);
    }
    match repository.revparse_single(name).and_then(|found| found.peel_to_commit()) {
        Ok(commit) => Ok(Some(commit.id())),
        Err(error) => match error.code() {
            ErrorCode::NotFound | ErrorCode::UnbornBranch | ErrorCode::InvalidSpec | ErrorCode::Peel => {
                Ok(None)
            }
            _ => bail!("{}", error.message()),
        },
    }
}

impl Enclosing {
    /// The top of the working tree.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The folder with the history, which linked working trees share.
    pub fn commondir(&self) -> &Path {
        &self.common_dir
    }

    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").metadata().is_ok_and(|stat| stat.len() > 0)
    }

    /// Opens it with libgit2. The error continues a sentence about a folder in it, and gives the fix.
    pub fn open(&self) -> Result<Repository, String> {
        configure_library();
        Repository::open(&self.top).map_err(|error| unreadable(&error))
    }

    pub fn head(&self) -> Result<Head> {
        if let Ok(repository) = self.open()
            && !self.common_dir.join("reftable").is_dir()
        {
            let head = match repository.head() {
                Err(error) if error.code() == ErrorCode::UnbornBranch => return Ok(Head::default()),
                head => head?,
            };
            let branch = head.shorthand().ok().filter(|_| head.is_branch()).map(str::to_owned);
            return Ok(Head { branch, commit: head.target().map(|id| id.to_string()) });
        }
        Ok(Head {
            branch: ask(&self.top, &["symbolic-ref", "--quiet", "--short", "HEAD"])?,
            commit: ask(&self.top, &["rev-parse", "--verify", "--quiet", "HEAD"])?,
        })
    }

    /// The paths below `folder` that git tracks, from that folder.
    pub(super) fn tracked(&self, folder: &Path) -> Result<BTreeSet<PathBuf>> {
        let prefix = folder.strip_prefix(&self.top)?;
        let below = |path: &[u8]| Some(RelPath::new(path).as_path().strip_prefix(prefix).ok()?.to_owned());
        if let Some(index) = self.open().ok().and_then(|repository| repository.index().ok()) {
            return Ok(index.iter().filter_map(|entry| below(&entry.path)).collect());
        }
        Ok(list_paths(&self.top, &["ls-files", "-z"])?
            .iter()
            .filter_map(|path| below(path.bytes()))
            .collect())
    }

    /// Whether the repository ignores all of `folder`, as one in a home folder may do with `*`.
    pub(super) fn ignores(&self, folder: &Path) -> Result<bool> {
        let prefix = folder.strip_prefix(&self.top)?;
        if prefix.as_os_str().is_empty() {
            return Ok(false);
        }
        if let Some(is_ignored) =
            self.open().ok().and_then(|repository| repository.is_path_ignored(prefix).ok())
        {
            return Ok(is_ignored);
        }
        // As above, the global ignore file takes no part.
        let settings = ["--no-literal-pathspecs", "-c", "core.excludesFile=/dev/null"];
        let question = ["check-ignore", "--no-index", "--", &Path::new(".").join(prefix).to_string_lossy()]
            .map(str::to_owned);
        let arguments: Vec<&str> = settings.into_iter().chain(question.iter().map(String::as_str)).collect();
        Ok(ask(&self.top, &arguments)?.is_some())
    }

    /// The user's own ignore file for all repositories, which need not exist.
    pub(super) fn global_ignore_file(&self) -> Option<PathBuf> {
        match ask(&self.top, &["config", "--path", "--get", "core.excludesFile"]) {
            Ok(Some(file)) => Some(self.top.join(file)),
            Ok(None) => {
                let folder = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
                let folder =
                    folder.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".config")));
                Some(folder?.join("git/ignore"))
            }
            // Without git, the usual config files are read, but none that they include.
            Err(_) => ignore::gitignore::gitconfig_excludes_path(),
        }
    }
}
