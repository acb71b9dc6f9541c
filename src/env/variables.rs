//! The environment variables that programs are promised.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::model::{Gateway, GatewayToken};
use crate::store::CandidateId;

/// Variables to add to our own environment. Of two with the same name, the later one holds.
#[derive(Clone, Debug, Default)]
pub struct Variables(pub Vec<(String, OsString)>);

impl Variables {
    /// Adds a variable that one program defines for itself, such as an agent CLI's or pytest's.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Adds all of `others`.
    pub fn and(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    /// For every program of a run. `home` is the folder around its workspace.
    pub(super) fn for_project(project_dir: &Path, home: &Path) -> Self {
        // The temp folder may lie in someone's repository, which git must not find.
        Self::default().with("METAHARNESS_PROJECT_DIR", project_dir).with("GIT_CEILING_DIRECTORIES", home)
    }

    /// For a task's programs.
    pub fn for_task(id: &str) -> Self {
        Self::default().with("METAHARNESS_TASK_ID", id)
    }

    /// For a proposer.
    pub fn for_proposal(candidate: CandidateId, parent: CandidateId, seed: u64) -> Self {
        Self::default()
            .with("METAHARNESS_CANDIDATE_ID", candidate.to_string())
            .with("METAHARNESS_PARENT_ID", parent.to_string())
            .with("METAHARNESS_SEED", seed.to_string())
    }

    /// Adds what tells one trial of a task from another.
    pub fn trial(self, repeat: u32, seed: u64) -> Self {
        self.with("METAHARNESS_REPEAT", repeat.to_string())
            .with("METAHARNESS_SEED", seed.to_string())
            // A Python harness that is killed would otherwise lose the answers in its buffer.
            .with("PYTHONUNBUFFERED", "1")
    }

    pub fn case(self, id: &str) -> Self {
        self.with("METAHARNESS_CASE_ID", id)
    }

    /// Adds where a suite writes its results, and the file that lists the wanted cases.
    pub fn suite(self, results: &Path, cases: &Path) -> Self {
        self.with("METAHARNESS_RESULTS", results).with("METAHARNESS_CASES", cases)
    }

    pub fn attempt(self, number: u32) -> Self {
        self.with("METAHARNESS_ATTEMPT", number.to_string())
    }

    pub fn model(self, name: &str) -> Self {
        self.with("METAHARNESS_MODEL", name)
    }

    /// Adds the candidate's workspace, for a program that runs elsewhere.
    pub fn workspace(self, folder: &Path) -> Self {
        self.with("METAHARNESS_WORKSPACE", folder)
    }

    pub fn trace_file(self, file: &Path) -> Self {
        self.with("METAHARNESS_TRACE_FILE", file)
    }

    pub fn artifacts(self, folder: &Path) -> Self {
        self.with("METAHARNESS_ARTIFACTS", folder)
    }

    pub fn state_dir(self, folder: &Path) -> Self {
        self.with("METAHARNESS_STATE_DIR", folder)
    }

    /// Points the providers' SDKs at the gateway.
    pub fn gateway(self, gateway: &Gateway, token: &GatewayToken) -> Self {
        let unproxied = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
        let unproxied = match unproxied.as_str() {
            "" => "127.0.0.1".to_owned(),
            "*" => unproxied,
            hosts => format!("{hosts},127.0.0.1"),
        };
        let url = gateway.url();
        self.with("OPENAI_BASE_URL", format!("{url}/v1"))
            .with("OPENAI_API_BASE", format!("{url}/v1"))
            .with("ANTHROPIC_BASE_URL", url)
            .with("OPENAI_API_KEY", token.token())
            .with("ANTHROPIC_API_KEY", token.token())
            .with("NO_PROXY", &unproxied)
            .with("no_proxy", &unproxied)
            .model(&gateway.model().name)
    }
}

impl<N: ToString, V: AsRef<OsStr>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.to_string(), value.as_ref().to_owned())).collect())
    }
}
