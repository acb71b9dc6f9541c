//! Score against cost: labelled points, a frontier for each group, and the band of noise around it.

use super::axis::{Axis, Frame};
use super::canvas::{Canvas, fit, text_width};
use super::{Chart, Unit};
use crate::report::mark::{CIRCLE, DIAMOND, SQUARE};
use crate::report::words::percent;
use crate::store::CandidateId;
use crate::strategy::figure;

const SHAPES: [&str; 3] = [CIRCLE, SQUARE, DIAMOND];
/// With more points than this, only those on a frontier are named.
const MOST_LABELS: usize = 40;

/// A configuration or a candidate.
pub struct Point {
    pub name: String,
    pub candidate: Option<CandidateId>,
    pub cost: f64,
    pub score: f64,
    pub on_frontier: bool,
}

/// One group's points.
pub struct Front {
    pub name: Option<String>,
    pub points: Vec<Point>,
    /// The differences in cost and in score that are noise.
    pub noise: (f64, f64),
}

impl Front {
    /// How many groups can share a chart and still be told apart.
    pub const MOST: usize = SHAPES.len();

    fn best(&self) -> impl Iterator<Item = &Point> {
        self.points.iter().filter(|point| point.on_frontier)
    }

    /// The opposite corners of the noise around each point of the frontier.
    fn band(&self) -> impl Iterator<Item = [(f64, f64); 2]> {
        let is_share = self.points.iter().all(|point| (0.0..=1.0).contains(&point.score));
        self.best().map(move |point| {
            [-1.0, 1.0].map(|side| {
                let cost = point.cost + side * self.noise.0;
                let score = point.score - side * self.noise.1;
                (cost.max(point.cost.min(0.0)), if is_share { score.clamp(0.0, 1.0) } else { score })
            })
        })
    }
}

/// `x` and `y` are each axis's title and unit. With `cheap_is_left`, the frontier is walked from the left.
pub fn pareto(name: &str, fronts: &[Front], x: (&str, Unit), y: (&str, Unit), cheap_is_left: bool) -> Chart {
    Chart::responsive(name, &format!("{} against {}", y.0, x.0), |canvas| {
        let all = || fronts.iter().flat_map(|front| &front.points);
        let corners = fronts.iter().flat_map(|front| front.band()).flatten();
        let (xs, ys): (Vec<f64>, Vec<f64>) =
            all().map(|point| (point.cost, point.score)).chain(corners).unzip();
        let across = Axis::over(xs, if canvas.is_narrow() { 4.0 } else { 8.0 }, x.1);
        let frame = Frame::draw(
            canvas,
            across,
            Axis::over(ys, 5.0, y.1),
            y.0,
            if canvas.is_narrow() { 280.0 } else { 310.0 },
        );
        let spot = |point: &Point| frame.at(point.cost, point.score);
        let mut taken = Vec::new();
        let has_band = fronts.iter().any(|front| front.noise != (0.0, 0.0));
        for (nth, front) in fronts.iter().enumerate() {
            // With noise on only one axis, the band would have no area, so it gets a margin to be visible.
            let margin =
                if front.noise.0 == 0.0 || front.noise.1 == 0.0 { 3.0 * f64::from(has_band) } else { 0.0 };
            let boxes = front.band().map(|[a, b]| {
                [(frame.at(a.0, a.1), -margin), (frame.at(b.0, b.1), margin)]
                    .map(|((x, y), by)| (x + by, y + by))
            });
            let band: String = boxes
                .map(|[a, b]| format!("M{:.1} {:.1}H{:.1}V{:.1}H{:.1}z", a.0, a.1, b.0, b.1, a.0))
                .collect();
            canvas.path(&format!("band c{nth}"), &band);
            let mut path: Vec<_> = front.best().map(spot).collect();
            path.sort_by(|a, b| if cheap_is_left { a.0.total_cmp(&b.0) } else { b.0.total_cmp(&a.0) });
            canvas.steps(&format!("line c{nth} dash{nth}"), &path);
            for pair in path.windows(2) {
                let (x, y) = pair[0];
                let (next_x, next_y) = pair[1];
                taken.push(Area { centre: (x.midpoint(next_x), y), size: ((next_x - x).abs(), 2.0) });
                taken.push(Area { centre: (next_x, y.midpoint(next_y)), size: (2.0, (next_y - y).abs()) });
            }
        }
        let is_crowded = all().count() > MOST_LABELS;
        for on_frontier in [false, true] {
            for (nth, (front, shape)) in fronts.iter().zip(SHAPES).enumerate() {
                let class = format!("{} c{nth}", if on_frontier { "solid" } else { "hollow" });
                for point in front.points.iter().filter(|point| point.on_frontier == on_frontier) {
                    let score = if y.1 == Unit::Rate { percent(point.score) } else { figure(point.score) };
                    let tip = format!("{}: {score} at {}", point.name, figure(point.cost));
                    let scale = if is_crowded && !on_frontier { 0.6 } else { 1.0 };
                    canvas.item(point.candidate, &tip, |canvas| {
                        canvas.shape(spot(point), shape, &class, scale)
                    });
                }
            }
        }
        let mut named: Vec<&Point> = all().filter(|point| point.on_frontier || !is_crowded).collect();
        named.sort_by_key(|point| !point.on_frontier);
        taken.extend(named.iter().map(|point| Area::around(spot(point), 14.0)));
        for point in named.into_iter().take(MOST_LABELS) {
            place_label(canvas, &frame, &mut taken, spot(point), point);
        }
        let classes: Vec<String> = (0..fronts.len()).map(|nth| format!("solid c{nth}")).collect();
        let groups = fronts.iter().zip(SHAPES).zip(&classes);
        let mut legend: Vec<_> = groups
            .filter_map(|((front, shape), class)| Some((front.name.as_deref()?, shape, &**class)))
            .collect();
        let classes = if legend.is_empty() {
            ["solid c0", "hollow c0", "band c0"]
        } else {
            ["solid soft", "hollow soft", "band soft"]
        };
        legend.extend([("On the frontier", CIRCLE, classes[0]), ("Beaten on both axes", CIRCLE, classes[1])]);
        if has_band {
            legend.push(("Within noise", "m-8-6h16v12h-16z", classes[2]));
        }
        let end = frame.label_x(canvas, 0.0, x.0);
        canvas.legend(end, &legend)
    })
}

