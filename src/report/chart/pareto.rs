//! Score against cost: labelled points, a frontier for each group, and the band of noise around it.

use super::axis::{Axis, Frame};
use super::canvas::{Canvas, LINE_HEIGHT};
use super::labels::{Area, Plot};
use super::text::{fit, wrap};
use super::{Chart, Unit};
use crate::report::mark::{CIRCLE, DIAMOND, SQUARE};
use crate::report::words::{dollars, percent};
use crate::store::CandidateId;
use crate::strategy::figure;

const SHAPES: [&str; 6] =
    [CIRCLE, SQUARE, DIAMOND, "m-5 4h10l-5-9z", "m-5-4h10l-5 9z", "m-2-5h4v3h3v4h-3v3h-4v-3h-3v-4h3z"];
/// How many frontiers' lines and bands can share a chart and still be told apart.
const MOST_LINES: usize = 3;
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
    /// Whether it can be told apart from `others` on one chart.
    pub fn can_join(&self, others: &[Self]) -> bool {
        let lines = others.iter().chain([self]).filter(|front| front.points.len() > 1).count();
        others.len() < SHAPES.len() && lines <= MOST_LINES
    }

    /// A lone point is compared with nothing, so it gets no band.
    fn has_band(&self) -> bool {
        self.points.len() > 1 && self.noise != (0.0, 0.0)
    }

    fn best(&self) -> impl Iterator<Item = &Point> {
        self.points.iter().filter(|point| point.on_frontier)
    }

    /// The opposite corners of the noise around each point of the frontier.
    fn band(&self) -> impl Iterator<Item = [(f64, f64); 2]> {
        let is_share = self.points.iter().all(|point| (0.0..=1.0).contains(&point.score));
        self.best().filter(|_| self.has_band()).map(move |point| {
            [-1.0, 1.0].map(|side| {
                let cost = point.cost + side * self.noise.0;
                let score = point.score - side * self.noise.1;
                (cost.max(point.cost.min(0.0)), if is_share { score.clamp(0.0, 1.0) } else { score })
            })
        })
    }
}

/// A point with its place and its mark.
struct Marked<'a> {
    point: &'a Point,
    spot: (f64, f64),
    shape: &'static str,
    class: String,
    /// Its name and both its values.
    words: String,
}

/// `x` and `y` are each axis's title and unit. With `cheap_is_left`, the frontier is walked from the left.
pub fn pareto(name: &str, fronts: &[Front], x: (&str, Unit), y: (&str, Unit), cheap_is_left: bool) -> Chart {
    Chart::responsive(name, &format!("{} against {}", y.0, x.0), |canvas| {
        let points = fronts.iter().flat_map(|front| &front.points).map(|point| (point.cost, point.score));
        let corners = fronts.iter().flat_map(|front| front.band()).flatten();
        let (xs, ys): (Vec<f64>, Vec<f64>) = points.chain(corners).unzip();
        let across = Axis::over(xs, if canvas.is_narrow() { 4.0 } else { 8.0 }, x.1);
        let height = if canvas.is_narrow() { 280.0 } else { 310.0 };
        let frame = Frame::draw(canvas, across, Axis::over(ys, 5.0, y.1), y.0, height);
        let mut lines = Vec::new();
        let mut marks = Vec::new();
        for (nth, (front, shape)) in fronts.iter().zip(SHAPES).enumerate() {
            lines.extend(draw_frontier(canvas, &frame, front, nth, cheap_is_left));
            marks.extend(front.points.iter().map(|point| Marked {
                point,
                spot: frame.at(point.cost, point.score),
                shape,
                class: format!("{} c{nth}", if point.on_frontier { "solid" } else { "hollow" }),
                words: format!("{}: {} at {}", point.name, write(point.score, y.1), write(point.cost, x.1)),
            }));
        }
        marks.sort_by_key(|mark| !mark.point.on_frontier);
        let is_crowded = marks.len() > MOST_LABELS;
        // The frontier's points are drawn last, so that nothing hides them.
        for mark in marks.iter().rev() {
            let scale = if is_crowded && !mark.point.on_frontier { 0.6 } else { 1.0 };
            canvas.item(mark.point.candidate, &mark.words, |canvas| {
                canvas.shape(mark.spot, mark.shape, &mark.class, scale)
            });
        }
        let plot = Plot {
            bounds: Area::between((frame.left, frame.top - 20.0), (canvas.width, frame.bottom + 8.0)),
            points: marks.iter().map(|mark| mark.spot).collect(),
            lines,
        };
        marks.retain(|mark| mark.point.on_frontier || !is_crowded);
        marks.truncate(MOST_LABELS);
        let is_numbered = draw_labels(canvas, &plot, &mut marks);
        let end = frame.label_x(canvas, 0.0, x.0);
        let end = draw_legend(canvas, end, fronts);
        if is_numbered { draw_key(canvas, end, &marks) } else { end }
    })
}

