//! The write scope: which paths a proposer may change, and the class of each.

use std::path::Path;

use crate::config::{Pattern, WriteEntry};
use crate::input::suggest;

struct Class {
    name: &'static str,
    aliases: &'static [&'static str],
    files: &'static [&'static str],
    folders: &'static [&'static str],
}

/// A path belongs to the first class that matches it.
const CLASSES: [Class; 8] = [
    Class {
        name: "skill",
        aliases: &["skills", "agent_skill"],
        files: &["skill.md"],
        folders: &["skills", ".agents/skills", ".claude/skills", ".cursor/skills", ".gemini/skills"],
    },
    Class {
        name: "prompt",
        aliases: &["prompts", "instruction", "instructions"],
        files: &["agents.md", "claude.md", "gemini.md", "cursor.md"],
        folders: &[],
    },
    Class {
        name: "memory",
        aliases: &[],
        files: &["memory.md"],
        folders: &[".agents/memory", ".claude/memory"],
    },
    Class {
        name: "subagent",
        aliases: &["sub_agent"],
        files: &[],
        folders: &[".claude/agents", "sub_agents", "subagents"],
    },
    Class { name: "tool_desc", aliases: &[], files: &["tools.md"], folders: &[] },
    Class { name: "tool_impl", aliases: &["tool", "tools"], files: &[], folders: &["tools"] },
    Class {
        name: "middleware",
        aliases: &["hook", "hooks", "script", "scripts"],
        files: &[],
        folders: &["scripts", "hooks", ".claude/hooks", ".agents/hooks"],
    },
    Class { name: "other", aliases: &[], files: &[], folders: &[] },
];

/// The checked `allowed_write_paths`.
pub struct Scope {
    entries: Vec<(Pattern, Option<&'static str>)>,
}

impl Scope {
    /// Checks the entries. The error names the faulty one and the fix.
    pub fn new(entries: &[WriteEntry]) -> Result<Self, String> {
        let check = |(at, entry): (usize, &WriteEntry)| {
            let checked = Pattern::parse(&entry.path)
                .and_then(|path| Ok((path, entry.class.as_deref().map(class_named).transpose()?)));
            checked.map_err(|why| format!("`allowed_write_paths[{at}]` {why}"))
        };
        Ok(Self { entries: entries.iter().enumerate().map(check).collect::<Result<_, _>>()? })
    }

    /// The entries' patterns. If there are none, everything is allowed.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.entries.iter().map(|(pattern, _)| pattern)
    }

    /// Whether there is no limit.
    pub fn allows_all(&self) -> bool {
        self.entries.is_empty() || self.patterns().any(|pattern| matches!(pattern.text(), "" | "**" | "**/*"))
    }

    /// Whether a proposer may change `path`.
    pub fn allows(&self, path: &Path) -> bool {
        self.entries.is_empty() || self.patterns().any(|pattern| pattern.covers(path))
    }

    /// The class that the longest entry covering `path` states, or else the one its name suggests.
    pub fn class_of(&self, path: &Path) -> &'static str {
        let covering = self.entries.iter().filter(|(pattern, _)| pattern.covers(path));
        covering.max_by_key(|(pattern, _)| pattern.text().len()).and_then(|(_, class)| *class).unwrap_or_else(
            || {
                let lower = path.to_string_lossy().to_lowercase();
                let lower = Path::new(&lower);
                let fits = |class: &&Class| {
                    class.files.iter().any(|file| lower.ends_with(file))
                        || class.folders.iter().any(|folder| lower.starts_with(folder))
                };
                CLASSES.iter().find(fits).map_or("other", |class| class.name)
            },
        )
    }
}

fn class_named(name: &str) -> Result<&'static str, String> {
    let plain = name.trim().to_lowercase().replace('-', "_");
    let class = CLASSES.iter().find(|class| class.name == plain || class.aliases.contains(&plain.as_str()));
    let unknown = || {
        format!("has the unknown class `{name}`; {}", suggest(name, CLASSES.iter().map(|class| class.name)))
    };
    class.map(|class| class.name).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_class_wins_over_an_inferred_one() {
        let stated = WriteEntry { path: "scripts/notes".into(), class: Some("Sub-Agent".into()) };
        let scope = Scope::new(&["scripts".into(), stated]).unwrap();
        for (path, class) in [
            ("scripts/a.sh", "middleware"),
            ("scripts/notes/a.md", "subagent"),
            ("docs/Agents.MD", "prompt"),
            (".claude/skills/x/AGENTS.md", "skill"),
            ("src/main.py", "other"),
        ] {
            assert_eq!(scope.class_of(Path::new(path)), class, "{path}");
        }
    }
}
