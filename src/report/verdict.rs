//! A run's ending in plain words: why it stopped, what it cost, and the verdict.

use super::claims::{claim_lines, goal_headline};
use super::rubric::rubric_lines;
use super::sources::source_lines;
use super::words::{cases_in_groups, chance, dollars, few_groups, in_new_groups, plural};
use super::{RunView, one_line};
use crate::config::{Mode, Split};
use crate::store::{BrokenTrials, CandidateId, Leaderboard, Outcome, RunStatus, StopReason, Verdict};
use crate::strategy::{VerdictStatus, figure, signed};

/// Where a verdict is shown, which decides what its lines leave to other parts.
#[derive(Clone, Copy, PartialEq)]
enum Medium {
    Terminal,
    /// The metrics and data sets are in a table.
    Comment,
    /// The doubts, too, have a place of their own.
    Page,
}

/// What was spent. An unknown cost is never shown as zero.
pub fn spending(board: &Leaderboard) -> String {
    match (board.spent_usd, board.unpriced_steps) {
        (None, _) => "unknown".into(),
        (Some(usd), 0) => dollars(usd),
        (Some(usd), steps) => {
            format!("{} plus {} of unknown cost", dollars(usd), plural(steps as usize, "step"))
        }
    }
}

/// Why the run stopped.
pub(super) fn stop_reason(run: &RunView) -> &'static str {
    match (run.board.status, run.board.stop_reason) {
        (RunStatus::Running, _) => "Still running",
        (_, None) if run.python.is_some() => "Interrupted, or still running",
        (_, None | Some(StopReason::Interrupted)) => "Interrupted",
        (_, Some(StopReason::Budget)) => "The budget is used",
        (_, Some(StopReason::MaxUsd)) => "The next step would not fit under --max-usd",
        (_, Some(StopReason::MaxTrials)) => "The next step would not fit under --max-trials",
        (_, Some(StopReason::MaxTime)) => "--max-time has passed",
        (_, Some(StopReason::Target)) => "--target is reached",
        (_, Some(StopReason::Patience)) => "--patience ran out",
        (_, Some(StopReason::NoChanges)) => {
            "Five proposals in a row changed nothing (each one's log is in its proposal/ folder)"
        }
        (_, Some(StopReason::ScopeViolations)) => "The proposer keeps changing files outside the write scope",
        (_, Some(StopReason::ProposerFailing)) => "The proposer keeps failing",
        (_, Some(StopReason::BrokenBaseline)) => "The baseline is broken",
        (_, Some(StopReason::Tampering)) => "A file that scores depend on changed",
        (_, Some(StopReason::Error)) => "An error stopped the run",
    }
}

/// What the search did and why it stopped.
pub fn stopping(run: &RunView) -> String {
    let reason = stop_reason(run);
    let kept = run.manifests.iter().filter(|manifest| manifest.outcome == Outcome::Keep).count();
    format!(
        "{reason}: {}, {kept} kept. Spent: {}.",
        plural(run.manifests.len().saturating_sub(1), "candidate"),
        spending(&run.board)
    )
}

/// The verdict: a headline, then its figures and caveats.
pub fn verdict_lines(run: &RunView) -> Vec<String> {
    [comparison_lines(run, Medium::Terminal), rubric_lines(run), warning_lines(run)].concat()
}

/// The same without the lines of the metrics and data sets, for a report that has them in a table.
pub(super) fn lines_without_claims(run: &RunView) -> Vec<String> {
    [comparison_lines(run, Medium::Comment), warning_lines(run)].concat()
}

/// The same without the doubts either, which [`doubts`] has.
pub(super) fn lines_for_page(run: &RunView) -> Vec<String> {
    [comparison_lines(run, Medium::Page), rubric_lines(run)].concat()
}

/// A sentence for each thing that casts doubt on the run's figures, the gravest first.
pub(super) fn doubts(run: &RunView) -> Vec<String> {
    let voided = run.board.verdict.as_ref().and_then(|verdict| voided_line(run, verdict));
    voided.into_iter().chain(broken_line(run)).chain(warnings(run)).collect()
}

/// What the baseline and the winner are called in a sentence.
pub(super) fn side_names(run: &RunView, verdict: &Verdict) -> [String; 2] {
    match &run.config.overrides.mode {
        Mode::Verify { against } => [format!("`{}`", one_line(against)), "today's version".into()],
        Mode::Ablate { files } => {
            ["the baseline".into(), format!("the version without {}", one_line(&files.join(", ")))]
        }
        _ => ["the baseline".into(), verdict.best_candidate_id.to_string()],
    }
}

