//! Estimates as dots on their intervals: the verdict's difference, and pass rates side by side.

use super::axis::Axis;
use super::canvas::{fit, text_width};
use super::{Chart, Unit};
use crate::report::mark::CIRCLE;
use crate::report::words::percent;

/// A named value with its 95% interval.
pub struct Estimate<'a> {
    pub name: &'a str,
    pub value: f64,
    pub interval: [f64; 2],
}

/// The winner's difference from the baseline, against zero. `sign` is 1 if higher is better.
pub fn difference(estimate: &Estimate, sign: f64) -> Chart {
    Chart::at_widths("verdict", estimate.name, &[330.0], |canvas| {
        let [low, high] = estimate.interval;
        let reach = low.abs().max(high.abs());
        let axis = Axis::over([low, high, -reach / 4.0, reach / 4.0], 4.0, Unit::Plain);
        let x = |value: f64| 22.0 + axis.share(value) * 286.0;
        canvas.line("grid", (x(f64::MIN), 58.0), (x(f64::MAX), 58.0));
        for (value, label) in axis.ticks() {
            canvas.line("grid", (x(value), 58.0), (x(value), 63.0));
            canvas.text((x(value), 73.0), "middle", &label);
        }
        canvas.line("zero", (x(0.0), 2.0), (x(0.0), 58.0));
        let [left, right] = if sign > 0.0 { ["worse", "better"] } else { ["better", "worse"] };
        canvas.text((x(0.0) - 8.0, 9.0), "end", &format!("← {left}"));
        canvas.text((x(0.0) + 8.0, 9.0), "", &format!("{right} →"));
        canvas.line("bar c0", (x(low), 37.0), (x(high), 37.0));
        canvas.shape((x(estimate.value), 37.0), CIRCLE, "solid c0", 1.2);
        82.0
    })
}

/// A row for each rate. On a phone, its name stands above it.
pub fn pass_rates(name: &str, rates: &[Estimate]) -> Chart {
    Chart::responsive(name, "Pass rates with their 95% Wilson intervals", |canvas| {
        let is_narrow = canvas.is_narrow();
        let width = canvas.width;
        let names = rates.iter().map(|rate| text_width(rate.name)).fold(40.0, f64::max).min(280.0);
        let left = if is_narrow { 12.0 } else { names + 24.0 };
        let right = if is_narrow { width - 20.0 } else { width - 70.0 };
        let row = if is_narrow { 42.0 } else { 30.0 };
        let x = |rate: f64| left + rate * (right - left);
        let bottom = 4.0 + row * rates.len() as f64;
        for quarter in 0..=4 {
            let at = x(f64::from(quarter) / 4.0);
            canvas.line("grid", (at, if is_narrow { bottom - 2.0 } else { 0.0 }), (at, bottom + 3.0));
            canvas.text((at, bottom + 14.0), "middle", &format!("{}%", 25 * quarter));
        }
        for (nth, rate) in rates.iter().enumerate() {
            let y = row * (nth + 1) as f64 - 13.0;
            let words = if is_narrow { y - 17.0 } else { y };
            let tip = format!(
                "{}: {} ({})",
                rate.name,
                percent(rate.value),
                rate.interval.map(percent).join(" to ")
            );
            canvas.item(None, &tip, |canvas| {
                if is_narrow {
                    canvas.line("grid", (left, y), (right, y));
                }
                canvas.text(
                    (0.0, words),
                    "label",
                    &fit(rate.name, if is_narrow { width - 60.0 } else { names }),
                );
                canvas.text((width - 1.0, words), "label end", &percent(rate.value));
                canvas.line("bar c0", (x(rate.interval[0]), y), (x(rate.interval[1]), y));
                canvas.shape((x(rate.value), y), CIRCLE, "solid c0", 1.0);
            });
        }
        canvas.legend(
            bottom + 28.0,
            &[("Pass rate", CIRCLE, "solid c0"), ("95% Wilson interval", "m-5 0h10", "bar c0")],
        )
    })
}
