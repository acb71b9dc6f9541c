//! A table of trials, read from a file, an experiment or a run.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::cells::{Notation, Unit, flag, label, labels, normalized_label};
use super::source::{EXPERIMENT_FILE, RESULTS_FILE};
use super::{RunView, Source};
use crate::config::Direction;
use crate::input::{Row, TableFormat, as_text, invalid, read_table};
use crate::stats::Observation;
use crate::store::{RunConfig, RunDir, Stage, Trial, TrialStatus, read_json};

const COLUMNS: [&str; 16] = [
    "config",
    "task",
    "passed",
    "group",
    "repeat",
    "seed",
    "seconds",
    "tokens",
    "cost_usd",
    "turns",
    "first_attempt_passed",
    "planned",
    "tags",
    "score",
    "minimize",
    "search",
];
const REQUIRED: usize = 3;
/// The positions of the numeric columns.
const NUMBERS: [(usize, Unit); 4] =
    [(6, Unit::Seconds), (7, Unit::Count), (8, Unit::Dollars), (9, Unit::Count)];
const SCORE: (usize, Unit) = (13, Unit::Score);

/// Trials, and what a reader of their statistics should know.
#[derive(Default)]
pub struct Results {
    pub trials: Vec<Observation>,
    pub warnings: Vec<String>,
    /// Whether something among the warnings makes the comparison of pass rates unfair.
    pub has_caveats: bool,
    /// An experiment's `experiment.json`; otherwise `null`.
    pub experiment: Value,
}

impl Results {
    /// Reads the trials of `source`. A run or an experiment may have none yet.
    pub fn read(source: &Source) -> Result<Self> {
        match source {
            Source::Table(file) => Self::of_table(file),
            Source::Experiment(folder) => Self::of_experiment(folder),
            Source::Run(run) => Self::of_run(run),
        }
    }

    /// The cells of an experiment.
    pub fn cells(&self) -> &[Value] {
        self.experiment["cells"].as_array().map_or(&[], Vec::as_slice)
    }

    fn of_experiment(folder: &Path) -> Result<Self> {
        let file = folder.join(RESULTS_FILE);
        // Until a cell finishes, the table is absent or only a header.
        let has_rows = std::fs::read(&file).is_ok_and(|bytes| bytes.trim_ascii().contains(&b'\n'));
        let mut results = if has_rows { Self::of_table(&file)? } else { Self::default() };
        results.experiment = read_json(&folder.join(EXPERIMENT_FILE))?;
        if results.experiment.get("run_dirs").is_some() && results.experiment.get("cells").is_none() {
            return Err(invalid!(
                "{}: the Python metaharness made this experiment, and it has no table of trials; name one of the runs that {EXPERIMENT_FILE} lists, or `compare` them",
                folder.display()
            ));
        }
        let open = results.cells().iter().filter(|cell| !is_finished(cell)).count();
        let all = results.cells().len();
        if results.experiment["pilot"] == true {
            results.warnings.push("this is a pilot: it shows that the cells run, not which is best".into());
        }
        let caveats =
            results.cells().iter().flat_map(|cell| cell["caveats"].as_array().into_iter().flatten());
        let caveats: IndexSet<String> = caveats.map(|caveat| as_text(caveat).into_owned()).collect();
        results.has_caveats = !caveats.is_empty();
        results.warnings.extend(caveats);
        results.drop_misleading_scores();
        let searched = results.cells().iter().filter(|cell| cell["kind"] == "optimize");
        if searched.map(|cell| as_text(&cell["config"])).collect::<HashSet<_>>().len() > 1 {
            results.warnings.push(
                "unless a test is over searches, it compares the winners that were found, and other searches may rank the arms otherwise"
                    .into(),
            );
        }
        if open > 0 {
            results
                .warnings
                .push(format!("{open} of {all} cells failed or have not finished, so trials may be missing"));
        }
        Ok(results)
    }

