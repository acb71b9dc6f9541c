//! Finds the run that a command means.

use std::path::Path;

use anyhow::Result;

use super::output::warn;
use crate::report::RunView;

/// Reads the run as [`RunView::find`] does, and warns of the damaged runs that may be newer.
pub fn find_run(run: Option<&Path>) -> Result<RunView> {
    let view = RunView::find(run)?;
    view.passed_over.iter().for_each(|problem| warn(problem));
    Ok(view)
}
