//! Tries the verifier of each case that has its own: it must pass the case's solution, and fail when no work is done.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use indexmap::IndexMap;

use super::findings::{Findings, Level};
use crate::budget::Halt;
use crate::grader::CaseData;
use crate::input::{Problem, some_of};
use crate::process::clip;
use crate::run::state::Run;
use crate::stats::derive_seed;
use crate::store::{CandidateId, Stage};
use crate::task::{CaseProof, ProofTrial, Proving, Task};

const ROW: &str = "verifiers";
/// How many cases of a task a quick check tries.
const QUICK_CASES: usize = 8;

/// What may be wrong with a verifier.
struct Flaw {
    level: Level,
    /// Completes the sentence "2 of 12 verifiers …".
    what: &'static str,
    fix: &'static str,
    /// The trial that shows it, or `Some(None)` if no trial does.
    shown_by: fn(&CaseProof) -> Option<Option<&ProofTrial>>,
}

fn solved_if(proof: &CaseProof, is_flawed: fn(Option<f64>) -> bool) -> Option<Option<&ProofTrial>> {
    proof.solved.as_ref().filter(|trial| is_flawed(trial.score)).map(Some)
}

fn untouched_if(proof: &CaseProof, is_flawed: fn(Option<f64>) -> bool) -> Option<Option<&ProofTrial>> {
    is_flawed(proof.untouched.score).then_some(Some(&proof.untouched))
}

fn cannot_pass(proof: &CaseProof) -> Option<Option<&ProofTrial>> {
    solved_if(proof, |score| score.is_none_or(|score| score <= 0.0))
}

const FLAWS: [Flaw; 6] = [
    Flaw {
        level: Level::Fail,
        what: "do not pass their own solution",
        fix: "mend those cases or name them in `exclude`, since no agent may be able to pass; a verifier that downloads its tools needs a network",
        shown_by: cannot_pass,
    },
    Flaw {
        level: Level::Fail,
        what: "pass with no work done",
        fix: "mend those cases or name them in `exclude`, since they measure nothing",
        shown_by: |proof| untouched_if(proof, |score| score >= Some(1.0)),
    },
    Flaw {
        level: Level::Warn,
        what: "give their own solution less than 1",
        fix: "see that `reward` names a reward of which 1 is full marks",
        shown_by: |proof| solved_if(proof, |score| score.is_some_and(|score| 0.0 < score && score < 1.0)),
    },
    Flaw {
        level: Level::Warn,
        what: "give more than 0 with no work done",
        fix: "expect scores that start above 0",
        shown_by: |proof| untouched_if(proof, |score| score.is_some_and(|score| 0.0 < score && score < 1.0)),
    },
    Flaw {
        level: Level::Warn,
        what: "give no reward with no work done",
        fix: "have them write a reward of 0, or set `ungraded_score`, since a candidate that fails such a case has no score",
        shown_by: |proof| {
            untouched_if(proof, |score| score.is_none()).filter(|_| cannot_pass(proof).is_none())
        },
    },
    Flaw {
        level: Level::Warn,
        what: "have no solution to be tried on",
        fix: "add one, or look into the feedback if no candidate ever passes them",
        shown_by: |proof| proof.solved.is_none().then_some(None),
    },
];

impl Flaw {
    /// The problem, if any of `proofs` has this flaw. Only if it `may_quote` does it say anything of a case.
    fn find(&self, task: &Task, proofs: &[CaseProof], may_quote: bool) -> Option<Problem> {
        let flawed: Vec<_> =
            proofs.iter().filter_map(|proof| Some((&proof.case, (self.shown_by)(proof)?))).collect();
        let (first, trial) = flawed.first()?;
        let mut what =
            format!("{} of {} verifiers of `{}` {}", flawed.len(), proofs.len(), task.id, self.what);
        if !may_quote {
            return Some(Problem::new(what + ", which `metaharness check` names", self.fix));
        }
        what += &format!(": {}", some_of(flawed.iter().map(|(case, _)| case), 30));
        if let Some(trial) = trial {
            what += &format!(". On {first}: {}", clip(trial.feedback.trim(), 800));
        }
        Some(Problem::new(what, self.fix))
    }
}

