//! Candidates, counts and money in a few words.

pub(super) use crate::input::plural;
use crate::stats::FEWEST_TASKS;
use crate::store::{Manifest, Outcome};
use crate::strategy::{figure, signed};

// What a comparison of `b` with `a` finds.
pub(super) const A_IS_BETTER: &str = "a is better";
pub(super) const B_IS_BETTER: &str = "b is better";
pub(super) const NO_CLEAR_DIFFERENCE: &str = "no clear difference";
pub(super) const NO_SHARED_TASK: &str = "no shared task";

/// A score, with `~` if it comes from only some of the cases.
pub fn score_of(manifest: &Manifest) -> String {
    manifest
        .objective
        .map_or("-".into(), |score| format!("{}{}", if manifest.complete { "" } else { "~" }, figure(score)))
}

/// The paired difference from the candidate that had to be beaten.
pub fn change_of(manifest: &Manifest) -> String {
    manifest.delta.map(signed).unwrap_or_default()
}

/// What was tried, or what went wrong with it.
pub fn description_of(manifest: &Manifest) -> String {
    match manifest.idea() {
        _ if !manifest.valid => manifest.outcome_summary.clone(),
        "" if manifest.outcome == Outcome::Baseline => {
            manifest.evaluation_summary.split(';').next().unwrap_or_default().into()
        }
        "" if manifest.changed_files.is_empty() => manifest.outcome_summary.clone(),
        "" => format!("changed {}", manifest.changed_files.join(", ")),
        idea => idea.into(),
    }
}

pub(super) fn dollars(usd: f64) -> String {
    format!("${}", amount(usd))
}

/// Dollars without the sign. A small amount is never shown as 0.
pub(super) fn amount(usd: f64) -> String {
    if usd <= 0.0 || usd >= 0.1 {
        format!("{usd:.2}")
    } else if usd >= 1e-4 {
        format!("{usd:.4}")
    } else {
        // Two significant digits.
        let decimals = (1.0 - usd.log10().floor()) as usize;
        format!("{usd:.decimals$}")
    }
}

/// Such as "40 cases in 12 groups".
pub(super) fn cases_in_groups(cases: usize, groups: Option<usize>) -> String {
    plural(cases, "case")
        + &groups.map(|groups| format!(" in {}", plural(groups, "group"))).unwrap_or_default()
}

/// What follows "more cases" when the cases come in groups.
pub(super) fn in_new_groups(groups: Option<usize>) -> String {
    groups.map(|groups| format!(" in {}", plural(groups, "new group"))).unwrap_or_default()
}

/// Why even a large difference on many cases is inconclusive, if the groups are too few.
pub(super) fn few_groups(groups: usize) -> Option<String> {
    (groups < FEWEST_TASKS).then(|| {
        format!("Each group counts as one observation, and it takes {FEWEST_TASKS} to show a difference.")
    })
}

/// A p-value in a sentence.
pub(super) fn chance(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {}", rounded(p, 3)) }
}

/// A number with this many decimals. A half goes away from zero, also when it is a half but for floating-point
/// error: 105/400 and the mean of 80 fifths that equals it must read alike.
pub(super) fn rounded(value: f64, decimals: usize) -> String {
    let scale = 10_f64.powi(decimals as i32);
    let units = (value * scale + 1e-7_f64.copysign(value)).round();
    // Adding 0 turns -0 into 0.
    format!("{:.decimals$}", units / scale + 0.0)
}

/// A share of 1 in percentage points. Every rate that people read is rounded here.
pub(super) fn points(share: f64) -> String {
    rounded(100.0 * share, 1)
}

/// A difference of two rates in points, with a plus sign if it is a rise.
pub(super) fn signed_points(difference: f64) -> String {
    let text = points(difference);
    if difference > 0.0 && text != "0.0" { format!("+{text}") } else { text }
}

pub(super) fn percent(rate: f64) -> String {
    format!("{}%", points(rate))
}

pub(super) fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { rounded(p, 3) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_rounds_away_from_zero_from_either_side_of_floating_point_error() {
        for rate in [0.2625_f64.next_down(), 0.2625, 0.2625_f64.next_up()] {
            assert_eq!(
                [percent(rate), signed_points(rate), signed_points(-rate)],
                ["26.3%", "+26.3", "-26.3"]
            );
        }
        assert_eq!(percent(0.262_499), "26.2%");
        assert_eq!([0.0, 1e-5, -1e-5].map(signed_points), ["0.0"; 3]);
    }
}
