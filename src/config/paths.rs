//! The names of a project's own files and folders.

use std::path::{Path, PathBuf};

/// The config file's name.
pub const CONFIG_FILE: &str = "metaharness.json";
/// Where `init` puts the config's schema.
pub const SCHEMA_FILE: &str = "metaharness.schema.json";

/// Resolves links and `..` in as much of `path` as exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    })
}

/// The runs folder where no config names one: `runs`, unless the user has such a folder, as for TensorBoard.
pub fn default_runs_dir(dir: &Path) -> &'static str {
    const SPARE: &str = "metaharness-runs";
    let runs = dir.join("runs");
    let is_ours = match std::fs::read_dir(&runs) {
        Ok(entries) => {
            let paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            paths.iter().any(|path| path.join("run_config.json").exists())
                || paths.iter().all(|path| {
                    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".new-"))
                })
                || std::fs::read(runs.join(".gitignore")).is_ok_and(|text| text == b"*\n")
        }
        Err(_) => runs.symlink_metadata().is_err(),
    };
    if is_ours && !dir.join(SPARE).is_dir() { "runs" } else { SPARE }
}
