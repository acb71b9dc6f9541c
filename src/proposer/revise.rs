//! The proposer of `refine`: one model call that rewrites a document against the judge's issues.

use std::path::Path;

use anyhow::{Context, Result};

use super::Request;
use super::programs::Tried;
use crate::agent::Status;
use crate::config::Grader;
use crate::eval::{Site, outage_of, required_count};
use crate::input::as_text;
use crate::store::{CandidateId, Journal, ProposalRecord, RunDir, Stage, Trial, read_journal, write_bytes};

/// The account of the reviser's calls.
pub const REVISER: &str = "revise";

/// Replaces `file`, which holds the parent's version.
pub(super) fn revise(site: &Site, run: &RunDir, request: &Request, file: &Path) -> Result<Tried> {
    let gateway = site.models.frozen.as_ref().context("there is no model to revise with")?;
    let document =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let (folder, prompt) = (run.candidate(request.id), prompt(site, run, request, &document)?);
    write_bytes(&folder.proposal("prompt.txt"), prompt.as_bytes())?;
    let bill = gateway.ask(REVISER, &[("user", prompt)])?;
    Journal::open(&folder.proposal("calls.jsonl"))?.append(&bill.calls)?;
    if let Some(problem) = outage_of(&bill)? {
        return Ok(Tried {
            status: Status::Transient(problem),
            timed_out: false,
            record: ProposalRecord::default(),
        });
    }
    let call = bill.calls.last().context("the reviser was not called")?;
    let revised = unwrapped(&call.response.text, &document);
    let status = match &call.error {
        Some(error) => Status::Failed(format!("the model refused the request: {error}")),
        None if call.response.is_cut_short() => {
            Status::Failed("the revision was cut short; raise the model's `max_tokens`".into())
        }
        None if revised.is_empty() => Status::Failed("the revision is empty".into()),
        None if revised == document.trim() => Status::Done,
        None => {
            write_bytes(file, format!("{revised}\n").as_bytes())?;
            Status::Done
        }
    };
    let usage = [("input_tokens", call.usage.input_tokens), ("output_tokens", call.usage.output_tokens)];
    let record = ProposalRecord {
        summary: format!("revised {} against its issues", request.parents[0]),
        cost_usd: call.cost_usd,
        token_usage: usage.into_iter().map(|(name, count)| (name.to_owned(), count)).collect(),
        seconds: call.seconds,
        ..ProposalRecord::default()
    };
    Ok(Tried { status, timed_out: false, record })
}

fn prompt(site: &Site, run: &RunDir, request: &Request, document: &str) -> Result<String> {
    let review = |id: CandidateId| {
        let mut feedback = String::new();
        read_journal(&run.candidate(id).trials_file(Stage::Search), |trial: Trial| {
            feedback = trial.feedback
        })?;
        anyhow::Ok(feedback)
    };
    let case = site.project.search.cases.first().context("there is no task")?;
    let task = as_text(&case.input);
    let mut notes = String::new();
    if let Some(Grader::Rubric(rubric)) = case.task.dataset().map(|dataset| &dataset.grader)
        && let Some(count) = required_count(rubric, &task)
    {
        notes += &format!("It must have exactly {count} level-2 (`## `) headings.\n");
    }
    // Without this, a model at temperature 0 would write the same failed revision again.
    for failed in request.parents[0].0 + 1..request.id.0 {
        notes += &format!(
            "An earlier revision was no better, so try another way. {}\n",
            review(CandidateId(failed))?
        );
    }
    Ok(format!(
        "Revise a document that was written for this task.\n\n<task>\n{task}\n</task>\n\n\
         <document>\n{}\n</document>\n\n<review>\n{}\n</review>\n\n\
         Mend every issue of the review, and keep what is good.\n{notes}\
         Reply with the whole revised document and nothing else.",
        document.trim_end(),
        review(request.parents[0])?
    ))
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
        // Else the first and the last line may belong to two code blocks of the document.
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
