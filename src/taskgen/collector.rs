//! Gathers what became of each commit or mutation, and saves tasks as they are proved.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reason::NoTask;
use super::{Existing, Reason, TaskFiles};
use crate::input::invalid;
use crate::process::locked;
use crate::store::{Journal, read_journal};
use crate::workspace::remove_all;

/// A run refuses a task file that is much larger.
pub(super) const MOST_BYTES: usize = 40 << 20;

/// What became of a commit or a mutation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Examined {
    /// The id that its task has, or would have had.
    pub id: String,
    pub commit: String,
    pub subject: String,
    /// `None` if it was kept.
    pub dropped: Option<Reason>,
    pub detail: Option<String>,
}

/// A line of the file that lets `--resume` pass over what was dropped.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// What was dropped under other settings is tried again.
    settings: String,
    examined: Examined,
    /// The flaky tests that it was the first to show.
    #[serde(default)]
    flaky: BTreeSet<String>,
}

struct State {
    files: TaskFiles,
    /// The tasks from before a resume.
    resumed: Vec<Value>,
    /// By their place in the order of examination.
    found: BTreeMap<usize, (Examined, Option<Value>)>,
    kept: usize,
    bytes: usize,
    flaky: BTreeSet<String>,
    next_save: Instant,
}

/// Is told of each result, and of how many tasks there are by then.
pub type Watch<'a> = &'a (dyn Fn(&Examined, usize) + Sync);

pub struct Collector<'a> {
    state: Mutex<State>,
    limit: usize,
    /// What an earlier command made of each id. `None` is a task that the files have.
    known: HashMap<String, Option<Examined>>,
    settings: String,
    progress: Journal,
    progress_file: PathBuf,
    _lock: File,
    watch: Watch<'a>,
}

/// All that a command has found.
pub struct Collected {
    pub examined: Vec<Examined>,
    pub files: TaskFiles,
    /// How many tasks were there before a resume.
    pub resumed: usize,
    /// Whether it stopped because a task file can hold no more.
    pub is_full: bool,
}

impl<'a> Collector<'a> {
    /// `source` is the tag of the tasks to come, and `settings` is all that decides what becomes of a candidate.
    pub fn open(
        mut files: TaskFiles,
        existing: Existing,
        (source, settings): (&str, String),
        limit: usize,
        watch: Watch<'a>,
    ) -> Result<Self> {
        let name = files.paths[0].file_name().unwrap_or_default().display();
        let progress_file = files.paths[0].with_file_name(format!(".{name}.progress"));
        let progress = Journal::open(&progress_file)?;
        let lock = File::open(&progress_file)?;
        if lock.try_lock().is_err() {
            return Err(invalid!(
                "{}: another command is writing it; wait for that one",
                files.paths[0].display()
            ));
        }
        let mut known = HashMap::new();
        let mut begun = HashSet::new();
        let mut resumed = Vec::new();
        let mut flaky = BTreeSet::new();
        let ids = files.fixed().filter_map(|task| task["id"].as_str());
        known.extend(ids.map(|id| (id.to_owned(), None)));
        let bytes = files.fixed().map(|task| task.to_string().len()).sum();
        if existing == Existing::Resume {
            read_journal(&progress_file, |Progress { settings: then, examined, flaky: seen }| {
                flaky.extend(seen);
                begun.insert(examined.id.clone());
                if then == settings && examined.dropped.is_some() {
                    known.entry(examined.id.clone()).or_insert(Some(examined));
                }
            })?;
            let is_begun =
                |task: &Value| begun.is_empty() || task["id"].as_str().is_some_and(|id| begun.contains(id));
            resumed = files.take(|task| task["tags"]["source"] == source && is_begun(task));
        } else {
            progress.clear()?;
        }
        let state = State {
            files,
            kept: resumed.len(),
            resumed,
            found: BTreeMap::new(),
            bytes,
            flaky,
            next_save: Instant::now(),
        };
        Ok(Self { state: state.into(), limit, known, settings, progress, progress_file, _lock: lock, watch })
    }

    /// How many more tasks are wanted.
    pub(super) fn wanted(&self) -> usize {
        let state = locked(&self.state);
        if state.bytes > MOST_BYTES { 0 } else { self.limit.saturating_sub(state.kept) }
    }

