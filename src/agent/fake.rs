//! The `fake` agent: a stand-in proposer with scripted edits and no model, for trying a project out.

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::kind::Configurable;
use super::outcome::Usage;
use super::{Agent, Billing, Outcome, Session};
use crate::budget::Halt;
use crate::config::Project;
use crate::input::to_object;
use crate::workspace::{copy_over, write_scratch};

/// The stand-in proposer.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Options {
    /// A folder of folders `1`, `2`, … to lay over the workspace, one per proposal.
    edits_dir: Option<PathBuf>,
}

pub struct Fake {
    edits_dir: Option<PathBuf>,
}

impl Configurable for Fake {
    const NAME: &'static str = "fake";
    const CAN_SOLVE: bool = false;
    // It has no model of its own, so the flags go to the `command` block, which a task's solver may use.
    const FLAGS_BLOCK: &'static str = "command";
    type Options = Options;

    fn new(options: Options, project_dir: &Path) -> Result<Self, String> {
        match options.edits_dir.map(|folder| project_dir.join(folder)) {
            Some(folder) if !folder.is_dir() => {
                Err(format!("edits_dir {} is not a folder; correct it", folder.display()))
            }
            edits_dir => Ok(Self { edits_dir }),
        }
    }
}

impl Agent for Fake {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn model(&self) -> Option<&str> {
        None
    }

    fn identity(&self) -> Vec<String> {
        Vec::new()
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn billing(&self) -> Billing {
        Billing::NoModel
    }

    fn files(&self) -> Vec<PathBuf> {
        self.edits_dir.iter().cloned().collect()
    }

    fn warnings(&self, project: &Project) -> Vec<String> {
        let config = &project.config;
        let cause = if config.default_backend.is_none() { "no backend was named, so " } else { "" };
        let mut warnings = vec![format!(
            "{cause}the proposer is `fake`, a stand-in that uses no model; choose a real one with --backend"
        )];
        if self.edits_dir.is_none() {
            warnings.extend(config.canned_edit_notice());
        }
        warnings
    }

    fn run(&self, session: &Session) -> Result<Outcome, Halt> {
        let number = session.number;
        let done = match self.edits_dir.as_ref().map(|folder| folder.join(number.to_string()).canonicalize())
        {
            Some(Ok(edit)) if edit.is_dir() => {
                copy_over(&edit, &session.workspace.path_to_edit())?;
                format!("applied the scripted edit {number}")
            }
            Some(_) => format!("there is no scripted edit {number}"),
            None => match add_phrases(session)? {
                0 => "no file_phrase task lacks a phrase".into(),
                1 => "added the missing phrase".into(),
                count => format!("added {count} missing phrases"),
            },
        };
        let summary = format!("stand-in: {done}");
        Ok(Outcome {
            final_text: summary.clone(),
            summary,
            usage: Usage { cost_usd: Some(0.0), ..Usage::default() },
            details: to_object(&json!({"command": [], "returncode": 0})),
            ..Outcome::default()
        })
    }
}

/// Adds the phrases that the tasks ask for, and returns how many were missing.
fn add_phrases(session: &Session) -> Result<usize> {
    let mut added = 0;
    for required in session.required_text {
        let file = session.workspace.path_to_edit().join(required.path);
        let missing = match required.missing_in(session.workspace) {
            Ok(missing) => missing,
            // A file is created only if it does not exist at all, and never through a symbolic link.
            Err(_) if file.symlink_metadata().is_err() && !file.ancestors().any(Path::is_symlink) => {
                required.phrases.iter().collect()
            }
            Err(_) => continue,
        };
        if missing.is_empty() && file.exists() {
            continue;
        }
        let mut text = std::fs::read(&file).unwrap_or_default();
        if text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        text.extend(missing.iter().flat_map(|phrase| format!("{phrase}\n").into_bytes()));
        write_scratch(&file, text)?;
        added += missing.len();
    }
    Ok(added)
}
