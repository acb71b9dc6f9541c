//! `metaharness try`, as a proposer uses it.

use serde_json::{Value, json};

use crate::common::{Project, files_holding, wait_until};

/// The harness answers `yes` to the numbers up to the one in `n`, which starts at 4. Ten numbers are searched on, six
/// are held out, and a trial costs $0.10.
fn project() -> Project {
    let project = Project::number();
    let harness = r#"read -r i; echo "$i $METAHARNESS_REPEAT" >> $OUT/ran; echo "looked at $i" >&2
echo '{"metrics": {"cost_usd": 0.1}}' >> "$METAHARNESS_TRACE_FILE"
if [ "${i#q}" -le "$(cat n)" ]; then echo yes; else echo no; fi"#;
    project.write("baseline/n", "4\n").write("baseline/run.sh", harness);
    let task = |id: &str, numbers: std::ops::Range<u32>| {
        let rows: String = numbers.map(|n| format!("{n},q{n},yes\n")).collect();
        project.write(&format!("{id}.csv"), format!("id,input,expected\n{rows}"));
        json!([{"id": id, "type": "dataset", "path": format!("{id}.csv"), "case_id": "id", "command": "bash run.sh"}])
    };
    project.tasks(task("seen", 1..11)).write("test.json", task("unseen", 901..907).to_string());
    project.config(json!({"test_tasks_file": "test.json", "allowed_write_paths": ["n"], "repeats": 1}));
    project
}

fn decisions(project: &Project) -> Value {
    json!(["outcome", "objective", "trial_count", "outcome_summary"].map(|key| project.column(key)))
}

