//! Withdraws a verdict's claim when its trials do not look like a measurement, whatever the cause.
//!
//! The sides take turns in a random order, so a fault that meets both alike cannot make a claim. What is left is a
//! fault that meets one side for a while. A real weakness of that side is told from it by being spread evenly over
//! time, and by showing again when it is looked for.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::driver::Schedule;
use super::search_anomalies::UNLIKELY;
use super::state::Run;
use crate::stats::{chance_of_excess, chance_of_streak, chance_of_top_share, longest_streak};
use crate::store::{Stage, Verdict};
use crate::strategy::{Arm, Conclusion, Expression, FRESH_REPEATS_FROM, TrialKey, VerdictStatus};
use crate::trial::{BatchError, Measured, Turn, TurnKind};

/// Errors that are more frequent than before by a margin this unlikely are looked into.
const SUSPICIOUS: f64 = 0.05;
/// A margin this unlikely, on the very same cases, is no chance.
const CONTRADICTION: f64 = 0.01;
/// The most trials that each of the two checks of a side's errors runs.
const MOST_RECHECKED: usize = 8;
/// The metric that a model call with no cost leaves too low.
const COST_METRIC: &str = "cost_usd";

/// The trials of a comparison of two arms.
pub(super) struct Examination {
    pub stage: Stage,
    pub arms: [Arm; 2],
    /// What the arms are called in a sentence.
    pub names: [&'static str; 2],
    pub schedule: Schedule,
}

/// One case at one repeat, on the side that came out worse and on the other.
struct Pair<'a> {
    key: TrialKey,
    worse: &'a Measured,
    better: &'a Measured,
}

impl Pair<'_> {
    fn is_broken_on_one_side(&self) -> bool {
        self.worse.is_broken() && !self.better.is_broken()
    }
}

impl Examination {
    /// The conclusion, less a claim that its trials cannot bear. The reason, and any warnings, go into `verdict`.
    pub fn review(
        &self,
        run: &mut Run,
        conclusion: Conclusion,
        verdict: &mut Verdict,
    ) -> Result<Conclusion, BatchError> {
        verdict.warnings = self.warnings(run);
        let worse = match conclusion.status {
            VerdictStatus::Improved => 0,
            VerdictStatus::Regressed => 1,
            VerdictStatus::Inconclusive | VerdictStatus::Unchanged => return Ok(conclusion),
        };
        let seen = self
            .one_sided_streak(run, worse)
            .or_else(|| self.uneven_blocks(run, worse))
            .or_else(|| self.same_outputs(run))
            .or_else(|| self.missing_costs(run, worse));
        verdict.voided = match seen {
            None => self.new_errors(run, worse)?,
            seen => seen,
        };
        Ok(match verdict.voided {
            None => conclusion,
            Some(_) => {
                Conclusion { status: VerdictStatus::Inconclusive, ci95: None, p_value: None, ..conclusion }
            }
        })
    }