    /// Leaves out the scores of an experiment's groups for which the table does not say which way is better.
    fn drop_misleading_scores(&mut self) {
        let mut seen = HashSet::new();
        for cell in self.experiment["cells"].as_array().into_iter().flatten() {
            let Some(run) =
                cell["run_dir"].as_str().filter(|_| !seen.contains(&(&cell["group"], &cell["config"])))
            else {
                continue;
            };
            let Ok(config) = RunDir::at(run).config() else { continue };
            seen.insert((&cell["group"], &cell["config"]));
            let in_group = |trial: &&mut Observation| trial.group.as_deref() == cell["group"].as_str();
            let trials: Vec<_> = self.trials.iter_mut().filter(in_group).collect();
            let is_unmarked = config.direction == Direction::Minimize
                && trials.iter().any(|trial| trial.score.is_some() && !trial.minimize);
            if is_unmarked && !has_expression(&config) {
                self.warnings.push(format!(
                    "{RESULTS_FILE} does not say that lower is better, so the scores are not compared; run the experiment's command again to rewrite it"
                ));
            }
            if is_unmarked || has_expression(&config) {
                for trial in trials {
                    trial.score = None;
                    trial.minimize = false;
                }
            }
        }
    }

    fn of_table(file: &Path) -> Result<Self> {
        let rows = read_table(file, &TableFormat::default(), &COLUMNS[..REQUIRED], &COLUMNS[REQUIRED..])?;
        let mut notation = Notation::default();
        for row in &rows {
            NUMBERS.iter().chain(&[SCORE]).for_each(|&(at, unit)| notation.learn(&row.cells[at], unit));
        }
        let trials = rows.iter().map(|row| {
            observation(&row.cells, &notation)
                .map_err(|problem| invalid!("{}: {}: {problem}", file.display(), row.place))
        });
        let mut trials = trials.collect::<Result<Vec<_>>>()?;
        let mut warnings = likely_mistakes(&trials);
        warnings.extend(set_scores(&mut trials, &rows, &notation).err());
        let mut seen = HashSet::new();
        let twice = trials.iter().position(|trial| {
            trial.repeat.is_some()
                && !seen.insert((&trial.group, &trial.config, &trial.task, &trial.repeat, &trial.seed))
        });
        warnings.extend(twice.map(|at| {
            format!(
                "{} has the config, task and repeat of an earlier one; both count, so remove it if it is a copy",
                rows[at].place
            )
        }));
        Ok(Self { trials, warnings, ..Self::default() })
    }

    /// Reads a run's trials. Each candidate becomes a configuration, and each stage a group.
    fn of_run(run: &RunView) -> Result<Self> {
        let mut results = Self::default();
        let direction = run.config.direction;
        let is_plain = !has_expression(&run.config);
        for stage in [Stage::Test, Stage::Verdict, Stage::Selection, Stage::Search] {
            for id in run.manifests.iter().map(|manifest| manifest.candidate_id) {
                // If a trial gave no score and was run again, the last try counts.
                let mut tries = IndexMap::new();
                run.trials(id, stage, |trial: Trial| {
                    let metric = |name| trial.metrics.get(name).copied();
                    tries.insert(
                        (trial.name(), trial.repeat),
                        Observation {
                            group: Some(stage.name().into()),
                            config: id.to_string(),
                            task: trial.name(),
                            passed: trial.status == TrialStatus::Passed,
                            repeat: Some(trial.repeat.to_string()),
                            seconds: run.python.is_none().then_some(trial.seconds),
                            tokens: trial.tokens(),
                            cost_usd: metric("cost_usd"),
                            turns: metric("turns"),
                            first_attempt_passed: metric("first_attempt_passed").map(|value| value != 0.0),
                            planned: metric("planned").map(|value| value != 0.0),
                            score: trial.counted_score(direction).filter(|_| is_plain),
                            minimize: is_plain && direction == Direction::Minimize,
                            ..Observation::default()
                        },
                    );
                })?;
                results.trials.extend(tries.into_values());
            }
        }
        if run.config.overrides.mode.has_winner() {
            results.warnings.push(
                "the search and selection trials chose the winner, so their figures flatter it; the run's verdict does not"
                    .into(),
            );
        }
        if run.config.has_groups {
            results.warnings.push(
                "these statistics do not cluster tasks by their `group`, so they overstate the evidence; the run's verdict does cluster them"
                    .into(),
            );
        }
        Ok(results)
    }
}

/// Whether the run's objective is a `score` expression, and so its direction says nothing of a trial's own score.
fn has_expression(run: &RunConfig) -> bool {
    !run.config["score"].is_null()
}

/// Whether an experiment's cell ran to its end.
pub(super) fn is_finished(cell: &Value) -> bool {
    cell["status"] == "finished"
}

fn explain(cells: &[Value], at: usize, problem: &str) -> String {
    let text: String = as_text(&cells[at]).chars().take(60).collect();
    format!("`{text}` in the column `{}` {problem}", COLUMNS[at])
}

