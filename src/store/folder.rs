//! The run folder's layout, its creation and its lock.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::{CandidateId, Earlier, FORMAT_VERSION, Leaderboard, Manifest, RunConfig, Stage};
use super::{read_json, read_optional_json, write_bytes};
use crate::config::{Mode, Split};
use crate::input::invalid;
use crate::workspace::{Objects, remove_all};

/// What the ending of a log begins with if no proposer may see it.
pub const PRIVATE_MARK: &str = "private.";

const STAGING: &str = ".new-";

/// Whether no proposer may see the log of this name.
pub fn is_private_log(name: &str) -> bool {
    name.contains(&format!(".{PRIVATE_MARK}"))
}

/// Whether a process holds the lock of this folder.
pub fn is_locked(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// A run folder.
#[derive(Clone, Debug)]
pub struct RunDir(PathBuf);

/// One candidate's folder.
pub struct CandidateDir(PathBuf);

/// The lock that a process needs in order to write to a run. The kernel releases it when that process dies.
pub struct RunLock {
    _file: File,
}

/// A run folder that is being created. It has a hidden name until it is complete, so that nobody sees half a run.
pub struct NewRun {
    pub staging: RunDir,
    target: RunDir,
    lock: Option<RunLock>,
}

impl RunDir {
    /// The run at `path`, which need not exist.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The run called `name` in a runs folder.
    pub fn named(runs_dir: &Path, name: &str) -> Result<Self> {
        let odd = |c: char| c.is_control() || "/\\".contains(c);
        if name.trim().is_empty() || name.starts_with('.') || name.contains(odd) || name.len() > 200 {
            return Err(invalid!(
                "--run-name {name:?}: not a plain folder name; use no slash and no leading dot"
            ));
        }
        Ok(Self(runs_dir.join(name)))
    }

    /// The runs in a runs folder, by name. Damaged ones are included.
    pub fn list(runs_dir: &Path) -> Vec<Self> {
        let entries = fs::read_dir(runs_dir).into_iter().flatten().flatten();
        let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        let mut runs: Vec<Self> =
            visible.map(|entry| Self(entry.path())).filter(|run| run.0.is_dir()).collect();
        runs.sort_by(|a, b| a.0.cmp(&b.0));
        runs
    }

    /// The run that was started last of those whose mode `is_preferred`, or else of all.
    pub fn newest(runs_dir: &Path, is_preferred: impl Fn(&Mode) -> bool) -> Option<Self> {
        let started = |run: Self| {
            let config = run.config().ok()?;
            Some(((is_preferred(&config.overrides.mode), config.started_at), run))
        };
        Self::list(runs_dir).into_iter().filter_map(started).max_by(|a, b| a.0.cmp(&b.0)).map(|(_, run)| run)
    }

    /// A warning for each run beside this one that [`Self::newest`] could not read.
    pub fn passed_over(&self) -> Vec<String> {
        let others = Self::list(self.0.parent().unwrap_or(&self.0));
        let damaged = others.iter().filter(|run| !matches!(run.config_file().try_exists(), Ok(false)));
        let explain = |run: &Self| {
            let error = run.config().err()?;
            Some(format!(
                "{} is taken for the newest run, but {} may be newer: {error:#}",
                self.id(),
                run.id()
            ))
        };
        damaged.filter_map(explain).collect()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The run's id, which is its folder's name.
    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("run_config.json")
    }

    pub fn events_file(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    pub fn spend_file(&self) -> PathBuf {
        self.0.join("spend.jsonl")
    }

    pub fn ablation_file(&self) -> PathBuf {
        self.0.join("ablation.json")
    }

    pub fn pruning_file(&self) -> PathBuf {
        self.0.join("pruning.json")
    }

    pub fn bootstrap_file(&self) -> PathBuf {
        self.0.join("bootstrap.json")
    }

    pub fn earlier_file(&self) -> PathBuf {
        self.0.join("earlier.json")
    }

    /// What the run has taken over with `--from`, if it began with that.
    pub fn earlier(&self) -> Result<Option<Earlier>> {
        read_optional_json(&self.earlier_file())
    }

    /// This file exists while files that were tampered with have not been restored.
    pub fn tampering_file(&self) -> PathBuf {
        self.0.join("tampering.json")
    }

    pub fn leaderboard_file(&self) -> PathBuf {
        self.0.join("indexes/leaderboard.json")
    }

    pub fn frontier_file(&self) -> PathBuf {
        self.0.join("indexes/frontier.json")
    }

    pub fn store_dir(&self) -> PathBuf {
        self.0.join("store.git")
    }

    /// The snapshots.
    pub fn objects(&self) -> Objects {
        Objects::open(&self.store_dir())
    }

    pub fn candidate(&self, id: CandidateId) -> CandidateDir {
        CandidateDir(self.0.join("candidates").join(id.to_string()))
    }

    /// Reads `run_config.json`, and refuses a format that is newer than this version.
    pub fn config(&self) -> Result<RunConfig> {
        let file = self.config_file();
        let config: serde_json::Value = read_json(&file)?;
        if let Some(version) =
            config["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION.into())
        {
            bail!(
                "{}: format {version} is newer than this metaharness reads ({FORMAT_VERSION}); upgrade it",
                file.display()
            );
        }
        serde_json::from_value(config).with_context(|| format!("{} is damaged", file.display()))
    }

    /// The leaderboard, if there is one.
    pub fn leaderboard(&self) -> Result<Option<Leaderboard>> {
        read_optional_json(&self.leaderboard_file())
    }

    /// The ids that have a folder, committed or not, in order.
    pub fn candidate_ids(&self) -> Vec<CandidateId> {
        let entries = fs::read_dir(self.0.join("candidates")).into_iter().flatten().flatten();
        let mut ids: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()?.try_into().ok()).collect();
        ids.sort();
        ids
    }

    /// The committed candidates, by id.
    pub fn manifests(&self) -> Result<Vec<Manifest>> {
        // A folder that cannot be listed must not pass for a run with no candidates.
        let folder = self.0.join("candidates");
        if let Err(error) = fs::read_dir(&folder)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            bail!("cannot read {}: {error}", folder.display());
        }
        let read = |id: &CandidateId| {
            let file = self.candidate(*id).manifest_file();
            match read_optional_json::<Manifest>(&file)? {
                Some(manifest) if manifest.candidate_id != *id => {
                    bail!("{} is damaged: it is not {id}'s", file.display())
                }
                manifest => Ok(manifest),
            }
        };
        self.candidate_ids().par_iter().with_min_len(64).map(read).filter_map(Result::transpose).collect()
    }

    /// Locks the run for writing, and removes the half-made runs that killed processes have left beside it.
    pub fn lock(&self) -> Result<RunLock> {
        let lock = self.wait_for_lock()?;
        let beside = self.0.parent().and_then(|runs_dir| fs::read_dir(runs_dir).ok());
        for other in beside.into_iter().flatten().flatten().map(|entry| Self(entry.path())) {
            if other.0 != self.0 && other.is_abandoned() {
                // The next run tries again.
                let _ = remove_all(&other.0);
            }
        }
        Ok(lock)
    }

    /// Whether it is a run that was being created when its process died.
    fn is_abandoned(&self) -> bool {
        // A folder is locked before anything is put in it, so only a new and empty one may be waiting for its lock.
        let has_begun = || {
            let age =
                self.0.metadata().and_then(|stat| stat.modified()).ok().and_then(|time| time.elapsed().ok());
            age > Some(Duration::from_secs(60))
                || fs::read_dir(&self.0).is_ok_and(|mut all| all.next().is_some())
        };
        self.id().starts_with(STAGING) && has_begun() && !self.is_live()
    }

    fn wait_for_lock(&self) -> Result<RunLock> {
        let file = File::open(&self.0).with_context(|| format!("cannot open {}", self.0.display()))?;
        // A report may hold the lock for a moment, to see whether the run is live.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(RunLock { _file: file }),
                Err(fs::TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(fs::TryLockError::Error(error)) => bail!("cannot lock {}: {error}", self.0.display()),
            }
        }
        Err(invalid!(
            "{}: another metaharness is running it; wait for that one, or stop it",
            self.0.display()
        ))
    }

    /// Whether a process holds the run's lock.
    pub fn is_live(&self) -> bool {
        is_locked(&self.0)
    }

    /// Refuses a name that is taken.
    pub fn must_be_new(&self) -> Result<()> {
        match self.0.symlink_metadata() {
            Ok(_) => Err(invalid!(
                "{}: this run exists; add --resume to continue it, or choose another --run-name",
                self.0.display()
            )),
            Err(_) => Ok(()),
        }
    }
}

