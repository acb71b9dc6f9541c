//! Withdraws a verdict's claim when its trials do not look like a measurement, whatever the cause.
//!
//! The sides take turns in a random order, so a fault that meets both alike cannot make a claim. What is left is a
//! fault that meets one side for a while. A real weakness of that side is told from it by being spread evenly over
//! time, and by showing again when it is looked for. So must a difference between sides that could not take turns.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::driver::{Schedule, full_pass};
use super::search_anomalies::UNLIKELY;
use super::state::Run;
use super::verdict_plan::{FEWEST_CASES, search_was_noisy};
use crate::input::plural;
use crate::stats::{Paired, chance_of_excess, chance_of_streak, chance_of_top_share, longest_streak};
use crate::store::{Stage, TrialStatus, Verdict};
use crate::strategy::{Arm, Conclusion, Expression, FRESH_REPEATS_FROM, TrialKey, VerdictStatus};
use crate::trial::{BLOCKS, BatchError, Measured, TurnKind, VerdictTurn};

/// Errors that are more frequent than before by a margin this unlikely are looked into.
const SUSPICIOUS: f64 = 0.05;
/// A margin this unlikely, on the very same cases, is no chance.
const CONTRADICTION: f64 = 0.01;
/// The most trials that each of the two checks of a side's errors runs.
const MOST_RECHECKED: usize = 8;
/// With fewer passes than this, one outage can fill all passes of one side and none of the other's.
const PASSES_TO_COMPARE: u32 = 3;
/// A second look numbers its repeats from here, so it shares no seed with the search or the verdict.
const SECOND_LOOK_FROM: u32 = 2 * FRESH_REPEATS_FROM;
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

    /// The worse side's value, turned so that higher is better.
    fn worse_score(&self, run: &Run) -> Option<f64> {
        Some(self.worse.value.as_ref().ok()? * run.sign())
    }

    /// How far the better side is ahead here.
    fn gap(&self, run: &Run) -> Option<f64> {
        Some((self.better.value.as_ref().ok()? - self.worse.value.as_ref().ok()?) * run.sign())
    }
}

impl Examination {
    /// The conclusion, less a claim that its trials cannot bear. The reason, and any warnings, go into `verdict`.
    pub fn review(
        &self,
        run: &mut Run,
        mut conclusion: Conclusion,
        verdict: &mut Verdict,
    ) -> Result<Conclusion, BatchError> {
        verdict.warnings = self.warnings(run);
        // An outage on either side can make a goal look met, or a part look better or worse.
        let outage = || {
            (0..2).find_map(|side| self.one_sided_streak(run, side).or_else(|| self.uneven_blocks(run, side)))
        };
        let is_whole = |part: &Conclusion| part.cases == conclusion.cases;
        let mut parts: Vec<&mut Conclusion> =
            conclusion.data_sets.iter_mut().flatten().filter(|part| !is_whole(part)).collect();
        parts.retain(|part| part.is_claim());
        if !parts.is_empty() && outage().is_some() {
            parts
                .into_iter()
                .for_each(|part| part.withhold("one side did worse in one stretch of time, as in an outage"));
        }
        let worse = match conclusion.score_status() {
            VerdictStatus::Improved => 0,
            VerdictStatus::Regressed => 1,
            VerdictStatus::Inconclusive | VerdictStatus::Unchanged => {
                verdict.voided = conclusion.is_claim().then(outage).flatten();
                if verdict.voided.is_some() {
                    conclusion.withdraw();
                }
                return Ok(conclusion);
            }
        };
        let seen = self
            .one_sided_streak(run, worse)
            .or_else(|| self.uneven_blocks(run, worse))
            .or_else(|| self.same_outputs(run))
            .or_else(|| self.missing_costs(run, worse))
            .or_else(|| self.lead_from_crashes(run, worse));
        verdict.voided =
            match seen.map_or_else(|| self.look_again(run, worse, &conclusion), |why| Ok(Some(why))) {
                // The cap keeps room only for the verdict itself.
                Err(error) if let Some(cap) = error.cap() => {
                    verdict.warnings.push(format!(
                    "{} left no room for a second look, which checks that the difference is not an outage; \
                     a resume with a higher cap takes it",
                    cap.flag()
                ));
                    None
                }
                voided => voided?,
            };
        if verdict.voided.is_some() {
            conclusion.withdraw();
        }
        Ok(conclusion)
    }

