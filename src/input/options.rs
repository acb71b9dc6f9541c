//! Helpers for a JSON object whose keys are divided among several typed structs.

use serde::Serialize;
use serde_json::{Map, Value};

/// The members of a JSON object.
pub type Object = Map<String, Value>;

/// A struct's fields as a JSON object.
pub fn to_object(options: &impl Serialize) -> Object {
    match serde_json::to_value(options) {
        Ok(Value::Object(members)) => members,
        _ => Object::new(),
    }
}

/// Every key of a struct of options, with its default.
pub fn default_options<T: Default + Serialize>() -> Object {
    to_object(&T::default())
}

/// The members of `object` whose keys `known` has too.
pub fn members_among(object: &Object, known: &Object) -> Value {
    let members = object.iter().filter(|(key, _)| known.contains_key(*key));
    Value::Object(members.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// `object` without its nulls, which mean the same as a key that is left out.
pub fn without_nulls(mut object: Object) -> Object {
    object.retain(|_, value| !value.is_null());
    object
}
