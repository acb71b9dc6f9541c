//! Runs a candidate on the cases of a batch: meters each trial, saves it as it ends, and tries again where that may help.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use super::folder::TaskFolder;
use super::job::{End, HarborJob, JobEnd, Progress, Request};
use super::options::Options;
use super::outcome::{Outcome, Retry};
use crate::agent::SKILL_FILE;
use crate::budget::{Halt, Loss, outage_of};
use crate::config::Api;
use crate::env::{Notice, Variables};
use crate::grader::CaseData;
use crate::model::{GatewayToken, own_api};
use crate::process::Ending;
use crate::store::{Metrics, TrialStatus};
use crate::task::artifacts::{add_totals, cost_in};
use crate::task::harness::Harness;
use crate::task::trace::TrialUsage;
use crate::task::{Scored, TaskRun};

/// The tries of a case whose failure may well last, and of a Harbor that dies with no trial to show.
const FEW_TRIES: u32 = 3;

/// A case that has no trial yet.
#[derive(Clone, Copy)]
pub(super) struct Pending<'a> {
    pub position: usize,
    pub case: &'a CaseData,
    pub folder: &'a TaskFolder,
    /// How many of its tries have given no score.
    pub failures: u32,
    /// Whether it was at work when some agent blocked Harbor, and so must run by itself.
    pub may_block: bool,
}

/// The arguments that give Harbor the model, and the candidate's instructions and skills. A candidate may have none.
fn agent_arguments(options: &Options, run: &TaskRun, checkout: &Path) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec!["--agent".into(), options.agent().into()];
    let frozen = run.context.models.frozen.as_ref().map(|gateway| {
        let provider = if own_api(gateway.model()) == Api::Messages { "anthropic" } else { "openai" };
        format!("{provider}/{}", gateway.model().name)
    });
    if let Some(model) = options.model.clone().or(frozen) {
        words.extend(["--model".into(), model.into()]);
    }
    if let Some(file) =
        options.instructions.iter().map(|file| checkout.join(file)).find(|file| file.is_file())
    {
        words.extend(["--extra-instruction-path".into(), file.into()]);
    }
    if let Some(root) = options.skills.as_ref().map(|folder| checkout.join(folder)) {
        let found =
            WalkDir::new(root).sort_by_file_name().into_iter().flatten().map(|entry| entry.into_path());
        let skills = found.filter(|folder| folder.join(SKILL_FILE).is_file());
        words.extend(skills.flat_map(|folder| ["--skill".into(), folder.into()]));
    }
    words.extend(options.agent_args.iter().flatten().map(OsString::from));
    words
}

/// One Harbor process at work on the pending cases.
struct Attempt<'a, 'b> {
    run: &'a TaskRun<'a, 'b>,
    job: &'a HarborJob<'a>,
    pending: &'a [Pending<'a>],
    /// For each pending case, while it runs.
    tokens: Vec<Option<GatewayToken>>,
    /// The key in Harbor's own environment. Its calls go to the next case that ends.
    process_token: Option<GatewayToken>,
    /// The index of each case that is to run again with its `failures`, and the cause of the last one.
    again: BTreeMap<usize, u32>,
    cause: Option<String>,
    /// An outage of the frozen model or of the engine, which no case is given up for.
    outage: Option<String>,
    halt: Option<Halt>,
}

impl<'a, 'b> Attempt<'a, 'b> {
    fn harness(&self) -> Harness<'a, 'b> {
        Harness::new(self.run, "harbor")
    }

