//! The end of a run: the baseline and the winner on fresh trials, on the test tasks if there are some.

use anyhow::{Context, Result};

use super::contest::{NoScore, Trials, full_pass};
use super::events::Event;
use super::run::Engine;
use crate::config::{CheckSource, Project, Split, Task, TaskKind, resolve};
use crate::eval::OutOfMoney;
use crate::store::{CandidateId, Stage, Verdict, write_json};
use crate::strategy::{
    Arm, Conclusion, FRESH_REPEATS_FROM, Sampling, VerdictPlan, VerdictStatus, compare, conclude, tidy,
};

/// Agent trials are dear, and tasks differ more than repeats do, so money is better spent on more tasks.
const AGENT_REPEATS: u32 = 2;

/// The verdict's repeats, unless it is to choose them by the noise.
pub(super) fn fixed_repeats(project: &Project) -> Option<u32> {
    let has_agents = project.verdict_suite().tasks().any(|task| task.agent().is_some());
    project.config.repeats.or(has_agents.then_some(AGENT_REPEATS))
}

impl Engine<'_> {
    /// Whether the run ends with a verdict.
    pub fn wants_verdict(&self) -> bool {
        let project = &self.plan.project;
        project.overrides.revise.is_none() && project.cell().is_none_or(|cell| cell.has_verdict())
    }

    fn verdict_stage(&self) -> Stage {
        if self.plan.project.test.is_some() { Stage::Test } else { Stage::Verdict }
    }

    pub fn verdict_plan(&self) -> VerdictPlan {
        let (stage, config, noisy) = (self.verdict_stage(), self.config(), self.referee.judge.noise().noisy);
        let suite = self.bench.suite(stage).1;
        let are_numbers = suite.tasks().all(|task| matches!(task.kind, TaskKind::Metric { .. }));
        let has_agents = suite.tasks().any(|task| task.agent().is_some());
        // Whether a fixed list of checks passes is a fact. Held-out tasks, data sets and agent tasks
        // stand for others like them.
        let is_checklist = stage == Stage::Verdict
            && !noisy
            && !has_agents
            && suite.tasks().all(|task| task.dataset().is_none());
        let sampling = if (are_numbers && suite.cases.len() < 6) || is_checklist {
            Sampling::Fixed
        } else {
            Sampling::Cases
        };
        VerdictPlan {
            weights: suite.weights(),
            sampling,
            noisy,
            repeats: fixed_repeats(&self.plan.project),
            confirmed: false,
            seed: config.seed,
        }
    }

    /// One agent task, or one case of a data set, is a sample of one however often it is repeated.
    pub fn temper(&self, conclusion: Conclusion) -> Conclusion {
        let mut counted = self.bench.suite(self.verdict_stage()).1.tasks().filter(|task| task.weight > 0.0);
        let is_sample = counted.any(|task| task.agent().is_some() || task.dataset().is_some());
        if !is_sample || conclusion.cases > 1 || conclusion.status == VerdictStatus::Unchanged {
            return conclusion;
        }
        Conclusion {
            status: VerdictStatus::Inconclusive,
            ci95: None,
            p_value: None,
            more_cases: Some(5),
            more_repeats: None,
            ..conclusion
        }
    }

    /// Whether a verdict's task was solved in a later commit of a repository that is not hidden from proposers.
    fn are_solutions_readable(&self) -> bool {
        let project = &self.plan.project;
        let hidden = if self.site.walls.is_some() { project.hidden_paths() } else { Vec::new() };
        project.verdict_suite().tasks().filter_map(Task::agent).any(|task| {
            matches!(task.check_source, CheckSource::Commit(_))
                && !hidden.iter().any(|folder| resolve(&task.repo).starts_with(folder))
        })
    }

    /// How many passes over its tasks the verdict is expected to take.
    pub fn verdict_passes(&self) -> f64 {
        let confirmed = self.verdict_stage() == Stage::Verdict;
        2.0 * f64::from(VerdictPlan { confirmed, ..self.verdict_plan() }.first_repeats())
    }

    /// What the verdict is expected to cost.
    pub fn price_of_verdict(&self) -> f64 {
        if self.config().max_usd.is_none() || !self.wants_verdict() {
            return 0.0;
        }
        self.bench.price_of_pass(self.verdict_stage()) * self.verdict_passes()
    }

    /// Whether tasks that gave the search the same values twice give them a third time. Then an expensive
    /// deterministic task need not run more often for the verdict.
    fn fresh_pass_agrees(&mut self, arms: [Arm; 2]) -> Result<bool> {
        let (stage, suite) = (self.verdict_stage(), self.bench.suite(self.verdict_stage()).1);
        let searched = self.bench.deciding();
        let was_repeated = |&arm: &Arm| self.bench.sheet(searched, arm).count() >= 2 * suite.cases.len();
        if stage != Stage::Verdict || self.referee.judge.noise().noisy || !arms.iter().all(was_repeated) {
            return Ok(false);
        }
        self.bench.measure(stage, &arms.map(|arm| full_pass(suite, arm, FRESH_REPEATS_FROM)).concat())?;
        Ok(arms.iter().all(|&arm| {
            let [fresh, known] =
                [stage, searched].map(|stage| self.bench.sheet(stage, arm).case_means(suite.cases.len()));
            fresh
                .into_iter()
                .zip(known)
                .all(|(fresh, known)| fresh.zip(known).is_some_and(|(a, b)| compare(a, b).is_eq()))
        }))
    }

    /// Reaches the verdict, or records why there can be none.
    pub fn conclude(&mut self) -> Result<()> {
        let (stage, sign, plan, best) = (
            self.verdict_stage(),
            self.config().direction.sign(),
            self.verdict_plan(),
            self.best().candidate_id,
        );
        let arm_of = |engine: &Self, id: CandidateId| {
            engine.bench.arm_of(engine.history[id.0].tree).context("a finalist has no trials")
        };
        let mut finalists = vec![CandidateId::BASELINE, best];
        // A trade-off is only a choice if its held-out score is known too.
        if stage == Stage::Test && !self.cost_axes(&self.best().metrics).is_empty() {
            finalists.extend(self.frontier().iter().map(|member| member.candidate_id).take(8));
        }
        finalists.sort();
        finalists.dedup();
        let arms = finalists.iter().map(|&id| arm_of(self, id)).collect::<Result<Vec<_>>>()?;
        let unseen =
            finalists.iter().zip(&arms).filter(|(_, arm)| self.bench.sheet(stage, **arm).0.is_empty());
        let candidates: Vec<CandidateId> = unseen.map(|(id, _)| *id).collect();
        if stage == Stage::Test && !candidates.is_empty() {
            self.herald.tell(Event::TestLook { candidates })?;
        }
        self.herald.tell(Event::Concluding { best })?;
        self.wallet.hold_back(0.0);
        let winner = arm_of(self, best)?;
        let concluded = self.fresh_pass_agrees([0, winner]).and_then(|confirmed| {
            let mut trials =
                Trials { bench: &mut self.bench, stage, sign, incumbent: None, asked: &mut Vec::new() };
            conclude(&VerdictPlan { confirmed, ..plan.clone() }, 0, winner, &mut trials)
        });
        let probes: Vec<_> = arms
            .iter()
            .flat_map(|&arm| full_pass(self.bench.suite(stage).1, arm, FRESH_REPEATS_FROM))
            .collect();
        let others = if concluded.is_ok() { self.bench.measure(stage, &probes) } else { Ok(()) };
        self.verify_seal()?;
        others.or_else(|error| if error.is::<OutOfMoney>() { Ok(()) } else { Err(error) })?;
        let looked = |manifest: &&crate::store::Manifest| {
            manifest.round > 0
                && manifest.led()
                && self
                    .bench
                    .arm_of(manifest.tree)
                    .is_some_and(|arm| !self.bench.sheet(Stage::Test, arm).0.is_empty())
        };
        let on = if stage == Stage::Test { Split::Test } else { Split::Search };
        let mut verdict = Verdict {
            test_looks: self.history.iter().filter(looked).count(),
            solutions_readable: self.are_solutions_readable(),
            ..Verdict::without_figures(on, best, plan.weights.len())
        };
        match concluded {
            Ok(conclusion) => {
                enter(&mut verdict, self.temper(conclusion), sign);
                // With few cases, the t interval reaches past what two pass rates can differ by.
                if self.config().score.is_none()
                    && self.bench.suite(stage).1.tasks().all(Task::is_pass_or_fail)
                {
                    verdict.ci95 = verdict.ci95.map(|ends| ends.map(|end| end.clamp(-1.0, 1.0)));
                }
            }
            Err(error) if error.is::<OutOfMoney>() => verdict.note = Some(Verdict::CAPPED.into()),
            Err(error) => {
                let why: NoScore = error.downcast()?;
                let baseline_broke = self.bench.sheet(stage, 0).0.values().any(|trial| trial.value.is_err());
                verdict.note =
                    Some(format!("{} {why}", if baseline_broke { "the baseline" } else { "the winner" }));
                if !baseline_broke {
                    verdict.status = VerdictStatus::Regressed;
                }
            }
        }
        if best == CandidateId::BASELINE {
            verdict.status = VerdictStatus::Unchanged;
        }
        for (id, arm) in finalists.into_iter().zip(arms).filter(|_| stage == Stage::Test) {
            let (sheet, suite, mut manifest) =
                (self.bench.sheet(stage, arm), self.bench.suite(stage).1, self.history[id.0].clone());
            if sheet.count() > 0 {
                let valid = sheet.0.values().all(|trial| trial.value.is_ok());
                (manifest.test_valid, manifest.test_objective) =
                    (Some(valid), sheet.objective(suite).filter(|_| valid));
                manifest.test_metrics = sheet.metrics(suite);
                write_json(
                    &self.run.candidate(id).evaluation("test_result.json"),
                    &sheet.result(suite, "test", manifest.test_objective),
                    false,
                )?;
                self.rewrite(manifest)?;
            }
        }
        self.herald.tell(Event::Verdict(&verdict))?;
        self.board.verdict = Some(verdict);
        Ok(())
    }
}

/// Gives the conclusion's figures their true sign.
pub(super) fn enter(verdict: &mut Verdict, conclusion: Conclusion, sign: f64) {
    let true_value = |value: f64| tidy(value * sign);
    [verdict.baseline, verdict.best, verdict.delta] =
        [conclusion.baseline, conclusion.best, conclusion.delta].map(|value| Some(true_value(value)));
    verdict.ci95 =
        conclusion.ci95.map(|[low, high]| if sign > 0.0 { [low, high] } else { [high, low] }.map(true_value));
    (verdict.status, verdict.p_value, verdict.cases, verdict.repeats) =
        (conclusion.status, conclusion.p_value, conclusion.cases, conclusion.repeats);
    (verdict.more_cases, verdict.more_repeats) = (conclusion.more_cases, conclusion.more_repeats);
}
