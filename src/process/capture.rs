//! Holds a child's output in bounded memory, and reads results out of it.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::secrets;

const HEAD: usize = 256 << 10;
const TAIL: usize = 768 << 10;
/// Listeners are not given a line that is longer than this.
const LONGEST_LINE: usize = 16 << 20;
pub(super) const CUT_MARK: &str = " bytes cut …]\n";

/// The head and tail of a stream.
#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(rest);
        if self.tail.len() > 2 * TAIL {
            self.tail.drain(..self.tail.len() - TAIL);
        }
    }

    pub fn into_text(self) -> String {
        if self.total <= (HEAD + TAIL) as u64 {
            return String::from_utf8_lossy(&[self.head, self.tail].concat()).into_owned();
        }
        join_cut(&self.head, &self.tail[self.tail.len() - TAIL..], self.total)
    }
}

fn join_cut(head: &[u8], tail: &[u8], total: u64) -> String {
    let (head, tail) = secrets().trim_cut(head, tail);
    let cut = total - (head.len() + tail.len()) as u64;
    format!("{}\n[… {cut}{CUT_MARK}{}", String::from_utf8_lossy(head), String::from_utf8_lossy(tail))
}

/// Returns `text`. If it is longer than `limit` bytes, its middle is replaced by a note on a line of its own.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = text.floor_char_boundary(limit / 4);
    let tail = text.ceil_char_boundary(text.len() - limit * 3 / 4);
    join_cut(&text.as_bytes()[..head], &text.as_bytes()[tail..], text.len() as u64).into()
}

/// Cuts a stream into lines.
#[derive(Default)]
pub(super) struct Lines {
    partial: Vec<u8>,
    overlong: bool,
}

impl Lines {
    /// Calls `each` with every line that `bytes` completes. An empty `bytes` marks the end of the stream.
    pub fn push<E>(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let bytes = if bytes.is_empty() && !self.partial.is_empty() { b"\n" } else { bytes };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            if self.partial.is_empty() && !self.overlong {
                each(&bytes[start..end])?;
            } else if self.overlong {
                self.overlong = false;
            } else {
                self.partial.extend_from_slice(&bytes[start..end]);
                each(&std::mem::take(&mut self.partial))?;
            }
            start = end + 1;
        }
        self.overlong |= self.partial.len() > LONGEST_LINE;
        if self.overlong {
            self.partial = Vec::new();
        } else {
            self.partial.extend_from_slice(&bytes[start..]);
        }
        Ok(())
    }
}

/// Parses a line of a child's JSON, and repairs what other languages' encoders let through: invalid UTF-8 and lone
/// surrogates become U+FFFD, and numbers that are not finite become `null`.
pub fn parse_json_line<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    // The closing quote is optional, or a line that was cut inside a string would take quadratic time.
    static TOKEN: LazyLock<Option<regex::Regex>> =
        LazyLock::new(|| regex::Regex::new(r#""(?:[^"\\]|\\.)*"?|-?Infinity|NaN|-?[0-9][0-9.eE+-]*"#).ok());
    static ESCAPE: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
        regex::Regex::new(r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|(\\u[dD][89a-fA-F][[:xdigit:]]{2})|\\.").ok()
    });
    if !line.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    serde_json::from_slice(line).ok().or_else(|| {
        let text = String::from_utf8_lossy(line);
        let escape = ESCAPE.as_ref()?;
        let repaired = TOKEN.as_ref()?.replace_all(&text, |token: &regex::Captures| match &token[0] {
            string if string.starts_with('"') => {
                let repair =
                    |found: &regex::Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned();
                escape.replace_all(string, repair).into_owned()
            }
            number if number.parse().is_ok_and(|number: f64| !number.is_finite()) => "null".to_owned(),
            number => number.to_owned(),
        });
        serde_json::from_str(&repaired).ok()
    })
}

/// The last line of `output` that is not blank, if it is a JSON object.
pub fn last_json_line(output: &str) -> Option<Map<String, Value>> {
    parse_json_line(output.trim_end().rsplit(['\n', '\r']).next()?.as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_stream_keeps_its_head_and_tail_in_bounded_memory() {
        let mut capture = Capture::default();
        capture.push(b"first\xff");
        for _ in 0..1000 {
            capture.push(&[b'.'; 65536]);
        }
        capture.push(b"last");
        assert!(capture.head.capacity() + capture.tail.capacity() < 4 << 20);
        let text = capture.into_text();
        assert!(text.starts_with("first\u{fffd}") && text.ends_with("last") && text.contains("bytes cut"));
    }

    #[test]
    fn lines_survive_any_chunking_and_an_overlong_one_is_passed_over() {
        let mut lines = Lines::default();
        let mut seen = Vec::new();
        let long = vec![b'x'; LONGEST_LINE + 1];
        for chunk in [&b"a\nb"[..], b"c\n", &long, b"x", b"x\nd", b""] {
            let keep = |line: &[u8]| {
                seen.push(line.to_vec());
                Ok::<_, ()>(())
            };
            lines.push(chunk, keep).unwrap();
        }
        assert_eq!(seen, [&b"a"[..], b"bc", b"d"]);
    }

    #[test]
    fn json_from_lenient_encoders_is_read() {
        let line =
            br#"{"a": "\ud800 \ud83d\ude00 \\ud800 NaN", "b": NaN, "c": -Infinity, "d": 1e999, "e": -1.5}"#;
        let expected = json!({"a": "\u{fffd} 😀 \\ud800 NaN", "b": null, "c": null, "d": null, "e": -1.5});
        assert_eq!(parse_json_line::<Value>(line), Some(expected));
    }

    #[test]
    fn a_line_that_is_cut_or_nests_without_end_is_no_json() {
        for (start, rest) in [("\"", r#"\"1"#), ("", "["), ("", r#"{"a":"#)] {
            let line = format!("{{\"a\": {start}{}", rest.repeat(50_000));
            assert_eq!(parse_json_line::<Value>(line.as_bytes()), None);
        }
    }
}
