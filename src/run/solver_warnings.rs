//! What keeps the solvers of a project's `agent` tasks from measuring its harness files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Plan;
use crate::agent::{Agent, HarnessFiles, Loaded, changed_solver_keys, instruction_place};
use crate::config::{Mode, Pattern};
use crate::input::{Problem, sha256, some_of};
use crate::workspace::Baseline;

pub(super) fn agent_tasks(plan: &Plan, baseline: &Baseline) -> Vec<Problem> {
    let solvers = plan.solvers();
    if solvers.is_empty() {
        return Vec::new();
    }
    let harness = StudiedHarness::of(plan, baseline);
    let mut problems = harness.unread();
    for solver in solvers {
        problems.extend(harness.outside_scope(solver));
        problems.extend(harness.replacement(solver));
    }
    let config = &plan.project.config;
    if config.setup_command.is_some() && !config.cache_paths.is_empty() {
        problems.push(Problem::new(
            "`setup_command` runs on today's files, and what it leaves in `cache_paths` reaches every solver",
            "let it install dependencies only: a copy or build of the project would hold the solutions",
        ));
    }
    distinct(problems)
}

/// What a proposer must know of the solvers, so that it does not spend its rounds on a file that none reads.
pub(super) fn notes_for_proposer(plan: &Plan, baseline: &Baseline) -> Vec<String> {
    if plan.solvers().is_empty() {
        return Vec::new();
    }
    StudiedHarness::of(plan, baseline).unread().into_iter().map(|problem| problem.what).collect()
}

/// The SHA-256 of each of the user's own instruction files that the solvers load.
pub(super) fn personal_instructions(plan: &Plan) -> BTreeMap<PathBuf, String> {
    let files = plan.solvers().into_iter().flat_map(Agent::personal_files);
    let hash = |file: &Path| {
        File::open(file).and_then(sha256).unwrap_or_else(|error| format!("unreadable: {error}"))
    };
    files.map(|file| (file.to_string_lossy().into_owned().into(), hash(&file))).collect()
}

/// The warning for a resume whose solvers load other personal instructions than were `recorded`.
pub(super) fn changed_personal_instructions(
    plan: &Plan,
    recorded: &BTreeMap<PathBuf, String>,
) -> Option<String> {
    let now = personal_instructions(plan);
    let changed = now.iter().filter(|(file, hash)| recorded.get(*file) != Some(hash)).map(|(file, _)| file);
    let gone = recorded.keys().filter(|file| !now.contains_key(*file));
    let names: Vec<_> = changed.chain(gone).map(|file| file.display()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "the solver's personal instructions have changed since the run began ({}), so new trials may not be \
             comparable with the earlier ones; set them back, or start a new run",
            some_of(names, 3)
        )
    })
}

/// The warning for a resume whose solvers have other options than in the `stored` config. It is no refusal, since
/// some of these options are the remedy for what has stopped the run.
pub(super) fn changed_solver_options(plan: &Plan, stored: &Value) -> Option<String> {
    let mut keys = BTreeSet::new();
    for solver in plan.solvers() {
        keys.extend(changed_solver_keys(&plan.project, solver.name(), stored));
    }
    (!keys.is_empty()).then(|| {
        format!(
            "the solver's options have changed ({}), so new trials may not be comparable with the earlier ones; \
             if they change its model or what it may do, start a new run",
            some_of(&keys, 5)
        )
    })
}

/// Solvers that differ only in their model have the same problems.
fn distinct(mut problems: Vec<Problem>) -> Vec<Problem> {
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert(problem.what.clone()));
    problems
}

/// The baseline's files, and which of them a run changes or leaves out.
pub(super) struct StudiedHarness<'a> {
    plan: &'a Plan,
    pub files: HarnessFiles<'a>,
    studied: Vec<&'a Path>,
}

impl<'a> StudiedHarness<'a> {
    pub fn of(plan: &'a Plan, baseline: &'a Baseline) -> Self {
        let files = HarnessFiles { root: &plan.project.baseline_dir, paths: baseline.paths().collect() };
        let studied = match &plan.project.mode {
            mode @ (Mode::Ablate { .. } | Mode::Prune(_)) => {
                let patterns = Pattern::list(mode.studied_files());
                baseline.paths().filter(|path| patterns.iter().any(|file| file.covers(path))).collect()
            }
            _ => baseline.paths().filter(|path| plan.scope.allows(path)).collect(),
        };
        Self { plan, files, studied }
    }

    /// The instructions under study that a solver does not load, or loads only in part.
    fn unread(&self) -> Vec<Problem> {
        distinct(self.plan.solvers().into_iter().flat_map(|solver| self.unread_by(solver)).collect())
    }

