//! `metaharness checkout`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::diff::Choice;
use super::output::{print, print_json, typed};
use crate::input::invalid;

/// Write a candidate's files to a new folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness checkout overnight best --to ../winner")]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// A folder that does not exist yet, or is empty
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let (view, name) = self.choice.resolve()?;
        let (id, tree) = (view.candidate(&name)?.candidate_id, view.tree(&name)?);
        must_be_unused(&self.to)?;
        view.objects()?.export(tree, &self.to)?;
        if self.json {
            return print_json(
                &json!({"run_id": view.dir.id(), "candidate_id": id, "to": self.to.canonicalize()?.to_string_lossy()}),
            );
        }
        print(&format!("Wrote {id} of {} to {}\n", view.dir.id(), typed(&self.to)))
    }
}

/// Refuses a `--to` that holds anything.
pub fn must_be_unused(folder: &Path) -> Result<()> {
    let is_empty = std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.symlink_metadata().is_ok() && !is_empty {
        return Err(invalid!("--to {}: exists and is not an empty folder; name a new one", folder.display()));
    }
    Ok(())
}
