//! Finds the result in what a grader printed before it exited with 0.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::grader::ScoreLine;
use crate::grader::expected::{as_structure, same_structure};
use crate::grader::literal::leading_object;
use crate::input::{as_text, fixed_regex, parse_number};

/// Each brace that never closes costs a pass over the rest of the text.
const MOST_OPEN_BRACES: usize = 20;
const NUMBER: &str =
    r"[-+]?(?:[0-9]+(?:\.[0-9]*|,[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?: ?%| ?/ ?[0-9.]+)?";

/// What a grader's output says.
#[derive(Debug, PartialEq)]
pub(super) enum Printed {
    /// A result, whose score is there.
    Score(ScoreLine),
    /// A result, or else the log of a grader that gives its result as its exit status.
    Hint(Option<f64>),
    /// A result that has no score.
    Unreadable,
    /// Nothing, or log text.
    Log,
}

/// Reads one output.
pub(super) struct Reader<'a> {
    /// What the grader was given. Where it only repeats that, it has not given a score.
    pub given: [&'a Value; 3],
    /// A loss has no value for "true" or "false".
    pub is_loss: bool,
}

/// An object in the output.
struct Found {
    /// Its keys are in lower case.
    object: Value,
    is_echo: bool,
    /// Whether it begins its line.
    is_alone: bool,
    is_last: bool,
}

