//! Notices a node on which nothing passes, which would otherwise look like a bad candidate.

use std::collections::{HashMap, HashSet};

use crate::store::{Trial, TrialStatus};
use crate::workspace::TreeId;

/// A node is named when its failures would be this unlikely on the other nodes.
const CHANCE: f64 = 1e-4;

/// How each node's trials have turned out.
#[derive(Default)]
pub(super) struct Census {
    /// Passes and trials. Only those of one tree can be compared.
    counts: HashMap<TreeId, HashMap<String, (u32, u32)>>,
    /// Nodes on which something has passed, or that have been named.
    settled: HashSet<String>,
}

impl Census {
    /// Counts a node's trials. Returns a warning for each node that has now fallen under suspicion.
    pub fn count<'a>(
        &mut self,
        node: &str,
        tree: TreeId,
        trials: impl Iterator<Item = &'a Trial>,
    ) -> Vec<String> {
        let counts = self.counts.entry(tree).or_default();
        let (passes, total) = counts.entry(node.to_owned()).or_default();
        for trial in trials {
            (*passes, *total) = (*passes + u32::from(trial.status == TrialStatus::Passed), *total + 1);
        }
        self.settled.extend((*passes > 0).then(|| node.to_owned()));
        let (passes, total) = counts.values().fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        let mut warnings = Vec::new();
        for (node, &(_, own)) in counts.iter().filter(|(node, _)| !self.settled.contains(*node)) {
            // Fisher's exact test: the chance that a random draw of that many trials holds no pass.
            let misses =
                (0..own).map(|n| f64::from((total - passes).saturating_sub(n)) / f64::from(total - n));
            if misses.product::<f64>() < CHANCE {
                warnings.push((node.clone(), format!(
                    "all {own} trials on the worker {node} failed, while {passes} of {} passed on others with the same files; if it lacks a program, these scores are wrong: mend it, and start a new run",
                    total - own
                )));
            }
        }
        self.settled.extend(warnings.iter().map(|(node, _)| node.clone()));
        warnings.into_iter().map(|(_, warning)| warning).collect()
    }
}
