//! Who may read and write what, when there is a sandbox.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{Mirror, Project, Split};
use crate::process::Confinement;
use crate::workspace::{CheckoutPool, enclosing_repository};

/// Who is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Actor {
    Proposer,
    /// A command in a candidate's checkout, for tasks of this split.
    Candidate(Split),
    /// The user's grader, which may read the answers.
    Grader,
}

/// Each actor's confinement, but for its own slot.
#[derive(Serialize, Deserialize)]
pub struct Walls(Vec<(Actor, Confinement)>);

impl Walls {
    /// Works out what to hide from the files that the project's tasks use.
    pub fn of(project: &Project) -> Self {
        let config = &project.config;
        let answers = project.answer_files();
        let user_hidden = project.hidden_paths();
        let scorers: BTreeSet<PathBuf> =
            project.suites().flat_map(|(_, suite)| project.scorer_files(suite)).collect();
        let gates = [&config.validate_command, &config.setup_command]
            .map(|command| project.files_used_by(command.as_deref()));
        let used_by = |split: Split| -> BTreeSet<PathBuf> {
            let tasks =
                project.suites().filter(|(other, _)| *other == split).flat_map(|(_, suite)| suite.tasks());
            tasks.map(|task| project.files_used_by(task.command())).chain(gates.clone()).flatten().collect()
        };
        let has_data = project.tasks().any(|task| task.dataset().is_some());
        let mut always = [vec![project.runs_dir.clone(), CheckoutPool::root()], user_hidden.clone()].concat();
        always.extend(project.private_paths());
        // The repository's history holds the same secrets as its files.
        if has_data || project.suites().count() > 1 || !user_hidden.is_empty() {
            always.extend(enclosing_repository(&project.dir).map(|git| git.commondir().to_owned()));
        }

        let mut for_proposer = used_by(Split::Search);
        for_proposer.extend(project.scorer_files(&project.search));
        for_proposer.extend(project.files_used_by(config.backends.command.command.as_deref()));
        let held_out = project.held_out_files();
        for_proposer.retain(|file| !held_out.contains(file));
        for_proposer.retain(|file| !answers.contains(file));
        for_proposer.extend(
            project.dir.join(&config.tasks_file).canonicalize().ok().filter(|_| config.split.is_none()),
        );

        let confine = |hidden: Vec<PathBuf>| {
            let mut read_only = vec![project.dir.clone(), project.baseline_dir.clone()];
            read_only.dedup_by(|inner, outer| inner.starts_with(outer));
            Confinement { read_only, hidden, writable: project.writable_paths(), ..Confinement::default() }
        };
        let hide_all_but = |needed: &BTreeSet<PathBuf>| {
            confine(
                answers
                    .union(&scorers)
                    .filter(|file| !needed.contains(*file))
                    .chain(&always)
                    .cloned()
                    .collect(),
            )
        };
        let mut walls = Vec::from([
            (Actor::Proposer, hide_all_but(&for_proposer)),
            (Actor::Grader, confine(vec![project.runs_dir.clone(), CheckoutPool::root()])),
        ]);
        for (split, suite) in project.suites() {
            let mut needed = used_by(split);
            // A scorer that runs beside the candidate may need its data; a data set's harness never does.
            needed
                .retain(|file| !answers.contains(file) || suite.tasks().all(|task| task.dataset().is_none()));
            walls.push((Actor::Candidate(split), hide_all_but(&needed)));
        }
        Self(walls)
    }

    /// The same walls on another machine, which has `project` in `mirror`.
    pub fn settle(mut self, project: &Project, mirror: &Mirror) -> Self {
        for (actor, walls) in &mut self.0 {
            mirror.extend(&mut walls.hidden);
            mirror.extend(&mut walls.writable);
            walls.hidden.push(CheckoutPool::root());
            // A path in the home folder is another one here.
            walls.hidden.extend(project.hidden_paths().into_iter().filter(|_| *actor != Actor::Grader));
            walls.hidden = BTreeSet::from_iter(walls.hidden.drain(..)).into_iter().collect();
            walls.shown.push(mirror.0.clone());
        }
        self
    }

    /// The confinement of `actor` when it works in the slot at `home`.
    pub fn around(&self, actor: Actor, home: &Path) -> Confinement {
        let own = self.0.iter().find(|(other, _)| *other == actor);
        let mut walls = own.expect("each split that has tasks has walls").1.clone();
        walls.writable.push(home.to_owned());
        walls
    }
}
