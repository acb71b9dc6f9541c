//! Notices a node on which nothing passes, which would otherwise look like a bad candidate.

use std::collections::{HashMap, HashSet};

use crate::workspace::TreeId;

/// A node is named when its failures would be this unlikely on the other nodes.
const CHANCE: f64 = 1e-4;

/// How each node's jobs have turned out. Jobs are counted, since the cases of one are often alike.
#[derive(Default)]
pub(super) struct Census {
    /// The jobs with a pass, and all jobs. Only those of one tree can be compared.
    counts: HashMap<TreeId, HashMap<String, (u32, u32)>>,
    /// Nodes on which something has passed, or that have been named.
    settled: HashSet<String>,
}

impl Census {
    /// Counts a node's job. Returns a warning for each node that has now fallen under suspicion.
    pub fn count(&mut self, node: &str, tree: TreeId, has_pass: bool) -> Vec<String> {
        let counts = self.counts.entry(tree).or_default();
        let own = counts.entry(node.to_owned()).or_default();
        *own = (own.0 + u32::from(has_pass), own.1 + 1);
        self.settled.extend(has_pass.then(|| node.to_owned()));
        let (passes, total) = counts.values().fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        let mut warnings = Vec::new();
        for (node, &(_, own)) in counts.iter() {
            // Fisher's exact test: the chance that a random draw of that many jobs holds no pass.
            let miss = |n| f64::from((total - passes).saturating_sub(n)) / f64::from(total - n);
            let is_suspect = !self.settled.contains(node) && (0..own).map(miss).product::<f64>() < CHANCE;
            if is_suspect {
                self.settled.insert(node.clone());
                warnings.push(format!(
                    "all {own} jobs on the worker {node} failed, while {passes} of {} passed on others with the same files; if it lacks a program, these scores are wrong: mend it, and start a new run",
                    total - own
                ));
            }
        }
        warnings
    }
}
