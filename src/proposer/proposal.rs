//! One proposal, from a parent's tree to a stored snapshot with its diff.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::record::{ERRORS_FILE, record_of};
use super::{Briefing, Claims, Request, experience, revision};
use crate::agent::{Agent, Conclusion, Outcome, RequiredText, Session, SessionOwner, run_sessions};
use crate::budget::{Budget, Halt, PendingReservation, Purchase, Reservation};
use crate::config::Mode;
use crate::env::{Role, RunContext, Variables, Workspace};
use crate::stats::child_seed;
use crate::store::{
    Manifest, Origin, ProposalRecord, ProposalStatus, RunDir, append_text, write_bytes, write_json,
};
use crate::workspace::{Purpose, STATE_DIR, Scope, TreeId};

/// Makes candidates for a run. It only reads the run's state, so several can be made at once.
pub struct Proposer<'a> {
    pub context: &'a RunContext<'a>,
    pub run: &'a RunDir,
    pub budget: &'a Budget,
    pub agent: &'a dyn Agent,
    pub timeout: Duration,
    pub briefing: &'a Briefing,
    pub scope: &'a Scope,
    /// The files that hold held-out cases. They are taken out of its workspace, and put back into its candidate.
    pub withheld: &'a BTreeSet<PathBuf>,
    /// The candidates of the finished rounds.
    pub history: &'a [Manifest],
    pub required_text: Vec<RequiredText<'a>>,
}

