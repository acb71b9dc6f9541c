//! Finds the instruction files in a folder, with those that they link to or import.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::agent::imports;

pub(super) const INSTRUCTION_NAMES: [&str; 4] = ["AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md"];
/// The instructions of other tools, as files or folders, which none of our agents reads.
const OF_OTHER_TOOLS: [&str; 16] = [
    ".amazonq/rules",
    ".clinerules",
    ".continue/rules",
    ".cursor/rules",
    ".cursorrules",
    ".github/copilot-instructions.md",
    ".github/instructions",
    ".goosehints",
    ".junie/guidelines.md",
    ".kiro/steering",
    ".roo/rules",
    ".roorules",
    ".windsurf/rules",
    ".windsurfrules",
    "AGENT.md",
    "QWEN.md",
];
/// Instruction files below these belong to someone else, or are test data.
const FOREIGN_FOLDERS: [&str; 6] = ["node_modules", "vendor", "third_party", "fixtures", "testdata", ".venv"];

/// What a folder holds for agents to read. Paths are relative to it.
#[derive(Default)]
pub(super) struct Instructions {
    /// Those that a proposer may change.
    pub editable: BTreeSet<String>,
    /// Those of other tools, and imported files that are not prose.
    pub others: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// The text of a file, or nothing if it is a link that leads nowhere.
pub(super) fn text_of(file: &Path) -> std::io::Result<String> {
    let bytes = if file.is_file() { std::fs::read(file)? } else { Vec::new() };
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Whether an imported file is only text to read. A proposer that may edit `package.json` decides what a test is.
fn is_prose(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_for_a_build = ["requirements", "constraints", "cmakelists"].iter().any(|word| name.contains(word));
    match name.rsplit_once('.') {
        Some((_, "txt")) => !is_for_a_build,
        Some((_, ending)) => ["md", "markdown", "mdc", "mdx", "rst", "adoc"].contains(&ending),
        None => name == "readme",
    }
}

impl Instructions {
    /// Looks among `paths`, the files of `dir` that a snapshot would hold.
    pub fn of(dir: &Path, paths: &[&str]) -> Self {
        let is_foreign = |folder: &Path| {
            FOREIGN_FOLDERS.iter().any(|name| folder.ends_with(name))
                || (!folder.as_os_str().is_empty() && dir.join(folder).join(".git").exists())
        };
        let is_own = |path: &&Path| !path.ancestors().skip(1).any(is_foreign);
        let mut found = Self::default();
        let mut pending = Vec::new();
        for path in paths.iter().map(Path::new) {
            if INSTRUCTION_NAMES.iter().any(|name| path.ends_with(name)) && is_own(&path) {
                pending.push(path.to_owned());
            }
            // The rules themselves are listed as a folder, with the skills.
            if path.starts_with(".claude/rules") && is_prose(path) {
                let imported = found.follow_imports(dir, path, paths);
                pending.extend(imported.into_iter().filter(|file| !file.starts_with(".claude/rules")));
            }
            let other = path.ancestors().find(|part| OF_OTHER_TOOLS.iter().any(|name| part.ends_with(name)));
            found.others.extend(other.filter(is_own).map(|path| path.to_string_lossy().into_owned()));
        }
        while let Some(path) = pending.pop() {
            if found.editable.insert(path.to_string_lossy().into_owned()) {
                let target = dir.join(&path).canonicalize().ok();
                pending.extend(target.and_then(|target| Some(target.strip_prefix(dir).ok()?.to_owned())));
                pending.extend(found.follow_imports(dir, &path, paths));
            }
        }
        found.others.retain(|path| !found.editable.contains(path));
        found
    }

    /// The prose that `file` imports. Its other imports are noted.
    fn follow_imports(&mut self, dir: &Path, file: &Path, paths: &[&str]) -> Vec<PathBuf> {
        let full = dir.join(file);
        let text = text_of(&full).unwrap_or_else(|error| {
            self.warnings.push(format!("{} cannot be read ({error}); make it readable", file.display()));
            String::new()
        });
        let mut prose = Vec::new();
        for import in imports(&text) {
            let target = match import.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => full.with_file_name(&import),
            };
            // Most words with an `@` are the names of people or packages.
            let Some(target) = target.canonicalize().ok().filter(|target| target.is_file()) else { continue };
            let problem = match target.strip_prefix(dir) {
                Err(_) => {
                    "is outside this folder, so no run will copy or change it; move it in here to improve it"
                }
                Ok(path) if !paths.contains(&&*path.to_string_lossy()) => {
                    "git ignores, so no run will see it; stop ignoring it, or `git add -f` it"
                }
                Ok(path) => {
                    if is_prose(path) {
                        prose.push(path.to_owned());
                    } else {
                        self.others.insert(path.to_string_lossy().into_owned());
                    }
                    continue;
                }
            };
            self.warnings.push(format!("{} imports {import}, which {problem}", file.display()));
        }
        prose
    }
}
