//! One proposal, from a parent's tree to a stored snapshot with its diff.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::experience::Experience;
use super::fitting::Material;
use super::record::{ERRORS_FILE, record_of};
use super::try_channel::{TryReply, TryRequest, TryResult, TryServer, program_folder};
use super::{Briefing, Claims, Request, SearchState, revision};
use crate::agent::{
    self, Agent, Conclusion, Editable, Outcome, RequiredText, Session, SessionOwner, Status, run_sessions,
};
use crate::budget::{Budget, Charge, Halt, PendingReservation, Purchase, Reservation};
use crate::config::Mode;
use crate::env::{Notice, Role, RunContext, Variables, Workspace};
use crate::input::Invalid;
use crate::stats::child_seed;
use crate::store::{
    Origin, ProposalRecord, ProposalStatus, RunDir, TryRecord, append_text, read_journal, write_bytes,
    write_json,
};
use crate::strategy::tidy;
use crate::workspace::{Purpose, STATE_DIR, Scope, TreeId};

/// How many failed cases the prompt names for an agent, and how many a model may be shown in full.
const NAMED_FAILURES: usize = 12;
const SHOWN_FAILURES: usize = 40;

/// Runs the trials of `metaharness try`.
pub trait TryRunner: Sync {
    /// Runs the `wanted` cases on `tree`, which is the edit so far of this `proposal`. No case starts once
    /// the session `is_over`.
    fn run(&self, proposal: &Request, tree: TreeId, wanted: &TryRequest, is_over: &AtomicBool) -> TryReply;
}

