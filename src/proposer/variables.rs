//! The variables of the prompts' templates. `docs/proposers.md` lists them.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::evidence::{Example, Sample, TaskScore};
use super::excerpt::{exchange_line, feedback_line, one_line};
use super::experience::Visible;
use super::{Request, SearchState};
use crate::config::{Config, Direction, ScopeMode, TextOr};
use crate::input::as_text;
use crate::process::clip;
use crate::store::{Earlier, EarlierAttempt, Manifest, Metrics, Trial};
use crate::strategy::figure;
use crate::task::Task;

/// How many of each the prompt lists. The rest are in the experience folder.
const RECENT: usize = 8;
const EARLIER: usize = 20;
const TASKS: usize = 25;
const FRONTIER: usize = 10;
const METRICS: usize = 8;
/// The most bytes of an example's input, output or feedback.
const LONGEST_FIELD: usize = 2000;

fn line(text: &str) -> String {
    one_line(text, 300)
}

fn score(value: Option<f64>) -> String {
    value.map_or("nothing".into(), figure)
}

/// What the parent's search trials show.
pub(super) fn of_trials(config: &Config, state: &SearchState, request: &Request, sample: &Sample) -> Value {
    let (passes, failures): (Vec<_>, Vec<_>) =
        sample.examples.iter().map(example).partition(|it| it["status"] == "passed");
    let (tasks, task_count) = task_rows(config, state, request);
    json!({
        "has_solvers": state.set.tasks().any(|task| task.kind.repository().is_some()),
        "task_count": task_count,
        "tasks": tasks,
        "failure_count": sample.failure_count,
        "failures": failures,
        "passes": passes,
    })
}

/// Adds the variables that only the `model` backend's prompt has.
pub(super) fn add_model_variables(values: &mut Value) {
    for list in ["files", "other_files", "unshown_files", "other_paths", "file_starts"] {
        values[list] = json!([]);
    }
    values["only_file"] = Value::Null;
    values["prompt_tokens"] = 0.into();
    values["trace_evidence"] = "".into();
}

/// Gives an item to each list of `values` that only fills as a run goes on, to try a template out.
pub(super) fn with_one_of_each(mut values: Value) -> Value {
    // No figure is 0 or missing, since a template may divide by it.
    let metrics = Metrics::from([("cost_usd".into(), 1.0)]);
    let manifest = Manifest { objective: Some(1.0), metrics: metrics.clone(), ..Manifest::default() };
    let trial = Trial { score: Some(1.0), ..Trial::default() };
    let case = example(&Example { trial, files: vec!["logs/task.log".into()] });
    let task = TaskScore { task: "task".into(), cases: 1, trials: 1, passed: 1, score: Some(1.0), metrics };
    let items = [
        ("history", history_entry(&Visible::of(&manifest), String::new())),
        ("earlier", earlier_entry(&EarlierAttempt::default())),
        ("axes", axis(&("cost_usd", Direction::Minimize))),
        ("frontier", frontier_member(&manifest, &[("cost_usd", Direction::Minimize)])),
        ("tasks", task_row(&task, Some(String::new()), Some(1.0), vec!["cost_usd 1".into()])),
        ("failures", case.clone()),
        ("passes", case),
        ("steering", "".into()),
    ];
    for (list, item) in items {
        values[list] = json!([item]);
    }
    values
}

pub(super) fn of_config(config: &Config) -> Value {
    let agent_checks = config.agent_checks.iter().map(|(name, check)| match check {
        TextOr::Text(command) => json!({"name": name, "command": command, "rubric": null}),
        TextOr::Keys(judged) => json!({"name": name, "command": null, "rubric": judged.in_words()}),
    });
    let model = config.model.as_ref();
    json!({
        "objective": config.objective,
        "constraints": config.constraints,
        "direction": config.direction,
        "score": config.score,
        "reduce": config.reduce,
        "margin": config.margin.map(figure),
        "allowed_write_paths": config.allowed_write_paths.iter().map(|entry| &entry.path).collect::<Vec<_>>(),
        "single_class": config.write_scope_mode == ScopeMode::SingleClass,
        "max_file_bytes": config.max_file_bytes,
        "agent_checks": agent_checks.collect::<Vec<_>>(),
        "frozen_model": model.map(|it| json!({"name": it.name, "temperature": it.temperature, "max_tokens": it.max_tokens})),
        "required_files": config.required_files,
        "validate_command": config.validate_command,
    })
}

pub(super) fn of_history(state: &SearchState, request: &Request, earlier: Option<&Earlier>) -> Value {
    let attempts = earlier.map_or(&[][..], |earlier| &earlier.attempts);
    let earlier = attempts[attempts.len().saturating_sub(EARLIER)..].iter().map(earlier_entry);
    let history = state.history;
    let parent = &history[request.parents[0].0];
    let best = history.iter().rfind(|manifest| manifest.was_best()).unwrap_or(parent);
    let recent = history[history.len().saturating_sub(RECENT).max(1)..].iter().map(|manifest| {
        let seen = Visible::of(manifest);
        let reason = seen.reason_with_effects(
            manifest,
            state.frontier.contains(&manifest.candidate_id),
            state.axes.iter().map(|it| it.0),
        );
        history_entry(&seen, reason)
    });
    let frontier =
        state.frontier.iter().take(FRONTIER).map(|id| frontier_member(&history[id.0], &state.axes));
    json!({
        "candidate_id": request.id,
        "parent_id": parent.candidate_id,
        "parent_score": score(parent.objective),
        "parent_summary": format!("Of its cases, {}.", parent.evaluation_summary),
        "best_id": best.candidate_id,
        "best_score": score(best.objective),
        "baseline_score": score(history[0].objective),
        "other_parent_id": request.parents.get(1),
        "conflicts": request.conflicts,
        "batch_size": request.batch_size,
        "batch_position": request.batch_position,
        "try_trials": request.try_trials,
        "history": recent.collect::<Vec<_>>(),
        "earlier": earlier.collect::<Vec<_>>(),
        "axes": state.axes.iter().map(axis).collect::<Vec<_>>(),
        "frontier": frontier.collect::<Vec<_>>(),
    })
}

