//! The agent of `refine`: one call of the frozen model, whose reply replaces one file.

use anyhow::{Context, Result};

use super::outcome::Usage;
use super::{Agent, Billing, Outcome, Session, Status};
use crate::budget::{Halt, outage_of};
use crate::env::Notice;
use crate::model::Account;
use crate::store::{Journal, write_bytes};

/// The account of the reviser's calls.
pub const REVISER: &str = "revise";

/// Rewrites `file`.
pub struct Reviser {
    pub file: String,
    pub model: Option<String>,
}

impl Agent for Reviser {
    fn name(&self) -> &'static str {
        "refine"
    }

    fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    fn identity(&self) -> Vec<String> {
        self.model.iter().cloned().collect()
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn billing(&self) -> Billing {
        Billing::Reported
    }

    fn run(&self, session: &Session) -> Result<Outcome, Halt> {
        let gateway = session.context.models.frozen.as_ref().context("there is no model to revise with")?;
        let file = session.workspace.path_to_edit().join(&self.file);
        let document =
            std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let records = gateway.ask(Account::Trials(REVISER.into()), &[("user", session.prompt.to_owned())])?;
        if let Some(folder) = session.folder {
            Journal::open(&folder.join("calls.jsonl"))?.append(&records.calls)?;
        }
        for warning in &records.warnings {
            session.context.notify(Notice::Warning(warning.clone()));
        }
        let cost_usd: Option<f64> =
            records.calls.iter().map(|call| Some(call.cost_usd? + call.extra_usd)).sum();
        let prepaid = Usage { cost_usd, is_prepaid: true, ..Usage::default() };
        if let Some(problem) = outage_of(&records)? {
            return Ok(Outcome { status: Status::Transient(problem), usage: prepaid, ..Outcome::default() });
        }
        let call = records.calls.last().context("the reviser was not called")?;
        let revised = unwrapped(&call.response.text, &document);
        let status = match &call.error {
            Some(error) => Status::Failed(format!("the model refused the request: {error}")),
            None if call.response.is_cut_short() => {
                Status::Failed("the revision was cut short; raise the model's `max_tokens`".into())
            }
            None if revised.is_empty() => Status::Failed("the revision is empty".into()),
            None if revised == document.trim() => Status::Done,
            None => {
                write_bytes(&file, format!("{revised}\n").as_bytes())?;
                Status::Done
            }
        };
        let usage = Usage {
            input_tokens: Some(call.usage.input_tokens as f64),
            cached_input_tokens: Some(call.usage.cached_input_tokens as f64),
            output_tokens: Some(call.usage.output_tokens as f64),
            ..prepaid
        };
        Ok(Outcome { status, usage, seconds: call.seconds, ..Outcome::default() })
    }
}

/// The document in a reply, without the reasoning, tags or fence that a model may put around it.
fn unwrapped<'a>(reply: &'a str, original: &str) -> &'a str {
    let reply = reply.trim();
    let reply = reply
        .strip_prefix("<think>")
        .and_then(|rest| rest.split_once("</think>"))
        .map_or(reply, |(_, rest)| rest.trim());
    // A model may chat before and after a wrapper that the original does not have.
    let between = |opening: &str, closing: &str| {
        Some(reply.split_once(opening).filter(|_| !original.contains(opening))?.1.rsplit_once(closing)?.0)
    };
    let is_chat = |opening: &str| {
        reply
            .split_once(opening)
            .is_some_and(|(before, _)| before.trim().lines().count() <= 1 && !before.starts_with('#'))
    };
    let wrappers = [("<document>", "</document>"), ("```markdown\n", "\n```"), ("```md\n", "\n```")];
    let tagged = wrappers
        .into_iter()
        .filter(|(opening, _)| is_chat(opening))
        .find_map(|(opening, closing)| between(opening, closing));
    let fenced = || {
        let (opening, rest) = reply.split_once('\n')?;
        let (body, closing) = rest.rsplit_once('\n')?;
        let language = opening.strip_prefix(closing).filter(|_| closing.starts_with("```"))?.trim();
        // Check that the fence really wraps the reply. The first and the last line could instead belong to two
        // different code blocks of the document.
        let is_wrapper = matches!(language, "markdown" | "md") || !body.contains(closing);
        (is_wrapper && !original.trim_start().starts_with("```")).then_some(body)
    };
    tagged.or_else(fenced).unwrap_or(reply).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chat_around_a_wrapper_goes_too() {
        assert_eq!(unwrapped("Sure! Here it is:\n\n```markdown\n# T\n```\n\nLet me know.", "# Old"), "# T");
        let own = "# T\n```markdown\nx\n```";
        assert_eq!(unwrapped(own, "# Old"), own);
    }

    #[test]
    fn a_wrapper_goes_and_the_documents_own_fences_stay() {
        let document = "# T\n```sh\nls\n```";
        for reply in [
            format!("```markdown\n{document}\n```\n"),
            format!("<think>hm</think>\n<document>\n{document}\n</document>"),
        ] {
            assert_eq!(unwrapped(&reply, "# T"), document);
        }
        let two_blocks = "```sh\nls\n```\ntext\n```sh\npwd\n```";
        assert_eq!(unwrapped(two_blocks, "# T"), two_blocks);
    }
}
