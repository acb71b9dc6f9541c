//! The experience folder, which gives a proposer the raw records of all earlier work on the search tasks. It has no
//! trials of held-out tasks.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;

use super::excerpt::one_line;
use super::{Request, SearchState};
use crate::config::Direction;
use crate::process::clip;
use crate::store::{
    CandidateId, Earlier, EarlierAttempt, Manifest, Metrics, Origin, Outcome, RunDir, Stage, is_private_log,
    write_json,
};
use crate::strategy::figure;
use crate::workspace::{Objects, Scope, copy_over, remove_all, write_scratch};

/// The most bytes of a candidate's file that is copied, and of the diff of an earlier run's attempt.
const LARGEST_FILE: usize = 4 << 20;
const LONGEST_DIFF: usize = 16 << 10;

/// The part of a manifest that a proposer may see. Keys are listed, so that a new one is hidden by default.
#[derive(Serialize)]
pub(super) struct Visible<'a> {
    pub candidate_id: CandidateId,
    parent_candidate_ids: &'a [CandidateId],
    pub outcome: Outcome,
    objective: Option<f64>,
    search_objective: Option<f64>,
    search_metrics: &'a Metrics,
    complete: bool,
    summary: &'a str,
    hypothesis: &'a str,
    pub reason: &'a str,
    changed_files: &'a [String],
    fixed_count: usize,
    broken_count: usize,
}

/// Whether the candidate's texts and files are hidden from proposers. The token that it leaked may be a held-out id,
/// and anything that it wrote may repeat that.
fn is_withheld(manifest: &Manifest) -> bool {
    !manifest.leakage_violation_tokens.is_empty()
}

impl<'a> Visible<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let shown = |text: &'a str| if is_withheld(manifest) { "" } else { text };
        Self {
            candidate_id: manifest.candidate_id,
            parent_candidate_ids: &manifest.parent_candidate_ids,
            outcome: manifest.outcome,
            objective: manifest.objective,
            search_objective: manifest.search_objective,
            search_metrics: &manifest.search_metrics,
            complete: manifest.complete,
            summary: shown(&manifest.proposal_summary),
            hypothesis: shown(&manifest.hypothesis),
            reason: if is_withheld(manifest) {
                "it added a task id or a forbidden token"
            } else {
                &manifest.outcome_summary
            },
            changed_files: if is_withheld(manifest) { &[] } else { &manifest.changed_files },
            fixed_count: manifest.fixed_count,
            broken_count: manifest.broken_count,
        }
    }

    /// The reason for its outcome, with what it fixed and broke, and its place on the `axes` if it is on the frontier.
    pub fn reason_with_effects<'b>(
        &self,
        manifest: &Manifest,
        is_on_frontier: bool,
        axes: impl Iterator<Item = &'b str>,
    ) -> String {
        let mut reason = one_line(self.reason, 300);
        if self.fixed_count + self.broken_count > 0 {
            reason += &format!("; fixed {}, broke {}", self.fixed_count, self.broken_count);
        }
        let values: Vec<_> = axes
            .filter_map(|name| Some(format!("{name} {}", figure(*manifest.metrics.get(name)?))))
            .collect();
        if is_on_frontier && !values.is_empty() && self.outcome == Outcome::Discard {
            reason += &format!(
                "; but it is on the frontier with {}, so its idea is worth building on",
                values.join(", ")
            );
        }
        reason
    }

    pub fn idea(&self) -> &str {
        if self.hypothesis.is_empty() { self.summary } else { self.hypothesis }
    }
}

/// A run's proposals, as the proposers of a later run may see them.
pub fn attempts_of(run: &RunDir, manifests: &[Manifest], axes: &[&str]) -> Result<Vec<EarlierAttempt>> {
    let is_attempt =
        |it: &&Manifest| it.origin == Origin::Proposer && it.proposal_applied && !is_withheld(it);
    let attempt = |manifest: &Manifest| {
        let file = run.candidate(manifest.candidate_id).proposal("workspace.diff");
        let diff = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(EarlierAttempt {
            run: run.id(),
            candidate_id: manifest.candidate_id,
            outcome: manifest.outcome,
            idea: manifest.idea().to_owned(),
            reason: Visible::of(manifest).reason_with_effects(
                manifest,
                manifest.frontier_rank.is_some(),
                axes.iter().copied(),
            ),
            changed_files: manifest.changed_files.clone(),
            diff: clip(&String::from_utf8_lossy(&diff), LONGEST_DIFF).into_owned(),
        })
    };
    manifests.iter().filter(is_attempt).map(attempt).collect()
}

#[derive(Serialize)]
struct Index<'a> {
    parent_id: CandidateId,
    best_id: Option<CandidateId>,
    direction: Direction,
    axes: IndexMap<&'a str, Direction>,
    frontier: &'a [CandidateId],
    candidates: Vec<Visible<'a>>,
}

/// What the folder is made from.
pub(super) struct Experience<'a> {
    pub run: &'a RunDir,
    pub objects: &'a Objects,
    pub state: &'a SearchState<'a>,
    pub scope: &'a Scope,
    pub direction: Direction,
    pub earlier: Option<&'a Earlier>,
    /// The baseline's files that hold held-out cases.
    pub withheld: &'a BTreeSet<PathBuf>,
}

