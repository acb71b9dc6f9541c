//! The list of executors, and how the config's `executor` key chooses one.

use anyhow::Result;

use super::Executor;
use super::kind::ExecutorKind;
use crate::config::Project;
use crate::input::suggest;

/// Every executor that `executor` and `--executor` can name.
pub static EXECUTORS: &[ExecutorKind] = &[super::local::KIND, super::ray::KIND];

/// Checks the options of all executors, and returns the chosen one. The project gets its credentials.
pub fn configure(project: &mut Project) -> Result<Box<dyn Executor>> {
    let mut chosen = None;
    for kind in EXECUTORS {
        let executor = (kind.configure)(project)?;
        if kind.name == project.config.executor {
            chosen = Some(executor);
        }
    }
    let Some(executor) = chosen else {
        let name = &project.config.executor;
        let fix = suggest(name, EXECUTORS.iter().map(|kind| kind.name));
        return Err(project.place_of("executor").error(&format!("unknown value `{name}`; {fix}")));
    };
    project.credentials = executor.credentials();
    Ok(executor)
}