/// The room that a mark, a line or a label takes.
struct Area {
    centre: (f64, f64),
    size: (f64, f64),
}

impl Area {
    fn around(centre: (f64, f64), width: f64) -> Self {
        Self { centre, size: (width, 13.5) }
    }

    fn overlaps(&self, other: &Self) -> bool {
        (self.centre.0 - other.centre.0).abs() < self.size.0.midpoint(other.size.0)
            && (self.centre.1 - other.centre.1).abs() < self.size.1.midpoint(other.size.1)
    }
}

/// Puts a name in the nearest free place, with a line to its point if that is far away. If no place is free, only the
/// point's tooltip has the name.
fn place_label(canvas: &mut Canvas, frame: &Frame, taken: &mut Vec<Area>, (x, y): (f64, f64), point: &Point) {
    const DIRECTIONS: [(f64, f64); 8] = [
        (-1.0, -1.0),
        (1.0, 1.0),
        (1.0, 0.0),
        (-1.0, 0.0),
        (0.0, -1.0),
        (0.0, 1.0),
        (1.0, -1.0),
        (-1.0, 1.0),
    ];
    let name = fit(&point.name, if canvas.is_narrow() { 130.0 } else { 220.0 });
    let width = text_width(&name);
    for reach in [11.0, 24.0, 38.0, 52.0] {
        for (across, down) in DIRECTIONS {
            let rise = if across == 0.0 { 4.0 } else { 0.0 };
            let area =
                Area::around((x + across * (reach + width / 2.0), y + down * (reach + rise)), width + 6.0);
            let is_inside = (frame.left + width / 2.0..canvas.width - width / 2.0).contains(&area.centre.0)
                && (frame.top - 14.0..frame.bottom + 2.0).contains(&area.centre.1);
            if is_inside && !taken.iter().any(|other| other.overlaps(&area)) {
                if reach > 11.0 {
                    canvas.line(
                        "whisker thin",
                        (x + across * 5.0, y + down * 5.0),
                        (x + across * (reach - 2.0), y + down * (reach - 2.0)),
                    );
                }
                let anchor = if across < 0.0 {
                    "end"
                } else if across > 0.0 {
                    ""
                } else {
                    "middle"
                };
                let class = format!("{} {anchor}", if point.on_frontier { "label" } else { "halo" });
                canvas.text((x + across * reach, area.centre.1), &class, &name);
                taken.push(area);
                return;
            }
        }
    }
}
