//! Finds the words that a patch changes, for the terminal and the page alike.
//!
//! A block is a run of removed and added lines. Its two sides are compared as two sequences of words, without
//! their spaces and line ends, so wrapping a paragraph differently changes no word.

use std::ops::Range;

use similar::{Algorithm, DiffOp, DiffTag, DiffableStr, capture_diff_slices};

use super::for_terminal;
use crate::process::secrets;

/// A block with more bytes gets no highlights. The limits count bytes and not time, so that the result is the same
/// on every machine.
const LARGEST_BLOCK: usize = 64 << 10;
/// Equal words of up to this many bytes between two longer changes are taken for a coincidence, such as "of the".
const LONGEST_COINCIDENCE: usize = 5;
/// A block gets highlights only if the text that stays is at least these shares of its shorter and its longer side.
/// Otherwise it is a rewrite, in which nearly every word would stand out.
const LEAST_KEPT_OF_SHORTER: f64 = 0.3;
const LEAST_KEPT_OF_LONGER: f64 = 0.1;

/// What a line of a patch is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    /// One of the lines that name a file.
    FileHeader,
    HunkHeader,
    Removed,
    Added,
    /// `\ No newline at end of file`.
    NoNewline,
    Other,
}

/// A line of a patch, without its end.
pub struct DiffLine {
    pub kind: LineKind,
    /// It holds no control character and no secret.
    pub text: String,
    /// The byte ranges of `text` that stand out, in order.
    pub changed: Vec<Range<usize>>,
}

impl DiffLine {
    /// The text in pieces. The first is plain, the second stands out, and so on in turn.
    pub fn pieces(&self) -> Vec<&str> {
        let mut pieces = Vec::new();
        let mut end = 0;
        for range in &self.changed {
            pieces.push(&self.text[end..range.start]);
            pieces.push(&self.text[range.clone()]);
            end = range.end;
        }
        if end < self.text.len() {
            pieces.push(&self.text[end..]);
        }
        pieces
    }

    fn is_in_block(&self) -> bool {
        matches!(self.kind, LineKind::Removed | LineKind::Added | LineKind::NoNewline)
    }
}

/// The lines of `patch`, with their changed words. Blocks of at most `budget` bytes in all are compared.
pub fn highlight(patch: &str, mut budget: usize) -> impl Iterator<Item = DiffLine> {
    let mut lines = read_lines(patch).peekable();
    // The bytes of the current block so far. One that is too large is passed on in parts, to bound the memory.
    let mut size = 0;
    let next_lines = move || {
        let first = lines.next()?;
        if !first.is_in_block() {
            size = 0;
            return Some(vec![first]);
        }
        size += first.text.len();
        let mut block = vec![first];
        while size <= LARGEST_BLOCK
            && let Some(line) = lines.next_if(DiffLine::is_in_block)
        {
            size += line.text.len();
            block.push(line);
        }
        let has = |kind| block.iter().any(|line| line.kind == kind);
        if size <= LARGEST_BLOCK.min(budget) && has(LineKind::Removed) && has(LineKind::Added) {
            budget -= size;
            mark_changed_words(&mut block);
        }
        Some(block)
    };
    std::iter::from_fn(next_lines).flatten()
}

/// Counts each hunk's lines, since only that tells a removed `-- note` from the header `--- a/file`.
fn read_lines(patch: &str) -> impl Iterator<Item = DiffLine> {
    // The lines that the current hunk still has, with each unchanged line counted once for each side.
    let mut left = 0_usize;
    patch.lines().map(move |line| {
        let kind = match line.as_bytes() {
            [b'@', b'@', ..] => LineKind::HunkHeader,
            [b'-', ..] if left > 0 => LineKind::Removed,
            [b'+', ..] if left > 0 => LineKind::Added,
            [b'\\', ..] => LineKind::NoNewline,
            _ if ["diff ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => {
                LineKind::FileHeader
            }
            _ => LineKind::Other,
        };
        left = match kind {
            LineKind::HunkHeader => hunk_length(line),
            LineKind::FileHeader => 0,
            LineKind::Removed | LineKind::Added => left - 1,
            LineKind::NoNewline => left,
            LineKind::Other => left.saturating_sub(2),
        };
        // Secrets go now, since a highlight inside one would hide it from the search that all output gets.
        let text = secrets().redact_text(&for_terminal(line)).into_owned();
        DiffLine { kind, text, changed: Vec::new() }
    })
}

/// The sum of the two counts in `@@ -7,3 +7,4 @@`. A count of 1 may be left out.
fn hunk_length(header: &str) -> usize {
    let count = |side: &str| side.split_once(',').map_or(1, |(_, count)| count.parse().unwrap_or(0));
    header.split(' ').skip(1).take(2).map(count).fold(0, usize::saturating_add)
}

