//! Estimates as dots on their intervals: the verdict's difference, and pass rates side by side.

use super::axis::Axis;
use super::canvas::LINE_HEIGHT;
use super::text::{fit, text_width, wrap};
use super::{Chart, Unit};
use crate::report::mark::CIRCLE;
use crate::report::words::percent;

/// Wider names stand above their rows, and not beside them.
const WIDEST_NAME_BESIDE: f64 = 320.0;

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
        let axis = Axis::over([low, high, -reach / 3.0, reach / 3.0], 4.0, Unit::Plain);
        let x = |value: f64| 22.0 + axis.share(value) * 286.0;
        canvas.line("grid", (x(f64::MIN), 58.0), (x(f64::MAX), 58.0));
        for (value, _) in axis.ticks() {
            canvas.line("grid", (x(value), 58.0), (x(value), 63.0));
        }
        axis.label_row(canvas, 73.0, x);
        canvas.line("zero", (x(0.0), 2.0), (x(0.0), 58.0));
        let [left, right] = if sign > 0.0 { ["worse", "better"] } else { ["better", "worse"] };
        canvas.text((x(0.0) - 6.0, 9.0), "end", &format!("← {left}"));
        canvas.text((x(0.0) + 6.0, 9.0), "", &format!("{right} →"));
        canvas.line("bar c0", (x(low), 37.0), (x(high), 37.0));
        canvas.shape((x(estimate.value), 37.0), CIRCLE, "solid c0", 1.2);
        82.0
    })
}

/// A row for each rate. On a phone, or if the names are long, each stands above its row.
pub fn pass_rates(name: &str, rates: &[Estimate]) -> Chart {
    Chart::responsive(name, "Pass rates with their 95% Wilson intervals", |canvas| {
        let width = canvas.width;
        let names = rates.iter().map(|rate| text_width(rate.name)).fold(40.0, f64::max);
        let is_stacked = canvas.is_narrow() || names > WIDEST_NAME_BESIDE;
        let left = if is_stacked { 12.0 } else { names + 24.0 };
        let right = if is_stacked { width - 20.0 } else { width - 70.0 };
        let x = |rate: f64| left + rate * (right - left);
        let room = width - 60.0;
        let lines: Vec<_> = rates.iter().map(|rate| wrap(&fit(rate.name, 3.0 * room), room)).collect();
        let height =
            |lines: &Vec<String>| if is_stacked { 26.0 + LINE_HEIGHT * lines.len() as f64 } else { 28.0 };
        let bottom = 4.0 + lines.iter().map(height).sum::<f64>();
        for quarter in 0..=4 {
            let at = x(f64::from(quarter) / 4.0);
            canvas.line("grid", (at, if is_stacked { bottom - 2.0 } else { 0.0 }), (at, bottom + 3.0));
            canvas.text((at, bottom + 14.0), "middle", &format!("{}%", 25 * quarter));
        }
        let mut top = 0.0;
        for (rate, lines) in rates.iter().zip(&lines) {
            let y = top + height(lines) - 13.0;
            let words = if is_stacked { top + 12.0 } else { y };
            let interval = rate.interval.map(percent).join(" to ");
            let tip = format!("{}: {} ({interval})", rate.name, percent(rate.value));
            canvas.item(None, &tip, |canvas| {
                if is_stacked {
                    canvas.line("grid", (left, y), (right, y));
                }
                for (nth, line) in lines.iter().enumerate() {
                    canvas.text((0.0, words + LINE_HEIGHT * nth as f64), "label", line);
                }
                canvas.text((width - 1.0, words), "label end", &percent(rate.value));
                canvas.line("bar c0", (x(rate.interval[0]), y), (x(rate.interval[1]), y));
                canvas.shape((x(rate.value), y), CIRCLE, "solid c0", 1.0);
            });
            top += height(lines);
        }
        canvas.legend(
            bottom + 28.0,
            &[("Pass rate", CIRCLE, "solid c0"), ("95% Wilson interval", "m-5 0h10", "bar c0")],
        )
    })
}
