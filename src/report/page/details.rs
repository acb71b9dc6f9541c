//! Each candidate's description, diff, trials and proposer's trace, cut down to its share of the page.

use serde_json::{Value, json};

use super::document::embedded;
use super::metrics::figures;
use super::space::{Limits, MOST_BYTES, SpaceLeft, head, text};
use super::{roles, trials};
use crate::input::as_text;
use crate::process::clip;
use crate::report::candidate::Candidate;
use crate::report::words::{dollars, plural};
use crate::report::{DiffLine, RunView, highlight};
use crate::store::{CandidateId, Manifest, Origin, Trial, read_json};
use crate::strategy::{figure, signed};

/// As much of a patch as fits into a third of the space.
fn diff(space: &mut SpaceLeft, patch: &[u8]) -> Value {
    let patch = String::from_utf8_lossy(patch);
    let width = (space.0 / 20).clamp(100, 2000);
    let lines = highlight(&patch, space.0 / 3).map(|line| diff_item(&clip_line(line, width)));
    space.fill(3, patch.lines().count(), lines)
}

/// A line of a diff as the page's script takes it: its text, or its pieces if some of them stand out.
fn diff_item(line: &DiffLine) -> Value {
    if line.changed.is_empty() { json!(line.text) } else { json!(line.pieces()) }
}

/// Cuts the middle out of a long line, and keeps the highlights of its head and its tail.
fn clip_line(line: DiffLine, width: usize) -> DiffLine {
    let text = clip(&line.text, width).into_owned();
    // The note that stands for the middle is on a line of its own.
    let Some((head, rest)) = text.split_once('\n') else { return line };
    let Some((_, tail)) = rest.split_once('\n') else { return line };
    let old_tail_start = line.text.len() - tail.len();
    let moved = |at: usize| at.saturating_sub(old_tail_start) + text.len() - tail.len();
    let in_head = line.changed.iter().map(|range| range.start..range.end.min(head.len()));
    let in_tail = line.changed.iter().map(|range| moved(range.start)..moved(range.end));
    let changed = in_head.chain(in_tail).filter(|range| !range.is_empty()).collect();
    DiffLine { kind: line.kind, text, changed }
}

/// All that the page says of one candidate, in about `bytes`.
pub fn details(
    run: &RunView,
    candidate: &Candidate,
    trials: Vec<Trial>,
    bytes: usize,
    warnings: &mut Vec<String>,
) -> Value {
    let manifest = candidate.manifest;
    let folder = run.dir.candidate(manifest.candidate_id);
    let limits = Limits::within(bytes);
    let is_proposed = roles::is_proposed(run, manifest);
    let is_side = !run.config.overrides.mode.has_winner();
    let mut all = json!({
        "id": manifest.candidate_id,
        "parents": manifest.parent_candidate_ids,
        "outcome": manifest.outcome,
        "standing": text(&roles::standing(run, manifest), 80),
        "mark": roles::mark(run, candidate),
        "score": candidate.score().map(figure),
        "interval": candidate.interval.map(|ends| ends.map(figure).join(" to ")),
        "change": manifest.delta.zip(manifest.compared_with).map(|(delta, other)| format!("{} against {other}", signed(delta))),
        "test": held_out_score(run, manifest).filter(|_| !is_side).map(figure),
        "fixed": manifest.fixed_count,
        "broken": manifest.broken_count,
        "proposer": roles::proposer(run, manifest).map(|name| text(name, 80)),
        "origin": origin(run, manifest).map(|words| text(&words, 300)),
        "cost": is_proposed.then(|| manifest.cost_usd.map_or("unknown".into(), dollars)),
        "tried": tried(manifest),
        "idea": text(manifest.idea(), limits.text),
        // The side that a verdict judges has no reason of its own for its outcome.
        "why": if is_side && manifest.origin != Origin::Baseline { String::new() } else { text(&manifest.outcome_summary, limits.text) },
        // The summary names the cases that failed.
        "evaluation": if roles::is_verified_on_held_out(run) { String::new() } else { text(&manifest.evaluation_summary, limits.text) },
        "predicted": limits.names(&manifest.predicted_fixes),
        "warnings": limits.names(&manifest.warnings),
        "metrics": figures(manifest.deciding_metrics(), 2 * limits.list),
    });
    let mut space = SpaceLeft(bytes.saturating_sub(embedded(&all).len()));
    all["diff"] = diff(&mut space, &head(&folder.proposal("workspace.diff"), 4 * MOST_BYTES));
    if let Some(patch) = whole_patch(run, candidate) {
        all["whole"] = diff(&mut space, &patch);
    }
    let steps = steps(run, candidate, limits.text);
    all["steps"] = space.fill(2, steps.len(), steps.into_iter());
    all["tries"] = trials::tried(run, manifest, limits, &mut space, warnings);
    all["trials"] = trials::scored(run, candidate, trials, limits, &mut space);
    all
}

