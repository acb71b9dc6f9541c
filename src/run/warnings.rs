//! What a config allows, but its author probably did not mean.

use std::path::Path;

use super::Plan;
use super::exposure::exposed_files;
use super::hashes;
use super::imports::import_warnings;
use super::solver_warnings::agent_tasks;
use crate::agent::{SKILL_FILE, is_skills_folder, main_instruction_files};
use crate::config::{Pattern, Split};
use crate::env::Use;
use crate::input::{Problem, some_of};
use crate::workspace::Baseline;

/// A warning, with the row of `check` that it belongs to.
pub(super) struct ConfigWarning {
    pub topic: &'static str,
    pub problem: Problem,
}

/// What a careful user would want to hear about their config and baseline.
pub(super) fn config_warnings(plan: &Plan, baseline: &Baseline) -> Vec<ConfigWarning> {
    let special = baseline.special.iter().map(|path| {
        let what = format!("{path} is a FIFO, socket or device, and is left out of the snapshot");
        Problem::new(what, "remove it, or add it to exclude_paths")
    });
    let topics = [
        ("allowlist", allowlist(plan, baseline)),
        ("hidden paths", hidden_paths(plan)),
        ("agent tasks", agent_tasks(plan, baseline)),
        ("agent checks", Vec::from_iter(idle_agent_checks(plan))),
        ("held-out cases", held_out_cases(plan, baseline)),
        ("held-out cases", shared_groups(plan)),
        ("grader", graders(plan)),
        ("repeats", Vec::from_iter(single_preparation(plan))),
        ("held-out cases", exposed_files(plan, baseline)),
        ("imports", import_warnings(plan, baseline)),
        ("cluster", plan.executor.warnings(&plan.project)),
        ("baseline", special.chain(baseline.warnings()).collect()),
    ];
    let warnings = topics.into_iter().flat_map(|(topic, problems)| {
        problems.into_iter().map(move |problem| ConfigWarning { topic, problem })
    });
    warnings.collect()
}

fn has_file(baseline: &Baseline, file: &Path) -> bool {
    baseline.paths().any(|path| path == file)
}

fn allowlist(plan: &Plan, baseline: &Baseline) -> Vec<Problem> {
    let unmatched =
        plan.scope.patterns().filter(|pattern| !baseline.paths().any(|path| pattern.covers(path)));
    // A folder that agents search for skills is no typing mistake, but the place for a first skill.
    let awaits_skill = |entry: &str| {
        is_skills_folder(entry) && !baseline.rules.drops(&Path::new(entry).join("new").join(SKILL_FILE))
    };
    // Nor is one agent's instruction file beside another's, which is what `init` writes.
    let awaits_instructions = |entry: &str| {
        main_instruction_files().any(|file| file == Path::new(entry) && !baseline.rules.drops(&file))
            && main_instruction_files().any(|file| has_file(baseline, &file))
    };
    let unmatched = unmatched.filter(|it| !awaits_skill(it.text()) && !awaits_instructions(it.text()));
    let explain = |pattern: &Pattern| match pattern.text() {
        entry if baseline.rules.drops(Path::new(entry)) => Problem::new(
            format!("`{entry}` in allowed_write_paths is ignored or excluded, so edits to it are dropped"),
            "stop ignoring it, or `git add -f` it",
        ),
        entry => Problem::new(
            format!("`{entry}` in allowed_write_paths matches nothing in the baseline"),
            "correct it, unless the proposer is to create it",
        ),
    };
    unmatched.map(explain).collect()
}

fn idle_agent_checks(plan: &Plan) -> Option<Problem> {
    (!plan.project.config.agent_checks.is_empty() && plan.solvers().is_empty()).then(|| {
        Problem::new(
            "`agent_checks` run only on `agent` tasks, and there are none",
            "add some, or remove the key",
        )
    })
}

fn single_preparation(plan: &Plan) -> Option<Problem> {
    let has_preparation = plan.sets.tasks().any(|task| task.kind.preparation().is_some());
    (has_preparation && plan.project.config.repeats == Some(1)).then(|| {
        Problem::new(
            "with one repeat, a lucky run of `prepare_command` cannot be told from a better harness",
            "unless that command always learns the same, use more repeats; in an experiment, read the seed sd",
        )
    })
}

fn hidden_paths(plan: &Plan) -> Vec<Problem> {
    let project = &plan.project;
    let unmatched = project.config.hidden_paths.iter().filter(|entry| project.find_hidden(entry).is_empty());
    let explain = |entry| {
        Problem::new(
            format!("`{entry}` in hidden_paths matches nothing"),
            "correct it; it is relative to the project folder",
        )
    };
    unmatched.map(explain).collect()
}

