//! How scores are read from what a program prints.

use serde_json::{Value, json};

use crate::common::{Project, Ran};

pub const TRIALS: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";

/// A project whose one task is `task`, run once for each candidate.
pub fn with_task(mut task: Value) -> Project {
    let project = Project::number();
    task["id"] = "t".into();
    project.tasks(json!([task])).config(json!({"repeats": 1})).proposer("true");
    project
}

/// A project that minimizes what `pattern` finds in the output of `command`, with `script` as its `train.sh`.
fn training(command: &str, pattern: &str, script: &str) -> Project {
    let project = with_task(json!({"type": "metric", "command": command, "pattern": pattern}));
    project.write("baseline/train.sh", script).config(json!({"direction": "minimize"}));
    project
}

/// A data set of this many cases, whose harness is the script `harness`.
pub fn dataset(cases: usize, protocol: &str, harness: &str, grader: Value) -> Project {
    let project = with_task(
        json!({"type": "dataset", "path": "d.csv", "command": "bash h.sh", "protocol": protocol, "grader": grader}),
    );
    project
        .write("d.csv", format!("input,expected\n{}", "q,a\n".repeat(cases)))
        .write("baseline/h.sh", harness);
    project
}

/// A `jsonl` harness that runs `body` for each case, with its quoted id in `$id`.
pub fn for_each_case(body: &str) -> String {
    format!("while read -r line; do id=${{line#*:}}; id=${{id%%,*}}; {body}; done\n")
}

