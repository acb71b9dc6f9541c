//! A table's charts of pass rate against cost.

use crate::report::chart::{self, Chart, Front, Point, Unit, numbered};
use crate::report::findings::Findings;
use crate::stats::{Analysis, Cost, Summary};

const MOST_NAMES: usize = 30;

/// Groups with the same kind of cost share a chart, a few at a time. A configuration whose cost is unknown is named
/// under its group's chart, or under the last one if its group has none.
pub fn trade_offs(analysis: &Analysis) -> Vec<Chart> {
    let has_groups = analysis.frontiers.len() > 1;
    let mut plots = Vec::<Plot>::new();
    let mut uncharted = Vec::new();
    for (findings, frontier) in Findings::by_group(analysis).zip(&analysis.frontiers) {
        let group = findings.group.filter(|_| has_groups);
        let left_off = findings.without_cost().map(|config| match group {
            Some(group) if !config.config.contains(group) => format!("{} ({group})", config.config),
            _ => config.config.clone(),
        });
        let points: Vec<_> =
            findings.configs.iter().filter_map(|config| point(config, findings.cost?)).collect();
        let Some(cost) = findings.cost.filter(|_| !points.is_empty()) else {
            uncharted.extend(left_off);
            continue;
        };
        let noise = (frontier.noise_cost.unwrap_or(0.0), frontier.noise_pass_rate);
        let front = Front { name: group.map(String::from), points, noise };
        match plots.iter_mut().find(|plot| plot.cost == cost && front.can_join(&plot.fronts)) {
            Some(plot) => {
                plot.fronts.push(front);
                plot.left_off.extend(left_off);
            }
            None => plots.push(Plot { cost, fronts: vec![front], left_off: left_off.collect() }),
        }
    }
    plots.sort_by_key(|plot| Cost::ALL.iter().position(|&cost| cost == plot.cost));
    if let Some(last) = plots.last_mut() {
        last.left_off.extend(uncharted);
    }
    plots.iter().enumerate().map(|(nth, plot)| plot.chart(&numbered("pareto", nth))).collect()
}

fn point(config: &Summary, cost: Cost) -> Option<Point> {
    Some(Point {
        name: config.config.clone(),
        candidate: None,
        cost: cost.of(config)?,
        score: config.pass_rate,
        on_frontier: config.on_frontier,
    })
}

/// What one chart holds.
struct Plot {
    cost: Cost,
    fronts: Vec<Front>,
    left_off: Vec<String>,
}

impl Plot {
    fn chart(&self, name: &str) -> Chart {
        let (axis, unit, missing) = match self.cost {
            Cost::Seconds => ("Median seconds per trial", Unit::Plain, "timings"),
            Cost::Usd => ("Median cost per trial", Unit::Dollars, "prices"),
            Cost::Tokens => ("Median tokens per trial", Unit::Plain, "token counts"),
        };
        let mut chart = chart::pareto(name, &self.fronts, (axis, unit), ("Pass rate", Unit::Rate), true);
        if !self.left_off.is_empty() {
            let (named, more) = self.left_off.split_at(self.left_off.len().min(MOST_NAMES));
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            chart.add_note(&format!(
                "Without {missing}, so neither on the frontier nor off it: {}{more}.",
                named.join(", ")
            ));
        }
        chart
    }
}
