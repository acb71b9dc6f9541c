//! One pass over a user's JSON before it is parsed: it blanks comments and trailing commas, and holds the limits.
//!
//! It works in place, so that positions in errors stay true and a file that is refused costs no more memory than
//! its text. Syntax is left to the parser.

use super::text::MAX_RECORD_BYTES;

/// Half of what `serde_json` reads, since our own files hold a user's values a few levels down.
const DEEPEST: usize = 64;
/// A parsed value takes up to 50 times the memory of its text, so bytes alone are no bound.
const MOST_VALUES_IN_RECORD: usize = 1_000_000;

/// The most that a file of records may hold in all.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub records: usize,
    pub values: usize,
}

/// Without `limits`, the text is a single record. The error holds the offset of the record at fault.
pub(super) fn make_strict(text: &mut [u8], limits: Option<Limits>) -> Result<(), (usize, String)> {
    let most = limits.unwrap_or(Limits { records: usize::MAX, values: usize::MAX });
    // `floor` is the depth at which records stand: 1 in an array of them.
    let (mut at, mut depth, mut floor) = (0, 0_usize, 0);
    let (mut records, mut values, mut record_start, mut values_before) = (0, 0, 0, 0);
    let (mut previous, mut comma) = (None, None);
    while let Some(&byte) = text.get(at) {
        if byte.is_ascii_whitespace() {
            at += 1;
            continue;
        }
        if let Some(length) = comment_length(&text[at..]) {
            text[at..at + length].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            at += length;
            continue;
        }
        if depth <= floor {
            (record_start, values_before) = (at, values);
        }
        match byte {
            b'[' if previous.is_none() && limits.is_some() => (depth, floor) = (1, 1),
            b'[' | b'{' => {
                records += usize::from(depth == floor);
                (depth, values) = (depth + 1, values + 1);
            }
            b']' | b'}' => {
                comma.into_iter().for_each(|comma| text[comma] = b' ');
                depth = depth.saturating_sub(1);
            }
            b',' => values += 1,
            _ => {}
        }
        comma = (byte == b',' && !matches!(previous, Some(b',' | b'[' | b'{'))).then_some(at);
        previous = Some(byte);
        at += token_length(&text[at..]);
        let problem = if depth > DEEPEST + floor {
            format!("nests deeper than the limit of {DEEPEST} levels; flatten it, or close its brackets")
        } else if at - record_start > MAX_RECORD_BYTES {
            format!("a record is longer than the limit of {} MiB; shorten it", MAX_RECORD_BYTES >> 20)
        } else if values - values_before > MOST_VALUES_IN_RECORD {
            format!("a record holds more than the limit of {MOST_VALUES_IN_RECORD} values; shorten it")
        } else if records > most.records {
            format!("more than the limit of {} records; use a part of the file", most.records)
        } else if values > most.values {
            format!("more than the limit of {} values; use a part of the file", most.values)
        } else {
            continue;
        };
        return Err((record_start, problem));
    }
    Ok(())
}

fn comment_length(rest: &[u8]) -> Option<usize> {
    match rest {
        [b'/', b'/', ..] => Some(memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
        [b'/', b'*', body @ ..] => memchr::memmem::find(body, b"*/").map(|end| end + 4),
        _ => None,
    }
}

/// The length of a string, a word, a number or a single mark.
fn token_length(rest: &[u8]) -> usize {
    match rest {
        [b'"', ..] => {
            let mut at = 1;
            while let Some(found) = rest.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
                if rest[at + found] == b'"' {
                    return at + found + 1;
                }
                at += found + 2;
            }
            rest.len()
        }
        // A comment that never closes, which must not be searched again from each `/*` inside it.
        [b'/', b'*', ..] => rest.len(),
        _ => {
            let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            rest.iter().take(MAX_RECORD_BYTES + 1).take_while(is_word).count().max(1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(text: &str, records: usize, values: usize) -> Option<(usize, String)> {
        make_strict(&mut text.as_bytes().to_vec(), Some(Limits { records, values })).err()
    }

    #[test]
    fn limits_are_exact_and_the_same_for_an_array_and_for_lines() {
        let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        for wrap in [|text: &str| text.to_owned(), |text: &str| format!("[{text}]")] {
            assert_eq!(fault(&wrap(&nested(DEEPEST)), 1, 99), None);
            assert!(fault(&wrap(&nested(DEEPEST + 1)), 1, 99).unwrap().1.contains("64 levels"));
            assert_eq!(fault(&wrap(r#"{"a": "{[,"}, /* { */ {}"#), 2, 3), None);
            assert!(fault(&wrap("{}, {}, {}"), 2, 99).unwrap().1.contains("2 records"));
            assert!(fault(&wrap(r#"{"a": [1, 2, 3]}"#), 2, 3).unwrap().1.contains("3 values"));
        }
    }
}
