//! A chart as a file of its own. `saveChart` in page.js makes the same file in the reader's theme.

use regex::Captures;

use crate::input::fixed_regex;

const PALETTE: &str = include_str!("palette.css");
const STROKES: &str = include_str!("chart.css");
/// The charts' colours and strokes, for the page.
pub const STYLE: &str = concat!(include_str!("palette.css"), include_str!("chart.css"));
/// A chart is drawn up to its edges, because on the page its figure has the padding.
const MARGIN: f64 = 16.0;

/// The SVG file for a drawing of this size. `title` and `body` are already escaped.
pub fn file(title: &str, (width, height): (f64, f64), body: &str) -> String {
    let width = width + 2.0 * MARGIN;
    let height = height + 2.0 * MARGIN;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" role=\"img\" aria-label=\"{title}\" \
         width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"-{MARGIN} -{MARGIN} {width:.0} {height:.0}\">\
         <style>{}</style>\
         <rect class=\"paper\" x=\"-{MARGIN}\" y=\"-{MARGIN}\" width=\"100%\" height=\"100%\"/>{body}</svg>",
        light_strokes()
    )
}

/// The strokes with their colours written out. Only browsers know CSS variables; other renderers draw them black.
fn light_strokes() -> String {
    let variable = fixed_regex(r"var\((--\w+)\)");
    let colour = |found: &Captures| {
        let (_, rest) = PALETTE.split_once(&format!("{}: ", &found[1])).expect("the palette has each colour");
        rest.split(';').next().unwrap_or_default()
    };
    variable.replace_all(STROKES, colour).into_owned()
}
