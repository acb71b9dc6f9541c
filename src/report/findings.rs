//! The statistics of a table in words and rows, for the terminal and the page alike.

use serde_json::json;

use super::scores::ScoreFindings;
use super::table::{DisplayTable, named};
use super::words::{
    A_IS_BETTER, B_IS_BETTER, NO_CLEAR_DIFFERENCE, NO_SHARED_TASK, dollars, p_value, percent, points,
    signed_points,
};
use super::{Row, one_line};
use crate::stats::{Analysis, Comparison, Cost, Summary};
use crate::strategy::figure;

/// Flattens each record into a row. An interval becomes `KEY_low` and `KEY_high`, and each member of an object
/// becomes `KEY_MEMBER`.
pub fn stats_rows(records: &[impl serde::Serialize]) -> Vec<Row> {
    let flat = |record| {
        let mut row = Row::new();
        for (key, value) in json!(record).as_object().into_iter().flatten() {
            if key.ends_with("95") {
                row.extend([
                    (format!("{key}_low"), value[0].clone()),
                    (format!("{key}_high"), value[1].clone()),
                ]);
            } else if let Some(parts) = value.as_object() {
                row.extend(parts.iter().map(|(part, value)| (format!("{key}_{part}"), value.clone())));
            } else {
                row.insert(key.clone(), value.clone());
            }
        }
        row
    };
    records.iter().map(flat).collect()
}

/// One group's part of an analysis.
pub(super) struct Findings<'a> {
    pub group: Option<&'a str>,
    pub configs: Vec<&'a Summary>,
    pub comparisons: Vec<&'a Comparison>,
    pub scores: Option<ScoreFindings<'a>>,
    /// What the group's frontier trades the pass rate against.
    pub cost: Option<Cost>,
    analysis: &'a Analysis,
}

impl<'a> Findings<'a> {
    pub fn by_group(analysis: &'a Analysis) -> impl Iterator<Item = Self> {
        analysis.frontiers.iter().map(move |frontier| Self {
            group: frontier.group.as_deref(),
            configs: analysis.configs.iter().filter(|config| config.group == frontier.group).collect(),
            comparisons: analysis.comparisons.iter().filter(|pair| pair.group == frontier.group).collect(),
            scores: ScoreFindings::of(analysis, &frontier.group),
            cost: frontier.cost,
            analysis,
        })
    }

    /// The configuration with the highest pass rate, and how many others it is shown to beat.
    fn leader(&self) -> (&'a Summary, usize) {
        let higher = |best: &'a Summary, next: &&'a Summary| {
            if next.pass_rate > best.pass_rate { *next } else { best }
        };
        let leader = self.configs.iter().fold(self.configs[0], higher);
        (leader, self.comparisons.iter().filter(|pair| winner(pair) == Some(&leader.config)).count())
    }

