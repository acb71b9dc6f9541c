//! `init`, and the way from it to `apply` in each kind of checkout.

use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};

use crate::apply::COMMIT;
use crate::common::{Project, Ran};

#[test]
fn init_finds_what_an_agent_reads_and_says_what_to_run() {
    let project = Project::empty();
    project.write("AGENTS.md", "Run scripts/lint.sh and scripts/test.sh.").write(".gitignore", "build/\n");
    for file in [
        "api/AGENTS.md",
        "build/AGENTS.md",
        "vendor/x/AGENTS.md",
        ".claude/skills/x/SKILL.md",
        "scripts/lint.sh",
        "scripts/test.sh",
        "scripts/deploy.sh",
        "tests/test_a.py",
        "runs/tensorboard/events",
    ] {
        project.write(file, "x");
    }
    project.shell(&format!("git init -q; {COMMIT}; cd \"$OUT\"; touch gemini codex; chmod +x gemini codex"));
    let from_git = "metaharness tasks from-git";
    Ran::of(project.command("init").env("PATH", &project.out))
        .exits(0)
        .says(from_git)
        .says("pytest -q")
        .says("codex, gemini");
    let config = project.json("metaharness.json");
    assert_eq!(config["allowed_write_paths"], json!(["AGENTS.md", "api/AGENTS.md", "scripts/lint.sh"]));
    assert_eq!(
        (&config["default_backend"], &config["runs_dir"]),
        (&json!("codex"), &json!("metaharness-runs"))
    );
    assert_eq!(project.shell("git status --porcelain"), "?? metaharness.json\n?? metaharness.schema.json\n");
    project.run("check").exits(2).says(from_git);
    project.run("optimize").exits(2).says(from_git);
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::empty();
    project.run("check").exits(2).says("metaharness init");
    project.write("metaharness.schema.json", "mine").write("README.md", "mine").write("file", "mine");
    project.run("init --example router .").exits(2).says("README.md: exists");
    project.run("init --example router file/below").exits(2).says("file: exists");
    project.run("init --example ruoter").exits(2).says("did you mean `router`");
    project.run("init file").exits(2).says("cannot be used as a folder");
    assert_eq!(project.shell("ls -A | wc -l").trim(), "3");
    project.run("init").exits(0).says("no git repository");
    project.write("metaharness.json", "mine").run("init").exits(2).says("overwrites nothing");
    assert_eq!(project.shell("cat README.md file metaharness*"), "mine".repeat(4));
}

#[test]
fn the_schemas_know_the_keys_that_the_examples_use() {
    let project = Project::empty();
    project.run("init").exits(0);
    let config = project.json("metaharness.json");
    let schema = project.json(config["$schema"].as_str().unwrap());
    assert_eq!(schema, project.run("init --schema config").exits(0).json());
    let tasks = project.run("init --schema tasks").exits(0).json();
    project.run("init --example router").exits(0);
    let knows = |schema: &Value, file: &Value| {
        assert_eq!(schema["additionalProperties"], false);
        file.as_object()
            .unwrap()
            .keys()
            .for_each(|key| assert!(schema["properties"][key].is_object(), "{key}"));
    };
    knows(&schema, &config);
    knows(&schema, &project.json("router/metaharness.json"));
    knows(&tasks["definitions"]["TaskSpec"], &project.json("router/tasks.json")[0]);
    assert_eq!(schema["definitions"]["WriteEntry"]["type"], json!(["string", "object"]));
}

