//! A checkout on loan: set up, holding a tree, and ready to run programs in.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Attempt, Launcher, Program, Retries, Role, Variables};
use crate::config::{Pattern, seconds};
use crate::process::{DeadlineChange, Finished, Listener};
use crate::workspace::{
    LiveView, Objects, PooledCheckout, Purpose, Rules, Snapshot, Stamp, TreeId, copy_over, remove_all,
};

/// The folders of a set-up whose programs go first on the `PATH`.
const TOOL_FOLDERS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];
/// Where JavaScript's tools keep transformed source among the installed packages.
const NODE_CACHES: [&str; 3] = ["node_modules/.cache", "node_modules/.vite", "node_modules/.vitest"];
const BUILD_CACHE: &str = "build-cache";

/// A task's own set-up, which takes the place of the config's.
pub struct OwnSetup<'a> {
    pub command: Option<&'a str>,
    /// The tree that it runs on.
    pub tree: TreeId,
    /// Stands for the command and the dependency files.
    pub key: String,
    /// How many idle checkouts may keep other dependencies.
    pub most_kept: usize,
}

/// Why there is no workspace.
pub enum SetupError {
    Command(Box<Finished>),
    Other(anyhow::Error),
}

impl From<anyhow::Error> for SetupError {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

/// Where a workspace's trees come from.
#[derive(Clone)]
pub struct Source {
    pub objects: Arc<Objects>,
    /// What is left out of its snapshots.
    pub rules: Arc<Rules>,
}

/// The folder that programs work in. Its checkout returns to the pool when it is dropped.
pub struct Workspace<'a> {
    launcher: &'a Launcher<'a>,
    source: &'a Source,
    /// In a cell, since a grader uses the workspace while the harness is still running in it.
    checkout: RefCell<PooledCheckout>,
    /// The tree that it last held, unless it is a proposer's. A proposer does not get secrets back.
    scored_tree: Option<Cell<Option<TreeId>>>,
    path: PathBuf,
    home: PathBuf,
    /// Whether it holds a repository's commits, and so gets a `.git`.
    is_repository: bool,
    /// What all of its programs get.
    variables: Variables,
}

impl<'a> Workspace<'a> {
    /// Borrows a checkout. In a new one, `setup_command` first runs on the tree that `setup_tree` gives. Unless
    /// the workspace is a repository's, that is also the tree that candidates are edits of.
    pub fn open(
        launcher: &'a Launcher<'a>,
        source: &'a Source,
        purpose: Purpose,
        setup_tree: impl Fn() -> Result<TreeId>,
    ) -> Result<Self> {
        let mut workspace = Self::new(
            launcher,
            source,
            purpose,
            launcher.pool.acquire(purpose, &source.objects, &source.rules)?,
        );
        let checkout = workspace.checkout.get_mut();
        checkout.base = (!workspace.is_repository).then(&setup_tree).transpose()?;
        if let Some(command) = launcher.project.config.setup_command.as_ref().filter(|_| !checkout.is_set_up)
        {
            workspace.set_up(command, setup_tree()?)?;
        }
        Ok(workspace)
    }

    /// Borrows a checkout of a repository in which `setup` has run. All that it generated stays.
    pub fn open_own(
        launcher: &'a Launcher<'a>,
        source: &'a Source,
        purpose: Purpose,
        setup: &OwnSetup,
    ) -> Result<Self, SetupError> {
        let mut checkout = launcher.pool.acquire_for(
            (&setup.key, setup.most_kept),
            purpose,
            &source.objects,
            &source.rules,
        )?;
        // What the last solver built is the unbroken or the later code of this one's task.
        let is_for_solver = matches!(purpose, Purpose::Solver(_));
        let root = checkout.path().to_owned();
        let is_ready = match &mut checkout.generated {
            Some(generated) => {
                !(is_for_solver && generated.find_spoiled(&root))
                    && generated.fits(&source.objects, setup.tree)?
            }
            None => false,
        };
        let workspace = Self::new(launcher, source, purpose, checkout);
        if !is_ready {
            workspace.checkout.borrow_mut().begin_setup(setup.tree)?;
            if let Some(command) = setup.command {
                workspace.check_out(setup.tree)?;
                let finished = workspace.run_config_command("setup_command", command, Role::RepositorySetup);
                if !finished.as_ref().is_ok_and(Finished::succeeded) {
                    workspace.checkout.borrow_mut().generated = None;
                    return Err(SetupError::Command(finished?.into()));
                }
            }
            workspace.checkout.borrow_mut().end_setup(setup.tree)?;
        }
        if is_for_solver {
            workspace.checkout.borrow_mut().clear_caches()?;
            remove_all(&workspace.home.join(BUILD_CACHE))?;
            NODE_CACHES.iter().try_for_each(|cache| remove_all(&workspace.path.join(cache)))?;
        }
        let tools =
            TOOL_FOLDERS.iter().map(|folder| workspace.path.join(folder)).filter(|folder| folder.is_dir());
        let tools: Vec<PathBuf> = tools.collect();
        Ok(workspace.with_tools(tools)?)
    }