    /// The scores, but only if every trial passed, as the trials of `metric` tasks do. The pass rates then say
    /// nothing.
    pub fn scores_alone(&self) -> Option<&ScoreFindings<'a>> {
        self.scores.as_ref().filter(|_| self.configs.iter().all(|config| config.passed == config.n))
    }

    /// Whether one configuration is shown to beat all others, and the scores do not say otherwise.
    pub fn has_clear_winner(&self) -> bool {
        let (leader, beaten) = self.leader();
        match self.scores_alone() {
            Some(scores) => scores.winner().is_some(),
            None => {
                beaten + 1 == self.configs.len()
                    && !self.scores.as_ref().is_some_and(|scores| scores.is_beaten(&leader.config))
            }
        }
    }

    /// What the table shows: a headline, then its figures and caveats.
    pub fn verdict(&self) -> Vec<String> {
        let mut lines = if self.scores_alone().is_some() { Vec::new() } else { self.verdict_on_passes() };
        lines.extend(self.scores.iter().flat_map(ScoreFindings::verdict));
        lines
    }

    fn verdict_on_passes(&self) -> Vec<String> {
        let (leader, beaten) = self.leader();
        let others = self.configs.len() - 1;
        let name = &leader.config;
        let shown = self.comparisons.iter().filter(|pair| pair.significant).count();
        let mut lines = vec![match beaten {
            _ if others == 0 => format!("{name} is the only configuration."),
            1 if others == 1 => {
                let other = self.configs.iter().find(|other| other.config != *name);
                format!("{name} is better than {}.", other.map_or("the other", |other| &other.config))
            }
            2 if others == 2 => format!("{name} is better than both others."),
            _ if beaten == others => format!("{name} is better than all {others} others."),
            0 if shown == 0 => match self.scores {
                Some(_) => "No configuration is shown to pass more often than another.".into(),
                None => "No configuration is shown to be better than another.".into(),
            },
            0 => match self
                .comparisons
                .iter()
                .filter(|pair| pair.a == *name || pair.b == *name)
                .find_map(|pair| winner(pair))
            {
                Some(other) => format!(
                    "{other} is better than {name} on the tasks they share, though {name} passes more of its own."
                ),
                None => format!("{name} passes most often, but is not shown to beat any other."),
            },
            _ => format!("{name} passes most often, and is shown to beat {beaten} of the {others} others."),
        }];
        let [low, high] = leader.wilson95.map(percent);
        lines.push(format!(
            "{name} passed {} of {} trials: {}, with a 95% interval of {low} to {high}.",
            leader.passed,
            leader.n,
            percent(leader.pass_rate)
        ));
        let weak = self.comparisons.iter().filter(|pair| pair.underpowered).count();
        if weak > 0 {
            let which = match self.comparisons.len() {
                1 => "The comparison is weak: it has".into(),
                all if all == weak => format!("All {all} comparisons are weak: they have"),
                all => format!("{weak} of {all} comparisons are weak: they have"),
            };
            let is_open = |pair: &&Comparison| pair.underpowered && winner(pair).is_none();
            let consequence = if self.comparisons.iter().any(is_open) {
                ", so one of that size may be missed"
            } else {
                ". What was found stands, but its size is uncertain"
            };
            lines.push(format!(
                "{which} under 80% power for a difference of {} points{consequence}.",
                figure(100.0 * self.analysis.effect)
            ));
        }
        if self.comparisons.iter().any(|pair| pair.unshared_tasks > 0) {
            lines.push(
                "Not every configuration ran every task. Each pair is compared on the tasks it shares."
                    .into(),
            );
        }
        if self.configs.iter().any(|config| config.n > config.tasks) {
            lines.push("A pass rate's interval takes repeats as independent; the comparisons do not.".into());
        }
        lines
    }

    /// The configurations whose cost is unknown, so that they are neither on the frontier nor off it.
    pub fn without_cost(&self) -> impl Iterator<Item = &'a Summary> {
        self.configs.iter().copied().filter(|config| self.cost.and_then(|cost| cost.of(config)).is_none())
    }

    pub fn rates(&self) -> DisplayTable {
        DisplayTable::of(self.configs.iter().map(|config| {
            let [low, high] = config.wilson95.map(percent);
            let place = self.cost.map(|cost| match cost.of(config) {
                None => "unknown",
                Some(_) if config.on_frontier => "yes",
                Some(_) if config.within_noise => "within noise",
                Some(_) => "no",
            });
            let mut row = named([
                ("config", Some(config.config.clone())),
                ("passed", Some(format!("{}/{}", config.passed, config.n))),
                ("rate", Some(percent(config.pass_rate))),
                ("95% interval", Some(format!("{low} to {high}"))),
            ]);
            row.extend(config.pass_at.iter().map(|(k, rate)| (format!("pass@{k}"), rate.map(percent))));
            row.extend(named([
                ("seed sd", config.seed_sd.map(percent)),
                ("median s", config.median_seconds.map(figure)),
                ("frontier", place.map(String::from)),
            ]));
            row
        }))
    }

    /// The table of medians over successes, rates of recovery and planning, and spending. It is `None` if the trials
    /// have none of these.
    pub fn effort(&self) -> Option<DisplayTable> {
        let table = DisplayTable::of(self.configs.iter().map(|config| {
            let medians = &config.median_over_successes;
            let partly = if config.unpriced_trials > 0 { " + unknown" } else { "" };
            named([
                ("config", Some(config.config.clone())),
                ("seconds", medians.seconds.map(figure)),
                ("tokens", medians.tokens.map(figure)),
                ("cost", medians.cost_usd.map(dollars)),
                ("turns", medians.turns.map(figure)),
                ("recovery", config.recovery_rate.map(percent)),
                ("planning", config.planning_rate.map(percent)),
                ("total", config.total_cost_usd.map(|usd| dollars(usd) + partly)),
            ])
        }));
        (table.header.len() > 1).then_some(table)
    }

    pub fn pairs(&self) -> Option<DisplayTable> {
        let table = DisplayTable::of(self.comparisons.iter().map(|pair| {
            let finding = match winner(pair) {
                Some(winner) if *winner == pair.b => B_IS_BETTER,
                Some(_) => A_IS_BETTER,
                None if pair.tasks == 0 => NO_SHARED_TASK,
                None => NO_CLEAR_DIFFERENCE,
            };
            // A power just under 80% must not read "80.0% (weak)".
            let power = |power: f64| {
                if pair.underpowered {
                    format!("{} (weak)", percent(power.min(0.799)))
                } else {
                    percent(power)
                }
            };
            named([
                ("a", Some(pair.a.clone())),
                ("b", Some(pair.b.clone())),
                ("finding", Some(finding.into())),
                ("b - a", pair.delta.map(signed_points)),
                ("95% interval", pair.ci95.map(|ends| ends.map(signed_points).join(" to "))),
                ("tasks", Some(pair.tasks.to_string())),
                ("p", pair.p_value.map(p_value)),
                ("Holm p", pair.p_holm.map(p_value)),
                (
                    "detectable",
                    pair.detectable_effect.map(|size| if size > 1.0 { "none".into() } else { points(size) }),
                ),
                ("power", pair.power.map(power)),
            ])
        }));
        (!table.rows.is_empty() && self.scores_alone().is_none()).then_some(table)
    }

    pub fn slices(&self) -> Option<DisplayTable> {
        let rows = self.analysis.slices.iter().flat_map(|slice| {
            slice.configs.iter().filter(|config| config.group.as_deref() == self.group).map(move |config| {
                let wins = slice
                    .comparisons
                    .iter()
                    .filter(|pair| pair.group == config.group && winner(pair) == Some(&config.config));
                let beaten: Vec<&str> =
                    wins.map(|pair| if pair.a == config.config { &*pair.b } else { &*pair.a }).collect();
                named([
                    ("tag", Some(slice.tag.clone())),
                    ("config", Some(config.config.clone())),
                    ("passed", Some(format!("{}/{}", config.passed, config.n))),
                    ("rate", Some(percent(config.pass_rate))),
                    ("95% interval", Some(config.wilson95.map(percent).join(" to "))),
                    ("better than", (!beaten.is_empty()).then(|| beaten.join(", "))),
                ])
            })
        });
        Some(DisplayTable::of(rows)).filter(|table| !table.rows.is_empty())
    }
}

