//! Decides which of the files that were found by inference are hashed, hidden and left out of snapshots.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::access::{FileAccess, FileAccessBuilder, Files, syntax_of};
use super::copies::Copies;
use super::outputs::{is_likely_output, is_volatile};
use crate::config::{Pattern, Project, Split};
use crate::env::{InputSource, Use};
use crate::input::has_ending;
use crate::task::{TaskSet, TaskSets};
use crate::workspace::Baseline;

/// Files that hold prose or rows, and so tell no program what to read.
const INERT_ENDINGS: [&str; 11] =
    ["md", "rst", "txt", "csv", "tsv", "jsonl", "ndjson", "html", "svg", "lock", "log"];

/// What is known of a project's files without inference.
pub struct Known<'a> {
    /// All files of the tasks' inputs, and the task files.
    pub files: &'a Files,
    /// The task files, data sets and hidden tests.
    pub answers: &'a Files,
    /// Those that only held-out tasks may see, if any task is held out or has a data set.
    pub held_out: Option<&'a Files>,
    /// What the proposer's command names.
    pub proposer: &'a Files,
}

/// The fate of the files that only a script's text, or their content, ties to the tasks.
#[derive(Default)]
pub struct Inferred {
    pub hashed: Files,
    /// Those of them that only test tasks use.
    pub test_only: Files,
    /// Those of them that may change in a sound project, such as a cache.
    pub volatile: Files,
    /// Those of them that the tasks may write, where no sandbox prevents it.
    pub outputs: Files,
    /// Those of them that no script is seen to open, and that may therefore be outputs too.
    pub unopened: Files,
    pub hidden_from_proposer: Files,
    pub hidden_from_harness: BTreeMap<Split, Files>,
    pub left_out: Files,
    /// Those of them that each split's scorers mention, by their paths in the baseline. Its trials get a copy, since
    /// a script's text cannot show for sure that it reads them in the project folder and not in its checkout.
    pub lent: BTreeMap<Split, Vec<PathBuf>>,
    /// Files that held-out tasks use, and that must stay in the baseline.
    pub exposed: Files,
    /// Copies of held-out files, which stay in the baseline if they are in it.
    pub copies: Files,
}

/// What the programs with this use in these sets may read.
fn access_of<'a>(project: &Project, sets: impl IntoIterator<Item = &'a TaskSet>, used_as: Use) -> FileAccess {
    let mut builder = FileAccessBuilder::new(project);
    let mut commands = HashSet::new();
    for task in sets.into_iter().flat_map(TaskSet::tasks) {
        for found in task.inputs_for(&[used_as]) {
            match &found.input.source {
                InputSource::Command(command) => {
                    let spellings = ["${METAHARNESS_TASK_ID}", "$METAHARNESS_TASK_ID"];
                    let command =
                        spellings.iter().fold(command.clone(), |text, it| text.replace(it, &task.id));
                    if commands.insert(command.clone()) {
                        builder.command(&command, used_as == Use::Grader);
                    }
                }
                InputSource::Script(file) => builder.script(file),
                _ => {}
            }
        }
    }
    builder.finish()
}

fn access_of_gates(project: &Project) -> FileAccess {
    let mut builder = FileAccessBuilder::new(project);
    for command in [&project.config.setup_command, &project.config.validate_command].into_iter().flatten() {
        builder.command(command, false);
    }
    builder.finish()
}

/// What the baseline's own files may read. `is_passed_over` tells those that are no part of the harness.
fn access_of_harness(
    project: &Project,
    baseline: &Baseline,
    is_passed_over: impl Fn(&Path) -> bool,
) -> FileAccess {
    let is_inert = |file: &Path| {
        has_ending(file, &INERT_ENDINGS)
            || file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".git"))
    };
    let mut builder = FileAccessBuilder::new(project);
    for file in baseline.paths().map(|path| project.baseline_dir.join(path)) {
        if !is_inert(&file) && !is_passed_over(&file) {
            builder.harness_file(&file);
        }
    }
    builder.finish()
}

/// The baseline's files that the config or a task names as the value of a key.
fn named_by_keys(project: &Project, sets: &TaskSets) -> Files {
    let keys = sets.tasks().filter_map(|task| task.spec.get("path")?.as_str());
    let required = project.config.required_files.iter().map(String::as_str);
    keys.chain(required).map(|path| project.baseline_dir.join(path)).collect()
}

