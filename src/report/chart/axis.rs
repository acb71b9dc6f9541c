//! Scales with round ticks, and the frame that two of them make.

use super::canvas::{Canvas, LINE_HEIGHT};
use super::text::{fit, text_width, wrap};
use crate::strategy::figure;

/// How an axis writes its numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Plain,
    /// A share of 1, shown as a percentage.
    Rate,
    Dollars,
    /// Whole numbers only.
    Index,
}

/// A range of values, widened to round numbers.
pub struct Axis {
    low: f64,
    high: f64,
    step: f64,
    unit: Unit,
}

impl Axis {
    /// Covers `values` with about `ticks` steps.
    pub fn over(values: impl IntoIterator<Item = f64>, ticks: f64, unit: Unit) -> Self {
        let values = values.into_iter().filter(|value| value.is_finite());
        let ends = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (mut low, mut high) = ends.unwrap_or((0.0, 1.0));
        if high - low <= 1e-9 * high.abs() {
            let margin = if high == 0.0 { 1.0 } else { high.abs() / 10.0 };
            low = if low == 0.0 { 0.0 } else { low - margin };
            high += margin;
        }
        let rough =
            (high / ticks - low / ticks).max(if unit == Unit::Index { 1.0 } else { f64::MIN_POSITIVE });
        let power = 10_f64.powf(rough.log10().floor());
        let step =
            power * [1.0, 2.0, 5.0].into_iter().find(|size| size * power * 1.3 >= rough).unwrap_or(10.0);
        if unit != Unit::Index {
            low = (low / step + 1e-9).floor() * step;
            high = (high / step - 1e-9).ceil() * step;
        }
        Self { low, high, step, unit }
    }

    /// Where a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let share = (value - self.low) / (self.high - self.low);
        if share.is_nan() { 0.5 } else { share.clamp(0.0, 1.0) }
    }

    pub fn ticks(&self) -> Vec<(f64, String)> {
        let first = (self.low / self.step - 1e-6).ceil();
        let values = (0..20).map(|nth| (first + f64::from(nth)) * self.step + 0.0);
        values
            .take_while(|&value| value <= self.high + self.step / 1e6)
            .map(|value| (value, self.write(value)))
            .collect()
    }

    /// Writes the ticks' labels in a row at `level`. They stay within the canvas, and one that would touch the
    /// label before it is left out.
    pub fn label_row(&self, canvas: &mut Canvas, level: f64, place: impl Fn(f64) -> f64) {
        let mut free_from = f64::MIN;
        for (value, label) in self.ticks() {
            let half = text_width(&label) / 2.0;
            let centre = place(value).min(canvas.width - half).max(half);
            if centre - half >= free_from {
                canvas.text((centre, level), "middle", &label);
                free_from = centre + half + 6.0;
            }
        }
    }

    fn write(&self, value: f64) -> String {
        let decimals = |step: f64| (-(step * 1.001).log10().floor()).max(0.0) as usize;
        match self.unit {
            Unit::Rate => format!("{:.*}%", decimals(100.0 * self.step), 100.0 * value),
            Unit::Dollars if self.step < 1.0 => format!("${value:.*}", decimals(self.step).clamp(2, 9)),
            Unit::Dollars => format!("${value:.0}"),
            _ if value == 0.0 || !(1e-7..1e9).contains(&self.step) => figure(value),
            _ if self.step >= 1e6 => format!("{:.0}M", value / 1e6),
            Unit::Plain if self.step >= 1e3 => format!("{:.0}k", value / 1e3),
            _ => format!("{value:.*}", decimals(self.step)),
        }
    }
}

/// A plot's area and its two axes.
pub struct Frame {
    x: Axis,
    y: Axis,
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl Frame {
    /// The margin that keeps marks at the ends of an axis away from its labels.
    const INSET: f64 = 14.0;

    /// Draws the grid and the y axis, whose title stands above it.
    pub fn draw(canvas: &mut Canvas, x: Axis, y: Axis, title: &str, height: f64) -> Self {
        let ticks = y.ticks();
        let left = 12.0 + ticks.iter().map(|(_, label)| text_width(label)).fold(22.0, f64::max);
        let frame = Self { x, y, left, right: canvas.width - 6.0, top: 40.0, bottom: 40.0 + height };
        canvas.text((0.0, 10.0), "title", &fit(title, canvas.width));
        for (value, label) in ticks {
            let level = frame.at(0.0, value).1;
            canvas.line("grid", (left, level), (frame.right, level));
            canvas.text((left - 8.0, level), "end", &label);
        }
        frame
    }

    pub fn at(&self, x: f64, y: f64) -> (f64, f64) {
        (
            self.left + Self::INSET + self.x.share(x) * (self.right - self.left - 2.0 * Self::INSET),
            self.bottom - self.y.share(y) * (self.bottom - self.top),
        )
    }

    /// Draws the x axis `below` the plot, and returns where it ends.
    pub fn label_x(&self, canvas: &mut Canvas, below: f64, title: &str) -> f64 {
        let level = self.bottom + below + 18.0;
        self.x.label_row(canvas, level, |value| self.at(value, 0.0).0);
        let mut end = level + 20.0;
        for line in wrap(title, self.right - self.left) {
            canvas.text((self.left.midpoint(self.right), end), "title middle", &line);
            end += LINE_HEIGHT;
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_distinct_at_any_scale() {
        let labels = |ends: [f64; 2], unit| {
            Axis::over(ends, 4.0, unit)
                .ticks()
                .into_iter()
                .map(|(_, label)| label)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(labels([0.13, 0.79], Unit::Rate), "0% 20% 40% 60% 80%");
        assert_eq!(labels([10_000.1, 10_000.4], Unit::Plain), "10000.1 10000.2 10000.3 10000.4");
        assert_eq!(labels([-3e3, 4e3], Unit::Plain), "-4k -2k 0 2k 4k");
        assert_eq!(labels([0.0, 0.0], Unit::Index), "0 1");
        assert!(Axis::over([f64::MIN, f64::MAX], 4.0, Unit::Plain).share(1.0).is_finite());
    }
}
