//! An environment, an executor and a strategy for tests.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};

use crate::env::{CommandLine, Environment, Program, RunContext, Sandbox};
use crate::process::{Ending, Finished, Listener, SandboxPaths};
use crate::strategy::{Arm, Decision, Parents, Race, Standings, Step, Strategy};
use crate::task::{TrialBatch, TrialSink};
use crate::trial::{BatchError, Executor, LostBatch, Workers, Workload};

/// Knows one command, `print FILE`, and carries it out itself.
pub struct NoProcesses;

impl Environment for NoProcesses {
    fn sandbox(&self) -> Sandbox {
        Sandbox::On
    }

    fn run(
        &self,
        program: Program,
        folder: &Path,
        limits: Option<SandboxPaths>,
        _: &mut dyn Listener,
    ) -> Result<Finished> {
        let CommandLine::Shell(command) = &program.command else { bail!("there is no such program") };
        let Some(file) = command.strip_prefix("print ") else { bail!("there is no such command") };
        assert!(limits.is_some_and(|limits| limits.hidden.iter().any(|path| path.ends_with("cases.json"))));
        let stdout = std::fs::read_to_string(folder.join(file))?;
        Ok(Finished {
            ending: Ending::Exited(0),
            stdout,
            stderr: String::new(),
            seconds: 0.0,
            failed_stage: None,
        })
    }
}

/// Runs batches here and notes their candidates, but loses those of some candidates.
#[derive(Clone, Default)]
pub struct Unreliable {
    pub loses: Vec<usize>,
    pub ran: Arc<Mutex<Vec<usize>>>,
}

impl Executor for Unreliable {
    fn runs_here(&self) -> bool {
        true
    }

    fn start<'a>(
        &'a self,
        _: Workload<'a>,
        context: &'a RunContext<'a>,
        _: &Path,
    ) -> Result<Box<dyn Workers + 'a>> {
        Ok(Box::new((self, context)))
    }
}

impl Workers for (&Unreliable, &RunContext<'_>) {
    fn width(&self) -> usize {
        self.1.project.config.jobs
    }

    fn run(&self, batch: &TrialBatch, sink: &mut dyn TrialSink) -> Result<(), BatchError> {
        let (executor, context) = self;
        let candidate = batch.info.candidate;
        if executor.loses.contains(&candidate.0) {
            let message = format!("{candidate} was lost");
            return Err(BatchError::Lost(LostBatch {
                candidate,
                message,
                reason: "anywhere".into(),
                advice: "Add memory.",
            }));
        }
        executor.ran.lock().unwrap().push(candidate.0);
        Ok(batch.run(context, sink)?)
    }
}

/// Builds every candidate on the baseline, and keeps each as soon as it has been measured.
pub struct KeepAll;

impl Strategy for KeepAll {
    fn batch_size(&self) -> usize {
        1
    }

    fn next_parents(&self, _: &Standings) -> Parents {
        Parents { for_proposals: vec![0], merge_partners: Vec::new() }
    }

    fn next_step(&self, race: &Race, challenger: Arm, _: Arm) -> Step {
        match race.opening(challenger) {
            keys if keys.is_empty() => {
                Step::Decide(Decision { keep: true, reason: "it is newer".into(), delta: None })
            }
            keys => Step::Measure(keys),
        }
    }
}