/// The errors and timeouts behind the figures, and all that casts doubt on them.
fn warning_lines(run: &RunView) -> Vec<String> {
    let warnings = warnings(run).map(|warning| format!("Warning: {warning}"));
    broken_line(run).into_iter().chain(warnings).collect()
}

/// The warnings of the search, and then those of the verdict.
fn warnings(run: &RunView) -> impl Iterator<Item = String> {
    let of_search = run.board.warnings.iter().map(|warning| &warning.message);
    let of_verdict = run.board.verdict.iter().flat_map(|verdict| &verdict.warnings);
    of_search.chain(of_verdict).map(|warning| format!("{}.", one_line(warning.trim_end_matches('.'))))
}

/// Each side's errors and timeouts in the verdict, if there were any.
fn broken_line(run: &RunView) -> Option<String> {
    let verdict = run.board.verdict.as_ref()?;
    let [baseline, best] = side_names(run, verdict);
    let mut sides = vec![(baseline, verdict.baseline_broken)];
    if verdict.best_candidate_id != CandidateId::BASELINE {
        sides.push((best, verdict.best_broken));
    }
    if sides.iter().all(|(_, broken)| broken.in_words().is_none()) {
        return None;
    }
    let had = |(side, broken): (String, BrokenTrials)| {
        format!("{side} had {}", broken.in_words().unwrap_or("none".into()))
    };
    let sides: Vec<String> = sides.into_iter().map(had).collect();
    Some(format!("In the verdict's trials, {}.", sides.join(", and ")))
}

fn voided_line(run: &RunView, verdict: &Verdict) -> Option<String> {
    let why = verdict.voided.as_ref()?;
    // A resumed ablation does not measure again.
    let remedy = if run.config.overrides.mode.is_ablation() { "a new run" } else { "--resume" };
    Some(format!("The figures support no claim: {why}. Once that is mended, {remedy} measures afresh."))
}

fn comparison_lines(run: &RunView, medium: Medium) -> Vec<String> {
    if run.python.is_some() {
        return vec![
            "Verdict: none. The Python metaharness made this run, and it does not test whether a gain is luck.".into(),
        ];
    }
    let mode = &run.config.overrides.mode;
    if mode.cell().is_some() && !mode.has_verdict() {
        return vec!["Verdict: none, since this run is a variant, control or pilot of an experiment.".into()];
    }
    if let Mode::Refine(_) = mode {
        return vec!["Verdict: none. One judge's marks of one document are no sample.".into()];
    }
    let Some(verdict) = &run.board.verdict else {
        return vec!["Verdict: none, since the run has not finished.".into()];
    };
    let best = verdict.best_candidate_id;
    let is_test = verdict.on == Split::Test;
    let mut lines = vec![headline(run, verdict)];
    if let Mode::Ablate { .. } = mode {
        lines.extend(match verdict.status {
            VerdictStatus::Regressed => Some("So the files help, which `ablate` calls improved.".into()),
            VerdictStatus::Improved => Some("So the files hurt, which `ablate` calls regressed.".into()),
            VerdictStatus::Inconclusive | VerdictStatus::Unchanged => None,
        });
    }
    if let Some(note) = &verdict.note {
        lines.push(format!("There are no figures: {note}."));
    }
    if medium != Medium::Page {
        lines.extend(voided_line(run, verdict));
    }
    let sample = format!(
        "{} × {}",
        cases_in_groups(verdict.cases, verdict.groups),
        plural(verdict.repeats as usize, "fresh repeat")
    );
    if best == CandidateId::BASELINE {
        if let Some(score) = verdict.baseline {
            let tasks = if is_test { "the test tasks, " } else { "" };
            lines.push(format!("It scores {} on {tasks}{sample}.", figure(score)));
        }
        lines.extend(source_lines(verdict));
        return lines;
    }
    if let (Some(before), Some(after), Some(delta)) = (verdict.baseline, verdict.best, verdict.delta) {
        let better = if run.config.direction.sign() < 0.0 { " (lower is better)" } else { "" };
        lines.push(format!(
            "{} → {}{better}: {}, {}; {sample}.",
            figure(before),
            figure(after),
            signed(delta),
            uncertainty(verdict)
        ));
    }
    if let Some(groups) = verdict.groups.filter(|_| verdict.delta.is_some()) {
        lines.extend(few_groups(groups));
    }
    if verdict.stopped_early {
        let why = match verdict.status {
            VerdictStatus::Inconclusive => "more were unlikely to settle it",
            _ => "the answer was clear",
        };
        let trials = plural(verdict.trials.unwrap_or_default(), "trial");
        lines.extend(
            verdict
                .voided
                .is_none()
                .then(|| format!("It stopped after {trials}, since {why}. The figures allow for that.")),
        );
    }
    lines.extend(source_lines(verdict));
    if medium == Medium::Terminal {
        lines.extend(claim_lines(verdict));
    }
    let searched = run
        .baseline()
        .and_then(|baseline| baseline.search_objective)
        .zip(run.best().and_then(|best| best.search_objective));
    if !is_test && mode.has_winner() {
        lines.push(
            "This only measures fit. To learn whether it carries over, add `test_tasks_file` or `split` to metaharness.json."
                .into(),
        );
    } else if let Some((before, after)) = searched.filter(|_| mode.has_search()) {
        lines.push(format!(
            "On the search tasks, which it was fitted to: {} → {}.",
            figure(before),
            figure(after)
        ));
    }
    let is_open = verdict.note.is_none() && verdict.voided.is_none() && verdict.goal.is_none();
    if verdict.status == VerdictStatus::Inconclusive && is_open {
        let cases =
            verdict.more_cases.map(|cases| plural(cases, "more case") + &in_new_groups(verdict.more_groups));
        let ways: Vec<String> = cases
            .into_iter()
            .chain(verdict.more_repeats.map(|repeats| plural(repeats as usize, "more repeat")))
            .collect();
        lines.push(match ways.is_empty() {
            true if verdict.stopped_early => {
                "With --repeats, a new verdict runs every case that often.".into()
            }
            true => {
                "The difference is too small for any practical number of cases or repeats to settle.".into()
            }
            false => format!("If this difference is real, about {} would settle it.", ways.join(" or ")),
        });
    }
    if verdict.solutions_readable && mode.has_search() {
        lines.push(
            "The proposer could read the repository, which holds these tasks' solutions. See that the diff gives none away."
                .into(),
        );
    }
    if verdict.test_looks > 1 {
        let runs = if run.dir.earlier_file().exists() { "this run and those before it" } else { "this run" };
        let is_worn_out = verdict.test_looks >= Verdict::WORN_OUT_LOOKS;
        lines.push(format!(
            "The test tasks have now judged {} winners of {runs}; the interval does not allow for that.{}",
            verdict.test_looks,
            if is_worn_out { " They are wearing out: replace them with new ones." } else { "" }
        ));
    }
    lines
}

