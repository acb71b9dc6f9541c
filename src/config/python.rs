//! What the Python metaharness allows in a project's files, beyond what the types that read them do.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use jsonc_parser::ast::{Object, ObjectProp};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Config;
use crate::input::{MAX_CONFIG_BYTES, read_text};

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

/// Reads `metaharness.json`. What only the Python tool uses is blanked first, so that errors keep their lines.
pub(super) fn parse_config(file: &Path) -> Result<Config> {
    let text = read_text(file, MAX_CONFIG_BYTES)?;
    let mut bytes = text.as_bytes().to_vec();
    for span in unused_members(&text).unwrap_or_default() {
        bytes[span].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    crate::input::parse_document(file, &String::from_utf8_lossy(&bytes))
}

/// The nulls, and the options of backends that cannot run here. `None` if the text is no JSON object.
fn unused_members(text: &str) -> Option<Vec<Range<usize>>> {
    let document = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default()).ok()?.value?;
    let top = document.as_object()?;
    let is_null = |member: &ObjectProp| {
        member.value.as_null_keyword().is_some() && NULLABLE.contains(&member.name.as_str())
    };
    let mut spans = members(top, is_null);
    if let Some(backends) = top.get_object("backends") {
        let plugins = top.get_object("backend_plugins");
        let is_declared = |name: &str| plugins.is_some_and(|plugins| plugins.get(name).is_some());
        spans.extend(members(backends, |member| is_python_only(member.name.as_str(), is_declared)));
        let options = backends.properties.iter().filter_map(|member| member.value.as_object());
        spans.extend(options.flat_map(|options| members(options, is_null)));
    }
    Some(spans)
}

/// Where the chosen members stand, each with the comma after it.
fn members(object: &Object, is_chosen: impl Fn(&ObjectProp) -> bool) -> Vec<Range<usize>> {
    let ends = object.properties.iter().skip(1).map(|next| next.range.start).chain([object.range.end - 1]);
    let spans = object.properties.iter().zip(ends).filter(|(member, _)| is_chosen(member));
    spans.map(|(member, end)| member.range.start..end).collect()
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
