//! Reads the edits in a model's reply. Every error is a sentence for the model, which is then asked again.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::input::fixed_regex;

const SEARCH: &str = "<<<<<<< SEARCH";
const DIVIDER: &str = "=======";
const REPLACE: &str = ">>>>>>> REPLACE";
/// The languages of the code blocks in instructions.
const CODE_LANGUAGES: [&str; 12] =
    ["sh", "bash", "shell", "console", "js", "ts", "rust", "go", "toml", "yaml", "python", "json"];
const LONGER_FENCE: &str = "If a file has fences of its own, put it in a fence with more backticks.";

static EDIT_MARKER: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"^\s*[<>+-]{3,} ?(SEARCH|REPLACE)\s*>?\s*$"));
static ANNOUNCEMENT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(?i)^here\b.*:\s*$"));
static PATCH_MARKER: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"^(@@( .*)?$|diff --git |\+\+\+ |\*\*\* (Begin Patch|Update File))"));
/// A comment, or a line in brackets or dots, that stands for the part of a file which was not written out.
static OMISSION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?ix)
          ^\s*(\#|//|/\*|<!--|[(\[]|\.\.\.|…).*\b
            (rest\ of\ (the\ )?(file|code|prompt)|(remains?|stays?)\ (unchanged|the\ same)|unchanged\W*$|existing\ code)
          | ^\W*(\.\.\.|…)\W*(the\ )?rest\ of\b",
    )
});

/// A line of the new `text` of the file at `path` which shows that it is not the whole file.
pub(super) fn foreign_line<'a>(path: &str, text: &'a str, before: &str) -> Option<&'a str> {
    let [old, new] = [before, text].map(|text| text.lines().collect::<HashSet<_>>());
    let has_lost_lines = !old.is_subset(&new);
    let is_foreign = |line: &&str| {
        EDIT_MARKER.is_match(line)
            || PATCH_MARKER.is_match(line)
            || labelled(line, "FILE") == Some(path)
            || (has_lost_lines && OMISSION.is_match(line))
    };
    text.lines().filter(is_foreign).find(|line| !old.contains(line))
}

/// What is to be done to one file.
#[derive(Debug, PartialEq)]
pub(super) enum Change {
    Write(String),
    /// Texts to find, each with what takes its place.
    Replace(Vec<(String, String)>),
    Delete,
}

/// A reply that could be read.
#[derive(Debug, PartialEq)]
pub(super) struct Reply {
    /// What the model says that it has tried.
    pub hypothesis: String,
    pub changes: Vec<(String, Change)>,
}

/// Reads `text`. `only_file` is the file that a lone block replaces, if just one may be edited.
pub(super) fn parse(text: &str, only_file: Option<&str>) -> Result<Reply, String> {
    let answer = match text.trim_start().strip_prefix("<think>") {
        Some(rest) => rest.split_once("</think>").ok_or("The reply ends before its reasoning does.")?.1,
        None => text,
    };
    let mut lines = answer.lines();
    let mut changes = Vec::new();
    let mut unnamed = Vec::new();
    let mut prose = Vec::new();
    let mut named: Option<&str> = None;
    let mut has_code_block = false;
    while let Some(line) = lines.next() {
        if let Some((length, _)) = fence(line) {
            if matches!(line[length..].trim(), "diff" | "patch")
                && !named.is_some_and(|path| path.ends_with(line[length..].trim()))
            {
                return Err(
                    "A diff cannot be applied. Give the whole file, or SEARCH and REPLACE parts.".into()
                );
            }
            let change = change_in(&block(&mut lines, length)?)?;
            match named.take() {
                Some(path) => changes.push((path.to_owned(), change)),
                None => {
                    has_code_block |= CODE_LANGUAGES.contains(&line[length..].trim());
                    unnamed.push(change)
                }
            }
        } else if line.trim_end().ends_with("</think>") {
            // Some servers leave the opening tag out, so all before this was reasoning.
            return parse(&text_of(&lines.collect::<Vec<_>>()), only_file);
        } else if let Some(path) = labelled(line, "FILE") {
            if named.replace(path).is_some() {
                break;
            }
        } else if let Some(path) = labelled(line, "DELETE") {
            changes.push((path.to_owned(), Change::Delete));
        } else if EDIT_MARKER.is_match(line) {
            return Err(
                "SEARCH and REPLACE parts must stand inside a fenced block, after a line `FILE: path`."
                    .into(),
            );
        } else if named.is_some() && !line.trim().is_empty() && !ANNOUNCEMENT.is_match(line) {
            break;
        } else if !line.trim().is_empty() {
            prose.push(line.trim());
        }
    }
    if named.is_some() {
        return Err("A `FILE:` line has no fenced block right after it.".into());
    }
    let is_example = matches!(&unnamed[..], [Change::Write(text)] if is_document_around(&prose, text));
    match (only_file, unnamed.len(), changes.len()) {
        (_, 0, 0) => return Err("The reply has no fenced block, so there is nothing to apply.".into()),
        (_, 0, _) => {}
        (Some(path), 1, 0) => changes.extend(unnamed.pop().map(|change| (path.to_owned(), change))),
        // A block that ended early at an inner fence looks just like this, and would lose the rest of its file.
        (Some(_), ..) => return Err(format!("The reply must have exactly one fenced block. {LONGER_FENCE}")),
        (None, ..) => {
            return Err(format!("Every fenced block needs a line `FILE: path` before it. {LONGER_FENCE}"));
        }
    }
    // A file that was written out with no fence of its own would be taken for its one code block.
    if is_example || (has_code_block && only_file.is_some_and(|path| path.ends_with(".md"))) {
        return Err(
            "The reply's block is a part of the file, and not all of it. Put the whole file in one fence of four backticks."
                .into(),
        );
    }
    let stated = prose.iter().find_map(|line| labelled(line, "Hypothesis"));
    // A line that ends in a colon only announces the block.
    let hypothesis = stated.or_else(|| prose.into_iter().find(|line| !line.ends_with(':')));
    Ok(Reply { hypothesis: hypothesis.unwrap_or_default().to_owned(), changes })
}

