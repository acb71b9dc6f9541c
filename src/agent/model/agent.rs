//! Asks the model for an edit, and asks again while its reply cannot be applied.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;

use super::edits::Edits;
use super::options::{self, Options};
use super::reply::{Change, Reply, parse};
use crate::agent::kind::typed_options;
use crate::agent::outcome::{Usage, headline};
use crate::agent::{Agent, AgentKind, Billing, Direct, Editable, Outcome, Session, Status};
use crate::budget::{Halt, SLACK, outage_of};
use crate::config::Project;
use crate::env::Notice;
use crate::input::{Object, plural};
use crate::model::{Account, Call};
use crate::store::{Journal, append_text, write_json};
use crate::workspace::STATE_DIR;

const NAME: &str = "model";
const OUTPUT_FILE: &str = "stdout.txt";
const CUT_SHORT: &str = "The reply was cut off at the output limit. Write less.";

/// The registry's entry.
pub const KIND: AgentKind = AgentKind {
    name: NAME,
    cli: None,
    can_solve: false,
    flags_block: NAME,
    model_key: "name",
    defaults: options::defaults,
    schema: options::schema,
    read_options: options::read,
    build: |block, project| Ok(Box::new(ModelAgent::new(block, project)?)),
};

struct ModelAgent {
    direct: Direct,
    attempts: u32,
}

impl ModelAgent {
    fn new(block: &Object, project: &Project) -> Result<Self, String> {
        let options: Options = typed_options(block)?;
        if options.attempts == 0 {
            return Err("attempts must be at least 1".into());
        }
        let mut model = options::model_of(block, &project.config)?;
        model.timeout_seconds = options.proposal_timeout_seconds.unwrap_or(model.timeout_seconds);
        let direct =
            Direct { model, prompt_tokens: options.prompt_tokens, template: options.prompt_template };
        Ok(Self { direct, attempts: options.attempts })
    }

    /// Goes on until there is an edit or a reason to stop. `calls` gets every call that was made.
    fn converse(&self, session: &Session, calls: &mut Vec<Call>) -> Result<(Status, String), Halt> {
        let gateway = session.context.models.proposer.as_ref().context("the proposer has no gateway")?;
        let editable = session.editable.context("the `model` backend can only make proposals")?;
        let started = Instant::now();
        let mut turns = vec![("user", session.prompt.to_owned())];
        let mut attempt = 1;
        loop {
            let mut records = gateway.ask(Account::Proposal, &turns)?;
            let outage = outage_of(&records);
            if let Some(folder) = session.folder {
                Journal::open(&folder.join("calls.jsonl"))?.append(&records.calls)?;
            }
            calls.append(&mut records.calls);
            if let Some(problem) = outage? {
                return Ok((Status::Transient(problem), String::new()));
            }
            let call = calls.last().context("the model was not called")?;
            if call.usage_estimated && call.cost_usd > Some(0.0) {
                let warning =
                    "the proposer's server did not say what a call used, so its cost is an estimate";
                session.context.notify(Notice::Warning(warning.into()));
            }
            if let Some(error) = &call.error {
                let why = format!(
                    "the model refused the request: {error}; if it is too long, lower `backends.model.prompt_tokens`"
                );
                return Ok((Status::Failed(why), String::new()));
            }
            let problem = match apply(session, editable, call)? {
                Ok(hypothesis) => return Ok((Status::Done, hypothesis)),
                Err(problem) => problem,
            };
            if attempt == self.attempts || started.elapsed() >= session.timeout {
                let remedy = if problem == CUT_SHORT { " Raise `backends.model.max_tokens`." } else { "" };
                let attempts = plural(attempt as usize, "attempt");
                let why = format!("no reply could be applied in {attempts}. {problem}{remedy}");
                return Ok((Status::Failed(why), String::new()));
            }
            // The gateway knows only the price of trials' calls, and the next call costs no less than this one.
            let needed = usage_of(calls).cost_usd.zip(call.cost_usd).map(|(spent, next)| spent + next);
            if session.max_usd.zip(needed).is_some_and(|(left, needed)| needed > left + SLACK) {
                return Err(Halt::OutOfMoney);
            }
            attempt += 1;
            // Only the last reply stays, so that the conversation does not outgrow the model's context.
            turns.truncate(1);
            // Anthropic refuses an empty turn.
            let said = Some(call.response.text.trim()).filter(|text| !text.is_empty()).unwrap_or("(nothing)");
            turns.push(("assistant", said.to_owned()));
            turns.push((
                "user",
                format!("Nothing was applied. {problem} Reply again, in the form that was asked for."),
            ));
        }
    }
}

