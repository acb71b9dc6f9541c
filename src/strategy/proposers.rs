//! Shares the proposals among several proposers, by how often each one's edits are kept for a dollar.

use statrs::distribution::{Beta, ContinuousCDF};

use crate::stats::{Moments, derive_seed};

/// No proposer counts as cheaper than this share of the dearest. A free one would otherwise get every round, kept or not.
const LOWEST_PRICE: f64 = 0.1;
/// After this many proposals in a row that could not be scored, the next is another proposer's.
const MOST_FRUITLESS: usize = 2;

/// One proposal of a finished round.
#[derive(Clone, Copy)]
pub struct PastProposal {
    /// The position of its proposer.
    pub proposer: usize,
    pub is_kept: bool,
    /// Whether it failed, changed nothing or was rejected unscored.
    pub is_fruitless: bool,
    /// What it cost, with the trials that an average candidate takes. `None` if that is not known.
    pub usd: Option<f64>,
}

/// Who of `proposers` makes each of a round's `count` proposals. Each goes once, in order. After that it is Thompson
/// sampling: a keep rate is drawn for each from what its record allows, and divided by its price.
pub fn choose_proposers(proposers: usize, past: &[PastProposal], count: usize, seed: u64) -> Vec<usize> {
    let own = |proposer: usize| past.iter().filter(move |it| it.proposer == proposer);
    let price = |proposer| {
        let costs: Moments = own(proposer).filter_map(|it| it.usd).collect();
        (costs.count > 0).then_some(costs.mean)
    };
    let dearest = (0..proposers).filter_map(price).fold(0.0, f64::max);
    // An unknown price is not taken for a low one.
    let relative_price = |proposer| match price(proposer) {
        Some(usd) if dearest > 0.0 => (usd / dearest).max(LOWEST_PRICE),
        _ => 1.0,
    };
    let is_resting = |proposer: usize| {
        let streak = past.iter().rev().take_while(|it| it.proposer == proposer && it.is_fruitless);
        streak.count() >= MOST_FRUITLESS
    };
    let draw = |proposer: usize, position: usize| {
        let kept = own(proposer).filter(|it| it.is_kept).count() as f64;
        let rate =
            Beta::new(1.0 + kept, 1.0 + own(proposer).count() as f64 - kept).expect("both are at least 1");
        let bits = derive_seed(seed, "proposer", (position * proposers + proposer) as u64) >> 11;
        rate.inverse_cdf(bits as f64 / (1_u64 << 53) as f64) / relative_price(proposer)
    };
    let best = |position: usize| {
        let draws = (0..proposers).filter(|it| !is_resting(*it)).map(|it| (it, draw(it, position)));
        draws.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(proposer, _)| proposer)
    };
    let untried = (0..proposers).filter(|proposer| own(*proposer).next().is_none());
    untried.chain((0..).map(best)).take(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of 60 rounds that the first of two proposers gets, over 40 runs. Each has a keep rate and a price.
    fn share_of_first(proposers: [(f64, Option<f64>); 2]) -> f64 {
        let mut first = 0;
        for run in 0..40 {
            let mut past = Vec::new();
            for round in 0..60 {
                let proposer = choose_proposers(2, &past, 1, derive_seed(run, "round", round))[0];
                let (rate, usd) = proposers[proposer];
                let is_kept = ((derive_seed(run, "luck", round) % 1000) as f64) < rate * 1000.0;
                past.push(PastProposal { proposer, is_kept, is_fruitless: false, usd });
                first += usize::from(proposer == 0);
            }
        }
        first as f64 / 2400.0
    }

    #[test]
    fn rounds_go_to_the_most_keeps_per_dollar() {
        assert!(share_of_first([(0.4, Some(1.0)), (0.1, Some(1.0))]) > 0.75);
        assert!(share_of_first([(0.2, Some(0.2)), (0.3, Some(1.0))]) > 0.8);
        assert!((0.4..0.6).contains(&share_of_first([(0.2, Some(1.0)), (0.2, Some(1.0))])));
    }

    #[test]
    fn neither_a_free_proposer_nor_one_of_unknown_price_takes_all_rounds() {
        assert!(share_of_first([(0.0, Some(0.0)), (0.5, Some(1.0))]) < 0.7);
        assert!(share_of_first([(0.1, None), (0.4, Some(1.0))]) < 0.25);
    }

    #[test]
    fn each_goes_once_and_one_that_keeps_failing_gives_way() {
        assert_eq!(choose_proposers(3, &[], 3, 0), [0, 1, 2]);
        let failed = PastProposal { proposer: 0, is_kept: false, is_fruitless: true, usd: Some(0.0) };
        let dear = PastProposal { proposer: 1, is_kept: false, is_fruitless: false, usd: Some(9.0) };
        assert!((0..50).all(|seed| choose_proposers(2, &[dear, failed, failed], 1, seed) == [1]));
        assert_eq!(choose_proposers(1, &[failed, failed], 2, 0), [0, 0]);
    }
}
