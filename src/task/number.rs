//! Reads a number as logs write it: among punctuation, and with its digits in groups.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::input::fixed_regex;

/// The pattern of a whole number.
pub(super) const NUMBER: &str =
    r"[-+−]?(?:(?:[1-9][0-9]{0,2}(?:[,_][0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| fixed_regex(NUMBER));

/// The finite value of a text that is exactly one number.
pub(super) fn value_of(token: &str) -> Option<f64> {
    token.replace([',', '_'], "").replace('−', "-").parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whether a number's only comma could also be a decimal comma.
pub(super) fn has_doubtful_comma(token: &str) -> bool {
    token.matches(',').count() == 1 && !token.contains('.')
}

/// Splits `text` around its first number.
pub(super) fn split_number(text: &str) -> Option<(&str, &str, &str)> {
    // A call such as `np.float64(` has digits of its own.
    static CALL: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^[A-Za-z][\w.]*\("));
    let found = TOKEN.find_at(text, CALL.find(text).map_or(0, |call| call.end()))?;
    Some((&text[..found.start()], found.as_str(), &text[found.end()..]))
}

/// The number in `text`, if only punctuation is around it, as in `0.25]`, `'0.25',` or `tensor(0.25)`.
pub(super) fn number_in(text: &str) -> Option<&str> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r#"^(?:[A-Za-z][\w.]*\()?[(\[{'"*`]*$"#));
    // Further fields may follow, but not further numbers.
    static CLOSING: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r#"^[)\]}'"*`.!]*(?:[,;|][)\]}'"]*(?:[A-Za-z_]\w*['"]?[=:].*)?)?$"#));
    let (before, token, after) = split_number(text.trim())?;
    let starts_list = after.starts_with(',') && (before.ends_with(['[', '{']) || before == "(");
    (OPENING.is_match(before) && CLOSING.is_match(after) && !starts_list).then_some(token)
}

/// The whole number in `text` that has the first digit of `part`. With `looks_back`, it may begin before `part`.
pub(super) fn number_around(text: &str, part: Range<usize>, looks_back: bool) -> Option<Range<usize>> {
    let digit = part.start + text[part.clone()].find(|c: char| c.is_ascii_digit())?;
    let is_numeric = |c: char| c.is_ascii_digit() || ".,_eE+-−".contains(c);
    let mut from =
        if looks_back { text[..part.start].trim_end_matches(is_numeric).len() } else { part.start };
    loop {
        let found = TOKEN.find_at(text, from)?;
        let first = found.as_str().chars().next()?;
        // The dash of `epoch-3` is no sign, and the last of a row of dots is no decimal point.
        let is_joined = text[..found.start()].ends_with(|c: char| c.is_alphanumeric() || "-.".contains(c));
        if found.end() <= digit {
            from = found.end();
        } else if found.start() < part.start && !first.is_ascii_digit() && is_joined {
            from = found.start() + first.len_utf8();
        } else {
            return Some(found.start()..found.start() + found.as_str().trim_end_matches('.').len());
        }
    }
}

/// Whether `after` may be more of the number `token`, as in `0,25`, `1:30` or `1.2M`.
pub(super) fn may_go_on(token: &str, after: &str) -> bool {
    static OF_ANY: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^(?:\.?[0-9]|[kKMGB]\b|[dD][-+][0-9])"));
    static OF_WHOLE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"^(?:,[0-9]|:[0-9]{2}|['\x{a0}\x{202f}][0-9]{3})"));
    static GROUP: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^ [0-9]{3}(?:\s|$)"));
    let may_be_grouped = token.len() <= 3 && GROUP.is_match(after);
    OF_ANY.is_match(after) || (!token.contains('.') && (OF_WHOLE.is_match(after) || may_be_grouped))
}

/// Whether `before` ends with the minutes of a time such as `1m30.5s`.
pub(super) fn ends_with_minutes(before: &str) -> bool {
    let Some(before) = before.trim_end_matches(' ').strip_suffix('m') else { return false };
    let rest = before.trim_end_matches(|c: char| c.is_ascii_digit());
    before[rest.len()..].contains(|c| c != '0') && !rest.ends_with(|c: char| c.is_alphabetic() && c != 'h')
}
