//! Tells which language's tools a repository uses.

use std::path::Path;

use super::{Listing, TestPlan, node, python};
use crate::input::has_ending;
use crate::testrun::runner::script_of;
use crate::testrun::{Runner, has_test_name};

/// Today's compiler has new warnings, which old code may deny. Unlike `RUSTFLAGS`, this adds to the project's own flags.
const CARGO_TEST: &str = "CARGO_BUILD_RUSTFLAGS=--cap-lints=warn cargo test --workspace --tests";

#[derive(Clone, Debug, PartialEq)]
pub enum Ecosystem {
    Rust,
    /// Commits from before go.mod get one for this module.
    Go {
        module: String,
    },
    Node,
    Python,
    Other,
}

impl Ecosystem {
    /// Of the languages that have a manifest or tests, the one with the most files.
    pub fn of(files: &Listing) -> Self {
        let count =
            |endings: &[&str]| files.paths.iter().filter(|path| has_ending(Path::new(path), endings)).count();
        let has_python_tests =
            files.paths.iter().any(|path| path.ends_with(".py") && has_test_name(Path::new(path)));
        let go_mod = files.text("go.mod");
        let module = go_mod.lines().find_map(|line| line.strip_prefix("module ")).unwrap_or_default();
        let found = [
            (has_python_tests || python::names_pytest(files), count(&["py"]), Self::Python),
            (
                !node::plans(files).is_empty(),
                count(&["js", "mjs", "cjs", "jsx", "ts", "mts", "tsx"]),
                Self::Node,
            ),
            (files.has("go.mod"), count(&["go"]), Self::Go { module: module.trim().to_owned() }),
            (files.has("Cargo.toml"), count(&["rs"]), Self::Rust),
        ];
        let found = found.into_iter().filter(|(is_there, ..)| *is_there);
        found.max_by_key(|(_, count, _)| *count).map_or(Self::Other, |(.., ecosystem)| ecosystem)
    }

    /// The ways to run the tests of `files`, the most promising first.
    pub fn plans(&self, files: &Listing) -> Vec<TestPlan> {
        let with_and_without = |setup: String, command| {
            vec![TestPlan::new("fetched", Some(setup), command), TestPlan::new("bare", None, command)]
        };
        match self {
            Self::Rust => with_and_without("cargo fetch".into(), CARGO_TEST),
            Self::Go { module } => {
                let setup = match files.has("go.mod") {
                    true => "go mod download".into(),
                    false => {
                        format!("go mod init {} && go mod tidy", shlex::try_quote(module).unwrap_or_default())
                    }
                };
                // Today's `go vet` finds fault with old code.
                with_and_without(setup, "go test -vet=off {tests}")
            }
            Self::Node => node::plans(files),
            Self::Python => python::plans(files),
            Self::Other => {
                let has_target = files.text("Makefile").lines().any(|line| line.starts_with("test:"));
                let commands = [
                    (files.has("pom.xml"), "mvn -q test -Dmaven.test.failure.ignore"),
                    (files.has("gradlew"), "./gradlew test --continue"),
                    (has_target, "make test"),
                    (files.has("scripts/test.sh"), "bash scripts/test.sh"),
                    (files.has("script/test"), "script/test"),
                ];
                let command = commands.into_iter().find(|(is_there, _)| *is_there);
                Vec::from_iter(command.map(|(_, command)| TestPlan::new("bare", None, command)))
            }
        }
    }

    /// The runner that `command` names, or that the script of package.json names which it runs.
    pub fn runner_named(command: &str, files: &Listing) -> Option<Runner> {
        let script = || Runner::of_command(node::package(files)["scripts"][script_of(command)?].as_str()?);
        Runner::of_command(command).or_else(script)
    }

