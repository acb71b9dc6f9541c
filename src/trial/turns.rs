//! The order in which the two sides of a verdict run, so that whatever changes over time meets both alike.

use std::collections::HashSet;

use crate::stats::derive_seed;
use crate::task::TaskSet;

/// In a verdict with one stage, a task whose cases are cheaper together is started about this many times for each side.
pub const BLOCKS: usize = 4;

/// Cases that one side runs, and then the other.
#[derive(Clone, Debug)]
pub struct VerdictTurn {
    pub repeat: u32,
    /// Their positions in the task set, in order.
    pub cases: Vec<usize>,
    pub kind: TurnKind,
    /// Whether the side that usually goes second goes first.
    pub is_swapped: bool,
    /// Whether it has all cases of a task that is slow to start.
    pub is_whole_suite: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TurnKind {
    Case,
    /// A random share of the cases of a task that answers many in one process.
    Block,
    SharedCheckout,
}

/// The turns of the `wanted` cases at these repeats, each repeat in a random order of its own. Cases that really fail are then scattered
/// over time, however the user's file is sorted, and an outage shows as a streak. The tasks with the hashes `slow` take
/// too long to start for more than one block, and the others get about `starts` blocks over all repeats.
pub(super) fn turns(
    set: &TaskSet,
    wanted: &HashSet<usize>,
    repeats: &[u32],
    seed: u64,
    slow: &[&str],
    starts: usize,
) -> Vec<VerdictTurn> {
    let blocks = starts.div_ceil(repeats.len().max(1));
    let mut all = Vec::new();
    for &repeat in repeats {
        let draw = |purpose: &str, case: usize| derive_seed(seed ^ u64::from(repeat), purpose, case as u64);
        let turn = |kind, cases: Vec<usize>| {
            // A block keeps the order of its pass, so that one outage can favour a side in only one block of it. So does
            // a lone case, whose pass has a random order already.
            let is_swapped =
                kind == TurnKind::Case && set.cases.len() > 1 && draw("side", cases[0]) >> 63 == 1;
            let is_whole_suite = slow.contains(&set.cases[cases[0]].task.hash.as_str());
            VerdictTurn { repeat, cases, kind, is_swapped, is_whole_suite }
        };
        let mut turns = Vec::new();
        let mut shared = Vec::new();
        let mut start = 0;
        for cases in set.by_task() {
            let task = &cases[0].task;
            let mut positions: Vec<usize> =
                (start..start + cases.len()).filter(|case| wanted.contains(case)).collect();
            start += cases.len();
            if task.shares_checkout {
                shared.extend(positions);
            } else if task.properties.start.is_shared_by_cases() {
                let blocks = if slow.contains(&task.hash.as_str()) { 1 } else { blocks };
                positions.sort_by_cached_key(|&case| draw("block", case));
                let size = positions.len().div_ceil(blocks).max(1);
                for block in positions.chunks_mut(size) {
                    block.sort_unstable();
                    turns.push(turn(TurnKind::Block, block.to_vec()));
                }
            } else {
                turns.extend(positions.into_iter().map(|case| turn(TurnKind::Case, vec![case])));
            }
        }
        if !shared.is_empty() {
            turns.push(turn(TurnKind::SharedCheckout, shared));
        }
        // A pass opens with the first case, here as in the search.
        let is_first = |turn: &VerdictTurn| turn.kind == TurnKind::Case && turn.cases == [0];
        turns.sort_by_cached_key(|turn| (!is_first(turn), draw("order", turn.cases[0])));
        all.extend(turns);
    }
    all
}
