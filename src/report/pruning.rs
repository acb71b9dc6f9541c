//! What `prune` has found, in words.

use super::claims::interval;
use super::words::plural;
use super::{shorten, text_table};
use crate::run::{PartStatus, PrunedPart, PruningResult};
use crate::strategy::signed;

/// The costs that the table may show, of which it takes the first that is known.
const SHOWN_COSTS: [&str; 4] = ["cost_usd", "tokens", "turns", "seconds"];

/// A row for each part, and what the rows do not say.
pub fn pruning_text(pruning: &PruningResult) -> String {
    let PruningResult { file, by, sections, .. } = pruning;
    let cost =
        SHOWN_COSTS.into_iter().find(|name| sections.iter().any(|part| part.costs.contains_key(*name)));
    let cost = cost.unwrap_or("cost");
    let row = |part: &PrunedPart| {
        let finding = match part.status {
            PartStatus::Helps => "helps: kept",
            PartStatus::Hurts => "hurts: left out",
            PartStatus::NoEffectShown => "no effect shown: left out",
            PartStatus::Pinned => "pinned: kept",
        };
        let mut cells = vec![part.number.to_string(), shorten(&part.title, 32)];
        for change in [part.score, part.costs.get(cost).copied()] {
            cells.push(change.map_or("-".into(), |change| signed(change.delta)));
            cells.push(interval(change.map(|change| change.ci95)));
        }
        cells.push(finding.into());
        cells
    };
    let mut text = format!(
        "What each {by} of {file} adds to a trial, from {} of {}:\n{}The intervals of a column hold together 95% of the time.\n",
        plural(pruning.trials, "trial"),
        plural(pruning.subsets, "subset"),
        text_table(&["", by, "score", "interval", cost, "interval", "finding"], sections.iter().map(row)),
    );
    if pruning.trials < pruning.usual_trials {
        text += &format!(
            "A limit ended the subsets before their usual {} trials, so even a large effect may not show. For a\n\
             closer look, start a new run with a higher one.\n",
            pruning.usual_trials
        );
    }
    if sections.iter().any(|part| part.status == PartStatus::NoEffectShown) {
        text += &format!(
            "\"No effect shown\" is not \"useless\": the {by} may do as much as its interval allows, or matter for work\n\
             that these tasks do not have. Keep it with --pin NUMBER.\n"
        );
    }
    let kept = sections.iter().filter(|part| part.kept).count();
    if kept < sections.len() {
        let PruningResult { bytes_before, bytes_after, .. } = pruning;
        text += &format!(
            "The shorter file has {kept} of {}, and {bytes_after} of {bytes_before} bytes.\n",
            plural(sections.len(), by)
        );
    }
    text
}
