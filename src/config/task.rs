//! Task files: what each type of task says, checked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grader::{Grader, GraderSpec};
use super::patterns::relative_path;
use super::{AgentTask, CheckSource, Pattern, seconds};
use crate::input::{JsonPlace, TableFormat, as_text, invalid, read_json_records, sha256};

/// A task as written. One flat struct gives better errors than a tagged enum.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "A task.")]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    #[serde(deserialize_with = "super::python::task_id")]
    id: String,
    #[serde(rename = "type")]
    kind: TaskType,
    weight: Option<f64>,
    timeout_seconds: Option<f64>,
    description: Option<String>,
    tags: Option<Value>,
    isolated: Option<bool>,
    path: Option<String>,
    required_phrases: Option<Vec<String>>,
    command: Option<String>,
    expect_exit_code: Option<i32>,
    pattern: Option<String>,
    input: Option<String>,
    expected: Option<String>,
    case_id: Option<String>,
    encoding: Option<String>,
    delimiter: Option<String>,
    grader: Option<GraderSpec>,
    protocol: Option<Protocol>,
    sample: Option<usize>,
    cases: Option<Vec<Value>>,
    backend: Option<String>,
    model: Option<String>,
    prompt: Option<String>,
    repo: Option<String>,
    commit: Option<String>,
    check: Option<String>,
    check_files: Option<Vec<String>>,
    check_commit: Option<String>,
    check_dir: Option<String>,
    attempts: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TaskType {
    FilePhrase,
    Command,
    Metric,
    Dataset,
    Agent,
}

const COMMON_KEYS: [&str; 7] = ["id", "type", "weight", "timeout_seconds", "description", "tags", "isolated"];

impl TaskType {
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::FilePhrase => &["path", "required_phrases"],
            Self::Command => &["command", "expect_exit_code"],
            Self::Metric => &["command", "pattern"],
            Self::Agent => &[
                "prompt",
                "repo",
                "commit",
                "check",
                "check_files",
                "check_commit",
                "check_dir",
                "attempts",
                "backend",
                "model",
                "command",
            ],
            Self::Dataset => &[
                "path",
                "input",
                "expected",
                "case_id",
                "encoding",
                "delimiter",
                "command",
                "grader",
                "protocol",
                "sample",
                "cases",
            ],
        }
    }
}

/// How a harness receives a data set's cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// A process per case.
    #[default]
    Stdin,
    /// One process for many cases, a JSON line each.
    Jsonl,
}

/// A checked task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub weight: f64,
    /// Per case, for a data set.
    pub timeout: Duration,
    /// Whether it runs in the checkout that `file_phrase` and `command` tasks share.
    pub shares_checkout: bool,
    pub kind: TaskKind,
    /// A hash of what the task says; part of every trial's cache key.
    pub hash: String,
    /// Labels by which results are sliced.
    pub tags: Vec<String>,
}

/// What a task does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskKind {
    FilePhrase {
        path: String,
        phrases: Vec<String>,
    },
    Command {
        command: String,
        expect_exit_code: i32,
    },
    Metric {
        command: String,
        #[serde(with = "super::portable::pattern")]
        pattern: Option<Regex>,
    },
    Dataset(Dataset),
    Agent(AgentTask),
}

/// A table of cases and the harness that answers them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dataset {
    /// Absolute.
    pub path: PathBuf,
    /// Only the machine that reads the file needs it.
    #[serde(skip)]
    pub format: TableFormat,
    pub input: String,
    /// Only a command grader and a rubric can do without.
    pub expected: Option<String>,
    /// The column that names each case; without it, cases are numbered from 1.
    pub case_id: Option<String>,
    pub command: String,
    pub grader: Grader,
    pub protocol: Protocol,
    pub sample: Option<usize>,
    /// The ids of the cases to use, if not all.
    pub cases: Option<Vec<String>>,
}

impl Task {
    /// The command that runs in the candidate's checkout.
    pub fn command(&self) -> Option<&str> {
        match &self.kind {
            TaskKind::FilePhrase { .. } => None,
            TaskKind::Command { command, .. } | TaskKind::Metric { command, .. } => Some(command),
            TaskKind::Dataset(dataset) => Some(&dataset.command),
            TaskKind::Agent(task) => Some(&task.check),
        }
    }

    /// Whether one process answers many of its cases.
    pub fn is_streamed(&self) -> bool {
        self.dataset().is_some_and(|dataset| dataset.protocol == Protocol::Jsonl)
    }

