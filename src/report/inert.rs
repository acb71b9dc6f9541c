//! Makes text from proposers and tasks harmless to show.

use std::borrow::Cow;

/// Control characters, and the marks that reorder or break lines.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn neutralize(text: &str, keep: fn(char) -> bool) -> Cow<'_, str> {
    let replace = |c: char| match c {
        _ if keep(c) || !is_active(c) => c,
        _ if c.is_whitespace() => ' ',
        _ => '\u{fffd}',
    };
    if text.chars().all(|c| replace(c) == c) { text.into() } else { text.chars().map(replace).collect() }
}

/// Text that cannot move the cursor or start an escape sequence. Line ends and tabs stay.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    neutralize(text, |c| c == '\n' || c == '\t')
}

/// Like [`for_terminal`], but line ends and tabs become spaces.
pub fn one_line(text: &str) -> Cow<'_, str> {
    neutralize(text, |_| false)
}

/// One TSV cell that a spreadsheet takes for text, not for a formula or the start of a quotation.
pub(super) fn for_spreadsheet(text: &str) -> String {
    let text = one_line(text);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let guard = if !is_number && text.trim_start().starts_with(['=', '+', '-', '@', '"']) { "'" } else { "" };
    format!("{guard}{text}")
}

/// `text` on one line, in at most `width` columns.
pub fn shorten(text: &str, width: usize) -> String {
    console::truncate_str(&one_line(text), width, "…").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_and_escapes_are_inert_and_negative_numbers_stay() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            ("\t@x", "' @x"),
            ("-1.5", "-1.5"),
            ("-1+A1", "'-1+A1"),
            ("\"a\r\nb", "'\"a  b"),
        ] {
            assert_eq!(for_spreadsheet(text), cell);
        }
        assert_eq!(for_terminal("a\x1b[2J\u{9b}\r\n"), "a\u{fffd}[2J\u{fffd} \n");
    }
}
