//! Every command with its output in a pipe, open or closed.

use std::io::{BufRead, BufReader, PipeWriter};

use serde_json::json;

use crate::common::{Project, Ran, wait_until};

/// A use of each command, in an order that works, with its exit status.
const TOUR: [(&str, i32); 31] = [
    ("--version", 0),
    ("--help", 0),
    ("help optimize", 0),
    ("--no-such-flag", 2),
    ("completions bash", 0),
    ("init --example router ../router", 0),
    ("check", 0),
    ("ablate notes.md", 0),
    ("prune notes.md", 0),
    ("optimize --run-name r", 0),
    ("steer r Faster.", 0),
    ("try", 2),
    ("inspect r", 0),
    ("ledger r", 0),
    ("ledger r --json", 0),
    ("ledger missing", 2),
    ("summarize --tsv", 0),
    ("compare r", 0),
    ("experiment --backend command --budget 1", 0),
    ("report r", 0),
    ("stats table.csv", 0),
    ("diff r", 0),
    ("diff r --all --to ../patches", 0),
    ("checkout r best --to ../winner", 0),
    ("apply r", 0),
    ("verify --against HEAD --markdown", 0),
    ("tasks from-git --test-command 'sh tests/test_a.sh' --out ../mined.json", 0),
    ("refine missing.md --task any", 2),
    ("scaffold coding-tool ../scaffold", 0),
    ("onboard ../onboard", 0),
    ("smoke codex --probe-only", 0),
];

fn project() -> Project {
    let project = Project::number();
    project.write("baseline/notes.md", "x\ny\n").write("table.csv", "config,task,passed\na,t,1\nb,t,0\n");
    project.write("codex", "#!/bin/sh\necho codex-cli 1.0.0\n").proposals(&["echo 11 > n"]);
    let mut backends = project.json("metaharness.json")["backends"].clone();
    backends["codex"] = json!({"codex_binary": project.dir.join("codex")});
    project.config(json!({"backends": backends})).shell(
        "chmod +x codex; mkdir tests; echo true > tests/test_a.sh; echo 1 > a.py
         git init -q; git add .; git commit -qm Start
         echo 'grep -q 2 a.py' > tests/test_a.sh; echo 2 > a.py; git commit -qam 'Raise the number in a.py to two'",
    );
    project
}

fn closed_pipe() -> PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn the_tour_leaves_no_command_out() {
    let help = Project::empty().run("--help").stdout;
    let (list, _) = help.split_once("Options:").unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<&str> = names.filter(|name| !name.is_empty()).collect();
    assert!(names.contains(&"optimize"));
    for name in names {
        assert!(TOUR.iter().any(|(line, _)| line.split(' ').next() == Some(name)), "{name}");
    }
}

#[test]
fn a_pipe_gets_plain_lines() {
    let project = project();
    for (line, status) in TOUR {
        let mut command = project.command(line);
        let ran = Ran::of(command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").env("TERM", "xterm"));
        let text = format!("{}{}", ran.stdout, ran.stderr);
        assert_eq!(ran.code, Some(status), "{line}: {text}");
        let is_noise = |c: char| (c.is_control() && !"\n\t".contains(c)) || ('⠀'..='⣿').contains(&c);
        assert!(text.ends_with('\n') && !text.contains(is_noise), "{line}: {text:?}");
    }
}

#[test]
fn closed_pipes_change_no_exit_status_and_lose_no_work() {
    let project = project();
    for (line, status) in TOUR {
        let mut command = project.command(line);
        command.env("METAHARNESS_DEBUG", "1").stdout(closed_pipe()).stderr(closed_pipe());
        assert_eq!(command.status().unwrap().code(), Some(status), "{line}");
    }
    assert_eq!(project.board()["verdict"]["status"], "improved");
    assert_eq!(project.read("baseline/n"), "11\n");
}

#[test]
fn a_closed_pipe_is_not_worth_a_message() {
    let project = Project::number();
    project.optimize("--budget 0");
    for line in ["ledger --json", "completions zsh", "--help"] {
        assert_eq!(Ran::of(project.command(line).stdout(closed_pipe())).exits(0).stderr, "");
    }
}

#[test]
fn a_run_outlives_its_reader() {
    let project = Project::number();
    let first = "touch $OUT/began; until [ -e $OUT/closed ]; do sleep 0.02; done; echo 11 > n";
    project.proposals(&[first, "echo 12 > n"]);
    let (reader, writer) = std::io::pipe().unwrap();
    let mut run = project
        .command("optimize --run-name r")
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(reader).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("c0000")));
    wait_until("the first proposal", || project.out.join("began").exists());
    drop(lines);
    std::fs::write(project.out.join("closed"), "").unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(0));
    assert_eq!(project.column("objective"), json!([11.0, 12.0]));
    assert_eq!(project.board()["status"], "finished");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_behind_stdout_is_an_error_but_the_run_is_kept() {
    let project = Project::number();
    project.proposals(&["echo 11 > n"]);
    let full = std::fs::File::create("/dev/full").unwrap();
    Ran::of(project.command("optimize --run-name r").stdout(full)).exits(1).says("cannot write the output");
    assert_eq!(project.board()["status"], "finished");
}