#[test]
fn a_try_shows_what_an_edit_fixes_and_breaks_and_decides_nothing() {
    let plain = project();
    plain.proposals(&["echo 8 > n"]).optimize("");

    let project = project();
    project.proposals(&[r#"
        echo 0 > n; metaharness try --cases 4 > $OUT/first
        echo 8 > n; mkdir -p sub; (cd sub; ../.metaharness/bin/metaharness try seen/5 seen/9 --json > $OUT/second)
        cp -r .metaharness $OUT/state"#]);
    project.optimize("");
    let first = project.read("../out/first");
    assert_eq!(first.matches("failed, 0 (parent 1), BROKEN").count(), 2, "{first}");
    assert!(
        first.contains("fixes 0 of 2 that the parent failed, and breaks 2 of 2")
            && first.contains("Trials left: 16"),
        "{first}"
    );
    let second = project.json("../out/second");
    let cases = second["cases"].as_array().unwrap().iter();
    let shown: Value =
        cases.map(|it| json!([it["trial"]["case"], it["trial"]["score"], it["parent_score"]])).collect();
    assert_eq!(shown, json!([["5", 1.0, 0.0], ["9", 0.0, 0.0]]));
    assert_eq!(files_holding(&project.out.join("state/try/2/logs"), "looked at q9").len(), 1);
    assert_eq!(files_holding(&project.out.join("state/try"), "q90"), Vec::<std::path::PathBuf>::new());

    assert_eq!(decisions(&project), decisions(&plain));
    assert_eq!([project.column("try_trials"), project.column("try_usd")], [json!([6]), json!([0.6])]);
    let spent = |project: &Project| project.board()["spent_usd"].as_f64().unwrap();
    assert!((spent(&project) - spent(&plain) - 0.6).abs() < 1e-9);
    assert_eq!(
        project.noted("ran").iter().filter(|line| line.starts_with("q5 ") && line.ends_with(" 0")).count(),
        2
    );
    assert_eq!(project.jsonl("runs/r/candidates/c0001/proposal/try_trials.jsonl").len(), 6);
}

#[test]
fn a_try_shows_the_metrics_of_the_goal_and_spends_one_trial_on_a_crash() {
    let project = project();
    project.config(json!({"allowed_write_paths": ["n", "run.sh"], "pareto": {"cost_usd": "minimize"}}));
    project.proposals(&[r#"
        sed -i s/0.1/0.05/ run.sh; metaharness try seen/1 > $OUT/cheaper
        echo 'python3 -c "import json; json.loads(\"{\")"' > run.sh; metaharness try > $OUT/crashed"#]);
    project.optimize("");
    assert!(project.read("../out/cheaper").contains("passed, 1 (parent 1), cost_usd 0.05 (parent 0.1)"));
    let crashed = project.read("../out/crashed");
    assert!(
        crashed.contains("JSONDecodeError: Expecting") && crashed.contains("the first one crashed"),
        "{crashed}"
    );
    assert_eq!(project.column("try_trials"), json!([2]));
}

#[test]
fn a_try_shows_a_metric_that_is_derived_from_others() {
    let project = project();
    project.config(json!({"allowed_write_paths": ["run.sh"], "reduce": "cost", "margin": 0.1}));
    project.proposals(&["sed -i s/0.1/0.05/ run.sh; metaharness try seen/1 > $OUT/cheaper"]).optimize("");
    let said = project.read("../out/cheaper");
    assert!(said.contains("passed, 1 (parent 1), cost 0.05 (parent 0.1)"), "{said}");
}

#[test]
fn a_try_is_refused_beyond_its_cap_for_held_out_cases_and_for_an_edit_that_a_gate_rejects() {
    let project = project();
    project.proposals(&[r#"
        t() { metaharness try "$@" 2>> $OUT/said; echo $? >> $OUT/status; }
        t unseen/901; t unseen; t --cases 4
        touch stray; t; rm stray
        echo bad > n; t; echo 12345 > n; t; echo 8 > n
        t --cases 3; t"#]);
    project
        .config(json!({"validate_command": "grep -q '[0-9]' n"}))
        .optimize("--try-trials 3 --max-file-bytes 4");
    assert_eq!(project.noted("status"), ["1", "1", "1", "1", "1", "1", "0", "1"]);
    let said = project.noted("said");
    let reasons = [
        "is no search case",
        "is no search case",
        "3 of this proposal's 3 are left",
        "changes stray",
        "validate_command",
        "has 6 bytes",
        "are used",
    ];
    assert!(
        said.len() == reasons.len() && said.iter().zip(reasons).all(|(line, why)| line.contains(why)),
        "{said:#?}"
    );
    assert_eq!(project.column("try_trials"), json!([3]));
}

#[test]
fn outside_a_proposal_or_when_it_is_off_there_is_no_try() {
    let project = project();
    project.run("try").exits(2).says("only in the workspace of a proposer");
    let script =
        format!("cat > $OUT/prompt; {:?} try; echo $? > $OUT/status", env!("CARGO_BIN_EXE_metaharness"));
    project.proposals(&[&script]).optimize("--try-trials 0");
    assert_eq!(project.noted("status"), ["2"]);
    assert!(!project.read("../out/prompt").contains("metaharness try"));
}

#[test]
fn tries_stay_under_both_caps_and_leave_room_for_the_verdict() {
    let greedy = "echo $(($(cat n) + 2)) > n; while metaharness try --cases 1; do :; done; echo '{\"summary\": \"x\", \"cost_usd\": 0.1}'";
    // The baseline takes 10 trials, the contest 10 and the verdict 12.
    for (cap, tried) in [("--max-trials 36", 4), ("--max-usd 3.75", 1)] {
        let project = project();
        project.proposer(greedy).optimize(&format!("--budget 3 {cap}"));
        assert_eq!(project.column("try_trials"), json!([tried]), "{cap}");
        assert_eq!(project.noted("ran").len(), 32 + tried, "{cap}");
        assert_eq!(project.column("outcome"), json!(["keep"]), "{cap}");
        assert_eq!(project.board()["verdict"]["delta"], 0.0, "{cap}");
    }
}

#[test]
fn the_preparation_of_each_try_is_counted_and_held_to_the_share_of_the_cap() {
    let project = project();
    let mut tasks = project.json("tasks.json");
    tasks[0]["prepare_command"] =
        r#"echo '{"metrics": {"cost_usd": 1}}' >> "$METAHARNESS_TRACE_FILE""#.into();
    project.tasks(tasks).proposer("echo 6 > n; while metaharness try --cases 1; do :; done");
    // Beside the baseline, the contest and the verdict, $10.80 are spare, and a try costs $1.10.
    project.optimize("--max-usd 16");
    assert_eq!([project.column("try_trials"), project.column("try_usd")], [json!([2]), json!([2.2])]);
}

#[test]
fn a_resumed_proposal_has_its_trials_again_and_the_lost_ones_still_count() {
    let project = project();
    project.proposer("echo 8 > n; metaharness try --cases 3 || exit 1; [ -e $OUT/tried ] || { touch $OUT/tried; sleep 100; }");
    let mut run = project.start("--try-trials 3");
    wait_until("the try", || project.out.join("tried").exists());
    run.kill().and_then(|()| run.wait()).unwrap();
    project.optimize("--resume");
    assert_eq!([project.column("outcome"), project.column("try_trials")], [json!(["keep"]), json!([6])]);
}

#[test]
fn no_case_of_a_try_starts_after_its_session_has_ended() {
    let project = project();
    let slow = "[ $METAHARNESS_REPEAT != 500001 ] || { touch $OUT/begun; sleep 3; }\n";
    project.write("baseline/run.sh", format!("{slow}{}", project.read("baseline/run.sh")));
    project.proposer("echo 8 > n; metaharness try --cases 9 > /dev/null 2>&1 & until [ -e $OUT/begun ]; do sleep 0.05; done");
    project.optimize("");
    assert!((1..9).contains(&project.column("try_trials")[0].as_u64().unwrap()));
}

#[test]
fn parallel_proposers_can_try_after_a_resume_under_a_cap() {
    let project = Project::number();
    project.proposer("echo $((20 + ${METAHARNESS_CANDIDATE_ID#c000})) > n; metaharness try >> $OUT/tried");
    project.optimize("--budget 0 --max-usd 5 --proposal-batch-size 2 -j 2");
    project.optimize("--resume --budget 1");
    let tried = project.read("../out/tried");
    assert!(tried.contains("passed, 21 (parent 10)") && tried.contains("passed, 22 (parent 10)"), "{tried}");
}

#[test]
fn a_try_whose_caller_was_ended_is_not_paid_for_twice() {
    let project = Project::number();
    let command =
        "echo x >> $OUT/ran; [ $(cat n) != 11 ] || until [ -e $OUT/ended ]; do sleep 0.05; done; cat n";
    project.tasks(json!([{"id": "num", "type": "metric", "command": command}]));
    project.proposals(&[r#"
        echo 11 > n; : > $OUT/ran; metaharness try &
        until [ -s $OUT/ran ]; do sleep 0.05; done; kill -9 $!; wait; touch $OUT/ended
        metaharness try > $OUT/tried; cp $OUT/ran $OUT/ran_in_tries"#]);
    project.optimize("");
    assert!(project.read("../out/tried").contains("passed, 11"));
    assert_eq!(project.noted("ran_in_tries").len(), 1);
}

#[test]
fn a_try_keeps_the_proposers_scratch_files_and_stores_a_link_as_a_link() {
    let project = Project::number();
    project
        .write("baseline/.gitignore", "*.tmp\n")
        .write("private/n", "99\n")
        .config(json!({"hidden_paths": ["private"]}));
    project.proposals(&[r#"
        echo notes > mine.tmp; ln -sf "$METAHARNESS_PROJECT_DIR/private/n" n
        metaharness try > $OUT/tried; cp mine.tmp $OUT/kept"#]);
    project.optimize("");
    assert_eq!(project.noted("kept"), ["notes"]);
    if Project::has_sandbox() {
        assert!(project.read("../out/tried").contains("error, no score (parent 10)"));
    }
}