/// Its score on the test tasks. A verdict in stages corrects the plain mean, and the page gives only one of the two.
fn held_out_score(run: &RunView, manifest: &Manifest) -> Option<f64> {
    let plain = manifest.test_objective?;
    let Some(verdict) = &run.board.verdict else { return Some(plain) };
    let corrected = match manifest.candidate_id {
        CandidateId::BASELINE => verdict.baseline,
        id if id == verdict.best_candidate_id => verdict.best,
        _ => None,
    };
    corrected.or(Some(plain))
}

/// Where its files came from, if no proposer of this run wrote them.
fn origin(run: &RunView, manifest: &Manifest) -> Option<String> {
    match manifest.origin {
        Origin::Baseline | Origin::Proposer => None,
        Origin::Merge => Some("a merge, with no proposer".into()),
        Origin::Earlier => Some(match run.dir.earlier().ok().flatten() {
            Some(earlier) => format!("{} of the run {}", earlier.winner, earlier.run),
            None => "an earlier run".into(),
        }),
    }
}

/// What its proposer ran with `metaharness try`.
fn tried(manifest: &Manifest) -> Option<String> {
    let cost = manifest.try_usd.map(|usd| format!(" for {}", dollars(usd))).unwrap_or_default();
    (manifest.try_trials > 0).then(|| plural(manifest.try_trials, "trial") + &cost)
}

/// What the list of candidates shows of one's [`details`].
pub fn listing(details: &Value) -> Value {
    let words = ["idea", "why", "evaluation"]
        .iter()
        .filter_map(|key| details[key].as_str())
        .find(|words| !words.is_empty());
    let words: String = words.unwrap_or_default().chars().take(160).collect();
    let [id, standing, mark, score, proposer] =
        ["id", "standing", "mark", "score", "proposer"].map(|key| &details[key]);
    json!({
        "id": id, "outcome": details["outcome"], "standing": standing, "mark": mark, "score": score,
        "proposer": proposer, "words": words,
    })
}

/// The patch from the baseline to the winner. It is `None` for other candidates, if it equals the winner's own diff,
/// or if the run has no snapshots.
fn whole_patch(run: &RunView, candidate: &Candidate) -> Option<Vec<u8>> {
    let manifest = candidate.manifest;
    let is_deep = manifest.parent_candidate_ids.first().is_some_and(|parent| parent.0 > 0);
    let best = run.best().filter(|best| is_deep && best.candidate_id == manifest.candidate_id)?;
    run.objects().ok()?.patch(run.tree("baseline").ok()?, run.tree_of(best).ok()??).ok()
}

/// The prompt, then what the proposer did: an agent's events, or a script's output.
fn steps(run: &RunView, candidate: &Candidate, text_limit: usize) -> Vec<Value> {
    let folder = run.dir.candidate(candidate.manifest.candidate_id);
    let file = |(title, name): (&str, &str)| {
        let content = text(
            String::from_utf8_lossy(&head(&folder.proposal(name), MOST_BYTES)).trim_end(),
            2 * text_limit,
        );
        (!content.is_empty()).then(|| json!({"title": title, "output": content}))
    };
    let event = |event: &Value| {
        let [said, command, output] =
            ["text", "command", "output"].map(|key| text(&as_text(&event[key]), text_limit));
        let files: Vec<_> = event["file_changes"].as_array().into_iter().flatten().map(as_text).collect();
        let title = event["tool_name"].as_str().or(event["kind"].as_str()).unwrap_or("event");
        let is_empty = said.is_empty() && command.is_empty() && output.is_empty() && files.is_empty();
        (!is_empty).then(|| json!({"title": text(title, 80), "text": said, "command": command, "output": output, "files": text(&files.join(", "), text_limit)}))
    };
    let events: Vec<Value> = read_json(&folder.proposal("events.json")).unwrap_or_default();
    let outputs = [("Output", "stdout.txt"), ("Error output", "stderr.txt")].into_iter().filter_map(file);
    file(("Prompt", "prompt.txt")).into_iter().chain(events.iter().filter_map(event)).chain(outputs).collect()
}
