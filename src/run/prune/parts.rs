//! Splits a Markdown file into the sections or rules that `prune` measures. Any subset of them keeps its very bytes.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

/// The most characters of a part's first line that its title has.
const TITLE_LENGTH: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// Front matter, or what comes before the first section.
    Stays,
    /// A heading among rules. It goes when all rules under it do.
    Heading(HeadingLevel),
    Part,
}

/// A top-level block, or an item of a top-level list.
#[derive(Clone, Copy)]
enum Block {
    Heading(HeadingLevel),
    Rule,
    /// Such as code or a table, which belongs to the text before it.
    Other,
}

/// A section or a rule.
pub(super) struct Part {
    pub title: String,
    /// Its first line, counted from 1.
    pub line: usize,
    pub bytes: usize,
}

pub(super) struct Document {
    /// The whole file, piece by piece.
    pieces: Vec<(Role, Vec<u8>)>,
    pub parts: Vec<Part>,
    pub is_by_rule: bool,
}

/// The blocks of `text`, each with the number of its first line.
fn blocks(text: &str) -> Vec<(usize, Block)> {
    let starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_TABLES;
    let mut blocks = Vec::new();
    let mut depth = 0;
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        let block = match &event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => Some(Block::Heading(*level)),
            Event::Start(Tag::Paragraph | Tag::BlockQuote(_)) if depth == 0 => Some(Block::Rule),
            Event::Start(Tag::Item) if depth == 1 => Some(Block::Rule),
            Event::Start(Tag::CodeBlock(_) | Tag::Table(_)) if depth == 0 => Some(Block::Other),
            _ => None,
        };
        blocks.extend(block.map(|block| (starts.partition_point(|start| *start <= range.start), block)));
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    blocks
}

/// Where sections begin: at the highest level that has several headings. Text before the first one stays.
fn section_starts(blocks: &[(usize, Block)]) -> Option<Vec<(usize, Role)>> {
    let heading = |(line, block): &(usize, Block)| {
        if let Block::Heading(level) = block { Some((*line, *level)) } else { None }
    };
    let headings: Vec<(usize, HeadingLevel)> = blocks.iter().filter_map(heading).collect();
    let is_repeated = |level: &HeadingLevel| headings.iter().filter(|(_, other)| other == level).count() > 1;
    let top = headings.iter().map(|(_, level)| *level).filter(is_repeated).min()?;
    let from_first = headings.iter().skip_while(|(_, level)| *level != top);
    Some(from_first.filter(|(_, level)| *level <= top).map(|(line, _)| (*line, Role::Part)).collect())
}

fn rule_starts(blocks: &[(usize, Block)]) -> Vec<(usize, Role)> {
    let mut starts: Vec<(usize, Role)> = Vec::new();
    for &(line, block) in blocks {
        match block {
            Block::Heading(level) => starts.push((line, Role::Heading(level))),
            Block::Other if matches!(starts.last(), Some((_, Role::Part))) => {}
            Block::Rule | Block::Other => starts.push((line, Role::Part)),
        }
    }
    starts
}

