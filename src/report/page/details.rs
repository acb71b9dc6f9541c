//! Each candidate's description, diff, trials and proposer's trace, cut down to its share of the page.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use super::artifacts::preview;
use super::document::embedded;
use crate::input::{as_text, first_few};
use crate::process::clip;
use crate::report::candidate::Candidate;
use crate::report::words::dollars;
use crate::report::{DiffLine, RunView, for_terminal, highlight};
use crate::store::{Metrics, Trial, TrialStatus, read_json};
use crate::strategy::{figure, signed};

/// The bytes that all candidates share, and the most that one gets.
const ALL_BYTES: usize = 11_000_000;
const MOST_BYTES: usize = 600_000;
/// How many of a candidate's trials have the content of their artifacts in the page.
const MOST_PREVIEWED: usize = 20;
/// These metrics are sums that only restate the score, so they are not shown.
const BOOKKEEPING: [&str; 2] = ["weight_hit", "weight_total"];

/// The bytes for one of `count` candidates. The baseline and the best always get the most.
pub fn share(count: usize, is_main: bool) -> usize {
    if is_main { MOST_BYTES } else { (ALL_BYTES / count).min(MOST_BYTES) }
}

/// The metrics that are worth showing.
pub fn shown(metrics: &Metrics) -> impl Iterator<Item = (&String, f64)> {
    metrics
        .iter()
        .filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str()))
        .map(|(name, value)| (name, *value))
}

fn figures(metrics: &Metrics, most: usize) -> Vec<[String; 2]> {
    shown(metrics).take(most).map(|(name, value)| [text(name, 80), figure(value)]).collect()
}

fn text(text: &str, most: usize) -> String {
    for_terminal(&clip(&console::strip_ansi_codes(text), most)).into_owned()
}

/// The start of a file, or nothing if it cannot be read.
fn head(file: &Path, most: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(most as u64).read_to_end(&mut bytes));
    if read.is_ok() { bytes } else { Vec::new() }
}

/// The bytes that are left of a candidate's share. Text is counted as it will stand in the page, after escaping.
struct SpaceLeft(usize);

impl SpaceLeft {
    /// Takes the first items that fit into 1/`parts` of the bytes that are left, and says how many of `total` are
    /// left out.
    fn fill(&mut self, parts: usize, total: usize, items: impl Iterator<Item = Value>) -> Value {
        let floor = self.0 - self.0 / parts;
        let mut taken = Vec::new();
        for item in items {
            let size = embedded(&item).len() + 1;
            if self.0 < floor + size {
                break;
            }
            self.0 -= size;
            taken.push(item);
        }
        json!({"omitted": total - taken.len(), "items": taken})
    }

    /// Takes the space for one item, if it fits.
    fn take(&mut self, item: &Value) -> bool {
        self.0.checked_sub(embedded(item).len()).map(|left| self.0 = left).is_some()
    }

