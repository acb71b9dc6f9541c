//! What is hashed, hidden and shipped, worked out from the inputs that the tasks declare.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::inferred::{Inferred, Known};
use super::references::is_script;
use super::withheld::{SuiteFiles, suite_files};
use super::{InputFiles, TaskSet, TaskSets};
use crate::config::{Pattern, Project, Split, resolve};
use crate::env::{Input, RepositoryPaths, Role, SandboxPolicy, Use};
use crate::workspace::{Scope, enclosing_repository};

type Files = BTreeSet<PathBuf>;

/// The uses of the files that take part in producing a score.
const SCORING: [Use; 3] = [Use::Scorer, Use::Grader, Use::Declared];
const ANSWERS: [Use; 2] = [Use::Cases, Use::HiddenTests];

/// The files of a project that its tasks depend on.
pub struct ProjectFiles {
    /// The distinct inputs of each task set.
    inputs: BTreeMap<Split, Vec<Arc<InputFiles>>>,
    /// The task files, data sets and hidden tests: all that holds expected answers.
    pub answers: Files,
    /// What `validate_command` names.
    validate: Files,
    /// What `setup_command` names.
    pub setup: Option<InputFiles>,
    /// What becomes of the further files that scripts mention.
    pub inferred: Inferred,
    /// What holds a suite's held-out cases and is kept from proposers, although a snapshot may have it.
    pub withheld: Files,
    /// The same that proposers do get, since they may edit it.
    pub editable_cases: Files,
    /// Whether no file was found to hold them.
    pub has_unfound_cases: bool,
    /// What task types hide from proposers beside their inputs.
    other_hidden: Files,
}

fn distinct_inputs(set: &TaskSet) -> Vec<Arc<InputFiles>> {
    let mut seen = HashSet::new();
    set.tasks()
        .flat_map(|task| &task.inputs)
        .filter(|found| seen.insert(Arc::as_ptr(found)))
        .cloned()
        .collect()
}

/// Whether an entry of the write scope names `file`. An entry for the whole baseline names nothing in particular.
fn is_in_harness<'a>(file: &Path, project: &Project, scope: impl IntoIterator<Item = &'a Pattern>) -> bool {
    let path = file.strip_prefix(&project.baseline_dir);
    path.is_ok_and(|path| scope.into_iter().any(|pattern| !pattern.text().is_empty() && pattern.covers(path)))
}

impl ProjectFiles {
    /// `proposer` is what the proposer's command names.
    pub fn of(project: &Project, sets: &TaskSets, proposer: &Files) -> anyhow::Result<Self> {
        let named_by = |command: &Option<String>| {
            command.as_ref().map(|command| InputFiles::find(Input::command(command, Use::Scorer), project))
        };
        let mut files = Self {
            inputs: sets.sets().map(|(split, set)| (split, distinct_inputs(set))).collect(),
            answers: Files::new(),
            validate: named_by(&project.config.validate_command).map(|found| found.files).unwrap_or_default(),
            setup: named_by(&project.config.setup_command),
            inferred: Inferred::default(),
            withheld: Files::new(),
            has_unfound_cases: false,
            other_hidden: sets.tasks().flat_map(|task| task.kind.hidden_from_proposers()).collect(),
            editable_cases: Files::new(),
        };
        let task_files =
            [Split::Search, Split::Selection, Split::Test].map(|split| project.tasks_file(split));
        files.answers = files.used_as(&ANSWERS);
        files.answers.extend(task_files.iter().flatten().map(|file| resolve(file)));

        let mut named: Files = files.inputs().flat_map(|found| &found.files).cloned().collect();
        named.extend(files.answers.iter().cloned().chain(files.gate_files()));
        let held_out = files.has_secrets().then(|| files.held_out_originals(project));
        let known = Known { files: &named, answers: &files.answers, held_out: held_out.as_ref(), proposer };
        files.inferred = Inferred::of(project, sets, &known);
        if sets.tasks().any(|task| task.kind.lists_cases()) {
            files.withhold(project, suite_files(project, sets)?, proposer)?;
        }
        Ok(files)
    }