/// What the graders may get wrong, as far as the cases alone show it.
fn graders(plan: &Plan) -> Vec<Problem> {
    let mut problems = Vec::new();
    for cases in plan.sets.sets().flat_map(|(_, set)| set.by_task()) {
        let task = &cases[0].task;
        let Some(grader) = task.kind.grader() else { continue };
        for problem in grader.warnings(&cases.iter().map(|case| &case.data).collect::<Vec<_>>()) {
            let problem = Problem { what: format!("the task `{}` {}", task.id, problem.what), ..problem };
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
    }
    problems
}

fn held_out_cases(plan: &Plan, baseline: &Baseline) -> Vec<Problem> {
    let mut problems = Vec::new();
    for file in
        plan.files.held_out().iter().filter_map(|file| file.strip_prefix(&plan.project.baseline_dir).ok())
    {
        let is_withheld = plan.files.withheld.contains(&plan.project.baseline_dir.join(file));
        if has_file(baseline, file)
            && !is_withheld
            && !plan.scope.patterns().any(|pattern| pattern.covers(file))
        {
            problems.push(Problem::new(
                format!(
                    "held-out tasks use {}, which is in the baseline, so the proposer can read it",
                    file.display()
                ),
                "add it to exclude_paths if it holds answers",
            ));
        }
    }
    let editable = plan
        .files
        .editable_cases
        .iter()
        .filter_map(|file| file.strip_prefix(&plan.project.baseline_dir).ok());
    let editable = some_of(editable.filter(|file| has_file(baseline, file)).map(Path::display), 5);
    if !editable.is_empty() {
        problems.push(Problem::new(
            format!(
                "{editable} seems to hold held-out cases of a suite, and the proposer may read and change it"
            ),
            "if it does, take it out of `allowed_write_paths`",
        ));
    }
    if plan.files.has_unfound_cases {
        problems.push(Problem::new(
            "a suite holds cases out, but no file was found to hold them, so proposers may be able to read them",
            "list the suite's files in the task's `files`",
        ));
    }
    let matched = plan.files.held_out_but_declared_for_search();
    if !matched.is_empty() {
        let names = matched.iter().map(|file| hashes::name(&plan.project.dir, file));
        problems.push(Problem::new(
            format!(
                "held-out tasks use {}, which a search task's `files` match too, so candidates can read it during the search",
                some_of(names, 5)
            ),
            "narrow those `files` if it holds answers",
        ));
    }
    for (split, set) in plan.sets.sets().filter(|(split, _)| *split != Split::Search) {
        if let shared @ 1.. = set.shared_questions(&plan.sets.search) {
            problems.push(Problem::new(
                format!(
                    "{shared} of the {} {} cases have an input that is also a search case's",
                    set.cases.len(),
                    split.name()
                ),
                "remove them, or a memorized answer will count as a gain",
            ));
        }
    }
    problems
}

/// Groups with tasks in two sets. A split never parts a group, but separate task files can.
fn shared_groups(plan: &Plan) -> Vec<Problem> {
    let sets: Vec<_> = plan.sets.sets().collect();
    let mut problems = Vec::new();
    for (at, (later, held_out)) in sets.iter().enumerate() {
        for (earlier, set) in &sets[..at] {
            let shared = held_out.shared_groups(set);
            if shared.is_empty() {
                continue;
            }
            problems.push(Problem::new(
                format!(
                    "the {} tasks and the {} tasks share a `group`: {}",
                    earlier.name(),
                    later.name(),
                    some_of(shared.iter().map(|group| format!("`{group}`")), 5)
                ),
                "keep each group in one file, or what was fitted to a related task will count as a gain",
            ));
        }
    }
    problems
}

/// The files in the write scope that produce a score, each with a task that runs it.
pub(super) fn editable_scorers(plan: &Plan, baseline: &Baseline) -> Vec<(String, String)> {
    let mut found = Vec::new();
    // Where the cases come from a table, the command is the harness under study, and a grader gives the score.
    for task in plan.sets.tasks().filter(|task| task.inputs_for(&[Use::Cases]).next().is_none()) {
        for command in task.inputs_for(&[Use::Scorer]).filter_map(|input| input.command()) {
            let words = command.split(|c: char| c.is_whitespace() || "\"';|&<>()=".contains(c));
            // The program, or the script given to an interpreter. Later words are more likely what is being checked.
            for pattern in
                words.filter(|word| !word.is_empty()).take(2).filter_map(|word| Pattern::parse(word).ok())
            {
                let path = Path::new(pattern.text());
                let is_code = path
                    .extension()
                    .is_none_or(|ending| !["md", "txt", "json"].iter().any(|text| ending == *text));
                if is_code && plan.scope.allows(path) && has_file(baseline, path) {
                    found.push((pattern.text().to_owned(), task.id.clone()));
                }
            }
        }
    }
    found.sort();
    found.dedup_by(|a, b| a.0 == b.0);
    found
}
