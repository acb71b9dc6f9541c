//! A project in a temporary folder, whose score is the number of words in one file.

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::doubles::NoProcesses;
use crate::config::{Overrides, RunOptions};
use crate::input::merge_json;
use crate::run::open::open;
use crate::run::optimize::run_to_end;
use crate::run::{Plan, RunChoice};
use crate::store::{Leaderboard, Manifest, RunDir};

pub struct Project(TempDir);

/// What a run left in its folder.
pub struct Results {
    pub dir: RunDir,
    pub error: Option<String>,
    pub manifests: Vec<Manifest>,
    pub board: Leaderboard,
    pub events: Vec<Value>,
}

impl Project {
    /// The baseline has two words, and the proposer writes each of `texts` in turn. `patch` changes the config.
    pub fn new(texts: &[&str], patch: Value) -> Self {
        let project = Self(TempDir::new().unwrap());
        let mut config = json!({
            "objective": "More words.",
            "default_backend": "scripted",
            "default_budget": texts.len(),
            "backends": {"scripted": {"file": "text.txt", "texts": texts, "usd": 0.0}},
            "retry": {"attempts": 3, "initial_seconds": 0.001},
        });
        merge_json(&mut config, &patch);
        project.write("metaharness.json", config);
        project.write("tasks.json", json!([{"id": "words", "type": "word_count", "path": "text.txt"}]));
        project.write("baseline/text.txt", "one two");
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl ToString) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content.to_string()).unwrap();
    }

    pub fn optimize(&self) -> Results {
        self.optimize_with(Overrides::default(), |_| {})
    }

    /// Starts the project's one run, or resumes it. `adjust` may replace parts of the plan.
    pub fn optimize_with(&self, overrides: Overrides, adjust: impl Fn(&mut Plan)) -> Results {
        let load = |options, listings: &crate::task::Listings| {
            let mut plan = Plan::load_listed(self.0.path(), options, listings)?;
            plan.choose_environment = |_, _| Ok(Box::new(NoProcesses));
            adjust(&mut plan);
            Ok(plan)
        };
        let choice = RunChoice { name: Some("run".into()), resume: true, from: None };
        let opened = open(self.0.path(), &load, RunOptions::optimize(overrides), &choice).unwrap();
        let ended = run_to_end(opened, &|_| {});
        let dir = ended.run;
        let events = std::fs::read_to_string(dir.events_file()).unwrap();
        Results {
            error: ended.error.map(|error| format!("{:#}", error.into_error())),
            manifests: dir.manifests().unwrap(),
            board: dir.leaderboard().unwrap().unwrap(),
            events: events.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
            dir,
        }
    }
}

impl Results {
    pub fn outcomes(&self) -> Vec<&'static str> {
        self.manifests.iter().map(|manifest| manifest.outcome.name()).collect()
    }

    pub fn scores(&self) -> Vec<Option<f64>> {
        self.manifests.iter().map(|manifest| manifest.objective).collect()
    }

    /// The first parent of each candidate after the baseline.
    pub fn parents(&self) -> Vec<usize> {
        self.manifests[1..].iter().map(|manifest| manifest.parent_candidate_ids[0].0).collect()
    }

    pub fn count_events(&self, name: &str) -> usize {
        self.events.iter().filter(|event| event["event"] == name).count()
    }
}
