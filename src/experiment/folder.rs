//! Creates or reopens an experiment's folder, and names the runs of its cells.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::fingerprint::{Fingerprints, list};
use super::freeze::{Registration, verify};
use super::matrix::slug;
use super::spec::STATE;
use super::{Arm, Kind, Matrix};
use crate::input::invalid;
use crate::process::locked;
use crate::store::{FORMAT_VERSION, RunDir, RunLock, now, read_optional_json, write_bytes, write_json};

/// What a resume needs to know that is not stored in the runs.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    format_version: u32,
    /// A unique id that is written into each run, because two experiments may have the same name.
    pub token: String,
    started_at: String,
    pilot: bool,
    /// Whether the folder held nothing else, so that the sandbox may hide it.
    pub owns_folder: bool,
    trial_count: u32,
    frozen_at: Option<String>,
    pub max_usd: Option<f64>,
    arms: Fingerprints,
    /// Why cells failed, by title. It is kept here because a cell that could not start has no run folder.
    pub errors: BTreeMap<String, String>,
    /// The arms, by title, that have `agent` trials which did not get the arm's `env`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ran_without_env: BTreeSet<String>,
}

/// An open experiment, whose folder this process has locked.
pub struct Experiment<'a> {
    pub matrix: &'a Matrix,
    pub dir: PathBuf,
    /// Whether each arm runs only one case, one trial and at most one round.
    pub is_pilot: bool,
    pub registration: Option<Registration>,
    pub started_at: String,
    /// Warnings to show before any cell runs.
    pub warnings: Vec<String>,
    state: Mutex<State>,
    _lock: RunLock,
}

/// One trial of one arm.
#[derive(Clone)]
pub struct Cell<'a> {
    pub arm: &'a Arm,
    /// Counted from 1.
    pub trial: u32,
    pub run: RunDir,
}

impl Cell<'_> {
    /// Its name in messages.
    pub fn title(&self) -> String {
        format!("{}, trial {}", self.arm.title(), self.trial)
    }
}

fn default_parent(matrix: &Matrix) -> PathBuf {
    matrix.arms[0].project().dir.join("experiments")
}

/// A folder that does not exist yet.
fn unused_folder(parent: &Path, name: &str) -> PathBuf {
    let name = format!("{name}-{}", chrono::Utc::now().format("%Y%m%d-%H%M%S"));
    let mut numbered = (2..).map(|number| parent.join(format!("{name}-{number}")));
    let free = Some(parent.join(&name)).filter(|folder| !folder.exists());
    free.or_else(|| numbered.find(|folder| !folder.exists())).unwrap_or_default()
}

fn newest(matrix: &Matrix) -> Result<PathBuf> {
    let parent = default_parent(matrix);
    let started = |folder: RunDir| {
        let state: State = read_optional_json(&folder.path().join(STATE)).ok()??;
        let is_ours = matrix.arms.iter().any(|arm| state.arms.0.contains_key(&arm.title()));
        (is_ours && !state.pilot).then(|| (state.started_at, folder.path().to_owned()))
    };
    let found = RunDir::list(&parent).into_iter().filter_map(started).max();
    found.map(|(_, folder)| folder).ok_or_else(|| {
        invalid!("{}: no experiment to resume; add --results-dir, or leave out --resume", parent.display())
    })
}

fn run_of(dir: &Path, arm: &Arm, trial: u32) -> Result<RunDir> {
    let id = dir.file_name().unwrap_or_default().to_string_lossy();
    let name = slug(&format!("{id} {} t{trial:02}", arm.stem));
    RunDir::named(&arm.project().runs_dir, &name).map_err(|_| {
        invalid!("the run name {name} is too long; shorten the experiment's or the variant's name")
    })
}

fn cells_of<'a>(matrix: &'a Matrix, dir: &Path, is_pilot: bool) -> Result<Vec<Cell<'a>>> {
    let trials = if is_pilot { 1 } else { matrix.spec.trials() };
    let arms = matrix.arms.iter().filter(|arm| !(is_pilot && arm.kind == Kind::Control));
    let cells = arms.flat_map(|arm| (1..=trials).map(move |trial| (arm, trial)));
    cells.map(|(arm, trial)| Ok(Cell { arm, trial, run: run_of(dir, arm, trial)? })).collect()
}

/// Takes over an experiment from a version that neither hashed solvers' files nor gave them a variant's `env`.
/// Notes in `state` the arms that have wrong trials, and returns warnings about what cannot be checked.
fn take_over(state: &mut State, matrix: &Matrix, dir: &Path) -> Result<Vec<String>> {
    let Some(stored) = read_optional_json::<State>(&dir.join(STATE))? else { return Ok(Vec::new()) };
    let mut unhashed = BTreeSet::new();
    for arm in &matrix.arms {
        let is_old = stored.arms.0.get(&arm.title()).is_some_and(|print| print.solvers.is_none());
        let has_solver = arm.plan.sets.tasks().any(|task| task.kind.solver().is_some());
        if is_old && has_solver && run_of(dir, arm, 1)?.path().exists() {
            unhashed.extend(arm.fingerprint.solvers.iter().flat_map(BTreeMap::keys));
            if !arm.cell.env.is_empty() {
                state.ran_without_env.insert(arm.title());
            }
        }
    }
    let warning = |file: &String| {
        format!(
            "the solver's {file} was not hashed when this experiment began; if it has changed since, run the experiment again with another --results-dir"
        )
    };
    Ok(unhashed.into_iter().map(warning).collect())
}