#[test]
fn every_example_unpacks_whole() {
    let list = |folder: &Path| -> Vec<_> {
        let left_out = |path: &Path| {
            ["runs", "experiments", "__pycache__", "router/quickstart", ".venv", ".DS_Store"]
                .iter()
                .any(|name| path.ends_with(name))
                || path.to_string_lossy().ends_with("_cache")
        };
        let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        let files = walk.filter_entry(|entry| !left_out(entry.path())).map(Result::unwrap);
        let facts = |entry: walkdir::DirEntry| {
            let mode = std::os::unix::fs::MetadataExt::mode(&entry.path().metadata().unwrap());
            (
                entry.path().strip_prefix(folder).unwrap().to_owned(),
                mode & 0o100,
                std::fs::read(entry.path()).unwrap(),
            )
        };
        files.filter(|entry| entry.file_type().is_file()).map(facts).collect()
    };
    let project = Project::empty();
    let sources = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("baselines")).unwrap();
    for source in sources.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let name = source.file_name().unwrap().to_str().unwrap();
        project.run(&format!("init --example {name} {name}")).exits(0);
        assert!(list(&source) == list(&project.dir.join(name)), "{name}");
    }
    assert_eq!(project.shell("find . -type l -o -name quickstart -o -name __pycache__ -o -name runs"), "");
    project.run("optimize router --budget 1").exits(0).says("Verdict: improved");
}

/// A project in the folder `place`, after `script` has run beside a repository `origin` of two commits.
fn checkout(script: &str, place: &str) -> Project {
    let mut project = Project::empty();
    project.write("origin/AGENTS.md", "old\n").write("origin/sub dir/AGENTS.md", "old\n");
    project.shell(&format!("cd origin; git init -qb main; {COMMIT}; touch two; {COMMIT}; cd ..; {script}"));
    project.dir = project.dir.join(place);
    project
}

/// Runs `init`, whose output it returns, and a round that rewrites `file`. Git must not notice the run.
fn init_and_optimize(project: &Project, file: &str) -> Ran {
    let init = project.run("init").exits(0);
    project.tasks(json!([{"id": "t", "type": "file_phrase", "path": file, "required_phrases": ["new"]}]));
    project.proposals(&[&format!("test ! -e metaharness.schema.json && echo new > '{file}'")]);
    if file != "AGENTS.md" {
        project.config(json!({"allowed_write_paths": [file]}));
    }
    let before = project.shell("git status --porcelain -uall");
    project.optimize("").says("Verdict: improved");
    assert_eq!(project.shell("git status --porcelain -uall"), before);
    init
}

const SUBMODULE: &str = "git init -qb main outer; cd outer; git -c protocol.file.allow=always submodule -q add ../origin lib; git commit -qm add";

#[test]
fn subfolders_worktrees_submodules_and_shallow_clones_work() {
    for (script, place, notice) in [
        ("", "origin", "Wrote"),
        ("", "origin/sub dir", "Wrote"),
        ("git -C origin checkout -q --detach", "origin", "Wrote"),
        ("git -C origin worktree add -qb linked '../linked tree'", "linked tree", "Wrote"),
        ("git clone -q --depth 1 \"file://$PWD/origin\" shallow", "shallow", "git fetch --unshallow"),
        (SUBMODULE, "outer/lib", "Wrote"),
    ] {
        let project = checkout(script, place);
        init_and_optimize(&project, "AGENTS.md").says(notice);
        project.run("apply --branch b").exits(0).says("modified AGENTS.md");
        assert_eq!(project.shell("git show b:./AGENTS.md; cat AGENTS.md"), "new\nold\n", "{place}");
        assert_eq!(project.shell("git diff --name-only HEAD b").lines().count(), 1, "{place}");
        project.write("AGENTS.md", "mine\n").run("apply").exits(1).says("uncommitted edits");
        project.write("AGENTS.md", "old\n").run("apply").exits(0);
        project.shell("git diff --exit-code b");
    }
}

#[test]
fn a_branch_keeps_a_submodule_but_cannot_change_its_files() {
    let project = checkout(SUBMODULE, "outer");
    init_and_optimize(&project, "AGENTS.md").says("instructions  none");
    project.run("apply --branch b").exits(0);
    assert_eq!(project.shell("git diff --name-status HEAD b"), "A\tAGENTS.md\n");

    let project = checkout(SUBMODULE, "outer");
    init_and_optimize(&project, "lib/AGENTS.md");
    project.run("apply --branch b").exits(2).says("lib/AGENTS.md is in a submodule");
    project.write("lib/AGENTS.md", "mine\n").run("apply").exits(1).says("uncommitted edits");
    project.write("lib/AGENTS.md", "old\n").run("apply").exits(0);
    assert_eq!(project.read("lib/AGENTS.md"), "new\n");
}

