//! Follows what commands and scripts mention to the files that they may read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use globset::Glob;

use super::mentions::{Mention, PROJECT, Purpose, Syntax, mentions};
use crate::config::{Pattern, Project};
use crate::env::tool_folder_of;
use crate::input::has_ending;

pub(super) type Files = BTreeSet<PathBuf>;

const SHELL_ENDINGS: [&str; 3] = ["sh", "bash", "zsh"];
const CODE_ENDINGS: [&str; 23] = [
    "py", "js", "mjs", "cjs", "jsx", "ts", "tsx", "rb", "pl", "pm", "awk", "r", "jl", "lua", "php", "go",
    "rs", "java", "kt", "c", "cc", "cpp", "cs",
];
/// Files of settings, in which a script may find the paths that it reads.
const SETTINGS_ENDINGS: [&str; 7] = ["json", "yaml", "yml", "toml", "ini", "cfg", "conf"];
/// A larger file is data, whatever its name.
const LARGEST_SCRIPT: u64 = 1 << 20;
/// A folder that holds more is not taken in for a mere mention, since each file costs a hash and a mount.
const MOST_FILES: usize = 5000;
const MOST_BYTES: u64 = 1 << 30;

/// What some programs may read.
#[derive(Default)]
pub(super) struct FileAccess {
    /// The files that they read in the project folder.
    pub in_project: Files,
    /// Those of them that are named, and not merely in a folder that is.
    pub by_name: Files,
    /// The baseline's files and folders that they may read in their checkout.
    pub in_checkout: Files,
    /// The files in the project folder that only the harness's own, editable scripts read.
    pub by_harness: Files,
    /// The paths that they write in the project folder.
    pub written: Files,
    /// The files and folders that they are seen to open.
    opened: Files,
    /// The folders that they name in the project folder, whatever their size.
    folders: Files,
    /// The paths in the files of settings that they name.
    in_settings: Files,
    /// The starts and ends of the file names that they look for in a folder which the text does not show.
    loose_names: BTreeSet<(String, Option<String>)>,
}

impl FileAccess {
    pub fn may_read_in_checkout(&self, file: &Path) -> bool {
        file.ancestors().any(|path| self.in_checkout.contains(path))
    }

    pub fn opens(&self, file: &Path) -> bool {
        file.ancestors().any(|path| self.opened.contains(path))
    }

    pub fn may_read(&self, file: &Path) -> bool {
        self.in_project.contains(file)
            || self.by_harness.contains(file)
            || self.may_read_in_checkout(file)
            || file.ancestors().any(|path| self.folders.contains(path))
    }

    /// Whether their settings name the file, or its folder.
    pub fn has_in_settings(&self, file: &Path) -> bool {
        file.ancestors().any(|path| self.in_settings.contains(path))
    }

    /// Whether they look for a file of this name in some folder.
    pub fn looks_for(&self, file: &Path) -> bool {
        let name = &*file.file_name().unwrap_or_default().to_string_lossy();
        self.loose_names.iter().any(|(start, end)| match end {
            None => name == start,
            Some(end) => name.starts_with(start) && name.ends_with(end),
        })
    }
}

/// The language of a file that is a script, by its ending or its `#!` line.
pub(super) fn syntax_of(file: &Path) -> Option<Syntax> {
    if let Some(ending) = file.extension() {
        let is_among = |endings: &[&str]| endings.iter().any(|known| ending.eq_ignore_ascii_case(known));
        let code = is_among(&CODE_ENDINGS).then_some(Syntax::Code);
        return is_among(&SHELL_ENDINGS).then_some(Syntax::Shell).or(code);
    }
    let mut head = Vec::new();
    std::fs::File::open(file).and_then(|file| file.take(100).read_to_end(&mut head)).ok()?;
    let head = String::from_utf8_lossy(&head);
    let program = head.lines().next()?.strip_prefix("#!")?;
    Some(if program.split_whitespace().any(|word| word.ends_with("sh")) {
        Syntax::Shell
    } else {
        Syntax::Code
    })
}

/// A script to read.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Script {
    file: PathBuf,
    /// Whether it is the checkout's copy that runs, so that its own folder is in the checkout too.
    is_in_checkout: bool,
    runs_in_project: bool,
}

