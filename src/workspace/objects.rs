//! The run's private git store. It reads and writes blobs and commits as raw bytes, so no git filter or attribute
//! applies.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};

use anyhow::{Context, Result, anyhow};
use git2::{ObjectType, Oid, Repository};

use super::tree::{Entry, Kind, TreeId};
use crate::process::secrets;

/// Files above this size are streamed, never held in memory.
pub(super) const LARGE: u64 = 8 << 20;

/// The name and address on commits that are not the user's.
pub(super) const AUTHOR: (&str, &str) = ("metaharness", "metaharness@localhost");

/// A bare repository that many threads can use.
pub struct Objects {
    pub(super) dir: PathBuf,
    idle: Mutex<Vec<Repository>>,
}

#[expect(unsafe_code, reason = "libgit2's options are global")]
pub(super) fn configure_library() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Each object's zlib checksum already shows damage, and hashing again would double a checkout's time.
        git2::opts::strict_hash_verification(false);
        // SAFETY: set once, before any repository is opened.
        unsafe {
            let _ = git2::opts::set_mwindow_size(1 << 20);
            let _ = git2::opts::set_mwindow_mapped_limit(8 << 20);
            let _ = git2::opts::set_cache_max_size(8 << 20);
            // An archived run may belong to someone else, and nothing in a repository is ever executed.
            let _ = git2::opts::set_verify_owner_validation(false);
            // Neither changes how objects are stored. References in a reftable are looked up with the real `git`.
            let _ = git2::opts::set_extensions(&["refstorage".to_owned(), "partialclone".to_owned()]);
            for level in [git2::ConfigLevel::System, git2::ConfigLevel::XDG, git2::ConfigLevel::Global] {
                let _ = git2::opts::set_search_path(level, "");
            }
        }
    });
}

impl Objects {
    /// Makes an empty store.
    pub fn create(dir: &Path) -> Result<Self> {
        let files = [
            ("HEAD", "ref: refs/heads/c0000\n"),
            (
                "config",
                "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tfsyncObjectFiles = true\n\tprotectNTFS = false\n",
            ),
        ];
        let create = || -> io::Result<()> {
            for folder in ["objects/pack", "refs/heads"] {
                fs::create_dir_all(dir.join(folder))?;
            }
            for (name, text) in files {
                let mut file = File::create(dir.join(name))?;
                file.write_all(text.as_bytes())?;
                file.sync_all()?;
            }
            Ok(())
        };
        create().with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(Self::open(dir))
    }

    /// Uses the store in `dir`.
    pub fn open(dir: &Path) -> Self {
        configure_library();
        Self { dir: dir.to_owned(), idle: Mutex::default() }
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().ok().and_then(|mut idle| idle.pop());
        let repository =
            idle.map_or_else(|| Repository::open_bare(&self.dir), Ok).map_err(|error| self.explain(error))?;
        let result = work(&repository)
            .map_err(|error| error.downcast().map_or_else(|other| other, |git| self.explain(git)));
        if let Ok(mut idle) = self.idle.lock() {
            idle.push(repository);
        }
        result
    }

    fn explain(&self, error: git2::Error) -> anyhow::Error {
        let fix = match error.class() {
            git2::ErrorClass::Os | git2::ErrorClass::Filesystem => "check the disk's space and permissions",
            _ => "if it is damaged, `git fsck` there names the object to restore from a copy",
        };
        anyhow!("the snapshot store {}: {}; {fix}", self.dir.display(), error.message())
    }

    /// Stores the file or link at `path` with its secrets removed. Also returns whether it held one.
    pub(super) fn put_file(&self, path: &Path, kind: Kind, size: u64) -> Result<(Oid, bool)> {
        let unreadable = || format!("cannot read {}", path.display());
        if size <= LARGE {
            let bytes = read_small(path, kind).with_context(unreadable)?;
            let clean = secrets().redact(&bytes);
            return self.with(|git| Ok((git.odb()?.write(ObjectType::Blob, &clean)?, *clean != *bytes)));
        }
        let mut file = File::open(path).with_context(unreadable)?;
        let mut counter = ByteCounter(0);
        secrets().redact_stream(&mut file, &mut counter).with_context(unreadable)?;
        file.rewind()?;
        self.with(|git| {
            let database = git.odb()?;
            let mut writer = database.writer(counter.0, ObjectType::Blob)?;
            secrets()
                .redact_stream(file, &mut writer)
                .with_context(|| format!("cannot store {}", path.display()))?;
            Ok((writer.finalize()?, counter.0 as u64 != size))
        })
    }

    /// Creates the file or link `path`, which must not exist.
    pub(super) fn write_file(&self, entry: Entry, path: &Path) -> Result<()> {
        let failed = || format!("cannot write {}", path.display());
        if entry.kind == Kind::Link {
            let target = self.with(|git| Ok(git.find_blob(entry.id)?.content().to_vec()))?;
            return std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&target), path)
                .with_context(failed);
        }
        let mode = if entry.kind == Kind::Executable { 0o777 } else { 0o666 };
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(mode).open(path).with_context(failed)?;
        self.with(|git| {
            let database = git.odb()?;
            if database.read_header(entry.id)?.0 as u64 > LARGE
                && let Ok(loose) = File::open(self.loose_path(entry.id))
            {
                // The object is streamed from its file, because libgit2 would map all of it into memory.
                let mut content = BufReader::with_capacity(1 << 16, flate2::read::ZlibDecoder::new(loose));
                let copied = content.skip_until(0).and_then(|_| io::copy(&mut content, &mut file));
                return copied
                    .map(drop)
                    .with_context(|| format!("{} from {}", failed(), self.loose_path(entry.id).display()));
            }
            file.write_all(database.read(entry.id)?.data()).with_context(failed)
        })
    }

    fn loose_path(&self, id: Oid) -> PathBuf {
        let hex = id.to_string();
        self.dir.join("objects").join(&hex[..2]).join(&hex[2..])
    }

    /// Records `tree` as the branch `name`, on top of the branches `parents`. Returns the commit's id.
    pub fn commit(&self, name: &str, tree: TreeId, parents: &[String]) -> Result<String> {
        self.with(|git| {
            // A fixed author and time make the id depend on the lineage alone.
            let author = git2::Signature::new(AUTHOR.0, AUTHOR.1, &git2::Time::new(0, 0))?;
            let parent = |name: &String| git.find_reference(&format!("refs/heads/{name}"))?.peel_to_commit();
            let parents: Vec<git2::Commit> = parents.iter().map(parent).collect::<Result<_, _>>()?;
            let parents: Vec<&git2::Commit> = parents.iter().collect();
            // The commit is written by hand, because `Repository::commit` reports success when the disk is full.
            let commit =
                git.commit_create_buffer(&author, &author, name, &git.find_tree(tree.0)?, &parents)?;
            let id = git.odb()?.write(ObjectType::Commit, &commit)?;
            // We hold the run's lock, so a lock on this branch can only have been left by a killed process.
            let _ = fs::remove_file(self.dir.join(format!("refs/heads/{name}.lock")));
            git.reference(&format!("refs/heads/{name}"), id, true, "")?;
            Ok(id.to_string())
        })
    }
}

/// A file's content, or a link's target.
pub(super) fn read_small(path: &Path, kind: Kind) -> io::Result<Vec<u8>> {
    if kind == Kind::Link { Ok(fs::read_link(path)?.into_os_string().into_vec()) } else { fs::read(path) }
}

struct ByteCounter(usize);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
