//! Finds the ways by which a trial would import the user's own folder in place of the candidate's copy.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Plan;
use super::hashes::name;
use crate::env::{Use, tool_folder_of};
use crate::input::{Problem, has_ending};
use crate::workspace::Baseline;

const PYTHON_ENDINGS: [&str; 3] = ["py", "pyx", "so"];
const NODE_ENDINGS: [&str; 6] = ["js", "mjs", "cjs", "ts", "jsx", "tsx"];
/// A larger file is neither a script nor a list of paths.
const LARGEST_TEXT: u64 = 256 << 10;

/// Something that makes programs load code from `target`, whatever folder they run in.
struct Redirect {
    /// What it is, to follow "through".
    source: String,
    target: PathBuf,
    is_python: bool,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read_text(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|stat| stat.is_file() && stat.len() <= LARGEST_TEXT)?;
    std::fs::read_to_string(file).ok()
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|folder| folder.is_absolute()).collect()
}

/// The folders, such as a virtual environment, whose `lib` the trials' programs may load packages from.
fn prefixes(plan: &Plan, text: &str) -> BTreeSet<PathBuf> {
    let project = &plan.project;
    let mut prefixes = BTreeSet::new();
    let own = entries(&project.dir).chain(entries(&project.baseline_dir));
    let is_named = |folder: &PathBuf| {
        text.contains(&format!("/{}/bin", folder.file_name().unwrap_or_default().to_string_lossy()))
    };
    prefixes.extend(own.filter(is_named));
    if text.contains("uv run") && text.contains("METAHARNESS_PROJECT_DIR") && text.contains("--project") {
        prefixes.insert(project.dir.join(".venv"));
    }
    let named = plan.files.inputs().flat_map(|found| &found.named);
    prefixes.extend(named.filter_map(|path| tool_folder_of(path)));
    let words = text.split(|c: char| c.is_whitespace() || "\"';|&<>()=".contains(c));
    for (prefix, _) in words.filter_map(|word| word.rsplit_once("/bin/")) {
        let below_home = ["~/", "$HOME/"].iter().find_map(|home| prefix.strip_prefix(home));
        let path = below_home.zip(std::env::home_dir()).map_or(prefix.into(), |(rest, home)| home.join(rest));
        prefixes.extend(path.is_absolute().then_some(path));
    }
    // An environment that `setup_command` makes in each checkout takes the place of the one on `PATH`.
    let caches = &project.config.cache_paths;
    if !caches.iter().any(|cache| text.contains(&format!("{}/bin", cache.trim_end_matches('/')))) {
        let programs = ["python", "python3", "pytest", "node"].into_iter().flat_map(which::which);
        for prefix in programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned())) {
            // pyenv's programs stand in for those of its versions.
            prefixes.extend(entries(&prefix.join("versions")));
            prefixes.insert(prefix);
        }
        prefixes.extend(std::env::home_dir().map(|home| home.join(".local")));
    }
    prefixes
}

