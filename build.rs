//! Embeds every folder of `baselines/` in the binary, for `metaharness init --example`.

#![expect(clippy::disallowed_methods, reason = "the crate is not built yet")]

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What running an example in place leaves behind.
const LITTER: [&str; 9] = [
    "coding-tool/baseline/local",
    "runs",
    "experiments",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".venv",
    ".DS_Store",
];
/// Its paths start at the root of this repository, so it is of no use elsewhere.
const QUICK_START: &str = "router/quickstart";

/// Lists the files below `folder`. Links are followed, since an unpacked example must stand alone.
fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if LITTER.iter().chain([&QUICK_START]).any(|name| path.ends_with(name)) {
            continue;
        }
        if path.is_dir() { collect(&path, files)? } else { files.push(path) }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=baselines");
    // Every job starts the program anew. Unoptimized, it would spend most of that start on 250,000 relocations.
    if env::var("OPT_LEVEL")? == "0" && env::var("TARGET")?.ends_with("linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    let mut files = Vec::new();
    collect(Path::new("baselines"), &mut files)?;
    files.sort();
    let mut table = String::from("&[\n");
    for file in files {
        let name = file.to_str().ok_or_else(|| format!("{}: the name is not UTF-8", file.display()))?;
        let Some((example, path)) = name["baselines/".len()..].split_once('/') else { continue };
        // Not the file's mode, which an sdist does not keep.
        let executable = fs::read(&file).map_err(|error| format!("{name}: {error}"))?.starts_with(b"#!");
        let bytes = format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {name:?}))");
        writeln!(table, "({example:?}, {path:?}, {executable}, {bytes}),")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("examples.rs"), table + "]\n")?)
}
