//! A project: its config, checked, with the suites and files that it names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::references::{RunsIn, is_script, referenced_files};
use super::task::load_tasks;
use super::text::{MAX_CONFIG_BYTES, read_text};
use super::{
    Config, Grader, Overrides, Pattern, Split, Suite, Task, Toolchain, default_runs_dir, invalid, json,
    relative_path,
};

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
        let text = read_text(&file, MAX_CONFIG_BYTES).ok()?;
        let config: serde_json::Value = json::parse_document(&file, &text).ok()?;
        Some(dir.join(config.get("runs_dir").and_then(|runs| runs.as_str()).unwrap_or("runs")))
    });
    configured.unwrap_or_else(|| path.join(default_runs_dir(path)))
}

/// The project folder, its config file and its config; and its one task, if flags stand in for the files.
fn read_config(path: &Path, overrides: &Overrides) -> Result<(PathBuf, PathBuf, Config, Option<Task>)> {
    let read = |file: &Path| super::python::parse_config(file, &read_text(file, MAX_CONFIG_BYTES)?);
    let (dir, file) = match path.canonicalize() {
        Ok(dir) if dir.is_dir() && overrides.adhoc.is_given() => (dir.clone(), dir.join(CONFIG_FILE)),
        _ => locate(path)?,
    };
    if overrides.adhoc.is_given() {
        let (config, task) =
            overrides.adhoc.project(&dir, file.exists().then(|| read(&file)).transpose()?)?;
        return Ok((dir, file, config, Some(task)));
    }
    let config = read(&file)?;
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
    let config = json::parse_document(&file, &read_text(&file, MAX_CONFIG_BYTES)?)?;
    check(&config).map_err(|problem| invalid!("{}: {problem}", file.display()))?;
    Ok(Some(config))
}