/// A word, a punctuation mark, or one character of a script that puts no spaces between its words.
struct Word {
    /// The position of its line in the block.
    line: usize,
    bytes: Range<usize>,
}

fn words_of(block: &[DiffLine], side: LineKind) -> Vec<Word> {
    let mut words = Vec::new();
    for (at, line) in block.iter().enumerate().filter(|(_, line)| line.kind == side) {
        // The first byte is the sign.
        let mut start = 1;
        for token in line.text[start..].tokenize_unicode_words() {
            if !token.trim().is_empty() {
                words.push(Word { line: at, bytes: start..start + token.len() });
            }
            start += token.len();
        }
    }
    words
}

fn mark_changed_words(block: &mut [DiffLine]) {
    let old = words_of(block, LineKind::Removed);
    let new = words_of(block, LineKind::Added);
    let text_of = |word: &Word| &block[word.line].text[word.bytes.clone()];
    let old_texts: Vec<&str> = old.iter().map(text_of).collect();
    let new_texts: Vec<&str> = new.iter().map(text_of).collect();
    let edits = join_edits(&capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts), &old_texts);

    let size = |words: &[&str]| words.iter().map(|word| word.chars().count() as f64).sum::<f64>();
    let old_size = size(&old_texts);
    let new_size = size(&new_texts);
    let kept = old_size - edits.iter().map(|edit| size(&old_texts[edit.old.clone()])).sum::<f64>();
    let shorter = old_size.min(new_size);
    let longer = old_size.max(new_size);
    if kept < LEAST_KEPT_OF_SHORTER * shorter || kept < LEAST_KEPT_OF_LONGER * longer {
        return;
    }
    for edit in edits {
        for words in [&old[edit.old], &new[edit.new]] {
            for on_line in words.chunk_by(|a, b| a.line == b.line) {
                let first = &on_line[0];
                let last = &on_line[on_line.len() - 1];
                block[first.line].changed.push(first.bytes.start..last.bytes.end);
            }
        }
    }
}

/// Some words of the old side, and the words of the new side that take their place. Either may be empty.
struct Edit {
    old: Range<usize>,
    new: Range<usize>,
}

impl Edit {
    fn length(&self) -> usize {
        self.old.len().max(self.new.len())
    }
}

/// The edits among `operations`. Two become one if the words between them are equal only by coincidence.
fn join_edits(operations: &[DiffOp], old_words: &[&str]) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    for operation in operations.iter().filter(|operation| operation.tag() != DiffTag::Equal) {
        let mut edit = Edit { old: operation.old_range(), new: operation.new_range() };
        while let Some(before) = edits.pop_if(|before| is_coincidence(before, &edit, old_words)) {
            edit.old.start = before.old.start;
            edit.new.start = before.new.start;
        }
        edits.push(edit);
    }
    edits
}

