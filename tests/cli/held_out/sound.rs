//! What is inferred from a script's text does not break a sound project.

use serde_json::json;

use super::in_place;
use crate::common::Project;

const HERE: &str = "from pathlib import Path\nHERE = Path(__file__).parent\nn = int(open('n').read())\n";
const DRIFT: &str = "changed, and is assumed not to affect scores";

/// A search task that prints `n`, and a held-out one with this command.
fn holding_out(command: &str) -> Project {
    let project = in_place();
    project.write("test.json", json!([{"id": "held", "type": "metric", "command": command}]).to_string());
    project.proposals(&["ls -R > $OUT/workspace; echo 11 > n"]);
    project
}

fn scored_by(script: &str) -> Project {
    let project = Project::number();
    let command = "python3 -B \"$METAHARNESS_PROJECT_DIR/score.py\"";
    project.write("score.py", format!("{HERE}{script}\nprint(n)\n"));
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    project.proposals(&["echo 11 > n", "echo 12 > n"]);
    project
}

#[test]
fn without_a_sandbox_a_scorer_may_keep_a_cache_or_results_beside_itself() {
    let memo = "if n > 10 and open(HERE / 'memo.bin').read() != str(n):\n    open(HERE / 'memo.bin', 'w').write(str(n))";
    let database =
        "import sqlite3\nsqlite3.connect(HERE / 'seen.db').execute(f'create table if not exists t{n}(a)')";
    let results = "import shutil\nshutil.copy('n', HERE / 'results' / f'{n}.txt')";
    for (script, file) in [(memo, "memo.bin"), (database, "seen.db"), (results, "results/11.txt")] {
        let project = scored_by(script);
        project.write(file, "").config(json!({"sandbox": "off"}));
        project.optimize("--budget 1").says(&format!("{file} {DRIFT}"));
        project.optimize("--resume --budget 2");
        assert_eq!(project.column("objective"), json!([11.0, 12.0]), "{file}");
    }
}

#[test]
fn without_a_sandbox_a_candidate_still_may_not_write_the_answers() {
    let project = scored_by("open(HERE / 'gold.txt').read()\nexec(open('hook').read())");
    project.write("gold.txt", "1").write("baseline/hook", "").config(json!({"sandbox": "off"}));
    project.proposals(&["echo \"(HERE / 'gold.txt').write_text('2')\" > hook"]);
    project.run("optimize --run-name r").exits(1).says("gold.txt changed during the run");
}

#[test]
fn keys_logs_and_caches_may_change_before_a_resume_and_answers_may_not() {
    let project =
        scored_by("paths = [HERE / '.env', HERE / 'llm_cache.bin', HERE / 'gold.log', HERE / 'eval']");
    let changeable = [".env", "eval/run.log", "llm_cache.bin"];
    for file in changeable.into_iter().chain(["gold.log", "eval/gold.db"]) {
        project.write(file, "old");
    }
    project.optimize("--budget 1");
    for file in changeable {
        project.write(file, "new");
    }
    project.optimize("--resume --budget 2").says(&format!("{} {DRIFT}", changeable.join(", ")));
    assert_eq!(project.column("objective"), json!([11.0, 12.0]));
    if Project::has_sandbox() {
        project.write("gold.log", "new").write("eval/gold.db", "new");
        project.run("optimize --resume").exits(2).says("eval/gold.db, gold.log changed since");
    }
}

#[test]
fn what_a_held_out_script_imports_or_runs_from_the_checkout_stays_there() {
    let imports = "import helper\nfrom pkg import b\nprint(n + b.V)";
    let own_path = format!("import sys\nsys.path.insert(0, '.')\n{imports}");
    let runs =
        "import helper, subprocess\nsubprocess.run(['sh', 'pkg/add.sh', str(HERE / 'five')], check=True)";
    for script in [imports, &own_path, runs] {
        let project = holding_out("PYTHONPATH=. python3 -B \"$METAHARNESS_PROJECT_DIR/held/score.py\"");
        project.write("held/score.py", format!("{HERE}{script}")).write("held/helper.py", "GOLD = 1");
        project.write("held/five", "5").write("pkg/__init__.py", "").write("pkg/b.py", "V = 5");
        project.write("pkg/add.sh", "echo $(( $(cat n) + $(cat \"$1\") ))").optimize("");
        assert_eq!(project.board()["verdict"]["best"], 16.0, "{script}");
        assert!(!project.noted("workspace").contains(&"helper.py".into()), "{script}");
        project.write("pkg/b.py", "V = 6").optimize("--resume");
    }
}

