//! How to install and test a Python project.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Listing, TestPlan};
use crate::input::fixed_regex;

const COMMAND: &str = "python3 -m pytest -q {tests}";
/// What extras and groups are called that hold the tests' needs. The second kind also holds much else.
const GROUP_NAMES: [&[&str]; 2] = [&["test", "tests", "testing"], &["dev", "develop", "development"]];
const COMPILE_TRANSLATIONS: &str = ".venv/bin/python -c \"import glob, polib; \
    [polib.pofile(p).save_as_mofile(p[:-2] + 'mo') for p in glob.glob('**/LC_MESSAGES/*.po', recursive=True)]\"";

static PACKAGE_NAME: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"^[\w.-]+"));
/// The other tables of a setup.py, whose commands and packages are often called `test`.
static OTHER_TABLES: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(cmdclass|package_data|package_dir) *= *\{[^}]*\}"));

pub(super) fn names_pytest(files: &Listing) -> bool {
    files.has("pytest.ini")
        || ["pyproject.toml", "setup.cfg", "tox.ini"].iter().any(|name| files.text(name).contains("pytest"))
}

pub(super) fn plans(files: &Listing) -> Vec<TestPlan> {
    let project = read_toml(files, "pyproject.toml");
    let needs = Needs::of(files, &project);
    let has_src = files.paths.iter().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let uninstalled = if has_src { format!("PYTHONPATH=src {COMMAND}") } else { COMMAND.to_owned() };
    let is_package = files.has("setup.py")
        || ["/project", "/build-system", "/tool/poetry"].iter().any(|table| project.pointer(table).is_some());

    let mut plans = Vec::new();
    if files.has("uv.lock") && has_uv() {
        plans.push(TestPlan::new("uv", Some(needs.sync(files)), COMMAND));
    }
    if is_package {
        let extras =
            if needs.extras.is_empty() { String::new() } else { format!("[{}]", needs.extras.join(",")) };
        plans.push(TestPlan::new(
            "package",
            Some(needs.install(files, vec!["-e".into(), format!(".{extras}")])),
            COMMAND,
        ));
    }
    let of_extras =
        needs.extras.iter().flat_map(|extra| strings(&project["project"]["optional-dependencies"][extra]));
    let own = strings(&project["project"]["dependencies"]).chain(of_extras).collect();
    plans.push(TestPlan::new("dependencies", Some(needs.install(files, own)), &uninstalled));
    // A project that declares nothing runs with the Python that is at hand.
    let declares_nothing = !is_package && needs.requirements.is_empty() && needs.files.is_empty();
    plans.insert(if declares_nothing { 0 } else { plans.len() }, TestPlan::new("bare", None, &uninstalled));
    plans
}

fn has_uv() -> bool {
    which::which("uv").is_ok()
}

fn read_toml(files: &Listing, name: &str) -> Value {
    toml::from_str(&files.text(name)).unwrap_or_default()
}

/// The lines of a setting of tox's main environment, without those that hold only for some.
fn tox_setting(files: &Listing, key: &str) -> Vec<String> {
    let setting =
        fixed_regex(&format!(r"(?m)^\[testenv\]\s*\n(?:[^\[\n].*\n|\n)*?{key} *=(.*(?:\n[ \t]+.*)*)"));
    let tox = files.text("tox.ini").replace('\r', "");
    let lines = setting.captures(&tox).map_or("", |found| found.extract::<1>().1[0]).lines().map(str::trim);
    lines
        .filter(|line| PACKAGE_NAME.is_match(line) && !line.contains([':', '{', '#']))
        .map(str::to_owned)
        .collect()
}