/// Makes candidates for a run. It only reads the run's state, so several can be made at once.
pub struct Proposer<'a> {
    pub context: &'a RunContext<'a>,
    pub run: &'a RunDir,
    pub budget: &'a Budget,
    pub agents: &'a [Box<dyn Agent>],
    pub tries: &'a dyn TryRunner,
    pub briefing: &'a Briefing,
    pub scope: &'a Scope,
    /// The files that hold held-out cases. They are taken out of its workspace, and put back into its candidate.
    pub withheld: &'a BTreeSet<PathBuf>,
    pub state: &'a SearchState<'a>,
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
        let parent = self.state.history[request.parents[0].0].tree.context("the parent has no snapshot")?;
        let start = request.merged.unwrap_or(parent);
        if request.is_free() {
            let (origin, summary) = match (request.parents.get(1), &self.briefing.earlier) {
                (None, Some(from)) => (Origin::Earlier, from.summary()),
                _ => (Origin::Merge, format!("merged {} into {}", request.parents[1], request.parents[0])),
            };
            let record =
                ProposalRecord { applied: true, summary, cost_usd: Some(0.0), origin, ..Default::default() };
            return Ok(self.store(request, record, parent, start, None)?);
        }
        let is_withheld = |path: &Path| self.withheld.contains(path);
        let shown = if self.withheld.is_empty() {
            start
        } else {
            self.context.objects().without(start, is_withheld)?
        };
        let mut workspace = self.context.workspace(Purpose::Proposer, shown)?;
        if request.try_trials > 0 {
            let folder = program_folder(workspace.path());
            workspace = workspace.with_tools([folder])?;
        }
        let mut record = self.run_agent(request, &workspace, [start, shown], reserved)?;
        // Even a failed session's edits are stored, since they were paid for.
        let snapshot = workspace.snapshot()?;
        record.warnings.extend(snapshot.warnings);
        let tree = self.with_withheld_files(snapshot.tree, start)?;
        Ok(self.store(request, record, parent, tree, Some(workspace.path()))?)
    }

    fn experience(&self) -> Experience<'a> {
        let Self { context, run, state, scope, withheld, .. } = *self;
        let direction = context.project.config.direction;
        let earlier = self.briefing.earlier.as_ref();
        Experience { run, objects: context.objects(), state, scope, direction, earlier, withheld }
    }

    /// A workspace's tree, with the files of `start` that were kept from it.
    fn with_withheld_files(&self, tree: TreeId, start: TreeId) -> Result<TreeId> {
        match self.withheld.is_empty() {
            true => Ok(tree),
            false => self.context.objects().overlay(tree, start, |path| self.withheld.contains(path)),
        }
    }

    /// The prompt for a workspace that holds `tree`. For a model with no tools, it comes with the files that it holds.
    fn prompt(
        &self,
        request: &Request,
        workspace: &Workspace,
        tree: TreeId,
    ) -> Result<(String, Option<Editable<'a>>)> {
        let project = self.context.project;
        if let Mode::Refine(revision) = &project.mode {
            let document =
                workspace.read_file(&revision.file).map_err(|why| anyhow!("{} {why}", revision.file))?;
            return Ok((revision::prompt(revision, self.run, request, &String::from_utf8(document)?)?, None));
        }
        let direct = self.agents[request.proposer].direct();
        let failures = if direct.is_some() { SHOWN_FAILURES } else { NAMED_FAILURES };
        let seed = child_seed(project.config.seed, "evidence", request.id.0 as u64);
        let sample = self.state.sample(self.run, request.parents[0], failures, seed)?;
        let values =
            self.briefing.variables(&project.config, self.state, request, &self.run.steering()?, &sample);
        let Some(direct) = direct else { return Ok((self.briefing.for_agents.render(&values)?, None)) };
        let experience = self.experience();
        let shown_edits = self.state.history.iter().filter(|it| experience.may_show_edit(it));
        let material =
            Material::of(self.context, self.run, self.scope, self.briefing, (request.parents[0], tree))
                .with_edits(shown_edits.map(|it| it.candidate_id).collect());
        let fitted =
            material.fit(values, direct.prompt_tokens, &|values| self.briefing.for_model.render(values))?;
        fitted.warnings.into_iter().for_each(|warning| self.context.notify(Notice::Warning(warning)));
        Ok((fitted.prompt, Some(fitted.editable)))
    }

    /// Has the agent edit `shown`, which is `start` without the withheld files.
    fn run_agent(
        &self,
        request: &Request,
        workspace: &Workspace,
        [start, shown]: [TreeId; 2],
        reserved: Option<PendingReservation<'a>>,
    ) -> Result<ProposalRecord, Halt> {
        let project = self.context.project;
        let agent = &*self.agents[request.proposer];
        let timeout = agent::proposal_timeout(project, agent.name());
        let folder = &self.run.candidate(request.id).proposal("");
        let (prompt, editable) = &match self.prompt(request, workspace, shown) {
            // Another proposer's edit may have outgrown this one's prompt. The run must still reach its verdict.
            Err(error) if agent.direct().is_some() && error.is::<Invalid>() => {
                append_text(&folder.join(ERRORS_FILE), &format!("{error}\n"))?;
                return Ok(ProposalRecord {
                    status: ProposalStatus::Failed,
                    error: Some(error.to_string()),
                    cost_usd: Some(0.0),
                    proposer: Some(agent.name().to_owned()),
                    ..ProposalRecord::default()
                });
            }
            prompt => prompt?,
        };
        write_bytes(&folder.join("prompt.txt"), prompt.as_bytes())?;
        let seed = child_seed(project.config.seed, "proposal", request.id.0 as u64);
        let session = Session {
            context: self.context,
            workspace,
            role: Role::Proposer,
            prompt,
            timeout,
            max_usd: None,
            variables: Variables::for_proposal(request.id, request.parents[0], seed),
            readable: &[],
            stream_file: &folder.join(Session::STREAM_FILE),
            folder: Some(folder),
            number: request.number,
            required_text: &self.required_text,
            editable: editable.as_ref(),
        };
        let mut owner = Sessions {
            proposer: self,
            request,
            workspace,
            start,
            shown,
            prompt,
            folder,
            reserved,
            running: None,
            usd: 0.0,
            has_unpriced_session: false,
        };
        let name = agent.name();
        let mut record = match run_sessions(agent, name, session, &mut owner)? {
            Conclusion::Counts(outcome) => record_of(outcome, folder, timeout),
            Conclusion::Silent(outcome, why) => ProposalRecord {
                status: ProposalStatus::Timeout,
                error: Some(format!("ran out of time twice: {why}")),
                ..record_of(outcome, folder, timeout)
            },
            Conclusion::Fatal { problem, remedy } => {
                return Err(
                    anyhow!("{name}: {problem}\n{remedy}\nIts output is in {}.", folder.display()).into()
                );
            }
        };
        // If any session's cost is unknown, so is the proposal's.
        record.cost_usd = record.cost_usd.filter(|_| !owner.has_unpriced_session).map(|_| owner.usd);
        record.proposer = Some(name.to_owned());
        let mut usd = 0.0;
        read_journal(&self.run.candidate(request.id).tries_file(), |tried: TryRecord| {
            record.try_trials += tried.trials;
            usd += tried.usd;
        })?;
        record.try_usd = (usd > 0.0).then(|| tidy(usd));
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
    /// `start` without the withheld files.
    shown: TreeId,
    prompt: &'b str,
    folder: &'b Path,
    /// The money for the first session, until that begins.
    reserved: Option<PendingReservation<'a>>,
    running: Option<Reservation<'a>>,
    /// The known cost of all sessions so far.
    usd: f64,
    /// Whether a session may have cost something and has not said how much.
    has_unpriced_session: bool,
}

