//! Tables of differences with their intervals: the verdict on each data set and metric, and what each part of a pruned
//! file adds.

use serde_json::{Value, json};

use super::verdict::tone;
use crate::report::claims::{change, data_sets, finding, interval};
use crate::report::pruning::{part_finding, pruning_notes, shown_cost};
use crate::report::words::plural;
use crate::report::{RunView, one_line};
use crate::run::{PartStatus, PrunedPart, PruningResult};
use crate::store::{CandidateId, Claim, Verdict};
use crate::strategy::{figure, signed};

/// Places the intervals of a table on one line that includes zero.
struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    fn over(intervals: impl Iterator<Item = [f64; 2]>) -> Self {
        let ends: Vec<f64> = intervals.flatten().collect();
        Self { low: ends.iter().copied().fold(0.0, f64::min), high: ends.iter().copied().fold(0.0, f64::max) }
    }

    /// Where zero, an estimate and the ends of its interval lie, in percent of the line.
    fn bar(&self, delta: f64, [low, high]: [f64; 2]) -> Value {
        let place = |value: f64| {
            let share = (value - self.low) / (self.high - self.low);
            format!("{:.1}", if share.is_finite() { 100.0 * share.clamp(0.0, 1.0) } else { 50.0 })
        };
        json!({"zero": place(0.0), "at": place(delta), "low": place(low), "high": place(high)})
    }
}

/// The run's verdict, if it compares two versions.
fn comparison(run: &RunView) -> Option<&Verdict> {
    run.board.verdict.as_ref().filter(|verdict| verdict.best_candidate_id != CandidateId::BASELINE)
}

fn interval_words(ci95: Option<[f64; 2]>) -> String {
    match ci95 {
        None => "none".into(),
        Some([low, high]) if low == high => "exact".into(),
        Some(_) => interval(ci95),
    }
}

/// The cells that data sets and metrics share.
fn claim_row(name: &str, claim: &Claim) -> Value {
    json!({
        "name": one_line(name),
        "baseline": figure(claim.baseline),
        "best": figure(claim.best),
        "difference": signed(claim.delta),
        "interval": interval_words(claim.ci95),
        "tone": tone(claim.status),
        "finding": if claim.note.is_some() { "no claim".into() } else { finding(claim) },
        "reason": claim.note.as_ref().map(|why| format!("as {}", one_line(why))),
    })
}

pub fn of_data_sets(run: &RunView) -> Vec<Value> {
    let claims: Vec<_> = comparison(run).into_iter().flat_map(data_sets).collect();
    let scale = Scale::over(claims.iter().filter_map(|(_, claim)| claim.ci95));
    let row = |(id, claim): (&String, &Claim)| {
        let mut row = claim_row(id, claim);
        row["about"] = plural(claim.cases, "case").into();
        row["bar"] = claim.ci95.map(|ends| scale.bar(claim.delta, ends)).into();
        row
    };
    claims.into_iter().map(row).collect()
}

pub fn of_metrics(run: &RunView) -> Vec<Value> {
    let Some(verdict) = comparison(run) else { return Vec::new() };
    let row = |(name, claim): (&String, &Claim)| {
        let mut row = claim_row(name, claim);
        let is_goal = verdict.goal.as_ref().is_some_and(|goal| goal.metric == *name);
        row["about"] = is_goal.then_some("the goal").into();
        row["difference"] = change(claim).into();
        row
    };
    verdict.metrics.iter().map(row).collect()
}

pub fn of_parts(pruning: &PruningResult) -> Value {
    let cost = shown_cost(pruning);
    let scale = Scale::over(pruning.sections.iter().filter_map(|part| Some(part.score?.ci95)));
    let row = |part: &PrunedPart| {
        let spent = cost.and_then(|name| part.costs.get(name));
        json!({
            "name": format!("{}. {}", part.number, one_line(&part.title)),
            "about": format!("line {}, {}", part.line, plural(part.bytes, "byte")),
            "score": part.score.map(|it| [signed(it.delta), interval_words(Some(it.ci95))]),
            "cost": spent.map(|it| [signed(it.delta), interval_words(Some(it.ci95))]),
            "bar": part.score.map(|it| scale.bar(it.delta, it.ci95)),
            "finding": part_finding(part.status),
            "tone": match part.status {
                PartStatus::Helps => "good",
                PartStatus::Hurts => "bad",
                PartStatus::NoEffectShown | PartStatus::Pinned => "open",
            },
        })
    };
    json!({
        "file": one_line(&pruning.file),
        "by": pruning.by,
        "sample": format!("{} of {}", plural(pruning.trials, "trial"), plural(pruning.subsets, "subset")),
        "cost": cost,
        "rows": pruning.sections.iter().map(row).collect::<Vec<_>>(),
        "notes": pruning_notes(pruning),
    })
}
