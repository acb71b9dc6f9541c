//! `metaharness experiment`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::{Project, Ran, wait_until};
use crate::from_python::{AGGREGATES, TRIALS};

/// Eight cases, of which the harness gets the first `$SKILL` right, or as many as its file `skill` says.
pub fn quiz() -> Project {
    let project = Project::empty();
    let harness = r#"read -r n
echo "$LABEL $n $METAHARNESS_SEED" >> "$OUT/calls"
if [ "$n" -le "${SKILL:-$(cat skill 2>/dev/null || echo 0)}" ]; then echo "a$n"; else echo no; fi
"#;
    let cases: String = (1..=8).map(|n| format!("{n},a{n}\n")).collect();
    project
        .write("metaharness.json", r#"{"objective": "Answer."}"#)
        .write("baseline/harness.sh", harness)
        .write("baseline/skill", "2\n")
        .write("cases.csv", format!("input,expected\n{cases}"))
        .tasks(json!([{
            "id": "quiz", "type": "dataset", "path": "cases.csv", "command": "bash harness.sh", "tags": ["easy", "maths"],
        }]));
    project
}

/// Two tasks that cost a dollar each.
fn paid() -> Project {
    let project = Project::number();
    let command =
        r#"echo x >> "$OUT/calls"; echo '{"cost_usd": 1, "metrics": {"tokens": 7, "planned": true}}'"#;
    project.tasks(
        ["a", "b"]
            .map(|id| json!({"id": id, "type": "command", "command": command, "isolated": true}))
            .into(),
    );
    project
}

/// Writes `e.json`, whose results go to `out`.
pub fn plan(project: &Project, keys: Value) {
    let mut config = json!({"project_dirs": ["."], "results_dir": "out"});
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.write("e.json", config.to_string());
}

fn labelled(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "env": {"LABEL": name}})).collect()
}

pub fn experiment(project: &Project, flags: &str) -> Ran {
    project.run(&format!("experiment --config e.json {flags}"))
}

