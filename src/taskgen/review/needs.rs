//! Finds the names and strings that the hidden tests need, and that a solver could learn only from the solution.
//!
//! Words and quotes that both sides add are the suspects. Only if there are any are the files parsed.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use indexmap::IndexSet;
use regex::Regex;

use super::edits::{Edit, Edits};
use super::flag::{Flag, FlagKind};
use super::start_files::StartFiles;
use super::wording::{is_compound, mentions, words};
use crate::input::fixed_regex;
use crate::syntax::Vocabulary;

/// A part of a string that is shorter than this could be in both by chance.
const SHORTEST_PART: usize = 8;

static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#));
/// What a string has in place of other text: placeholders, escapes and the wildcards of a pattern.
static GAP: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"\$?\{[^{}]*\}|%(\(\w+\))?[-+#.0-9]*[a-zA-Z]|\\[a-zA-Z][+*]?|\.[*+]|\\"));
static LOOKS_FOR_PART: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"(?i)match|contains|regex|throw|assertIn|assert .* in |includes|starts_?with")
});
static IMPORT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"\b(import|from|require|use)\b"));

/// An edit, parsed when that is first needed.
type Parsed<'a, F> = (&'a Edit, LazyCell<Option<Vocabulary<'a>>, F>);

fn parsed<'a>(edits: &'a [Edit]) -> Vec<Parsed<'a, impl FnOnce() -> Option<Vocabulary<'a>>>> {
    edits.iter().map(|edit| (edit, LazyCell::new(|| edit.vocabulary()))).collect()
}

/// The first edit that adds `text` and whose vocabulary `agrees`. One that cannot be parsed gets the benefit of
/// `is_distinctive`.
fn holder<'a, F: FnOnce() -> Option<Vocabulary<'a>>>(
    edits: &[Parsed<'a, F>],
    text: &str,
    is_distinctive: bool,
    agrees: impl Fn(&Vocabulary) -> bool,
) -> Option<&'a Edit> {
    let mut adding = edits.iter().filter(|(edit, _)| edit.added_lines().any(|line| mentions(line, text)));
    adding.find(|(_, found)| Option::as_ref(found).map_or(is_distinctive, &agrees)).map(|(edit, _)| *edit)
}

/// `start` gives the files that the solver can read.
pub(super) fn missing<'s>(
    edits: &Edits,
    prompt: &str,
    start: impl FnOnce() -> Result<&'s StartFiles>,
) -> Result<Vec<Flag>> {
    if edits.tests.is_empty() {
        return Ok(Vec::new());
    }
    let said = prompt.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    // Go and JavaScript spell one name in several cases, and the prompt may begin a sentence with it.
    let is_given = |text: &str| mentions(&said, &text.to_lowercase());
    let mut names = shared_words(edits);
    let modules = new_modules(edits);
    names.extend(modules.iter().map(|(name, _)| *name));
    // An option's name follows from its flag, as `dry_run` does from `--dry-run`.
    names.retain(|name| !is_given(name) && !is_given(&name.replace('_', "-")));
    let mut strings = shared_strings(edits);
    strings.retain(|text| !is_given(text));
    if names.is_empty() && strings.is_empty() {
        return Ok(Vec::new());
    }

    let start = start()?;
    let tests = parsed(&edits.tests);
    let solution = parsed(&edits.solution);
    let evidence = |text: String, test: &Edit, source: &Edit| {
        format!("{text} in {}, from {}", test.path.display(), source.path.display())
    };
    let of_name = |name: &str| {
        let is_distinctive = is_compound(name);
        let module = modules.iter().find(|(module, _)| *module == name).map(|(_, edit)| *edit);
        let source =
            module.or_else(|| holder(&solution, name, is_distinctive, |it| it.offered.contains(name)))?;
        let test = holder(&tests, name, true, |it| module.is_some() || it.needed.contains(name))?;
        Some(evidence(format!("`{name}`"), test, source))
    };
    let of_string = |text: &str| {
        let has_it = |found: &Vocabulary| found.strings.iter().any(|string| string.contains(text));
        let source = holder(&solution, text, true, has_it)?;
        Some(evidence(format!("{text:?}"), holder(&tests, text, true, has_it)?, source))
    };
    let names = names.into_iter().filter(|name| !start.has_name(name)).filter_map(of_name);
    let strings = strings.into_iter().filter(|text| !start.has_text(text)).filter_map(of_string);
    let flags = [Flag::of(FlagKind::MissingName, names), Flag::of(FlagKind::MissingString, strings)];
    Ok(flags.into_iter().flatten().collect())
}

fn lines(edits: &[Edit]) -> impl Iterator<Item = &str> {
    edits.iter().flat_map(Edit::added_lines)
}

fn shared_words(edits: &Edits) -> IndexSet<&str> {
    let of_solution: HashSet<&str> = lines(&edits.solution).flat_map(words).collect();
    let is_name = |word: &&str| word.len() > 1 && !word.starts_with(|c: char| c.is_ascii_digit());
    lines(&edits.tests).flat_map(words).filter(is_name).filter(|word| of_solution.contains(word)).collect()
}

/// The files that the solution adds and the tests import, by the name that they do it with.
fn new_modules(edits: &Edits) -> Vec<(&str, &Edit)> {
    let imports: Vec<&str> = lines(&edits.tests).filter(|line| IMPORT.is_match(line)).collect();
    let new = edits.solution.iter().filter(|edit| edit.is_new_file);
    let named = new.filter_map(|edit| {
        let is_folders =
            ["__init__.py", "mod.rs", "index.js", "index.ts"].iter().any(|it| edit.path.ends_with(it));
        let module = if is_folders { edit.path.parent()? } else { &edit.path };
        Some((module.file_stem()?.to_str()?, edit))
    });
    named.filter(|(name, _)| imports.iter().any(|line| mentions(line, name))).collect()
}

/// The fixed parts of the strings on a line.
fn string_parts(line: &str) -> impl Iterator<Item = &str> {
    let parts = QUOTED.find_iter(line).flat_map(|quoted| GAP.split(quoted.as_str()));
    let parts = parts.map(|part| part.trim_matches(|c: char| !c.is_alphanumeric()));
    parts.filter(|part| part.chars().filter(|c| c.is_alphabetic()).count() >= 3)
}

/// The texts that are in a string of each side: all of both, or all of one and enough of the other.
fn shared_strings(edits: &Edits) -> IndexSet<&str> {
    let of_solution: IndexSet<&str> = lines(&edits.solution).flat_map(string_parts).collect();
    let is_phrase = |part: &str| part.len() >= SHORTEST_PART && part.contains(' ');
    let mut shared = IndexSet::new();
    // Why a test is skipped is nothing that it checks.
    for line in lines(&edits.tests).filter(|line| !line.contains("reason=\"") || line.contains("assert")) {
        for part in string_parts(line) {
            let is_sought = is_phrase(part) || LOOKS_FOR_PART.is_match(line);
            for &own in &of_solution {
                if part == own || (is_sought && own.len() > part.len() && mentions(own, part)) {
                    shared.insert(part);
                } else if is_phrase(own) && part.len() > own.len() && mentions(part, own) {
                    shared.insert(own);
                }
            }
        }
    }
    shared
}
