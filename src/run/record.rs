//! Writes what was decided: each candidate's files, its manifest last, and the indexes.

use anyhow::Result;
use serde_json::json;

use super::events::Event;
use super::run::Engine;
use super::seal::{Tampered, list};
use crate::config::KeepWorkspaces;
use crate::eval::Site;
use crate::proposer::Claims;
use crate::store::{
    CandidateId, Manifest, Outcome, RunStatus, Stage, Validation, now, read_optional_json, write_json,
};
use crate::strategy::{Arm, compare, tidy};
use crate::workspace::{STATE_DIR, TreeId, copy_over, remove_all};

/// Under `keep_workspaces: auto`, a tree of at most this many files and bytes is small.
const SMALL_TREE: (usize, usize) = (500, 5 << 20);
/// How many fixed and broken cases a manifest names. `change_attribution.json` has them all.
const MOST_NAMED: usize = 100;

impl Engine<'_> {
    pub fn is_small(site: &Site, tree: TreeId) -> Result<bool> {
        site.objects.fits(tree, SMALL_TREE.0, SMALL_TREE.1)
    }

    /// Completes and commits a round's manifests.
    pub fn commit_round(&mut self, mut manifests: Vec<Manifest>) -> Result<()> {
        let was_noisy = self.board.noise.is_some_and(|noise| noise.noisy);
        self.referee.close_round(&mut self.bench)?;
        // The incumbent may have been measured again.
        if let Some(mut best) = (!self.history.is_empty()).then(|| self.best().clone())
            && self.bench.arm_of(best.tree).is_some_and(|arm| self.count_trials(arm) != best.trial_count)
        {
            self.enter_scores(&mut best)?;
            self.rewrite(best)?;
        }
        for manifest in &mut manifests {
            if manifest.compared_with.is_some() || manifest.outcome == Outcome::Baseline {
                self.enter_scores(manifest)?;
            }
        }
        self.commit(manifests)?;
        self.bench.round += 1;
        if let Some(noise) = self.board.noise.filter(|noise| noise.noisy && !was_noisy) {
            self.herald.tell(Event::NoiseFound(noise))?;
        }
        Ok(())
    }

    /// Commits, unscored, the candidates of a round in which something was tampered with.
    pub fn commit_suspects(
        &mut self,
        mut manifests: Vec<Manifest>,
        Tampered(files): &Tampered,
    ) -> Result<()> {
        for manifest in &mut manifests {
            manifest.outcome = Outcome::ScopeViolation;
            manifest.outcome_summary = format!("{} changed during its round", list(files));
            manifest.scope_violation_paths = files.keys().cloned().collect();
        }
        self.commit(manifests)
    }

    fn commit(&mut self, manifests: Vec<Manifest>) -> Result<()> {
        for mut manifest in manifests {
            let (id, folder) = (manifest.candidate_id, self.run.candidate(manifest.candidate_id));
            let parents: Vec<String> =
                manifest.parent_candidate_ids.iter().map(ToString::to_string).collect();
            manifest.commit = manifest
                .tree
                .map(|tree| self.site.objects.commit(&id.to_string(), tree, &parents))
                .transpose()?;
            self.enter_claims(&mut manifest)?;
            if !folder.validation_file().exists() {
                let summary = format!("not run: {}", manifest.outcome.name());
                write_json(
                    &folder.validation_file(),
                    &Validation { ok: manifest.valid, summary, ..Validation::default() },
                    false,
                )?;
            }
            if !folder.evaluation("result.json").exists() {
                let result = json!({"objective": manifest.objective, "summary": "not run", "metrics": manifest.search_metrics, "metadata": {"stage": "search"}});
                write_json(&folder.evaluation("result.json"), &result, false)?;
            }
            if self.keeps_workspace(&manifest)? {
                self.write_workspace(&mut manifest)?;
            }
            (manifest.decided_at, manifest.updated_at) = (now(), now());
            write_json(&folder.manifest_file(), &manifest, true)?;
            self.herald.tell(Event::Decided {
                candidate: id,
                outcome: manifest.outcome,
                objective: manifest.objective,
                manifest: &manifest,
            })?;
            self.history.push(manifest);
        }
        self.write_leaderboard()
    }

    /// Replaces a committed manifest.
    pub fn rewrite(&mut self, mut manifest: Manifest) -> Result<()> {
        let id = manifest.candidate_id;
        manifest.updated_at = now();
        write_json(&self.run.candidate(id).manifest_file(), &manifest, true)?;
        self.history[id.0] = manifest;
        Ok(())
    }

    fn count_trials(&self, arm: Arm) -> usize {
        [Stage::Search, Stage::Selection].iter().map(|&stage| self.bench.sheet(stage, arm).count()).sum()
    }

    /// Puts the candidate's totals into its manifest and its `evaluation/` folder.
    fn enter_scores(&self, manifest: &mut Manifest) -> Result<()> {
        let Some(arm) = self.bench.arm_of(manifest.tree) else { return Ok(()) };
        let (folder, search, deciding) =
            (self.run.candidate(manifest.candidate_id), &self.plan.project.search, self.bench.deciding());
        let (traced, decided) = (self.bench.sheet(Stage::Search, arm), self.bench.sheet(deciding, arm));
        let estimate = self.referee.judge.estimate(arm).filter(|_| manifest.valid);
        manifest.objective = estimate.map(|estimate| tidy(estimate.mean * self.config().direction.sign()));
        manifest.standard_error = estimate.and_then(|estimate| estimate.se).map(tidy);
        manifest.complete = estimate.is_some_and(|estimate| estimate.complete);
        manifest.trial_count = self.count_trials(arm);
        manifest.evaluation_summary = traced.summary(search);
        if manifest.valid {
            manifest.search_metrics = traced.metrics(search);
            (manifest.search_objective, manifest.metrics) = match deciding {
                Stage::Search => (manifest.objective, manifest.search_metrics.clone()),
                _ => (traced.objective(search), decided.metrics(self.bench.suite(deciding).1)),
            };
        }
        let result = traced.result(search, "search", manifest.search_objective);
        ["result.json", "search_result.json"]
            .iter()
            .try_for_each(|name| write_json(&folder.evaluation(name), &result, false))?;
        if deciding == Stage::Selection {
            let result = decided.result(self.bench.suite(deciding).1, "selection", manifest.objective);
            write_json(&folder.evaluation("selection_result.json"), &result, false)?;
        }
        // A repeated tree's trials are kept with the first candidate that had it.
        let original = self.run.candidate(CandidateId(arm)).trials_file(Stage::Search);
        if arm != manifest.candidate_id.0 && original.exists() {
            copy_over(&original, &folder.trials_file(Stage::Search))?;
        }
        Ok(())
    }

    /// Sets what the proposer predicted beside the search cases that were really fixed and broken.
    fn enter_claims(&self, manifest: &mut Manifest) -> Result<()> {
        let (folder, suite) = (self.run.candidate(manifest.candidate_id), &self.plan.project.search);
        let claims: Claims =
            read_optional_json(&folder.proposal("change_manifest.json")).ok().flatten().unwrap_or_default();
        claims.enter(manifest);
        let parent = manifest
            .parent_candidate_ids
            .first()
            .and_then(|parent| self.bench.arm_of(self.history[parent.0].tree));
        let scored = manifest.valid && manifest.compared_with.is_some();
        let (true, Some(parent), Some(arm)) = (scored, parent, self.bench.arm_of(manifest.tree)) else {
            return Ok(());
        };
        let [before, after] =
            [parent, arm].map(|arm| self.bench.sheet(Stage::Search, arm).case_means(suite.cases.len()));
        let (mut fixed, mut broken, sign) = (Vec::new(), Vec::new(), self.config().direction.sign());
        for (case, (before, after)) in suite.cases.iter().zip(before.into_iter().zip(after)) {
            let Some((before, after)) = before.zip(after) else { continue };
            // A number counts whenever it moves. A pass rate must move by more than half, which noise seldom does.
            let is_number = matches!(case.task.kind, crate::config::TaskKind::Metric { .. });
            if compare(before, after).is_ne() && (is_number || (after - before).abs() > 0.5) {
                if (after - before) * sign > 0.0 { &mut fixed } else { &mut broken }.push(case.name());
            }
        }
        write_json(
            &folder.proposal("change_attribution.json"),
            &claims.attribute(&fixed, &broken, manifest),
            false,
        )?;
        (manifest.fixed_count, manifest.broken_count) = (fixed.len(), broken.len());
        [manifest.fixed, manifest.broken] =
            [fixed, broken].map(|cases| cases.into_iter().take(MOST_NAMED).collect());
        Ok(())
    }

    fn keeps_workspace(&self, manifest: &Manifest) -> Result<bool> {
        Ok(match (self.config().keep_workspaces, manifest.tree) {
            (KeepWorkspaces::All, _) => true,
            (KeepWorkspaces::Auto, Some(tree)) => self.is_small && Self::is_small(self.site, tree)?,
            _ => false,
        })
    }

    fn write_workspace(&self, manifest: &mut Manifest) -> Result<()> {
        let (folder, Some(tree)) = (self.run.candidate(manifest.candidate_id), manifest.tree) else {
            return Ok(());
        };
        remove_all(&folder.workspace())?;
        let has_spare_slot = self.board.status != RunStatus::Running && self.config().cache_paths.is_empty();
        if !(has_spare_slot && self.site.yard.give_away(tree, &folder.workspace())?) {
            self.site.objects.export(tree, &folder.workspace())?;
        }
        let prompt = std::fs::read_to_string(folder.proposal("prompt.txt"))
            .unwrap_or_else(|_| format!("{}\n", self.config().objective));
        let parent = manifest.parent_candidate_ids.first().map(|parent| &self.history[parent.0]);
        self.plan.briefing.write_stored(&folder.workspace().join(STATE_DIR), &prompt, parent)?;
        manifest.workspace_dir = Some(folder.workspace().to_string_lossy().into_owned());
        Ok(())
    }

    /// What is only settled at the end: the best's workspace, and the frontier's ranks.
    pub fn write_final_records(&mut self) -> Result<()> {
        if self.history.is_empty() {
            return Ok(());
        }
        let front: Vec<CandidateId> = self.frontier().iter().map(|member| member.candidate_id).collect();
        let best = self.best().candidate_id;
        for at in 0..self.history.len() {
            let mut manifest = self.history[at].clone();
            let id = manifest.candidate_id;
            manifest.frontier_rank = front.iter().position(|member| *member == id).map(|rank| rank + 1);
            if id == best && manifest.workspace_dir.is_none() {
                self.write_workspace(&mut manifest)?;
            } else if id != best
                && manifest.led()
                && manifest.workspace_dir.is_some()
                && !self.keeps_workspace(&manifest)?
            {
                remove_all(&self.run.candidate(id).workspace())?;
                manifest.workspace_dir = None;
            }
            if (manifest.frontier_rank, &manifest.workspace_dir)
                != (self.history[at].frontier_rank, &self.history[at].workspace_dir)
            {
                self.rewrite(manifest)?;
            }
        }
        Ok(())
    }

    /// Rebuilds the indexes from the manifests.
    pub fn write_leaderboard(&mut self) -> Result<()> {
        // An earlier verdict stands for as long as its winner does. An ablation's has no winner.
        let best = self.history.iter().rfind(|manifest| manifest.led()).map(|best| best.candidate_id);
        let is_search = self.plan.project.overrides.ablate.is_none();
        self.board.verdict.take_if(|verdict| is_search && Some(verdict.best_candidate_id) != best);
        let spent = self.wallet.spent();
        (self.board.spent_usd, self.board.unpriced_steps) = (spent.usd, spent.unpriced_steps);
        if !self.history.is_empty() {
            let (best, front) = (self.best(), self.frontier());
            let axes = self.cost_axes(&best.metrics);
            let row = |(member, rank): (&&Manifest, usize)| {
                json!({
                    "candidate_id": member.candidate_id, "frontier_rank": rank, "search_objective": member.search_objective,
                    "test_objective": member.test_objective, "search_metrics": member.search_metrics,
                    "test_metrics": member.test_metrics, "objective": member.objective,
                    "secondary_cost": axes.first().and_then(|(name, _)| member.metrics.get(*name)),
                })
            };
            let ids: Vec<CandidateId> = front.iter().map(|member| member.candidate_id).collect();
            // Writing all of a long tie after every round would make a run's cost quadratic.
            if self.board.status != RunStatus::Running || ids.len() <= 16 {
                let rows: Vec<_> = front.iter().zip(1..).map(row).collect();
                let axes: indexmap::IndexMap<_, _> =
                    [("objective", self.config().direction)].into_iter().chain(axes.clone()).collect();
                let file = json!({"schema_version": "metaharness.frontier.v1", "candidate_ids": ids, "candidates": rows, "axes": axes});
                write_json(&self.run.frontier_file(), &file, false)?;
            }
            (self.board.best_candidate_id, self.board.best_objective, self.board.frontier_candidate_ids) =
                (Some(best.candidate_id), best.objective, ids);
            self.board.candidates = self.history.iter().map(|manifest| manifest.candidate_id).collect();
            self.board.noise = Some(self.referee.judge.noise());
        }
        write_json(&self.run.leaderboard_file(), &self.board, self.board.status != RunStatus::Running)
    }
}
