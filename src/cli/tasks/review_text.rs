//! The reviews of tasks, as text for people.

use std::collections::BTreeMap;

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};

use crate::cli::output::is_terminal;
use crate::input::{first_few, plural, some_of};
use crate::report::{for_terminal, shorten};
use crate::taskgen::{FlagKind, Review};

/// How many doubtful prompts are shown in full, and how many other flagged tasks get a line.
const MOST_IN_FULL: usize = 10;
const MOST_LINES: usize = 60;
/// The most lines of a prompt, of tests or of a solution.
const PANE_LINES: usize = 24;
/// A narrower terminal gets the three below each other.
const SIDE_BY_SIDE_FROM: u16 = 150;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Flagged,
    All,
    /// Every task, with nothing cut short.
    Whole,
}

pub(super) fn review_text(reviews: &[Review], run: Option<&str>, detail: Detail) -> String {
    let mut flagged: Vec<&Review> = reviews.iter().filter(|review| !review.flags.is_empty()).collect();
    flagged.sort_by_key(|review| !review.has_doubtful_prompt());
    let mut text = String::new();
    if detail == Detail::Flagged {
        let count = flagged.iter().take(MOST_IN_FULL).filter(|review| review.has_doubtful_prompt()).count();
        let (first, rest) = flagged.split_at(count);
        text.extend(first.iter().map(|review| in_full(review, detail)));
        text.extend(
            first_few(rest.iter().map(|review| in_a_line(review)), MOST_LINES)
                .into_iter()
                .map(|line| line + "\n"),
        );
        text += if rest.is_empty() { "" } else { "\n" };
    } else {
        text.extend(reviews.iter().map(|review| in_full(review, detail)));
    }
    text += &format!("Flagged {} of {}.", flagged.len(), plural(reviews.len(), "task"));
    text +=
        if detail == Detail::Flagged { " --all shows every task, and --task ID all of one.\n" } else { "\n" };
    let mut counts: BTreeMap<FlagKind, usize> = BTreeMap::new();
    flagged
        .iter()
        .flat_map(|review| &review.flags)
        .for_each(|flag| *counts.entry(flag.kind).or_default() += 1);
    text.extend(counts.iter().map(|(kind, count)| format!("{count:>6}  {}: {}\n", kind.name(), kind.text())));
    let count = |is_counted: fn(&Review) -> bool| reviews.iter().filter(|review| is_counted(review)).count();
    let unsolved = count(|review| review.solution.is_none());
    if unsolved > 0 {
        text += &format!("Tasks with no known solution to compare the prompt with: {unsolved}.\n");
    }
    if let Some(run) = run {
        let tried = count(|review| review.trials.is_some());
        text += &format!("The run {run} has scored trials of {tried} of them.");
        text += &match count(|review| review.changed_since_run) {
            0 => "\n".into(),
            changed => format!(" Another {changed} changed since, so their trials do not count.\n"),
        };
    }
    text
}

fn in_a_line(review: &Review) -> String {
    let flags =
        review.flags.iter().map(|flag| format!("{} ({})", flag.kind.name(), some_of(&flag.evidence, 1)));
    format!("{}  {}", review.id, shorten(&flags.collect::<Vec<_>>().join(", "), 240))
}

fn in_full(review: &Review, detail: Detail) -> String {
    let most = |usual: usize| if detail == Detail::Whole { usize::MAX } else { usual };
    let trials = review.trials.map(|it| format!(", {} of {} passed", it.passed, plural(it.scored, "trial")));
    let mut text = format!("== {} ({}{})\n", review.id, review.file, trials.unwrap_or_default());
    for flag in &review.flags {
        text += &format!("{}: {}\n", flag.kind.name(), flag.reason);
        text.extend(first_few(&flag.evidence, most(5)).iter().map(|line| format!("  - {line}\n")));
    }
    let titles = ["Prompt", "Tests", "Solution"];
    let panes = [&review.prompt, &review.tests, review.solution.as_deref().unwrap_or("It is not known.")]
        .map(|pane| {
            let lines = pane.lines().map(|line| for_terminal(&line.replace('\t', "    ")).into_owned());
            let lines = lines.map(|line| if line.len() > most(1000) { shorten(&line, 1000) } else { line });
            first_few(lines, most(PANE_LINES))
        });
    let width = console::Term::stdout().size().1;
    if is_terminal() && width >= SIDE_BY_SIDE_FROM {
        let mut table = Table::new();
        table
            .load_style(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width);
        table.set_header(titles).add_row(panes.map(|lines| lines.join("\n")));
        table.set_constraints([ColumnConstraint::Absolute(Width::Fixed(width / 3)); 3]);
        return format!("{text}{}\n\n", table.trim_fmt());
    }
    for (title, lines) in titles.iter().zip(panes) {
        text += &format!("{title}:\n");
        text.extend(lines.iter().map(|line| format!("    {line}").trim_end().to_owned() + "\n"));
    }
    text + "\n"
}