    fn diff(&mut self, parts: usize, patch: &[u8]) -> Value {
        let patch = String::from_utf8_lossy(patch);
        let width = (self.0 / 20).clamp(100, 2000);
        let lines = highlight(&patch, self.0 / parts).map(|line| diff_item(&clip_line(line, width)));
        self.fill(parts, patch.lines().count(), lines)
    }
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
pub fn details(run: &RunView, candidate: &Candidate, mut trials: Vec<Trial>, bytes: usize) -> Value {
    let manifest = candidate.manifest;
    let folder = run.dir.candidate(candidate.manifest.candidate_id);
    // Escaping can make a text six times as long.
    let text_limit = (bytes / 30).clamp(60, 4000);
    let list_limit = (bytes / 1500).clamp(2, 40);
    let names = |names: &[String]| first_few(names.iter().map(|name| text(name, 120)), list_limit.min(6));
    let mut all = json!({
        "id": manifest.candidate_id,
        "parents": manifest.parent_candidate_ids,
        "outcome": manifest.outcome,
        "mark": candidate.mark,
        "score": candidate.score().map(figure),
        "interval": candidate.interval.map(|ends| ends.map(figure).join(" to ")),
        "change": manifest.delta.zip(manifest.compared_with).map(|(delta, other)| format!("{} against {other}", signed(delta))),
        "test": manifest.test_objective.map(figure),
        "fixed": manifest.fixed_count,
        "broken": manifest.broken_count,
        "cost": manifest.cost_usd.map(dollars),
        "idea": text(manifest.idea(), text_limit),
        "why": text(&manifest.outcome_summary, text_limit),
        "evaluation": text(&manifest.evaluation_summary, text_limit),
        "predicted": names(&manifest.predicted_fixes),
        "warnings": names(&manifest.warnings),
        "metrics": figures(manifest.deciding_metrics(), 2 * list_limit),
    });
    let mut space = SpaceLeft(bytes.saturating_sub(embedded(&all).len()));
    all["diff"] = space.diff(3, &head(&folder.proposal("workspace.diff"), 4 * MOST_BYTES));
    if let Some(patch) = whole_patch(run, candidate) {
        all["whole"] = space.diff(3, &patch);
    }
    let steps = steps(run, candidate, text_limit);
    all["steps"] = space.fill(2, steps.len(), steps.into_iter());

    // Broken, fixed and failed cases explain a candidate best, so they come first in case not all trials fit.
    trials.sort_by_cached_key(|trial| {
        let name = trial.name();
        (
            !manifest.broken.contains(&name),
            !manifest.fixed.contains(&name),
            trial.status == TrialStatus::Passed,
        )
    });
    if has_held_out_trials(run) {
        for trial in &mut trials {
            [trial.input, trial.expected, trial.output] = [Value::Null, Value::Null, Value::Null];
            trial.artifacts.clear();
            trial.artifacts_left_out.clear();
            trial.feedback = "This may be a held-out case, so its texts are only in the run folder.".into();
        }
    }
    let trial = |trial: &Trial| {
        let [input, expected, output] =
            [&trial.input, &trial.expected, &trial.output].map(|value| text(&as_text(value), text_limit));
        json!({
            "case": clip(&trial.name(), 200), "repeat": trial.repeat, "status": trial.status, "score": trial.score.map(figure),
            "seconds": figure(trial.seconds), "input": input, "expected": expected, "output": output,
            "feedback": text(&trial.feedback, text_limit), "metrics": figures(&trial.metrics, 2 * list_limit),
            "artifacts": first_few(trial.artifacts.iter().map(|path| text(path, 300)), list_limit),
            "left_out": names(&trial.artifacts_left_out),
        })
    };
    all["trials"] = space.fill(1, trials.len(), trials.iter().map(trial));

    // The files' content gets only the space that the trials have left.
    let evaluation = folder.evaluation("");
    let files = trials.iter().take(MOST_PREVIEWED).flat_map(|trial| trial.artifacts.iter().take(list_limit));
    let previews = files.filter_map(|path| Some((text(path, 300), preview(&evaluation, path, text_limit)?)));
    all["previews"] = previews.filter(|entry| space.take(&json!(entry))).collect();
    all
}

/// Whether the run's search trials take in held-out cases, as those of an ablation or of a fixed arm do.
fn has_held_out_trials(run: &RunView) -> bool {
    let mode = &run.config.overrides.mode;
    let keys = ["split", "selection_tasks_file", "test_tasks_file"];
    (mode.is_ablation() || mode.cell().is_some_and(|cell| cell.fixed))
        && keys.iter().any(|key| !run.config.config[key].is_null())
}

/// What the list of candidates shows of one's [`details`].
pub fn listing(details: &Value) -> Value {
    let words = ["idea", "why", "evaluation"]
        .iter()
        .filter_map(|key| details[key].as_str())
        .find(|words| !words.is_empty());
    let words: String = words.unwrap_or_default().chars().take(160).collect();
    let [id, outcome, mark, score] = ["id", "outcome", "mark", "score"].map(|key| &details[key]);
    json!({"id": id, "outcome": outcome, "mark": mark, "score": score, "words": words})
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
