//! `metaharness cluster-worker`, which Ray's tasks start. Users do not run it themselves.

use std::process::ExitCode;

use anyhow::Result;

/// Run a driver's trials on a node of a Ray cluster
#[derive(clap::Args)]
pub struct Arguments {
    /// The driver's version of metaharness
    driver_version: String,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        crate::trial::serve_driver(&self.driver_version).map(|()| ExitCode::SUCCESS)
    }
}