/// Whether the `prose` of a reply has headings, and is far longer than its `block`.
fn is_document_around(prose: &[&str], block: &str) -> bool {
    prose.iter().filter(|line| line.starts_with('#')).count() > 1 && block.len() * 4 < prose.concat().len()
}

/// The text after `label:` at the start of a line, without the emphasis that models put around both.
fn labelled<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let (name, rest) = line.split_once(':')?;
    let value = rest.trim_matches([' ', '\t', '*', '`']);
    (name.trim_matches([' ', '*', '#', '`']).eq_ignore_ascii_case(label) && !value.is_empty())
        .then_some(value)
}

/// If the line is a fence: how many backticks it has, and whether it names a language.
fn fence(line: &str) -> Option<(usize, bool)> {
    let info = line.trim_start_matches('`');
    let length = line.len() - info.len();
    (length >= 3 && !info.contains('`')).then_some((length, !info.trim().is_empty()))
}

/// The lines up to the fence that closes a block. A Markdown parser would end it at the file's own first code block,
/// when a model has given both the same fence.
fn block<'a>(lines: &mut impl Iterator<Item = &'a str>, opening: usize) -> Result<Vec<&'a str>, String> {
    let mut content = Vec::new();
    let mut depth = 0;
    for line in lines {
        match fence(line).filter(|(length, _)| *length >= opening) {
            Some((_, true)) => depth += 1,
            Some((_, false)) if depth == 0 => return Ok(content),
            Some((_, false)) => depth -= 1,
            None => {}
        }
        content.push(line);
    }
    Err(format!("A fenced block is never closed. {LONGER_FENCE}"))
}

