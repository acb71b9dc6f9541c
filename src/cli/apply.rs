//! `metaharness apply`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::diff::Choice;
use super::output::{print, print_json, typed, warn};
use crate::config::Mode;
use crate::input::{invalid, some_of};
use crate::process::listen_for_interrupts;
use crate::report::{RunView, candidate_verdict_lines, commit_message, one_line};
use crate::store::CandidateId;
use crate::strategy::VerdictStatus;
use crate::workspace::{ApplyPlan, Branched, TreeId};

/// How many paths a message names.
const MOST_NAMED: usize = 8;

/// Bring a candidate's changes into your working tree, or onto a new branch
///
/// Merges three ways if the files have changed since the run began. On a conflict, or over uncommitted edits
/// to the same files, it changes nothing and exits with 1.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness apply --branch better-agents-md\n  metaharness apply overnight c0007"
)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Commit to this new branch, without switching to it
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The folder to change [default: the run's baseline folder]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        // With the signals caught, Ctrl-C cannot stop the writing halfway.
        listen_for_interrupts()?;
        let (view, name) = self.choice.resolve()?;
        if view.config.overrides.mode.is_ablation() && name == "best" {
            return Err(invalid!(
                "{}: is an ablation, which has no winner; to delete its files, name c0001",
                view.dir.id()
            ));
        }
        if matches!(view.config.overrides.mode, Mode::Verify { .. }) {
            return Err(invalid!(
                "{}: only compares today's files with others, so it has nothing to apply",
                view.dir.id()
            ));
        }
        let candidate = view.candidate(&name)?;
        let tree = view.tree(&name)?;
        let id = candidate.candidate_id;
        let root = self.to.clone().unwrap_or_else(|| view.baseline_folder());
        let root = root.canonicalize().ok().filter(|root| root.is_dir()).ok_or_else(|| {
            invalid!(
                "{}: no such folder; name the one that holds the baseline's files with --to",
                root.display()
            )
        })?;
        let base = view.tree("baseline")?;
        let secrets = view.config.redactions.values().flatten().cloned().collect();
        let plan = ApplyPlan::new(&view.objects()?, base, tree, &root, &secrets)?;
        if let Some(branch) = &self.branch {
            plan.check_branch(branch)?;
        }
        self.refuse_conflicts(&plan, &view, id)?;

        let notes: BTreeMap<String, String> =
            plan.pending().filter_map(|file| Some((file.path.to_string(), plan.note_on(file)?))).collect();
        let (changes, commit) = match &self.branch {
            Some(branch) => {
                let dirty = plan.dirty_paths()?;
                match plan.commit(branch, &commit_message(&view, candidate, &plan.moved))? {
                    Some(branched) => {
                        warn_about_branch(&view, tree, &branched, dirty)?;
                        (branched.changes, Some(branched.commit))
                    }
                    None => (Vec::new(), None),
                }
            }
            None => {
                let changes: Vec<_> =
                    plan.pending().map(|file| (file.path.to_string(), file.kind())).collect();
                // Outside git, or with no commit yet, nothing counts as uncommitted.
                let dirty = plan.dirty_paths().unwrap_or_default();
                plan.write()?;
                for (path, _) in changes.iter().filter(|(path, _)| dirty.contains(path)) {
                    warn(&format!(
                        "{path} had uncommitted edits when the run began, and {id} builds on them; `metaharness checkout {} baseline --to DIR` gives your version back",
                        view.dir.id()
                    ));
                }
                (changes, None)
            }
        };
        for (path, note) in
            notes.iter().filter(|(path, _)| changes.iter().any(|(changed, _)| changed == *path))
        {
            warn(&one_line(&format!("{path} {note}")));
        }
        let verdict = view.verdict_on(id);
        if !changes.is_empty() && verdict.is_none_or(|verdict| verdict.status != VerdictStatus::Improved) {
            warn(&format!(
                "{id} has not been shown to be better than the baseline. {}",
                candidate_verdict_lines(&view, candidate)[0]
            ));
        }
        let was_merged = |path: &str| plan.moved.iter().any(|moved| moved.to_string() == path);
        if self.json {
            let row = |(path, kind): &(String, &str)| {
                let mut row = json!({"path": path, "kind": kind, "merged": was_merged(path)});
                if let Some(note) = notes.get(path) {
                    row["note"] = note.as_str().into();
                }
                row
            };
            return print_json(&json!({
                "run_id": view.dir.id(),
                "candidate_id": id,
                "to": root.to_string_lossy(),
                "branch": commit.as_ref().and(self.branch.as_ref()),
                "commit": commit,
                "verdict": verdict.map(|verdict| verdict.status),
                "changes": changes.iter().map(row).collect::<Vec<_>>(),
            }));
        }
        let line = |(path, kind): &(String, &str)| {
            format!(
                "  {kind:<9}{}{}\n",
                one_line(path),
                if was_merged(path) { " (merged with your changes)" } else { "" }
            )
        };
        let what = format!("{id} of {}", view.dir.id());
        let list = changes.iter().map(line).collect::<String>();
        print(&match (&self.branch, commit) {
            _ if id == CandidateId::BASELINE && name == "best" => {
                format!("Nothing to apply: no candidate of {} beat the baseline.\n", view.dir.id())
            }
            _ if base == tree => format!("Nothing to apply: {what} has the same files as the baseline.\n"),
            _ if changes.is_empty() => {
                format!("Nothing to apply: {} already has the changes of {what}.\n", root.display())
            }
            (Some(branch), Some(commit)) => format!(
                "Committed {what} to the new branch {branch} ({commit:.10}). Your working tree is as it was.\n{list}To review it: git show {}\n",
                typed(Path::new(branch))
            ),
            _ => format!("Applied {what} to {}\n{list}", root.display()),
        })
    }

    fn refuse_conflicts(&self, plan: &ApplyPlan, view: &RunView, id: CandidateId) -> Result<()> {
        let mut uncommitted = plan.uncommitted()?;
        // A file that already holds the change is not written, so its uncommitted edits are safe. A commit to a
        // branch would include them, though.
        uncommitted.retain(|path| {
            self.branch.is_some()
                || plan.conflicts.contains(path)
                || plan.pending().any(|file| file.path == *path)
        });
        if !uncommitted.is_empty() {
            bail!(
                "nothing was changed: there are uncommitted edits to {}, which {id} also changes; commit or stash them, and apply again",
                some_of(&uncommitted, MOST_NAMED)
            );
        }
        if !plan.conflicts.is_empty() {
            bail!(
                "nothing was changed: {id} conflicts with what has happened to {} since the run began; merge by hand from `metaharness diff {} {id}`",
                some_of(&plan.conflicts, MOST_NAMED),
                typed(view.dir.path())
            );
        }
        Ok(())
    }
}

/// Warns if the branch includes the user's uncommitted edits, lacks some that were scored, or has no known author.
fn warn_about_branch(
    view: &RunView,
    tree: TreeId,
    branched: &Branched,
    dirty: std::collections::BTreeSet<String>,
) -> Result<()> {
    let (taken, mut left): (Vec<String>, Vec<String>) =
        dirty.into_iter().partition(|path| branched.changes.iter().any(|(changed, _)| changed == path));
    if !taken.is_empty() {
        warn(&format!(
            "the commit includes your uncommitted version of {}, on which the candidate builds; stash yours (`git stash -u -- FILE`) before you switch or merge",
            some_of(&taken, MOST_NAMED)
        ));
    }
    let scored: std::collections::HashSet<String> =
        view.objects()?.changes(None, tree)?.iter().map(|file| file.path.to_string()).collect();
    left.retain(|path| scored.contains(path));
    if !left.is_empty() {
        warn(&format!(
            "the branch lacks your uncommitted {}, which the candidate did not change",
            some_of(&left, MOST_NAMED)
        ));
    }
    if branched.is_anonymous {
        warn("git does not know who you are, so the author is `metaharness`; set user.name and user.email");
    }
    Ok(())
}
