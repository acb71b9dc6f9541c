//! The verdict of `verify` as a comment for a pull request.

use super::claims::{change, data_sets, finding, interval};
use super::verdict::{lines_without_claims, side_names};
use super::{RunView, one_line, spending};
use crate::input::some_of;
use crate::store::Claim;
use crate::strategy::{figure, signed};

/// Text that a user or a task chose, made harmless: it forms no link, mention, tag or table cell.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".into(),
        '@' => "@\u{200b}".into(),
        '\\' | '|' | '[' | ']' | '*' => format!("\\{c}"),
        _ => c.to_string(),
    };
    one_line(text).chars().map(escape).collect()
}

/// A headline, a table of the metrics and data sets, and the caveats.
pub fn verification_markdown(run: &RunView) -> String {
    let mut lines = lines_without_claims(run).into_iter().map(|line| escaped(&line));
    let headline = lines.next().unwrap_or_default();
    let (status, sentence) = headline.split_once(". ").unwrap_or((&headline, ""));
    let mut text = format!("### metaharness {}\n\n{sentence}\n\n", status.replace("Verdict", "verdict"));
    if let Some(verdict) = &run.board.verdict
        && let (Some(before), Some(after), Some(delta)) = (verdict.baseline, verdict.best, verdict.delta)
    {
        let [baseline, _] = side_names(run, verdict).map(|name| escaped(&name));
        text += &format!(
            "| | {baseline} | Today | Difference | 95% interval | Finding |\n|---|--:|--:|--:|---|---|\n"
        );
        let found = match verdict.goal.as_ref().map(|goal| goal.within_margin) {
            None => verdict.status.name(),
            Some(Some(true)) => "within the margin",
            Some(Some(false)) => "beyond the margin",
            Some(None) => "not shown to be within the margin",
        };
        let score = [figure(before), figure(after), signed(delta), interval(verdict.ci95), found.into()];
        let cells = |claim: &Claim, change| {
            [figure(claim.baseline), figure(claim.best), change, interval(claim.ci95), finding(claim)]
        };
        let tasks = data_sets(verdict)
            .map(|(id, claim)| (format!("Task {}", escaped(id)), cells(claim, signed(claim.delta))));
        let metrics =
            verdict.metrics.iter().map(|(name, claim)| (escaped(name), cells(claim, change(claim))));
        for (label, cells) in [("**Score**".to_owned(), score)].into_iter().chain(tasks).chain(metrics) {
            text += &format!("| {label} | {} |\n", cells.join(" | "));
        }
        text += "\n";
    }
    let changed = run
        .manifests
        .get(1)
        .map(|today| format!("Changed: {}.", escaped(&some_of(&today.changed_files, 10))));
    for line in lines.chain(changed).chain([format!("Spent: {}.", spending(&run.board))]) {
        text += &format!("- {line}\n");
    }
    text
}
