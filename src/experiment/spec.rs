//! What the user asks of an experiment: its config file, with the flags laid over it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::{Overrides, resolve};
use crate::input::{invalid, read_json};
use crate::process::Secrets;

/// The file in the results folder that marks an experiment as begun.
pub(super) const STATE: &str = "state.json";

const MOST_TRIALS: u32 = 10_000;

/// What the command line changes about an experiment's config. A list replaces the config's.
pub struct Changes {
    pub projects: Vec<PathBuf>,
    /// The experiment's config file.
    pub config: Option<PathBuf>,
    pub backends: Vec<String>,
    pub budgets: Vec<u32>,
    pub models: Vec<String>,
    pub trials: Option<u32>,
    pub results_dir: Option<PathBuf>,
    pub jobs: Option<usize>,
    pub max_usd: Option<f64>,
    pub control: bool,
    pub hypothesis: Option<String>,
    /// What every run is given.
    pub overrides: Overrides,
}

/// The keys of an experiment's config file; see `docs/experiments.md`. Once loaded, its paths are absolute.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Spec {
    pub project_dirs: Vec<PathBuf>,
    pub backends: Vec<String>,
    pub budgets: Option<Vec<u32>>,
    pub models: Option<Vec<String>>,
    trial_count: Option<u32>,
    pub results_dir: Option<PathBuf>,
    pub backend_overrides: Option<Map<String, Value>>,
    pub project_overrides: Option<Map<String, Value>>,
    pub variants: Vec<Variant>,
    pub control: Option<Control>,
    pub hypothesis: Option<String>,
    seed: Option<u64>,
    pub jobs: Option<usize>,
    pub max_usd: Option<f64>,

    /// The config file and what it says.
    #[serde(skip)]
    pub source: Option<(PathBuf, Value)>,
    /// What every run is given.
    #[serde(skip)]
    pub overrides: Overrides,
}

/// A harness that is measured as it is.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    pub name: String,
    pub group: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub overlay: Option<PathBuf>,
    #[serde(default)]
    pub remove: Vec<String>,
    #[serde(default)]
    pub project_overrides: Map<String, Value>,
}

/// The baseline, sampled as often as an optimized harness's cost allows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Control {
    pub cost: MatchedCost,
    pub max_samples: u32,
}

impl Default for Control {
    fn default() -> Self {
        Self { cost: MatchedCost::Total, max_samples: 10 }
    }
}

/// Which of the optimized harness's costs the control may spend.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MatchedCost {
    /// The search, and one pass of the winner.
    Total,
    /// One pass of the winner.
    PerTask,
}

impl Spec {
    /// Reads the config file, if the flags name one, and applies the flags.
    pub fn load(flags: Changes) -> Result<Self> {
        let here = std::env::current_dir()?;
        let mut spec = match &flags.config {
            Some(file) => Self::read(&resolve(&here.join(file)))?,
            None => Self { project_dirs: vec![resolve(&here)], ..Self::default() },
        };
        if !flags.projects.is_empty() {
            spec.project_dirs = flags.projects.iter().map(|path| resolve(&here.join(path))).collect();
        }
        if !flags.backends.is_empty() {
            spec.backends = flags.backends;
        }
        spec.budgets = some(flags.budgets).or(spec.budgets.and_then(some));
        spec.models = some(flags.models).or(spec.models.and_then(some));
        spec.trial_count = flags.trials.or(spec.trial_count);
        spec.results_dir = flags.results_dir.map(|path| resolve(&here.join(path))).or(spec.results_dir);
        spec.jobs = flags.jobs.or(spec.jobs);
        spec.max_usd = flags.max_usd.or(spec.max_usd);
        spec.control = spec.control.or(flags.control.then(Control::default));
        spec.hypothesis = flags.hypothesis.or(spec.hypothesis).filter(|text| !text.trim().is_empty());
        spec.overrides = Overrides { seed: flags.overrides.seed.or(spec.seed), ..flags.overrides };
        spec.check().map_err(|problem| invalid!("{}{problem}", spec.place()))?;
        Ok(spec)
    }