impl<'a> Proposer<'a> {
    /// Makes and stores a candidate. A failed proposal is returned as `Ok`, and a `Halt` means that no proposal could
    /// succeed. `reserved` pays for the first session.
    pub fn propose(
        &self,
        request: &Request,
        reserved: Option<PendingReservation<'a>>,
    ) -> Result<ProposalRecord, Halt> {
        let parent = self.history[request.parents[0].0].tree.context("the parent has no snapshot")?;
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
            return Ok(self.store(request, record, parent, start, None)?);
        }
        let objects = self.context.objects();
        let is_withheld = |path: &Path| self.withheld.contains(path);
        let shown = if self.withheld.is_empty() { start } else { objects.without(start, is_withheld)? };
        let workspace = self.context.workspace(Purpose::Proposer, shown)?;
        let mut record = self.run_agent(request, &workspace, shown, reserved)?;
        // Even a failed session's edits are stored, since they were paid for.
        let snapshot = workspace.snapshot()?;
        record.warnings.extend(snapshot.warnings);
        let tree = if shown == start {
            snapshot.tree
        } else {
            objects.overlay(snapshot.tree, start, is_withheld)?
        };
        Ok(self.store(request, record, parent, tree, Some(workspace.path()))?)
    }

    fn prompt(&self, request: &Request, workspace: &Workspace) -> Result<String> {
        let project = self.context.project;
        match &project.mode {
            Mode::Refine(revision) => {
                let document =
                    workspace.read_file(&revision.file).map_err(|why| anyhow!("{} {why}", revision.file))?;
                revision::prompt(revision, self.run, request, &String::from_utf8(document)?)
            }
            _ => self.briefing.prompt(project, request, self.history),
        }
    }

    fn run_agent(
        &self,
        request: &Request,
        workspace: &Workspace,
        start: TreeId,
        reserved: Option<PendingReservation<'a>>,
    ) -> Result<ProposalRecord, Halt> {
        let project = self.context.project;
        let folder = &self.run.candidate(request.id).proposal("");
        let prompt = &self.prompt(request, workspace)?;
        write_bytes(&folder.join("prompt.txt"), prompt.as_bytes())?;
        let seed = child_seed(project.config.seed, "proposal", request.id.0 as u64);
        let session = Session {
            context: self.context,
            workspace,
            role: Role::Proposer,
            prompt,
            timeout: self.timeout,
            max_usd: None,
            variables: Variables::for_proposal(request.id, request.parents[0], seed),
            readable: &[],
            stream_file: &folder.join(Session::STREAM_FILE),
            folder: Some(folder),
            number: request.number,
            required_text: &self.required_text,
        };
        let mut owner = Sessions {
            proposer: self,
            request,
            workspace,
            start,
            prompt,
            folder,
            reserved,
            running: None,
            usd: 0.0,
        };
        let name = self.agent.name();
        let mut record = match run_sessions(self.agent, name, session, &mut owner)? {
            Conclusion::Counts(outcome) => record_of(outcome, folder, self.timeout),
            Conclusion::Silent(outcome, why) => ProposalRecord {
                status: ProposalStatus::Timeout,
                error: Some(format!("ran out of time twice: {why}")),
                ..record_of(outcome, folder, self.timeout)
            },
            Conclusion::Fatal { problem, remedy } => {
                return Err(
                    anyhow!("{name}: {problem}\n{remedy}\nIts output is in {}.", folder.display()).into()
                );
            }
        };
        // If the last session's cost is unknown, so is the proposal's.
        record.cost_usd = record.cost_usd.map(|_| owner.usd);
        if let Mode::Refine(_) = project.mode {
            record.summary = format!("revised {} against its issues", request.parents[0]);
        }
        Ok(record)
    }

    /// Completes the record and writes the proposal's files. `workspace` is where an agent made the tree.
    fn store(
        &self,
        request: &Request,
        mut record: ProposalRecord,
        parent: TreeId,
        tree: TreeId,
        workspace: Option<&Path>,
    ) -> Result<ProposalRecord> {
        let folder = self.run.candidate(request.id);
        let objects = self.context.objects();
        let changes = objects.changes(Some(parent), tree)?;
        record.changed_files = changes.iter().map(|change| change.path.to_string()).collect();
        let listed: Vec<Value> = changes
            .iter()
            .map(|change| json!({"path": change.path.to_string(), "kind": change.kind()}))
            .collect();
        write_json(&folder.proposal("workspace_changes.json"), &listed, false)?;
        write_bytes(&folder.proposal("workspace.diff"), &objects.patch(parent, tree)?)?;
        let events_file = folder.proposal(Session::EVENTS_FILE);
        if !events_file.exists() {
            write_bytes(&events_file, b"[]\n")?;
        }
        if let Some(workspace) = workspace {
            let class = changes.first().map_or("other", |change| self.scope.class_of(change.path.as_path()));
            let claims = Claims::read(
                &workspace.join(STATE_DIR),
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
        record.tree = Some(tree);
        record.parent_candidate_ids = request.parents.clone();
        write_json(&folder.proposal("result.json"), &record, true)?;
        Ok(record)
    }
}

/// The sessions of one proposal. Money is reserved and charged for each session separately.
struct Sessions<'a, 'b> {
    proposer: &'b Proposer<'a>,
    request: &'b Request,
    workspace: &'b Workspace<'b>,
    start: TreeId,
    prompt: &'b str,
    folder: &'b Path,
    /// The money for the first session, until that begins.
    reserved: Option<PendingReservation<'a>>,
    running: Option<Reservation<'a>>,
    /// The known cost of all sessions so far.
    usd: f64,
}

impl SessionOwner for Sessions<'_, '_> {
    fn begin(&mut self) -> Result<Option<f64>, Halt> {
        let Proposer { context, run, budget, briefing, history, .. } = *self.proposer;
        let reserved = self.reserved.take().map_or_else(|| budget.reserve(Purchase::Proposal, 1), Ok)?;
        self.workspace.check_out(self.start)?;
        let state_dir = self.workspace.path().join(STATE_DIR);
        briefing.write(&state_dir, self.prompt, true)?;
        let direction = context.project.config.direction;
        experience::refresh(&state_dir.join("experience"), run, history, self.request, direction)?;
        Ok(self.running.insert(reserved.begin()).allowance)
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        self.running.take().context("no session has begun")?.settle(outcome.charge())?;
        self.usd += outcome.usage.cost_usd.unwrap_or(0.0);
        if let Some(finished) = &outcome.finished {
            append_text(&self.folder.join(ERRORS_FILE), &finished.stderr)?;
        }
        Ok(())
    }
}
