//! `apply`, and the export of patches.

use serde_json::json;

use crate::common::{Project, Ran};

pub const COMMIT: &str = "git add -A && git commit -qm step";
const NOTES: &str = "a\nb\nc\nd\ne\nf\ng\n";
const EDIT: &str = "perl -pi -e 's/^a/A/' notes.md";

/// A folder that is its own baseline, and whose score is the number in `n`.
fn folder() -> Project {
    let project = Project::number();
    project.shell("mv baseline/n . && rmdir baseline");
    project.write("notes.md", NOTES).config(json!({"baseline_dir": "."}));
    project
}

fn repository() -> Project {
    let project = folder();
    project.shell(&format!("git init -qb main && {COMMIT}"));
    project
}

/// Runs one round, whose winner raises `n` and does `edit`.
fn win(project: &Project, edit: &str) {
    project.proposals(&[&format!("echo 11 > n; {edit}")]).optimize("");
    assert_eq!(project.column("outcome"), json!(["keep"]));
}

/// Every file, link, mode, branch and staged change, but the runs.
fn state(project: &Project) -> String {
    project.shell(
        "find . \\( -name .git -o -name runs \\) -prune -o -type d -print -o -exec ls -ln {} + | sort
         find . \\( -name .git -o -name runs \\) -prune -o -type f -exec cksum {} + | sort
         git for-each-ref 2>&1 || true; git ls-files -s 2>&1 || true",
    )
}

#[track_caller]
fn refuses(project: &Project, arguments: &str, code: i32, why: &str) {
    let before = state(project);
    project.run(arguments).exits(code).says(why);
    assert_eq!(state(project), before);
}

#[test]
fn every_kind_of_change_reaches_the_working_tree_and_the_branch() {
    let project = repository();
    project.write("old/gone", "x").write("was-file", "x").write("was-folder/in/f", "x").write("run.sh", "x");
    project.shell(&format!("chmod 600 notes.md; {COMMIT}"));
    win(
        &project,
        &format!(
            "{EDIT}; rm -r old was-file was-folder; mkdir was-file 'new dir'; echo y > was-file/f; echo y > was-folder
             chmod +x run.sh; ln -s notes.md CLAUDE.md; printf '\\0\\377' > 'new dir/é *.bin'; : > empty"
        ),
    );
    project.shell(COMMIT);
    project.run("apply --branch b").exits(0);
    project.run("apply").exits(0).says("deleted  old/gone");
    project.run("checkout r best --to ../out/winner").exits(0);
    project.shell("diff -r -x .git -x runs -x '*.json' . \"$OUT/winner\"; test -x run.sh; test -L CLAUDE.md");
    assert!(project.shell("ls -l notes.md").starts_with("-rw-------"));
    project.shell("git add -A; git diff --cached --exit-code b");
    refuses(&project, "apply", 0, "already has the changes");
}

#[test]
fn a_branch_holds_the_verdict_and_leaves_the_users_work_alone() {
    let project = repository();
    win(&project, &format!("{EDIT}; echo '{{\"summary\": \"Shout the first line\"}}'"));
    project.write("staged", "x").shell("git add staged");
    let before = project.shell("git status --porcelain --branch; git ls-files -s; cat n notes.md");
    let applied = project.run("apply --branch better --json").exits(0);
    assert!(!applied.stderr.contains("not been shown"), "{applied:?}");
    assert_eq!(project.shell("git status --porcelain --branch; git ls-files -s; cat n notes.md"), before);
    assert_eq!(applied.json()["commit"], project.shell("git rev-parse better").trim());
    assert_eq!(project.shell("git rev-parse better^"), project.shell("git rev-parse main"));
    assert_eq!(project.shell("git diff --name-only main better"), "n\nnotes.md\n");
    let message = project.shell("git log -1 --format=%B better");
    for part in ["Verdict: improved", "10 → 11", "c0001: Shout the first line", "Metaharness-Run: r"] {
        assert!(message.contains(part), "{message}");
    }
    refuses(&project, "apply --branch better", 2, "this branch exists");
    refuses(&project, "apply --branch 'a b'", 2, "not a valid branch name");
    refuses(&project, "apply --branch better/still", 1, "nothing was changed");
}

