//! The arms of an experiment, all checked before anything is spent. A cell is one trial of an arm.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::fingerprint::{Fingerprint, Fingerprints};
use super::spec::{Spec, Variant};
use crate::agent::{self, AGENTS, Billing};
use crate::config::{Cell, Mode, Overrides, Project, RunOptions};
use crate::input::{invalid, merge_json, suggest};
use crate::run::Plan;

/// What an arm's runs do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Optimize,
    /// Scores a fixed harness.
    Variant,
    /// Samples the baseline until it has spent as much as the arm before it.
    Control,
}

/// One thing to compare.
pub struct Arm {
    pub kind: Kind,
    /// Arms are compared within their group.
    pub group: String,
    /// Its `config` in the results.
    pub name: String,
    /// The loaded project, with the settings of the first trial.
    pub plan: Plan,
    /// The middle part of its runs' names, between the experiment's id and the trial number.
    pub(super) stem: String,
    pub(super) overrides: Overrides,
    pub(super) cell: Cell,
    pub(super) fingerprint: Fingerprint,
}

/// An experiment's arms.
pub struct Matrix {
    pub spec: Spec,
    pub arms: Vec<Arm>,
    /// Warnings to show before any cell runs.
    pub warnings: Vec<String>,
}

impl Arm {
    pub fn project(&self) -> &Project {
        &self.plan.project
    }

    /// Its name among all groups.
    pub fn title(&self) -> String {
        format!("{}/{}", self.group, self.name)
    }

    /// The name of the project's folder.
    pub fn benchmark(&self) -> String {
        folder_name(&self.project().dir)
    }

    /// Whether its runs score nothing but test tasks.
    pub fn is_only_tested(&self) -> bool {
        let config = &self.project().config;
        let has_test =
            config.test_tasks_file.is_some() || config.split.is_some_and(|shares| shares.test > 0.0);
        self.kind != Kind::Optimize && has_test
    }

    /// The proposer, for an arm that has one.
    pub fn backend(&self) -> Option<&str> {
        self.overrides.backend.as_deref().filter(|_| self.kind == Kind::Optimize)
    }

    /// The proposer's model, if one is named.
    pub fn model(&self) -> Option<&str> {
        self.backend().and(self.plan.proposers[0].model().filter(|_| self.plan.proposers.len() == 1))
    }
}

/// Whether `backend` has the option `key`.
fn takes(backend: &str, key: &str) -> bool {
    agent::find(backend).is_some_and(|kind| kind.takes(key))
}

fn folder_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Converts to lower case, and joins the runs of letters and digits with `-`.
pub(super) fn slug(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}

/// The values of one axis of the matrix. If none are given, a single `None` stands for the project's own setting.
fn axis<T>(values: Option<&Vec<T>>) -> Vec<Option<&T>> {
    values.filter(|values| !values.is_empty()).map_or(vec![None], |values| values.iter().map(Some).collect())
}

impl Matrix {
    /// Connects to the clusters that the arms' trials run on, and describes the first. The runs share these
    /// connections.
    pub fn connect(&self) -> Result<Option<String>> {
        let clusters = self.arms.iter().map(|arm| arm.plan.connect()).collect::<Result<Vec<_>>>()?;
        Ok(clusters.into_iter().flatten().next())
    }

    /// Lays out the arms, and loads each one's project.
    pub fn new(spec: Spec) -> Result<Self> {
        let mut matrix = Self { spec, arms: Vec::new(), warnings: Vec::new() };
        let mut arms = Vec::new();
        for path in &matrix.spec.project_dirs {
            if matrix.spec.optimizes() {
                arms.extend(matrix.optimizing_arms(path)?);
            }
            for variant in &matrix.spec.variants {
                arms.push(matrix.variant_arm(path, variant)?);
            }
        }
        matrix.arms = arms;
        matrix.check_arms()?;
        Ok(matrix)
    }

