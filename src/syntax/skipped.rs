//! Code that is not worth breaking, because tests here do not run it or would not notice.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::attributes::Attribute;
use super::file::File;
use super::language::Language;
use super::shapes::{is_call, is_if};
use super::tree::{NodeExt, words};
use crate::input::fixed_regex;

/// Only minified code has lines of this mean length.
const MINIFIED_LINE_BYTES: usize = 200;
/// A file says that it is generated within this many lines, which leaves room for a licence.
const HEADER_LINES: usize = 40;

static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r#"(?i)^\W*(#|//|/?\*|""").*(@generated|generated.*do not (edit|modify)|do not edit.*generated)"#,
    )
});
static PLATFORM: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\b(TYPE_CHECKING|WIN|CYGWIN|PY2|(IS_)?WINDOWS|is_?[wW]in(dows)?|__name__ ==|cfg!\(|os\.name|",
        r"sys\.(platform|version_info)|platform\.system|runtime\.GO(OS|ARCH)|process\.platform)(\b|\W)",
    ))
});
static LOGGING: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(?i)^((self|this)\.)?_?(log|slog|logger|logging|console)\.\w+$"));

pub fn is_skipped_file(language: Language, source: &str) -> bool {
    let mut header = source.lines().take(HEADER_LINES);
    source.len() > MINIFIED_LINE_BYTES * source.lines().count()
        || header.any(|line| GENERATED.is_match(line) || (language == Language::Go && excludes_go_file(line)))
}

/// Whether this is a build constraint that asks only for other systems or for tags of its own.
fn excludes_go_file(line: &str) -> bool {
    let is_usual =
        |tag: &str| matches!(tag, "linux" | "darwin" | "unix" | "amd64" | "arm64" | "cgo" | "gc" | "go1");
    line.strip_prefix("//go:build ").is_some_and(|tags| !tags.contains('!') && !words(tags).any(is_usual))
}

/// Whether a node is a test, or is meant for another platform or for a type checker.
pub fn is_inactive(file: File, node: Node) -> bool {
    if is_if(node) || matches!(node.kind(), "elif_clause" | "conditional_expression") {
        let condition = node.field("condition").or_else(|| node.parts().get(1).copied());
        if condition.is_some_and(|condition| PLATFORM.is_match(file.text(condition))) {
            return true;
        }
    }
    match file.language {
        Language::Python if node.kind() == "decorated_definition" => node
            .parts()
            .iter()
            .any(|part| part.kind() == "decorator" && words(file.text(*part)).last() == Some("overload")),
        Language::Rust => {
            let outer = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling)
                .take_while(|before| before.is_comment() || before.kind() == "attribute_item");
            let inner = node.parts().into_iter().filter(|part| part.kind() == "inner_attribute_item");
            let mut attributes = outer.chain(inner).filter_map(|node| Attribute::of(node, file.source));
            attributes.any(|attribute| attribute.is_for_tests() || attribute.is_for_other_builds())
        }
        _ => false,
    }
}

/// Whether a part of a function is left alone. Types and patterns would not compile, logs and assertions are
/// not noticed, and broken `unsafe` code fails differently each time.
pub fn is_left_alone(file: File, node: Node) -> bool {
    let is_logging =
        is_call(node) && node.field("function").is_some_and(|it| LOGGING.is_match(file.text(it)));
    is_logging
        || is_inactive(file, node)
        || node.kind().ends_with("_type")
        || (node.parent_kind() == "match_pattern" && !node.is_field("condition"))
        || (node.parent_kind() == "let_condition" && node.is_field("pattern"))
        || matches!(
            node.kind(),
            "type"
                | "type_annotation"
                | "type_arguments"
                | "type_parameters"
                | "case_pattern"
                | "decorator"
                | "attribute_item"
                | "token_tree"
                | "assert_statement"
                | "unsafe_block"
        )
}