fn headline(run: &RunView, verdict: &Verdict) -> String {
    let mode = &run.config.overrides.mode;
    let [baseline, mut best] = side_names(run, verdict);
    let tasks = match verdict.split.unwrap_or(verdict.on) {
        Split::Test => "the held-out test tasks",
        _ if !mode.has_winner() => "the project's tasks",
        Split::Selection => "the selection tasks that chose it",
        Split::Search => "the tasks that chose it",
    };
    match mode {
        Mode::Verify { .. } => best = "Today's version".into(),
        Mode::Ablate { .. } => best = best.replacen("the", "The", 1),
        Mode::Prune(_) => best = format!("The shorter file, {best},"),
        _ => {}
    }
    let finding = match (verdict.status, &verdict.goal) {
        _ if verdict.best_candidate_id == CandidateId::BASELINE => match mode {
            Mode::Verify { .. } => format!("Today's version does not differ from {baseline}"),
            Mode::Prune(_) => "There is no shorter file to judge".into(),
            _ => "No candidate beat the baseline".into(),
        },
        (_, Some(goal)) => format!("{best} {} on {tasks}", goal_headline(verdict, goal, &baseline)),
        (VerdictStatus::Improved, _) => format!("{best} is better than {baseline} on {tasks}"),
        (VerdictStatus::Regressed, _) => format!("{best} is worse than {baseline} on {tasks}"),
        (VerdictStatus::Inconclusive, _) => {
            format!("{best} was not shown to differ from {baseline} on {tasks}")
        }
        (VerdictStatus::Unchanged, _) => format!("{best} scores the same as {baseline} on {tasks}"),
    };
    format!("Verdict: {}. {finding}.", verdict.status.name())
}

fn uncertainty(verdict: &Verdict) -> String {
    match (verdict.ci95, verdict.p_value) {
        (Some([low, high]), Some(p)) => {
            format!("95% interval {} to {}, {}", signed(low), signed(high), chance(p))
        }
        (None, _) => "with no interval".into(),
        _ => "the same in every repeat".into(),
    }
}
