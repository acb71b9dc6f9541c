//! Reads the cost in a line from one of the user's programs, in whichever near form it is written.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use crate::input::{Object, parse_number};
use crate::process::parse_json_line;

/// The objects in a line where a cost is expected, beside the line itself.
const PLACES: [&str; 3] = ["metrics", "usage", "cost"];
/// The fields that hold a task's own data, in which a cost is never the run's.
const DATA: [&str; 3] = ["input", "output", "expected"];
/// The names that can only mean money spent, in lower case and without separators.
const SURE_NAMES: [&str; 6] = ["costusd", "usdcost", "totalcostusd", "costinusd", "costdollars", "spentusd"];
/// The names that may also mean something else, such as the length of a route.
const DOUBTFUL_NAMES: [&str; 14] = [
    "cost",
    "totalcost",
    "apicost",
    "llmcost",
    "responsecost",
    "estimatedcost",
    "spend",
    "usd",
    "totalusd",
    "dollars",
    "priceusd",
    "totalpriceusd",
    "amountusd",
    "billedusd",
];
/// What may follow `cost` in a name, in place of `usd`.
const CURRENCIES: [&str; 6] = ["eur", "gbp", "cny", "rmb", "jpy", "inr"];

/// What a line says that some work has cost.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportedCost {
    /// Where it stands in the line, such as `metrics.cost_usd`.
    pub name: String,
    figure: Figure,
    /// Whether it was picked out of a line that is no JSON object.
    is_loose: bool,
}

/// Of several figures in a line, the greatest in this order is used.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Figure {
    /// A number that may not be money.
    Doubtful(f64),
    OtherCurrency(Option<f64>),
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

/// Whether a key says both that it is a cost and that it is in dollars.
fn names_money(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| key.contains(word));
    has(&["cost", "spen"]) && has(&["usd", "dollar", "$"])
}

/// The figure under `key`, in the object at the path `place`.
fn figure_of(place: &[&str], key: &str, value: &Value) -> Option<Figure> {
    let name: String = key.chars().filter(|c| !"_- ".contains(*c)).map(|c| c.to_ascii_lowercase()).collect();
    let is_in_place = matches!(place, [] | [_]) && place.iter().all(|place| PLACES.contains(place));
    let is_sure = is_in_place && SURE_NAMES.contains(&name.as_str());
    let is_in = |unit| is_in_place && name.strip_suffix(unit).is_some_and(|it| it.ends_with("cost"));
    if CURRENCIES.into_iter().any(is_in) {
        return Some(value.as_f64()).filter(|amount| *amount != Some(0.0)).map(Figure::OtherCurrency);
    }
    let is_cents = is_in("cents") || is_in("usdcents");
    let is_doubtful = DOUBTFUL_NAMES.contains(&name.as_str()) || (place == ["cost"] && name == "total");
    if !(names_money(&name) || is_cents || (is_in_place && is_doubtful)) {
        return None;
    }
    let text = value.as_str().unwrap_or_default().to_ascii_uppercase();
    let bare = text.replace("USD", "").replace("US$", "").replace('$', "");
    let usd = value.as_f64().or_else(|| parse_number(&bare)).filter(|usd| *usd >= 0.0);
    let parts = value["input"].as_f64().zip(value["output"].as_f64()).filter(|_| !is_sure);
    match usd.or(parts.map(|(input, output)| input + output)) {
        Some(cents) if is_cents => (cents > 0.0).then_some(Figure::Doubtful(cents / 100.0)),
        Some(usd) if is_sure || (is_in_place && is_doubtful && bare != text) => Some(Figure::Dollars(usd)),
        Some(number) => (number > 0.0).then_some(Figure::Doubtful(number)),
        None if value.is_null() => is_sure.then_some(Figure::Null),
        None => is_sure.then_some(Figure::Unreadable),
    }
}

impl ReportedCost {
    /// A cost that is known to be in dollars.
    pub fn dollars(name: &str, usd: f64) -> Self {
        Self { name: name.to_owned(), figure: Figure::Dollars(usd), is_loose: false }
    }

    /// The cost in `line`, if it has one.
    pub fn of(line: &Object) -> Option<Self> {
        Self::within(&[], line)
    }