#[test]
fn a_repository_without_commits_works_but_for_a_branch() {
    let project = checkout("git init -q fresh; echo old > fresh/AGENTS.md", "fresh");
    init_and_optimize(&project, "AGENTS.md").says("no commits yet");
    project.run("apply --branch b").exits(2).says("no commits yet");
    project.run("apply").exits(0);
    assert_eq!(project.read("AGENTS.md"), "new\n");
}

#[test]
fn an_example_that_costs_money_is_not_followed_by_a_command_that_spends_it() {
    let project = Project::empty();
    project.run("init --example router a").exits(0).says("metaharness optimize");
    for name in ["coordination", "harnesses"] {
        let ran = project.run(&format!("init --example {name}")).exits(0);
        assert!(ran.stdout.ends_with("cat README.md\n"), "{}", ran.stdout);
    }
}

#[test]
fn the_config_of_init_holds_half_out_once_that_is_enough_for_a_verdict() {
    let project = Project::with_features(12);
    project.run("init").exits(0);
    project.proposer("true");
    for (flags, advice, cases) in [
        ("--limit 11", "too few to hold half out", "cases: 11 search\n"),
        ("--force", "will hold out half", "cases: 6 search, 6 test\n"),
    ] {
        project.run(&format!("{} {flags}", crate::history::FROM_GIT)).exits(0).says(advice);
        project.run("check --quick").exits(0).says(cases);
    }
    project.run(&format!("{} --force --hold-out 0.25", crate::history::FROM_GIT)).exits(0);
    project.config(json!({"test_tasks_file": "test_tasks.json"}));
    project.run("check --quick").exits(0).says("cases: 9 search, 3 test\n");
}

const SHARED_SKILL: &str = ".agents/skills/metaharness/SKILL.md";
const CLAUDE_SKILL: &str = ".claude/skills/metaharness/SKILL.md";

/// Runs `init` where these agents are installed. The home folder is `$OUT`.
fn init_with(project: &Project, agents: &str, arguments: &str) -> Ran {
    project.shell(&format!(
        "cd \"$OUT\"; rm -rf bin; mkdir bin; for name in {agents}; do touch bin/$name; chmod +x bin/$name; done"
    ));
    let mut command = project.command(&format!("init {arguments}"));
    Ran::of(command.env("PATH", project.out.join("bin")).env("HOME", &project.out))
}

#[test]
fn only_skills_that_the_chosen_agent_loads_are_in_the_write_scope() {
    let link = "mkdir -p .agents/skills; ln -s ../../.claude/skills/style .agents/skills/style";
    for (agents, script, is_editable) in
        [("claude codex", "true", false), ("claude", "true", true), ("", "true", true), ("codex", link, true)]
    {
        let project = Project::empty();
        project.write("AGENTS.md", "Be brief.").write(".claude/skills/style/SKILL.md", "x").shell(script);
        let ran = init_with(&project, agents, "").exits(0);
        let config = project.json("metaharness.json");
        let scope = config["allowed_write_paths"].as_array().unwrap();
        assert_eq!(scope.contains(&json!(".claude/skills")), is_editable, "{agents}");
        assert_eq!(ran.stdout.contains("are not prose: .claude/skills"), !is_editable, "{agents}");
    }
}

#[test]
fn every_suggested_command_that_spends_money_has_a_cap() {
    for (agent, needs_prices) in [("claude", false), ("codex", true)] {
        let ran = init_with(&Project::empty(), agent, "").exits(0);
        let is_paid = |line: &&str| {
            (line.contains("metaharness check") || line.contains("metaharness optimize"))
                && !line.contains("--quick")
        };
        let paid: Vec<&str> = ran.stdout.lines().filter(is_paid).collect();
        let cap = if needs_prices { "--max-trials" } else { "--max-usd" };
        assert!(paid.len() == 2 && paid.iter().all(|line| line.contains(cap)), "{}", ran.stdout);
        assert_eq!(ran.stdout.contains("usd_per_million"), needs_prices, "{agent}");
    }
}

