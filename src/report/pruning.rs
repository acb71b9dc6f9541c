//! What `prune` has found, in words.

use super::claims::interval;
use super::words::plural;
use super::{shorten, text_table};
use crate::run::{PartStatus, PrunedPart, PruningResult};
use crate::strategy::signed;

/// The costs that the table may show, of which it takes the first that is known.
const SHOWN_COSTS: [&str; 4] = ["cost_usd", "tokens", "turns", "seconds"];

/// The cost that a table of the parts shows, if any is known.
pub(super) fn shown_cost(pruning: &PruningResult) -> Option<&'static str> {
    SHOWN_COSTS.into_iter().find(|name| pruning.sections.iter().any(|part| part.costs.contains_key(*name)))
}

pub(super) fn part_finding(status: PartStatus) -> &'static str {
    match status {
        PartStatus::Helps => "helps: kept",
        PartStatus::Hurts => "hurts: left out",
        PartStatus::NoEffectShown => "no effect shown: left out",
        PartStatus::Pinned => "pinned: kept",
    }
}

/// A row for each part, and what the rows do not say.
pub fn pruning_text(pruning: &PruningResult) -> String {
    let PruningResult { file, by, sections, .. } = pruning;
    let cost = shown_cost(pruning).unwrap_or("cost");
    let row = |part: &PrunedPart| {
        let mut cells = vec![part.number.to_string(), shorten(&part.title, 32)];
        for change in [part.score, part.costs.get(cost).copied()] {
            cells.push(change.map_or("-".into(), |change| signed(change.delta)));
            cells.push(interval(change.map(|change| change.ci95)));
        }
        cells.push(part_finding(part.status).into());
        cells
    };
    let notes: String = pruning_notes(pruning).into_iter().map(|note| note + "\n").collect();
    format!(
        "What each {by} of {file} adds to a trial, from {} of {}:\n{}{notes}",
        plural(pruning.trials, "trial"),
        plural(pruning.subsets, "subset"),
        text_table(&["", by, "score", "interval", cost, "interval", "finding"], sections.iter().map(row)),
    )
}

/// What a table of the parts does not say.
pub(super) fn pruning_notes(pruning: &PruningResult) -> Vec<String> {
    let PruningResult { by, sections, bytes_before, bytes_after, .. } = pruning;
    let mut notes = vec!["The intervals of a column hold together 95% of the time.".to_owned()];
    if pruning.trials < pruning.usual_trials {
        notes.push(format!(
            "A limit ended the subsets before their usual {} trials, so even a large effect may not show. For a\n\
             closer look, start a new run with a higher one.",
            pruning.usual_trials
        ));
    }
    if sections.iter().any(|part| part.status == PartStatus::NoEffectShown) {
        notes.push(format!(
            "\"No effect shown\" is not \"useless\": the {by} may do as much as its interval allows, or matter for work\n\
             that these tasks do not have. Keep it with --pin NUMBER."
        ));
    }
    let kept = sections.iter().filter(|part| part.kept).count();
    if kept < sections.len() {
        notes.push(format!(
            "The shorter file has {kept} of {}, and {bytes_after} of {bytes_before} bytes.",
            plural(sections.len(), by)
        ));
    }
    notes
}