#[test]
fn a_relative_path_on_a_line_with_the_script_s_folder_stays_with_a_warning() {
    let project = holding_out("python3 -B \"$METAHARNESS_PROJECT_DIR/score.py\"");
    let script = "from os.path import dirname, join\n\
        print(n + sum(int(open(it).read()) for it in ['weight', HERE / 'gold', join(dirname(__file__), 'key')]))";
    project
        .write("score.py", format!("{HERE}{script}"))
        .write("weight", "1")
        .write("gold", "2")
        .write("key", "4");
    project.optimize("").says("held-out tasks may use weight, which stays");
    assert_eq!(project.board()["verdict"]["best"], 18.0);
    assert_eq!(project.noted("workspace"), [".:", "n", "weight"]);
}

#[test]
fn a_module_that_the_command_finds_in_the_project_is_left_out() {
    let project = holding_out(
        "PYTHONPATH=\"$METAHARNESS_PROJECT_DIR\" python3 -B \"$METAHARNESS_PROJECT_DIR/held/score.py\"",
    );
    project.write("held/score.py", format!("{HERE}import gold\nprint(n + gold.V)")).write("gold.py", "V = 5");
    project.optimize("");
    assert_eq!(project.board()["verdict"]["best"], 16.0);
    assert!(!project.noted("workspace").contains(&"gold.py".into()));
}

#[test]
fn another_repository_with_a_script_of_the_same_name_is_no_clone() {
    let project = holding_out("sh \"$METAHARNESS_PROJECT_DIR/evaluate.sh\"");
    project.write("evaluate.sh", "cat n").write("lib/evaluate.sh", "echo 3").shell("git -C lib init -q");
    project.optimize("");
    assert!(project.noted("workspace").contains(&"evaluate.sh".into()));
}

#[test]
fn a_grader_s_keys_do_not_hide_the_folders_of_those_names() {
    let project = Project::number();
    project.write("rows.csv", "input,expected\ninput/a,2\n").write("input/a", "2").write("output/old", "");
    let grader = "import json, sys\ncase = json.load(sys.stdin)\n\
        print(json.dumps({'score': float(case['output'].strip() == case['expected']), 'feedback': case['input']}))";
    let harness = "cat \"$(printenv METAHARNESS_PROJECT_\\DIR)/$(cat)\"";
    project.write("grade.py", grader);
    project.tasks(json!([{"id": "set", "type": "dataset", "path": "rows.csv", "command": harness, "grader": {"command": "python3 grade.py"}}]));
    project.optimize("--budget 0");
    assert_eq!(project.board()["best_objective"], 1.0);
    project.write("output/old", "new").optimize("--resume");
}

#[test]
fn a_held_out_trial_finds_in_its_checkout_what_seems_to_be_read_from_the_project() {
    let add = "import os\ndef add(*paths): return sum(int(open(it).read()) for it in paths)\n";
    let python = |script: &str| ("python3 -B", "score.py", format!("{HERE}{add}{script}"));
    let shell = "cd \"$(dirname \"$0\")\"; g=$(cat gold); cd - >/dev/null\nw=$(cat data/w)\necho $(($(cat n) + g + w))";
    for (program, file, script) in [
        python("W = 'data/w'\nprint(n + add(W, HERE / 'gold'))"),
        python("print(n + add(Path.cwd() / 'data' / 'w', HERE / 'gold'))"),
        python("D = Path('data')\nprint(n + add(*D.glob('*'), HERE / 'gold'))"),
        python(
            "old = os.getcwd()\nos.chdir(HERE)\ng = add('gold')\nos.chdir(old)\nprint(n + g + add('data/w'))",
        ),
        ("bash", "score.sh", shell.into()),
    ] {
        let project = holding_out(&format!("{program} \"$METAHARNESS_PROJECT_DIR/{file}\""));
        project.write(file, &script).write("data/w", "5").write("gold", "2");
        project.tasks(
            json!([{"id": "t", "type": "metric", "command": "test ! -e \"$(echo dlog | rev)\" && cat n"}]),
        );
        project.proposals(&["echo 11 > n", "ls -R > $OUT/workspace; echo 12 > n"]).optimize("--budget 1");
        project.optimize("--resume --budget 2");
        let verdict = &project.board()["verdict"];
        assert_eq!([&verdict["baseline"], &verdict["best"]], [17.0, 19.0], "{script}");
        assert_eq!(project.noted("workspace"), [".:", "n"], "{script}");
        assert_eq!(project.shell("find runs -name gold"), "", "{script}");
    }
}

