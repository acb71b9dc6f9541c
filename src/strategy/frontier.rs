//! Several objectives and several lineages: the Pareto frontier, the choice of parents, and what to merge.

use std::cmp::Ordering;

use super::compare;

/// Whether `a` is at least as high as `b` on every axis, and higher on one. A missing value is lowest.
pub fn dominates(a: &[Option<f64>], b: &[Option<f64>]) -> bool {
    let orders = || {
        a.iter().zip(b).map(|(a, b)| a.zip(*b).map_or(a.is_some().cmp(&b.is_some()), |(a, b)| compare(a, b)))
    };
    orders().all(Ordering::is_ge) && orders().any(Ordering::is_gt)
}

/// The positions of the points that no other dominates.
pub fn frontier(points: &[Vec<Option<f64>>]) -> Vec<usize> {
    let mut front: Vec<usize> = Vec::new();
    for (at, point) in points.iter().enumerate() {
        // A twin of a member is undominated too, which spares the comparisons when many tie.
        if front.last().is_some_and(|&last| points[last] == *point) {
            front.push(at);
        } else if !front.iter().any(|&member| dominates(&points[member], point)) {
            front.retain(|&member| !dominates(point, &points[member]));
            front.push(at);
        }
    }
    front
}

/// How many cases each row wins. Rows are candidates, the more senior first, and a tie goes to the senior.
pub fn case_wins(rows: &[Vec<f64>]) -> Vec<usize> {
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
pub fn draw_weighted(weights: &[usize], draw: u64) -> usize {
    let mut left = draw % weights.iter().sum::<usize>().max(1) as u64;
    let hit =
        weights.iter().position(|&weight| left.checked_sub(weight as u64).map(|rest| left = rest).is_none());
    hit.unwrap_or(0)
}

/// The most that merging `other` into `best` could add: the sum of its leads. `None` unless each leads somewhere.
pub fn merge_promise(best: &[f64], other: &[f64]) -> Option<f64> {
    let leads = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).filter(|(a, b)| compare(**a, **b).is_gt()).map(|(a, b)| a - b).sum::<f64>()
    };
    Some(leads(other, best)).filter(|&lead| lead > 0.0 && leads(best, other) > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frontier_holds_trade_offs_and_ties_but_not_the_dearer_twin() {
        let points = [(0.8, -5000.0), (0.8, -100.0), (0.9, -900.0), (0.9, -900.0), (0.1, -200.0)];
        let mut points: Vec<_> = points.iter().map(|&(score, cost)| vec![Some(score), Some(cost)]).collect();
        points.push(vec![Some(0.9), None]);
        assert_eq!(frontier(&points), [1, 2, 3]);
    }

    #[test]
    fn only_a_lineage_that_wins_somewhere_is_drawn_or_merged() {
        let rows = [vec![1.0, 1.0, 0.0], vec![1.0, 0.0, 0.0], vec![0.0, 0.0, 1.0]];
        assert_eq!(case_wins(&rows), [2, 0, 1]);
        assert_eq!([0, 1, 2, 3].map(|draw| draw_weighted(&[2, 0, 1], draw)), [0, 0, 2, 0]);
        assert_eq!((merge_promise(&rows[0], &rows[1]), merge_promise(&rows[0], &rows[2])), (None, Some(1.0)));
    }
}
