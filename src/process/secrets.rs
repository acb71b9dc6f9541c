//! Finds the secrets in the environment, so that nothing stored or printed holds one.

use std::borrow::Cow;
use std::collections::BTreeSet;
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
/// What, before `KEY` or `TOKEN`, makes a name that of a tokenizer's or a table's setting.
const SETTING_WORDS: [&str; 36] = [
    "PAD",
    "PADDING",
    "EOS",
    "BOS",
    "EOT",
    "UNK",
    "SEP",
    "CLS",
    "MASK",
    "STOP",
    "START",
    "END",
    "SPECIAL",
    "SORT",
    "ORDER",
    "GROUP",
    "JOIN",
    "PRIMARY",
    "FOREIGN",
    "PARTITION",
    "INDEX",
    "CACHE",
    "METRIC",
    "SCORE",
    "LOSS",
    "LABEL",
    "TARGET",
    "TEXT",
    "INPUT",
    "OUTPUT",
    "PROMPT",
    "QUESTION",
    "ANSWER",
    "COLUMN",
    "FIELD",
    "SPLIT",
];
const MARK: &str = "[redacted:";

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

/// The variable of each mark in `bytes`.
pub fn marked_variables(bytes: &[u8]) -> Vec<String> {
    let variable = |at: usize| {
        let rest = &bytes[at + MARK.len()..];
        let end = rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
        (end > 0 && rest[end] == b']').then(|| String::from_utf8_lossy(&rest[..end]).into_owned())
    };
    memchr::memmem::find_iter(bytes, MARK).filter_map(variable).collect()
}

fn mark_of(variable: &str) -> String {
    format!("{MARK}{}]", variable.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// Whether a value looks made by a machine, as keys are, and not chosen by a person.
fn looks_generated(value: &str) -> bool {
    let longest_run = value.split(|c: char| !c.is_ascii_alphanumeric()).map(str::len).max().unwrap_or(0);
    longest_run >= 20 || (value.len() >= 16 && value.matches(|c: char| c.is_ascii_digit()).count() >= 4)
}

/// Whether a variable with a secret's name is plainly a setting, as `PAD_TOKEN=<pad>` and `SORT_KEY=created_at` are.
fn is_setting(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<&str> = name.split(['_', '-']).collect();
    let is_weak = |word: &str| ["KEY", "TOKEN"].contains(&word.trim_end_matches('S'));
    let says_secret = |word: &&str| {
        ["API", "ACCESS", "PRIVATE"].contains(word) || (Secrets::is_secret_name(word) && !is_weak(word))
    };
    let is_markup = [('<', '>'), ('[', ']')].iter().any(|&(a, z)| value.starts_with(a) && value.ends_with(z));
    let is_qualified = words.windows(2).any(|pair| SETTING_WORDS.contains(&pair[0]) && is_weak(pair[1]));
    !words.iter().any(says_secret)
        && !looks_generated(value)
        && (is_qualified || (is_markup && !value.contains('"')))
}

impl Secrets {
    /// Whether a variable that a config sets may hold a secret. A number of tokens, as in `MAX_TOKENS`, is none.
    pub fn may_be_secret(name: &str, value: &str) -> bool {
        let is_count = value.trim().parse::<u32>().is_ok();
        Self::is_secret_name(&if is_count { name.to_uppercase().replace("TOKENS", "") } else { name.into() })
    }

    /// Whether a variable's name says that it holds a secret.
    fn is_secret_name(name: &str) -> bool {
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
            let is_harmless = || std::path::Path::new(&value).exists() || is_setting(&name, value.trim());
            let secret = if is_declared || (Self::is_secret_name(&name) && !is_harmless()) {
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
                marks.push(mark_of(&name));
            }
        }
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values);
        Self { finder: finder.ok().filter(|_| !values.is_empty()), values, marks, declared }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The value behind the mark of `variable`.
    fn value_of(&self, variable: &str) -> Option<&str> {
        let mark = mark_of(variable);
        Some(&self.values[self.marks.iter().position(|other| *other == mark)?])
    }

    /// Whether `variable` holds a secret.
    pub fn has(&self, variable: &str) -> bool {
        self.value_of(variable).is_some()
    }

    fn is_model_key(&self, value: &str) -> bool {
        self.declared.iter().any(|key| self.value_of(key) == Some(value))
    }

    /// Whether [`Self::restore`] puts back the value of `variable`. A model's key never reaches a candidate.
    pub fn can_restore(&self, variable: &str) -> bool {
        self.value_of(variable).is_some_and(|value| !self.is_model_key(value))
    }

    /// Whether the value of `variable` cannot be a mere setting.
    pub fn is_surely_credential(&self, variable: &str) -> bool {
        self.value_of(variable).is_some_and(|value| self.is_model_key(value) || looks_generated(value))
    }

    /// The variables whose secrets `bytes` holds, as their marks name them.
    pub fn variables_in(&self, bytes: &[u8]) -> BTreeSet<String> {
        let found = self.finder.iter().flat_map(|finder| finder.find_iter(bytes));
        found.flat_map(|found| marked_variables(self.marks[found.pattern()].as_bytes())).collect()
    }

    /// `bytes` with the secrets in place of their marks.
    pub fn restore(&self, bytes: &[u8]) -> Vec<u8> {
        let mut restored = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for at in memchr::memmem::find_iter(bytes, MARK) {
            let mut marks = self.marks.iter().zip(&self.values);
            let found = marks.find(|(mark, _)| bytes[at..].starts_with(mark.as_bytes()));
            if let Some((mark, value)) = found.filter(|(_, value)| !self.is_model_key(value)) {
                restored.extend_from_slice(&bytes[done..at]);
                restored.extend_from_slice(value.as_bytes());
                done = at + mark.len();
            }
        }
        restored.extend_from_slice(&bytes[done..]);
        restored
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
    fn a_setting_is_told_from_a_secret_by_its_name_and_its_value_together() {
        for (name, value, is_secret) in [
            ("PAD_TOKEN", "<|padding|>", false),
            ("IMAGE_TOKEN", "<image_soft>", false),
            ("SORT_KEY", "created_at", false),
            ("MY_METRIC_KEY", "eval/top5_accuracy", false),
            ("COSMOS_PRIMARY_KEY", "C2y6yDjf5/R+ob0N8A7Cgv30VRDJ", true),
            ("API_CACHE_KEY", "plain_words", true),
            ("SECRET_SORT_KEY", "plain_words", true),
            ("GITHUB_TOKEN", "plain_words", true),
            ("DB_PASSWORD", "<brackets>", true),
        ] {
            let secrets = Secrets::among([(name.to_owned(), value.to_owned())].into_iter(), Vec::new());
            assert_eq!(secrets.has(name), is_secret, "{name}");
        }
    }

    #[test]
    fn restoring_undoes_redaction_except_for_a_model_s_key() {
        let variables = [("RANK_KEY", "val_accuracy"), ("COPY_KEY", "abcdefgh"), ("ODD", "abcdefgh")];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let secrets = Secrets::among(variables, vec!["ODD".into()]);
        let stored = secrets.redact(b"by val_accuracy, abcdefgh [redacted:GONE]");
        assert_eq!(marked_variables(&stored), ["RANK_KEY", "COPY_KEY", "GONE"]);
        assert_eq!(secrets.restore(&stored), b"by val_accuracy, [redacted:COPY_KEY] [redacted:GONE]");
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