fn write(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Rate => percent(value),
        Unit::Dollars => dollars(value),
        Unit::Plain | Unit::Index => figure(value),
    }
}

/// Draws the `nth` group's band and line, and returns the line's segments.
fn draw_frontier(
    canvas: &mut Canvas,
    frame: &Frame,
    front: &Front,
    nth: usize,
    cheap_is_left: bool,
) -> Vec<Area> {
    // With noise on only one axis, the band would have no area, so it gets a margin to be visible.
    let margin = if front.noise.0 == 0.0 || front.noise.1 == 0.0 { 3.0 } else { 0.0 };
    let rectangle = |[a, b]: [(f64, f64); 2]| {
        let (left, top) = frame.at(a.0, a.1);
        let (right, bottom) = frame.at(b.0, b.1);
        let left = left - margin;
        format!("M{left:.1} {:.1}H{:.1}V{:.1}H{left:.1}z", top - margin, right + margin, bottom + margin)
    };
    canvas.path(&format!("band c{nth}"), &front.band().map(rectangle).collect::<String>());
    let mut path: Vec<_> = front.best().map(|point| frame.at(point.cost, point.score)).collect();
    path.sort_by(|a, b| if cheap_is_left { a.0.total_cmp(&b.0) } else { b.0.total_cmp(&a.0) });
    canvas.steps(&format!("line c{nth} dash{}", nth % MOST_LINES), &path);
    let segments = path.windows(2).flat_map(|pair| {
        let corner = (pair[1].0, pair[0].1);
        [Area::between(pair[0], corner), Area::between(corner, pair[1])]
    });
    segments.collect()
}

/// Names the points. If a name finds no clear place, all are numbered from the top instead, `marks` is put in
/// that order, and this returns `true`.
fn draw_labels(canvas: &mut Canvas, plot: &Plot, marks: &mut [Marked]) -> bool {
    let mut labels = plot.place(marks.iter().map(|mark| (mark.spot, mark.point.name.clone())));
    // A candidate's id is a number already.
    let is_lost = |(mark, label): (&Marked, &Option<_>)| label.is_none() && mark.point.candidate.is_none();
    let is_numbered = marks.iter().zip(&labels).any(is_lost);
    if is_numbered {
        marks.sort_by(|a, b| a.spot.1.total_cmp(&b.spot.1));
        labels = plot.place(marks.iter().zip(1..).map(|(mark, number)| (mark.spot, number.to_string())));
    }
    for (mark, label) in marks.iter().zip(labels) {
        if let Some(label) = label {
            label.draw(canvas, if mark.point.on_frontier { "label" } else { "halo" });
        }
    }
    is_numbered
}

/// Lists the numbered points from `top`, and returns where the list ends.
fn draw_key(canvas: &mut Canvas, top: f64, marks: &[Marked]) -> f64 {
    let room = canvas.width - 44.0;
    let mut y = top + 14.0;
    for (mark, number) in marks.iter().zip(1..) {
        canvas.shape((10.0, y), mark.shape, &mark.class, 1.0);
        canvas.text((36.0, y), "name end", &number.to_string());
        for line in wrap(&fit(&mark.words, 4.0 * room), room) {
            canvas.text((44.0, y), "key", &line);
            y += LINE_HEIGHT;
        }
        y += 3.0;
    }
    y - 8.0
}

fn draw_legend(canvas: &mut Canvas, top: f64, fronts: &[Front]) -> f64 {
    let classes: Vec<String> = (0..fronts.len()).map(|nth| format!("solid c{nth}")).collect();
    let groups = fronts.iter().zip(SHAPES).zip(&classes);
    let groups: Vec<_> = groups
        .filter_map(|((front, shape), class)| Some((front.name.as_deref()?, shape, &**class)))
        .collect();
    let [solid, hollow, band] = if groups.is_empty() {
        ["solid c0", "hollow c0", "band c0"]
    } else {
        ["solid soft", "hollow soft", "band soft"]
    };
    let mut kinds = vec![("On the frontier", CIRCLE, solid), ("Off the frontier", CIRCLE, hollow)];
    if fronts.iter().any(Front::has_band) {
        kinds.push(("Within noise", "m-8-6h16v12h-16z", band));
    }
    let top = if groups.is_empty() { top } else { canvas.legend(top, &groups) };
    canvas.legend(top, &kinds)
}
