//! Reads agents' trajectories in ATIF, the Agent Trajectory Interchange Format that Harbor defines.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::input::{Object, as_text};
use crate::process::{clip, parse_json_line};
use crate::store::Metrics;
use crate::strategy::tidy;

/// The most bytes of one text of a step in a trace.
const LONGEST_TEXT: usize = 16 << 10;
/// Each metric with its key in a step's `metrics`. In `final_metrics` that key begins with `total_`.
const FIGURES: [(&str, &str); 4] = [
    ("input_tokens", "prompt_tokens"),
    ("cached_input_tokens", "cached_tokens"),
    ("output_tokens", "completion_tokens"),
    ("cost_usd", "cost_usd"),
];

/// One ATIF document.
#[derive(Clone)]
pub struct Trajectory {
    document: Value,
    /// Where it was found, since documents refer to each other by their files' names.
    file: PathBuf,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

fn amount(value: &Value) -> Option<f64> {
    value.as_f64().filter(|amount| *amount >= 0.0)
}

/// A document's steps, without those that it repeats from an earlier one.
fn own_steps(document: &Value) -> impl Iterator<Item = &Value> + Clone {
    items(&document["steps"]).filter(|step| step["is_copied_context"] != true)
}

/// The same, followed by those of the subagents that it holds.
fn all_steps(document: &Value) -> Vec<&Value> {
    own_steps(document).chain(items(&document["subagent_trajectories"]).flat_map(all_steps)).collect()
}

fn stated(document: &Value, key: &str) -> Option<f64> {
    amount(&document["final_metrics"][format!("total_{key}")])
}

/// A document's total of a figure, with its subagents'. It is unknown if a model call lacks the figure.
fn total(document: &Value, key: &str) -> Option<f64> {
    let is_call = |step: &&Value| FIGURES.iter().any(|(_, key)| !step["metrics"][key].is_null());
    let steps = own_steps(document).filter(is_call).map(|step| match &step["metrics"][key] {
        Value::Null if key == "cached_tokens" => Some(0.0),
        value => amount(value),
    });
    let subagents = items(&document["subagent_trajectories"]).map(|inner| total(inner, key));
    let sum = steps.chain(subagents).reduce(|sum, more| Some(sum? + more?)).flatten();
    match (stated(document, key), sum) {
        (Some(stated), Some(sum)) if key == "cost_usd" => Some(stated.max(sum)),
        (stated, sum) => stated.or(sum),
    }
}

/// The key of a figure that is there but is no amount.
fn bad_figure(document: &Value) -> Option<&'static str> {
    let is_bad = |value: &Value| !value.is_null() && amount(value).is_none();
    FIGURES.into_iter().map(|(_, key)| key).find(|key| {
        is_bad(&document["final_metrics"][format!("total_{key}")])
            || all_steps(document).iter().any(|step| is_bad(&step["metrics"][key]))
    })
}

/// The text of a message, which may be a list of parts.
fn text_of(message: &Value) -> Value {
    let part = |part: &Value| match part["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("[{}]", as_text(&part["type"])),
    };
    match message {
        Value::Array(parts) => shortened(&parts.iter().map(part).collect::<Vec<_>>().join("\n").into()),
        other => shortened(other),
    }
}

fn shortened(value: &Value) -> Value {
    match as_text(value) {
        text if text.len() > LONGEST_TEXT => clip(&text, LONGEST_TEXT).into(),
        _ => value.clone(),
    }
}

/// A step as a line of a trace, without token ids and probabilities.
fn step_line(step: &Value) -> Object {
    let list = |all: Vec<Value>| if all.is_empty() { Value::Null } else { all.into() };
    let call =
        |call: &Value| json!({"name": call["function_name"], "arguments": shortened(&call["arguments"])});
    let results = items(&step["observation"]["results"]).map(|result| text_of(&result["content"]));
    let fields = [
        ("event", "step".into()),
        ("step", step["step_id"].clone()),
        ("role", step["source"].clone()),
        ("model", step["model_name"].clone()),
        ("reasoning", shortened(&step["reasoning_content"])),
        ("message", text_of(&step["message"])),
        ("tool_calls", list(items(&step["tool_calls"]).map(call).collect())),
        ("results", list(results.filter(|text| !text.is_null()).collect())),
    ];
    let figures = FIGURES.map(|(name, key)| (name, step["metrics"][key].clone()));
    let given = fields.into_iter().chain(figures).filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| (name.to_owned(), value)).collect()
}