impl<'a> Experiment<'a> {
    /// Starts the experiment, or continues the one that its folder holds.
    pub fn open(matrix: &'a Matrix, resume: bool, is_pilot: bool) -> Result<Self> {
        let spec = &matrix.spec;
        let registration = verify(matrix)?;
        let dir = match &spec.results_dir {
            given if is_pilot => {
                let beside = given.as_ref().and_then(|folder| folder.parent()).map(Path::to_owned);
                unused_folder(&beside.unwrap_or_else(|| default_parent(matrix)), "pilot")
            }
            Some(folder) => folder.clone(),
            None if resume => newest(matrix)?,
            None => unused_folder(&default_parent(matrix), "experiment"),
        };
        // Check once before the folder is made, so that a refusal leaves nothing behind, and again under the lock.
        Self::checked_state(matrix, &dir, is_pilot, registration.as_ref())?;
        std::fs::create_dir_all(&dir).map_err(|error| {
            invalid!("cannot create {}: {error}; choose another --results-dir", dir.display())
        })?;
        let _lock = RunDir::at(&dir).lock()?;
        let mut state = Self::checked_state(matrix, &dir, is_pilot, registration.as_ref())?;
        // Without this file, a project whose baseline is `.` would have the results in its next snapshot.
        if state.owns_folder && !dir.join(STATE).exists() {
            write_bytes(&dir.join(".gitignore"), b"*\n")?;
        }
        let mut warnings = take_over(&mut state, matrix, &dir)?;
        for title in &state.ran_without_env {
            warnings.push(format!(
                "`{title}` has `agent` trials that ran without its `env`, so its results are wrong; run the experiment again with another --results-dir"
            ));
        }
        write_json(&dir.join(STATE), &state, true)?;
        let started_at = state.started_at.clone();
        Ok(Self {
            matrix,
            dir,
            is_pilot,
            registration,
            started_at,
            warnings,
            state: Mutex::new(state),
            _lock,
        })
    }

    /// Checks that the matrix may run in `dir`, and returns the state to continue with.
    fn checked_state(
        matrix: &Matrix,
        dir: &Path,
        pilot: bool,
        registration: Option<&Registration>,
    ) -> Result<State> {
        let spec = &matrix.spec;
        let place = dir.display();
        if dir.is_file() {
            return Err(invalid!("{place}: this is a file; give --results-dir a folder"));
        }
        let frozen_at = registration.map(|registration| registration.frozen_at.clone());
        let mut state = match read_optional_json::<State>(&dir.join(STATE))? {
            Some(state) => state,
            None if dir.join("experiment.json").exists() => {
                return Err(invalid!(
                    "{place}: it holds an experiment.json, which would be overwritten; choose another --results-dir"
                ));
            }
            None => State {
                format_version: FORMAT_VERSION,
                token: uuid::Uuid::new_v4().simple().to_string(),
                started_at: now(),
                owns_folder: std::fs::read_dir(dir).into_iter().flatten().next().is_none(),
                frozen_at: frozen_at.clone(),
                pilot,
                ..State::default()
            },
        };
        let mut changes = state.arms.changes(&matrix.fingerprints());
        let faults = [
            (
                state.trial_count > spec.trials(),
                format!("`trial_count` (--trials) was {}", state.trial_count),
            ),
            (state.frozen_at != frozen_at, "the freeze file was added, replaced or removed".into()),
            (state.pilot != pilot, "it is a pilot".into()),
            (state.format_version > FORMAT_VERSION, "a newer metaharness wrote it".into()),
        ];
        changes.extend(faults.into_iter().filter(|(found, _)| *found).map(|(_, change)| change));
        if !changes.is_empty() {
            return Err(invalid!(
                "cannot continue the experiment in {place}:{}\nRestore these, or choose another --results-dir.",
                list(&changes)
            ));
        }
        state.arms = matrix.fingerprints();
        state.trial_count = spec.trials();
        state.max_usd = spec.max_usd.or(state.max_usd);
        for Cell { arm, run, .. } in cells_of(matrix, dir, pilot)? {
            let owner = run
                .config()
                .ok()
                .map(|config| config.overrides.mode.cell().map(|cell| cell.experiment.clone()));
            if owner.is_some_and(|owner| owner.as_ref() != Some(&state.token)) {
                return Err(invalid!(
                    "{}: this run belongs to another experiment; give --results-dir another name",
                    run.path().display()
                ));
            }
            if state.max_usd.is_some() {
                arm.plan.must_be_cappable().with_context(|| arm.title())?;
            }
        }
        Ok(state)
    }

    /// The experiment's id, which is its folder's name.
    pub fn id(&self) -> String {
        RunDir::at(&self.dir).id()
    }

    /// The dollar cap, which a resume keeps unless it is given another.
    pub fn max_usd(&self) -> Option<f64> {
        self.state().max_usd
    }

    /// All cells, arm by arm.
    pub(super) fn cells(&self) -> Result<Vec<Cell<'a>>> {
        cells_of(self.matrix, &self.dir, self.is_pilot)
    }

    pub(super) fn cell(&self, arm: &'a Arm, trial: u32) -> Result<Cell<'a>> {
        Ok(Cell { arm, trial, run: run_of(&self.dir, arm, trial)? })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Records why a cell failed, or that it is tried again.
    pub(super) fn note_error(&self, cell: &Cell, error: Option<String>) -> Result<()> {
        let mut state = self.state();
        let before = match error.clone() {
            Some(error) => state.errors.insert(cell.title(), error),
            None => state.errors.remove(&cell.title()),
        };
        if before == error { Ok(()) } else { write_json(&self.dir.join(STATE), &*state, true) }
    }
}