    /// All that the arms depend on, by title.
    pub(super) fn fingerprints(&self) -> Fingerprints {
        Fingerprints(self.arms.iter().map(|arm| (arm.title(), arm.fingerprint.clone())).collect())
    }

    /// The project folder's name, with as many parent folders as are needed to tell it from the other projects.
    fn project_label(&self, path: &Path) -> String {
        let tail = |path: &Path, parts: usize| -> PathBuf {
            let folder = if path.is_file() { path.parent().unwrap_or(path) } else { path };
            folder.iter().skip(folder.iter().count().saturating_sub(parts)).collect()
        };
        let others = || self.spec.project_dirs.iter().filter(|other| *other != path);
        let parts = (1..8).find(|&parts| others().all(|other| tail(other, parts) != tail(path, parts)));
        parts.map_or_else(|| path.to_owned(), |parts| tail(path, parts)).to_string_lossy().into_owned()
    }

    /// The settings that every cell starts from. The experiment's own files are kept out of every harness.
    fn setup(&self, path: &Path, patch: &Map<String, Value>) -> Cell {
        let spec = &self.spec;
        let mut config = Value::Object(spec.project_overrides.clone().unwrap_or_default());
        merge_json(&mut config, &Value::Object(patch.clone()));
        let overlays = spec.variants.iter().filter_map(|variant| variant.overlay.clone());
        let own = overlays.chain(spec.file().map(Path::to_owned)).chain(spec.freeze_file());
        let private: BTreeSet<PathBuf> = own.filter(|own| !path.starts_with(own)).collect();
        let config = config.as_object().cloned().unwrap_or_default();
        Cell { trial: 1, config, private, ..Cell::default() }
    }

    /// An arm that only scores its baseline.
    fn fixed_arm(&self, kind: Kind, path: &Path, names: [String; 3], cell: Cell) -> Result<Arm> {
        let overrides = Overrides {
            backend: Some("fake".into()),
            budget: Some(0),
            seed: self.spec.overrides.seed,
            placement: self.spec.overrides.placement.clone(),
            ..Overrides::default()
        };
        self.arm(kind, path, names, overrides, Cell { fixed: true, ..cell })
    }

    fn arm(
        &self,
        kind: Kind,
        path: &Path,
        names: [String; 3],
        overrides: Overrides,
        cell: Cell,
    ) -> Result<Arm> {
        let [group, name, stem] = names;
        let options = RunOptions { mode: Mode::Cell(cell.clone()), overrides: overrides.clone() };
        let place = || format!("{}for `{group}/{name}`", self.spec.place());
        let plan = Plan::load(path, options).with_context(place)?;
        let fingerprint = Fingerprint::of(&plan).with_context(place)?;
        let stem = slug(&format!("{} {stem}", folder_name(&plan.project.dir)));
        Ok(Arm { kind, group, name, plan, stem, overrides, cell, fingerprint })
    }

    fn variant_arm(&self, path: &Path, variant: &Variant) -> Result<Arm> {
        let label = self.project_label(path);
        let name = &variant.name;
        let group = match &variant.group {
            Some(group) if self.spec.project_dirs.len() > 1 => format!("{label}/{group}"),
            group => group.clone().unwrap_or(label),
        };
        let stem = format!("{} {name}", variant.group.as_deref().unwrap_or_default());
        let cell = Cell {
            env: variant.env.clone(),
            overlay: variant.overlay.clone(),
            remove: variant.remove.clone(),
            ..self.setup(path, &variant.project_overrides)
        };
        self.fixed_arm(Kind::Variant, path, [group, name.clone(), stem], cell)
    }