    /// The cost in a line that is no JSON object, such as a Python dict, a piece of an object or `cost_usd=0.5`.
    /// Unless the line `is_report`, it is a log, where only a name that says both cost and dollars counts.
    pub fn in_text(line: &[u8], is_report: bool) -> Option<Self> {
        static PAIR: LazyLock<Regex> = LazyLock::new(|| {
            let key = r#"(\w*(?:cost|usd|spend)\w*)(\\?["'])?"#;
            let number = r#"(?:[\w.]+\()?["'$]*([0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)"#;
            Regex::new(&format!("(?i-u){key} *(?::|=>?) *{number}")).expect("the pattern is valid")
        });
        Self::total(PAIR.captures_iter(line).filter_map(|found| {
            let [name, number] = [1, 3].map(|group| String::from_utf8_lossy(&found[group]).into_owned());
            let is_key = is_report && found.get(2).is_some();
            let figure =
                match figure_of(&[], &name, &number.into()).filter(|_| is_key || names_money(&name))? {
                    Figure::Dollars(usd) => Some(Figure::Doubtful(usd)).filter(|_| usd > 0.0)?,
                    figure => figure,
                };
            Some(Self { name, figure, is_loose: true })
        }))
    }

    /// The figures under one name add up, and the name with the greatest counts.
    fn total(costs: impl Iterator<Item = Self>) -> Option<Self> {
        let mut by_name = BTreeMap::<String, Self>::new();
        for mut cost in costs {
            cost.figure = match (by_name.get(&cost.name).map(|earlier| earlier.figure), cost.figure) {
                (None, figure) => figure,
                (Some(Figure::Dollars(a)), Figure::Dollars(b)) => Figure::Dollars(a + b),
                (
                    Some(Figure::Doubtful(a) | Figure::Dollars(a)),
                    Figure::Doubtful(b) | Figure::Dollars(b),
                ) => Figure::Doubtful(a + b),
                // A part that is not known leaves the sum unknown.
                (Some(Figure::Doubtful(_) | Figure::Dollars(_)), unknown) | (Some(unknown), _) => unknown,
            };
            by_name.insert(cost.name.clone(), cost);
        }
        by_name.into_values().reduce(Self::greater)
    }

    fn greater(self, other: Self) -> Self {
        if other.figure > self.figure { other } else { self }
    }

