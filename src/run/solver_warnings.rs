//! What keeps the solvers of a project's `agent` tasks from measuring its harness files.

use std::collections::BTreeSet;
use std::path::Path;

use super::Plan;
use crate::input::Problem;
use crate::workspace::Baseline;

pub(super) fn agent_tasks(plan: &Plan, baseline: &Baseline) -> Vec<Problem> {
    let solvers = plan.solvers();
    let mut problems = Vec::new();
    let instructions: BTreeSet<&str> =
        solvers.iter().flat_map(|solver| solver.instruction_files()).copied().collect();
    for file in instructions {
        if !plan.scope.allows(Path::new(file)) && baseline.paths().any(|path| path == Path::new(file)) {
            problems.push(Problem::new(
                format!("the solver reads {file}, which is outside the write scope, so it gets each old commit's version or none"),
                "add it to `allowed_write_paths`",
            ));
        }
    }
    let config = &plan.project.config;
    if !solvers.is_empty() && config.setup_command.is_some() && !config.cache_paths.is_empty() {
        problems.push(Problem::new(
            "`setup_command` runs on today's files, and what it leaves in `cache_paths` reaches every solver",
            "let it install dependencies only: a copy or build of the project would hold the solutions",
        ));
    }
    problems
}