    fn withhold(&mut self, project: &Project, found: SuiteFiles, proposer: &Files) -> anyhow::Result<()> {
        let scope = Scope::new(&project.config.allowed_write_paths).map_err(|why| project.invalid(why))?;
        let is_editable =
            |file: &PathBuf| file.strip_prefix(&project.baseline_dir).is_ok_and(|path| scope.allows(path));
        // A proposer's own program may well quote a case, but a data file that its command names must not get through.
        let is_program = |file: &PathBuf| match file.extension() {
            Some(_) => is_script(file),
            None => file.metadata().is_ok_and(|stat| stat.mode() & 0o100 != 0),
        };
        let proposers = proposer.iter().filter(|file| !found.with_cases.contains(*file) || is_program(file));
        let needed: Files = self.gate_files().chain(proposers.cloned()).collect();
        self.withheld = &(&found.named | &found.with_cases) - &needed;
        self.withheld.retain(|file| !is_editable(file));
        self.has_unfound_cases = found.is_unfound;
        // The snapshot of the baseline was taken before the cases were known, and so before they were split.
        self.withheld.extend(self.left_out_of_snapshots(project, &scope));
        self.editable_cases = found.with_cases.into_iter().filter(is_editable).collect();
        self.editable_cases.retain(|file| !self.withheld.contains(file));
        Ok(())
    }

    /// Whether any task is held out or has a data set.
    fn has_secrets(&self) -> bool {
        self.inputs.len() > 1 || !self.used_as(&[Use::Cases]).is_empty() || !self.hidden_folders().is_empty()
    }

    /// The folders that are hidden as a whole, so that not even the names of their files show.
    fn hidden_folders(&self) -> Files {
        self.inputs().filter_map(InputFiles::hidden_folder).cloned().collect()
    }

    /// `paths` with the hidden folders, which stand for all that is in them.
    fn with_hidden_folders(&self, mut paths: Files) -> Files {
        let folders = self.hidden_folders();
        paths.retain(|path| !path.ancestors().any(|folder| folders.contains(folder)));
        &paths | &folders
    }

    /// The files of which a proposer must not find a copy.
    fn held_out_originals(&self, project: &Project) -> Files {
        let mut files = &self.held_out() | &self.select(&ANSWERS, |split| split != Split::Search);
        let splits =
            [Split::Selection, Split::Test].into_iter().chain(project.config.split.map(|_| Split::Search));
        files.extend(splits.filter_map(|split| project.tasks_file(split)).map(|file| resolve(&file)));
        files
    }

    /// Every input of every task.
    pub fn inputs(&self) -> impl Iterator<Item = &InputFiles> {
        self.inputs.values().flatten().map(|found| &**found)
    }

    /// The files with one of these uses, in the sets that `is_wanted` picks.
    fn select(&self, uses: &[Use], is_wanted: impl Fn(Split) -> bool) -> Files {
        let inputs =
            self.inputs.iter().filter(|(split, _)| is_wanted(**split)).flat_map(|(_, inputs)| inputs);
        inputs
            .filter(|found| uses.contains(&found.input.used_as))
            .flat_map(|found| &found.files)
            .cloned()
            .collect()
    }

    /// The files with one of these uses, in any set.
    pub fn used_as(&self, uses: &[Use]) -> Files {
        self.select(uses, |_| true)
    }

    /// What the commands of search tasks name. Their `files` are not counted, since a broad glob there must not
    /// undo the hiding of a held-out task's files.
    fn searched(&self) -> Files {
        self.select(&[Use::Scorer, Use::Grader], |split| split == Split::Search)
    }

