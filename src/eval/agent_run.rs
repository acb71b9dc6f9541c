//! Runs a coding agent, saving its stream and its normalized events as they come.

use std::path::Path;

use anyhow::Result;

use crate::agent::{Reader, Report};
use crate::config::AgentOptions;
use crate::process::{Finished, Job, Listener, Pace, clip, secrets};
use crate::store::{Staged, append_text};

/// The most that is saved of one attempt's stream, and of its events. All of it is still read.
const MOST_SAVED: usize = 32 << 20;
const LONGEST_LINE: usize = 256 << 10;

struct Recorder<'a> {
    reader: Reader,
    stream: &'a Path,
    unsaved: String,
    stream_size: usize,
    events: Option<Staged>,
    events_size: usize,
}

impl Listener for Recorder<'_> {
    fn line(&mut self, line: &[u8]) -> Result<Pace> {
        // Before the reader shortens any text, which could leave half a key.
        let line = &*secrets().redact(line);
        if self.stream_size <= MOST_SAVED {
            let text = String::from_utf8_lossy(line);
            // A long line is saved as a JSON string, so that the file stays JSON Lines.
            let text = if line.len() > LONGEST_LINE {
                serde_json::to_string(&clip(&text, LONGEST_LINE))?.into()
            } else {
                text
            };
            self.stream_size += text.len() + 1;
            self.unsaved.extend([
                &*text,
                "\n",
                if self.stream_size > MOST_SAVED { "\"[… the rest is cut …]\"\n" } else { "" },
            ]);
        }
        for event in self.reader.line(line) {
            if let Some(file) = self.events.as_mut().filter(|_| self.events_size <= MOST_SAVED) {
                let text = format!(
                    "{}{}",
                    if self.events_size == 0 { "[\n" } else { ",\n" },
                    serde_json::to_string(&event)?
                );
                self.events_size += text.len();
                file.write(text.as_bytes())?;
            }
        }
        Ok(if self.reader.finished() { Pace::Done } else { Pace::Same })
    }

    fn caught_up(&mut self) -> Result<()> {
        append_text(self.stream, &std::mem::take(&mut self.unsaved))
    }
}

/// Runs `job`. Its standard output is added to `stream`, and `events` becomes a JSON array.
pub fn run_agent(
    job: Job,
    reader: Reader,
    options: &AgentOptions,
    stream: &Path,
    events: Option<&Path>,
) -> Result<(Report, Finished)> {
    let events = events.map(Staged::new).transpose()?;
    let mut recorder =
        Recorder { reader, stream, unsaved: String::new(), stream_size: 0, events, events_size: 0 };
    let finished = job.run_with(&mut recorder)?;
    if let Some(mut file) = recorder.events {
        file.write(if recorder.events_size == 0 { b"[]\n" } else { b"\n]\n" })?;
        file.finish(false)?;
    }
    Ok((recorder.reader.close(finished.ending, &finished.stderr, options), finished))
}
