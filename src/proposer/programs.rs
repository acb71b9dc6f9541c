//! One attempt by a proposer that is a program: an agent CLI, or the user's command.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::agent::{Cli, Status, TokenUsage};
use crate::config::AgentOptions;
use crate::eval::run_agent;
use crate::input::as_text;
use crate::process::{Ending, Finished, Job, Pace, clip, last_json_line, parse_json_line};
use crate::store::{CandidateDir, ProposalRecord, append_text, read_json};
use crate::workspace::Checkout;

/// The largest `events.json` that `result.json` repeats.
const LARGEST_REPEATED: u64 = 1 << 20;

/// What a program is given.
pub(super) struct Call<'a> {
    pub prompt: &'a str,
    pub timeout: Duration,
    pub max_usd: Option<f64>,
    pub folder: &'a CandidateDir,
    /// Adds the walls and the variables.
    pub prepare: &'a dyn Fn(Job, &Checkout) -> Job,
}

/// How an attempt went. The record lacks what only the snapshot can tell.
pub(super) struct Tried {
    pub status: Status,
    pub timed_out: bool,
    pub record: ProposalRecord,
}

fn usage_map(usage: Option<TokenUsage>) -> std::collections::BTreeMap<String, u64> {
    let pairs = |usage: TokenUsage| {
        [
            ("input_tokens", usage.input_tokens),
            ("cached_input_tokens", usage.cached_input_tokens),
            ("output_tokens", usage.output_tokens),
        ]
    };
    usage.into_iter().flat_map(pairs).map(|(name, count)| (name.to_owned(), count)).collect()
}

/// The first line of a program's last words.
fn headline(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    clip(line, 400).replace('\n', " ")
}

impl Call<'_> {
    fn finish(
        &self,
        status: Status,
        finished: &Finished,
        mut record: ProposalRecord,
        details: Value,
    ) -> Result<Tried> {
        append_text(&self.folder.proposal("stderr.txt"), &finished.stderr)?;
        let timed_out = finished.ending == Ending::TimedOut;
        let returncode = match finished.ending {
            Ending::Exited(code) => code,
            Ending::Signalled(signal) => -signal,
            Ending::TimedOut => 124,
            Ending::Stopped => 0,
        };
        let common = json!({"returncode": returncode, "timeout_seconds": self.timeout.as_secs_f64(), "timed_out": timed_out});
        record.metadata =
            [details, common].iter().filter_map(Value::as_object).flat_map(Map::clone).collect();
        (record.raw_stderr_path, record.seconds) = (Some("stderr.txt".into()), finished.seconds);
        Ok(Tried { status, timed_out, record })
    }

    pub fn command(&self, command: &str, slot: &mut Checkout) -> Result<Tried> {
        let job = (self.prepare)(Job::shell(command, &slot.path_to_use(), self.timeout), slot);
        let is_result = |line: &[u8]| {
            parse_json_line::<Map<String, Value>>(line)
                .is_some_and(|line| line.contains_key("summary") && !line.contains_key("type"))
        };
        let finished = job
            .stdin(self.prompt)
            .run_with(&mut |line: &[u8]| if is_result(line) { Pace::Done } else { Pace::Same })?;
        append_text(&self.folder.proposal("stdout.txt"), &finished.stdout)?;
        let line = last_json_line(&finished.stdout).map(Value::Object);
        let last_words = finished.stdout.trim_end().rsplit('\n').next().unwrap_or_default();
        let summary = headline(&line.as_ref().map_or(last_words.into(), |line| as_text(&line["summary"])));
        let line = line.unwrap_or_default();
        let count = |key: &str| line[key].as_u64();
        let usage = count("input_tokens").or(count("output_tokens")).map(|_| TokenUsage {
            input_tokens: count("input_tokens").unwrap_or(0),
            cached_input_tokens: count("cached_input_tokens").unwrap_or(0),
            output_tokens: count("output_tokens").unwrap_or(0),
        });
        let status = Status::of_command(&finished);
        let record = ProposalRecord {
            summary,
            final_text: clip(&finished.stdout, 16 << 10).into_owned(),
            raw_stdout_path: Some("stdout.txt".into()),
            token_usage: usage_map(usage),
            cost_usd: line["cost_usd"].as_f64().filter(|usd| *usd >= 0.0),
            warnings: (finished.ending == Ending::Stopped)
                .then(|| "the proposer was ended 5 s after its `summary` line; print that line last".into())
                .into_iter()
                .collect(),
            ..ProposalRecord::default()
        };
        self.finish(status, &finished, record, json!({"command": command}))
    }

    pub fn agent(&self, cli: Cli, options: &AgentOptions, slot: &mut Checkout) -> Result<Tried> {
        let workspace = slot.path_to_use();
        let launch = cli.launch(options, &workspace, &slot.scratch()?, self.prompt, self.max_usd)?;
        let argv: Vec<String> = launch.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let job = (self.prepare)(launch.into_job(&workspace, self.timeout), slot);
        let (stream, events) = (self.folder.proposal("stdout.jsonl"), self.folder.proposal("events.json"));
        let (report, finished) =
            run_agent(job, cli.reader().within(&workspace), options, &stream, Some(&events))?;
        append_text(&self.folder.proposal("last_message.txt"), &report.final_text)?;
        let counts = |files: &std::collections::BTreeMap<String, u32>, key: &str| {
            files.iter().map(|(path, n)| (path.clone(), json!({key: n}))).collect()
        };
        let record = ProposalRecord {
            summary: headline(&report.final_text),
            raw_stdout_path: Some("stdout.jsonl".into()),
            token_usage: usage_map(report.usage),
            cost_usd: report.cost_usd,
            files_read: counts(&report.files_read, "reads"),
            files_written: counts(&report.files_written, "writes"),
            tool_call_count: report.tool_calls,
            final_text: report.final_text,
            warnings: report.warnings,
            events: match events.metadata() {
                Ok(stat) if stat.len() <= LARGEST_REPEATED => read_json(&events).unwrap_or_default(),
                _ => Vec::new(),
            },
            ..ProposalRecord::default()
        };
        let details = json!({
            "command": argv, "model": report.model.or(options.model.clone()), "turns": report.turns,
            "use_oss": options.use_oss, "local_provider": options.local_provider,
            "output_format": options.output_format, "sandbox": options.sandbox, "approval_mode": options.approval_mode,
        });
        self.finish(report.status, &finished, record, details)
    }
}