    /// The runner that a script such as `make test` is likely to call, if that one can report from inside a script.
    pub fn runner_behind_script(&self) -> Option<Runner> {
        match self {
            Self::Rust => Some(Runner::Cargo),
            Self::Go { .. } => Some(Runner::Go),
            Self::Python => Some(Runner::Pytest),
            Self::Node | Self::Other => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_plan(files: &[(&str, &str)]) -> Option<TestPlan> {
        let read = |path: &str| files.iter().find(|file| file.0 == path).map(|file| file.1.to_owned());
        let listing =
            Listing { paths: files.iter().map(|file| file.0.to_owned()).collect(), read: Box::new(read) };
        Ecosystem::of(&listing).plans(&listing).into_iter().next()
    }

    #[test]
    fn each_layout_gives_its_test_command() {
        let script = |text: &str| format!(r#"{{"scripts": {{"test": "{text}"}}}}"#);
        let scripts = [
            "pnpm lint && vitest --run typecheck && vitest --coverage --typecheck",
            "NODE_OPTIONS=--x npx jest --bail -i",
            "echo Error: no test specified",
            "ava",
        ];
        let [vitest, jest, placeholder, ava] = scripts.map(script);
        for (files, command) in [
            (
                vec![("Cargo.toml", ""), ("a.rs", ""), ("test_a.py", "")],
                Some("CARGO_BUILD_RUSTFLAGS=--cap-lints=warn cargo test --workspace --tests"),
            ),
            (
                vec![("Cargo.toml", ""), ("a.rs", ""), ("a.py", ""), ("test_a.py", "")],
                Some("python3 -m pytest -q"),
            ),
            (vec![("go.mod", "module m")], Some("go test -vet=off ./...")),
            (vec![("package.json", &vitest)], Some("vitest run")),
            (vec![("package.json", &jest)], Some("NODE_OPTIONS=--x jest -i")),
            (vec![("package.json", &ava)], Some("npm test")),
            (vec![("package.json", &placeholder), ("test_a.py", "")], Some("python3 -m pytest -q")),
            (vec![("Makefile", "all:\ntest: all\n")], Some("make test")),
            (vec![("Makefile", "all:\n"), ("package.json", "{")], None),
        ] {
            assert_eq!(first_plan(&files).map(|plan| plan.whole_command()).as_deref(), command, "{files:?}");
        }
    }

    #[test]
    fn the_setup_installs_what_the_tests_need_and_no_more() {
        let project = "[project]\nname = 'a'\n";
        let groups = format!(
            "{project}[dependency-groups]\ndev = ['ruff']\nbase = ['freezegun']\ntests = ['pytest>=8', {{include-group = 'base'}}]"
        );
        let extras = format!("{project}optional-dependencies = {{docs = [], testing = []}}");
        let node = r#"{"devDependencies": {"jest": "1"}}"#;
        let test = ("test_a.py", "");
        let built_first = "MORE = {'tests': ['mock']}\nsetup(package_data={'testing': []}, extras_require=MORE, cmdclass={'test': Run})";
        let aliased = "[options.extras_require]\ndev =\n  mock\n[aliases]\ntest = pytest";
        for (files, wanted, unwanted) in [
            (vec![test, ("pyproject.toml", &*groups)], "-e . 'pytest>=8' freezegun", "ruff"),
            (vec![test, ("pyproject.toml", &extras)], "-e '.[testing]'", "docs"),
            (vec![test, ("setup.py", built_first)], "-e '.[tests]'", "test,"),
            (vec![test, ("setup.py", ""), ("setup.cfg", aliased)], "-e '.[dev]'", "[test"),
            (
                vec![
                    test,
                    ("setup.py", ""),
                    ("tox.ini", "[testenv]\nextras = qa\n[testenv:a]\nextras = docs"),
                ],
                "-e '.[qa]'",
                "docs",
            ),
            (
                vec![test, ("setup.py", ""), ("requirements/tests.txt", ""), ("requirements/dev.txt", "")],
                "-r requirements/tests.txt",
                "dev.txt",
            ),
            (
                vec![
                    test,
                    ("setup.py", ""),
                    ("tox.ini", "[testenv]\ndeps =\n  mock\n  py27: six\ncommands = x"),
                ],
                " mock",
                "six",
            ),
            (
                vec![
                    test,
                    ("setup.py", ""),
                    ("poetry.lock", "[[package]]\nname = 'pytest'\nversion = '7.1'"),
                ],
                "pytest==7.1",
                "polib",
            ),
            (vec![test, ("setup.py", ""), ("a/de/LC_MESSAGES/a.po", "")], "polib", "-r"),
            (vec![("package.json", node), ("package-lock.json", "")], "npm ci", "yarn"),
            (
                vec![("package.json", node), ("pnpm-lock.yaml", "lockfileVersion: '6.0'")],
                "pnpm@8 install",
                "npm ci",
            ),
            (vec![("package.json", node), ("yarn.lock", "")], "yarn@1 install", "npm ci"),
        ] {
            let setup = first_plan(&files).unwrap().setup.unwrap();
            assert!(setup.contains(wanted) && !setup.contains(unwanted), "{setup}");
        }
    }
}
