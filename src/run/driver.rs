//! Connects the pure race to real trials: signs, trials without a score, and what a resume must recall.

use super::error::{MeasureError, NoScore};
use crate::config::{Accept, Project};
use crate::store::{Manifest, Outcome, Stage, TrialStatus};
use crate::strategy::{
    Arm, Check, Decision, MetricKind, Need, Policy, Race, Rules, Strategy, TrialDetails, TrialKey,
    TrialSource,
};
use crate::task::TaskSet;
use crate::trial::{BLOCKS, BatchError, TrialRunner, VerdictTurn};

/// The race, and the trials that it has asked for in the round in progress.
pub(super) struct RaceDriver {
    pub race: Race,
    sign: f64,
    asked: Vec<TrialKey>,
}

/// Runs the trials of one stage, and gives their values turned so that higher is better.
pub(super) struct StageTrials<'a, 'b> {
    runner: &'a mut TrialRunner<'b>,
    stage: Stage,
    sign: f64,
    /// The arm that has to be beaten. It has a score already, and a flaky trial of it must not void a challenger.
    incumbent: Option<Arm>,
    /// Where the trials are noted, if the race must hear of them at the end of the round.
    asked: Option<&'a mut Vec<TrialKey>>,
    pub schedule: Schedule,
    /// Whether the trials that take turns come in several stages.
    pub is_staged: bool,
    /// The metrics that each trial's details give.
    pub metrics: Vec<Metric>,
}

/// A metric that a verdict compares.
#[derive(Clone)]
pub(super) struct Metric {
    pub name: String,
    /// Multiplying by this makes higher better.
    pub sign: f64,
    pub kind: MetricKind,
}

/// How the trials that were measured in turns came about.
#[derive(Default)]
pub(super) struct Schedule {
    pub turns: Vec<VerdictTurn>,
    /// How many gave no score at first, and were run again.
    pub reruns: usize,
}

impl<'a, 'b> StageTrials<'a, 'b> {
    /// Trials that take no part in the race.
    pub fn new(runner: &'a mut TrialRunner<'b>, stage: Stage, sign: f64) -> Self {
        Self {
            runner,
            stage,
            sign,
            incumbent: None,
            asked: None,
            schedule: Schedule::default(),
            is_staged: false,
            metrics: Vec::new(),
        }
    }
}

impl TrialSource for StageTrials<'_, '_> {
    type Error = MeasureError;

