//! Finds a project's config, reads it, and applies the mode and the flags.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::check::check;
use super::python::drop_unused_keys;
use super::{CONFIG_FILE, Cell, Config, Mode, Project, RunOptions, default_runs_dir, resolve};
use crate::input::{JsonPlace, invalid, merge_json, parse_value, read_json};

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

fn read_config(file: &Path) -> Result<(Config, JsonPlace)> {
    let (mut value, place) = read_json(file)?;
    drop_unused_keys(&mut value);
    Ok((place.parse(value)?, place))
}

/// The runs folder of the project at `path`. Reports must work even when its config no longer does.
pub fn runs_dir_of(path: &Path) -> PathBuf {
    let configured = locate(path).ok().and_then(|(dir, file)| {
        let (config, _) = read_json(&file).ok()?;
        Some(dir.join(config["runs_dir"].as_str().unwrap_or("runs")))
    });
    configured.unwrap_or_else(|| path.join(default_runs_dir(path)))
}

/// The config in `folder`, if it has one.
pub fn config_in(folder: &Path) -> Result<Option<Config>> {
    let file = folder.join(CONFIG_FILE);
    if !file.exists() {
        return Ok(None);
    }
    let (config, _) = read_config(&file)?;
    check(&config).map_err(|problem| invalid!("{}: {problem}", file.display()))?;
    Ok(Some(config))
}

/// The config of the project at `path` as it is written, for a command that uses only a part of it.
pub fn config_of(path: &Path) -> Result<Config> {
    let (_, file) = locate(path)?;
    Ok(read_config(&file)?.0)
}

/// `config` with the keys that a cell replaces.
fn patched(config: Config, cell: &Cell) -> Result<Config> {
    let mut value = serde_json::to_value(&config)?;
    merge_json(&mut value, &Value::Object(cell.config.clone()));
    let patched = parse_value(value).map_err(|error| invalid!("`project_overrides`: {error}"))?;
    // The plugins are never serialized, and a plugin's name must not come to mean a backend of ours.
    Ok(Config { backend_plugins: config.backend_plugins, ..patched })
}

impl Project {
    /// Reads the project at `path`, a folder or a config file.
    pub fn load(path: &Path, options: RunOptions) -> Result<Self> {
        let RunOptions { mode, mut overrides } = options;
        overrides.trace_evidence = overrides.trace_evidence.map(std::path::absolute).transpose()?;
        let adhoc = &overrides.adhoc;
        let (dir, config_file) = match path.canonicalize() {
            Ok(dir) if dir.is_dir() && adhoc.is_given() => (dir.clone(), dir.join(CONFIG_FILE)),
            _ => locate(path)?,
        };
        let (own, place) = config_file.exists().then(|| read_config(&config_file)).transpose()?.unzip();
        let mut config = if adhoc.is_given() { adhoc.config(&dir, own)? } else { own.unwrap_or_default() };
        if let Some(cell) = mode.cell() {
            config = patched(config, cell)?;
        }
        overrides.apply(&mut config);
        let mut project = Self {
            baseline_dir: resolve(&dir.join(&config.baseline_dir)),
            runs_dir: resolve(&dir.join(&config.runs_dir)),
            place: place.unwrap_or_default(),
            dir,
            config_file,
            config,
            overrides,
            mode,
            ..Self::default()
        };
        check(&project.config).and_then(|()| project.check_folders()).map_err(|why| project.invalid(why))?;
        project.adjust_to_mode();
        Ok(project)
    }

    /// The same for a command that starts no run, and so can do without a config file in `dir`.
    pub fn load_or_default(dir: &Path, options: RunOptions) -> Result<Self> {
        let config_file = dir.join(CONFIG_FILE);
        let (config, place) =
            config_file.exists().then(|| read_config(&config_file)).transpose()?.unwrap_or_default();
        let mut project = Self {
            baseline_dir: dir.to_owned(),
            runs_dir: resolve(&dir.join(&config.runs_dir)),
            config_file,
            place,
            overrides: options.overrides,
            ..Self::without_run(dir, config)
        };
        project.overrides.apply(&mut project.config);
        if !project.config_file.exists() {
            project.config.objective = "None, since nothing is optimized.".to_owned();
        }
        check(&project.config).map_err(|why| project.invalid(why))?;
        Ok(project)
    }

    fn check_folders(&self) -> Result<(), String> {
        let of_cell = self.mode.cell().into_iter().flat_map(|cell| cell.private.iter().chain(&cell.overlay));
        let own = [&self.config_file, &self.baseline_dir, &self.runs_dir];
        let mut recorded = own.into_iter().chain(&self.overrides.trace_evidence).chain(of_cell);
        if let Some(path) = recorded.find(|path| path.to_str().is_none()) {
            return Err(format!(
                "the path {path:?} is not UTF-8, so a run's records cannot hold it; rename it"
            ));
        }
        if !self.baseline_dir.is_dir() {
            let name = self.baseline_dir.display();
            return Err(format!(
                "`baseline_dir` {name} is not a folder; create it, or write \".\" for the project"
            ));
        }
        if self.baseline_dir.starts_with(&self.runs_dir) || self.dir.starts_with(&self.runs_dir) {
            return Err(
                "`runs_dir` holds the project or the baseline; give runs a folder of their own".into()
            );
        }
        Ok(())
    }

    fn adjust_to_mode(&mut self) {
        let config = &mut self.config;
        match &self.mode {
            Mode::Optimize | Mode::Refine(_) | Mode::Verify { .. } => {}
            Mode::Ablate { .. } | Mode::Prune(_) => {
                // A solver gets only the files of the write scope, so it must cover those under study.
                if !config.allowed_write_paths.is_empty() || self.dir.starts_with(&self.baseline_dir) {
                    config
                        .allowed_write_paths
                        .extend(self.mode.studied_files().iter().map(|file| file.as_str().into()));
                }
                // An ablation reports on every cost, and has no goal.
                if self.mode.is_ablation() {
                    config.reduce = None;
                    config.margin = None;
                }
            }
            Mode::Cell(cell) => {
                if cell.fixed {
                    // A variant may be about doing without one of these files.
                    config.required_files.clear();
                    config.repeats.get_or_insert(1);
                    // Its tasks may be the held-out ones, which no resume may show to a proposer.
                    config.default_budget = 0;
                }
                if cell.pilot {
                    config.repeats = Some(1);
                }
            }
        }
    }
}
