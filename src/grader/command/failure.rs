//! A run of a grader that gave no grade, and what its output says of the cause.

use std::sync::LazyLock;

use regex::Regex;

use crate::grader::Grading;
use crate::input::fixed_regex;
use crate::process::Ending;

/// Lines that say where a program was when it died: of Python, Node and Java, Rust, Go and Ruby.
const FRAMES: [&str; 6] = [
    r#"^Traceback \(most recent call last\)|^ +File ".*", line [0-9]+"#,
    r"^[ \t]+at .*:[0-9]+\)?(?: \{)?$|^Exception in thread ",
    r"panicked at [^ \n]*",
    r"^panic: |^goroutine [0-9]+ \[",
    r"^\t.*\.go:[0-9]+",
    r"^[^ \n]+:[0-9]+:in [`']",
];
/// What a shell or an interpreter says when it cannot start a program.
const NO_START: &str = concat!(
    r"^[^ \n]+: (?:(?:-c: )?line [0-9]+: |[0-9]+: )(?:.*: (?:(?:command )?not found|unbound variable)$|[Ss]yntax error)",
    r"|^[^ \n]+: (?:.*: command not found$|No module named|can't open file)",
    r"|^Error: (?:Could not find or load main class|Unable to access jarfile)|\((?:Load|Syntax)Error\)$",
    r"|^BEGIN failed--compilation aborted.*|^Execution of .* aborted due to compilation errors",
);

/// The kinds of exception, by how likely an answer is to be their cause. The first that matches counts.
const CAUSES: [(Cause, &str); 5] = [
    (Cause::Assertion, r"Assertion[A-Z]|assertion .*failed"),
    (
        Cause::NoMatch,
        concat!(
            "NoneType|IndexError|StopIteration|CalledProcessError|TimeoutExpired|of (?:null|undefined)|for nil",
            "|`None` value|out of (?:range|bounds)|OutOfBounds|NullPointer|No match",
        ),
    ),
    (Cause::Parsing, "ValueError|JSON|Parse|ValidationError|NumberFormat|InvalidOperation|<unknown>"),
    (
        Cause::Program,
        concat!(
            "ModuleNotFound|ImportError|No module named|Cannot find (?:module|package)|LoadError|SyntaxError",
            "|IndentationError|TabError|NameError|ReferenceError|NoClassDefFound|ClassNotFound",
        ),
    ),
    (Cause::NoFile, "No such file|ENOENT|FileNotFound|NoSuchFile|no such file"),
];

/// What a grader died of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// Many graders fail an answer in this way.
    Assertion,
    /// It used a match, an item or a result that was not there.
    NoMatch,
    /// It could not parse a text.
    Parsing,
    /// Its code, or something that it imports or starts, is missing or malformed.
    Program,
    NoFile,
    OtherException,
}

impl Cause {
    /// Whether a wrong answer commonly causes it.
    pub fn is_usual_for_answers(self) -> bool {
        matches!(self, Self::Assertion | Self::NoMatch | Self::Parsing)
    }
}

/// A traceback, a panic, or a program that did not start.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Crash {
    pub cause: Cause,
    /// Its frames.
    pub place: String,
    /// The exception and its text.
    pub message: String,
}

impl Crash {
    /// A program that could not be started, as `message` says.
    pub fn at_start(message: &str) -> Self {
        Self { cause: Cause::Program, place: message.into(), message: message.into() }
    }

    /// Whether the program never ran, and so has no frames.
    pub fn is_at_start(&self) -> bool {
        self.place == self.message
    }

