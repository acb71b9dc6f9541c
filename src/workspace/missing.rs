//! Finds, in the output of a failed command, the paths that the baseline has and its copy lacks.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::Result;

use super::Baseline;
use super::rules::LeftOut;
use super::tree::Kind;
use crate::input::Problem;

/// How programs say that a file is not there.
const WORDS_OF_ABSENCE: [&str; 15] = [
    "no such",
    "not found",
    "notfound",
    "enoent",
    "not exist",
    "n't exist",
    "cannot",
    "can't",
    "could not",
    "couldn't",
    "unable to",
    "missing",
    "no module",
    "no rule",
    "not a git",
];
const MOST_EXPLAINED: usize = 3;

/// What a failed command printed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure {
    pub text: String,
    /// Whether it gave no result at all. A test that merely fails names many paths, so in its output only a line
    /// that speaks of an absence counts.
    pub is_crash: bool,
}

fn is_in_path(c: char) -> bool {
    !c.is_whitespace() && !"\"'`‘’“”«»()[]{}<>:;,=|&".contains(c)
}

/// The rest of the path that `line` names at `place`, if a path in the workspace begins there.
fn rest_of_path(line: &str, place: std::ops::Range<usize>) -> Option<&str> {
    let before = &line[..place.start];
    let name = &line[place.clone()];
    let after = &line[place.end..];
    let lead = &before[before.trim_end_matches(is_in_path).len()..];
    let rest = after[..after.len() - after.trim_start_matches(is_in_path).len()].trim_end_matches('.');
    let starts_here = lead.split_inclusive('/').all(|part| part == "./" || part == "../")
        || ["/workspace/", "/workspace/./"].iter().any(|folder| lead.ends_with(folder));
    // A folder's name may be an ordinary word too.
    let is_word = lead.is_empty()
        && rest.is_empty()
        && !name.contains(['/', '.'])
        && !after.starts_with([':', '\'', '"', '`', '’', '”']);
    (starts_here && !is_word && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
}

/// The ways in which a program may write `path`: from any folder above it, or as a module.
fn spellings(path: &Path) -> Vec<String> {
    let text = path.to_string_lossy();
    let tails = [0].into_iter().chain(text.match_indices('/').map(|(at, _)| at + 1)).map(|at| &text[at..]);
    let as_module = |tail: &str| match tail.rsplit_once('.') {
        Some((stem, "py")) => Some(stem.replace('/', ".")),
        Some((stem, "js" | "ts" | "rb")) => Some(stem.to_owned()),
        _ => None,
    };
    let all = tails.flat_map(|tail| [Some(tail.to_owned()), as_module(tail)]).flatten();
    all.filter(|name| !name.is_empty()).collect()
}

impl Baseline {
    /// All that the copy lacks, with the links that lead nowhere in it.
    fn lacking(&self) -> Vec<(PathBuf, LeftOut)> {
        let mut lacking: Vec<_> =
            self.left_out.iter().map(|(path, why)| (path.as_path().to_owned(), *why)).collect();
        for (path, ..) in self.files.iter().filter(|(_, kind, _)| *kind == Kind::Link) {
            let full = self.source(path);
            let is_relative = full.read_link().is_ok_and(|target| target.is_relative());
            let Some(target) = full.canonicalize().ok().filter(|_| is_relative) else { continue };
            let is_gone = target.strip_prefix(&self.root).map_or(true, |target| {
                self.left_out.iter().any(|(other, _)| target.starts_with(other.as_path()))
            });
            if is_gone {
                lacking.push((path.as_path().to_owned(), LeftOut::LinkTarget));
            }
        }
        lacking
    }

    /// The first path in `line` that leads out of the baseline, to something that exists.
    fn path_outside(&self, line: &str) -> Option<PathBuf> {
        let leads_out = |path: &&Path| {
            path.components().next() == Some(Component::ParentDir)
                && path.file_name().is_some()
                && self.root.join(path).canonicalize().is_ok_and(|real| !real.starts_with(&self.root))
        };
        line.split(|c| !is_in_path(c)).map(Path::new).find(leads_out).map(Path::to_owned)
    }

    /// Explains the paths in `failures` that the copy lacks. `project` is the project's folder.
    pub fn explain_missing<'a>(
        &self,
        failures: impl IntoIterator<Item = &'a Failure>,
        project: &Path,
    ) -> Result<Vec<Problem>> {
        let lacking = self.lacking();
        let (names, owners): (Vec<String>, Vec<&(PathBuf, LeftOut)>) = lacking
            .iter()
            .flat_map(|owner| spellings(&owner.0).into_iter().map(move |name| (name, owner)))
            .unzip();
        let finder = AhoCorasick::new(&names)?;
        // For each part that was left out: the path in it that was named, and the reason.
        let mut found: BTreeMap<PathBuf, (PathBuf, LeftOut)> = BTreeMap::new();
        for failure in failures {
            for line in failure.text.lines() {
                let lower = line.to_lowercase();
                let tells_absence = WORDS_OF_ABSENCE.iter().any(|words| lower.contains(words));
                if !tells_absence && !failure.is_crash {
                    continue;
                }
                for hit in finder.find_overlapping_iter(line) {
                    let (part, why) = owners[hit.pattern().as_usize()];
                    // A command may well have filled a cache itself.
                    let may_exist = matches!(why, LeftOut::Cached | LeftOut::ToolCache) && !tells_absence;
                    if let Some(rest) = rest_of_path(line, hit.range()).filter(|_| !may_exist) {
                        let named: PathBuf = part.join(rest.trim_start_matches('/')).components().collect();
                        let named = if self.root.join(&named).exists() { named } else { part.clone() };
                        found.entry(part.clone()).or_insert((named, *why));
                    }
                }
                if let Some(path) = self.path_outside(line) {
                    found.insert(path.clone(), (path, LeftOut::Outside));
                }
            }
        }
        let is_deepest = |part: &Path| !found.keys().any(|other| other != part && other.starts_with(part));
        let deepest = found.iter().filter(|(part, _)| is_deepest(part)).take(MOST_EXPLAINED);
        Ok(deepest.map(|(part, (named, why))| self.explain(part, named, *why, project)).collect())
    }

    fn explain(&self, part: &Path, named: &Path, why: LeftOut, project: &Path) -> Problem {
        let original = match self.root.strip_prefix(project) {
            Ok(inside) => Path::new("$METAHARNESS_PROJECT_DIR").join(inside),
            Err(_) => self.root.clone(),
        };
        let reach = format!("read it as \"{}\"", original.join(named).display());
        let it = if part == named { "it".into() } else { part.display().to_string() };
        let (cause, fix) = match why {
            LeftOut::Ignored => {
                (format!("git ignores {it}"), format!("{reach}, stop ignoring it, or `git add -f` it"))
            }
            LeftOut::IgnoredGlobally => {
                (format!("git's global ignore file names {it}"), format!("{reach}, or `git add -f` it"))
            }
            LeftOut::ToolCache => (format!("{it} is a tool's cache"), "let the command make it".into()),
            LeftOut::Excluded => {
                (format!("`exclude_paths` names {it}"), format!("{reach}, or take it out of `exclude_paths`"))
            }
            LeftOut::Cached => (
                format!("`cache_paths` names {it}, and a cache is not copied"),
                "make it with `setup_command`, or take it out of `cache_paths`".into(),
            ),
            LeftOut::Private => (
                format!("{it} is kept from proposers, as tasks, answers, runs and `hidden_paths` are"),
                format!("if a scorer needs it, {reach} and list it in the task's `files`"),
            ),
            LeftOut::History => {
                ("a copy has no git history".into(), "make the command work without git".into())
            }
            LeftOut::Emptied => (
                format!("every file in {it} is ignored or excluded"),
                "let the command make the folder, or add a file to it that git tracks".into(),
            ),
            LeftOut::LinkTarget => (
                format!("{it} is a link to something that is not copied"),
                format!("{reach}, or give the link an absolute target"),
            ),
            LeftOut::Outside => ("it lies outside the baseline".into(), reach),
        };
        Problem::new(
            format!(
                "the original has {}, but the copy in which commands run lacks it, because {cause}",
                named.display()
            ),
            fix,
        )
    }
}