    pub fn unread_by(&self, solver: &dyn Agent) -> Vec<Problem> {
        let Some(loaded) = solver.loads(&self.files) else { return Vec::new() };
        let instructions = self.studied.iter().filter_map(|path| Some((path, instruction_place(path)?)));
        let mut unread: BTreeSet<&Path> = instructions
            .filter(|(path, _)| !loaded.covers(&self.files, path))
            .map(|(_, place)| place)
            .collect();
        unread.extend(self.to_be_created().filter(|path| instruction_place(path).is_some()).filter(|path| {
            let mut files = self.files.clone();
            files.paths.insert(path);
            solver.loads(&files).is_some_and(|loaded| !loaded.covers(&files, path))
        }));
        unread.extend(self.unreached_documents(&loaded));
        let mut problems = solver.caveats(&self.files, &self.studied);
        if !unread.is_empty() {
            problems.push(explain_unread(solver, &loaded, &unread));
        }
        problems
    }

    /// The documents under study, if none of the files is an instruction file and nothing leads the solver to any.
    fn unreached_documents(&self, loaded: &Loaded) -> Vec<&'a Path> {
        let studied: Vec<&Path> = self.studied.iter().copied().chain(self.to_be_created()).collect();
        let is_loaded = |path: &Path| loaded.covers(&self.files, path);
        if studied.iter().any(|path| instruction_place(path).is_some() || is_loaded(path)) {
            return Vec::new();
        }
        let cases = self.plan.sets.sets().flat_map(|(_, set)| &set.cases);
        let prompts = cases
            .filter(|case| case.task.kind.solver().is_some())
            .filter_map(|case| case.task.kind.question(&case.data));
        let instructions = self.files.paths.iter().filter(|path| is_loaded(path));
        let told: Vec<String> =
            instructions.filter_map(|path| self.files.text(path)).chain(prompts).collect();
        match studied.iter().any(|path| told.iter().any(|text| mentions(text, path))) {
            true => Vec::new(),
            false => studied.into_iter().filter(|path| is_document(path)).collect(),
        }
    }

    /// The files that the write scope names, and the baseline lacks.
    fn to_be_created(&self) -> impl Iterator<Item = &'a Path> {
        let named =
            self.plan.scope.patterns().map(Pattern::text).filter(|text| !text.contains(['*', '?', '[', '{']));
        named.map(Path::new).filter(|path| self.plan.project.mode.has_search() && !self.files.has(path))
    }

    fn outside_scope(&self, solver: &dyn Agent) -> Vec<Problem> {
        let chosen = solver.loads(&self.files).into_iter().flat_map(|loaded| loaded.chosen);
        let explain = |file| {
            Problem::new(
                format!(
                    "the solver reads {file}, which is outside the write scope, so it gets each old commit's version or none"
                ),
                "add it to `allowed_write_paths`",
            )
        };
        chosen.filter(|file| !self.plan.scope.allows(Path::new(file))).map(explain).collect()
    }

    /// For an ablation: the file that the solver falls back on once those under study are gone.
    fn replacement(&self, solver: &dyn Agent) -> Option<Problem> {
        let with = solver.loads(&self.files).filter(|_| self.plan.project.mode.is_ablation())?;
        let mut rest = self.files.clone();
        for path in &self.studied {
            rest.paths.remove(path);
        }
        let file = solver.loads(&rest)?.chosen.into_iter().find(|file| !with.chosen.contains(file))?;
        Some(Problem::new(
            format!("without those files, the solver {} loads {file} in their place", solver.name()),
            format!("name {file} too, unless you mean to compare the two"),
        ))
    }
}

/// Whether `text` has the name of the file, or that of its folder.
fn mentions(text: &str, path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).map(|name| format!("{}/", name.display()));
    path.file_name().is_some_and(|name| text.contains(&*name.to_string_lossy()))
        || folder.is_some_and(|folder| text.contains(&folder))
}

/// Whether the file is one to be read, unlike a script or a setting, which may work unseen.
fn is_document(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    [".md", ".mdc", "rules", "prompt.txt", "instructions.txt"].iter().any(|ending| name.ends_with(ending))
}

fn explain_unread(solver: &dyn Agent, loaded: &Loaded, unread: &BTreeSet<&Path>) -> Problem {
    let usual = solver.instruction_files().first().copied();
    let main = loaded.chosen.first().map(String::as_str).or(usual).unwrap_or("another file");
    let what = format!(
        "the solver {} takes its instructions from {main} and does not load {}, which can change no score unless the model opens it by itself",
        solver.name(),
        some_of(unread.iter().map(|path| path.display()), 5)
    );
    let importable = unread
        .iter()
        .find(|path| loaded.follows_imports && path.extension().is_some_and(|ending| ending == "md"));
    let fix = match importable {
        Some(file) => {
            format!("move the text to {main}, or import it there with the line `@{}`", file.display())
        }
        None => format!("move the text to {main}, or choose a solver that loads it"),
    };
    Problem::new(what, fix)
}
