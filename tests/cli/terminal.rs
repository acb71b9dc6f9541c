//! What a terminal is shown: progress and colour, unless they are switched off.

use std::process::Command;

use regex::Regex;

use crate::common::{Project, Ran};

/// Runs its arguments on a terminal, and prints all that they write to it.
const TERMINAL: &str = "import os, pty, subprocess, sys, fcntl, struct, termios
ours, theirs = pty.openpty()
fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack('HHHH', 40, 120, 0, 0))
child = subprocess.Popen(sys.argv[1:], stdin=theirs, stdout=theirs, stderr=theirs)
os.close(theirs)
try:
    while data := os.read(ours, 4096):
        sys.stdout.buffer.write(data)
except OSError:
    pass
child.wait()";

/// Commands that have colour: from clap, progress, a diff, a warning and an error.
const COLOURFUL: [&str; 7] = [
    "--help",
    "optimize --help",
    "--no-such-flag",
    "optimize",
    "diff",
    "optimize --backend fake",
    "ledger x",
];

fn project() -> Project {
    let project = Project::number();
    project.proposals(&["sleep 0.5; echo 11 > n; echo raised it"]);
    project
}

/// The screen after these arguments, which a shell reads, with these variables.
fn screen(project: &Project, variables: &str, arguments: &str) -> String {
    let line = format!("TERM=xterm {variables} \"$0\" {arguments}");
    let mut command = Command::new("python3");
    command.args(["-c", TERMINAL, "sh", "-c", &line, env!("CARGO_BIN_EXE_metaharness")]);
    for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "CI"] {
        command.env_remove(name);
    }
    Ran::of(command.current_dir(&project.dir).env("METAHARNESS_WORK_DIR", &project.work)).exits(0).stdout
}

fn has_colour(screen: &str) -> bool {
    Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(screen)
}

#[test]
fn a_terminal_gets_a_progress_bar_and_the_verdict_last() {
    let screen = screen(&project(), "", "optimize");
    for part in ["0/1 rounds", "proposing c0001", "+1  raised it", "metaharness diff runs/"] {
        assert!(screen.contains(part), "no {part:?} in {screen}");
    }
    assert!(screen.rfind("Verdict: improved").unwrap() > screen.rfind("Next:").unwrap());
    assert!(!screen.contains("run_dir="));
}

#[test]
fn no_color_takes_all_colour_away_unless_it_is_empty() {
    for (variables, expected) in
        [("", true), ("NO_COLOR=", true), ("NO_COLOR=1", false), ("NO_COLOR=1 CLICOLOR_FORCE=1", false)]
    {
        let project = project();
        for arguments in COLOURFUL {
            let screen = screen(&project, variables, arguments);
            assert!(!screen.is_empty());
            assert_eq!(has_colour(&screen), expected, "{variables} {arguments}: {screen:?}");
        }
    }
}

#[test]
fn a_dumb_terminal_gets_no_control_codes() {
    let project = project();
    for arguments in COLOURFUL {
        let screen = screen(&project, "TERM=dumb", arguments);
        assert!(!screen.is_empty() && !screen.contains('\x1b'), "{arguments}: {screen:?}");
    }
}

#[test]
fn each_stream_is_judged_by_itself() {
    let project = project();
    let shown = screen(&project, "", "optimize > out");
    assert!(has_colour(&shown) && shown.contains("0/1 rounds"), "{shown:?}");
    assert!(project.read("out").starts_with("run_dir=") && !project.read("out").contains('\x1b'));

    let shown = screen(&project, "", "optimize 2> log");
    assert!(shown.starts_with("Verdict: improved"), "{shown:?}");
    assert!(project.read("log").contains("c0001  keep") && !project.read("log").contains(['\x1b', '\r']));
}

#[test]
fn colour_can_be_forced_into_a_log_but_never_into_a_patch() {
    let project = project();
    screen(&project, "CLICOLOR_FORCE=1", "optimize 2> log");
    screen(&project, "CLICOLOR_FORCE=1", "diff > patch");
    assert!(has_colour(&project.read("log")) && !project.read("log").contains('\r'));
    assert!(project.read("patch").contains("\n+11\n") && !has_colour(&project.read("patch")));
}

/// A finished run whose winner changes the file `notes` from `old` to `new`.
fn edited(old: &str, new: &str) -> Project {
    let project = Project::number();
    project.write("baseline/notes", old).write("new-notes", new);
    project.proposals(&["echo 11 > n; cp \"$METAHARNESS_PROJECT_DIR/new-notes\" notes"]).optimize("");
    project
}

/// What the screen shows in reverse video.
fn highlights(screen: &str) -> Vec<&str> {
    let reversed = Regex::new("\x1b\\[7m([^\x1b]*)").unwrap();
    reversed.captures_iter(screen).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn a_diff_highlights_changed_words_on_a_terminal_and_nowhere_else() {
    let project = edited(
        "---\nRun the tests before\nyou commit. 请先运行测试。\n",
        "Run the linters before you\ncommit. 请再运行测试。\n",
    );
    let shown = screen(&project, "", "diff");
    assert_eq!(highlights(&shown), ["---", "tests", "先", "linters", "再"]);

    let patch = project.read("runs/r/candidates/c0001/proposal/workspace.diff");
    assert_eq!(console::strip_ansi_codes(&shown).replace("\r\n", "\n"), patch);
    assert_eq!(screen(&project, "NO_COLOR=1", "diff").replace("\r\n", "\n"), patch);
    assert_eq!(project.run("diff --json").json()["diff"], patch);
    screen(&project, "CLICOLOR_FORCE=1", "diff > patch");
    assert_eq!(project.read("patch"), patch);
}

#[test]
fn a_highlight_lets_neither_an_escape_sequence_nor_a_secret_through() {
    let project = edited(
        "Sign in with the key abcd-old-wxyz today.\n",
        "Sign in with the key abcd-new-wxyz today.\x1b[2J\n",
    );
    let shown = screen(&project, "SOME_API_KEY=abcd-new-wxyz", "diff");
    assert!(highlights(&shown).contains(&"\u{fffd}[2J") && !shown.contains("\x1b[2J"), "{shown:?}");
    let text = console::strip_ansi_codes(&shown);
    assert!(text.contains("the key [redacted:SOME_API_KEY] today"), "{text}");
}

#[test]
fn the_version_is_the_crates() {
    let expected = concat!("metaharness ", env!("CARGO_PKG_VERSION"), "\n");
    for flag in ["--version", "-V"] {
        assert_eq!(Project::empty().run(flag).exits(0).stdout, expected);
    }
}
