//! The top of a run's page: the doubts about its trials, its verdict, and how it ended.

use serde_json::{Value, json};

use super::roles;
use crate::config::Mode;
use crate::report::verdict::{self as words, lines_for_page, stop_reason};
use crate::report::{RunView, spending, stopping};
use crate::store::{CandidateId, Outcome, RunStatus, StopReason};
use crate::strategy::{VerdictStatus, figure, signed};

/// The class that gives a finding its colour and its sign.
pub fn tone(status: VerdictStatus) -> &'static str {
    match status {
        VerdictStatus::Improved => "good",
        VerdictStatus::Regressed => "bad",
        VerdictStatus::Inconclusive | VerdictStatus::Unchanged => "open",
    }
}

/// All that casts doubt on the figures, if anything does.
pub fn doubts(run: &RunView) -> Option<Value> {
    let lines: Vec<String> = words::doubts(run).iter().map(|line| as_sentence(line)).collect();
    let is_voided = run.board.verdict.as_ref().is_some_and(|verdict| verdict.voided.is_some());
    (!lines.is_empty()).then(|| json!({"is_voided": is_voided, "lines": lines}))
}

/// Gives a warning a capital, unless it starts with a name such as `c0001` or `notes.md`.
fn as_sentence(line: &str) -> String {
    let first_word = line.split(' ').next().unwrap_or_default();
    if first_word.is_empty() || !first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return line.into();
    }
    line[..1].to_ascii_uppercase() + &line[1..]
}

/// The verdict as the terminal prints it, split into a label, a headline and further lines, with the figures that it
/// rests on.
pub fn card(run: &RunView) -> Value {
    let lines = lines_for_page(run);
    let Some(verdict) = &run.board.verdict else { return card_without_verdict(run, &lines) };
    let headline = lines[0].split_once(". ").map_or(lines[0].as_str(), |(_, rest)| rest);
    let [baseline, best] = roles::sides(run);
    let figures = [
        (baseline, verdict.baseline.map(figure)),
        (best, verdict.best.map(figure)),
        ("Difference".to_owned(), verdict.delta.map(signed)),
    ];
    let is_compared = verdict.best_candidate_id != CandidateId::BASELINE;
    let figures: Vec<_> = figures.into_iter().filter(|(_, value)| value.is_some() && is_compared).collect();
    json!({
        // An ablation's stored verdict is on the removal, whereas `ablate` prints the one on the files.
        "subject": matches!(run.config.overrides.mode, Mode::Ablate { .. }).then_some("Removing the files"),
        "label": verdict.status,
        "tone": tone(verdict.status),
        // A heading has no code in it, so the marks would be printed.
        "headline": headline.replace('`', ""),
        "lines": lines[1..],
        "figures": figures,
    })
}

fn card_without_verdict(run: &RunView, lines: &[String]) -> Value {
    let (label, why) = match run.board.status {
        RunStatus::Running => ("not yet", "The run is still going, so there is no verdict yet."),
        RunStatus::Finished => ("none", "This run was stored without a verdict."),
        RunStatus::Interrupted => ("none", "The run was interrupted before its verdict."),
        RunStatus::Failed => ("none", "The run failed before its verdict."),
    };
    let reason = lines[0].strip_prefix("Verdict: none. ").map(String::from);
    let lines: Vec<String> = reason.into_iter().chain(lead(run)).chain(lines[1..].iter().cloned()).collect();
    json!({"label": label, "tone": "open", "headline": why, "lines": lines})
}

/// Who is ahead in a search that has no verdict.
fn lead(run: &RunView) -> Option<String> {
    let best =
        run.best().filter(|best| best.outcome == Outcome::Keep && run.config.overrides.mode.has_search())?;
    Some(format!(
        "{} leads with {} against the baseline's {}. Those scores chose it, so they flatter it and do not show that it is better.",
        best.candidate_id,
        figure(best.objective?),
        figure(run.baseline()?.objective?)
    ))
}

/// Why the run stopped and what it cost. A run with no search has no budget of proposals, and keeps nothing.
pub fn ending(run: &RunView) -> String {
    if run.config.overrides.mode.has_search() {
        return stopping(run);
    }
    let is_complete =
        run.board.status == RunStatus::Finished && run.board.stop_reason == Some(StopReason::Budget);
    let reason = if is_complete { "Finished" } else { stop_reason(run) };
    format!("{reason}. Spent: {}.", spending(&run.board))
}
