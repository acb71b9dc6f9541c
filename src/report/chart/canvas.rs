//! The SVG that charts are drawn on: text, lines, marks and legends.

use serde::Serialize;

use crate::report::mark::Mark;
use crate::report::one_line;
use crate::store::CandidateId;

/// The charts' colours and strokes, for the page and for exported files.
pub const STYLE: &str = include_str!("chart.css");
/// The widths of the two layouts. A phone gets a layout of its own, since shrinking a chart would shrink its text.
const WIDTHS: [f64; 2] = [960.0, 330.0];

/// A chart in its wide layout, and possibly in a narrow one too.
#[derive(Serialize)]
pub struct Chart {
    /// The name of its exported file.
    pub name: String,
    layouts: Vec<String>,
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
            format!(
                "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" role=\"img\" aria-label=\"{}\" \
                 width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">{}</svg>",
                escape(title),
                canvas.body
            )
        };
        Self { name: name.into(), layouts: widths.iter().map(layout).collect() }
    }

    /// The wide layout as a file of its own.
    pub fn standalone(&self) -> String {
        self.layouts[0].replacen(
            '>',
            &format!("><style>{STYLE}</style><rect class=\"paper\" width=\"100%\" height=\"100%\"/>"),
            1,
        )
    }
}

fn escape(text: &str) -> String {
    let text = one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// About how wide a label is.
pub fn text_width(text: &str) -> f64 {
    6.8 * console::measure_text_width(text) as f64
}

/// Shortens `text` to fit. The cut is in the middle, because names of configurations often differ only at the end.
pub fn fit(text: &str, width: f64) -> String {
    if text_width(text) <= width {
        return text.into();
    }
    let letters: Vec<char> = text.chars().collect();
    let half = (letters.len() as f64 * (width - 7.0).max(0.0) / text_width(text) / 2.0) as usize;
    letters[..half].iter().chain(&['…']).chain(&letters[letters.len() - half..]).collect()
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
            let words = fit(words, 290.0);
            let width = text_width(&words) + 36.0;
            if x > 0.0 && x + width - 14.0 > self.width {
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
