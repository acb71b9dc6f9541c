//! Reads a run folder for the reports.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::python::{self, Converted, PythonRun};
use crate::budget::Spent;
use crate::config::{CONFIG_FILE, Mode, runs_dir_of};
use crate::input::{invalid, suggest};
use crate::store::{
    CandidateId, Leaderboard, Manifest, RunConfig, RunDir, RunStatus, Stage, Trial, Verdict, read_journal,
};
use crate::workspace::{Objects, TreeId};

/// What a run folder says at one moment.
pub struct RunView {
    pub dir: RunDir,
    pub config: RunConfig,
    /// By id.
    pub manifests: Vec<Manifest>,
    /// The leaderboard. Only its status, spending and verdict are used, since the rest follows from the manifests.
    pub board: Leaderboard,
    /// Present if the Python metaharness made the run.
    pub python: Option<PythonRun>,
    /// If it was chosen as the newest run, a warning for each run whose start could not be read.
    pub passed_over: Vec<String>,
}

impl RunView {
    /// Reads a run.
    pub fn open(dir: RunDir) -> Result<Self> {
        // This is checked first, so that a run that ends while we read is not mistaken for a killed one.
        // A child that a killed run was just starting holds its lock for a moment longer.
        let is_live = dir.is_live() && {
            std::thread::sleep(std::time::Duration::from_millis(200));
            dir.is_live()
        };
        let config = dir.config()?;
        if config.is_from_python() {
            if config.proposer.is_empty() {
                bail!("{} is damaged: it names no proposer", dir.config_file().display());
            }
            let Converted { config, manifests, board, python } = python::convert(&dir, config)?;
            return Ok(Self { dir, config, manifests, board, python: Some(python), passed_over: Vec::new() });
        }
        let mut board = dir.leaderboard().ok().flatten().unwrap_or_default();
        if board.status == RunStatus::Running {
            // The leaderboard lacks the unfinished round, so the spending is read from the journal. In a live run, a
            // step that is still running is not counted as one of unknown cost.
            match Spent::read(&dir.spend_file()) {
                Ok(spent) if is_live => board.spent_usd = spent.usd.or(board.spent_usd),
                Ok(spent) => {
                    board.spent_usd = spent.usd;
                    board.unpriced_steps = spent.unpriced_steps;
                }
                Err(_) => {}
            }
            if !is_live {
                board.status = RunStatus::Interrupted;
            }
        }
        Ok(Self { manifests: dir.manifests()?, dir, config, board, python: None, passed_over: Vec::new() })
    }

    /// Reads the run that a user means: a run folder, a project's newest run, or the name of a run of the
    /// current project. With none, that project's newest run.
    pub fn find(run: Option<&Path>) -> Result<Self> {
        let given = run.unwrap_or(Path::new("."));
        let runs_dir = runs_dir_of(Path::new("."));
        let is_run = |run: &RunDir| run.config_file().exists();
        let named = run.and_then(|name| Some(RunDir::at(runs_dir.join(name))).filter(is_run));
        let found = Some(RunDir::at(given)).filter(is_run).or(named);
        let is_named = found.is_some();
        let newest = |folder: &Path| RunDir::newest(folder, Mode::has_winner);
        let found = found.or_else(|| newest(&runs_dir_of(given))).or_else(|| newest(given));
        let found = found.ok_or_else(|| {
            let names: Vec<String> = RunDir::list(&runs_dir).iter().map(RunDir::id).collect();
            match run {
                Some(name) if !names.is_empty() => {
                    let name = name.to_string_lossy();
                    invalid!(
                        "{name}: no such run; {}",
                        suggest(&name, names.iter().rev().take(20).map(String::as_str))
                    )
                }
                _ => invalid!(
                    "{}: no run found; name a run folder, or start one with `metaharness optimize` (after `metaharness init`, in a new project)",
                    given.display()
                ),
            }
        })?;
        let passed_over = if is_named { Vec::new() } else { found.passed_over() };
        Ok(Self { passed_over, ..Self::open(RunDir::at(found.path().canonicalize()?))? })
    }

    /// The candidate that was kept last, or else the baseline.
    pub fn best(&self) -> Option<&Manifest> {
        // In a run of the Python tool, kept candidates may be left from an earlier run of the same name, so its
        // leaderboard decides.
        let named = self.board.best_candidate_id.filter(|_| self.python.is_some());
        self.manifests
            .iter()
            .rfind(|manifest| named.map_or(manifest.was_best(), |id| manifest.candidate_id == id))
    }

    /// The baseline, once it is scored.
    pub fn baseline(&self) -> Option<&Manifest> {
        self.manifests.first().filter(|first| first.candidate_id == CandidateId::BASELINE)
    }

