//! The arms of an experiment, all checked before anything is spent. A cell is one trial of an arm.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::fingerprint::{Fingerprint, Fingerprints};
use super::spec::{Spec, Variant};
use crate::agent::Cli;
use crate::config::{AgentOptions, CellSetup, Config, Overrides, Project};
use crate::eval::Berth;
use crate::input::{Invalid, invalid, merge_json, parse_value};
use crate::run::vet;

/// What an arm's runs do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Optimize,
    /// Scores a fixed harness.
    Variant,
    /// Samples the baseline for as much as the arm before it cost.
    Control,
}

/// One thing to compare.
pub struct Arm {
    pub kind: Kind,
    /// Arms are compared within their group.
    pub group: String,
    /// Its `config` in the results.
    pub name: String,
    /// The project as the first trial has it.
    pub project: Project,
    /// What its runs' names have between the experiment and the trial.
    pub(super) stem: String,
    pub(super) overrides: Overrides,
    pub(super) fingerprint: Fingerprint,
}

/// An experiment's arms.
pub struct Matrix {
    pub spec: Spec,
    pub arms: Vec<Arm>,
    /// What the user should hear before it runs.
    pub warnings: Vec<String>,
}

impl Arm {
    /// Its name among all groups.
    pub fn title(&self) -> String {
        format!("{}/{}", self.group, self.name)
    }

    /// The name of the project's folder.
    pub fn benchmark(&self) -> String {
        folder_name(&self.project.dir)
    }

    /// Whether its runs score nothing but test tasks.
    pub fn is_only_tested(&self) -> bool {
        let config = &self.project.config;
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
        model_of(&self.project.config, self.backend()?)
    }
}

fn model_of<'a>(config: &'a Config, backend: &str) -> Option<&'a str> {
    let backends = &config.backends;
    let command = backends.command.model.as_deref().filter(|_| backend == "command");
    backends.agent(backend).map_or(command, |options| options.model.as_deref())
}

fn folder_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Lower case, with one `-` for each stretch of what is neither letter nor digit.
pub(super) fn slug(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}

/// Each value of an axis, or one `None` for the project's own.
fn axis<T>(values: Option<&Vec<T>>) -> Vec<Option<&T>> {
    values.filter(|values| !values.is_empty()).map_or(vec![None], |values| values.iter().map(Some).collect())
}

