//! Has an agent write a task's issue again, under the dollar cap.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::reviewer::{Review, Reviewer};
use super::task_list::TaskList;
use super::wording::{empty_prompt, split_opening};
use crate::agent::{self, Agent, Billing, Conclusion, Outcome, Session, SessionOwner, Status, run_sessions};
use crate::budget::{Budget, Halt, Purchase, Reservation, Spent};
use crate::config::{Pattern, Project};
use crate::env::{
    Environment, Launcher, Models, Notify, Role, RunContext, SandboxPolicy, Source, Variables, Workspace,
};
use crate::input::{Object, invalid};
use crate::process::{clip, parse_json_line};
use crate::workspace::{CheckoutPool, Purpose, Rules, TreeId};

/// The most bytes of the tests, and of the solution, that the agent is shown.
const LONGEST_PATCH: usize = 40 << 10;

const INSTRUCTIONS: &str = "\
Write the issue for a programming task again. Someone will get only your text and the repository as it is in your \
working folder, and the tests below will judge their work.

- Say what happens now and what should happen, as a user of the code would report it.
- Give every new name, option, key and message that the tests depend on, spelled exactly.
- Do not say how to implement it. Quote no line of the solution, and do not name the file or the function that is at fault.
- Do not mention the tests, and do not point to links or issue numbers, which the reader cannot open.

Change no file. Reply with the text of the issue and nothing else.";

/// What came of asking for one prompt.
pub enum Rewrite {
    Saved,
    /// Nothing was changed, for this reason.
    Failed(String),
}

pub struct Rewriter<'a> {
    launcher: Launcher<'a>,
    agent: Box<dyn Agent>,
    budget: Budget,
    folder: PathBuf,
}

impl<'a> Rewriter<'a> {
    /// The agent of `project`, which must have no `setup_command`, since no test is run.
    pub fn new(
        project: &'a Project,
        pool: &'a CheckoutPool,
        environment: &'a dyn Environment,
        notify: Notify<'a>,
    ) -> Result<Self> {
        let agent = agent::proposer(project)?;
        let name = agent.name();
        match agent.billing() {
            _ if agent.direct().is_some() => {
                return Err(invalid!("--rewrite needs an agent that can read files; pass another --backend"));
            }
            Billing::NoModel => {
                return Err(invalid!(
                    "--rewrite needs a real agent; pass --backend, or set `default_backend`"
                ));
            }
            Billing::NeedsPrices if project.config.max_usd.is_some() => {
                return Err(project.invalid(format!(
                    "{name} reports no cost, so --max-usd cannot hold; set `backends.{name}.usd_per_million`"
                )));
            }
            _ => {}
        }
        let mut policy = SandboxPolicy::default();
        policy.show_project(Role::Proposer, project, project.hidden_paths());
        let folder = pool.folder("rewrite")?;
        Ok(Self {
            launcher: Launcher { project, pool, environment, policy, redacted: Default::default(), notify },
            agent,
            budget: Budget::open(&folder.join("spend.jsonl"), project.config.max_usd)?,
            folder,
        })
    }

    pub fn spent(&self) -> Spent {
        self.budget.spent()
    }

    /// Asks for a new prompt for the task with this number, and saves it in its file.
    pub fn rewrite(
        &self,
        reviewer: &Reviewer,
        list: &mut TaskList,
        number: usize,
        review: &Review,
    ) -> Result<Rewrite, Halt> {
        let Some(start) = review.start else {
            return Ok(Rewrite::Failed("its tests and solution cannot be read".into()));
        };
        let name = self.agent.name();
        if self.spent().unpriced_steps > 0 && self.budget.must_learn_price(&Purchase::Proposal) {
            let fix = "have it report `cost_usd`, or leave out the cap";
            return Err(anyhow!("{name} reported no cost, so --max-usd cannot hold; {fix}").into());
        }
        let outcome = match self.ask(reviewer, start, &request(review))? {
            Conclusion::Counts(outcome) => outcome,
            Conclusion::Silent(_, why) => return Ok(Rewrite::Failed(why)),
            Conclusion::Fatal { problem, remedy } => {
                let remedy = remedy.replace("continue with --resume", "run this command again");
                return Err(anyhow!("{name}: {problem}\n{remedy}").into());
            }
        };
        let issue = match &outcome.status {
            Status::Done => issue_in(&outcome.final_text),
            Status::Failed(why) | Status::Aborted(why) => {
                return Ok(Rewrite::Failed(format!("{name} {why}")));
            }
            _ => return Ok(Rewrite::Failed(format!("{name} {}", outcome.ending_text()))),
        };
        let issue = split_opening(&issue).1;
        if empty_prompt(issue).is_some() || issue.contains('\0') {
            return Ok(Rewrite::Failed(format!("the reply of {name} is empty, or is no issue")));
        }
        let opening = split_opening(&review.prompt).0;
        list.set_prompt(number, format!("{opening}\n\n{issue}").trim_start().to_owned())?;
        Ok(Rewrite::Saved)
    }

