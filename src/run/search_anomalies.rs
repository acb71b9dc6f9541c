//! Notices, round by round, when the search's trials do not look like a measurement, whatever the cause.

use anyhow::Result;

use super::events::EventSink;
use crate::config::Config;
use crate::grader::ScoreRange;
use crate::stats::{chance_of_streak, longest_streak};
use crate::store::{Manifest, Outcome, Stage, WarningKind};
use crate::strategy::Arm;
use crate::trial::{Measured, TrialRunner, TrialTable};

/// A pattern that chance gives less often than this is taken to have a cause.
pub(super) const UNLIKELY: f64 = 0.001;
/// Two candidates can be alike, or both broken, by coincidence. This many are worth a warning.
const SEVERAL: usize = 3;

/// The run's trials so far.
pub(super) struct Trials<'a, 'b> {
    pub runner: &'a TrialRunner<'b>,
    pub history: &'a [Manifest],
    pub config: &'a Config,
}

/// What the candidates that were looked at have shown. After a resume it looks at all of them again.
#[derive(Default)]
pub(super) struct SearchWatch {
    looked_at: usize,
    /// How many candidates gave the baseline's outputs, and whether any gave others.
    identical: usize,
    has_seen_difference: bool,
    /// The latest candidates whose trials all broke.
    broken_in_a_row: Vec<Arm>,
}

impl SearchWatch {
    /// Looks at the candidates that are new. Returns whether the run's warnings have changed.
    pub fn look(&mut self, trials: &Trials, events: &EventSink) -> Result<bool> {
        let before = events.warnings();
        for manifest in &trials.history[self.looked_at..] {
            let own_arm = trials.runner.arm_of(manifest.tree).filter(|&arm| arm == manifest.candidate_id.0);
            let Some(arm) = own_arm.filter(|&arm| trials.table(arm).count() > 0) else { continue };
            let of_errors =
                [trials.streak(arm), trials.lead_from_errors(manifest), self.all_broken(trials, arm)];
            for message in of_errors.into_iter().flatten() {
                events.raise(WarningKind::Errors, message)?;
            }
            if !events.has_raised(WarningKind::NoCost)
                && let Some(message) = trials.no_cost(arm)
            {
                events.raise(WarningKind::NoCost, message)?;
            }
            if arm > 0 && !self.has_seen_difference {
                self.compare_outputs(trials, arm, events)?;
            }
        }
        self.looked_at = trials.history.len();
        Ok(before != events.warnings())
    }

    fn all_broken(&mut self, trials: &Trials, arm: Arm) -> Option<String> {
        let table = trials.table(arm);
        if !table.0.values().all(Measured::is_broken) {
            self.broken_in_a_row.clear();
            return None;
        }
        if arm == 0 {
            let causes = table.broken().in_words().unwrap_or("no model call was answered".into());
            // A baseline without a score stops the run with a message of its own.
            return trials.history[0].valid.then(|| {
                format!(
                    "none of the baseline's trials ended with an answer ({causes}); see {}",
                    trials.file(0)
                )
            });
        }
        self.broken_in_a_row.push(arm);
        (self.broken_in_a_row.len() == SEVERAL).then(|| {
            format!(
                "{SEVERAL} candidates in a row, from {} on, crashed or timed out in every trial, so the cause may \
                 lie outside them; see {}",
                trials.history[self.broken_in_a_row[0]].candidate_id,
                trials.file(arm)
            )
        })
    }

    fn compare_outputs(&mut self, trials: &Trials, arm: Arm, events: &EventSink) -> Result<()> {
        let cases = &trials.runner.set(trials.stage()).cases;
        let mut has_output = false;
        for (&(case, _), own, baseline) in pairs(trials.table(arm), trials.table(0)) {
            // A candidate that crashes was run, but one that crashes is also no sign that the others were.
            if own.is_broken() && !baseline.is_broken() {
                return Ok(());
            }
            // The log around a number often holds times, so there only the number is compared.
            let is_number = cases[case].task.properties.score == ScoreRange::Measurement;
            if own.score != baseline.score || (!is_number && own.output != baseline.output) {
                self.has_seen_difference = true;
                events.withdraw(WarningKind::IdenticalOutputs);
                return Ok(());
            }
            has_output |= own.output.is_some() || is_number;
        }
        self.identical += usize::from(has_output);
        if has_output && self.identical == SEVERAL {
            let message = "several different candidates gave identical output to the baseline's in every trial, and \
                none has differed; see that the tasks run the edited files, and not an installed or cached copy";
            events.raise(WarningKind::IdenticalOutputs, message.into())?;
        }
        Ok(())
    }
}

