//! The SVG that charts are drawn on: text, lines, marks and legends.

use serde::{Serialize, Serializer};

use super::export;
use super::text::{fit, text_width, wrap};
use crate::report::mark::Mark;
use crate::report::one_line;
use crate::store::CandidateId;

/// The widths of the two layouts. A phone gets a layout of its own, since shrinking a chart would shrink its text.
const WIDTHS: [f64; 2] = [960.0, 330.0];
/// The distance between two lines of text.
pub const LINE_HEIGHT: f64 = 16.0;

/// A chart in its wide layout, and possibly in a narrow one too.
#[derive(Serialize)]
pub struct Chart {
    /// The name of its exported file.
    pub name: String,
    layouts: Vec<Layout>,
}

/// A chart at one width. A template gets it as its SVG.
struct Layout {
    title: String,
    canvas: Canvas,
    height: f64,
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { title, canvas: Canvas { width, body }, height } = self;
        serializer.serialize_str(&format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" role=\"img\" aria-label=\"{title}\" \
             width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">{body}</svg>"
        ))
    }
}

impl Chart {
    /// Draws a chart at both widths. `draw` returns the height that it used.
    pub(super) fn responsive(name: &str, title: &str, draw: impl Fn(&mut Canvas) -> f64) -> Self {
        Self::at_widths(name, title, &WIDTHS, draw)
    }

    pub(super) fn at_widths(
        name: &str,
        title: &str,
        widths: &[f64],
        draw: impl Fn(&mut Canvas) -> f64,
    ) -> Self {
        let layout = |&width: &f64| {
            let mut canvas = Canvas { width, body: String::new() };
            let height = draw(&mut canvas);
            Layout { title: escape(title), canvas, height }
        };
        Self { name: name.into(), layouts: widths.iter().map(layout).collect() }
    }

    /// Writes a note under the chart. It is part of the drawing, so that an exported file has it too.
    pub fn add_note(&mut self, note: &str) {
        for Layout { canvas, height, .. } in &mut self.layouts {
            *height += 4.0;
            for line in wrap(note, canvas.width) {
                canvas.text((0.0, *height + LINE_HEIGHT / 2.0), "note", &line);
                *height += LINE_HEIGHT;
            }
        }
    }

    /// The wide layout as a file of its own.
    pub fn standalone(&self) -> String {
        let Layout { title, canvas, height } = &self.layouts[0];
        export::file(title, (canvas.width, *height), &canvas.body)
    }
}

/// The name of the `nth` chart of a kind, counted from 0.
pub fn numbered(name: &str, nth: usize) -> String {
    if nth == 0 { name.into() } else { format!("{name}-{}", nth + 1) }
}

fn escape(text: &str) -> String {
    let text = one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// One layout being drawn. Only `text` and `item` take words from outside, and they escape them.
pub struct Canvas {
    pub width: f64,
    body: String,
}

impl Canvas {
    pub fn is_narrow(&self) -> bool {
        self.width < 500.0
    }

    pub fn text(&mut self, (x, y): (f64, f64), class: &str, text: &str) {
        self.body +=
            &format!("<text x=\"{x:.1}\" y=\"{:.1}\" class=\"{class}\">{}</text>", y + 4.0, escape(text));
    }

    pub fn path(&mut self, class: &str, path: &str) {
        self.body += &format!("<path class=\"{class}\" d=\"{path}\"/>");
    }

    pub fn line(&mut self, class: &str, from: (f64, f64), to: (f64, f64)) {
        self.path(class, &format!("M{:.1} {:.1}L{:.1} {:.1}", from.0, from.1, to.0, to.1));
    }

    /// Draws a step line, which stays level from each point until the next.
    pub fn steps(&mut self, class: &str, points: &[(f64, f64)]) {
        let Some((x, y)) = points.first() else { return };
        let rest: String = points[1..].iter().map(|(x, y)| format!("H{x:.1}V{y:.1}")).collect();
        self.path(class, &format!("M{x:.1} {y:.1}{rest}"));
    }

    pub fn rect(&mut self, class: &str, (x, y): (f64, f64), (width, height): (f64, f64)) {
        self.body += &format!(
            "<rect class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" rx=\"5\"/>"
        );
    }

    pub fn shape(&mut self, (x, y): (f64, f64), shape: &str, class: &str, scale: f64) {
        self.body += &format!(
            "<path class=\"{class}\" transform=\"translate({x:.1} {y:.1})scale({scale})\" d=\"M0 0{shape}\"/>"
        );
    }

    pub fn mark(&mut self, at: (f64, f64), mark: Mark, scale: f64) {
        let (_, shape, class) = mark.look();
        self.shape(at, shape, class, scale);
    }

    /// Groups the shapes that `draw` draws under a tooltip. A click on them opens the candidate.
    pub fn item(&mut self, candidate: Option<CandidateId>, tip: &str, draw: impl FnOnce(&mut Self)) {
        let link = candidate.map(|id| format!(" data-candidate=\"{id}\"")).unwrap_or_default();
        self.body += &format!("<g{link}><title>{}</title>", escape(tip));
        draw(self);
        self.body += "</g>";
    }

    /// Draws (words, shape, class) entries in rows from `top`, and returns where they end.
    pub fn legend(&mut self, top: f64, entries: &[(&str, &str, &str)]) -> f64 {
        let mut x = 0.0;
        let mut y = top + 10.0;
        for (words, shape, class) in entries {
            let words = fit(words, self.width - 26.0);
            let width = text_width(&words) + 40.0;
            if x > 0.0 && x + width - 16.0 > self.width {
                x = 0.0;
                y += 21.0;
            }
            self.shape((x + 10.0, y), shape, class, 1.0);
            self.text((x + 24.0, y), "", &words);
            x += width;
        }
        y + 12.0
    }
}
