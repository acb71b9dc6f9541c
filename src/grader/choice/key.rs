//! Works out how a column of expected answers names the right options.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::Options;
use crate::input::{as_text, excerpt};

/// How an expected answer names an option.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Form {
    /// `C` or `(C)`, or the label that the data gives the option.
    Letter,
    /// Its position, counted from 0.
    Index,
    /// Its position, counted from 1.
    Number,
    /// Its text.
    Text,
}

impl Form {
    /// The option that `cell` names in this form.
    pub fn read(self, cell: &Value, options: &Options) -> Option<usize> {
        let text = as_text(cell);
        let text = text.trim();
        // A column with a gap becomes floats in pandas.
        let position = || text.strip_suffix(".0").unwrap_or(text).parse::<usize>().ok();
        let found = match self {
            Self::Letter => options.by_label(text.trim_start_matches('(').trim_end_matches([')', '.'])),
            Self::Index => position(),
            Self::Number => position()?.checked_sub(1),
            Self::Text => options.by_text(text).first().copied(),
        };
        found.filter(|&at| at < options.count())
    }
}

/// The option of a cell in a column that has no one form. A cell such as `(B) blue` must agree with itself.
fn read_mixed(cell: &Value, options: &Options) -> Option<usize> {
    let with_text = || {
        let (label, text) = cell.as_str()?.trim().split_once(' ')?;
        let at = Form::Letter.read(&label.trim_end_matches(':').into(), options)?;
        options.by_text(text).contains(&at).then_some(at)
    };
    Form::Letter.read(cell, options).or_else(|| Form::Text.read(cell, options)).or_else(with_text)
}

/// Rewrites each cell as its option's label, or as a JSON number if it is a position. The error has the row at fault.
pub(super) fn settle(
    cells: &mut [&mut Value],
    options: &[Options],
    stated: Option<Form>,
) -> Result<(), (usize, String)> {
    for (at, cell) in cells.iter_mut().enumerate() {
        match cell.as_array_mut() {
            Some(items) if items.len() == 1 => **cell = items.remove(0),
            Some(_) => return Err((at, "the `choice` grader needs one right option, and not a list".into())),
            None => {}
        }
    }
    let form = match stated {
        Some(form) => Some(form),
        None => form_of(cells, options)?,
    };
    // Published files have slips, such as an option that was split at a comma. Such a case keeps its text.
    let mut slips_allowed = cells.len() / 100;
    for (at, (cell, options)) in cells.iter_mut().zip(options).enumerate() {
        let found = form.map_or_else(|| read_mixed(cell, options), |form| form.read(cell, options));
        let is_words = as_text(cell).chars().filter(|c| c.is_alphabetic()).count() > 1;
        match (found, form) {
            (Some(found), Some(Form::Index)) => **cell = found.into(),
            (Some(found), Some(Form::Number)) => **cell = (found + 1).into(),
            (Some(found), _) => **cell = options.label(found).into(),
            (None, _) if is_words && slips_allowed > 0 => slips_allowed -= 1,
            (None, _) => return Err((at, misfit(cell, options, form))),
        }
    }
    Ok(())
}

/// The form of the whole column, if it has one. One cell cannot show whether `2` is a position or a text.
fn form_of(cells: &[&mut Value], options: &[Options]) -> Result<Option<Form>, (usize, String)> {
    let read_all = |form: Form| -> Option<Vec<usize>> {
        cells.iter().zip(options).map(|(cell, options)| form.read(cell, options)).collect()
    };
    let named = [Form::Letter, Form::Index].into_iter().find_map(|form| Some((form, read_all(form)?)));
    match (named, read_all(Form::Text)) {
        (Some((form, named)), Some(by_text)) => {
            let Some(at) = named.iter().zip(&by_text).position(|(a, b)| a != b) else {
                return Ok(Some(form));
            };
            let name = if form == Form::Letter { "letter" } else { "index" };
            let problem = format!(
                "`{}` could be the {name} of one option or the text of another; give the grader \
                 \"expected_as\": \"{name}\" or \"text\"",
                as_text(cells[at])
            );
            Err((at, problem))
        }
        (Some((form, _)), _) => Ok(Some(form)),
        (None, Some(_)) => Ok(Some(Form::Text)),
        // Some position is out of range, and the error should be about that one.
        _ if cells.iter().all(|cell| as_text(cell).trim().parse::<i64>().is_ok()) => Ok(Some(Form::Index)),
        _ => Ok(None),
    }
}

