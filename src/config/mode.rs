//! What a run is for: a search, a comparison, the pruning or refinement of a document, or a cell of an experiment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a run is for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Mode {
    /// A search, and then a verdict on its winner.
    #[default]
    Optimize,
    /// The baseline against itself without these files. Nothing is fitted, so all tasks are used.
    Ablate { files: Vec<String> },
    /// The baseline against this commit or folder, with no search.
    Verify { against: String },
    /// Measures each part of one file, and judges the file without those that were not shown to help.
    Prune(Pruning),
    /// The frozen model revises one document, in place of a proposer. There is no verdict.
    Refine(Revision),
    /// One run of an experiment.
    Cell(Cell),
}

/// The file that `prune` works on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pruning {
    /// Its path in the baseline.
    pub file: String,
    /// Whether it is split into rules even if it has headings.
    pub by_rule: bool,
    /// The parts that stay, each by its number or a piece of its title.
    pub pins: Vec<String>,
}

/// The document that `refine` works on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    /// Its name in every candidate's workspace.
    pub file: String,
    /// What it was written for.
    pub task: String,
    /// How many level-2 headings it must have.
    pub headings: Option<usize>,
}

/// How a cell of an experiment differs from a plain run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cell {
    /// Tells this experiment's runs from those of another with the same name.
    pub experiment: String,
    /// The digest of all that the cell depends on. Runs that share it have the same prices.
    pub fingerprint: String,
    /// Counted from 1. It alone decides the seed, so that trials pair up across the matrix.
    pub trial: u32,
    /// Config keys to replace. Objects are merged key by key.
    pub config: Map<String, Value>,
    /// The variant's environment variables.
    pub env: BTreeMap<String, String>,
    /// A folder whose files are laid over the baseline.
    pub overlay: Option<PathBuf>,
    /// Paths or globs to take out of the baseline.
    pub remove: Vec<String>,
    /// Files and folders that are in no snapshot, and that the sandbox hides.
    pub private: BTreeSet<PathBuf>,
    /// Whether the baseline is only scored, on the tasks that a verdict would use.
    pub fixed: bool,
    /// Whether one search case stands in for all tasks.
    pub pilot: bool,
}

impl Mode {
    /// Whether the run ends with a verdict.
    pub fn has_verdict(&self) -> bool {
        match self {
            Self::Optimize | Self::Ablate { .. } | Self::Verify { .. } | Self::Prune(_) => true,
            Self::Refine(_) => false,
            Self::Cell(cell) => !cell.fixed && !cell.pilot,
        }
    }

    /// The command that resumes it.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Ablate { .. } => "ablate",
            Self::Verify { .. } => "verify",
            Self::Prune(_) => "prune",
            Self::Optimize | Self::Refine(_) | Self::Cell(_) => "optimize",
        }
    }

    /// Whether it looks for better files, and does not just compare two given sets of them.
    pub fn has_winner(&self) -> bool {
        !matches!(self, Self::Ablate { .. } | Self::Verify { .. })
    }

    /// Whether a proposer makes its candidates.
    pub fn has_search(&self) -> bool {
        self.has_winner() && !matches!(self, Self::Prune(_))
    }

    /// Whether it is an ablation, which uses all tasks alike.
    pub fn is_ablation(&self) -> bool {
        matches!(self, Self::Ablate { .. })
    }

    /// The files that an ablation or a pruning is about.
    pub fn studied_files(&self) -> &[String] {
        match self {
            Self::Ablate { files } => files,
            Self::Prune(pruning) => std::slice::from_ref(&pruning.file),
            _ => &[],
        }
    }

    /// The cell, for a run of an experiment.
    pub fn cell(&self) -> Option<&Cell> {
        match self {
            Self::Cell(cell) => Some(cell),
            _ => None,
        }
    }
}
