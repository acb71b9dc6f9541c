//! `metaharness completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Command;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use super::flags::agent_names;
use super::output::print_bytes;
use crate::scaffold::example_names;

/// Print a script that makes a shell complete commands and flags
#[derive(clap::Args)]
#[command(after_help = "Example:
  metaharness completions bash > ~/.metaharness.bash
  metaharness completions zsh > ~/.zfunc/_metaharness
  metaharness completions fish > ~/.config/fish/completions/metaharness.fish")]
pub struct Arguments {
    /// The shell
    shell: Shell,
}

impl Arguments {
    pub fn run(self, program: Command) -> Result<ExitCode> {
        // The generator panics if it cannot write, so it gets a buffer.
        let name = program.get_name().to_owned();
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut with_names(program), name, &mut script);
        print_bytes(&script)
    }
}

/// Adds the values of flags that are checked after parsing, where a better error can be given.
fn with_names(command: Command) -> Command {
    command.mut_subcommands(with_names).mut_args(|argument| {
        let names = match argument.get_long() {
            Some("backend") => agent_names(),
            Some("example") => example_names(),
            _ => return argument,
        };
        argument.value_parser(PossibleValuesParser::new(names))
    })
}
