//! `metaharness scaffold` and `onboard`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValue;

use super::output::{print, typed};
use crate::scaffold::{Profile, onboarding_files, write_new};

/// Write a project that improves a coding agent's instructions and scripts
///
/// Overwrites nothing. To start from your own repository, use `init`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness scaffold coding-tool demo --profile skills")]
pub struct Scaffold {
    /// The kind of project
    #[arg(value_parser = ["coding-tool"])]
    template: String,
    /// The folder to write to
    dir: PathBuf,
    /// Which variant of it
    #[arg(long, default_value = "standard")]
    profile: Profile,
}

/// Write a guide and a questionnaire for planning a project in a new domain
///
/// Overwrites nothing.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness onboard ticket-triage")]
pub struct Onboard {
    /// The folder to write to
    dir: PathBuf,
}

impl clap::ValueEnum for Profile {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()).help(self.summary()))
    }
}

impl Scaffold {
    pub fn run(self) -> Result<ExitCode> {
        let files = self.profile.files()?;
        let dir = typed(&self.dir);
        write_new(&self.dir, &files)?;
        print(&format!(
            "Wrote the {} project to {dir} ({} files).\nprofile={}\nNext: metaharness check {dir}\n",
            self.template,
            files.len(),
            self.profile.name()
        ))
    }
}

impl Onboard {
    pub fn run(self) -> Result<ExitCode> {
        write_new(&self.dir, &onboarding_files())?;
        print(&format!(
            "Wrote ONBOARDING.md and domain_spec.md to {}.\nNext: read the first and fill in the second, alone or with a coding agent.\n",
            typed(&self.dir)
        ))
    }
}
