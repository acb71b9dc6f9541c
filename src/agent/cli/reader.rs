//! Reads a CLI's output line by line, and decides at the end how the attempt went. A CLI may exit with 0 after a
//! failure, so the exit status is not enough.

use std::path::Path;

use super::{Cause, CliInfo, CommonOptions, Event, Failure, Report, Stream, Transcript, given};
use crate::agent::Status;
use crate::config::{Prices, resolve};
use crate::process::{Ending, parse_json_line};

/// How much of the end of standard error is searched for a cause.
const STDERR_TAIL: usize = 16 * 1024;

/// The state of one session's output.
pub struct Reader {
    cli: &'static CliInfo,
    stream: Box<dyn Stream>,
    transcript: Transcript,
    prices: Option<Prices>,
    /// The model that was asked for.
    model: Option<String>,
    /// Whether the config names the program, which may then be a script that prints no events.
    may_be_stand_in: bool,
}

impl Reader {
    pub(super) fn new(
        cli: &'static CliInfo,
        stream: Box<dyn Stream>,
        options: &CommonOptions,
        may_be_stand_in: bool,
    ) -> Reader {
        let model = given(&options.model).map(str::to_owned);
        Reader {
            cli,
            stream,
            transcript: Transcript::default(),
            prices: options.usd_per_million,
            model,
            may_be_stand_in,
        }
    }

    /// Reports paths relative to `workspace`. Some CLIs do not say where they are working.
    #[must_use]
    pub fn within(mut self, workspace: &Path) -> Reader {
        self.transcript.workspace = vec![workspace.to_owned(), resolve(workspace)];
        self
    }

    /// Takes one line of standard output, whatever it holds.
    pub fn line(&mut self, line: &[u8]) -> Vec<Event> {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        if line.is_empty() {
            return Vec::new();
        }
        let abridged = self.stream.abridge(line);
        let Some(value) = abridged.or_else(|| parse_json_line(line.as_bytes())) else {
            if !self.transcript.started {
                self.transcript.say(line);
            }
            let mut event = Event::text(line);
            event.stamp("stdout", &serde_json::Value::Null, 0);
            return vec![event];
        };
        let transcript = &mut self.transcript;
        let known = self.stream.read(transcript, &value);
        transcript.started |= known.is_some();
        let mut events = known.unwrap_or_else(|| vec![Event::default()]);
        for event in &mut events {
            event.stamp(value["type"].as_str().unwrap_or("unknown"), &value, line.len());
        }
        events
    }

    /// Whether there is nothing more to wait for: the final event came, or the CLI is retrying a bad key.
    pub fn finished(&self) -> bool {
        self.transcript.finished()
    }

    /// Notes that the CLI printed nothing for most of its time. If it was waiting for the model, the provider had stalled.
    pub fn fell_silent(&mut self) {
        if self.transcript.awaits_model && self.transcript.pending_failure.is_none() {
            self.transcript.retrying(Failure::new(Cause::Provider, "the model stopped answering"));
        }
    }

