//! Saves a CLI's stream, its transcript and its normalized events as they come.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::readable::Readable;
use super::{Reader, Report};
use crate::agent::Session;
use crate::process::{DeadlineChange, Ending, Finished, Listener, clip, secrets};
use crate::store::{Staged, append_text};

/// The most that is saved of one attempt's stream, and of its events. All of it is still read.
const MOST_SAVED: usize = 32 << 20;
const LONGEST_LINE: usize = 256 << 10;

pub(super) struct Recorder<'a> {
    reader: Reader,
    stream: &'a Path,
    unsaved: String,
    stream_size: usize,
    readable: Readable,
    unsaved_transcript: String,
    events: Option<Staged>,
    events_size: usize,
    started: Instant,
    timeout: Duration,
    /// When the last line came, counted from the start.
    last_line: Duration,
}

impl Listener for Recorder<'_> {
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange> {
        // What a CLI prints while it is being stopped, such as the end of a command, is no sign of how it was doing.
        self.note_silence();
        self.last_line = self.started.elapsed();
        // Secrets are removed first, since the reader shortens texts and could leave half a key.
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
            if self.stream_size <= MOST_SAVED {
                self.unsaved_transcript += &self.readable.add(&event);
            }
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
        Ok(if self.reader.finished() { DeadlineChange::Done } else { DeadlineChange::Same })
    }

    fn caught_up(&mut self) -> Result<()> {
        append_text(self.stream, &std::mem::take(&mut self.unsaved))?;
        append_text(&Session::transcript_of(self.stream), &std::mem::take(&mut self.unsaved_transcript))
    }
}

impl<'a> Recorder<'a> {
    /// The program's standard output is added to `stream`, and `events` becomes a JSON array.
    pub fn new(reader: Reader, stream: &'a Path, events: Option<&Path>, timeout: Duration) -> Result<Self> {
        let events = events.map(Staged::new).transpose()?;
        Ok(Self {
            reader,
            stream,
            unsaved: String::new(),
            stream_size: 0,
            readable: Readable::default(),
            unsaved_transcript: String::new(),
            events,
            events_size: 0,
            started: Instant::now(),
            timeout,
            last_line: Duration::ZERO,
        })
    }

    /// Tells the reader if time has run out, and its whole second half has passed without a line.
    fn note_silence(&mut self) {
        if self.started.elapsed() >= self.timeout && self.last_line < self.timeout / 2 {
            self.reader.fell_silent();
        }
    }

    /// Completes the files, and says how the session went.
    pub fn close(mut self, finished: &Finished) -> Result<Report> {
        if let Some(mut file) = self.events.take() {
            file.write(if self.events_size == 0 { b"[]\n" } else { b"\n]\n" })?;
            file.finish(false)?;
        }
        if finished.ending == Ending::TimedOut {
            self.note_silence();
        }
        Ok(self.reader.close(finished.ending, &finished.stderr))
    }
}
