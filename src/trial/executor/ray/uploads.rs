//! What a run sends to the cluster, each thing once: its setup, the project's files and the snapshots.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, bail};

use super::bridge::Bridge;
use super::files::WorkerFiles;
use super::wire::{SETUP_ENDING, Setup, ShippedTask};
use crate::env::RunContext;
use crate::input::sha256;
use crate::process::locked;
use crate::store::write_json;
use crate::task::TrialBatch;
use crate::trial::executor::Workload;
use crate::workspace::{ObjectSet, Objects, Scope, TreeId, remove_all};

/// What has been sent for one run.
pub(super) struct Uploads {
    /// Reads the run's store and the tasks' repositories.
    objects: Objects,
    /// Holds packs until they are sent.
    outbox: Objects,
    /// The names of the files that every job needs.
    base_files: Vec<String>,
    /// The objects in those files.
    base_objects: ObjectSet,
    /// The commits that each task works on, by its hash.
    commits: HashMap<String, Vec<TreeId>>,
    files_by_tree: Mutex<HashMap<TreeId, Vec<String>>>,
}

impl Uploads {
    /// Sends what every job needs. `store` is the run's snapshot store.
    pub fn start(
        bridge: &Bridge,
        workload: Workload,
        context: &RunContext,
        own: &WorkerFiles,
        store: &Path,
    ) -> Result<Self> {
        let Workload { project, sets, files: project_files } = workload;
        let pool = context.launcher.pool;
        let repositories = project_files.repositories(project, sets);
        let outbox = Objects::borrowing(&pool.folder("outbox")?, &[])?;
        let objects = Objects::borrowing(&pool.folder("uploads")?, &repositories.object_dirs(store)?)?;
        let mut tasks = Vec::new();
        let mut commits = HashMap::new();
        for task in sets.tasks() {
            let repository =
                task.kind.repository().map(|repository| repository.detached(&objects)).transpose()?;
            commits.insert(task.hash.clone(), repository.iter().flat_map(|it| it.trees()).collect());
            tasks.push(ShippedTask { spec: task.spec.clone(), hash: task.hash.clone(), repository });
        }
        let files = objects.import_files(Path::new("/"), own.files.iter().cloned())?;
        // The baseline and the project's files are packed separately, so that an experiment's runs send what they have
        // in common only once.
        let (packs, base_objects) = objects.pack_tree(context.baseline, &ObjectSet::default(), &outbox)?;
        let (more, _) = objects.pack_tree(files, &base_objects, &outbox)?;
        let mut base_files = put(bridge, [packs, more].concat())?;

        let scope = Scope::new(&project.config.allowed_write_paths).map_err(anyhow::Error::msg)?;
        let setup = Setup {
            project: project.clone(),
            tasks,
            ignore_files: context.snapshots.rules.files().to_vec(),
            left_out: project_files.left_out_of_snapshots(project, &scope).into_iter().collect(),
            baseline: context.baseline,
            files,
            layout: own.layout.clone(),
            scorers: project_files.hashed(project).intersection(&own.files).cloned().collect(),
            // No proposer runs on a worker.
            policy: project_files.policy(project, &Default::default()),
            repositories,
            deadline: context.deadline,
        };
        let file = outbox.pack_folder().join(sha256(serde_json::to_vec(&setup)?.as_slice())? + SETUP_ENDING);
        write_json(&file, &setup, false)?;
        base_files.extend(put(bridge, vec![file])?);
        Ok(Self { objects, outbox, base_files, base_objects, commits, files_by_tree: Mutex::default() })
    }

    /// The files that a worker needs for this batch, sent if they were not yet. A snapshot or a state goes as its
    /// difference from the baseline.
    pub fn files_for(&self, bridge: &Bridge, batch: &TrialBatch) -> Result<Vec<String>> {
        let mut names = self.base_files.clone();
        let mut files_by_tree = locked(&self.files_by_tree);
        for &tree in
            self.commits[&batch.first_task().hash].iter().chain([&batch.info.tree]).chain(&batch.info.state)
        {
            if let Entry::Vacant(entry) = files_by_tree.entry(tree) {
                let (packs, _) = self.objects.pack_tree(tree, &self.base_objects, &self.outbox)?;
                entry.insert(put(bridge, packs)?);
            }
            names.extend_from_slice(&files_by_tree[&tree]);
        }
        Ok(names)
    }
}

/// Sends the files and deletes them. Returns their names.
fn put(bridge: &Bridge, files: Vec<PathBuf>) -> Result<Vec<String>> {
    let put = |file: PathBuf| {
        let Some(name) = file.file_name().and_then(|name| name.to_str()) else { bail!("a pack has no name") };
        bridge.put(name, &file)?;
        remove_all(&file).map(|()| name.to_owned())
    };
    files.into_iter().map(put).collect()
}