    fn read(file: &Path) -> Result<Self> {
        let (value, place) = read_json(file)?;
        let mut spec: Self = place.parse(value.clone())?;
        let overlays = spec.variants.iter_mut().flat_map(|variant| &mut variant.overlay);
        for path in spec.project_dirs.iter_mut().chain(&mut spec.results_dir).chain(overlays) {
            *path = resolve(&file.parent().unwrap_or(file).join(&*path));
        }
        spec.source = Some((file.to_owned(), value));
        Ok(spec)
    }

    /// The config file, if there is one.
    pub fn file(&self) -> Option<&Path> {
        self.source.as_ref().map(|(file, _)| file.as_path())
    }

    /// What a message about these settings starts with.
    pub(super) fn place(&self) -> String {
        self.file().map(|file| format!("{}: ", file.display())).unwrap_or_default()
    }

    /// Runs of each arm.
    pub fn trials(&self) -> u32 {
        self.trial_count.unwrap_or(1)
    }

    /// Whether the matrix optimizes. Variants alone do not.
    pub(super) fn optimizes(&self) -> bool {
        self.variants.is_empty() || !self.backends.is_empty()
    }

    /// Where the registration is kept: beside the config file, or else in the experiment's folder.
    pub(super) fn freeze_file(&self) -> Option<PathBuf> {
        let beside = self.file().map(|file| file.with_extension("freeze.json"));
        beside.or_else(|| Some(self.results_dir.as_ref()?.join("freeze.json")))
    }

    fn check(&self) -> Result<(), String> {
        let patches = self.variants.iter().map(|variant| &variant.project_overrides);
        let faults = [
            (
                self.project_dirs.is_empty(),
                "`project_dirs` is missing or empty; name a project, such as [\".\"]",
            ),
            (!(1..=MOST_TRIALS).contains(&self.trials()), "`trial_count` (--trials) must be from 1 to 10000"),
            (self.jobs.is_some_and(|jobs| !(1..=1024).contains(&jobs)), "`jobs` (-j) must be from 1 to 1024"),
            (
                self.max_usd.is_some_and(|usd| !(usd.is_finite() && usd >= 0.0)),
                "`max_usd` (--max-usd) must be 0 or more",
            ),
            (
                self.control.is_some_and(|control| !(1..=MOST_TRIALS).contains(&control.max_samples)),
                "`control.max_samples` must be from 1 to 10000",
            ),
            (
                !self.optimizes()
                    && (self.control.is_some() || self.budgets.is_some() || self.models.is_some()),
                "`budgets`, `models` and `control` are for optimizing, and variants are not optimized; name a \
                 backend too, or remove them. A variant's model goes in its `env` or `project_overrides`",
            ),
            (
                patches.chain(&self.project_overrides).any(|keys| keys.contains_key("runs_dir")),
                "`project_overrides` cannot move `runs_dir`; set it in the project",
            ),
        ];
        if let Some((_, problem)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(problem.into());
        }
        let check = |(at, variant): (usize, &Variant)| {
            variant.check().map_err(|why| format!("`variants[{at}]` (`{}`): {why}", variant.name))
        };
        self.variants.iter().enumerate().try_for_each(check)
    }
}

impl Variant {
    fn check(&self) -> Result<(), String> {
        let is_label =
            |text: &String| text.starts_with(char::is_alphanumeric) && !text.contains(char::is_control);
        if ![&self.name].into_iter().chain(&self.group).all(is_label) {
            return Err("`name` and `group` must start with a letter or digit, and be one line".into());
        }
        if let Some(folder) = self.overlay.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(format!("`overlay` {} is not a folder; correct it", folder.display()));
        }
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(format!("`env` cannot set {name:?}; write \"NAME\": \"value\""));
            } else if Secrets::may_be_secret(name, value) {
                return Err(format!("`env.{name}` would be stored with the runs; export it instead"));
            }
        }
        Ok(())
    }
}

fn some<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