#[test]
fn the_skill_goes_only_where_the_installed_agents_read() {
    for (agents, files) in [
        ("claude", &[CLAUDE_SKILL][..]),
        ("codex gemini pi", &[SHARED_SKILL]),
        ("pi claude", &[SHARED_SKILL, CLAUDE_SKILL]),
        ("", &[SHARED_SKILL, CLAUDE_SKILL]),
    ] {
        let project = Project::empty();
        let ran = init_with(&project, agents, "--skill --json 'new folder'").exits(0);
        assert_eq!(ran.json()["written"], json!(files), "{agents}");
        assert_eq!(ran.stderr.contains("no agent CLI is on the PATH"), agents.is_empty());
        let found = project.shell("cd 'new folder'; find . -type f | cut -c3- | sort");
        assert_eq!(Vec::from_iter(found.lines()), files, "{agents}");
    }
}

#[test]
fn the_skill_overwrites_nothing_and_may_be_written_again() {
    let project = Project::empty();
    project.write("metaharness.json", "mine");
    init_with(&project, "pi codex", "--skill")
        .exits(0)
        .says(&format!("Wrote {SHARED_SKILL}, for codex, pi."));
    let again = init_with(&project, "pi codex", "--skill").exits(0).says("Up to date");
    assert_eq!(again.stderr, "");

    project.write(SHARED_SKILL, "mine");
    let ran =
        init_with(&project, "pi claude", "--skill --json").exits(0).says("remove it and run this again");
    let skills = json!([
        {"path": SHARED_SKILL, "agents": ["pi"], "status": "differs"},
        {"path": CLAUDE_SKILL, "agents": ["claude"], "status": "written"},
    ]);
    assert_eq!(ran.json()["skills"], skills);
    assert_eq!([SHARED_SKILL, "metaharness.json"].map(|file| project.read(file)), ["mine", "mine"]);

    project.write("blocked/.claude", "mine");
    init_with(&project, "claude", "--skill blocked").exits(2).says(".claude: exists");
    init_with(&project, "claude", "--skill metaharness.json").exits(2).says("cannot be used as a folder");
    init_with(&project, "claude", "--skill --example router").exits(2).says("cannot be used with");
}

#[test]
fn linked_skill_folders_share_one_copy() {
    let project = Project::empty();
    project.shell("mkdir .claude; ln -s ../.agents/skills .claude/skills");
    let ran = init_with(&project, "claude codex", "--skill --json").exits(0);
    assert_eq!(ran.json()["written"], json!([SHARED_SKILL]));
    assert_eq!(ran.json()["skills"][1]["status"], "current");
}

#[test]
fn a_copy_of_the_skill_in_the_home_folder_is_warned_of() {
    let project = Project::empty();
    init_with(&project, "claude", "--skill ../out").exits(0).says("is a personal skill");
    init_with(&project, "claude", "--skill").exits(0).says("is a personal skill");
    assert_eq!(init_with(&project, "codex", "--skill").exits(0).stderr, "");
}

#[test]
fn a_later_init_does_not_take_the_skill_for_part_of_the_harness() {
    let [plain, with_skill] = ["", "--skill"].map(|first| {
        let project = Project::empty();
        if !first.is_empty() {
            init_with(&project, "claude codex", first).exits(0);
        }
        let found = init_with(&project, "claude codex", "--json").exits(0).json()["found"].clone();
        (found, project.json("metaharness.json"))
    });
    assert_eq!(with_skill, plain);
}

/// The commands and flags in a Markdown text that the binary does not take.
fn unknown_usage(text: &str) -> Vec<String> {
    let project = Project::empty();
    let matches = |pattern: &str, text: &str| -> Vec<String> {
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
    };
    let mut commands = matches(r"(?m)^metaharness (.+)", &matches(r"```sh([^`]*)```", text).concat());
    commands.extend(matches(r"`metaharness ([^`]+)`", text));
    for flags in matches(r"`(--edit [^`]+)`", text) {
        commands.extend(["check", "optimize"].map(|command| format!("{command} {flags}")));
    }
    let mut unknown = Vec::new();
    let mut helps = String::new();
    for command in commands {
        // The parser reads all that comes before `--help`.
        let ran = project.run(&format!("{command} --help"));
        helps += &ran.stdout;
        unknown.extend((ran.code != Some(0)).then_some(command));
    }
    let flag = r"[ `](--[a-z][a-z-]*)";
    let known = matches(flag, &helps);
    unknown.extend(matches(r"`(--[a-z-]+)`", text).into_iter().filter(|flag| !known.contains(flag)));
    unknown
}

