//! `metaharness stats`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::output::{Format, print_json, warn};
use crate::input::{invalid, parse_number, suggest};
use crate::report::{Results, Source, stats_rows, stats_text};
use crate::stats::{Analysis, Cost, Options, analyze};

/// Compare configurations in any table of trials: intervals, pass@k, paired tests, power and frontiers
#[derive(clap::Args)]
#[command(
    after_help = "A table needs the columns config, task and passed. It may have group, repeat, seed, seconds, \
    tokens, cost_usd, turns, first_attempt_passed, planned, tags, score and minimize.\n\n\
    Example:\n  metaharness stats results.csv --baseline solo"
)]
pub struct Arguments {
    /// A CSV, TSV, JSON or JSONL file with a row per trial, or the folder of an experiment or a run
    file: PathBuf,
    #[command(flatten)]
    format: Format,
    /// With --tsv, print the comparisons instead of the configurations
    #[arg(long, requires = "tsv")]
    comparisons: bool,
    /// With --tsv, print the mean scores, or their comparisons, instead of the pass rates
    #[arg(long, requires = "tsv")]
    scores: bool,
    #[command(flatten)]
    choices: Choices,
}

/// The flags that shape the statistics of a table.
#[derive(clap::Args)]
#[command(next_help_heading = "Statistics of a table or an experiment")]
pub struct Choices {
    /// Compare each configuration with this one only [default: every pair]
    #[arg(long, value_name = "CONFIG")]
    baseline: Option<String>,
    /// Flag comparisons with under 80% power for a difference of this size [default: 5]
    #[arg(long, value_name = "POINTS", value_parser = effect)]
    effect: Option<f64>,
    /// Give pass@K as well as pass@1 and pass@3
    #[arg(long, value_name = "K", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    pass_at: Vec<u16>,
    /// The frontier's cost: seconds, cost_usd or tokens [default: the first that the table has]
    #[arg(long, value_name = "COLUMN", value_parser = cost)]
    cost: Option<Cost>,
    /// Pass rates this close are noise on the frontier [default: 7]
    #[arg(long, value_name = "POINTS", value_parser = amount)]
    noise_points: Option<f64>,
    /// Costs this close are noise on the frontier [default: 15% of the median, and at most 30 seconds]
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    noise_cost: Option<f64>,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    parse_number(text).filter(|&number| number >= 0.0).ok_or("write a number that is not negative, like 7.5")
}

fn effect(text: &str) -> Result<f64, &'static str> {
    parse_number(text)
        .filter(|points| (0.1..=100.0).contains(points))
        .ok_or("write points from 0.1 to 100, like 5")
}

fn cost(name: &str) -> Result<Cost, String> {
    Cost::ALL
        .into_iter()
        .find(|cost| cost.name() == name)
        .ok_or_else(|| suggest(name, Cost::ALL.map(Cost::name)))
}

impl Choices {
    /// The statistics of `results`. A run's candidates are compared with its baseline.
    pub fn analyze(&self, source: &Source, results: &Results) -> Result<Analysis> {
        let usual = Options::default();
        let first = results.trials.iter().next().filter(|_| matches!(source, Source::Run(_)));
        let options = Options {
            baseline: self.baseline.clone().or(first.map(|trial| trial.config().to_owned())),
            effect: self.effect.map_or(usual.effect, |points| points / 100.0),
            ks: usual.ks.into_iter().chain(self.pass_at.iter().map(|&k| k.into())).collect(),
            cost: self.cost,
            noise_pass_rate: self.noise_points.map_or(usual.noise_pass_rate, |points| points / 100.0),
            noise_cost: self.noise_cost,
        };
        let analysis = analyze(&results.trials, &options);
        let names = || analysis.configs.iter().map(|config| config.config.as_str());
        match (&self.baseline, self.cost) {
            _ if results.trials.is_empty() => Ok(analysis),
            (Some(name), _) if !names().any(|known| known == name) => {
                Err(invalid!("--baseline: no configuration `{name}`; {}", suggest(name, names().take(100))))
            }
            (_, Some(cost)) if analysis.configs.iter().all(|config| cost.of(config).is_none()) => {
                Err(invalid!("--cost: no trial has `{}`; add that column, or choose another", cost.name()))
            }
            _ => Ok(analysis),
        }
    }
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let source = Source::find(Some(&self.file))?;
        let results = Results::read(&source)?;
        results.warnings.iter().for_each(|warning| warn(warning));
        if results.trials.is_empty() {
            return Err(invalid!(
                "{}: holds no trials; name a table, or a finished run or experiment",
                self.file.display()
            ));
        }
        let analysis = self.choices.analyze(&source, &results)?;
        if self.format.json {
            let mut all = json!(analysis);
            all["warnings"] = json!(results.warnings);
            return print_json(&all);
        }
        let rows = match (self.scores, self.comparisons) {
            (false, false) => stats_rows(&analysis.configs),
            (false, true) => stats_rows(&analysis.comparisons),
            (true, _) if analysis.scores.is_empty() => {
                return Err(invalid!(
                    "--scores: no `score` says more than `passed`; add that column, or leave the flag out"
                ));
            }
            (true, false) => stats_rows(&analysis.scores),
            (true, true) => stats_rows(&analysis.score_comparisons),
        };
        let columns: Vec<&str> = match rows.first() {
            Some(row) => row.keys().map(String::as_str).collect(),
            None => vec!["group", "a", "b", "delta", "p_value"],
        };
        self.format.print(&columns, &rows, || stats_text(&analysis))
    }
}
