//! Measures JSON without keeping it, so that a file that is refused costs no more memory than its text.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::error::excerpt;
use super::text::MAX_RECORD_BYTES;

/// Half of what `serde_json` reads, since our own files hold a user's values a few levels down.
const DEEPEST: usize = 64;
/// A parsed value takes up to 50 times the memory of its text, so a limit on bytes is not enough.
const MOST_VALUES_IN_RECORD: usize = 1_000_000;
pub(super) const MOST_VALUES_IN_TABLE: usize = 50_000_000;

/// For settings, where a repeated key would silently lose one of its values.
pub(super) const KEYS_ARE_UNIQUE: bool = true;
/// For tables, where only the wanted columns matter.
pub(super) const KEYS_MAY_REPEAT: bool = false;

/// The most that a file of records may hold in all.
#[derive(Clone, Copy)]
pub(super) struct FileLimits {
    pub records: usize,
    pub values: usize,
}

pub(super) fn too_deep() -> String {
    format!("nests deeper than the limit of {DEEPEST} levels; flatten it, or close its brackets")
}

/// The size of a JSON value. Deserializing it fails if the value is larger than a record may be,
/// or if `UNIQUE` is set and an object repeats a key. Without `IS_ROW` it holds many rows, so only its depth is limited.
#[derive(Default)]
pub(super) struct Size<const UNIQUE: bool, const IS_ROW: bool = true> {
    /// How many elements and members it holds, at any depth.
    pub values: usize,
    /// The length of its keys and strings.
    pub bytes: usize,
    depth: usize,
}

impl<const UNIQUE: bool, const IS_ROW: bool> Size<UNIQUE, IS_ROW> {
    /// Adds an element or a member to this array or object.
    fn add<E: Error>(&mut self, inner: Self) -> Result<(), E> {
        self.values += inner.values + 1;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + 1);
        let problem = if self.depth > DEEPEST {
            too_deep()
        } else if IS_ROW && self.bytes > MAX_RECORD_BYTES {
            format!("a record is longer than the limit of {} MiB; shorten it", MAX_RECORD_BYTES >> 20)
        } else if IS_ROW && self.values > MOST_VALUES_IN_RECORD {
            format!("a record holds more than the limit of {MOST_VALUES_IN_RECORD} values; shorten it")
        } else {
            return Ok(());
        };
        Err(E::custom(problem))
    }
}

impl<'de, const UNIQUE: bool, const IS_ROW: bool> Deserialize<'de> for Size<UNIQUE, IS_ROW> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, const UNIQUE: bool, const IS_ROW: bool> Visitor<'de> for Size<UNIQUE, IS_ROW> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self { bytes: text.len(), ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Self, A::Error> {
        self.depth = 1;
        while let Some(element) = elements.next_element()? {
            self.add(element)?;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        self.depth = 1;
        let mut keys = HashSet::new();
        while let Some(key) = members.next_key::<String>()? {
            self.bytes += key.len();
            if UNIQUE && let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key `{}` appears twice; keep one", excerpt(&key))));
            }
            self.add(members.next_value()?)?;
        }
        Ok(self)
    }
}
