//! The source follows `docs/architecture.md`. The rules on spawning, writing and printing are in `clippy.toml`.

mod cycles;
mod paths;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Files are split near 500 lines.
const MOST_LINES: usize = 520;

/// Each Rust file's path below `src/`, and its text.
fn sources() -> Vec<(String, String)> {
    let src = Path::new(ROOT).join("src");
    let files = walkdir::WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |file: &Path| {
        (file.strip_prefix(&src).unwrap().display().to_string(), fs::read_to_string(file).unwrap())
    };
    files
        .filter(|file| file.extension().is_some_and(|ending| ending == "rs"))
        .map(|file| read(&file))
        .collect()
}

/// Each module's place in the table of modules, from the top.
fn places() -> HashMap<String, usize> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Module |"))
        .take_while(|line| line.starts_with('|'));
    let names = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    names.map(str::to_owned).zip(0..).collect()
}

/// The top-level modules that the file at `path` names.
fn modules_used(path: &str, text: &str) -> BTreeSet<String> {
    let depth = path.matches('/').count() + usize::from(!path.ends_with("/mod.rs"));
    // An inline test module is one level deeper, so there `super` leads to the file itself.
    let (code, tests) = text.split_once("#[cfg(test)]\nmod tests {").unwrap_or((text, ""));
    let mut used = BTreeSet::new();
    for (part, depth) in [(code, depth), (tests, depth + 1)] {
        let from_root = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{)")).unwrap();
        used.extend(from_root.captures_iter(part).map(|found| found[1].to_owned()));
    }
    used
}

#[test]
fn a_module_uses_only_those_below_it() {
    let places = places();
    let mut faults = Vec::new();
    let mut modules = BTreeSet::new();
    for (path, text) in sources() {
        let Some((module, _)) = path.split_once('/') else { continue };
        modules.insert(module.to_owned());
        let is_above = |used: &&String| places.get(*used) < places.get(module);
        faults.extend(
            modules_used(&path, &text).iter().filter(is_above).map(|used| format!("{path} uses {used}")),
        );
    }
    assert_eq!(
        modules,
        places.keys().cloned().collect(),
        "docs/architecture.md lists other modules than src/ has"
    );
    assert_eq!(faults, [""; 0]);
}

#[test]
fn the_files_of_a_folder_do_not_use_each_other_in_a_cycle() {
    let cycles = cycles::cycles(&sources());
    assert!(cycles.is_empty(), "import cycles: {}\n\n{}\n", cycles.len(), cycles.join("\n\n"));
}

#[test]
fn every_way_to_name_another_module_is_seen() {
    let text = "use crate::cli::x; use super::own; super::super::report::y(); use crate::{a, b};";
    assert_eq!(Vec::from_iter(modules_used("store/files.rs", text)), ["cli", "report", "{"]);
    assert_eq!(Vec::from_iter(modules_used("store/mod.rs", "use super::cli;")), ["cli"]);
}

/// The files, other than those under `allowed`, that hold `text`.
fn found_outside(text: &str, allowed: &[&str]) -> Vec<String> {
    let (inside, outside): (Vec<_>, Vec<_>) = sources()
        .into_iter()
        .filter_map(|(path, source)| source.contains(text).then_some(path))
        .partition(|path| allowed.iter().any(|start| path.starts_with(start)));
    assert!(!inside.is_empty(), "nothing holds `{text}` any more, so this rule checks nothing");
    outside
}

#[test]
fn only_the_command_line_uses_clap() {
    assert_eq!(found_outside("clap::", &["cli/"]), [""; 0]);
}

#[test]
fn the_programs_of_a_run_are_started_by_an_environment() {
    // The others start tools of our own choosing: git for the user's repository, Python for Ray, and Harbor's engine.
    let allowed = [
        "env/",
        "process/",
        "workspace/repository.rs",
        "trial/executor/ray/bridge.rs",
        "task/harbor/engine.rs",
    ];
    assert_eq!(found_outside("Job::", &allowed), [""; 0]);
}

#[test]
fn strategy_and_stats_are_pure() {
    let impure = Regex::new(r"std::(\{|fs|io|env|net|process|thread|time)|chrono").unwrap();
    for (path, text) in sources() {
        if path.starts_with("strategy/") || path.starts_with("stats/") {
            assert_eq!(impure.find(&text).map(|found| found.as_str()), None, "{path}");
        }
    }
}

#[test]
fn a_file_opens_with_its_purpose_and_stays_short() {
    for (path, text) in sources() {
        assert!(text.starts_with("//! "), "{path} does not say what it is for");
        assert!(text.lines().count() <= MOST_LINES, "{path} is too long; split it by job");
    }
}