    /// Whether 1 is full marks. A `metric` has no top, and a rubric's is 10.
    pub fn is_marked_out_of_one(&self) -> bool {
        !matches!(
            self.kind,
            TaskKind::Metric { .. } | TaskKind::Dataset(Dataset { grader: Grader::Rubric(_), .. })
        )
    }

    /// Whether each trial scores 0 or 1. A grader command may give any number.
    pub fn is_pass_or_fail(&self) -> bool {
        self.is_marked_out_of_one()
            && !matches!(self.dataset(), Some(Dataset { grader: Grader::Command(_), .. }))
    }

    /// What it says, if it is an `agent` task.
    pub fn agent(&self) -> Option<&AgentTask> {
        match &self.kind {
            TaskKind::Agent(task) => Some(task),
            _ => None,
        }
    }

    /// The data set, if the task has one.
    pub fn dataset(&self) -> Option<&Dataset> {
        match &self.kind {
            TaskKind::Dataset(dataset) => Some(dataset),
            _ => None,
        }
    }
}

/// Reads and checks a task file. Data sets' paths are relative to `project_dir`.
pub fn load_tasks(file: &Path, project_dir: &Path) -> Result<Vec<Task>> {
    let parse = |(value, place): (Value, JsonPlace)| place.parse(value);
    let specs: Vec<TaskSpec> = read_json_records(file)?.into_iter().map(parse).collect::<Result<_>>()?;
    let name = file.display();
    let mut ids = HashSet::new();
    let mut tasks = Vec::new();
    for (spec, number) in specs.iter().zip(1..) {
        let place = format!("{name}: task {number} (`{}`)", spec.id);
        if !ids.insert(&spec.id) {
            return Err(invalid!("{place}: duplicate id; give each task its own"));
        }
        tasks.push(spec.check(project_dir).map_err(|problem| invalid!("{place}: {problem}"))?);
    }
    let total: f64 = tasks.iter().map(|task| task.weight).sum();
    if tasks.is_empty() {
        Err(invalid!("{name}: holds no tasks; add at least one"))
    } else if total <= 0.0 || total.is_infinite() {
        Err(invalid!("{name}: the weights add up to {total}; give at least one task a `weight` such as 1"))
    } else {
        Ok(tasks)
    }
}

impl TaskSpec {
    pub(super) fn check(&self, project_dir: &Path) -> Result<Task, String> {
        let Ok(Value::Object(mut given)) = serde_json::to_value(self) else {
            return Err("not an object".into());
        };
        given.retain(|_, value| !value.is_null());
        given.sort_keys();
        let keys = self.kind.keys();
        if let Some(key) = given.keys().find(|key| !COMMON_KEYS.iter().chain(keys).any(|known| known == key))
        {
            return Err(format!(
                "a {} task has no key `{key}`; it takes `{}`",
                given["type"],
                keys.join("`, `")
            ));
        }
        if self.id.trim().is_empty() || self.id.contains('\0') {
            return Err("`id` is empty or not plain text; name the task".into());
        }
        if let Some((key, _)) =
            given.iter().find(|(_, value)| value.as_str().is_some_and(|text| text.contains('\0')))
        {
            return Err(format!("`{key}` holds a NUL character; remove it"));
        }
        let weight = self.weight.unwrap_or(1.0);
        if weight < 0.0 {
            return Err(format!("`weight` is {weight}; it must not be negative"));
        }
        let shares = matches!(self.kind, TaskType::FilePhrase | TaskType::Command);
        let hash = sha256(Value::Object(given).to_string().as_bytes()).map_err(|error| error.to_string())?;
        Ok(Task {
            id: self.id.clone(),
            weight,
            timeout: seconds(self.timeout_seconds.unwrap_or(600.0))
                .map_err(|why| format!("`timeout_seconds` {why}"))?,
            shares_checkout: shares && self.isolated != Some(true),
            kind: self.kind(project_dir)?,
            hash: hash[..12].to_owned(),
            tags: self.tags.as_ref().map(labels).unwrap_or_default(),
        })
    }

