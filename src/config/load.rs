//! A project: its config, checked, with the suites and files that it names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::check::check;
use super::python::parse_config;
use super::task::load_tasks;
use super::{Config, Overrides, Split, Suite, Task, Toolchain, default_runs_dir};
use crate::input::{invalid, read_json};

/// The config file's name.
pub const CONFIG_FILE: &str = "metaharness.json";

/// Everything that a run reads from the user, checked.
#[derive(Debug)]
pub struct Project {
    /// Absolute, with links resolved, as are the other paths here.
    pub dir: PathBuf,
    pub config_file: PathBuf,
    pub baseline_dir: PathBuf,
    pub runs_dir: PathBuf,
    /// With the overrides applied.
    pub config: Config,
    pub overrides: Overrides,
    pub search: Suite,
    pub selection: Option<Suite>,
    pub test: Option<Suite>,
}

/// A positive, finite time.
pub fn seconds(value: f64) -> Result<Duration, String> {
    let time = Duration::try_from_secs_f64(value).ok().filter(|time| !time.is_zero());
    time.ok_or(format!("is {value}; it must be a number of seconds above 0"))
}

/// The project folder and config file that `path`, which may be either, stands for.
fn locate(path: &Path) -> Result<(PathBuf, PathBuf)> {
    let file = if path.is_file() { path.to_owned() } else { path.join(CONFIG_FILE) };
    let folder = std::path::absolute(&file).ok().and_then(|file| file.parent()?.canonicalize().ok());
    match (folder, file.file_name()) {
        (Some(folder), Some(name)) if file.exists() => Ok((folder.clone(), folder.join(name))),
        _ => Err(invalid!(
            "{}: not found; run `metaharness init` to write it, name a project folder, or do without: see --edit in `metaharness optimize --help`",
            file.display()
        )),
    }
}

/// The runs folder of the project at `path`. Reports must work even when its config no longer does.
pub fn runs_dir_of(path: &Path) -> PathBuf {
    let configured = locate(path).ok().and_then(|(dir, file)| {
        let (config, _) = read_json(&file).ok()?;
        Some(dir.join(config.get("runs_dir").and_then(|runs| runs.as_str()).unwrap_or("runs")))
    });
    configured.unwrap_or_else(|| path.join(default_runs_dir(path)))
}

/// The project folder, its config file and its config; and its one task, if flags stand in for the files.
fn read_config(path: &Path, overrides: &Overrides) -> Result<(PathBuf, PathBuf, Config, Option<Task>)> {
    let (dir, file) = match path.canonicalize() {
        Ok(dir) if dir.is_dir() && overrides.adhoc.is_given() => (dir.clone(), dir.join(CONFIG_FILE)),
        _ => locate(path)?,
    };
    if overrides.adhoc.is_given() {
        let (config, task) =
            overrides.adhoc.project(&dir, file.exists().then(|| parse_config(&file)).transpose()?)?;
        return Ok((dir, file, config, Some(task)));
    }
    let config = parse_config(&file)?;
    Ok((dir, file, config, None))
}

/// The error for a project that has no tasks yet, as after `init`.
fn no_tasks(dir: &Path, file: &Path) -> anyhow::Error {
    invalid!(
        "{}: not found, so there are no tasks yet; write them (see docs/tasks.md), or make them from the repository's history:\n  {}",
        dir.join(file).display(),
        Toolchain::of(dir).tasks_command(file)
    )
}

/// The config in `folder`, if it has one, without its task files, which need not exist yet.
pub fn config_in(folder: &Path) -> Result<Option<Config>> {
    let file = folder.join(CONFIG_FILE);
    if !file.exists() {
        return Ok(None);
    }
    let config = parse_config(&file)?;
    check(&config).map_err(|problem| invalid!("{}: {problem}", file.display()))?;
    Ok(Some(config))
}

/// The config of the project at `path`, for a command that needs none of its tasks.
pub fn config_of(path: &Path) -> Result<Config> {
    parse_config(&locate(path)?.1)
}

/// Resolves links and `..` in as much of `path` as exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    })
}

