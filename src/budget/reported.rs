//! Reads the cost in a line of JSON from one of the user's programs, in whichever near form it is written.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::input::{Object, parse_number};
use crate::process::parse_json_line;

/// The objects in a line that are searched, beside the line itself.
const PLACES: [&str; 3] = ["metrics", "usage", "cost"];
/// The names that can only mean money spent, in lower case and without separators.
const SURE_NAMES: [&str; 6] = ["costusd", "usdcost", "totalcostusd", "costinusd", "costdollars", "spentusd"];
/// The names that may also mean something else, such as the length of a route.
const DOUBTFUL_NAMES: [&str; 7] = ["cost", "totalcost", "apicost", "llmcost", "usd", "totalusd", "dollars"];

/// What a line says that some work has cost.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportedCost {
    /// Where it stands in the line, such as `metrics.cost_usd`.
    pub name: String,
    figure: Figure,
}

/// Of several figures in a line, the greatest in this order is used.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Figure {
    /// A number that may not be money.
    Doubtful(f64),
    /// The program says that it does not know.
    Null,
    Unreadable,
    Dollars(f64),
}

/// Parses a line that may report a cost. A cost that is not finite becomes text, so that it is not taken for `null`.
pub fn parse_report(line: &[u8]) -> Option<Object> {
    static NOT_FINITE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("\w*(?i:cost|usd)\w*"\s*:\s*)(NaN|-?Infinity)"#).expect("the pattern is valid")
    });
    if !line.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let quoted = || NOT_FINITE.replace_all(line, &br#"${1}"${2}""#[..]);
    serde_json::from_slice(line).ok().or_else(|| parse_json_line(&quoted()))
}

fn figure_of(key: &str, value: &Value) -> Option<Figure> {
    let name: String = key.chars().filter(|c| !"_- ".contains(*c)).map(|c| c.to_ascii_lowercase()).collect();
    let is_sure = SURE_NAMES.contains(&name.as_str());
    if !is_sure && !DOUBTFUL_NAMES.contains(&name.as_str()) {
        return None;
    }
    let text = value.as_str().unwrap_or_default().to_ascii_uppercase();
    let bare = text.replace("USD", "").replace("US$", "").replace('$', "");
    let usd = value.as_f64().or_else(|| parse_number(&bare)).filter(|usd| *usd >= 0.0);
    match usd {
        Some(usd) if is_sure || bare != text => Some(Figure::Dollars(usd)),
        Some(number) => (number > 0.0).then_some(Figure::Doubtful(number)),
        None if value.is_null() => is_sure.then_some(Figure::Null),
        None => is_sure.then_some(Figure::Unreadable),
    }
}

impl ReportedCost {
    /// The cost in `line`, if it has one.
    pub fn of(line: &Object) -> Option<Self> {
        let inner = PLACES.iter().filter_map(|place| Some((Some(*place), line.get(*place)?.as_object()?)));
        let mut best: Option<Self> = None;
        for (place, fields) in inner.chain([(None, line)]) {
            for (key, value) in fields {
                if let Some(figure) = figure_of(key, value)
                    && best.as_ref().is_none_or(|best| figure > best.figure)
                {
                    let name = place.map_or(key.clone(), |place| format!("{place}.{key}"));
                    best = Some(Self { name, figure });
                }
            }
        }
        best
    }

    /// Whether the figure may be something other than money.
    pub fn is_doubtful(&self) -> bool {
        matches!(self.figure, Figure::Doubtful(_))
    }

    /// The dollars to book in a run with this cap, or `None` if the cost is unknown.
    ///
    /// A doubtful figure counts only where money is at stake, and not if it alone is more than the whole cap.
    pub fn usd(&self, cap: Option<f64>) -> Option<f64> {
        match self.figure {
            Figure::Dollars(usd) => Some(usd),
            Figure::Doubtful(usd) => cap.is_some_and(|cap| usd <= cap).then_some(usd),
            Figure::Null | Figure::Unreadable => None,
        }
    }

    /// What the user should hear about it. `who` is the program that reported it.
    pub fn warning(&self, who: &str, cap: Option<f64>) -> Option<String> {
        let name = &self.name;
        let advice = "name it `cost_usd` if it is money, and add \"cost_usd\": 0 beside it if it is not";
        match self.figure {
            Figure::Dollars(_) => None,
            Figure::Doubtful(_) if self.usd(cap).is_some() => {
                Some(format!("{who} reports `{name}`, which is counted as US dollars; {advice}"))
            }
            Figure::Doubtful(_) => Some(format!(
                "{who} reports `{name}`, which may be money, so its spending is marked as unknown; {advice}"
            )),
            Figure::Null | Figure::Unreadable => Some(format!(
                "{who} reports a `{name}` that is not a number of 0 or more, so its spending is marked as unknown; \
                 report US dollars, as in \"cost_usd\": 0.02"
            )),
        }
    }

    /// Why a run with a cap must not go on, if its baseline reports this.
    pub fn refusal(&self, who: &str) -> Option<String> {
        (self.figure == Figure::Unreadable).then(|| {
            format!(
                "{who} reports a `{}` that is not a number of 0 or more, so the run cannot be held to --max-usd.\n\
                 Report US dollars, as in \"cost_usd\": 0.02.",
                self.name
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(line: &str) -> Option<ReportedCost> {
        ReportedCost::of(&parse_report(line.as_bytes()).unwrap())
    }

    #[test]
    fn near_forms_of_a_cost_are_dollars() {
        for line in [
            r#"{"cost_usd": 0.5}"#,
            r#"{"metrics": {"cost_usd": "0.5"}}"#,
            r#"{"costUSD": " $0.50"}"#,
            r#"{"usage": {"total_cost_usd": "0.5 USD"}}"#,
            r#"{"cost": "$0.50"}"#,
            r#"{"cost": 1200, "cost_usd": 0.5}"#,
            r#"{"cost_usd": null, "metrics": {"cost_usd": 0.5}}"#,
            r#"{"cost_usd": 0, "metrics": {"cost_usd": 0.5}}"#,
        ] {
            let cost = cost(line).unwrap();
            assert_eq!((cost.usd(None), cost.warning("it", None)), (Some(0.5), None), "{line}");
        }
    }

    #[test]
    fn what_is_no_amount_is_unknown_and_named() {
        for value in ["-1", "NaN", "Infinity", "\"cheap\"", "\"€1\"", "true", "[1]", "null"] {
            let cost = cost(&format!(r#"{{"metrics": {{"cost_usd": {value}}}}}"#)).unwrap();
            assert_eq!(cost.usd(Some(5.0)), None, "{value}");
            assert!(cost.warning("it", None).unwrap().contains("`metrics.cost_usd`"));
            assert_eq!(cost.refusal("it").is_some(), value != "null", "{value}");
        }
    }

    #[test]
    fn a_plain_cost_counts_only_under_a_cap_that_it_fits() {
        let plain = cost(r#"{"cost": 2}"#).unwrap();
        assert_eq!([None, Some(1.0), Some(5.0)].map(|cap| plain.usd(cap)), [None, None, Some(2.0)]);
        assert!(plain.warning("it", Some(5.0)).unwrap().contains("counted"));
        for line in [r#"{"cost": "high"}"#, r#"{"cost": -3}"#, r#"{"output": {"cost_usd": 1}}"#] {
            assert_eq!(cost(line), None, "{line}");
        }
    }
}
