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

/// A file of these kinds that the suite's script names is taken for its cases.
const DATA_ENDINGS: [&str; 7] = ["json", "jsonl", "csv", "tsv", "parquet", "yaml", "yml"];

/// What shows that a file holds a held-out case.
#[derive(Default)]
struct Signs {
    /// The names of tests, and pieces of inputs. One of these is enough.
    sure: BTreeSet<String>,
    /// Other ids, which may be ordinary words. It takes two.
    ids: BTreeSet<String>,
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
        self.ids.extend(words.filter(|word| word.len() >= SHORTEST_ID).map(str::to_owned));
        if id.len() < SHORTEST_ID && id.len() > 1 && id.parse::<f64>().is_err() {
            self.short_ids.insert(id.clone());
        }
        self.add_input(&case.data.input);
    }

    fn add_input(&mut self, input: &Value) {
        match input {
            Value::String(text) => {
                // A file may escape or wrap the text, so its longest plain stretch is taken.
                let is_plain = |c: char| c.is_ascii() && !c.is_ascii_control() && !"\"'\\".contains(c);
                let longest = text.split(|c| !is_plain(c)).map(str::trim).max_by_key(|part| part.len());
                let piece = longest.filter(|part| part.len() >= SHORTEST_INPUT);
                self.sure
                    .extend(piece.map(|part| part[part.len().saturating_sub(LONGEST_INPUT)..].to_owned()));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_input(item)),
            Value::Object(fields) => fields.values().for_each(|item| self.add_input(item)),
            _ => {}
        }
    }
}

/// The files of the project and the baseline that belong to suites with held-out cases.
pub(super) struct SuiteFiles {
    /// Those that their commands or their `files` name.
    pub named: BTreeSet<PathBuf>,
    /// Those in which held-out cases were found.
    pub with_cases: BTreeSet<PathBuf>,
}

pub(super) fn suite_files(project: &Project, sets: &TaskSets) -> Result<SuiteFiles> {
    let held_out =
        sets.sets().filter(|(split, _)| *split != Split::Search).flat_map(|(_, set)| set.by_task());
    let mut signs = Signs::default();
    let mut files = BTreeSet::new();
    for cases in held_out.filter(|cases| cases[0].task.kind.lists_cases()) {
        cases.iter().for_each(|case| signs.add(case));
        let task = &cases[0].task;
        files.extend(task.files_for(&[Use::Scorer, Use::Declared]).cloned());
        let commands = task.inputs_for(&[Use::Scorer]).filter_map(|input| input.command());
        let words = commands
            .flat_map(|command| command.split(|c: char| c.is_whitespace() || "\"';|&<>()=@:".contains(c)));
        let named = words.filter_map(|word| project.baseline_dir.join(word).canonicalize().ok());
        files.extend(named.filter(|file| file.starts_with(&project.baseline_dir) && file.is_file()));
    }
    let mut with_cases = BTreeSet::new();
    if signs.names.is_empty() {
        return Ok(SuiteFiles { named: files, with_cases });
    }
    let finder = AhoCorasick::new(signs.sure.iter().chain(&signs.ids).chain(&signs.short_ids))?;
    let holds_case = |content: Vec<u8>| {
        let found: HashSet<usize> =
            finder.find_overlapping_iter(&content).map(|it| it.pattern().as_usize()).collect();
        let before = |end: usize| found.iter().filter(|&&at| at < end).count();
        let longer = before(signs.sure.len() + signs.ids.len());
        before(signs.sure.len()) > 0
            || longer > 1
            || 2 * (found.len() - longer) > signs.short_ids.len().max(4)
    };
    let scripts: String = files
        .iter()
        .filter(|file| is_script(file))
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .collect();
    let is_searched = |path: &Path| {
        // These caches hold the text or the names of the tests.
        let is_cache = path.ends_with("__pycache__") || path.ends_with(".pytest_cache");
        path != project.runs_dir && (is_cache || !is_tool_folder(path))
    };
    for root in BTreeSet::from([&project.dir, &project.baseline_dir]) {
        for entry in WalkDir::new(root).into_iter().filter_entry(|entry| is_searched(entry.path())).flatten()
        {
            let path = entry.path();
            let is_file = entry.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
            let is_own = |part: &Path| {
                part.file_stem().and_then(|it| it.to_str()).is_some_and(|it| signs.names.contains(it))
            };
            let is_named = path.strip_prefix(root).is_ok_and(|inner| inner.ancestors().any(is_own));
            let is_read =
                has_ending(path, &DATA_ENDINGS) && scripts.contains(&*entry.file_name().to_string_lossy());
            // Inspect's logs of earlier evaluations are compressed, and hold every sample.
            if is_file
                && (is_named || has_ending(path, &["eval"]) || std::fs::read(path).is_ok_and(holds_case))
            {
                with_cases.insert(path.to_owned());
            } else if is_file && is_read {
                files.insert(path.to_owned());
            }
        }
    }
    Ok(SuiteFiles { named: files, with_cases })
}
