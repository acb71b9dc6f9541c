//! Decides what becomes of a baseline whose files hold the value of a secret variable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Plan;
use super::hashes::name;
use crate::env::Use;
use crate::input::{invalid, some_of};
use crate::process::secrets;
use crate::workspace::RelPath;

/// The variables whose values trials get back, by the path of the baseline's file.
pub(super) type Redactions = BTreeMap<PathBuf, BTreeSet<String>>;

/// Sorts out the files that the snapshot has `redacted`, and adds a warning for each.
pub(super) fn review(plan: &Plan, redacted: &[RelPath], warnings: &mut Vec<String>) -> Result<Redactions> {
    let project = &plan.project;
    let mut restored = Redactions::new();
    for path in redacted {
        let laid = project.mode.cell().and_then(|cell| Some(cell.overlay.as_ref()?.join(path.as_path())));
        let file = laid.filter(|file| file.exists()).unwrap_or(project.baseline_dir.join(path.as_path()));
        let content = match file.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => std::fs::read(&file)?,
        };
        let variables = secrets().variables_in(&content);
        let is_reversible = !file.is_symlink() && secrets().restore(&secrets().redact(&content)) == content;
        let fate = if is_reversible && plan.executor.runs_here() {
            restored.insert(path.as_path().to_owned(), variables.clone());
            "trials get the true file"
        } else {
            must_be_credentials(&variables, &project.dir, &file)?;
            "trials do not get it back, so let them read the variable"
        };
        warnings.push(format!(
            "a secret from the environment was removed from the snapshot of {path}: the value of {}; {fate}",
            some_of(&variables, 5)
        ));
    }
    if !plan.executor.runs_here() {
        // Secrets are also removed from the scorers and tasks that workers are sent.
        let files = &plan.files.guarded(project) - &plan.files.used_as(&[Use::Cases]);
        for file in files.iter().filter(|file| file.metadata().is_ok_and(|stat| stat.len() <= 8 << 20)) {
            must_be_credentials(&secrets().variables_in(&std::fs::read(file)?), &project.dir, file)?;
        }
    }
    Ok(restored)
}

/// Refuses to go without a value that may be a mere setting, since the file would then compute something else.
fn must_be_credentials(variables: &BTreeSet<String>, root: &Path, file: &Path) -> Result<()> {
    match variables.iter().find(|variable| !secrets().is_surely_credential(variable)) {
        None => Ok(()),
        Some(variable) => Err(invalid!(
            "{} holds the value of {variable}, which counts as a secret by its name, and trials could not be given the true file; unset or rename the variable, or take the value out of the file",
            name(root, file)
        )),
    }
}

/// Fails if a resumed run could no longer give its trials the true files. The error completes "cannot resume: ".
pub(super) fn must_be_restorable(redactions: &Redactions) -> Result<(), String> {
    for (path, variables) in redactions {
        if let Some(variable) = variables.iter().find(|variable| !secrets().can_restore(variable)) {
            return Err(format!(
                "the snapshot of {} lacks the value of {variable}, which is no longer set; set it again, or start a new run",
                path.display()
            ));
        }
    }
    Ok(())
}
