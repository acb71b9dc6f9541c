//! The flags that several commands share, and how they become overrides of the config.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::dataset_flags::DatasetFlags;
use crate::agent::AGENTS;
use crate::config::{Accept, Adhoc, Overrides, Placement, SelectionPolicy, parse_time};
use crate::results::ResultFormat;
use crate::strategy::STRATEGIES;
use crate::trial::EXECUTORS;

const HEADING: &str = "Without a config file";

/// The values of `--backend`.
pub fn agent_names() -> Vec<&'static str> {
    AGENTS.iter().map(|kind| kind.name).collect()
}

/// Parses `--search-mode`.
pub fn strategies() -> PossibleValuesParser {
    PossibleValuesParser::new(STRATEGIES.iter().map(|kind| kind.name))
}

/// Parses a flag that takes the same words as a key of the config, which are those of its JSON Schema.
pub fn choice<T: JsonSchema + DeserializeOwned + Clone + Send + Sync + 'static>()
-> impl TypedValueParser<Value = T> {
    let schema = schemars::schema_for!(T).to_value();
    // The schema lists the words one by one if they have descriptions.
    let described = schema["oneOf"].as_array().into_iter().flatten().map(|word| &word["const"]);
    let words = schema["enum"].as_array().into_iter().flatten().chain(described).filter_map(Value::as_str);
    PossibleValuesParser::new(words.map(str::to_owned)).try_map(|word| serde_json::from_value(word.into()))
}

/// The flags of a run.
#[derive(Clone, clap::Args)]
pub struct RunFlags {
    #[arg(long, value_name = "NAME", help = format!("The proposer, or several as a,b: {}", agent_names().join(", ")))]
    pub backend: Option<String>,
    /// The number of rounds, in all; 0 scores only the baseline
    #[arg(long, value_name = "N")]
    pub budget: Option<u32>,
    /// Seeds samples, splits and trials [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many proposals or trials run at once [default: 1, or as many trials as a cluster holds]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,

    /// A shell command as the proposer; implies --backend command
    #[arg(long, value_name = "CMD", help_heading = "Proposer")]
    proposer_command: Option<String>,
    /// The proposer's model
    #[arg(long, help_heading = "Proposer")]
    model: Option<String>,
    /// The proposer's reasoning effort
    #[arg(long, value_name = "LEVEL", help_heading = "Proposer")]
    effort: Option<String>,
    /// Time allowed for one proposal, such as 900 or 15m [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Proposer")]
    proposal_timeout: Option<f64>,
    /// Use a local model
    #[arg(long, help_heading = "Proposer")]
    oss: bool,
    /// The server of the local model; implies --oss
    #[arg(long, value_name = "NAME", value_parser = ["ollama", "lmstudio"], help_heading = "Proposer")]
    local_provider: Option<String>,
    /// Use the hosted model, although the config names a local one
    #[arg(long, conflicts_with_all = ["oss", "local_provider"], help_heading = "Proposer")]
    hosted: bool,
    /// A file of outside evidence for the proposer, such as production traces
    #[arg(long, value_name = "FILE", help_heading = "Proposer")]
    trace_evidence: Option<PathBuf>,
    /// The most trials that `metaharness try` runs for one proposal; 0 turns it off
    #[arg(long, value_name = "N", help_heading = "Proposer")]
    try_trials: Option<usize>,
    /// Reject a candidate that makes a file larger than this
    #[arg(long, value_name = "N", help_heading = "Proposer")]
    max_file_bytes: Option<usize>,

    /// Cap the dollars spent by proposers and trials, resumes included
    #[arg(long, value_name = "USD", help_heading = "Limits")]
    max_usd: Option<f64>,
    /// Cap the trials, those of the verdict and of resumes included
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_trials: Option<usize>,
    /// Start no round after this long, such as 3600 or 8h
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Limits")]
    max_time: Option<f64>,
    /// Stop once the best score reaches this
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true, help_heading = "Limits")]
    target: Option<f64>,
    /// Stop after this many rounds without a keep
    #[arg(long, value_name = "N", help_heading = "Limits")]
    patience: Option<u32>,

    /// A fixed number of repeats per case, in place of noise detection
    #[arg(long, value_name = "N", help_heading = "Search")]
    repeats: Option<u32>,
    /// `greedy` keeps any strictly better score, without allowing for noise
    #[arg(long, value_parser = choice::<Accept>(), help_heading = "Search")]
    accept: Option<Accept>,
    /// Fixed screens, as case counts: 10,50
    #[arg(long, value_name = "N,N", value_delimiter = ',', help_heading = "Search")]
    stages: Option<Vec<usize>>,
    /// Where parents come from
    #[arg(long, value_name = "MODE", value_parser = strategies(), help_heading = "Search")]
    search_mode: Option<String>,
    /// Candidates per round
    #[arg(long, value_name = "N", help_heading = "Search")]
    proposal_batch_size: Option<i32>,
    /// `pareto` breaks ties by a context-size metric
    #[arg(long, value_name = "POLICY", value_parser = choice::<SelectionPolicy>(), help_heading = "Search")]
    selection_policy: Option<SelectionPolicy>,
    /// Run the baseline's trials again, even if `check` or `ablate` has just run them
    #[arg(long, help_heading = "Search")]
    fresh_baseline: bool,

    #[command(flatten)]
    goal: GoalFlags,
    #[command(flatten)]
    adhoc: AdhocFlags,
    #[command(flatten)]
    table: DatasetFlags,
    #[command(flatten)]
    placement: PlacementFlags,
}

