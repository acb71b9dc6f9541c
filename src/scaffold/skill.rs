//! The skill that teaches a coding agent to set up and run metaharness.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::files::{NewFile, write_new};
use crate::agent::{AGENTS, SKILL_FILE};
use crate::config::resolve;
use crate::input::invalid;

const NAME: &str = "metaharness";
const TEXT: &str = include_str!("templates/agent-skill/SKILL.md");

/// What became of one copy of the skill.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SkillStatus {
    Written,
    /// It was there already.
    Current,
    /// Another text was there, and has stayed.
    Differs,
}

/// One copy of the skill, and the agents that read it.
#[derive(Serialize)]
pub struct SkillCopy {
    pub path: PathBuf,
    pub agents: Vec<&'static str>,
    pub status: SkillStatus,
}

/// What `init --skill` did. Paths are relative to the folder.
#[derive(Serialize)]
pub struct SkillCopies {
    pub skills: Vec<SkillCopy>,
    pub warnings: Vec<String>,
}

/// Each agent CLI, with the folder in which it finds the skill. No agent reads two of these folders.
pub(super) fn skill_folders() -> impl Iterator<Item = (&'static str, PathBuf)> {
    AGENTS.iter().filter_map(|kind| Some((kind.name, Path::new(kind.cli?.skills_folder).join(NAME))))
}

/// Writes the skill into `dir`, a canonical path, for the agents on the `PATH`, or for all if there is none.
pub fn write_skill(dir: &Path) -> Result<SkillCopies> {
    let mut warnings = Vec::new();
    let mut wanted: Vec<_> = skill_folders().filter(|(agent, _)| which::which(agent).is_ok()).collect();
    if wanted.is_empty() {
        warnings.push("no agent CLI is on the PATH, so the skill is for all of them".to_owned());
        wanted.extend(skill_folders());
    }
    let mut readers: BTreeMap<PathBuf, Vec<&str>> = BTreeMap::new();
    for (agent, folder) in wanted {
        readers.entry(folder).or_default().push(agent);
    }
    let mut skills = Vec::new();
    // One at a time, since a link may make two folders the same.
    for (folder, agents) in readers {
        let path = folder.join(SKILL_FILE);
        let status = write_copy(&dir.join(&folder))?;
        if status == SkillStatus::Differs {
            warnings.push(format!(
                "{} was edited or is from another version, and init overwrites nothing; to replace it, remove it \
                 and run this again",
                path.display()
            ));
        }
        warnings.extend(personal_copy_warning(&path));
        skills.push(SkillCopy { path, agents, status });
    }
    Ok(SkillCopies { skills, warnings })
}

fn write_copy(folder: &Path) -> Result<SkillStatus> {
    let file = folder.join(SKILL_FILE);
    if !file.is_file() {
        write_new(folder, &[NewFile { path: SKILL_FILE, executable: false, bytes: TEXT.into() }])?;
        return Ok(SkillStatus::Written);
    }
    let bytes = std::fs::read(&file)
        .map_err(|error| invalid!("{}: cannot be read: {error}; make it readable", file.display()))?;
    Ok(if bytes == TEXT.as_bytes() { SkillStatus::Current } else { SkillStatus::Differs })
}

/// Agents read the same folders in the user's home, where no snapshot can leave the skill out.
fn personal_copy_warning(path: &Path) -> Option<String> {
    let personal = resolve(&std::env::home_dir()?).join(path);
    personal.is_file().then(|| {
        format!(
            "{} is a personal skill, so proposers and solvers see it too, and agents find it twice in a project that \
             has a copy; keep it in projects only",
            personal.display()
        )
    })
}