/// The config of the project at `path`, for a command that needs none of its tasks.
pub fn config_of(path: &Path) -> Result<Config> {
    let (_, file) = locate(path)?;
    super::python::parse_config(&file, &read_text(&file, MAX_CONFIG_BYTES)?)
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

    /// The file that a split's tasks come from, as the config names it.
    pub fn tasks_file_of(&self, split: Split) -> &Path {
        let own = match split {
            Split::Search => None,
            Split::Selection => self.config.selection_tasks_file.as_ref(),
            Split::Test => self.config.test_tasks_file.as_ref(),
        };
        own.unwrap_or(&self.config.tasks_file)
    }

    /// The task files and their data sets: all that holds expected answers.
    pub fn answer_files(&self) -> BTreeSet<PathBuf> {
        let config = &self.config;
        let task_files = [
            (!self.overrides.adhoc.is_given()).then_some(&config.tasks_file),
            config.selection_tasks_file.as_ref(),
            config.test_tasks_file.as_ref(),
        ];
        let data =
            self.suites().flat_map(|(_, suite)| suite.tasks()).filter_map(|task| Some(&task.dataset()?.path));
        let agent_tasks = self.suites().flat_map(|(_, suite)| suite.tasks()).filter_map(Task::agent);
        let files = task_files.into_iter().flatten().chain(data).map(|path| resolve(&self.dir.join(path)));
        files.chain(agent_tasks.flat_map(|task| task.hidden_files())).collect()
    }

    /// The project's files that a command in a checkout names.
    pub fn files_used_by(&self, command: Option<&str>) -> BTreeSet<PathBuf> {
        referenced_files(command.unwrap_or_default(), &self.dir, RunsIn::Checkout, &self.runs_dir)
    }

    /// The project's files that a task's grader names.
    pub fn grader_files(&self, task: &Task) -> BTreeSet<PathBuf> {
        match task.dataset().map(|dataset| &dataset.grader) {
            Some(Grader::Command(command)) => {
                referenced_files(command, &self.dir, RunsIn::Project, &self.runs_dir)
            }
            _ => BTreeSet::new(),
        }
    }

    /// The project's files that a suite's commands and graders name.
    pub fn scorer_files(&self, suite: &Suite) -> BTreeSet<PathBuf> {
        suite
            .tasks()
            .flat_map(|task| [self.files_used_by(task.command()), self.grader_files(task)])
            .flatten()
            .collect()
    }

    /// The files on which only the test tasks' scores depend.
    pub fn test_only_files(&self) -> BTreeSet<PathBuf> {
        let files_of = |suite: &Suite| {
            let data = suite.tasks().filter_map(|task| Some(resolve(&task.dataset()?.path)));
            self.scorer_files(suite).into_iter().chain(data).collect::<Vec<_>>()
        };
        let others: BTreeSet<PathBuf> = self
            .suites()
            .filter(|(split, _)| *split != Split::Test)
            .flat_map(|(_, suite)| files_of(suite))
            .collect();
        let task_file = self.config.test_tasks_file.as_ref().map(|file| resolve(&self.dir.join(file)));
        self.test.iter().flat_map(files_of).chain(task_file).filter(|file| !others.contains(file)).collect()
    }

    /// The files that held-out tasks use and a proposer must not see: all that only they use, and any data.
    pub fn held_out_files(&self) -> BTreeSet<PathBuf> {
        let searched = self.scorer_files(&self.search);
        let held_out = self
            .suites()
            .filter(|(split, _)| *split != Split::Search)
            .flat_map(|(_, suite)| self.scorer_files(suite));
        held_out.filter(|file| !searched.contains(file) || !is_script(file)).collect()
    }

    /// Every file on which a score depends, but the config.
    pub fn scoring_files(&self) -> BTreeSet<PathBuf> {
        let mut files = self.answer_files();
        files.extend(self.suites().flat_map(|(_, suite)| self.scorer_files(suite)));
        files.extend(self.files_used_by(self.config.validate_command.as_deref()));
        let outputs: Vec<PathBuf> = self.writable_paths();
        files.retain(|file| {
            *file != self.config_file && !outputs.iter().any(|folder| file.starts_with(folder))
        });
        files
    }

    /// What `writable_paths` names.
    pub fn writable_paths(&self) -> Vec<PathBuf> {
        self.config.writable_paths.iter().map(|path| resolve(&self.dir.join(path))).collect()
    }

    /// What one entry of `hidden_paths` names: a glob in the project, or any path, `~/` included.
    pub fn find_hidden(&self, entry: &str) -> Vec<PathBuf> {
        let paths = match (entry.strip_prefix("~/").zip(std::env::home_dir()), Pattern::parse(entry)) {
            (Some((rest, home)), _) => vec![home.join(rest)],
            (None, Ok(pattern)) => pattern.find(&self.dir),
            (None, Err(_)) => vec![self.dir.join(entry)],
        };
        paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// What `hidden_paths` names.
    pub fn hidden_paths(&self) -> Vec<PathBuf> {
        self.config.hidden_paths.iter().flat_map(|entry| self.find_hidden(entry)).collect()
    }
}

fn check(config: &Config) -> Result<(), String> {
    let allowed: Vec<String> = config.allowed_write_paths.iter().map(|entry| entry.path.clone()).collect();
    let lists = [
        ("allowed_write_paths", &allowed),
        ("cache_paths", &config.cache_paths),
        ("exclude_paths", &config.exclude_paths),
    ];
    for (key, entries) in lists {
        for (at, entry) in entries.iter().enumerate() {
            Pattern::parse(entry).map_err(|why| format!("`{key}[{at}]` {why}"))?;
        }
    }
    for (at, entry) in config.required_files.iter().enumerate() {
        relative_path(entry).map_err(|why| format!("`required_files[{at}]` {why}"))?;
    }
    config.models().try_for_each(|(key, model)| model.check(key, config.max_usd.is_some()))?;
    let backends = &config.backends;
    let agents = [&backends.codex, &backends.gemini, &backends.pi, &backends.claude];
    let timeouts = agents.map(|agent| agent.proposal_timeout_seconds).into_iter();
    let times = timeouts
        .chain([backends.command.proposal_timeout_seconds])
        .map(|time| ("proposal_timeout_seconds", time));
    for (key, time) in times.chain([
        ("command_timeout_seconds", Some(config.command_timeout_seconds)),
        ("max_time_seconds", config.max_time_seconds),
        ("retry.initial_seconds", Some(config.retry.initial_seconds)),
    ]) {
        time.map(seconds).transpose().map_err(|why| format!("`{key}` {why}"))?;
    }
    let split = config.split.map(|shares| [shares.search, shares.selection, shares.test]);
    let twice = |part: usize, file: &Option<PathBuf>| {
        split.is_some_and(|shares| shares[part] > 0.0) && file.is_some()
    };
    let blank = |entries: &[String]| entries.iter().any(|entry| entry.trim().is_empty());
    let faults = [
        (
            config.objective.trim().is_empty(),
            "the key `objective` is missing or empty; state the goal in a sentence",
        ),
        (!(1..=1024).contains(&config.jobs), "`jobs` (-j) must be from 1 to 1024"),
        (config.proposal_batch_size > 1024, "`proposal_batch_size` must be at most 1024"),
        (
            config.repeats.is_some_and(|n| !(1..=10_000).contains(&n)),
            "`repeats` (--repeats) must be from 1 to 10000",
        ),
        (config.patience == Some(0), "`patience` (--patience) must be at least 1"),
        (config.retry.attempts == 0, "`retry.attempts` must be at least 1"),
        (
            config.max_usd.is_some_and(|usd| !(usd.is_finite() && usd >= 0.0)),
            "`max_usd` (--max-usd) must be 0 or more",
        ),
        (
            config.target.is_some_and(|target| !target.is_finite()),
            "`target` (--target) must be a finite number",
        ),
        (
            config.stages.contains(&0) || !config.stages.is_sorted_by(|a, b| a < b),
            "`stages` (--stages) must be rising case counts, such as [10, 50]",
        ),
        (blank(&config.hidden_paths), "`hidden_paths` has an empty entry; remove it"),
        (blank(&config.leakage_forbidden), "`leakage_forbidden` has an empty entry; remove it"),
        (
            split.is_some_and(|shares| {
                shares.iter().any(|&share| share < 0.0) || (shares.iter().sum::<f64>() - 1.0).abs() > 0.011
            }),
            "the shares of `split` must not be negative, and must add up to 1",
        ),
        (
            twice(1, &config.selection_tasks_file),
            "`split.selection` and `selection_tasks_file` are both set; keep one",
        ),
        (twice(2, &config.test_tasks_file), "`split.test` and `test_tasks_file` are both set; keep one"),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, problem)| Err(problem.into()))
}
