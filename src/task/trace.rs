//! What a harness does beside answering: its model calls, and the lines that it adds to its trace.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use tempfile::TempPath;

use super::TaskRun;
use super::tally::Tally;
use crate::budget::{ReportedCost, parse_report};
use crate::grader::{call_line, trace_line};
use crate::model::{Call, CallRecords, GatewayToken};
use crate::process::clip;
use crate::results::Trajectory;
use crate::store::Metrics;

/// The most that is read of a harness's trace file for one trial.
const LONGEST_TRACE: u64 = 16 << 20;
/// How much is read again to see whether a file has been written anew.
const COMPARED_BYTES: usize = 4096;
/// The name of a trajectory's cost, which a harness may also report by itself.
const TRAJECTORY_COST: &str = "final_metrics.total_cost_usd";

/// A line that a harness added to its trace file.
pub(super) struct TraceLine {
    /// Where in the file it began.
    offset: u64,
    length: u64,
    pub fields: Map<String, Value>,
    pub cost: Option<ReportedCost>,
    /// The trajectory that it ends, or the step of one that it is.
    pub trajectory: Option<Trajectory>,
}

impl TraceLine {
    /// Reads the line at `offset`, unless it is blank.
    fn read(line: &[u8], offset: u64) -> Option<Self> {
        let as_text =
            || Map::from_iter([("text".into(), clip(String::from_utf8_lossy(line).trim(), 4000).into())]);
        let fields = parse_report(line);
        (!line.trim_ascii().is_empty()).then(|| Self {
            offset,
            length: line.len() as u64,
            cost: fields.as_ref().map_or_else(|| ReportedCost::in_text(line, true), ReportedCost::of),
            trajectory: fields.as_ref().and_then(Trajectory::of_step),
            fields: fields.unwrap_or_else(as_text),
        })
    }

    /// The lines that stand for a trajectory of this `length` at `offset`: its steps, and then its totals.
    fn of_trajectory(trajectory: Trajectory, offset: u64, length: u64) -> Vec<Self> {
        let line = |mut fields: Map<String, Value>| {
            fields.extend(trajectory.session_id().map(|id| ("id".to_owned(), id.into())));
            Self { offset, length: 0, fields, cost: None, trajectory: None }
        };
        let mut lines: Vec<Self> = trajectory.lines().map(line).collect();
        let totals = Trajectory::totals(std::slice::from_ref(&trajectory));
        let cost = totals.get("cost_usd").map(|usd| ReportedCost::dollars(TRAJECTORY_COST, *usd));
        let last =
            line(Map::from_iter([("event".into(), "trajectory".into()), ("totals".into(), json!(totals))]));
        lines.push(Self { length, cost, trajectory: Some(trajectory), ..last });
        lines
    }
}

/// What stands at the start of some unread part of a trace file.
enum Start {
    Line,
    /// A trajectory of this many bytes.
    Trajectory(Trajectory, usize),
    /// A JSON document that is still being written.
    Unfinished,
}

impl Start {
    /// `line` is the first line of `rest`.
    fn of(line: &[u8], rest: &[u8]) -> Self {
        let text = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest);
        let may_be_trajectory =
            !line.trim_ascii_end().ends_with(b"}") || memchr::memmem::find(line, b"\"steps\"").is_some();
        if !text.starts_with(b"{") || !may_be_trajectory {
            return Self::Line;
        }
        let mut documents = serde_json::Deserializer::from_slice(text).into_iter();
        match documents.next() {
            Some(Ok(document)) => Trajectory::of(document, Path::new("")).map_or(Self::Line, |found| {
                Self::Trajectory(found, rest.len() - text.len() + documents.byte_offset())
            }),
            Some(Err(error)) if error.is_eof() => Self::Unfinished,
            _ => Self::Line,
        }
    }
}

/// The file behind `METAHARNESS_TRACE_FILE`. We keep it open, so nothing else can be put in its place.
pub(super) struct TraceFile {
    path: TempPath,
    pub file: Arc<File>,
    offset: u64,
    pending: Vec<u8>,
    /// The bytes just before `offset`.
    last: Vec<u8>,
}

