//! Tries work again after a fault that is not the candidate's, such as an outage.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use crate::config::Retry;
use crate::process::{Ending, Finished, sleep};

/// How long after a limit's announced end the next try is made, since no two clocks agree exactly.
const CLOCK_MARGIN: Duration = Duration::from_secs(2);

/// What running work tells whoever is watching.
pub enum Notice {
    /// An infrastructure error will be tried again.
    Retrying {
        what: String,
        problem: String,
        wait: Duration,
    },
    Warning(String),
    /// Trials run without a sandbox, for this reason, on a machine other than this one.
    NoSandbox(String),
    /// This many trials are about to run.
    TrialsStarted(usize),
    /// This many more have finished.
    TrialsDone(usize),
}

/// Takes notices, from any thread.
pub type Notify<'a> = &'a (dyn Fn(Notice) + Sync);

/// The result of one try.
pub enum Attempt<T> {
    Done(T),
    /// An infrastructure error, which is never scored.
    Again(String),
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

/// A run's backoff.
#[derive(Clone, Copy)]
pub struct Retries<'a> {
    pub retry: Retry,
    pub notify: Notify<'a>,
}

impl Retries<'_> {
    /// Repeats `attempt`, with backoff, until it gets past infrastructure errors or the tries run out.
    pub fn run<T, E: From<anyhow::Error>>(
        &self,
        what: &str,
        mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
    ) -> Result<T, E> {
        let mut failures = 0;
        loop {
            match attempt()? {
                Attempt::Done(result) => return Ok(result),
                Attempt::Again(problem) => {
                    failures += 1;
                    self.back_off(what, problem, failures)?;
                }
            }
        }
    }

    /// Waits after this many infrastructure errors in a row, or gives up.
    pub fn back_off(&self, what: &str, problem: String, failures: u32) -> Result<()> {
        let Some(wait) = self.retry.wait_after(failures) else {
            let tries = if failures == 1 { "try" } else { "tries" };
            bail!(
                "{what} is still unavailable after {failures} {tries}: {problem}\nNothing was scored for it."
            );
        };
        (self.notify)(Notice::Retrying { what: what.to_owned(), problem, wait });
        Ok(sleep(wait)?)
    }

    /// Waits for the time at which a provider has said that it will take requests again.
    pub fn wait_until(&self, what: &str, problem: String, time: SystemTime) -> Result<()> {
        let left = || (time + CLOCK_MARGIN).duration_since(SystemTime::now()).ok();
        (self.notify)(Notice::Retrying { what: what.to_owned(), problem, wait: left().unwrap_or_default() });
        // The clock is read again and again, because a sleep stands still while the machine is suspended.
        while let Some(left) = left() {
            sleep(left.min(Duration::from_secs(1)))?;
        }
        Ok(())
    }
}
