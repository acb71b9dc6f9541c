//! One group's mean scores and their comparisons, in words and rows.

use super::table::{DisplayTable, named};
use super::words::{A_IS_BETTER, B_IS_BETTER, NO_CLEAR_DIFFERENCE, NO_SHARED_TASK, p_value, plural};
use crate::stats::{ALPHA, Analysis, FEWEST_REPEATS, FEWEST_TASKS, Over, ScoreComparison, Scores};
use crate::strategy::{figure, signed};

/// One group's part of an analysis's scores.
pub(super) struct ScoreFindings<'a> {
    scores: Vec<&'a Scores>,
    comparisons: Vec<&'a ScoreComparison>,
}

impl<'a> ScoreFindings<'a> {
    /// Returns `None` if the group's scores say no more than its pass rates.
    pub fn of(analysis: &'a Analysis, group: &Option<String>) -> Option<Self> {
        let scores: Vec<_> = analysis.scores.iter().filter(|one| one.group == *group).collect();
        let comparisons = analysis.score_comparisons.iter().filter(|pair| pair.group == *group).collect();
        (!scores.is_empty()).then_some(Self { scores, comparisons })
    }

    fn wins(&self, config: &str) -> usize {
        self.comparisons.iter().filter(|pair| pair.better.as_deref() == Some(config)).count()
    }

    /// The configuration that is shown to score better than every other.
    pub fn winner(&self) -> Option<&'a str> {
        let others = self.scores.len() - 1;
        self.scores
            .iter()
            .map(|one| one.config.as_str())
            .find(|config| others > 0 && self.wins(config) == others)
    }

    /// Whether another configuration is shown to score better than `config`.
    pub fn is_beaten(&self, config: &str) -> bool {
        let mut own = self.comparisons.iter().filter(|pair| pair.a == config || pair.b == config);
        own.any(|pair| pair.better.as_ref().is_some_and(|better| better != config))
    }

    /// A headline, then its caveats.
    pub fn verdict(&self) -> Vec<String> {
        let way = if self.scores[0].minimize { "better (lower)" } else { "higher" };
        let shown = self.comparisons.iter().filter(|pair| pair.better.is_some()).count();
        let mut lines = vec![match (self.winner(), &self.scores[..]) {
            (_, [only]) => {
                format!("{} has a mean score of {}.", only.config, only.mean.map_or("nothing".into(), figure))
            }
            (Some(name), [a, b]) => {
                format!("{name} scores {way} than {}.", if a.config == name { &b.config } else { &a.config })
            }
            (Some(name), all) => format!("{name} scores {way} than the {} others.", all.len() - 1),
            _ if shown == 0 => format!("No configuration is shown to score {way} than another."),
            _ => format!(
                "The scores differ in {shown} of {} comparisons, but none is shown to beat all others.",
                self.comparisons.len()
            ),
        }];
        if self.comparisons.iter().any(|pair| pair.over != Over::Tasks) {
            lines.push(format!("With fewer than {FEWEST_TASKS} tasks the test of the scores is over repeats or searches, and holds for these tasks only."));
        }
        if self.comparisons.iter().any(|pair| pair.over == Over::Tasks && pair.pairs < FEWEST_TASKS) {
            lines.push(format!("To show a difference in score takes {FEWEST_TASKS} shared tasks, or at least {FEWEST_REPEATS} repeats of fewer."));
        }
        if self.comparisons.iter().any(|pair| pair.over == Over::Searches && pair.pairs < FEWEST_REPEATS) {
            lines.push(format!("To tell two ways to search apart takes at least {FEWEST_REPEATS} searches of each; raise --trials."));
        }
        if self.scores.iter().any(|one| one.unscored_trials > 0) {
            lines.push("A trial without a score is in no mean, so a configuration that has one is never said to score better.".into());
        }
        lines
    }

    pub fn means(&self) -> DisplayTable {
        DisplayTable::of(self.scores.iter().map(|one| {
            named([
                ("config", Some(one.config.clone())),
                ("mean score", one.mean.map(figure)),
                ("tasks", Some(one.tasks.to_string())),
                ("unscored trials", (one.unscored_trials > 0).then(|| one.unscored_trials.to_string())),
            ])
        }))
    }

    pub fn pairs(&self) -> Option<DisplayTable> {
        let table = DisplayTable::of(self.comparisons.iter().map(|pair| {
            let finding = match &pair.better {
                Some(better) if *better == pair.a => A_IS_BETTER,
                Some(_) => B_IS_BETTER,
                None if pair.tasks == 0 => NO_SHARED_TASK,
                None if pair.p_holm.is_some_and(|p| p < ALPHA) => "no claim: unscored trials",
                None => NO_CLEAR_DIFFERENCE,
            };
            named([
                ("a", Some(pair.a.clone())),
                ("b", Some(pair.b.clone())),
                ("finding", Some(finding.into())),
                ("b - a", pair.delta.map(signed)),
                ("95% interval", pair.ci95.map(|ends| ends.map(signed).join(" to "))),
                (
                    "pairs",
                    Some(match pair.over {
                        Over::Tasks => plural(pair.pairs, "task"),
                        Over::Repeats => plural(pair.pairs, "repeat"),
                        Over::Searches if pair.pairs == 1 => "1 search".into(),
                        Over::Searches => format!("{} searches", pair.pairs),
                    }),
                ),
                ("p", pair.p_value.map(p_value)),
                ("Holm p", pair.p_holm.map(p_value)),
            ])
        }));
        (!table.rows.is_empty()).then_some(table)
    }
}