impl TraceFile {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::Builder::new().prefix("trace-").suffix(".jsonl").tempfile_in(folder);
        let (file, path) = file.context("cannot create a trace file beside the workspace")?.into_parts();
        Ok(Self { path, file: Arc::new(file), offset: 0, pending: Vec::new(), last: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the next read begin at the start.
    pub fn rewind(&mut self) -> Result<()> {
        self.offset = 0;
        self.pending.clear();
        self.last.clear();
        Ok((&*self.file).rewind()?)
    }

    /// Whether the end of what has been read is no longer in the file.
    pub fn was_overwritten(&self) -> bool {
        let mut now = vec![0; self.last.len()];
        self.file.read_exact_at(&mut now, self.offset - self.last.len() as u64).is_err() || now != self.last
    }

    /// The lines added since the last call. With `to_end`, also one that has no line end.
    pub fn read(&mut self, to_end: bool) -> Result<Vec<TraceLine>> {
        (&*self.file).take(LONGEST_TRACE).read_to_end(&mut self.pending)?;
        let to_end = to_end || self.pending.len() as u64 > LONGEST_TRACE;
        let mut lines = Vec::new();
        let mut rest = &self.pending[..];
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', rest).map(|at| at + 1);
            let line = &rest[..end.unwrap_or(rest.len())];
            let length = match Start::of(line, rest) {
                Start::Trajectory(trajectory, length) => {
                    lines.extend(TraceLine::of_trajectory(trajectory, self.offset, length as u64));
                    length
                }
                Start::Unfinished if !to_end => break,
                _ if end.is_none() && !to_end => break,
                _ => {
                    lines.extend(TraceLine::read(line, self.offset));
                    line.len()
                }
            };
            self.offset += length as u64;
            rest = &rest[length..];
        }
        let taken = self.pending.len() - rest.len();
        if taken > 0 {
            self.last = self.pending[taken.saturating_sub(COMPARED_BYTES)..taken].to_vec();
        }
        self.pending.drain(..taken);
        Ok(lines)
    }
}

/// What one trial did, apart from its answer.
#[derive(Default)]
pub(super) struct TrialUsage {
    pub records: CallRecords,
    pub lines: Vec<TraceLine>,
    /// The length of those lines.
    bytes: u64,
    pub tally: Tally,
}

impl TrialUsage {
    /// Keeps a line, unless the trace is full. Its cost is for the caller to add.
    pub fn add_line(&mut self, line: TraceLine) {
        if self.bytes < LONGEST_TRACE {
            self.bytes += line.length;
            self.lines.push(line);
        }
    }

    /// Takes over the lines that named no case, with their cost.
    pub fn take_over(&mut self, unnamed: &mut Self) {
        unnamed.bytes = 0;
        unnamed.lines.drain(..).for_each(|line| self.add_line(line));
        self.lines.sort_by_key(|line| line.offset);
        self.tally.take_over(&mut unnamed.tally);
    }

    /// Closes `token`, if there is one, and takes the calls that were made with it.
    pub fn close(&mut self, token: Option<GatewayToken>) -> Result<()> {
        self.records.add(token.map(GatewayToken::close).transpose()?.unwrap_or_default());
        Ok(())
    }

    /// The calls and the harness's lines as JSON Lines, in the order in which they began.
    pub fn to_trace(&self) -> Result<String> {
        let mut lines = Vec::new();
        for call in &self.records.calls {
            lines.push((call.trace_length, call_line("gateway", call)?));
        }
        for line in &self.lines {
            lines.push((line.offset, trace_line("harness", line.fields.clone().into())));
        }
        lines.sort_by_key(|(offset, _)| *offset);
        Ok(lines.into_iter().map(|(_, line)| line).collect())
    }

    /// What the trajectories among its lines add up to, if there are any.
    pub fn trajectory_totals(&self) -> Metrics {
        let all: Vec<Trajectory> = self.lines.iter().filter_map(|line| line.trajectory.clone()).collect();
        if all.is_empty() { Metrics::new() } else { Trajectory::totals(&all) }
    }

    /// Notes that the cost is unknown if only some of the steps among its lines state one.
    pub fn doubt_steps(&mut self, run: &TaskRun) {
        let has_priced_step = self.lines.iter().any(|line| line.trajectory.is_some() && line.cost.is_some());
        if has_priced_step && !self.trajectory_totals().contains_key("cost_usd") {
            self.tally.note_unknown(run);
        }
    }

    /// The gateway's counts of calls and tokens.
    pub fn counts(&self) -> Metrics {
        let sum = |count: fn(&Call) -> u64| self.records.calls.iter().map(count).sum::<u64>() as f64;
        let figures = [
            ("model_calls", sum(|call| (!call.counts_tokens).into())),
            ("input_tokens", sum(|call| call.usage.input_tokens)),
            ("cached_input_tokens", sum(|call| call.usage.cached_input_tokens)),
            ("output_tokens", sum(|call| call.usage.output_tokens)),
            ("tokens", sum(|call| call.usage.input_tokens + call.usage.output_tokens)),
            ("estimated_calls", sum(|call| call.usage_estimated.into())),
        ];
        figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}
