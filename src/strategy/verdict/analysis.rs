//! Turns trials into figures that allow for where the verdict has stopped.

use super::conclusion::Conclusion;
use super::plan::VerdictPlan;
use super::significance::{Method, Table, compare, gap};
use crate::stats::LARGEST_SAMPLE;

/// What follows from the look at which a verdict has stopped.
pub(super) struct Analysis {
    /// The level of that look's test, and the one that its other claims share.
    pub level: f64,
    pub other_level: f64,
    /// For each repeat and case, how much more than its share that trial counts. It is empty if all count alike.
    pub correction: Table,
    pub stopped_early: bool,
}

impl Analysis {
    /// The analysis of a verdict with a single look.
    pub fn at_level(level: f64) -> Self {
        Self { level, other_level: level, correction: Table::default(), stopped_early: false }
    }

    /// The conclusion from these cases of the arms' tables, unless none of them carries weight.
    pub fn compare(
        &self,
        plan: &VerdictPlan,
        tables: &[&Table],
        cases: &[usize],
        method: Method,
    ) -> Option<Conclusion> {
        cases.iter().find(|case| plan.weights[**case] > 0.0)?;
        let plan = if cases.len() == plan.weights.len() { plan } else { &plan.select(cases) };
        let tables: Vec<Table> = tables.iter().map(|table| table.select(cases)).collect();
        let mut conclusion = compare(plan, &tables, method);
        if let [old, new] = &tables[..]
            && self.correction.0.iter().flatten().any(|extra| *extra != 0.0)
        {
            conclusion.baseline = self.mean(plan, old, cases);
            conclusion.best = self.mean(plan, new, cases);
            let plain = conclusion.delta;
            conclusion.delta = gap(conclusion.baseline, conclusion.best);
            // The trials that would settle a difference fall with its square.
            let factor = (plain / conclusion.delta).powi(2);
            let rescaled = |more: usize, run: usize| {
                let total = ((more + run) as f64 * factor).ceil();
                (total < LARGEST_SAMPLE as f64 && total > run as f64).then(|| total as usize - run)
            };
            let repeats = conclusion.repeats as usize;
            conclusion.more_cases = conclusion.more_cases.and_then(|more| rescaled(more, conclusion.cases));
            conclusion.more_clusters =
                conclusion.more_clusters.and_then(|more| rescaled(more, conclusion.clusters));
            conclusion.more_repeats =
                conclusion.more_repeats.and_then(|more| Some(rescaled(more as usize, repeats)? as u32));
        }
        Some(conclusion)
    }

    /// The corrected mean of a table that holds these cases. It stays within the table's values.
    fn mean(&self, plan: &VerdictPlan, table: &Table, cases: &[usize]) -> f64 {
        let plain = table.mean(plan);
        let mut corrected = plain;
        for (extra, pass) in self.correction.0.iter().zip(&table.0) {
            for ((case, weight), value) in cases.iter().zip(&plan.weights).zip(pass) {
                corrected += weight * extra[*case] * (value - plain) / table.0.len() as f64;
            }
        }
        let values = || table.0.iter().flatten().copied();
        corrected.clamp(values().fold(plain, f64::min), values().fold(plain, f64::max))
    }
}
