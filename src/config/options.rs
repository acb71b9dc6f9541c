//! What a command asks of a run, and the form in which `run_config.json` stores it for a resume.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Cell, Mode, Overrides, Pruning, Revision};

/// A run's mode and flags.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct RunOptions {
    pub mode: Mode,
    pub overrides: Overrides,
}

impl RunOptions {
    /// A search with these flags.
    pub fn optimize(overrides: Overrides) -> Self {
        Self { mode: Mode::Optimize, overrides }
    }

    /// The options for resuming a run that was started with `earlier`. `optimize` resumes a run in its own mode.
    pub fn over(self, earlier: &Self) -> Result<Self> {
        let mode = match self.mode {
            Mode::Optimize => earlier.mode.clone(),
            mode => mode,
        };
        Ok(Self { mode, overrides: self.overrides.over(&earlier.overrides)? })
    }
}

/// The stored form: the flags, and beside them at most one key for the mode.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    overrides: Overrides,
    #[serde(skip_serializing_if = "Option::is_none")]
    ablate: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prune: Option<Pruning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revise: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cell: Option<Cell>,
}

impl From<Stored> for RunOptions {
    fn from(stored: Stored) -> Self {
        let mode = match stored {
            Stored { ablate: Some(files), .. } => Mode::Ablate { files },
            Stored { verify: Some(against), .. } => Mode::Verify { against },
            Stored { prune: Some(pruning), .. } => Mode::Prune(pruning),
            // A refinement is never resumed, so only its file is stored.
            Stored { revise: Some(file), .. } => Mode::Refine(Revision { file, ..Revision::default() }),
            Stored { cell: Some(cell), .. } => Mode::Cell(cell),
            _ => Mode::Optimize,
        };
        Self { mode, overrides: stored.overrides }
    }
}

impl From<RunOptions> for Stored {
    fn from(options: RunOptions) -> Self {
        let mut stored = Self { overrides: options.overrides, ..Self::default() };
        match options.mode {
            Mode::Optimize => {}
            Mode::Ablate { files } => stored.ablate = Some(files),
            Mode::Verify { against } => stored.verify = Some(against),
            Mode::Prune(pruning) => stored.prune = Some(pruning),
            Mode::Refine(revision) => stored.revise = Some(revision.file),
            Mode::Cell(cell) => stored.cell = Some(cell),
        }
        stored
    }
}
