//! Separates a Rust file's tests from its code, and puts another version's tests in their place.

use std::ops::Range;

use tree_sitter::Node;

use super::attributes::Attribute;
use super::language::Language;
use super::tree::{NodeExt, newline, starts_line};

/// The code without its test items, and the test items with their attributes and comments.
pub fn split_inline_tests(rust_source: &str) -> (String, String) {
    let outline = Outline::of(rust_source);
    let tests = outline.tests().map(|test| format!("{}{}", test.text, newline(rust_source))).collect();
    (without(rust_source, outline.tests()), tests)
}

/// The code of `work` with the test items of `tests_from` in place of its own.
pub fn with_inline_tests(work: &str, tests_from: &str) -> String {
    let own = Outline::of(work);
    let wanted = Outline::of(tests_from);
    if wanted.is_all_tests {
        return tests_from.to_owned();
    }
    // These would switch off the tests that are put in.
    let is_obstacle = |item: &&Item| {
        item.role == Role::Switch && !wanted.items.iter().any(|other| other.identity() == item.identity())
    };
    let obstacles: Vec<_> = own.items.iter().filter(is_obstacle).collect();
    if obstacles.is_empty() && own.tests().map(Item::identity).eq(wanted.tests().map(Item::identity)) {
        return work.to_owned();
    }
    let mut code = without(work, own.tests().chain(obstacles));
    let outline = Outline::of(&code);
    let mut additions: Vec<_> = (0..wanted.items.len())
        .filter(|&index| wanted.items[index].role == Role::Test)
        .map(|index| outline.place(&wanted.items[index], &wanted.items[index + 1..], newline(tests_from)))
        .collect();
    additions.sort_by_key(|(at, _)| *at);
    for (at, text) in additions.iter().rev() {
        code.insert_str(*at, text);
    }
    code
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Code,
    Test,
    /// An attribute that can hide tests: `#![cfg(not(test))]`, or one that has no item after it.
    Switch,
}

struct Item<'s> {
    role: Role,
    /// The headers of the inline modules and `impl` blocks around it, outermost first.
    scope: Vec<String>,
    /// What precedes its body, by which it is known in another version of the file.
    header: String,
    text: &'s str,
    /// The text, and the white space before it.
    range: Range<usize>,
}

impl Item<'_> {
    fn identity(&self) -> (&[String], &str) {
        (&self.scope, self.text)
    }
}

struct Outline<'s> {
    source: &'s str,
    items: Vec<Item<'s>>,
    /// Each scope, and where its last item ends.
    ends: Vec<(Vec<String>, usize)>,
    /// The file has `#![cfg(test)]`.
    is_all_tests: bool,
}

impl<'s> Outline<'s> {
    fn of(source: &'s str) -> Self {
        let tree = Language::Rust.parse(source);
        let is_all_tests = has_inner_test_attribute(tree.root_node(), source);
        let ends = vec![(Vec::new(), source.trim_end().len())];
        let mut outline = Self { source, items: Vec::new(), ends, is_all_tests };
        if is_all_tests {
            outline.add(Role::Test, &[], String::new(), 0..source.len());
        } else {
            outline.read(tree.root_node(), &[]);
        }
        outline
    }