    fn measure(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, MeasureError> {
        let measured = self.runner.measure(self.stage, keys);
        if let Some(asked) = &mut self.asked {
            note_finished(asked, self.runner, keys, measured.is_ok());
        }
        measured?;
        let value = |key: &TrialKey| {
            let value = value_of(self.runner, self.stage, *key, self.incumbent == Some(key.arm));
            value.map(|value| self.sign * value).map_err(MeasureError::NoScore)
        };
        keys.iter().map(value).collect()
    }

    fn measure_in_turns(&mut self, keys: &[TrialKey]) -> Result<Vec<f64>, MeasureError> {
        // The first stage needs two blocks, so that one outage cannot meet all of one side. Later ones add their own.
        let blocks = match (self.is_staged, self.schedule.turns.is_empty()) {
            (false, _) => BLOCKS,
            (true, true) => 2,
            (true, false) => 1,
        };
        self.schedule.turns.extend(self.runner.prefetch_in_turns(self.stage, keys, blocks)?);
        // One lost number would leave the whole comparison without figures, so it gets a second try.
        self.schedule.reruns += self.runner.forget_unscored(self.stage, keys);
        self.measure(keys)
    }

    fn details(&self, key: TrialKey) -> TrialDetails {
        let trial = &self.runner.table(self.stage, key.arm).0[&(key.case, key.repeat)];
        let value = |metric: &Metric| Some(metric.sign * trial.figure(&metric.name)?);
        TrialDetails { metrics: self.metrics.iter().map(value).collect(), is_answer: trial.is_answer() }
    }
}

/// Adds to `asked` the keys that have a trial. A round may go on after a batch that was cut short, and a resume
/// would count those trials too.
fn note_finished(asked: &mut Vec<TrialKey>, runner: &TrialRunner, keys: &[TrialKey], are_all_there: bool) {
    asked.extend(keys.iter().filter(|key| are_all_there || runner.has(runner.deciding(), **key)));
}

/// A trial's objective. If `is_lenient`, one that has none takes the value of the case's first trial.
fn value_of(runner: &TrialRunner, stage: Stage, key: TrialKey, is_lenient: bool) -> Result<f64, NoScore> {
    let table = &runner.table(stage, key.arm).0;
    let trial = &table[&(key.case, key.repeat)];
    trial.value.as_ref().copied().or_else(|why| {
        let first =
            table.get(&(key.case, 0)).filter(|_| is_lenient).and_then(|first| first.value.as_ref().ok());
        // A proposer reads this, so it says nothing of a held-out case.
        let reason = match stage {
            Stage::Search => format!("on `{}`: {why}", runner.set(stage).cases[key.case].name()),
            _ => format!(
                "on a {} task; see evaluation/{}trials.jsonl",
                runner.split(stage).name(),
                stage.prefix()
            ),
        };
        let outcome = if trial.status == TrialStatus::Timeout { Outcome::Timeout } else { Outcome::Crash };
        first.copied().ok_or(NoScore { reason, outcome })
    })
}

/// One trial of every case.
pub(super) fn full_pass(set: &TaskSet, arm: Arm, repeat: u32) -> Vec<TrialKey> {
    (0..set.cases.len()).map(|case| TrialKey { arm, case, repeat }).collect()
}

/// When selection tasks decide, the search tasks still run once, for the proposer to learn from.
pub(super) fn gather_evidence(runner: &mut TrialRunner, arm: Arm) -> Result<(), MeasureError> {
    if runner.deciding() != Stage::Search {
        let keys = full_pass(runner.set(Stage::Search), arm, 0);
        StageTrials::new(runner, Stage::Search, 1.0).measure(&keys)?;
    }
    Ok(())
}

/// For each case, the first of those that it is always run with. The tasks that share a checkout can only run
/// together, and each task with a hash in `slow` should.
pub(super) fn groups_of(set: &TaskSet, slow: &[&str]) -> Vec<usize> {
    let shared = set.cases.iter().position(|case| case.task.shares_checkout);
    let mut groups = Vec::new();
    for cases in set.by_task() {
        let task = &cases[0].task;
        let first = groups.len();
        let together =
            shared.filter(|_| task.shares_checkout).or(slow.contains(&task.hash.as_str()).then_some(first));
        groups.extend((first..first + cases.len()).map(|at| together.unwrap_or(at)));
    }
    groups
}

impl RaceDriver {
    pub fn new(project: &Project, rules: Rules, runner: &TrialRunner) -> Self {
        let config = &project.config;
        let set = runner.set(runner.deciding());
        let sign = config.direction.sign();
        let policy = Policy {
            is_greedy: config.accept == Accept::Greedy,
            rules,
            // Without contests, nothing needs a second pass to show the noise.
            repeats: config.repeats.or((!project.mode.has_search()).then_some(1)),
            stages: config.stages.clone(),
            seed: config.seed,
            minimize: sign < 0.0,
        };
        Self { race: Race::new(set.weights(), groups_of(set, &[]), policy), sign, asked: Vec::new() }
    }

    /// Makes the race run whole the tasks that take so long to start that a screen would save nothing.
    pub fn measure_starts(&mut self, runner: &mut TrialRunner) -> Result<(), BatchError> {
        let slow = runner.slow_starters(runner.deciding(), true)?;
        if !slow.is_empty() {
            self.race.regroup(&groups_of(runner.set(runner.deciding()), &slow));
        }
        Ok(())
    }

