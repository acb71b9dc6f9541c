//! Registers an experiment before it runs, and later checks that the matrix still matches the registration.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::fingerprint::{Fingerprints, list, project_files};
use super::{Arm, Matrix};
use crate::input::invalid;
use crate::store::{FORMAT_VERSION, now, read_optional_json, write_json};
use crate::workspace::{enclosing_repository, find_commit};

/// A hypothesis, and all that its test depends on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Registration {
    format_version: u32,
    pub hypothesis: String,
    pub frozen_at: String,
    pub git_tag: Option<String>,
    pub git_commit: Option<String>,
    trial_count: u32,
    arms: Fingerprints,
}

/// Writes the registration, and returns its file.
pub fn freeze(matrix: &Matrix, tag: Option<String>) -> Result<PathBuf> {
    let spec = &matrix.spec;
    let file = spec
        .freeze_file()
        .ok_or_else(|| invalid!("--freeze needs a place for its record; add --config or --results-dir"))?;
    let hypothesis = spec.hypothesis.clone().ok_or_else(|| {
        invalid!(
            "{}--freeze needs a hypothesis; add --hypothesis TEXT, or the key `hypothesis`",
            spec.place()
        )
    })?;
    if file.exists() {
        return Err(invalid!("{}: already frozen; to register a new experiment, delete it", file.display()));
    }
    if let Some(folder) = spec.results_dir.as_ref().filter(|folder| folder.join(super::spec::STATE).exists())
    {
        return Err(invalid!(
            "{}: this experiment has begun, so it is too late to register it; choose another --results-dir",
            folder.display()
        ));
    }
    let git_commit = tag.as_ref().map(|tag| tagged_commit(&matrix.arms[0].project().dir, tag)).transpose()?;
    if let Some(tag) = &tag {
        let mut changes = Vec::new();
        for arm in &matrix.arms {
            changes.extend(changes_since(tag, arm, spec.file(), &file)?);
        }
        changes.sort();
        changes.dedup();
        if !changes.is_empty() {
            return Err(invalid!(
                "--tag {tag}: these files are not as the tag has them:{}\nCommit them and tag again.",
                list(&changes)
            ));
        }
    }
    let registration = Registration {
        format_version: FORMAT_VERSION,
        hypothesis,
        frozen_at: now(),
        git_tag: tag,
        git_commit,
        trial_count: spec.trials(),
        arms: matrix.fingerprints(),
    };
    write_json(&file, &registration, true).map(|()| file)
}

/// The matrix's registration, if it has one. Fails if the matrix is not what was registered.
pub(super) fn verify(matrix: &Matrix) -> Result<Option<Registration>> {
    let spec = &matrix.spec;
    let now = matrix.fingerprints();
    let Some(file) = spec.freeze_file() else { return Ok(None) };
    let Some(then) = read_optional_json::<Registration>(&file)? else { return Ok(None) };
    let mut changes = then.arms.changes(&now);
    let added = now.0.keys().filter(|title| !then.arms.0.contains_key(*title));
    changes.extend(added.map(|title| format!("an arm was added ({title})")));
    if then.trial_count != spec.trials() {
        changes.push(format!("`trial_count` was {} and is now {}", then.trial_count, spec.trials()));
    }
    if spec.hypothesis.as_ref().is_some_and(|hypothesis| *hypothesis != then.hypothesis) {
        changes.push(format!("the hypothesis was {:?}", then.hypothesis));
    }
    // A missing tag is not an error, since a copy of the project may lack it. The hashes are still checked.
    if let (Some(tag), Some(commit)) = (&then.git_tag, &then.git_commit)
        && tagged_commit(&matrix.arms[0].project().dir, tag).is_ok_and(|now| now != *commit)
    {
        changes.push(format!("the tag `{tag}` was moved from {commit}"));
    }
    if changes.is_empty() {
        return Ok(Some(then));
    }
    Err(invalid!(
        "{}: the experiment is frozen, and since then:{}\nRestore these, or delete that file to run something else.",
        file.display(),
        list(&changes)
    ))
}

fn repository(folder: &Path, tag: &str) -> Result<git2::Repository> {
    let found = enclosing_repository(folder).ok_or("is in no git repository; leave out --tag".to_owned());
    found.and_then(|git| git.open()).map_err(|why| invalid!("--tag {tag}: {} {why}", folder.display()))
}

fn find_tag<'a>(git: &'a git2::Repository, tag: &str) -> Result<git2::Commit<'a>> {
    let id = find_commit(git, &format!("refs/tags/{tag}"))?.ok_or_else(|| {
        invalid!("--tag {tag}: {} has no such tag; make it with `git tag`", git.path().display())
    })?;
    Ok(git.find_commit(id)?)
}

fn tagged_commit(folder: &Path, tag: &str) -> Result<String> {
    let git = repository(folder, tag)?;
    Ok(find_tag(&git, tag)?.id().to_string())
}

/// The arm's files that differ from the tag, new and deleted ones included.
fn changes_since(tag: &str, arm: &Arm, config: Option<&Path>, record: &Path) -> Result<Vec<String>> {
    let project = arm.project();
    let git = repository(&project.dir, tag)?;
    let tree = find_tag(&git, tag)?.tree()?;
    let mut options = git2::DiffOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true);
    let diff = git.diff_tree_to_workdir(Some(&tree), Some(&mut options)).map_err(|error| {
        invalid!(
            "--tag {tag}: the working tree cannot be compared with it ({}); if the index is sparse or split, make it a \
             plain one, or leave out --tag",
            error.message()
        )
    })?;
    let root = git.workdir().unwrap_or(&project.dir);
    let mut used = project_files(&arm.plan);
    used.extend([project.config_file.clone(), project.baseline_dir.clone()]);
    used.extend(
        project
            .mode
            .cell()
            .and_then(|cell| cell.overlay.clone())
            .into_iter()
            .chain(config.map(Path::to_owned)),
    );
    let is_used = |path: &&Path| {
        let full = root.join(path);
        full != record
            && !full.starts_with(&project.runs_dir)
            && used.iter().any(|used| full.starts_with(used))
    };
    let paths = diff.deltas().filter_map(|delta| delta.new_file().path());
    Ok(paths.filter(is_used).map(|path| path.display().to_string()).collect())
}
