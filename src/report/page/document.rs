//! Puts a page's parts into its template.

use anyhow::Result;
use minijinja::Environment;
use serde_json::{Value, json};

use crate::report::chart::{Chart, STYLE};
use crate::store::CandidateId;

/// A report, ready to be written.
pub struct Page {
    pub(super) template: &'static str,
    /// What the template shows.
    pub(super) values: Value,
    /// What the page's script shows.
    pub(super) data: Value,
    /// By candidate, the embedded JSON that the script parses only when that candidate is opened.
    pub(super) records: Vec<(CandidateId, String)>,
    /// The main chart comes first.
    pub charts: Vec<Chart>,
    pub warnings: Vec<String>,
    /// Whether its run or experiment has ended.
    pub is_final: bool,
}

impl Page {
    /// The whole document. With `reloads`, a browser reads it again every few seconds.
    pub fn html(&self, reloads: bool) -> Result<String> {
        let mut templates = Environment::new();
        // Under a name that ends in `.html`, every value is escaped unless the template marks it as safe.
        templates.add_template("page.html", include_str!("assets/page.html"))?;
        templates.add_template("parts.html", include_str!("assets/parts.html"))?;
        templates.add_template("effects.html", include_str!("assets/effects.html"))?;
        templates.add_template("body.html", self.template)?;
        let charts: indexmap::IndexMap<_, _> = self.charts.iter().map(|chart| (&chart.name, chart)).collect();
        let mut values = self.values.clone();
        let shared = json!({
            "charts": charts,
            "warnings": self.warnings,
            "reloads": reloads,
            "version": env!("CARGO_PKG_VERSION"),
            "chart_style": STYLE,
            "style": concat!(include_str!("assets/page.css"), include_str!("assets/grid.css"), include_str!("assets/candidates.css"), include_str!("assets/effects.css")),
            "scripts": [include_str!("assets/page.js"), include_str!("assets/grid.js"), include_str!("assets/trials.js"), include_str!("assets/candidates.js"), include_str!("assets/links.js")],
            "data": embedded(&self.data),
            "records": self.records,
        });
        if let Value::Object(values) = &mut values
            && let Value::Object(shared) = shared
        {
            values.extend(shared);
        }
        Ok(templates.get_template("body.html")?.render(minijinja::value::Serde(&values))?)
    }
}

/// JSON that cannot end the script element that holds it.
pub(super) fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}
