//! What can be known of a run without starting it, for whoever plans many.

use std::path::Path;

use anyhow::Result;

use super::plan::Plan;
use super::verdict::fixed_repeats;
use crate::config::{Overrides, Project};
use crate::input::invalid;
use crate::proposer::Backend;
use crate::strategy::{Sampling, VerdictPlan};
use crate::workspace::Baseline;

/// Checks the project at `path` as a run would, and lists its baseline. Nothing is run or written.
pub fn vet(path: &Path, overrides: Overrides) -> Result<(Project, Baseline)> {
    let project = Plan::new(Project::load(path, overrides)?)?.project;
    let baseline = Baseline::of(&project)?;
    Ok((project, baseline))
}

/// Fails if a dollar cap could not count the project's proposals.
pub fn must_be_cappable(project: &Project) -> Result<()> {
    let problem = Backend::of(project)?.0.cannot_be_capped();
    problem.map_or(Ok(()), |problem| Err(invalid!("{}: {problem}", project.config_file.display())))
}

/// How many trials the verdict takes if the tasks turn out noisy.
pub fn most_verdict_trials(project: &Project) -> usize {
    let (weights, repeats) = (project.verdict_suite().weights(), fixed_repeats(project));
    let plan =
        VerdictPlan { weights, sampling: Sampling::Cases, noisy: true, repeats, confirmed: false, seed: 0 };
    2 * plan.weights.len() * plan.first_repeats() as usize
}
