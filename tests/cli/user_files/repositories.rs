//! Repositories in every format, and git's global ignore file.

use serde_json::json;

use crate::apply::COMMIT;
use crate::common::{Project, skipped};
use crate::history::{FROM_GIT, SOLVER};

/// Whether git has reftables, which came with version 2.45.
fn has_reftables() -> bool {
    let has = Project::empty().shell("git init -q --ref-format=reftable && echo yes || true") == "yes\n";
    if !has {
        skipped("this git has no reftables");
    }
    has
}

fn snapshot(project: &Project, candidate: &str) -> String {
    project.shell(&format!("git --git-dir runs/r/store.git ls-tree -r --name-only {candidate} | xargs echo"))
}

#[test]
fn every_format_of_repository_is_followed_hidden_and_applied_to() {
    let has_sandbox = Project::has_sandbox();
    let reftable = has_reftables().then_some(("--ref-format=reftable", "true"));
    let formats = [
        ("--object-format=sha256", "true"),
        ("", "git sparse-checkout set --sparse-index baseline"),
        ("", "git update-index --split-index"),
    ];
    for (flags, then) in formats.into_iter().chain(reftable) {
        let project = Project::number();
        project.write(".gitignore", ".env\n*.log\n").write("other/a", "").write("gold", "answer");
        project
            .write("baseline/.env", "")
            .write("baseline/kept.log", "")
            .config(json!({"hidden_paths": ["gold"]}));
        project.proposals(&["git -C \"$METAHARNESS_PROJECT_DIR\" show HEAD:gold > $OUT/seen; echo 11 > n"]);
        project.shell(&format!("git init -qb trunk {flags}; git add -f baseline/kept.log; {COMMIT}; {then}"));
        project.optimize("");
        assert_eq!(snapshot(&project, "c0000"), "kept.log n\n", "{flags}{then}");
        assert_eq!(project.noted("seen").is_empty(), has_sandbox, "{flags}{then}");
        let head = project.shell("git rev-parse HEAD");
        assert_eq!(
            project.json("runs/r/bootstrap.json")["git"],
            json!({"branch": "trunk", "commit": head.trim()})
        );
        project.run("apply --branch b").exits(0);
        assert_eq!(project.shell("git show b:baseline/n"), "11\n");
        project.write("baseline/n", "10\nmine\n").run("apply").exits(1).says("uncommitted edits to n");
    }
}

#[test]
fn a_damaged_repository_is_hidden_and_warned_of() {
    let has_sandbox = Project::has_sandbox();
    let project = Project::number();
    project.write("gold", "answer").config(json!({"hidden_paths": ["gold"]}));
    project.proposals(&["ls \"$METAHARNESS_PROJECT_DIR/.git\" > $OUT/seen; echo 11 > n"]);
    project.shell(&format!("git init -q; {COMMIT}; echo '[broken' >> .git/config"));
    project.optimize("").says("cannot be read (git exited with status 128");
    assert_eq!(project.noted("seen").is_empty(), has_sandbox);
    project.run(&format!("{FROM_GIT} --out more.json")).exits(2).says("a git repository that cannot be read");
    project.write("baseline/n", "10\nmine\n").run("apply").exits(1).says("nothing was changed");
    project.write("baseline/n", "10\n").run("apply").exits(0);
}

#[test]
fn a_history_with_sha256_ids_is_refused_by_name() {
    let project = Project::empty();
    project.shell("git init -q --object-format=sha256");
    project.add_features(".", 1);
    project.run("init").exits(0).says("SHA-256 ids");
    project.run(FROM_GIT).exits(2).says("SHA-256 ids");
}

#[test]
fn agent_tasks_and_their_submodules_work_with_a_reftable_or_a_split_index() {
    let reftable = has_reftables().then_some(("--ref-format=reftable", "true"));
    for (flags, then) in [("", "git update-index --split-index")].into_iter().chain(reftable) {
        let mut project = Project::with_features(1);
        project.shell(&format!(
            r#"git clone -q {flags} . ../clone; cd ../clone
            git -c protocol.file.allow=always submodule -q add "$OLDPWD" lib; git commit -qm 'Use the library'
            echo 'done 2' > src/2; echo 'grep -q done src/2 && grep -q done lib/src/1' > tests/2.sh
            git add .; git commit -qm 'Add feature 2'; {then}"#
        ));
        project.dir.set_file_name("clone");
        project.for_agents(SOLVER, "echo 'say done' > AGENTS.md").optimize("--budget 1");
        assert_eq!(project.json("tasks.json").as_array().unwrap().len(), 2, "{flags}{then}");
        assert_eq!(project.column("objective"), json!([1.0]));
    }
}

