//! Changes what a condition asks.

use tree_sitter::Node;

use super::file::{Edit, File, replace};
use super::language::Language;
use super::shapes::{
    Binary, else_content, is_atom, is_block, is_if, is_logical, is_string, without_parentheses,
};
use super::tree::{NodeExt, indentation, starts_line};

pub fn edits(file: File, node: Node) -> Vec<Edit> {
    let mut edits = comparisons(file, node);
    edits.extend(logic(file, node));
    edits.extend(negation(file, node));
    edits.extend(swapped_branches(file, node));
    edits
}

fn comparisons(file: File, node: Node) -> Vec<Edit> {
    let (operator, operands) = match (Binary::of(node), node.field("operators")) {
        (Some(binary), _) => (binary.operator, vec![binary.left, binary.right]),
        (None, Some(operator)) => (operator, node.parts()),
        (None, None) => return Vec::new(),
    };
    let [left, right, ..] = operands[..] else { return Vec::new() };
    let (opposite, moved) = match operator.kind() {
        "==" => ("!=", None),
        "!=" => ("==", None),
        "===" => ("!==", None),
        "!==" => ("===", None),
        "is" => ("is not", None),
        "is not" => ("is", None),
        "in" if file.language == Language::Python => ("not in", None),
        "not in" => ("in", None),
        "<" => (">=", Some("<=")),
        "<=" => (">", Some("<")),
        ">" => ("<=", Some(">=")),
        ">=" => ("<", Some(">")),
        _ => return Vec::new(),
    };
    // Nobody asks whether a length is at least 0.
    let is_emptiness = file.text(right) == "0" && file.text(left).contains("len");
    // After a cast, Rust reads `<` as the start of type arguments.
    let follows_cast = std::iter::successors(Some(left), |node| Binary::of(*node).map(|it| it.right))
        .any(|node| node.kind() == "type_cast_expression");
    let changed = [Some(opposite), moved.filter(|_| !is_emptiness)].into_iter().flatten();
    changed.filter(|&text| !(follows_cast && text == "<")).map(|text| replace(operator, text)).collect()
}

fn logic(file: File, node: Node) -> Vec<Edit> {
    let Some(binary) = Binary::of(node).filter(|binary| binary.is_logical()) else { return Vec::new() };
    let other = match binary.operator.kind() {
        "&&" => Some("||"),
        "||" => Some("&&"),
        "and" => Some("or"),
        "or" => Some("and"),
        _ => None,
    };
    let mut edits = Vec::from_iter(other.map(|other| replace(binary.operator, other)));
    if !node.has_comment() {
        edits.push(keep_operand(file, node, binary.left));
        // One operand goes at a time, and the left side of a chain holds several.
        if !is_logical(binary.left) {
            edits.push(keep_operand(file, node, binary.right));
        }
    }
    edits
}

/// Replaces `node` by one of its operands, and drops the parentheses that this makes needless.
fn keep_operand(file: File, node: Node, operand: Node) -> Edit {
    let bare = without_parentheses(operand);
    let is_one_line = !file.text(operand).contains('\n');
    let kept = if is_one_line && is_whole_condition(node) { bare } else { operand };
    let parentheses = node.parent().filter(|parent| {
        parent.kind() == "parenthesized_expression"
            && !parent.has_comment()
            && !(file.is_script() && parent.parent_kind().ends_with("_statement"))
    });
    let is_needless = |parentheses: &Node| {
        let joins_logic = parentheses.parent().is_some_and(is_logical) && !is_logical(kept);
        let is_single = is_atom(kept) || is_string(kept);
        is_one_line && (is_single || joins_logic || is_whole_condition(node))
    };
    replace(parentheses.filter(is_needless).unwrap_or(node), file.text(kept))
}

/// Whether `node`, with any parentheses around it, is all that an `if` tests.
fn is_whole_condition(node: Node) -> bool {
    let outer =
        node.ancestors().take_while(|it| it.kind() == "parenthesized_expression").last().unwrap_or(node);
    outer.is_field("condition") && outer.parent().is_some_and(|it| is_if(it) || it.kind() == "elif_clause")
}

/// Whether only the truth of `node` matters.
fn is_tested(node: Node) -> bool {
    let is_part = |it: &Node| it.kind() == "parenthesized_expression" || is_logical(*it);
    let outer = node.ancestors().take_while(is_part).last().unwrap_or(node);
    outer.is_field("condition")
        || outer.parent().is_some_and(|parent| match parent.kind() {
            "conditional_expression" => parent.parts().get(1) == Some(&outer),
            kind => kind == "if_clause",
        })
}

fn negation(file: File, node: Node) -> Option<Edit> {
    let is_negation = |node: Node| {
        node.kind() == "not_operator"
            || (node.kind() == "unary_expression" && file.text(node).starts_with('!'))
    };
    if is_negation(node) && !node.parent().is_some_and(is_negation) {
        return Some(keep_operand(file, node, node.parts().pop()?));
    }
    let not = if file.language == Language::Python { "not " } else { "!" };
    // Nobody writes `!a ?? b`, since its default could never apply.
    let has_default = node.parent().and_then(Binary::of).is_some_and(|it| it.operator.kind() == "??");
    (is_atom(node) && is_tested(node) && !has_default)
        .then(|| replace(node, format!("{not}{}", file.text(node))))
}

fn swapped_branches(file: File, node: Node) -> Option<Edit> {
    if node.has_comment() {
        return None;
    }
    if matches!(node.kind(), "conditional_expression" | "ternary_expression") {
        let parts = node.parts();
        let first = node.field("consequence").unwrap_or(*parts.first()?);
        let second = *parts.last()?;
        let is_simple = second.kind() != node.kind() && second.kind() != "lambda";
        return is_simple.then(|| file.swap(first, second));
    }
    let alternative = node.field("alternative").filter(|_| is_if(node))?;
    let first = node.field("consequence")?;
    let second = else_content(alternative);
    let binds_names = matches!(node.field("condition")?.kind(), "let_condition" | "let_chain");
    let indent = |block: Node| {
        starts_line(file.source, block.start_byte()).then(|| indentation(file.source, block.start_byte()))
    };
    let fits = is_block(first) && is_block(second) && indent(first) == indent(second);
    (fits && !binds_names && !alternative.has_comment()).then(|| file.swap(first, second))
}
