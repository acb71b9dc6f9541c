//! Sorts the model calls, trace lines and costs of one `jsonl` process by case.

use std::collections::HashMap;

use crate::budget::{Halt, ReportedCost};
use crate::env::Notice;
use crate::grader::trace_line;
use crate::input::{Object, as_text};
use crate::model::GatewayToken;
use crate::task::TaskRun;
use crate::task::tally::{Source, Tally};
use crate::task::trace::{TraceFile, TraceLine, TrialUsage};

/// What the cases without a trial have used so far, by id. It outlives a process that dies.
pub(super) type Usages<'a> = HashMap<&'a str, TrialUsage>;

/// What names no case (a call with the process's own key, a line without an `id`) goes to the next case that ends.
pub(super) struct Meter<'a, 'b> {
    run: &'a TaskRun<'a, 'b>,
    trace: TraceFile,
    process_token: Option<GatewayToken>,
    case_tokens: HashMap<&'a str, GatewayToken>,
    /// It has every case that the process was asked and that has not ended.
    open: Usages<'a>,
    ended: HashMap<&'a str, Tally>,
    unnamed: TrialUsage,
    /// The costs in lines of the standard output that are about no open case, such as a final total.
    stray: Tally,
    has_called_gateway: bool,
}

impl<'a, 'b> Meter<'a, 'b> {
    pub fn new(
        run: &'a TaskRun<'a, 'b>,
        trace: TraceFile,
        process_token: Option<GatewayToken>,
        case_tokens: HashMap<&'a str, GatewayToken>,
        open: Usages<'a>,
    ) -> Self {
        Self {
            run,
            trace,
            process_token,
            case_tokens,
            open,
            ended: HashMap::new(),
            unnamed: TrialUsage::default(),
            stray: Tally::default(),
            has_called_gateway: false,
        }
    }

    /// Sorts the trace's new lines, and books their costs. It fails if they pass the cap while cases are to come.
    pub fn read_trace(&mut self, to_end: bool) -> Result<(), Halt> {
        if self.trace.was_overwritten() {
            self.stray.note_unknown(self.run);
            self.run.context.notify(Notice::Warning(format!(
                "{} writes over its trace file, so lines and the costs in them may be lost; append to the file",
                self.run.describe()
            )));
        }
        // A line that halts the batch must not hide the costs in those after it.
        let mut result = Ok(());
        for line in self.trace.read(to_end)? {
            result = result.and(self.sort(line));
        }
        result
    }

    fn sort(&mut self, line: TraceLine) -> Result<(), Halt> {
        let run = self.run;
        let id = line.fields.get("id").map(|id| as_text(id).into_owned());
        let cost = line.cost.clone();
        let needed_usd = (self.open.len() > 1).then_some(0.0);
        let tally = if let Some(tally) = id.as_deref().and_then(|id| self.ended.get_mut(id)) {
            if line.fields.contains_key("metrics") {
                run.context.notify(Notice::Warning(format!(
                    "{} traces `metrics` after the case's answer, too late for its trial; write the trace line first",
                    run.describe()
                )));
            }
            run.append(id.as_deref(), "trace.jsonl", &trace_line("harness", line.fields.into()))?;
            tally
        } else {
            let usage = id.as_deref().and_then(|id| self.open.get_mut(id)).unwrap_or(&mut self.unnamed);
            usage.add_line(line);
            &mut usage.tally
        };
        let Some(cost) = cost else { return Ok(()) };
        tally.add(run, Source::Trace, &cost)?;
        tally.book(run, needed_usd)
    }

    /// Takes note of the cost in a line of the standard output, which `is_answer` or not.
    pub fn add_cost(&mut self, line: &Object, is_answer: bool) -> Result<(), Halt> {
        let Some(cost) = ReportedCost::of(line) else { return Ok(()) };
        match line.get("id").and_then(|id| self.open.get_mut(as_text(id).as_ref())) {
            Some(usage) if is_answer => usage.tally.add(self.run, Source::Result, &cost),
            Some(usage) => {
                usage.tally.add(self.run, Source::Output, &cost)?;
                usage.tally.book(self.run, Some(0.0))
            }
            None if cost.is_doubtful() => Ok(()),
            None => self.stray.add(self.run, Source::Output, &cost),
        }
    }

    /// Takes note of the cost in a line of the standard output that is no JSON object.
    pub fn add_text(&mut self, line: &[u8]) -> Result<(), Halt> {
        ReportedCost::in_text(line, false)
            .map_or(Ok(()), |cost| self.stray.add(self.run, Source::Output, &cost))
    }

    /// Ends a case, and returns what it has used. `is_last` says that the process has no case to go on with.
    pub fn close(&mut self, id: &'a str, is_last: bool) -> Result<TrialUsage, Halt> {
        let mut usage = self.open.remove(id).unwrap_or_default();
        usage.take_over(&mut self.unnamed);
        usage.close(self.case_tokens.remove(id))?;
        usage.close(self.process_token.take_if(|_| is_last))?;
        usage.records.add(self.process_token.as_ref().map(GatewayToken::take_calls).unwrap_or_default());
        self.has_called_gateway |= !usage.records.calls.is_empty();
        usage.doubt_steps(self.run);
        usage.tally.close(self.run)?;
        self.ended.insert(id, usage.tally.paid_up());
        Ok(usage)
    }

    /// What the cases that have ended have cost.
    fn booked(&self) -> f64 {
        self.ended.values().map(Tally::booked).sum()
    }

    /// Whether the process may spend money that the gateway does not see, to judge by the cases that have ended.
    pub fn may_pay_itself(&self) -> bool {
        self.run.context.models.frozen.is_none() || (!self.has_called_gateway && self.booked() > 0.0)
    }

    /// Books what the process has reported beyond the costs of its cases, all of which have ended.
    pub fn finish(mut self) -> Result<(), Halt> {
        self.unnamed.tally.doubt_two_accounts(self.run);
        self.unnamed.tally.close(self.run)?;
        self.stray.credit(self.booked());
        self.stray.close(self.run)?;
        self.stray.book(self.run, None)
    }
}
