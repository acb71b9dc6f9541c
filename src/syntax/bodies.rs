//! Replaces a documented function's body by "not implemented".

use tree_sitter::Node;

use super::definitions::Definition;
use super::file::{Edit, File, replace};
use super::language::Language;
use super::shapes::{is_block, is_docstring, statements};
use super::tree::{NodeExt, indentation, line_start, newline, starts_line, words};

/// A shorter body is too little to write again.
const FEWEST_LINES: usize = 3;

pub fn edit(file: File, function: &Definition) -> Option<Edit> {
    let source = file.source;
    let body = function.body;
    let all = statements(Some(body).filter(|&body| is_block(body))?);
    let code = match file.language {
        Language::Python => all.split_first().filter(|(first, _)| is_docstring(**first))?.1,
        _ => has_doc_comment(file, function.node).then_some(&all[..])?,
    };
    let start = code.first()?.start_byte();
    if source[start..code.last()?.end_byte()].lines().count() < FEWEST_LINES || !starts_line(source, start) {
        return None;
    }
    let newline = newline(source);
    let indent = indentation(source, start);
    let stub = match file.language {
        Language::Python => {
            let stub = format!("{newline}{indent}raise NotImplementedError");
            let end = body.start_byte() + file.text(body).trim_end().len();
            return Some((all[0].end_byte()..end, stub));
        }
        Language::Rust if needs_a_body(file, function.node) => return None,
        Language::Rust => "todo!()",
        Language::Go => "panic(\"not implemented\")",
        _ if source.contains(&format!(";{newline}")) => "throw new Error(\"not implemented\");",
        _ => "throw new Error(\"not implemented\")",
    };
    let outer = indentation(source, body.end_byte() - 1);
    Some(replace(body, format!("{{{newline}{indent}{stub}{newline}{outer}}}")))
}

fn has_doc_comment(file: File, function: Node) -> bool {
    let before = |node: &Node<'_>| matches!(node.kind(), "attribute_item" | "decorator");
    let attributes =
        std::iter::successors(function.prev_named_sibling(), Node::prev_named_sibling).take_while(before);
    let first = attributes.last().unwrap_or(function);
    // The line may open with `export const name =`.
    let line = line_start(file.source, first.start_byte());
    let mut comments =
        std::iter::successors(file.comment_above(line), |comment| file.comment_above(comment.start_byte()));
    comments.any(|comment| match file.language {
        Language::Rust => comment.field("outer").is_some(),
        Language::Go => file.text(comment).starts_with("// ") || file.text(comment).starts_with("/*"),
        _ => file.text(comment).starts_with("/**"),
    })
}

/// Whether the compiler infers the function's type from its body, or runs it.
fn needs_a_body(file: File, function: Node) -> bool {
    let modifiers = function.parts().into_iter().filter(|part| part.kind() == "function_modifiers");
    let mut signature =
        modifiers.chain(function.field("return_type")).flat_map(|part| words(file.text(part)));
    signature.any(|word| word == "impl" || word == "const")
}
