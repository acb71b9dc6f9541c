//! The cheap gate before the tasks: required files, then `validate_command`.

use anyhow::Result;

use super::Site;
use super::tasks::read_inside;
use crate::config::relative_path;
use crate::store::Validation;
use crate::workspace::{Purpose, TreeId};

/// Checks a tree. A failure is a result, not an error.
pub fn validate(site: &Site, tree: TreeId) -> Result<Validation> {
    let config = &site.project.config;
    let mut result = Validation { ok: true, summary: "valid".into(), ..Validation::default() };
    if config.required_files.is_empty() && config.validate_command.is_none() {
        return Ok(result);
    }
    let mut slot = site.lease(Purpose::Trial, tree)?;
    let problem = |name: &String| match relative_path(name).and_then(|path| read_inside(slot.path(), &path)) {
        Err(why) => Some(format!("the required file {name} {why}")),
        Ok(bytes) => match std::str::from_utf8(&bytes).map(str::trim) {
            Ok("") => Some(format!("the required file {name} is empty")),
            Ok(_) => None,
            Err(_) => Some(format!("the required file {name} is not UTF-8 text")),
        },
    };
    let mut problems: Vec<String> = config.required_files.iter().filter_map(problem).collect();
    if let (true, Some(command)) = (problems.is_empty(), &config.validate_command) {
        let finished = site.run_gate("validate_command", command, &mut slot)?;
        problems
            .extend((!finished.succeeded()).then(|| format!("`validate_command` {}", finished.explain())));
        result.metadata.insert("log".into(), finished.log().into());
    }
    if !problems.is_empty() {
        (result.ok, result.summary) = (false, problems.join("; "));
    }
    Ok(result)
}
