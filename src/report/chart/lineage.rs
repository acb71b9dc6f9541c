//! The lineage of a run's candidates. Each generation has a column, and the winner and its ancestors are in the top
//! row.

use std::collections::{HashMap, HashSet};

use super::Chart;
use crate::report::candidate::Candidate;
use crate::report::mark::Mark;
use crate::report::words::rounded;
use crate::store::CandidateId;

const NODE: (f64, f64) = (124.0, 28.0);
/// Seven generations, as the quick start has, fit the page's width.
const PITCH: (f64, f64) = (139.0, 36.0);
/// Beyond this row, a generation's childless candidates are only counted.
const MOST_ROWS: usize = 8;

/// Draws the tree. Its width grows with the number of generations.
pub fn lineage(candidates: &[Candidate], best: Option<CandidateId>) -> Chart {
    let id = |one: &Candidate| one.manifest.candidate_id;
    let mut best_line: HashSet<CandidateId> = best.into_iter().collect();
    for one in candidates.iter().rev() {
        if best_line.contains(&id(one)) {
            best_line.extend(&one.manifest.parent_candidate_ids);
        }
    }
    let parents: HashSet<_> = candidates.iter().flat_map(|one| &one.manifest.parent_candidate_ids).collect();
    let mut depths = HashMap::new();
    let mut columns = Vec::<Vec<&Candidate>>::new();
    for one in candidates {
        let below =
            one.manifest.parent_candidate_ids.iter().filter_map(|parent| Some(depths.get(parent)? + 1));
        let depth: usize = below.max().unwrap_or(0);
        depths.insert(id(one), depth);
        columns.resize(columns.len().max(depth + 1), Vec::new());
        columns[depth].push(one);
    }
    let mut places = HashMap::new();
    let mut hidden = Vec::new();
    let corner = |depth: usize, row: usize| (1.0 + PITCH.0 * depth as f64, 2.0 + PITCH.1 * row as f64);
    for (depth, column) in columns.iter_mut().enumerate() {
        let is_needed = |one: &Candidate| best_line.contains(&id(one)) || parents.contains(&id(one));
        column.sort_by_key(|one| !is_needed(one));
        let shown = column.iter().filter(|one| is_needed(one)).count().max(MOST_ROWS);
        if column.len() > shown + 1 {
            hidden.push((corner(depth, shown), column.len() - shown));
            column.truncate(shown);
        }
        // The candidates are put in the order of their parents, so that few lines cross.
        column.sort_by_cached_key(|one| {
            let parent: Option<&(f64, f64)> =
                one.manifest.parent_candidate_ids.first().and_then(|parent| places.get(parent));
            (!best_line.contains(&id(one)), parent.map(|at| at.1 as usize))
        });
        places.extend(column.iter().enumerate().map(|(row, one)| (id(one), corner(depth, row))));
    }
    let lowest = places.values().chain(hidden.iter().map(|(at, _)| at)).map(|at| at.1).fold(0.0, f64::max);
    let width = (PITCH.0 * columns.len() as f64 - PITCH.0 + NODE.0 + 2.0).max(320.0);
    Chart::at_widths("lineage", "Which candidate came from which", &[width], |canvas| {
        for on_best_line in [false, true] {
            for one in columns.iter().flatten().filter(|one| best_line.contains(&id(one)) == on_best_line) {
                let (x, y) = places[&id(one)];
                for from in one.manifest.parent_candidate_ids.iter().filter_map(|parent| places.get(parent)) {
                    let start = from.0 + NODE.0;
                    let level = from.1 + NODE.1 / 2.0;
                    let bend = x - 12.0;
                    let end = y + NODE.1 / 2.0;
                    let turn = (end - level).clamp(-6.0, 6.0);
                    let path = format!(
                        "M{start} {level}H{}q6 0 6 {turn}V{}q0 {turn} 6 {turn}H{x}",
                        bend - 6.0,
                        end - turn
                    );
                    canvas.path(if on_best_line { "line c0" } else { "edge" }, &path);
                }
            }
        }
        for one in columns.iter().flatten() {
            let (x, y) = places[&id(one)];
            canvas.item(Some(id(one)), &one.tip(), |canvas| {
                canvas.rect(if Some(id(one)) == best { "node best" } else { "node" }, (x, y), NODE);
                canvas.mark((x + 13.0, y + NODE.1 / 2.0), one.mark, 0.85);
                canvas.text((x + 24.0, y + NODE.1 / 2.0), "name", &id(one).to_string());
                let score = one.score().map(brief).unwrap_or_default();
                canvas.text((x + NODE.0 - 7.0, y + NODE.1 / 2.0), "end", &score);
            });
        }
        for ((x, y), count) in &hidden {
            canvas.text((x + 8.0, y + NODE.1 / 2.0), "", &format!("and {count} more"));
        }
        let used = Mark::ALL.into_iter().filter(|&mark| columns.iter().flatten().any(|one| one.mark == mark));
        canvas.legend(lowest + PITCH.1 + 8.0, &used.map(Mark::look).collect::<Vec<_>>())
    })
}

/// A score in about five characters.
fn brief(score: f64) -> String {
    match score.abs() {
        0.0 => "0".into(),
        size @ 0.01..1e5 => rounded(score, (3.0 - size.max(1.0).log10().floor()).max(0.0) as usize),
        _ => format!("{score:.1e}"),
    }
}
