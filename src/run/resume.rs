//! Takes over an existing run, once it is sure that its scores so far still hold.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Plan;
use super::conditions::conditions;
use super::hashes::{self, FileHashes, Hashes, written_by_tasks};
use super::redactions::must_be_restorable;
use super::solver_warnings::{changed_personal_instructions, changed_solver_options};
use super::start::{Machine, Opened, describe};
use crate::config::{RunOptions, Split, first_frozen_change};
use crate::env::{Sandbox, Use};
use crate::input::invalid;
use crate::process::secrets;
use crate::store::{CandidateId, RunConfig, RunDir, Stage, read_json, read_optional_json, write_json};
use crate::task::Listings;
use crate::workspace::{Rules, TreeId, remove_all};

/// Reads a project with these options, and with the cases that its run has listed.
pub(super) type LoadPlan<'a> = &'a dyn Fn(RunOptions, &Listings) -> Result<Plan>;

/// Opens the run in `dir`. Until all is checked, nothing is written.
pub(super) fn resume(load: LoadPlan, options: RunOptions, dir: RunDir) -> Result<Opened> {
    resume_on(load, options, dir, &Machine::for_plan)
}

/// The same on the machine that `machine_for` gives.
pub(super) fn resume_on(
    load: LoadPlan,
    options: RunOptions,
    dir: RunDir,
    machine_for: &dyn Fn(&Plan) -> Result<Machine>,
) -> Result<Opened> {
    let lock = dir.lock()?;
    let mut stored = dir.config()?;
    check_kind(&dir, &stored, &options)?;
    let listings = Listings::read(&dir)?;
    let mut plan = load(options.over(&stored.overrides)?, &listings)?;
    let has_trials = |stage| {
        dir.candidate(CandidateId::BASELINE).trials_file(stage).metadata().is_ok_and(|it| it.len() > 0)
    };
    let is_unscored = !Stage::ALL.into_iter().any(has_trials);
    // The split is chosen only once the cases are listed.
    if let Some(keys) = stored.config.as_object_mut().filter(|_| is_unscored && !listings.is_empty()) {
        keys.insert("split".into(), serde_json::to_value(plan.project.config.split)?);
    }
    // A goal has decided nothing until there is a candidate, and only the baseline shows that it was misnamed.
    if let Some(keys) = stored.config.as_object_mut().filter(|_| dir.candidate_ids().len() <= 1) {
        keys.insert("reduce".into(), serde_json::to_value(&plan.project.config.reduce)?);
        keys.insert("margin".into(), serde_json::to_value(plan.project.config.margin)?);
    }
    check_settings(&dir, &stored, &plan)?;
    let project = &plan.project;

    let mut file_hashes = stored.file_hashes.clone();
    // Test tasks that could not score the baseline have shown nothing yet, so they may be mended.
    if dir.manifests()?.first().is_some_and(|baseline| baseline.test_valid == Some(false)) {
        file_hashes.extend(hashes_of(plan.files.test_only(project), &project.dir));
    }
    let were_tests_mended = file_hashes != stored.file_hashes;
    // The same goes for what `setup_command` reads, while nothing has been scored.
    let inferred = plan.files.hashed_by_inference(project);
    if is_unscored {
        file_hashes.extend(hashes_of(inferred.iter().cloned(), &project.dir));
    }
    let written = written_by_tasks(&dir)?;
    let outputs = inferred.into_iter().filter(|file| written.contains(&hashes::name(&project.dir, file)));
    file_hashes.extend(hashes_of(outputs, &project.dir));

    // The files are read once, so that what is compared here is also what the run goes on to guard.
    let mut hashes = FileHashes::default();
    let guarded = plan.files.guarded(project);
    hashes
        .renew(file_hashes.keys().map(|file| project.dir.join(file)).chain(guarded).collect::<BTreeSet<_>>());
    let mut unhashed = hashes.hashes(&project.dir);
    let mut warnings = Vec::new();
    let changeable = plan.files.changeable(project, stored.sandbox == Sandbox::On.to_string());
    let mut drifted = hashes_of(changeable, &project.dir);
    // A new file among these is no input that has gone unguarded.
    file_hashes
        .extend(drifted.clone().into_iter().filter(|(name, _)| !stored.file_hashes.contains_key(name)));
    drifted.retain(|name, now| file_hashes.get(name).is_some_and(|then| then != now));
    warnings.extend((!drifted.is_empty()).then(|| hashes::drift_warning(drifted.keys())));
    file_hashes.extend(drifted);
    check_files(&dir, &plan, &file_hashes, &unhashed)?;
    unhashed.retain(|name, _| !file_hashes.contains_key(name));
    if !unhashed.is_empty() {
        let solvers = plan.files.used_as(&[Use::Solver]);
        let are_solvers = unhashed.keys().all(|name| solvers.contains(&project.dir.join(name)));
        warnings.push(format!(
            "{}{} was not hashed when this run began; if it has changed since, start a new run",
            if are_solvers { "the solver's " } else { "" },
            hashes::list(&unhashed)
        ));
        file_hashes.extend(unhashed);
    }
    must_be_restorable(&stored.redactions).map_err(|problem| refusal(&dir, problem))?;

    let machine = machine_for(&plan)?;
    hashes.add(project.config_file.clone());
    let rules = Rules::of(project, plan.left_out(), &stored.ignore_files)?;
    if is_unscored && file_hashes != stored.file_hashes {
        for (split, _) in plan.sets.sets() {
            remove_all(&dir.candidate(CandidateId::BASELINE).preparations_file(split))?;
        }
    }
    if were_tests_mended {
        for id in dir.candidate_ids() {
            remove_all(&dir.candidate(id).trials_file(Stage::Test))?;
            remove_all(&dir.candidate(id).preparations_file(Split::Test))?;
        }
        warnings.push(
            "the test tasks have changed, which is allowed because they could not score the baseline".into(),
        );
    }
    warnings.extend(
        stored.personal_instructions.as_ref().and_then(|then| changed_personal_instructions(&plan, then)),
    );
    if !is_unscored {
        warnings.extend(changed_solver_options(&plan, &stored.config));
    }
    let unchanged = RunConfig {
        baseline_tree: stored.baseline_tree,
        file_hashes: file_hashes.clone(),
        ..describe(&plan)?
    };
    let config = RunConfig {
        personal_instructions: stored.personal_instructions,
        solver_notes: stored.solver_notes,
        rules: stored.rules,
        against_tree: stored.against_tree,
        // Trials from before and after such a change are not all of one kind.
        conditions: stored
            .conditions
            .filter(|then| conditions(&plan, &unchanged).is_ok_and(|now| now == *then)),
        started_at: stored.started_at,
        baseline_tree: stored.baseline_tree,
        file_hashes,
        ignore_files: stored.ignore_files,
        redactions: stored.redactions,
        withheld: withheld(&plan, &dir, stored.baseline_tree, stored.withheld)?,
        // The record says the weakest that any part of the run had.
        sandbox: match machine.environment.sandbox() {
            Sandbox::On => stored.sandbox,
            weaker => weaker.to_string(),
        },
        ..describe(&plan)?
    };
    plan.briefing.solver_notes = config.solver_notes.clone();
    plan.briefing.has_withheld_files = !config.withheld.is_empty();
    plan.briefing.earlier = dir.earlier()?;
    plan.briefing.bootstrap = read_json(&dir.bootstrap_file())?;
    write_json(&dir.config_file(), &config, true)?;
    remove_all(&dir.tampering_file())?;
    Ok(Opened { plan, machine, dir, config, rules, hashes, is_resumed: true, warnings, lock })
}