    /// Finds one in a program's error output.
    pub fn find(errors: &str) -> Option<Self> {
        static FRAME: LazyLock<Regex> = LazyLock::new(|| fixed_regex(&format!("(?m){}", FRAMES.join("|"))));
        static UNSTARTED: LazyLock<Regex> = LazyLock::new(|| fixed_regex(&format!("(?m){NO_START}")));
        static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
            // Python's follows the frames and their source, and Rust's follows the place.
            let following = r#"(?:^ +File ".*\n(?: .*\n)*|panicked at .*\n)([^ \n].*)"#;
            let named = r"^(?:[A-Za-z0-9_.$]*(?:Error|Exception)|panic: |[^ \n]+:[0-9]+:in ).*";
            fixed_regex(&format!("(?m){following}|({named})"))
        });
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| fixed_regex("0x[0-9a-f]+"));
        static KINDS: LazyLock<[(Cause, Regex); 5]> =
            LazyLock::new(|| CAUSES.map(|(cause, pattern)| (cause, fixed_regex(pattern))));
        if errors.is_empty() {
            return None;
        }
        let frames: Vec<&str> = FRAME.find_iter(errors).map(|frame| frame.as_str()).collect();
        if frames.is_empty() {
            return UNSTARTED.find(errors).map(|line| Self::at_start(line.as_str()));
        }
        let messages = MESSAGE.captures_iter(errors).filter_map(|found| found.get(1).or(found.get(2)));
        let message = messages.last().map_or("", |found| found.as_str());
        let known = KINDS.iter().find(|(_, pattern)| pattern.is_match(message));
        Some(Self {
            cause: known.map_or(Cause::OtherException, |(cause, _)| *cause),
            place: frames.join("\n"),
            message: ADDRESS.replace_all(message, "").into_owned(),
        })
    }

    /// Whether it used a field that was not there, which is not how a pattern that does not match ends.
    pub fn lacks_field(&self) -> bool {
        let has = |words| self.message.contains(words);
        has("of undefined") || (has("'NoneType' object has no attribute") && !has("'group"))
    }

    /// Whether it misses the key of an API.
    pub fn lacks_key(&self) -> bool {
        self.cause == Cause::OtherException && self.message.to_uppercase().contains("_KEY")
    }
}

/// A run that ended without a grade.
#[derive(Debug)]
pub(super) struct Failure {
    pub ending: Ending,
    pub crash: Option<Crash>,
    /// How it ended and what it printed, to follow "it".
    pub text: String,
    /// The trial's result if the answer turns out to be the cause.
    pub grading: Grading,
}

impl Failure {
    pub fn cause(&self) -> Option<Cause> {
        self.crash.as_ref().map(|crash| crash.cause)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.ending == other.ending && self.crash == other.crash
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crashes_of_common_languages_are_known_with_their_cause() {
        let python = |end: &str| {
            format!(
                "log\nTraceback (most recent call last):\n  File \"g.py\", line 2, in <module>\n    f(x)\n{end}\n"
            )
        };
        let node = |end: &str| {
            format!("/g.js:1\nf(x)\n^\n\n{end}\n    at Object.<anonymous> (/g.js:1:9)\n\nNode.js v22\n")
        };
        for (errors, cause) in [
            (python("ModuleNotFoundError: No module named 'x'"), Cause::Program),
            (python("AssertionError"), Cause::Assertion),
            (python("json.decoder.JSONDecodeError: Expecting value"), Cause::Parsing),
            (python("AttributeError: 'NoneType' object has no attribute 'group'"), Cause::NoMatch),
            (python("judge.Overloaded: try later"), Cause::OtherException),
            (python("FileNotFoundError: [Errno 2] No such file or directory: 'gold'"), Cause::NoFile),
            (
                "  File \"g.py\", line 1\n    def\n       ^\nSyntaxError: invalid syntax\n".into(),
                Cause::Program,
            ),
            ("/usr/bin/python3: No module named grade\n".into(), Cause::Program),
            (node("Error: Cannot find module 'x'"), Cause::Program),
            (node("SyntaxError: Unexpected end of JSON input"), Cause::Parsing),
            (
                "\nthread 'main' (71) panicked at g.rs:2:5:\nno gold\nnote: run with\n".into(),
                Cause::OtherException,
            ),
            (
                "panic: runtime error: index out of range [1]\n\ngoroutine 1 [running]:\n".into(),
                Cause::NoMatch,
            ),
            ("g.rb:1:in 'Kernel#require': cannot load such file -- x (LoadError)\n".into(), Cause::Program),
            (
                "Exception in thread \"main\" java.lang.NumberFormatException\n\tat G.main(G.java:3)\n"
                    .into(),
                Cause::Parsing,
            ),
            ("bash: line 1: jq: command not found\n".into(), Cause::Program),
            ("Can't locate X.pm\nBEGIN failed--compilation aborted at g.pl line 1.\n".into(), Cause::Program),
            ("sh: 1: jq: not found\n".into(), Cause::Program),
        ] {
            assert_eq!(Crash::find(&errors).map(|crash| crash.cause), Some(cause), "{errors}");
        }
        for errors in
            ["", "wrong answer", "answer: not found", "ValueError: that is no date", "failed at 10:30"]
        {
            assert_eq!(Crash::find(errors), None, "{errors}");
        }
    }
}
