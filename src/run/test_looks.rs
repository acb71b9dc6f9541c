//! Whether the test cases are still held out along a chain of runs, and how often they have been used.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::Plan;
use crate::config::case_name;
use crate::input::{as_text, invalid, sha256, some_of};
use crate::store::{Earlier, Verdict};
use crate::task::{Case, TaskSet, TaskSets, bounded};

/// The fewest hexadecimal digits with which the end of an id is taken for a hash.
const SHORTEST_HASH: usize = 12;

/// What a case can be known by in any run.
pub(super) struct Digests {
    name: String,
    /// For a row that has an input.
    input: Option<String>,
    /// The hash or UUID that its id ends in. The Python package gives no input of a held-out case.
    hash: Option<String>,
}

impl Digests {
    pub fn of(task: &str, case: Option<&str>, input: &Value) -> Self {
        let digest = |text: String| sha256(text.as_bytes()).unwrap_or_default().chars().take(16).collect();
        let text = Some(as_text(input)).filter(|text| case.is_some() && !input.is_null() && !text.is_empty());
        let is_hash = |end: &&str| end.len() >= SHORTEST_HASH && end.chars().all(|c| c.is_ascii_hexdigit());
        Self {
            name: digest(format!("name {}", case_name(task, case))),
            input: text.map(|text| digest(format!("input {text}"))),
            hash: case
                .and_then(|id| id.rsplit('-').next())
                .filter(is_hash)
                .map(|end| digest(format!("hash {end}"))),
        }
    }

    pub fn all(self) -> impl Iterator<Item = String> {
        [self.name].into_iter().chain(self.input).chain(self.hash)
    }
}

/// A row is known by its input, since its number changes when its file does. A suite may list a case without that.
fn digests_of(case: &Case) -> impl Iterator<Item = String> {
    let Digests { name, input, hash } =
        Digests::of(&case.task.id, case.data.id.as_deref(), &bounded(&case.data.input));
    [input.filter(|_| !case.task.kind.lists_cases()).unwrap_or(name)].into_iter().chain(hash)
}

/// Fails if the earlier runs have searched on cases that are held out today. Their winner is fitted to those.
pub(super) fn must_keep_tests_held_out(earlier: &Earlier, sets: &TaskSets) -> Result<()> {
    let Some(test) = sets.test.as_ref().filter(|_| !sets.has_unlisted()) else { return Ok(()) };
    // A case that stands in two of today's splits is the data's own doing.
    let others = [&sets.search].into_iter().chain(&sets.selection).flat_map(|set: &TaskSet| &set.cases);
    let searched_today: BTreeSet<String> = others.flat_map(digests_of).collect();
    let is_spoiled = |digest: String| earlier.searched.contains(&digest) && !searched_today.contains(&digest);
    let spoiled: Vec<String> =
        test.cases.iter().filter(|case| digests_of(case).any(is_spoiled)).map(Case::name).collect();
    if spoiled.is_empty() {
        return Ok(());
    }
    Err(invalid!(
        "--from {}: {} of today's test cases were search cases there ({}), so no verdict on them would be honest; \
         use that run's --seed and split, keep the test cases in a `test_tasks_file`, or start without --from",
        earlier.run,
        spoiled.len(),
        some_of(&spoiled, 3)
    ))
}

/// How many winners of earlier runs today's test cases have judged. With new cases, the count starts again.
pub(super) fn earlier_looks(plan: &Plan) -> usize {
    let earlier = plan.briefing.earlier.as_ref().zip(plan.sets.test.as_ref());
    let is_used = |(earlier, test): &(&Earlier, &TaskSet)| {
        test.cases.iter().flat_map(digests_of).any(|digest| earlier.tested.contains(&digest))
    };
    earlier.filter(is_used).map_or(0, |(earlier, _)| earlier.test_looks)
}

/// The warning, before anything is spent, that the test cases are wearing out.
pub(super) fn warning_of_looks(plan: &Plan) -> Option<String> {
    let looks = earlier_looks(plan);
    (looks + 1 >= Verdict::WORN_OUT_LOOKS).then(|| {
        format!("the test tasks have already judged {looks} winners of earlier runs, and each look makes a false `improved` likelier; replace them with new ones")
    })
}