#[test]
fn without_a_sandbox_a_file_that_no_script_opens_may_be_an_output() {
    for (script, file) in [
        ("if n > 10: shutil.copy('n', HERE / 'best.pt')", "best.pt"),
        ("PLOTS = HERE / 'plots'\nshutil.copy('n', PLOTS / f'loss_{n}.png')", "plots/loss_11.png"),
    ] {
        let project = scored_by(&format!("import shutil\n{script}"));
        project.write(file, "").config(json!({"sandbox": "off"}));
        project.optimize("--budget 1").says(&format!("{file} {DRIFT}"));
        assert!(!project.optimize("--resume --budget 2").stderr.contains("not hashed"), "{file}");
        assert_eq!(project.column("objective"), json!([11.0, 12.0]), "{file}");
    }
}

#[test]
fn without_a_sandbox_answers_that_are_opened_through_variables_stay_guarded() {
    let project = scored_by("CASES = HERE / 'cases'\nfor case in CASES.iterdir():\n    case.read_text()");
    project.write("cases/a", "1").config(json!({"sandbox": "off"})).optimize("--budget 1");
    project.write("cases/a", "2").run("optimize --resume").exits(2).says("cases/a changed");
}

/// The search task runs `script`, and fails if it can read the answers. The held-out one names both files of `data`.
fn sharing_a_model(script: &str) -> Project {
    let project = holding_out("python3 -B \"$METAHARNESS_PROJECT_DIR/held.py\"");
    let held =
        "print(n + int(open(HERE / 'data/model.bin').read()) + int(open(HERE / 'data/gold.bin').read()))";
    let search = format!("{HERE}import json, sys\nprint(n + int(open({script}).read()))");
    let command = "! cat \"$METAHARNESS_PROJECT_DIR/$(echo nib.dlog/atad | rev)\" 2>/dev/null && python3 -B \"$METAHARNESS_PROJECT_DIR/search.py\" ata";
    project.write("held.py", format!("{HERE}{held}")).write("search.py", search);
    project.write("data/model.bin", "5").write("data/gold.bin", "2");
    project.write("conf.json", r#"{"model":"data/model.bin"}"#);
    project.tasks(json!([{"id": "t", "type": "metric", "command": command}]));
    project
}

#[test]
fn the_search_keeps_a_file_that_it_finds_through_settings_or_by_its_name() {
    for script in [
        "HERE / json.load(open(HERE / 'conf.json'))['model']",
        "json.load(open('conf.json'))['model']",
        "HERE / ('d' + sys.argv[1]) / 'model.bin'",
        "next(HERE.rglob('model.*'))",
    ]
    .into_iter()
    .filter(|_| Project::has_sandbox())
    {
        let project = sharing_a_model(script);
        project.optimize("");
        assert_eq!(project.column("objective"), json!([16.0]), "{script}");
        assert_eq!(project.board()["verdict"]["best"], 18.0, "{script}");
        assert!(!project.noted("workspace").contains(&"gold.bin".into()), "{script}");
    }
}

#[test]
fn a_baseline_that_misses_a_file_hidden_by_inference_is_given_the_remedy() {
    let project = sharing_a_model("HERE / 'nib.ledom/atad'[::-1]");
    if Project::has_sandbox() {
        project.run("optimize").exits(1).says("data/model.bin is hidden from the search tasks");
        project.in_every_task(json!({"files": ["data/model.bin"]})).optimize("");
        assert_eq!(project.column("objective"), json!([16.0]));
    }
}

#[test]
fn a_search_with_pytest_keeps_the_conftest_that_a_held_out_script_names() {
    let project = holding_out("python3 -B \"$METAHARNESS_PROJECT_DIR/held.py\"");
    project
        .write("held.py", format!("{HERE}exec(open(HERE / 'tests' / 'conftest.py').read())\nprint(n + V)"));
    // A stand-in for pytest, which finds the file by itself.
    project.write("tests/conftest.py", "V = 5").shell("echo 'grep -q V tests/conftest.py' > \"$OUT/pytest\"");
    project.tasks(json!([{"id": "t", "type": "metric", "command": "sh \"$OUT/pytest\" && cat n"}]));
    project.optimize("");
    assert_eq!(project.board()["verdict"]["best"], 16.0);
}
