//! Sums up what the baseline's trials depend on, so that another run can tell whether they are its own.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::Plan;
use crate::input::sha256;
use crate::store::RunConfig;

/// The variables, by how their names begin, that differ between two terminals and change no trial.
const OF_THE_TERMINAL: [&str; 18] = [
    "_=",
    "PWD=",
    "OLDPWD=",
    "SHLVL=",
    "TERM=",
    "TERM_",
    "TERMINFO",
    "COLUMNS=",
    "LINES=",
    "WINDOWID=",
    "TMUX",
    "SSH_",
    "XDG_SESSION",
    "GITHUB_ACTION",
    "GITHUB_ENV=",
    "GITHUB_OUTPUT=",
    "GITHUB_PATH=",
    "GITHUB_ST",
];
/// The config keys that a trial depends on.
const TRIAL_KEYS: [&str; 11] = [
    "seed",
    "model",
    "judge",
    "agent_checks",
    "setup_command",
    "cache_paths",
    "hidden_paths",
    "writable_paths",
    "sandbox",
    "executor",
    "ray",
];

/// A digest of all that the baseline's trials depend on, beside the keys of their tasks.
pub(super) fn conditions(plan: &Plan, run: &RunConfig) -> Result<String> {
    let variables =
        std::env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let is_lasting = |variable: &String| !OF_THE_TERMINAL.iter().any(|start| variable.starts_with(start));
    let identities: BTreeSet<_> =
        plan.sets.tasks().filter_map(|task| Some((&task.hash, task.kind.identity()?))).collect();
    // The write scope says which files a solver is given.
    let scope: BTreeSet<_> = run.allowed_write_paths.iter().filter(|_| !identities.is_empty()).collect();
    let all = json!([
        run.metaharness_version,
        run.project_dir,
        run.baseline_tree,
        run.file_hashes,
        run.personal_instructions,
        TRIAL_KEYS.map(|key| &run.config[key]),
        plan.solvers().iter().map(|solver| &run.config["backends"][solver.name()]).collect::<Vec<_>>(),
        identities,
        scope,
        variables.filter(is_lasting).collect::<BTreeSet<_>>(),
    ]);
    Ok(sha256(all.to_string().as_bytes())?)
}
