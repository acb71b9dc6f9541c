//! Scores as numbers: compared, rounded and shown.

use std::cmp::Ordering;

use crate::stats::ROUNDING_TOLERANCE;

/// Compares with a little slack, since sums of the same numbers differ with their order.
pub fn compare(a: f64, b: f64) -> Ordering {
    if (a - b).abs() <= ROUNDING_TOLERANCE * a.abs().max(b.abs()) { Ordering::Equal } else { a.total_cmp(&b) }
}

/// Rounds away the error of summing, so that ten tenths make 1.
pub fn tidy(value: f64) -> f64 {
    format!("{value:.12e}").parse::<f64>().unwrap_or(value) + 0.0
}

/// A number for people: four significant digits, and no trailing zeros.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-4..1e9 => {
            let text = format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize);
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
        }
        _ => format!("{value:.3e}"),
    }
}

/// A number for scripts, with this many decimals unless they would lose most of it. Then it has all its digits.
pub fn with_decimals(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$}");
    let is_small = value.abs() < 10_f64.powi(1 - decimals as i32);
    if is_small && text.parse() != Ok(value) { format!("{:?}", tidy(value)) } else { text }
}

/// A difference for people: a [`figure`], with a plus sign if it is a rise.
pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, figure(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_number_keeps_its_digits() {
        let shown = [0.56666, 0.05, 0.0, 3e-5, -0.0014, 1e-200].map(|value| with_decimals(value, 3));
        assert_eq!(shown, ["0.567", "0.050", "0.000", "3e-5", "-0.0014", "1e-200"]);
    }
}
