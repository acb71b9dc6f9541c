//! Finds the last number of a text whole: with its sign, its separators, its exponent and its denominator.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use super::number::Number;
use crate::grader::words::is_spaced_letter;
use crate::input::{Notation, fixed_regex};

/// One way to read the end of a text: the number, and what stands before it.
type Reading<'a> = (Number, &'a str);

/// What the last number of `text` can mean. `100 200` is one number or two, and `notation` says what `1,234` is.
pub(super) fn last_number(text: &str, notation: Notation) -> Vec<Number> {
    let text = plain_text(text);
    let text = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let signed = |(number, before): Reading| if ends_with_minus(before) { number.negated() } else { number };
    let readings = power(text, notation).or_else(|| fraction(text, notation));
    readings.unwrap_or_else(|| decimal(text, notation)).into_iter().map(signed).collect()
}

/// `text` with the numbers of LaTeX and of typography in plain characters.
fn plain_text(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex("[⁻⁺]?[⁰¹²³⁴-⁹]+|(?:[0-9] ?)?[¼-¾⅐-⅞]|[０-９－．／]"));
    static REWRITES: LazyLock<[(Regex, &str); 9]> = LazyLock::new(|| {
        [
            (r"([0-9])\{([,.])\}(?:\\!)?", "$1$2"),
            (r"([0-9],?)\\!", "$1"),
            (r"(?:\\[,;: ]|~|\\thinspace ?)([0-9]{3})", "\u{2009}$1"),
            (r"-\\[,;:!]", "-"),
            // A whole number before a fraction stays a number of its own.
            (r"([0-9])(\\[cdt]?frac)", "$1 $2"),
            (
                r"\\[cdt]?frac *(?:\{ *(-?[0-9.,]+) *\}|([0-9])) *(?:\{ *(-?[0-9.,]+) *\}|([0-9]))",
                "$1$2/$3$4",
            ),
            (r"(^|[^-0-9.,/])([0-9][0-9.,]*)/-([0-9])", "$1-$2/$3"),
            (r"([0-9]) *(?:[×x*·⋅]|\\times|\\cdot) *10 *(?:\^|\*\*) *[{(]?([-+]?[0-9]+)", "${1}e$2"),
            // The exponent of a unit, as in `m^2`, is no number of its own.
            (r"([A-Za-zµ)}])\^[{(]?[-+]?[0-9]+", "$1"),
        ]
        .map(|(pattern, plain)| (fixed_regex(pattern), plain))
    });
    let plain = |found: &Captures| {
        let plain = found[0].nfkc().collect::<String>().replace('⁄', "/");
        match found[0].chars().next() {
            Some('０'..='９' | '－' | '．' | '／') => plain,
            Some(digit @ '0'..='9') => format!("{digit} {}", plain[1..].trim_start()),
            _ if plain.contains('/') => plain,
            _ => format!("^{plain}"),
        }
    };
    let text = SPECIAL.replace_all(text, plain).replace(['−', '‐', '‑'], "-");
    REWRITES.iter().fold(text, |text, (pattern, plain)| pattern.replace_all(&text, *plain).into_owned())
}

/// `6.6e-34` or `2^{10}`.
fn power(text: &str, notation: Notation) -> Option<Vec<Reading<'_>>> {
    static EXPONENT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"[0-9](\.?[eE]|\^[{(]?)([-+]?[0-9]+)$"));
    let found = EXPONENT.captures(text)?;
    let mark = found.get(1)?;
    let raise = |base: f64| match mark.as_str().starts_with('^') {
        true => found[2].parse().map(|exponent| base.powf(exponent)),
        false => format!("{base}e{}", &found[2]).parse(),
    };
    let bases = decimal(&text[..mark.start()], notation).into_iter();
    Some(
        bases
            .filter_map(|(base, before)| Some((Number::computed(raise(base.value).ok()?), before)))
            .collect(),
    )
}

/// `3/4` or `1 1/2`, but not the end of a date such as `3/4/2020`.
fn fraction(text: &str, notation: Notation) -> Option<Vec<Reading<'_>>> {
    static WHOLE_PART: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(?:^|[^0-9.,/])([0-9]+) $"));
    let (below, before) = decimal(text, notation).into_iter().next()?;
    let before = before.trim_end_matches(' ').strip_suffix('/')?.trim_end_matches(' ');
    let (above, before) = decimal(before, notation).into_iter().next()?;
    if before.ends_with('/') {
        return None;
    }
    let share = above.value / below.value;
    let whole = WHOLE_PART.captures(before).and_then(|found| found.get(1)).filter(|_| share < 1.0);
    Some(vec![match whole {
        Some(whole) => {
            (Number::computed(whole.as_str().parse::<f64>().ok()? + share), &before[..whole.start()])
        }
        None => (Number::computed(share), before),
    }])
}

/// The digits and separators with which `text` ends.
fn decimal(text: &str, notation: Notation) -> Vec<Reading<'_>> {
    static RUN: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex("(?:[0-9]+[.,'’_ \u{a0}\u{2009}\u{202f}]){0,60}[0-9]+$"));
    let Some(run) = RUN.find(text) else { return Vec::new() };
    let separators = run.as_str().match_indices(|c: char| !c.is_ascii_digit());
    let later = separators.map(|(at, separator)| run.start() + at + separator.len());
    // `[3,4]` and `(3,4)` are pairs, unless the data set has decimal commas.
    let is_in_brackets = text[..run.start()].trim_end_matches('-').ends_with(['(', '[', ',']);
    let mut readings = Vec::new();
    for start in [run.start()].into_iter().chain(later) {
        let (before, written) = text.split_at(start);
        let is_plain = written.bytes().all(|byte| byte.is_ascii_digit());
        if is_plain && let Some(before) = before.strip_suffix('.').filter(|before| is_before_number(before)) {
            return Vec::from_iter(
                format!("0.{written}").parse().ok().map(|it| (Number::computed(it), before)),
            );
        }
        let is_loose = before.ends_with([' ', '_']);
        // After a longer reading, only a plain space can also have stood between two numbers.
        if !readings.is_empty() && (!is_loose || written.starts_with('0') || notation.has_decimal_comma()) {
            continue;
        }
        if start > run.start() && before.ends_with('.') && !is_plain {
            continue;
        }
        let may_have_comma =
            (start == run.start() || is_loose) && (!is_in_brackets || notation.has_decimal_comma());
        let values = notation.meanings(&written.replace('_', " "), may_have_comma);
        readings.extend(values.into_iter().map(|value| (Number::written(value, written), before)));
    }
    readings
}

/// Whether a sign or a point after `before` begins a number, and does not join it to a word or to another number.
fn is_before_number(before: &str) -> bool {
    // In `1日-3日` the letter is the unit of the number before it.
    let before_unit = before.strip_suffix(char::is_alphabetic).unwrap_or(before);
    !before.ends_with(|c| is_spaced_letter(c) || c == '_' || c == '.')
        && !before_unit.ends_with(char::is_numeric)
}

fn ends_with_minus(before: &str) -> bool {
    static CURRENCY: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"(?:(?:[A-Z]{0,2}\\?\p{Sc}|USD|EUR|GBP) ?)?$"));
    let before = &before[..CURRENCY.find(before).map_or(before.len(), |found| found.start())];
    before.strip_suffix(['-', '–']).is_some_and(|before| before.ends_with('.') || is_before_number(before))
}
