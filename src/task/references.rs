//! Finds the project's files that a command uses, so that they can be hashed and hidden.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::env::tool_folder_of;

const VARIABLE: &str = "METAHARNESS_PROJECT_DIR";
const SCRIPT_ENDINGS: [&str; 9] = ["py", "sh", "bash", "js", "mjs", "cjs", "ts", "rb", "pl"];
const DATA_ENDINGS: [&str; 7] = ["json", "jsonl", "csv", "tsv", "yaml", "yml", "toml"];

/// Where a command runs, which decides what its relative paths mean.
#[derive(Clone, Copy, PartialEq)]
pub enum RunsIn {
    Checkout,
    Project,
}

/// The existing paths that `command` names from `project`, as they are written.
/// This reads text and runs nothing, so a path that is computed at run time is missed.
pub fn named_paths(command: &str, project: &Path, runs_in: RunsIn) -> Vec<PathBuf> {
    let command = command.replace(['"', '\'', '{', '}'], "");
    let command = command.replace(project.to_string_lossy().as_ref(), &format!("${VARIABLE}"));
    let words: Vec<&str> = command
        .split(|c: char| c.is_whitespace() || ";|&<()=,".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let mut relative = runs_in == RunsIn::Project;
    let mut named = Vec::new();
    for (at, word) in words.iter().enumerate() {
        // What a command writes to is not a scorer.
        if word.contains('>') || (at > 0 && words[at - 1].ends_with('>')) {
            continue;
        }
        let (path, anchored) = match word.split_once(VARIABLE) {
            Some((_, rest)) => (rest.trim_start_matches('/'), true),
            None => (*word, false),
        };
        if anchored && path.is_empty() {
            relative = true;
        } else if anchored || relative {
            // A file's name may hold spaces.
            let spans = (at + 1..=words.len().min(at + 4))
                .map(|end| [&[path], &words[at + 1..end]].concat().join(" "));
            named.extend(spans.map(|path| project.join(path)).filter(|path| path.exists()));
        }
    }
    named
}

/// The scripts outside `project` that `command` names, and the scripts beside them that those name in turn.
/// `named` is its [`named_paths`]. Installed packages are left out.
pub fn scripts_outside(command: &str, named: &[PathBuf], project: &Path) -> BTreeSet<PathBuf> {
    let words = shlex::split(command).unwrap_or_default();
    let absolute = words.into_iter().map(PathBuf::from).filter(|path| path.is_absolute());
    let named = absolute.chain(named.iter().cloned());
    let is_own_script = |file: &PathBuf| {
        has_ending(file, &SCRIPT_ENDINGS) && !file.starts_with(project) && tool_folder_of(file).is_none()
    };
    let scripts: Vec<PathBuf> = named
        .filter_map(|path| path.canonicalize().ok())
        .filter(|file| file.is_file() && is_own_script(file))
        .collect();
    let mut files = with_neighbours(&scripts, Path::new("/"), project);
    files.retain(is_own_script);
    files
}

/// The files at the paths `named` that lie under `project` and not under `skip`, and those that they name in turn.
pub fn with_neighbours(named: &[PathBuf], project: &Path, skip: &Path) -> BTreeSet<PathBuf> {
    let mut pending: Vec<PathBuf> = named.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut files = BTreeSet::new();
    while let Some(path) = pending.pop() {
        if !path.starts_with(project) || path == project || path.starts_with(skip) {
            continue;
        }
        if path.is_dir() {
            let tool_folder = |entry: &walkdir::DirEntry| {
                let name = entry.file_name().to_string_lossy();
                name.starts_with('.') || name == "__pycache__" || name == "node_modules"
            };
            let walk = walkdir::WalkDir::new(&path).into_iter().filter_entry(|entry| !tool_folder(entry));
            pending.extend(
                walk.flatten().filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()),
            );
        } else if path.is_file() && files.insert(path.clone()) {
            pending.extend(named_neighbours(&path));
        }
    }
    files
}

/// Whether a file's name says that it is code.
pub fn is_script(path: &Path) -> bool {
    path.extension().is_none() || has_ending(path, &SCRIPT_ENDINGS)
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

/// The modules and data files beside a script that its text names.
fn named_neighbours(script: &Path) -> Vec<PathBuf> {
    let text = if has_ending(script, &SCRIPT_ENDINGS) { std::fs::read_to_string(script).ok() } else { None };
    let (Some(text), Some(folder)) = (text, script.parent()) else { return Vec::new() };
    let imports = text
        .lines()
        .map(str::trim_start)
        .filter(|line| line.starts_with("import ") || line.starts_with("from "));
    let modules =
        imports.filter_map(|line| line.split([' ', '.', ',']).filter(|word| !word.is_empty()).nth(1));
    let names =
        text.split(|c: char| !(c.is_alphanumeric() || "_-.".contains(c))).map(|word| folder.join(word));
    names
        .chain(modules.map(|module| folder.join(format!("{module}.py"))))
        .filter(|path| {
            (has_ending(path, &SCRIPT_ENDINGS) || has_ending(path, &DATA_ENDINGS)) && path.is_file()
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scorer_and_what_it_imports_are_found_but_not_the_candidates_files_or_logs() {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path().canonicalize().unwrap();
        std::fs::write(project.join("my score.py"), "import helper\nopen(HERE / 'gold.json')").unwrap();
        for name in ["helper.py", "gold.json", "train.py", "calls.log"] {
            std::fs::write(project.join(name), "").unwrap();
        }
        let found = |command: &str| -> Vec<String> {
            let named = named_paths(command, &project, RunsIn::Checkout);
            let files = with_neighbours(&named, &project, &project.join("runs"));
            files.iter().map(|path| path.file_name().unwrap().to_string_lossy().into_owned()).collect()
        };
        let command = "python train.py | python \"${METAHARNESS_PROJECT_DIR}/my score.py\" >> $METAHARNESS_PROJECT_DIR/calls.log";
        assert_eq!(found(command), ["gold.json", "helper.py", "my score.py"]);
        assert_eq!(found("cd $METAHARNESS_PROJECT_DIR && python helper.py"), ["helper.py"]);
    }
}
