//! The list of graders, and how a task's `grader` key chooses one.

use anyhow::Result;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::Grader;
use super::kind::GraderKind;
use crate::config::Project;
use crate::input::{JsonPlace, Object, merge_json, suggest, without_nulls};

static GRADERS: &[GraderKind] = &[
    GraderKind::of::<super::exact::Exact>(),
    GraderKind::of::<super::normalized::Normalized>(),
    GraderKind::of::<super::contains::Contains>(),
    GraderKind::of::<super::regex::Regex>(),
    GraderKind::of::<super::numeric::Numeric>(),
    GraderKind::of::<super::choice::Choice>(),
    GraderKind::of::<super::fields::Fields>(),
    GraderKind::of::<super::pytest::Pytest>(),
    GraderKind::of::<super::rubric::Judge>(),
    GraderKind::of::<super::command::Command>(),
    #[cfg(test)]
    GraderKind::of::<super::length::Length>(),
];

/// Other names that graders go by, and their own.
const ALIASES: [(&str, &str); 1] = [("multiple_choice", "choice")];

/// Reads `grader`, which is a name, a command line, or an object with options. Also returns it in the one form from
/// which a task's hash is made.
pub fn load(
    written: Option<Value>,
    place: &JsonPlace,
    project: &Project,
) -> Result<(Box<dyn Grader>, Value)> {
    let mut keys = match written {
        None => Object::new(),
        Some(Value::Object(keys)) => without_nulls(keys),
        Some(Value::String(text)) => {
            // A single plain word is a name, so that a misspelt grader is not run as a program.
            let is_name = text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
            Object::from_iter([(if is_name { "type" } else { "command" }.to_owned(), text.into())])
        }
        Some(other) => return Err(place.error(&format!("found {other}, expected a string or an object"))),
    };
    let named: Option<String> = keys.remove("type").map(|name| place.key("type").parse(name)).transpose()?;
    let own_name =
        |name: String| ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |it| it.1.into());
    let named = named.map(own_name);
    let default = if keys.contains_key("command") { "command" } else { "normalized" };
    let name = named.as_deref().unwrap_or(default);
    let Some(kind) = GRADERS.iter().find(|kind| kind.name == name) else {
        let fix = suggest(name, GRADERS.iter().map(|kind| kind.name));
        return Err(place.error(&format!("unknown grader `{name}`; {fix}")));
    };
    let own = (kind.defaults)();
    if let Some(key) = keys.keys().find(|key| !own.contains_key(*key)) {
        let owners = GRADERS.iter().filter(|other| (other.defaults)().contains_key(key));
        let problem = match &owners.map(|owner| owner.name).collect::<Vec<_>>()[..] {
            [owner] => format!("only the `{owner}` grader takes `{key}`; remove it, or change `type`"),
            owners @ [_, ..] => {
                format!(
                    "only the graders `{}` take `{key}`; remove it, or change `type`",
                    owners.join("`, `")
                )
            }
            [] => format!(
                "unknown key `{key}`; {}",
                suggest(key, own.keys().map(String::as_str).chain(["type"]))
            ),
        };
        return Err(place.key(key).error(&problem));
    }
    let (grader, keys) = (kind.build)(keys, place, project)?;
    let hashed = named.map(|name| ("type".to_owned(), name.into())).into_iter().chain(without_nulls(keys));
    Ok((grader, Value::Object(hashed.collect())))
}

/// The JSON Schema of `grader`.
pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    let names = GRADERS.iter().map(|kind| kind.name).chain(ALIASES.map(|(alias, _)| alias));
    let names: Vec<Option<&str>> = names.map(Some).chain([None]).collect();
    let mut properties = json!({"type": {"enum": names}});
    for kind in GRADERS {
        if let Some(own) = (kind.schema)(generator).get("properties") {
            merge_json(&mut properties, own);
        }
    }
    json_schema!({
        "description": "A grader's name, a command line, or an object with options.",
        "type": ["string", "object", "null"],
        "properties": properties,
        "additionalProperties": false,
    })
}
