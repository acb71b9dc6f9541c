//! Work slots for old commits, walled off from the repositories that they come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::config::{Config, Pattern, seconds};
use crate::process::{Confinement, Job};
use crate::workspace::{Checkout, CheckoutPool, Lease, Objects, Purpose, Rules, TreeId};

/// Where solvers and checks run. `tasks from-git` tries its tasks out in just the same surroundings.
pub struct Workshop<'a> {
    yard: &'a CheckoutPool,
    config: &'a Config,
    project_dir: &'a Path,
    /// Reads the repositories in place, and takes the trees made from theirs.
    pub objects: Arc<Objects>,
    rules: Arc<Rules>,
    /// `None` without a sandbox.
    walls: Option<Confinement>,
}

impl<'a> Workshop<'a> {
    /// It reads objects in `object_dirs`. `walls` gets the project added, and the `places` that hold later commits.
    pub fn open(
        yard: &'a CheckoutPool,
        (project_dir, config): (&'a Path, &'a Config),
        object_dirs: &[PathBuf],
        places: &[PathBuf],
        rules: Arc<Rules>,
        mut walls: Option<Confinement>,
    ) -> Result<Self> {
        let objects = Arc::new(Objects::borrowing(&yard.folder("commits")?, object_dirs)?);
        if let Some(walls) = &mut walls {
            // A home folder may be a repository of dotfiles, and holds the agent's login.
            let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
            let places = places.iter().cloned().chain([project_dir.to_owned()]);
            walls
                .hidden
                .extend(places.filter(|place| !home.as_ref().is_some_and(|home| home.starts_with(place))));
            walls.hidden.push(CheckoutPool::root());
            walls.hidden.sort();
            walls.hidden.dedup_by(|inner, outer| inner.starts_with(outer));
            let path = std::env::var_os("PATH").unwrap_or_default();
            walls.shown.extend(std::env::split_paths(&path).filter_map(|folder| environment_of(&folder)));
        }
        Ok(Self { yard, config, project_dir, objects, rules, walls })
    }

    /// A slot in which `setup_command` has run, on the tree that `set_up_on` gives.
    pub fn lease(&self, role: Purpose, set_up_on: impl FnOnce() -> Result<TreeId>) -> Result<Lease<'a>> {
        let mut slot = self.yard.lease(role, &self.objects, &self.rules)?;
        if let (false, Some(command)) = (slot.is_set_up, &self.config.setup_command) {
            let tree = set_up_on()?;
            let timeout = seconds(self.config.command_timeout_seconds).map_err(anyhow::Error::msg)?;
            let job = Job::shell(command, &self.check_out(&mut slot, tree, tree)?, timeout);
            // This is the user's own command on the user's own files, so it may read the project.
            let walls = self.walls.as_ref().map(|walls| Confinement {
                read_only: walls.hidden.iter().filter(|place| place.is_dir()).cloned().collect(),
                writable: [&walls.writable[..], &[slot.home().to_owned()]].concat(),
                ..Confinement::default()
            });
            let finished = self.prepare(job, &slot, &[]).confined(walls).run()?;
            if !finished.succeeded() {
                bail!(
                    "`setup_command` {}\nMake it pass in a clean checkout of the repository.",
                    finished.explain()
                );
            }
            slot.is_set_up = true;
        }
        Ok(slot)
    }

    /// Makes the slot hold `tree`, as a repository whose only commit is `committed`. Returns the folder.
    pub fn check_out(&self, slot: &mut Checkout, tree: TreeId, committed: TreeId) -> Result<PathBuf> {
        slot.checkout(tree)?;
        let folder = slot.path_to_use();
        let caches = Pattern::list(&self.config.cache_paths).into_iter();
        let caches: Vec<String> = caches.map(|pattern| pattern.text().to_owned()).collect();
        self.objects.make_repository(committed, &folder, &caches)?;
        Ok(folder)
    }

    /// Gives a job its walls, with these files left readable, and the variables that every job gets.
    pub fn prepare(&self, job: Job, slot: &Checkout, needed: &[PathBuf]) -> Job {
        let walls = self.walls.clone().map(|mut walls| {
            walls.writable.push(slot.home().to_owned());
            walls.shown.extend(needed.iter().map(|path| environment_of(path).unwrap_or(path.clone())));
            let hidden = &walls.hidden;
            walls.shown.retain(|path| hidden.iter().any(|place| path.starts_with(place) && path != place));
            walls
        });
        job.confined(walls)
            .env("METAHARNESS_PROJECT_DIR", self.project_dir)
            .env("GIT_CEILING_DIRECTORIES", slot.home())
    }
}

/// The virtual environment or `node_modules` that `path` is in. Users keep their tools there, inside the repository.
fn environment_of(path: &Path) -> Option<PathBuf> {
    let is_environment =
        |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists();
    path.ancestors().filter(is_environment).last()?.canonicalize().ok()
}