    fn on_end(&mut self, index: usize, end: End) -> ControlFlow<()> {
        let folder = if let End::Written(folder) = &end { Some(folder.as_path()) } else { None };
        let taken = self.take(index, Outcome::of(&end, self.job.options.reward.as_deref()), folder);
        self.halt = self.halt.take().or(taken.err());
        if self.halt.is_some() || self.outage.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// The calls that the gateway has seen of a case that has ended.
    fn close(&mut self, index: usize) -> Result<TrialUsage> {
        let mut usage = TrialUsage::default();
        usage.close(self.tokens[index].take())?;
        let unnamed = self.process_token.as_ref().map(GatewayToken::take_calls).unwrap_or_default();
        if !unnamed.calls.is_empty() && self.job.concurrency != Some(1) && self.pending.len() > 1 {
            self.run.context.notify(Notice::Warning(format!(
                "the agent of {} calls the model with the key in `os.environ`, so a call may be booked to the wrong \
                 case; take the key from `self.extra_env`",
                self.run.describe()
            )));
        }
        usage.records.add(unnamed);
        Ok(usage)
    }

    /// Saves the trial of a case that has ended, or notes it for another try. `folder` holds Harbor's files.
    fn take(&mut self, index: usize, mut outcome: Outcome, folder: Option<&Path>) -> Result<(), Halt> {
        let run = self.run;
        let pending = self.pending[index];
        let usage = self.close(index)?;
        let is_metered = !usage.records.calls.is_empty();
        let whole_usd = outcome.usage.get("cost_usd").copied().or_else(|| cost_in(folder?));
        let own_usd = whole_usd.or(outcome.partial_usd);
        let has_used_model = own_usd > Some(0.0) || outcome.usage.get("tokens") > Some(&0.0);
        if outcome.has_worked && !is_metered && !has_used_model {
            self.doubt_silent_agent(&mut outcome);
        }

        let outage = self.outage_behind(&outcome, &usage, pending)?;
        let attempts = run.context.project.config.retry.attempts;
        let is_retried = match outcome.score {
            Ok(_) | Err(Retry::No) => false,
            Err(Retry::Briefly) => pending.failures + 1 < attempts.min(FEW_TRIES),
            Err(Retry::AsAnOutage) => pending.failures + 1 < attempts,
        };
        let void = outage.clone().or(is_retried.then(|| outcome.cause.clone()));
        let is_void = self.harness().save_trace(pending.case, &usage, void)?.is_some();
        let was_turned_away = ["AgentAuthenticationError", "ModelNotFoundError"].contains(&&*outcome.cause);
        let may_have_paid = has_used_model || (self.job.options.has_stock_agent() && !was_turned_away);
        if outcome.has_worked && !is_metered && whole_usd.is_none() && may_have_paid {
            run.report(Loss::Unreadable)?;
        }
        if is_void {
            run.log(pending.case.id.as_deref(), &format!("A try was not scored. {}\n", outcome.feedback))?;
            self.again.insert(index, pending.failures + u32::from(outage.is_none()));
            self.cause = Some(outcome.cause);
            self.outage = self.outage.take().or(outage);
            return match own_usd.filter(|usd| *usd > 0.0 && !is_metered) {
                Some(usd) => run.report(Loss::Repeated { task: run.task.id.clone(), usd }),
                None => Ok(()),
            };
        }

        let stated = self.job.options.ungraded_score.filter(|_| outcome.is_tasks_fault);
        let mut trial =
            run.trial(pending.case, outcome.status, outcome.score.ok().or(stated), &outcome.feedback);
        trial.seconds = outcome.seconds;
        trial.metrics = outcome.metrics;
        let prepaid_usd = self.harness().add_metrics(&mut trial, Metrics::new(), &usage);
        add_totals(run, &mut trial.metrics, &outcome.usage);
        if let Some(folder) = folder {
            run.keep_artifacts(&mut trial, folder)?;
        }
        trial.metrics.extend(own_usd.filter(|_| !is_metered).map(|usd| ("cost_usd".to_owned(), usd)));
        run.save(vec![Scored { position: pending.position, trial, prepaid_usd }])
    }

    /// An agent inside a container cannot reach the gateway unless it is on this machine's network. Its failure is
    /// then not the candidate's.
    fn doubt_silent_agent(&self, outcome: &mut Outcome) {
        let options = self.job.options;
        let has_failed = outcome.status != TrialStatus::Passed;
        if self.run.context.models.frozen.is_some() && options.has_stock_agent() && has_failed {
            outcome.score = Err(Retry::No);
            outcome.is_tasks_fault = false;
            outcome.status = TrialStatus::Error;
            outcome.feedback = format!(
                "No call of `{}` reached the gateway, so the trial has no score. An agent that runs inside the container \
                 needs \"host_network\": true, or else its own key and no `model` in the config.\n{}",
                options.agent(),
                outcome.feedback
            );
        }
    }

    /// The outage of the frozen model or of the engine that explains an outcome, if one does.
    fn outage_behind(
        &self,
        outcome: &Outcome,
        usage: &TrialUsage,
        pending: Pending,
    ) -> Result<Option<String>, Halt> {
        if usage.records.fault.is_some() {
            // One that no retry mends is for `save_trace` to return.
            return Ok(outage_of(&usage.records).ok().flatten());
        }
        let turned_away = usage.records.calls.iter().filter(|call| call.retries > 0);
        let delay: f64 = turned_away.map(|call| call.seconds).sum();
        if outcome.status == TrialStatus::Timeout && delay > self.job.agent_seconds(pending.folder) / 10.0 {
            return Ok(Some("the agent timed out after the model's server had turned calls away".into()));
        }
        if outcome.score.is_ok() {
            return Ok(None);
        }
        self.run.workspace()?.ensure_room()?;
        self.engine_outage()
    }

    fn engine_outage(&self) -> Result<Option<String>, Halt> {
        let problem = self.job.engine().map(|engine| engine.problem()).transpose()?.flatten();
        Ok(problem.map(|problem| problem.to_string()))
    }

    /// Deals with the cases that had not ended when Harbor did. `is_hopeless` says not to start it again.
    fn take_rest(&mut self, ended: &JobEnd, is_hopeless: bool) -> Result<(), Halt> {
        let open: Vec<usize> =
            (0..self.pending.len()).filter(|&index| ended.progress[index] != Progress::Ended).collect();
        let has_worked =
            |index: usize| matches!(ended.progress[index], Progress::AtWork(_) | Progress::Verifying);
        if self.run.context.models.frozen.is_none() && open.iter().any(|&index| has_worked(index)) {
            let is_surely_paid = self.job.options.has_stock_agent();
            self.run.report(Loss::CutOff { task: self.run.task.id.clone(), is_surely_paid })?;
        }
        let was_ended_by_us = ended.finished.ending == Ending::Stopped && !ended.has_hung;
        if !open.is_empty() && !was_ended_by_us && self.outage.is_none() {
            self.outage = self.engine_outage()?;
        }
        let is_blameless = was_ended_by_us || self.outage.is_some() || self.halt.is_some();
        let gives_up = is_hopeless || !ended.was_ready;
        for index in open {
            if is_blameless || (ended.progress[index] == Progress::Waiting && !gives_up) {
                let usage = self.close(index)?;
                self.harness().save_trace(
                    self.pending[index].case,
                    &usage,
                    Some("Harbor has ended".into()),
                )?;
                self.again.insert(index, self.pending[index].failures);
            } else {
                let retry = if gives_up { Retry::No } else { Retry::Briefly };
                self.take(index, Outcome::unscored(retry, "Harbor ended too soon", ended.explain()), None)?;
            }
        }
        Ok(())
    }
}

/// Gives each of the `pending` cases a trial. `most_seconds` is the task's `timeout_seconds`, if the user gave it.
pub(super) fn run_batch(
    run: &TaskRun,
    options: &Options,
    most_seconds: Option<f64>,
    mut pending: Vec<Pending>,
) -> Result<(), Halt> {
    let workspace = run.workspace()?;
    let gateway = run.context.models.frozen.as_ref();
    let issue = || gateway.map(|gateway| gateway.issue_token(run.batch.account(&run.task.id), None));
    let variables_for = |token: &Option<GatewayToken>| match gateway.zip(token.as_ref()) {
        Some((gateway, token)) => Variables::default().gateway(gateway, token),
        None => Variables::default(),
    };
    // How many processes in a row have met an outage, and how many have died with no trial to show.
    let mut outages = 0;
    let mut fruitless = 0;
    while !pending.is_empty() {
        let is_serial = pending.iter().any(|it| it.may_block);
        let later: Vec<Pending> = pending.extract_if(.., |it| is_serial && !it.may_block).collect();
        workspace.check_out(run.batch.tree)?;
        let process_token = issue();
        let job = HarborJob {
            options,
            most_seconds,
            concurrency: if is_serial { Some(1) } else { options.concurrency },
            context: run.context,
            workspace,
            split: run.batch.split,
            arguments: agent_arguments(options, run, workspace.path()),
            variables: run.variables().and(variables_for(&process_token)),
        };
        let tokens: Vec<_> = pending.iter().map(|_| issue()).collect();
        let requests = pending.iter().zip(&tokens).map(|(it, token)| Request {
            folder: it.folder,
            agent: options.agent(),
            variables: variables_for(token),
        });
        let requests: Vec<Request> = requests.collect();
        let mut attempt = Attempt {
            run,
            job: &job,
            pending: &pending,
            tokens,
            process_token,
            again: BTreeMap::new(),
            cause: None,
            outage: None,
            halt: None,
        };
        let ended = job.run(&requests, &mut |index, end| attempt.on_end(index, end))?;
        run.log(None, &ended.finished.stderr)?;
        let has_ended_any = ended.progress.contains(&Progress::Ended);
        fruitless =
            if has_ended_any || outages > 0 || !ended.blockers.is_empty() { 0 } else { fruitless + 1 };
        let rest = attempt.take_rest(&ended, fruitless >= FEW_TRIES);
        let Attempt { again, cause, outage, halt, .. } = attempt;
        halt.map_or(rest, Err)?;

        let retries = run.context.retries();
        if let Some(problem) = outage {
            outages = if again.len() < pending.len() { 1 } else { outages + 1 };
            retries.back_off(&run.describe(), problem, outages)?;
        } else {
            outages = 0;
            if let Some((cause, failures)) = cause.zip(again.values().copied().max()) {
                retries.back_off(&format!("a case of {}", run.describe()), cause, failures)?;
            }
        }
        let next = |(index, failures): (usize, u32)| {
            let may_block = pending[index].may_block || ended.blockers.contains(&index);
            Pending { failures, may_block, ..pending[index] }
        };
        pending = again.into_iter().map(next).chain(later).collect();
    }
    Ok(())
}
