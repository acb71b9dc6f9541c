//! Every command's help, as a narrow terminal shows it.

use clap::{Command, CommandFactory};

use super::Arguments;

/// Each command with the words that name it, parents first.
fn commands(command: &Command, mut path: Vec<String>) -> Vec<(Vec<String>, Command)> {
    path.push(command.get_name().to_owned());
    let shown = command.get_subcommands().filter(|child| !child.is_hide_set());
    let below = shown.flat_map(|child| commands(child, path.clone()));
    [(path.clone(), command.clone())].into_iter().chain(below).collect()
}

/// The words of each command under `Example:`, up to any redirection.
fn examples(help: &str) -> Vec<Vec<String>> {
    let lines = help.split_once("\nExample:\n").map_or(String::new(), |(_, rest)| rest.replace("\\\n", " "));
    let words = |line| shlex::split(line).unwrap_or_else(|| panic!("an open quote in {line:?}"));
    lines.lines().map(|line| words(line).into_iter().take_while(|word| word != ">").collect()).collect()
}

#[test]
fn every_help_ends_with_examples_that_can_be_pasted() {
    Arguments::command().debug_assert();
    let all = commands(&Arguments::command(), Vec::new());
    assert!(all.iter().any(|(path, _)| path == &["metaharness", "tasks", "from-git"]));
    for (path, command) in all {
        let mut command = command.term_width(80);
        for help in [command.render_help(), command.render_long_help()] {
            let examples = examples(&help.to_string());
            assert!(!examples.is_empty(), "{path:?} has no example");
            for words in examples {
                assert!(words.starts_with(&path), "{path:?}: {words:?}; break lines over 80 columns with \\");
                if let Err(error) = Arguments::command().try_get_matches_from(&words) {
                    panic!("{words:?}: {error}");
                }
            }
        }
    }
}

#[test]
fn every_command_and_flag_is_described() {
    for (path, command) in commands(&Arguments::command(), Vec::new()) {
        assert!(command.get_about().is_some(), "{path:?}");
        for argument in command.get_arguments().filter(|argument| !argument.is_hide_set()) {
            assert!(argument.get_help().is_some(), "{path:?}: {}", argument.get_id());
        }
    }
}

#[test]
fn the_manual_lists_every_command() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md")).unwrap();
    for command in Arguments::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        assert!(page.contains(&format!("`{name}`")) || page.contains(&format!("`{name} ")), "{name}");
    }
}

#[test]
fn the_grouped_help_lists_every_command_once_and_whole_with_the_python_tools_last() {
    for width in [50, 110] {
        let mut usual = Arguments::command().term_width(width);
        let grouped = super::help::with_groups(usual.clone()).render_help().to_string();
        let usual = usual.render_help().to_string();
        let indented = |help: &str| {
            let mut lines: Vec<_> =
                help.lines().filter(|line| line.starts_with("  ")).map(String::from).collect();
            lines.sort();
            lines
        };
        assert_eq!(indented(&grouped), indented(&usual));
        let landmarks =
            ["Set up:\n  init ", "Search:\n  optimize ", "Python metaharness:\n  scaffold ", "Options:"];
        assert!(landmarks.map(|text| grouped.find(text).expect(text)).is_sorted(), "{grouped}");
    }
}
