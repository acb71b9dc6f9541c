//! Finds the files in a folder that a coding agent reads, and makes a config from them.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::instructions::{INSTRUCTION_NAMES, Instructions, text_of};
use super::skill::skill_folders;
use crate::agent::{self, AGENTS, SHARED_SKILLS, SKILL_FILE, SKILL_FOLDERS, is_skills_folder};
use crate::config::{Config, SCHEMA_FILE, STARTING_BUDGET, default_runs_dir, resolve};
use crate::testrun::{Ecosystem, Listing};
use crate::workspace::{Baseline, Rules, enclosing_repository};

const SCRIPT_FOLDERS: [&str; 5] = ["scripts", "script", "bin", ".claude/hooks", ".agents/hooks"];
/// The names of helper scripts that count as part of the harness even if no instruction file mentions them.
const HELPER_STEMS: [&str; 3] = ["bootstrap", "setup", "validate"];

/// What `init` found. Paths are relative to the folder.
#[derive(Serialize)]
pub struct Findings {
    pub instruction_files: Vec<String>,
    /// The instructions of other tools, the `skills` that the default agent does not load, and imported files that are
    /// not prose. A proposer may not change them.
    pub other_instructions: Vec<String>,
    pub skills: Vec<String>,
    /// Where a proposer may create a skill, if there is none yet.
    pub first_skill_folder: Option<&'static str>,
    /// The scripts that a proposer may change. Scripts that run the tests are left out.
    pub scripts: Vec<String>,
    pub test_command: Option<String>,
    /// The agent CLIs on the `PATH`, the most fitting first.
    pub agents: Vec<&'static str>,
    /// Problems that would prevent a useful run in this folder.
    pub warnings: Vec<String>,
}

impl Findings {
    /// Looks through what git does not ignore in `dir`, a canonical path. Nothing is run.
    pub fn of(dir: &Path) -> Result<Self> {
        let baseline = Baseline::scan(dir, Rules::default())?;
        // The skill of `init --skill` is no part of the harness.
        let own: Vec<_> = skill_folders().map(|(_, folder)| resolve(&dir.join(folder))).collect();
        let is_own = |path: &Path| own.iter().any(|folder| dir.join(path).starts_with(folder));
        let paths: Vec<&str> =
            baseline.paths().filter(|path| !is_own(path)).filter_map(Path::to_str).collect();
        let Instructions { editable, mut others, mut warnings } = Instructions::of(dir, &paths);
        let instruction_files = Vec::from_iter(editable);
        let read = |file: &String| text_of(&dir.join(file)).ok();
        let instructions: String = instruction_files.iter().filter_map(read).collect();
        let files = Listing {
            paths: paths.iter().map(|&path| path.to_owned()).collect(),
            read: Box::new(|path| text_of(&dir.join(path)).ok()),
        };
        let test_command = Ecosystem::of(&files).plans(&files).first().map(|plan| plan.whole_command());
        let holds_skills = |folder: &&str| {
            let mut inside = paths.iter().filter(|path| Path::new(path).starts_with(folder));
            inside.any(|path| folder.starts_with('.') || path.ends_with("/SKILL.md"))
        };
        let is_helper = |name: &&&str| {
            let path = Path::new(name);
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            SCRIPT_FOLDERS.iter().any(|folder| path.starts_with(folder))
                && (name.starts_with('.') || HELPER_STEMS.contains(&&*stem) || instructions.contains(**name))
                // A proposer that can edit the test runner can pass every task.
                && !stem.contains("test")
        };
        let clis = AGENTS.iter().filter_map(|kind| Some((kind.name, kind.cli?.instruction_file)));
        let mut agents: Vec<_> = clis.filter(|(name, _)| which::which(name).is_ok()).collect();
        agents.sort_by_key(|(_, instruction_file)| !paths.contains(instruction_file));
        warnings.extend(history_warning(dir));
        warnings.extend(baseline.warnings().iter().map(ToString::to_string));
        let ignored = |name: &&&str| dir.join(name).exists() && !paths.contains(name);
        warnings.extend(INSTRUCTION_NAMES.iter().filter(ignored).map(|name| {
            format!("git ignores {name}, so no run will see it; stop ignoring it, or `git add -f` it")
        }));
        let skills: Vec<String> =
            SKILL_FOLDERS.into_iter().chain(["skills"]).filter(holds_skills).map(str::to_owned).collect();
        let has_skills = skills.iter().any(|folder| folder == "skills" || is_skills_folder(folder));
        let chosen = agents.first().and_then(|(name, _)| agent::find(name)?.cli);
        let folder = chosen.map_or(SHARED_SKILLS, |cli| cli.skills_folder);
        if let Some((agent, _)) = agents.first() {
            let is_unread = |found: &&String| !loads_skills(agent, folder, found, dir, &paths);
            others.extend(skills.iter().filter(|found| *found != "skills").filter(is_unread).cloned());
        }
        // A skill that git ignores would be dropped from every candidate.
        let is_dropped = baseline.rules.drops(&Path::new(folder).join("new").join(SKILL_FILE));
        Ok(Self {
            skills,
            first_skill_folder: (!has_skills && !is_dropped).then_some(folder),
            scripts: paths.iter().filter(is_helper).map(|&path| path.to_owned()).collect(),
            agents: agents.into_iter().map(|(name, _)| name).collect(),
            instruction_files,
            other_instructions: Vec::from_iter(others),
            test_command,
            warnings,
        })
    }

