//! The prompt of `refine`: a document, and the judge's issues with it.

use anyhow::Result;

use super::Request;
use crate::config::Revision;
use crate::store::{CandidateId, RunDir, Stage, Trial, read_journal};

pub(super) fn prompt(revision: &Revision, run: &RunDir, request: &Request, document: &str) -> Result<String> {
    let review = |id: CandidateId| {
        let mut feedback = String::new();
        read_journal(&run.candidate(id).trials_file(Stage::Search), |trial: Trial| {
            feedback = trial.feedback
        })?;
        anyhow::Ok(feedback)
    };
    let task = &revision.task;
    let mut notes = String::new();
    if let Some(count) = revision.headings {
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
