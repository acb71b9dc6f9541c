//! Keeps the files that a trial leaves in `METAHARNESS_ARTIFACTS`, and reads the trajectories among them.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::TaskRun;
use crate::env::{Notice, Workspace};
use crate::grader::trace_line;
use crate::input::first_few;
use crate::results::Trajectory;
use crate::store::{Metrics, Trial, write_bytes};
use crate::workspace::remove_all;

/// The name of the folder, which is beside the workspace and the trace file.
pub(super) const ARTIFACTS: &str = "artifacts";
/// The most files and bytes that are kept of one trial.
const MOST_FILES: usize = 100;
const MOST_BYTES: u64 = 8 << 20;
/// The most entries of a folder that are looked at.
const MOST_ENTRIES: usize = 10_000;
/// The longest path that is kept, so that it still fits below the run folder.
const LONGEST_PATH: usize = 512;
/// The most bytes that are read in search of trajectories. One that is too large to keep still has its cost.
const MOST_SEARCHED_BYTES: u64 = 256 << 20;
/// How many of the files that were left out a row names.
const MOST_NAMED: usize = 10;

/// The folder behind `METAHARNESS_ARTIFACTS` for the programs of a workspace.
pub(super) fn artifacts_dir(workspace: &Workspace) -> PathBuf {
    workspace.home().join(ARTIFACTS)
}

/// Makes `folder` an empty folder.
pub(super) fn make_empty(folder: &Path) -> Result<()> {
    remove_all(folder)?;
    std::fs::create_dir(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// The subfolder in which a program that runs many cases has left the files of the case `id`, if it has. An id with
/// slashes names nested folders.
pub(super) fn case_folder(artifacts_dir: &Path, id: &str) -> Option<PathBuf> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|stat| stat.is_dir());
    let mut folder = Some(artifacts_dir.to_owned()).filter(|folder| is_folder(folder))?;
    for part in Path::new(id).components() {
        match part {
            Component::Normal(name) if is_folder(&folder.join(name)) => folder.push(name),
            Component::RootDir | Component::CurDir => {}
            _ => return None,
        }
    }
    (folder != artifacts_dir).then_some(folder)
}

/// What has been kept of one folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Kept {
    /// Paths from the logs folder.
    files: Vec<String>,
    left_out: Vec<String>,
    /// What its trajectories add up to.
    pub totals: Metrics,
}

/// A regular file, by its path from the folder that was searched.
struct Found {
    path: PathBuf,
    bytes: u64,
}

impl Found {
    /// It follows no link and waits for no pipe, since the program may still be running.
    fn read(&self, folder: &Path) -> std::io::Result<Vec<u8>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder.join(&self.path), flags, Mode::empty())?);
        let mut content = Vec::new();
        file.take(self.bytes).read_to_end(&mut content).map(|_| content)
    }
}

/// The regular files below `folder`, and a note on each other thing. Shallow and small files come first.
fn list(folder: &Path) -> (Vec<Found>, Vec<String>) {
    let mut files = Vec::new();
    let mut left_out = Vec::new();
    let mut entries = WalkDir::new(folder).follow_root_links(false).min_depth(1).into_iter();
    let relative = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
    for entry in entries.by_ref().take(MOST_ENTRIES) {
        let (path, why) = match entry.and_then(|entry| Ok((relative(entry.path()), entry.metadata()?))) {
            Ok((_, stat)) if stat.is_dir() => continue,
            Ok((path, stat)) if !stat.is_file() => (path, "is a link or a special file"),
            Ok((path, _)) if path.to_str().is_none_or(|path| path.len() > LONGEST_PATH) => {
                (path, "has a name that is too long or not UTF-8")
            }
            Ok((path, stat)) => {
                files.push(Found { path, bytes: stat.len() });
                continue;
            }
            Err(error) => (relative(error.path().unwrap_or(folder)), "cannot be read"),
        };
        left_out.push(format!("{} {why}", path.display()));
    }
    left_out.sort();
    if entries.next().is_some() {
        left_out.insert(0, format!("all after the first {MOST_ENTRIES} entries"));
    }
    files.sort_by_cached_key(|file| (file.path.iter().count(), file.bytes, file.path.clone()));
    (files, left_out)
}

/// The trajectories among `files`, each once, and the problem with each that is damaged.
fn read_trajectories(folder: &Path, files: &[Found]) -> (Vec<Trajectory>, Vec<String>) {
    let mut documents: Vec<&Found> =
        files.iter().filter(|file| file.path.extension().is_some_and(|it| it == "json")).collect();
    documents.sort_by_cached_key(|file| file.path.with_extension("").into_os_string());
    let mut found = Vec::<Trajectory>::new();
    let mut problems = Vec::new();
    let mut room = MOST_SEARCHED_BYTES;
    for file in documents {
        let Some(left) = room.checked_sub(file.bytes) else { continue };
        room = left;
        let content = file.read(folder).unwrap_or_default();
        match Trajectory::read(&content, &file.path) {
            Ok(Some(new)) if !found.iter().any(|other| other.is_copy_of(&new)) => found.push(new),
            Ok(_) => {}
            Err(why) => problems.push(format!("{} {why}", file.path.display())),
        }
    }
    (found, problems)
}