impl Trajectory {
    /// The trajectory that `document` is, if it is one. `schema_version` is optional in the format.
    pub fn of(document: Value, file: &Path) -> Option<Self> {
        let has_version = document["schema_version"].as_str().is_some_and(|it| it.starts_with("ATIF"));
        let has_shape = document["agent"].is_object() && Self::is_step(&document["steps"][0]);
        (document["steps"].is_array() && (has_version || has_shape))
            .then(|| Self { document, file: file.to_owned() })
    }

    /// The trajectory of a step that stands alone, if `step` is one.
    pub fn of_step(step: &Object) -> Option<Self> {
        let document = step.contains_key("step_id").then(|| json!({"steps": [step]}))?;
        Self::is_step(&document["steps"][0]).then(|| Self { document, file: PathBuf::new() })
    }

    fn is_step(step: &Value) -> bool {
        step["step_id"].is_number() && ["system", "user", "agent"].iter().any(|it| step["source"] == *it)
    }

    /// The trajectory in the `content` of a JSON file, if it is one. The error completes the sentence "the file …".
    pub fn read(content: &[u8], file: &Path) -> Result<Option<Self>, String> {
        let (text, _, _) = encoding_rs::UTF_8.decode(content);
        let is_claimed = text.contains("\"ATIF-v") || file.ends_with("trajectory.json");
        if !is_claimed && !text.contains("\"step_id\"") {
            return Ok(None);
        }
        let parsed = serde_json::from_str(&text);
        match parsed.or_else(|error| parse_json_line(text.as_bytes()).map(Value::Object).ok_or(error)) {
            Ok(document) => match Self::of(document, file) {
                Some(found) => match bad_figure(&found.document) {
                    Some(key) => Err(format!("has a `{key}` that is no amount")),
                    None => Ok(Some(found)),
                },
                None => Ok(None),
            },
            Err(error) if is_claimed => Err(format!("is no whole JSON document: {error}")),
            Err(_) => Ok(None),
        }
    }

    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.document == other.document
    }

    /// The id by which its writer names the run.
    pub fn session_id(&self) -> Option<&str> {
        self.document["session_id"].as_str()
    }

    fn is_named_by(&self, reference: &Value, from: &Self) -> bool {
        let name = reference.as_str().and_then(|path| Path::new(path).file_name());
        name.is_some_and(|name| self.file == from.file.with_file_name(name) && self.file != from.file)
    }

    /// Whether its stated totals take in those of `other`, which it continues or which is its subagent's.
    fn includes(&self, other: &Self) -> bool {
        let results = items(&self.document["steps"]).flat_map(|step| items(&step["observation"]["results"]));
        let mut subagents = results.flat_map(|result| items(&result["subagent_trajectory_ref"]));
        self.is_named_by(&other.document["continued_trajectory_ref"], other)
            || subagents.any(|subagent| other.is_named_by(&subagent["trajectory_path"], self))
    }

    /// Its steps as lines of a trace.
    pub fn lines(&self) -> impl Iterator<Item = Object> {
        all_steps(&self.document).into_iter().map(step_line)
    }

    /// What the trajectories of one trial add up to. A figure that is not known of all of them is left out.
    pub fn totals(all: &[Self]) -> Metrics {
        let steps: Vec<&Value> = all.iter().flat_map(|it| all_steps(&it.document)).collect();
        let counts = [
            ("steps", steps.len()),
            ("turns", steps.iter().filter(|step| step["source"] == "agent").count()),
            ("tool_calls", steps.iter().map(|step| items(&step["tool_calls"]).count()).sum()),
        ];
        let mut totals: Metrics = counts.map(|(name, count)| (name.to_owned(), count as f64)).into();
        for (name, key) in FIGURES {
            let is_counted = |it: &&Self| {
                !all.iter().any(|other| stated(&other.document, key).is_some() && other.includes(it))
            };
            let has_agent = |it: &&Self| all_steps(&it.document).iter().any(|step| step["source"] == "agent");
            let parts = all.iter().filter(is_counted);
            let parts = parts.filter(|it| has_agent(it) || stated(&it.document, key).is_some());
            let sum = parts.map(|it| total(&it.document, key)).reduce(|sum, more| Some(sum? + more?));
            totals.extend(sum.flatten().map(|sum| (name.to_owned(), tidy(sum))));
        }
        let tokens = totals.get("input_tokens").zip(totals.get("output_tokens"));
        totals.extend(tokens.map(|(input, output)| ("tokens".to_owned(), input + output)));
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A user's step, and an agent's step of 100 and 10 tokens for each of `costs`.
    fn document(costs: &[Option<f64>]) -> Value {
        let step = |cost: &Option<f64>| {
            json!({"step_id": 2, "source": "agent", "message": "", "tool_calls": [{"function_name": "bash"}],
                   "metrics": {"prompt_tokens": 100, "completion_tokens": 10, "cost_usd": cost}})
        };
        let user = json!({"step_id": 1, "source": "user", "message": "go"});
        let steps: Vec<Value> = [user].into_iter().chain(costs.iter().map(step)).collect();
        json!({"agent": {"name": "a", "version": "1"}, "steps": steps})
    }

    fn totals(documents: &[(&str, &Value)]) -> Metrics {
        let read = |&(file, document): &(&str, &Value)| Trajectory::of(document.clone(), file.as_ref());
        Trajectory::totals(&documents.iter().map(|it| read(it).unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn steps_add_up_unless_a_total_is_stated() {
        let mut document = document(&[Some(0.1), Some(0.2)]);
        let summed = totals(&[("t.json", &document)]);
        let figures = ["steps", "turns", "tool_calls", "tokens", "cost_usd"].map(|name| summed[name]);
        assert_eq!(figures, [3.0, 2.0, 2.0, 220.0, 0.3]);
        document["final_metrics"] = json!({"total_cost_usd": 0.5});
        assert_eq!(totals(&[("t.json", &document)])["cost_usd"], 0.5);
    }

    #[test]
    fn a_cost_that_some_call_lacks_is_unknown() {
        for costs in [[None, None], [Some(0.1), None], [Some(0.1), Some(-1.0)]] {
            let totals = totals(&[("t.json", &document(&costs))]);
            assert_eq!((totals.get("cost_usd"), totals["tokens"]), (None, 220.0));
        }
    }

    #[test]
    fn subagents_and_earlier_parts_count_once() {
        let mut first = document(&[Some(1.0)]);
        let mut second = document(&[Some(2.0)]);
        let helper = document(&[Some(4.0)]);
        first["continued_trajectory_ref"] = "second.json".into();
        first["steps"][1]["observation"] =
            json!({"results": [{"subagent_trajectory_ref": [{"trajectory_path": "helper.json"}]}]});
        let cost = |first: &Value, second: &Value| {
            totals(&[("a/first.json", first), ("a/second.json", second), ("a/helper.json", &helper)])["cost_usd"]
        };
        assert_eq!(cost(&first, &second), 7.0);
        first["final_metrics"] = json!({"total_cost_usd": 5});
        second["final_metrics"] = json!({"total_cost_usd": 7});
        assert_eq!(cost(&first, &second), 7.0);

        let mut whole = document(&[Some(1.0), Some(8.0)]);
        whole["steps"][2]["is_copied_context"] = true.into();
        whole["subagent_trajectories"] = json!([helper]);
        assert_eq!(totals(&[("t.json", &whole)])["cost_usd"], 5.0);
    }

    #[test]
    fn a_cost_is_never_understated_and_damage_is_named() {
        let read = |total: &str| {
            let step = r#"{"step_id": 1, "source": "agent", "metrics": {"cost_usd": 2}, "extra": NaN}"#;
            let text = format!(
                r#"{{"agent": {{}}, "steps": [{step}], "final_metrics": {{"total_cost_usd": {total}}}}}"#
            );
            Trajectory::read(text.as_bytes(), Path::new("a.json"))
                .map(|it| Trajectory::totals(&[it.unwrap()])["cost_usd"])
        };
        assert_eq!([read("0"), read("3")], [Ok(2.0), Ok(3.0)]);
        assert!(read("\"3\"").unwrap_err().contains("`cost_usd` that is no amount"));
        assert!(Trajectory::read(b"", Path::new("agent/trajectory.json")).is_err());
    }

    #[test]
    fn other_documents_are_no_trajectories() {
        for other in [json!({"steps": [1, 2]}), json!({"agent": {}, "steps": [{"name": "x"}]}), json!([])] {
            assert!(Trajectory::of(other, Path::new("t.json")).is_none());
        }
    }
}
