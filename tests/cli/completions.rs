//! `completions`, loaded by real shells.

use std::process::Command;

use crate::common::{Project, Ran, skipped};

/// A line that is typed, and a word that Tab must offer for it.
const OFFERS: [(&str, &str); 7] = [
    ("opt", "optimize"),
    ("optimize --max-u", "--max-usd"),
    ("run --max-u", "--max-usd"),
    ("optimize --backend cl", "claude"),
    ("init --example rou", "router"),
    ("tasks from-git --test-c", "--test-command"),
    ("stats resul", "results.csv"),
];

/// Types each line after the first argument into that shell, presses Tab, and then Enter.
const TYPIST: &str = r#"import os, pty, shlex, signal, sys
signal.alarm(120)
pid, fd = pty.fork()
if pid == 0:
    shell = shlex.split(sys.argv[1])
    os.execvp(shell[0], shell)
def wait_for_prompt(screen=b''):
    while b'<ready>' not in screen:
        screen += os.read(fd, 4096)
wait_for_prompt()
for line in sys.argv[2:]:
    os.write(fd, b'metaharness ' + line.encode() + b'\t\n')
    wait_for_prompt()
"#;

/// The shell's script in the file `script`, or `None` if the shell is not installed.
fn project_for(shell: &str) -> Option<Project> {
    if which::which(shell).is_err() {
        skipped(&format!("{shell} is not installed"));
        return None;
    }
    let project = Project::empty();
    project.write("results.csv", "");
    project.write("script", project.run(&format!("completions {shell}")).exits(0).stdout);
    Some(project)
}

/// Checks the lines that an interactive shell runs after Tab. `setup` goes in its start-up file.
fn tab_completes(project: &Project, shell: &str, setup: &str) {
    let start = format!("PS1='<ready>'\nmetaharness() {{ echo \"$*\" >> lines; }}\n{setup}\n");
    project.write(".bashrc", &start).write(".zshrc", &start);
    let mut typist = Command::new("python3");
    let shell = format!("env HOME=. ZDOTDIR=. TERM=xterm {shell}");
    typist.args(["-c", TYPIST, &shell]).args(OFFERS.map(|(line, _)| line)).current_dir(&project.dir);
    Ran::of(&mut typist).exits(0);
    let whole =
        |(line, word): (&str, &str)| format!("{}{word}\n", line.trim_end_matches(|letter| letter != ' '));
    assert_eq!(project.read("lines"), OFFERS.map(whole).concat());
}

#[test]
fn bash_completes_commands_flags_values_and_files() {
    let Some(project) = project_for("bash") else { return };
    tab_completes(&project, "bash --rcfile .bashrc -i", ". ./script");
}

#[test]
fn zsh_does_from_a_folder_of_functions() {
    let Some(project) = project_for("zsh") else { return };
    project.write(".zfunc/_metaharness", project.read("script"));
    let setup = "unsetopt prompt_sp; fpath+=$PWD/.zfunc; autoload -U compinit; compinit -u";
    tab_completes(&project, "zsh --no-global-rcs -i", setup);
}

#[test]
fn fish_offers_them() {
    let Some(project) = project_for("fish") else { return };
    for (line, word) in OFFERS {
        let offers = project.shell(&format!(
            "HOME=$OUT fish --no-config -c 'source script; complete -C \"metaharness {line}\"'"
        ));
        assert_eq!(offers.split(['\t', '\n']).next(), Some(word), "{line}: {offers}");
    }
}

#[test]
fn an_unknown_shell_is_refused_with_the_known_ones() {
    Project::empty().run("completions csh").exits(2).says("bash, elvish, fish, powershell, zsh");
}
