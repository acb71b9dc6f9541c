//! The lines that say what became of each commit or mutation.

use std::collections::BTreeMap;

use crate::input::plural;
use crate::report::shorten;
use crate::taskgen::{Examined, Reason};

fn name_of(commit: &Examined) -> String {
    format!("{} {}", commit.id.trim_start_matches("git-"), shorten(&commit.subject, 70))
}

/// The line for a task that was proved after the limit had been reached.
pub(super) fn extra_line(commit: &Examined) -> String {
    format!(
        "extra   {}: one more than --limit allows, so the one that was begun last is left out",
        name_of(commit)
    )
}

pub(super) fn outcome_line(commit: &Examined) -> String {
    let name = name_of(commit);
    let detail =
        commit.detail.as_ref().map(|detail| format!(" ({})", shorten(detail, 300))).unwrap_or_default();
    commit
        .dropped
        .map_or(format!("kept    {name}"), |reason| format!("dropped {name}: {}{detail}", reason.text()))
}

/// `noun` is what was examined, in the singular.
pub(super) fn summary(examined: &[Examined], noun: &str, seconds: f64) -> String {
    let mut counts: BTreeMap<Reason, usize> = BTreeMap::new();
    examined
        .iter()
        .filter_map(|commit| commit.dropped)
        .for_each(|reason| *counts.entry(reason).or_default() += 1);
    let line = |(reason, count): (&Reason, &usize)| {
        format!(
            "{count:>6}  {}{}\n",
            reason.text(),
            reason.remedy().map(|remedy| format!(" ({remedy})")).unwrap_or_default()
        )
    };
    format!(
        "Kept {} of {} in {seconds:.1} s.{}\n{}",
        examined.len() - counts.values().sum::<usize>(),
        plural(examined.len(), noun),
        if counts.is_empty() { String::new() } else { format!(" Dropped, because the {noun}:") },
        counts.iter().map(line).collect::<String>()
    )
}
