//! The environment bootstrap: facts that an agent would otherwise spend its first turns finding out.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::env::Environment;
use crate::process::{check_interrupt, in_parallel};
use crate::workspace::{Baseline, enclosing_repository};

const MOST_FILES: usize = 200;
/// Each tool, the argument that prints its version, and some file endings. To save starting a process, the version is
/// asked for only if the baseline has a file with one of those endings.
const TOOLS: [(&str, &str, &[&str]); 14] = [
    ("git", "--version", &[""]),
    ("bash", "--version", &[".sh"]),
    ("python3", "--version", &[".py", "pyproject.toml"]),
    ("uv", "--version", &["uv.lock"]),
    ("node", "--version", &[".js", ".ts", "package.json"]),
    ("npm", "--version", &["package.json"]),
    ("cargo", "--version", &["Cargo.toml"]),
    ("go", "version", &["go.mod"]),
    ("java", "--version", &[".java"]),
    ("ruby", "--version", &[".rb"]),
    ("make", "--version", &["Makefile"]),
    ("pytest", "--version", &[]),
    ("rg", "--version", &[]),
    ("jq", "--version", &[]),
];

/// What was found when the run began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bootstrap {
    platform: String,
    /// Versions by name; `installed` for a tool that the baseline does not seem to use.
    tools: BTreeMap<String, String>,
    git: Option<GitFacts>,
    file_count: usize,
    /// The baseline's files, those nearest the top first.
    files: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct GitFacts {
    branch: Option<String>,
    commit: Option<String>,
}

impl Bootstrap {
    /// Probes the machine from the empty folder `scratch`.
    pub fn capture(
        environment: &dyn Environment,
        baseline: &Baseline,
        baseline_dir: &Path,
        scratch: &Path,
    ) -> Result<Self> {
        let mut files: Vec<String> =
            baseline.paths().map(|path| path.to_string_lossy().into_owned()).collect();
        let probe = |(name, argument, endings): &(&str, &str, &[&str]), ()| {
            let Ok(program) = which::which(name) else { return Ok(None) };
            let used = endings.iter().any(|ending| files.iter().any(|file| file.ends_with(ending)));
            let version = used.then(|| environment.tool_version(&program, argument, scratch)).flatten();
            Ok(Some((name.to_string(), version.unwrap_or("installed".into()))))
        };
        let tools =
            in_parallel(&TOOLS, 4, |_| anyhow::Ok(()), probe).into_iter().flatten().flatten().collect();
        check_interrupt()?;
        let git = enclosing_repository(baseline_dir).map(|git| {
            // These only inform the proposer, and the snapshot has warned of a repository that cannot be read.
            let head = git.head().unwrap_or_default();
            GitFacts { branch: head.branch, commit: head.commit }
        });
        let file_count = files.len();
        files.sort_by_key(|file| file.matches('/').count());
        files.truncate(MOST_FILES);
        files.sort();
        Ok(Self {
            platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            tools,
            git,
            file_count,
            files,
        })
    }

    /// The same facts as Markdown.
    pub fn summary(&self) -> String {
        let origin = match &self.git {
            Some(GitFacts { branch, commit }) => format!(
                "The baseline was copied from a git checkout (branch {}, commit {}), uncommitted edits included.",
                branch.as_deref().unwrap_or("none"),
                commit.as_deref().unwrap_or("none")
            ),
            None => "The baseline is not in a git checkout.".into(),
        };
        let tools: String =
            self.tools.iter().map(|(name, version)| format!("- {name}: {version}\n")).collect();
        let files: String = self.files.iter().map(|file| format!("- {file}\n")).collect();
        format!(
            "# Environment\n\nPlatform: {}. {origin} This workspace has no git history.\n\n## Tools\n{tools}\n\
             ## Files of the baseline ({} of {})\n{files}",
            self.platform,
            self.files.len(),
            self.file_count
        )
    }
}