    fn kind(&self, project_dir: &Path) -> Result<TaskKind, String> {
        let need = |key: &str, value: &Option<String>| {
            value
                .clone()
                .filter(|text| !text.trim().is_empty())
                .ok_or(format!("the key `{key}` is missing; add it"))
        };
        Ok(match self.kind {
            TaskType::FilePhrase => TaskKind::FilePhrase {
                path: relative_path(&need("path", &self.path)?).map_err(|why| format!("`path` {why}"))?,
                phrases: self.required_phrases.clone().unwrap_or_default(),
            },
            TaskType::Command => TaskKind::Command {
                command: need("command", &self.command)?,
                expect_exit_code: self.expect_exit_code.unwrap_or(0),
            },
            TaskType::Metric => TaskKind::Metric {
                command: need("command", &self.command)?,
                pattern: self.pattern.as_deref().map(metric_pattern).transpose()?,
            },
            TaskType::Agent => {
                let [prompt, commit, check] = [
                    need("prompt", &self.prompt)?,
                    need("commit", &self.commit)?,
                    need("check", &self.check)?,
                ];
                TaskKind::Agent(self.agent_task(project_dir, prompt, commit, check)?)
            }
            TaskType::Dataset => {
                if self.sample == Some(0) {
                    return Err("`sample` is 0; make it at least 1, or remove it".into());
                }
                if self.cases.as_ref().is_some_and(Vec::is_empty) {
                    return Err("`cases` is empty; name at least one case, or remove it".into());
                }
                let grader = self.grader.clone().unwrap_or_default().check()?;
                let free = matches!(grader, Grader::Command(_) | Grader::Rubric(_));
                TaskKind::Dataset(Dataset {
                    path: project_dir.join(need("path", &self.path)?),
                    format: TableFormat::new(self.encoding.as_deref(), self.delimiter.as_deref())?,
                    input: self.input.clone().unwrap_or("input".into()),
                    expected: self.expected.clone().or((!free).then(|| "expected".into())),
                    case_id: self.case_id.clone(),
                    command: need("command", &self.command)?,
                    grader,
                    protocol: self.protocol.unwrap_or_default(),
                    sample: self.sample,
                    cases: self
                        .cases
                        .as_ref()
                        .map(|ids| ids.iter().map(|id| as_text(id).into_owned()).collect()),
                })
            }
        })
    }

    fn agent_task(
        &self,
        project_dir: &Path,
        prompt: String,
        commit: String,
        check: String,
    ) -> Result<AgentTask, String> {
        let parse = |entry: &String| match Pattern::parse(entry) {
            Ok(pattern) if pattern.text().is_empty() => {
                Err(format!("`{entry}` in `check_files` would undo all of the solver's work; name the tests"))
            }
            parsed => parsed.map_err(|why| format!("an entry of `check_files` {why}")),
        };
        let check_files: Vec<Pattern> =
            self.check_files.iter().flatten().map(parse).collect::<Result<_, _>>()?;
        let check_source = match (&self.check_commit, &self.check_dir) {
            (None, None) => CheckSource::Start,
            (Some(_), Some(_)) => return Err("`check_commit` and `check_dir` are both set; keep one".into()),
            _ if check_files.is_empty() => {
                return Err("`check_files` is missing; list the tests to restore".into());
            }
            (Some(commit), None) => CheckSource::Commit(commit.clone()),
            (None, Some(dir)) => {
                let folder = project_dir
                    .join(dir)
                    .canonicalize()
                    .ok()
                    .filter(|folder| folder.is_dir() && folder != project_dir);
                CheckSource::Folder(
                    folder.ok_or(format!("`check_dir` {dir} is not a folder of tests; correct it"))?,
                )
            }
        };
        if self.command.is_some() && self.backend.as_ref().is_some_and(|name| name != "command") {
            return Err(
                "`command` is the solver of the `command` backend; remove it, or remove `backend`".into()
            );
        }
        let attempts = Some(self.attempts.unwrap_or(1)).filter(|attempts| (1..=10).contains(attempts));
        Ok(AgentTask {
            backend: self.backend.clone(),
            model: self.model.clone(),
            command: self.command.clone(),
            repo: project_dir.join(self.repo.as_deref().unwrap_or(".")),
            attempts: attempts.ok_or("`attempts` must be from 1 to 10")?,
            prompt,
            commit,
            check,
            check_files,
            check_source,
        })
    }
}

/// Tags are a list, one text, or an object whose entries become `key:value`.
fn labels(tags: &Value) -> Vec<String> {
    match tags {
        Value::Array(tags) => tags.iter().flat_map(labels).collect(),
        Value::Object(tags) => tags
            .iter()
            .flat_map(|(key, value)| labels(value).into_iter().map(move |label| format!("{key}:{label}")))
            .collect(),
        tag => vec![as_text(tag).replace(';', ",")],
    }
}

pub(super) fn metric_pattern(pattern: &str) -> Result<Regex, String> {
    let regex = regex::RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|error| format!("correct `pattern`: {error}"))?;
    if regex.captures_len() < 2 {
        return Err("`pattern` has no group; put parentheses around the number, as in `loss: (\\S+)`".into());
    }
    Ok(regex)
}
