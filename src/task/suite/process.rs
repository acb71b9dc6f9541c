//! One run of a suite's command: the files and variables that it gets, and the report that it leaves.

use std::path::Path;

use anyhow::Result;
use regex::Regex;

use super::costs::{Costs, book_void_try};
use crate::budget::Halt;
use crate::env::{Attempt, Variables};
use crate::grader::CaseData;
use crate::process::{Ending, Finished, clip};
use crate::results::{CaseResult, CaseStatus, ResultFormat, SuiteReport};
use crate::store::SuiteRun;
use crate::task::TaskRun;
use crate::task::harness::Harness;
use crate::task::trace::TrialUsage;
use crate::workspace::{remove_all, write_scratch};

/// Linux allows 128 KiB in one variable.
const LONGEST_VARIABLE: usize = 100 << 10;

/// A suite's command, and how its results are read.
pub(super) struct Command {
    pub text: String,
    pub format: ResultFormat,
    pub scorer: Option<String>,
    pub outage: Option<Regex>,
}

/// Why a run of the command has given no results.
pub(super) enum NoReport {
    NotWritten,
    NoCases,
    /// What is wrong with them. It may quote any case.
    Unreadable(String),
}

/// A run of the command that no outage has voided as a whole.
pub(super) struct Ran {
    pub finished: Finished,
    pub usage: TrialUsage,
    pub report: Result<SuiteReport, NoReport>,
    /// How many cases it was asked for.
    asked: usize,
}

impl Ran {
    pub fn book(&self, run: &TaskRun) -> Result<Costs<'_>, Halt> {
        Costs::book(run, &self.usage, self.report.as_ref().ok())
    }

    pub fn figures(&self) -> SuiteRun {
        let cases = self.report.as_ref().map_or(self.asked, |report| report.ran().count());
        SuiteRun { seconds: self.finished.seconds, asked: self.asked, cases }
    }
}

impl Command {
    pub fn harness<'a, 'b>(&'a self, run: &'a TaskRun<'a, 'b>) -> Harness<'a, 'b> {
        Harness::new(run, &self.text)
    }

    /// Runs it for the cases with these ids, or for all if there are none.
    pub fn run(&self, run: &TaskRun, ids: &[&str]) -> Result<Ran, Halt> {
        let folder = run.workspace()?.home().join("suite");
        let mut report = Err(NoReport::NotWritten);
        let (finished, usage) = self.harness(run).run_case(&CaseData::default(), |program, watch| {
            let variables = self.prepare(&folder, ids)?;
            let finished = watch.run_scorer(program.variables(variables), &mut |_| {})?;
            run.log(None, &finished.log())?;
            report = self.read(&folder, &finished);
            let outage = match &report {
                Err(NoReport::Unreadable(why)) => self.outage_in(why),
                _ => None,
            };
            let attempt = outage.map_or_else(|| Attempt::of(finished), Attempt::Again);
            // There may be no further try, so this one is booked at once.
            if matches!(attempt, Attempt::Again(_)) {
                book_void_try(run, watch, report.as_ref().ok())?;
            }
            Ok(attempt)
        })?;
        remove_all(&folder)?;
        Ok(Ran { finished, usage, report, asked: ids.len() })
    }

    /// Makes `folder` anew with the list of cases, and returns the variables that name its files.
    fn prepare(&self, folder: &Path, ids: &[&str]) -> Result<Variables> {
        remove_all(folder)?;
        let cases = folder.join("cases.txt");
        write_scratch(&cases, ids.iter().flat_map(|id| [id, "\n"]).collect::<String>())?;
        let results = folder.join(self.format.file_name());
        let variables = Variables::default().suite(&results, &cases);
        Ok(match self.format {
            ResultFormat::Inspect => variables
                .with("INSPECT_LOG_DIR", results)
                .and(self.inspect_samples(ids).into_iter().collect()),
            // Its cache would answer every repeat alike, and its database would keep the held-out cases.
            ResultFormat::Promptfoo => variables
                .with("PROMPTFOO_CACHE_ENABLED", "false")
                .with("PROMPTFOO_CONFIG_DIR", folder.join("promptfoo")),
            ResultFormat::Jsonl | ResultFormat::Junit | ResultFormat::GoTest => variables,
        })
    }

    /// The variable by which Inspect runs only these samples. It refuses that beside another choice of samples, and
    /// reads the ids as globs between commas.
    fn inspect_samples(&self, ids: &[&str]) -> Option<(&'static str, String)> {
        let is_plain = |id: &&str| !id.contains([',', '*', '?', '[', ':']);
        let is_chosen = ["limit", "shuffle", "sample-id", "sample_id"]
            .iter()
            .any(|word| self.text.to_lowercase().contains(word));
        let list = ids.join(",");
        let fits = (1..LONGEST_VARIABLE).contains(&list.len()) && ids.iter().all(is_plain);
        (fits && !is_chosen && self.text.contains("inspect eval "))
            .then_some(("INSPECT_EVAL_SAMPLE_ID", list))
    }

    fn read(&self, folder: &Path, finished: &Finished) -> Result<SuiteReport, NoReport> {
        let path = folder.join(self.format.file_name());
        let read = self.format.read(&path, self.scorer.as_deref(), finished.ending == Ending::TimedOut);
        let report = read.map_err(NoReport::Unreadable)?.ok_or(NoReport::NotWritten)?;
        if report.cases.is_empty() && report.load_errors.is_empty() {
            Err(NoReport::NoCases)
        } else {
            Ok(report)
        }
    }

    /// The line of `text` that tells of an outage.
    fn outage_in(&self, text: &str) -> Option<String> {
        let line = text.lines().find(|line| self.outage.as_ref().is_some_and(|it| it.is_match(line)))?;
        Some(clip(line, 400).into_owned())
    }

    /// Why a case must be run again, if its result is not the candidate's doing.
    pub fn outage_of(&self, result: &CaseResult) -> Option<String> {
        // Later lines may quote an answer or a test's source.
        let first = result.feedback.trim_start().lines().next().unwrap_or_default();
        match result.status {
            CaseStatus::Failed | CaseStatus::Crashed | CaseStatus::Ungraded => self.outage_in(first),
            CaseStatus::Passed | CaseStatus::Skipped => None,
        }
    }

    /// Why there is no report, in words that quote nothing.
    pub fn summarize(&self, finished: &Finished, problem: &NoReport) -> String {
        let ending = finished.ending_text();
        match problem {
            NoReport::NotWritten if finished.succeeded() => format!(
                "the suite wrote no results to $METAHARNESS_RESULTS; it should write them there, as with {}",
                self.format.example()
            ),
            NoReport::NotWritten => {
                format!("the suite {ending}, and wrote no results to $METAHARNESS_RESULTS")
            }
            NoReport::NoCases => format!("the suite {ending}, and its results hold no case"),
            NoReport::Unreadable(_) => {
                format!("the suite {ending}, and its results cannot be read as `{}`", self.format.name())
            }
        }
    }

    /// The same with all that is known.
    pub fn explain(&self, finished: &Finished, problem: &NoReport) -> String {
        let mut text = self.summarize(finished, problem);
        if let NoReport::Unreadable(why) = problem {
            text += &format!(": {}", clip(why, 2000));
        }
        if finished.ending == Ending::TimedOut {
            text += "\n`timeout_seconds` is the time for one run of the command, with all its cases.";
        }
        format!("{text}\n{}", clip(&finished.log(), 3000)).trim_end().to_owned()
    }
}