    /// The cost in the object at the path `place`, or in the objects inside it.
    fn within(place: &[&str], fields: &Object) -> Option<Self> {
        let inner =
            fields.iter().filter(|(key, _)| !DATA.contains(&key.as_str())).filter_map(|(key, value)| {
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let objects = items.iter().filter_map(Value::as_object);
                Self::total(objects.filter_map(|inner| Self::within(&[place, &[key]].concat(), inner)))
            });
        let own = fields.iter().filter_map(|(key, value)| {
            let figure = figure_of(place, key, value)?;
            Some(Self { name: [place, &[key]].concat().join("."), figure, is_loose: false })
        });
        inner.chain(own).reduce(Self::greater)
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
            Figure::OtherCurrency(_) | Figure::Null | Figure::Unreadable => None,
        }
    }

    /// What the user should hear about it. `who` is the program that reported it.
    pub fn warning(&self, who: &str, cap: Option<f64>) -> Option<String> {
        let name = &self.name;
        let advice = match self.is_loose {
            true => "its line is no JSON object, so write one such as {\"cost_usd\": 0.02} if it is money",
            false => "name it `cost_usd` if it is money, and add \"cost_usd\": 0 beside it if it is not",
        };
        match self.figure {
            Figure::Dollars(_) => None,
            Figure::Doubtful(_) if self.usd(cap).is_some() => {
                Some(format!("{who} reports `{name}`, which is counted as US dollars; {advice}"))
            }
            Figure::OtherCurrency(_) => Some(format!(
                "{who} reports `{name}`, which is not in US dollars, so its spending is marked as unknown; \
                 report dollars beside it, as in \"cost_usd\": 0.02"
            )),
            Figure::Doubtful(_) => Some(format!(
                "{who} reports `{name}`, which may be money, so its spending is marked as unknown; {advice}"
            )),
            Figure::Null | Figure::Unreadable => Some(format!(
                "{who} reports a `{name}` that is not a number of 0 or more, so its spending is marked as unknown; \
                 report US dollars, as in \"cost_usd\": 0.02"
            )),
        }
    }

    /// Why a run with this cap must not go on, if its baseline reports this.
    pub fn refusal(&self, who: &str, cap: Option<f64>) -> Option<String> {
        let cap = cap?;
        let (what, advice) = match self.figure {
            Figure::Unreadable => ("a number of 0 or more", ""),
            // More than the whole cap is probably what is being optimized, such as the cost of a delivery plan.
            Figure::OtherCurrency(amount) if amount.is_none_or(|amount| amount <= cap) => {
                ("in US dollars", " If it is not money that the run spends, report 0 beside it.")
            }
            _ => return None,
        };
        Some(format!(
            "{who} reports a `{}` that is not {what}, so the run cannot be held to --max-usd.\n\
             Report US dollars, as in \"cost_usd\": 0.02.{advice}",
            self.name
        ))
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
            assert_eq!(cost.refusal("it", Some(5.0)).is_some(), value != "null", "{value}");
        }
    }

    #[test]
    fn dollars_in_another_place_or_under_a_longer_name_are_named_and_not_free() {
        for (line, name) in [
            (r#"{"meta": {"cost_usd": 2}}"#, "meta.cost_usd"),
            (r#"{"metrics": {"usage": {"cost_usd": "$2"}}}"#, "metrics.usage.cost_usd"),
            (r#"{"metrics": {"llm_cost_usd": 2}}"#, "metrics.llm_cost_usd"),
            (r#"{"cost ($)": 2}"#, "cost ($)"),
            (r#"{"cost": {"input": 1.5, "total": 2}}"#, "cost.total"),
            (r#"{"response_cost": 2}"#, "response_cost"),
            (r#"{"price_usd": 2}"#, "price_usd"),
            (r#"{"cost_cents": 200}"#, "cost_cents"),
            (r#"{"cost": {"input": 1.5, "output": 0.5}}"#, "cost"),
            (r#"{"calls": [{"cost_usd": 1.5}, 7, {"cost_usd": 0.5}]}"#, "calls.cost_usd"),
        ] {
            let cost = cost(line).unwrap();
            assert_eq!([None, Some(5.0)].map(|cap| cost.usd(cap)), [None, Some(2.0)], "{line}");
            assert!(cost.warning("it", None).unwrap().contains(&format!("`{name}`")), "{line}");
        }
        for line in [
            r#"{"route": {"cost": 3}}"#,
            r#"{"cart": [{"price_usd": 3}]}"#,
            r#"{"metrics": {"route_cost": 3, "revenue_usd": 9}}"#,
        ] {
            assert_eq!(cost(line), None, "{line}");
        }
    }

    #[test]
    fn a_list_of_usages_adds_up_unless_one_is_unknown() {
        let usd = |second| {
            cost(&format!(r#"{{"usage": [{{"cost_usd": 1}}, {{"cost_usd": {second}}}]}}"#))?.usd(None)
        };
        assert_eq!([usd("2"), usd("null")], [Some(3.0), None]);
    }

    #[test]
    fn a_cost_in_a_line_that_is_no_object_is_named_and_not_free() {
        for line in [
            "{'score': 1, 'metrics': {'cost_usd': np.float64(2.0)}}",
            "{'cost': 2}",
            r#"[{"cost_usd": 1.5}, {"cost_usd": 5e-1}]"#,
            r#"{"cost_usd": 1}{"cost_usd": 1}{"total_cost_usd": 2}"#,
            r#"  "cost_usd": "$2","#,
            "call 3: cost_usd=2",
        ] {
            let cost = ReportedCost::in_text(line.as_bytes(), true).unwrap();
            assert_eq!([None, Some(5.0)].map(|cap| cost.usd(cap)), [None, Some(2.0)], "{line}");
            assert!(cost.warning("it", None).unwrap().contains("no JSON object"), "{line}");
        }
        for (line, is_report) in [("{'cost': 2}", false), ("cost: 2", true), ("{'cost_usd': 0}", true)] {
            assert_eq!(ReportedCost::in_text(line.as_bytes(), is_report), None, "{line}");
        }
    }

    #[test]
    fn another_currency_is_refused_unless_dollars_stand_beside_it() {
        for name in ["cost_gbp", "total_cost_eur"] {
            let alone = cost(&format!(r#"{{"{name}": 2}}"#)).unwrap();
            assert_eq!(alone.usd(Some(5.0)), None);
            assert!(alone.refusal("it", Some(5.0)).unwrap().contains(name));
            assert_eq!([None, Some(1.0)].map(|cap| alone.refusal("it", cap)), [None, None]);
            assert!(alone.warning("it", None).unwrap().contains(name));
            assert_eq!(cost(&format!(r#"{{"{name}": 2, "cost_usd": 1}}"#)).unwrap().usd(None), Some(1.0));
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