    /// What a proposer may change: all that was found and is not for other tools, and what the default agent would read.
    pub fn editable(&self) -> Vec<&str> {
        let agent = self.agents.first().and_then(|name| agent::find(name)?.cli);
        let shared = self.instruction_files.is_empty().then_some("AGENTS.md");
        let found = [&self.instruction_files, &self.skills, &self.scripts].into_iter().flatten();
        let found = found.filter(|path| !self.other_instructions.contains(path));
        let all: indexmap::IndexSet<&str> = shared
            .into_iter()
            .chain(found.map(String::as_str))
            .chain(agent.map(|cli| cli.instruction_file))
            .chain(self.first_skill_folder)
            .collect();
        all.into_iter().collect()
    }

    /// The config for `dir`.
    pub fn config(&self, dir: &Path) -> Value {
        let mut config = json!({
            "$schema": format!("./{SCHEMA_FILE}"),
            "objective": "Help a coding agent to solve tasks in this repository correctly, and with little wasted work.",
            "constraints": [
                "Write only what is true of this repository and will help with new tasks. Give no task's solution.",
                "Keep the instructions short: the agent pays for every line in every task.",
            ],
            "baseline_dir": ".",
            "runs_dir": default_runs_dir(dir),
            "tasks_file": Config::default().tasks_file,
            "auto_split": true,
            "allowed_write_paths": self.editable(),
            "default_backend": self.agents.first(),
            "default_budget": STARTING_BUDGET,
        });
        if let Some(keys) = config.as_object_mut() {
            keys.retain(|_, value| !value.is_null());
        }
        config
    }
}

/// Whether `agent` loads the folder `found`. It loads its `skills_folder`, the folders in the hidden folder of its own
/// name, and whatever links there lead to.
fn loads_skills(agent: &str, skills_folder: &str, found: &str, dir: &Path, paths: &[&str]) -> bool {
    let own_folder = format!(".{agent}");
    let is_own =
        |path: &str| Path::new(path).starts_with(&own_folder) || Path::new(path).starts_with(skills_folder);
    let mut own_paths = paths.iter().copied().filter(|path| is_own(path)).chain([skills_folder]);
    is_own(found) || own_paths.any(|path| resolve(&dir.join(path)).starts_with(dir.join(found)))
}

/// Why `tasks from-git` would find little or nothing here.
fn history_warning(dir: &Path) -> Option<String> {
    let no_history =
        |why: &str| format!("{why}, so there is no history to make tasks from; write them yourself");
    let Some(git) = enclosing_repository(dir) else {
        return Some(no_history("this folder is in no git repository"));
    };
    if let Err(why) = git.open() {
        return Some(format!("`agent` tasks cannot use this history, since the folder {why}"));
    }
    match git.head() {
        Err(error) => Some(no_history(&format!("the repository cannot be read ({error:#})"))),
        Ok(head) if head.commit.is_none() => Some(no_history("the repository has no commits yet")),
        Ok(_) => git.is_shallow().then(|| {
            "this is a shallow clone, with little history to make tasks from; run `git fetch --unshallow`"
                .into()
        }),
    }
}