/// The trials that both tables have, with their case and repeat.
fn pairs<'a>(
    ours: &'a TrialTable,
    theirs: &'a TrialTable,
) -> impl Iterator<Item = (&'a (usize, u32), &'a Measured, &'a Measured)> {
    ours.0.iter().filter_map(|(key, own)| Some((key, own, theirs.0.get(key)?)))
}

/// Whether the tree has ever ended this case with an answer.
fn has_answered(table: &TrialTable, case: usize) -> bool {
    table.0.range((case, 0)..=(case, u32::MAX)).any(|(_, trial)| !trial.is_broken())
}

impl Trials<'_, '_> {
    fn stage(&self) -> Stage {
        self.runner.deciding()
    }

    fn table(&self, arm: Arm) -> &TrialTable {
        self.runner.table(self.stage(), arm)
    }

    fn file(&self, arm: Arm) -> String {
        format!(
            "candidates/{}/evaluation/{}trials.jsonl",
            self.history[arm].candidate_id,
            self.stage().prefix()
        )
    }

    /// Errors one after another, on cases that the same tree answered at another time.
    fn streak(&self, arm: Arm) -> Option<String> {
        let table = self.table(arm);
        table.0.values().find(|trial| trial.is_broken())?;
        let answered = table.0.iter().filter(|((case, _), _)| has_answered(table, *case));
        let mut in_order: Vec<_> =
            answered.map(|(&(case, repeat), trial)| (repeat, case, trial.is_broken())).collect();
        in_order.sort_unstable();
        let broken: Vec<bool> = in_order.into_iter().map(|(.., is_broken)| is_broken).collect();
        (chance_of_streak(&broken) < UNLIKELY).then(|| {
            format!(
                "{} trials of {} in a row crashed or timed out, on cases that it answered at other times, which \
                 looks like an outage; see {}",
                longest_streak(&broken),
                self.history[arm].candidate_id,
                self.file(arm)
            )
        })
    }

    /// A keep that comes mostly from errors which the rival does not always make.
    fn lead_from_errors(&self, manifest: &Manifest) -> Option<String> {
        let rival = manifest.compared_with.filter(|_| manifest.outcome == Outcome::Keep)?;
        let rival_arm = self.runner.arm_of(self.history[rival.0].tree)?;
        let theirs = self.table(rival_arm);
        let sign = self.config.direction.sign();
        let mut wins = 0;
        let mut from_errors = 0;
        for (&(case, _), own, other) in pairs(self.table(manifest.candidate_id.0), theirs) {
            if let (Ok(new), Ok(old)) = (&own.value, &other.value)
                && (new - old) * sign > 0.0
            {
                wins += 1;
                from_errors += usize::from(other.is_broken() && has_answered(theirs, case));
            }
        }
        (from_errors >= SEVERAL && 2 * from_errors > wins).then(|| {
            format!(
                "{} was kept mostly for {from_errors} errors or timeouts of {rival}, on cases that {rival} answered \
                 at other times; see {}",
                manifest.candidate_id,
                self.file(rival_arm)
            )
        })
    }

    fn no_cost(&self, arm: Arm) -> Option<String> {
        let prices = self.config.model.as_ref().and_then(|model| model.usd_per_million);
        let is_stated_free = prices.is_some_and(|prices| prices.input == 0.0 && prices.output == 0.0);
        let reports_zero = |trial: &Measured| prices.is_none() && trial.metrics.contains_key("cost_usd");
        let count =
            self.table(arm).0.values().filter(|trial| trial.has_no_cost() && !reports_zero(trial)).count();
        (count > 0 && !is_stated_free).then(|| {
            format!(
                "trials of {} used a model but have no cost, so the spending and --max-usd leave them out; \
                 set `usd_per_million` or report `cost_usd`, as 0 if the model is free",
                self.history[arm].candidate_id
            )
        })
    }
}
