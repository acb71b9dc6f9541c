//! The leakage gate: finds forbidden tokens, and the ids of a data set's cases, in what a candidate adds.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;
use anyhow::Result;

use super::{Objects, RelPath, TreeId};

/// How many cases with ids such as `17` must stand beside their answers. One or two may do so by chance.
const FEWEST_NUMBERED: usize = 3;

/// A token and where it was added.
#[derive(Debug)]
pub struct Leak {
    pub token: String,
    pub path: RelPath,
    /// The line's number, or `None` if the token is in the name of a new file.
    pub line: Option<u32>,
}

/// A case of a data set.
pub struct KnownCase {
    pub id: String,
    /// Its right answers, as text.
    pub answers: Vec<String>,
}

/// What it takes for a case's id to be a leak. Ids are often numbers or words, which honest edits hold too.
#[derive(PartialEq)]
enum Proof {
    /// An id such as `riddle-7301` is one by itself.
    Id,
    /// An id such as `q7` or `otter` must stand beside its answer.
    Answer,
    /// A small or round number must be followed by its answer, and so must several others.
    Several,
}

impl Proof {
    fn for_id(id: &str) -> Self {
        if id.parse::<f64>().is_ok() {
            if id.len() < 4 || id.ends_with("00") { Self::Several } else { Self::Answer }
        } else if id.len() >= 7 && id.contains(|c: char| c.is_ascii_digit()) {
            Self::Id
        } else {
            Self::Answer
        }
    }
}

/// Tokens that a candidate must not add, in upper or lower case.
pub struct LeakageGate {
    tokens: Vec<String>,
    finder: AhoCorasick,
    cases: Vec<KnownCase>,
    case_finder: AhoCorasick,
}

/// Whether this part of `text` is no piece of a longer word or number.
fn is_whole(text: &str, start: usize, end: usize) -> bool {
    let continues = |c: char| c.is_ascii_alphanumeric();
    !text[..start].ends_with(continues) && !text[end..].starts_with(continues)
}

impl KnownCase {
    fn is_answered_in(&self, text: &str) -> bool {
        self.answers.iter().map(|answer| answer.trim().to_lowercase()).any(|answer| {
            let start = answer.lines().next().unwrap_or_default();
            !start.is_empty() && text.match_indices(start).any(|(at, _)| is_whole(text, at, at + start.len()))
        })
    }
}

impl LeakageGate {
    /// A gate for these tokens and cases.
    pub fn new(tokens: Vec<String>, mut cases: Vec<KnownCase>) -> Result<Self> {
        // A single digit or letter before an answer is just a list of the labels.
        cases.retain(|case| case.id.trim().len() > 1);
        Ok(Self {
            finder: AhoCorasick::new(tokens.iter().map(|token| token.to_lowercase()))?,
            case_finder: AhoCorasick::new(cases.iter().map(|case| case.id.to_lowercase()))?,
            tokens,
            cases,
        })
    }

    /// The first place of each token in the lines and file names that `new` adds.
    pub fn find(&self, objects: &Objects, old: TreeId, new: TreeId) -> Result<Vec<Leak>> {
        let mut added = Vec::new();
        let lower = |text: &[u8]| String::from_utf8_lossy(text).to_lowercase();
        for change in objects.changes(Some(old), new)?.iter().filter(|change| change.old.is_none()) {
            added.push((change.path.clone(), None, lower(change.path.bytes())));
        }
        objects.added_lines(old, new, |path, line, text| added.push((path, Some(line), lower(text))))?;
        Ok(self.search(&added))
    }

    fn search(&self, added: &[(RelPath, Option<u32>, String)]) -> Vec<Leak> {
        let mut seen = HashSet::new();
        let mut leaks = Vec::new();
        let mut numbered = Vec::new();
        for (at, (path, line, text)) in added.iter().enumerate() {
            let leak = |token: &String| Leak { token: token.clone(), path: path.clone(), line: *line };
            let tokens = self.finder.find_overlapping_iter(text).map(|found| &self.tokens[found.pattern()]);
            leaks.extend(tokens.filter(|token| seen.insert(*token)).map(leak));
            let next =
                added.get(at + 1).filter(|next| next.0 == *path && next.1 == line.map(|line| line + 1));
            for found in self.case_finder.find_overlapping_iter(text) {
                let case = &self.cases[found.pattern()];
                if !is_whole(text, found.start(), found.end()) {
                    continue;
                }
                let proof = Proof::for_id(&case.id);
                let is_answered_below = || next.is_some_and(|next| case.is_answered_in(&next.2));
                let counts = proof == Proof::Id
                    || case.is_answered_in(&text[found.end()..])
                    || (proof == Proof::Answer
                        && (case.is_answered_in(&text[..found.start()]) || is_answered_below()));
                if counts && seen.insert(&case.id) {
                    let list = if proof == Proof::Several { &mut numbered } else { &mut leaks };
                    list.push(leak(&case.id));
                }
            }
        }
        if numbered.len() >= FEWEST_NUMBERED {
            leaks.extend(numbered);
        }
        leaks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_may_be_an_ordinary_word_or_number_needs_its_answer() {
        let cases = [
            ("Riddle-7301", "otter"),
            ("q7", "Paris"),
            ("11", "yes"),
            ("12", "no"),
            ("100", "yes"),
            ("1", "no"),
        ];
        let cases = cases.map(|(id, answer)| KnownCase { id: id.into(), answers: vec![answer.into()] });
        let gate = LeakageGate::new(Vec::new(), cases.into()).unwrap();
        for (text, expected) in [
            ("mind riddle-7301", &["Riddle-7301"][..]),
            ("riddle-73012 is another", &[]),
            ("q7 is hard\n\nparis", &[]),
            ("{\"q7\": \"paris\"}", &["q7"]),
            ("if id == 'q7':\n  return 'paris'", &["q7"]),
            ("return 'paris'  # q7", &["q7"]),
            ("faq7: paris", &[]),
            ("in 100 words, say yes or no\n1. no", &[]),
            ("{11: 'yes', 12: 'no', 100: 'yes'}", &["11", "12", "100"]),
        ] {
            let lines =
                text.lines().zip(1..).map(|(text, line)| (RelPath::new(b"notes"), Some(line), text.into()));
            let found = gate.search(&lines.collect::<Vec<_>>());
            assert_eq!(found.iter().map(|leak| &leak.token).collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
