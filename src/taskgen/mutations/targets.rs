//! Finds the functions to break, and decides in which order their mutations are tried.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use regex::Regex;

use crate::input::fixed_regex;
use crate::stats::derive_seed;
use crate::syntax::{Language, Mutation, MutationKind, functions};
use crate::taskgen::head::Head;
use crate::taskgen::prover::Prover;
use crate::taskgen::reason::Reason;
use crate::testrun::Ecosystem;

/// One function in this many is set aside for faults across files.
const ONE_IN: usize = 4;

/// Code that is not the product itself.
static NOT_PRODUCT: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?x)(^|/)(\.[^/]+|examples?|docs?|benche?s|benchmarks?|fuzz|vendor|_vendor|third_party|node_modules|fixtures?)/
        | ^(scripts?|dist|build|playground|website|demos?|_*perf(ormance)?([-_][^/]*)?)/
        | (^|/)(setup\.py|noxfile\.py|build\.rs|[^/]*\.config\.[^/]*)$",
    )
});

/// One mutation, and where it is.
#[derive(Clone)]
pub(super) struct Fault {
    pub path: String,
    pub source: Arc<str>,
    pub function: String,
    pub short_name: String,
    pub mutation: Mutation,
    /// Stands for it in a task's id. It stays the same when other functions change.
    pub key: String,
}

/// A function, or a few functions of different files that are always broken together.
struct Target {
    /// For each function, the faults that are left to try.
    faults: Vec<VecDeque<Fault>>,
    /// The higher this is, the later its next turn comes.
    delay: usize,
    /// Whether a test has noticed a fault in it.
    is_tested: bool,
    /// What it shares with other functions that are about as likely to be tested.
    traits: Vec<String>,
}

/// What is left to try.
pub(super) struct Targets {
    targets: Vec<Target>,
    /// For each trait, how many functions with it were tried, and in how many the first fault went unnoticed.
    first_tries: HashMap<String, [usize; 2]>,
}

fn is_of(ecosystem: &Ecosystem, language: Language) -> bool {
    match ecosystem {
        Ecosystem::Python => language == Language::Python,
        Ecosystem::Rust => language == Language::Rust,
        Ecosystem::Go { .. } => language == Language::Go,
        Ecosystem::Node => matches!(language, Language::JavaScript | Language::TypeScript | Language::Tsx),
        Ecosystem::Other => true,
    }
}

impl Targets {
    /// The functions of the newest commit, in the files that `is_wanted` picks.
    pub fn find(prover: &Prover, head: &Head, is_wanted: impl Fn(&Path) -> bool, seed: u64) -> Result<Self> {
        let files = prover.listing(head.check.trees[0])?;
        let mut all = Vec::new();
        let mut words_in_tests = HashSet::new();
        for name in &files.paths {
            let path = Path::new(name);
            if prover.recipe.layout.test_root_of(path).is_some() && Language::of(path).is_some() {
                let text = (files.read)(name).unwrap_or_default();
                words_in_tests
                    .extend(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
            }
            let is_source = prover.recipe.layout.test_root_of(path).is_none()
                && !(prover.is_harness(path) || NOT_PRODUCT.is_match(name));
            if let Some(language) = Language::of(path).filter(|language| is_of(head.ecosystem(), *language))
                && is_source
                && is_wanted(path)
                && let Some(source) = (files.read)(name)
            {
                all.extend(faults_in(name, source.into(), language, prover.recipe.max_lines, seed));
            }
        }
        let target = |faults: Vec<VecDeque<Fault>>| {
            let traits = faults.iter().flat_map(|own| traits_of(&own[0], &words_in_tests)).collect();
            Target { faults, delay: 0, is_tested: false, traits }
        };
        let mut targets: Vec<Target> = bundle(all).into_iter().map(target).collect();
        targets.sort_by_cached_key(|target| {
            derive_seed(seed, &group_of(target.faults.iter().map(|own| &own[0])), 0)
        });
        Ok(Self { targets, first_tries: HashMap::new() })
    }

    pub fn function_count(&self) -> usize {
        self.targets.iter().map(|target| target.faults.len()).sum()
    }

    /// The next faults of up to `count` targets, each with its target's number.
    pub fn next(&mut self, count: usize) -> Vec<(usize, Vec<Fault>)> {
        let is_left = |at: &usize| self.targets[*at].faults.iter().all(|faults| !faults.is_empty());
        let mut order: Vec<usize> = (0..self.targets.len()).filter(is_left).collect();
        order.sort_by_cached_key(|&at| {
            let target = &self.targets[at];
            // Where most first tries go unnoticed, a further fault in a tested function is the cheaper task.
            let counts = target.traits.iter().filter_map(|name| self.first_tries.get(name));
            let risk = counts.map(|[tried, unnoticed]| 10 * unnoticed / (tried + 2)).max().unwrap_or(0);
            target.delay + if target.is_tested { 0 } else { risk }
        });
        order.truncate(count);
        let take =
            |at: usize| (at, self.targets[at].faults.iter_mut().filter_map(VecDeque::pop_front).collect());
        order.into_iter().map(take).collect()
    }

    /// Takes note of what became of a target's faults.
    pub fn learn(&mut self, at: usize, faults: &[Fault], dropped: Option<Reason>) {
        let is_unnoticed = dropped == Some(Reason::Unnoticed);
        let target = &mut self.targets[at];
        for name in target.traits.iter().filter(|_| target.delay == 0 && faults.len() == 1) {
            let [tried, unnoticed] = self.first_tries.entry(name.clone()).or_default();
            *tried += 1;
            *unnoticed += usize::from(is_unnoticed);
        }
        target.is_tested |= dropped.is_none();
        target.delay += match dropped {
            None => 2,
            // No test even calls a function whose body is not missed.
            Some(Reason::Unnoticed)
                if faults.iter().all(|fault| fault.mutation.kind == MutationKind::Body) =>
            {
                40
            }
            Some(Reason::Unnoticed) if !target.is_tested => 7,
            Some(Reason::Timeout) => 10,
            Some(_) => 3,
        };
    }
}

/// A function's file, and how it is named. In a library, public functions that no test names are seldom tested.
fn traits_of(fault: &Fault, words_in_tests: &HashSet<String>) -> [String; 2] {
    let name = &fault.short_name;
    let is_method = *name != fault.function;
    let spelling = [name.starts_with(char::is_uppercase), name.starts_with('_')];
    [fault.path.clone(), format!("{:?}", (words_in_tests.contains(name), is_method, spelling))]
}

/// The `group` of the tasks that have faults in these functions.
pub(super) fn group_of<'a>(faults: impl Iterator<Item = &'a Fault>) -> String {
    faults.map(|fault| format!("{}::{}", fault.path, fault.function)).collect::<Vec<_>>().join(" + ")
}

