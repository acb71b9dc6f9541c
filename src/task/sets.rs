//! Reads a project's task files into its search, selection and test sets.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::{Case, Listings, Loader, Task, TaskSet, load_task};
use crate::config::{Mode, Project, Split, SplitShares};
use crate::env::{InputSource, Use};
use crate::input::{JsonPlace, invalid, read_json_records};
use crate::stats::child_seed;

/// A project's tasks, by what they are used for.
pub struct TaskSets {
    pub search: TaskSet,
    pub selection: Option<TaskSet>,
    pub test: Option<TaskSet>,
}

impl TaskSets {
    /// Reads the tasks, and arranges them for the project's mode. The config gets the split that was chosen, and a
    /// cell's config gets its seed. While a task has yet to list its cases, the sets stay as their files have them.
    pub fn load(project: &mut Project, listings: &Listings) -> Result<Self> {
        let mut sets = Self::read(project, listings)?;
        if sets.has_unlisted() {
            seed_cell(project);
            return Ok(sets);
        }
        let config = &mut project.config;
        if config.auto_split && config.split.is_none() && sets.test.is_none() {
            config.split = sets.search.halves(config.seed);
        }
        if let Some(shares) = config.split {
            sets.split(shares, config.seed).map_err(|problem| project.invalid(problem))?;
        }
        // Samples and splits are drawn by now, so all trials of an experiment share them.
        seed_cell(project);
        sets.arrange_for_mode(project);
        Ok(sets)
    }

    fn read(project: &Project, listings: &Listings) -> Result<Self> {
        let mut loader = Loader::new(project)?;
        let seed = project.config.seed;
        let search = match project.overrides.adhoc.task() {
            Some(task) => vec![load_task(task, &JsonPlace::default(), "--eval", &mut loader)?],
            None => {
                let file = project.dir.join(&project.config.tasks_file);
                if !file.exists() {
                    return Err(no_tasks(project));
                }
                read_file(&file, &mut loader)?
            }
        };
        let search = TaskSet::new(search, seed, listings)?;
        let mut held_out = |split| {
            let file = project.tasks_file(split);
            file.map(|file| TaskSet::new(read_file(&file, &mut loader)?, seed, listings)).transpose()
        };
        Ok(Self { search, selection: held_out(Split::Selection)?, test: held_out(Split::Test)? })
    }

    fn split(&mut self, shares: SplitShares, seed: u64) -> Result<(), String> {
        let fix = match self.search.count_groups() {
            Some(_) => "a `group` stays on one side, so add tasks of other groups",
            None => "add cases or raise its share",
        };
        let part = |set: TaskSet, share: f64, name: &str| {
            if share > 0.0 && set.tasks().all(|task| task.weight == 0.0) {
                return Err(format!("`split` leaves no {name} case; {fix}"));
            }
            Ok((share > 0.0).then_some(set))
        };
        let [search, selection, test] = self.search.split(shares, seed);
        self.selection = self.selection.take().or(part(selection, shares.selection, "selection")?);
        self.test = self.test.take().or(part(test, shares.test, "test")?);
        self.search =
            part(search, shares.search, "search")?.ok_or("`split.search` is 0; give the search a share")?;
        Ok(())
    }

    fn arrange_for_mode(&mut self, project: &mut Project) {
        let has_verdict = project.mode.has_verdict();
        match &mut project.mode {
            Mode::Optimize | Mode::Refine(_) | Mode::Verify { .. } | Mode::Prune(_) => {}
            Mode::Ablate { .. } => {
                for held_out in [self.selection.take(), self.test.take()].into_iter().flatten() {
                    self.search.absorb(held_out);
                }
            }
            Mode::Cell(cell) => {
                if has_verdict {
                    return;
                }
                // The answers of the sets that are dropped here must stay hidden.
                cell.private.extend(self.tasks().flat_map(|task| task.files_for(&[Use::Cases])).cloned());
                let inputs = self.tasks().flat_map(|task| &task.inputs);
                cell.private.extend(inputs.filter_map(|found| found.hidden_folder()).cloned());
                let held_out = self.test.take().or(self.selection.take());
                if cell.pilot {
                    // Tasks of weight 0 prepare the checkout for those after them.
                    let first = self.search.cases.iter().position(|case| case.task.weight > 0.0);
                    self.search.cases.truncate(first.map_or(0, |at| at + 1));
                } else if let Some(set) = held_out {
                    self.search = set;
                }
            }
        }
    }

    /// The sets that exist.
    pub fn sets(&self) -> impl Iterator<Item = (Split, &TaskSet)> {
        let selection = self.selection.iter().map(|set| (Split::Selection, set));
        let test = self.test.iter().map(|set| (Split::Test, set));
        [(Split::Search, &self.search)].into_iter().chain(selection).chain(test)
    }

    /// The tasks of all sets.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.sets().flat_map(|(_, set)| set.tasks())
    }

    /// Whether a task has yet to list its cases.
    pub fn has_unlisted(&self) -> bool {
        self.sets().flat_map(|(_, set)| &set.cases).any(Case::is_unlisted)
    }

    /// The tasks that a verdict uses.
    pub fn for_verdict(&self) -> &TaskSet {
        self.test.as_ref().or(self.selection.as_ref()).unwrap_or(&self.search)
    }
}

fn seed_cell(project: &mut Project) {
    if let Mode::Cell(cell) = &project.mode {
        project.config.seed = child_seed(project.config.seed, "experiment", cell.trial.into());
    }
}

/// The error for a project that has no tasks yet, as after `init`.
fn no_tasks(project: &Project) -> anyhow::Error {
    let file = &project.config.tasks_file;
    invalid!(
        "{}: not found, so there are no tasks yet; write them (see docs/tasks.md), or make them from the repository's history:\n  metaharness tasks from-git --out {}",
        project.dir.join(file).display(),
        shlex::try_quote(&file.to_string_lossy()).unwrap_or_default()
    )
}

fn read_file(file: &Path, loader: &mut Loader) -> Result<Vec<Task>> {
    let mut ids = HashSet::new();
    let mut tasks = Vec::new();
    for ((written, place), number) in read_json_records(file)?.into_iter().zip(1..) {
        let name = format!("{}: task {number}", file.display());
        let task = load_task(written, &place, &name, loader)?;
        if !ids.insert(task.id.clone()) {
            return Err(invalid!("{name} (`{}`): duplicate id; give each task its own", task.id));
        }
        for found in task.inputs.iter().filter(|found| found.files.is_empty()) {
            if let InputSource::Glob(entry) = &found.input.source {
                return Err(invalid!(
                    "{name} (`{}`): `{entry}` in `files` matches no file; correct it, relative to the project folder",
                    task.id
                ));
            }
        }
        tasks.push(task);
    }
    let name = file.display();
    let total: f64 = tasks.iter().map(|task| task.weight).sum();
    if tasks.is_empty() {
        Err(invalid!("{name}: holds no tasks; add at least one"))
    } else if total <= 0.0 || total.is_infinite() {
        Err(invalid!("{name}: the weights add up to {total}; give at least one task a `weight` such as 1"))
    } else {
        Ok(tasks)
    }
}