impl NewRun {
    /// Starts the run `target`.
    pub fn start(target: &RunDir) -> Result<Self> {
        target.must_be_new()?;
        let runs_dir = target.0.parent().context("a run needs a runs folder")?;
        // The `.gitignore` goes only into an empty folder, because it would also hide any files of the user's.
        if fs::read_dir(runs_dir).into_iter().flatten().next().is_none() {
            write_bytes(&runs_dir.join(".gitignore"), b"*\n")?;
        }
        let staging = RunDir(runs_dir.join(format!("{STAGING}{}", uuid::Uuid::new_v4().simple())));
        fs::create_dir(&staging.0)
            .with_context(|| format!("cannot create a run in {}", runs_dir.display()))?;
        Ok(Self { lock: Some(staging.lock()?), staging, target: target.clone() })
    }

    /// Gives the run its name.
    pub fn publish(mut self) -> Result<RunLock> {
        // A folder that holds files cannot be renamed over, so only one of two racing processes wins.
        if let Err(error) = fs::rename(&self.staging.0, &self.target.0) {
            self.target.must_be_new()?;
            bail!("cannot create {}: {error}", self.target.0.display());
        }
        if let Some(runs_dir) = self.target.0.parent() {
            File::open(runs_dir)?.sync_all()?;
        }
        self.lock.take().context("the run was published twice")
    }
}

