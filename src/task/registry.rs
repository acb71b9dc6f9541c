//! The list of task types, and the reading of one task: the keys that all types share, and then its type's own.

use anyhow::Result;
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kind::{TaskFault, TaskKind};
use super::{Loader, Start, Task, TaskInfo};
use crate::config::{Pattern, seconds, task_id};
use crate::env::{Input, InputSource, Use};
use crate::input::{
    JsonPlace, Object, as_text, default_options, invalid, members_among, merge_json, sha256, suggest,
    to_object, without_nulls,
};

static TYPES: &[TaskKind] = &[
    TaskKind::of::<super::phrase::FilePhrase>(),
    TaskKind::of::<super::command::Command>(),
    TaskKind::of::<super::metric::Metric>(),
    TaskKind::of::<super::dataset::Dataset>(),
    TaskKind::of::<super::agent::AgentTask>(),
    TaskKind::of::<super::suite::Suite>(),
    TaskKind::of::<super::harbor::Harbor>(),
    #[cfg(test)]
    TaskKind::of::<super::word_count::WordCount>(),
];

const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;

/// A task.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CommonKeys {
    /// The task's name in messages and results.
    #[serde(deserialize_with = "task_id")]
    id: String,
    #[serde(rename = "type")]
    kind: String,
    /// Its share of the score. Default: 1.
    weight: Option<f64>,
    /// Seconds allowed for one case, or for one run of a suite. Default: 600.
    timeout_seconds: Option<f64>,
    description: Option<String>,
    /// Labels by which results are sliced.
    tags: Option<Value>,
    /// A name that related tasks share. They stay on one side of a split, and are one cluster in the verdict.
    #[schemars(extend("type" = ["string", "number", "null"]))]
    group: Option<Value>,
    /// Gives it a checkout of its own, where it would otherwise share one.
    isolated: Option<bool>,
    /// Globs of the project's files that its scores depend on, beside those that its commands name.
    files: Option<Vec<String>>,
}

/// Reads and checks one task. `name` is how errors refer to it, such as "tasks.json: task 3".
pub fn load_task(written: Value, place: &JsonPlace, name: &str, loader: &mut Loader) -> Result<Task> {
    let mut keys = without_nulls(place.parse(written)?);
    let common_keys = default_options::<CommonKeys>();
    let common: CommonKeys = place.parse(members_among(&keys, &common_keys))?;
    let Some(kind) = TYPES.iter().find(|kind| kind.name == common.kind) else {
        let fix = suggest(&common.kind, TYPES.iter().map(|kind| kind.name));
        return Err(place.key("type").error(&format!("unknown value `{}`; {fix}", common.kind)));
    };
    keys.retain(|key, _| !common_keys.contains_key(key));
    check(&common, kind, keys, place, loader).map_err(|fault| match fault {
        TaskFault::Problem(problem) => invalid!("{name} (`{}`): {problem}", common.id),
        TaskFault::Located(error) => error,
    })
}