/// What `pip install -e` and its like have left below `prefix`.
fn editable_installs(prefix: &Path, root: &Path) -> Vec<Redirect> {
    let pythons = entries(&prefix.join("lib"))
        .filter(|folder| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py")));
    let sites = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    let mut found = Vec::new();
    for file in sites.flat_map(|site| entries(&site)) {
        let is_finder = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"));
        let is_list = has_ending(&file, &["pth", "egg-link"]);
        let mut targets: Vec<PathBuf> = file.is_symlink().then(|| file.clone()).into_iter().collect();
        if is_list || (is_finder && has_ending(&file, &["py"])) {
            let text = read_text(&file).unwrap_or_default();
            let lines = text.lines().map(str::trim).filter(|line| is_list && !["", "."].contains(line));
            let quoted = text.split(['"', '\'']).skip(1).filter(|part| part.starts_with('/'));
            targets.extend(lines.chain(quoted).map(|path| file.with_file_name(path)));
        }
        let source = format!("the editable install {}", name(root, &file));
        found.extend(targets.into_iter().map(|target| Redirect {
            source: source.clone(),
            target,
            is_python: true,
        }));
    }
    found
}

/// What `npm link` and workspaces have left in a `node_modules`.
fn linked_packages(modules: &Path, root: &Path) -> Vec<Redirect> {
    let is_scope =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
    let packages =
        entries(modules).flat_map(|path| if is_scope(&path) { entries(&path).collect() } else { vec![path] });
    let redirect = |link: PathBuf| Redirect {
        source: format!("the link {}", name(root, &link)),
        target: link,
        is_python: false,
    };
    packages.filter(|path| path.is_symlink()).map(redirect).collect()
}

fn redirects(plan: &Plan, text: &str) -> Vec<Redirect> {
    let dir = &plan.project.dir;
    let mut found = Vec::new();
    let mut modules: BTreeSet<PathBuf> = folders_in("NODE_PATH").into_iter().collect();
    for prefix in prefixes(plan, text) {
        found.extend(editable_installs(&prefix, dir));
        modules.insert(prefix.join("lib/node_modules"));
    }
    // A script that runs from the project folder finds its packages there.
    let scripts = plan.files.used_as(&[Use::Scorer]);
    if scripts.iter().any(|file| has_ending(file, &NODE_ENDINGS)) || text.contains("/node_modules") {
        modules.insert(dir.join("node_modules"));
    }
    found.extend(modules.iter().flat_map(|folder| linked_packages(folder, dir)));
    for (variable, is_python) in [("PYTHONPATH", true), ("NODE_PATH", false)] {
        let values = text.split(variable).skip(1).filter_map(|rest| rest.strip_prefix('='));
        let parts = values.flat_map(|value| value.split_whitespace().next().unwrap_or_default().split(':'));
        let in_project = parts.filter_map(|part| part.split_once("METAHARNESS_PROJECT_DIR"));
        let written = in_project.map(|(_, rest)| dir.join(rest.trim_matches(['}', '/', '"', '\'', ';'])));
        let targets = folders_in(variable).into_iter().chain(written);
        found.extend(targets.map(|target| Redirect { source: variable.into(), target, is_python }));
    }
    found
}

/// Whether the commands put a folder of the checkout first on Python's path.
fn sets_own_path(text: &str) -> bool {
    let is_own = |rest: &str| {
        let first = rest.trim_start_matches(['"', '\'']);
        !first.starts_with(['/', '$']) || ["$PWD", "${PWD", "$(pwd"].iter().any(|own| first.starts_with(own))
    };
    text.split("PYTHONPATH=").skip(1).any(is_own)
}

/// Whether pytest's settings in `root` put a folder of the checkout first on its path.
fn pytest_sets_path(root: &Path) -> bool {
    let files = ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"].map(|file| root.join(file));
    let sets_path = |line: &str| line.split('=').next().is_some_and(|key| key.trim() == "pythonpath");
    files.iter().filter_map(|file| read_text(file)).any(|text| text.lines().any(sets_path))
}

/// Whether the command only starts Python with the top of the checkout first on its path, as `python train.py` does.
fn imports_from_top(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_python = |word: &String| word.rsplit('/').next().is_some_and(|name| name.starts_with("python"));
    let first = words.iter().skip(1).find(|word| !["-u", "-B"].contains(&word.as_str()));
    !command.contains([';', '&', '\n'])
        && words.first().is_some_and(is_python)
        && first.is_some_and(|word| word == "-m" || (word.ends_with(".py") && !word.contains('/')))
}

/// A warning for each folder of code under study that trials would load from the original.
pub(super) fn import_warnings(plan: &Plan, baseline: &Baseline) -> Vec<Problem> {
    let root = &plan.project.baseline_dir;
    let repositories: BTreeSet<&Path> =
        plan.sets.tasks().filter_map(|task| Some(&*task.kind.repository()?.folder)).collect();
    let is_studied = |path: &&Path| plan.scope.allows(path);
    let has_code = |path: &Path| has_ending(path, &PYTHON_ENDINGS) || has_ending(path, &NODE_ENDINGS);
    let studied: Vec<&Path> = baseline.paths().filter(|path| has_code(path)).filter(is_studied).collect();
    if !plan.executor.runs_here() || (studied.is_empty() && repositories.is_empty()) {
        return Vec::new();
    }
    let commands = plan.files.inputs().filter(|found| found.input.used_as == Use::Scorer);
    let commands: Vec<&str> = commands.filter_map(|found| found.command()).collect();
    let is_top_first = repositories.is_empty() && commands.iter().copied().all(imports_from_top);
    let mut text: String = commands.iter().map(|it| format!("{it}\n")).collect();
    if text.split_whitespace().any(|word| word == "make") {
        text.extend(read_text(&root.join("Makefile")));
    }
    let wrappers =
        baseline.paths().filter(|path| text.contains(&*path.to_string_lossy())).map(|it| root.join(it));
    let scripts: Vec<PathBuf> = wrappers.chain(plan.files.used_as(&[Use::Scorer])).collect();
    text.extend(
        scripts.iter().filter(|file| has_ending(file, &["sh", "bash"])).filter_map(|it| read_text(it)),
    );

    // An old commit need not have today's settings.
    let is_all_pytest = repositories.is_empty() && commands.iter().all(|command| command.contains("pytest"));
    let has_own_path = sets_own_path(&text) || (is_all_pytest && pytest_sets_path(root));
    let mut problems = BTreeMap::new();
    for Redirect { source, target, is_python } in redirects(plan, &text) {
        // A finder names a module without its ending.
        let Ok(target) = target.canonicalize().or_else(|_| target.with_extension("py").canonicalize()) else {
            continue;
        };
        let endings: &[&str] = if is_python { &PYTHON_ENDINGS } else { &NODE_ENDINGS };
        let is_loaded = |path: &&Path| has_ending(path, endings) && root.join(path).starts_with(&target);
        let home = repositories.iter().copied().find(|folder| target.starts_with(folder));
        let home = home.or(studied.iter().any(is_loaded).then_some(root.as_path()));
        let Some(home) = home.filter(|_| tool_folder_of(&target).is_none()) else { continue };
        if is_python && has_own_path {
            continue;
        }
        let is_package = target.is_file() || target.join("__init__.py").exists();
        let folder = target.parent().filter(|_| is_package).unwrap_or(&target);
        let Ok(folder) = folder.strip_prefix(home).or(root.strip_prefix(folder).map(|_| Path::new("")))
        else {
            continue;
        };
        if is_python && is_top_first && folder.as_os_str().is_empty() {
            continue;
        }
        let fix = match is_python {
            true => format!(
                "start the command with `PYTHONPATH=\"$PWD/{}\"`, or make an environment in each copy with `setup_command` and `cache_paths`",
                folder.display()
            ),
            false => "import it by its path in the copy, or install packages in each copy with `setup_command` and `cache_paths`".into(),
        };
        let what = format!(
            "through {source}, trials may import the original {} in place of the candidate's, and then every candidate scores as the baseline",
            target.display()
        );
        problems.entry(folder.to_owned()).or_insert(Problem::new(what, fix));
    }
    problems.into_values().collect()
}
