//! What a candidate must get past before any trial is spent on it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};

use super::state::Run;
use crate::config::{ScopeMode, relative_path};
use crate::env::{Notice, Role, RunContext, Workspace};
use crate::input::some_of;
use crate::store::{
    Manifest, Outcome, ProposalRecord, ProposalStatus, Validation, read_optional_json, write_json,
};
use crate::workspace::{Leak, Purpose, TreeId};

/// How many paths, classes or tokens a reason names.
const MOST_NAMED: usize = 5;
const SCOPE_REMEDY: &str = "list litter, such as a log, in `exclude_paths` or .gitignore, and what a proposer may \
                            change in `allowed_write_paths` or --edit; then start a new run";

/// Whether the search must stop because its proposals keep leaving the write scope. If so, this says where.
pub(super) fn keeps_violating(run: &Run) -> Result<bool> {
    // In an experiment, how often a proposer does that is among the results.
    let streak = run.history.violation_streak().filter(|_| run.plan.project.mode.cell().is_none());
    let Some(streak) = streak else { return Ok(false) };
    let paths: BTreeSet<&String> =
        streak.iter().flat_map(|manifest| &manifest.scope_violation_paths).collect();
    run.events.warn(format!(
        "the search stops, since {} proposals were lost for changing {}; {SCOPE_REMEDY}",
        streak.len(),
        some_of(paths, MOST_NAMED)
    ))?;
    Ok(true)
}

/// Gives the remedy when a path costs a proposal for the second time.
fn warn_of_repeat(run: &Run, paths: &[String]) {
    let earlier = run.history.iter().flat_map(|manifest| &manifest.scope_violation_paths);
    let earlier: BTreeSet<&String> = earlier.collect();
    let repeated: Vec<&String> = paths.iter().filter(|path| earlier.contains(path)).collect();
    if !repeated.is_empty() {
        let paths = some_of(repeated, MOST_NAMED);
        run.context.notify(Notice::Warning(format!(
            "proposals keep being lost for changing {paths}; {SCOPE_REMEDY}"
        )));
    }
}

/// Puts the candidate through the gates, in order. It is left `valid`, or with its outcome.
pub(super) fn gate(run: &Run, manifest: &mut Manifest, proposal: &ProposalRecord) -> Result<()> {
    let Some(parent) = manifest.parent_candidate_ids.first().and_then(|id| run.history.get(id.0)) else {
        let file = run.dir.candidate(manifest.candidate_id).proposal("result.json");
        bail!("{} is damaged: it names no earlier candidate as its parent", file.display());
    };
    let (old, new) = parent.tree.zip(manifest.tree).context("a candidate has no snapshot")?;
    if let Some((outcome, reason)) = objection(run, manifest, proposal, old, new)? {
        manifest.outcome = outcome;
        manifest.outcome_summary = reason;
    } else if old == new {
        manifest.outcome = Outcome::NoChange;
        manifest.outcome_summary = "no file changed".into();
        manifest.objective = parent.objective;
        manifest.search_objective = parent.search_objective;
        manifest.metrics = parent.metrics.clone();
        manifest.search_metrics = parent.search_metrics.clone();
        manifest.valid = true;
        manifest.complete = parent.complete;
    } else if let Some(why) = oversized(run.context, Some(old), new)? {
        manifest.outcome_summary = format!("is not valid: {why}");
        let result = Validation { ok: false, summary: why.clone(), ..Validation::default() };
        write_json(&run.dir.candidate(manifest.candidate_id).validation_file(), &result, false)?;
        manifest.validation_summary = why;
    } else {
        validate(run, manifest, new)?;
    }
    Ok(())
}

/// Says which file has grown beyond `max_file_bytes`, if one has.
pub(super) fn oversized(context: &RunContext, old: Option<TreeId>, new: TreeId) -> Result<Option<String>> {
    let Some((limit, old)) = context.project.config.max_file_bytes.zip(old) else { return Ok(None) };
    let before: BTreeMap<_, _> = context.objects().file_sizes(Some(new), old)?.into_iter().collect();
    let mut changed = context.objects().file_sizes(Some(old), new)?.into_iter();
    let grown = changed.find(|(path, size)| *size > limit && Some(size) > before.get(path));
    Ok(grown.map(|(path, size)| format!("{path} has {size} bytes, and `max_file_bytes` is {limit}")))
}