#[test]
fn later_commits_are_merged_three_ways() {
    let project = repository();
    win(&project, EDIT);
    project.write("notes.md", NOTES.replace('g', "G")).shell(COMMIT);
    let merged = "A\nb\nc\nd\ne\nf\nG\n";
    project.run("apply --branch b").exits(0);
    assert_eq!(project.shell("git show b:notes.md"), merged);
    assert!(project.shell("git log -1 b").contains("the merge was not scored"));
    project.run("apply").exits(0).says("notes.md (merged");
    assert_eq!(project.read("notes.md"), merged);
    refuses(&project, "apply", 0, "already has the changes");
}

#[test]
fn a_conflict_changes_nothing() {
    for later in [
        "echo mine > notes.md",
        "rm notes.md",
        "mkdir docs; echo mine > docs/new.md",
        "echo mine > docs",
        "ln -s \"$OUT\" docs",
        "mkdir -p docs/new.md; echo mine > docs/new.md/f",
    ] {
        let project = repository();
        win(&project, &format!("{EDIT}; mkdir docs; echo new > docs/new.md"));
        project.shell(&format!("{later}; {COMMIT}"));
        refuses(&project, "apply", 1, "conflicts with");
        refuses(&project, "apply --branch b", 1, "conflicts with");
        assert_eq!(project.shell("ls \"$OUT\""), "");
    }
}

#[test]
fn uncommitted_edits_to_the_same_files_change_nothing() {
    let project = repository();
    win(&project, &format!("{EDIT}; echo new > new.md"));
    for (edit, file) in [
        ("echo h >> notes.md", "notes.md"),
        ("echo h >> notes.md; git add notes.md", "notes.md"),
        ("rm notes.md", "notes.md"),
        ("echo mine > new.md", "new.md"),
    ] {
        project.shell(edit);
        refuses(&project, "apply", 1, &format!("uncommitted edits to {file}"));
        refuses(&project, "apply --branch b", 1, &format!("uncommitted edits to {file}"));
        project.shell("git reset -q --hard; rm -f new.md");
    }
}

#[test]
fn files_that_were_uncommitted_in_the_baseline_are_delivered_as_scored() {
    let project = repository();
    project.write("AGENTS.md", "mine\n").write("other.md", "x\n").write("notes.md", format!("{NOTES}h\n"));
    win(&project, &format!("{EDIT}; echo better >> AGENTS.md"));
    project
        .run("apply --branch b")
        .exits(0)
        .says("includes your uncommitted version of AGENTS.md, notes.md")
        .says("lacks your uncommitted other.md,");
    let scored = "mine\nbetter\nA\nb\nc\nd\ne\nf\ng\nh\n";
    assert_eq!(project.shell("git show b:AGENTS.md b:notes.md"), scored);
    project.run("apply").exits(0).says("notes.md had uncommitted edits when the run began");
    assert_eq!(project.shell("cat AGENTS.md notes.md"), scored);
}

#[test]
fn an_uncommitted_file_is_found_in_the_middle_of_a_very_long_list() {
    let project = repository();
    project.write("mine.md", "mine\n");
    win(&project, "echo better >> mine.md");
    // Each of these folders lists as more than a MiB.
    for letter in ["a", "z"] {
        let folder = letter.repeat(250);
        for number in 0..1500 {
            project.write(&format!("{folder}/{folder}/{number:0250}"), "");
        }
    }
    project.run("apply --branch b").exits(0).says("includes your uncommitted version of mine.md");
}

#[test]
fn a_baseline_outside_git_is_changed_in_place() {
    let project = Project::number();
    project.write("baseline/notes.md", NOTES);
    win(&project, EDIT);
    refuses(&project, "apply --branch b", 2, "in no git repository");
    project.write("baseline/notes.md", "mine\n");
    refuses(&project, "apply", 1, "conflicts with");
    project.write("baseline/notes.md", format!("{NOTES}h\n"));
    project.run("apply").exits(0);
    assert_eq!(project.shell("cat baseline/n baseline/notes.md"), "11\nA\nb\nc\nd\ne\nf\ng\nh\n");
}

#[test]
fn a_copy_of_the_project_gets_its_own_changes() {
    let project = folder();
    win(&project, "");
    project.shell("cp -R . \"$OUT/copy\"; mkdir \"$OUT/runs\"; cp -R runs/r \"$OUT/runs/r\"");
    project.run("apply ../out/copy").exits(0);
    assert_eq!(project.shell("cat n \"$OUT/copy/n\""), "10\n11\n");
    // An archived run still means the folder that it began in.
    project.run("apply ../out/runs/r").exits(0);
    assert_eq!(project.read("n"), "11\n");
    refuses(&project, "apply --to missing", 2, "no such folder");
}

