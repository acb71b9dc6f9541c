//! What the loop keeps, when it stops, what it pays, and how it resumes.

use serde_json::json;

use super::doubles::Unreliable;
use super::project::Project;
use crate::config::Overrides;
use crate::store::{CandidateId, RunStatus, StopReason};
use crate::strategy::VerdictStatus;

#[test]
fn each_kind_of_candidate_gets_its_outcome_and_the_winner_a_verdict() {
    let texts = ["a b c", "a", "a b c", "crash a b c d", "FAIL", "a b c d"];
    let run = Project::new(&texts, json!({})).optimize();
    assert_eq!(run.outcomes(), ["baseline", "keep", "discard", "no-change", "crash", "crash", "keep"]);
    assert_eq!(run.scores(), [Some(2.0), Some(3.0), Some(1.0), Some(3.0), None, None, Some(4.0)]);
    assert_eq!(run.parents(), [0, 1, 1, 1, 1, 1]);
    assert_eq!(run.manifests[4].outcome_summary, "gave no score on `words`: it crashed");
    assert_eq!(run.manifests[5].outcome_summary, "the proposer failed: it gave up");
    assert_eq!((run.board.status, run.board.stop_reason), (RunStatus::Finished, Some(StopReason::Budget)));
    let verdict = run.board.verdict.unwrap();
    assert_eq!(
        (verdict.status, verdict.baseline, verdict.best),
        (VerdictStatus::Improved, Some(2.0), Some(4.0))
    );
}

#[test]
fn minimizing_keeps_the_lower_score() {
    let run = Project::new(&["a b c", "a"], json!({"direction": "minimize"})).optimize();
    assert_eq!(run.outcomes(), ["baseline", "discard", "keep"]);
    assert_eq!(run.board.verdict.unwrap().delta, Some(-1.0));
}

#[test]
fn a_round_keeps_only_its_last_winner() {
    let config = json!({"proposal_batch_size": 3, "default_budget": 1, "jobs": 3});
    let run = Project::new(&["a b c", "a b c d e", "a b c d"], config).optimize();
    assert_eq!(run.outcomes(), ["baseline", "discard", "keep", "discard"]);
    assert!(run.manifests[1].outcome_summary.ends_with("then c0002 of the same round beat it"));
    assert_eq!(run.manifests[3].compared_with, Some(CandidateId(2)));
}

#[test]
fn each_limit_stops_the_search_with_its_reason() {
    let rising = ["a b c", "a b c d", "a b c d e"].as_slice();
    for (texts, config, reason, candidates) in [
        (rising, json!({"target": 4}), StopReason::Target, 3),
        (&["a b c", "a", "b", "c"], json!({"patience": 2}), StopReason::Patience, 4),
        (&["one two"; 7], json!({}), StopReason::NoChanges, 6),
        (&["FAIL"; 7], json!({}), StopReason::ProposerFailing, 6),
    ] {
        let run = Project::new(texts, config).optimize();
        assert_eq!((run.board.stop_reason, run.manifests.len()), (Some(reason), candidates));
        assert_eq!(run.board.verdict.is_none(), reason == StopReason::ProposerFailing);
    }
}

#[test]
fn a_baseline_without_a_score_stops_the_run_before_any_proposal() {
    let project = Project::new(&["a b c"], json!({}));
    project.write("baseline/text.txt", "crash");
    let run = project.optimize();
    assert_eq!((run.board.stop_reason, run.count_events("proposing")), (Some(StopReason::BrokenBaseline), 0));
    assert!(run.error.unwrap().starts_with("the baseline gave no score on `words`: it crashed"));
}

#[test]
fn after_an_outage_the_proposer_starts_afresh_and_every_session_is_paid_for() {
    let run =
        Project::new(&["a b c"], json!({"backends": {"scripted": {"outages": 2, "usd": 0.25}}})).optimize();
    assert_eq!(run.manifests[1].changed_files, ["text.txt"]);
    assert_eq!((run.manifests[1].cost_usd, run.board.spent_usd), (Some(0.75), Some(0.75)));
    assert_eq!(run.count_events("retrying"), 2);
}

#[test]
fn a_lasting_outage_or_a_fault_that_needs_the_user_stops_the_run_and_scores_nothing() {
    for (text, outages, error) in
        [("a b c", 3, "still unavailable after 3 tries"), ("FATAL", 0, "not logged in\nlog in")]
    {
        let run = Project::new(&[text], json!({"backends": {"scripted": {"outages": outages}}})).optimize();
        assert_eq!((run.board.status, run.outcomes()), (RunStatus::Failed, vec!["baseline"]));
        assert!(run.error.unwrap().contains(error));
    }
}

#[test]
fn a_proposal_of_unknown_cost_is_not_taken_for_a_free_one() {
    let run = Project::new(&["a b c"], json!({"backends": {"scripted": {"usd": null}}})).optimize();
    assert_eq!((run.board.spent_usd, run.board.unpriced_steps), (None, 1));
}

#[test]
fn the_cap_stops_the_search_in_time_to_pay_for_the_verdict() {
    let texts = ["a b c", "a b c d", "a b c d e", "a b c d e f"];
    let project = Project::new(&texts, json!({"max_usd": 13, "backends": {"scripted": {"usd": 2}}}));
    project.write("tasks.json", json!([{"id": "words", "type": "word_count", "path": "text.txt", "usd": 1}]));
    let run = project.optimize();
    // The baseline takes $2, each keep $4, and the verdict $2.
    assert_eq!(
        (run.board.stop_reason, run.outcomes()),
        (Some(StopReason::MaxUsd), vec!["baseline", "keep", "keep"])
    );
    assert_eq!(run.board.spent_usd, Some(12.0));
    assert_eq!(run.board.verdict.unwrap().status, VerdictStatus::Improved);
}

#[test]
fn a_resume_replays_the_unfinished_round_without_paying_for_it_again() {
    let texts = ["a b c", "a", "a b c d"];
    let config = json!({"backends": {"scripted": {"usd": 1}}});
    let unbroken = Project::new(&texts, config.clone()).optimize();

    let project = Project::new(&texts, config);
    let first = project.optimize_with(Overrides { budget: Some(2), ..Overrides::default() }, |_| {});
    // A kill just before the round's last write leaves its proposal and trials, but no manifest.
    std::fs::remove_file(first.dir.candidate(CandidateId(2)).manifest_file()).unwrap();
    let executor = Unreliable::default();
    let resumed = project.optimize_with(Overrides { budget: Some(3), ..Overrides::default() }, |plan| {
        plan.executor = Box::new(executor.clone());
    });
    assert_eq!((resumed.outcomes(), resumed.scores()), (unbroken.outcomes(), unbroken.scores()));
    assert_eq!(resumed.board.spent_usd, Some(3.0));
    assert_eq!(
        *executor.ran.lock().unwrap(),
        [3, 3, 3],
        "only the new candidate's trials and its verdict run"
    );
}