    fn tests(&self) -> impl Iterator<Item = &Item<'s>> {
        self.items.iter().filter(|item| item.role == Role::Test)
    }

    fn read(&mut self, list: Node, scope: &[String]) {
        let source = self.source;
        let mut leading = Vec::new();
        for node in list.named_children(&mut list.walk()) {
            if node.is_comment() || node.kind() == "attribute_item" {
                leading.push(node);
                continue;
            }
            let before = std::mem::take(&mut leading);
            if node.is_error() {
                self.read(node, scope);
            } else if let Some(inner) = Attribute::of(node, source) {
                let role = if inner.excludes(true) { Role::Switch } else { Role::Code };
                self.add(role, scope, node.text(source).to_owned(), node.byte_range());
            } else {
                self.read_item(node, &before, scope);
            }
        }
        if !list.is_error() {
            for dangling in leading.iter().filter(|node| !node.is_comment()) {
                self.add(Role::Switch, scope, String::new(), dangling.byte_range());
            }
        }
    }

    fn read_item(&mut self, node: Node, leading: &[Node], scope: &[String]) {
        let source = self.source;
        let attributes: Vec<_> = leading.iter().filter_map(|node| Attribute::of(*node, source)).collect();
        let body = node.field("body");
        let members = body.filter(|_| matches!(node.kind(), "mod_item" | "impl_item"));
        let is_test = attributes.iter().any(Attribute::is_for_tests)
            || members.is_some_and(|members| has_inner_test_attribute(members, source));
        let header = header(node, &attributes, source);
        let range = item_start(node, leading, source)..node.end_byte();
        self.add(if is_test { Role::Test } else { Role::Code }, scope, header.clone(), range);
        if let Some(members) = members.filter(|_| !is_test) {
            let scope = [scope, &[header]].concat();
            let inside = members.text(source).strip_suffix('}').unwrap_or(members.text(source));
            self.ends.push((scope.clone(), members.start_byte() + inside.trim_end().len()));
            self.read(members, &scope);
        }
    }

    fn add(&mut self, role: Role, scope: &[String], header: String, range: Range<usize>) {
        let text = self.source[range.clone()].trim_end();
        let range = self.source[..range.start].trim_end().len()..range.start + text.len();
        self.items.push(Item { role, scope: scope.to_vec(), header, text, range });
    }

    /// Where to insert `test`, and as what text. It stays ahead of the items that followed it, which may use
    /// its macros. A module or an `impl` block that is gone is written again around it.
    fn place(&self, test: &Item, later: &[Item], newline: &str) -> (usize, String) {
        let mut followers = later.iter().filter(|item| item.role == Role::Code && item.scope == test.scope);
        let follower = followers.find_map(|follower| {
            self.items.iter().find(|item| item.scope == follower.scope && item.header == follower.header)
        });
        let mut text = test.text.to_owned();
        let mut scope = &test.scope[..];
        let end = loop {
            if let Some((_, end)) = self.ends.iter().find(|(known, _)| known == scope) {
                break *end;
            }
            let (header, outer) = scope.split_last().expect("the file itself is a scope");
            text = format!("{header} {{{newline}{text}{newline}}}");
            scope = outer;
        };
        let indent = "    ".repeat(scope.len());
        match follower.map_or(end, |follower| follower.range.start) {
            0 => (0, format!("{text}{newline}{newline}")),
            at => (at, format!("{newline}{newline}{indent}{text}")),
        }
    }
}

fn has_inner_test_attribute(list: Node, source: &str) -> bool {
    let inner = list.parts().into_iter().filter(|node| node.kind() == "inner_attribute_item");
    inner.filter_map(|node| Attribute::of(node, source)).any(|attribute| attribute.is_for_tests())
}

/// An item up to its body, with its conditions. A module's visibility is left out, since it does not
/// make it another module.
fn header(node: Node, attributes: &[Attribute], source: &str) -> String {
    let conditions: String =
        attributes.iter().filter_map(Attribute::condition).map(|it| format!("#[cfg({it})] ")).collect();
    match node.field("name").filter(|_| node.kind() == "mod_item") {
        Some(name) => format!("{conditions}mod {}", name.text(source)),
        None => {
            let end = node.field("body").map_or(node.end_byte(), |body| body.start_byte());
            format!("{conditions}{}", source[node.start_byte()..end].trim_end())
        }
    }
}

/// Where an item starts, counting its attributes, its docs and the comments right above them.
fn item_start(node: Node, leading: &[Node], source: &str) -> usize {
    let belongs = |node: &Node| !node.is_comment() || node.field("outer").is_some();
    let first = leading.iter().position(belongs).unwrap_or(leading.len());
    let mut start = leading.get(first).unwrap_or(&node).start_byte();
    for comment in leading[..first].iter().rev() {
        let is_adjacent = source[comment.end_byte()..start].matches('\n').count() <= 1;
        if !is_adjacent || comment.field("inner").is_some() || !starts_line(source, comment.start_byte()) {
            break;
        }
        start = comment.start_byte();
    }
    start
}