fn history_entry(seen: &Visible, reason: String) -> Value {
    json!({"id": seen.candidate_id, "outcome": seen.outcome, "idea": line(seen.idea()), "reason": reason, "diff": ""})
}

fn earlier_entry(it: &EarlierAttempt) -> Value {
    json!({"run": it.run, "id": it.candidate_id, "outcome": it.outcome, "idea": line(&it.idea), "reason": it.reason, "diff": ""})
}

fn axis((name, direction): &(&str, Direction)) -> Value {
    json!({"name": name, "direction": direction})
}

fn frontier_member(manifest: &Manifest, axes: &[(&str, Direction)]) -> Value {
    let values: Vec<_> = axes.iter().map(|(name, _)| score(manifest.metrics.get(*name).copied())).collect();
    json!({"id": manifest.candidate_id, "score": score(manifest.objective), "axes": values})
}

/// The parent's worst tasks, and how many it has in all.
fn task_rows(config: &Config, state: &SearchState, request: &Request) -> (Vec<Value>, usize) {
    let mut rows = state.task_scores(request.parents[0]);
    let rank = |row: &TaskScore| row.score.map_or(f64::NEG_INFINITY, |score| score * config.direction.sign());
    rows.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    let baseline = state.task_scores(Default::default());
    let named = state.goal_metrics(config);
    let describe = |row: &TaskScore| {
        // Times differ from run to run, and the parts of a total of tokens would crowd out the task's own metrics.
        let is_telling = |(name, value): &(&String, &f64)| {
            **value != 0.0
                && !name.ends_with("seconds")
                && (!name.ends_with("_tokens") || name.starts_with("output"))
        };
        let others = row.metrics.iter().filter(is_telling).map(|(name, _)| name.as_str());
        let names: IndexSet<&str> = named.iter().copied().chain(others).collect();
        let metrics =
            names.into_iter().filter_map(|name| Some(format!("{name} {}", figure(*row.metrics.get(name)?))));
        let setup = state.set.tasks().find(|task| task.id == row.task).map(setup_of);
        let before = baseline.iter().find(|it| it.task == row.task).and_then(|it| it.score);
        task_row(row, setup, before, metrics.take(METRICS.max(named.len())).collect())
    };
    (rows.iter().take(TASKS).map(describe).collect(), rows.len())
}

fn task_row(
    row: &TaskScore,
    setup: Option<String>,
    baseline_score: Option<f64>,
    metrics: Vec<String>,
) -> Value {
    json!({
        "id": row.task,
        "cases": row.cases,
        "trials": row.trials,
        "passed": row.passed,
        "setup": setup,
        "score": score(row.score),
        "baseline_score": score(baseline_score),
        "metrics": metrics,
    })
}

/// How a task of many cases runs the harness and grades it. Any other task's command may be its answer.
fn setup_of(task: &Task) -> String {
    let spec = &task.spec;
    let grader = spec["grader"].as_str().or(spec["grader"]["type"].as_str());
    let keys =
        [("command", spec["command"].as_str()), ("protocol", spec["protocol"].as_str()), ("grader", grader)];
    let known = keys.into_iter().filter(|_| spec.get("path").is_some() || task.kind.lists_cases());
    known.filter_map(|(key, value)| Some(format!("{key} `{}`", line(value?)))).collect::<Vec<_>>().join(", ")
}

fn example(Example { trial, files }: &Example) -> Value {
    // Each member of an object is shortened by itself, so that a long one does not push the others out.
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::Object(members) if as_text(value).len() > LONGEST_FIELD => {
            let short = |(key, value): (&String, &Value)| {
                format!("{key}: {}\n", clip(&as_text(value), LONGEST_FIELD * 3 / 4 / members.len()))
            };
            members.iter().map(short).collect()
        }
        _ => as_text(value).into_owned(),
    };
    let field = |text: &str| clip(text.trim(), LONGEST_FIELD).into_owned();
    let [input, expected, output] = [&trial.input, &trial.expected, &trial.output].map(text);
    let gist = [feedback_line(trial), exchange_line(trial)].into_iter().filter(|part| !part.is_empty());
    json!({
        "name": trial.name(),
        "task": trial.task,
        "status": trial.status,
        "score": score(trial.score),
        "input": field(&input),
        "expected": field(&expected),
        "output": field(&output),
        "feedback": field(&trial.feedback),
        "gist": gist.collect::<Vec<_>>().join("; "),
        "files": files,
        "trace": "",
    })
}
