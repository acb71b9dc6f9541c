//! What the Python metaharness allows in a project's files, beyond what the types that read them do.

use std::path::Path;

use anyhow::Result;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::Config;
use crate::input::read_json;

/// Keys at the top, and options of a backend, for which `null` means the default.
const NULLABLE: [&str; 9] = [
    "backend_plugins",
    "constraints",
    "required_files",
    "leakage_gate",
    "leakage_forbidden",
    "write_scope_mode",
    "extra_args",
    "extra_writable_dirs",
    "use_oss",
];

/// Reads `metaharness.json`, without what only the Python tool uses.
pub(super) fn parse_config(file: &Path) -> Result<Config> {
    let (mut value, place) = read_json(file)?;
    if let Some(top) = value.as_object_mut() {
        remove_unused_members(top);
    }
    place.parse(value)
}

/// Removes the nulls, and the options of backends that cannot run here.
fn remove_unused_members(top: &mut Map<String, Value>) {
    let remove_nulls = |members: &mut Map<String, Value>| {
        members.retain(|key, value| !(value.is_null() && NULLABLE.contains(&key.as_str())));
    };
    remove_nulls(top);
    let plugins = top.get("backend_plugins").cloned().unwrap_or_default();
    if let Some(Value::Object(backends)) = top.get_mut("backends") {
        backends.retain(|name, _| !is_python_only(name, |name| plugins.get(name).is_some()));
        backends.values_mut().filter_map(Value::as_object_mut).for_each(remove_nulls);
    }
}

/// The Python tool's own backends go before a plugin of the same name. Ours do not: a project whose plugin is
/// called `claude` has not asked for Claude Code.
fn is_python_only(backend: &str, is_plugin: impl Fn(&str) -> bool) -> bool {
    backend == "omnigent" || (is_plugin(backend) && !["fake", "codex", "gemini"].contains(&backend))
}

impl Config {
    /// If only the Python tool can run this backend: why, and how to get the same from `command`.
    pub fn python_only_backend(&self, name: &str) -> Option<String> {
        if !is_python_only(name, |name| self.backend_plugins.contains_key(name)) {
            return None;
        }
        let (problem, command) = match name {
            "omnigent" => (
                "Omnigent is not built in; run it with the `command` backend".to_owned(),
                r#"omni run "$METAHARNESS_PROJECT_DIR/agent.yaml" --no-session -p "$(cat)""#,
            ),
            _ => (
                format!(
                    "`{name}` is an in-process Python plugin, which cannot be loaded; remove it from \
                     `backend_plugins`, and call its code from a script that reads the prompt on stdin and edits \
                     the current folder"
                ),
                r#"python3 "$METAHARNESS_PROJECT_DIR/propose.py""#,
            ),
        };
        Some(format!("{problem}:\n{}", command_recipe(command)))
    }

    /// If the project expects a canned edit from the Python tool's `fake`: what it gets here.
    pub fn canned_edit_notice(&self) -> Option<String> {
        let profile = self.example_profile.as_ref().filter(|_| self.backends.fake.edits_dir.is_none())?;
        Some(format!(
            "`example_profile` names the canned edit `{profile}` of the Python metaharness, which is not built in: \
             `fake` only adds missing phrases, so it may score lower. To replay an edit, put its files in edit/ \
             and use the `command` backend:\n{}",
            command_recipe(r#"cp -R "$METAHARNESS_PROJECT_DIR/edit/." ."#)
        ))
    }
}

fn command_recipe(command: &str) -> String {
    format!(
        "  \"backends\": {{\"command\": {{\"command\": {}}}}}\nThen pass --backend command. See docs/from-python.md.",
        Value::from(command)
    )
}

/// Reads a task's id, which may be a whole number.
pub(super) fn task_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(id) => Ok(id),
        Value::Number(id) if !id.is_f64() => Ok(id.to_string()),
        other => Err(D::Error::custom(format!("{other} cannot be an id; write a name in quotes"))),
    }
}

/// A run's `benchmark_name`: the name of the folder that holds its baseline.
pub fn benchmark_name(baseline_dir: &Path) -> String {
    baseline_dir.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}