impl Matrix {
    /// Reaches the clusters that the arms' trials run on. While these are held, the runs share the connections.
    pub fn berths(&self) -> Result<Vec<Berth>> {
        self.arms.iter().filter_map(|arm| Berth::of(&arm.project).transpose()).collect()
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

    /// The folder's name, or as much of its path as tells it from the other projects.
    fn project_label(&self, path: &Path) -> String {
        let tail = |path: &Path, parts: usize| -> PathBuf {
            let folder = if path.is_file() { path.parent().unwrap_or(path) } else { path };
            folder.iter().skip(folder.iter().count().saturating_sub(parts)).collect()
        };
        let others = || self.spec.project_dirs.iter().filter(|other| *other != path);
        let parts = (1..8).find(|&parts| others().all(|other| tail(other, parts) != tail(path, parts)));
        parts.map_or_else(|| path.to_owned(), |parts| tail(path, parts)).to_string_lossy().into_owned()
    }

    /// What every cell has. The experiment's own files are no part of any harness.
    fn setup(&self, path: &Path, patch: &Map<String, Value>) -> CellSetup {
        let spec = &self.spec;
        let mut config = Value::Object(spec.project_overrides.clone().unwrap_or_default());
        merge_json(&mut config, &Value::Object(patch.clone()));
        let overlays = spec.variants.iter().filter_map(|variant| variant.overlay.clone());
        let own = overlays.chain(spec.file().map(Path::to_owned)).chain(spec.freeze_file());
        let private: BTreeSet<PathBuf> = own.filter(|own| !path.starts_with(own)).collect();
        let config = config.as_object().cloned().unwrap_or_default();
        CellSetup { trial: 1, config, private, ..CellSetup::default() }
    }

    /// The overrides of a run that only scores its baseline.
    fn fixed(&self, setup: CellSetup) -> Overrides {
        Overrides {
            backend: Some("fake".into()),
            budget: Some(0),
            seed: self.spec.overrides.seed,
            placement: self.spec.overrides.placement.clone(),
            cell: Some(CellSetup { fixed: true, ..setup }),
            ..Overrides::default()
        }
    }

    fn arm(&self, kind: Kind, path: &Path, names: [String; 3], overrides: Overrides) -> Result<Arm> {
        let [group, name, stem] = names;
        let (project, baseline) =
            vet(path, overrides.clone()).map_err(|error| match error.is::<Invalid>() {
                true => invalid!("{}for `{group}/{name}`: {error:#}", self.spec.place()),
                false => error,
            })?;
        let fingerprint = Fingerprint::of(&project, &baseline)?;
        let stem = slug(&format!("{} {stem}", folder_name(&project.dir)));
        Ok(Arm { kind, group, name, project, stem, overrides, fingerprint })
    }

    fn variant_arm(&self, path: &Path, variant: &Variant) -> Result<Arm> {
        let (label, name) = (self.project_label(path), &variant.name);
        let group = match &variant.group {
            Some(group) if self.spec.project_dirs.len() > 1 => format!("{label}/{group}"),
            group => group.clone().unwrap_or(label),
        };
        let stem = format!("{} {name}", variant.group.as_deref().unwrap_or_default());
        let overrides = self.fixed(CellSetup {
            env: variant.env.clone(),
            overlay: variant.overlay.clone(),
            remove: variant.remove.clone(),
            ..self.setup(path, &variant.project_overrides)
        });
        self.arm(Kind::Variant, path, [group, name.clone(), stem], overrides)
    }

    fn optimizing_arms(&self, path: &Path) -> Result<Vec<Arm>> {
        let (spec, group, mut arms) = (&self.spec, self.project_label(path), Vec::new());
        let plain = Overrides { cell: Some(self.setup(path, &Map::new())), ..Overrides::default() };
        let own = Project::load(path, plain)?.config;
        for backend in axis(Some(&spec.backends)) {
            let backend = backend.or(own.default_backend.as_ref()).map_or("fake", String::as_str);
            let setup = self.setup(path, &self.backend_patch(backend)?);
            // A local model is Codex's affair when there are other backends beside it.
            let takes_oss = backend == "codex" || !spec.backends.iter().any(|other| other == "codex");
            for model in axis(spec.models.as_ref()) {
                for budget in axis(spec.budgets.as_ref()) {
                    let budget = budget.copied().unwrap_or(own.default_budget);
                    let overrides = Overrides {
                        backend: Some(backend.into()),
                        budget: Some(budget),
                        model: model.cloned(),
                        oss: spec.overrides.oss && takes_oss,
                        local_provider: spec.overrides.local_provider.clone().filter(|_| takes_oss),
                        cell: Some(setup.clone()),
                        ..spec.overrides.clone()
                    };
                    let name = format!(
                        "{backend}{} b{budget}",
                        model.map(|model| format!(":{model}")).unwrap_or_default()
                    );
                    let stem = format!("{backend} {} b{budget}", model.map_or("default", String::as_str));
                    let control = [group.clone(), format!("{name} control"), format!("{stem} control")];
                    arms.push(self.arm(Kind::Optimize, path, [group.clone(), name, stem], overrides)?);
                    if let Some(rule) = spec.control {
                        let overrides = self.fixed(self.setup(path, &Map::new()));
                        let mut arm = self.arm(Kind::Control, path, control, overrides)?;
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
        let defaults = serde_json::to_value(Config::default().backends)?;
        let mut taken = Map::new();
        // As in the Python tool, `null` overrides nothing: it must not turn a local model into a paid one.
        for (key, value) in self.spec.backend_overrides.iter().flatten().filter(|(_, v)| !v.is_null()) {
            let is_plain = ["command", "fake"].iter().any(|name| defaults[name].get(key).is_some());
            let options = parse_value::<AgentOptions>(json!({key: value}));
            let takes = match (Cli::from_name(backend), options) {
                (_, Err(error)) if !is_plain => {
                    return Err(invalid!("{}`backend_overrides`: {error}", self.spec.place()));
                }
                (Some(cli), Ok(options)) => cli.check_ownership(&options).is_ok(),
                _ => defaults[backend].get(key).is_some(),
            };
            if takes {
                taken.insert(key.clone(), value.clone());
            }
        }
        let patch = (!taken.is_empty()).then(|| ("backends".to_owned(), json!({backend: taken})));
        Ok(patch.into_iter().collect())
    }

    fn check_arms(&mut self) -> Result<()> {
        let (mut titles, mut stems) = (HashSet::new(), HashSet::new());
        for (at, arm) in self.arms.iter().enumerate() {
            if !titles.insert(arm.title()) || !stems.insert((&arm.project.runs_dir, &arm.stem)) {
                return Err(invalid!(
                    "{}`{}` is in the matrix twice, or differs from another only in case or punctuation; \
                     remove or rename one",
                    self.spec.place(),
                    arm.title()
                ));
            }
            let is_twin = |other: &&Arm| other.group == arm.group && other.fingerprint == arm.fingerprint;
            if let (Kind::Variant, Some(twin)) = (arm.kind, self.arms[..at].iter().find(is_twin)) {
                self.warnings.push(format!(
                    "`{}` and `{}` have the same files and settings, so they differ only by noise",
                    twin.title(),
                    arm.title()
                ));
            }
        }
        if self.arms.iter().any(|arm| arm.backend() == Some("fake") && arm.project.config.default_budget > 0)
        {
            self.warnings.push("the proposer `fake` is a stand-in that uses no model".into());
        }
        Ok(())
    }
}
