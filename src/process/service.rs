//! A supervised program that keeps running while we exchange messages with it.

use std::io::{PipeReader, PipeWriter, Read};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::Job;
use super::capture::Capture;
use super::job::Running;

/// A running program. Dropping this kills it and all of its descendants.
pub struct Service {
    running: Running,
    errors: JoinHandle<String>,
}

impl Service {
    /// Starts `job`, and returns its input and its output too. The job's timeout does not apply.
    pub fn start(job: &Job) -> Result<(Self, PipeWriter, PipeReader)> {
        let mut running = job.start()?;
        let input = running.stdin.take();
        let [output, errors] = std::mem::take(&mut running.outputs);
        let ((input, output), mut errors) = input.zip(output).zip(errors).context("it has no pipes")?;
        rustix::io::ioctl_fionbio(&input, false)?;
        let errors = std::thread::spawn(move || {
            let mut capture = Capture::default();
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = errors.read(&mut buffer) {
                capture.push(&buffer[..length]);
            }
            capture.into_text()
        });
        Ok((Self { running, errors }, input, output))
    }

    /// Ends it, and returns what it wrote to its standard error.
    pub fn end(self) -> String {
        drop(self.running);
        self.errors.join().unwrap_or_default()
    }
}