impl Inferred {
    pub fn of(project: &Project, sets: &TaskSets, known: &Known) -> Self {
        let access = |used_as| -> BTreeMap<Split, FileAccess> {
            sets.sets().map(|(split, set)| (split, access_of(project, [set], used_as))).collect()
        };
        let mut scorers = access(Use::Scorer);
        let graders = access(Use::Grader);
        // What an editable script reads only for held-out tasks is theirs all the same.
        let mut in_order = scorers.values_mut();
        if let Some(search) = in_order.next() {
            for own in in_order {
                own.in_project.extend(own.by_harness.iter().filter(|file| !search.may_read(file)).cloned());
            }
        }
        let solvers = access_of(project, sets.sets().map(|(_, set)| set), Use::Solver);
        let gates = access_of_gates(project);
        let scoring = || scorers.iter().chain(&graders);
        let all = || scoring().map(|(_, access)| access).chain([&solvers, &gates]);
        let held_out = || scoring().filter(|(split, _)| **split != Split::Search).map(|(_, access)| access);
        let is_searched = |file: &Path| {
            [&scorers[&Split::Search], &graders[&Split::Search], &gates].iter().any(|it| it.may_read(file))
        };

        let scope = Pattern::list(project.config.allowed_write_paths.iter().map(|entry| &entry.path));
        let scope: Vec<&Pattern> = scope.iter().filter(|pattern| !pattern.text().is_empty()).collect();
        let outputs = project.writable_paths();
        // The harness's own files and the folders that programs write to are never guarded.
        let may_be_guarded = |file: &&PathBuf| {
            let in_baseline = file.strip_prefix(&project.baseline_dir);
            !in_baseline.is_ok_and(|path| scope.iter().any(|pattern| pattern.covers(path)))
                && !outputs.iter().any(|folder| file.starts_with(folder))
        };
        let files_of = |accesses: &mut dyn Iterator<Item = &FileAccess>| -> Files {
            accesses.flat_map(|access| &access.in_project).filter(may_be_guarded).cloned().collect()
        };
        let hashed = files_of(&mut all());
        let held = files_of(&mut held_out());
        let before_test = scoring().filter(|(split, _)| **split != Split::Test).map(|(_, access)| access);
        let test_only = &held - &files_of(&mut before_test.chain([&solvers, &gates]));
        let is_input = |file: &Path| known.files.contains(file) || hashed.contains(file);

        let mut copies = Copies::default();
        if let Some(own) = known.held_out {
            let mut originals = own | &held;
            originals.retain(|file| !(syntax_of(file).is_some() && is_searched(file)));
            copies = Copies::find(project, &originals, known.answers, is_input);
            copies
                .derived
                .retain(|path| may_be_guarded(&path) && !hashed.iter().any(|it| it.starts_with(path)));
            copies.plain.retain(|path| may_be_guarded(&path));
        }
        let clones: Vec<&Path> = copies
            .derived
            .iter()
            .filter(|path| path.ends_with(".git"))
            .flat_map(|git| git.parent())
            .collect();
        let whole = LazyCell::new(|| Baseline::of(project, []).ok());
        let harness = LazyCell::new(|| {
            Some(access_of_harness(project, whole.as_ref()?, |file| {
                hashed.contains(file)
                    || known.answers.contains(file)
                    || known.proposer.contains(file)
                    || file.ancestors().any(|path| copies.derived.contains(path))
                    || clones.iter().any(|clone| file.starts_with(clone) && *clone != project.baseline_dir)
            }))
        });
        // If the baseline cannot be read, nothing is taken from it.
        let is_needed = |file: &Path| harness.as_ref().is_none_or(|access| access.may_read(file));
        let is_new = |file: &&PathBuf| !known.files.contains(*file);
        let secondhand = &copies.derived | &copies.plain;

        let ids: BTreeSet<&str> = held_out_ids(sets);
        let is_named_for_held_out_task = |file: &Path| {
            let path = file.strip_prefix(&project.dir).unwrap_or(file);
            path.iter()
                .chain(path.file_stem())
                .any(|part| part.to_str().is_some_and(|part| ids.contains(part)))
        };
        // Code that the search runs too is no secret, and the proposer must be able to start.
        let is_open_code = |file: &Path| {
            let is_proposer =
                known.proposer.contains(file) && !held_out().any(|it| it.by_name.contains(file));
            (is_searched(file) || is_proposer)
                && syntax_of(file).is_some()
                && !is_named_for_held_out_task(file)
        };
        let secret: Files = held.iter().filter(|file| !is_open_code(file)).cloned().collect();

        // These hints are too weak to make a file public, and a name alone does not give away a grader's answers.
        let may_need = |access: &FileAccess, file: &Path| {
            access.may_read(file)
                || access.has_in_settings(file)
                || (access.looks_for(file) && !graders.values().any(|it| it.in_project.contains(file)))
        };
        let hidden_from = |(&split, own): (&Split, &FileAccess)| {
            let others = scorers.iter().filter(|(other, _)| ![split, Split::Search].contains(other));
            let guarded = &files_of(&mut others.chain(&graders).map(|(_, access)| access)) | &secondhand;
            let is_hidden =
                |file: &&PathBuf| !may_need(own, file) && !may_need(&gates, file) && !is_needed(file);
            (split, guarded.iter().filter(is_new).filter(is_hidden).cloned().collect())
        };
        let hidden_from_harness = scorers.iter().map(hidden_from).collect();

        let named = named_by_keys(project, sets);
        let is_in_baseline = |file: &&PathBuf| file.starts_with(&project.baseline_dir);
        let must_stay = |file: &Path| {
            // Where every file may be edited, what the search reads may be the very thing under study.
            (scope.is_empty() && is_searched(file))
                || all().any(|access| access.may_read_in_checkout(file))
                || named.contains(file)
                || is_needed(file)
        };
        let private = secret.iter().chain(&copies.derived).filter(is_new).filter(is_in_baseline);
        let left_out: Files = private.filter(|file| !must_stay(file)).cloned().collect();
        let lend = |(&split, own): (&Split, &FileAccess)| {
            let mentioned: HashSet<&PathBuf> =
                left_out.iter().filter(|file| secret.contains(*file) && may_need(own, file)).collect();
            // What git ignores is in no checkout.
            let listed = (!mentioned.is_empty()).then(|| whole.as_ref()).flatten();
            let paths = listed.into_iter().flat_map(Baseline::paths);
            let paths = paths.filter(|path| mentioned.contains(&project.baseline_dir.join(path)));
            (split, paths.map(PathBuf::from).collect())
        };
        let lent = scorers.iter().map(lend).collect();
        let read_in_checkout = held_out().flat_map(|access| &access.in_checkout).filter(may_be_guarded);
        let held_out_data = read_in_checkout.filter(|file| {
            file.is_file() && syntax_of(file).is_none() && !is_searched(file) && !is_needed(file)
        });
        let data = || {
            let files = hashed.iter().filter(|file| syntax_of(file).is_none());
            files.filter_map(|file| {
                Some((
                    file,
                    file.strip_prefix(&project.dir).or(file.strip_prefix(&project.baseline_dir)).ok()?,
                ))
            })
        };
        let volatile =
            data().filter(|(file, path)| is_volatile(path, all().any(|it| it.by_name.contains(*file))));
        let written = data()
            .filter(|(file, path)| is_likely_output(path) || all().any(|it| it.written.contains(*file)));
        let unopened = data().filter(|(file, _)| !all().any(|it| it.opens(file)));
        Self {
            unopened: unopened.map(|(file, _)| file.clone()).collect(),
            lent,
            volatile: volatile.map(|(file, _)| file.clone()).collect(),
            outputs: written.map(|(file, _)| file.clone()).collect(),
            exposed: secret
                .iter()
                .chain(held_out_data)
                .filter(|it| !left_out.contains(*it))
                .cloned()
                .collect(),
            hidden_from_proposer: &secret | &secondhand,
            hidden_from_harness,
            left_out,
            copies: secondhand.clone(),
            hashed: hashed.clone(),
            test_only,
        }
    }
}

/// The ids of the held-out tasks that have no case in the search.
fn held_out_ids(sets: &TaskSets) -> BTreeSet<&str> {
    let searched: BTreeSet<&str> = sets.search.tasks().map(|task| task.id.as_str()).collect();
    sets.tasks().map(|task| task.id.as_str()).filter(|id| !searched.contains(id)).collect()
}