    /// The race, and a way to run the deciding trials for it.
    pub fn trials<'a, 'b>(
        &'a mut self,
        runner: &'a mut TrialRunner<'b>,
        incumbent: Option<Arm>,
    ) -> (&'a mut Race, StageTrials<'a, 'b>) {
        let stage = runner.deciding();
        (
            &mut self.race,
            StageTrials {
                incumbent,
                asked: Some(&mut self.asked),
                ..StageTrials::new(runner, stage, self.sign)
            },
        )
    }

    /// Measures the baseline, which also shows whether the tasks are noisy.
    pub fn measure_baseline(&mut self, runner: &mut TrialRunner, arm: Arm) -> Result<(), MeasureError> {
        gather_evidence(runner, arm)?;
        let (race, mut trials) = self.trials(runner, None);
        race.baseline(arm, &mut trials)
    }

    /// Decides whether the challenger replaces the incumbent.
    pub fn contest(
        &mut self,
        runner: &mut TrialRunner,
        strategy: &dyn Strategy,
        challenger: Arm,
        incumbent: Arm,
    ) -> Result<Decision, MeasureError> {
        gather_evidence(runner, challenger)?;
        let (race, mut trials) = self.trials(runner, Some(incumbent));
        race.follow(|race| strategy.next_step(race, challenger, incumbent), &mut trials)
    }

    /// Runs whatever `next` asks for, until it has its result. A flaky trial of `rival` voids nothing.
    pub fn check(
        &mut self,
        runner: &mut TrialRunner,
        rival: Arm,
        next: impl Fn(&Race, &TrialRunner) -> Need,
    ) -> Result<Check, MeasureError> {
        loop {
            match next(&self.race, runner) {
                Need::Nothing(check) => return Ok(check),
                Need::Trials(keys) => {
                    let (race, mut trials) = self.trials(runner, Some(rival));
                    race.measure(&keys, &mut trials)?;
                }
            }
        }
    }

    /// Runs at once what the contests of these arms are sure to need, so that a round is scored in parallel.
    pub fn prefetch(
        &mut self,
        runner: &mut TrialRunner,
        arms: &[Arm],
        incumbent: Arm,
    ) -> Result<(), BatchError> {
        let keys: Vec<TrialKey> =
            arms.iter().flat_map(|&arm| self.race.plan_opening(arm, incumbent)).collect();
        let fetched = runner.prefetch(runner.deciding(), &keys);
        note_finished(&mut self.asked, runner, &keys, fetched.is_ok());
        fetched
    }

    /// Shows the race all of the round's trials, used or not, just as `recall` would after a resume.
    pub fn close_round(&mut self, runner: &mut TrialRunner) -> Result<(), BatchError> {
        let asked = std::mem::take(&mut self.asked);
        runner.measure(runner.deciding(), &asked)?;
        for key in asked {
            self.observe(runner, key);
        }
        Ok(())
    }

    /// Shows the race the finished rounds.
    pub fn recall(&mut self, runner: &TrialRunner, history: &[Manifest]) {
        self.recall_contests(runner, history);
        let own_arm =
            |manifest: &Manifest| runner.arm_of(manifest.tree).filter(|&arm| arm == manifest.candidate_id.0);
        for arm in history.iter().filter_map(own_arm) {
            let trials = runner.table(runner.deciding(), arm).0.iter();
            for (&(case, repeat), _) in trials.filter(|(_, trial)| trial.counted) {
                self.observe(runner, TrialKey { arm, case, repeat });
            }
        }
    }

    /// Shows the race the contests of the finished rounds.
    fn recall_contests(&mut self, runner: &TrialRunner, history: &[Manifest]) {
        for manifest in history {
            let rival = manifest.compared_with.and_then(|rival| runner.arm_of(history.get(rival.0)?.tree));
            if let Some((arm, rival)) =
                runner.arm_of(manifest.tree).zip(rival).filter(|(arm, rival)| arm != rival)
            {
                self.race.note_contest(arm, rival);
            }
        }
    }

    fn observe(&mut self, runner: &TrialRunner, key: TrialKey) {
        if let Ok(value) = value_of(runner, runner.deciding(), key, true) {
            self.race.observe(key, self.sign * value);
        }
    }
}