/// The better of a pair, if its difference survives Holm's correction.
fn winner(pair: &Comparison) -> Option<&String> {
    pair.delta.filter(|_| pair.significant).map(|delta| if delta > 0.0 { &pair.b } else { &pair.a })
}

/// Each group's verdict and tables.
pub fn stats_text(analysis: &Analysis) -> String {
    let group = |findings: Findings| {
        let title = findings.group.map(|group| format!("== {} ==\n", one_line(group))).unwrap_or_default();
        let verdict: Vec<_> = findings.verdict().iter().map(|line| one_line(line).into_owned()).collect();
        let mut text = format!("{title}{}\n", verdict.join("\n  "));
        if findings.scores_alone().is_none() {
            text += &format!("\n{}", findings.rates().text());
            let unplaced: Vec<_> = findings.without_cost().map(|config| one_line(&config.config)).collect();
            if let Some(cost) = findings.cost.filter(|_| !unplaced.is_empty()) {
                text += &format!(
                    "The frontier leaves out what has no `{}`: {}.\n",
                    cost.name(),
                    unplaced.join(", ")
                );
            }
        }
        for (caption, table) in [
            ("Comparisons, paired by task, in points (a finding goes by Holm's p)", findings.pairs()),
            ("Scores (the mean of the tasks' means)", findings.scores.as_ref().map(ScoreFindings::means)),
            (
                "Comparisons of scores (a finding goes by Holm's p)",
                findings.scores.as_ref().and_then(ScoreFindings::pairs),
            ),
            ("Effort (seconds, tokens, cost and turns are medians over successes)", findings.effort()),
            ("By tag", findings.slices()),
        ] {
            if let Some(table) = table {
                text += &format!("\n{caption}:\n{}", table.text());
            }
        }
        text
    };
    Findings::by_group(analysis).map(group).collect::<Vec<_>>().join("\n")
}
