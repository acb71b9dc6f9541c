//! Notices a node on which nothing passes, which would otherwise look like a bad candidate.

use std::collections::{HashMap, HashSet};

use crate::workspace::TreeId;

/// A node is reported if its failures would have less than this probability on the other nodes.
const SIGNIFICANCE_LEVEL: f64 = 1e-4;

#[derive(Default)]
struct Jobs {
    with_pass: u32,
    all: u32,
}

/// How each node's jobs have turned out. It counts jobs and not cases, because the cases of one job often fail
/// together.
#[derive(Default)]
pub(super) struct NodeHealth {
    /// By tree and node, since only the jobs of one tree can be compared.
    counts: HashMap<TreeId, HashMap<String, Jobs>>,
    /// Nodes that need no more checking, because a trial has passed on them or they were already reported.
    settled: HashSet<String>,
}

impl NodeHealth {
    /// Counts a node's job. Returns a warning for each node that has now fallen under suspicion.
    pub fn count(&mut self, node: &str, tree: TreeId, has_pass: bool) -> Vec<String> {
        let counts = self.counts.entry(tree).or_default();
        let own = counts.entry(node.to_owned()).or_default();
        own.with_pass += u32::from(has_pass);
        own.all += 1;
        if has_pass {
            self.settled.insert(node.to_owned());
        }
        let passes: u32 = counts.values().map(|jobs| jobs.with_pass).sum();
        let total: u32 = counts.values().map(|jobs| jobs.all).sum();
        let mut warnings = Vec::new();
        for (node, &Jobs { all: own, .. }) in counts.iter() {
            // Fisher's exact test: the chance that a random draw of that many jobs holds no pass.
            let miss = |n| f64::from((total - passes).saturating_sub(n)) / f64::from(total - n);
            let is_suspect =
                !self.settled.contains(node) && (0..own).map(miss).product::<f64>() < SIGNIFICANCE_LEVEL;
            if is_suspect {
                self.settled.insert(node.clone());
                warnings.push(format!(
                    "all {own} batches on the worker {node} failed, while {passes} of {} passed on others with the same files; if it lacks a program, these scores are wrong: mend it, and start a new run",
                    total - own
                ));
            }
        }
        warnings
    }
}
