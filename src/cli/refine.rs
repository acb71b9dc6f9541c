//! `metaharness refine`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use super::flags::choice;
use super::output::{print, print_json, say, typed};
use super::progress::Progress;
use crate::config::{Api, CONFIG_FILE, Config, ModelConfig, config_of, runs_dir_of};
use crate::input::invalid;
use crate::model::read_key;
use crate::process::listen_for_interrupts;
use crate::report::{Round, RunView, rounds_text, spending};
use crate::run::{Ended, Refinement, RunError};
use crate::store::{StopReason, write_bytes};

/// Evaluate a document with a judge model, and revise it until it passes
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness refine guide.md --task 'Explain five ways to speed up a build' \\\n    --count 5 --base-url http://127.0.0.1:11434 --model qwen3"
)]
pub struct Arguments {
    /// The document. It is never changed
    file: PathBuf,
    /// What the document is meant to do
    #[arg(long, value_name = "TEXT")]
    task: String,
    /// The most evaluations; the first is of the file as it is
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    max_rounds: u32,
    /// The score, out of 10, that passes
    #[arg(long, value_name = "SCORE", default_value_t = 8.0)]
    threshold: f64,
    /// Require exactly this many level-2 headings; 0 for any [default: as in "exactly five items" in the task]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Where the best version goes [default: NAME.refined.EXT, beside the document]
    #[arg(long, visible_alias = "output", short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The project whose `model`, `judge` and runs folder are used [default: the current folder, if it is one]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The run's folder name [default: a new one]
    #[arg(long, value_name = "NAME")]
    run_name: Option<String>,
    /// Cap the dollars spent; needs the model's prices in the project
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
    /// Exit with status 1 on FAIL
    #[arg(long)]
    exit_code: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    /// The provider's address. With it, the project's models are not used
    #[arg(long, value_name = "URL", requires = "model", help_heading = "Model")]
    base_url: Option<String>,
    /// The model that revises, and judges unless there is a judge
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    model: Option<String>,
    /// Another model of the same provider as the judge
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    judge_model: Option<String>,
    /// The environment variable that holds the key
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    api_key_env: Option<String>,
    /// The provider's API [default: messages at Anthropic, else chat]
    #[arg(long, value_parser = choice::<Api>(), help_heading = "Model")]
    api: Option<Api>,
    /// The temperature of every call
    #[arg(long, value_name = "T", help_heading = "Model")]
    temperature: Option<f64>,
    /// The most output tokens of one call
    #[arg(long, value_name = "N", help_heading = "Model")]
    max_tokens: Option<u64>,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        if self.task.trim().is_empty() {
            return Err(invalid!("--task is empty; say what the document is meant to do"));
        } else if !(self.threshold > 0.0 && self.threshold <= 10.0) {
            return Err(invalid!("--threshold is {}; it must be above 0 and at most 10", self.threshold));
        }
        let config = self.config()?;
        let out = self.destination()?;
        let refinement = Refinement {
            file: &self.file,
            task: &self.task,
            max_rounds: self.max_rounds,
            threshold: self.threshold,
            count: self.count,
            config: &config,
            runs_dir: runs_dir_of(self.project.as_deref().unwrap_or(Path::new("."))),
            run_name: self.run_name.clone(),
        };
        listen_for_interrupts()?;
        let progress = Progress::new(false);
        let Ended { run, error } = refinement.run(&|event| progress.show(event))?;
        drop(progress);
        let error = error.map(RunError::into_error);
        let view = RunView::open(run)?;
        let rounds = view
            .manifests
            .iter()
            .map(|manifest| Round::of(&view, manifest, self.threshold))
            .collect::<Result<Vec<_>>>()?;
        let Some(best) = view.best().filter(|best| best.objective.is_some()) else {
            let unscored = |why: &str| {
                anyhow!("{} has no score: {why}\nSee {}", self.file.display(), typed(view.dir.path()))
            };
            return Err(match rounds.first() {
                Some(first) => unscored(&first.feedback),
                None => error.unwrap_or_else(|| unscored("--max-usd was reached first")),
            });
        };
        let source = view.dir.candidate(best.candidate_id).workspace().join(refinement.name());
        write_bytes(
            &out,
            &std::fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?,
        )?;
        let best = &rounds[best.candidate_id.0];
        self.show(&view, &rounds, best, &out)?;
        error.map_or(Ok(ExitCode::from(u8::from(self.exit_code && !best.passed))), Err)
    }

    /// The project's config with the flags applied.
    fn config(&self) -> Result<Config> {
        let project = self.project.as_deref().or(Path::new(CONFIG_FILE).exists().then_some(Path::new(".")));
        let mut config = project.map(config_of).transpose()?.unwrap_or_default();
        if let Some(base_url) = self.base_url.clone() {
            // The project's models are replaced, so that its API key is never sent to another provider.
            config.model = Some(ModelConfig { base_url, ..ModelConfig::default() });
            config.judge = None;
        }
        let mut model = config.model.take().or(config.judge.clone()).ok_or_else(|| {
            invalid!("no model; give --base-url and --model, or add a `model` block to metaharness.json")
        })?;
        model.api_key_env = self.api_key_env.clone().or(model.api_key_env);
        model.api = self.api.or(model.api);
        model.temperature = self.temperature.or(model.temperature);
        model.max_tokens = self.max_tokens.or(model.max_tokens);
        // The prices in the config are for its own model only.
        let named = |name: &String| ModelConfig {
            name: name.clone(),
            usd_per_million: model.usd_per_million.filter(|_| *name == model.name),
            ..model.clone()
        };
        config.judge = self.judge_model.as_ref().map(named).or(config.judge);
        config.model = Some(self.model.as_ref().map_or(model.clone(), named));
        config.max_usd = self.max_usd.or(config.max_usd);
        if config.max_usd.is_some_and(|usd| !(usd.is_finite() && usd >= 0.0)) {
            return Err(invalid!("--max-usd must be 0 or more"));
        }
        for (key, model) in config.models() {
            model
                .check(key, config.max_usd.is_some())
                .and_then(|()| read_key(model))
                .map_err(|why| invalid!("{why}"))?;
        }
        Ok(config)
    }

    /// Where the best version will go. Only a file that `--out` names is replaced.
    fn destination(&self) -> Result<PathBuf> {
        let identity = |path: &Path| path.metadata().ok().map(|stat| (stat.dev(), stat.ino()));
        let Some(out) = &self.out else {
            let ending = self
                .file
                .extension()
                .map(|ending| format!(".{}", ending.to_string_lossy()))
                .unwrap_or_default();
            let mut out = self.file.with_extension(format!("refined{ending}"));
            for number in 2.. {
                if out.symlink_metadata().is_err() {
                    break;
                }
                out = self.file.with_extension(format!("refined-{number}{ending}"));
            }
            return Ok(out);
        };
        if identity(out).is_some_and(|out| Some(out) == identity(&self.file)) {
            Err(invalid!("--out {} is the document itself; name another file", out.display()))
        } else if out.exists() && !out.is_file() {
            Err(invalid!("--out {} is not a regular file; name one", out.display()))
        } else {
            Ok(out.clone())
        }
    }

    fn show(&self, view: &RunView, rounds: &[Round], best: &Round, out: &Path) -> Result<ExitCode> {
        let capped =
            if view.board.stop_reason == Some(StopReason::MaxUsd) { "Stopped at --max-usd. " } else { "" };
        say(&format!(
            "{capped}Cost: {}. What changed: metaharness diff {}",
            spending(&view.board),
            typed(view.dir.path())
        ));
        if self.json {
            return print_json(&json!({
                "result": best.result(), "passed": best.passed, "score": best.score, "threshold": self.threshold,
                "best_round": best.round, "output": out.to_string_lossy(), "rounds": rounds,
                "run_dir": view.dir.path().to_string_lossy(), "stop_reason": view.board.stop_reason,
                "spent_usd": view.board.spent_usd,
            }));
        }
        let text = rounds_text(rounds, best, self.threshold);
        print(&format!("{text}Best version: {}\n", typed(out)))
    }
}
