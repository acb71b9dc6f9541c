//! A checked project, less its cases, in a form that another machine can take in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Case, CheckSource, Config, Overrides, Project, Suite, Task, TaskKind};

/// A folder that stands for the root of another machine, so that paths keep their relations.
pub struct Mirror(pub PathBuf);

impl Mirror {
    /// Where the other machine's `path` is here.
    pub fn of(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Adds the image of each path. The originals stay, since the machines may share a disk after all.
    pub fn extend(&self, paths: &mut Vec<PathBuf>) {
        paths.extend(paths.iter().map(|path| self.of(path)).collect::<Vec<_>>());
    }
}

/// See the module.
#[derive(Serialize, Deserialize)]
pub struct Portable {
    /// The project folder, the config file, the baseline and the runs folder.
    places: [PathBuf; 4],
    config: Config,
    overrides: Overrides,
    search: Vec<Task>,
    selection: Option<Vec<Task>>,
    test: Option<Vec<Task>>,
}

impl Portable {
    pub fn of(project: &Project) -> Self {
        let tasks = |suite: &Suite| suite.tasks().cloned().collect();
        Self {
            places: [&project.dir, &project.config_file, &project.baseline_dir, &project.runs_dir]
                .map(PathBuf::clone),
            config: project.config.clone(),
            overrides: project.overrides.clone(),
            search: tasks(&project.search),
            selection: project.selection.as_ref().map(tasks),
            test: project.test.as_ref().map(tasks),
        }
    }

    /// The project as it lies in `mirror`. Each task has one blank case.
    pub fn settle(self, mirror: &Mirror) -> Project {
        let case = |mut task: Task| {
            match &mut task.kind {
                TaskKind::Dataset(dataset) => dataset.path = mirror.of(&dataset.path),
                TaskKind::Agent(agent) => {
                    agent.repo = mirror.of(&agent.repo);
                    if let CheckSource::Folder(folder) = &mut agent.check_source {
                        *folder = mirror.of(folder);
                    }
                }
                _ => {}
            }
            Case { task: Arc::new(task), id: None, input: Value::Null, expected: Value::Null }
        };
        let suite = |tasks: Vec<Task>| Suite { cases: tasks.into_iter().map(case).collect() };
        let [dir, config_file, baseline_dir, runs_dir] = self.places.map(|path| mirror.of(&path));
        Project {
            dir,
            config_file,
            baseline_dir,
            runs_dir,
            config: self.config,
            overrides: self.overrides,
            search: suite(self.search),
            selection: self.selection.map(suite),
            test: self.test.map(suite),
        }
    }
}

/// A `metric` task's pattern, as its text.
pub(super) mod pattern {
    use regex::Regex;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(pattern: &Option<Regex>, to: S) -> Result<S::Ok, S::Error> {
        pattern.as_ref().map(Regex::as_str).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Regex>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.as_deref().map(crate::config::task::metric_pattern).transpose().map_err(D::Error::custom)
    }
}
