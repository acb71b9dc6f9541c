//! Cuts a candidate's texts and lists down to its share of the page.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use super::document::embedded;
use crate::input::first_few;
use crate::process::clip;
use crate::report::for_terminal;

/// The bytes that all candidates share, and the most that one gets.
const ALL_BYTES: usize = 11_000_000;
pub const MOST_BYTES: usize = 600_000;

/// The bytes for one of `count` candidates. The baseline and the best always get the most.
pub fn share(count: usize, is_main: bool) -> usize {
    if is_main { MOST_BYTES } else { (ALL_BYTES / count).min(MOST_BYTES) }
}

/// How long one text and one list may be.
#[derive(Clone, Copy)]
pub struct Limits {
    pub text: usize,
    pub list: usize,
}

impl Limits {
    /// The limits within a share of `bytes`.
    pub fn within(bytes: usize) -> Self {
        // Escaping can make a text six times as long.
        Self { text: (bytes / 30).clamp(60, 4000), list: (bytes / 1500).clamp(2, 40) }
    }

    /// The first few of some names, and how many more there are.
    pub fn names(self, names: &[String]) -> Vec<String> {
        first_few(names.iter().map(|name| text(name, 120)), self.list.min(6))
    }
}

/// Harmless text of about `most` bytes at most.
pub fn text(text: &str, most: usize) -> String {
    for_terminal(&clip(&console::strip_ansi_codes(text), most)).into_owned()
}

/// The start of a file, or nothing if it cannot be read.
pub fn head(file: &Path, most: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(most as u64).read_to_end(&mut bytes));
    if read.is_ok() { bytes } else { Vec::new() }
}

/// The bytes that are left of a candidate's share. Text is counted as it will stand in the page, after escaping.
pub struct SpaceLeft(pub usize);

impl SpaceLeft {
    /// Takes the first items that fit into 1/`parts` of the bytes that are left, and says how many of `total` are
    /// left out.
    pub fn fill(&mut self, parts: usize, total: usize, items: impl Iterator<Item = Value>) -> Value {
        let floor = self.0 - self.0 / parts;
        let mut taken = Vec::new();
        for item in items {
            let size = embedded(&item).len() + 1;
            if self.0 < floor + size {
                break;
            }
            self.0 -= size;
            taken.push(item);
        }
        json!({"omitted": total - taken.len(), "items": taken})
    }

    /// Takes the space for one item, if it fits.
    pub fn take(&mut self, item: &Value) -> bool {
        self.0.checked_sub(embedded(item).len()).map(|left| self.0 = left).is_some()
    }
}
