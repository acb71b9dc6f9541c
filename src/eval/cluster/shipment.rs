//! What a run sends to the cluster, each thing once: its setup, the project's files and the snapshots.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, bail};

use super::Bridge;
use super::luggage::Luggage;
use super::wire::{SETUP_ENDING, Setup};
use crate::config::Portable;
use crate::eval::tasks::Work;
use crate::eval::{Assignments, Site, Walls};
use crate::input::sha256;
use crate::process::locked;
use crate::store::write_json;
use crate::workspace::{Holdings, Objects, TreeId, remove_all};

/// What has been sent for one run.
pub(super) struct Shipment {
    /// Reads the run's store and the repositories of `agent` tasks.
    objects: Objects,
    /// Holds packs on their way out.
    outbox: Objects,
    /// The files that every job needs, and the objects in them.
    base: (Vec<String>, Holdings),
    /// The commits of each `agent` task, by its hash.
    commits: HashMap<String, Vec<TreeId>>,
    by_tree: Mutex<HashMap<TreeId, Vec<String>>>,
}

impl Shipment {
    /// Sends what every job needs. `store` is the run's snapshot store.
    pub fn start(
        bridge: &Bridge,
        site: &Site,
        luggage: &Luggage,
        assignments: &Assignments,
        store: &Path,
    ) -> Result<Self> {
        let (project, outbox) = (site.project, Objects::borrowing(&site.yard.folder("outbox")?, &[])?);
        let objects = Objects::borrowing(&site.yard.folder("luggage")?, &assignments.object_dirs(store)?)?;
        let assignments = assignments.detached(&objects)?;
        let files = objects.import_files(Path::new("/"), luggage.files.iter().cloned())?;
        // Apart, so that an experiment's runs send what they have in common only once.
        let (packs, known) = objects.pack_tree(site.baseline, &Holdings::default(), &outbox)?;
        let (more, _) = objects.pack_tree(files, &known, &outbox)?;
        let mut names = put(bridge, [packs, more].concat())?;
        let commits = assignments.commits();
        let setup = Setup {
            project: Portable::of(project),
            ignore_files: site.rules.files().to_vec(),
            baseline: site.baseline,
            files,
            layout: luggage.layout.clone(),
            scorers: project.scoring_files().intersection(&luggage.files).cloned().collect(),
            walls: Walls::of(project),
            assignments,
        };
        let file = outbox.pack_folder().join(sha256(serde_json::to_vec(&setup)?.as_slice())? + SETUP_ENDING);
        write_json(&file, &setup, false)?;
        names.extend(put(bridge, vec![file])?);
        Ok(Self { objects, outbox, base: (names, known), commits, by_tree: Mutex::default() })
    }

    /// The files that a worker needs for this job, sent if they were not yet. A snapshot goes as its
    /// difference from the baseline.
    pub fn files_for(&self, bridge: &Bridge, work: &Work) -> Result<Vec<String>> {
        let commits = self.commits.get(&work.suite.cases[work.cases[0]].task.hash);
        let (mut names, mut by_tree) = (self.base.0.clone(), locked(&self.by_tree));
        for &tree in commits.into_iter().flatten().chain([&work.tree]) {
            if let std::collections::hash_map::Entry::Vacant(entry) = by_tree.entry(tree) {
                let (packs, _) = self.objects.pack_tree(tree, &self.base.1, &self.outbox)?;
                entry.insert(put(bridge, packs)?);
            }
            names.extend_from_slice(&by_tree[&tree]);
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
