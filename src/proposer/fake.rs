//! The stand-in proposer: scripted edits and no model, for trying a project out.

use std::path::Path;

use anyhow::Result;

use crate::config::{Suite, TaskKind};
use crate::eval::missing_phrases;
use crate::workspace::{copy_over, write_scratch};

/// Makes the run's `number`th edit and returns a summary of it.
pub(super) fn edit(
    workspace: &Path,
    edits_dir: Option<&Path>,
    number: usize,
    suite: &Suite,
) -> Result<String> {
    let what = match edits_dir.map(|folder| folder.join(number.to_string()).canonicalize()) {
        Some(Ok(edit)) if edit.is_dir() => {
            copy_over(&edit, workspace).map(|()| format!("applied the scripted edit {number}"))?
        }
        Some(_) => format!("there is no scripted edit {number}"),
        None => match add_phrases(workspace, suite)? {
            0 => "no file_phrase task lacks a phrase".into(),
            1 => "added the missing phrase".into(),
            count => format!("added {count} missing phrases"),
        },
    };
    Ok(format!("stand-in: {what}"))
}

fn add_phrases(workspace: &Path, suite: &Suite) -> Result<usize> {
    let mut added = 0;
    for task in suite.tasks() {
        let TaskKind::FilePhrase { path, phrases } = &task.kind else { continue };
        let file = workspace.join(path);
        let missing = match missing_phrases(workspace, path, phrases) {
            Ok(missing) => missing,
            // Only a file that is plainly absent is created, and never through a link.
            Err(_) if file.symlink_metadata().is_err() && !file.ancestors().any(Path::is_symlink) => {
                phrases.iter().collect()
            }
            Err(_) => continue,
        };
        if missing.is_empty() && file.exists() {
            continue;
        }
        let mut text = std::fs::read(&file).unwrap_or_default();
        text.extend(text.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
        text.extend(missing.iter().flat_map(|phrase| format!("{phrase}\n").into_bytes()));
        write_scratch(&file, text)?;
        added += missing.len();
    }
    Ok(added)
}
