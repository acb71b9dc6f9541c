//! How answers are graded, and what becomes of a grader that fails.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::common::{Project, files_holding};
use crate::provider::{Provider, says};
use crate::untidy::echoing;

const TRIALS: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";
const READ: &str = "import json, os, re, sys\nq = json.load(sys.stdin)\n";

/// A project whose harness gives each row's first value as its answer, and notes that it has run.
fn answering(rows: &[(&str, Value)], grader: Value) -> Project {
    let project = Project::number();
    let rows: Value =
        rows.iter().map(|(answer, expected)| json!({"input": answer, "expected": expected})).collect();
    project.write("d.json", rows.to_string()).tasks(json!([task("d", grader)]));
    project.config(json!({"repeats": 1, "jobs": 1, "default_budget": 0, "retry": {"initial_seconds": 0.01}}));
    project
}

fn task(id: &str, grader: Value) -> Value {
    json!({"id": id, "type": "dataset", "path": "d.json", "command": "echo >> $OUT/asked; cat", "grader": grader})
}

/// The same with a Python grader, whose question is `q`.
fn with_script(rows: &[(&str, Value)], script: &str) -> Project {
    let project = answering(rows, json!("python3 -S grade.py"));
    project.write("grade.py", format!("{READ}{script}\n"));
    project
}

fn stored(project: &Project, key: &str) -> Value {
    project.jsonl(TRIALS).iter().map(|trial| trial[key].clone()).collect()
}

fn scores(project: &Project) -> Value {
    project.optimize("");
    stored(project, "score")
}

/// The status and the detail of each row of `check` about graders.
fn rows(project: &Project, flags: &str, code: i32) -> String {
    let rows = project.run(&format!("check --json {flags}")).exits(code).json();
    let own = rows.as_array().unwrap().iter().filter(|row| row["check"] == "grader");
    own.map(|row| format!("{}: {}\n", row["status"].as_str().unwrap(), row["detail"].as_str().unwrap()))
        .collect()
}

