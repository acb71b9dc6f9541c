//! Candidates' ids.

use serde::{Deserialize, Serialize};

/// `c0000` is the baseline, and proposals count up from there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CandidateId(pub usize);

impl CandidateId {
    /// The starting point of every run.
    pub const BASELINE: Self = Self(0);
}

impl std::fmt::Display for CandidateId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "c{:04}", self.0)
    }
}

impl From<CandidateId> for String {
    fn from(id: CandidateId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CandidateId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.strip_prefix('c')
            .and_then(|number| number.parse().ok())
            .map(Self)
            .ok_or(format!("`{text}` is not a candidate id"))
    }
}