/// The files of the baseline's snapshot that proposers do not get. Those that were kept from them `earlier` still are,
/// whatever has become of the originals.
fn withheld(
    plan: &Plan,
    dir: &RunDir,
    tree: Option<TreeId>,
    mut earlier: BTreeSet<PathBuf>,
) -> Result<BTreeSet<PathBuf>> {
    if let Some(tree) = tree.filter(|_| !plan.files.withheld.is_empty()) {
        let paths = dir.objects().paths(tree)?.into_iter().map(|path| path.as_path().to_owned());
        earlier
            .extend(paths.filter(|path| plan.files.withheld.contains(&plan.project.baseline_dir.join(path))));
    }
    Ok(earlier)
}

fn refusal(dir: &RunDir, problem: String) -> anyhow::Error {
    invalid!("cannot resume {}: {problem}", dir.path().display())
}

fn hashes_of(files: impl IntoIterator<Item = PathBuf>, root: &Path) -> Hashes {
    let mut hashes = FileHashes::default();
    hashes.renew(files);
    hashes.hashes(root)
}

/// Refuses a run that this command cannot go on with.
fn check_kind(dir: &RunDir, stored: &RunConfig, options: &RunOptions) -> Result<()> {
    let problem = if stored.is_from_python() {
        format!(
            "the Python metaharness made it, so it can only be read. To build on its winner, run `metaharness checkout {} best --to DIR`, set `baseline_dir` to DIR, and start a new run",
            dir.id()
        )
    } else if stored.baseline_tree.is_none() {
        "it has no snapshot store, so it can only be read; start a new run".into()
    } else if options.mode.command() != stored.overrides.mode.command() {
        let command = stored.overrides.mode.command();
        format!("it was made by `metaharness {command}`; use that, or name another run")
    } else {
        return Ok(());
    };
    Err(refusal(dir, problem))
}

