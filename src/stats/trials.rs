//! A table of trials in memory. It is stored by column and holds each name once, since a run can have millions.

use std::borrow::Borrow;
use std::num::{NonZeroU32, NonZeroU64};
use std::ops::Deref;
use std::sync::Arc;

use indexmap::IndexSet;

/// One trial, as it is added to a table.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Configurations are compared only within their group.
    pub group: Option<String>,
    pub config: String,
    pub task: String,
    pub passed: bool,
    pub repeat: Option<String>,
    pub seed: Option<String>,
    pub seconds: Option<f64>,
    pub tokens: Option<f64>,
    pub cost_usd: Option<f64>,
    pub turns: Option<f64>,
    pub first_attempt_passed: Option<bool>,
    pub planned: Option<bool>,
    pub tags: Vec<String>,
    pub score: Option<f64>,
    /// Whether a lower score is better.
    pub minimize: bool,
    /// The search whose winner was measured.
    pub search: Option<String>,
}

/// A name that all who use it share. It takes one pointer, where an `Arc<str>` would take two.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(Arc<String>);

impl Label {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for Label {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Label {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// A position in a set, counted from 1 so that a missing one takes no more room.
type Id = NonZeroU32;

fn id_at(position: usize) -> Id {
    u32::try_from(position + 1).ok().and_then(Id::new).expect("so many names do not fit in memory")
}

fn position_of(id: Id) -> usize {
    id.get() as usize - 1
}

/// A column ends at its last value, so one that a table lacks takes no memory.
#[derive(Debug)]
struct Column<T>(Vec<Option<T>>);

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Column<T> {
    fn get(&self, at: usize) -> Option<T> {
        self.0.get(at).copied().flatten()
    }

    fn set(&mut self, at: usize, value: Option<T>) {
        if value.is_some() && at >= self.0.len() {
            self.0.resize(at + 1, None);
        }
        if let Some(cell) = self.0.get_mut(at) {
            *cell = value;
        }
    }
}

/// Numbers are stored with their bits inverted. That is 0 only for a NaN, so a missing one takes no more room.
#[derive(Debug, Default)]
struct Numbers(Column<NonZeroU64>);

impl Numbers {
    fn get(&self, at: usize) -> Option<f64> {
        self.0.get(at).map(|bits| f64::from_bits(!bits.get()))
    }

    fn set(&mut self, at: usize, value: Option<f64>) {
        self.0.set(at, value.and_then(|value| NonZeroU64::new(!value.to_bits())));
    }
}

/// The trials of a table, an experiment or a run, in the order in which they were added.
#[derive(Debug, Default)]
pub struct Trials {
    labels: IndexSet<Label>,
    tag_lists: IndexSet<Vec<String>>,
    passed: Vec<bool>,
    group: Column<Id>,
    config: Column<Id>,
    task: Column<Id>,
    repeat: Column<Id>,
    seed: Column<Id>,
    search: Column<Id>,
    tags: Column<Id>,
    seconds: Numbers,
    tokens: Numbers,
    cost_usd: Numbers,
    turns: Numbers,
    score: Numbers,
    minimize: Column<()>,
    first_attempt_passed: Column<bool>,
    planned: Column<bool>,
}

impl Trials {
    pub fn len(&self) -> usize {
        self.passed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.passed.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = TrialRow<'_>> + Clone {
        (0..self.len()).map(|at| TrialRow { table: self, at })
    }

    pub fn push(&mut self, trial: Observation) {
        self.set(self.len(), trial);
    }

    /// Replaces the trial at this position, or adds one if that is just past the end.
    pub fn set(&mut self, at: usize, trial: Observation) {
        if at == self.len() {
            self.passed.push(false);
        }
        self.passed[at] = trial.passed;
        for (column, name) in [
            (&mut self.group, trial.group),
            (&mut self.config, Some(trial.config)),
            (&mut self.task, Some(trial.task)),
            (&mut self.repeat, trial.repeat),
            (&mut self.seed, trial.seed),
            (&mut self.search, trial.search),
        ] {
            column.set(at, name.map(|name| id_at(intern(&mut self.labels, &name))));
        }
        let tags = Some(trial.tags).filter(|tags| !tags.is_empty());
        self.tags.set(at, tags.map(|tags| id_at(self.tag_lists.insert_full(tags).0)));
        self.seconds.set(at, trial.seconds);
        self.tokens.set(at, trial.tokens);
        self.cost_usd.set(at, trial.cost_usd);
        self.turns.set(at, trial.turns);
        self.score.set(at, trial.score);
        self.minimize.set(at, trial.minimize.then_some(()));
        self.first_attempt_passed.set(at, trial.first_attempt_passed);
        self.planned.set(at, trial.planned);
    }

    /// The table's own copy of a name.
    pub fn label(&mut self, name: &str) -> Label {
        let position = intern(&mut self.labels, name);
        self.labels[position].clone()
    }

    /// Takes the score and its direction from each trial that is chosen.
    pub fn drop_scores(&mut self, is_chosen: impl Fn(TrialRow) -> bool) {
        for at in 0..self.len() {
            if is_chosen(TrialRow { table: self, at }) {
                self.score.set(at, None);
                self.minimize.set(at, None);
            }
        }
    }

