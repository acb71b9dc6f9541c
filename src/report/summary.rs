//! One row per run, for `summarize` and `compare`.

use chrono::DateTime;
use serde_json::json;

use super::ledger::columns;
use super::rubric::RubricSummary;
use super::{Row, RunView};
use crate::store::{CandidateId, Manifest, Outcome, RunConfig, Verdict};
use crate::strategy::VerdictStatus;

const MOST_CHANGED_FILES: usize = 20;

impl RunView {
    fn count(&self, outcome: Outcome) -> usize {
        self.manifests.iter().filter(|manifest| manifest.outcome == outcome).count()
    }

    fn first_gain(&self) -> Option<&Manifest> {
        let baseline = self.baseline().and_then(|baseline| baseline.objective);
        self.manifests.iter().find(|manifest| match self.python {
            Some(_) => manifest.objective > baseline,
            None => manifest.outcome == Outcome::Keep,
        })
    }

    /// Whether the run improved on the baseline. A kept candidate may only have been lucky, so this needs a verdict.
    /// For the Python tool's runs it keeps that tool's meaning, which is that the best is not the baseline.
    fn improved(&self) -> bool {
        match self.python {
            Some(_) => self.best().is_some_and(|best| best.candidate_id != CandidateId::BASELINE),
            None => {
                self.board.verdict.as_ref().is_some_and(|verdict| verdict.status == VerdictStatus::Improved)
            }
        }
    }

    pub(super) fn seconds_until(&self, time: &str) -> Option<f64> {
        let [start, end] =
            [self.config.started_at.as_str(), time].map(|time| DateTime::parse_from_rfc3339(time).ok());
        Some((end? - start?).as_seconds_f64())
    }

    pub(super) fn backend_label(&self) -> String {
        let RunConfig { proposer, model, local_provider, use_oss, .. } = &self.config;
        match (use_oss, model) {
            (Some(true), _) => format!(
                "{proposer}:{}:{}",
                local_provider.as_deref().unwrap_or("default"),
                model.as_deref().unwrap_or("default")
            ),
            (_, Some(model)) => format!("{proposer}:{model}"),
            _ => proposer.clone(),
        }
    }
}

columns!(SUMMARY_COLUMNS, fn row(run: &RunView, config: &RunConfig, best: Option<&Manifest>, verdict: Option<&Verdict>) {
    run_id: run.dir.id(),
    benchmark_name,
    backend_label: run.backend_label(),
    best_candidate_id: best.map(|best| best.candidate_id),
    best_objective: best.and_then(|best| best.objective),
    baseline_objective: run.baseline().and_then(|baseline| baseline.objective),
    best_candidate_outcome: best.map(|best| best.outcome),
    improved: run.improved(),
    search_mode,
    selection_policy,
    proposal_batch_size,
    candidate_count: run.manifests.len(),
    keep_candidate_count: run.count(Outcome::Keep),
    discard_candidate_count: run.count(Outcome::Discard),
    crash_candidate_count: run.count(Outcome::Crash),
    timeout_candidate_count: run.count(Outcome::Timeout),
    no_change_candidate_count: run.count(Outcome::NoChange),
    scope_violation_candidate_count: run.count(Outcome::ScopeViolation),
    class_violation_candidate_count: run.count(Outcome::ClassViolation),
    leakage_violation_candidate_count: run.count(Outcome::LeakageViolation),
    duration_seconds: run.board.completed_at.as_deref().and_then(|time| run.seconds_until(time)),
    first_improving_candidate_id: run.first_gain().map(|first| first.candidate_id),
    best_test_objective: best.and_then(|best| best.test_objective),
    proposal_timeout_seconds,
    model,
    use_oss: config.use_oss.unwrap_or(false),
    local_provider,
    status: run.board.status,
    stop_reason: run.board.stop_reason,
    direction,
    baseline_test_objective: run.baseline().and_then(|baseline| baseline.test_objective),
    verdict_status: verdict.map(|verdict| verdict.status),
    verdict_on: verdict.map(|verdict| verdict.on),
    verdict_delta: verdict.and_then(|verdict| verdict.delta),
    verdict_ci95_low: verdict.and_then(|verdict| verdict.ci95).map(|[low, _]| low),
    verdict_ci95_high: verdict.and_then(|verdict| verdict.ci95).map(|[_, high]| high),
    verdict_p_value: verdict.and_then(|verdict| verdict.p_value),
    spent_usd: run.board.spent_usd,
    unpriced_steps: run.board.unpriced_steps,
} from config);

/// The run's row: the columns, and the keys that only JSON has.
pub fn summary(run: &RunView) -> Row {
    let best = run.best();
    let verdict = run.board.verdict.as_ref();
    let changed = best.map_or(&[][..], |best| &best.changed_files);
    let mut outcomes: Vec<Outcome> = [Outcome::Baseline]
        .into_iter()
        .chain(Outcome::OF_PROPOSALS)
        .chain([Outcome::Unknown])
        .filter(|&outcome| run.count(outcome) > 0)
        .collect();
    outcomes.sort_by_key(|outcome| outcome.name());
    let more = json!({
        "run_dir": run.dir.path().to_string_lossy(),
        "objective": run.config.objective,
        "proposer": run.config.proposer,
        "time_to_first_improvement_seconds": run.first_gain().and_then(|first| run.seconds_until(&first.decided_at)),
        "proposal_applied_count": run.manifests.iter().filter(|manifest| manifest.proposal_applied).count(),
        "valid_candidate_count": run.manifests.iter().filter(|manifest| manifest.valid).count(),
        "candidate_outcome_counts": outcomes.into_iter().map(|outcome| (outcome.name().to_owned(), json!(run.count(outcome)))).collect::<Row>(),
        "best_changed_files": changed[..changed.len().min(MOST_CHANGED_FILES)],
        "best_changed_file_count": changed.len(),
        "best_changed_files_truncated_count": changed.len().saturating_sub(MOST_CHANGED_FILES),
        // Tool caches never enter our snapshots, so only the Python tool's runs have files to leave out.
        "best_transient_files_omitted_count": run.python.as_ref().zip(best).map_or(0, |(python, best)| python.transient_count(best.candidate_id)),
        "started_at": run.config.started_at,
        "completed_at": run.board.completed_at,
        "best_summary": best.map(|best| &best.proposal_summary).filter(|summary| !summary.is_empty()),
        "best_workspace_dir": best.and_then(|best| run.workspace(best)).map(|folder| folder.to_string_lossy().into_owned()),
    });
    // The keys that the Python tool has come first.
    let mut columns = row(run, &run.config, best, verdict).into_iter().peekable();
    let mut row: Row = std::iter::from_fn(|| columns.next_if(|(key, _)| key != "status")).collect();
    row.extend(more.as_object().cloned().unwrap_or_default().into_iter().chain(columns));
    row.extend([
        ("verdict".into(), json!(verdict)),
        ("baseline_rubric".into(), json!(run.baseline().and_then(RubricSummary::of))),
        ("best_rubric".into(), json!(best.and_then(RubricSummary::of))),
    ]);
    row
}
