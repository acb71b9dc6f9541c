//! A project that is given by flags alone: `--edit`, `--eval`, and flags that say how it is scored.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AdhocDataset, Config, Direction, Pattern, default_runs_dir, number_pattern};
use crate::input::{invalid, merge_json};

/// The rounds of a project that nobody has tuned yet.
pub const STARTING_BUDGET: u32 = 10;

/// The flags that stand in for a config and a task file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adhoc {
    pub edit: Vec<String>,
    pub eval: Option<String>,
    pub minimize: Option<String>,
    pub maximize: Option<String>,
    pub eval_timeout: Option<f64>,
    /// The format in which the command writes a result for each case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<String>,
    pub timeout_score: Option<f64>,
    #[serde(flatten)]
    pub table: AdhocDataset,
}

impl Adhoc {
    /// Whether any of the flags was given.
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// The flags of a resumed run. They cannot change, since its scores so far depend on them.
    pub(super) fn resumed(&self, earlier: &Self) -> Result<Self> {
        let now = json!(self);
        let then = json!(earlier);
        let mut given =
            now.as_object().into_iter().flatten().filter(|(_, new)| !new.is_null() && **new != json!([]));
        match given.find(|(key, new)| then[key] != **new) {
            Some((key, new)) => Err(invalid!(
                "cannot resume: --{} was {} and is now {new}; leave it out, or start a new run",
                key.replace('_', "-"),
                if then[key].is_null() { "not given".into() } else { then[key].to_string() }
            )),
            None => Ok(earlier.clone()),
        }
    }

    /// The config that the flags stand for. Of the folder's own config, only how things are run carries over.
    pub(super) fn config(&self, dir: &Path, own: Option<Config>) -> Result<Config> {
        let missing = |flag: &str| {
            invalid!(
                "{flag} is missing; a run without a config needs all of --edit train.py --eval 'python train.py' --minimize 'val_loss: (\\S+)', or for a test suite --results FORMAT in place of --minimize"
            )
        };
        if self.edit.is_empty() {
            return Err(missing("--edit"));
        }
        let command = self
            .eval
            .as_ref()
            .filter(|command| !command.trim().is_empty())
            .ok_or_else(|| missing("--eval"))?;
        let (direction, objective) = match self.table.objective(command) {
            Some(objective) => (Direction::Maximize, objective),
            None if self.results.is_some() => {
                (Direction::Maximize, format!("Raise the mean score of the cases that `{command}` runs."))
            }
            None => self.number_goal(command)?.ok_or_else(|| missing("--minimize or --maximize"))?,
        };
        for entry in &self.edit {
            Pattern::parse(entry).map_err(|why| invalid!("--edit {why}"))?;
        }
        let own =
            own.unwrap_or_else(|| Config { runs_dir: default_runs_dir(dir).into(), ..Config::default() });
        Ok(Config {
            objective,
            auto_split: self.results.is_some() || self.table.dataset.is_some(),
            constraints: vec![
                "Improve what the number measures. Do not change how it is measured or printed.".into(),
            ],
            baseline_dir: ".".into(),
            direction,
            allowed_write_paths: self.edit.iter().map(|entry| entry.as_str().into()).collect(),
            default_budget: STARTING_BUDGET,
            runs_dir: own.runs_dir,
            backends: own.backends,
            default_backend: own.default_backend,
            max_usd: own.max_usd,
            sandbox: own.sandbox,
            hidden_paths: own.hidden_paths,
            exclude_paths: own.exclude_paths,
            setup_command: own.setup_command,
            cache_paths: own.cache_paths,
            ..Config::default()
        })
    }

    /// The direction and the objective, if a pattern finds the score.
    fn number_goal(&self, command: &str) -> Result<Option<(Direction, String)>> {
        let (flag, verb, direction, pattern) = match (&self.minimize, &self.maximize) {
            (Some(pattern), _) => ("--minimize", "Lower", Direction::Minimize, pattern),
            (_, Some(pattern)) => ("--maximize", "Raise", Direction::Maximize, pattern),
            _ => return Ok(None),
        };
        number_pattern(pattern, "the pattern").map_err(|why| invalid!("{flag}: {why}"))?;
        let objective =
            format!("{verb} the number that `{command}` prints, which is read with the pattern `{pattern}`.");
        Ok(Some((direction, objective)))
    }

    /// The one task, as a task file would state it. `None` if the flags were not given.
    pub fn task(&self) -> Option<Value> {
        let mut task =
            json!({"id": "eval", "command": self.eval.as_ref()?, "timeout_seconds": self.eval_timeout});
        let pattern = self.minimize.as_ref().or(self.maximize.as_ref());
        let scoring = self.table.task_keys().unwrap_or_else(|| match &self.results {
            Some(format) => json!({"type": "suite", "format": format}),
            None => json!({"type": "metric", "pattern": pattern, "timeout_score": self.timeout_score}),
        });
        merge_json(&mut task, &scoring);
        Some(task)
    }
}
