//! The change manifest, in which a proposer predicts what its edit will do, and its comparison with the results.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::input::as_text;
use crate::process::{clip, parse_json_line};
use crate::store::{CandidateId, Manifest};

const MOST_BYTES: u64 = 1 << 20;

/// `proposal/change_manifest.json`. An invalid one never rejects a candidate.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    schema_version: String,
    candidate_id: CandidateId,
    parent_candidate_ids: Vec<CandidateId>,
    hypothesis: String,
    validation: ClaimsValidation,
    changes: Vec<Claim>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct ClaimsValidation {
    valid: bool,
    warnings: Vec<String>,
    source_path: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
    id: String,
    component: String,
    description: String,
    files: Vec<String>,
    failure_pattern: String,
    evidence_refs: Vec<String>,
    root_cause: String,
    targeted_fix: String,
    predicted_fixes: Vec<String>,
    risk_tasks: Vec<String>,
    notes: String,
}

fn text(value: &Value) -> String {
    clip(as_text(value).trim(), 2000).into_owned()
}

/// A list of names, or one name alone.
fn list(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(text).filter(|item| !item.is_empty()).take(1000).collect()
}

impl Claim {
    fn read(given: &Value, number: usize) -> Self {
        let either = |first: &str, second: &str| text(given.get(first).unwrap_or(&given[second]));
        Self {
            id: given.get("id").map_or(format!("change-{number}"), text),
            component: either("component", "component_level"),
            description: either("description", "hypothesis"),
            files: list(&given["files"]),
            failure_pattern: text(&given["failure_pattern"]),
            evidence_refs: list(&given["evidence_refs"]),
            root_cause: text(&given["root_cause"]),
            targeted_fix: text(&given["targeted_fix"]),
            predicted_fixes: list(&given["predicted_fixes"]),
            risk_tasks: list(&given["risk_tasks"]),
            notes: text(&given["notes"]),
        }
    }
}

