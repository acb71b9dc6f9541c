//! Removes a branch, a statement or a call.

use tree_sitter::Node;

use super::file::{Edit, File, replace};
use super::language::Language;
use super::shapes::{
    assigned, called_name, else_content, is_block, is_call, is_docstring, is_exit, is_if, is_member,
    statements,
};
use super::skipped::is_left_alone;
use super::tree::{NodeExt, words};

/// Without one of these calls a program hangs, goes on where it cannot, or only gets slower.
const NEEDED_CALLS: &[&str] = &[
    "abort",
    "acquire",
    "done",
    "exit",
    "lock",
    "notify",
    "notify_all",
    "notify_one",
    "panic",
    "release",
    "reserve",
    "resolve",
    "rlock",
    "runlock",
    "super",
    "unlock",
    "wait",
];

/// Python's and JavaScript's methods that return a value like the one that they are called on.
const REFINING_METHODS: &[&str] = &[
    "casefold",
    "concat",
    "filter",
    "lower",
    "lstrip",
    "removeprefix",
    "removesuffix",
    "replace",
    "replaceAll",
    "reverse",
    "rstrip",
    "slice",
    "sort",
    "strip",
    "substring",
    "toLowerCase",
    "toUpperCase",
    "trim",
    "trimEnd",
    "trimStart",
    "upper",
];

pub fn edits(file: File, node: Node) -> Vec<Edit> {
    let edits = [statement(file, node), alternative(file, node), case(file, node), refinement(file, node)];
    edits.into_iter().flatten().collect()
}

fn content(statement: Node) -> Node {
    let inner = (statement.kind() == "expression_statement").then(|| statement.parts().pop());
    inner.flatten().unwrap_or(statement)
}

fn statement(file: File, node: Node) -> Option<Edit> {
    let list = node
        .parent()
        .filter(|&list| is_block(list) || matches!(list.kind(), "statement_list" | "switch_case"))?;
    let is_statement = |part: &Node| !is_docstring(*part) && list.field("value") != Some(*part);
    let siblings: Vec<_> = list.parts().into_iter().filter(is_statement).collect();
    // An empty block would show where something is missing.
    if siblings.len() < 2 || !siblings.contains(&node) || has_attribute(node) {
        return None;
    }
    let inner = content(node);
    let is_removable = if is_if(inner) {
        inner.field("alternative").is_none()
    } else if is_exit(inner) {
        let owner = node.ancestors().find(|&it| is_block(it))?.parent()?;
        list.kind() != "switch_case" && is_if(owner) && owner.field("alternative").is_none()
    } else if let Some(target) = assigned(inner) {
        file.language != Language::Python || inner.kind() != "assignment" || is_rebinding(file, node, target)
    } else {
        // Rust's last expression is the value of its block, and is no `expression_statement`.
        inner != node && is_optional_call(file, inner)
    };
    (is_removable && !is_left_alone(file, inner)).then(|| file.remove_lines(node))?
}

fn has_attribute(node: Node) -> bool {
    node.prev_named_sibling().is_some_and(|before| before.kind() == "attribute_item")
}

fn is_optional_call(file: File, mut node: Node) -> bool {
    while let ("await" | "await_expression" | "try_expression", [inner]) = (node.kind(), &node.parts()[..]) {
        node = *inner;
    }
    is_call(node) && !NEEDED_CALLS.contains(&called_name(node, file.source).to_lowercase().as_str())
}

/// Whether a Python assignment's target exists without it. A `NameError` would name the place.
fn is_rebinding(file: File, statement: Node, target: Node) -> bool {
    if matches!(target.kind(), "attribute" | "subscript") {
        return true;
    }
    let names_target = |node: Node| words(file.text(node)).any(|word| word == file.text(target));
    statement.ancestors().any(|outer| {
        let earlier = outer.parts().into_iter().filter(|part| part.end_byte() <= statement.start_byte());
        let mut bindings =
            earlier.filter_map(|part| assigned(content(part))).chain(outer.field("parameters"));
        bindings.any(names_target)
    })
}

/// Removes an `else`, or one `else if` of a chain.
fn alternative(file: File, node: Node) -> Option<Edit> {
    if file.language == Language::Python {
        let is_clause =
            matches!(node.kind(), "elif_clause" | "else_clause") && node.parent().is_some_and(is_if);
        return is_clause.then(|| file.remove_lines(node))?;
    }
    let alternative = node.field("alternative").filter(|_| is_if(node) && !node.has_comment())?;
    let consequence = node.field("consequence")?;
    let removed = else_content(alternative);
    if let Some(rest) = removed.field("alternative").filter(|_| is_if(removed)) {
        return removed
            .field("initializer")
            .is_none()
            .then(|| replace(removed, file.text(else_content(rest))));
    }
    let is_needed = !file.is_script() && !is_if(removed) && needs_else(file, node, consequence);
    (!is_needed).then(|| (consequence.end_byte()..alternative.end_byte(), String::new()))
}

/// Whether a Go or Rust `if` may yield a value, or end a function that returns one.
fn needs_else(file: File, node: Node, consequence: Node) -> bool {
    let chain = node.ancestors().take_while(|&outer| is_if(outer) || outer.kind() == "else_clause");
    let first = chain.last().unwrap_or(node);
    let statement = first.parent().filter(|parent| parent.kind() == "expression_statement").unwrap_or(first);
    let is_in_list = matches!(statement.parent_kind(), "block" | "statement_list");
    let Some(last) = statements(consequence).pop() else { return !is_in_list };
    let carries_on = assigned(content(last)).is_some()
        || (last.kind() == "expression_statement" && is_optional_call(file, content(last)));
    !is_in_list || (is_last(statement) && !carries_on)
}

fn is_last(node: Node) -> bool {
    node.parent().is_some_and(|parent| parent.parts().last() == Some(&node))
}

fn case(file: File, node: Node) -> Option<Edit> {
    let is_case = |node: &Node| {
        matches!(node.kind(), "case_clause" | "switch_case" | "expression_case" | "type_case" | "match_arm")
    };
    let switch = Some(node).filter(is_case)?.parent()?;
    let cases: Vec<_> = switch.parts().into_iter().filter(is_case).collect();
    let is_removable = match file.language {
        Language::Rust => {
            let last = *cases.last()?;
            let is_covered = node != last && file.text(last.field("pattern")?) == "_";
            cases.len() > 2 && (is_covered || node.field("pattern")?.field("condition").is_some())
        }
        _ => cases.len() > 1 && !words(file.text(switch)).any(|word| word == "fallthrough"),
    };
    is_removable.then(|| file.remove_lines(node))?
}

/// Removes a call such as `.strip()` from a chain.
fn refinement(file: File, node: Node) -> Option<Edit> {
    let is_dynamic = file.language == Language::Python || file.is_script();
    let method = node.field("function").filter(|&callee| is_dynamic && is_call(node) && is_member(callee))?;
    let is_refining = REFINING_METHODS.contains(&called_name(node, file.source))
        && node.parent_kind() != "expression_statement"
        && !method.has_comment();
    let receiver = method.field("object").filter(|_| is_refining)?;
    // `x = x` would stand out, and the whole statement can be removed anyway.
    let target = node.parent().and_then(assigned).map(|target| file.text(target));
    (target != Some(file.text(receiver))).then(|| (receiver.end_byte()..node.end_byte(), String::new()))
}
