//! All printing goes through here. It removes secrets and untrusted escape sequences, and ignores a closed pipe.

#![expect(clippy::disallowed_methods, reason = "this is the way to print")]

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use console::StyledObject;
use serde::Serialize;

use crate::input::Invalid;
use crate::process::{Interrupted, secrets};
use crate::report::{Row, for_terminal, tsv};

/// Chooses colours. Call it before anything is printed.
pub fn prepare() {
    // Use the same rule as clap's help. `console` alone would give CLICOLOR_FORCE priority over NO_COLOR.
    console::set_colors_enabled(AutoStream::choice(&std::io::stdout()) != ColorChoice::Never);
    console::set_colors_enabled_stderr(AutoStream::choice(&std::io::stderr()) != ColorChoice::Never);
}

/// The flags that choose a table's form.
#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print tab-separated values
    #[arg(long, conflicts_with = "json")]
    pub tsv: bool,
}

impl Format {
    /// Prints the rows in the chosen form, or else `text`.
    pub fn print(&self, columns: &[&str], rows: &[Row], text: impl FnOnce() -> String) -> Result<ExitCode> {
        match self {
            Self { json: true, .. } => print_json(&rows),
            Self { tsv: true, .. } => print_bytes(tsv(columns, rows).as_bytes()),
            _ => print(&text()),
        }
    }
}

/// Writes a result as it is.
pub fn print_bytes(bytes: &[u8]) -> Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(&secrets().redact(bytes)).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Whether results go to a terminal, and not to a file or another program.
pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal()
}

/// Writes a result for people.
pub fn print(text: &str) -> Result<ExitCode> {
    print_bytes(for_terminal(text).as_bytes())
}

/// Writes a result as indented JSON.
pub fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    print_bytes((serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

/// Writes a line of progress that is already safe to show.
pub fn say_styled(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", secrets().redact_text(line));
}

/// Writes a line of progress.
pub fn say(line: &str) {
    say_styled(&for_terminal(line));
}

/// Writes a message after a coloured label.
pub fn labelled(label: StyledObject<&str>, message: &str) {
    say_styled(&format!("{} {}", label.bold().for_stderr(), for_terminal(message)));
}

/// Writes a warning.
pub fn warn(message: &str) {
    labelled(console::style("warning:").yellow(), message);
}

/// A path as the user would type it in a command: short, and quoted if need be.
pub fn typed(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = path.strip_prefix(here).unwrap_or(path).to_string_lossy();
    shlex::try_quote(if short.is_empty() { "." } else { &short }).map_or(short.to_string(), String::from)
}

/// Prints an error, and gives its exit status.
pub fn report_error(error: &anyhow::Error) -> ExitCode {
    if error.is::<Interrupted>() {
        say("Interrupted.");
        return ExitCode::from(130);
    }
    labelled(console::style("error:").red(), &format!("{error:#}"));
    ExitCode::from(if error.is::<Invalid>() { 2 } else { 1 })
}