/// Makes the edits of a reply, and returns its hypothesis. The inner error is a sentence for the model.
fn apply(session: &Session, editable: &Editable, call: &Call) -> Result<Result<String, String>> {
    let root = session.workspace.path_to_edit();
    let reply = parse(&call.response.text, editable.only_file.as_deref());
    let is_stopped = matches!(call.response.stop_reason.as_deref(), Some("content_filter" | "refusal"));
    let reply = match reply {
        _ if is_stopped => Err("The provider stopped the reply before its end.".to_owned()),
        Ok(reply) if is_likely_whole(&reply, editable) => Ok(reply),
        _ if call.response.is_cut_short() => Err(CUT_SHORT.to_owned()),
        reply => reply,
    };
    let planned =
        reply.and_then(|reply| Ok((reply.hypothesis, Edits::plan(&root, editable, reply.changes)?)));
    if let Some(folder) = session.folder {
        let note = planned.as_ref().err().map(|problem| format!("=== not applied: {problem}\n"));
        append_text(
            &folder.join(OUTPUT_FILE),
            &format!("{}\n{}", call.response.text, note.unwrap_or_default()),
        )?;
    }
    let (hypothesis, edits) = match planned {
        Ok(planned) => planned,
        Err(problem) => return Ok(Err(problem)),
    };
    edits.apply(&root)?;
    if hypothesis.is_empty() {
        return Ok(Ok(format!("edited {}", Vec::from_iter(edits.paths().cloned()).join(", "))));
    }
    write_json(
        &root.join(STATE_DIR).join("change_manifest.json"),
        &json!({"hypothesis": hypothesis}),
        false,
    )?;
    Ok(Ok(hypothesis))
}

/// Whether a reply is likely to have all of its edit even if it was cut off, as when a small model talks on after its
/// block. There must be no second file to edit, and no sign that the block ended at a fence of the file's own.
fn is_likely_whole(reply: &Reply, editable: &Editable) -> bool {
    let [(path, Change::Write(text))] = &reply.changes[..] else { return false };
    editable.scope.patterns().map(|pattern| pattern.text()).eq([path.as_str()])
        && path.ends_with(".txt")
        && !text.trim_end().ends_with(':')
        && !editable.shown.values().any(|text| text.contains("```"))
}

fn usage_of(calls: &[Call]) -> Usage {
    let total = |count: fn(&Call) -> u64| Some(calls.iter().map(count).sum::<u64>() as f64);
    Usage {
        turns: Some(calls.len() as f64),
        input_tokens: total(|call| call.usage.input_tokens),
        cached_input_tokens: total(|call| call.usage.cached_input_tokens),
        output_tokens: total(|call| call.usage.output_tokens),
        cost_usd: calls.iter().map(|call| Some(call.cost_usd? + call.extra_usd)).sum(),
        is_prepaid: true,
    }
}

impl Agent for ModelAgent {
    fn name(&self) -> &'static str {
        NAME
    }

    fn model(&self) -> Option<&str> {
        Some(&self.direct.model.name)
    }

    fn identity(&self) -> Vec<String> {
        vec![self.direct.model.name.clone()]
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn billing(&self) -> Billing {
        if self.direct.model.usd_per_million.is_some() { Billing::Reported } else { Billing::NeedsPrices }
    }

    fn direct(&self) -> Option<&Direct> {
        Some(&self.direct)
    }

    fn warnings(&self, project: &Project) -> Vec<String> {
        let is_unused = project.config.prompt_template.is_some() && self.direct.template.is_none();
        let warning = "`prompt_template` is for agents, and the `model` backend does not use it; its own key is `backends.model.prompt_template`";
        Vec::from_iter(is_unused.then(|| warning.to_owned()))
    }

    fn run(&self, session: &Session) -> Result<Outcome, Halt> {
        let mut calls = Vec::new();
        let (status, summary) = match self.converse(session, &mut calls) {
            // The gateway has booked all that was spent, so the session ends with a known cost.
            Err(Halt::OutOfMoney) => (Status::OutOfMoney, String::new()),
            Err(Halt::Failed(error)) if !calls.is_empty() => {
                let text = format!("{error:#}");
                let (problem, remedy) = text.rsplit_once('\n').unwrap_or((&text, "Mend that, and resume."));
                (Status::Fatal { problem: problem.into(), remedy: remedy.into() }, String::new())
            }
            ended => ended?,
        };
        Ok(Outcome {
            status,
            summary: headline(&summary),
            final_text: calls.last().map(|call| call.response.text.clone()).unwrap_or_default(),
            usage: usage_of(&calls),
            seconds: calls.iter().map(|call| call.seconds).sum(),
            output_file: Some(OUTPUT_FILE),
            details: Object::from_iter([
                ("model".into(), json!(self.model())),
                ("turns".into(), json!(calls.len())),
            ]),
            ..Outcome::default()
        })
    }
}