impl Reader<'_> {
    pub fn read(&self, stdout: &str) -> Printed {
        let has_last_line = match ScoreLine::read(stdout) {
            Some(line) if line.score.is_some() => return Printed::Score(line),
            line => line.is_some(),
        };
        let (objects, rest) = self.split(&console::strip_ansi_codes(stdout));
        let ends_with_object = objects.last().is_some_and(|found| found.is_alone && found.is_last);
        let scored = self.in_objects(&objects);
        if has_last_line {
            return scored.filter(|it| matches!(it, Printed::Score(_))).unwrap_or(Printed::Unreadable);
        }
        let mut lines =
            rest.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).rev().enumerate();
        let may_hold_result = objects.iter().any(|found| match found.is_echo {
            true => found.object.get("score").is_some(),
            false => has_result_key(&found.object),
        });
        scored
            .or_else(|| lines.find_map(|(from_end, line)| self.in_line(line, from_end == 0)))
            .unwrap_or(if ends_with_object || may_hold_result { Printed::Hint(None) } else { Printed::Log })
    }

    /// The score of an object or of the last line on standard error, which is where logs go.
    pub fn read_errors(&self, stderr: &str) -> Printed {
        let last =
            console::strip_ansi_codes(stderr.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default());
        match self.in_objects(&self.split(stderr).0).or_else(|| self.in_line(last.trim(), true)) {
            Some(Printed::Score(line)) => Printed::Hint(line.score),
            // Any other number is more likely to be a time.
            Some(Printed::Hint(score @ Some(0.0))) if !self.is_loss => Printed::Hint(score),
            _ => Printed::Log,
        }
    }

    /// The outermost objects of a text, and the text without them.
    fn split(&self, text: &str) -> (Vec<Found>, String) {
        let mut objects = Vec::new();
        let mut rest = String::new();
        let mut kept = 0;
        let mut searched = 0;
        let mut open = 0;
        let given: Vec<Value> = self.given.into_iter().filter_map(as_structure).collect();
        while let Some(start) = text[searched..].find('{').map(|at| searched + at) {
            let Some((length, object)) = leading_object(&text[start..]) else {
                open += 1;
                searched = if open < MOST_OPEN_BRACES { start + 1 } else { text.len() };
                continue;
            };
            searched = start + length;
            let Some(object @ Value::Object(_)) = object else { continue };
            let before = text[..start].trim_end_matches([' ', '\t', '[', '(']);
            objects.push(Found {
                is_echo: given.iter().any(|given| same_structure(&object, given, &|a, b| a == b)),
                is_alone: before.is_empty() || before.ends_with(['\n', '\r']),
                is_last: text[searched..].trim_start().is_empty(),
                object: with_lower_keys(object),
            });
            rest += &text[kept..start];
            kept = searched;
        }
        (objects, rest + &text[kept..])
    }

    fn in_objects(&self, objects: &[Found]) -> Option<Printed> {
        let result_of = |found: &Found| {
            let verdict = ["passed", "pass", "correct", "is_correct"].map(|key| &found.object[key]);
            let verdict = verdict.into_iter().find(|value| value.is_boolean());
            Some(self.number(&as_text(found.object.get("score").or(verdict)?)))
        };
        let own = objects.iter().filter(|found| !found.is_echo);
        let results: Vec<(&Found, Option<f64>)> =
            own.filter_map(|found| Some((found, result_of(found)?))).collect();
        let &(found, score) = results.last()?;
        // Of several marks, none is known to be the total.
        let score = score.filter(|_| results.iter().all(|(_, other)| *other == score));
        Some(match score {
            Some(score) if found.is_alone || score == 0.0 => {
                let mut object = found.object.clone();
                object["score"] = score.into();
                ScoreLine::read(&object.to_string()).map_or(Printed::Unreadable, Printed::Score)
            }
            _ => Printed::Hint(score),
        })
    }

    fn in_line(&self, line: &str, is_last: bool) -> Option<Printed> {
        static NAMED: LazyLock<Regex> = LazyLock::new(|| {
            let name = r#"(?:\b|_)score(?:[\\"'*]* *(?::|=>?|is)|["'],|[> \t])"#;
            let opening = r#" *(?:[a-z0-9_.]+\()?["'* ]*"#;
            fixed_regex(&format!("(?i-u){name}{opening}({NUMBER}|true|false|nan|none|null)"))
        });
        static BARE: LazyLock<Regex> = LazyLock::new(|| {
            let opening =
                r#"\[1\] |np\.|[A-Za-z0-9_.]*[(\[]'?|["']|(?i-u:result|grade|reward|accuracy) *[:=] *"#;
            fixed_regex(&format!(
                r#"^(?:{opening})?({NUMBER}|(?i-u:true|false))(?:["'_]?$|'?[)\]]$|\t|, .*[)\]]$)"#
            ))
        });
        static FAILING: LazyLock<Regex> = LazyLock::new(|| {
            let label = "(?:(?:result|verdict|grade|status): *)?";
            let verdict = "(?:passed|pass|correct) *[:=] *false";
            let word = "fail(?:ed)?|incorrect|wrong|no|false|not ok|mismatch";
            let opening = "FAIL|INCORRECT|WRONG|not ok [0-9]|(?:Fail|Incorrect|Wrong|False)[:!,] +[^0-9 ]";
            fixed_regex(&format!(r"^(?:{opening})|^(?i-u:{label}(?:{word})|{verdict})[.!]?$"))
        });
        let is_given = |text: &str| self.given.iter().any(|given| as_text(given).contains(text));
        let sure = |score| Printed::Score(ScoreLine { score: Some(score), ..ScoreLine::default() });
        if let Some(found) = NAMED.captures_iter(line).last() {
            let score = self.number(&found[1]).filter(|_| !is_given(&found[0]));
            let is_zero_alone = score == Some(0.0) && found[0].len() == line.len();
            return Some(if is_zero_alone { sure(0.0) } else { Printed::Hint(score) });
        }
        // An object that is cut off or malformed.
        if ["\"score\":", "'score':"].iter().any(|key| line.contains(key) && !is_given(key)) {
            return Some(Printed::Unreadable);
        }
        if line == "{" || line.starts_with("{\"") || line.starts_with("{'") {
            return Some(Printed::Hint(None));
        }
        if let Some(found) = BARE.captures(line) {
            let score = self.number(&found[1]);
            let is_word = line.starts_with(char::is_alphabetic) && found[1].len() == line.len();
            return match score {
                Some(score) if is_word && is_last && !is_given(line) => Some(sure(score)),
                // Logs count things too.
                Some(score) if !self.is_loss && !(0.0..=1.0).contains(&score) => None,
                _ => Some(Printed::Hint(score)),
            };
        }
        if FAILING.is_match(line) {
            return Some(Printed::Hint(self.number("false")));
        }
        (is_last && ["None", "null", "nil", "undefined"].contains(&line)).then_some(Printed::Hint(None))
    }

    /// `0.5`, `50%`, `1/2` or `true`.
    fn number(&self, text: &str) -> Option<f64> {
        if let Ok(is_true) = text.to_ascii_lowercase().parse::<bool>() {
            return (!self.is_loss).then_some(is_true.into());
        }
        let (part, whole) =
            text.strip_suffix('%').map(|part| (part, "100")).or(text.split_once('/')).unwrap_or((text, "1"));
        Some(parse_number(part)? / parse_number(whole)?).filter(|number| number.is_finite())
    }
}

/// Whether an object has a key, at any depth, under which graders give their result.
fn has_result_key(object: &Value) -> bool {
    const KEYS: [&str; 8] = ["score", "grade", "reward", "accuracy", "passed", "correct", "ok", "success"];
    let mut fields = object.as_object().into_iter().flatten();
    fields.any(|(key, value)| KEYS.contains(&key.as_str()) || has_result_key(value))
}