impl Drop for NewRun {
    fn drop(&mut self) {
        let _ = remove_all(&self.staging.0);
    }
}

impl CandidateDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn manifest_file(&self) -> PathBuf {
        self.0.join("manifest.json")
    }

    pub fn workspace(&self) -> PathBuf {
        self.0.join("workspace")
    }

    /// A file of `proposal/`.
    pub fn proposal(&self, name: &str) -> PathBuf {
        self.0.join("proposal").join(name)
    }

    /// What each use of `metaharness try` by its proposer took.
    pub fn tries_file(&self) -> PathBuf {
        self.proposal("tries.jsonl")
    }

    /// The trials of those tries.
    pub fn try_trials_file(&self) -> PathBuf {
        self.proposal("try_trials.jsonl")
    }

    pub fn validation_file(&self) -> PathBuf {
        self.0.join("validation/result.json")
    }

    /// A file of `evaluation/`.
    pub fn evaluation(&self, name: &str) -> PathBuf {
        self.0.join("evaluation").join(name)
    }

    pub fn trials_file(&self, stage: Stage) -> PathBuf {
        self.evaluation(&format!("{}trials.jsonl", stage.prefix()))
    }

    /// The runs of `prepare_command` for tasks that first appear in this split.
    pub fn preparations_file(&self, split: Split) -> PathBuf {
        self.evaluation(&format!("{}preparations.jsonl", Stage::of(split).prefix()))
    }

    /// The trials of a verdict's stage that no longer count.
    pub fn voided_file(&self, stage: Stage) -> PathBuf {
        self.evaluation(&format!("{}voided.jsonl", stage.prefix()))
    }

    pub fn logs_dir(&self, stage: Stage) -> PathBuf {
        self.evaluation(&format!("{}logs", stage.prefix()))
    }
}
