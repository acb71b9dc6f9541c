//! `workspace.diff`, applied to the parent by the real `git apply`, gives exactly the candidate.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::Project;

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File(Vec<u8>, bool),
    Link(PathBuf),
}

type Tree = BTreeMap<PathBuf, Node>;

const NAMES: [&[u8]; 16] = [
    b"a",
    b"a.b",
    b"b",
    b"with space",
    b"trailing ",
    b"tab\there",
    b"new\nline",
    b"q\"uote",
    b"back\\slash",
    "caf\u{e9}".as_bytes(),
    b"not\xffutf8",
    b"-dash",
    b"*[x]",
    b"a b/c",
    b"dev/null",
    b"git~1x",
];

fn paths() -> impl Strategy<Value = PathBuf> {
    let name = prop::sample::select(&NAMES[..]).prop_map(|name| PathBuf::from(OsStr::from_bytes(name)));
    prop::collection::vec(name, 1..3).prop_map(PathBuf::from_iter)
}

fn nodes() -> impl Strategy<Value = Node> {
    let pieces =
        ["line\n", "other\n", "crlf\r\n", "no end", "\n", " \t\n", "--- a/x\n", "\\ No newline\n", "\r", "é"];
    let text = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12)
        .prop_map(|parts| parts.concat().into_bytes());
    let content =
        prop_oneof![3 => text, 1 => prop::collection::vec(any::<u8>(), 0..300), 1 => Just(Vec::new())];
    // No link here loops: git cannot turn such a one into a folder, even with a patch of its own.
    let links = paths().prop_map(|path| Node::Link(Path::new("elsewhere").join(path)));
    prop_oneof![5 => (content, any::<bool>()).prop_map(|(bytes, exec)| Node::File(bytes, exec)), 1 => links]
}

/// Adds a node, and removes whatever cannot exist beside it.
fn put(tree: &mut Tree, path: PathBuf, node: Node) {
    tree.retain(|other, _| !other.starts_with(&path) && !path.starts_with(other));
    tree.insert(path, node);
}

fn edit(tree: &mut Tree, (kind, index, path, node): (u8, prop::sample::Index, PathBuf, Node)) {
    if tree.is_empty() {
        return put(tree, path, node);
    }
    let old = tree.keys().nth(index.index(tree.len())).unwrap().clone();
    match (kind, tree.get_mut(&old).unwrap(), node) {
        (0, _, _) => {
            tree.remove(&old);
        }
        (1, Node::File(_, exec), _) => *exec = !*exec,
        (2, Node::File(bytes, _), Node::File(more, _)) => bytes.extend(more),
        (3, _, node) => put(tree, old, node),
        (4, _, node) => put(tree, old.join("below"), node),
        (_, _, node) => put(tree, path, node),
    }
}

fn write(tree: &Tree, root: &Path) {
    fs::create_dir_all(root).unwrap();
    for (path, node) in tree.iter().map(|(path, node)| (root.join(path), node)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match node {
            Node::Link(target) => std::os::unix::fs::symlink(target, path).unwrap(),
            Node::File(bytes, exec) => {
                fs::write(&path, bytes).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(if *exec { 0o755 } else { 0o644 }))
                    .unwrap();
            }
        }
    }
}

fn read(root: &Path) -> Tree {
    let node = |entry: walkdir::DirEntry| {
        let node = match entry.file_type().is_symlink() {
            true => Node::Link(fs::read_link(entry.path()).unwrap()),
            false => Node::File(
                fs::read(entry.path()).unwrap(),
                fs::metadata(entry.path()).unwrap().permissions().mode() & 0o100 != 0,
            ),
        };
        (entry.path().strip_prefix(root).unwrap().to_owned(), node)
    };
    walkdir::WalkDir::new(root)
        .into_iter()
        .flatten()
        .filter(|entry| !entry.file_type().is_dir())
        .map(node)
        .collect()
}

/// Runs one candidate for each of `children`, all from `parent`, and checks each one's patch and checkout.
fn assert_reproduced(parent: &Tree, children: &[Tree]) {
    let project = Project::empty();
    project.write("metaharness.json", r#"{"objective": "x", "accept": "greedy"}"#);
    project.tasks(serde_json::json!([{"id": "t", "type": "file_phrase", "path": "absent"}]));
    write(parent, &project.dir.join("baseline"));
    for (child, n) in children.iter().zip(1..) {
        write(child, &project.out.join(format!("c{n:04}")));
    }
    project.proposer("find . -mindepth 1 -delete; cp -a $OUT/$METAHARNESS_CANDIDATE_ID/. .");
    project.optimize(&format!("--budget {}", children.len()));
    for ((child, n), outcome) in children.iter().zip(1..).zip(project.column("outcome").as_array().unwrap()) {
        assert_eq!(outcome, if child == parent { "no-change" } else { "discard" });
        let apply = format!(
            "p=$PWD/runs/r/candidates/c{n:04}/proposal/workspace.diff; cp -a baseline applied{n}; cd applied{n}"
        );
        project.shell(&format!("{apply}; test ! -s \"$p\" || git apply \"$p\" || {{ cat \"$p\"; false; }}"));
        assert_eq!(&read(&project.dir.join(format!("applied{n}"))), child);
        project.run(&format!("checkout r c{n:04} --to copy{n}")).exits(0);
        assert_eq!(&read(&project.dir.join(format!("copy{n}"))), child);
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 60, ..Config::default() })]

    #[test]
    fn git_apply_reproduces_random_edits_of_random_trees(
        files in prop::collection::vec((paths(), nodes()), 0..14),
        edits in prop::collection::vec(prop::collection::vec((0..7u8, any::<prop::sample::Index>(), paths(), nodes()), 1..9), 4),
    ) {
        let mut parent = Tree::new();
        for (path, node) in files {
            put(&mut parent, path, node);
        }
        let child = |edits: Vec<_>| edits.into_iter().fold(parent.clone(), |mut tree, one| { edit(&mut tree, one); tree });
        assert_reproduced(&parent, &edits.into_iter().map(child).collect::<Vec<_>>());
    }
}

#[test]
fn each_small_kind_of_edit_is_a_change_by_itself() {
    let file = |bytes: &[u8], exec| Some(Node::File(bytes.to_vec(), exec));
    let parent = Tree::from([
        ("f".into(), Node::File(b"a\n".into(), false)),
        ("bin".into(), Node::File(b"\0\x01".into(), false)),
    ]);
    let edits = [
        ("bin", file(b"\0\x02", false)),
        ("f", file(b"a", false)),
        ("f", file(b"a\r\n", false)),
        ("f", None),
        ("f", file(b"", false)),
        ("empty file", file(b"", false)),
        ("f", file(b"a\n", true)),
        (".gitattributes", file(b"* text eol=lf\n", false)),
    ];
    let child = |(path, node): (&str, Option<Node>)| {
        let mut tree = parent.clone();
        tree.remove(Path::new(path));
        if let Some(node) = node {
            tree.insert(path.into(), node);
        }
        tree
    };
    assert_reproduced(&parent, &edits.map(child));
}
