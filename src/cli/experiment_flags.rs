//! The flags that describe an experiment.

use std::path::PathBuf;

use super::flags::{PlacementFlags, choice, strategies};
use crate::config::{Overrides, SelectionPolicy, parse_time};
use crate::experiment::Changes;

/// The settings that can be given on the command line. A list replaces the config's.
#[derive(clap::Args)]
pub struct Flags {
    /// Project folders [default: those of --config, or else the current folder]
    #[arg(value_name = "PROJECT")]
    projects: Vec<PathBuf>,
    /// The experiment's config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A proposer; repeat it for more
    #[arg(long = "backend", value_name = "NAME")]
    backends: Vec<String>,
    /// A number of rounds; repeat it for more
    #[arg(long = "budget", value_name = "N")]
    budgets: Vec<u32>,
    /// A proposer's model; repeat it for more
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// Runs of each combination and variant, each with its own seed [default: 1]
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    /// The experiment's folder; if it holds an experiment, that one is continued
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    /// The seed from which each trial's is derived [default: the project's]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many runs go at once [default: 1]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Cap the dollars spent by all runs together, resumes included
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
    /// Also sample the baseline for as much as each optimization cost
    #[arg(long)]
    control: bool,
    /// What the experiment is expected to show
    #[arg(long, value_name = "TEXT")]
    hypothesis: Option<String>,

    /// Time allowed for one proposal, such as 900 or 15m
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Each run")]
    proposal_timeout: Option<f64>,
    /// Use a local model
    #[arg(long, help_heading = "Each run")]
    oss: bool,
    /// The server of the local model; implies --oss
    #[arg(long, value_name = "NAME", value_parser = ["ollama", "lmstudio"], help_heading = "Each run")]
    local_provider: Option<String>,
    /// Use the hosted model, although the config names a local one
    #[arg(long, conflicts_with_all = ["oss", "local_provider"], help_heading = "Each run")]
    hosted: bool,
    /// Where parents come from
    #[arg(long, value_name = "MODE", value_parser = strategies(), help_heading = "Each run")]
    search_mode: Option<String>,
    /// Candidates per round
    #[arg(long, value_name = "N", help_heading = "Each run")]
    proposal_batch_size: Option<i32>,
    /// `pareto` breaks ties by a context-size metric
    #[arg(long, value_name = "POLICY", value_parser = choice::<SelectionPolicy>(), help_heading = "Each run")]
    selection_policy: Option<SelectionPolicy>,

    #[command(flatten)]
    placement: PlacementFlags,
}

impl From<Flags> for Changes {
    fn from(flags: Flags) -> Self {
        Self {
            projects: flags.projects,
            config: flags.config,
            backends: flags.backends,
            budgets: flags.budgets,
            models: flags.models,
            trials: flags.trials,
            results_dir: flags.results_dir,
            jobs: flags.jobs,
            max_usd: flags.max_usd,
            control: flags.control,
            hypothesis: flags.hypothesis,
            overrides: Overrides {
                seed: flags.seed,
                proposal_timeout: flags.proposal_timeout,
                oss: flags.oss,
                local_provider: flags.local_provider,
                hosted: flags.hosted,
                search_mode: flags.search_mode,
                proposal_batch_size: flags.proposal_batch_size,
                selection_policy: flags.selection_policy,
                placement: flags.placement.into(),
                ..Overrides::default()
            },
        }
    }
}