    /// Puts these folders first on the `PATH` of all of its programs.
    pub fn with_tools(self, folders: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited)));
        let path =
            path.context("the checkout's folder cannot go on the PATH; set METAHARNESS_WORK_DIR to another")?;
        Ok(self.with_variables(Variables::default().with("PATH", path)))
    }

    fn new(
        launcher: &'a Launcher<'a>,
        source: &'a Source,
        purpose: Purpose,
        checkout: PooledCheckout,
    ) -> Self {
        Self {
            launcher,
            source,
            scored_tree: (purpose != Purpose::Proposer).then(Cell::default),
            path: checkout.path().to_owned(),
            home: checkout.home().to_owned(),
            checkout: checkout.into(),
            is_repository: matches!(purpose, Purpose::Solver(_) | Purpose::Check(_)),
            variables: Variables::default(),
        }
    }

    /// Whether its own set-up would have left the same on `tree`, which has the same dependency files.
    pub fn is_set_up_for(&self, tree: TreeId) -> Result<bool> {
        self.checkout.borrow().generated.as_ref().map_or(Ok(false), |it| it.fits(&self.source.objects, tree))
    }

    /// Gives these variables to all of its programs.
    pub fn with_variables(mut self, more: Variables) -> Self {
        self.variables = self.variables.and(more);
        self
    }

    /// A folder beside the workspace for what compilers keep.
    pub fn build_cache(&self) -> Result<PathBuf> {
        let folder = self.home.join(BUILD_CACHE);
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    pub fn retries(&self) -> Retries<'a> {
        self.launcher.retries()
    }

    /// Takes its trees for edits of `base`, so that the files in which they differ from it are the newest.
    pub fn over(mut self, base: TreeId) -> Self {
        self.checkout.get_mut().base = Some(base);
        self
    }

    fn set_up(&self, command: &str, tree: TreeId) -> Result<()> {
        self.check_out(tree)?;
        let (role, place) = match self.is_repository {
            true => (Role::RepositorySetup, "checkout of the repository"),
            false => (Role::GATE, "copy of the baseline"),
        };
        let finished = self.run_config_command("setup_command", command, role)?;
        if !finished.succeeded() {
            bail!("`setup_command` {}\nMake it pass in a clean {place}.", finished.explain());
        }
        self.checkout.borrow_mut().is_set_up = true;
        Ok(())
    }

    /// The folder with the files.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same folder, for writing to it without running a program.
    pub fn path_to_edit(&self) -> PathBuf {
        self.checkout.borrow_mut().path_to_use()
    }

    /// The folder around the workspace, which its programs may also write to.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// An empty folder beside the workspace.
    pub fn scratch(&self) -> Result<PathBuf> {
        self.checkout.borrow().scratch()
    }

    /// The folder beside the workspace for what a harness has learned.
    pub fn state_dir(&self) -> PathBuf {
        self.home.join("state")
    }

    /// Makes that folder hold exactly `state`.
    pub fn restore_state(&self, state: TreeId) -> Result<()> {
        self.checkout.borrow_mut().state.restore(&self.source.objects, state, &self.state_dir())
    }

    /// Makes it hold exactly `tree`, and the cache paths.
    pub fn check_out(&self, tree: TreeId) -> Result<()> {
        self.check_out_over(tree, tree)
    }

    /// The same, but a repository gets `committed` as its only commit, so the rest of `tree` shows as uncommitted work.
    pub fn check_out_over(&self, tree: TreeId, committed: TreeId) -> Result<()> {
        self.launcher.environment.check_out(&mut self.checkout.borrow_mut(), tree)?;
        if self.is_repository {
            let caches = Pattern::list(&self.launcher.project.config.cache_paths);
            let mut caches: Vec<String> = caches.iter().map(|pattern| pattern.text().to_owned()).collect();
            if let Some(generated) = &self.checkout.borrow().generated {
                caches.extend(generated.paths().map(|path| path.display().to_string()));
            }
            self.source.objects.make_repository(committed, &self.path_to_edit(), &caches)?;
        }
        if let Some(scored_tree) = &self.scored_tree {
            scored_tree.set(Some(tree));
            if !self.launcher.redacted.is_empty() {
                let base = self.checkout.borrow().base;
                self.launcher.redacted.add_copies(&self.source.objects, base.unwrap_or(tree), tree)?;
                self.launcher.redacted.restore(&self.path_to_edit())?;
            }
        }
        Ok(())
    }

    /// Runs a program to its end.
    pub fn run(&self, role: Role, program: Program) -> Result<Finished> {
        self.run_with(role, program, &mut |_: &[u8]| DeadlineChange::Same)
    }

    /// Runs a program to its end, and gives each line of its standard output to `listener`.
    pub fn run_with(
        &self,
        role: Role,
        mut program: Program,
        listener: &mut dyn Listener,
    ) -> Result<Finished> {
        if let Role::Harness(split) = role
            && self.scored_tree.is_some()
        {
            self.launcher
                .policy
                .lent
                .get(&split)
                .into_iter()
                .flatten()
                .try_for_each(|path| self.lend(path))?;
        }
        program.defaults = self.variables.clone().and(program.defaults);
        let folder = program.folder.take().unwrap_or_else(|| self.path_to_edit());
        self.launcher.run(role, program, &folder, &self.home, listener)
    }

    /// Copies in a file of the baseline that snapshots lack, unless the candidate has something in its way.
    fn lend(&self, path: &Path) -> Result<()> {
        let original = self.launcher.project.baseline_dir.join(path);
        let copy = self.path_to_edit().join(path);
        let mut taken = path.ancestors().filter_map(|part| self.path.join(part).symlink_metadata().ok());
        if copy.exists() || taken.any(|stat| !stat.is_dir()) || !original.exists() {
            return Ok(());
        }
        let folder = copy.parent().unwrap_or(&self.path);
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        copy_over(&original, &copy)
    }

    /// Runs a program until it ends for another reason than an outage. `prepare` gives it for each try.
    pub fn run_with_retries(
        &self,
        what: &str,
        role: Role,
        prepare: impl Fn() -> Result<Program>,
    ) -> Result<Finished> {
        self.launcher.retries().run(what, || {
            let finished = self.run(role, prepare()?)?;
            if !finished.succeeded() {
                self.ensure_room()?;
            }
            Ok(Attempt::of(finished))
        })
    }

    /// Runs `setup_command` or `validate_command`.
    pub fn run_config_command(&self, key: &str, command: &str, role: Role) -> Result<Finished> {
        let timeout =
            seconds(self.launcher.project.config.command_timeout_seconds).map_err(anyhow::Error::msg)?;
        self.run_with_retries(&format!("`{key}`"), role, || Ok(Program::shell(command, timeout)))
    }

    /// Reads a file. The error completes the sentence "the file …".
    pub fn read_file(&self, path: &str) -> Result<Vec<u8>, String> {
        self.launcher.environment.read_file(&self.checkout.borrow(), path)
    }

    /// Stores the files as programs have left them.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.launcher.environment.snapshot(&mut self.checkout.borrow_mut())?;
        if let Some(before) = self.scored_tree.as_ref().and_then(Cell::get) {
            let added = self.source.objects.added_secrets(before, snapshot.tree)?;
            self.launcher.redacted.add(added.iter().map(|(path, _)| path.as_path().to_owned()));
        }
        Ok(snapshot)
    }

    /// A way for another thread to store its files while a proposer is still at work on them.
    pub fn live_view(&self) -> LiveView {
        self.checkout.borrow().live_view()
    }

    /// All that programs have touched since the checkout. Two equal lists mean that nothing changed between them.
    pub fn touched_files(&self) -> Result<Vec<(PathBuf, Option<Stamp>)>> {
        self.checkout.borrow_mut().changed_paths()
    }

    /// Fails if the disk is full. A program that failed just then has shown nothing about a candidate.
    pub fn ensure_room(&self) -> Result<()> {
        self.checkout.borrow().ensure_room()
    }
}