impl Claims {
    /// Reads what the proposer wrote in `state_dir`: a hypothesis with predictions, or a list of `changes`.
    /// The short form is completed with the files that really changed, and their class.
    pub(super) fn read(
        state_dir: &Path,
        id: CandidateId,
        parents: &[CandidateId],
        files: &[String],
        class: &str,
    ) -> Self {
        let file = state_dir.join("change_manifest.json");
        let plain = state_dir.symlink_metadata().is_ok_and(|stat| stat.is_dir())
            && file.symlink_metadata().is_ok_and(|stat| stat.is_file() && stat.len() <= MOST_BYTES);
        let bytes = plain.then(|| std::fs::read(&file).ok()).flatten();
        let given: Option<Value> = bytes
            .as_deref()
            .and_then(|bytes| parse_json_line(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)));
        let changes = match given.as_ref().map(|given| (given, given["changes"].as_array())) {
            None => Vec::new(),
            Some((_, Some(changes))) => changes
                .iter()
                .zip(1..)
                .take(100)
                .map(|(change, number)| Claim::read(change, number))
                .collect(),
            Some((given, None)) => {
                vec![Claim { files: files.to_vec(), component: class.to_owned(), ..Claim::read(given, 1) }]
            }
        };
        let field = |key: &str| given.as_ref().map(|given| text(&given[key])).filter(|text| !text.is_empty());
        let faults = [
            (bytes.is_none(), "no change manifest was written"),
            (bytes.is_some() && given.is_none(), "it is not a JSON object"),
            (
                field("candidate_id").is_some_and(|named| named != id.to_string()),
                "it names another candidate",
            ),
            (
                changes.iter().any(|change| change.component.is_empty() || change.files.is_empty()),
                "a change has no component or no files",
            ),
        ];
        let warnings: Vec<String> =
            faults.iter().filter(|(found, _)| *found).map(|(_, fault)| fault.to_string()).collect();
        let descriptions: Vec<&str> = changes
            .iter()
            .map(|change| change.description.as_str())
            .filter(|text| !text.is_empty())
            .collect();
        Self {
            schema_version: "metaharness.change_manifest.v1".into(),
            candidate_id: id,
            parent_candidate_ids: parents.to_vec(),
            hypothesis: field("hypothesis").unwrap_or(descriptions.join("; ")),
            validation: ClaimsValidation {
                valid: warnings.is_empty(),
                warnings,
                source_path: ".metaharness/change_manifest.json".into(),
            },
            changes,
        }
    }

    fn all(&self, names: impl Fn(&Claim) -> &[String]) -> Vec<String> {
        self.changes.iter().flat_map(names).cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// The keys that `proposal/result.json` repeats.
    pub(super) fn metadata(&self) -> Value {
        json!({
            "change_manifest_path": "change_manifest.json",
            "change_manifest_valid": self.validation.valid,
            "change_manifest_warnings": self.validation.warnings,
            "change_manifest_change_count": self.changes.len(),
            "change_manifest_components": self.all(|change| std::slice::from_ref(&change.component)),
            "change_manifest_predicted_fixes": self.all(|change| &change.predicted_fixes),
            "change_manifest_risk_tasks": self.all(|change| &change.risk_tasks),
        })
    }

    /// Puts the claims into the candidate's manifest.
    pub fn record_in(&self, manifest: &mut Manifest) {
        manifest.hypothesis = self.hypothesis.clone();
        manifest.predicted_fixes = self.all(|change| &change.predicted_fixes).into_iter().take(100).collect();
        manifest.change_manifest_valid = self.validation.valid;
        manifest.change_manifest_change_count = self.changes.len();
        manifest.change_manifest_components = self.all(|change| std::slice::from_ref(&change.component));
    }

    /// Judges each claim by the cases that were fixed and broken. Returns `change_attribution.json`.
    pub fn attribute(&self, fixed: &[String], broken: &[String], manifest: &mut Manifest) -> Value {
        // A case is named in full, or by its task, or by its id alone.
        let names = |name: &str, case: &str| {
            case == name || case.split_once('/').is_some_and(|(task, id)| task == name || id == name)
        };
        let among = |name: &String, cases: &[String]| cases.iter().any(|case| names(name, case));
        let mut counts = BTreeMap::new();
        let evaluate = |change: &Claim| {
            let (confirmed, missed): (Vec<_>, Vec<_>) =
                change.predicted_fixes.iter().partition(|name| among(name, fixed));
            let realized: Vec<_> = change.risk_tasks.iter().filter(|name| among(name, broken)).collect();
            let verdict = match (realized.is_empty(), confirmed.is_empty(), missed.is_empty()) {
                (false, true, _) => "HARMFUL",
                (false, false, _) => "MIXED",
                (true, false, true) => "EFFECTIVE",
                (true, false, false) => "PARTIALLY_EFFECTIVE",
                (true, true, _) => "INEFFECTIVE",
            };
            *counts.entry(verdict.to_owned()).or_insert(0) += 1;
            json!({
                "change_id": change.id, "description": change.description, "component": change.component,
                "files": change.files, "predicted_fixes": change.predicted_fixes, "actually_fixed": confirmed,
                "still_failed": missed, "risk_tasks": change.risk_tasks, "risk_realized": realized,
                "hit_rate": format!("{}/{}", confirmed.len(), change.predicted_fixes.len()), "verdict": verdict,
            })
        };
        let evaluations: Vec<Value> = self.changes.iter().map(evaluate).collect();
        let risks = self.all(|change| &change.risk_tasks);
        manifest.change_attribution_summary =
            counts.iter().map(|(verdict, n)| format!("{verdict}:{n}")).collect::<Vec<_>>().join(", ");
        manifest.change_attribution_verdict_counts = counts;
        json!({
            "schema_version": "metaharness.change_attribution.v1",
            "candidate_id": self.candidate_id,
            "parent_candidate_ids": self.parent_candidate_ids,
            "task_delta": {"fixed": fixed, "regressed": broken, "changed": ([fixed, broken].concat())},
            "unattributed_regressions": broken.iter().filter(|case| !risks.iter().any(|name| names(name, case))).collect::<Vec<_>>(),
            "verdict_counts": manifest.change_attribution_verdict_counts,
            "summary": manifest.change_attribution_summary,
            "change_evaluations": evaluations,
        })
    }
}
