//! Where words and numbers begin and end.

/// Whether `c` is a letter of a script that sets its words apart, as Chinese, Japanese and Thai do not. Korean joins
/// particles to them.
pub(super) fn is_spaced_letter(c: char) -> bool {
    let is_southeast_asian = matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}');
    let is_east_asian = matches!(c, '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..);
    c.is_alphabetic() && !is_southeast_asian && !is_east_asian
}

/// Whether `part` is somewhere in `text` without being a piece of a longer word or number.
pub(super) fn has_whole(text: &str, part: &str) -> bool {
    text.char_indices().any(|(at, _)| {
        let Some(after) = text[at..].strip_prefix(part) else { return false };
        let before = &text[..at];
        // The `d` of "I'd" is no choice of an answer.
        let is_contraction = part.len() == 1
            && before.strip_suffix(['\'', '’']).is_some_and(|before| are_joined(before, part));
        !are_joined(before, part) && !are_joined(part, after) && !is_contraction
    })
}

fn are_joined(left: &str, right: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    if left.ends_with(is_spaced_letter) {
        return right.starts_with(is_spaced_letter);
    }
    // `5.0` is still 5.
    if let Some(fraction) = right.strip_prefix('.') {
        return left.ends_with(is_digit) && fraction.trim_start_matches('0').starts_with(is_digit);
    }
    left.strip_suffix(['.', ',']).unwrap_or(left).ends_with(is_digit)
        && right.strip_prefix(',').unwrap_or(right).starts_with(is_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_of_a_word_or_number_is_not_whole() {
        for (text, part) in
            [("because b.", "b"), ("答案是b。", "b"), ("12kg", "kg"), ("5.0 m", "5"), ("东京都", "东京")]
        {
            assert!(has_whole(text, part), "{text}");
        }
        for (text, part) in [
            ("i know", "no"),
            ("i'd say", "d"),
            ("invalid", "valid"),
            ("идал", "да"),
            ("42", "4"),
            ("0.5", "5"),
            ("5.02", "5"),
            ("5,000", "5"),
        ] {
            assert!(!has_whole(text, part), "{text}");
        }
    }
}
