//! The `choice` grader's options, and its grades.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::key::{Form, settle};
use super::options::Options;
use super::reply::{Pick, read_reply};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::grader::kind::Configurable;
use crate::grader::normalized::is_same;
use crate::grader::{Answer, CaseData, ExpectedColumn, Grade, Grader, Grading, ScoreRange};
use crate::input::{Notation, Problem, as_text, column_names, excerpt};

/// Among this many cases, the first option is all but sure to be right once.
const MANY_CASES: usize = 30;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    /// The `input` column that lists the options, or one column for each option. Default: found from the input.
    #[schemars(extend("type" = ["string", "array", "null"]))]
    choices: Option<Value>,
    /// How the expected answers name an option. Default: found from their column.
    expected_as: Option<Form>,
}

pub struct Choice {
    columns: Vec<String>,
    form: Option<Form>,
}

impl Configurable for Choice {
    const NAME: &'static str = "choice";
    type Options = Keys;

    fn new(keys: Keys, _: &Project) -> Result<Self, String> {
        let columns = keys.choices.map(|names| column_names("choices", &names)).transpose()?;
        Ok(Self { columns: columns.unwrap_or_default(), form: keys.expected_as })
    }
}

impl Choice {
    /// The case's options. They were checked when the table was read, so finding them cannot fail here.
    fn options(&self, case: &CaseData) -> Options {
        Options::of(&case.input, &self.columns).unwrap_or_default()
    }

    /// The form in which a case's expected answer has been settled.
    fn settled_form(&self, case: &CaseData) -> Form {
        if case.expected.is_number() { self.form.unwrap_or(Form::Index) } else { Form::Letter }
    }

    fn right_option(&self, case: &CaseData, options: &Options) -> Option<usize> {
        self.settled_form(case).read(&case.expected, options)
    }

    fn judge(&self, case: &CaseData, output: &Value) -> Grade {
        let options = self.options(case);
        let text = as_text(output);
        let Some(right) = self.right_option(case, &options) else {
            let feedback = "the expected answer is none of the options, so only its own text passes";
            return Grade::pass_or_fail(is_same(&text, &as_text(&case.expected)), feedback);
        };
        // Where the data counts its options, a harness may do so too. An option's text comes first.
        let may_be_position = output.is_number() || options.by_text(&text).is_empty();
        let position = self.settled_form(case).read(output, &options);
        let position = position.filter(|_| case.expected.is_number() && may_be_position);
        let name = |at: usize| {
            let text = options.texts.get(at).map(|text| excerpt(text)).unwrap_or_default();
            format!("({}) {text}", options.label(at)).trim_end().to_owned()
        };
        let fault = match position.map_or_else(|| read_reply(&text, &options), Pick::One) {
            Pick::One(at) if options.are_same(at, right) => return Grade::pass_or_fail(true, ""),
            Pick::One(at) => format!("chooses {}", name(at)),
            Pick::Several => "does not settle on one option".into(),
            Pick::None => "chooses no option, as `The answer is (A)` would".into(),
        };
        Grade::pass_or_fail(false, format!("the reply {fault}; the right one is {}", name(right)))
    }
}

impl Grader for Choice {
    fn score_range(&self) -> ScoreRange {
        ScoreRange::PassOrFail
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn settle_expected(&self, column: &mut ExpectedColumn) -> Result<Notation, (usize, String)> {
        let options = column.inputs.iter().enumerate();
        let options = options.map(|(at, input)| Options::of(input, &self.columns).map_err(|why| (at, why)));
        settle(&mut column.cells, &options.collect::<Result<Vec<_>, _>>()?, self.form)?;
        Ok(Notation::default())
    }

    fn warnings(&self, cases: &[&CaseData]) -> Vec<Problem> {
        let has_slip = cases.iter().any(|case| self.right_option(case, &self.options(case)).is_none());
        let slip = Problem::new(
            "has an expected answer that is none of its case's options, so only that text passes there",
            "correct the row, or leave it out with `cases`",
        );
        let lacks_zero = cases.iter().all(|case| case.expected.as_u64().is_some_and(|index| index > 0));
        let from_one = Problem::new(
            "reads its expected answers as positions counted from 0, but none of them is 0",
            "give its grader \"expected_as\": \"number\" if they are counted from 1, or else \"index\"",
        );
        let may_be_from_one = self.form.is_none() && cases.len() >= MANY_CASES && lacks_zero;
        has_slip.then_some(slip).into_iter().chain(may_be_from_one.then_some(from_one)).collect()
    }

    fn grade(&self, answer: &Answer) -> Result<Grading, Halt> {
        Ok(Ok(self.judge(answer.case, answer.output)).into())
    }

    fn own_answers(&self, case: &CaseData) -> Vec<Value> {
        vec![case.expected.clone()]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_is_a_position_only_where_the_data_counts_its_options() {
        let passes = |form, expected: Value, output: Value| {
            let case =
                CaseData { input: json!({"choices": ["1", "7", "9"]}), expected, ..CaseData::default() };
            Choice { columns: Vec::new(), form }.judge(&case, &output).score == 1.0
        };
        assert!(passes(None, json!(2), json!("2")));
        assert!(passes(None, json!(2), json!("9")));
        assert!(passes(None, json!(2), json!("C")));
        assert!(passes(None, json!(1), json!(1)));
        assert!(passes(Some(Form::Number), json!(2), json!("B")));
        assert!(!passes(None, json!(1), json!("1")));
        assert!(!passes(None, json!("C"), json!("2")));
        assert!(!passes(None, json!("C"), json!("3")));
    }
}