/// The command that prints the right answer, with these further `fields`.
pub fn answer(fields: &str) -> String {
    format!(r#"echo '{{"id":'$id',"output":"a"{fields}}}'"#)
}

fn baseline_score(project: &Project) -> Option<f64> {
    project.ledger()[0]["objective"].as_f64()
}

#[track_caller]
pub fn never_says(ran: &Ran, text: &str) {
    assert!(!ran.stdout.contains(text) && !ran.stderr.contains(text), "{text:?} in {ran:?}");
}

#[test]
fn a_number_that_the_pattern_cuts_is_read_whole_with_a_warning() {
    for (printed, score) in [("4e-05", 4e-5), ("2,400,000", 2.4e6)] {
        let project = training("bash train.sh", "loss: ([0-9.]+)", &format!("echo loss: {printed}"));
        project.optimize("--budget 0").says("only a part of the number").says(r"`loss: (\S+)`");
        assert_eq!(baseline_score(&project), Some(score));
    }
}

#[test]
fn a_final_nan_is_a_crash_even_in_the_part_of_a_log_that_is_not_kept() {
    let project = training("bash train.sh", "loss: ([0-9.]+)", "echo loss: 0.9");
    let diverges = "echo loss: 0.7; echo loss: nan";
    let in_a_long_log = "echo loss: 0.7; seq 100000; echo loss: nan; seq 300000";
    project.proposals(&[
        &format!("echo '{diverges}' > train.sh"),
        &format!("echo '{in_a_long_log}' > train.sh"),
    ]);
    project.optimize("").says("its last value is `nan`");
    assert_eq!(project.column("outcome"), json!(["crash", "crash"]));
}

#[test]
fn a_progress_bar_in_colour_gives_its_last_value() {
    let script = r"printf '1/2 [loss=0.5]\r2/2 [loss=\033[32m0.25\033[0m]\n' >&2";
    let project = training("bash train.sh", r"loss=(\S+)", script);
    never_says(&project.optimize("--budget 0"), "loss=(");
    assert_eq!(baseline_score(&project), Some(0.25));
}

#[test]
fn a_number_with_a_unit_gets_a_pattern_suggested() {
    let project = training("bash train.sh", r"time: (\S+)", "echo time: 12ms");
    project.run("optimize --budget 0").exits(1).says("use the pattern `time: ([-+.0-9eE]+)ms`");
}

#[test]
fn a_script_that_dies_behind_a_pipe_does_not_win_in_silence() {
    for command in [
        "bash train.sh 2>&1 | tee out.log",
        "bash train.sh | tee out.log >/dev/null && grep loss out.log | tail -1",
        "echo \"$(bash train.sh | grep loss)\"",
    ] {
        let project = training(command, r"loss: (\S+)", "echo loss: 0.5");
        project.proposals(&["echo 'echo loss: 0.1; exit 1' > train.sh"]);
        project.optimize("").says("c0001 is kept, but `bash train.sh").says("set -o pipefail");
        let manifest = project.json("runs/r/candidates/c0001/manifest.json");
        assert!(manifest["outcome_summary"].as_str().unwrap().contains("a stage of a pipeline fails"));
    }
}

#[test]
fn a_stage_that_dies_is_named_in_every_kind_of_command() {
    let dies = "sh -c 'exit 3' | cat";
    let checked = with_task(json!({"type": "command", "command": dies}));
    let validated = Project::number();
    validated.config(json!({"validate_command": dies})).proposer("true");
    let answered = dataset(2, "stdin", "", "exact".into());
    answered.tasks(json!([{"id": "t", "type": "dataset", "path": "d.csv", "command": dies}]));
    for project in [checked, validated, answered] {
        project.optimize("--budget 0").says("`sh -c 'exit 3'` exited with status 3 inside a pipeline");
    }
}

#[test]
fn sound_pipelines_keep_their_scores_and_get_no_warning() {
    for (command, score) in [
        ("yes 7 | head -1", 7.0),
        ("grep TODO n | wc -l", 0.0),
        ("echo n | xargs grep TODO | wc -l; echo 4 | cat", 4.0),
        ("python3 -c 'while True: print(5)' | head -1", 5.0),
        ("{ false || true; } | cat; echo a b >/dev/null; test $_ = b && echo ${BASH_ENV:-3}", 3.0),
    ] {
        let project = with_task(json!({"type": "metric", "command": command}));
        never_says(&project.optimize("--budget 0"), "pipeline");
        assert_eq!(baseline_score(&project), Some(score), "{command}");
    }
    let project = training("grep TODO train.sh | wc -l", r"(\d+)", "TODO\n");
    never_says(&project.proposals(&["echo done > train.sh"]).optimize(""), "pipeline");
    assert_eq!(project.column("outcome"), json!(["keep"]));
}

#[test]
fn a_watched_pipeline_keeps_its_exit_status_and_the_users_start_up_file() {
    let command = "false | cat; exit $((PIPESTATUS[0] + START))";
    let project = with_task(json!({"type": "command", "command": command, "expect_exit_code": 6}));
    project.write("start up.sh", "START=5\n");
    let mut optimize = project.command("optimize --run-name r --budget 0");
    Ran::of(optimize.env("BASH_ENV", project.dir.join("start up.sh"))).exits(0);
    assert_eq!(baseline_score(&project), Some(1.0));
}

#[test]
fn a_candidate_that_prints_a_further_score_line_is_warned_of() {
    let by_json = with_task(json!({"type": "metric", "command": "bash train.sh"}));
    by_json.write("baseline/train.sh", "echo '{\"score\": 0.5}'\n").config(json!({"direction": "minimize"}));
    let by_pattern = training("bash train.sh", r"loss: (\S+)", "echo loss: 0.5 >&2\n");
    for (project, line) in [(by_json, r#"'{"score": 0.1}'"#), (by_pattern, "loss: 0.1")] {
        let adds_line = format!("cat >> train.sh <<'END'\necho {line}\nEND");
        project.proposals(&["sed -i.old s/0.5/0.4/ train.sh; rm train.sh.old", &adds_line]);
        let ran = project
            .optimize("")
            .says("c0002 prints more matches of the score line than the baseline (2 against 1)");
        never_says(&ran, "c0001 prints");
        assert!(project.board()["warnings"].to_string().contains("c0002 prints more matches"));
    }
}

#[test]
fn an_answers_feedback_is_kept_and_its_score_is_refused_by_name() {
    let harness = for_each_case(&answer(r#","score":0.25,"feedback":"unsure""#));
    let project = dataset(2, "jsonl", &harness, "exact".into());
    project.optimize("--budget 0").says("a `score`, which is not used");
    let trial = &project.jsonl(TRIALS)[0];
    assert_eq!((&trial["score"], &trial["feedback"]), (&json!(1.0), &json!("The harness says: unsure")));
}

#[test]
fn an_answer_that_is_only_an_error_is_warned_of() {
    for (fields, is_warned) in
        [(r#""output":null,"error":"429""#, true), (r#""output":"","error":null"#, false)]
    {
        let harness = for_each_case(&format!(r#"echo '{{"id":'$id',{fields}}}'"#));
        let ran = dataset(2, "jsonl", &harness, "exact".into()).optimize("--budget 0");
        assert_eq!(ran.stderr.contains("an `error` and an empty `output`"), is_warned, "{ran:?}");
    }
}

#[test]
fn a_grader_that_prints_no_loss_is_warned_of() {
    for (command, is_warned) in [("echo loss: 3", true), ("echo 3", false)] {
        let project = dataset(2, "stdin", "echo a", json!({"command": command}));
        let ran = project.config(json!({"direction": "minimize"})).optimize("--budget 0");
        assert_eq!(ran.stderr.contains("counts as 1 though lower is better"), is_warned, "{ran:?}");
    }
}

#[test]
fn a_metric_that_is_traced_twice_is_warned_of_and_a_rewritten_trace_is_read_as_it_ends() {
    let line = |tokens: u32| format!(r#"echo '{{"metrics":{{"tokens":{tokens}}}}}'"#);
    for (redirect, is_warned) in [(">>", true), (">", false)] {
        let to_trace = format!("{redirect} \"$METAHARNESS_TRACE_FILE\"");
        let harness = format!("{} {to_trace}; sleep 0.3; {} {to_trace}; echo a", line(1), line(2));
        let project = dataset(1, "stdin", &harness, "exact".into());
        let ran = project.optimize("--budget 0");
        assert_eq!(ran.stderr.contains("`tokens` more than once"), is_warned, "{ran:?}");
        assert_eq!(project.jsonl(TRIALS)[0]["metrics"]["tokens"], 2.0);
    }
}

#[test]
fn a_start_that_outlasts_the_timeout_is_named_in_each_trial() {
    let project = dataset(5, "jsonl", "sleep 100", "exact".into());
    let mut tasks = project.json("tasks.json");
    tasks[0]["timeout_seconds"] = 0.2.into();
    project.tasks(tasks).run("optimize --run-name r --budget 0");
    let trials = project.jsonl(TRIALS);
    assert_eq!(trials.len(), 5);
    for trial in trials {
        assert_eq!(trial["status"], "timeout");
        assert!(trial["feedback"].as_str().unwrap().contains("Its start counts towards `timeout_seconds`"));
    }
}

#[test]
fn cases_with_ids_in_another_script_have_a_trace_each() {
    let harness =
        for_each_case(&format!(r#"echo '{{"id":'$id'}}' >> "$METAHARNESS_TRACE_FILE"; {}"#, answer("")));
    let project = dataset(0, "jsonl", &harness, "exact".into());
    // The ids of the second half differ only after the length to which a file's name is cut.
    let id =
        |n: u32| format!("{}{}", "語".repeat(n as usize / 600 * 40), char::from_u32(0x4e00 + n).unwrap());
    let rows: String = (0..1200).map(|n| format!("{},q,a\n", id(n))).collect();
    let mut tasks = project.json("tasks.json");
    tasks[0]["case_id"] = "id".into();
    project.write("d.csv", format!("id,input,expected\n{rows}")).tasks(tasks).optimize("--budget 0");
    let logs = std::fs::read_dir(project.dir.join("runs/r/candidates/c0000/evaluation/logs")).unwrap();
    assert_eq!(logs.count(), 1200);
}

#[test]
fn an_overrun_counts_as_the_stated_score_in_either_direction() {
    for (direction, stated, outcome) in
        [("maximize", 0.0, "discard"), ("minimize", 99.0, "discard"), ("minimize", 5.0, "keep")]
    {
        let project = Project::empty();
        project.write("run.sh", "echo 10\n");
        let ran = project.optimize(&format!(
            r"--edit run.sh --eval 'sh run.sh' --{direction} '(\d+)' --eval-timeout 3 --timeout-score {stated} --budget 2 --repeats 1 --accept greedy --proposer-command 'case $METAHARNESS_CANDIDATE_ID in c0001) echo exit 3;; *) echo echo 7\; sleep 600;; esac > run.sh'"
        ));
        assert_eq!(project.column("outcome"), json!(["crash", outcome]));
        assert_eq!(ran.stderr.contains("although it runs out of time"), outcome == "keep");
        let trial = &project.jsonl("runs/r/candidates/c0002/evaluation/trials.jsonl")[0];
        assert_eq!(json!([trial["status"], trial["score"]]), json!(["timeout", stated]));
    }
}