    /// Decides how the attempt went, and summarizes it.
    pub fn close(mut self, ending: Ending, stderr: &str) -> Report {
        let stderr = stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_TAIL))..].trim();
        self.stream.read_stderr(&mut self.transcript, stderr);
        let status = self.status(ending, stderr);
        let mut transcript = self.transcript;
        let has_tokens = transcript.usage.is_some_and(|usage| !usage.is_zero());
        let has_replied = transcript.answered() || has_tokens || transcript.verdict == Some(Ok(()));
        if transcript.answered() && !has_tokens {
            // No reply takes 0 tokens, so the server has not counted them.
            transcript.usage = None;
            transcript.cost_usd = transcript.cost_usd.filter(|cost| *cost > 0.0);
        }
        let refused = status.is_refusal();
        if refused && !transcript.answered() && ending != Ending::TimedOut {
            // Requests that were turned away are not billed.
            transcript.usage.get_or_insert_default();
        } else if transcript.started && transcript.usage.is_none() {
            transcript.warn("the CLI reported no token usage, so the cost of this attempt is unknown");
        } else if transcript.started && transcript.verdict.is_none() {
            transcript.warn("the CLI ended before its final report, so tokens and cost are lower bounds");
        }
        let cost_usd = match (self.prices, transcript.usage) {
            (Some(prices), Some(usage)) => Some(usage.cost(&prices)),
            (None, Some(usage)) if usage.is_zero() && self.cli.reports_cost => Some(0.0),
            _ => transcript.cost_usd,
        };
        Report {
            outlasted_by_background_work: transcript.has_background_work
                && status == Status::Done
                && ending == Ending::TimedOut,
            status,
            final_text: transcript.final_text,
            usage: transcript.usage,
            cost_usd: cost_usd.filter(|cost| cost.is_finite() && *cost >= 0.0),
            model: transcript.model.or(self.model),
            turns: transcript.turns,
            is_unanswered: !has_replied && (transcript.started || !self.may_be_stand_in),
            tool_calls: transcript.tool_calls,
            refused_tools: transcript.refused_tools,
            skills: transcript.started.then_some(transcript.skills),
            files_read: transcript.files_read,
            files_written: transcript.files_written,
            planned_before_edit: transcript.planned_before_edit,
            warnings: transcript.warnings,
        }
    }

    fn status(&self, ending: Ending, stderr: &str) -> Status {
        let transcript = &self.transcript;
        let failure = match (&transcript.verdict, &transcript.pending_failure, ending) {
            (Some(Err(failure)), _, Ending::Exited(code)) if failure.cause == Cause::Provider => {
                let status = self.stream.http_status_of_exit(code);
                status.map_or_else(
                    || failure.clone(),
                    |status| Failure::of_call(&failure.message, Some(status)),
                )
            }
            (Some(Err(failure)), ..) | (None, Some(failure), _) => failure.clone(),
            (Some(Ok(())), ..) => match &transcript.denial {
                Some(reason) if !transcript.acted => {
                    Failure::new(Cause::ToolsDenied, &format!("every edit and command was refused: {reason}"))
                }
                _ if transcript.tool_calls == 0 && transcript.final_text.trim().is_empty() => {
                    Failure::new(Cause::Provider, "the model gave an empty answer")
                }
                _ => return Status::Done,
            },
            (None, None, Ending::TimedOut) => {
                let stand_in = !transcript.started && self.may_be_stand_in;
                if transcript.answered() || stand_in {
                    return Status::TimedOut;
                }
                Failure::new(Cause::Provider, "the model did not answer before the timeout")
            }
            // A stand-in script need not print a final event.
            (None, None, Ending::Exited(0))
                if !transcript.started || self.stream.is_exit_status_reliable() =>
            {
                return Status::Done;
            }
            (None, None, ending) => self.crash(ending, stderr),
        };
        failure.into_status(self.cli, transcript.answered())
    }

    /// The failure of a process that ended without giving a reason on standard output.
    fn crash(&self, ending: Ending, stderr: &str) -> Failure {
        let name = self.cli.name;
        let how = match ending {
            Ending::Exited(0) => "ended without a result".to_owned(),
            Ending::Exited(code) => format!("exited with {code}"),
            Ending::Signalled(_) | Ending::Stopped | Ending::TimedOut => "was ended by a signal".to_owned(),
        };
        // Standard error is searched only if the model never answered. After that, it also holds old retries and the
        // output of tools.
        if !self.transcript.answered()
            && let Some(failure) = stderr.lines().find_map(|line| Failure::recognize(line, None))
        {
            return Failure::new(failure.cause, &format!("{name} {how}: {}", failure.message));
        }
        // The last line may still be an error of the provider. The failure is then not blamed on the attempt.
        let last_words = stderr.lines().next_back().and_then(|line| Failure::recognize(line, None));
        let cause = match ending {
            Ending::TRY_AGAIN => Cause::Provider,
            Ending::Exited(1..126) if last_words.is_some_and(|failure| failure.cause != Cause::Attempt) => {
                Cause::Request
            }
            Ending::Exited(126 | 127) => Cause::Install,
            Ending::Exited(status) => self.stream.cause_of_exit(status),
            _ => Cause::Attempt,
        };
        let separator = if stderr.is_empty() { "" } else { ": " };
        Failure::new(cause, &format!("{name} {how}{separator}{stderr}"))
    }
}
