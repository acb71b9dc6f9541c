//! All the values measured on one arm. The order in which they arrive does not affect any result.

use std::collections::BTreeMap;

use crate::stats::{Moments, differ, in_unit};

/// One repeat's values by case, with NaN for a case that was not run. While there are few distinct values, as with
/// pass/fail scores, each case takes one byte.
#[derive(Clone, Debug)]
enum RepeatValues {
    Coded { codes: Vec<u8>, values: Vec<f64> },
    Plain(Vec<f64>),
}

impl RepeatValues {
    fn new(cases: usize) -> Self {
        Self::Coded { codes: vec![0; cases], values: vec![f64::NAN] }
    }

    fn get(&self, case: usize) -> Option<f64> {
        let value = match self {
            Self::Coded { codes, values } => values[usize::from(codes[case])],
            Self::Plain(values) => values[case],
        };
        (!value.is_nan()).then_some(value)
    }

    fn set(&mut self, case: usize, value: f64) {
        match self {
            Self::Plain(values) => values[case] = value,
            Self::Coded { codes, values } => {
                let code = values.iter().position(|known| *known == value).unwrap_or(values.len());
                if code == values.len() {
                    values.push(value);
                }
                if let Ok(code) = u8::try_from(code) {
                    codes[case] = code;
                } else {
                    let mut plain: Vec<f64> = codes.iter().map(|code| values[usize::from(*code)]).collect();
                    plain[case] = value;
                    *self = Self::Plain(plain);
                }
            }
        }
    }
}

/// One arm's values by repeat and case.
#[derive(Clone, Debug, Default)]
pub struct Record {
    repeats: BTreeMap<u32, RepeatValues>,
    count: usize,
    /// The largest absolute value.
    pub largest: f64,
}

impl Record {
    pub const fn new() -> Self {
        Self { repeats: BTreeMap::new(), count: 0, largest: 0.0 }
    }

    /// Stores a value, unless the trial has one. Returns whether another repeat of the case disagrees.
    pub fn insert(&mut self, case: usize, repeat: u32, value: f64, cases: usize) -> bool {
        if self.get(case, repeat).is_some() {
            return false;
        }
        self.repeats.entry(repeat).or_insert_with(|| RepeatValues::new(cases)).set(case, value);
        self.count += 1;
        self.largest = self.largest.max(value.abs());
        self.values(case).any(|(_, other)| differ(value, other))
    }

    pub fn get(&self, case: usize, repeat: u32) -> Option<f64> {
        self.repeats.get(&repeat)?.get(case)
    }

    /// A case's repeats and their values, in the order of the repeats.
    pub fn values(&self, case: usize) -> impl Iterator<Item = (u32, f64)> {
        self.repeats.iter().filter_map(move |(repeat, values)| Some((*repeat, values.get(case)?)))
    }

    pub fn moments(&self, case: usize) -> Moments {
        self.values(case).map(|(_, value)| value).collect()
    }

    /// The moments of all cases, in this unit.
    pub fn cells(&self, cases: usize, unit: f64) -> Vec<Moments> {
        let mut cells = vec![Moments::default(); cases];
        for values in self.repeats.values() {
            for (case, cell) in cells.iter_mut().enumerate() {
                if let Some(value) = values.get(case) {
                    cell.add(in_unit(value, unit));
                }
            }
        }
        cells
    }

    /// How many trials it holds.
    pub fn count(&self) -> usize {
        self.count
    }

    /// This arm's and the other's values of a case, at the repeats that both have run.
    pub fn pairs(&self, other: &Self, case: usize) -> impl Iterator<Item = (f64, f64)> {
        self.values(case).filter_map(move |(repeat, value)| Some((value, other.get(case, repeat)?)))
    }

    /// How many repeats have been started.
    pub fn rounds(&self) -> u32 {
        self.repeats.len() as u32
    }
}
