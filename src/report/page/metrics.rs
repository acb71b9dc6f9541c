//! The metrics of trials and candidates, and the table of those of the baseline and the best.

use std::collections::BTreeSet;

use super::roles;
use super::space::text;
use crate::config::Split;
use crate::report::RunView;
use crate::report::table::{DisplayTable, named};
use crate::store::{CandidateId, Manifest, Metrics};
use crate::strategy::{figure, tidy};

/// These metrics are sums that only restate the score, so they are not shown.
const BOOKKEEPING: [&str; 2] = ["weight_hit", "weight_total"];
const MOST_ROWS: usize = 200;

fn is_shown(name: &str) -> bool {
    !BOOKKEEPING.contains(&name)
}

/// Scores are stored without the error of summing. A metric that kept it could round the other way.
fn metric_figure(value: f64) -> String {
    figure(tidy(value))
}

/// The first `most` metrics, each as its name and its figure.
pub fn figures(metrics: &Metrics, most: usize) -> Vec<[String; 2]> {
    let shown = metrics.iter().filter(|(name, _)| is_shown(name));
    shown.take(most).map(|(name, value)| [text(name, 80), metric_figure(*value)]).collect()
}

/// A side's means on the test tasks. Where the verdict has its own estimate of one, that stands in its place, so that
/// the page has one value for it.
fn held_out(run: &RunView, manifest: &Manifest) -> Metrics {
    let mut means = manifest.test_metrics.clone();
    let Some(verdict) = run.board.verdict.as_ref().filter(|verdict| verdict.on == Split::Test) else {
        return means;
    };
    let is_baseline = manifest.candidate_id == CandidateId::BASELINE;
    for (name, mean) in &mut means {
        if let Some(claim) = verdict.metrics.get(name) {
            *mean = if is_baseline { claim.baseline } else { claim.best };
        } else if name == "score" && manifest.test_objective.map(figure) == Some(metric_figure(*mean)) {
            *mean = if is_baseline { verdict.baseline } else { verdict.best }.unwrap_or(*mean);
        }
    }
    means
}

/// Every metric of the baseline and the featured candidate, whatever reported it.
pub fn table(run: &RunView) -> Option<DisplayTable> {
    let mode = &run.config.overrides.mode;
    let baseline = run.baseline()?;
    let featured = roles::featured(run).filter(|&id| id != CandidateId::BASELINE);
    let other = run.manifests.iter().find(|manifest| Some(manifest.candidate_id) == featured);
    let [first, second] = roles::sides(run);
    let searched = match mode {
        _ if mode.has_search() => ", in search",
        _ if mode.has_winner() => ", before the verdict",
        _ => "",
    };
    let columns = [
        (format!("{first}, held out"), Some(held_out(run, baseline))),
        (format!("{second}, held out"), other.map(|other| held_out(run, other))),
        (format!("{first}{searched}"), Some(baseline.deciding_metrics().clone())),
        (format!("{second}{searched}"), other.map(|other| other.deciding_metrics().clone())),
    ];
    // Where two given versions are compared, these are the verdict's trials, and its own table has their figures.
    let is_claimed = |name: &str| {
        !mode.has_winner()
            && run.board.verdict.as_ref().is_some_and(|verdict| verdict.metrics.contains_key(name))
    };
    let names = columns.iter().filter_map(|(_, means)| means.as_ref()).flat_map(Metrics::keys);
    let names: BTreeSet<&String> = names.filter(|name| is_shown(name) && !is_claimed(name)).collect();
    let row = |name: &String| {
        let mut cells = named([("metric", Some(name.clone()))]);
        for (heading, means) in &columns {
            let mean = means.as_ref().and_then(|means| means.get(name));
            cells.push((heading.clone(), mean.copied().map(metric_figure)));
        }
        cells
    };
    Some(DisplayTable::of(names.into_iter().take(MOST_ROWS).map(row))).filter(|table| !table.rows.is_empty())
}
