//! Where proposers and trials run: slots that are set up, walls around them, and patience with outages.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Actor, Checkouts, Models, Walls};
use crate::config::{Project, Split, seconds};
use crate::process::{self, Ending, Finished, Job};
use crate::workspace::{Checkout, CheckoutPool, Lease, Objects, Purpose, Rules, TreeId};

/// What workers tell whoever is watching.
pub enum Note {
    /// An infrastructure error will be tried again.
    Retrying {
        what: String,
        problem: String,
        wait: Duration,
    },
    Warning(String),
    /// Trials run without a sandbox, for this reason, on a machine other than this one.
    NoSandbox(String),
    /// A batch of this many trials begins.
    TrialsStarted(usize),
    /// This many more have finished.
    TrialsDone(usize),
}

/// The result of one try.
pub enum Attempt<T> {
    Done(T),
    /// An infrastructure error, which is never scored.
    Again(String),
}

/// The surroundings of a run's processes.
pub struct Site<'a> {
    pub project: &'a Project,
    pub objects: Arc<Objects>,
    pub rules: Arc<Rules>,
    pub yard: &'a CheckoutPool,
    /// `None` without a sandbox.
    pub walls: Option<Walls>,
    pub models: Models,
    /// `setup_command` runs on this tree, so that no candidate decides what a slot's cache holds.
    pub baseline: TreeId,
    /// `None` without `agent` tasks.
    pub checkouts: Option<Checkouts<'a>>,
    pub notify: &'a (dyn Fn(Note) + Sync),
}

impl Site<'_> {
    /// A slot that holds `tree`, in which `setup_command` has run.
    pub fn lease(&self, role: Purpose, tree: TreeId) -> Result<Lease<'_>> {
        let mut slot = self.yard.lease(role, &self.objects, &self.rules)?;
        if let (false, Some(command)) = (slot.is_set_up, &self.project.config.setup_command) {
            slot.checkout(self.baseline)?;
            let finished = self.run_gate("setup_command", command, &mut slot)?;
            if !finished.succeeded() {
                bail!(
                    "`setup_command` {}\nMake it pass in a clean copy of the baseline.",
                    finished.explain()
                );
            }
            slot.is_set_up = true;
        }
        slot.checkout(tree)?;
        Ok(slot)
    }

    /// Gives a job its walls and the variables that every job gets.
    pub fn prepare(&self, job: Job, actor: Actor, slot: &Checkout) -> Job {
        let cell = self.project.cell().filter(|_| matches!(actor, Actor::Candidate(_)));
        let job =
            cell.into_iter().flat_map(|cell| &cell.env).fold(job, |job, (name, value)| job.env(name, value));
        // A proposer may need the same key for its own model, and a grader is the user's.
        let models = self.project.config.models().filter(|_| matches!(actor, Actor::Candidate(_)));
        let keys =
            models.filter_map(|(_, model)| model.api_key_env.as_deref()).flat_map(process::variables_holding);
        let token = self.project.config.uses_cluster().then(|| "RAY_AUTH_TOKEN".to_owned());
        keys.chain(token)
            .fold(job, Job::without_env)
            .confined(self.walls.as_ref().map(|walls| walls.around(actor, slot.home())))
            .env("METAHARNESS_PROJECT_DIR", &self.project.dir)
            // The temp folder may lie in someone's repository.
            .env("GIT_CEILING_DIRECTORIES", slot.home())
    }

    /// Runs `setup_command` or `validate_command` in a slot.
    pub(super) fn run_gate(&self, key: &str, command: &str, slot: &mut Checkout) -> Result<Finished> {
        let timeout = seconds(self.project.config.command_timeout_seconds).map_err(anyhow::Error::msg)?;
        self.with_retries(&format!("`{key}`"), || {
            let job = Job::shell(command, &slot.path_to_use(), timeout);
            let finished = self.prepare(job, Actor::Candidate(Split::Search), slot).run()?;
            if !finished.succeeded() {
                slot.ensure_room()?;
            }
            Ok(Attempt::of(finished))
        })
    }

    /// Repeats `attempt`, with backoff, until it gets past infrastructure errors or the tries run out.
    pub fn with_retries<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<Attempt<T>>) -> Result<T> {
        let mut failures = 0;
        loop {
            match attempt()? {
                Attempt::Done(result) => return Ok(result),
                Attempt::Again(problem) => self.back_off(what, problem, &mut failures)?,
            }
        }
    }

    /// Counts one more infrastructure error in a row and waits, or gives up.
    pub(super) fn back_off(&self, what: &str, problem: String, failures: &mut u32) -> Result<()> {
        *failures += 1;
        let Some(wait) = self.project.config.retry.wait_after(*failures) else {
            bail!(
                "{what} is still unavailable after {failures} tries: {problem}\nNothing was scored for it."
            );
        };
        (self.notify)(Note::Retrying { what: what.to_owned(), problem, wait });
        Ok(process::sleep(wait)?)
    }
}

impl Attempt<Finished> {
    /// A program's end, which counts unless its exit status asks for another try.
    pub fn of(finished: Finished) -> Self {
        if finished.ending == Ending::TRY_AGAIN {
            Self::Again(finished.explain())
        } else {
            Self::Done(finished)
        }
    }
}