fn check(
    common: &CommonKeys,
    kind: &TaskKind,
    keys: Object,
    place: &JsonPlace,
    loader: &mut Loader,
) -> Result<Task, TaskFault> {
    refuse_other_keys(kind, &keys, place)?;
    if common.id.trim().is_empty() || common.id.contains('\0') {
        return Err("`id` is empty or not plain text; name the task".into());
    }
    // A patch is never given to a program, and holds whatever its files do.
    if let Some((key, _)) = keys
        .iter()
        .filter(|(key, _)| !key.ends_with("_patch"))
        .find(|(_, value)| value.as_str().is_some_and(|text| text.contains('\0')))
    {
        return Err(format!("`{key}` holds a NUL character; remove it").into());
    }
    let weight = common.weight.unwrap_or(1.0);
    if weight < 0.0 {
        return Err(format!("`weight` is {weight}; it must not be negative").into());
    }
    let timeout = seconds(common.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
    let timeout = timeout.map_err(|why| format!("`timeout_seconds` {why}"))?;
    let group = common.group.as_ref().map(group_name).transpose()?;
    loader.task_id.clone_from(&common.id);
    loader.timeout_seconds = common.timeout_seconds;
    let (task_type, own_keys) = (kind.build)(keys, place, loader)?;

    let mut inputs = task_type.inputs();
    for entry in common.files.iter().flatten() {
        Pattern::parse(entry).map_err(|why| format!("an entry of `files` {why}"))?;
        inputs.push(Input { source: InputSource::Glob(entry.clone()), used_as: Use::Declared });
    }
    let (spec, hash) = hashed(common, own_keys).map_err(|error| error.to_string())?;
    let properties = task_type.properties();
    let info = TaskInfo {
        id: common.id.clone(),
        weight,
        timeout,
        tags: common.tags.as_ref().map(labels).unwrap_or_default(),
        group,
        hash,
        properties,
        shares_checkout: properties.start == Start::SharedCheckout && common.isolated != Some(true),
        inputs: inputs.into_iter().map(|input| loader.files_of(input)).collect(),
    };
    Ok(Task { info, kind: task_type, spec })
}

/// A task's keys, and their hash. Stored trials are found by it, so it must never change for a task that is valid today.
fn hashed(common: &CommonKeys, own_keys: Object) -> std::io::Result<(Value, String)> {
    let mut spec = without_nulls(to_object(common).into_iter().chain(own_keys).collect());
    spec.sort_keys();
    let spec = Value::Object(spec);
    let hash = sha256(spec.to_string().as_bytes())?;
    Ok((spec, hash[..12].to_owned()))
}

/// The hash of a task whose type takes its keys as they are written, without the checks that loading it would make.
pub fn hash_as_written(written: &Value) -> Result<String> {
    let mut keys = without_nulls(written.as_object().cloned().unwrap_or_default());
    let common_keys = default_options::<CommonKeys>();
    let common: CommonKeys = JsonPlace::default().parse(members_among(&keys, &common_keys))?;
    keys.retain(|key, _| !common_keys.contains_key(key));
    Ok(hashed(&common, keys)?.1)
}

fn refuse_other_keys(kind: &TaskKind, keys: &Object, place: &JsonPlace) -> Result<(), TaskFault> {
    let own = (kind.defaults)();
    let Some(key) = keys.keys().find(|key| !own.contains_key(*key)) else { return Ok(()) };
    let own: Vec<&str> = own.keys().map(String::as_str).collect();
    if TYPES.iter().any(|other| (other.defaults)().contains_key(key)) {
        return Err(
            format!("a \"{}\" task has no key `{key}`; it takes `{}`", kind.name, own.join("`, `")).into()
        );
    }
    let common = default_options::<CommonKeys>();
    let fix = suggest(key, common.keys().map(String::as_str).chain(own));
    Err(TaskFault::Located(place.key(key).error(&format!("unknown key `{key}`; {fix}"))))
}

/// A number names the same group as its digits in quotes do.
fn group_name(group: &Value) -> Result<String, String> {
    match group {
        Value::String(name) if !name.trim().is_empty() => Ok(name.clone()),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(format!("`group` is {other}; write one name or number, or leave the key out")),
    }
}

/// Tags are a list, one text, or an object whose entries become `key:value`.
fn labels(tags: &Value) -> Vec<String> {
    match tags {
        Value::Array(tags) => tags.iter().flat_map(labels).collect(),
        Value::Object(tags) => tags
            .iter()
            .flat_map(|(key, value)| labels(value).into_iter().map(move |label| format!("{key}:{label}")))
            .collect(),
        tag => vec![as_text(tag).replace(';', ",")],
    }
}

/// The JSON Schema of a task. It has the keys of all types, since editors complete those best.
pub fn schema(generator: &mut SchemaGenerator) -> Value {
    let mut schema = CommonKeys::json_schema(generator).to_value();
    schema["properties"]["type"] = json!({"enum": TYPES.iter().map(|kind| kind.name).collect::<Vec<_>>()});
    for kind in TYPES {
        if let Some(own) = (kind.schema)(generator).get("properties") {
            merge_json(&mut schema["properties"], own);
        }
    }
    schema
}
