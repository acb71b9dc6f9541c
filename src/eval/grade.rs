//! The graders that need no process.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::input::{as_object, as_text, parse_number};

/// NFC, case folded, with white space collapsed.
pub fn normalize(text: &str) -> String {
    let folded: String = match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => caseless::default_case_fold_str(&text.nfd().collect::<String>()).nfc().collect(),
    };
    folded.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same text, but for line ends at the end.
pub fn exact(output: &str, expected: &str) -> bool {
    output.trim_end_matches(['\r', '\n']) == expected.trim_end_matches(['\r', '\n'])
}

/// Whether the output's last number is the expected one, within `tolerance` or else within rounding error.
pub fn numeric(output: &str, expected: &str, tolerance: Option<f64>) -> bool {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?:\B[-−])?(?:[0-9]{1,3}(?:,[0-9]{3})+\b(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?|\B\.[0-9]+)(?:[eE][-+]?[0-9]+)?").ok()
    });
    let found = NUMBER.as_ref().and_then(|number| number.find_iter(output).last());
    let found = found.and_then(|found| parse_number(&found.as_str().replace(',', "")));
    found.zip(parse_number(expected)).is_some_and(|(found, expected)| {
        (found - expected).abs() <= tolerance.unwrap_or(0.0) + 1e-12 * expected.abs().max(1.0)
    })
}

/// Each expected field's name, and whether the output's JSON object has it after normalizing.
/// `None` if the output is no object.
pub fn fields(output: &Value, expected: &Value) -> Option<Vec<(String, bool)>> {
    let given = as_object(output)?;
    let same = |given: &Value, wanted: &Value| match (given.as_f64(), wanted.as_f64()) {
        (Some(a), Some(b)) if given.is_f64() || wanted.is_f64() => a == b,
        _ => normalize(&as_text(given)) == normalize(&as_text(wanted)),
    };
    let check = |(name, wanted): (String, Value)| {
        let matches = given.get(&name).is_some_and(|given| same(given, &wanted));
        (name, matches)
    };
    Some(as_object(expected)?.into_iter().map(check).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn normalizing_folds_case_form_and_space_but_keeps_labels_apart() {
        assert_eq!(normalize(" Cafe\u{301}\t STRASSE\n"), normalize("café straße"));
        assert_ne!(normalize("007"), normalize("7"));
        assert!(exact("a b\r\n", "a b") && !exact("a b ", "a b"));
    }

    #[test]
    fn the_last_number_counts() {
        for (output, expected, passes) in [
            ("3 + 4 = 7.", "7", true),
            ("about $1,234.50", "1234.5", true),
            ("it is -2", "-2", true),
            ("pages 1-2", "2", true),
            ("1e3", "1000", true),
            ("7 or 8", "7", false),
            ("1000000001", "1000000000", false),
            ("none", "0", false),
        ] {
            assert_eq!(numeric(output, expected, None), passes, "{output}");
        }
        assert!(numeric("3.14", "3.1416", Some(0.01)));
    }

    #[test]
    fn fields_are_compared_one_by_one() {
        let graded =
            fields(&json!(r#"{"a": " X ", "b": 2.0, "extra": 0}"#), &json!({"a": "x", "b": 2, "c": ""}));
        assert_eq!(graded.unwrap(), [("a".into(), true), ("b".into(), true), ("c".into(), false)]);
        assert_eq!(fields(&json!("no object"), &json!({"a": 1})), None);
    }
}