fn misfit(cell: &Value, options: &Options, form: Option<Form>) -> String {
    let text = excerpt(&as_text(cell));
    if !options.are_known() {
        return format!(
            "`{text}` is not the letter or index of an option, and the input shows no options; add their column to \
             `input`, name it in the grader's `choices`, or use the `normalized` grader"
        );
    }
    let fix = match form {
        Some(Form::Index) if Form::Number.read(cell, options).is_some() => {
            "if they are counted from 1, give the grader \"expected_as\": \"number\""
        }
        _ => "correct or remove the row",
    };
    format!("the expected answer `{text}` is none of the {} options; {fix}", options.count())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settled(choices: Value, mut column: Value, stated: Option<Form>) -> Result<Value, (usize, String)> {
        let mut cells: Vec<&mut Value> = column.as_array_mut().unwrap().iter_mut().collect();
        let options: Vec<Options> =
            cells.iter().map(|_| Options::of(&json!({"choices": choices}), &[]).unwrap()).collect();
        settle(&mut cells, &options, stated).map(|()| column)
    }

    #[test]
    fn each_form_names_its_option() {
        let colours = json!(["red", "green", "blue"]);
        let digits = json!(["1", "2", "3"]);
        let labelled = json!({"text": ["x", "y"], "label": ["1", "2"]});
        for (choices, column, stated, result) in [
            (&colours, json!(["c", "(A)", " B. "]), None, json!(["C", "A", "B"])),
            (&colours, json!([2, "0", 1.0, [1]]), None, json!([2, 0, 1, 1])),
            (&colours, json!(["Blue", "(A)", "B) green"]), None, json!(["C", "A", "B"])),
            (&colours, json!(["3", 1]), Some(Form::Number), json!([3, 1])),
            (&digits, json!([2, 0]), None, json!([2, 0])),
            (&digits, json!(["2", "3"]), None, json!(["B", "C"])),
            (&digits, json!(["2"]), Some(Form::Text), json!(["B"])),
            (&labelled, json!(["1", "2"]), None, json!(["1", "2"])),
            (&json!(null), json!([2, 0]), None, json!([2, 0])),
        ] {
            assert_eq!(settled(choices.clone(), column.clone(), stated), Ok(result), "{column}");
        }
    }

    #[test]
    fn an_answer_that_names_no_one_option_is_refused() {
        for (choices, column, row, fix) in [
            (json!(["x", "y"]), json!([1, 2]), 1, "\"expected_as\": \"number\""),
            (json!(["x", "y"]), json!([1, -1]), 1, "none of the 2 options"),
            (json!(["x", "y"]), json!(["A", "C"]), 1, "none of the 2 options"),
            (json!(["x", "y"]), json!(["A", "other"]), 1, "none of the 2 options"),
            (json!(["x", "y"]), json!(["(A) y"]), 0, "none of the 2 options"),
            (json!(["x", "y"]), json!([[1, 0]]), 0, "not a list"),
            (json!(["1", "2", "3"]), json!(["1", "2"]), 0, "\"index\" or \"text\""),
            (json!([1, 2, 3, 4]), json!([2, 3]), 0, "\"index\" or \"text\""),
            (json!(["O", "A", "B"]), json!(["A"]), 0, "\"letter\" or \"text\""),
            (json!(null), json!(["yes"]), 0, "the input shows no options"),
        ] {
            let (at, problem) = settled(choices, column, None).unwrap_err();
            assert!(at == row && problem.contains(fix), "{at}: {problem}");
        }
    }

    #[test]
    fn one_text_in_a_hundred_may_be_none_of_the_options() {
        let column = |slips| json!([vec!["x, y"; slips], vec!["(A)"; 100]].concat());
        assert_eq!(settled(json!(["x", "y"]), column(1), None).unwrap()[0], "x, y");
        assert_eq!(settled(json!(["x", "y"]), column(2), None).unwrap_err().0, 1);
    }
}