/// Refuses a change to a solver, a commit or a key that decides scores.
fn check_settings(dir: &RunDir, stored: &RunConfig, plan: &Plan) -> Result<()> {
    for (task, now) in plan.identities() {
        if let Some(then) = stored.agent_tasks.get(&task).filter(|then| **then != now) {
            let problem = format!(
                "the {task} ran with {then}, and would now run with {now}; set that back, or start a new run"
            );
            return Err(refusal(dir, problem));
        }
    }
    let redact = |text: &str| secrets().redact_text(text).into_owned();
    let change = first_frozen_change(&stored.config, &plan.project.config, redact);
    let Some(change) = change.with_context(|| format!("{} is damaged", dir.config_file().display()))? else {
        return Ok(());
    };
    let file = plan.project.config_file.display();
    Err(refusal(
        dir,
        format!(
            "`{}` ({file}, or its flag) was {} and is now {}; set it back, or start a new run",
            change.key, change.then, change.now
        ),
    ))
}

/// Refuses a change to a file that scores depend on. `known` are the run's hashes, and `now` today's.
fn check_files(dir: &RunDir, plan: &Plan, known: &Hashes, now: &Hashes) -> Result<()> {
    let project = &plan.project;
    let tampered: Hashes = read_optional_json(&dir.tampering_file())?.unwrap_or_default();
    let mut changed = known.clone();
    changed.retain(|name, hash| now.get(name) != Some(hash));
    changed.extend(hashes::changed(&project.dir, &tampered));
    if !changed.is_empty() {
        let problem =
            format!("{} changed since the run began; restore it, or start a new run", hashes::list(&changed));
        return Err(refusal(dir, problem));
    }
    let declared = plan.files.used_as(&[Use::Declared]);
    let mut added = now.clone();
    added.retain(|name, _| !known.contains_key(name) && declared.contains(&project.dir.join(name)));
    if !added.is_empty() {
        let problem = format!(
            "a task's `files` now match {}, which was added since the run began; remove it, or start a new run",
            hashes::list(&added)
        );
        return Err(refusal(dir, problem));
    }
    Ok(())
}
