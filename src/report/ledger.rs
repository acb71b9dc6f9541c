//! The ledger: one row per candidate.

use std::collections::HashSet;

use serde_json::json;

use super::{Row, RunView, change_of, description_of, score_of, shorten, text_table};
use crate::store::Manifest;
use crate::strategy::figure;

/// Declares the columns and their values in one place, so that JSON and TSV cannot drift apart.
macro_rules! columns {
    ($names:ident, fn $row:ident($($argument:ident: $type:ty),*) { $($name:ident $(: $value:expr)?),* $(,)? } from $record:ident) => {
        /// The keys of a row, in order.
        pub const $names: &[&str] = &[$(stringify!($name)),*];

        fn $row($($argument: $type),*) -> Row {
            let mut row = Row::with_capacity($names.len());
            $(row.insert(stringify!($name).into(), columns!(@value $record, $name $(, $value)?));)*
            row
        }
    };
    (@value $record:ident, $name:ident) => { json!($record.$name) };
    (@value $record:ident, $name:ident, $value:expr) => { json!($value) };
}
pub(super) use columns;

columns!(LEDGER_COLUMNS, fn row(run: &RunView, manifest: &Manifest, is_best: bool) {
    run_id: run.dir.id(),
    benchmark_name: run.config.benchmark_name,
    candidate_id,
    parent_candidate_ids,
    is_best: is_best,
    objective,
    valid,
    proposal_applied,
    outcome,
    outcome_summary,
    changed_file_count: manifest.changed_files.len(),
    change_manifest_valid,
    change_manifest_change_count,
    change_manifest_components,
    change_attribution_summary,
    change_attribution_verdict_counts,
    frontier_rank,
    search_objective,
    test_objective,
    token_input,
    token_output,
    cost_usd,
    tool_call_count,
    changed_files,
    scope_violation_paths,
    class_violation_classes,
    leakage_violation_tokens,
    proposal_summary,
    validation_summary,
    evaluation_summary,
    round,
    origin,
    complete,
    trial_count,
    standard_error,
    compared_with,
    delta,
    hypothesis,
    predicted_fixes,
    fixed,
    broken,
    fixed_count,
    broken_count,
    proposer,
    try_trials,
    try_usd,
} from manifest);

/// The rows, by id. They hold no time or path, so equal searches give equal ledgers.
pub fn ledger(run: &RunView) -> Vec<Row> {
    let best = run.best().map(|best| best.candidate_id);
    run.manifests.iter().map(|manifest| row(run, manifest, Some(manifest.candidate_id) == best)).collect()
}

/// The name of the case if there is one, or else how many there are.
fn cases(names: &[String], count: usize) -> String {
    match names {
        [] => String::new(),
        [only] => shorten(only, 24),
        _ => count.to_string(),
    }
}

/// The ledger for people.
pub fn ledger_text(view: &RunView) -> String {
    let best = view.best().map(|best| best.candidate_id);
    let proposers: HashSet<_> = view.manifests.iter().filter_map(|it| it.proposer.as_ref()).collect();
    let has_several = proposers.len() > 1 || view.config.proposer.contains(',');
    let row = |manifest: &Manifest| {
        let mut cells = vec![
            format!(
                "{}{}",
                manifest.candidate_id,
                if Some(manifest.candidate_id) == best { "*" } else { "" }
            ),
            manifest.parent_candidate_ids.iter().map(ToString::to_string).collect::<Vec<_>>().join("+"),
            manifest.outcome.name().into(),
            score_of(manifest),
            change_of(manifest),
            manifest.test_objective.map(figure).unwrap_or_default(),
            cases(&manifest.predicted_fixes, manifest.predicted_fixes.len()),
            cases(&manifest.fixed, manifest.fixed_count),
            cases(&manifest.broken, manifest.broken_count),
            manifest.cost_usd.map_or("unknown".into(), super::words::amount),
            shorten(&description_of(manifest), 100),
        ];
        if has_several {
            cells.insert(2, manifest.proposer.clone().unwrap_or_default());
        }
        cells
    };
    let mut header = vec![
        "candidate",
        "parent",
        "outcome",
        "score",
        "change",
        "test",
        "predicted",
        "fixed",
        "broken",
        "usd",
        "what was tried",
    ];
    if has_several {
        header.insert(2, "proposer");
    }
    let partial = view.manifests.iter().any(|manifest| manifest.objective.is_some() && !manifest.complete);
    text_table(&header, view.manifests.iter().map(row))
        + if partial { "* best; ~ dropped before all cases were run\n" } else { "* best\n" }
}