fn with_lower_keys(object: Value) -> Value {
    match object {
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(stdout: &str, answer: &str) -> Printed {
        Reader { given: [&json!("question"), &json!("right"), &json!(answer)], is_loss: false }.read(stdout)
    }

    fn score(stdout: &str) -> Option<f64> {
        match read(stdout, "answer") {
            Printed::Score(line) => line.score,
            _ => None,
        }
    }

    #[test]
    fn a_score_is_read_in_the_forms_that_programs_print() {
        for (stdout, right) in [
            ("{\n  \"parts\": {\"score\": 1},\n  \"score\": 0.25\n}\n", 0.25),
            ("{'feedback': \"it's {'score': 1}\", 'score': 0, 'ok': False, 'at': (1, 2), 'x': None}", 0.0),
            ("{'score': np.float64(0.5)}", 0.5),
            ("{ score: \x1b[33m0.5\x1b[39m, feedback: 'close' }", 0.5),
            ("{:score=>0.5}", 0.5),
            ("a { brace\n{\"score\": 0.5}\nfinished\n", 0.5),
            ("{\"score\": 0.5}\n{\"level\": \"info\"}", 0.5),
            ("{\"Score\": \"0.5\"}", 0.5),
            ("[{\"score\": 0.5}]", 0.5),
            ("result: {\"score\": 0}", 0.0),
            ("{\n\"passed\": false\n}", 0.0),
            ("comparing\nFalse", 0.0),
            ("true", 1.0),
            ("Score: 0.0\ndone", 0.0),
        ] {
            assert_eq!(score(stdout), Some(right), "{stdout}");
        }
        let Printed::Score(line) = read("{'score': 0, 'feedback': 'a\\nb', 'metrics': {'n': 2}}", "") else {
            panic!()
        };
        assert_eq!((line.feedback.as_str(), line.metrics["n"]), ("a\nb", 2.0));
    }

    #[test]
    fn what_could_be_a_result_or_a_log_is_a_hint() {
        for (stdout, hint) in [
            ("score: 0.5", Some(0.5)),
            ("Result(final_score=0.25, feedback='x')", Some(0.25)),
            ("The score is 3/4", Some(0.75)),
            ("0\nfinished", Some(0.0)),
            ("False\nfinished", Some(0.0)),
            ("(0.5, 'close')", Some(0.5)),
            ("tensor(0.)", Some(0.0)),
            ("50%", Some(0.5)),
            ("[1] 0.5", Some(0.5)),
            ("[1] FALSE", Some(0.0)),
            ("np.False_", Some(0.0)),
            ("Decimal('0.5')", Some(0.5)),
            ("0\tit differs", Some(0.0)),
            ("not ok 1 - answer", Some(0.0)),
            ("FAIL: expected plum", Some(0.0)),
            ("Verdict: incorrect", Some(0.0)),
            ("{\"score\": 0, \"feedback\": \"cut sho", Some(0.0)),
            ("score 0.5", Some(0.5)),
            ("<score>0</score>", Some(0.0)),
            ("OrderedDict([('score', 0.5)])", Some(0.5)),
            (r#""{\"score\": 0}""#, Some(0.0)),
            ("reward=0.5", Some(0.5)),
            ("Incorrect!", Some(0.0)),
            ("Fail: it differs", Some(0.0)),
            ("{\"result\": {\"score\": 0}}\ndone", None),
            ("{'ok': False}\ndone", None),
            ("None", None),
            ("{\"feedback\": \"cut sho", None),
            ("{'score': nan}", None),
            ("{\n\"accuracy\": 0\n}", None),
            ("[{\"score\": 0}, {\"score\": 1}]", None),
        ] {
            assert_eq!(read(stdout, "answer"), Printed::Hint(hint), "{stdout}");
        }
    }

    #[test]
    fn log_text_is_no_result_and_a_last_line_without_a_score_is_unreadable() {
        for stdout in [
            "",
            "ok",
            "0 errors, no failures",
            "checked\n12\nrows",
            "the score looks fine",
            "PASS",
            "a {b} c",
            "result: 42",
            "Fail: 0",
            "{\"event\": \"start\"}\ndone",
        ] {
            assert_eq!(read(stdout, "answer"), Printed::Log, "{stdout}");
        }
        for stdout in ["{\"score\": null}", "{\"score\": NaN}", "{\"accuracy\": 1}", "nan", "{\"score\": "] {
            assert_eq!(read(stdout, "answer"), Printed::Unreadable, "{stdout}");
        }
    }

    #[test]
    fn a_failing_last_line_on_standard_error_is_a_hint() {
        let reader = Reader { given: [&Value::Null; 3], is_loss: false };
        for stderr in ["False\r\n", "checking\n0", "FAIL: it differs", "score: 0"] {
            assert_eq!(reader.read_errors(stderr), Printed::Hint(Some(0.0)), "{stderr}");
        }
        for stderr in ["", "OK", "0.02", "None", "False\ndone"] {
            assert_eq!(reader.read_errors(stderr), Printed::Log, "{stderr}");
        }
    }

    #[test]
    fn an_answer_that_the_grader_repeats_does_not_score_itself() {
        let answer = "{\"score\": 1}";
        assert_eq!(read("{'score': 1}\nchecked", answer), Printed::Hint(None));
        assert_eq!(read("got score: 1", "score: 1"), Printed::Hint(None));
        let Printed::Score(line) = read("{'score': 0}\n{'score': 1}", answer) else { panic!() };
        assert_eq!(line.score, Some(0.0));
    }
}