    /// The files of held-out tasks that a search task's harness may read only because of its own entries in `files`.
    pub fn held_out_but_declared_for_search(&self) -> Files {
        let is_shared = |found: &Arc<InputFiles>| {
            let others = self.inputs.iter().filter(|(split, _)| **split != Split::Search);
            others.flat_map(|(_, inputs)| inputs).any(|other| other.input == found.input)
        };
        let declared =
            self.inputs[&Split::Search].iter().filter(|found| found.input.used_as == Use::Declared);
        let (shared, own): (Vec<_>, Vec<_>) = declared.partition(|found| is_shared(found));
        let files_of = |inputs: Vec<&Arc<InputFiles>>| -> Files {
            inputs.into_iter().flat_map(|found| &found.files).cloned().collect()
        };
        let readable_anyway = &(&files_of(shared) | &self.searched()) | &self.answers;
        &(&files_of(own) & &self.held_out()) - &readable_anyway
    }

    /// What held-out tasks name in `files`.
    fn declared_held_out(&self) -> Files {
        self.select(&[Use::Declared], |split| split != Split::Search)
    }

    /// The files of held-out tasks that a proposer must not see: all but the scripts that search tasks run too.
    pub fn held_out(&self) -> Files {
        let searched = self.searched();
        let mut files = self.select(&SCORING, |split| split != Split::Search);
        files.retain(|file| !searched.contains(file) || !is_script(file));
        files.extend(self.declared_held_out());
        files
    }

    /// Every file on which a score depends, but the config. A run stores their hashes.
    pub fn guarded(&self, project: &Project) -> Files {
        let mut files = self.hashed(project);
        files.extend(self.inferred.hashed.iter().cloned());
        // A link may be pointed at another file.
        let named = self.inputs().flat_map(|found| &found.named);
        let links: Vec<_> =
            named.filter(|path| path.is_symlink() && files.contains(&resolve(path))).collect();
        files.extend(links.into_iter().cloned());
        files
    }

    /// Those of them that only a script's text points to.
    pub fn hashed_by_inference(&self, project: &Project) -> Files {
        &self.inferred.hashed - &self.hashed(project)
    }

    /// Those of them whose change is only warned of, since a sound project may change them too.
    pub fn changeable(&self, project: &Project, has_sandbox: bool) -> Files {
        let Inferred { volatile, outputs, unopened, .. } = &self.inferred;
        let writable = outputs.union(unopened).filter(|_| !has_sandbox);
        &volatile.iter().chain(writable).cloned().collect() - &self.hashed(project)
    }

    /// Those of them that the tasks' inputs name. An experiment's fingerprint has these, so the rule must not change.
    pub fn hashed(&self, project: &Project) -> Files {
        let harness = Pattern::list(project.config.allowed_write_paths.iter().map(|entry| &entry.path));
        let mut files = Files::new();
        for found in self.inputs().filter(|found| found.input.used_as == Use::Solver) {
            files.extend(
                found.named.iter().map(|path| resolve(path)).filter(|file| found.files.contains(file)),
            );
            // A script also mentions the logs that it writes, and the harness's files that it reads in its workspace.
            let is_code = |file: &&PathBuf| is_script(file) && !is_in_harness(file, project, &harness);
            files.extend(found.files.iter().filter(is_code).cloned());
        }
        self.hashed_with(project, files)
    }

    /// The same without the files that only solvers are made of.
    pub fn hashed_without_solvers(&self, project: &Project) -> Files {
        self.hashed_with(project, Files::new())
    }

    fn hashed_with(&self, project: &Project, mut files: Files) -> Files {
        files.extend(self.used_as(&SCORING));
        files.extend(self.answers.iter().chain(&self.validate).cloned());
        let outputs = project.writable_paths();
        files.retain(|file| {
            *file != project.config_file && !outputs.iter().any(|folder| file.starts_with(folder))
        });
        files
    }

    /// The files on which only the test tasks' scores depend.
    pub fn test_only(&self, project: &Project) -> Files {
        let uses = [Use::Scorer, Use::Grader, Use::Declared, Use::Solver, Use::Cases];
        let mut files = self.select(&uses, |split| split == Split::Test);
        files.extend(project.tasks_file(Split::Test).map(|file| resolve(&file)));
        &(&files | &self.inferred.test_only) - &self.select(&uses, |split| split != Split::Test)
    }

