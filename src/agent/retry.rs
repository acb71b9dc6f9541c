//! Runs an agent's sessions until one of them gives a usable result. Proposers and solvers both use this loop.

use anyhow::Result;

use super::{Agent, Outcome, Session, Status};
use crate::budget::Halt;
use crate::env::Attempt;

/// The proposal or trial that needs the agent's work. It prepares the workspace and pays for each session.
pub trait SessionOwner {
    /// Puts the workspace back to where the work starts. Returns the most that the session may spend, if there is a limit.
    fn begin(&mut self) -> Result<Option<f64>, Halt>;

    /// Takes note of a session that has ended, whether or not it counts.
    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt>;
}

/// How the last session ended.
pub enum Conclusion {
    /// The session's result is used: it finished, failed by its own fault, or ran out of time while working.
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
    let mut timeouts = 0;
    session.context.retries().run(what, || {
        session.max_usd = owner.begin()?;
        let outcome = agent.run(&session)?;
        owner.record(&outcome)?;
        if outcome.status != Status::Done {
            session.workspace.ensure_room()?;
        }
        timeouts += u32::from(outcome.hit_deadline());
        Ok(match outcome.status.clone() {
            // A try without an answer takes the whole timeout, so it is repeated less often than a quick refusal.
            Status::Transient(why) if timeouts > 1 => Attempt::Done(Conclusion::Silent(outcome, why)),
            Status::Transient(why) => Attempt::Again(why),
            Status::Fatal { problem, remedy } => Attempt::Done(Conclusion::Fatal { problem, remedy }),
            Status::Done | Status::Failed(_) | Status::TimedOut => Attempt::Done(Conclusion::Counts(outcome)),
        })
    })
}