/// The flags that make a saving the goal.
#[derive(Clone, clap::Args)]
pub struct GoalFlags {
    /// Aim for less of this metric, such as cost_usd, tokens, turns or seconds
    #[arg(long, value_name = "METRIC", help_heading = "Goal")]
    pub reduce: Option<String>,
    /// By how much the score may be worse for that, such as 0.05 for 5 points of a pass rate
    #[arg(long, value_name = "M", value_parser = finite, help_heading = "Goal")]
    pub margin: Option<f64>,
}

/// The flags that stand in for a config and a task file.
#[derive(Clone, clap::Args)]
struct AdhocFlags {
    /// The files or globs that the proposer may change
    #[arg(long, value_name = "GLOB", num_args = 1.., help_heading = HEADING)]
    edit: Vec<String>,
    /// The command that prints the score; it runs in a copy of the folder
    #[arg(long, value_name = "CMD", help_heading = HEADING)]
    eval: Option<String>,
    /// Lower the number that this pattern's group finds in the output
    #[arg(long, value_name = "REGEX", conflicts_with = "maximize", help_heading = HEADING)]
    minimize: Option<String>,
    /// Raise the number that this pattern's group finds in the output
    #[arg(long, value_name = "REGEX", help_heading = HEADING)]
    maximize: Option<String>,
    /// Treat --eval as a suite of cases, which writes its results to $METAHARNESS_RESULTS in this format
    #[arg(long, value_name = "FORMAT", value_parser = ResultFormat::NAMES, conflicts_with_all = ["minimize", "maximize"], help_heading = HEADING)]
    results: Option<String>,
    /// Time allowed for one run of --eval [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = HEADING)]
    eval_timeout: Option<f64>,
    /// The score of a run of --eval that takes longer [default: none, which voids the candidate]
    #[arg(long, value_name = "SCORE", value_parser = finite, allow_negative_numbers = true, conflicts_with = "results", help_heading = HEADING)]
    timeout_score: Option<f64>,
}

/// The flags that say where trials run.
#[derive(Clone, clap::Args)]
pub struct PlacementFlags {
    /// Where trials run [default: local]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(EXECUTORS.iter().map(|kind| kind.name)), help_heading = "Cluster")]
    executor: Option<String>,
    /// The Ray cluster, as HOST:PORT; implies --executor ray [default: $RAY_ADDRESS]
    #[arg(long, value_name = "ADDRESS", help_heading = "Cluster")]
    ray_address: Option<String>,
    /// The CPUs that one trial takes on the cluster [default: 1]
    #[arg(long, value_name = "N", value_parser = finite, help_heading = "Cluster")]
    ray_cpus: Option<f64>,
    /// The GPUs that one trial takes on the cluster, such as 1 or 0.25 [default: 0]
    #[arg(long, value_name = "N", value_parser = finite, help_heading = "Cluster")]
    ray_gpus: Option<f64>,
}

impl From<RunFlags> for Overrides {
    fn from(flags: RunFlags) -> Self {
        let AdhocFlags { edit, eval, minimize, maximize, eval_timeout, results, timeout_score } = flags.adhoc;
        let table = flags.table.into();
        Self {
            backend: flags.backend,
            budget: flags.budget,
            seed: flags.seed,
            jobs: flags.jobs,
            proposer_command: flags.proposer_command,
            model: flags.model,
            effort: flags.effort,
            proposal_timeout: flags.proposal_timeout,
            oss: flags.oss,
            local_provider: flags.local_provider,
            hosted: flags.hosted,
            trace_evidence: flags.trace_evidence,
            try_trials: flags.try_trials,
            max_file_bytes: flags.max_file_bytes,
            max_usd: flags.max_usd,
            max_trials: flags.max_trials,
            reduce: flags.goal.reduce,
            margin: flags.goal.margin,
            fresh_baseline: flags.fresh_baseline,
            max_time: flags.max_time,
            target: flags.target,
            patience: flags.patience,
            repeats: flags.repeats,
            accept: flags.accept,
            stages: flags.stages,
            search_mode: flags.search_mode,
            proposal_batch_size: flags.proposal_batch_size,
            selection_policy: flags.selection_policy,
            adhoc: Adhoc { edit, eval, minimize, maximize, eval_timeout, results, timeout_score, table },
            placement: flags.placement.into(),
        }
    }
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, such as 1 or 0.25")
}

impl From<PlacementFlags> for Placement {
    fn from(flags: PlacementFlags) -> Self {
        let PlacementFlags { executor, ray_address, ray_cpus, ray_gpus } = flags;
        Self { executor, ray_address, ray_cpus, ray_gpus }
    }
}
