//! Decides whether a solver's session shows anything about the harness files that it was given.

use crate::agent::{Outcome, Status};

/// Why the session may not be scored, to follow the solver's name. `has_edited` is whether it changed a file.
///
/// This rests on what the session did, and on the words of its error only if it reported nothing else.
pub(super) fn doubt_about(outcome: &Outcome, has_edited: bool) -> Option<String> {
    let was_idle =
        !has_edited && outcome.has_used_model().map_or(outcome.blames_provider, |has_used| !has_used);
    match &outcome.status {
        Status::Aborted(why) => Some(format!("was cut off: {why}")),
        Status::Failed(why) if outcome.is_unanswered || was_idle => {
            Some(format!("failed before its model replied: {why}"))
        }
        Status::Done if outcome.is_unanswered && !has_edited => {
            let ending = outcome.finished.as_ref().map_or("it ended".into(), |finished| finished.explain());
            Some(format!("never had a reply from its model: {ending}"))
        }
        _ => None,
    }
}

/// What the user should know about a session that is scored. The texts are the same for every trial.
pub(super) fn warnings_about(solver: &str, outcome: &Outcome, has_edited: bool) -> Vec<String> {
    let refused = outcome.refused_tools.iter().map(|tool| {
        format!(
            "the solver {solver} was refused its tool `{tool}`, which may lower its scores; \
             the trials' logs have the details, and its own settings can allow the tool"
        )
    });
    let mut warnings: Vec<String> = refused.collect();
    if matches!(outcome.status, Status::Failed(_)) && !has_edited && outcome.has_used_model().is_none() {
        warnings.push(format!(
            "the solver {solver} failed with no file changed and no use of a model reported, which counts against \
             the candidate; if its provider was at fault, have it exit with 75 or report \"turns\": 0"
        ));
    }
    warnings
}