/// The faults of each function of a file. The kinds take turns, so that a common one does not crowd out the others.
fn faults_in(
    path: &str,
    source: Arc<str>,
    language: Language,
    max_lines: usize,
    seed: u64,
) -> Vec<VecDeque<Fault>> {
    let mut all = Vec::new();
    for function in functions(language, &source) {
        let mut by_kind = BTreeMap::<MutationKind, Vec<Fault>>::new();
        for (number, mutation) in function.mutations.into_iter().enumerate() {
            let original = &source[mutation.range.clone()];
            if original.lines().count() + mutation.replacement.lines().count() <= max_lines {
                let key = format!("{path} {} {number} {original} {}", function.name, mutation.replacement);
                by_kind.entry(mutation.kind).or_default().push(Fault {
                    path: path.to_owned(),
                    source: source.clone(),
                    function: function.name.clone(),
                    short_name: function.short_name.clone(),
                    mutation,
                    key,
                });
            }
        }
        let mut ranked = Vec::new();
        for (kind, mut faults) in by_kind {
            faults.sort_by_cached_key(|fault| derive_seed(seed, &fault.key, 0));
            let turn = derive_seed(seed, &format!("{path} {}", function.name), kind as u64);
            ranked.extend(faults.into_iter().enumerate().map(|(round, fault)| ((round, turn), fault)));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        all.extend(
            Some(VecDeque::from_iter(ranked.into_iter().map(|(_, fault)| fault)))
                .filter(|own| !own.is_empty()),
        );
    }
    all
}

/// Joins some functions into pairs across files. The seed has no say, so that a function keeps its group when more
/// tasks are appended.
fn bundle(mut functions: Vec<VecDeque<Fault>>) -> Vec<Vec<VecDeque<Fault>>> {
    functions.sort_by_cached_key(|faults| derive_seed(0, &group_of(faults.iter().take(1)), 1));
    let mut bundles = Vec::new();
    let mut pairs = functions.len() / ONE_IN / 2 + usize::from((6..2 * ONE_IN).contains(&functions.len()));
    while let Some(first) = functions.pop() {
        let partner =
            (pairs > 0).then(|| functions.iter().rposition(|other| other[0].path != first[0].path)).flatten();
        pairs -= usize::from(partner.is_some());
        bundles.push([first].into_iter().chain(partner.map(|at| functions.remove(at))).collect());
    }
    bundles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn benchmarks_and_sites_are_not_the_product() {
        for path in
            ["perf-testing/a.mjs", "__performance_tests__/a.js", "website/a.js", "crates/a/benches/b.rs"]
        {
            assert!(NOT_PRODUCT.is_match(path), "{path}");
        }
        for path in ["src/perf/a.go", "perfect/a.py", "src/build/a.ts"] {
            assert!(!NOT_PRODUCT.is_match(path), "{path}");
        }
    }
}
