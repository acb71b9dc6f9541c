//! What an `agent` task says of its work, for a command that reads tasks and needs no solver.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::versions::Patches;
use crate::config::Pattern;
use crate::input::JsonPlace;
use crate::testrun::{Runner, TestFiles};

/// Some of the keys of an `agent` task. The others are neither read nor checked.
#[derive(Deserialize)]
pub struct WrittenAgentTask {
    pub prompt: String,
    pub original_prompt: Option<String>,
    pub repo: Option<PathBuf>,
    pub commit: String,
    pub check: String,
    pub check_commit: Option<String>,
    pub check_dir: Option<PathBuf>,
    pub fail_to_pass: Option<Vec<String>>,
    /// Whether it names any test.
    #[serde(skip)]
    has_test_ids: bool,
    check_files: Option<Vec<String>>,
    runner: Option<Runner>,
    start_patch: Option<String>,
    test_patch: Option<String>,
    solution_patch: Option<String>,
}

impl WrittenAgentTask {
    /// `None` for a task of another type.
    pub fn read(written: &Value, place: &JsonPlace) -> Result<Option<Self>> {
        let Some(keys) = written.as_object() else { return Err(place.error("is no task; write an object")) };
        if written["type"] != "agent" {
            return Ok(None);
        }
        // That list can be most of a large file.
        let wanted = keys.iter().filter(|(key, _)| *key != "pass_to_pass");
        let task = place.parse(wanted.map(|(key, value)| (key.clone(), value.clone())).collect())?;
        let has_test_ids = ["fail_to_pass", "pass_to_pass"].iter().any(|key| written[key].get(0).is_some());
        Ok(Some(Self { has_test_ids, ..task }))
    }

    pub fn patches(&self) -> Patches {
        Patches {
            start: self.start_patch.clone(),
            tests: self.test_patch.clone(),
            solution: self.solution_patch.clone(),
        }
    }

    pub fn test_files(&self) -> TestFiles {
        let named = Runner::of_command(&self.check).filter(|_| self.has_test_ids);
        TestFiles { listed: Pattern::list(self.check_files.iter().flatten()), runner: self.runner.or(named) }
    }
}
