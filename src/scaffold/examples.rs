//! The projects of `baselines/`, which `build.rs` embeds.

use anyhow::Result;

use super::NewFile;
use crate::input::{invalid, suggest};

/// Each file's example, path, whether it is executable, and content; sorted.
static FILES: &[(&str, &str, bool, &[u8])] = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

/// The examples' names, sorted.
pub fn example_names() -> Vec<&'static str> {
    let mut names: Vec<&str> = FILES.iter().map(|file| file.0).collect();
    names.dedup();
    names
}

/// The files of the example called `name`.
pub fn example(name: &str) -> Result<Vec<NewFile>> {
    let files: Vec<NewFile> = FILES
        .iter()
        .filter(|file| file.0 == name)
        .map(|&(_, path, executable, bytes)| NewFile { path, executable, bytes: bytes.into() })
        .collect();
    if files.is_empty() {
        return Err(invalid!("--example {name}: no such example; {}", suggest(name, example_names())));
    }
    Ok(files)
}