#[test]
fn the_skill_names_only_commands_and_flags_that_exist() {
    let project = Project::empty();
    init_with(&project, "claude", "--skill").exits(0);
    let text = project.read(CLAUDE_SKILL);
    assert_eq!(unknown_usage(&text), [""; 0]);
    // A mistake is found in a command, in a flag, in prose, in a list of flags and in a lone flag.
    for (right, wrong) in [
        ("tasks review", "tasks reviews"),
        ("--max-usd 20", "--max-dollars 20"),
        ("--branch NAME", "--new-branch NAME"),
        ("--results junit", "--results xunit"),
        ("`--max-trials`", "`--max-trial`"),
    ] {
        assert_ne!(unknown_usage(&text.replace(right, wrong)), [""; 0], "{wrong}");
    }
}

#[test]
fn a_skill_of_that_name_that_the_user_wrote_stays_in_the_harness() {
    let project = Project::number();
    project.write("baseline/.claude/skills/metaharness/SKILL.md", "7\n");
    project
        .tasks(json!([{"id": "n", "type": "metric", "command": "cat .claude/skills/metaharness/SKILL.md"}]));
    project.optimize("--budget 0");
    assert_eq!(project.board()["best_objective"], 7.0);
}

#[test]
fn no_proposer_or_solver_gets_the_skill_unless_the_config_names_it() {
    let project = Project::empty();
    project.shell("git init -qb main");
    init_with(&project, "claude codex", "--skill").exits(0);
    project.write(".agents/skills/other/SKILL.md", "x").add_features(".", 1);
    let list = |role: &str| format!("find . -name SKILL.md | cut -c3- | sort > \"$OUT/{role}\"");
    project.for_agents(&format!("{}; echo '{{\"skills\": [\"other\"]}}'", list("solver")), &list("proposer"));

    project.config(json!({"allowed_write_paths": ["AGENTS.md", ".agents/skills"]}));
    let ran = project.optimize("--budget 1 --repeats 1");
    assert!(!ran.stderr.contains("never loaded"), "{}", ran.stderr);
    for role in ["solver", "proposer"] {
        assert_eq!(project.noted(role), [".agents/skills/other/SKILL.md"], "{role}");
    }

    project.config(json!({"allowed_write_paths": ["AGENTS.md", SHARED_SKILL]}));
    project.run("optimize --budget 1 --repeats 1").exits(0).says("never loaded its skill `metaharness`");
    for role in ["solver", "proposer"] {
        assert_eq!(project.noted(role), [SHARED_SKILL, ".agents/skills/other/SKILL.md"], "{role}");
    }
}

#[test]
fn init_leaves_room_for_a_first_skill() {
    for (agent, ignored, editable) in [
        ("none", "", json!(["AGENTS.md", ".agents/skills"])),
        ("claude", "", json!(["AGENTS.md", "CLAUDE.md", ".claude/skills"])),
        ("claude", ".claude/", json!(["AGENTS.md", "CLAUDE.md"])),
    ] {
        let project = Project::empty();
        project.write("AGENTS.md", "Hello.").write(".gitignore", ignored);
        project.shell(&format!("git init -q; cd \"$OUT\"; touch {agent}; chmod +x {agent}"));
        Ran::of(project.command("init").env("PATH", &project.out)).exits(0);
        assert_eq!(project.json("metaharness.json")["allowed_write_paths"], editable);
        project.tasks(json!([{"id": "a", "type": "command", "command": "true"}]));
        let rows = project.run("check --quick --backend fake").exits(0);
        assert!(
            !rows.stdout.contains("skills") && !rows.stdout.contains("matches nothing"),
            "{}",
            rows.stdout
        );
    }
}
