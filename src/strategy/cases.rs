//! The cases of a search: their weights, which of them run together, and the seeded order of screens.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

/// The cases that one execution runs. They are always measured together.
pub type Group = Vec<usize>;

#[derive(Clone, Debug)]
pub struct Cases {
    pub weights: Vec<f64>,
    /// In seeded order, with the groups that carry no weight last.
    pub groups: Vec<Group>,
}

impl Cases {
    pub fn new(weights: Vec<f64>, group_of: &[usize], seed: u64) -> Self {
        assert_eq!(weights.len(), group_of.len(), "every case has a weight and a group");
        let mut members = BTreeMap::<usize, Group>::new();
        for (case, group) in group_of.iter().enumerate() {
            members.entry(*group).or_default().push(case);
        }
        let mut groups: Vec<Group> = members.into_values().collect();
        groups.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        groups.sort_by_key(|group| group.iter().all(|case| weights[*case] == 0.0));
        Self { weights, groups }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// The first groups that hold at least `size` cases.
    pub fn screen(&self, size: usize) -> &[Group] {
        &self.groups[..groups_needed(&self.groups, size)]
    }
}

/// How many of the first groups are needed to hold `size` cases.
pub fn groups_needed<'a>(groups: impl IntoIterator<Item = &'a Group>, size: usize) -> usize {
    let mut held = 0;
    let mut needed = 0;
    for group in groups {
        if held >= size {
            break;
        }
        held += group.len();
        needed += 1;
    }
    needed
}
