//! What `scaffold` and `onboard` write: variants of the coding-tool example, and a planning guide.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{NewFile, example};
use crate::config::CONFIG_FILE;

const SKILL: &str = "baseline/.agents/skills/check-changes/SKILL.md";

/// A variant of the coding-tool example.
#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Standard,
    LocalOssSmoke,
    LocalOssMedium,
    Skills,
}

fn text_file(path: &'static str, text: &str) -> NewFile {
    NewFile { path, executable: false, bytes: text.into() }
}

fn parse(files: &[NewFile], path: &str) -> Result<Value> {
    let file =
        files.iter().find(|file| file.path == path).with_context(|| format!("the example has no {path}"))?;
    Ok(serde_json::from_slice(&file.bytes)?)
}

/// Config keys for Codex with a model that Ollama serves.
fn local_codex(timeout_seconds: u32) -> Value {
    json!({"codex": {"use_oss": true, "local_provider": "ollama", "model": "gpt-oss:20b", "proposal_timeout_seconds": timeout_seconds}})
}

impl Profile {
    pub const ALL: [Self; 4] = [Self::Standard, Self::LocalOssSmoke, Self::LocalOssMedium, Self::Skills];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::LocalOssSmoke => "local-oss-smoke",
            Self::LocalOssMedium => "local-oss-medium",
            Self::Skills => "skills",
        }
    }

    /// What it holds, for `--help`.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Standard => "Instructions and three scripts, with held-out tasks",
            Self::LocalOssSmoke => "Instructions only, for a first try of Codex with a local model",
            Self::LocalOssMedium => "As `standard`, for Codex with a local model",
            Self::Skills => "One agent skill, with held-out tasks and the leakage gate",
        }
    }

    /// The project's files.
    pub fn files(self) -> Result<Vec<NewFile>> {
        let mut files = example("coding-tool")?;
        let mut config = parse(&files, CONFIG_FILE)?;
        let mut own = vec![text_file(".gitignore", "/runs/\n/experiments/\n")];
        config["default_budget"] = json!(1);
        match self {
            Self::Standard => {}
            Self::LocalOssMedium => config["backends"] = local_codex(900),
            Self::LocalOssSmoke => {
                let mut tasks: Vec<Value> = serde_json::from_value(parse(&files, "tasks.json")?)?;
                tasks.retain(|task| task["type"] == "file_phrase");
                files.retain(|file| file.path != "test_tasks.json");
                config["objective"] = json!("Make the instructions for coding agents true and specific.");
                config["constraints"] = json!(["Keep the instructions short."]);
                config["test_tasks_file"] = Value::Null;
                config["allowed_write_paths"] = json!(["AGENTS.md", "GEMINI.md"]);
                config["backends"] = local_codex(300);
                own.push(NewFile::json("tasks.json", &tasks.into()));
                own.push(text_file("README.md", include_str!("templates/smoke/README.md")));
            }
            Self::Skills => {
                config["objective"] = json!(
                    "Make the check-changes skill one that an agent picks at the right time, and whose steps work."
                );
                config["constraints"] = json!(["Keep the skill short, and name only commands that exist."]);
                config["required_files"] = json!([SKILL.strip_prefix("baseline/")]);
                config["allowed_write_paths"] = json!([{"path": ".agents/skills", "class": "skill"}, {"path": "AGENTS.md", "class": "prompt"}]);
                config["write_scope_mode"] = json!("single-class");
                config["leakage_gate"] = json!(true);
                own.extend([
                    text_file(SKILL, include_str!("templates/skills/SKILL.md")),
                    text_file("README.md", include_str!("templates/skills/README.md")),
                    text_file("tasks.json", include_str!("templates/skills/tasks.json")),
                    text_file("test_tasks.json", include_str!("templates/skills/test_tasks.json")),
                ]);
            }
        }
        own.push(NewFile::json(CONFIG_FILE, &config));
        files.retain(|file| own.iter().all(|other| other.path != file.path));
        files.extend(own);
        Ok(files)
    }
}

/// The guide and the questionnaire.
pub fn onboarding_files() -> [NewFile; 2] {
    [
        text_file("ONBOARDING.md", include_str!("templates/onboard/ONBOARDING.md")),
        text_file("domain_spec.md", include_str!("templates/onboard/domain_spec.md")),
    ]
}