#[test]
fn the_commit_follows_the_users_global_identity_and_line_ends() {
    let project = repository();
    project.write("notes.md", NOTES.replace('\n', "\r\n"));
    win(&project, &format!("{EDIT}; printf 'new\\r\\n' > new.md"));
    let apply = |branch: &str, settings: &str| {
        std::fs::write(project.out.join("gitconfig"), settings).unwrap();
        let mut command = project.command(&format!("apply --branch {branch}"));
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            command.env_remove(name);
        }
        Ran::of(command.env("GIT_CONFIG_GLOBAL", project.out.join("gitconfig"))).exits(0)
    };
    apply("b", "[user]\nname = Global Name\nemail = global@localhost\n[core]\nautocrlf = true\n");
    assert_eq!(project.shell("git log -1 --format='%an %ce' b"), "Global Name global@localhost\n");
    assert_eq!(project.shell("git show b:notes.md b:new.md"), "A\nb\nc\nd\ne\nf\ng\nnew\n");
    apply("c", "[user]\nuseConfigOnly = true\n").says("set user.name");
    assert_eq!(project.shell("git show c:new.md"), "new\r\n");
}

#[test]
fn a_checkout_that_converted_line_ends_is_no_conflict() {
    let project = repository();
    win(&project, EDIT);
    project.write(".gitattributes", "*.md text eol=crlf\n");
    project.shell(&format!("{COMMIT}; rm notes.md; git checkout -q notes.md"));
    project.run("apply --branch b").exits(0);
    assert_eq!(project.shell("git show b:notes.md"), NOTES.replace('a', "A"));
    project.run("apply").exits(0);
    assert_eq!(project.read("notes.md"), NOTES.replace('a', "A").replace('\n', "\r\n"));
}

#[test]
fn a_secret_that_the_snapshot_lacks_stays_in_the_users_file() {
    let project = repository();
    project.write("notes.md", format!("{NOTES}made-up-key-123\n"));
    project.proposals(&[&format!("echo 11 > n; {EDIT}")]).shell(COMMIT);
    for arguments in ["optimize", "apply"] {
        Ran::of(project.command(arguments).env("SOME_API_KEY", "made-up-key-123")).exits(0);
    }
    assert_eq!(project.read("notes.md"), "A\nb\nc\nd\ne\nf\ng\nmade-up-key-123\n");
}

#[test]
fn a_candidate_that_was_not_shown_to_be_better_gets_a_warning() {
    let project = repository();
    project.write("test.json", r#"[{"id": "flat", "type": "metric", "command": "echo 1"}]"#);
    project.config(json!({"test_tasks_file": "test.json"})).proposals(&["echo 5 > n", "echo 11 > n"]);
    project.optimize("--budget 1");
    refuses(&project, "apply", 0, "no candidate of r beat the baseline");
    project.optimize("--resume --budget 2").says("metaharness apply runs/r");
    project
        .run("apply c0001 --branch b")
        .exits(0)
        .says("warning: c0001 has not been shown")
        .says("`discard`");
    assert!(project.shell("git log -1 b").contains("Verdict: none"));
    project.run("apply").exits(0).says("warning: c0002 has not been shown");
}

#[test]
fn each_exported_patch_turns_its_named_base_into_its_candidate() {
    let project = folder();
    project.config(json!({"allowed_write_paths": ["n", "*.bin"]}));
    project.proposals(&[
        "echo 11 > n",
        "echo 3 > n; printf '\\0' > a.bin",
        "echo x > notes.md",
        "true",
        "exit 1",
    ]);
    project.optimize("");
    for (against, base) in [("baseline", "c0000"), ("parent", "c0001")] {
        let rows = project
            .run(&format!("diff --all --against {against} --to ../out/{against} --json"))
            .exits(0)
            .json();
        assert_eq!(rows.as_array().unwrap().len(), 5);
        for (id, outcome) in [("c0002", "discard"), ("c0003", "scope-violation")] {
            let patch = project.read(format!("../out/{against}/{id}.patch"));
            assert!(patch.contains(&format!("# Base: {base} (tree ")) && patch.contains(outcome), "{patch}");
            project.run(&format!("checkout r {base} --to ../out/old")).exits(0);
            project.run(&format!("checkout r {id} --to ../out/new")).exits(0);
            project.shell(&format!(
                "cd \"$OUT/old\"; git apply ../{against}/{id}.patch; cd ..; diff -r old new; rm -r old new"
            ));
        }
        assert_eq!(rows[3]["empty"], against == "parent");
    }
    project.run("diff --all --to ../out/parent").exits(2).says("not an empty folder");
}
