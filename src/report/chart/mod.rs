//! Charts as SVG. Each is complete with its legend, so that it can leave the page.

mod axis;
mod canvas;
mod export;
mod intervals;
mod labels;
mod lineage;
mod pareto;
mod series;
mod text;

pub use axis::Unit;
pub use canvas::{Chart, numbered};
pub use export::STYLE;
pub use intervals::{Estimate, difference, pass_rates};
pub use lineage::lineage;
pub use pareto::{Front, Point, pareto};
pub use series::{scores, spend};
