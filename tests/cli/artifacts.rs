//! The files that trials leave in `METAHARNESS_ARTIFACTS`, and the ATIF trajectories among them.

use serde_json::{Value, json};

use crate::common::{Project, Ran, files_holding};
use crate::history::SOLVER;
use crate::provider::{Provider, says};

const EVALUATION: &str = "runs/r/candidates/c0000/evaluation";
const ONCE: &str = "--budget 0 --repeats 1";

fn trials(project: &Project) -> Vec<Value> {
    project.jsonl(&format!("{EVALUATION}/trials.jsonl"))
}

/// Each artifact of a trial, by its path in its own folder, with its content. The trace is called `trace`.
fn kept(project: &Project, trial: &Value) -> Value {
    let paths = trial["artifacts"].as_array().unwrap().iter().map(|path| path.as_str().unwrap());
    let entry = |path: &str| {
        let name = path.split_once(".artifacts/").map_or("trace", |(_, name)| name);
        (name.to_owned(), project.read(format!("{EVALUATION}/{path}")).into())
    };
    Value::Object(paths.map(entry).collect())
}

/// A project whose one task is this shell script, which runs in the folder for artifacts and scores 1.
fn leaving(script: &str) -> Project {
    let project = Project::number();
    let command = format!("cd \"$METAHARNESS_ARTIFACTS\"; {script}\necho 1");
    project.tasks(json!([{"id": "num", "type": "metric", "command": command}])).proposer("true");
    project
}

fn trajectory() -> Value {
    let step = |id: u32, usd: f64| {
        json!({
            "step_id": id, "source": "agent", "message": format!("try {id}"),
            "tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "ls"}}],
            "observation": {"results": [{"source_call_id": "c", "content": "no such file"}]},
            "metrics": {"prompt_tokens": 100, "completion_tokens": 10, "cost_usd": usd},
        })
    };
    json!({
        "schema_version": "ATIF-v1.8", "agent": {"name": "a", "version": "1"},
        "steps": [{"step_id": 1, "source": "user", "message": "go"}, step(2, 0.25), step(3, 0.5)],
    })
}

#[test]
fn each_type_of_task_keeps_its_own_files_also_when_it_fails() {
    let project = Project::number();
    let to = "\"$METAHARNESS_ARTIFACTS\"";
    let by_line = format!(
        "for id in 1 2; do mkdir {to}/$id; echo line $id > {to}/$id/out; \
         echo '{{\"id\": '$id', \"output\": 1}}'; done"
    );
    let cases = |id: &str, protocol: &str, command: String| json!({"id": id, "type": "dataset", "path": "d.csv", "protocol": protocol, "command": command});
    project.write("d.csv", "input,expected\na,1\nb,1\n").proposer("true").tasks(json!([
        {"id": "first", "type": "command", "command": format!("mkdir {to}/a; echo one > {to}/a/b; false")},
        {"id": "second", "type": "command", "command": "echo '{\"a\": 1}' >> \"$METAHARNESS_TRACE_FILE\""},
        {"id": "num", "type": "metric", "command": format!("cp n {to}; cat n")},
        cases("alone", "stdin", format!("cat > {to}/$METAHARNESS_CASE_ID; exit 3")),
        cases("lines", "jsonl", by_line),
    ]));
    project.optimize(ONCE);
    let found: Value = trials(&project).iter().map(|trial| kept(&project, trial)).collect();
    assert_eq!(
        found,
        json!([
            {"a/b": "one\n"}, {"trace": "{\"source\":\"harness\",\"a\":1}\n"}, {"n": "10\n"},
            {"1": "a"}, {"2": "b"}, {"out": "line 1\n"}, {"out": "line 2\n"},
        ])
    );
}

#[test]
fn a_solver_leaves_files_outside_its_patch() {
    let project = Project::with_features(1);
    project.for_agents(&format!("echo plan > \"$METAHARNESS_ARTIFACTS/plan.md\"; {SOLVER}"), "true");
    project.optimize(ONCE);
    assert_eq!(kept(&project, &trials(&project)[0])["plan.md"], "plan\n");
}

