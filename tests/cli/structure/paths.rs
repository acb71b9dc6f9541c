//! Reads the paths that one Rust file names.
//!
//! It works on tokens and not on a syntax tree, because a parser does not look inside macro calls.

use std::collections::{HashMap, HashSet};

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// A path, split at `::`.
pub type Segments = Vec<String>;

const DEFINING_KEYWORDS: [&str; 8] = ["const", "enum", "fn", "static", "struct", "trait", "type", "union"];

/// What a file names and defines outside its `#[cfg(test)]` modules.
///
/// A path that starts with `super` or `self` is rewritten to start with `crate`.
#[derive(Default)]
pub struct FilePaths {
    /// The paths in its code and in its private `use` declarations.
    pub used: Vec<Segments>,
    /// The paths in its `pub use` declarations.
    pub re_exported: Vec<Segments>,
    /// The path that each imported or re-exported name stands for.
    pub imports: HashMap<String, Segments>,
    /// The paths that it imports with `::*`.
    pub globs: Vec<Segments>,
    /// The names of its top-level items.
    pub defined: HashSet<String>,
    /// The modules that it declares under `#[cfg(test)]`.
    pub test_modules: Vec<Segments>,
}

/// One path of a brace group, with the name that it is imported under.
struct Leaf {
    path: Segments,
    name: String,
}

impl FilePaths {
    /// Reads the file that holds `module`, which is a path from `crate`.
    pub fn read(module: &[String], text: &str) -> Self {
        let tokens = Vec::from_iter(text.parse::<TokenStream>().unwrap());
        let mut file = Self::default();
        for pair in tokens.windows(2) {
            if DEFINING_KEYWORDS.iter().any(|keyword| is_word(&pair[0], keyword)) {
                file.defined.insert(pair[1].to_string());
            }
        }
        file.scan(module, &tokens);
        file
    }

    fn scan(&mut self, module: &[String], mut tokens: &[TokenTree]) {
        // Both describe the item that is being read, and are cleared at its end.
        let mut is_test_only = false;
        let mut is_public = false;
        while let [first, rest @ ..] = tokens {
            tokens = match (first, rest) {
                (_, [attribute, rest @ ..]) if is_mark(first, '#') && is_cfg_test(attribute) => {
                    is_test_only = true;
                    rest
                }
                _ if is_word(first, "pub") => {
                    is_public = true;
                    skip_restriction(rest)
                }
                (_, [TokenTree::Ident(name), body, ..]) if is_word(first, "mod") => {
                    let inner = [module, &[name.to_string()]].concat();
                    if is_test_only {
                        self.test_modules.push(inner);
                    } else if let TokenTree::Group(body) = body {
                        self.scan(&inner, &Vec::from_iter(body.stream()));
                    }
                    is_test_only = false;
                    is_public = false;
                    &rest[2..]
                }
                _ if is_word(first, "use") => {
                    let mut leaves = Vec::new();
                    let rest = read_path(rest, Vec::new(), &mut leaves);
                    for leaf in leaves {
                        self.add_import(from_crate(module, leaf.path), leaf.name, is_public);
                    }
                    rest
                }
                (_, [second, rest @ ..]) if is_mark(first, '.') && is_mark(second, '.') => rest,
                // The name of a field, a method or a new function is not a path.
                (_, [TokenTree::Ident(_), rest @ ..]) if is_mark(first, '.') || is_word(first, "fn") => rest,
                (TokenTree::Ident(_), _) => {
                    let mut leaves = Vec::new();
                    let rest = read_path(tokens, Vec::new(), &mut leaves);
                    self.used.extend(leaves.into_iter().map(|leaf| from_crate(module, leaf.path)));
                    rest
                }
                (TokenTree::Group(group), _) => {
                    self.scan(module, &Vec::from_iter(group.stream()));
                    if group.delimiter() == Delimiter::Brace {
                        is_test_only = false;
                        is_public = false;
                    }
                    rest
                }
                _ => {
                    if is_mark(first, ';') {
                        is_test_only = false;
                        is_public = false;
                    }
                    rest
                }
            };
        }
    }

    fn add_import(&mut self, path: Segments, name: String, is_public: bool) {
        if name == "*" {
            self.globs.push(path.clone());
        } else {
            self.imports.insert(name, path.clone());
        }
        if is_public {
            self.re_exported.push(path);
        } else {
            self.used.push(path);
        }
    }
}

/// Reads a path that may end in a brace group, `*` or `as NAME`. Returns the tokens that follow it.
fn read_path<'a>(tokens: &'a [TokenTree], mut path: Segments, leaves: &mut Vec<Leaf>) -> &'a [TokenTree] {
    match tokens {
        [TokenTree::Ident(segment), rest @ ..] => {
            // In `a::{self}`, the path is `a`.
            if segment != "self" || path.is_empty() {
                path.push(segment.to_string());
            }
            if let Some(rest) = skip_separator(rest) {
                return read_path(rest, path, leaves);
            }
            let name = match rest {
                [keyword, alias, ..] if is_word(keyword, "as") => alias.to_string(),
                _ => path.last().unwrap().clone(),
            };
            leaves.push(Leaf { path, name });
            rest
        }
        [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            for member in Vec::from_iter(group.stream()).split(|token| is_mark(token, ',')) {
                if !member.is_empty() {
                    read_path(member, path.clone(), leaves);
                }
            }
            rest
        }
        [star, rest @ ..] if is_mark(star, '*') => {
            leaves.push(Leaf { path, name: "*".into() });
            rest
        }
        // Generic arguments follow, as in `super::parse::<T>`.
        _ => {
            if let Some(name) = path.last().cloned() {
                leaves.push(Leaf { path, name });
            }
            tokens
        }
    }
}

/// Replaces a leading `self` or `super` in a path that is written in `module`.
fn from_crate(module: &[String], path: Segments) -> Segments {
    let relative = path.iter().take_while(|segment| *segment == "self" || *segment == "super").count();
    if relative == 0 {
        return path;
    }
    let levels_up = path.iter().filter(|segment| *segment == "super").count();
    [&module[..module.len() - levels_up], &path[relative..]].concat()
}

/// The tokens after a leading `::`, if there is one.
fn skip_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let [TokenTree::Punct(first), second, rest @ ..] = tokens else { return None };
    (first.as_char() == ':' && first.spacing() == Spacing::Joint && is_mark(second, ':')).then_some(rest)
}

/// Skips what follows `pub` in `pub(super)` or `pub(in crate::a)`, which uses nothing.
fn skip_restriction(tokens: &[TokenTree]) -> &[TokenTree] {
    let [TokenTree::Group(group), rest @ ..] = tokens else { return tokens };
    match &Vec::from_iter(group.stream())[..] {
        [_] => rest,
        [first, ..] if is_word(first, "in") => rest,
        _ => tokens,
    }
}

fn is_cfg_test(attribute: &TokenTree) -> bool {
    attribute.to_string().replace(' ', "") == "[cfg(test)]"
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