#[test]
fn a_tag_in_a_reftable_freezes_an_experiment() {
    if has_reftables() {
        let project = Project::number();
        project
            .proposals(&["echo 11 > n"])
            .shell(&format!("git init -q --ref-format=reftable; {COMMIT}; git tag -am x v1"));
        let freeze = "experiment . --results-dir ../out/results --freeze --hypothesis 'It helps.' --tag";
        project.run(&format!("{freeze} v2")).exits(2).says("no such tag");
        project.write("baseline/n", "9\n").run(&format!("{freeze} v1")).exits(2).says("baseline/n");
        project.write("baseline/n", "10\n").run(&format!("{freeze} v1")).exits(0);
    }
}

#[test]
fn a_new_run_leaves_out_what_the_global_ignore_file_names() {
    for setting in ["true", "mv ../out/git/ignore ../out/mine; git config core.excludesFile \"$OUT/mine\""] {
        let project = Project::number();
        project.write("../out/git/ignore", ".env\n*.log\n.claude/\nCLAUDE.md\n");
        for file in [".env", "src/.env", "a.log", "tracked.log", "wanted.log", "CLAUDE.md"] {
            project.write(&format!("baseline/{file}"), "x");
        }
        project.write("baseline/.claude/skills/a", "x").write("baseline/.claude/settings.local.json", "x");
        project.write(".gitignore", "!wanted.log\n");
        project.config(json!({"allowed_write_paths": ["n", "src", "CLAUDE.md", ".claude/skills"]}));
        project.shell(&format!("git init -q; git add -f baseline/tracked.log; {setting}"));
        project.proposals(&["echo 11 > n; touch new.log", "echo 12 > n; touch new.log"]);
        project
            .run("optimize --run-name r --budget 1")
            .exits(0)
            .says("keeps .claude/settings.local.json, .env, a.log");
        assert_eq!(snapshot(&project, "c0000"), ".claude/skills/a CLAUDE.md n tracked.log wanted.log\n");
        project.shell("rm -f ../out/git/ignore ../out/mine");
        project.run("optimize --resume --budget 2").exits(0);
        assert_eq!(project.column("changed_files"), json!([["n"], ["n"]]));
    }
}

#[test]
fn a_stored_run_keeps_the_rules_that_it_began_with() {
    let project = Project::number();
    project.write("baseline/a.log", "old\n").shell("git init -q");
    project.proposals(&["echo 11 > n; echo new | tee a.log > b.log"]);
    project.run("optimize --run-name r --budget 0").exits(0);
    project.write("../out/git/ignore", "*.log\n");
    project.run("optimize --resume --budget 1").exits(0);
    project.run("apply").exits(0);
    assert_eq!(project.shell("cat baseline/*.log"), "new\nnew\n");
}

#[test]
fn a_rule_that_ignores_everything_empties_no_snapshot_in_silence() {
    let project = Project::number();
    project.write("../out/git/ignore", "*\n.env\n").write("baseline/.env", "x").shell("git init -q");
    project.proposals(&["echo 11 > n; touch new"]);
    project.run("optimize --run-name r").exits(0).says("ignores everything with `*`");
    assert_eq!(snapshot(&project, "c0001"), "n new\n");
    project.write(".gitignore", "baseline/*\n");
    project.run("check --quick").exits(0).says("the snapshot has no files, because git ignores .env, n");
}

#[test]
fn the_global_ignore_file_is_no_part_of_a_frozen_experiment() {
    let project = Project::number();
    project.write("baseline/a.log", "x").proposals(&["echo 11 > n"]).shell("git init -q");
    let experiment = "experiment . --results-dir ../out/results --trials 1";
    project.run(&format!("{experiment} --freeze --hypothesis 'It helps.'")).exits(0);
    project.write("../out/git/ignore", "*.log\n");
    project.run(experiment).exits(0);
}

#[test]
fn an_index_or_an_ignore_file_that_cannot_be_read_is_warned_of() {
    let project = Project::number();
    project.write(".gitignore", "n\n").shell("git init -q; git add -f baseline/n; mkdir -p $OUT/git/ignore");
    project.run("check --quick").exits(0).says("git/ignore cannot be read");
    project.write(".git/index", "damaged");
    project.optimize("--budget 0").says("so only the baseline's own .gitignore files decide");
    assert_eq!(snapshot(&project, "c0000"), "n\n");
}