impl SessionOwner for Sessions<'_, '_> {
    fn begin(&mut self) -> Result<Option<f64>, Halt> {
        let Proposer { budget, briefing, .. } = *self.proposer;
        let reserved = self.reserved.take().map_or_else(|| budget.reserve(Purchase::Proposal, 1), Ok)?;
        self.workspace.check_out(self.shown)?;
        let state_dir = self.workspace.path().join(STATE_DIR);
        briefing.write(&state_dir, self.prompt, true)?;
        self.proposer.experience().refresh(&state_dir.join("experience"), self.request)?;
        Ok(self.running.insert(reserved.begin()).allowance)
    }

    /// Answers `metaharness try` while the session lasts.
    fn run(&mut self, agent: &dyn Agent, session: &Session) -> Result<Outcome, Halt> {
        let Self { proposer, request, start, .. } = *self;
        if request.try_trials == 0 {
            return agent.run(session);
        }
        let view = self.workspace.live_view();
        let is_over = AtomicBool::new(false);
        let mut last: Option<(TreeId, TryRequest, TryResult)> = None;
        let answer = |wanted: &TryRequest, is_last_unread: bool| {
            let tree = view.snapshot().and_then(|tree| proposer.with_withheld_files(tree, start));
            let tree = tree.map_err(|error| format!("the edit cannot be stored: {error:#}"))?;
            // An agent's own time limit for a command may have ended the call that paid for these trials.
            let unread = last.take().filter(|(its_tree, its_request, _)| {
                is_last_unread && (*its_tree, its_request) == (tree, wanted)
            });
            let result = unread.map_or_else(
                || proposer.tries.run(request, tree, wanted, &is_over),
                |(.., result)| Ok(result),
            )?;
            last = Some((tree, wanted.clone(), result.clone()));
            Ok(result)
        };
        TryServer::open(self.workspace.path())?.serve_during(answer, || {
            let outcome = agent.run(session);
            is_over.store(true, Ordering::Relaxed);
            outcome
        })
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        self.running.take().context("no session has begun")?.settle(outcome.charge())?;
        self.usd += outcome.usage.cost_usd.unwrap_or(0.0);
        self.has_unpriced_session |= outcome.charge() == Charge::Unknown;
        if let Some(finished) = &outcome.finished {
            append_text(&self.folder.join(ERRORS_FILE), &finished.stderr)?;
        } else if let Status::Failed(why) = &outcome.status {
            append_text(&self.folder.join(ERRORS_FILE), &format!("{why}\n"))?;
        }
        Ok(())
    }
}