fn right_and_wrong() -> [(&'static str, Value); 2] {
    [("plum", json!("plum")), ("pear", json!("plum"))]
}

#[test]
fn a_score_counts_in_whatever_form_it_is_printed() {
    for print in [
        "print(json.dumps({'score': s}, indent=2))",
        "print({'score': s, 'feedback': None})",
        "print(bool(s))",
        "print(json.dumps({'score': s})); print('finished')",
        "print(s); print('finished')",
        "print(f'score: {s}')",
        "print('PASS' if s else 'FAIL')",
        "print(json.dumps({'score': s}), file=sys.stderr)",
        "print(json.dumps({'a': 'x' * 999999, 'score': s, 'feedback': 'y' * 999999}))",
    ] {
        let project =
            with_script(&right_and_wrong(), &format!("s = int(q['output'] == q['expected'])\n{print}"));
        assert_eq!(scores(&project), json!([1.0, 0.0]), "{print}");
    }
}

#[test]
fn a_grader_that_speaks_by_its_status_may_log_anything() {
    for print in ["pass", "print('looks fine')", "print('score: 0.83')", "print(0); print('differences')"] {
        let project =
            with_script(&right_and_wrong(), &format!("{print}\nsys.exit(q['output'] != q['expected'])"));
        assert_eq!(scores(&project), json!([1.0, 0.0]), "{print}");
    }
}

#[test]
fn a_traceback_that_a_grader_logs_for_every_answer_is_no_crash() {
    let script = "try: import absent_speedup\nexcept ImportError: __import__('traceback').print_exc()\n\
                  sys.exit(q['output'] != q['expected'])";
    assert_eq!(scores(&with_script(&right_and_wrong(), script)), json!([1.0, 0.0]));
}

#[test]
fn a_result_that_cannot_be_read_is_quoted_and_never_passes() {
    for (print, quoted) in [("print({'score': 'high'})", "high"), ("print({'accuracy': 0})", "accuracy")] {
        let project = with_script(&right_and_wrong(), print);
        project.run("optimize --run-name r").exits(1).says("printed no score that can be read").says(quoted);
        assert!(project.jsonl(TRIALS).is_empty());
    }
}

#[test]
fn a_broken_grader_fails_check_and_stops_a_run_before_any_trial() {
    let go = "printf 'panic: no gold\\n\\ngoroutine 1 [running]:\\n' >&2; exit 2";
    for (command, script, words) in [
        ("python3 -S grade.py", "import absent_package", "No module named 'absent_package'"),
        ("python3 -S grade.py | cat", "import absent_package", "No module named 'absent_package'"),
        ("python3 -S grade.py", "import openai", "No module named 'openai'"),
        ("python3 -S grade.py", "def", "SyntaxError"),
        ("python3 -S grade.py", "print(q['output'].strip() == q['expcted'])", "KeyError: 'expcted'"),
        ("python3 -S grade.py", "open('gold.txt')", "FileNotFoundError"),
        ("python3 -S grade.py", "int('ten')", "ValueError"),
        ("absent-program grade.py", "", "not found"),
        ("python3 -S grade.py", "q.get('answer').strip()", "'NoneType' object has no attribute 'strip'"),
        ("python3 -S grade.py", "import os; os.environ['ABSENT_API_KEY']", "KeyError: 'ABSENT_API_KEY'"),
        ("./grade.py", "", "Permission denied"),
        (
            "bash -uc 'cat >/dev/null; test -n \"$GOLD_FOLDER\"; true' || exit 1",
            "",
            "GOLD_FOLDER: unbound variable",
        ),
        (go, "", "panic: no gold"),
    ] {
        let project = answering(&right_and_wrong(), json!(command));
        let script = if script.starts_with("import") { script.into() } else { format!("{READ}{script}\n") };
        project.write("grade.py", &script).proposer("echo >> $OUT/asked");
        let row = rows(&project, "", 1);
        assert!(row.starts_with("fail: ") && row.contains(words), "{row}");
        project.run("optimize --budget 2").exits(1).says(words);
        assert!(project.noted("asked").is_empty(), "{script}");
    }
}

#[test]
fn the_graders_of_held_out_tasks_are_proved_too_and_their_cases_are_not_quoted() {
    let project = answering(&[("a", json!("b"))], json!("exact"));
    let mut held_out = task("later", json!("python3 -S held.py"));
    held_out["path"] = "held.json".into();
    project
        .write("held.json", r#"[{"input": "x", "expected": "a secret"}]"#)
        .write("held.py", "import absent");
    project.write("test.json", json!([held_out]).to_string()).config(json!({"test_tasks_file": "test.json"}));
    project.run("optimize").exits(1).says("the grader of the test task `later` dies");
    assert!(project.noted("asked").is_empty());

    project.write("held.py", format!("{READ}sys.exit('wanted ' + q['expected'])"));
    project.optimize("").says("the grader of the test task `later` fails a case's own expected answer");
    assert_eq!(files_holding(&project.dir.join("runs/r/events.jsonl"), "a secret").len(), 0);
}

#[test]
fn check_proves_a_grader_or_warns() {
    let sound = "ok: `d`: passes expected answers and fails an empty one\n";
    assert_eq!(rows(&answering(&right_and_wrong(), json!("exact")), "", 0), sound);
    assert_eq!(rows(&with_script(&right_and_wrong(), "assert q['output'] == q['expected']"), "", 0), sound);
    for (project, words) in [
        (answering(&[("a", json!("b|")), ("a", json!("c"))], json!("regex")), "passes an empty answer"),
        (
            with_script(&right_and_wrong(), "sys.exit(q['output'] not in q['expected'])"),
            "passes an empty answer",
        ),
        (
            with_script(&right_and_wrong(), "sys.exit(q['output'] != q['input'] + '!')"),
            "fails a case's own expected",
        ),
    ] {
        let row = rows(&project, "", 0);
        assert!(row.starts_with("warn: ") && row.contains(words), "{row}");
        project.optimize("").says(words);
    }
    let project = with_script(&right_and_wrong(), "print('that is not it')");
    project.optimize("").says("passes an empty answer (that is not it)");
}

#[test]
fn a_grader_that_needs_a_real_answer_still_runs() {
    for (script, expected, right, wrong) in [
        ("sys.exit(re.search('= (.*)', q['output']).group(1) != q['expected'])", "4", "x = 4", "four"),
        ("sys.exit(json.loads(q['output'])['n'] != q['expected'])", "four", r#"{"n": "four"}"#, "{"),
        ("assert q['output'] == q['expected'][::-1]", "ab", "ba", "ab"),
        ("exec(q['output']); exec(q['expected'])", "assert f() == 4", "f = lambda: 4", "g = 4"),
    ] {
        let project = with_script(&[(wrong, json!(expected)), (right, json!(expected))], script);
        assert_eq!(scores(&project), json!([0.0, 1.0]), "{script}");
    }
    let script = "sys.exit(open(os.environ['METAHARNESS_WORKSPACE'] + '/out').read() != q['expected'])";
    let project = with_script(&[("", json!("a")), ("a", json!("a")), ("", json!("a"))], script);
    let mut tasks = project.json("tasks.json");
    tasks[0]["command"] = "cat > out; test -s out || rm out".into();
    assert_eq!(scores(project.tasks(tasks)), json!([0.0, 1.0, 0.0]));
}

#[test]
fn a_slow_or_paid_grader_is_not_waited_for_or_paid_to_be_proved() {
    let project =
        with_script(&[("a", json!("slow"))], "if q['output'] == 'slow': __import__('time').sleep(600)");
    assert_eq!(scores(&project), json!([1.0]));
    let project = with_script(&[("a", json!("b"))], "os.system('echo openai >> $OUT/paid')");
    assert_eq!(scores(&project), json!([1.0]));
    assert_eq!(project.noted("paid").len(), project.noted("asked").len());
}

#[test]
fn a_graders_further_runs_are_paid_for_and_a_cost_that_cannot_be_read_is_not_zero() {
    let script = "os.system('echo >> $OUT/paid')\nprint(json.dumps({'score': 1, 'cost_usd': 1}))\n\
                  if len(open(os.environ['OUT'] + '/paid').read()) == 1: sys.exit(3)";
    let project = with_script(&right_and_wrong(), script);
    assert_eq!(scores(&project), json!([1.0, 1.0]));
    assert_eq!(project.board()["spent_usd"], project.noted("paid").len() as f64);
    let project = with_script(&right_and_wrong(), "print(json.dumps({'score': 1, 'cost_usd': 'a dime'}))");
    project.optimize("").says("the grader of the task `d` reports a `cost_usd` that is not a number");
}

/// The ways in which a grader can fail.
const FAULTS: [&str; 4] =
    ["raise ConnectionError('reset')", "os.kill(os.getpid(), 11)", "sys.exit(3)", "json.loads('')"];

#[test]
fn a_passing_failure_of_the_grader_is_not_scored() {
    for fault in FAULTS {
        let script = format!(
            "asked = os.environ['OUT'] + '/asked'\n\
             if os.path.exists(asked):\n    os.remove(asked)\n    {fault}\nsys.exit(q['output'] != q['expected'])"
        );
        let project = with_script(&right_and_wrong(), &script);
        project.optimize("").says("failed and then worked");
        assert_eq!(stored(&project, "score"), json!([1.0, 0.0]), "{fault}");
    }
}

#[test]
fn a_grader_that_stops_working_stops_the_run_which_then_resumes() {
    for fault in FAULTS {
        let script = format!(
            "if os.path.exists(os.environ['OUT'] + '/down'): {fault}\nsys.exit(q['output'] != q['expected'])"
        );
        let project = with_script(&[("a", json!("a")), ("b", json!("b")), ("c", json!("c"))], &script);
        let mut tasks = project.json("tasks.json");
        tasks[0]["command"] = r#"test $METAHARNESS_CASE_ID = 2 && mkdir $OUT/once && touch $OUT/down
            echo '{"metrics": {"cost_usd": 1}}' >> $METAHARNESS_TRACE_FILE; cat"#
            .into();
        project.tasks(tasks).run("optimize --run-name r").exits(1).says("fails on other answers too");
        assert_eq!(
            json!([stored(&project, "score"), project.board()["spent_usd"]]),
            json!([[1.0], 2.0]),
            "{fault}"
        );
        project.shell("rm $OUT/down");
        project.optimize("--resume");
        assert_eq!(stored(&project, "score"), json!([1.0, 1.0, 1.0]), "{fault}");
    }
}

#[test]
fn a_failure_on_one_answer_alone_is_that_answers_result() {
    let rows = [("1", json!("1")), ("garbage", json!("2")), ("3", json!("3"))];
    let project = with_script(&rows, "sys.exit(json.loads(q['output']) != int(q['expected']))");
    project.optimize("").says("dies of an exception on some answers");
    assert_eq!(stored(&project, "score"), json!([1.0, 0.0, 1.0]));

    let project = with_script(&rows[..2], "sys.exit(3 * (q['output'] == 'garbage'))");
    project.run("optimize --run-name r").exits(1).says("the baseline gave no score");
    assert_eq!(stored(&project, "score"), json!([1.0, null]));
}

#[test]
fn a_candidate_that_breaks_what_the_grader_imports_fails_and_the_run_goes_on() {
    let script = "sys.path.insert(0, os.environ['METAHARNESS_WORKSPACE'])\nimport lib\nsys.exit(lib.n != q['expected'])";
    let project = with_script(&[("a", json!(1)), ("b", json!(2)), ("c", json!(2))], script);
    project.write("baseline/lib.py", "n = 1").config(json!({"accept": "greedy"}));
    project.proposals(&["echo def > lib.py", "echo n = 2 > lib.py"]).optimize("");
    assert_eq!(project.column("outcome"), json!(["discard", "keep"]));
}

#[test]
fn a_judge_that_stops_giving_marks_stops_the_run_unless_the_document_is_the_cause() {
    for (lasts, stored_scores) in [(true, json!([7.0])), (false, json!([7.0, null]))] {
        let is_down = AtomicBool::new(false);
        let provider = Provider::start(move |request| {
            let is_odd = request.body.to_string().contains("an odd one");
            let is_silent = is_down.fetch_or(is_odd && lasts, Ordering::Relaxed) || is_odd;
            says(request, if is_silent { "No comment." } else { r#"{"wit": 7}"# })
        });
        let rows = [("a plain one", json!("")), ("an odd one", json!(""))];
        let project = answering(&rows, json!({"type": "rubric", "dimensions": {"wit": 1}}));
        project.config(json!({"judge": provider.model(json!({}))}));
        project.run("optimize --run-name r").exits(1).says("No comment.");
        assert_eq!(stored(&project, "score"), stored_scores);
    }
}

#[test]
fn any_answer_of_a_list_passes() {
    for grader in ["exact", "normalized", "contains", "regex"] {
        for list in [json!(["Oslo", "Christiania"]), json!("['Oslo', 'Christiania']")] {
            let rows = ["Oslo", "Christiania", "no idea"].map(|answer| (answer, list.clone()));
            assert_eq!(scores(&answering(&rows, json!(grader))), json!([1.0, 1.0, 0.0]), "{grader} {list}");
        }
    }
    let rows = ["2", "-2", "4"].map(|answer| (answer, json!([2, "-2"])));
    assert_eq!(scores(&answering(&rows, json!("numeric"))), json!([1.0, 1.0, 0.0]));
    let rows = [r#"{"a": 2}"#, r#"{"a": 3}"#].map(|answer| (answer, json!([{"a": 1}, {"a": 2}])));
    assert_eq!(scores(&answering(&rows, json!("fields"))), json!([1.0, 0.0]));
}

#[test]
fn a_list_can_still_be_one_answer() {
    let rows = ["[1,2]", "[1, 2.0]", "[2, 1]", "1"].map(|answer| (answer, json!([1, 2])));
    let project = answering(&rows, json!("exact"));
    project.optimize("").says("\"whole_list\": true");
    assert_eq!(stored(&project, "score"), json!([1.0, 1.0, 0.0, 1.0]));
    let whole = json!({"type": "exact", "whole_list": true});
    assert_eq!(scores(&answering(&rows, whole)), json!([1.0, 1.0, 0.0, 0.0]));
}

#[test]
fn expected_lists_are_warned_of_before_any_answer_until_the_task_says_what_they_mean() {
    let unanswered = [("unknown", json!(["billing", "urgent"]))];
    for grader in ["exact", "normalized", "contains"] {
        let row = rows(&answering(&unanswered, json!(grader)), "--quick", 0);
        assert!(row.starts_with("warn: the task `d` has expected answers that are lists"), "{row}");
        for whole_list in [true, false] {
            let project = answering(&unanswered, json!({"type": grader, "whole_list": whole_list}));
            assert_eq!(rows(&project, "--quick", 0), "");
        }
    }
}

#[test]
fn an_echo_of_an_expected_number_passes_in_its_columns_notation() {
    let cells = ["0,25", "1,125", "12.000", "-1 234,5", "9.007.199.254.740.993"];
    let table: String = cells.iter().map(|cell| format!("{cell};{cell}\n")).collect();
    let project = echoing("d.csv", format!("input;expected\n{table}0,25;25\n"), "numeric");
    project.config(json!({"default_budget": 0}));
    assert_eq!(scores(&project), json!([1.0, 1.0, 1.0, 1.0, 1.0, 0.0]));
}

#[test]
fn contains_warns_of_answers_that_hide_in_other_words_and_can_match_whole_words() {
    let short = [("because I know", "B"), ("I know", "no"), ("(b)", "B"), ("my eyes", "yes")]
        .map(|(a, b)| (a, json!(b)));
    let project = answering(&short, json!("contains"));
    assert!(rows(&project, "--quick", 0).starts_with("warn: the task `d` has short expected answers"));
    project.optimize("").says("whole_words");
    assert_eq!(stored(&project, "score"), json!([0.0, 0.0, 1.0, 1.0]));
    for (whole_words, right) in [(true, json!([0.0, 0.0, 1.0, 0.0])), (false, json!([1.0, 1.0, 1.0, 1.0]))] {
        let project = answering(&short, json!({"type": "contains", "whole_words": whole_words}));
        assert_eq!((rows(&project, "--quick", 0), scores(&project)), (String::new(), right));
    }
    let labels = answering(&[("a", json!("valid")), ("b", json!("invalid"))], json!("contains"));
    assert!(rows(&labels, "--quick", 0).contains("inside another"));
}

#[test]
fn stray_quotes_a_last_row_named_mean_and_a_code_page_lose_nothing_in_silence() {
    for (name, delimiter, header) in
        [("d.tsv", "\t", "input\texpected\tnote"), ("d.csv", ",", "input,expected")]
    {
        let mut lines: Vec<String> = (0..20).map(|n| format!("ticket {n}{delimiter}q")).collect();
        lines[3] = format!("\"Never again{delimiter}q");
        lines[15] = format!("a screen of 27\"{delimiter}q");
        let project = echoing(name, format!("{header}\n{}\n", lines.join("\n")), "exact");
        project.run("check --quick").exits(0).says("quotes make one row of lines 5 to 17");
    }
    let prose = "input,expected\n\"Hi, Bo\nyes, do\nbye\",a\n\"one\ntwo\",b\n";
    assert!(!echoing("d.csv", prose, "exact").run("check --quick").exits(0).stderr.contains("quotes"));

    let project = echoing("d.csv", "input,expected\nkind,nett\nmean,gemein\n", "exact");
    project.optimize("--budget 0");
    assert_eq!(stored(&project, "expected"), json!(["nett", "gemein"]));

    let project = echoing("d.csv", b"input,expected\n\xa3\xf3d\x9f,a\n", "exact");
    project.run("check --quick").exits(0).says("read as windows-1252").says("`encoding`");
}