fn text_of(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

fn change_in(block: &[&str]) -> Result<Change, String> {
    let is_marker = |line: &&str| [SEARCH, REPLACE].contains(&line.trim_end());
    if !block.iter().any(is_marker) {
        return Ok(Change::Write(text_of(block)));
    }
    let mut replacements = Vec::new();
    let mut rest = block;
    while let Some(start) = rest.iter().position(|line| !line.trim().is_empty()) {
        let find = |marker: &str| rest.iter().position(|line| line.trim_end() == marker);
        let (divider, end) = find(DIVIDER)
            .zip(find(REPLACE))
            .filter(|(divider, end)| find(SEARCH) == Some(start) && divider < end)
            .ok_or(format!("Each part must be the line `{SEARCH}`, the old lines, `{DIVIDER}`, the new lines and `{REPLACE}`."))?;
        if rest[divider + 1..end].iter().any(|line| line.trim_end() == DIVIDER) {
            return Err(format!(
                "A part has the line `{DIVIDER}` twice, so it is not clear where it divides. Give the whole file."
            ));
        }
        replacements.push((text_of(&rest[start + 1..divider]), text_of(&rest[divider + 1..end])));
        rest = &rest[end + 1..];
    }
    Ok(Change::Replace(replacements))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(reply: &str) -> Result<String, String> {
        match parse(reply, Some("a.md"))?.changes.as_slice() {
            [(path, Change::Write(text))] if path == "a.md" => Ok(text.clone()),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_file_keeps_its_own_code_blocks_or_the_reply_is_refused() {
        let named = "# T\n```sh\nls\n```\nEnd.\n";
        let bare = "# T\n```\nls\n```\nEnd.\n";
        assert_eq!(written(&format!("Sure:\n```markdown\n{named}```\nDone.")).unwrap(), named);
        assert_eq!(written(&format!("````\n{bare}````")).unwrap(), bare);
        assert!(written(&format!("```\n{bare}```")).unwrap_err().contains("more backticks"));
        assert!(written(&format!("FILE: a.md\n```\n{bare}```")).unwrap_err().contains("more backticks"));
        assert!(written("```\ncut off").unwrap_err().contains("never closed"));
    }

    #[test]
    fn reasoning_and_diffs_are_not_taken_for_the_file() {
        assert_eq!(written("<think>\n```\ndraft\n```\n</think>\r\n```\r\nnew\r\n```\r\n").unwrap(), "new\n");
        assert!(written("```diff\n--- a\n+++ b\n@@ -1 +1 @@\n-x\n+y\n```").unwrap_err().contains("diff"));
        assert!(written("I would add more labels.").unwrap_err().contains("no fenced block"));
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for reply in [
            "FILE: a.md\n<<<<<<< SEARCH\nold\n=======\n```sh\nmake\n```\n>>>>>>> REPLACE",
            "FILE: a.md\nBuild it so:\n```sh\nmake\n```",
            "# Guide\nBuild it before every commit.\n## Building\n```sh\nmake\n```\nThen test it.",
            "# Guide\nSort each ticket into a queue.\n## Example\n```\nbilling\n```\nAnswer with one word.",
            "<think>A draft:\n```\ndraft\n```\nhmm so",
            "```\n<<<<<<< SEARCH\nTitle\n=======\n=======\nNew\n>>>>>>> REPLACE\n```",
        ] {
            assert!(parse(reply, Some("a.md")).is_err(), "{reply}");
        }
        assert_eq!(written("```\ndraft\n```\n</think>\n```\nnew\n```").unwrap(), "new\n");
        assert_eq!(written("```\ndraft\n```\nDone.</think>\n```\nnew\n```").unwrap(), "new\n");
        let tagged = "Answer so:\n```text\n<think>why\n</think>\n```\nEnd\n";
        assert_eq!(written(&format!("It lacks </think>.\n````\n{tagged}````")).unwrap(), tagged);
        assert_eq!(
            written("## Hypothesis\nIt is much too long.\n## Prompt\nFILE: a.md\nHere it is:\n```\nx\n```")
                .unwrap(),
            "x\n"
        );
    }

    #[test]
    fn other_notations_and_omissions_are_no_content() {
        let notations = ["*** Begin Patch", "------- SEARCH", "<<<<<< SEARCH", "@@ -1 +1 @@", "FILE: a"];
        let omissions = [
            "... (rest of the file unchanged) ...",
            "# ... (other functions remain the same)",
            "# ... rest of the class ...",
            "[... rest of the instructions ...]",
        ];
        for line in notations.into_iter().chain(omissions) {
            assert_eq!(foreign_line("a", &format!("a\n{line}\n"), "a\nb\n"), Some(line));
            assert_eq!(foreign_line("a", &format!("b\n{line}\n"), line), None);
        }
        let content = "---\n--- SEARCH RESULTS ---\nFILE: <path>\n- Leave the rest of it unchanged.\nx: tuple[str, ...]  # unchanged\n";
        assert_eq!(foreign_line("a", content, "old\n"), None);
    }

    #[test]
    fn several_files_are_written_edited_and_deleted() {
        let reply = "Let me see.\n**Hypothesis:** Too terse.\n**FILE: `a/b.py`**\n```python\nx\n```\nDELETE: old.txt\n\
                     FILE: c\n\n```\n<<<<<<< SEARCH\n1\n=======\n2\n3\n>>>>>>> REPLACE\n\n<<<<<<< SEARCH\n4\n=======\n>>>>>>> REPLACE\n```";
        let replacements = vec![("1\n".into(), "2\n3\n".into()), ("4\n".into(), String::new())];
        let changes = vec![
            ("a/b.py".into(), Change::Write("x\n".into())),
            ("old.txt".into(), Change::Delete),
            ("c".into(), Change::Replace(replacements)),
        ];
        assert_eq!(parse(reply, None), Ok(Reply { hypothesis: "Too terse.".into(), changes }));
        assert!(parse("```\nx\n```", None).unwrap_err().contains("FILE: path"));
        assert!(parse("FILE: c\n```\n<<<<<<< SEARCH\n1\n>>>>>>> REPLACE\n```", None).is_err());
    }
}