/// What the trajectories in `folder` say that some work has cost.
pub(super) fn cost_in(folder: &Path) -> Option<f64> {
    Trajectory::totals(&read_trajectories(folder, &list(folder).0).0).get("cost_usd").copied()
}

impl Kept {
    /// Copies the files of `folder` to `destination`, in the logs, in place of those of an earlier try.
    fn copy(
        run: &TaskRun,
        folder: &Path,
        destination: &Path,
        (files, left_out): &(Vec<Found>, Vec<String>),
    ) -> Result<Self> {
        remove_all(destination)?;
        let mut kept = Self { left_out: left_out.clone(), ..Self::default() };
        let mut room = MOST_BYTES;
        for file in files {
            let content = if kept.files.len() == MOST_FILES {
                Err(format!("is beyond the limit of {MOST_FILES} files"))
            } else if file.bytes > room {
                Err(format!("({} bytes) is beyond the limit of {} MiB", file.bytes, MOST_BYTES >> 20))
            } else {
                file.read(folder).map_err(|error| format!("cannot be read: {error}"))
            };
            match content {
                Ok(content) => {
                    let copy = destination.join(&file.path);
                    write_bytes(&copy, &content)?;
                    room -= file.bytes;
                    kept.files.push(copy.strip_prefix(&run.batch.logs)?.to_string_lossy().into_owned());
                }
                Err(why) => kept.left_out.push(format!("{} {why}", file.path.display())),
            }
        }
        kept.files.sort();
        kept.left_out = first_few(std::mem::take(&mut kept.left_out), MOST_NAMED);
        if !kept.left_out.is_empty() {
            run.context.notify(Notice::Warning(format!(
                "some artifacts of {} are not kept, and its trials name them under `artifacts_left_out`; a trial \
                 keeps {MOST_FILES} regular files and {} MiB at most",
                run.describe(),
                MOST_BYTES >> 20
            )));
        }
        Ok(kept)
    }

    /// Keeps the files of the case with this id, or else of the task, and adds their trajectories to its trace.
    pub fn of_case(run: &TaskRun, case: Option<&str>, folder: &Path) -> Result<Self> {
        let listed = if folder.is_dir() { list(folder) } else { Default::default() };
        let mut kept = Self::copy(run, folder, &run.log_file(case, "artifacts"), &listed)?;
        let (trajectories, problems) = read_trajectories(folder, &listed.0);
        let lines = trajectories.iter().flat_map(Trajectory::lines);
        let text: String = lines.map(|line| trace_line("harness", line.into())).collect();
        run.append(case, "trace.jsonl", &text)?;
        if let Some(problem) = problems.first() {
            run.log(case, &format!("The trajectory {problem}\n"))?;
            run.context.notify(Notice::Warning(format!(
                "{} leaves a trajectory that is cut off or damaged, so its steps and cost are not counted; the \
                 trial's log says where",
                run.describe()
            )));
            kept.totals.insert("damaged_trajectories".into(), problems.len() as f64);
        } else if !trajectories.is_empty() {
            kept.totals = Trajectory::totals(&trajectories);
        }
        Ok(kept)
    }

    /// Names the files in a trial's row.
    pub fn name_in(&self, trial: &mut Trial) {
        trial.artifacts.extend_from_slice(&self.files);
        trial.artifacts_left_out.extend_from_slice(&self.left_out);
    }
}

/// Adds the `totals` of trajectories to a trial's `metrics`, without counting anything twice. What the gateway has
/// measured stands, and so does what the harness has reported, except that the higher of two costs counts.
pub(super) fn add_totals(run: &TaskRun, metrics: &mut Metrics, totals: &Metrics) {
    let is_metered = run.context.models.frozen.is_some() && metrics.get("model_calls") != Some(&0.0);
    let has_used_model = totals.contains_key("damaged_trajectories") || totals.get("tokens") > Some(&0.0);
    if !is_metered && has_used_model {
        // The gateway's zeros only say that the calls went elsewhere.
        let is_counted = |name: &str| name.ends_with("tokens") || name == "cost_usd";
        let has_gateway = run.context.models.frozen.is_some();
        metrics.retain(|name, value| !(has_gateway && is_counted(name) && *value == 0.0));
    }
    for (name, &total) in totals {
        if name != "cost_usd" {
            metrics.entry(name.clone()).or_insert(total);
        } else if !is_metered {
            metrics.entry(name.clone()).and_modify(|usd| *usd = usd.max(total)).or_insert(total);
        }
    }
}

impl TaskRun<'_, '_> {
    /// Keeps the files of `folder` as the trial's artifacts, and reads the trajectories among them as its trace.
    ///
    /// Call it once the trial has its metrics. In a run with a frozen model, a trajectory's cost is used only if
    /// the metric `model_calls` is 0, since the gateway has otherwise booked the same money.
    pub fn keep_artifacts(&self, trial: &mut Trial, folder: &Path) -> Result<()> {
        let kept = Kept::of_case(self, trial.case.as_deref(), folder)?;
        kept.name_in(trial);
        add_totals(self, &mut trial.metrics, &kept.totals);
        Ok(())
    }
}
