//! Where the labels of a scatter of points go, so that each is seen to belong to its own point.

use super::canvas::Canvas;
use super::text::text_width;

type Spot = (f64, f64);

const HEIGHT: f64 = 14.0;
/// A label this near needs no line to its point.
const BESIDE: f64 = 9.0;
const REACHES: [f64; 5] = [BESIDE, 24.0, 38.0, 54.0, 72.0];
/// No other point comes this near to a label.
const CLEARANCE: f64 = 17.0;
/// A mark's radius, with a little air.
const MARK: f64 = 6.5;
const SLANT: f64 = std::f64::consts::FRAC_1_SQRT_2;
const DIRECTIONS: [Spot; 8] = [
    (1.0, 0.0),
    (-1.0, 0.0),
    (0.0, -1.0),
    (0.0, 1.0),
    (-SLANT, -SLANT),
    (SLANT, SLANT),
    (SLANT, -SLANT),
    (-SLANT, SLANT),
];

/// A rectangle, which may be as thin as a line.
#[derive(Clone, Copy)]
pub struct Area {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
}

impl Area {
    pub fn between(a: Spot, b: Spot) -> Self {
        Self { left: a.0.min(b.0), top: a.1.min(b.1), right: a.0.max(b.0), bottom: a.1.max(b.1) }
    }

    fn gap(&self, other: &Self) -> f64 {
        let across = (self.left - other.right).max(other.left - self.right).max(0.0);
        let down = (self.top - other.bottom).max(other.top - self.bottom).max(0.0);
        across.hypot(down)
    }

    fn distance(&self, spot: Spot) -> f64 {
        self.gap(&Self::between(spot, spot))
    }

    fn holds(&self, other: &Self) -> bool {
        self.left <= other.left
            && other.right <= self.right
            && self.top <= other.top
            && other.bottom <= self.bottom
    }
}

/// A text at some distance from its point.
pub struct Label {
    text: String,
    point: Spot,
    direction: Spot,
    reach: f64,
}

impl Label {
    fn along(&self, distance: f64) -> Spot {
        (self.point.0 + self.direction.0 * distance, self.point.1 + self.direction.1 * distance)
    }

    fn area(&self) -> Area {
        let (x, y) = self.along(self.reach);
        let width = text_width(&self.text);
        let start = |at: f64, way: f64, size: f64| match way {
            0.0 => at - size / 2.0,
            ..0.0 => at - size,
            _ => at,
        };
        let left = start(x, self.direction.0, width);
        let top = start(y, self.direction.1, HEIGHT);
        Area::between((left, top), (left + width, top + HEIGHT))
    }

    /// Spots along the line to its point, if it has one.
    fn leader(&self) -> impl Iterator<Item = Spot> {
        let end = if self.reach > BESIDE { self.reach as u32 } else { 0 };
        (BESIDE as u32..end).step_by(3).map(|distance| self.along(distance.into()))
    }

    /// The text is anchored at the end by its point, so that a narrow font leaves no gap there.
    pub fn draw(&self, canvas: &mut Canvas, class: &str) {
        if self.reach > BESIDE {
            canvas.line("leader", self.along(MARK), self.along(self.reach - 1.0));
        }
        let anchor = match self.direction.0 {
            0.0 => "middle",
            ..0.0 => "end",
            _ => "start",
        };
        let area = self.area();
        let at = (self.along(self.reach).0, area.top.midpoint(area.bottom));
        canvas.text(at, &format!("{class} {anchor}"), &self.text);
    }
}

/// What labels must keep clear of.
pub struct Plot {
    pub bounds: Area,
    pub points: Vec<Spot>,
    pub lines: Vec<Area>,
}

impl Plot {
    /// The nearest free place for each text in turn, or `None` if it has none.
    pub fn place(&self, texts: impl Iterator<Item = (Spot, String)>) -> Vec<Option<Label>> {
        let mut labels = Vec::new();
        for (point, text) in texts {
            let places = REACHES.into_iter().flat_map(|reach| DIRECTIONS.map(|direction| (reach, direction)));
            let mut choices =
                places.map(|(reach, direction)| Label { text: text.clone(), point, direction, reach });
            let found = choices.find(|label| {
                self.has_room_for(label) && labels.iter().flatten().all(|other| are_apart(label, other))
            });
            labels.push(found);
        }
        labels
    }

    fn has_room_for(&self, label: &Label) -> bool {
        let area = label.area();
        let distance = |a: Spot, b: Spot| (a.0 - b.0).hypot(a.1 - b.1);
        // Points in one place cannot be told apart anyway.
        let mut others = self.points.iter().filter(|&&other| distance(other, label.point) > 1.0);
        self.bounds.holds(&area)
            && self.lines.iter().all(|line| line.gap(&area) > 2.0)
            && others.all(|&other| {
                area.distance(other) >= CLEARANCE && label.leader().all(|spot| distance(spot, other) > MARK)
            })
    }
}

fn are_apart(a: &Label, b: &Label) -> bool {
    let is_clear_of = |label: &Label, area: Area| label.leader().all(|spot| area.distance(spot) > 3.0);
    a.area().gap(&b.area()) > 4.0 && is_clear_of(a, b.area()) && is_clear_of(b, a.area())
}
