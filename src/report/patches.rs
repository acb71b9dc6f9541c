//! One patch per candidate, kept or not.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Row, RunView, one_line, score_of};
use crate::store::{CandidateId, write_bytes};

/// Writes `ID.patch` to `folder` for each candidate but the baseline. `against` is a candidate, or `parent`.
pub fn write_patches(view: &RunView, against: &str, folder: &Path) -> Result<Vec<Row>> {
    let fixed = if against == "parent" { None } else { Some(view.candidate(against)?) };
    let objects = view.objects()?;
    let mut rows = Vec::<Row>::new();
    for candidate in view.manifests.iter().filter(|manifest| manifest.candidate_id != CandidateId::BASELINE) {
        let parent = candidate.parent_candidate_ids.first().copied().unwrap_or(CandidateId::BASELINE);
        let id = candidate.candidate_id;
        let base = fixed.map_or(parent, |base| base.candidate_id);
        let old = view.tree(&base.to_string())?;
        // A proposal that failed may have left no snapshot.
        let patch =
            view.tree_of(candidate)?.map(|new| objects.patch(old, new)).transpose()?.unwrap_or_default();
        let header = [
            ("Run", view.dir.id()),
            ("Candidate", id.to_string()),
            ("Base", format!("{base} (tree {})", String::from(old))),
            ("Parent", parent.to_string()),
            ("Outcome", candidate.outcome.name().into()),
            ("Score", score_of(candidate)),
            ("Idea", candidate.idea().into()),
        ];
        let header = header.iter().filter(|(_, value)| !value.is_empty());
        let header: String = header.map(|(key, value)| format!("# {key}: {}\n", one_line(value))).collect();
        let file = folder.join(format!("{id}.patch"));
        write_bytes(&file, &[header.as_bytes(), b"\n", &patch].concat())?;
        rows.push(serde_json::from_value(json!({
            "candidate_id": id, "base_id": base, "outcome": candidate.outcome, "empty": patch.is_empty(), "file": file.to_string_lossy(),
        }))?);
    }
    Ok(rows)
}
