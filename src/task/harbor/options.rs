//! The keys of a `harbor` task, and what can be checked of them without a file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::relative_path;
use crate::task::kind::required;

/// Flags of `harbor run` that would change which trials run or where, each with the key to use, if there is one.
const OWN_FLAGS: [(&[&str], &str); 8] = [
    (&["-p", "--path", "-d", "--dataset", "-t", "--task", "--repo", "--task-git-url"], "use the key `path`"),
    (&["-i", "--include-task-name", "-x", "--exclude-task-name"], "use the key `cases` or `exclude`"),
    (&["-a", "--agent", "--agent-import-path", "-m", "--model"], "use the key `agent` or `model`"),
    (&["-e", "--env", "--environment-import-path"], "use the key `environment`"),
    (&["-k", "--n-attempts", "-r", "--max-retries"], "use `repeats` or `retry` in the config"),
    (&["-n", "--n-concurrent"], "use the key `concurrency`"),
    (&["-l", "--n-tasks"], "use the key `sample`"),
    (
        &[
            "-c",
            "--config",
            "-o",
            "--jobs-dir",
            "--job-name",
            "--plugin",
            "--upload",
            "--launch",
            "--server",
            "--diff",
            "--dry-run",
            "--print-config",
            "--install-only",
            "--disable-verification",
        ],
        "remove it",
    ),
];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The data, in the project folder: a table, or a folder of Harbor tasks.
    pub path: Option<String>,
    /// One of Harbor's agents, such as `terminus-2`, or a class in the candidate's checkout as `module:Class`.
    pub agent: Option<String>,
    /// The model as Harbor names it. Default: the config's frozen model.
    pub model: Option<String>,
    /// A file of the candidate that Harbor adds to each task's instruction.
    pub instructions: Option<String>,
    /// A folder of the candidate that holds skills for the agent.
    pub skills: Option<String>,
    /// Which of the verifier's rewards is the score. Default: the only one, or else `reward`.
    pub reward: Option<String>,
    /// The score of a case that Harbor cannot grade. Without it, such a case has no score.
    pub ungraded_score: Option<f64>,
    /// The ids of the cases to use, if not all.
    pub cases: Option<Vec<Value>>,
    /// The names or globs of the Harbor tasks to leave out.
    pub exclude: Option<Vec<Value>>,
    /// Use a seeded sample of this many cases.
    pub sample: Option<usize>,
    /// Where Harbor runs its containers, such as `podman` or `daytona`. Default: `docker`.
    pub environment: Option<String>,
    /// How many trials one Harbor process runs at once. Default: Harbor's own, 4.
    pub concurrency: Option<usize>,
    /// Docker Compose files of the project that Harbor lays over each task's own.
    pub compose: Option<Vec<String>>,
    /// Puts the agent's container on this machine's network, so that it reaches the gateway.
    pub host_network: Option<bool>,
    /// Further arguments of `harbor run` about the environment, the verifier and the time limits.
    pub args: Option<Vec<String>>,
    /// Further arguments of `harbor run` about the agent, such as `--ak`.
    pub agent_args: Option<Vec<String>>,
    /// Whether a new run first tries each verifier on its task's solution and on no work. Default: true.
    pub prove: Option<bool>,
}

impl Options {
    pub fn check(&self) -> Result<(), String> {
        let agent = required("agent", &self.agent)?;
        if agent.contains(".py:")
            || (agent.contains('/') && !agent.starts_with("acp:"))
            || agent.ends_with(".py")
        {
            return Err(format!(
                "`agent` is `{agent}`, which is a file's name; write it as Python imports it, such as `agents.mine:Agent`"
            ));
        }
        for (key, count) in [("sample", self.sample), ("concurrency", self.concurrency)] {
            if count == Some(0) {
                return Err(format!("`{key}` is 0; make it at least 1, or remove it"));
            }
        }
        if self.cases.as_ref().is_some_and(Vec::is_empty) {
            return Err("`cases` is empty; name at least one case, or remove it".into());
        }
        for (key, path) in self.candidate_paths() {
            relative_path(path).map_err(|why| format!("`{key}` {why}"))?;
        }
        for (key, arguments) in [("args", &self.args), ("agent_args", &self.agent_args)] {
            for argument in arguments.iter().flatten() {
                let flag = argument.split(['=', ' ']).next().unwrap_or_default();
                let is_given = |own: &&str| *own == flag || (own.len() == 2 && flag.starts_with(own));
                if let Some((_, fix)) = OWN_FLAGS.iter().find(|(flags, _)| flags.iter().any(is_given)) {
                    return Err(format!("`{key}` has `{flag}`, which metaharness decides itself; {fix}"));
                }
                if flag.starts_with('-') && argument[flag.len()..].starts_with(' ') {
                    return Err(format!("`{key}` has `{argument}` as one entry; give each word its own"));
                }
            }
        }
        Ok(())
    }

    pub fn agent(&self) -> &str {
        self.agent.as_deref().unwrap_or_default()
    }

    /// Whether the agent is one of Harbor's that work by calling a model.
    pub fn has_stock_agent(&self) -> bool {
        let agent = self.agent();
        (!agent.contains(':') || agent.starts_with("acp:")) && !["oracle", "nop"].contains(&agent)
    }

    /// The keys that name a path in the candidate's checkout, with their values.
    pub fn candidate_paths(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let keys = [("instructions", &self.instructions), ("skills", &self.skills)];
        keys.into_iter().filter_map(|(key, path)| Some((key, path.as_deref()?)))
    }
}
