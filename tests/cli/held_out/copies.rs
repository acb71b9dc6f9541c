//! Held-out answers cannot be read in reports, earlier runs, clones or copies.

use serde_json::json;

use crate::common::{Project, files_holding};

fn with_data_sets() -> Project {
    let project = Project::number();
    for (name, tasks) in [("search", "tasks.json"), ("test", "test.json")] {
        let rows: String = (0..3).map(|number| format!("{name}-q{number},{name}-ANSWER{number}\n")).collect();
        let task =
            json!([{"id": name, "type": "dataset", "path": format!("{name}.csv"), "command": "cat n"}]);
        project
            .write(&format!("{name}.csv"), format!("input,expected\n{rows}"))
            .write(tasks, task.to_string());
    }
    project.write("baseline/AGENTS.md", "Be brief.\n").config(json!({"test_tasks_file": "test.json"}));
    project
}

#[test]
fn the_page_of_an_ablation_or_of_an_experiment_s_run_has_no_held_out_text() {
    let project = with_data_sets();
    project.run("ablate --run-name a").exits(0);
    let matrix = json!({"project_dirs": ["."], "variants": [{"name": "v"}], "results_dir": "e"});
    project.write("matrix.json", matrix.to_string()).run("experiment --config matrix.json").exits(0);
    let runs = project.shell("ls runs");
    assert_eq!(runs.lines().count(), 2);
    for run in runs.lines() {
        assert!(!files_holding(&project.dir.join("runs").join(run), "test-ANSWER1").is_empty());
        project.run(&format!("report {run}")).exits(0);
        let page = project.read("report.html");
        assert!(
            page.contains("test/2") && !page.contains("test-ANSWER") && !page.contains("test-q"),
            "{run}"
        );
    }
    assert_eq!(files_holding(&project.dir.join("e"), "test-ANSWER"), [] as [std::path::PathBuf; 0]);
}

#[test]
fn earlier_runs_pages_clones_and_copies_are_hidden() {
    if !Project::has_sandbox() {
        return;
    }
    for baseline in ["baseline", "."] {
        let project = with_data_sets();
        project.shell("git init -q; git add .; git commit -qm all; git clone -q . tmp/clone; git clone -q --bare . backup.git");
        project.shell("echo test-q9,test-ANSWER9 >> tmp/clone/test.csv");
        project.config(json!({"runs_dir": "earlier"})).optimize("--budget 0");
        project.run("report").exits(0);
        project.write("old.html", project.read("report.html") + "test-ANSWER1").write("notes", "open-ANSWER");
        if baseline != "." {
            project.shell("cp test.csv test.csv.bak");
        }
        project.write("n", "10").config(json!({"runs_dir": "runs", "baseline_dir": baseline}));
        let look = "for folder in . \"$METAHARNESS_PROJECT_DIR\"; do (cd \"$folder\"; grep -rhoa '[a-z]\\+-ANSWER' *; \
            git -C tmp/clone show HEAD:test.csv; git -C backup.git show HEAD:test.csv) >> $OUT/seen 2> /dev/null; done; true";
        project.proposals(&[look]).optimize("");
        let mut seen = project.noted("seen");
        seen.dedup();
        assert_eq!(seen, ["open-ANSWER"], "{baseline}");
    }
}

#[test]
fn a_copy_in_the_baseline_stays_with_a_warning() {
    let project = with_data_sets();
    project.shell("cp test.csv baseline/examples.csv");
    project.optimize("--budget 0").says("examples.csv in the baseline holds a copy of held-out data");
}