fn observation(cells: &[Value], notation: &Notation) -> Result<Observation, String> {
    let empty = |at: usize, fix: &str| format!("`{}` has no value; {fix}, or remove the row", COLUMNS[at]);
    let name = |at: usize| label(&cells[at]).ok_or_else(|| empty(at, "fill it in"));
    let yes = |at: usize| flag(&cells[at]).map_err(|problem| explain(cells, at, &problem));
    let [seconds, tokens, cost_usd, turns] = NUMBERS
        .map(|(at, unit)| notation.number(&cells[at], unit).map_err(|problem| explain(cells, at, &problem)));
    Ok(Observation {
        config: name(0)?,
        task: name(1)?,
        passed: yes(2)
            .map_err(|problem| format!("{problem}, or remove the row"))?
            .ok_or_else(|| empty(2, "write false for a trial that crashed"))?,
        group: label(&cells[3]),
        repeat: label(&cells[4]),
        seed: label(&cells[5]),
        seconds: seconds?,
        tokens: tokens?,
        cost_usd: cost_usd?,
        turns: turns?,
        first_attempt_passed: yes(10)?,
        planned: yes(11)?,
        tags: labels(&cells[12]),
        search: label(&cells[15]),
        ..Observation::default()
    })
}

/// Sets the scores of all trials, or of none if one cannot be read. The caller only warns about that, because other
/// tools put grades and words in a `score` column.
fn set_scores(trials: &mut [Observation], rows: &[Row], notation: &Notation) -> Result<(), String> {
    let read = |row: &Row| {
        let fault = |at: usize, problem: String| {
            format!("the scores are ignored, since in {} {}", row.place, explain(&row.cells, at, &problem))
        };
        let score =
            notation.number(&row.cells[SCORE.0], SCORE.1).map_err(|problem| fault(SCORE.0, problem))?;
        let minimize = flag(&row.cells[14]).map_err(|_| fault(14, "is not true or false".into()))?;
        Ok((score, minimize.unwrap_or(false)))
    };
    let scores = rows.iter().map(read).collect::<Result<Vec<_>, String>>()?;
    for (trial, (score, minimize)) in trials.iter_mut().zip(scores) {
        trial.score = score;
        trial.minimize = minimize;
    }
    Ok(())
}

/// The last row, if it shares neither its config nor its task with another.
fn stray_row(trials: &[Observation]) -> Option<&Observation> {
    let (last, others) = trials.split_last()?;
    let is_apart = |other: &Observation| other.config != last.config && other.task != last.task;
    (others.len() > 1 && others.iter().all(is_apart)).then_some(last)
}

/// Warnings about input that is valid but probably a mistake: names that nearly match, and columns with gaps.
fn likely_mistakes(trials: &[Observation]) -> Vec<String> {
    let columns: [fn(&Observation) -> Option<&String>; 3] =
        [|trial| trial.group.as_ref(), |trial| Some(&trial.config), |trial| Some(&trial.task)];
    let near_duplicate = |column: fn(&Observation) -> Option<&String>| {
        let mut spellings = HashMap::new();
        trials.iter().filter_map(column).collect::<IndexSet<_>>().into_iter().find_map(|label| {
            let first = spellings.insert(normalized_label(label), label)?;
            Some(format!("`{first}` and `{label}` count as two names; if they are one, spell them alike"))
        })
    };
    let mut warnings: Vec<String> = columns.into_iter().filter_map(near_duplicate).collect();
    warnings.extend(stray_row(trials).map(|trial| {
        format!(
            "`{}` has one row, on a task that no other config has; if it is a total or a note, remove it",
            trial.config
        )
    }));
    let lacking = |has: fn(&Observation) -> bool| trials.iter().filter(|trial| !has(trial)).count();
    for (column, gaps, effect) in [
        ("group", lacking(|trial| trial.group.is_some()), "they form a group of their own"),
        ("seconds", lacking(|trial| trial.seconds.is_some()), "its medians leave them out"),
        ("tokens", lacking(|trial| trial.tokens.is_some()), "its medians leave them out"),
        ("cost_usd", lacking(|trial| trial.cost_usd.is_some()), "its medians and totals leave them out"),
    ] {
        if gaps > 0 && gaps < trials.len() {
            warnings.push(format!("`{column}` is empty in {gaps} of {} rows, so {effect}", trials.len()));
        }
    }
    warnings
}
