//! Finds the secrets in the environment, so that nothing stored or printed holds one.

use std::borrow::Cow;
use std::io::{Read, Write};
use std::sync::{LazyLock, PoisonError, RwLock};

use aho_corasick::{AhoCorasick, MatchKind};

/// Shorter values are placeholders or switches, and replacing them would garble ordinary text.
const SHORTEST: usize = 8;
/// Well-known stand-ins for a password or key. They protect nothing, and are common words in source code.
const PLACEHOLDERS: [&str; 12] = [
    "postgres",
    "password",
    "changeme",
    "placeholder",
    "not-needed",
    "not-used",
    "lm-studio",
    "anything",
    "localhost",
    "minioadmin",
    "development",
    "disabled",
];
const SECRET_WORDS: [&str; 10] =
    ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "AUTH", "PAT"];
const PUBLIC_ENDINGS: [&str; 11] =
    ["PATH", "FILE", "DIR", "SOCK", "URL", "MODE", "TYPE", "NAME", "ENV", "METHOD", "USER"];

/// Values to remove, each with the mark that takes its place.
pub struct Secrets {
    values: Vec<String>,
    marks: Vec<String>,
    /// Variables that are secret although their names do not say so.
    declared: Vec<String>,
    finder: Option<AhoCorasick>,
}

static FOUND: LazyLock<RwLock<&'static Secrets>> = LazyLock::new(|| RwLock::new(find(Vec::new())));

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// The result is leaked, so that readers need to hold no lock. That happens once more for each declared variable.
fn find(declared: Vec<String>) -> &'static Secrets {
    Box::leak(Box::new(Secrets::among(variables(), declared)))
}

/// The secrets in this process's environment.
pub fn secrets() -> &'static Secrets {
    *FOUND.read().unwrap_or_else(PoisonError::into_inner)
}

/// Treats the variable `name` as a secret from now on, even if its name does not suggest one.
pub fn declare_secret(name: &str) {
    let mut found = FOUND.write().unwrap_or_else(PoisonError::into_inner);
    if !found.declared.iter().any(|other| other == name) {
        *found = find([found.declared.clone(), vec![name.to_owned()]].concat());
    }
}

/// The variable `name`, and any other that holds a copy of its secret.
pub fn variables_holding(name: &str) -> Vec<String> {
    let secret = std::env::var(name).unwrap_or_default();
    let copies =
        variables().filter(|(_, value)| secret.trim().len() >= SHORTEST && value.contains(secret.trim()));
    copies.map(|(other, _)| other).chain([name.to_owned()]).collect()
}

impl Secrets {
    /// Whether a variable's name says that it holds a secret.
    pub fn is_secret_name(name: &str) -> bool {
        let name = name.to_uppercase();
        let is_secret = |word: &str| {
            SECRET_WORDS.contains(&word.trim_end_matches('S'))
                || word.ends_with("PASSWORD")
                || word.ends_with("TOKEN")
        };
        name.split(['_', '-']).any(is_secret)
            && !PUBLIC_ENDINGS.iter().any(|end| name.ends_with(&format!("_{end}")))
    }

    fn among(variables: impl Iterator<Item = (String, String)>, declared: Vec<String>) -> Self {
        let mut values = Vec::new();
        let mut marks = Vec::new();
        for (name, value) in variables {
            let url_password =
                || value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0.split_once(':');
            let is_declared = declared.contains(&name);
            let secret =
                if is_declared || (Self::is_secret_name(&name) && !std::path::Path::new(&value).exists()) {
                    value.trim()
                } else {
                    url_password().map_or("", |(_, password)| password)
                };
            // A plain number is a limit such as MAX_TOKENS, and the same digits may well appear in a score.
            let is_placeholder = PLACEHOLDERS.contains(&secret.to_lowercase().replace('_', "-").as_str());
            if secret.len() < SHORTEST || is_placeholder || (!is_declared && secret.parse::<f64>().is_ok()) {
                continue;
            }
            let in_json = serde_json::Value::from(secret).to_string();
            for form in [secret, &in_json[1..in_json.len() - 1]] {
                values.push(form.to_owned());
                marks.push(format!("[redacted:{}]", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")));
            }
        }
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values);
        Self { finder: finder.ok().filter(|_| !values.is_empty()), values, marks, declared }
    }

    /// `bytes` with each secret replaced.
    pub fn redact<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.finder {
            Some(finder) if finder.is_match(bytes) => finder.replace_all_bytes(bytes, &self.marks).into(),
            _ => bytes.into(),
        }
    }

    /// `text` with each secret replaced.
    pub fn redact_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.finder {
            Some(finder) if finder.is_match(text) => finder.replace_all(text, &self.marks).into(),
            _ => text.into(),
        }
    }

    /// Copies a stream of any size, with each secret replaced.
    pub fn redact_stream(&self, mut from: impl Read, mut to: impl Write) -> std::io::Result<()> {
        if self.finder.is_none() {
            return std::io::copy(&mut from, &mut to).map(drop);
        }
        let mut pending = Vec::new();
        let longest = self.values.iter().map(String::len).max().unwrap_or(0);
        while from.by_ref().take(1 << 20).read_to_end(&mut pending)? > 0 {
            // The end is held back, since a secret may begin there and continue in the next chunk.
            let clean = self.redact(&pending).into_owned();
            let (ready, held) = clean.split_at(clean.len().saturating_sub(longest));
            to.write_all(ready)?;
            pending = held.to_vec();
        }
        to.write_all(&pending)
    }

    /// Narrows a head and a tail so that the cut between them leaves no part of a secret.
    pub(super) fn trim_cut<'a>(&self, head: &'a [u8], tail: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let parts =
            || self.values.iter().flat_map(|value| (1..value.len()).map(|at| value.as_bytes().split_at(at)));
        let start = parts().filter(|(start, _)| head.ends_with(start)).map(|(start, _)| start.len()).max();
        let end = parts().filter(|(_, end)| tail.starts_with(end)).map(|(_, end)| end.len()).max();
        (&head[..head.len() - start.unwrap_or(0)], &tail[end.unwrap_or(0)..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Secrets {
        let variables = [
            ("OPENAI_API_KEY", "sk-\"123456789"),
            ("DATABASE_URL", "postgres://me:hunter2hunter2@db/x"),
            ("MAX_TOKENS", "100000000"),
            ("GIT_AUTHOR_NAME", "somebody else"),
            ("RAY_AUTH_MODE", "password"),
            ("POSTGRES_PASSWORD", "password"),
        ];
        Secrets::among(variables.into_iter().map(|(name, value)| (name.into(), value.into())), Vec::new())
    }

    #[test]
    fn secrets_go_in_plain_and_json_form_and_other_values_stay() {
        assert_eq!(
            sample().redact_text(
                r#"sk-"123456789 "sk-\"123456789" hunter2hunter2 100000000 somebody else password"#
            ),
            r#"[redacted:OPENAI_API_KEY] "[redacted:OPENAI_API_KEY]" [redacted:DATABASE_URL] 100000000 somebody else password"#
        );
    }

    #[test]
    fn neither_a_cut_nor_a_buffer_boundary_leaves_part_of_a_secret() {
        assert_eq!(sample().trim_cut(b"a hunter2h", b"56789 z"), (&b"a "[..], &b" z"[..]));
        let text = format!("{}hunter2hunter2.", "x".repeat((1 << 20) - 5));
        let mut clean = Vec::new();
        sample().redact_stream(text.as_bytes(), &mut clean).unwrap();
        assert_eq!(clean, sample().redact(text.as_bytes()).as_ref());
    }
}
