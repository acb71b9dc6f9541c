//! Connects the pure search to real trials: signs, trials without a score, and what a resume must recall.

use anyhow::Result;

use crate::config::{Accept, Config, Suite};
use crate::eval::Bench;
use crate::store::{Manifest, Outcome, Stage, TrialStatus};
use crate::strategy::{Arm, Policy, Race, TrialKey, TrialSource};

/// Why an arm has no score.
#[derive(Debug, thiserror::Error)]
#[error("gave no score {0}")]
pub(super) struct NoScore(pub String, pub Outcome);

/// The judge, and the trials of the round in progress.
pub(super) struct Referee {
    pub judge: Race,
    sign: f64,
    asked: Vec<TrialKey>,
}

/// Runs the trials of one stage for the search.
pub(super) struct Trials<'a, 'b> {
    pub bench: &'a mut Bench<'b>,
    pub stage: Stage,
    pub sign: f64,
    /// The arm that has to be beaten. It has a score already, and a flaky trial of it must not void a rival.
    pub incumbent: Option<Arm>,
    pub asked: &'a mut Vec<TrialKey>,
}

impl TrialSource for Trials<'_, '_> {
    type Error = anyhow::Error;

    fn measure(&mut self, probes: &[TrialKey]) -> Result<Vec<f64>> {
        let measured = self.bench.measure(self.stage, probes);
        self.asked.extend(finished(self.bench, self.stage, probes));
        measured?;
        let value = |probe: &TrialKey| {
            Ok(self.sign * value(self.bench, self.stage, *probe, self.incumbent == Some(probe.arm))?)
        };
        probes.iter().map(value).collect()
    }
}

/// The probes that have a trial. A round may outlive a batch that was cut short, and a resume would count these.
fn finished(bench: &Bench, stage: Stage, probes: &[TrialKey]) -> Vec<TrialKey> {
    let has_trial =
        |probe: &TrialKey| bench.sheet(stage, probe.arm).0.contains_key(&(probe.case, probe.repeat));
    probes.iter().copied().filter(has_trial).collect()
}

/// A trial's objective. With `lenient`, one that has none takes the value of the case's first trial.
fn value(bench: &Bench, stage: Stage, probe: TrialKey, lenient: bool) -> Result<f64, NoScore> {
    let sheet = &bench.sheet(stage, probe.arm).0;
    let trial = &sheet[&(probe.case, probe.repeat)];
    trial.value.as_ref().copied().or_else(|why| {
        let first =
            sheet.get(&(probe.case, 0)).filter(|_| lenient).and_then(|first| first.value.as_ref().ok());
        let (split, suite) = bench.suite(stage);
        // A proposer reads this, so it says nothing of a held-out case.
        let place = match stage {
            Stage::Search => format!("on `{}`: {why}", suite.cases[probe.case].name()),
            _ => format!("on a {} task; see evaluation/{}trials.jsonl", split.name(), stage.prefix()),
        };
        first.copied().ok_or(NoScore(
            place,
            if trial.status == TrialStatus::Timeout { Outcome::Timeout } else { Outcome::Crash },
        ))
    })
}

/// One trial of every case.
pub(super) fn full_pass(suite: &Suite, arm: Arm, repeat: u32) -> Vec<TrialKey> {
    (0..suite.cases.len()).map(|case| TrialKey { arm, case, repeat }).collect()
}

impl Referee {
    pub fn new(config: &Config, bench: &Bench) -> Self {
        let suite = bench.suite(bench.deciding()).1;
        let shared = suite.cases.iter().position(|case| case.task.shares_checkout);
        let groups = suite
            .cases
            .iter()
            .enumerate()
            .map(|(at, case)| shared.filter(|_| case.task.shares_checkout).unwrap_or(at));
        let policy = Policy {
            is_greedy: config.accept == Accept::Greedy,
            repeats: config.repeats,
            stages: config.stages.clone(),
            seed: config.seed,
            minimize: config.direction.sign() < 0.0,
        };
        Self {
            judge: Race::new(suite.weights(), groups.collect(), policy),
            sign: config.direction.sign(),
            asked: Vec::new(),
        }
    }

    /// Lends the judge a way to run the deciding trials.
    pub fn with_trials<T>(
        &mut self,
        bench: &mut Bench,
        incumbent: Option<Arm>,
        work: impl FnOnce(&mut Race, &mut Trials) -> T,
    ) -> T {
        let stage = bench.deciding();
        work(
            &mut self.judge,
            &mut Trials { bench, stage, sign: self.sign, incumbent, asked: &mut self.asked },
        )
    }

    /// Runs at once what the contests of these arms are sure to need, so that a batch is scored in parallel.
    pub fn prefetch(&mut self, bench: &mut Bench, arms: &[Arm]) -> Result<()> {
        let probes: Vec<TrialKey> = arms.iter().flat_map(|&arm| self.judge.opening(arm)).collect();
        let fetched = bench.prefetch(bench.deciding(), &probes);
        self.asked.extend(finished(bench, bench.deciding(), &probes));
        fetched
    }

    /// Shows the judge all of the round's trials, used or not, just as `recall` would after a resume.
    pub fn close_round(&mut self, bench: &mut Bench) -> Result<()> {
        let asked = std::mem::take(&mut self.asked);
        bench.measure(bench.deciding(), &asked)?;
        asked.into_iter().for_each(|probe| self.observe(bench, probe));
        Ok(())
    }

    /// Shows the judge the trials of the finished rounds.
    pub fn recall(&mut self, bench: &Bench, history: &[Manifest]) {
        for arm in history
            .iter()
            .filter_map(|manifest| bench.arm_of(manifest.tree).filter(|&arm| arm == manifest.candidate_id.0))
        {
            for (&(case, repeat), _) in
                bench.sheet(bench.deciding(), arm).0.iter().filter(|(_, trial)| trial.counted)
            {
                self.observe(bench, TrialKey { arm, case, repeat });
            }
        }
    }

    fn observe(&mut self, bench: &Bench, probe: TrialKey) {
        if let Ok(value) = value(bench, bench.deciding(), probe, true) {
            self.judge.observe(probe, self.sign * value);
        }
    }
}