    /// The checks that run more trials.
    fn look_again(
        &self,
        run: &mut Run,
        worse: usize,
        conclusion: &Conclusion,
    ) -> Result<Option<String>, BatchError> {
        // The resume of a finished run does not pay to check a claim that has been given without doubt.
        let is_settled =
            |earlier: &Verdict| earlier.status == conclusion.status && earlier.warnings.is_empty();
        // An ablation has no search to compare with, and no second look.
        if self.stage == run.runner.deciding() || run.board.verdict.as_ref().is_some_and(is_settled) {
            return Ok(None);
        }
        match self.new_errors(run, worse)? {
            None => self.unrepeated_lead(run, worse, conclusion),
            why => Ok(why),
        }
    }

    /// Whether these pairs give the better side at least half of its lead.
    fn carry_lead(&self, run: &Run, worse: usize, is_among: impl Fn(&Pair) -> bool) -> bool {
        let weights = run.runner.set(self.stage).weights();
        let share = |pair: Pair| Some(weights[pair.key.case] * pair.gap(run)?);
        let theirs: f64 = self.pairs(run, worse).filter(is_among).filter_map(share).sum();
        2.0 * theirs >= self.pairs(run, worse).filter_map(share).sum()
    }

    fn pairs_of<'a>(
        &self,
        run: &'a Run,
        worse: usize,
        turn: &'a VerdictTurn,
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
    /// A pair of which `has_event` says nothing neither adds to a streak nor ends it.
    fn streak(&self, run: &Run, worse: usize, has_event: fn(&Pair) -> Option<bool>) -> Option<usize> {
        let singles = self.schedule.turns.iter().filter(|turn| turn.kind == TurnKind::Case);
        let events: Vec<bool> = singles
            .flat_map(|turn| self.pairs_of(run, worse, turn))
            .filter_map(|pair| has_event(&pair))
            .collect();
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
                self.streak(run, 0, |pair| Some(pair.worse.is_broken() && pair.better.is_broken()))
        {
            warnings.push(format!(
                "both sides crashed or timed out on {length} cases in a row, which looks like an outage and makes \
                 both scores too low"
            ));
        }
        warnings
    }

    fn one_sided_streak(&self, run: &Run, worse: usize) -> Option<String> {
        let errors = self.streak(run, worse, |pair| Some(pair.is_broken_on_one_side()));
        // A harness may hide an outage in wrong answers, which shows only on cases that the other side passes.
        let is_lost = |pair: &Pair| {
            (pair.better.status == TrialStatus::Passed).then_some(pair.worse.status != TrialStatus::Passed)
        };
        let (length, how) = match errors {
            Some(length) => (length, "crashed or timed out"),
            None => (self.streak(run, worse, is_lost)?, "failed"),
        };
        Some(format!(
            "{} alone {how} in a streak of {length} trials, although the cases ran in random order",
            self.names[worse]
        ))
    }

    /// A figure for each pair that did not alternate case by case: by the tasks' name, and then by block.
    fn by_block(
        &self,
        run: &Run,
        worse: usize,
        figure: impl Fn(Pair) -> Option<f64>,
    ) -> BTreeMap<String, Vec<Vec<f64>>> {
        let cases = &run.runner.set(self.stage).cases;
        let mut by_task = BTreeMap::<String, Vec<Vec<f64>>>::new();
        for turn in &self.schedule.turns {
            let tasks = match turn.kind {
                TurnKind::Case => continue,
                TurnKind::Block => format!("`{}`", cases[turn.cases[0]].task.id),
                TurnKind::SharedCheckout => "the tasks that share a checkout".into(),
            };
            let figures = self.pairs_of(run, worse, turn).filter_map(&figure).collect();
            by_task.entry(tasks).or_default().push(figures);
        }
        by_task
    }

