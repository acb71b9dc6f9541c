//! All the groups of a table side by side. They are never tested against each other, so nothing here is a finding.

use std::collections::HashSet;

use serde_json::Value;

use super::grid;
use crate::report::chart::{self, Chart, Estimate};
use crate::report::findings::Findings;
use crate::report::words::percent;
use crate::stats::{Summary, differ};

/// Configurations of several groups, each under a name that shows its group.
pub struct Overview<'a> {
    configs: Vec<(String, &'a Summary)>,
}

impl<'a> Overview<'a> {
    /// Returns `None` for fewer than two groups.
    pub fn of(groups: &[&Findings<'a>]) -> Option<Self> {
        if groups.len() < 2 {
            return None;
        }
        let configs: Vec<&Summary> =
            groups.iter().flat_map(|findings| findings.configs.iter().copied()).collect();
        let mut seen = HashSet::new();
        let are_names_enough = configs.iter().all(|config| {
            seen.insert(&config.config) && config.config.contains(config.group.as_deref().unwrap_or_default())
        });
        let name = |config: &Summary| match &config.group {
            Some(group) if !are_names_enough => format!("{} ({group})", config.config),
            _ => config.config.clone(),
        };
        Some(Self { configs: configs.into_iter().map(|config| (name(config), config)).collect() })
    }

    fn named(&self) -> impl Iterator<Item = (&str, &Summary)> {
        self.configs.iter().map(|(name, config)| (name.as_str(), *config))
    }

    pub fn chart(&self) -> Chart {
        let mut chart = ranking("overview", self.named());
        let tasks = || self.named().map(|(_, config)| config.by_task.keys());
        let are_tasks_alike = tasks().zip(tasks().skip(1)).all(|(a, b)| a.eq(b));
        chart.add_note(if are_tasks_alike {
            "Configurations of different groups were not tested against each other."
        } else {
            "Configurations of different groups were not tested against each other, and not all ran the same tasks."
        });
        chart
    }

    pub fn grid(&self) -> Value {
        grid::of_configs(self.named())
    }

    /// Who has the highest pass rate.
    pub fn leader(&self) -> String {
        let highest = self.named().map(|(_, config)| config.pass_rate).fold(0.0, f64::max);
        let leaders: Vec<_> = self.named().filter(|(_, config)| !differ(config.pass_rate, highest)).collect();
        let who = match leaders[..] {
            [(name, _)] => format!("{name} has"),
            _ => format!("{} configurations share", leaders.len()),
        };
        format!("{who} the highest pass rate of all groups, {}.", percent(highest))
    }
}

/// The chart of these configurations' pass rates, the highest first.
pub fn ranking<'a>(name: &str, configs: impl Iterator<Item = (&'a str, &'a Summary)>) -> Chart {
    let mut rates: Vec<_> = configs
        .map(|(name, config)| Estimate { name, value: config.pass_rate, interval: config.wilson95 })
        .collect();
    rates.sort_by(|a, b| b.value.total_cmp(&a.value));
    chart::pass_rates(name, &rates)
}
