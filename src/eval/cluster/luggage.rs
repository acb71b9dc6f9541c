//! Which of the project's own files go to the workers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::project::{Grader, Pattern, Project, Task, invalid};
use crate::workspace::{Baseline, Rules, Yard};

/// The most bytes of the project's own files. Every worker keeps a copy.
const MOST_BYTES: u64 = 1 << 30;

/// The project's files that workers get.
pub struct Luggage(pub BTreeSet<PathBuf>);

impl Luggage {
    /// Lists them, and refuses a project that could not work away from this machine.
    pub fn of(project: &Project) -> Result<Self> {
        let (config, dir) = (&project.config, &project.dir);

        let solvers = project.tasks().filter_map(Task::agent).map(|task| {
            task.command.as_deref().or(config.backends.command.command.as_deref().filter(|_| {
                task.backend
                    .as_ref()
                    .or(config.default_backend.as_ref())
                    .is_some_and(|name| name == "command")
            }))
        });
        let others: Vec<&str> = solvers.chain([config.setup_command.as_deref()]).flatten().collect();
        let graders: Vec<&str> = project
            .tasks()
            .filter_map(|task| match &task.dataset()?.grader {
                Grader::Command(command) => Some(command.as_str()),
                _ => None,
            })
            .collect();
        let own_path = format!("{}/", dir.display());
        let mut commands =
            project.tasks().filter_map(Task::command).chain(others.clone()).chain(graders.clone());
        if let Some(command) = commands.find(|command| own_path.len() > 2 && names(command, &own_path)) {
            return Err(invalid!(
                "`{command}` names the project folder by its path, which workers do not have; write \"$METAHARNESS_PROJECT_DIR\" in its place"
            ));
        }

        // Only a grader may read what is hidden, and answers travel with their cases.
        let hidden = project.hidden_paths();
        let kept_back = [project.runs_dir.clone(), Yard::root()]
            .into_iter()
            .chain(project.answer_files())
            .chain(project.private_paths())
            .chain(hidden.iter().filter(|_| graders.is_empty()).cloned());
        let inside = |path: PathBuf| Some(Pattern::literal(path.strip_prefix(dir).ok()?.to_str()?));
        let mut excluded: Vec<Pattern> = kept_back.filter_map(inside).collect();
        excluded.extend(Pattern::list(&config.ray.exclude_paths));
        if project.baseline_dir == *dir {
            excluded.extend(
                Pattern::list(&config.cache_paths).into_iter().chain(Pattern::list(&config.exclude_paths)),
            );
        }
        let listed = Baseline::scan(dir, Rules::new(excluded, Vec::new(), &[])?)?;
        let mut files: BTreeSet<PathBuf> = listed.paths().map(|path| dir.join(path)).collect();
        files.extend(project.suites().flat_map(|(_, suite)| project.scorer_files(suite)));
        files.extend(others.iter().flat_map(|command| project.files_used_by(Some(command))));
        files.extend(project.tasks().filter_map(Task::agent).flat_map(|task| task.hidden_files()));
        for (entry, pattern) in config.ray.include_paths.iter().zip(Pattern::list(&config.ray.include_paths))
        {
            let found = pattern.find(dir);
            if found.is_empty() {
                return Err(invalid!("`{entry}` in `ray.include_paths` matches nothing; correct it"));
            }
            let entries = found.into_iter().flat_map(walkdir::WalkDir::new).flatten();
            files.extend(entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()));
        }
        files.retain(|file| !file.starts_with(&project.runs_dir) && !file.iter().any(|name| name == ".git"));

        let size = |file: &PathBuf| file.symlink_metadata().map_or(0, |stat| stat.len());
        let total: u64 = files.iter().map(size).sum();
        if let Some(largest) = files.iter().max_by_key(|file| size(file)).filter(|_| total > MOST_BYTES) {
            return Err(invalid!(
                "{}: {} MiB would go to each worker, and the limit is {}; the largest file is {}. List what trials do not need in `ray.exclude_paths`, and put large data on the workers",
                dir.display(),
                total >> 20,
                MOST_BYTES >> 20,
                largest.display()
            ));
        }
        Ok(Self(files))
    }
}

/// Whether a path in `command` starts with `folder`.
fn names(command: &str, folder: &str) -> bool {
    let is_start =
        |at: usize| command[..at].chars().next_back().is_none_or(|c| " \t\n\"'=:(<>;|&".contains(c));
    command.match_indices(folder).any(|(at, _)| is_start(at))
}

#[cfg(test)]
mod tests {
    use super::names;

    #[test]
    fn a_folder_is_named_only_at_the_start_of_a_path() {
        assert!(names("/app/score.sh", "/app/") && names("python '/app/score.py'", "/app/"));
        assert!(!names("python src/app/main.py /apple/x", "/app/"));
    }
}