pub fn results(project: &Project) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(project.dir.join("out/results.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

/// Passes and trials by config.
fn passes(project: &Project) -> Value {
    let mut counts: BTreeMap<String, [u32; 2]> = BTreeMap::new();
    for row in results(project) {
        let [passed, all] = counts.entry(row["config"].clone()).or_default();
        *passed += u32::from(row["passed"] == "true");
        *all += 1;
    }
    json!(counts)
}

fn cells(project: &Project, key: &str) -> Value {
    project.json("out/experiment.json")["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| cell[key].clone())
        .collect()
}

#[test]
fn the_python_tools_lines_files_keys_and_columns_are_there() {
    let project = Project::number();
    project.proposer("echo $(( $(cat n) + 1 )) > n");
    plan(
        &project,
        json!({
            "backends": ["command", "fake"], "budgets": [0, 2], "models": null, "trial_count": 2,
            "backend_overrides": {"use_oss": true, "proposal_timeout_seconds": 77},
            "project_overrides": {"selection_policy": "pareto"},
        }),
    );
    let ran = experiment(&project, "-j 2").exits(0);
    let start =
        format!("experiment_dir={}\ntrial_count=8\naggregate_count=4\n", project.dir.join("out").display());
    assert!(ran.stdout.starts_with(&start), "{ran:?}");
    let record = project.json("out/experiment.json");
    let keys = "experiment_dir experiment_id started_at completed_at project_dirs backends budgets trial_count \
                models config_path config_payload run_dirs trials aggregates paths";
    assert!(record.as_object().unwrap().keys().take(15).eq(keys.split(' ')));
    for (name, columns) in [("trials", TRIALS), ("aggregates", AGGREGATES)] {
        let (table, rows) =
            (project.read(format!("out/{name}.tsv")), project.json(&format!("out/{name}.json")));
        assert!(table.starts_with(&format!("{columns} ").replace(' ', "\t")), "{table}");
        assert!(rows[0].as_object().unwrap().keys().eq(table.lines().next().unwrap().split('\t')));
        assert_eq!(rows, record[name]);
    }
    let trial = &record["trials"][3];
    assert_eq!(trial["run_id"], "out-my-project-command-default-b2-t02");
    assert_eq!(
        (&trial["selection_policy"], &trial["proposal_timeout_seconds"]),
        (&json!("pareto"), &json!(77.0))
    );
    let arm = &record["aggregates"][1];
    assert_eq!((&arm["success_rate"], &arm["mean_best_objective"]), (&json!(1.0), &json!(12.0)));
    assert_eq!(record["aggregates"][0]["success_rate"], 0.0);
    assert_eq!(experiment(&project, "--tsv").exits(0).stdout, project.read("out/aggregates.tsv"));
    assert_eq!(experiment(&project, "--json").exits(0).json(), project.json("out/experiment.json"));
    project.run("ledger out-my-project-command-default-b2-t02").exits(0).says("c0002");
}

#[test]
fn flags_alone_make_a_matrix_and_a_model_reaches_its_proposer() {
    let project = Project::number();
    project.proposer(r#"echo "$METAHARNESS_MODEL" >> "$OUT/models""#);
    let record =
        project.run("experiment . --backend command --model A/1 --model b --budget 1 --json").exits(0).json();
    assert_eq!(project.noted("models"), ["A/1", "b"]);
    assert!(record["trials"][0]["run_id"].as_str().unwrap().ends_with("-my-project-command-a-1-b1-t01"));
    assert!(record["experiment_dir"].as_str().unwrap().contains("my project/experiments/experiment-2"));
    project.run("experiment . --backend command --model A/1 --model b --budget 1 --resume").exits(0);
    assert_eq!(project.noted("models").len(), 2);
}

#[test]
fn variants_differ_by_environment_and_files_and_share_their_seeds() {
    let project = quiz();
    project.write("better/skill", "7\n");
    let variants = json!([
        {"name": "plain", "group": "g"}, {"name": "env", "group": "g", "env": {"SKILL": "5"}},
        {"name": "laid", "group": "g", "overlay": "better"}, {"name": "bare", "remove": ["sk*"]},
    ]);
    plan(&project, json!({"variants": variants, "trial_count": 2}));
    experiment(&project, "-j 3").exits(0).says("Comparisons, paired by task");
    let stats = project.run("stats out --json").exits(0).json();
    let pairs = stats["comparisons"].as_array().unwrap();
    // Five cases differ, all one way, and a second repeat adds no evidence: p = 2 / 2^5.
    let pair = pairs.iter().find(|pair| pair["a"] == "plain" && pair["b"] == "laid").unwrap();
    assert_eq!((pairs.len(), &pair["p_value"]), (3, &json!(0.0625)));
    project.run("inspect out-my-project-g-env-t01").exits(0).says("is a variant");
    project.run("report out --out page.html").exits(0);
    assert_eq!(
        passes(&project),
        json!({"bare": [0, 16], "env": [10, 16], "laid": [14, 16], "plain": [4, 16]})
    );
    assert_eq!(project.noted("calls").len(), 64);
    let header = "config,task,passed,group,repeat,seconds,tokens,cost_usd,seed,tags\nplain,quiz/1,true,g,1,";
    assert!(project.read("out/results.csv").starts_with(header));
    let rows = results(&project);
    assert_eq!(
        (&*rows[63]["group"], &*rows[63]["tags"], &*rows[63]["cost_usd"]),
        ("my project", "easy;maths", "")
    );
    let seeds: BTreeSet<_> = rows.iter().map(|row| (&row["repeat"], &row["seed"])).collect();
    let given: BTreeSet<_> =
        project.noted("calls").iter().map(|call| call.rsplit(' ').next().unwrap().to_owned()).collect();
    assert_eq!((seeds.len(), given.len()), (2, 2));
    assert!(seeds.iter().all(|(_, seed)| given.contains(*seed)));
    assert_eq!(project.read("baseline/skill"), "2\n");
}

#[test]
fn every_trial_and_arm_is_compared_on_the_same_held_out_cases() {
    let project = quiz();
    project.proposer("echo 8 > skill").config(json!({"split": {"search": 0.5, "test": 0.5}}));
    plan(&project, json!({"backends": ["command"], "variants": labelled(&["baseline"]), "trial_count": 2}));
    experiment(&project, "").exits(0);
    assert_eq!(results(&project).iter().map(|row| row["task"].clone()).collect::<BTreeSet<_>>().len(), 4);
    let passes = passes(&project);
    assert_eq!((&passes["command b1"], &passes["unoptimized"]), (&json!([8, 8]), &passes["baseline"]));
}

#[test]
fn a_killed_matrix_resumes_without_repeating_a_cell_or_a_trial() {
    let project = quiz();
    let stall =
        r#"if [ "$LABEL$n" = b4 ] && [ ! -e "$OUT/stalled" ]; then echo > "$OUT/stalled"; sleep 600; fi"#;
    project.write(
        "baseline/harness.sh",
        project.read("baseline/harness.sh").replacen('\n', &format!("\n{stall}\n"), 1),
    );
    plan(&project, json!({"variants": labelled(&["a", "b", "c"])}));
    let mut command = project.command("experiment --config e.json");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the second cell stalls", || project.out.join("stalled").exists());
    experiment(&project, "").exits(2).says("another metaharness");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(cells(&project, "status")[0], "finished");
    experiment(&project, "--resume").exits(0).says("1 of them finished earlier");
    let calls = project.noted("calls");
    assert_eq!((calls.len(), calls.iter().collect::<BTreeSet<_>>().len()), (24, 24));
    assert_eq!(passes(&project), json!({"a": [2, 8], "b": [2, 8], "c": [2, 8]}));

    experiment(&project, "--trials 2").exits(0);
    assert_eq!(project.noted("calls").len(), 48);
    experiment(&project, "").exits(2).says("`trial_count` (--trials) was 2");
    project.write("baseline/skill", "3\n");
    experiment(&project, "--trials 3").exits(2).says("the harness file `skill` changed");
}

#[test]
fn a_failed_cell_is_counted_and_shown_and_tried_again() {
    let project = quiz();
    project.config(json!({"validate_command": r#"[ "$LABEL" != bad ] || [ -e "$OUT/mended" ]"#}));
    plan(&project, json!({"variants": labelled(&["bad", "good"])}));
    let ran = experiment(&project, "").exits(1);
    assert!(
        ran.stdout.contains("failed_count=1") && ran.stdout.contains("bad, trial 1: failed: the baseline")
    );
    assert_eq!(cells(&project, "status"), json!(["failed", "finished"]));
    assert!(cells(&project, "error")[0].as_str().unwrap().contains("validate_command"));
    let arm = &project.json("out/aggregates.json")[0];
    assert_eq!(
        (&arm["trial_count"], &arm["failed_count"], &arm["mean_best_objective"]),
        (&json!(1), &json!(1), &Value::Null)
    );
    std::fs::write(project.out.join("mended"), "").unwrap();
    experiment(&project, "").exits(0);
    assert_eq!((cells(&project, "error"), project.noted("calls").len()), (json!([null, null]), 16));
}

#[test]
fn a_cell_that_cannot_start_has_its_row() {
    let project = Project::number();
    plan(&project, json!({"backends": ["codex", "fake"], "backend_overrides": {"codex_binary": "./absent"}}));
    experiment(&project, "").exits(1).says("was not found");
    assert_eq!(cells(&project, "status"), json!(["failed", "finished"]));
    assert_eq!(project.json("out/trials.json")[0]["backend"], "codex");
}

#[test]
fn an_edit_while_the_matrix_runs_does_not_reach_later_cells() {
    let project = Project::number();
    let edit = r#"cat n; echo 99 > "$METAHARNESS_PROJECT_DIR/baseline/n""#;
    project
        .config(json!({"sandbox": "off"}))
        .tasks(json!([{"id": "n", "type": "metric", "command": "bash run.sh"}]));
    project.write("baseline/run.sh", edit);
    plan(&project, json!({"variants": labelled(&["a", "b"])}));
    experiment(&project, "").exits(1).says("the harness file `n` changed");
    assert_eq!(cells(&project, "status"), json!(["finished", "failed"]));
    assert_eq!(results(&project)[0]["score"], "10");
}

#[test]
fn one_cap_holds_across_cells_jobs_and_resumes() {
    let project = paid();
    plan(&project, json!({"variants": labelled(&["a", "b"]), "trial_count": 2}));
    experiment(&project, "--max-usd 5 -j 4").exits(0).says("--max-usd above 5");
    assert_eq!(cells(&project, "status"), json!(["finished", "capped", "finished", "pending"]));
    experiment(&project, "-j 4").exits(0);
    assert_eq!(
        (project.noted("calls").len(), &project.json("out/experiment.json")["spent_usd"]),
        (5, &json!(5.0))
    );
    experiment(&project, "--max-usd 8").exits(0);
    assert_eq!(
        (project.noted("calls").len(), &project.json("out/experiment.json")["status"]),
        (8, &json!("finished"))
    );
    let row = &results(&project)[0];
    assert_eq!(
        (&*row["tokens"], &*row["cost_usd"], &*row["planned"], row.get("turns")),
        ("7", "1", "true", None)
    );
}

#[test]
fn a_cell_does_not_start_unless_its_first_step_fits_under_the_cap() {
    let project = paid();
    project.write(
        "tasks.json",
        project.read("tasks.json").replace(r#""isolated": true"#, r#""isolated": false"#),
    );
    plan(&project, json!({"variants": labelled(&["a", "b"])}));
    experiment(&project, "--max-usd 3").exits(0).says("Cells not begun: 1");
    assert_eq!(project.noted("calls").len(), 2);
}

#[test]
fn an_estimate_spends_nothing_and_a_pilot_gives_it_prices() {
    let project = paid();
    plan(&project, json!({"variants": labelled(&["a", "b"]), "trial_count": 3}));
    let blind = experiment(&project, "--estimate --json").exits(0).json();
    assert_eq!((&blind[0]["trials"], &blind[0]["usd"]), (&json!(6), &Value::Null));
    assert!(!project.dir.join("runs").exists() && !project.dir.join("out").exists());
    experiment(&project, "--pilot").exits(0).says("12.00");
    assert_eq!(experiment(&project, "--estimate --json").exits(0).json()[1]["usd"], 6.0);
    assert_eq!(project.noted("calls").len(), 2);
    assert_eq!(experiment(&project, "--json").exits(0).json()["spent_usd"], 12.0);
}

#[test]
fn a_frozen_matrix_names_what_changed_and_runs_on_nothing_else() {
    let project = quiz();
    plan(&project, json!({"variants": labelled(&["a", "b"])}));
    experiment(&project, "--freeze").exits(2).says("needs a hypothesis");
    experiment(&project, "--freeze --hypothesis 'a beats b'").exits(0).says("e.freeze.json");
    experiment(&project, "--freeze --hypothesis other").exits(2).says("already frozen");
    let [config, cases, settings] =
        ["e.json", "cases.csv", "metaharness.json"].map(|file| project.read(file));
    for (file, text, change) in [
        ("baseline/skill", "3\n".to_owned(), "the harness file `skill` changed"),
        ("cases.csv", cases + "9,a9\n", "the file `cases.csv` changed"),
        (
            "e.json",
            config.replace(r#""LABEL":"b""#, r#""LABEL":"c""#),
            r#"`env.LABEL` was "b" and is now "c""#,
        ),
        ("e.json", config.replace(r#""name":"b""#, r#""name":"c""#), "an arm was added (my project/c)"),
        ("metaharness.json", settings.replace('}', r#", "repeats": 2}"#), "`repeats` was 1 and is now 2"),
    ] {
        let before = project.read(file);
        experiment(project.write(file, text), "").exits(2).says(change);
        project.write(file, before);
    }
    experiment(&project, "--trials 2").exits(2).says("`trial_count` was 1 and is now 2");
    experiment(&project, "--seed 1").exits(2).says("`seed` changed");
    assert!(project.noted("calls").is_empty() && !project.dir.join("out").exists());
    project.shell(r#"cp -R . "$OUT/my project""#);
    Ran::of(project.command("experiment -j 2 --config").arg(project.out.join("my project/e.json")))
        .exits(0)
        .says("Hypothesis (frozen beforehand): a beats b");
}

#[test]
fn a_tag_must_hold_the_files_and_stay_where_it_was() {
    let project = quiz();
    plan(&project, json!({"variants": labelled(&["a"]), "hypothesis": "It works."}));
    experiment(&project, "--freeze --tag v1").exits(2).says("no git repository");
    project.shell(
        "git init -q; git add .; git commit -qm one; git tag -a v1 -m v1; echo > baseline/new; echo > notes",
    );
    experiment(&project, "--freeze --tag v2").exits(2).says("no such tag");
    experiment(&project, "--freeze --tag v1").exits(2).says("baseline/new");
    project.shell("rm baseline/new");
    experiment(&project, "--freeze --tag v1").exits(0);
    assert_eq!(experiment(&project, "--json").exits(0).json()["frozen"]["git_tag"], "v1");
    project.shell("git commit -q --allow-empty -m two; git tag -f v1");
    experiment(&project, "").exits(2).says("the tag `v1` was moved");
}

#[test]
fn the_control_samples_the_baseline_for_what_the_winner_costs() {
    let project = quiz();
    // The baseline is right at its first sample only, and the winner, at three times the price, always.
    let harness = r#"while read -r line; do
  id=$(sed 's/.*"id": *\("[^"]*"\).*/\1/' <<< "$line"); n=$(sed 's/.*"input": *"\([0-9]*\)".*/\1/' <<< "$line")
  if [ "$(cat skill)" = 3 ] || [ "$METAHARNESS_REPEAT" = 1 ]; then answer=a$n; else answer=no; fi
  echo "{\"id\": $id, \"output\": \"$answer\", \"metrics\": {\"cost_usd\": $(cat skill)}}"
done"#;
    let task = json!({"id": "q", "type": "dataset", "path": "cases.csv", "command": "bash harness.sh", "protocol": "jsonl"});
    project.write("baseline/harness.sh", harness).write("baseline/skill", "1\n").tasks(json!([task]));
    project
        .proposer(r#"echo 3 > skill; echo '{"cost_usd": 16}'"#)
        .config(json!({"repeats": 1, "accept": "greedy"}));
    plan(&project, json!({"control": {"cost": "per-task"}}));
    experiment(&project, "-j 2").exits(0).says("3 samples a case").says("only measures fit");
    assert_eq!(
        passes(&project),
        json!({"baseline": [0, 8], "command b1": [8, 8], "command b1 control (best)": [8, 8], "command b1 control (vote)": [0, 8]})
    );
    assert!(
        results(&project).iter().filter(|row| row["config"] != "baseline").all(|row| row["cost_usd"] == "3")
    );

    // A pass each for baseline and candidate, the proposal, and the winner's pass: 8 + 24 + 16 + 24.
    let total = project.run("experiment --control --json").exits(0).json();
    assert_eq!(
        total["cells"][1]["control"],
        json!({"samples": 9, "cost_ratio": 9.0, "unit": "cost_usd", "is_limited": false, "is_lower_bound": false})
    );
    plan(&project, json!({"control": {"max_samples": 2}, "results_dir": "limited"}));
    experiment(&project, "").exits(0).says("held it below equal cost");

    // A winner that no longer reports its cost is not taken to be free.
    project.proposer(
        r#"echo 3 > skill; sed -i.old s/cost_usd/other/ harness.sh; rm *.old; echo '{"cost_usd": 1}'"#,
    );
    plan(&project, json!({"control": {"cost": "per-task"}, "results_dir": "silent"}));
    experiment(&project, "").exits(0).says("the winner's cost is unknown");

    // Where trials report only tokens, neither is a proposer that reports none, unless it says that it is free.
    project.write("baseline/harness.sh", harness.replace("cost_usd", "tokens"));
    for (cost, is_lower_bound) in [(1, true), (0, false)] {
        project.proposer(&format!(r#"echo 3 > skill; echo '{{"cost_usd": {cost}}}'"#));
        let found =
            project.run(&format!("experiment --control --json --results-dir tokens{cost}")).exits(0).json();
        let control = &found["cells"][1]["control"];
        assert_eq!(
            (&control["unit"], &control["is_lower_bound"]),
            (&json!("tokens"), &json!(is_lower_bound))
        );
    }
}

#[test]
fn the_experiments_own_files_stay_out_of_a_baseline_that_holds_them() {
    let project = Project::empty();
    project
        .write("metaharness.json", r#"{"objective": "x", "baseline_dir": "."}"#)
        .write("with/AGENTS.md", "Hi");
    let list = r#"echo $LABEL $(find . -type f | sort) >> "$OUT/files""#;
    project.write("a", "").tasks(json!([{"id": "list", "type": "command", "command": list}]));
    plan(
        &project,
        json!({"variants": [{"name": "with", "overlay": "with"}, {"name": "without"}], "hypothesis": "h"}),
    );
    experiment(&project, "--freeze").exits(0);
    experiment(&project, "").exits(0);
    experiment(&project, "").exits(0);
    assert_eq!(project.noted("files"), ["./AGENTS.md ./a", "./a"]);
}

#[test]
fn a_bad_matrix_is_refused_before_anything_is_made() {
    let project = quiz();
    let one = |keys: Value| json!({"variants": [{"name": "ok"}, keys]});
    for (keys, message) in [
        (json!({"trail_count": 2}), "did you mean `trial_count`?"),
        (json!({"trial_count": 0}), "must be from 1"),
        (json!({"project_dirs": []}), "`project_dirs` is missing or empty"),
        (json!({"project_dirs": [".", "absent"]}), "not found"),
        (json!({"backends": ["fake", "codx"]}), "did you mean `codex`?"),
        (json!({"budgets": [1, 1]}), "in the matrix twice"),
        (json!({"backend_overrides": {"modle": "x"}}), "did you mean `model`?"),
        (json!({"project_overrides": {"serch_mode": "frontier"}}), "did you mean `search_mode`?"),
        (json!({"backends": ["codex"], "max_usd": 5}), "reports no cost"),
        (json!({"variants": [{"name": "a"}], "control": {}}), "variants are not optimized"),
        (one(json!({"name": "OK"})), "differs from another only in case"),
        (one(json!({"name": ""})), "must start with a letter"),
        (one(json!({"name": "a", "overlay": "absent"})), "is not a folder"),
        (one(json!({"name": "a", "remove": ["absent"]})), "`remove` has `absent`"),
        (one(json!({"name": "a", "remove": ["../x"]})), "`remove`"),
        (one(json!({"name": "a", "env": {"OPENAI_API_KEY": "x"}})), "export it instead"),
    ] {
        plan(&project, keys);
        experiment(&project, "").exits(2).says(message);
        assert!(!project.dir.join("runs").exists() && !project.dir.join("out").exists(), "{message}");
    }
}

#[test]
fn another_experiments_runs_are_never_taken_for_ours() {
    let project = quiz();
    plan(&project, json!({"variants": labelled(&["a"])}));
    experiment(&project, "").exits(0);
    experiment(&project, "--results-dir elsewhere/out").exits(2).says("belongs to another experiment");
}
