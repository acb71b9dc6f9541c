//! Evaluates and revises one document, as a run of a project that is made up for it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::events::Observer;
use super::{Ended, RunChoice, optimize};
use crate::config::{CONFIG_FILE, Config, Mode, Revision, RunOptions};
use crate::grader::required_count;
use crate::input::{invalid, read_text};
use crate::workspace::write_scratch;

/// A document must fit in a model's context twice over.
const LARGEST_DOCUMENT: u64 = 512 << 10;

/// What to refine, and how far.
pub struct Refinement<'a> {
    pub file: &'a Path,
    pub task: &'a str,
    /// Evaluations in all; the first is of the file as it is.
    pub max_rounds: u32,
    pub threshold: f64,
    pub count: Option<usize>,
    /// Only its models, cap and backoff are used.
    pub config: &'a Config,
    pub runs_dir: PathBuf,
    pub run_name: Option<String>,
}

impl Refinement<'_> {
    /// The document's name in every candidate's workspace.
    pub fn name(&self) -> String {
        self.file.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Runs the loop. An `Err` means that no run was started.
    pub fn run(&self, observer: Observer) -> Result<Ended> {
        let document = read_text(self.file, LARGEST_DOCUMENT)?;
        let name = self.name();
        let quoted = shlex::try_quote(&name).map_err(|_| invalid!("{name}: rename this file"))?;
        let config = json!({
            "objective": self.task,
            "runs_dir": std::path::absolute(&self.runs_dir)?,
            "model": self.config.model,
            "judge": self.config.judge,
            "max_usd": self.config.max_usd,
            "retry": self.config.retry,
            // A version that fails a model-free check ranks below all that pass, and never meets the target.
            "score": "score - 10 * (1 - checks_passed)",
            "target": self.threshold,
            "default_budget": self.max_rounds - 1,
            "accept": "greedy",
            "repeats": 1,
            "keep_workspaces": "all",
            // The only program that runs is `cat`.
            "sandbox": "off",
        });
        let tasks = json!([{
            "id": "document", "type": "dataset", "path": "cases.json", "command": format!("cat ./{quoted}"),
            "grader": {"type": "rubric", "threshold": self.threshold, "count": self.count},
        }]);
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let project = scratch.path().join("refine");
        let files = [
            (CONFIG_FILE.to_owned(), config.to_string()),
            ("tasks.json".into(), tasks.to_string()),
            ("cases.json".into(), json!([{"input": self.task}]).to_string()),
            (format!("baseline/{name}"), document),
        ];
        for (path, text) in files {
            write_scratch(&project.join(path), text)?;
        }
        let revision = Revision {
            file: name,
            task: self.task.to_owned(),
            headings: required_count(self.count, self.task),
        };
        let options = RunOptions { mode: Mode::Refine(revision), ..RunOptions::default() };
        optimize(
            &project,
            options,
            &RunChoice { name: self.run_name.clone(), ..RunChoice::default() },
            observer,
        )
    }
}