fn objection(
    run: &Run,
    manifest: &mut Manifest,
    proposal: &ProposalRecord,
    old: TreeId,
    new: TreeId,
) -> Result<Option<(Outcome, String)>> {
    let scope = &run.plan.scope;
    let objects = run.context.objects();
    let changes = objects.changes(Some(old), new)?;
    let paths = || changes.iter().map(|change| &change.path);
    // Leaks are looked for first, so that a leak is withheld from later proposers whatever else is wrong.
    let leaks = run
        .plan
        .leakage_gate
        .as_ref()
        .map(|gate| gate.find(objects, old, new))
        .transpose()?
        .unwrap_or_default();
    manifest.leakage_violation_tokens = leaks.iter().map(|leak| leak.token.clone()).collect();
    if proposal.status != ProposalStatus::Done {
        let outcome =
            if proposal.status == ProposalStatus::Timeout { Outcome::Timeout } else { Outcome::Crash };
        return Ok(Some((
            outcome,
            format!("the proposer failed: {}", proposal.error.as_deref().unwrap_or_default()),
        )));
    }
    manifest.scope_violation_paths =
        paths().filter(|path| !scope.allows(path.as_path())).map(ToString::to_string).collect();
    if !manifest.scope_violation_paths.is_empty() {
        warn_of_repeat(run, &manifest.scope_violation_paths);
        return Ok(Some((
            Outcome::ScopeViolation,
            format!("outside allowed_write_paths: {}", some_of(&manifest.scope_violation_paths, MOST_NAMED)),
        )));
    }
    let classes: BTreeSet<&str> = paths().map(|path| scope.class_of(path.as_path())).collect();
    // A merge only joins changes that each passed this gate.
    if run.config.write_scope_mode == ScopeMode::SingleClass
        && classes.len() > 1
        && manifest.parent_candidate_ids.len() == 1
    {
        manifest.class_violation_classes = classes.into_iter().map(str::to_owned).collect();
        return Ok(Some((
            Outcome::ClassViolation,
            format!(
                "changes more than one class: {}",
                some_of(&manifest.class_violation_classes, MOST_NAMED)
            ),
        )));
    }
    let added = objects.added_secrets(old, new)?;
    let known = &run.context.launcher.redacted.variables;
    if let Some((path, variable)) = added.iter().find(|(_, variable)| !known.contains(variable)) {
        let reason = format!(
            "adds the value of {variable} to {path}, and a secret cannot be stored; if it is only a setting, unset or rename that variable"
        );
        return Ok(Some((Outcome::LeakageViolation, reason)));
    }
    let place = |leak: &Leak| match leak.line {
        Some(line) => format!("`{}` at {}:{line}", leak.token, leak.path),
        None => format!("`{}` in the name {}", leak.token, leak.path),
    };
    let places: Vec<String> = leaks.iter().map(place).collect();
    Ok((!places.is_empty())
        .then(|| (Outcome::LeakageViolation, format!("adds {}", some_of(&places, MOST_NAMED)))))
}

/// Validates the tree, unless that was done before a resume. A baseline that failed is tried again.
pub(super) fn validate(run: &Run, manifest: &mut Manifest, tree: TreeId) -> Result<()> {
    let file = run.dir.candidate(manifest.candidate_id).validation_file();
    let stored = read_optional_json::<Validation>(&file).ok().flatten();
    let result = match stored.filter(|stored| stored.ok || manifest.round > 0) {
        Some(stored) => stored,
        None => {
            let result = run_validation(run.context, tree)?;
            write_json(&file, &result, false)?;
            result
        }
    };
    if !result.ok {
        manifest.outcome_summary = format!("is not valid: {}", result.summary);
    }
    manifest.valid = result.ok;
    manifest.validation_summary = result.summary;
    Ok(())
}

/// Checks `required_files`, and then runs `validate_command`. A failure is a result, and not an error.
pub(super) fn run_validation(context: &RunContext, tree: TreeId) -> Result<Validation> {
    let config = &context.project.config;
    let mut result = Validation { ok: true, summary: "valid".into(), ..Validation::default() };
    if config.required_files.is_empty() && config.validate_command.is_none() {
        return Ok(result);
    }
    let workspace = context.workspace(Purpose::Trial, tree)?;
    let problem =
        |name: &String| Some(format!("the required file {name} {}", check_required(&workspace, name).err()?));
    let mut problems: Vec<String> = config.required_files.iter().filter_map(problem).collect();
    if let Some(command) = config.validate_command.as_ref().filter(|_| problems.is_empty()) {
        let finished = workspace.run_config_command("validate_command", command, Role::GATE)?;
        if !finished.succeeded() {
            problems.push(format!("`validate_command` {}", finished.explain()));
        }
        result.metadata.insert("log".into(), finished.log().into());
    }
    if !problems.is_empty() {
        result.ok = false;
        result.summary = problems.join("; ");
    }
    Ok(result)
}

/// The error completes the sentence "the file …".
fn check_required(workspace: &Workspace, name: &str) -> Result<(), String> {
    let bytes = workspace.read_file(&relative_path(name)?)?;
    match str::from_utf8(&bytes).map(str::trim) {
        Ok("") => Err("is empty".into()),
        Ok(_) => Ok(()),
        Err(_) => Err("is not UTF-8 text".into()),
    }
}
