//! Finds the files that hold a suite's held-out cases. Its command needs them, so they stay in the snapshots, but they
//! are kept from proposers.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::Result;
use serde_json::Value;
use walkdir::WalkDir;

use super::references::is_script;
use super::{Case, TaskSets, is_tool_folder};
use crate::config::{Project, Split};
use crate::env::Use;
use crate::input::has_ending;
use crate::results::test_name;

/// A larger file is not searched.
const LARGEST_FILE: u64 = 64 << 20;
/// Shorter ids and inputs turn up in any file.
const SHORTEST_ID: usize = 4;
const SHORTEST_INPUT: usize = 12;
/// How much of an input is looked for.
const LONGEST_INPUT: usize = 60;

/// A file of these kinds is taken for cases if the suite's own files name it, or if it is in one of these folders.
const DATA_ENDINGS: [&str; 9] = ["json", "jsonl", "csv", "tsv", "parquet", "yaml", "yml", "txt", "gz"];
const TEST_FOLDERS: [&str; 4] = ["test", "tests", "eval", "evals"];

/// What shows that a file holds a held-out case.
#[derive(Default)]
struct Signs {
    /// The names of tests, and pieces of inputs. One of these is enough.
    sure: BTreeSet<String>,
    /// Other ids and parameters. It takes two.
    ids: BTreeSet<String>,
    /// Those that are plain words. It takes two in a data file, and half of them in any other.
    words: BTreeSet<String>,
    /// Ids such as `q7`. It takes half of them.
    short_ids: BTreeSet<String>,
    /// All ids, after which a case's own file or folder may be named.
    names: HashSet<String>,
}

impl Signs {
    fn add(&mut self, case: &Case) {
        let Some(id) = &case.data.id else { return };
        self.names.insert(id.clone());
        let name = test_name(id).split(['[', '/']).next().unwrap_or_default();
        if name.len() > "test".len() && name.to_lowercase().starts_with("test") && !name.contains([' ', '-'])
        {
            self.sure.insert(name.to_owned());
        }
        let parameters = test_name(id).split_once(['[', '/']).map(|(_, rest)| rest.trim_end_matches(']'));
        let words = parameters.into_iter().flat_map(|it| it.split('-').chain([it])).chain([test_name(id)]);
        for word in words.filter(|word| word.len() >= SHORTEST_ID) {
            let is_plain = word.bytes().all(|byte| byte.is_ascii_alphabetic());
            if is_plain { &mut self.words } else { &mut self.ids }.insert(word.to_owned());
        }
        if id.len() < SHORTEST_ID && id.len() > 1 && id.parse::<f64>().is_err() {
            self.short_ids.insert(id.clone());
        }
        self.add_input(&case.data.input);
    }

