//! The `hill-climb` strategy: every candidate builds on the best so far.

use serde::Deserialize;

use super::kind::{Parents, Standings, Strategy};

#[derive(Deserialize)]
pub(super) struct HillClimb {
    proposal_batch_size: i32,
}

impl Strategy for HillClimb {
    fn batch_size(&self) -> usize {
        self.proposal_batch_size.max(1) as usize
    }

    fn next_parents(&self, standings: &Standings) -> Parents {
        Parents { for_proposals: vec![standings.best; self.batch_size()], merge_partners: Vec::new() }
    }
}
