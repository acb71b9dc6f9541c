//! What a harness does beside answering: its model calls, its own trace lines, and the metrics of both.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value};
use tempfile::TempPath;

use super::score_line::metrics_of;
use super::tasks::Work;
use super::{Attempt, OutOfMoney, Wallet};
use crate::config::{Case, Config, ModelConfig, Task};
use crate::model::{Bill, Call, Fault, Gateway, GatewayToken};
use crate::process::{Ending, Finished, Job, clip, locked, parse_json_line};
use crate::store::{Metrics, Trial, append_text};
use crate::workspace::Checkout;

/// The most that is read of a harness's trace file for one trial.
const LONGEST_TRACE: u64 = 16 << 20;

/// The gateways of a run.
pub struct Models {
    /// The model that harnesses call.
    pub frozen: Option<Gateway>,
    pub judge: Option<Gateway>,
}

impl Models {
    /// Starts a gateway for each model that the config names.
    pub fn start(config: &Config, wallet: &Arc<Wallet>) -> Result<Self> {
        let start = |model: &Option<ModelConfig>| {
            model.as_ref().map(|model| Gateway::start(model, config.retry, wallet.clone())).transpose()
        };
        Ok(Self { frozen: start(&config.model)?, judge: start(&config.judge)? })
    }
}

/// A line that a harness added to its trace file, and where in the file it began.
pub(super) struct Remark {
    offset: u64,
    pub fields: Map<String, Value>,
}

/// The file behind `METAHARNESS_TRACE_FILE`. We keep it open, so nothing else can be put in its place.
pub(super) struct TraceFile {
    path: TempPath,
    file: Arc<File>,
    offset: u64,
    pending: Vec<u8>,
}

impl TraceFile {
    pub fn new(slot: &Checkout) -> Result<Self> {
        let file = tempfile::Builder::new().prefix("trace-").suffix(".jsonl").tempfile_in(slot.home());
        let (file, path) = file.context("cannot create a trace file in the work slot")?.into_parts();
        Ok(Self { path, file: Arc::new(file), offset: 0, pending: Vec::new() })
    }

    /// The lines added since the last reading. With `to_end`, also one that has no line end.
    pub fn read(&mut self, to_end: bool) -> Result<Vec<Remark>> {
        (&*self.file).take(LONGEST_TRACE).read_to_end(&mut self.pending)?;
        let whole = match to_end || self.pending.len() as u64 > LONGEST_TRACE {
            true => self.pending.len(),
            false => memchr::memrchr(b'\n', &self.pending).map_or(0, |at| at + 1),
        };
        let mut remarks = Vec::new();
        for line in self.pending[..whole].split_inclusive(|&byte| byte == b'\n') {
            let as_text =
                || Map::from_iter([("text".into(), clip(String::from_utf8_lossy(line).trim(), 4000).into())]);
            if !line.trim_ascii().is_empty() {
                remarks.push(Remark {
                    offset: self.offset,
                    fields: parse_json_line(line).unwrap_or_else(as_text),
                });
            }
            self.offset += line.len() as u64;
        }
        self.pending.drain(..whole);
        Ok(remarks)
    }
}

/// What was seen of one trial.
#[derive(Default)]
pub(super) struct Reading {
    pub bill: Bill,
    pub remarks: Vec<Remark>,
}

impl Reading {
    /// Closes `pass`, if there is one, and takes its calls.
    pub fn close(&mut self, pass: Option<GatewayToken>) -> Result<()> {
        self.bill.add(pass.map(GatewayToken::close).transpose()?.unwrap_or_default());
        Ok(())
    }
}

/// The outage on a bill, if there was one. A fault that no retry mends is an error.
pub fn outage_of(bill: &Bill) -> Result<Option<String>> {
    match &bill.fault {
        None => Ok(None),
        Some(Fault::Outage(problem)) => Ok(Some(problem.clone())),
        Some(Fault::OutOfMoney) => Err(OutOfMoney.into()),
        Some(Fault::Fatal(problem)) => Err(anyhow!("{problem}")),
    }
}

/// The outage to blame for a timeout: time that went on waiting for the provider was not the harness's.
pub(super) fn delay_of(bill: &Bill, finished: &Finished, task: &Task) -> Option<String> {
    let delay: f64 = bill.calls.iter().filter(|call| call.retries > 0).map(|call| call.seconds).sum();
    // One brief 429 must not excuse a harness that never stops.
    (finished.ending == Ending::TimedOut && delay > task.timeout.as_secs_f64() / 10.0)
        .then(|| "the harness timed out after the model's server had turned calls away".into())
}

/// A line of a trace. `source` is ours to say, whatever the fields hold.
pub(super) fn trace_line(source: &str, fields: Value) -> String {
    let mut line = Map::from_iter([("source".to_owned(), source.into())]);
    if let Value::Object(fields) = fields {
        line.extend(fields.into_iter().filter(|(key, _)| key != "source"));
    }
    format!("{}\n", Value::Object(line))
}

/// A model call as a line of a trace.
pub(super) fn call_line(source: &str, call: &Call) -> Result<String> {
    let mut fields = Map::from_iter([("event".to_owned(), "model_call".into())]);
    if let Value::Object(call) = serde_json::to_value(call)? {
        fields.extend(call);
    }
    Ok(trace_line(source, fields.into()))
}