    /// Examines a candidate, unless an earlier command has. `place` is its place in the order. Returns why it was dropped.
    /// `prove` notes the flaky tests that it sees, whether or not it gives a task.
    pub(super) fn examine(
        &self,
        place: usize,
        mut examined: Examined,
        prove: impl FnOnce(&mut BTreeSet<String>) -> Result<Value, NoTask>,
    ) -> Result<Option<Reason>> {
        if let Some(known) = self.known.get(&examined.id) {
            locked(&self.state).found.extend(known.clone().map(|known| (place, (known, None))));
            return Ok(known.as_ref().and_then(|known| known.dropped));
        }
        let mut flaky = BTreeSet::new();
        let task = match prove(&mut flaky) {
            Ok(task) => Some(task),
            Err(NoTask::Failed(error)) => return Err(error),
            Err(NoTask::Dropped(reason, detail)) => {
                examined.dropped = Some(reason);
                examined.detail = detail;
                None
            }
        };
        let mut state = locked(&self.state);
        flaky.retain(|id| state.flaky.insert(id.clone()));
        let has_news = task.is_some() || !flaky.is_empty();
        self.progress.append([&Progress {
            settings: self.settings.clone(),
            examined: examined.clone(),
            flaky,
        }])?;
        if let Some(task) = &task {
            state.kept += 1;
            state.bytes += task.to_string().len();
        }
        state.found.insert(place, (examined, task));
        if has_news {
            state.remove_flaky();
        }
        if has_news && Instant::now() >= state.next_save {
            let began = Instant::now();
            state.save(self.limit)?;
            // A large file is written less often, so that writing takes a small share of the time.
            let pause = began.elapsed() * 20;
            state.next_save =
                if state.bytes < 1 << 20 { began } else { began + pause.min(Duration::from_secs(30)) };
        }
        let examined = &state.found[&place].0;
        (self.watch)(examined, state.kept);
        Ok(examined.dropped)
    }

    /// Saves the rest. Unless the work `is_complete`, what `--resume` needs stays.
    pub fn finish(self, is_complete: bool) -> Result<Collected> {
        let mut state = self.state.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        state.remove_flaky();
        state.save(self.limit)?;
        if is_complete || (state.found.is_empty() && self.known.is_empty()) {
            remove_all(&self.progress_file)?;
        }
        // Parallel jobs may have gone past the limit.
        let mut kept = state.resumed.len();
        let is_within_limit = |examined: &Examined| {
            let is_within = kept < self.limit;
            kept += usize::from(examined.dropped.is_none());
            is_within
        };
        Ok(Collected {
            examined: state
                .found
                .into_values()
                .map(|(examined, _)| examined)
                .take_while(is_within_limit)
                .collect(),
            files: state.files,
            resumed: state.resumed.len(),
            is_full: state.bytes > MOST_BYTES,
        })
    }
}

impl State {
    /// A test that was flaky for one task may only have been lucky for another.
    fn remove_flaky(&mut self) {
        if self.flaky.is_empty() {
            return;
        }
        let has_failing_test_left = |task: &mut Value| {
            for key in ["fail_to_pass", "pass_to_pass"] {
                if let Some(tests) = task.get_mut(key).and_then(Value::as_array_mut) {
                    tests.retain(|id| id.as_str().is_none_or(|id| !self.flaky.contains(id)));
                }
            }
            !task["fail_to_pass"].as_array().is_some_and(Vec::is_empty)
        };
        self.kept -= self.resumed.extract_if(.., |task| !has_failing_test_left(task)).count();
        for (examined, found) in self.found.values_mut() {
            if found.take_if(|task| !has_failing_test_left(task)).is_some() {
                examined.dropped = Some(Reason::Flaky);
                self.kept -= 1;
            }
        }
    }

    fn save(&mut self, limit: usize) -> Result<()> {
        let found = self.found.values().filter_map(|(_, task)| task.clone());
        let new = found.take(limit.saturating_sub(self.resumed.len()));
        self.files.save(self.resumed.iter().cloned().chain(new).collect())
    }
}
