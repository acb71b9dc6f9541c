//! What to try next, and on top of what: parents, merges, the frontier and its ties.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::run::Engine;
use crate::config::{Direction, SearchMode, SelectionPolicy};
use crate::proposer::Request;
use crate::stats::derive_seed;
use crate::store::{CandidateId, Manifest, Metrics, Origin, Outcome};
use crate::strategy::{Arm, case_wins, compare, dominates, draw_weighted, frontier, merge_promise};

/// What `selection_policy: pareto` minimizes: the first of these that is reported.
pub const CONTEXT_METRICS: [&str; 4] = ["context_len", "context_chars", "context_cost", "prompt_len"];
/// Wall time jitters, so it wins a tie only by this share.
const TIME_MARGIN: f64 = 0.2;

impl Engine<'_> {
    /// The frontier's axes beside the objective itself.
    pub fn cost_axes(&self, metrics: &Metrics) -> Vec<(&str, Direction)> {
        let config = self.config();
        // With no expression, `score` is the objective.
        let is_objective = |name: &str| name == "objective" || (name == "score" && config.score.is_none());
        let named = config
            .pareto
            .iter()
            .filter(|(name, _)| !is_objective(name))
            .map(|(name, way)| (name.as_str(), *way));
        let implied = config.pareto.is_empty() && config.selection_policy == SelectionPolicy::Pareto;
        named
            .chain(
                CONTEXT_METRICS
                    .into_iter()
                    .find(|name| implied && metrics.contains_key(*name))
                    .map(|name| (name, Direction::Minimize)),
            )
            .collect()
    }

    /// How `arm` is cheaper than `incumbent`, if it is, when both have the same score on all cases.
    pub fn wins_tie(&self, arm: Arm, incumbent: Arm) -> Option<String> {
        if self.config().pareto.is_empty() && self.config().selection_policy == SelectionPolicy::Single {
            return None;
        }
        let [new, old] =
            [arm, incumbent].map(|arm| self.referee.judge.estimate(arm).filter(|estimate| estimate.complete));
        if compare(new?.mean, old?.mean).is_lt() {
            return None;
        }
        let stage = self.bench.deciding();
        let [new, old] =
            [arm, incumbent].map(|arm| self.bench.sheet(stage, arm).metrics(self.bench.suite(stage).1));
        let is_jitter = |name: &str| {
            name == "seconds"
                && new
                    .get(name)
                    .zip(old.get(name))
                    .is_some_and(|(new, old)| (new - old).abs() < (TIME_MARGIN * old).max(0.05))
        };
        let axes: Vec<_> = self.cost_axes(&new).into_iter().filter(|(name, _)| !is_jitter(name)).collect();
        let figures = |(name, _): &(&str, Direction)| {
            Some(format!("{name} {} against {}", new.get(*name)?, old.get(*name)?))
        };
        dominates(&point(&new, &axes), &point(&old, &axes))
            .then(|| axes.iter().filter_map(figures).collect::<Vec<_>>().join(", "))
    }

    /// The distinct, fully scored candidates: the best first, then by age.
    fn contenders(&self) -> Vec<&Manifest> {
        let best = self.best();
        let is_scored = |manifest: &&Manifest| {
            manifest.complete && manifest.objective.is_some() && manifest.outcome != Outcome::NoChange
        };
        let is_first = |manifest: &&Manifest| {
            manifest.tree != best.tree && self.bench.arm_of(manifest.tree) == Some(manifest.candidate_id.0)
        };
        [best].into_iter().chain(self.history.iter().filter(is_first)).filter(is_scored).collect()
    }

    /// The best, and the candidates that no other beats on every axis, by objective.
    pub fn frontier(&self) -> Vec<&Manifest> {
        let (contenders, sign) = (self.contenders(), self.config().direction.sign());
        let axes = self.cost_axes(&self.best().metrics);
        let objective = |manifest: &Manifest| manifest.objective.map(|score| score * sign);
        let points: Vec<_> = contenders
            .iter()
            .map(|manifest| [vec![objective(manifest)], point(&manifest.metrics, &axes)].concat())
            .collect();
        let mut others: Vec<&Manifest> =
            frontier(&points).into_iter().filter(|&at| at > 0).map(|at| contenders[at]).collect();
        others.sort_by(|a, b| objective(b).partial_cmp(&objective(a)).unwrap_or(std::cmp::Ordering::Equal));
        contenders.into_iter().take(1).chain(others).collect()
    }

    /// The next round's candidates; none when there is nothing left to do.
    pub fn plan_round(&self, may_propose: bool) -> Result<Vec<Request>> {
        let (config, first) = (self.config(), self.history.len());
        let calls = self.history.iter().filter(|manifest| manifest.origin == Origin::Proposer).count();
        let mut requests = Vec::new();
        let mut pool = vec![(self.best().candidate_id, 1)];
        if config.search_mode == SearchMode::Frontier {
            let contenders = self.contenders();
            let means = |manifest: &&Manifest| {
                let means = self.bench.arm_of(manifest.tree).map(|arm| self.referee.judge.case_means(arm));
                means.into_iter().flatten().map(|mean| mean.unwrap_or(f64::NEG_INFINITY)).collect()
            };
            let (rows, front): (Vec<Vec<f64>>, _) = (contenders.iter().map(means).collect(), self.frontier());
            let on_front =
                |manifest: &Manifest| front.iter().any(|member| member.candidate_id == manifest.candidate_id);
            pool = contenders
                .iter()
                .zip(case_wins(&rows))
                .map(|(manifest, wins)| (manifest.candidate_id, wins + usize::from(on_front(manifest))))
                .collect();
            requests.extend(self.plan_merge(&contenders, &rows, may_propose)?);
            if requests.first().is_some_and(Request::is_free) {
                return Ok(requests);
            }
        }
        let batch_size = if may_propose { config.batch_size() } else { 0 };
        let weights: Vec<usize> = pool.iter().map(|(_, weight)| *weight).collect();
        for position in requests.len()..batch_size {
            // One of each batch builds on the best. The others go to the rest of the pool, if there is any.
            let draw = derive_seed(config.seed, "parent", (first + position) as u64);
            let has_others = weights.iter().skip(1).any(|&weight| weight > 0);
            let pick =
                if position % 2 == 1 && has_others { 1 + draw_weighted(&weights[1..], draw) } else { 0 };
            requests.push(Request {
                id: CandidateId(first + position),
                parents: vec![pool[pick].0],
                ..Request::default()
            });
        }
        for (position, request) in requests.iter_mut().enumerate() {
            (request.number, request.batch_size, request.batch_position) =
                (calls + position + 1, batch_size, position + 1);
        }
        Ok(requests)
    }

    /// The most promising untried merge into the best. Merges and proposals take turns.
    fn plan_merge(
        &self,
        contenders: &[&Manifest],
        rows: &[Vec<f64>],
        may_propose: bool,
    ) -> Result<Option<Request>> {
        if self.history.last().is_some_and(|last| last.origin == Origin::Merge) {
            return Ok(None);
        }
        let best = self.best();
        let ours = self.ancestry(best.candidate_id);
        let promise = |(other, row): (&&'_ Manifest, &Vec<f64>)| {
            Some((merge_promise(&rows[0], row)?, other.candidate_id))
        };
        let mut partners: Vec<_> = contenders.iter().zip(rows).filter_map(promise).collect();
        partners.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, other) in partners {
            let (parents, theirs) = (vec![best.candidate_id, other], self.ancestry(other));
            if ours.contains(&other)
                || theirs.contains(&best.candidate_id)
                || self.history.iter().any(|tried| tried.parent_candidate_ids == parents)
            {
                continue;
            }
            let base = ours.intersection(&theirs).max().copied().unwrap_or(CandidateId::BASELINE);
            let [base, ours, theirs] = [base, best.candidate_id, other]
                .map(|id| self.history[id.0].tree.context("a candidate has no snapshot"));
            let merged = self.site.objects.merge(base?, ours?, theirs?)?;
            let is_useful = if merged.conflicts.is_empty() {
                self.bench.arm_of(Some(merged.tree)).is_none()
            } else {
                may_propose
            };
            if is_useful {
                let conflicts = merged.conflicts.iter().map(ToString::to_string).collect();
                return Ok(Some(Request {
                    id: CandidateId(self.history.len()),
                    parents,
                    merged: Some(merged.tree),
                    conflicts,
                    ..Request::default()
                }));
            }
        }
        Ok(None)
    }

    /// A candidate and all that it descends from.
    fn ancestry(&self, id: CandidateId) -> BTreeSet<CandidateId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![id]);
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(&self.history[id.0].parent_candidate_ids);
            }
        }
        found
    }
}

/// The metrics on these axes, turned so that higher is better.
fn point(metrics: &Metrics, axes: &[(&str, Direction)]) -> Vec<Option<f64>> {
    axes.iter().map(|(name, way)| metrics.get(*name).map(|value| value * way.sign())).collect()
}
