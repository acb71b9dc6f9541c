//! The leakage gate: finds forbidden tokens in what a candidate adds.

use aho_corasick::AhoCorasick;
use anyhow::Result;

use super::{Objects, RelPath, TreeId};

/// A token and where it was added.
#[derive(Debug)]
pub struct Leak {
    pub token: String,
    pub path: RelPath,
    /// The line's number, or `None` if the token is in the name of a new file.
    pub line: Option<u32>,
}

/// Tokens that a candidate must not add, in upper or lower case.
pub struct LeakageGate {
    tokens: Vec<String>,
    finder: AhoCorasick,
}

impl LeakageGate {
    /// A gate for these tokens.
    pub fn new(tokens: Vec<String>) -> Result<Self> {
        Ok(Self { finder: AhoCorasick::new(tokens.iter().map(|token| token.to_lowercase()))?, tokens })
    }

    /// The first place of each token in the lines and file names that `new` adds.
    pub fn find(&self, objects: &Objects, old: TreeId, new: TreeId) -> Result<Vec<Leak>> {
        let mut leaks: Vec<Leak> = Vec::new();
        let mut search = |path: &RelPath, line: Option<u32>, text: &[u8]| {
            for found in self.finder.find_overlapping_iter(&String::from_utf8_lossy(text).to_lowercase()) {
                let token = &self.tokens[found.pattern()];
                if leaks.iter().all(|leak| leak.token != *token) {
                    leaks.push(Leak { token: token.clone(), path: path.clone(), line });
                }
            }
        };
        for change in objects.changes(Some(old), new)?.iter().filter(|change| change.old.is_none()) {
            search(&change.path, None, change.path.bytes());
        }
        objects.added_lines(old, new, |path, line, text| search(&path, Some(line), text))?;
        Ok(leaks)
    }
}
