//! Whether the test cases are still held out along a chain of runs, and how often they have been used.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::Plan;
use crate::config::case_name;
use crate::input::{as_text, invalid, sha256, some_of};
use crate::store::{Earlier, Verdict};
use crate::task::{Case, TaskSet, TaskSets, bounded};

/// Stands for a case in any run, by its name and, if it is a row that has one, by its input.
pub(super) fn digests(task: &str, case: Option<&str>, input: &Value) -> (String, Option<String>) {
    let digest = |text: String| sha256(text.as_bytes()).unwrap_or_default().chars().take(16).collect();
    let text = Some(as_text(input)).filter(|text| case.is_some() && !input.is_null() && !text.is_empty());
    (digest(format!("name {}", case_name(task, case))), text.map(|text| digest(format!("input {text}"))))
}

/// A row is known by its input, since its number changes when its file does. A suite may list a case without that.
fn digest_of(case: &Case) -> String {
    let (name, input) = digests(&case.task.id, case.data.id.as_deref(), &bounded(&case.data.input));
    input.filter(|_| !case.task.kind.lists_cases()).unwrap_or(name)
}

/// Fails if the earlier runs have searched on cases that are held out today. Their winner is fitted to those.
pub(super) fn must_keep_tests_held_out(earlier: &Earlier, sets: &TaskSets) -> Result<()> {
    let Some(test) = sets.test.as_ref().filter(|_| !sets.has_unlisted()) else { return Ok(()) };
    // A case that stands in two of today's splits is the data's own doing.
    let others = [&sets.search].into_iter().chain(&sets.selection).flat_map(|set: &TaskSet| &set.cases);
    let searched_today: BTreeSet<String> = others.map(digest_of).collect();
    let is_spoiled = |digest: String| earlier.searched.contains(&digest) && !searched_today.contains(&digest);
    let spoiled: Vec<String> =
        test.cases.iter().filter(|case| is_spoiled(digest_of(case))).map(Case::name).collect();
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
        test.cases.iter().any(|case| earlier.tested.contains(&digest_of(case)))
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