/// Whether setup.py or setup.cfg seems to declare this extra. An installer only warns of one that does not exist.
fn has_setuptools_extra(files: &Listing, name: &str) -> bool {
    let in_section =
        fixed_regex(&format!(r"(?m)^\[options\.extras_require\]\s*\n(?:[^\[\n].*\n|\n)*?{name} *="));
    // The table is often built first, under any name, so all of the script is searched.
    let in_script = fixed_regex(&format!(r#"["']{name}["'] *(:|\] *=)|\b{name}=\["#));
    let script = files.text("setup.py");
    in_section.is_match(&files.text("setup.cfg"))
        || (script.contains("extras_require") && in_script.is_match(&OTHER_TABLES.replace_all(&script, "")))
}

fn strings(list: &Value) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().filter_map(|entry| Some(entry.as_str()?.to_owned()))
}

/// What the tests need beside the project itself.
#[derive(Default)]
struct Needs {
    extras: Vec<String>,
    groups: Vec<&'static str>,
    /// Those of the groups, and of the tools that have lists of their own.
    requirements: Vec<String>,
    files: Vec<String>,
}

impl Needs {
    fn of(files: &Listing, project: &Value) -> Self {
        let mut needs = Self::default();
        let [of_tests, of_development] = GROUP_NAMES;
        of_tests.iter().for_each(|name| needs.add(name, files, project));
        if needs.is_empty() {
            of_development.iter().for_each(|name| needs.add(name, files, project));
        }
        if needs.is_empty() {
            needs.extras = tox_setting(files, "extras");
            needs.requirements =
                tox_setting(files, "deps").iter().map(|line| line.replace("-r ", "-r")).collect();
        }
        needs.files.extend(files.has("requirements.txt").then(|| "requirements.txt".to_owned()));
        needs
    }

    fn is_empty(&self) -> bool {
        self.extras.is_empty() && self.requirements.is_empty() && self.files.is_empty()
    }

    fn add(&mut self, name: &'static str, files: &Listing, project: &Value) {
        let tool = &project["tool"];
        if has_setuptools_extra(files, name)
            || project["project"]["optional-dependencies"].get(name).is_some()
        {
            self.extras.push(name.into());
        }
        if project["dependency-groups"].get(name).is_some() {
            self.groups.push(name);
            self.add_group(&project["dependency-groups"], name, 0);
        }
        self.requirements.extend(strings(&tool["hatch"]["envs"][name]["dependencies"]));
        self.requirements.extend(strings(&tool["pdm"]["dev-dependencies"][name]));
        let mut tables = vec![&tool["poetry"]["group"][name]["dependencies"]];
        if name == "dev" {
            self.requirements.extend(strings(&tool["uv"]["dev-dependencies"]));
            tables.push(&tool["poetry"]["dev-dependencies"]);
        }
        self.requirements
            .extend(tables.into_iter().filter_map(Value::as_object).flat_map(|table| table.keys().cloned()));
        let file = fixed_regex(&format!(r"^(requirements[-_./]{name}|{name}[-_/]requirements)\.txt$"));
        self.files.extend(files.paths.iter().filter(|path| file.is_match(path)).cloned());
    }

    /// Only the newest pip reads dependency groups, so their members are listed.
    fn add_group(&mut self, groups: &Value, name: &str, depth: usize) {
        for entry in groups[name].as_array().into_iter().flatten() {
            match (entry.as_str(), entry["include-group"].as_str()) {
                (Some(requirement), _) => self.requirements.push(requirement.to_owned()),
                (_, Some(inner)) if depth < 8 => self.add_group(groups, inner, depth + 1),
                _ => {}
            }
        }
    }

    fn sync(&self, files: &Listing) -> String {
        let extras = self.extras.iter().map(|extra| format!(" --extra {extra}"));
        let flags: String =
            extras.chain(self.groups.iter().map(|group| format!(" --group {group}"))).collect();
        let only = if self.groups.is_empty() { "" } else { " --no-default-groups" };
        finish(files, format!("uv sync -q --frozen{only}{flags} && uv pip install -q --python .venv pytest"))
    }

    /// The command that makes `.venv`, with `first` as the installer's first arguments.
    fn install(&self, files: &Listing, first: Vec<String>) -> String {
        let mut words = first;
        words.extend(self.requirements.iter().cloned());
        words.extend(self.files.iter().flat_map(|file| ["-r".to_owned(), file.clone()]));
        if !words.iter().any(|word| word == "pytest") {
            words.push("pytest".into());
        }
        // Today's pytest may refuse old tests, so a package that is named here gets the version that was locked.
        let lock = read_toml(files, if files.has("uv.lock") { "uv.lock" } else { "poetry.lock" });
        let packages = lock["package"].as_array().map_or(&[][..], Vec::as_slice);
        for word in &mut words {
            let mut locked = packages.iter().filter(|package| package["name"] == word.as_str());
            if let (Some(version), None) =
                (locked.next().and_then(|it| it["version"].as_str()), locked.next())
            {
                *word = format!("{word}=={version}");
            }
        }
        let words = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        let installer = match has_uv() {
            true => "uv venv -q --allow-existing .venv && uv pip install -q --python .venv",
            false => "python3 -m venv .venv && .venv/bin/python -m pip install -q --no-compile",
        };
        finish(files, format!("{installer} {words}"))
    }
}

/// Adds the compiling of translations to a command that ends with an installer's arguments.
fn finish(files: &Listing, install: String) -> String {
    let is_uncompiled = |path: &String| {
        path.contains("LC_MESSAGES/")
            && path.strip_suffix(".po").is_some_and(|stem| !files.has(&format!("{stem}.mo")))
    };
    if files.paths.iter().any(is_uncompiled) {
        format!("{install} polib && {COMPILE_TRANSLATIONS}")
    } else {
        install
    }
}