#[test]
fn what_is_too_much_or_no_regular_file_is_named_and_left_out() {
    let project = leaving("echo hi > small; head -c 9000000 /dev/zero > big; ln -s small link; mkfifo pipe");
    project.optimize(ONCE).says("`artifacts_left_out`");
    let trial = &trials(&project)[0];
    assert_eq!((kept(&project, trial), &trial["score"]), (json!({"small": "hi\n"}), &json!(1.0)));
    assert_eq!(
        trial["artifacts_left_out"],
        json!([
            "link is a link or a special file",
            "pipe is a link or a special file",
            "big (9000000 bytes) is beyond the limit of 8 MiB"
        ])
    );

    let project = leaving("touch $(seq 150)");
    project.optimize(ONCE);
    assert_eq!(trials(&project)[0]["artifacts"].as_array().unwrap().len(), 100);
}

#[test]
fn an_earlier_try_leaves_nothing_and_a_secret_is_removed() {
    let project = leaving("if mkdir \"$OUT/tried\"; then touch stale; exit 75; fi; echo $SOME_API_KEY > key");
    project.config(json!({"retry": {"attempts": 2, "initial_seconds": 0.01}}));
    let mut command = project.command(&format!("optimize --run-name r {ONCE}"));
    Ran::of(command.env("SOME_API_KEY", "abcd-1234-wxyz")).exits(0);
    assert_eq!(kept(&project, &trials(&project)[0]), json!({"key": "[redacted:SOME_API_KEY]\n"}));
}

#[test]
fn files_of_a_jsonl_harness_that_name_no_case_get_a_warning() {
    let project = Project::number();
    let command = "touch \"$METAHARNESS_ARTIFACTS/all\"; echo '{\"id\": 1, \"output\": 1}'";
    project.write("d.csv", "input,expected\na,1\n").proposer("true");
    project.tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": command}]),
    );
    project.optimize(ONCE).says("$METAHARNESS_ARTIFACTS/ID/");
    assert_eq!(trials(&project)[0]["artifacts"], json!([]));
}

#[test]
fn a_jsonl_case_keeps_its_files_and_trace_after_cases_that_left_none() {
    let project = Project::number();
    // The pause lets the first answer be read and saved alone.
    let command = r#"echo '{"id": 1, "output": 1}'; sleep 0.5
        cd "$METAHARNESS_ARTIFACTS"; mkdir 3; echo late > 3/out; echo '{"id": 3}' >> "$METAHARNESS_TRACE_FILE"
        printf '{"id": %s, "output": 1}\n' 2 3"#;
    project.write("d.csv", "input,expected\na,1\nb,1\nc,1\n").proposer("true");
    project.tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": command}]),
    );
    project.optimize(ONCE);
    let found: Value = trials(&project).iter().map(|trial| kept(&project, trial)).collect();
    assert_eq!(found, json!([{}, {}, {"out": "late\n", "trace": "{\"source\":\"harness\",\"id\":3}\n"}]));
}

#[test]
fn proposers_and_the_page_get_the_files_of_search_cases_alone() {
    let project = Project::number();
    let command = "cd \"$METAHARNESS_ARTIFACTS\"; echo note-on-$(cat) > note; printf 'GIF89a\\0' > shot; cat \"$OLDPWD/n\"";
    for (file, word) in [("tasks", "open"), ("selection", "chosen"), ("test", "sealed")] {
        project.write(&format!("{word}.csv"), format!("input,expected\n{word},11\n"));
        let task = json!([{"id": "d", "type": "dataset", "path": format!("{word}.csv"), "command": command}]);
        project.write(&format!("{file}.json"), task.to_string());
    }
    project.config(json!({"selection_tasks_file": "selection.json", "test_tasks_file": "test.json"}));
    let copy = "cp -r .metaharness \"$OUT/seen\"";
    project.proposals(&["echo 11 > n", copy]).optimize("");

    let seen = project.out.join("seen");
    let parent = seen.join("experience/parent");
    let trial = &project.jsonl(parent.join("trials.jsonl").to_str().unwrap())[0];
    assert_eq!(project.read(parent.join(trial["artifacts"][0].as_str().unwrap())), "note-on-open\n");
    assert!(project.read(seen.join("AGENTS.md")).contains("`artifacts`"));
    project.run("report").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("note-on-open") && page.contains("data:image/gif;base64,R0lGODlhAA=="));
    for held_out in ["note-on-chosen", "note-on-sealed"] {
        assert!(!files_holding(&project.dir.join("runs"), held_out).is_empty());
        assert!(files_holding(&seen, held_out).is_empty() && !page.contains(held_out));
    }
}