    /// Runs the agent in a checkout of `start`.
    fn ask(&self, reviewer: &Reviewer, start: TreeId, prompt: &str) -> Result<Conclusion, Halt> {
        let project = self.launcher.project;
        let rules = Rules::new(Vec::new(), Pattern::list(&project.config.cache_paths), &[])?;
        let source = Source { objects: reviewer.objects.clone(), rules: Arc::new(rules) };
        let launcher =
            Launcher { policy: self.launcher.policy.clone(), redacted: Default::default(), ..self.launcher };
        let context = RunContext::new(launcher, source, start, Models::default());
        let workspace = context.workspace(Purpose::Proposer, start)?;
        let session = Session {
            context: &context,
            workspace: &workspace,
            role: Role::Proposer,
            prompt,
            timeout: agent::proposal_timeout(project, self.agent.name()),
            max_usd: None,
            variables: Variables::default(),
            readable: &[],
            stream_file: &self.folder.join(Session::STREAM_FILE),
            folder: None,
            number: 1,
            required_text: &[],
            editable: None,
        };
        let mut owner = Sessions { budget: &self.budget, workspace: &workspace, start, running: None };
        run_sessions(&*self.agent, self.agent.name(), session, &mut owner)
    }
}

/// The sessions for one prompt, each of which is paid for separately.
struct Sessions<'a> {
    budget: &'a Budget,
    workspace: &'a Workspace<'a>,
    start: TreeId,
    running: Option<Reservation<'a>>,
}

impl SessionOwner for Sessions<'_> {
    fn begin(&mut self) -> Result<Option<f64>, Halt> {
        let reserved = self.budget.reserve(Purchase::Proposal, 1)?;
        self.workspace.check_out(self.start)?;
        Ok(self.running.insert(reserved.begin()).allowance)
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        Ok(self.running.take().context("no session has begun")?.settle(outcome.charge())?)
    }
}

fn request(review: &Review) -> String {
    let flags = review.flags.iter().filter(|flag| flag.kind.is_about_prompt());
    let faults: String =
        flags.map(|flag| format!("- {}: {}\n", flag.reason, flag.evidence.join("; "))).collect();
    format!(
        "{INSTRUCTIONS}\n\nWhat is wrong with the old issue:\n{faults}\n<old_issue>\n{}\n</old_issue>\n\n\
         <tests>\n{}\n</tests>\n\n<solution>\n{}\n</solution>\n",
        split_opening(&review.prompt).1,
        clip(review.tests.trim_end(), LONGEST_PATCH),
        clip(review.solution.as_deref().unwrap_or("It is not known.").trim_end(), LONGEST_PATCH),
    )
}

/// A reply without the last line in which a command reports on itself. If that is all, its `summary` is the reply.
fn issue_in(reply: &str) -> String {
    let reply = reply.trim();
    let (text, last) = reply.rsplit_once('\n').unwrap_or(("", reply));
    let is_report = |line: &Object| ["summary", "cost_usd", "cost"].iter().any(|key| line.contains_key(*key));
    match parse_json_line::<Object>(last.as_bytes()).filter(is_report) {
        None => reply.to_owned(),
        Some(_) if !text.is_empty() => text.trim_end().to_owned(),
        Some(report) => report.get("summary").and_then(|it| it.as_str()).unwrap_or_default().to_owned(),
    }
}