    /// The position of the first trial that has the group, config, task, repeat and seed of an earlier one. A trial
    /// without a repeat is no copy.
    pub fn first_copy(&self) -> Option<usize> {
        let key = |at: usize| {
            [&self.group, &self.config, &self.task, &self.repeat, &self.seed].map(|it| it.get(at))
        };
        let mut order: Vec<usize> = (0..self.len()).filter(|&at| self.repeat.get(at).is_some()).collect();
        order.sort_unstable_by_key(|&at| (key(at), at));
        order.windows(2).filter(|pair| key(pair[0]) == key(pair[1])).map(|pair| pair[1]).min()
    }
}

fn intern(labels: &mut IndexSet<Label>, name: &str) -> usize {
    labels.get_index_of(name).unwrap_or_else(|| labels.insert_full(Label(Arc::new(name.into()))).0)
}

impl FromIterator<Observation> for Trials {
    fn from_iter<I: IntoIterator<Item = Observation>>(trials: I) -> Self {
        let mut table = Self::default();
        trials.into_iter().for_each(|trial| table.push(trial));
        table
    }
}

/// One trial of a table. Its methods give the fields of the [`Observation`] that was added.
#[derive(Clone, Copy)]
pub struct TrialRow<'a> {
    table: &'a Trials,
    at: usize,
}

impl<'a> TrialRow<'a> {
    fn label(self, column: &Column<Id>) -> Option<&'a Label> {
        column.get(self.at).map(|id| &self.table.labels[position_of(id)])
    }

    pub fn group(self) -> Option<&'a str> {
        self.label(&self.table.group).map(Label::as_str)
    }

    pub fn config(self) -> &'a str {
        self.label(&self.table.config).expect("every trial is added with a config")
    }

    pub fn task(self) -> &'a Label {
        self.label(&self.table.task).expect("every trial is added with a task")
    }

    pub fn repeat(self) -> Option<&'a Label> {
        self.label(&self.table.repeat)
    }

    pub fn seed(self) -> Option<&'a Label> {
        self.label(&self.table.seed)
    }

    pub fn search(self) -> Option<&'a Label> {
        self.label(&self.table.search)
    }

    pub fn tags(self) -> &'a [String] {
        self.table.tags.get(self.at).map_or(&[], |id| &self.table.tag_lists[position_of(id)])
    }

    pub fn passed(self) -> bool {
        self.table.passed[self.at]
    }

    pub fn seconds(self) -> Option<f64> {
        self.table.seconds.get(self.at)
    }

    pub fn tokens(self) -> Option<f64> {
        self.table.tokens.get(self.at)
    }

    pub fn cost_usd(self) -> Option<f64> {
        self.table.cost_usd.get(self.at)
    }

    pub fn turns(self) -> Option<f64> {
        self.table.turns.get(self.at)
    }

    pub fn score(self) -> Option<f64> {
        self.table.score.get(self.at)
    }

    pub fn minimize(self) -> bool {
        self.table.minimize.get(self.at).is_some()
    }

    pub fn first_attempt_passed(self) -> Option<bool> {
        self.table.first_attempt_passed.get(self.at)
    }

    pub fn planned(self) -> Option<bool> {
        self.table.planned.get(self.at)
    }
}

/// One or more trials of a table, such as those of one configuration.
pub(super) struct Selection<'a> {
    table: &'a Trials,
    positions: Vec<u32>,
}

impl<'a> Selection<'a> {
    /// Adds `trial` to the selection under `key`.
    pub fn add<K: std::hash::Hash + Eq>(all: &mut indexmap::IndexMap<K, Self>, key: K, trial: TrialRow<'a>) {
        let selection = all.entry(key).or_insert_with(|| Self { table: trial.table, positions: Vec::new() });
        selection.positions.push(u32::try_from(trial.at).expect("so many trials do not fit in memory"));
    }

    pub fn first(&self) -> TrialRow<'a> {
        TrialRow { table: self.table, at: self.positions[0] as usize }
    }

    pub fn iter(&self) -> impl Iterator<Item = TrialRow<'a>> + Clone {
        self.positions.iter().map(|&at| TrialRow { table: self.table, at: at as usize })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(task: &str, repeat: Option<&str>, seconds: Option<f64>) -> Observation {
        Observation { task: task.into(), repeat: repeat.map(Into::into), seconds, ..Observation::default() }
    }

    #[test]
    fn a_missing_number_stays_missing_and_zero_stays_zero() {
        let values = [None, Some(0.0), None, Some(-0.0), Some(f64::MIN), None];
        let mut table: Trials = values.iter().map(|&seconds| trial("t", None, seconds)).collect();
        let bits = |table: &Trials| table.iter().map(|it| it.seconds().map(f64::to_bits)).collect::<Vec<_>>();
        assert_eq!(bits(&table), values.map(|value| value.map(f64::to_bits)));
        table.set(1, trial("u", None, None));
        let replaced = table.iter().nth(1).unwrap();
        assert_eq!((table.len(), replaced.task().as_str(), replaced.seconds()), (6, "u", None));
    }

    #[test]
    fn the_first_copy_is_the_earliest_row_that_repeats_another() {
        let rows = [
            ("a", None),
            ("a", None),
            ("a", Some("0")),
            ("b", Some("0")),
            ("b", Some("0")),
            ("a", Some("0")),
        ];
        let table =
            |count| rows[..count].iter().map(|&(task, repeat)| trial(task, repeat, None)).collect::<Trials>();
        assert_eq!([table(4).first_copy(), table(6).first_copy()], [None, Some(4)]);
    }
}
