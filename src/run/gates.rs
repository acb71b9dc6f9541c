//! What a candidate must get past before any trial is spent on it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::run::Engine;
use crate::config::ScopeMode;
use crate::eval::validate;
use crate::input::some_of;
use crate::store::{
    Manifest, Outcome, ProposalRecord, ProposalStatus, Validation, read_optional_json, write_json,
};
use crate::workspace::TreeId;

/// How many paths, classes or tokens a reason names.
const MOST_NAMED: usize = 5;

impl Engine<'_> {
    /// Puts the candidate through the gates, in order. It is left `valid`, or with its outcome.
    pub fn gate(&self, manifest: &mut Manifest, proposal: &ProposalRecord) -> Result<()> {
        let parent = &self.history[manifest.parent_candidate_ids[0].0];
        let (old, new) = parent.tree.zip(manifest.tree).context("a candidate has no snapshot")?;
        if let Some((outcome, reason)) = self.objection(manifest, proposal, old, new)? {
            (manifest.outcome, manifest.outcome_summary) = (outcome, reason);
        } else if old == new {
            (manifest.outcome, manifest.outcome_summary) = (Outcome::NoChange, "no file changed".into());
            (manifest.objective, manifest.search_objective) = (parent.objective, parent.search_objective);
            (manifest.metrics, manifest.search_metrics) =
                (parent.metrics.clone(), parent.search_metrics.clone());
            (manifest.valid, manifest.complete) = (true, parent.complete);
        } else {
            self.validate(manifest, new)?;
        }
        Ok(())
    }

    fn objection(
        &self,
        manifest: &mut Manifest,
        proposal: &ProposalRecord,
        old: TreeId,
        new: TreeId,
    ) -> Result<Option<(Outcome, String)>> {
        let (scope, objects) = (&self.plan.scope, &self.site.objects);
        let changes = objects.changes(Some(old), new)?;
        let paths = || changes.iter().map(|change| &change.path);
        // Looked for first, so that a leak is withheld from later proposers whatever else is wrong.
        let leaks = self
            .plan
            .leakage_gate
            .as_ref()
            .map(|gate| gate.find(objects, old, new))
            .transpose()?
            .unwrap_or_default();
        manifest.leakage_violation_tokens = leaks.iter().map(|leak| leak.token.clone()).collect();
        if proposal.status != ProposalStatus::Done {
            let outcome =
                if proposal.status == ProposalStatus::Timeout { Outcome::Timeout } else { Outcome::Crash };
            return Ok(Some((
                outcome,
                format!("the proposer failed: {}", proposal.error.as_deref().unwrap_or_default()),
            )));
        }
        manifest.scope_violation_paths =
            paths().filter(|path| !scope.allows(path.as_path())).map(ToString::to_string).collect();
        if !manifest.scope_violation_paths.is_empty() {
            return Ok(Some((
                Outcome::ScopeViolation,
                format!(
                    "outside allowed_write_paths: {}",
                    some_of(&manifest.scope_violation_paths, MOST_NAMED)
                ),
            )));
        }
        let classes: BTreeSet<&str> = paths().map(|path| scope.class_of(path.as_path())).collect();
        // A merge only joins changes that each passed this gate.
        if self.config().write_scope_mode == ScopeMode::SingleClass
            && classes.len() > 1
            && manifest.parent_candidate_ids.len() == 1
        {
            manifest.class_violation_classes = classes.into_iter().map(str::to_owned).collect();
            return Ok(Some((
                Outcome::ClassViolation,
                format!(
                    "changes more than one class: {}",
                    some_of(&manifest.class_violation_classes, MOST_NAMED)
                ),
            )));
        }
        let place = |leak: &crate::workspace::Leak| match leak.line {
            Some(line) => format!("`{}` at {}:{line}", leak.token, leak.path),
            None => format!("`{}` in the name {}", leak.token, leak.path),
        };
        let places: Vec<String> = leaks.iter().map(place).collect();
        Ok((!places.is_empty())
            .then(|| (Outcome::LeakageViolation, format!("adds {}", some_of(&places, MOST_NAMED)))))
    }

    /// Validates the tree, unless that was done before a resume.
    pub fn validate(&self, manifest: &mut Manifest, tree: TreeId) -> Result<()> {
        let file = self.run.candidate(manifest.candidate_id).validation_file();
        let stored = read_optional_json::<Validation>(&file)
            .ok()
            .flatten()
            .filter(|stored| stored.ok || manifest.round > 0);
        let result = match stored {
            Some(stored) => stored,
            None => validate(self.site, tree)
                .and_then(|result| write_json(&file, &result, false).map(|()| result))?,
        };
        if !result.ok {
            manifest.outcome_summary = format!("is not valid: {}", result.summary);
        }
        (manifest.valid, manifest.validation_summary) = (result.ok, result.summary);
        Ok(())
    }
}
