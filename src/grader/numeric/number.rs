//! A number with the digits that it was written with, and when two are the same.

/// What separates the results of two ways to compute one number, as a share of it.
const ROUNDING: f64 = 1e-12;
/// From here on, floating point loses the last digits of whole numbers.
pub(super) const INEXACT_FROM: f64 = 1e15;

#[derive(Clone, Debug)]
pub(super) struct Number {
    pub value: f64,
    /// All its digits and its sign, if it was written as a whole number.
    pub whole: Option<String>,
}

impl Number {
    pub fn computed(value: f64) -> Self {
        Self { value, whole: None }
    }

    /// The `value` of `text`, which may have separators and a fraction of zeros.
    pub fn written(value: f64, text: &str) -> Self {
        let digits = |text: &str| {
            let digits: String =
                text.chars().filter(char::is_ascii_digit).skip_while(|&c| c == '0').collect();
            let signed = if value < 0.0 { format!("-{digits}") } else { digits };
            (!text.contains(['e', 'E']) && signed.parse() == Ok(value)).then_some(signed)
        };
        let without_fraction = text.trim().trim_end_matches('0').strip_suffix(['.', ',']);
        Self { value, whole: digits(text).or_else(|| digits(without_fraction?)) }
    }

    pub fn negated(self) -> Self {
        Self { value: -self.value, whole: self.whole.map(|digits| format!("-{digits}")) }
    }

    /// Whether it is `expected`, within `tolerance` or else within rounding error.
    pub fn is_close(&self, expected: &Self, tolerance: f64) -> bool {
        if let Some((own, other)) = self.whole.as_ref().zip(expected.whole.as_ref()) {
            match own.parse::<i128>().ok().zip(other.parse().ok()) {
                Some((own, other)) => return own.abs_diff(other) as f64 <= tolerance,
                None if tolerance < 1.0 => return own == other,
                None => {}
            }
        }
        let size = expected.value.abs();
        let mut rounding = ROUNDING * size.max(tolerance);
        if size < INEXACT_FROM {
            // A cent is no rounding error, however large the sum.
            rounding = rounding.min(f64::max(0.005, 4.0 * f64::EPSILON * size));
        }
        (self.value - expected.value).abs() <= tolerance + rounding || (size == 0.0 && self.is_residue())
    }

    /// Whether it is what arithmetic leaves in place of 0, such as 5.551115123125783e-17. A quantity that is really so
    /// small is not known to that many digits.
    fn is_residue(&self) -> bool {
        let written = format!("{:e}", self.value.abs());
        self.value.abs() <= ROUNDING && written.find('e').is_some_and(|digits| digits > 13)
    }
}