#[test]
fn a_trajectory_is_the_trace_and_its_steps_add_up_wherever_it_is_put() {
    let whole = serde_json::to_string_pretty(&trajectory()).unwrap();
    let steps: String =
        trajectory()["steps"].as_array().unwrap().iter().map(|it| format!("{it}\n")).collect();
    let trace = "\"$METAHARNESS_TRACE_FILE\"";
    for (content, place) in [(&whole, "trajectory.json"), (&whole, trace), (&steps, trace)] {
        let project = leaving(&format!("cat \"$METAHARNESS_PROJECT_DIR/given\" > {place}"));
        project.write("given", content).optimize(ONCE);
        let trial = &trials(&project)[0];
        let figures = ["cost_usd", "tokens", "turns", "tool_calls"].map(|name| &trial["metrics"][name]);
        assert_eq!(json!(figures), json!([0.75, 220.0, 2.0, 2.0]), "{place}");
        let passes = files_holding(&project.dir.join(EVALUATION), "\"task_hash\"");
        let count: usize = passes.iter().map(|file| project.read(file).lines().count()).sum();
        assert_eq!(project.board()["spent_usd"], 0.75 * count as f64);
        let trace = kept(&project, trial)["trace"].as_str().unwrap().to_owned();
        assert!(trace.contains("try 3") && trace.contains("no such file"), "{trace}");
    }
}

#[test]
fn a_trajectory_that_is_cut_off_makes_the_cost_unknown() {
    let project = leaving("head -c 400 \"$METAHARNESS_PROJECT_DIR/given\" > trajectory.json");
    project.write("given", trajectory().to_string()).optimize(ONCE).says("cut off or damaged");
    assert_eq!(trials(&project)[0]["metrics"], json!({"damaged_trajectories": 1.0}));
    assert_eq!(project.board()["spent_usd"], Value::Null);
}

#[test]
fn what_the_gateway_has_measured_is_not_counted_again_from_a_trajectory() {
    let provider = Provider::start(|request| says(request, "ok"));
    let harness =
        "import shutil; call(); shutil.copy('t.json', os.environ['METAHARNESS_ARTIFACTS']); print('ok')";
    let project = provider.project("stdin", 1, harness);
    project.write("baseline/t.json", trajectory().to_string()).optimize("");
    let metrics = &trials(&project)[0]["metrics"];
    assert_eq!(json!([metrics["cost_usd"], metrics["tokens"], metrics["turns"]]), json!([1.0, 120.0, 2.0]));
    assert_eq!(project.board()["spent_usd"], provider.seen().len() as f64);
}

#[test]
fn a_cost_that_may_have_been_lost_from_the_trace_is_unknown() {
    let step = |metrics: Value| json!({"step_id": 1, "source": "agent", "metrics": metrics});
    let steps = [step(json!({"prompt_tokens": 5, "cost_usd": 1})), step(json!({"prompt_tokens": 5}))];
    let project =
        leaving(&format!("printf '%s\\n' '{}' '{}' > \"$METAHARNESS_TRACE_FILE\"", steps[0], steps[1]));
    project.optimize(ONCE).says("unknown");

    let command = r#"for id in 1 2; do echo "{\"id\": $id, \"cost_usd\": $id}" > "$METAHARNESS_TRACE_FILE"
        echo "{\"id\": $id, \"output\": 1}"; [ $id = 2 ] || sleep 2; done"#;
    let project = Project::number();
    project.write("d.csv", "input,expected\na,1\nb,1\n").proposer("true");
    project.tasks(
        json!([{"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": command}]),
    );
    project.optimize(ONCE).says("writes over its trace file").says("unknown");
}
