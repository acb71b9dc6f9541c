//! All that an arm's results depend on, in a form that can say what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Config, Project};
use crate::input::{first_few, sha256};
use crate::process::secrets;
use crate::workspace::Baseline;

/// Config keys that say how a run is carried out, and not what it measures.
const OPERATIONAL: [&str; 7] = ["$schema", "runs_dir", "jobs", "executor", "ray", "retry", "keep_workspaces"];
const MOST_NAMED: usize = 12;

type Entries = BTreeMap<String, String>;

/// One arm's files, by SHA-256, and its settings. It holds no absolute path, so it is the same in a clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Fingerprint {
    pub harness: Entries,
    /// Task files, data sets, scorers and the proposer's own files.
    pub files: Entries,
    /// Only those that are not at their default, so that a new key does not count as a change.
    pub settings: Entries,
}

/// Each arm's fingerprint, by title.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Fingerprints(pub BTreeMap<String, Fingerprint>);

/// The project's files that scores and proposals depend on.
pub(super) fn project_files(project: &Project) -> BTreeSet<PathBuf> {
    let (config, mut files) = (&project.config, project.scoring_files());
    files.extend(project.files_used_by(config.setup_command.as_deref()));
    if config.default_budget > 0 {
        files.extend(config.prompt_template.iter().map(|file| project.dir.join(file)));
        match (config.default_backend.as_deref(), &config.backends.fake.edits_dir) {
            (Some("command"), _) => {
                files.extend(project.files_used_by(config.backends.command.command.as_deref()))
            }
            (Some("fake"), Some(edits)) => {
                let entries = walkdir::WalkDir::new(project.dir.join(edits)).into_iter().flatten();
                files.extend(entries.map(walkdir::DirEntry::into_path));
            }
            _ => {}
        }
    }
    files.retain(|file| file.is_file());
    files
}

fn enter_settings(name: &str, value: &Value, default: &Value, settings: &mut Entries) {
    match value {
        _ if value == default || OPERATIONAL.contains(&name) => {}
        Value::Object(keys) => {
            for (key, value) in keys {
                let name = if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
                enter_settings(&name, value, &default[key], settings);
            }
        }
        _ => _ = settings.insert(name.to_owned(), secrets().redact_text(&value.to_string()).into_owned()),
    }
}

impl Fingerprint {
    pub fn of(project: &Project, baseline: &Baseline) -> Result<Self> {
        let mut print = Self { harness: baseline.hashes()?, ..Self::default() };
        for file in project_files(project) {
            let hash = std::fs::File::open(&file).and_then(sha256);
            let shared = project.dir.ancestors().enumerate().find(|(_, above)| file.starts_with(above));
            let name = shared.and_then(|(up, above)| {
                Some(format!("{}{}", "../".repeat(up), file.strip_prefix(above).ok()?.display()))
            });
            let hash = hash.with_context(|| format!("cannot read {}", file.display()))?;
            print.files.insert(name.unwrap_or_else(|| file.display().to_string()), hash);
        }
        let [config, default] = [&project.config, &Config::default()].map(serde_json::to_value);
        enter_settings("", &config?, &default?, &mut print.settings);
        for (name, value) in project.cell().into_iter().flat_map(|cell| &cell.env) {
            enter_settings(&format!("env.{name}"), &value.as_str().into(), &Value::Null, &mut print.settings);
        }
        Ok(print)
    }

    /// One hash for all that decides what a trial costs.
    pub fn digest(&self) -> Result<String> {
        let mut print = self.clone();
        print.settings.retain(|key, _| !["seed", "repeats", "default_budget"].contains(&key.as_str()));
        Ok(sha256(serde_json::to_vec(&print)?.as_slice())?)
    }

    /// What is different in `now`, a phrase each.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let parts = [
            ("the harness file", &self.harness, &now.harness),
            ("the file", &self.files, &now.files),
            ("the setting", &self.settings, &now.settings),
        ];
        let mut changes = Vec::new();
        for (what, then, now) in parts {
            for key in then.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
                let (then, now) = (then.get(key), now.get(key));
                let how = match (then, now) {
                    _ if then == now => continue,
                    // The stored seed is a derived one, which the user would not recognize.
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
    /// What is different in `now`, each change once with the arms that it touches. New arms are not listed.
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
