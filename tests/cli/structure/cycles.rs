//! Finds import cycles between the files of a folder. A subfolder counts as one member of its parent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::paths::{FilePaths, Segments};

/// For each file or subfolder, the others of the same folder that it uses, and the names that it takes from them.
type Graph = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// A source file, with its path below `src/`.
struct File {
    name: String,
    paths: FilePaths,
}

/// The files that are compiled without `cfg(test)`, by their module's path from `crate`.
struct Crate(BTreeMap<Segments, File>);

/// Describes the shortest cycle through each use that is part of one. `sources` are paths below `src/`, and texts.
pub fn cycles(sources: &[(String, String)]) -> Vec<String> {
    let graph = Crate::read(sources).graph();
    let mut found = BTreeSet::new();
    for (user, used) in &graph {
        for next in used.keys() {
            let Some(mut cycle) = shortest_route(&graph, next, user) else { continue };
            // Every use in a cycle finds it, so each starts at the same member.
            let first = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap();
            cycle.rotate_left(first);
            found.insert(cycle);
        }
    }
    found.iter().map(|cycle| describe(&graph, cycle)).collect()
}

fn shortest_route<'a>(graph: &'a Graph, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
    let mut routes = VecDeque::from([vec![from]]);
    let mut seen = BTreeSet::from([from]);
    while let Some(route) = routes.pop_front() {
        let last = *route.last().unwrap();
        if last == to {
            return Some(route);
        }
        for next in graph.get(last).into_iter().flat_map(BTreeMap::keys) {
            if seen.insert(next) {
                routes.push_back([&route[..], &[next.as_str()]].concat());
            }
        }
    }
    None
}

fn describe(graph: &Graph, cycle: &[&str]) -> String {
    let mut lines = Vec::new();
    for (at, &user) in cycle.iter().enumerate() {
        let used = cycle[(at + 1) % cycle.len()];
        let names = Vec::from_iter(graph[user][used].iter().cloned());
        lines.push(format!("{user} uses {used} ({})", names.join(", ")));
    }
    lines.join("\n")
}

fn module_of(file: &str) -> Segments {
    let path = format!("crate/{}", file.trim_end_matches(".rs"));
    let path = if file == "lib.rs" { "crate" } else { path.trim_end_matches("/mod") };
    path.split('/').map(str::to_owned).collect()
}

impl Crate {
    fn read(sources: &[(String, String)]) -> Self {
        let mut files = BTreeMap::new();
        for (name, text) in sources {
            let module = module_of(name);
            let paths = FilePaths::read(&module, text);
            files.insert(module, File { name: name.clone(), paths });
        }
        let tests: Vec<Segments> = files.values().flat_map(|file| file.paths.test_modules.clone()).collect();
        files.retain(|module, _| !tests.iter().any(|test| module.starts_with(test)));
        Self(files)
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (module, file) in &self.0 {
            let used = file.paths.used.iter().filter_map(|path| self.look_up(module, path, true));
            // A folder that offers the names of its own files does not depend on those files.
            let re_exported =
                file.paths.re_exported.iter().filter_map(|path| self.look_up(module, path, true));
            let re_exported = re_exported.filter(|(target, _)| !target.starts_with(module));
            for (target, name) in used.chain(re_exported).filter(|(target, _)| target != module) {
                let depth = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
                let uses = graph.entry(self.member(module, depth)).or_default();
                uses.entry(self.member(&target, depth)).or_default().insert(name);
            }
        }
        graph
    }

    /// The file or subfolder that holds `module`, in the folder that its first `depth` segments name.
    fn member(&self, module: &[String], depth: usize) -> String {
        match module.get(..=depth) {
            Some(child) if self.is_folder(child) => format!("{}/", child[1..].join("/")),
            _ => self.0[module].name.clone(),
        }
    }

    fn is_folder(&self, module: &[String]) -> bool {
        let next = self.0.range(module.to_vec()..).find(|(other, _)| *other != module);
        next.is_some_and(|(other, _)| other.starts_with(module))
    }

    /// Follows `path` down from `module`. It ends at the first module that is a plain file.
    fn descend(&self, module: &[String], path: &[String]) -> (Segments, String) {
        let name = path.first().or(module.last()).unwrap();
        let child = [module, std::slice::from_ref(name)].concat();
        let inner = if self.is_folder(module) { self.look_up(module, path, true) } else { None };
        match inner {
            Some(found) => found,
            None if !path.is_empty() && self.0.contains_key(&child) => (child, name.clone()),
            None => (module.to_vec(), name.clone()),
        }
    }

    /// The module whose file defines what `path` names in `module`, and that name. `None` if it is not ours.
    ///
    /// The path of an import is looked up without the imports, or `use anyhow::anyhow` would lead to itself.
    fn look_up(&self, module: &[String], path: &[String], with_imports: bool) -> Option<(Segments, String)> {
        let (first, rest) = path.split_first()?;
        let child = [module, std::slice::from_ref(first)].concat();
        // A module's name with nothing after it is a variable or a function that is spelled the same.
        if self.0.contains_key(&child) && !rest.is_empty() {
            return Some(self.descend(&child, rest));
        }
        if first == "crate" {
            return Some(self.descend(&module[..1], rest));
        }
        let paths = &self.0.get(module).filter(|_| with_imports)?.paths;
        if let Some(import) = paths.imports.get(first) {
            return self.look_up(module, &[import, rest].concat(), false);
        }
        let through_glob = |glob: &Segments| self.look_up(module, &[glob, path].concat(), false);
        let mut found = paths.globs.iter().filter_map(through_glob);
        found.find(|(target, name)| self.0[target].paths.defined.contains(name))
    }
}

fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    let sources: Vec<_> = files.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect();
    cycles(&sources)
}

/// The cycles of a folder in which `b.rs` uses `a.rs`, and `a.rs` holds `code`.
fn cycles_with(code: &str) -> Vec<String> {
    cycles_in(&[
        ("lib.rs", "mod m;"),
        ("m/mod.rs", "mod a; mod b; mod c; pub use a::A; pub use b::{B, B as Alias}; pub use c::*;"),
        ("m/a.rs", code),
        ("m/b.rs", "use super::A; pub struct B;"),
        ("m/c.rs", "pub struct C;"),
    ])
}

#[test]
fn every_way_to_use_a_file_closes_a_cycle() {
    for code in [
        "use super::B;",
        "use super::b::B;",
        "use crate::m::B;",
        "use super::Alias;",
        "use super::{C, B as Other};",
        "use crate::{m::{c::C, b::{B,}}};",
        "pub use super::b::B;",
        "use crate::m::{self as own}; fn f(_: own::B) {}",
        "use super::*; fn f(_: B) {}",
        "fn f() { use super::B; }",
        "fn f() { super::B::new(); }",
        "fn f() -> A { A { ..super::B::new() } }",
        "fn f() { super::B::<u8>::new(); }",
        "fn f() -> Vec<crate::m::B> { todo!() }",
        r#"fn f() { println!("{}", json!({"key": [super::B]})); }"#,
        "macro_rules! make { () => { $crate::m::B }; }",
        "pub struct A(pub (super::B, u8));",
        "mod inner { use super::super::B; }",
        "#[cfg(test)] mod tests {} use super::B;",
        "#[cfg(test)] fn helper() {} mod inner { use crate::m::B; }",
        "#[cfg(not(test))] mod inner { use crate::m::B; }",
    ] {
        assert_eq!(cycles_with(code), ["m/a.rs uses m/b.rs (B)\nm/b.rs uses m/a.rs (A)"], "{code}");
    }
}

#[test]
fn comments_strings_tests_and_other_names_close_no_cycle() {
    for code in [
        "// use super::B;\n/* super::B */ /// [`super::B`]\nstruct A;",
        r##"const TEXTS: [&str; 2] = ["super::B", r#"" use super::B; ""#];"##,
        "#[cfg(test)] mod tests { use crate::m::B; }",
        "#[cfg(test)] #[expect(unused)] pub(super) mod tests { use crate::m::B; }",
        "mod inner { use super::B; } struct B;",
        "use super::C; use other::b::B; use anyhow::anyhow; fn f(b: B) { anyhow!(b); }",
        "use super::*; fn f(_: C) {}",
        "pub(in crate::m::b) struct A;",
    ] {
        assert_eq!(cycles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_longer_cycle_is_described_once_with_its_names() {
    let found = cycles_in(&[
        ("m/mod.rs", "pub use a::*; pub use b::{B, make}; pub use c::C;"),
        ("m/a.rs", "use super::{B, make}; pub struct A;"),
        ("m/b.rs", "use super::c;"),
        ("m/c.rs", "use super::A;"),
        ("m/d.rs", "use super::{A, B, C};"),
    ]);
    assert_eq!(found, ["m/a.rs uses m/b.rs (B, make)\nm/b.rs uses m/c.rs (c)\nm/c.rs uses m/a.rs (A)"]);
}

#[test]
fn a_subfolder_is_one_member_of_its_parent_and_has_cycles_of_its_own() {
    let found = cycles_in(&[
        ("m/mod.rs", "pub use a::A; pub use sub::X;"),
        ("m/a.rs", "use super::X;"),
        ("m/sub/mod.rs", "pub use x::X;"),
        ("m/sub/x.rs", "use super::y::Y;"),
        ("m/sub/y.rs", "use crate::m::X;"),
        ("m/sub/z.rs", "use super::super::A;"),
    ]);
    let outer = "m/a.rs uses m/sub/ (X)\nm/sub/ uses m/a.rs (A)";
    assert_eq!(found, [outer, "m/sub/x.rs uses m/sub/y.rs (Y)\nm/sub/y.rs uses m/sub/x.rs (X)"]);
}

#[test]
fn mod_rs_takes_part_through_its_code_but_not_through_its_re_exports() {
    let with = |mod_rs| cycles_in(&[("m/mod.rs", mod_rs), ("m/a.rs", "use super::Kind;")]);
    assert_eq!(with("mod a; pub use a::A; pub trait Kind { fn f(a: u8); }"), [""; 0]);
    assert_eq!(with("pub use a::run; pub trait Kind { fn run(&self) { self.run() } }"), [""; 0]);
    for mod_rs in ["pub trait Kind {} fn f(_: a::A) {}", "pub use a::A; pub trait Kind { fn f(_: A); }"] {
        assert_eq!(with(mod_rs), ["m/a.rs uses m/mod.rs (Kind)\nm/mod.rs uses m/a.rs (A)"], "{mod_rs}");
    }
}

#[test]
fn test_files_are_left_out() {
    let with = |mod_rs| {
        cycles_in(&[
            ("m/mod.rs", mod_rs),
            ("m/checks/mod.rs", "mod x; mod y;"),
            ("m/checks/x.rs", "use super::y::Y;"),
            ("m/checks/y.rs", "use super::x::X;"),
        ])
    };
    assert_eq!(with("mod checks;").len(), 1);
    assert_eq!(with("#[cfg(test)] mod checks;"), [""; 0]);
}
