//! One proposal, from a parent's tree to a stored snapshot with its diff.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::programs::{Call, Tried};
use super::{Backend, Briefing, Claims, experience, fake, revise};
use crate::agent::Status;
use crate::eval::{Actor, Attempt, Purchase, Reserved, Site, Ticket, Wallet};
use crate::process::Job;
use crate::stats::child_seed;
use crate::store::{
    CandidateId, Manifest, Origin, ProposalRecord, ProposalStatus, RunDir, write_bytes, write_json,
};
use crate::workspace::{Checkout, Purpose, STATE_DIR, Scope, TreeId};

/// A candidate to make.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub id: CandidateId,
    /// Diffs and the write scope go by the first.
    pub parents: Vec<CandidateId>,
    /// For a merge: the merged tree, with markers in the files of `conflicts`.
    pub merged: Option<TreeId>,
    pub conflicts: Vec<String>,
    /// Which of the run's proposer calls this is, from 1.
    pub number: usize,
    pub batch_size: usize,
    pub batch_position: usize,
}

impl Request {
    /// Whether it needs no proposer.
    pub fn is_free(&self) -> bool {
        self.merged.is_some() && self.conflicts.is_empty()
    }
}

/// Makes candidates for a run. It only reads the run's state, so several can be made at once.
pub struct Proposer<'a> {
    pub site: &'a Site<'a>,
    pub run: &'a RunDir,
    pub wallet: &'a Wallet,
    pub backend: &'a Backend,
    pub timeout: Duration,
    pub briefing: &'a Briefing,
    pub scope: &'a Scope,
}