/// Builds one [`FileAccess`].
pub(super) struct FileAccessBuilder<'a> {
    project: &'a Project,
    /// The names in each folder, so that a word costs no system call.
    listings: HashMap<PathBuf, Rc<HashSet<String>>>,
    seen: HashSet<Script>,
    pending: Vec<Script>,
    /// The files of settings that have been read.
    settings: Files,
    scope: Vec<Pattern>,
    /// Whether the script that is being read is one that a proposer may edit.
    is_in_harness: bool,
    /// Whether anything that was read so far may put the project folder on Python's path.
    imports_from_project: bool,
    access: FileAccess,
}

impl<'a> FileAccessBuilder<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self {
            project,
            listings: HashMap::new(),
            seen: HashSet::new(),
            pending: Vec::new(),
            settings: Files::new(),
            scope: Pattern::list(project.config.allowed_write_paths.iter().map(|entry| &entry.path)),
            is_in_harness: false,
            imports_from_project: false,
            access: FileAccess::default(),
        }
    }

    /// Adds a command line.
    pub fn command(&mut self, command: &str, runs_in_project: bool) {
        let project = self.project;
        let command = command.replace(&*project.dir.to_string_lossy(), PROJECT);
        self.imports_from_project |= extends_python_path(&command);
        // pytest loads this file without being told to.
        self.access.loose_names.extend(command.contains("pytest").then(|| ("conftest.py".into(), None)));
        for mention in mentions(&command, Syntax::Shell, runs_in_project) {
            let is_found = match mention.is_anchored || runs_in_project {
                true => self.follow(&mention, &[&project.dir], mention.is_anchored),
                false => self.follow(&mention, &[&project.baseline_dir], false),
            };
            if is_found {
                continue;
            }
            if mention.purpose != Purpose::Import {
                self.note_loose_name(&mention);
            } else if extends_python_path(&command) {
                self.follow(&mention, &[&project.dir], true);
            }
        }
    }

    /// Adds a script that runs from the project folder.
    pub fn script(&mut self, file: &Path) {
        self.pending.push(Script { file: file.to_owned(), is_in_checkout: false, runs_in_project: false });
    }

    /// Adds a file of the baseline, which may be a script or a program's settings.
    pub fn harness_file(&mut self, file: &Path) {
        self.pending.push(Script { file: file.to_owned(), is_in_checkout: true, runs_in_project: false });
    }

    pub fn finish(mut self) -> FileAccess {
        while let Some(script) = self.pending.pop() {
            if self.seen.insert(script.clone()) {
                self.read(&script);
            }
        }
        self.access
    }

    fn read(&mut self, script: &Script) {
        let Project { dir, baseline_dir, .. } = self.project;
        let Some(text) = self.text_of(&script.file) else { return };
        // A script may climb from its own folder.
        let above = script.file.ancestors().skip(1).take_while(|folder| self.is_ours(folder));
        let mut bases: Vec<&Path> = above.chain([dir.as_path()]).collect();
        bases.dedup();
        let is_editable = |path| self.scope.is_empty() || self.scope.iter().any(|entry| entry.covers(path));
        self.is_in_harness =
            script.is_in_checkout && script.file.strip_prefix(baseline_dir).is_ok_and(is_editable);
        let syntax = syntax_of(&script.file).unwrap_or(Syntax::Shell);
        self.imports_from_project |= !script.is_in_checkout && extends_python_path(&text);
        for mention in mentions(&text, syntax, script.runs_in_project) {
            let is_anchored = mention.is_anchored && !script.is_in_checkout;
            if mention.purpose == Purpose::ReadEither && is_anchored {
                self.follow(&mention, &[baseline_dir], false);
            }
            if mention.purpose == Purpose::Import && !script.is_in_checkout {
                self.follow_import(&mention, &bases);
            } else if is_anchored || !self.follow(&mention, &[baseline_dir], false) || script.is_in_checkout {
                let is_found = self.follow(&mention, &bases, is_anchored);
                if !is_found && is_anchored {
                    self.note_loose_name(&mention);
                }
            }
        }
    }

    fn text_of(&self, file: &Path) -> Option<String> {
        file.metadata().ok().filter(|stat| stat.is_file() && stat.len() <= LARGEST_SCRIPT)?;
        let bytes = std::fs::read(file).ok().filter(|bytes| !bytes.contains(&0))?;
        Some(String::from_utf8_lossy(&bytes).replace(&*self.project.dir.to_string_lossy(), PROJECT))
    }

    /// Notes the file name of a path that leads nowhere as it stands, as in `HERE / folder / "model.bin"`.
    fn note_loose_name(&mut self, mention: &Mention) {
        let name = mention.spellings.last().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        // A bare word is more likely a program, and `*.json` would fit too much.
        if mention.purpose != Purpose::Write
            && name.contains(['.', '*'])
            && name.starts_with(char::is_alphanumeric)
        {
            let start = name.split('*').next().unwrap_or_default().to_owned();
            self.access.loose_names.insert((start, name.rsplit_once('*').map(|(_, end)| end.to_owned())));
        }
    }

    /// Notes the paths in a file of settings. They are not guarded for that, but neither are they taken away.
    fn read_settings(&mut self, file: &Path) {
        let Project { dir, baseline_dir, .. } = self.project;
        let text = self.text_of(file).unwrap_or_default();
        let words: BTreeSet<&str> =
            text.split(|c: char| c.is_whitespace() || "\"'=:,[]".contains(c)).collect();
        for word in words.into_iter().filter(|word| word.contains(['.', '/'])) {
            for base in [dir, baseline_dir, file.parent().unwrap_or(dir)] {
                let paths = self.resolve(base, word.trim_start_matches(PROJECT), false);
                self.access.in_settings.extend(paths.into_iter().flat_map(|(path, _)| path.canonicalize()));
            }
        }
    }

    /// Takes in what a script of the project imports. `bases` begin with its own folder.
    fn follow_import(&mut self, mention: &Mention, bases: &[&Path]) {
        let checkout = &*self.project.baseline_dir;
        let beside = &bases[..1];
        let is_found = if mention.is_anchored {
            // With `python -m pytest` or `PYTHONPATH=.`, what is not beside the script comes from the checkout.
            let is_own_package = mention.spellings.iter().any(|it| checkout.join(it).starts_with(bases[0]));
            let is_from_project = self.imports_from_project || mention.runs_in_project || is_own_package;
            self.follow(mention, beside, true)
                || (!is_from_project && self.follow(mention, &[checkout], false))
        } else {
            self.follow(mention, &[checkout], false) || self.follow(mention, beside, true)
        };
        if !is_found {
            self.follow(mention, bases, mention.is_anchored);
        }
    }

    fn is_ours(&self, path: &Path) -> bool {
        path.starts_with(&self.project.dir) || path.starts_with(&self.project.baseline_dir)
    }

    /// Takes in what `mention` names from each of `bases`. Returns whether it names anything.
    fn follow(&mut self, mention: &Mention, bases: &[&Path], is_anchored: bool) -> bool {
        // In a checkout, a bare word may be a module, as in `python -m net.train` or `uvicorn app:main`.
        let word = mention.spellings.last().filter(|_| !is_anchored).and_then(|word| word.split(':').next());
        let module =
            word.filter(|word| !word.contains('*')).map(|word| format!("{}.py", word.replace('.', "/")));
        let mut is_found = false;
        for base in bases {
            let is_checkout = base.starts_with(&self.project.baseline_dir);
            let spellings = mention.spellings.iter().chain(module.as_ref().filter(|_| is_checkout));
            let mut readings =
                spellings.map(|text| self.resolve(base, text, mention.is_anchored || is_checkout));
            for (path, is_named) in readings.find(|paths| !paths.is_empty()).unwrap_or_default() {
                let Ok(path) = path.canonicalize() else { continue };
                is_found = true;
                if mention.purpose == Purpose::Write {
                    self.access.written.extend(is_anchored.then_some(path));
                } else {
                    self.access.opened.extend(mention.is_opened.then(|| path.clone()));
                    self.take(path, is_named, is_anchored, mention.runs_in_project);
                }
            }
        }
        is_found
    }

    fn listing(&mut self, folder: &Path) -> Rc<HashSet<String>> {
        if let Some(known) = self.listings.get(folder) {
            return known.clone();
        }
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let names = Rc::new(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect());
        self.listings.insert(folder.to_owned(), Rc::clone(&names));
        names
    }

    /// The paths that `text` names from `base`, each with whether it is named in full.
    fn resolve(&mut self, base: &Path, text: &str, may_be_glob: bool) -> Vec<(PathBuf, bool)> {
        let parts = text.split('/').filter(|part| !["", "."].contains(part));
        let mut parts = parts.skip_while(|part| *part == "*").peekable();
        let mut path = base.to_owned();
        while let Some(part) = parts.next() {
            if part == ".." {
                path.pop();
            } else if self.listing(&path).contains(part) {
                path.push(part);
            } else if !part.contains('*') || part.contains(' ') {
                return Vec::new();
            } else if path != base {
                break;
            } else if may_be_glob && parts.peek().is_none() && part.matches(char::is_alphanumeric).count() > 1
            {
                let Ok(glob) = Glob::new(part).map(|glob| glob.compile_matcher()) else { return Vec::new() };
                let names = self.listing(&path);
                return names
                    .iter()
                    .filter(|name| glob.is_match(name))
                    .map(|name| (path.join(name), false))
                    .collect();
            } else {
                return Vec::new();
            }
        }
        if base.starts_with(&path) { Vec::new() } else { vec![(path, true)] }
    }

    fn take(&mut self, path: PathBuf, is_named: bool, is_anchored: bool, runs_in_project: bool) {
        let Project { baseline_dir, runs_dir, config_file, .. } = self.project;
        let is_own = path.starts_with(runs_dir) || path == *config_file || baseline_dir.starts_with(&path);
        if is_own || !self.is_ours(&path) || path.iter().any(|name| name == ".git") {
            return;
        }
        let is_in_checkout = !is_anchored && path.starts_with(baseline_dir);
        if is_in_checkout {
            self.access.in_checkout.insert(path.clone());
        } else if tool_folder_of(&path).is_some_and(|tools| self.is_ours(&tools)) {
            return;
        }
        if path.is_file() {
            if self.is_in_harness && !is_in_checkout {
                self.access.by_harness.insert(path.clone());
            } else if !is_in_checkout {
                self.access.in_project.insert(path.clone());
                self.access.by_name.extend(is_named.then(|| path.clone()));
            }
            let is_settings = has_ending(&path, &SETTINGS_ENDINGS);
            if syntax_of(&path).is_some() {
                self.pending.push(Script { file: path, is_in_checkout, runs_in_project });
            } else if is_settings && is_named && self.settings.insert(path.clone()) {
                self.read_settings(&path);
            }
        } else if path.is_dir() && !is_in_checkout {
            self.access.folders.insert(path.clone());
            // A word that is not anchored is more likely a key or a label than the folder of that name.
            let script = Script { file: path.clone(), is_in_checkout, runs_in_project };
            if is_anchored && self.seen.insert(script) {
                for file in files_below(&path) {
                    self.take(file, false, true, runs_in_project);
                }
            }
        }
    }
}

/// Whether a command or script may make Python import from the project folder.
fn extends_python_path(text: &str) -> bool {
    let mut values = text.split("PYTHONPATH=").skip(1).filter_map(|rest| rest.split_whitespace().next());
    text.contains("sys.path") || values.any(|value| value.contains("METAHARNESS_PROJECT_DIR"))
}

/// Whether a folder holds a tool's own files.
pub fn is_tool_folder(folder: &Path) -> bool {
    let is_named = |name: &str| folder.file_name().is_some_and(|own| own == name);
    [".git", "__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache"]
        .into_iter()
        .any(is_named)
        || folder.join("pyvenv.cfg").exists()
}

/// The files in a folder, unless they are too many or too large.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).into_iter();
    let entries =
        walk.filter_entry(|entry| !(entry.file_type().is_dir() && is_tool_folder(entry.path()))).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir()).take(MOST_FILES + 1);
    let files: Vec<PathBuf> = files.filter_map(|entry| entry.path().canonicalize().ok()).collect();
    let bytes: u64 = files.iter().flat_map(|file| file.metadata()).map(|stat| stat.len()).sum();
    if files.len() > MOST_FILES || bytes > MOST_BYTES { Vec::new() } else { files }
}