    /// The files that no snapshot may hold, since proposers read those.
    pub fn left_out_of_snapshots(&self, project: &Project, scope: &Scope) -> Files {
        let mut files = &self.held_out() - &self.searched();
        files.extend(self.declared_held_out());
        // A held-out scorer may also name the harness's own files, and those must stay.
        files.retain(|file| !is_in_harness(file, project, scope.patterns()));
        files.extend(self.answers.iter().cloned());
        self.with_hidden_folders(files)
    }

    /// The repositories that the tasks work on, and what must be kept out of their commits.
    pub fn repositories(&self, project: &Project, sets: &TaskSets) -> RepositoryPaths {
        let own = [project.config_file.clone(), project.runs_dir.clone()];
        let private = self.answers.iter().cloned().chain(project.hidden_paths()).chain(own).collect();
        RepositoryPaths::new(sets.tasks().filter_map(|task| task.kind.repository()), private)
    }

    /// What proposers, harnesses and graders may read of the project. `proposer` is what its command names.
    pub fn policy(&self, project: &Project, proposer: &Files) -> SandboxPolicy {
        let mut policy = SandboxPolicy::default();
        policy.lent.clone_from(&self.inferred.lent);
        policy.show_project(Role::Grader, project, Vec::new());
        policy.show_project(Role::Proposer, project, self.hidden_from_proposer(project, proposer));
        for (&split, inferred) in &self.inferred.hidden_from_harness {
            let hidden = self.hidden_but(project, &self.for_harness(split), inferred);
            policy.show_project(Role::Harness(split), project, hidden);
        }
        policy
    }

    /// The files and folders that the sandbox hides from proposers, beside the runs folder.
    pub fn hidden_from_proposer(&self, project: &Project, proposer: &Files) -> Vec<PathBuf> {
        let also = &self.inferred.hidden_from_proposer | &(&self.withheld - &self.answers);
        let mut hidden = self.hidden_but(project, &self.for_proposer(project, proposer), &also);
        hidden.extend(self.other_hidden.iter().cloned());
        hidden
    }

    /// All that is kept from a program which needs the files `needed`, and the paths `also`.
    fn hidden_but(&self, project: &Project, needed: &Files, also: &Files) -> Vec<PathBuf> {
        let mut always = project.hidden_paths();
        let has_secrets = !always.is_empty() || self.has_secrets();
        always.extend(project.private_paths());
        // The repository's history holds the same secrets as its files.
        if has_secrets {
            always.extend(enclosing_repository(&project.dir).map(|git| git.commondir().to_owned()));
        }
        let guarded = &(&self.answers | &self.used_as(&SCORING)) - needed;
        self.with_hidden_folders(&guarded | also).into_iter().chain(always).collect()
    }

    fn gate_files(&self) -> impl Iterator<Item = PathBuf> {
        self.validate.iter().chain(self.setup.iter().flat_map(|found| &found.files)).cloned()
    }

    fn for_proposer(&self, project: &Project, own: &Files) -> Files {
        let mut files = &self.select(&SCORING, |split| split == Split::Search) | own;
        files.extend(self.gate_files());
        let mut files = &(&files - &self.held_out()) - &self.answers;
        // Without a split, the task file holds only search tasks.
        if project.config.split.is_none() {
            files.extend(project.dir.join(&project.config.tasks_file).canonicalize());
        }
        files
    }

    fn for_harness(&self, split: Split) -> Files {
        let select = |used_as: Use| self.select(&[used_as], |other| other == split);
        let mut files = select(Use::Scorer);
        files.extend(self.gate_files());
        // A scorer that runs beside the candidate may need the answers, but a data set's harness never does.
        if !select(Use::Cases).is_empty() {
            files = &files - &self.answers;
        }
        // A broad glob in `files` must not show the candidate what would otherwise be hidden from it.
        &files | &(&(&select(Use::Declared) - &self.answers) - &self.used_as(&[Use::Grader]))
    }
}