impl Proposer<'_> {
    /// Makes and stores a candidate. A failed proposal is a result; an error means that none could succeed.
    pub fn propose(
        &self,
        request: &Request,
        history: &[Manifest],
        ticket: Option<Ticket>,
    ) -> Result<ProposalRecord> {
        let parent = history[request.parents[0].0].tree.context("the parent has no snapshot")?;
        let start = request.merged.unwrap_or(parent);
        if request.is_free() {
            let summary = format!("merged {} into {}", request.parents[1], request.parents[0]);
            let record = ProposalRecord {
                applied: true,
                summary,
                cost_usd: Some(0.0),
                origin: Origin::Merge,
                ..Default::default()
            };
            return self.store(request, record, parent, start, None);
        }
        let folder = self.run.candidate(request.id);
        let prompt = self.briefing.prompt(self.site.project, request, history)?;
        write_bytes(&folder.proposal("prompt.txt"), prompt.as_bytes())?;
        let mut slot = self.site.lease(Purpose::Proposer, start)?;
        let (mut ticket, mut earlier_usd, mut silent_timeouts) = (ticket, 0.0, 0);
        let record = self.site.with_retries(self.backend.name(), || {
            let ticket = ticket
                .take()
                .map_or_else(|| self.wallet.reserve(Purchase::Proposal, 1).map(Reserved::begin), Ok)?;
            slot.checkout(start)?;
            let state_dir = slot.path().join(STATE_DIR);
            self.briefing.write(&state_dir, &prompt, true)?;
            experience::refresh(
                &state_dir.join("experience"),
                self.run,
                history,
                request,
                self.site.project.config.direction,
            )?;
            let Tried { status, timed_out, mut record } =
                self.attempt(request, &prompt, ticket.allowance, &mut slot)?;
            let is_refusal = status.is_refusal();
            match record.cost_usd {
                // The gateway has booked it.
                _ if matches!(self.backend, Backend::Revise { .. }) => ticket.close(0, 0.0)?,
                Some(usd) => ticket.close(usize::from(usd > 0.0 || !is_refusal), usd)?,
                // Turned away before any work: nothing was billed, and nothing is learnt about the price.
                None if is_refusal && record.tool_call_count == 0 => ticket.close(0, 0.0)?,
                None => drop(ticket),
            }
            if status != Status::Done {
                slot.ensure_room()?;
            }
            silent_timeouts += u32::from(timed_out);
            (record.status, record.error) = match status {
                Status::Done => (ProposalStatus::Done, None),
                Status::Failed(why) => (ProposalStatus::Failed, Some(why)),
                Status::TimedOut => {
                    (ProposalStatus::Timeout, Some(format!("ran out of time after {:?}", self.timeout)))
                }
                // Each silent try takes the whole timeout, so it is not repeated as often as a quick refusal.
                Status::Transient(why) if silent_timeouts > 1 => {
                    (ProposalStatus::Timeout, Some(format!("ran out of time twice: {why}")))
                }
                Status::Transient(why) => {
                    earlier_usd += record.cost_usd.unwrap_or(0.0);
                    return Ok(Attempt::Again(why));
                }
                Status::Fatal { problem, remedy } => {
                    bail!(
                        "{}: {problem}\n{remedy}\nIts output is in {}.",
                        self.backend.name(),
                        folder.proposal("").display()
                    )
                }
            };
            record.applied = record.status == ProposalStatus::Done;
            record.cost_usd = record.cost_usd.map(|usd| usd + earlier_usd);
            Ok(Attempt::Done(record))
        })?;
        // Even a failed attempt's edits are stored: they were paid for.
        let snapshot = slot.snapshot()?;
        let record =
            ProposalRecord { warnings: [record.warnings.clone(), snapshot.warnings].concat(), ..record };
        self.store(request, record, parent, snapshot.tree, Some(&slot))
    }

    fn attempt(
        &self,
        request: &Request,
        prompt: &str,
        max_usd: Option<f64>,
        slot: &mut Checkout,
    ) -> Result<Tried> {
        let project = self.site.project;
        let prepare = |job: Job, slot: &Checkout| {
            self.site
                .prepare(job, Actor::Proposer, slot)
                .env("METAHARNESS_CANDIDATE_ID", request.id.to_string())
                .env("METAHARNESS_PARENT_ID", request.parents[0].to_string())
                .env(
                    "METAHARNESS_SEED",
                    child_seed(project.config.seed, "proposal", request.id.0 as u64).to_string(),
                )
                .env("METAHARNESS_MODEL", self.backend.model().unwrap_or_default())
        };
        let call = Call {
            prompt,
            timeout: self.timeout,
            max_usd,
            folder: &self.run.candidate(request.id),
            prepare: &prepare,
        };
        match self.backend {
            Backend::Command { command, .. } => call.command(command, slot),
            Backend::Agent(cli, options) => call.agent(*cli, options, slot),
            Backend::Revise { file, .. } => {
                revise::revise(self.site, self.run, request, &slot.path_to_use().join(file))
            }
            Backend::Fake { edits_dir } => {
                let summary =
                    fake::edit(&slot.path_to_use(), edits_dir.as_deref(), request.number, &project.search)?;
                let record = ProposalRecord {
                    final_text: summary.clone(),
                    summary,
                    cost_usd: Some(0.0),
                    metadata: [("command".into(), json!([])), ("returncode".into(), json!(0))]
                        .into_iter()
                        .collect(),
                    ..Default::default()
                };
                Ok(Tried { status: Status::Done, timed_out: false, record })
            }
        }
    }

    fn store(
        &self,
        request: &Request,
        mut record: ProposalRecord,
        parent: TreeId,
        tree: TreeId,
        slot: Option<&Checkout>,
    ) -> Result<ProposalRecord> {
        let (folder, objects) = (self.run.candidate(request.id), &self.site.objects);
        let changes = objects.changes(Some(parent), tree)?;
        record.changed_files = changes.iter().map(|change| change.path.to_string()).collect();
        let listed: Vec<Value> = changes
            .iter()
            .map(|change| json!({"path": change.path.to_string(), "kind": change.kind()}))
            .collect();
        write_json(&folder.proposal("workspace_changes.json"), &listed, false)?;
        write_bytes(&folder.proposal("workspace.diff"), &objects.patch(parent, tree)?)?;
        if !matches!((slot, self.backend), (Some(_), Backend::Agent(..))) {
            write_bytes(&folder.proposal("events.json"), b"[]\n")?;
        }
        if let Some(slot) = slot {
            let class = changes.first().map_or("other", |change| self.scope.class_of(change.path.as_path()));
            let claims = Claims::read(
                &slot.path().join(STATE_DIR),
                request.id,
                &request.parents,
                &record.changed_files,
                class,
            );
            write_json(&folder.proposal("change_manifest.json"), &claims, false)?;
            record.metadata.extend(claims.metadata().as_object().cloned().unwrap_or_default());
        }
        record.metadata.extend([
            ("workspace_diff_path".into(), "workspace.diff".into()),
            ("workspace_changes_path".into(), "workspace_changes.json".into()),
            ("workspace_change_count".into(), changes.len().into()),
        ]);
        (record.tree, record.parent_candidate_ids) = (Some(tree), request.parents.clone());
        write_json(&folder.proposal("result.json"), &record, true)?;
        Ok(record)
    }
}
