//! The roles in which programs run, and what the sandbox lets each read and write.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Mirror;
use crate::config::{Project, Split};
use crate::process::SandboxPaths;
use crate::workspace::CheckoutPool;

/// Why a program is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Proposer,
    /// A command in a candidate's workspace, for tasks of this split.
    Harness(Split),
    /// The user's grader, which may read the answers.
    Grader,
    /// An agent at work on a repository's commit.
    Solver,
    /// The tests of a solver's work.
    Check,
    /// `setup_command` in a repository's commit.
    RepositorySetup,
}

impl Role {
    /// The role of `setup_command` and `validate_command` in a candidate's workspace.
    pub const GATE: Self = Self::Harness(Split::Search);

    /// Whether it keeps the keys of the frozen model and the judge. An agent may need the same key for its own
    /// model, and a grader is the user's. All others run code that an agent wrote, or prepare for it.
    pub(super) fn keeps_model_keys(self) -> bool {
        matches!(self, Self::Proposer | Self::Solver | Self::Grader)
    }

    /// Whether it is part of what is measured, and so gets the variables of an experiment's variant.
    pub(super) fn is_measured(self) -> bool {
        !matches!(self, Self::Proposer | Self::Grader)
    }
}

/// Each role's limits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SandboxPolicy {
    roles: Vec<(Role, SandboxPaths)>,
    /// The baseline's files that snapshots lack and that each split's trials get a copy of, with or without a sandbox.
    pub lent: BTreeMap<Split, Vec<PathBuf>>,
}

impl SandboxPolicy {
    /// Lets `role` read the project, except for `hidden`, other runs and other checkouts.
    pub fn show_project(&mut self, role: Role, project: &Project, mut hidden: Vec<PathBuf>) {
        let mut read_only = vec![project.dir.clone(), project.baseline_dir.clone()];
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));
        hidden.extend([project.runs_dir.clone(), CheckoutPool::root()]);
        let limits =
            SandboxPaths { read_only, hidden, writable: project.writable_paths(), ..SandboxPaths::default() };
        self.roles.push((role, limits));
    }

    /// Hides these paths from all roles that it has so far.
    pub fn hide(&mut self, paths: &[PathBuf]) {
        for (_, limits) in &mut self.roles {
            limits.hidden.extend_from_slice(paths);
        }
    }

    /// Adds the roles that work on a repository's old commit. They see neither `private`, nor the project, nor the
    /// `readable_folders` that hold later commits, since any of those may have the solution.
    pub fn hide_repositories(
        &mut self,
        project: &Project,
        mut private: Vec<PathBuf>,
        readable_folders: &[PathBuf],
    ) {
        // A home folder may be a repository of dotfiles, and holds the agent's login.
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let holds_home = |folder: &&PathBuf| home.as_ref().is_some_and(|home| home.starts_with(folder));
        private.extend(
            readable_folders.iter().chain([&project.dir]).filter(|folder| !holds_home(folder)).cloned(),
        );
        private.push(CheckoutPool::root());
        private.sort();
        private.dedup_by(|inner, outer| inner.starts_with(outer));

        // Setup is the user's own command on the user's own files, so it may read all of those.
        let read_only = private.iter().filter(|place| place.is_dir()).cloned().collect();
        let writable = project.writable_paths();
        let setup = SandboxPaths { read_only, writable: writable.clone(), ..SandboxPaths::default() };
        let mut limits = SandboxPaths { hidden: private, writable, ..SandboxPaths::default() };
        let path = std::env::var_os("PATH").unwrap_or_default();
        show(&mut limits, std::env::split_paths(&path).filter_map(|folder| tool_folder_of(&folder)));
        self.roles.extend([
            (Role::RepositorySetup, setup),
            (Role::Solver, limits.clone()),
            (Role::Check, limits),
        ]);
    }

    /// The same policy on another machine, which has `project` in `mirror`.
    pub fn relocated(mut self, project: &Project, mirror: &Mirror) -> Self {
        for (role, limits) in &mut self.roles {
            mirror.extend(&mut limits.hidden);
            mirror.extend(&mut limits.writable);
            limits.hidden.push(CheckoutPool::root());
            if *role != Role::Grader {
                // An entry such as `~/.ssh` names another path on this machine.
                limits.hidden.extend(project.hidden_paths());
            }
            limits.hidden = BTreeSet::from_iter(limits.hidden.drain(..)).into_iter().collect();
            limits.shown.push(mirror.0.clone());
        }
        self
    }

    /// The limits of a program in `role` that works in the checkout at `home` and needs the files `readable`.
    pub(super) fn limits(&self, role: Role, home: &Path, readable: &[PathBuf]) -> SandboxPaths {
        let own = self.roles.iter().find(|(other, _)| *other == role);
        let mut limits = own.expect("the policy has every role that the project's tasks use").1.clone();
        limits.writable.push(home.to_owned());
        show(&mut limits, readable.iter().map(|path| tool_folder_of(path).unwrap_or(path.clone())));
        limits
    }
}

/// Makes those of `paths` readable that lie inside a hidden folder.
fn show(limits: &mut SandboxPaths, paths: impl Iterator<Item = PathBuf>) {
    let is_inside_hidden =
        |path: &PathBuf| limits.hidden.iter().any(|place| path.starts_with(place) && path != place);
    limits.shown.extend(paths.filter(is_inside_hidden));
}

/// The virtual environment or `node_modules` that `path` is in. Users keep their tools there, inside the repository.
pub fn tool_folder_of(path: &Path) -> Option<PathBuf> {
    let holds_tools = |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists();
    path.ancestors().filter(holds_tools).last()?.canonicalize().ok()
}