impl Document {
    /// Splits a file into sections, or into rules if it has no two sections or is to be split `by_rule`.
    pub fn split(content: &[u8], by_rule: bool) -> Self {
        let (mark, content) =
            content.split_at(if content.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
        let lines: Vec<&[u8]> =
            content.chunk_by(|a, b| !matches!((a, b), (b'\n', _) | (b'\r', ..=9 | 11..))).collect();
        let texts: Vec<String> =
            lines.iter().map(|line| String::from_utf8_lossy(line).trim_end().to_owned()).collect();
        let blocks = blocks(&(texts.join("\n") + "\n"));
        let sections = section_starts(&blocks).filter(|_| !by_rule);
        let is_by_rule = sections.is_none();
        let mut starts = sections.unwrap_or_else(|| rule_starts(&blocks));
        // Plain text with a rule on each line is a single paragraph.
        if let [(first, Role::Part)] = starts[..] {
            starts = (first..lines.len())
                .filter(|line| !texts[*line].is_empty())
                .map(|line| (line, Role::Part))
                .collect();
        }
        let first = starts.first().map_or(lines.len(), |(line, _)| *line);
        let mut pieces = vec![(Role::Stays, [mark, &lines[..first].concat()].concat())];
        let mut parts = Vec::new();
        let ends = starts.iter().skip(1).map(|(line, _)| *line).chain([lines.len()]);
        for (&(start, role), end) in starts.iter().zip(ends) {
            let bytes = lines[start..end].concat();
            if role == Role::Part {
                let first =
                    texts[start..end].iter().find(|line| !line.starts_with("```")).unwrap_or(&texts[start]);
                let title = first.trim_start_matches(['#', '-', '*', '+', '>', ' ', '\t']).replace("**", "");
                parts.push(Part {
                    title: title.chars().take(TITLE_LENGTH).collect(),
                    line: start + 1,
                    bytes: bytes.len(),
                });
            }
            pieces.push((role, bytes));
        }
        Self { pieces, parts, is_by_rule }
    }

    /// The file with only the parts that are `kept`.
    pub fn with(&self, kept: &[bool]) -> Vec<u8> {
        let mut kept = kept.iter();
        let stays: Vec<bool> =
            self.pieces.iter().map(|(role, _)| *role != Role::Part || kept.next() == Some(&true)).collect();
        let is_emptied = |at: usize| {
            let Role::Heading(level) = self.pieces[at].0 else { return false };
            let is_below =
                |later: &usize| !matches!(self.pieces[*later].0, Role::Heading(other) if other <= level);
            let rules = (at + 1..stays.len())
                .take_while(is_below)
                .filter(|later| self.pieces[*later].0 == Role::Part);
            rules.map(|rule| stays[rule]).reduce(|a, b| a || b) == Some(false)
        };
        (0..stays.len())
            .filter(|at| stays[*at] && !is_emptied(*at))
            .flat_map(|at| self.pieces[at].1.clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "---\nname: x\n---\n# Title\n\nIntro.\n\n## Tests\n\nRun them:\n\n```sh\n# not a heading\nmake\n```\n\n### Slow ones\n\n- one\n  - inner\n- two\n\nStyle\n-----\n\nBe brief.";

    fn titles(document: &Document) -> Vec<&str> {
        document.parts.iter().map(|part| part.title.as_str()).collect()
    }

    fn text(document: &Document, kept: &[bool]) -> String {
        String::from_utf8(document.with(kept)).unwrap()
    }

    #[test]
    fn sections_are_cut_at_the_highest_repeated_level_and_not_in_code() {
        let document = Document::split(FILE.as_bytes(), false);
        assert_eq!((titles(&document), document.parts[1].line), (vec!["Tests", "Style"], 23));
        assert_eq!(
            text(&document, &[false, true]),
            "---\nname: x\n---\n# Title\n\nIntro.\n\nStyle\n-----\n\nBe brief."
        );
    }

    #[test]
    fn a_rule_keeps_its_code_and_a_heading_goes_with_its_last_rule() {
        let document = Document::split(FILE.as_bytes(), true);
        assert_eq!(titles(&document), ["Intro.", "Run them:", "one", "two", "Be brief."]);
        assert_eq!(
            text(&document, &[false, false, true, false, false]),
            "---\nname: x\n---\n# Title\n\n## Tests\n\n### Slow ones\n\n- one\n  - inner\n"
        );
    }

    #[test]
    fn line_ends_a_byte_order_mark_and_another_encoding_change_no_part_and_no_byte() {
        let variants = [
            FILE.replace('\n', "\r\n").into_bytes(),
            FILE.replace('\n', "\r").into_bytes(),
            format!("\u{feff}{FILE}").into_bytes(),
            [FILE.as_bytes(), b" Caf\xe9."].concat(),
        ];
        for content in variants {
            let document = Document::split(&content, false);
            assert_eq!(titles(&document), ["Tests", "Style"]);
            assert_eq!(document.with(&[true, true]), content);
        }
    }

    #[test]
    fn plain_lines_are_rules() {
        let document = Document::split(b"Be brief.\nRun the tests.\n", false);
        assert_eq!((titles(&document), document.is_by_rule), (vec!["Be brief.", "Run the tests."], true));
    }
}
