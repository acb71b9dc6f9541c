//! Turns a CLI's events into a transcript that a person or a proposer can read.

use super::Event;

/// The most bytes of one tool's output. The raw stream has the rest.
const LONGEST_OUTPUT: usize = 2000;

/// Writes the transcript of one session, piece by piece.
#[derive(Default)]
pub(super) struct Readable {
    /// CLIs repeat the last message in their result, and a command when it ends.
    last_text: String,
    last_call: String,
    is_in_message: bool,
}

impl Readable {
    /// The text that `event` adds.
    pub fn add(&mut self, event: &Event) -> String {
        let mut added = String::new();
        if let Some(text) = event.text.as_ref().filter(|_| event.raw["delta"] == true) {
            if !std::mem::replace(&mut self.is_in_message, true) {
                added.push('\n');
            }
            return added + text;
        }
        if let Some(text) = event.text.as_ref().filter(|text| **text != self.last_text) {
            added += &format!("\n{}\n", text.trim_end());
            self.last_text.clone_from(text);
        }
        let subject = event.command.as_ref().or(event.arguments.as_ref());
        if let Some((tool, subject)) = event.tool_name.as_ref().zip(subject) {
            let call = format!("\n> {tool}: {}\n", subject.trim_end().replace('\n', "\n> "));
            if event.output.is_none() || call != self.last_call {
                added += &call;
            }
            self.last_call = call;
        }
        if let Some(output) = &event.output {
            added.extend(shortened(output).lines().map(|line| format!("  | {line}\n")));
        }
        added.extend(
            event.exit_status.filter(|status| *status != 0).map(|status| format!("  exit status {status}\n")),
        );
        added.extend(event.file_changes.iter().map(|path| format!("  changed {path}\n")));
        if !added.is_empty() && std::mem::take(&mut self.is_in_message) {
            added.insert(0, '\n');
        }
        added
    }
}

/// The head and tail of an output. How much lies between them is not known, since the event's own text is shortened.
fn shortened(output: &str) -> String {
    if output.len() <= LONGEST_OUTPUT {
        return output.to_owned();
    }
    let head = &output[..output.floor_char_boundary(LONGEST_OUTPUT / 4)];
    format!(
        "{head}\n[… cut …]\n{}",
        &output[output.ceil_char_boundary(output.len() - LONGEST_OUTPUT * 3 / 4)..]
    )
}
