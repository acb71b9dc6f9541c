//! Writes the prompt of a mutation: what the tests show, without the file or the function that is at fault.

use std::sync::LazyLock;

use regex::Regex;

use super::targets::Fault;
use crate::input::fixed_regex;
use crate::results::TestReport;
use crate::syntax::MutationKind;
use crate::testrun::Runner;

const MOST_TESTS: usize = 3;
const MOST_LINES: usize = 6;
const LONGEST_LINE: usize = 200;

/// Where a stack trace begins.
static TRACE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r#"^\s*(at \S|File "|Traceback |goroutine \d|stack backtrace:|note: run with|\[signal |❯ |def \w+\()"#,
    )
});
/// A source file, with or without a line, and the words with which Rust introduces one.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"(thread '.*' (\(\d+\) )?panicked at )?[\w./@-]*\w\.(py|rs|go|[cm]?[jt]sx?)\b(:\d+)*:?\s?")
});

/// `failed` are the tests that were seen to fail in `report`.
pub(super) fn prompt(faults: &[Fault], runner: Runner, report: &TestReport, failed: &[&str]) -> String {
    let opening = match faults {
        [fault] if fault.mutation.kind == MutationKind::Body => {
            "A function in this repository has lost its body. Find it, and write it again from its documentation."
        }
        [_] => "Something in this repository is broken. Find the cause and fix it.",
        _ => "Several things in this repository are broken. Find the causes and fix them.",
    };
    let names: Vec<&str> = faults.iter().map(|fault| fault.short_name.as_str()).collect();
    let mut shown = indexmap::IndexMap::new();
    for id in failed {
        // A test that is named after the function would give the place.
        let name = Some(runner.short_name(id))
            .filter(|name| !names.iter().any(|own| letters(name).contains(&letters(own))));
        let name =
            name.map_or("A test".into(), |name| format!("`{}`", shorten(&PLACE.replace_all(name, ""))));
        let message = without_places(&report.tests[*id].message, &names);
        if shown.len() < MOST_TESTS && !message.is_empty() {
            shown.entry(message).or_insert(name);
        }
    }
    let count =
        if failed.len() == 1 { "One test fails".into() } else { format!("{} tests fail", failed.len()) };
    let symptoms: String =
        shown.iter().map(|(message, name)| format!("\n\n{name} says:\n{message}")).collect();
    format!("{opening} The tests are right, so leave them as they are.\n\n{count}.{symptoms}")
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

fn shorten(line: &str) -> String {
    let end = line.floor_char_boundary(LONGEST_LINE);
    if end < line.len() { format!("{}…", &line[..end]) } else { line.to_owned() }
}

/// The start of a failure's message, indented, without its trace, its files and these functions' names.
fn without_places(message: &str, functions: &[&str]) -> String {
    let names: Vec<String> = functions.iter().map(|name| regex::escape(name)).collect();
    // The module or type in front of a name gives the place as well.
    let names = fixed_regex(&format!(r"\b(\w+(\.|::))*({})\b", names.join("|")));
    let plain = console::strip_ansi_codes(message);
    let lines = plain.lines().take_while(|line| !TRACE.is_match(line));
    let lines = lines.map(|line| names.replace_all(&PLACE.replace_all(line, ""), "…").trim().to_owned());
    let lines =
        lines.filter(|line| !line.is_empty()).take(MOST_LINES).map(|line| format!("    {}", shorten(&line)));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symptom_has_no_file_line_function_or_trace() {
        for (message, symptom) in [
            ("assert 3 == 4\n +  where 3 = add(1, 2)", "    assert 3 == 4\n    +  where 3 = …(1, 2)"),
            ("thread 'a::b' (12) panicked at src/sum.rs:3:5:\noverflow\nnote: run with `X`", "    overflow"),
            (
                "sum_test.go:9: got 1\npanic: nil\n\ngoroutine 7 [running]:\nm.add()",
                "    got 1\n    panic: nil",
            ),
            ("\x1b[31mgot\x1b[0m 1", "    got 1"),
            ("shop::sum::add(1) != sum.add(2)", "    …(1) != …(2)"),
            ("TypeError: address is null\n    at add (/w/src/sum.ts:2:3)", "    TypeError: address is null"),
        ] {
            assert_eq!(without_places(message, &["add"]), symptom);
        }
    }
}