fn without<'a>(source: &str, items: impl Iterator<Item = &'a Item<'a>>) -> String {
    let mut ranges: Vec<_> = items.map(|item| item.range.clone()).collect();
    ranges.sort_by_key(|range| range.start);
    let mut code = String::new();
    let mut from = 0;
    for range in &ranges {
        code.push_str(&source[from..range.start]);
        from = range.end;
        // What shared the item's last line must not slide into a comment on the line above.
        if !source[from..].lines().next().unwrap_or_default().trim().is_empty() {
            code.push_str(newline(source));
        }
    }
    code.push_str(&source[from..]);
    if ranges.first().is_some_and(|range| range.start == 0) { code.trim_start().to_owned() } else { code }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "//! Sums.\n\npub fn one() -> u8 {\n    1\n}\n";
    const TESTS: &str = "/// Docs.\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn real() {}\n}\n";

    fn original() -> String {
        format!("{CODE}\n{TESTS}")
    }

    #[test]
    fn every_form_of_test_item_is_split_off() {
        for tests in [
            TESTS,
            "#[cfg(test)]\nmod tests;\n",
            "#[cfg(all(unix, test))]\nuse std::fs;\n",
            "// Why.\n#[allow(unused)]\n#[cfg( test )]\nimpl A {}\n",
            "#[tokio::test(flavor = \"multi_thread\")]\nasync fn a() {}\n",
            "mod tests {\n    #![cfg(test)]\n}\n",
        ] {
            assert_eq!(split_inline_tests(&format!("{CODE}\n{tests}")), (CODE.into(), tests.into()));
        }
        let whole = "#![cfg(test)]\nfn helper() {}\n";
        assert_eq!(split_inline_tests(whole), (String::new(), whole.into()));
        assert_eq!(with_inline_tests("fn helper() { cheat() }", whole), whole);
    }

    #[test]
    fn code_that_only_mentions_tests_is_code() {
        let source = "#[cfg(not(test))]\nfn a() {}\n#[cfg(any(test, unix))]\nfn b() {}\n\
                      #[cfg(feature = \"test\")]\nfn c() {}\nconst D: &str = \"#[test] fn d() {}\";\n";
        assert_eq!(split_inline_tests(source), (source.into(), String::new()));
    }

    #[test]
    fn the_tests_are_replaced_and_the_code_is_kept() {
        let fixed = original().replace("    1", "    2");
        assert_eq!(with_inline_tests(&fixed, &original()), fixed);
        assert_eq!(with_inline_tests(&fixed.replace("real", "own"), &original()), fixed);
        assert_eq!(with_inline_tests(CODE, &original()), original());
        assert_eq!(with_inline_tests(&original(), CODE), CODE);
        let crlf = |text: &str| text.replace('\n', "\r\n");
        assert_eq!(with_inline_tests(&crlf(CODE), &crlf(&original())), crlf(&original()));
    }

    #[test]
    fn tests_return_to_their_own_place() {
        let source = "#[cfg(test)]\n#[macro_use]\nmod macros;\n\n#[test]\nfn first() {}\n\nmod a {\n    \
                      fn f() {}\n\n    #[test]\n    fn t() {}\n}\n\nimpl A {\n\n    #[cfg(test)]\n    fn g() {}\n}\n";
        let (code, _) = split_inline_tests(source);
        assert_eq!(code, "mod a {\n    fn f() {}\n}\n\nimpl A {\n}\n");
        assert_eq!(with_inline_tests(&code, source), source);
        assert!(with_inline_tests("fn f() {}\n", source).contains("mod a {\n#[test]\n    fn t() {}\n}"));
    }

    #[test]
    fn the_real_tests_cannot_be_switched_off() {
        for work in [
            format!("#![cfg(not(test))]\n{}", original()),
            format!("{CODE}#[cfg(any())]\n"),
            original().replace("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]"),
        ] {
            assert_eq!(with_inline_tests(&work, &original()), original());
        }
        let unmarked = original().replace("#[cfg(test)]\n", "").replace("real", "own");
        let merged = with_inline_tests(&unmarked, &original());
        assert!(merged.ends_with(TESTS) && !merged.contains("own"), "{merged}");
    }

    #[test]
    fn source_that_is_cut_off_anywhere_still_gets_the_tests() {
        let source = format!("mod é {{\n    #[test]\n    fn a() {{}}\n}}\n{}", original());
        for (end, _) in source.char_indices() {
            assert!(with_inline_tests(&source[..end], &original()).contains(TESTS.trim_end()), "{end}");
        }
    }
}
