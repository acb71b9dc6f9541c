//! Records everything that an arm's results depend on, so that a later change can be detected and named.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent;
use crate::config::{EXECUTOR_KEYS, Project};
use crate::input::{first_few, sha256};
use crate::process::secrets;
use crate::run::Plan;

/// Config keys that say how a run is carried out, and not what it measures.
const OPERATIONAL: [&str; 5] = ["$schema", "runs_dir", "jobs", "retry", "keep_workspaces"];
const MOST_NAMED: usize = 12;

type Entries = BTreeMap<String, String>;

/// One arm's files, by SHA-256, and its settings. It holds no absolute path, so it is the same in a clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Fingerprint {
    pub harness: Entries,
    /// Task files, data sets, scorers and the proposer's own files.
    pub files: Entries,
    /// The settings that differ from their defaults. Defaults are left out so that a new config key is not a change.
    pub settings: Entries,
    /// The files that only solvers use. It is `None` in a record from a version that did not hash them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub solvers: Option<Entries>,
    /// The files that only a script's text points to. It is `None` if there are none, or none were hashed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inferred: Option<Entries>,
}

/// Each arm's fingerprint, by title.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Fingerprints(pub BTreeMap<String, Fingerprint>);

/// The project's files that scores and proposals depend on, apart from those of solvers.
fn main_files(plan: &Plan) -> BTreeSet<PathBuf> {
    let project = &plan.project;
    let mut files = plan.files.hashed_without_solvers(project);
    files.extend(plan.files.setup.iter().flat_map(|found| found.files.clone()));
    if project.config.default_budget > 0 {
        let of_model = plan.proposers.iter().filter_map(|it| it.direct()?.template.as_ref());
        files
            .extend(project.config.prompt_template.iter().chain(of_model).map(|file| project.dir.join(file)));
        files.extend(plan.proposer_scripts());
        // Only folders are hashed. A single file is an agent CLI's program, which is not part of the project.
        for folder in plan.proposers.iter().flat_map(|it| it.files()).filter(|path| path.is_dir()) {
            files.extend(
                walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path),
            );
        }
    }
    files.retain(|file| file.is_file());
    files
}

/// All of the project's files that scores and proposals depend on.
pub(super) fn project_files(plan: &Plan) -> BTreeSet<PathBuf> {
    let mut files = main_files(plan);
    files.extend(plan.files.hashed(&plan.project).into_iter().filter(|file| file.is_file()));
    files
}

/// Each file's hash, by its path from `dir`.
fn hashes<'a>(dir: &Path, files: impl IntoIterator<Item = &'a PathBuf>) -> Result<Entries> {
    let mut hashes = Entries::new();
    for file in files {
        let hash = std::fs::File::open(file)
            .and_then(sha256)
            .with_context(|| format!("cannot read {}", file.display()))?;
        let mut above = dir.ancestors().enumerate();
        let name = above.find_map(|(up, above)| {
            Some(format!("{}{}", "../".repeat(up), file.strip_prefix(above).ok()?.display()))
        });
        hashes.insert(name.unwrap_or_else(|| file.display().to_string()), hash);
    }
    Ok(hashes)
}

fn collect_settings(name: &str, value: &Value, default: &Value, settings: &mut Entries) {
    match value {
        _ if value == default || OPERATIONAL.contains(&name) || EXECUTOR_KEYS.contains(&name) => {}
        Value::Object(keys) => {
            for (key, value) in keys {
                let name = if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
                collect_settings(&name, value, &default[key], settings);
            }
        }
        _ => _ = settings.insert(name.to_owned(), secrets().redact_text(&value.to_string()).into_owned()),
    }
}

impl Fingerprint {
    pub fn of(plan: &Plan) -> Result<Self> {
        let project = &plan.project;
        let main = main_files(plan);
        let inferred = &plan.inferred_inputs()? - &main;
        let mut fingerprint = Self {
            inferred: Some(hashes(&project.dir, &inferred)?).filter(|files| !files.is_empty()),
            harness: plan.fingerprinted_baseline()?.hashes()?,
            files: hashes(&project.dir, &main)?,
            solvers: Some(hashes(&project.dir, project_files(plan).difference(&main))?),
            settings: Entries::new(),
        };
        let mut unset = Project::default();
        agent::configure(&mut unset)?;
        let config = serde_json::to_value(&project.config)?;
        collect_settings("", &config, &serde_json::to_value(unset.config)?, &mut fingerprint.settings);
        for (name, value) in project.mode.cell().into_iter().flat_map(|cell| &cell.env) {
            collect_settings(
                &format!("env.{name}"),
                &value.as_str().into(),
                &Value::Null,
                &mut fingerprint.settings,
            );
        }
        Ok(fingerprint)
    }

    /// A hash of everything that determines the cost of a trial.
    pub fn digest(&self) -> Result<String> {
        // The solvers are left out, because stored runs are looked up by digests that do not include them.
        let mut fingerprint = Self { solvers: None, inferred: None, ..self.clone() };
        fingerprint.settings.retain(|key, _| !["seed", "repeats", "default_budget"].contains(&key.as_str()));
        Ok(sha256(serde_json::to_vec(&fingerprint)?.as_slice())?)
    }

    /// Describes each difference between this fingerprint and `now`.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let parts = [
            ("the harness file", &self.harness, &now.harness),
            ("the file", &self.files, &now.files),
            ("the setting", &self.settings, &now.settings),
        ];
        let mut changes = Vec::new();
        let solvers = self
            .solvers
            .as_ref()
            .zip(now.solvers.as_ref())
            .map(|(then, now)| ("the solver's file", then, now));
        // Such a file may come and go, as a script's output does, so only its content is compared.
        for (key, then) in self.inferred.iter().flatten() {
            if now.inferred.as_ref().and_then(|now| now.get(key)).is_some_and(|now| now != then) {
                changes.push(format!("the file `{key}` changed"));
            }
        }
        for (what, then, now) in parts.into_iter().chain(solvers) {
            for key in then.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
                let then = then.get(key);
                let now = now.get(key);
                let how = match (then, now) {
                    _ if then == now => continue,
                    // The seed's values are not shown, because the stored seed is derived and the user would not
                    // recognize it.
                    _ if what == "the setting" && key != "seed" => {
                        let [then, now] =
                            [then, now].map(|value| value.map_or("the default", String::as_str));
                        format!("was {then} and is now {now}")
                    }
                    (None, _) => "was added".into(),
                    (_, None) => "was removed".into(),
                    _ => "changed".into(),
                };
                changes.push(format!("{what} `{key}` {how}"));
            }
        }
        changes
    }
}

impl Fingerprints {
    /// Describes each difference from `now` once, with the arms that it affects. New arms are not listed.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let mut found: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (title, then) in &self.0 {
            let gone = || vec!["an arm is no longer in the matrix".to_owned()];
            for change in now.0.get(title).map_or_else(gone, |now| then.changes(now)) {
                found.entry(change).or_default().push(title);
            }
        }
        let line = |(change, arms): (String, Vec<&str>)| match arms.len() {
            ..=3 => format!("{change} ({})", arms.join(", ")),
            count => format!("{change} ({count} arms)"),
        };
        found.into_iter().map(line).collect()
    }
}

/// Changes as indented lines, for a message.
pub(super) fn list(changes: &[String]) -> String {
    first_few(changes, MOST_NAMED).iter().map(|line| format!("\n  {line}")).collect()
}