    /// The candidate called `best`, `baseline` or by its id.
    pub fn candidate(&self, name: &str) -> Result<&Manifest> {
        let id = CandidateId::try_from(name.to_owned()).ok();
        let found = match name {
            "best" => self.best(),
            "baseline" => self.baseline(),
            _ => self.manifests.iter().find(|manifest| Some(manifest.candidate_id) == id),
        };
        found.ok_or_else(|| match self.manifests.last() {
            Some(last) => invalid!(
                "{}: no candidate `{name}`; use best, baseline, or c0000 to {}",
                self.dir.id(),
                last.candidate_id
            ),
            None => invalid!("{}: no candidate is finished yet; wait, or resume the run", self.dir.id()),
        })
    }

    /// The store of the snapshots that `tree` and `tree_of` give.
    pub fn objects(&self) -> Result<Objects> {
        self.python.as_ref().map_or_else(|| Ok(self.dir.objects()), PythonRun::objects)
    }

    /// A candidate's snapshot, if it has one.
    pub fn tree_of(&self, manifest: &Manifest) -> Result<Option<TreeId>> {
        match &self.python {
            Some(python) => self.workspace(manifest).map(|folder| python.snapshot(&folder)).transpose(),
            None => Ok(manifest.tree),
        }
    }

    /// The snapshot of the candidate called `name`.
    pub fn tree(&self, name: &str) -> Result<TreeId> {
        let what = if self.python.is_some() { "workspace/ folder; restore it" } else { "snapshot" };
        self.tree_of(self.candidate(name)?)?
            .with_context(|| format!("{}: `{name}` has no {what}", self.dir.id()))
    }

    /// Gives each of a candidate's trials in one stage to `each`.
    pub fn trials(&self, id: CandidateId, stage: Stage, mut each: impl FnMut(Trial)) -> Result<()> {
        match self.python {
            Some(_) => {
                for trial in python::trials(&self.dir.candidate(id), stage)? {
                    each(trial);
                }
                Ok(())
            }
            None => read_journal(&self.dir.candidate(id).trials_file(stage), each),
        }
    }

    /// A candidate's `workspace/` folder, if it has one.
    pub fn workspace(&self, manifest: &Manifest) -> Option<PathBuf> {
        Some(self.dir.candidate(manifest.candidate_id).workspace()).filter(|folder| folder.is_dir())
    }

    /// The fully scored candidates, then the partly scored, then the unscored, each from best to worst. Of two with
    /// equal scores, the later comes first.
    pub fn by_score(&self) -> Vec<&Manifest> {
        let sign = self.config.direction.sign();
        let key = |one: &Manifest| (one.complete, one.objective.map(|score| score * sign), one.candidate_id);
        let mut ranked: Vec<&Manifest> = self.manifests.iter().collect();
        ranked.sort_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(Ordering::Equal));
        ranked
    }

    /// The best first, then the others by score.
    pub fn ranked(&self) -> Vec<&Manifest> {
        let best = self.best().map(|best| best.candidate_id);
        let mut ranked = self.by_score();
        ranked.sort_by_key(|manifest| Some(manifest.candidate_id) != best);
        ranked
    }

    /// The run's verdict, if it is about this candidate.
    pub fn verdict_on(&self, id: CandidateId) -> Option<&Verdict> {
        self.board.verdict.as_ref().filter(|verdict| verdict.best_candidate_id == id)
    }

    /// Where the run's baseline is now. If the project was moved or copied together with its runs, this is the folder
    /// in the new place.
    pub fn baseline_folder(&self) -> PathBuf {
        let config = &self.config;
        let moved = || {
            if self.python.is_some() {
                // The Python tool records only where the baseline was, so a move can be followed only in the usual
                // layout.
                let project =
                    self.dir.path().ancestors().nth(2).filter(|dir| dir.join(CONFIG_FILE).is_file())?;
                return Some(project.join(config.baseline.file_name()?)).filter(|folder| folder.is_dir());
            }
            let runs_dir = Path::new(config.config["runs_dir"].as_str()?);
            let is_home = |folder: &&Path| {
                folder.join(runs_dir).canonicalize().ok().as_deref() == self.dir.path().parent()
                    && (folder.join(CONFIG_FILE).is_file()
                        || std::env::current_dir().is_ok_and(|here| here == *folder))
            };
            let project =
                self.dir.path().ancestors().skip(2).find(is_home).filter(|_| runs_dir.is_relative())?;
            (project != config.project_dir).then_some(project.join(config.config["baseline_dir"].as_str()?))
        };
        moved().unwrap_or(config.baseline.clone())
    }
}
