//! What the Python metaharness allows in a project's files, beyond what the types that read them do.

use std::path::Path;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Config;

/// The keys for which `null` means the default, although their type has no such value.
const NULLABLE: [&str; 6] = [
    "backend_plugins",
    "constraints",
    "required_files",
    "leakage_gate",
    "leakage_forbidden",
    "write_scope_mode",
];

/// Removes from a config what only the Python tool uses: those nulls, and the options of backends that cannot run here.
pub(super) fn drop_unused_keys(config: &mut Value) {
    let Some(keys) = config.as_object_mut() else { return };
    keys.retain(|key, value| !(value.is_null() && NULLABLE.contains(&key.as_str())));
    let plugins = keys.get("backend_plugins").cloned().unwrap_or_default();
    if let Some(Value::Object(backends)) = keys.get_mut("backends") {
        backends.retain(|name, _| !is_python_only(name, |name| plugins.get(name).is_some()));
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
        let profile = self.example_profile.as_ref()?;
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
pub fn task_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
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
