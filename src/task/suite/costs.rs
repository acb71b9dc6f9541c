//! Books all that one run of a suite has cost, and divides it among the cases that it ran.

use std::collections::HashMap;

use crate::budget::{Halt, Loss, ReportedCost, SLACK};
use crate::env::Notice;
use crate::grader::trace_line;
use crate::input::as_text;
use crate::results::{CaseResult, SuiteReport};
use crate::store::{Metrics, metrics_of};
use crate::task::TaskRun;
use crate::task::tally::{Source, Tally};
use crate::task::trace::{TraceLine, TrialUsage};
use crate::task::watch::Watch;

/// What one run has used. All of its cost has been booked.
pub(super) struct Costs<'a> {
    /// The trace's lines, by the case that they name.
    lines: HashMap<String, Vec<&'a TraceLine>>,
    /// Whether the gateway has seen its calls, and so has the last word.
    is_metered: bool,
    /// The figures of the whole run that no case has stated as its own.
    shared: Metrics,
    cases: usize,
    /// Whether any case has a result. Those that have then share all of the cost.
    has_results: bool,
    /// The tokens of all cases, if each states its own.
    tokens: Option<f64>,
    pub total_usd: Option<f64>,
}

/// What a result and the case's trace lines say that it has cost.
fn stated_usd(run: &TaskRun, result: &CaseResult, lines: &[&TraceLine]) -> Result<Option<f64>, Halt> {
    let mut tally = Tally::default();
    // A case that was run several times has a cost for each, and so these add up as a trace's do.
    result.costs.iter().try_for_each(|cost| tally.add(run, Source::FinalTrace, cost))?;
    lines
        .iter()
        .filter_map(|line| line.cost.as_ref())
        .try_for_each(|cost| tally.add(run, Source::Trace, cost))?;
    tally.close(run)?;
    Ok(tally.usd())
}

/// Gives `watch` what the results of a try that does not count say that it has cost. The trace may state the same
/// money, so the watch books only the higher figure.
pub(super) fn book_void_try(
    run: &TaskRun,
    watch: &mut Watch,
    report: Option<&SuiteReport>,
) -> Result<(), Halt> {
    let mut usd = 0.0;
    for result in report.iter().flat_map(|report| report.cases.values()) {
        usd += stated_usd(run, result, &[])?.unwrap_or(0.0);
    }
    watch.add(Source::FinalTrace, (usd > 0.0).then(|| ReportedCost::dollars("results", usd)));
    Ok(())
}

impl<'a> Costs<'a> {
    pub fn book(run: &TaskRun, usage: &'a TrialUsage, report: Option<&SuiteReport>) -> Result<Self, Halt> {
        let mut lines = HashMap::<String, Vec<_>>::new();
        for line in &usage.lines {
            if let Some(id) = line.fields.get("id") {
                lines.entry(as_text(id).into_owned()).or_default().push(line);
            }
        }
        let results: Vec<_> = report.into_iter().flat_map(SuiteReport::ran).collect();
        let mut stated: Option<f64> = None;
        let mut has_unpriced_case = false;
        for (id, result) in &results {
            let own_lines = lines.get(*id).map_or(&[][..], Vec::as_slice);
            if let Some(usd) = stated_usd(run, result, own_lines)? {
                *stated.get_or_insert(0.0) += usd;
            }
            has_unpriced_case |= result.lacks_price() && own_lines.iter().all(|line| line.cost.is_none());
        }
        let gateway = run.context.models.frozen.as_ref();
        let is_metered = !usage.records.calls.is_empty();
        let measured = gateway.filter(|it| it.model().usd_per_million.is_some()).map(|_| usage.records.usd());
        let reported = stated.into_iter().chain(usage.tally.usd()).reduce(f64::max);
        let total_usd = if is_metered { measured } else { reported };

        let unbooked = total_usd.unwrap_or(0.0) - usage.records.usd() - usage.tally.booked();
        if unbooked > SLACK {
            run.report(Loss::Advance { task: run.task.id.clone(), usd: unbooked, needed_usd: None })?;
        }
        let tokens = results.iter().map(|(_, result)| result.metrics.get("tokens")).sum::<Option<f64>>();
        let mut shared = Metrics::new();
        if is_metered {
            shared = usage.counts();
            shared.extend(total_usd.map(|usd| ("cost_usd".to_owned(), usd)));
        } else if let Some(usd) = total_usd {
            shared.insert("cost_usd".into(), usd - stated.unwrap_or(0.0));
        } else if gateway.is_some() && tokens > Some(0.0) {
            // The calls went past the gateway, to a provider whose price nobody has stated.
            run.report(Loss::Unreadable)?;
        }
        // A step of unknown cost would count a whole second run against the cap, so this only warns.
        let is_all_stated = !is_metered && reported.zip(stated).is_some_and(|(all, own)| all - own <= SLACK);
        if is_all_stated && has_unpriced_case {
            run.context.notify(Notice::Warning(format!(
                "{} has a price for only some of its tokens, so `cost_usd`, the spending and --max-usd leave the \
                 others out; unless they are free, give a cost for every case and model",
                run.describe()
            )));
        }
        let tokens = tokens.filter(|tokens| *tokens > 0.0);
        let has_results = !results.is_empty();
        let cases = if has_results { results.len() } else { run.cases.len() };
        Ok(Self { lines, is_metered, shared, cases, has_results, tokens, total_usd })
    }

    /// The metrics of the case `id`, with its share of what the run has used: by its tokens, or else an equal one.
    pub fn metrics_of(&self, run: &TaskRun, id: &str, result: Option<&CaseResult>) -> Result<Metrics, Halt> {
        let lines = self.lines.get(id).map_or(&[][..], Vec::as_slice);
        let mut metrics: Metrics =
            lines.iter().filter_map(|line| line.fields.get("metrics")).flat_map(metrics_of).collect();
        metrics.extend(result.map(|result| result.metrics.clone()).unwrap_or_default());
        metrics.remove("cost_usd");
        let share = match self.tokens {
            Some(all) => result.and_then(|result| result.metrics.get("tokens")).map_or(0.0, |own| own / all),
            None if result.is_none() && self.has_results => 0.0,
            None => 1.0 / self.cases as f64,
        };
        metrics.extend(self.shared.iter().map(|(name, total)| (name.clone(), total * share)));
        if let Some(result) = result.filter(|_| !self.is_metered)
            && let Some(usd) = stated_usd(run, result, lines)?
        {
            *metrics.entry("cost_usd".into()).or_default() += usd;
        }
        Ok(metrics)
    }

    /// The trace lines that name the case `id`.
    pub fn trace_of(&self, id: &str) -> String {
        let lines = self.lines.get(id).into_iter().flatten();
        lines.map(|line| trace_line("harness", line.fields.clone().into())).collect()
    }
}
