//! The Pareto frontier of several objectives.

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
}
