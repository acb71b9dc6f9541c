//! `metaharness checkout`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::diff::{Choice, must_be_unused};
use super::output::{print, print_json, typed, warn};
use crate::env::RedactedFiles;
use crate::process::marked_variables;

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
        let id = view.candidate(&name)?.candidate_id;
        let tree = view.tree(&name)?;
        must_be_unused(&self.to)?;
        let objects = view.objects()?;
        let base = view.tree("baseline")?;
        objects.export_over(base, tree, &self.to)?;
        let changes = objects.changes(Some(base), tree)?;
        let restored = RedactedFiles::of(&view.config.redactions);
        restored.add_copies(&objects, base, tree)?;
        restored.restore(&self.to)?;
        let changed = changes.iter().map(|change| change.path.as_path());
        for path in
            view.config.redactions.keys().map(PathBuf::as_path).chain(changed).collect::<BTreeSet<_>>()
        {
            let file = Some(self.to.join(path)).filter(|file| file.is_file() && !file.is_symlink());
            if let Some(variable) = marked_variables(&file.map_or(Ok(Vec::new()), std::fs::read)?).first() {
                warn(&format!(
                    "{} has [redacted:{variable}] in place of that variable's value",
                    path.display()
                ));
            }
        }
        if self.json {
            return print_json(
                &json!({"run_id": view.dir.id(), "candidate_id": id, "to": self.to.canonicalize()?.to_string_lossy()}),
            );
        }
        print(&format!("Wrote {id} of {} to {}\n", view.dir.id(), typed(&self.to)))
    }
}
