//! A candidate's trials as the page's script takes them, with their artifacts and transcripts.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::artifacts::{preview, transcript};
use super::metrics::figures;
use super::space::{Limits, SpaceLeft, text};
use crate::input::{as_text, first_few};
use crate::process::clip;
use crate::report::RunView;
use crate::report::candidate::{Candidate, shown_stage};
use crate::store::{Manifest, Trial, TrialStatus, read_journal};
use crate::strategy::figure;

/// How many of a candidate's trials have the content of their artifacts in the page.
const MOST_PREVIEWED: usize = 20;
/// A transcript may be this many times as long as another text.
const TRANSCRIPT_TEXTS: usize = 4;
const TRANSCRIPT_ENDING: &str = ".transcript.txt";

/// What a trial shows of a change against the candidate's parent. Those that explain a candidate best come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Broken,
    /// Its case passed in every repeat, but with a worse score.
    Worse,
    Fixed,
}

/// The trials that gave the candidate its score, as many as fit.
pub fn scored(
    run: &RunView,
    candidate: &Candidate,
    mut trials: Vec<Trial>,
    limits: Limits,
    space: &mut SpaceLeft,
) -> Value {
    let manifest = candidate.manifest;
    let fixed: HashSet<&String> = manifest.fixed.iter().collect();
    let broken: HashSet<&String> = manifest.broken.iter().collect();
    let change = |trial: &Trial| {
        let name = trial.name();
        let has_passed = trial.status == TrialStatus::Passed;
        let always_passed = || candidate.cases.get(&name).is_some_and(|case| case.passed == case.trials);
        if broken.contains(&name) && !has_passed {
            Some(Change::Broken)
        } else if broken.contains(&name) && always_passed() {
            Some(Change::Worse)
        } else {
            (fixed.contains(&name) && has_passed).then_some(Change::Fixed)
        }
    };
    // Changed and failed cases come first, in case not all trials fit.
    trials.sort_by_cached_key(|trial| {
        let change = change(trial);
        (change.is_none(), change, trial.status == TrialStatus::Passed)
    });
    if has_held_out_trials(run) {
        trials.iter_mut().for_each(remove_texts);
    }
    let items = trials.iter().map(|trial| item(run, trial, change(trial), limits));
    let mut list = space.fill(1, trials.len(), items);
    let shown = list["items"].as_array().map_or(0, Vec::len);
    let evaluation = run.dir.candidate(manifest.candidate_id).evaluation("");
    list["previews"] = previews(&evaluation, &trials[..shown], limits, space).into();
    list["file"] = format!("evaluation/{}trials.jsonl", shown_stage(run).prefix()).into();
    list
}

/// The trials that its proposer ran with `metaharness try`, in their order. They are of search cases only.
pub fn tried(
    run: &RunView,
    manifest: &Manifest,
    limits: Limits,
    space: &mut SpaceLeft,
    warnings: &mut Vec<String>,
) -> Value {
    if manifest.try_trials == 0 {
        return Value::Null;
    }
    let mut trials = Vec::new();
    let file = run.dir.candidate(manifest.candidate_id).try_trials_file();
    // A try's files are not kept, and their paths would name those of the search.
    let read = read_journal(&file, |trial: Trial| trials.push(Trial { artifacts: Vec::new(), ..trial }));
    if let Err(error) = read {
        warnings.push(format!("{error:#}"));
    }
    let mut list = space.fill(3, trials.len(), trials.iter().map(|trial| item(run, trial, None, limits)));
    list["previews"] = json!({});
    list["file"] = "proposal/try_trials.jsonl".into();
    list
}

/// Whether the run's search trials take in held-out cases, as those of an ablation or of a fixed arm do.
fn has_held_out_trials(run: &RunView) -> bool {
    let mode = &run.config.overrides.mode;
    let keys = ["split", "selection_tasks_file", "test_tasks_file"];
    (mode.is_ablation() || mode.cell().is_some_and(|cell| cell.fixed))
        && keys.iter().any(|key| !run.config.config[key].is_null())
}

fn remove_texts(trial: &mut Trial) {
    trial.input = Value::Null;
    trial.expected = Value::Null;
    trial.output = Value::Null;
    trial.artifacts.clear();
    trial.artifacts_left_out.clear();
    trial.feedback = "This may be a held-out case, so its texts are only in the run folder.".into();
}

fn transcripts(trial: &Trial) -> impl Iterator<Item = &String> {
    trial.artifacts.iter().filter(|path| path.ends_with(TRANSCRIPT_ENDING))
}

fn other_files(trial: &Trial) -> impl Iterator<Item = &String> {
    trial.artifacts.iter().filter(|path| !path.ends_with(TRANSCRIPT_ENDING))
}

fn item(run: &RunView, trial: &Trial, change: Option<Change>, limits: Limits) -> Value {
    // A text that was not recorded stays `null`, so that the page can tell it from an empty one.
    let recorded = |value: &Value| (!value.is_null()).then(|| text(&as_text(value), limits.text));
    let mut item = json!({
        "case": clip(&trial.name(), 200),
        "repeat": trial.repeat,
        "status": trial.status,
        "change": change,
        "score": trial.score.map(figure),
        // The Python tool did not record a trial's time.
        "seconds": run.python.is_none().then(|| figure(trial.seconds)),
        "input": recorded(&trial.input),
        "expected": recorded(&trial.expected),
        "output": recorded(&trial.output),
        "feedback": text(&trial.feedback, limits.text),
        "metrics": figures(&trial.metrics, 2 * limits.list),
        "transcripts": first_few(transcripts(trial).map(|path| text(path, 300)), limits.list),
        "artifacts": first_few(other_files(trial).map(|path| text(path, 300)), limits.list),
        "left_out": limits.names(&trial.artifacts_left_out),
    });
    // Most trials lack most of these, and the page has room for more trials without them.
    if let Some(fields) = item.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
    item
}

/// The content of the trials' files by their paths, in the space that the trials have left. Transcripts come first.
fn previews(
    evaluation: &Path,
    trials: &[Trial],
    limits: Limits,
    space: &mut SpaceLeft,
) -> Map<String, Value> {
    let mut previews = Map::new();
    let mut add = |path: &str, content: Value| {
        let path = text(path, 300);
        let fits = space.take(&json!([path, content]));
        if fits {
            previews.insert(path, content);
        }
        fits
    };
    for path in trials.iter().flat_map(|trial| transcripts(trial).take(limits.list)) {
        let Some(content) = transcript(evaluation, path, TRANSCRIPT_TEXTS * limits.text) else { continue };
        if !add(path, content) {
            break;
        }
    }
    for trial in trials.iter().take(MOST_PREVIEWED) {
        // A solver's raw stream says the same as its transcript.
        let is_stream = |path: &str| {
            let stem = path.strip_suffix(".jsonl");
            transcripts(trial).any(|transcript| transcript.strip_suffix(TRANSCRIPT_ENDING) == stem)
        };
        for path in other_files(trial).take(limits.list).filter(|path| !is_stream(path)) {
            if let Some(content) = preview(evaluation, path, limits.text) {
                add(path, content);
            }
        }
    }
    previews
}
