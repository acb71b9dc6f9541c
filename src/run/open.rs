//! Decides which run a command means, and creates or resumes it.

use std::path::Path;

use anyhow::Result;

use super::Plan;
use super::resume::{LoadPlan, resume};
use super::start::{Machine, Opened, create};
use crate::config::{RunOptions, runs_dir_of};
use crate::input::invalid;
use crate::store::RunDir;
use crate::task::Listings;

/// Which run to work on.
#[derive(Clone, Debug, Default)]
pub struct RunChoice {
    /// Without one, a new run gets a new name, and a resume takes the newest run.
    pub name: Option<String>,
    pub resume: bool,
    /// The run whose winner a new run starts at.
    pub from: Option<RunDir>,
}

/// Opens a run of the project at `path`, which `load` reads.
pub(super) fn open(path: &Path, load: LoadPlan, options: RunOptions, choice: &RunChoice) -> Result<Opened> {
    if let Some(dir) = existing(&runs_dir_of(path), &options, choice)? {
        // A job that gets restarted has both flags, and its run has taken the other over already.
        if choice.from.is_some() && dir.earlier()?.is_none() {
            return Err(invalid!(
                "--from starts a new run, and {} exists; leave out --resume or --from",
                dir.id()
            ));
        }
        let mut opened = resume(load, options, RunDir::at(dir.path().canonicalize()?))?;
        if choice.name.is_none() {
            opened.warnings.extend(dir.passed_over());
        }
        return Ok(opened);
    }
    let plan = load(options, &Listings::default())?;
    let dir = RunDir::named(&plan.project.runs_dir, &choice.name.clone().unwrap_or_else(|| new_name(&plan)))?;
    dir.must_be_new()?;
    let machine = Machine::for_plan(&plan)?;
    let baseline = plan.baseline()?;
    create(plan, machine, baseline, dir, choice.from.as_ref())
}

/// The run to resume, if one is to be resumed.
fn existing(runs_dir: &Path, options: &RunOptions, choice: &RunChoice) -> Result<Option<RunDir>> {
    let named = choice.name.as_ref().map(|name| RunDir::named(runs_dir, name)).transpose()?;
    if !choice.resume {
        return Ok(None);
    }
    // With a name, --resume also starts the run, so that one command line serves a job that gets restarted.
    if let Some(dir) = named {
        return Ok(dir.path().exists().then_some(dir));
    }
    // A run of another kind is refused later, with the command that resumes it.
    let newest = RunDir::newest(runs_dir, |mode| mode.command() == options.mode.command());
    newest.map(Some).ok_or_else(|| invalid!("{}: no run to resume; leave out --resume", runs_dir.display()))
}

fn new_name(plan: &Plan) -> String {
    let mode = &plan.project.mode;
    let kind =
        if mode.has_search() { plan.proposer_names().replace(',', "-") } else { mode.command().into() };
    let time = chrono::Local::now().format("%Y%m%d-%H%M%S");
    format!("{kind}-{time}-{}", &uuid::Uuid::new_v4().simple().to_string()[..4])
}
