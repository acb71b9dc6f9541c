//! A project whose cases pass by chance, and report costs, as its files say.

use serde_json::{Value, json};

use crate::common::Project;

/// A case passes with the sum of the numbers after "Adds" in notes.md. It costs the number in `price`, and a tenth of
/// that if it fails and the file `quits` exists. The draw depends on the files, the case and the seed.
pub const HARNESS: &str = r#"s=$(echo $METAHARNESS_SEED | cat - * | cksum)
awk -F'"' -v s=${s% *} -v price=$(cat price) -v quits=$(ls | grep -c quits) -v out="$OUT/trials" 'BEGIN {
  srand(s % 2147483647)
  while ((getline line < "notes.md") > 0) if (line ~ /^Adds /) chance += substr(line, 6)
  for (n = 0; n < 200; n++) { passes[n] = rand() < chance; usd[n] = price * (0.9 + 0.2 * rand()) } }
{ print $8 >> out
  printf "{\"id\": \"%s\", \"output\": \"%d\", \"metrics\": {\"cost_usd\": %f}}\n", $4, passes[$8], usd[$8] / (quits && !passes[$8] ? 10 : 1) }'"#;

pub fn data_set(id: &str, path: &str) -> Value {
    json!({"id": id, "type": "dataset", "path": path, "protocol": "jsonl", "command": HARNESS})
}

pub fn rows(cases: std::ops::Range<usize>) -> String {
    cases.fold("input,expected\n".to_owned(), |csv, n| csv + &format!("{n},1\n"))
}

/// Cases that pass half of the time, at a cent each.
pub fn project(cases: usize) -> Project {
    let project = Project::empty();
    project.write("metaharness.json", r#"{"objective": "Pass more."}"#).write("d.csv", rows(0..cases));
    project.write("baseline/notes.md", "Adds 0.5\n").write("baseline/price", "0.01\n");
    project.tasks(json!([data_set("d", "d.csv")]));
    project
}

/// How many trials the harness has run.
pub fn trials_run(project: &Project) -> usize {
    project.noted("trials").len()
}