fn is_coincidence(before: &Edit, after: &Edit, old_words: &[&str]) -> bool {
    let between = &old_words[before.old.end..after.old.start];
    between.len() < before.length().min(after.length())
        && between.iter().map(|word| word.len()).sum::<usize>() <= LONGEST_COINCIDENCE
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The lines of a patch, with brackets around what stands out.
    fn bracketed(patch: &str, budget: usize) -> Vec<String> {
        let bracket =
            |(at, piece): (usize, &str)| if at % 2 == 1 { format!("[{piece}]") } else { piece.into() };
        highlight(patch, budget)
            .map(|line| line.pieces().into_iter().enumerate().map(bracket).collect())
            .collect()
    }

    fn hunk(old: &str, new: &str) -> String {
        let side = |sign, text: &str| text.lines().map(|line| format!("{sign}{line}\n")).collect::<String>();
        format!(
            "@@ -1,{} +1,{} @@\n{}{}",
            old.lines().count(),
            new.lines().count(),
            side('-', old),
            side('+', new)
        )
    }

    fn shown(old: &str, new: &str) -> Vec<String> {
        bracketed(&hunk(old, new), usize::MAX).split_off(1)
    }

    #[test]
    fn only_the_changed_words_stand_out() {
        assert_eq!(
            shown("Run the tests on Monday and Friday.", "Run all of the tests on Tuesday and Sunday!"),
            [
                "-Run the tests on [Monday] and [Friday.]",
                "+Run [all of] the tests on [Tuesday] and [Sunday!]"
            ]
        );
    }

    #[test]
    fn wrapping_a_paragraph_again_changes_no_word() {
        let old = "Keep each commit small, and\nsay why it is needed.";
        assert_eq!(
            shown(old, "Keep each commit very\nvery small, and say why\n  it is needed.")[2..],
            ["+Keep each commit [very]", "+[very] small, and say why", "+  it is needed."]
        );
        assert!(!shown(old, &old.replace('\n', " ")).concat().contains('['));
    }

    #[test]
    fn other_scripts_are_split_into_words_or_whole_characters() {
        assert_eq!(
            shown("提交之前请运行测试。", "提交之后请\n运行测试。"),
            ["-提交之[前]请运行测试。", "+提交之[后]请", "+运行测试。"]
        );
        assert_eq!(
            shown("まずテストを実行します。", "まずビルドを実行します。")[1],
            "+まず[ビルド]を実行します。"
        );
        assert_eq!(shown("Всегда пишите тесты", "Никогда пишите тесты")[1], "+[Никогда] пишите тесты");
        assert_eq!(shown("un cafe noir 👩‍💻", "un cafe\u{301} noir 👩‍🔬")[1], "+un [cafe\u{301}] noir [👩‍🔬]");
    }

    #[test]
    fn a_word_that_is_equal_by_coincidence_does_not_split_a_change() {
        assert_eq!(
            shown(
                "Before you finish, read over the whole diff again.",
                "Before you finish, run all the unit tests again."
            )[1],
            "+Before you finish, [run all the unit tests] again."
        );
    }

    #[test]
    fn a_rewrite_an_addition_and_a_removal_have_no_highlights() {
        let long = format!("Yes {}", "and more ".repeat(20));
        for (old, new) in [
            ("Answer in the user's language.", "Never touch the lock file."),
            ("", "new"),
            ("old", ""),
            ("Yes", &long),
        ] {
            assert!(!shown(old, new).concat().contains('['), "{old} to {new}");
        }
    }

    #[test]
    fn headers_are_told_from_lines_that_look_like_them() {
        use LineKind::*;
        let patch = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n same\n--- old note\n\\ No newline at end of file\n+++ new note\n\
                     --- a/y\n+++ b/y\n@@ -1 +1 @@\n-a\n+b\n";
        let kinds: Vec<LineKind> = highlight(patch, 0).map(|line| line.kind).collect();
        assert_eq!(kinds[..7], [FileHeader, FileHeader, HunkHeader, Other, Removed, NoNewline, Added]);
        assert_eq!(kinds[7..], [FileHeader, FileHeader, HunkHeader, Removed, Added]);
        assert_eq!(bracketed(patch, usize::MAX)[6], "+[++ new] note");
    }

    #[test]
    fn no_part_of_a_block_that_is_too_large_is_compared_but_the_next_block_is() {
        let small = hunk("a small change", "a small edit");
        for large in ["word ".repeat(LARGEST_BLOCK / 4), "one line\n".repeat(LARGEST_BLOCK / 8)] {
            let patch = hunk(&format!("{large}\nthe old end"), "the new end") + &small;
            let marked: Vec<String> =
                bracketed(&patch, usize::MAX).into_iter().filter(|line| line.contains('[')).collect();
            assert_eq!(marked, ["-a small [change]", "+a small [edit]"]);
        }
    }

    #[test]
    fn comparing_stops_when_the_budget_is_used() {
        let patch = hunk("a small change", "a small edit").repeat(3);
        let marked = |budget| bracketed(&patch, budget).iter().filter(|line| line.contains('[')).count();
        assert_eq!([27, 28, 83, 84].map(marked), [0, 2, 4, 6]);
    }

    proptest! {
        #[test]
        fn the_pieces_make_up_the_inert_line_and_the_plain_words_of_both_sides_are_equal(
            old in "(a |b |the |語|é|\u{301}|\x1b|\\.|-|\n){0,40}",
            new in "(a |b |the |語|é|\u{301}|\x1b|\\.|-|\n){0,40}",
        ) {
            let patch = hunk(&old, &new);
            let lines: Vec<DiffLine> = highlight(&patch, usize::MAX).collect();
            let whole: String = lines.iter().map(|line| line.pieces().concat() + "\n").collect();
            prop_assert_eq!(whole, patch.replace('\x1b', "\u{fffd}"));
            let plain = |side| {
                let lines = lines.iter().filter(|line| line.kind == side);
                let text = |line: &DiffLine| line.pieces().into_iter().step_by(2).collect::<String>().split_off(1);
                lines.map(text).collect::<String>().replace(' ', "")
            };
            if lines.iter().any(|line| !line.changed.is_empty()) {
                prop_assert_eq!(plain(LineKind::Removed), plain(LineKind::Added));
            }
        }
    }
}