    fn optimizing_arms(&self, path: &Path) -> Result<Vec<Arm>> {
        let spec = &self.spec;
        let group = self.project_label(path);
        let mut arms = Vec::new();
        let plain = RunOptions { mode: Mode::Cell(self.setup(path, &Map::new())), ..RunOptions::default() };
        let own = Project::load(path, plain)?.config;
        for backend in axis(Some(&spec.backends)) {
            let backend = backend.or(own.default_backend.as_ref()).map_or("fake", String::as_str);
            let setup = self.setup(path, &self.backend_patch(backend)?);
            // If some of the backends can use a local model, the flags for one are meant for those alone.
            let takes_oss =
                takes(backend, "use_oss") || !spec.backends.iter().any(|other| takes(other, "use_oss"));
            for model in axis(spec.models.as_ref()) {
                for budget in axis(spec.budgets.as_ref()) {
                    let budget = budget.copied().unwrap_or(own.default_budget);
                    let overrides = Overrides {
                        backend: Some(backend.into()),
                        budget: Some(budget),
                        model: model.cloned(),
                        oss: spec.overrides.oss && takes_oss,
                        local_provider: spec.overrides.local_provider.clone().filter(|_| takes_oss),
                        ..spec.overrides.clone()
                    };
                    let name = format!(
                        "{backend}{} b{budget}",
                        model.map(|model| format!(":{model}")).unwrap_or_default()
                    );
                    let stem = format!("{backend} {} b{budget}", model.map_or("default", String::as_str));
                    let control = [group.clone(), format!("{name} control"), format!("{stem} control")];
                    arms.push(self.arm(
                        Kind::Optimize,
                        path,
                        [group.clone(), name, stem],
                        overrides,
                        setup.clone(),
                    )?);
                    if let Some(rule) = spec.control {
                        let mut arm =
                            self.fixed_arm(Kind::Control, path, control, self.setup(path, &Map::new()))?;
                        arm.fingerprint.settings.insert("control".into(), json!(rule).to_string());
                        arms.push(arm);
                    }
                }
            }
        }
        Ok(arms)
    }

    /// `backend_overrides` is one object for all backends, and each takes the options that it has.
    fn backend_patch(&self, backend: &str) -> Result<Map<String, Value>> {
        let mut taken = Map::new();
        // As in the Python tool, `null` overrides nothing: it must not turn a local model into a paid one.
        for (key, value) in self.spec.backend_overrides.iter().flatten().filter(|(_, value)| !value.is_null())
        {
            if !AGENTS.iter().any(|kind| kind.takes(key)) {
                let known: Map<String, Value> = AGENTS.iter().flat_map(|kind| (kind.defaults)()).collect();
                let fix = suggest(key, known.keys().map(String::as_str));
                return Err(invalid!("{}`backend_overrides`: unknown key `{key}`; {fix}", self.spec.place()));
            }
            if takes(backend, key) {
                taken.insert(key.clone(), value.clone());
            }
        }
        let patch = (!taken.is_empty()).then(|| ("backends".to_owned(), json!({backend: taken})));
        Ok(patch.into_iter().collect())
    }

    fn check_arms(&mut self) -> Result<()> {
        let mut titles = HashSet::new();
        let mut stems = HashSet::new();
        for (at, arm) in self.arms.iter().enumerate() {
            if !titles.insert(arm.title()) || !stems.insert((&arm.project().runs_dir, &arm.stem)) {
                return Err(invalid!(
                    "{}`{}` is in the matrix twice, or differs from another only in case or punctuation; \
                     remove or rename one",
                    self.spec.place(),
                    arm.title()
                ));
            }
            let is_duplicate =
                |other: &&Arm| other.group == arm.group && other.fingerprint == arm.fingerprint;
            if let (Kind::Variant, Some(duplicate)) = (arm.kind, self.arms[..at].iter().find(is_duplicate)) {
                self.warnings.push(format!(
                    "`{}` and `{}` have the same files and settings, so they differ only by noise",
                    duplicate.title(),
                    arm.title()
                ));
            }
        }
        let searching = self.arms.iter().filter(|arm| arm.project().config.default_budget > 0);
        if let Some(stand_in) =
            searching.flat_map(|arm| &arm.plan.proposers).find(|it| it.billing() == Billing::NoModel)
        {
            self.warnings
                .push(format!("the proposer `{}` is a stand-in that uses no model", stand_in.name()));
        }
        Ok(())
    }
}