    /// The tasks on which the worse side scored less in one or two blocks than random blocks would. An outage too
    /// short to make a lead by itself can still push a lucky one over the line.
    fn dipped_blocks(&self, run: &Run, worse: usize) -> Option<String> {
        let losses = self.by_block(run, worse, |pair| Some(-pair.worse_score(run)?));
        let weights = run.runner.set(self.stage).weights();
        let leads = self.by_block(run, worse, |pair| Some(weights[pair.key.case] * pair.gap(run)?));
        let level = SUSPICIOUS / losses.len() as f64;
        let adds_to_lead = |tasks: &String| leads[tasks].iter().flatten().sum::<f64>() > 0.0;
        losses
            .into_iter()
            .find(|(tasks, blocks)| adds_to_lead(tasks) && chance_of_top_share(blocks) < level)
            .map(|(tasks, _)| tasks)
    }

    /// Cases that share a process or a checkout cannot alternate one by one, so an outage can fill one side's block.
    fn uneven_blocks(&self, run: &Run, worse: usize) -> Option<String> {
        let by_task = self.by_block(run, worse, |pair| pair.gap(run));
        // Noise that a whole process shares also makes blocks differ. Then a real gain still shows in each of them.
        let is_uneven = |blocks: &Vec<Vec<f64>>| {
            let ahead = blocks.iter().filter(|gaps| gaps.iter().sum::<f64>() > 0.0).count();
            ahead < blocks.len() && chance_of_top_share(blocks) < UNLIKELY
        };
        let (tasks, _) = by_task.iter().find(|(_, blocks)| is_uneven(blocks))?;
        Some(format!("on {tasks} the difference comes from one stretch of time, and is absent from another"))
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
        (is_graded_alone && search_was_noisy(run) && self.pairs(run, 0).all(is_same))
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
                "{} of {} used a model but {} no cost, which `score` counts",
                plural(count, "trial"),
                self.names[1 - worse],
                if count == 1 { "has" } else { "have" }
            )
        })
    }

    /// A `score` expression that subtracts a cost can give a crash, which reports none, more than an answer.
    fn lead_from_crashes(&self, run: &Run, worse: usize) -> Option<String> {
        self.carry_lead(run, worse, |pair| pair.better.is_broken() && !pair.worse.is_broken()).then(|| {
            format!(
                "{} leads mostly by trials in which it crashed or timed out, which score more than an answer does",
                self.names[1 - worse]
            )
        })
    }

    /// A lead between sides that did not take turns, or over one that dipped, must show again in fresh passes of both.
    fn unrepeated_lead(
        &self,
        run: &mut Run,
        worse: usize,
        conclusion: &Conclusion,
    ) -> Result<Option<String>, BatchError> {
        let set = run.runner.set(self.stage);
        let whole_tasks = self.schedule.turns.iter().filter(|turn| turn.is_whole_suite);
        let whole_tasks: HashSet<_> = whole_tasks.map(|turn| &set.cases[turn.cases[0]].task.hash).collect();
        let is_apart = |pair: &Pair| {
            let task = &set.cases[pair.key.case].task;
            // After a resume that finds a new winner, the baseline's trials are those of the earlier verdict.
            let is_from_earlier = pair.worse.round != pair.better.round;
            let runs_whole = task.shares_checkout || whole_tasks.contains(&task.hash);
            let has_too_few_passes = runs_whole && conclusion.repeats < PASSES_TO_COMPARE;
            task.properties.runs_program() && (is_from_earlier || has_too_few_passes)
        };
        let dipped = self.dipped_blocks(run, worse);
        // An exact difference has been the same in three passes already.
        if conclusion.p_value.is_none() || (dipped.is_none() && !self.carry_lead(run, worse, is_apart)) {
            return Ok(None);
        }
        let mut first = vec![0.0; set.cases.len()];
        let mut first_scores = vec![0.0; set.cases.len()];
        let mut round = 0;
        for pair in self.pairs(run, worse) {
            first_scores[pair.key.case] +=
                pair.worse_score(run).unwrap_or(0.0) / f64::from(conclusion.repeats);
            first[pair.key.case] += pair.gap(run).map_or(0.0, |gap| gap / f64::from(conclusion.repeats));
            round = round.max(pair.worse.round).max(pair.better.round);
        }
        // After a dip the lead has to be repeated, which takes as many trials as it took to find it.
        let least = if dipped.is_some() { conclusion.repeats } else { 1 };
        let passes = least.max(FEWEST_CASES.div_ceil(set.cases.len()) as u32);
        // Each winner has repeats of its own, so that the baseline's second look is never an earlier one.
        let repeats = (0..passes).map(|pass| SECOND_LOOK_FROM + round * passes + pass);
        // With the better side first, no single outage can meet the worse side alone both times.
        let arms = [self.arms[1 - worse], self.arms[worse]];
        let mut keys: Vec<TrialKey> =
            repeats.flat_map(|repeat| arms.map(|arm| full_pass(set, arm, repeat)).concat()).collect();
        let compared: HashSet<usize> = self.pairs(run, worse).map(|pair| pair.key.case).collect();
        keys.retain(|key| compared.contains(&key.case));
        run.runner.prefetch_in_turns(Stage::Recheck, &keys, BLOCKS)?;

        let weights = set.weights();
        let name = self.names[worse];
        let [better, worse] = arms.map(|arm| &run.runner.table(Stage::Recheck, arm).0);
        let mut second_lead = 0.0;
        let mut scored_weight = 0.0;
        let mut drops = Vec::new();
        let mut rises = Vec::new();
        for &key in keys.iter().filter(|key| key.arm == arms[0]) {
            let at = (key.case, key.repeat);
            let pair = Pair { key, worse: &worse[&at], better: &better[&at] };
            if let Some((gap, score)) = pair.gap(run).zip(pair.worse_score(run)) {
                second_lead += weights[key.case] * gap;
                scored_weight += weights[key.case];
                drops.push(weights[key.case] * (first[key.case] - gap));
                rises.push(weights[key.case] * (score - first_scores[key.case]));
            }
        }
        let is_repeated = 2.0 * second_lead >= conclusion.delta.abs() * scored_weight;
        let is_clear = |changes: &[f64]| {
            Paired::over_repeats(changes)
                .is_some_and(|change| change.mean > 0.0 && change.p_value() < SUSPICIOUS)
        };
        if let Some(tasks) = dipped {
            let dip = format!("on {tasks} {name} scored less in one stretch of time");
            // Even a lead that is repeated has the wrong figures, if the low scores were not.
            return Ok(match (is_repeated, is_clear(&rises)) {
                (false, _) => Some(format!("{dip}, and the difference did not show again in a second look")),
                (true, true) => Some(format!("{dip}, and did clearly better in a second look")),
                (true, false) => None,
            });
        }
        // With no sign of an outage, the claim stands unless the second look contradicts it.
        Ok((!is_repeated && is_clear(&drops)).then(|| {
            "the sides could not take turns case by case, and the difference did not show again in a second look".into()
        }))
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
        if before.is_empty() || chance >= SUSPICIOUS {
            return Ok(None);
        }
        let errors =
            format!("{} alone crashed or timed out in {}", self.names[worse], plural(broken.len(), "trial"));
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