impl Experience<'_> {
    /// Brings a checkout's experience folder up to date. What is there already is not copied again.
    pub fn refresh(&self, folder: &Path, request: &Request) -> Result<()> {
        let history = self.state.history;
        let candidates = folder.join("candidates");
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.path() != candidates || !entry.file_type()?.is_dir() {
                remove_all(&entry.path())?;
            }
        }
        let present: HashSet<_> = std::fs::read_dir(&candidates)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name())
            .collect();
        let is_present =
            |manifest: &Manifest| present.contains(std::ffi::OsStr::new(&manifest.candidate_id.to_string()));
        let missing: Vec<&Manifest> = history.iter().filter(|manifest| !is_present(manifest)).collect();
        // A contest also adds trials to the incumbent, so that is copied again.
        let incumbents = missing.iter().filter_map(|manifest| manifest.compared_with);
        for id in
            missing.iter().map(|manifest| manifest.candidate_id).chain(incumbents).collect::<HashSet<_>>()
        {
            if let Some(manifest) = history.get(id.0) {
                self.copy_candidate(manifest, &candidates.join(id.to_string()))?;
            }
        }
        let parent_id = request.parents[0];
        self.copy_candidate(&history[parent_id.0], &folder.join("parent"))?;
        self.copy_baseline_files(&folder.join("baseline_files"))?;
        if let Some(earlier) = self.earlier {
            let rows = earlier.attempts.iter().map(|attempt| {
                let diff =
                    if self.may_show(&attempt.changed_files) { attempt.diff.clone() } else { String::new() };
                Ok(serde_json::to_string(&EarlierAttempt { diff, ..attempt.clone() })? + "\n")
            });
            write_scratch(&folder.join("earlier.jsonl"), rows.collect::<Result<String>>()?)?;
        }
        let index = Index {
            parent_id,
            best_id: history
                .iter()
                .rfind(|manifest| manifest.was_best())
                .map(|manifest| manifest.candidate_id),
            direction: self.direction,
            axes: self.state.axes.iter().copied().collect(),
            frontier: &self.state.frontier,
            candidates: history.iter().map(Visible::of).collect(),
        };
        write_json(&folder.join("index.json"), &index, false)
    }

    /// Whether an earlier run's edit of these files may be shown. A file that was editable then may be held out now.
    fn may_show(&self, files: &[String]) -> bool {
        files.iter().map(Path::new).all(|file| self.scope.allows(file) && !self.withheld.contains(file))
    }

    /// Whether a proposer may see this candidate's diff and files.
    pub fn may_show_edit(&self, manifest: &Manifest) -> bool {
        !is_withheld(manifest)
            && (manifest.origin != Origin::Earlier || self.may_show(&manifest.changed_files))
    }

    /// Copies a candidate's records. Links would let a proposer write to the run folder.
    fn copy_candidate(&self, manifest: &Manifest, to: &Path) -> Result<()> {
        remove_all(to)?;
        write_json(&to.join("manifest.json"), &Visible::of(manifest), false)?;
        // Scripts can rely on these two, even for the baseline or a candidate that was never scored.
        write_scratch(&to.join("workspace.diff"), "")?;
        write_scratch(&to.join("trials.jsonl"), "")?;
        if !self.may_show_edit(manifest) {
            return Ok(());
        }
        let from = self.run.candidate(manifest.candidate_id);
        let sources = [
            (from.proposal("workspace.diff"), "workspace.diff"),
            (from.proposal("change_manifest.json"), "change_manifest.json"),
            (from.proposal("change_attribution.json"), "change_attribution.json"),
            (from.validation_file(), "validation.json"),
            (from.trials_file(Stage::Search), "trials.jsonl"),
        ];
        for (source, name) in sources.iter().filter(|(source, _)| source.exists()) {
            copy_over(source, &to.join(name))?;
        }
        write_json(&to.join("tasks.json"), &self.state.task_scores(manifest.candidate_id), false)?;
        for log in std::fs::read_dir(from.logs_dir(Stage::Search)).into_iter().flatten().flatten() {
            if !is_private_log(&log.file_name().to_string_lossy()) {
                std::fs::create_dir_all(to.join("logs"))?;
                copy_over(&log.path(), &to.join("logs").join(log.file_name()))?;
            }
        }
        let Some(tree) = manifest.tree else { return Ok(()) };
        for (path, size) in self.objects.file_sizes(self.state.history[0].tree, tree)? {
            if size <= LARGEST_FILE {
                let content = self.objects.file_in(tree, path.as_path())?.unwrap_or_default();
                write_scratch(&to.join("files").join(path.as_path()), content)?;
            }
        }
        Ok(())
    }

    /// Copies the baseline's version of each file that a candidate has changed.
    fn copy_baseline_files(&self, to: &Path) -> Result<()> {
        let history = self.state.history;
        let Some(tree) = history[0].tree else { return Ok(()) };
        let changed =
            history.iter().filter(|it| !is_withheld(it)).flat_map(|manifest| &manifest.changed_files);
        for path in changed.filter(|path| !self.withheld.contains(Path::new(path))).collect::<BTreeSet<_>>() {
            if let Some(content) =
                self.objects.file_in(tree, Path::new(path))?.filter(|it| it.len() <= LARGEST_FILE)
            {
                write_scratch(&to.join(path), content)?;
            }
        }
        Ok(())
    }
}