    fn pairs_of<'a>(
        &self,
        run: &'a Run,
        worse: usize,
        turn: &'a Turn,
    ) -> impl Iterator<Item = Pair<'a>> + use<'a> {
        let arm = self.arms[worse];
        let [worse, better] = [worse, 1 - worse].map(|side| &run.runner.table(self.stage, self.arms[side]).0);
        turn.cases.iter().map(move |&case| {
            let key = TrialKey { arm, case, repeat: turn.repeat };
            Pair { key, worse: &worse[&(case, turn.repeat)], better: &better[&(case, turn.repeat)] }
        })
    }

    fn pairs<'a>(&'a self, run: &'a Run, worse: usize) -> impl Iterator<Item = Pair<'a>> {
        self.schedule.turns.iter().flat_map(move |turn| self.pairs_of(run, worse, turn))
    }

    /// The length of a streak that chance does not explain. Only the cases that ran one by one were in random order.
    fn streak(&self, run: &Run, worse: usize, has_event: fn(&Pair) -> bool) -> Option<usize> {
        let singles = self.schedule.turns.iter().filter(|turn| turn.kind == TurnKind::Case);
        let events: Vec<bool> =
            singles.flat_map(|turn| self.pairs_of(run, worse, turn)).map(|pair| has_event(&pair)).collect();
        (chance_of_streak(&events) < UNLIKELY).then(|| longest_streak(&events))
    }

    fn warnings(&self, run: &Run) -> Vec<String> {
        let mut warnings = Vec::new();
        if let reruns @ 1.. = self.schedule.reruns {
            warnings.push(format!(
                "{reruns} of its trials gave no score at first, and only the second try counts"
            ));
        }
        // A lone arm's cases run in the order of the file, where real errors can lie side by side.
        if self.arms[0] != self.arms[1]
            && let Some(length) =
                self.streak(run, 0, |pair| pair.worse.is_broken() && pair.better.is_broken())
        {
            warnings.push(format!(
                "both sides crashed or timed out on {length} cases in a row, which looks like an outage and makes \
                 both scores too low"
            ));
        }
        warnings
    }

    fn one_sided_streak(&self, run: &Run, worse: usize) -> Option<String> {
        let length = self.streak(run, worse, |pair| pair.is_broken_on_one_side())?;
        Some(format!(
            "{} alone crashed or timed out in a streak of {length} trials, although the cases ran in random order",
            self.names[worse]
        ))
    }

    /// Cases that share a process cannot alternate one by one, so an outage can fill one side's block.
    fn uneven_blocks(&self, run: &Run, worse: usize) -> Option<String> {
        let cases = &run.runner.set(self.stage).cases;
        let mut by_task = BTreeMap::<&str, Vec<Vec<f64>>>::new();
        for turn in self.schedule.turns.iter().filter(|turn| turn.kind == TurnKind::Block) {
            let gap = |pair: Pair| {
                Some((pair.better.value.as_ref().ok()? - pair.worse.value.as_ref().ok()?) * run.sign())
            };
            let gaps = self.pairs_of(run, worse, turn).filter_map(gap).collect();
            by_task.entry(&cases[turn.cases[0]].task.id).or_default().push(gaps);
        }
        // Noise that a whole process shares also makes blocks differ. Then a real gain still shows in each of them.
        let is_uneven = |blocks: &Vec<Vec<f64>>| {
            let ahead = blocks.iter().filter(|gaps| gaps.iter().sum::<f64>() > 0.0).count();
            ahead < blocks.len() && chance_of_top_share(blocks) < UNLIKELY
        };
        let (task, _) = by_task.iter().find(|(_, blocks)| is_uneven(blocks))?;
        Some(format!(
            "on `{task}` the difference comes from one stretch of time, and not from the cases, which ran in random blocks"
        ))
    }

    /// Answers that are all the same can differ in score only through the grader. One that always gives each side
    /// the same scores may be looking at the candidate's files.
    fn same_outputs(&self, run: &Run) -> Option<String> {
        let cases = &run.runner.set(self.stage).cases;
        let is_same = |pair: Pair| {
            cases[pair.key.case].data.id.is_some()
                && pair.worse.output == pair.better.output
                && !pair.worse.is_broken()
        };
        let answers: HashSet<_> = self.pairs(run, 0).filter_map(|pair| pair.worse.output).collect();
        let is_graded_alone = run.config.score.is_none() && answers.len() > 1;
        (is_graded_alone && run.driver.race.noise().noisy && self.pairs(run, 0).all(is_same))
            .then(|| "both sides gave identical output in every trial, so only the grading differed".into())
    }

    /// Where the objective counts the cost, calls that lack one look like a saving.
    fn missing_costs(&self, run: &Run, worse: usize) -> Option<String> {
        let expression = Expression::parse(run.config.score.as_deref()?).ok()?;
        expression.evaluate(&|name| (name != COST_METRIC).then_some(1.0)).err()?;
        let count = self
            .pairs(run, worse)
            .filter(|pair| pair.better.has_no_cost() && !pair.worse.has_no_cost())
            .count();
        (count > 0).then(|| {
            format!(
                "{count} trials of {} used a model but have no cost, which `score` counts",
                self.names[1 - worse]
            )
        })
    }

    /// Errors of the worse side that the search did not see. They are real if they come with the held-out cases.
    fn new_errors(&self, run: &mut Run, worse: usize) -> Result<Option<String>, BatchError> {
        let searched = run.runner.deciding();
        let arm = self.arms[worse];
        let broken: Vec<TrialKey> =
            self.pairs(run, worse).filter(Pair::is_broken_on_one_side).map(|pair| pair.key).collect();
        let now: Vec<bool> = self.pairs(run, worse).map(|pair| pair.is_broken_on_one_side()).collect();
        let before = whole_passes(run, searched, arm);
        let chance = chance_of_excess(&now, &before);
        if self.stage == searched || chance >= SUSPICIOUS {
            return Ok(None);
        }
        let errors = format!("{} alone crashed or timed out in {} trials", self.names[worse], broken.len());
        if self.stage == Stage::Verdict {
            return Ok((chance < CONTRADICTION)
                .then(|| format!("{errors}, far more than on the same cases in the search")));
        }

        let again = recheck(run, Stage::Recheck, broken.iter().copied())?;
        let rate = broken.len() as f64 / now.len() as f64;
        if !again.contains(&true) && (1.0 - rate).powi(again.len() as i32) < SUSPICIOUS {
            return Ok(Some(format!("{errors}, and in none of {} that were run again", again.len())));
        }
        let table = &run.runner.table(searched, arm).0;
        let ever_broken: BTreeSet<usize> =
            table.iter().filter(|(_, trial)| trial.is_broken()).map(|(key, _)| key.0).collect();
        let sound = (0..run.runner.set(searched).cases.len()).filter(|case| !ever_broken.contains(case));
        let controls = recheck(
            run,
            Stage::Verdict,
            sound.map(|case| TrialKey { arm, case, repeat: FRESH_REPEATS_FROM }),
        )?;
        Ok((chance_of_excess(&controls, &before) < CONTRADICTION)
            .then(|| format!("{errors}, and now does so on cases that it answered in the search")))
    }
}

/// Whether each trial broke, in the passes that ran every case. A race repeats only some cases, and not at random.
fn whole_passes(run: &Run, stage: Stage, arm: Arm) -> Vec<bool> {
    let mut passes = BTreeMap::<u32, Vec<bool>>::new();
    for (&(_, repeat), trial) in &run.runner.table(stage, arm).0 {
        passes.entry(repeat).or_default().push(trial.is_broken());
    }
    passes.into_values().filter(|pass| pass.len() == run.runner.set(stage).cases.len()).flatten().collect()
}

/// Runs the first few of these trials, for no score, and says of each whether it broke.
fn recheck(
    run: &mut Run,
    stage: Stage,
    keys: impl Iterator<Item = TrialKey>,
) -> Result<Vec<bool>, BatchError> {
    let keys: Vec<TrialKey> = keys.take(MOST_RECHECKED).collect();
    run.runner.prefetch(stage, &keys)?;
    Ok(keys
        .iter()
        .map(|key| run.runner.table(stage, key.arm).0[&(key.case, key.repeat)].is_broken())
        .collect())
}
