//! Runs an agent's sessions until one of them gives a usable result. Proposers and solvers both use this loop.

use std::time::SystemTime;

use anyhow::Result;
use chrono::{DateTime, Local};

use super::{Agent, Outcome, Session, Status};
use crate::budget::Halt;
use crate::env::Attempt;

/// How often one piece of work waits for a usage limit. Work that needs more than a whole allowance would never end.
const MOST_WAITS: u32 = 3;

/// The proposal or trial that needs the agent's work. It prepares the workspace and pays for each session.
pub trait SessionOwner {
    /// Puts the workspace back to where the work starts. Returns the most that the session may spend, if there is a limit.
    fn begin(&mut self) -> Result<Option<f64>, Halt>;

    /// Runs one session, with whatever the owner provides while it lasts.
    fn run(&mut self, agent: &dyn Agent, session: &Session) -> Result<Outcome, Halt> {
        agent.run(session)
    }

    /// Takes note of a session that has ended, whether or not it counts.
    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt>;
}

/// How the last session ended.
pub enum Conclusion {
    /// The session's result goes to its owner: it finished, failed, was aborted, or ran out of time while working.
    Counts(Outcome),
    /// For the second time, the provider had given no answer by the deadline.
    Silent(Outcome, String),
    /// No session can succeed until the user acts.
    Fatal { problem: String, remedy: String },
}

/// Runs the agent, and restarts it from the beginning after each outage. `what` names the work in messages.
pub fn run_sessions(
    agent: &dyn Agent,
    what: &str,
    mut session: Session,
    owner: &mut dyn SessionOwner,
) -> Result<Conclusion, Halt> {
    let context = session.context;
    let mut timeouts = 0;
    let mut waits = 0;
    context.retries().run(what, || {
        loop {
            session.max_usd = owner.begin()?;
            let outcome = owner.run(agent, &session)?;
            owner.record(&outcome)?;
            if outcome.status != Status::Done {
                session.workspace.ensure_room()?;
            }
            timeouts += u32::from(outcome.hit_deadline());
            return Ok(Attempt::Done(match outcome.status.clone() {
                // A try without an answer takes the whole timeout, so it is repeated less often than a quick refusal.
                Status::Transient(why) if timeouts > 1 => Conclusion::Silent(outcome, why),
                Status::Transient(why) => return Ok(Attempt::Again(why)),
                // The provider's clock may be behind ours.
                Status::Limited { problem, resets_at } if resets_at <= SystemTime::now() => {
                    return Ok(Attempt::Again(problem));
                }
                Status::Limited { problem, resets_at } => {
                    let time = DateTime::<Local>::from(resets_at).format("%Y-%m-%d %H:%M:%S %:z");
                    if waits < MOST_WAITS && context.deadline.is_none_or(|deadline| resets_at < deadline) {
                        waits += 1;
                        let problem = format!("a usage limit holds until {time}: {problem}");
                        context.retries().wait_until(what, problem, resets_at)?;
                        continue;
                    }
                    let remedy = format!("the limit resets at {time}; continue with --resume after that");
                    Conclusion::Fatal { problem, remedy }
                }
                Status::Fatal { problem, remedy } => Conclusion::Fatal { problem, remedy },
                Status::OutOfMoney => return Err(Halt::OutOfMoney),
                Status::Done | Status::Failed(_) | Status::Aborted(_) | Status::TimedOut => {
                    Conclusion::Counts(outcome)
                }
            }));
        }
    })
}
