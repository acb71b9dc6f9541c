//! `steering.jsonl`: what the user has told a run's proposers. It is the one file that is written without the run's lock.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Journal, RunDir, now, read_journal};

/// One use of `steer`.
#[derive(Serialize, Deserialize)]
struct Note {
    at: String,
    /// Whether it withdraws all notes before it.
    #[serde(default)]
    clears: bool,
    text: Option<String>,
}

impl RunDir {
    fn steering_file(&self) -> PathBuf {
        self.path().join("steering.jsonl")
    }

    /// Adds a note for all later proposals. With `clears`, the earlier ones no longer hold.
    pub fn steer(&self, text: Option<String>, clears: bool) -> Result<()> {
        let journal = Journal::open(&self.steering_file())?;
        journal.append([&Note { at: now(), clears, text }])?;
        journal.sync()
    }

    /// The notes that hold, the oldest first.
    pub fn steering(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        read_journal(&self.steering_file(), |note: Note| {
            if note.clears {
                notes.clear();
            }
            notes.extend(note.text);
        })?;
        Ok(notes)
    }
}
