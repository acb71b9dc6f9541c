//! The command line: arguments in, text out. Results go to stdout, and progress to stderr.

mod ablate;
mod apply;
mod check;
mod checkout;
mod cluster_worker;
mod completions;
mod dataset_flags;
mod diff;
mod experiment;
mod experiment_flags;
mod flags;
mod help;
mod init;
mod inspect;
mod ledger;
mod log;
mod newest;
mod optimize;
mod output;
mod progress;
mod prune;
mod refine;
mod report;
mod scaffold;
mod smoke;
mod stats;
mod steer;
mod study;
mod summarize;
mod tasks;
#[cfg(test)]
mod tests;
mod try_edit;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Improves an agent's harness by experiment, and says whether the winner is really better.
#[derive(Parser)]
#[command(name = "metaharness", version, infer_long_args = true, max_term_width = 110)]
#[command(
    after_help = "Example:\n  metaharness init\n  metaharness check\n  metaharness optimize --backend claude --budget 10 --max-usd 20\n  metaharness diff\n  metaharness apply --branch better-agents-md"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Arguments),
    #[command(visible_alias = "run")]
    Optimize(optimize::Arguments),
    Steer(steer::Arguments),
    Try(try_edit::Arguments),
    Check(check::Arguments),
    Tasks(tasks::Arguments),
    Ablate(ablate::Arguments),
    Verify(verify::Arguments),
    Prune(prune::Arguments),
    Inspect(inspect::Arguments),
    Ledger(ledger::Arguments),
    Summarize(summarize::Summarize),
    Compare(summarize::Compare),
    Experiment(experiment::Arguments),
    Report(report::Arguments),
    Stats(stats::Arguments),
    Diff(diff::Arguments),
    Checkout(checkout::Arguments),
    Refine(refine::Arguments),
    Apply(apply::Arguments),
    Scaffold(scaffold::Scaffold),
    Onboard(scaffold::Onboard),
    Smoke(smoke::Arguments),
    #[command(hide = true, name = crate::trial::WORKER_COMMAND)]
    ClusterWorker(cluster_worker::Arguments),
    Completions(completions::Arguments),
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    // A request for help is an error to clap. Only then is the grouped list worth making.
    let Arguments { command } = Arguments::try_parse().unwrap_or_else(|error| {
        help::with_groups(Arguments::command()).try_get_matches().err().unwrap_or(error).exit()
    });
    output::prepare();
    log::start();
    crate::input::on_warning(output::warn);
    let result = match command {
        Command::Init(arguments) => arguments.run(),
        Command::Optimize(arguments) => arguments.run(),
        Command::Steer(arguments) => arguments.run(),
        Command::Try(arguments) => arguments.run(),
        Command::Check(arguments) => arguments.run(),
        Command::Tasks(arguments) => arguments.run(),
        Command::Ablate(arguments) => arguments.run(),
        Command::Verify(arguments) => arguments.run(),
        Command::Prune(arguments) => arguments.run(),
        Command::Inspect(arguments) => arguments.run(),
        Command::Ledger(arguments) => arguments.run(),
        Command::Summarize(arguments) => arguments.run(),
        Command::Compare(arguments) => arguments.run(),
        Command::Experiment(arguments) => arguments.run(),
        Command::Report(arguments) => arguments.run(),
        Command::Stats(arguments) => arguments.run(),
        Command::Diff(arguments) => arguments.run(),
        Command::Checkout(arguments) => arguments.run(),
        Command::Refine(arguments) => arguments.run(),
        Command::Apply(arguments) => arguments.run(),
        Command::Scaffold(arguments) => arguments.run(),
        Command::Onboard(arguments) => arguments.run(),
        Command::Smoke(arguments) => arguments.run(),
        Command::ClusterWorker(arguments) => arguments.run(),
        Command::Completions(arguments) => arguments.run(Arguments::command()),
    };
    result.unwrap_or_else(|error| output::report_error(&error))
}
