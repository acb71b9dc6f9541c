//! Which cases of a pass run together.

use super::TrialTable;
use crate::budget::{Budget, Purchase};
use crate::task::{Start, TaskSet};

/// Divides one pass's missing cases among batches. Cases that are cheaper together get this many `processes`.
pub(super) fn group(
    budget: &Budget,
    set: &TaskSet,
    known: &TrialTable,
    repeat: u32,
    mut cases: Vec<usize>,
    processes: usize,
) -> Vec<Vec<usize>> {
    let shares_checkout = |case: &usize| set.cases[*case].task.shares_checkout;
    let mut groups = Vec::new();
    if cases.iter().any(shares_checkout) {
        // After a kill, finished tasks run again only if later ones depend on the files they left.
        let is_needed = |case: &usize| known.0.get(&(*case, repeat)).is_none_or(|done| done.changed_checkout);
        groups.push((0..set.cases.len()).filter(shares_checkout).filter(is_needed).collect());
    }
    cases.retain(|case| !shares_checkout(case));
    for mut cases in cases.chunk_by(|&a, &b| set.cases[a].task.hash == set.cases[b].task.hash) {
        let task = &set.cases[cases[0]].task;
        let mut size = 1;
        if task.properties.start.is_shared_by_cases() {
            if budget.must_learn_price(&Purchase::Trials(task.id.clone())) {
                groups.extend(cases.split_off(..1).map(<[usize]>::to_vec));
            }
            let processes = if task.properties.start == Start::PerPass { 1 } else { processes };
            size = cases.len().div_ceil(processes).max(1);
        }
        groups.extend(cases.chunks(size).map(<[usize]>::to_vec));
    }
    groups
}
