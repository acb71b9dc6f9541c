//! The list of strategies.

use super::kind::StrategyKind;

/// Every strategy that `search_mode` can name.
pub static STRATEGIES: &[StrategyKind] = &[
    StrategyKind::of::<super::hill_climb::HillClimb>("hill-climb"),
    StrategyKind::of::<super::frontier::Frontier>("frontier"),
];
