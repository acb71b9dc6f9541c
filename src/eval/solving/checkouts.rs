//! Builds the two trees of an `agent` trial, the solver's and the check's, and runs the check.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::solver::Solver;
use super::{Assignments, Workshop};
use crate::config::{AgentTask, CheckSource, Task};
use crate::eval::{Attempt, Site};
use crate::process::{Confinement, Finished, Job};
use crate::workspace::{Baseline, Lease, Purpose, Rules, Scope, TreeId};

/// What a run needs for its `agent` tasks.
pub struct Checkouts<'a> {
    pub(super) assignments: &'a Assignments,
    pub(super) workshop: Workshop<'a>,
    scope: &'a Scope,
    /// The baseline's files. Without a write scope, they and the candidate's are the harness.
    baseline_files: HashSet<PathBuf>,

    /// A snapshot of each `check_dir`.
    check_dirs: HashMap<PathBuf, TreeId>,
}

impl<'a> Checkouts<'a> {
    /// `None` for a project without `agent` tasks. `store` is the run's snapshot store.
    pub fn open(
        site: &Site<'a>,
        assignments: &'a Assignments,
        scope: &'a Scope,
        store: &Path,
    ) -> Result<Option<Self>> {
        if assignments.count() == 0 {
            return Ok(None);
        }
        let project = site.project;

        let walls = site.walls.as_ref().map(|_| Confinement {
            hidden: [&assignments.private[..], std::slice::from_ref(&project.baseline_dir)].concat(),
            writable: project.writable_paths(),
            ..Confinement::default()
        });
        let workshop = Workshop::open(
            site.yard,
            (&project.dir, &project.config),
            &assignments.object_dirs(store)?,
            &assignments.places,
            // What is left out of the harness's snapshots may well be what a solver has to write.
            site.rules.without_exclusions()?.into(),
            walls,
        )?;
        let mut check_dirs = HashMap::new();
        for task in project.tasks().filter_map(Task::agent) {
            if let CheckSource::Folder(folder) = &task.check_source
                && !check_dirs.contains_key(folder)
            {
                let (tree, _) = Baseline::scan(folder, Rules::default())?.snapshot(&workshop.objects)?;
                check_dirs.insert(folder.clone(), tree);
            }
        }
        let baseline_files =
            site.objects.paths(site.baseline)?.iter().map(|path| path.as_path().to_owned()).collect();
        Ok(Some(Self { assignments, workshop, scope, baseline_files, check_dirs }))
    }

    /// What the solver starts from: the task's commit, with the harness files exactly as `candidate` has them.
    pub(super) fn start(&self, task: &Task, spec: &AgentTask, candidate: TreeId) -> Result<TreeId> {
        let (objects, assignment) = (&self.workshop.objects, self.assignments.get(task));
        let folder = &self.assignments.folders[assignment.history];
        // Hiding the repository itself keeps it from proposers, and takes nothing from the solver.
        let inside = self.assignments.private.iter().filter(|path| *path != folder);
        let private: Vec<&Path> = inside.filter_map(|path| path.strip_prefix(folder).ok()).collect();
        let commit = objects.with_submodules(assignment.start)?;
        let commit = objects.without(commit, |path| private.iter().any(|own| path.starts_with(own)))?;
        let listed = if self.scope.allows_all() { objects.paths(candidate)? } else { Vec::new() };
        let listed: HashSet<&Path> = listed.iter().map(|path| path.as_path()).collect();
        let is_harness = |path: &Path| match self.scope.allows_all() {
            true => listed.contains(path) || self.baseline_files.contains(path),
            false => self.scope.allows(path),
        };
        objects.overlay(commit, candidate, |path| is_harness(path) && !spec.restores(path))
    }

    /// A slot for the solver or for the check. They never share one, so no cache carries the tests to a
    /// solver, or a solver's changes to the tools into a check.
    pub(super) fn lease(
        &self,
        site: &Site,
        task: &Task,
        spec: &AgentTask,
        role: fn(usize) -> Purpose,
    ) -> Result<Lease<'a>> {
        let history = self.assignments.get(task).history;
        self.workshop.lease(role(history), || {
            match self.assignments.folders[history] == site.project.baseline_dir {
                true => Ok(site.baseline),
                false => self.start(task, spec, site.baseline),
            }
        })
    }

    /// The project's files that the solver is made of.
    pub(super) fn solver_files(&self, site: &Site, task: &Task) -> Vec<PathBuf> {
        let files: Vec<PathBuf> = match self.assignments.solver(task) {
            Solver::Command { command, .. } => {
                site.project.files_used_by(Some(command)).into_iter().collect()
            }
            agent => agent.find_program().into_iter().flatten().collect(),
        };
        files
            .into_iter()
            .filter(|file| !self.assignments.private.iter().any(|own| file.starts_with(own)))
            .collect()
    }

    /// Restores `check_files` in `work`, and runs the check. `dress` adds the trial's variables.
    pub(super) fn check(
        &self,
        site: &Site,
        (task, spec): (&Task, &AgentTask),
        work: TreeId,
        dress: &dyn Fn(Job) -> Job,
    ) -> Result<Finished> {
        let (objects, assignment) = (&self.workshop.objects, self.assignments.get(task));
        let tests = match &spec.check_source {
            CheckSource::Folder(folder) => {
                let hidden = self.check_dirs[folder];
                let listed: HashSet<PathBuf> =
                    objects.paths(hidden)?.iter().map(|path| path.as_path().to_owned()).collect();
                objects.overlay(objects.with_submodules(assignment.start)?, hidden, |path| {
                    listed.contains(path)
                })?
            }
            _ => objects.with_submodules(assignment.reference.unwrap_or(assignment.start))?,
        };
        let tree = objects.overlay(work, tests, |path| spec.restores(path))?;
        let needed: Vec<PathBuf> = site.project.files_used_by(Some(&spec.check)).into_iter().collect();
        let mut slot = self.lease(site, task, spec, Purpose::Check)?;
        site.with_retries(&format!("the check of `{}`", task.id), || {
            let job = Job::shell(&spec.check, &self.workshop.check_out(&mut slot, tree, tree)?, task.timeout);
            let finished = dress(self.workshop.prepare(job, &slot, &needed)).run()?;
            if !finished.succeeded() {
                slot.ensure_room()?;
            }
            Ok(Attempt::of(finished))
        })
    }

    /// Whether an `agent` task's check passes under the baseline's harness files before any work is done.
    pub fn passes_untouched(&self, site: &Site, task: &Task) -> Result<bool> {
        let Some(spec) = task.agent() else { return Ok(false) };
        let start = self.start(task, spec, site.baseline)?;
        Ok(self
            .check(site, (task, spec), start, &|job| job.env("METAHARNESS_TASK_ID", &task.id))?
            .succeeded())
    }
}
