//! Lengths of time, as config keys and flags give them.

use std::time::Duration;

/// A positive, finite time.
pub fn seconds(value: f64) -> Result<Duration, String> {
    let time = Duration::try_from_secs_f64(value).ok().filter(|time| !time.is_zero());
    time.ok_or(format!("is {value}; it must be a number of seconds above 0"))
}

/// Seconds, from a flag such as `90` or `15m`.
pub fn parse_time(text: &str) -> Result<f64, String> {
    let value = text.parse().or_else(|_| humantime::parse_duration(text).map(|time| time.as_secs_f64()));
    let value = value.map_err(|_| "write seconds, or a time such as 90s, 15m or 8h")?;
    seconds(value).map(|_| value)
}
