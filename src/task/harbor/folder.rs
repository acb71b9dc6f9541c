//! Finds Harbor's task folders, reads what metaharness needs of each, and copies one for a trial.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::config::resolve;
use crate::input::{invalid, read_prose, read_text, some_of};
use crate::workspace::{copy_over, remove_all, write_scratch};

const SETTINGS: &str = "task.toml";
const INSTRUCTION: &str = "instruction.md";
const LONGEST_FILE: u64 = 64 << 20;
/// Harbor's limit on a build and on a verifier, where a task states none.
const DEFAULT_SECONDS: f64 = 600.0;

/// The keys of `task.toml` that matter here. Harbor checks the others.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    agent: Phase,
    verifier: Phase,
    environment: Environment,
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
struct Phase {
    timeout_sec: Option<f64>,
}

#[derive(Default, Deserialize)]
struct Environment {
    build_timeout_sec: Option<f64>,
    docker_image: Option<String>,
}

#[derive(Deserialize)]
struct Step {
    name: String,
    #[serde(default)]
    agent: Phase,
    #[serde(default)]
    verifier: Phase,
}

/// One Harbor task.
pub(super) struct TaskFolder {
    pub name: String,
    pub path: PathBuf,
    /// What the agent is asked, in all steps together.
    pub instruction: String,
    /// A variable that it takes from Harbor's environment, and that a gateway would replace.
    pub provider_key: Option<&'static str>,
    settings: Settings,
}

fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(|error| {
        invalid!(
            "{}: cannot be read as a folder: {error}; `path` names a folder of Harbor tasks, which `harbor download` fetches",
            folder.display()
        )
    })?;
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut found: Vec<PathBuf> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir() && !is_hidden(path))
        .collect();
    found.sort();
    Ok(found)
}

/// Whether a folder is meant as a task. Harbor would silently pass over one that lacks a file.
fn is_task(folder: &Path) -> bool {
    [SETTINGS, INSTRUCTION, "task.yaml", "tests/test.sh"].iter().any(|file| folder.join(file).is_file())
}

/// The tasks in `root`, or `root` itself if it is one, each with its name.
pub(super) fn find_tasks(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    let folders = if root.join(SETTINGS).is_file() { vec![resolve(root)] } else { subfolders(root)? };
    let (tasks, others): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| is_task(folder));
    if tasks.is_empty() {
        let holds_tasks =
            |folder: &&PathBuf| subfolders(folder).is_ok_and(|all| all.iter().any(|it| is_task(it)));
        let deeper = some_of(others.iter().filter(holds_tasks).map(|folder| folder.display()), 3);
        let fix = match deeper.is_empty() {
            true => format!("each is a folder with a {SETTINGS}"),
            false => format!("there are some in {deeper}, so name such a folder as `path`"),
        };
        return Err(invalid!("{}: holds no Harbor task; {fix}", root.display()));
    }
    let name = |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(tasks.into_iter().map(|folder| (name(&folder), folder)).collect())
}

/// Benchmarks begin their files with a marker against training on them, which Harbor does not show to the agent.
fn without_canary(text: &str) -> String {
    let is_canary = |line: &&str| {
        (line.starts_with('#') || line.starts_with("<!--")) && line.to_lowercase().contains("canary")
    };
    text.lines().skip_while(is_canary).collect::<Vec<_>>().join("\n").trim().to_owned()
}

