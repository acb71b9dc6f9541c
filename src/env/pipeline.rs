//! Notices a stage of a pipeline that failed, which the shell's exit status hides.
//!
//! `pipefail` would fail `… | head` and `grep … | wc -l`, which are sound, so the stages are only watched.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::Program;
use super::program::CommandLine;
use crate::process::clip;

const SCRIPT: &str = include_str!("pipeline.bash");
/// The most that is read of what the script notes.
const LONGEST_NOTES: u64 = 1 << 20;
/// The shell's status for a program that was ended because nobody read its output any more.
const BROKEN_PIPE: i32 = 128 + libc::SIGPIPE;
/// The programs whose exit status 1 is an answer, and not a failure.
const ANSWERING: [&str; 10] = ["grep", "egrep", "fgrep", "zgrep", "pgrep", "rg", "ag", "ack", "diff", "cmp"];

/// The file that bash reads first, and adds its notes to. It is read from the end of the script on.
pub(super) struct PipelineWatch(NamedTempFile);

impl PipelineWatch {
    /// Has `program` watched, if it is a command line with a pipe. It must be able to write in `home`.
    pub fn attach(program: &mut Program, home: &Path) -> Result<Option<Self>> {
        if !matches!(&program.command, CommandLine::Shell(line) if line.replace("||", "").contains('|')) {
            return Ok(None);
        }
        let given =
            program.defaults.0.iter().chain(&program.variables.0).rfind(|(name, _)| name == "BASH_ENV");
        let own = given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os("BASH_ENV"));
        // The scripts that the command starts are not watched, and the user's own start-up file still runs.
        let opening = match own {
            None => "unset BASH_ENV".to_owned(),
            Some(file) => format!(
                "BASH_ENV={}; if [ -r \"$BASH_ENV\" ]; then . \"$BASH_ENV\"; fi",
                shlex::try_quote(&file.to_string_lossy())?
            ),
        };
        let file = tempfile::Builder::new().prefix("pipeline-").tempfile_in(home);
        let mut file = file.context("cannot create a file beside the workspace")?;
        file.write_all(format!("{opening}\n{SCRIPT}").as_bytes())?;
        program.variables.0.push(("BASH_ENV".into(), file.path().into()));
        Ok(Some(Self(file)))
    }

    /// The first stage that failed, and how. `stderr` is that of the whole command line.
    pub fn failed_stage(self, stderr: &str) -> Result<Option<String>> {
        let mut notes = Vec::new();
        self.0.as_file().take(LONGEST_NOTES).read_to_end(&mut notes)?;
        Ok(String::from_utf8_lossy(&notes).split("\0\0").find_map(|note| failure_in(note, stderr)))
    }
}

/// `note` has a pipeline's statuses and then the latest commands, newest first.
fn failure_in(note: &str, stderr: &str) -> Option<String> {
    let mut fields = note.split('\0');
    let statuses: Vec<i32> = fields.next()?.split(' ').map(str::parse).collect::<Result<_, _>>().ok()?;
    let mut stages: Vec<&str> = fields.take(statuses.len()).collect();
    // Bash does not name a stage that is a loop or a group. That is mostly the last, as in `… | while read`.
    stages.reverse();
    let lost_reader = ["Broken pipe", "broken pipe", "EPIPE"].iter().any(|words| stderr.contains(words));
    statuses[..statuses.len() - 1].iter().enumerate().find_map(|(at, &status)| {
        let stage = stages.get(at).copied().unwrap_or_default();
        // Python and Node.js end with a status of their own when `head` stops reading.
        let was_cut_off = status == BROKEN_PIPE
            || (lost_reader && stages.iter().skip(at + 1).any(|it| runs(it, &["head"])));
        let is_answer = matches!(status, 1 | 123) && runs(stage, &ANSWERING);
        let name = match stages.len() == statuses.len() {
            true => format!("`{}`", clip(stage, 200).replace('\n', " ")),
            false => format!("stage {}", at + 1),
        };
        (status != 0 && !was_cut_off && !is_answer)
            .then(|| format!("{name} exited with status {status} inside a pipeline"))
    })
}

/// Whether a simple command runs one of `programs`, perhaps through `git` or `xargs`.
fn runs(command: &str, programs: &[&str]) -> bool {
    let is_prefix = |word: &&str| {
        word.contains('=') || word.starts_with('-') || ["git", "xargs", "env", "command"].contains(word)
    };
    let program = command.split_whitespace().find(|word| !is_prefix(word));
    program.and_then(|path| path.rsplit('/').next()).is_some_and(|name| programs.contains(&name))
}