/// The tasks that `is_wanted` picks, each with its cases of all splits. A worker's machine cannot be tried from here.
fn cases_to_prove<'a>(run: &Run<'a>, is_wanted: fn(Proving) -> bool) -> Vec<(&'a Task, Vec<&'a CaseData>)> {
    let mut tasks: IndexMap<&str, (&Task, Vec<&CaseData>)> = IndexMap::new();
    let mut seen = HashSet::new();
    for case in run.plan.sets.sets().flat_map(|(_, set)| &set.cases) {
        let task = &*case.task;
        if run.plan.executor.runs_here()
            && is_wanted(task.kind.proving())
            && seen.insert((&task.hash, &case.data.id))
        {
            tasks.entry(&task.hash).or_insert((task, Vec::new())).1.push(&case.data);
        }
    }
    tasks.into_values().collect()
}

/// Stops a run that has not paid for a trial yet if a verifier is broken, and warns of one that may be.
pub(in crate::run) fn prove_verifiers(run: &Run) -> Result<(), Halt> {
    if run.dir.candidate(CandidateId::BASELINE).trials_file(Stage::Search).exists() {
        return Ok(());
    }
    for (task, cases) in cases_to_prove(run, |proving| proving == Proving::Always) {
        let proofs = task.kind.prove_cases(run.context, task, &cases)?;
        let mut failures = Vec::new();
        for flaw in &FLAWS {
            // Only an error, which stops the run, may name a held-out case.
            let Some(problem) = flaw.find(task, &proofs, flaw.level == Level::Fail) else { continue };
            match flaw.level {
                Level::Fail => failures.push(problem.to_string()),
                Level::Ok | Level::Warn => run.events.warn(problem.to_string())?,
            }
        }
        if !failures.is_empty() {
            return Err(anyhow!(
                "{}\nNothing was scored with them. After changing a task or its keys, start a new run.",
                failures.join("\n")
            )
            .into());
        }
    }
    Ok(())
}

/// Adds the rows about verifiers, and returns whether the baseline can be scored with them. This calls no model.
pub(super) fn check_verifiers(run: &Run, is_quick: bool, found: &mut Findings) -> Result<bool, Halt> {
    let mut can_score = true;
    for (task, mut cases) in cases_to_prove(run, |proving| proving != Proving::Never) {
        let count = cases.len();
        if is_quick {
            cases.sort_by_cached_key(|case| {
                derive_seed(run.config.seed, case.id.as_deref().unwrap_or_default(), 2)
            });
            cases.truncate(QUICK_CASES);
        }
        cases.sort_by_key(|case| &case.id);
        let proofs = match task.kind.prove_cases(run.context, task, &cases).map_err(Halt::from) {
            Err(Halt::Failed(error)) => {
                found.fail(ROW, format!("{error:#}"), "mend that, and check again");
                return Ok(false);
            }
            other => other?,
        };
        let rows = found.0.len();
        for flaw in &FLAWS {
            if let Some(problem) = flaw.find(task, &proofs, true) {
                can_score &= flaw.level != Level::Fail;
                found.flag(flaw.level, ROW, problem);
            }
        }
        if found.0.len() == rows {
            let sample =
                if cases.len() < count { format!(" (a sample of the {count})") } else { String::new() };
            let proven = match cases.len() {
                1 => format!("the one verifier of `{}` passes its solution and fails", task.id),
                all => format!("all {all} of `{}` pass their solution and fail", task.id),
            };
            found.ok(ROW, format!("{proven} with no work done{sample}"), None);
        }
    }
    Ok(can_score)
}