impl Project {
    /// Reads the project at `path`, a folder or a config file.
    pub fn load(path: &Path, mut overrides: Overrides) -> Result<Self> {
        let (dir, config_file, mut config, adhoc_task) = read_config(path, &overrides)?;
        overrides.trace_evidence = overrides.trace_evidence.map(std::path::absolute).transpose()?;
        if let Some(cell) = &overrides.cell {
            config = cell.patch(&config).map_err(|error| invalid!("`project_overrides`: {error}"))?;
        }
        overrides.apply(&mut config);
        let fault = |problem: String| match config_file.exists() {
            true => invalid!("{}: {problem}", config_file.display()),
            false => invalid!("{problem}"),
        };
        check(&config).map_err(fault)?;
        let (baseline_dir, runs_dir) =
            (resolve(&dir.join(&config.baseline_dir)), resolve(&dir.join(&config.runs_dir)));
        if !baseline_dir.is_dir() {
            let name = baseline_dir.display();
            return Err(fault(format!(
                "`baseline_dir` {name} is not a folder; create it, or write \".\" for the project"
            )));
        }
        if baseline_dir.starts_with(&runs_dir) || dir.starts_with(&runs_dir) {
            return Err(fault(
                "`runs_dir` holds the project or the baseline; give runs a folder of their own".into(),
            ));
        }
        let suite = |file: &PathBuf| Suite::load(load_tasks(&dir.join(file), &dir)?, config.seed);
        let mut search = match adhoc_task {
            Some(task) => Suite::load(vec![task], config.seed)?,
            None if !dir.join(&config.tasks_file).exists() => return Err(no_tasks(&dir, &config.tasks_file)),
            None => suite(&config.tasks_file)?,
        };
        let mut selection = config.selection_tasks_file.as_ref().map(suite).transpose()?;
        let mut test = config.test_tasks_file.as_ref().map(suite).transpose()?;
        if config.auto_split && config.split.is_none() && test.is_none() {
            config.split = search.halves(config.seed);
        }
        if let Some(shares) = config.split {
            let counts = |suite: &Suite| suite.tasks().any(|task| task.weight > 0.0);
            let part = |suite: Suite, share: f64, name: &str| match counts(&suite) {
                false if share > 0.0 => {
                    Err(fault(format!("`split` leaves no {name} case; add cases or raise its share")))
                }
                _ => Ok((share > 0.0).then_some(suite)),
            };
            let [searched, selected, tested] = search.split(shares, config.seed);
            selection = selection.or(part(selected, shares.selection, "selection")?);
            test = test.or(part(tested, shares.test, "test")?);
            search = part(searched, shares.search, "search")?
                .ok_or_else(|| fault("`split.search` is 0; give the search a share".into()))?;
        }
        if let Some(files) = &overrides.ablate {
            selection.take().into_iter().chain(test.take()).for_each(|suite| search.absorb(suite));
            // Only the write scope reaches the solver of an `agent` task.
            if !config.allowed_write_paths.is_empty() || dir.starts_with(&baseline_dir) {
                config.allowed_write_paths.extend(files.iter().map(|file| file.as_str().into()));
            }
        }
        Ok(Self { dir, config_file, baseline_dir, runs_dir, config, overrides, search, selection, test }
            .for_cell())
    }

    /// The suites that exist.
    pub fn suites(&self) -> impl Iterator<Item = (Split, &Suite)> {
        let all = [Some(&self.search), self.selection.as_ref(), self.test.as_ref()];
        [Split::Search, Split::Selection, Split::Test]
            .into_iter()
            .zip(all)
            .filter_map(|(split, suite)| Some((split, suite?)))
    }

    /// The tasks of all suites.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.suites().flat_map(|(_, suite)| suite.tasks())
    }

    /// The file that a split's tasks come from, as the config names it.
    pub fn tasks_file_of(&self, split: Split) -> &Path {
        let own = match split {
            Split::Search => None,
            Split::Selection => self.config.selection_tasks_file.as_ref(),
            Split::Test => self.config.test_tasks_file.as_ref(),
        };
        own.unwrap_or(&self.config.tasks_file)
    }
}