    fn add_input(&mut self, input: &Value) {
        match input {
            Value::String(text) => {
                // A file may escape or wrap the text, so its longest plain stretch is taken, and that in ASCII too.
                for is_ascii in [false, true] {
                    let is_end =
                        |c: char| c.is_control() || "\"'\\".contains(c) || (is_ascii && !c.is_ascii());
                    let longest = text.split(is_end).map(str::trim).max_by_key(|part| part.len());
                    let end = |part: &str| {
                        part[part.ceil_char_boundary(part.len().saturating_sub(LONGEST_INPUT))..].to_owned()
                    };
                    self.sure.extend(longest.filter(|part| part.len() >= SHORTEST_INPUT).map(end));
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_input(item)),
            Value::Object(fields) => fields.values().for_each(|item| self.add_input(item)),
            _ => {}
        }
    }
}

/// The files of the project and the baseline that belong to suites with held-out cases.
pub(super) struct SuiteFiles {
    /// Those that their commands or their `files` name, and the data files beside those.
    pub named: BTreeSet<PathBuf>,
    /// Those in which held-out cases were found.
    pub with_cases: BTreeSet<PathBuf>,
    /// Whether cases are held out, and may be in a file that is of neither kind.
    pub is_unfound: bool,
}

pub(super) fn suite_files(project: &Project, sets: &TaskSets) -> Result<SuiteFiles> {
    let held_out =
        sets.sets().filter(|(split, _)| *split != Split::Search).flat_map(|(_, set)| set.by_task());
    let mut signs = Signs::default();
    let mut files = BTreeSet::new();
    let mut is_declared = false;
    for cases in held_out.filter(|cases| cases[0].task.kind.lists_cases()) {
        cases.iter().for_each(|case| signs.add(case));
        let task = &cases[0].task;
        is_declared |= task.files_for(&[Use::Declared]).next().is_some();
        files.extend(task.files_for(&[Use::Scorer, Use::Declared]).cloned());
        let commands = task.inputs_for(&[Use::Scorer]).filter_map(|input| input.command());
        let words = commands
            .flat_map(|command| command.split(|c: char| c.is_whitespace() || "\"';|&<>()=@:".contains(c)));
        let named = words.filter_map(|word| project.baseline_dir.join(word).canonicalize().ok());
        files.extend(named.filter(|file| file.starts_with(&project.baseline_dir) && file.is_file()));
    }
    let mut with_cases = BTreeSet::new();
    if signs.names.is_empty() {
        return Ok(SuiteFiles { named: files, with_cases, is_unfound: false });
    }
    let kinds = [&signs.sure, &signs.ids, &signs.words, &signs.short_ids];
    let finder = AhoCorasick::new(kinds.into_iter().flatten())?;
    let holds_case = |content: Vec<u8>, is_data: bool| {
        let found: HashSet<usize> =
            finder.find_overlapping_iter(&content).map(|it| it.pattern().as_usize()).collect();
        let mut end = 0;
        let [sure, ids, words, short_ids] = kinds.map(|kind| {
            end += kind.len();
            found.iter().filter(|at| (end - kind.len()..end).contains(at)).count()
        });
        sure > 0
            || ids + if is_data { words } else { 0 } > 1
            || 2 * words > signs.words.len().max(2)
            || 2 * short_ids > signs.short_ids.len().max(4)
    };
    let is_searched = |path: &Path| {
        // These caches hold the text or the names of the tests.
        let is_cache = path.ends_with("__pycache__") || path.ends_with(".pytest_cache");
        path != project.runs_dir && (is_cache || !is_tool_folder(path))
    };
    let mut others = Vec::new();
    for root in BTreeSet::from([&project.dir, &project.baseline_dir]) {
        for entry in WalkDir::new(root).into_iter().filter_entry(|entry| is_searched(entry.path())).flatten()
        {
            let path = entry.path();
            if !entry.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE) {
                continue;
            }
            let inner = path.strip_prefix(root)?;
            let is_own = |part: &Path| {
                part.file_stem().and_then(|it| it.to_str()).is_some_and(|it| signs.names.contains(it))
            };
            // Inspect's logs of earlier evaluations are compressed, and hold every sample.
            let is_tools = has_ending(path, &["eval"]) || is_promptfoos(path);
            let is_fixture = inner.iter().any(|part| {
                part == "testdata"
                    || (TEST_FOLDERS.iter().any(|it| part == *it) && has_ending(path, &DATA_ENDINGS))
            });
            if is_tools
                || inner.ancestors().any(is_own)
                || std::fs::read(path)
                    .is_ok_and(|content| holds_case(content, has_ending(path, &DATA_ENDINGS)))
            {
                with_cases.insert(path.to_owned());
            } else if is_fixture {
                files.insert(path.to_owned());
            } else {
                others.push(path.to_owned());
            }
        }
    }
    let shared = others.iter().filter(|file| file.ends_with("conftest.py"));
    let readers = files.iter().chain(&with_cases).chain(shared);
    let is_reader =
        |file: &&PathBuf| is_script(file) || is_promptfoos(file) || has_ending(file, &["yaml", "yml", "go"]);
    let text: String =
        readers.filter(is_reader).filter_map(|file| std::fs::read_to_string(file).ok()).collect();
    let names: HashSet<&str> = text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).collect();
    let is_read = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        names.contains(&*name) || (name.contains(' ') && text.contains(&*name))
    };
    let own = [Split::Search, Split::Selection, Split::Test].map(|split| project.tasks_file(split));
    others.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_ours = name.starts_with("metaharness.") || own.iter().flatten().any(|it| it == file);
        has_ending(file, &DATA_ENDINGS) && !is_ours && !name.starts_with("requirements")
    });
    files.extend(others.extract_if(.., |file| is_read(file)));
    // Cases that a script makes up itself are withheld with it.
    let has_data = is_declared || files.iter().any(|file| has_ending(file, &DATA_ENDINGS));
    let may_be_elsewhere = files.is_empty() || others.iter().any(|file| !has_ending(file, &["txt"]));
    Ok(SuiteFiles {
        is_unfound: with_cases.is_empty() && !has_data && may_be_elsewhere,
        named: files,
        with_cases,
    })
}

fn is_promptfoos(file: &Path) -> bool {
    file.file_stem() == Some("promptfooconfig".as_ref())
}
