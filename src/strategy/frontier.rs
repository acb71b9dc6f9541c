//! The `frontier` strategy: candidates also build on the Pareto frontier and on the winners of single cases, and
//! lineages that win different cases are merged.

use serde::Deserialize;

use super::compare;
use super::kind::{Parents, Standings, Strategy};
use crate::stats::derive_seed;

#[derive(Deserialize)]
pub(super) struct Frontier {
    proposal_batch_size: i32,
    seed: u64,
}

impl Strategy for Frontier {
    /// A frontier needs at least two lineages.
    fn batch_size(&self) -> usize {
        self.proposal_batch_size.max(2) as usize
    }

    fn next_parents(&self, standings: &Standings) -> Parents {
        let contenders = (standings.contenders)();
        let rows: Vec<Vec<f64>> = contenders.iter().map(|contender| contender.case_means.clone()).collect();
        let wins = contenders.iter().zip(case_wins(&rows));
        let weights: Vec<usize> =
            wins.map(|(contender, wins)| wins + usize::from(contender.is_on_frontier)).collect();
        let has_others = weights.iter().skip(1).any(|&weight| weight > 0);
        // Every other candidate builds on the best, and the rest on a contender that is drawn by its weight.
        let parent_at = |position: usize| {
            if position.is_multiple_of(2) || !has_others {
                return standings.best;
            }
            let draw = derive_seed(self.seed, "parent", (standings.next_candidate + position) as u64);
            contenders[1 + draw_weighted(&weights[1..], draw)].candidate
        };
        let promising = contenders
            .iter()
            .filter_map(|other| Some((merge_promise(&rows[0], &other.case_means)?, other.candidate)));
        let mut partners: Vec<(f64, usize)> = promising.collect();
        partners.sort_by(|a, b| b.0.total_cmp(&a.0));
        Parents {
            for_proposals: (0..self.batch_size()).map(parent_at).collect(),
            merge_partners: partners.into_iter().map(|(_, candidate)| candidate).collect(),
        }
    }
}

/// How many cases each row wins. Rows are candidates, and a tie goes to the earlier one.
fn case_wins(rows: &[Vec<f64>]) -> Vec<usize> {
    let mut wins = vec![0; rows.len()];
    for case in 0..rows.first().map_or(0, Vec::len) {
        let better = |best: usize, row: usize| {
            if compare(rows[row][case], rows[best][case]).is_gt() { row } else { best }
        };
        wins[(0..rows.len()).fold(0, better)] += 1;
    }
    wins
}

/// Draws a position with a chance in proportion to its weight, given a uniform 64-bit `draw`.
fn draw_weighted(weights: &[usize], draw: u64) -> usize {
    let mut left = draw % weights.iter().sum::<usize>().max(1) as u64;
    for (position, &weight) in weights.iter().enumerate() {
        match left.checked_sub(weight as u64) {
            Some(rest) => left = rest,
            None => return position,
        }
    }
    0
}

/// The most that merging `other` into `best` could add: the sum of its leads. `None` unless each leads somewhere.
fn merge_promise(best: &[f64], other: &[f64]) -> Option<f64> {
    let leads = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).filter(|(a, b)| compare(**a, **b).is_gt()).map(|(a, b)| a - b).sum::<f64>()
    };
    Some(leads(other, best)).filter(|&lead| lead > 0.0 && leads(best, other) > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lineage_that_wins_somewhere_is_drawn_or_merged() {
        let rows = [vec![1.0, 1.0, 0.0], vec![1.0, 0.0, 0.0], vec![0.0, 0.0, 1.0]];
        assert_eq!(case_wins(&rows), [2, 0, 1]);
        assert_eq!([0, 1, 2, 3].map(|draw| draw_weighted(&[2, 0, 1], draw)), [0, 0, 2, 0]);
        assert_eq!((merge_promise(&rows[0], &rows[1]), merge_promise(&rows[0], &rows[2])), (None, Some(1.0)));
    }
}
