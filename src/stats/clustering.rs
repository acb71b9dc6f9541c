//! How likely it is that chance alone bunches events together, in time or on one side.

use statrs::distribution::{ContinuousCDF, DiscreteCDF, Hypergeometric, Normal};

use super::{Moments, in_unit, largest, unit_for};

/// The most events in a row.
pub fn longest_streak(events: &[bool]) -> usize {
    events.split(|event| !event).map(<[bool]>::len).max().unwrap_or(0)
}

/// An upper bound on the chance that these events, put in random order, have a streak as long as their longest.
pub fn chance_of_streak(events: &[bool]) -> f64 {
    let length = longest_streak(events);
    let count = events.iter().filter(|event| **event).count();
    let at_one_place: f64 =
        (0..length).map(|nth| (count - nth) as f64 / (events.len() - nth) as f64).product();
    ((events.len() + 1 - length) as f64 * at_one_place).min(1.0)
}

/// The chance that `more` has so many of the events, if both samples have the same rate (Fisher's one-sided test).
pub fn chance_of_excess(more: &[bool], fewer: &[bool]) -> f64 {
    let [own, other] = [more, fewer].map(|events| events.iter().filter(|event| **event).count() as u64);
    let drawn = Hypergeometric::new((more.len() + fewer.len()) as u64, own + other, more.len() as u64);
    match drawn {
        Ok(drawn) if own > 0 => drawn.sf(own - 1),
        _ => 1.0,
    }
}

/// About the chance that the best group, or the best two, stand as far above the rest if the values were dealt into
/// the groups at random.
pub fn chance_of_top_share(groups: &[Vec<f64>]) -> f64 {
    let unit = unit_for(largest(groups.iter().flatten().copied()));
    let moments_of =
        |values: &Vec<f64>| values.iter().map(|value| in_unit(*value, unit)).collect::<Moments>();
    let mut groups: Vec<Moments> = groups.iter().map(moments_of).collect();
    groups.sort_by(|a, b| b.mean.total_cmp(&a.mean));
    let mut all = Moments::default();
    groups.iter().for_each(|group| all.merge(*group));
    let Some(variance) = all.variance().filter(|variance| *variance > 0.0) else { return 1.0 };
    let mut top = Moments::default();
    let mut choices = 1.0;
    let mut least = 1.0_f64;
    for (taken, group) in groups.iter().take(2.min(groups.len() - 1)).enumerate() {
        top.merge(*group);
        choices *= (groups.len() - taken) as f64 / (taken + 1) as f64;
        let spread = variance * (1.0 / f64::from(top.count) - 1.0 / f64::from(all.count));
        least = least.min(choices * Normal::standard().sf((top.mean - all.mean) / spread.sqrt()));
    }
    least
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(marks: &str) -> Vec<bool> {
        marks.chars().map(|mark| mark == 'x').collect()
    }

    #[test]
    fn a_streak_is_unlikely_only_when_its_events_are_otherwise_rare() {
        // Six of twenty can be placed in 38,760 ways, of which 15 are one streak.
        assert!((chance_of_streak(&events(".......xxxxxx.......")) - 15.0 / 38_760.0).abs() < 1e-12);
        for marks in ["x..x..x...x..x.x....", "xxxxxxxxxx", "..........", ""] {
            assert_eq!(chance_of_streak(&events(marks)), 1.0, "{marks}");
        }
    }

    #[test]
    fn an_excess_gets_fishers_exact_chance() {
        assert!((chance_of_excess(&events("xxxx"), &events("....")) - 1.0 / 70.0).abs() < 1e-12);
        assert!((chance_of_excess(&events("xxx."), &events("x...")) - 17.0 / 70.0).abs() < 1e-12);
        assert_eq!(chance_of_excess(&events("...."), &events("xxxx")), 1.0);
    }

    #[test]
    fn a_gain_in_one_group_stands_out_and_an_even_gain_does_not() {
        let group = |gains: usize| [vec![1.0; gains], vec![0.0; 25 - gains]].concat();
        assert!(chance_of_top_share(&[group(0), group(12), group(0), group(0)]) < 1e-6);
        assert!(chance_of_top_share(&[group(2), group(4), group(3), group(3)]) > 0.5);
        assert_eq!(chance_of_top_share(&[group(25), group(25)]), 1.0);
        assert_eq!(chance_of_top_share(&[group(12)]), 1.0);
    }
}
