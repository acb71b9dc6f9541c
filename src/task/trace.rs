//! What a harness does beside answering: its model calls, and the lines that it adds to its trace.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use tempfile::TempPath;

use super::tally::Tally;
use crate::budget::{ReportedCost, parse_report};
use crate::grader::{call_line, trace_line};
use crate::model::{Call, CallRecords, GatewayToken};
use crate::process::clip;
use crate::store::Metrics;

/// The most that is read of a harness's trace file for one trial.
const LONGEST_TRACE: u64 = 16 << 20;

/// A line that a harness added to its trace file.
pub(super) struct TraceLine {
    /// Where in the file it began.
    offset: u64,
    length: u64,
    pub fields: Map<String, Value>,
    pub cost: Option<ReportedCost>,
}

/// The file behind `METAHARNESS_TRACE_FILE`. We keep it open, so nothing else can be put in its place.
pub(super) struct TraceFile {
    path: TempPath,
    pub file: Arc<File>,
    offset: u64,
    pending: Vec<u8>,
}

impl TraceFile {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::Builder::new().prefix("trace-").suffix(".jsonl").tempfile_in(folder);
        let (file, path) = file.context("cannot create a trace file beside the workspace")?.into_parts();
        Ok(Self { path, file: Arc::new(file), offset: 0, pending: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the next read begin at the start.
    pub fn rewind(&mut self) -> Result<()> {
        self.offset = 0;
        self.pending.clear();
        Ok((&*self.file).rewind()?)
    }

    /// The lines added since the last call. With `to_end`, also one that has no line end.
    pub fn read(&mut self, to_end: bool) -> Result<Vec<TraceLine>> {
        (&*self.file).take(LONGEST_TRACE).read_to_end(&mut self.pending)?;
        let whole = match to_end || self.pending.len() as u64 > LONGEST_TRACE {
            true => self.pending.len(),
            false => memchr::memrchr(b'\n', &self.pending).map_or(0, |at| at + 1),
        };
        let mut lines = Vec::new();
        for line in self.pending[..whole].split_inclusive(|&byte| byte == b'\n') {
            let as_text =
                || Map::from_iter([("text".into(), clip(String::from_utf8_lossy(line).trim(), 4000).into())]);
            if !line.trim_ascii().is_empty() {
                let fields = parse_report(line);
                lines.push(TraceLine {
                    offset: self.offset,
                    length: line.len() as u64,
                    cost: fields.as_ref().map_or_else(|| ReportedCost::in_text(line, true), ReportedCost::of),
                    fields: fields.unwrap_or_else(as_text),
                });
            }
            self.offset += line.len() as u64;
        }
        self.pending.drain(..whole);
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
