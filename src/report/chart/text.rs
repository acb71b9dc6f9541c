//! The room that a chart's text takes. The reader's font is unknown, so widths are those of the widest common one.

use crate::report::one_line;

const FONT_SIZE: f64 = 12.0;

/// A letter's width, which is at least that in DejaVu Sans.
fn letter_width(letter: char) -> f64 {
    let ems = match letter {
        'i' | 'j' | 'l' | 'I' | 'J' | '\'' => 0.3,
        ' ' | '.' | ',' | ':' | ';' | '/' | '|' | '-' | 'f' | '·' => 0.365,
        'r' | 't' | '(' | ')' | '[' | ']' | '!' => 0.415,
        'm' | 'W' | '@' | '%' => 1.0,
        'w' | 'M' | '#' | '+' | '=' | '<' | '>' | '~' | '^' | '&' => 0.865,
        'A'..='Z' => 0.79,
        _ if letter.is_ascii() => 0.64,
        _ => match console::measure_text_width(letter.encode_utf8(&mut [0; 4])) {
            0 => 0.0,
            1 if letter.is_lowercase() => 0.92,
            1 => 1.1,
            _ => 1.3,
        },
    };
    FONT_SIZE * ems
}

/// How wide a label is at most.
pub fn text_width(text: &str) -> f64 {
    one_line(text).chars().map(letter_width).sum()
}

/// How many of `letters` fit into `width`.
fn count_fitting<'a>(letters: impl Iterator<Item = &'a char>, width: f64) -> usize {
    let mut used = 0.0;
    let fits = |letter: &&char| {
        used += letter_width(**letter);
        used <= width
    };
    letters.take_while(fits).count()
}

/// Shortens `text` to fit. The cut is in the middle, because names of configurations often differ only at the end.
pub fn fit(text: &str, width: f64) -> String {
    if text_width(text) <= width {
        return text.into();
    }
    let letters: Vec<char> = one_line(text).chars().collect();
    let half = (width - letter_width('…')) / 2.0;
    let start = &letters[..count_fitting(letters.iter(), half)];
    let end = &letters[letters.len() - count_fitting(letters.iter().rev(), half)..];
    start.iter().chain(&['…']).chain(end).collect()
}

/// Breaks `text` into lines that fit: at spaces, and within a word that is longer than a line.
pub fn wrap(text: &str, width: f64) -> Vec<String> {
    let letters: Vec<char> = one_line(text).chars().collect();
    let mut rest = &letters[..];
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let most = count_fitting(rest.iter(), width).max(1);
        let space = rest.get(..=most).and_then(|line| line.iter().rposition(|&letter| letter == ' '));
        let (line, after) = rest.split_at(space.map_or(most, |at| at + 1));
        lines.push(String::from_iter(line).trim_end().to_owned());
        rest = after;
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_in_the_middle_by_the_width_of_its_letters() {
        assert_eq!(fit("WWWWWWWWWW-1", 62.0), "WW…W-1");
        assert_eq!(fit("iiiiiiiiii-1", 62.0), "iiiiiiiiii-1");
    }

    #[test]
    fn lines_break_at_spaces_and_lose_no_letter() {
        assert_eq!(wrap("aa bb cccccccc d", 40.0), ["aa bb", "ccccc", "ccc d"]);
    }
}
