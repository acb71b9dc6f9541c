//! A project that is given by flags alone: `--edit`, `--eval`, and `--minimize` or `--maximize`.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::overrides::parse_time;
use super::task::{TaskSpec, metric_pattern};
use super::{Config, Direction, Pattern, Task};
use crate::input::invalid;

/// The rounds of a project that nobody has tuned yet.
pub const STARTING_BUDGET: u32 = 10;
const HEADING: &str = "Without a config file";

/// The flags that stand in for a config and a task file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Adhoc {
    /// The files or globs that the proposer may change
    #[arg(long, value_name = "GLOB", num_args = 1.., help_heading = HEADING)]
    edit: Vec<String>,
    /// The command that prints the score; it runs in a copy of the folder
    #[arg(long, value_name = "CMD", help_heading = HEADING)]
    eval: Option<String>,
    /// Lower the number that this pattern's group finds in the output
    #[arg(long, value_name = "REGEX", conflicts_with = "maximize", help_heading = HEADING)]
    minimize: Option<String>,
    /// Raise the number that this pattern's group finds in the output
    #[arg(long, value_name = "REGEX", help_heading = HEADING)]
    maximize: Option<String>,
    /// Time allowed for one run of --eval [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = HEADING)]
    eval_timeout: Option<f64>,
}

impl Adhoc {
    /// Whether any of the flags was given.
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// The flags of a resumed run, whose scores so far hold only for those that it began with.
    pub(super) fn resumed(&self, earlier: &Self) -> Result<Self> {
        let (now, then) = (json!(self), json!(earlier));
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

    /// The config and the one task. Of the folder's own config, only how things are run carries over.
    pub(super) fn project(&self, dir: &Path, own: Option<Config>) -> Result<(Config, Task)> {
        let missing = |flag: &str| {
            invalid!(
                "{flag} is missing; a run without a config needs all of --edit train.py --eval 'python train.py' --minimize 'val_loss: (\\S+)'"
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
        let (flag, verb, direction, pattern) = match (&self.minimize, &self.maximize) {
            (Some(pattern), _) => ("--minimize", "Lower", Direction::Minimize, pattern),
            (_, Some(pattern)) => ("--maximize", "Raise", Direction::Maximize, pattern),
            _ => return Err(missing("--minimize or --maximize")),
        };
        metric_pattern(pattern)
            .map_err(|why| invalid!("{flag}: {}", why.replace("`pattern`", "the pattern")))?;
        for entry in &self.edit {
            Pattern::parse(entry).map_err(|why| invalid!("--edit {why}"))?;
        }
        let spec: TaskSpec = serde_json::from_value(json!({
            "id": "eval", "type": "metric", "command": command, "pattern": pattern, "timeout_seconds": self.eval_timeout,
        }))?;
        let own =
            own.unwrap_or_else(|| Config { runs_dir: default_runs_dir(dir).into(), ..Config::default() });
        let config = Config {
            objective: format!(
                "{verb} the number that `{command}` prints, which is read with the pattern `{pattern}`."
            ),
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
        };
        Ok((config, spec.check(dir).map_err(|why| invalid!("--eval: {why}"))?))
    }
}

/// The runs folder where no config names one: `runs`, unless that is the user's, as TensorBoard's often is.
pub fn default_runs_dir(dir: &Path) -> &'static str {
    const SPARE: &str = "metaharness-runs";
    let runs = dir.join("runs");
    let is_ours = match std::fs::read_dir(&runs) {
        Ok(entries) => {
            let paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            paths.iter().any(|path| path.join("run_config.json").exists())
                || paths.iter().all(|path| {
                    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".new-"))
                })
                || std::fs::read(runs.join(".gitignore")).is_ok_and(|text| text == b"*\n")
        }
        Err(_) => runs.symlink_metadata().is_err(),
    };
    if is_ours && !dir.join(SPARE).is_dir() { "runs" } else { SPARE }
}
