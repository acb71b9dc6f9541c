//! What a proposer may be told of a suite's output while some of its cases are held out.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::input::fixed_regex;

/// The lines of `output` which say that code could not be loaded or built. No case had begun then.
pub(super) fn load_errors_in(output: &str) -> String {
    static LOAD_ERROR: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(concat!(
            r#"(?m)(?:^(?:E)? +File "[^"\n]+", line \d+\n(?:.*\n){0,2})?"#,
            r"^(?:E +)?(?:Syntax|Indentation|Tab|Import|ModuleNotFound)Error: .*$|",
            r"^\S+\.go:\d+:\d+: .*$|^(?:\S*/)?(?:ba|da)?sh: .*not found$"
        ))
    });
    let lines: IndexSet<&str> = LOAD_ERROR.find_iter(output).map(|found| found.as_str()).collect();
    Vec::from_iter(lines.into_iter().take(10)).join("\n")
}

/// A test's failure text without the source that pytest quotes, since a decorator or fixture there lists all cases.
pub(super) fn without_source(text: &str) -> String {
    static KEPT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^(?:E(?: |$)|> |\S+:\d+:)"));
    if !text.lines().any(|line| line.starts_with("E  ")) {
        return text.to_owned();
    }
    text.lines().filter(|line| KEPT.is_match(line)).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_load_errors_are_picked_from_an_output() {
        let output = "case 7: the answer is Paris\n  File \"a.py\", line 3\n    def f(\n         ^\n\
                      SyntaxError: '(' was never closed\nKeyError: 'Paris'\nE   LookupError: Paris: not found\n./a.go:3:9: undefined: f\n    a_test.go:5: want Paris\n";
        assert_eq!(
            load_errors_in(output),
            "  File \"a.py\", line 3\n    def f(\n         ^\nSyntaxError: '(' was never closed\n./a.go:3:9: undefined: f"
        );
    }

    #[test]
    fn the_other_rows_of_a_parametrized_test_are_cut_out() {
        let text = "assert 1 == 2\nq = 'a'\n\n    @pytest.mark.parametrize('q', ['a', 'secret'])\n    def test(q):\n\
                    >       assert f(q) == 2\nE       assert 1 == 2\n\ntest_a.py:4: AssertionError";
        assert_eq!(
            without_source(text),
            ">       assert f(q) == 2\nE       assert 1 == 2\ntest_a.py:4: AssertionError"
        );
        assert_eq!(without_source("expected 2\n  at Sum.java:3"), "expected 2\n  at Sum.java:3");
    }
}
