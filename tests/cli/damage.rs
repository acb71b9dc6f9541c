//! Full disks, read-only folders and damaged files: a clear message and, once the cause is gone, a resume.

use serde_json::json;

use crate::common::Project;

fn rising_project() -> Project {
    let project = Project::number();
    project
        .proposer("echo $(( $(cat n) + 1 )) > n; seq 3000 > filler$(cat n)")
        .config(json!({"default_budget": 3}));
    project
}

/// Runs a script that may mount, with `optimize` standing for the binary on the run `r`. Returns all output.
fn with_mounts(project: &Project, script: &str) -> String {
    let optimize = format!(
        "optimize() {{ '{}' optimize --run-name r --resume \"$@\" 2>&1; }}",
        env!("CARGO_BIN_EXE_metaharness")
    );
    project
        .write("../out/script", format!("{optimize}\n{script}"))
        .shell("unshare -Urm bash -e $OUT/script || { echo FAILED; }")
}

fn assert_ended_well(project: &Project, output: &str) {
    assert!(!output.contains("FAILED"), "{output}");
    assert_eq!(
        (project.column("objective"), project.column("outcome")),
        (json!([11.0, 12.0, 13.0]), json!(vec!["keep"; 3])),
        "{output}"
    );
}

#[test]
fn a_disk_that_fills_up_at_any_point_loses_nothing() {
    if !Project::has_sandbox() {
        return;
    }
    let project = rising_project();
    let output = with_mounts(
        &project,
        "mkdir runs; mount -t tmpfs -o size=8k full runs
         for size in $(seq 20 12 130) $(seq 170 60 3000); do optimize && break; mount -o remount,size=${size}k runs; done
         cp -r runs $OUT/runs; umount runs; cp -r $OUT/runs .",
    );
    let errors: Vec<&str> = output.lines().filter(|line| line.starts_with("error:")).collect();
    assert!(errors.len() > 8 && errors.iter().all(|line| line.contains("space")), "{errors:#?}");
    assert_ended_well(&project, &output);
    project.shell("git --git-dir runs/r/store.git fsck");
}

#[test]
fn a_full_work_folder_is_not_taken_for_a_failed_idea() {
    if !Project::has_sandbox() {
        return;
    }
    let project = rising_project();
    project.proposer("head -c 3000000 /dev/zero > scratch && rm scratch && echo $(( $(cat n) + 1 )) > n");
    let script = "w=$METAHARNESS_WORK_DIR; mount -t tmpfs -o size=1m full $w; optimize && exit 1; mount -o remount,size=50m $w; optimize";
    let output = with_mounts(&project, script);
    assert!(output.contains("is full") && output.contains("METAHARNESS_WORK_DIR"), "{output}");
    assert_ended_well(&project, &output);
}

#[test]
fn a_read_only_run_can_be_read_and_is_resumed_once_it_is_writable() {
    if !Project::has_sandbox() {
        return;
    }
    let project = rising_project();
    let binary = env!("CARGO_BIN_EXE_metaharness");
    let script = format!(
        "optimize --budget 1; mount -o bind,ro runs runs; '{binary}' diff; optimize --budget 3 && exit 1; umount runs; optimize --budget 3"
    );
    let output = with_mounts(&project, &script);
    assert!(output.contains("+11") && output.contains("make the folder writable"), "{output}");
    assert_ended_well(&project, &output);
}

#[test]
fn a_torn_last_line_of_any_journal_is_dropped() {
    let project = rising_project();
    project.optimize("--budget 1");
    project.shell("for file in $(find runs -name '*.jsonl'); do printf '{\"task\": \"nu' >> $file; done");
    project.run("inspect").exits(0);
    assert_ended_well(&project, &project.optimize("--resume --budget 3").stderr);
    assert!(project.jsonl("runs/r/events.jsonl").len() > 10);
}

#[test]
fn a_damaged_record_or_git_object_is_named_and_the_run_resumes_once_it_is_restored() {
    let project = rising_project();
    project.optimize("--budget 1");
    let object = |name: &str| {
        let id = project.shell(&format!("git --git-dir runs/r/store.git rev-parse {name}"));
        format!("store.git/objects/{}/{}", &id[..2], id[2..].trim())
    };
    let pack = project.shell("cd runs/r; ls store.git/objects/pack/*.pack");
    for (file, words) in [
        (object("c0001:filler11").as_str(), "git fsck"),
        (&object("c0001^{tree}"), "git fsck"),
        (pack.trim(), "git fsck"),
        ("candidates/c0001/manifest.json", "manifest.json is damaged"),
        ("candidates/c0001/evaluation/trials.jsonl", "trials.jsonl:1 is damaged"),
    ] {
        let zero = "dd if=/dev/zero of=$f bs=1 seek=14 count=24 conv=notrunc";
        project.shell(&format!("f=runs/r/{file}; chmod u+w $f; cp $f $OUT/whole; {zero}"));
        project.run("optimize --resume --budget 3").exits(1).says(words);
        project.shell(&format!("cp $OUT/whole runs/r/{file}"));
    }
    assert_ended_well(&project, &project.optimize("--resume --budget 3").stderr);
}

#[test]
fn a_damaged_leaderboard_is_replaced_with_a_warning_that_stays_with_the_run() {
    let project = rising_project();
    let warning = "leaderboard.json is damaged";
    assert!(!project.optimize("--budget 1").stderr.contains(warning));
    project.write("runs/r/indexes/leaderboard.json", "{");
    project.optimize("--resume --budget 2").says(warning);
    assert_ended_well(&project, &project.optimize("--resume --budget 3").stderr);
    assert!(project.board()["warnings"].to_string().contains(warning));
}

#[test]
fn a_damaged_run_is_not_passed_over_in_silence() {
    let project = rising_project();
    project.optimize("--budget 1");
    project.run("optimize --budget 0 --run-name later").exits(0);
    project.write("runs/later/run_config.json", "{").write("runs/notes/a", "");
    for command in ["ledger", "inspect", "diff", "report", "optimize --resume", "apply"] {
        let ran = project.run(command).exits(0).says("r is taken for the newest run, but later may be newer");
        assert!(!ran.stderr.contains("notes"), "{command}");
    }
    assert!(!project.run("ledger r").exits(0).stderr.contains("later"));
    project.write("baseline/extra", "5").run("ablate extra --run-name a").exits(0);
    project.run("ablate --resume").exits(0).says("a is taken for the newest run, but later may be newer");
}

#[test]
fn candidates_that_cannot_be_listed_are_not_taken_for_none() {
    let project = rising_project();
    project.optimize("--budget 1");
    project.shell("rm -r runs/r/candidates; touch runs/r/candidates");
    project.run("ledger").exits(1).says("cannot read").says("runs/r/candidates");
}

#[test]
fn a_stored_proposal_without_a_parent_is_named_as_damaged() {
    let project = Project::number();
    project.proposer("echo 11 > n").optimize("--budget 1");
    std::fs::remove_file(project.dir.join("runs/r/candidates/c0001/manifest.json")).unwrap();
    project.write("runs/r/candidates/c0001/proposal/result.json", "{}");
    project.run("optimize --resume --run-name r").exits(1).says("result.json is damaged");
}