/// The gateway's figures for a trial.
fn figures(bill: &Bill) -> Metrics {
    let sum = |count: fn(&Call) -> u64| bill.calls.iter().map(count).sum::<u64>() as f64;
    let figures = [
        ("model_calls", sum(|_| 1)),
        ("input_tokens", sum(|call| call.usage.input_tokens)),
        ("cached_input_tokens", sum(|call| call.usage.cached_input_tokens)),
        ("output_tokens", sum(|call| call.usage.output_tokens)),
        ("tokens", sum(|call| call.usage.input_tokens + call.usage.output_tokens)),
        ("estimated_calls", sum(|call| call.usage_estimated.into())),
    ];
    figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

impl Work<'_> {
    /// A pass to the frozen model, if there is one.
    pub(super) fn pass(&self, task: &Task, trace: &TraceFile) -> Option<GatewayToken> {
        self.site.models.frozen.as_ref().map(|gateway| gateway.admit(&task.id, Some(trace.file.clone())))
    }

    /// Gives a harness its trace file and its way to the model.
    pub(super) fn wire(&self, job: Job, trace: &TraceFile, pass: Option<&GatewayToken>) -> Job {
        let job = job.env("METAHARNESS_TRACE_FILE", &trace.path);
        match self.site.models.frozen.as_ref().zip(pass) {
            Some((gateway, pass)) => gateway.connect(job, pass),
            None => job,
        }
    }

    /// Runs `command` for one case, by means of `run`, until the result is the candidate's own.
    pub(super) fn run_metered(
        &self,
        case: &Case,
        command: &str,
        slot: &mut Checkout,
        mut run: impl FnMut(Job) -> Result<Attempt<Finished>>,
    ) -> Result<(Finished, Reading)> {
        let mut last = Reading::default();
        let finished = self.run_case(case, slot, |slot| {
            let mut trace = TraceFile::new(slot)?;
            let pass = self.pass(&case.task, &trace);
            let attempt = run(self.wire(self.harness(&case.task, command, slot), &trace, pass.as_ref()))?;
            let mut reading = Reading { remarks: trace.read(true)?, ..Reading::default() };
            reading.close(pass)?;
            let outage = match &attempt {
                Attempt::Done(finished) => delay_of(&reading.bill, finished, &case.task),
                Attempt::Again(problem) => Some(problem.clone()),
            };
            let outage = self.save_trace(case, &reading, outage)?;
            last = reading;
            Ok(outage.map_or(attempt, Attempt::Again))
        })?;
        Ok((finished, last))
    }

    /// Saves calls and remarks in the order in which they began. Returns the outage that voids them, if any.
    pub(super) fn save_trace(
        &self,
        case: &Case,
        reading: &Reading,
        outage: Option<String>,
    ) -> Result<Option<String>> {
        let mut lines = Vec::new();
        for call in &reading.bill.calls {
            lines.push((call.trace_length, call_line("gateway", call)?));
        }
        let remarks = reading.remarks.iter();
        lines.extend(
            remarks.map(|remark| (remark.offset, trace_line("harness", remark.fields.clone().into()))),
        );
        lines.sort_by_key(|(offset, _)| *offset);
        let text: String = lines.into_iter().map(|(_, line)| line).collect();
        let outage = outage_of(&reading.bill).map(|own| own.or(outage));
        // A try that was not scored stays apart, so that a trace adds up to its trial's metrics.
        let ending = if matches!(outage, Ok(None)) { "trace.jsonl" } else { "unscored.jsonl" };
        self.add_to_trace(case, ending, &text)?;
        outage
    }

    /// Adds lines to the case's file with this ending, in the stage's logs.
    pub fn add_to_trace(&self, case: &Case, ending: &str, lines: &str) -> Result<()> {
        if lines.is_empty() { Ok(()) } else { append_text(&self.log_file(&case.name(), ending), lines) }
    }

    /// Adds to a graded trial what the harness `reported` and what was measured. The gateway has the last word.
    pub(super) fn with_metrics(&self, mut trial: Trial, reported: Metrics, reading: &Reading) -> Trial {
        let traced = reading.remarks.iter().filter_map(|remark| remark.fields.get("metrics"));
        let mut own: Metrics = traced.flat_map(metrics_of).chain(reported).collect();
        if let Some(gateway) = &self.site.models.frozen {
            own.remove("cost_usd");
            own.extend(gateway.model().usd_per_million.map(|_| ("cost_usd".to_owned(), reading.bill.usd())));
            trial.metrics.extend(figures(&reading.bill));
            self.add_prepaid(reading.bill.usd());
        }
        for (name, value) in own {
            // A grader's cost adds to the harness's; its other metrics win.
            let more = if name == "cost_usd" { value } else { 0.0 };
            trial.metrics.entry(name).and_modify(|graders| *graders += more).or_insert(value);
        }
        trial
    }

    /// Notes that this much of a coming trial's `cost_usd` has been paid call by call.
    pub fn add_prepaid(&self, usd: f64) {
        *locked(&self.prepaid) += usd;
    }

    /// What was noted since the last time.
    pub fn take_prepaid(&self) -> f64 {
        std::mem::take(&mut *locked(&self.prepaid))
    }
}
