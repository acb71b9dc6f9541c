//! Tries the tasks' verifiers with Harbor's `oracle` agent, which runs the solution, and with `nop`, which does nothing.

use std::ops::ControlFlow;

use anyhow::{Result, bail};

use super::folder::TaskFolder;
use super::job::{HarborJob, Request};
use super::outcome::{Outcome, Retry};
use crate::env::{Notice, Variables};
use crate::task::{CaseProof, ProofTrial};

/// A trial whose failure may pass is run this often.
const TRIES: usize = 2;

/// The proof of each of `folders`, in order.
pub(super) fn prove(job: &HarborJob, folders: &[&TaskFolder]) -> Result<Vec<CaseProof>> {
    let agents_of =
        |folder: &TaskFolder| ["nop"].into_iter().chain(folder.has_solution().then_some("oracle"));
    let wanted: Vec<(&TaskFolder, &str)> =
        folders.iter().flat_map(|&folder| agents_of(folder).map(move |agent| (folder, agent))).collect();
    let mut outcomes: Vec<Option<Outcome>> = wanted.iter().map(|_| None).collect();
    let mut last_words = String::new();
    for _ in 0..TRIES {
        let is_open = |outcome: &Option<Outcome>| {
            outcome.as_ref().is_none_or(|outcome| outcome.score.is_err_and(|retry| retry != Retry::No))
        };
        let open: Vec<usize> = (0..wanted.len()).filter(|&at| is_open(&outcomes[at])).collect();
        if open.is_empty() {
            break;
        }
        let request = |&at: &usize| Request {
            folder: wanted[at].0,
            agent: wanted[at].1,
            variables: Variables::default(),
        };
        job.context.notify(Notice::TrialsStarted(open.len()));
        let ended = job.run(&open.iter().map(request).collect::<Vec<_>>(), &mut |index, end| {
            outcomes[open[index]] = Some(Outcome::of(&end, job.options.reward.as_deref()));
            job.context.notify(Notice::TrialsDone(1));
            ControlFlow::Continue(())
        })?;
        last_words = ended.explain();
        if !ended.was_ready {
            break;
        }
    }
    if let Some(problem) = job.engine().map(|engine| engine.problem()).transpose()?.flatten() {
        bail!("{problem}");
    }
    let Some(outcomes) = outcomes.into_iter().collect::<Option<Vec<Outcome>>>() else {
        bail!("{last_words}")
    };

    let mut proofs: Vec<CaseProof> = Vec::new();
    for ((folder, agent), outcome) in wanted.into_iter().zip(outcomes) {
        let trial = ProofTrial { score: outcome.score.ok(), feedback: outcome.feedback };
        match proofs.last_mut().filter(|_| agent == "oracle") {
            Some(proof) => proof.solved = Some(trial),
            None => proofs.push(CaseProof { case: folder.name.clone(), untouched: trial, solved: None }),
        }
    }
    Ok(proofs)
}
