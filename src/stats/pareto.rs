//! The frontier of pass rate against cost, and the band of noise around it.

use serde::Serialize;

use super::{Summary, differ, median};

/// Unless the user says otherwise, costs within this share of a group's median cost are alike.
pub const NOISE_SHARE: f64 = 0.15;
const MOST_NOISE_SECONDS: f64 = 30.0;

/// What a pass rate is traded against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cost {
    Seconds,
    #[serde(rename = "cost_usd")]
    Usd,
    Tokens,
}

impl Cost {
    /// In order of preference.
    pub const ALL: [Self; 3] = [Self::Seconds, Self::Usd, Self::Tokens];

    /// Its column in a table of trials.
    pub fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Usd => "cost_usd",
            Self::Tokens => "tokens",
        }
    }

    /// A configuration's median over all its trials, since a failed trial takes time and money too.
    pub fn of(self, config: &Summary) -> Option<f64> {
        match self {
            Self::Seconds => config.median_seconds,
            Self::Usd => config.median_cost_usd,
            Self::Tokens => config.median_tokens,
        }
    }

    pub(super) fn usual_noise(self, configs: &[Summary]) -> Option<f64> {
        let noise = NOISE_SHARE * median(configs.iter().filter_map(|config| self.of(config)))?;
        Some(if self == Self::Seconds { noise.min(MOST_NOISE_SECONDS) } else { noise })
    }
}

/// The axes of one group's frontier, and the differences on them that count as noise.
#[derive(Clone, Debug, Serialize)]
pub struct Frontier {
    pub group: Option<String>,
    /// Without a cost, the group has no frontier.
    pub cost: Option<Cost>,
    pub noise_pass_rate: f64,
    pub noise_cost: Option<f64>,
}

impl Frontier {
    /// Marks the configurations that no other beats on both axes, and those within noise of one of them. One whose
    /// cost is unknown gets neither mark, and beats no other.
    pub(super) fn mark(&self, configs: &mut [Summary]) {
        let at_most = |a: f64, b: f64| a <= b || !differ(a, b);
        let point_of = |config: &Summary| Some((config.pass_rate, self.cost?.of(config)?));
        let points: Vec<(f64, f64)> = configs.iter().filter_map(point_of).collect();
        let covers = |a: (f64, f64), b: (f64, f64)| at_most(b.0, a.0) && at_most(a.1, b.1);
        let is_beaten = |point| points.iter().any(|&other| covers(other, point) && !covers(point, other));
        let front: Vec<(f64, f64)> = points.iter().copied().filter(|&point| !is_beaten(point)).collect();
        let near = |a: f64, b: f64, noise: f64| at_most((a - b).abs(), noise);
        for config in configs {
            let Some(point) = point_of(config) else { continue };
            config.on_frontier = front.contains(&point);
            config.within_noise = !config.on_frontier
                && front.iter().any(|best| {
                    near(best.0, point.0, self.noise_pass_rate)
                        && near(best.1, point.1, self.noise_cost.unwrap_or(0.0))
                });
        }
    }
}
