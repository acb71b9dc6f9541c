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
