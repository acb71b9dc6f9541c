//! A table of trials, read from a file, an experiment or a run.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::Value;

use super::source::{EXPERIMENT_FILE, RESULTS_FILE};
use super::trial_file::read_trials;
use super::{RunView, Source};
use crate::config::Direction;
use crate::input::{as_text, invalid};
use crate::stats::{Observation, TrialRow, Trials};
use crate::store::{RunConfig, RunDir, Stage, Trial, TrialStatus, read_json};

/// Trials, and what a reader of their statistics should know.
#[derive(Default)]
pub struct Results {
    pub trials: Trials,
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
            let in_group = |trial: TrialRow| trial.group() == cell["group"].as_str();
            let is_unmarked = config.direction == Direction::Minimize
                && self
                    .trials
                    .iter()
                    .any(|trial| in_group(trial) && trial.score().is_some() && !trial.minimize());
            if is_unmarked && !has_expression(&config) {
                self.warnings.push(format!(
                    "{RESULTS_FILE} does not say that lower is better, so the scores are not compared; run the experiment's command again to rewrite it"
                ));
            }
            if is_unmarked || has_expression(&config) {
                self.trials.drop_scores(in_group);
            }
        }
    }

    fn of_table(file: &Path) -> Result<Self> {
        let (trials, warnings) = read_trials(file)?;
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
                let mut positions = HashMap::new();
                run.trials(id, stage, |trial: Trial| {
                    let metric = |name| trial.metrics.get(name).copied();
                    let key = (results.trials.label(&trial.name()), trial.repeat);
                    let at = *positions.entry(key).or_insert(results.trials.len());
                    results.trials.set(
                        at,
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