impl TaskFolder {
    pub fn read(name: String, path: PathBuf) -> Result<Self> {
        let file = path.join(SETTINGS);
        if !file.exists() {
            return Err(match path.join("task.yaml").exists() {
                true => invalid!(
                    "{}: is in the format of Terminal-Bench 1; convert it with `harbor task migrate`",
                    path.display()
                ),
                false => invalid!("{}: is missing; add it, or name `{name}` in `exclude`", file.display()),
            });
        }
        let text = read_text(&file, LONGEST_FILE)?;
        let takes = |key: &&str| {
            let mut lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            lines.any(|line| ["}", ":-"].iter().any(|end| line.contains(&format!("${{{key}{end}"))))
        };
        let provider_key = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"].into_iter().find(takes);
        let settings: Settings = toml::from_str(&text).map_err(|error| {
            invalid!(
                "{}: {}; mend it, or name `{name}` in `exclude`",
                file.display(),
                error.to_string().trim()
            )
        })?;
        let is_plain = |step: &&Step| Path::new(&step.name).file_name().is_some_and(|it| *it == *step.name);
        if let Some(step) = settings.steps.iter().find(|step| !is_plain(step)) {
            return Err(invalid!(
                "{}: the step `{}` must be named as a folder in steps/",
                file.display(),
                step.name
            ));
        }
        let mut task = Self { name, path, instruction: String::new(), provider_key, settings };
        let mut parts = Vec::new();
        for step in task.steps() {
            parts.push(without_canary(&read_prose(&task.path.join(step).join(INSTRUCTION))?));
        }
        task.instruction = parts.join("\n\n");
        Ok(task)
    }

    /// The folders with an instruction, from the task's own.
    fn steps(&self) -> Vec<PathBuf> {
        match self.settings.steps.as_slice() {
            [] => vec![PathBuf::new()],
            steps => steps.iter().map(|step| Path::new("steps").join(&step.name)).collect(),
        }
    }

    pub fn has_solution(&self) -> bool {
        let has = |step: &Path| self.path.join(step).join("solution").is_dir();
        has(Path::new("")) || self.steps().iter().all(|step| has(step))
    }

    /// Whether its image comes from its Dockerfile alone.
    pub fn is_plain_build(&self) -> bool {
        let has = |file: &str| self.path.join("environment").join(file).exists();
        self.settings.environment.docker_image.is_none() && has("Dockerfile") && !has("docker-compose.yaml")
    }

    /// The longest time that it gives the agent for one step. A step with no limit gets the `default`.
    pub fn agent_seconds(&self, default: f64) -> f64 {
        let own = self.settings.agent.timeout_sec.unwrap_or(default);
        let steps = self.settings.steps.iter().map(|step| step.agent.timeout_sec.unwrap_or(own));
        steps.reduce(f64::max).unwrap_or(own)
    }

    /// Whether it limits the agent's time in any step.
    pub fn has_agent_limit(&self) -> bool {
        let mut steps = self.settings.steps.iter();
        self.settings.agent.timeout_sec.is_some() || steps.any(|step| step.agent.timeout_sec.is_some())
    }

    /// The longest time that it allows for a build and a verifier.
    pub fn other_seconds(&self) -> f64 {
        let steps = self.settings.steps.iter().filter_map(|step| step.verifier.timeout_sec);
        let verifier = steps.fold(self.settings.verifier.timeout_sec.unwrap_or(DEFAULT_SECONDS), f64::max);
        verifier + self.settings.environment.build_timeout_sec.unwrap_or(DEFAULT_SECONDS)
    }

    /// Copies it to `copy`. Harbor reads the copy, so the original can stay hidden from the candidate's code.
    pub fn copy_to(&self, copy: &Path, with_solution: bool) -> Result<()> {
        copy_over(&resolve(&self.path), copy)
            .with_context(|| format!("cannot copy the task `{}`", self.name))?;
        for step in self.steps() {
            if !resolve(&copy.join(&step)).starts_with(resolve(copy)) {
                bail!("{}: is a link out of its task; copy it in", self.path.join(step).display());
            }
        }
        // Harbor reads only plain UTF-8. A link is replaced, so that nothing is written through it.
        let instructions = self.steps().into_iter().map(|step| step.join(INSTRUCTION));
        for file in instructions.chain([SETTINGS.into()]) {
            remove_all(&copy.join(&file))?;
            write_scratch(&copy.join(&file), read_text(&self.path.join(&file), LONGEST_FILE)?)?;
        }
        if !with_solution {
            for step in self.steps().into_iter().chain([PathBuf::new()]) {
                remove_all(&copy.join(step).join("solution"))?;
            }
        }
        Ok(())
    }
}
