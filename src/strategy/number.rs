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

/// A difference for people: a [`figure`], with a plus sign if it is a rise.
pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, figure(value))
}
