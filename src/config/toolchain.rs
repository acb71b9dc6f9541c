//! Guesses how a folder's tests are run, from the names and text of its files.

use std::path::Path;

/// How to run a folder's tests.
#[derive(Default)]
pub struct Toolchain {
    pub test_command: Option<String>,
    /// Installs what the tests need into `cache_path`.
    pub setup_command: Option<&'static str>,
    pub cache_path: Option<&'static str>,
}

/// Each JavaScript package manager's lock file, name, and command to install what is locked.
const NODE_MANAGERS: [(&str, &str, &str); 4] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun run", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
];

impl Toolchain {
    /// The best guess for `dir`. A language's own runner comes first, as it also works on old commits.
    pub fn of(dir: &Path) -> Self {
        let has = |name: &str| dir.join(name).is_file();
        let text = |name: &str| {
            has(name).then(|| std::fs::read_to_string(dir.join(name)).ok()).flatten().unwrap_or_default()
        };
        let plain = |command: &str| Self { test_command: Some(command.into()), ..Self::default() };
        let package: serde_json::Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
        let has_python_tests = ["tests", "test", "."].iter().any(|folder| {
            std::fs::read_dir(dir.join(folder)).into_iter().flatten().flatten().any(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                (name.starts_with("test_") && name.ends_with(".py"))
                    || name.ends_with("_test.py")
                    || name == "conftest.py"
            })
        });
        let names_pytest =
            ["pyproject.toml", "setup.cfg", "tox.ini"].iter().any(|name| text(name).contains("pytest"));
        if has("Cargo.toml") {
            Self { cache_path: Some("target"), ..plain("cargo test") }
        } else if has("go.mod") {
            plain("go test ./...")
        } else if package["scripts"]["test"].as_str().is_some_and(|test| !test.contains("no test specified"))
        {
            let manager = NODE_MANAGERS.iter().find(|(lock, ..)| has(lock));
            Self {
                setup_command: manager.map(|manager| manager.2),
                cache_path: manager.map(|_| "node_modules"),
                ..plain(&format!("{} test", manager.map_or("npm", |manager| manager.1)))
            }
        } else if has("pytest.ini") || names_pytest || has_python_tests {
            if has("uv.lock") {
                Self {
                    setup_command: Some("uv sync"),
                    cache_path: Some(".venv"),
                    ..plain("uv run pytest -q")
                }
            } else {
                plain("pytest -q")
            }
        } else if text("Makefile").lines().any(|line| line.starts_with("test:")) {
            plain("make test")
        } else {
            let runners = [
                ("pom.xml", "mvn -q test"),
                ("gradlew", "./gradlew test"),
                ("scripts/test.sh", "bash scripts/test.sh"),
                ("script/test", "script/test"),
            ];
            runners.iter().find(|(file, _)| has(file)).map(|(_, command)| plain(command)).unwrap_or_default()
        }
    }

    /// The command that makes the task file `out` from the folder's history.
    pub fn tasks_command(&self, out: &Path) -> String {
        let test = self.test_command.as_deref().unwrap_or("YOUR TEST COMMAND");
        let out = out.to_string_lossy();
        let out = shlex::try_quote(&out).unwrap_or_default();
        format!("metaharness tasks from-git --test-command '{test}' --out {out}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_gives_its_test_command() {
        let package = ("package.json", r#"{"scripts": {"test": "vitest run"}}"#);
        let placeholder = ("package.json", r#"{"scripts": {"test": "echo Error: no test specified"}}"#);
        for (files, command) in [
            (vec![("Cargo.toml", ""), ("test_a.py", "")], Some("cargo test")),
            (vec![("go.mod", "")], Some("go test ./...")),
            (vec![package], Some("npm test")),
            (vec![package, ("pnpm-lock.yaml", "")], Some("pnpm test")),
            (vec![placeholder, ("test_a.py", "")], Some("pytest -q")),
            (vec![("pyproject.toml", "[tool.pytest]"), ("uv.lock", "")], Some("uv run pytest -q")),
            (vec![("Makefile", "all:\ntest: all\n")], Some("make test")),
            (vec![("Makefile", "all:\n"), ("package.json", "{")], None),
        ] {
            let folder = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
            assert_eq!(Toolchain::of(folder.path()).test_command.as_deref(), command, "{files:?}");
        }
    }
}
