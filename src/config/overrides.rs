//! Command-line settings that override the config. A run stores them, so that a resume needs none.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Placement;
use super::adhoc::Adhoc;
use super::keys::{Accept, Config, SearchMode, SelectionPolicy};

/// Each is `None` unless given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Overrides {
    /// The proposer: codex, gemini, pi, claude, command or fake
    #[arg(long, value_name = "NAME")]
    pub backend: Option<String>,
    /// The number of rounds, in all; 0 scores only the baseline
    #[arg(long, value_name = "N")]
    pub budget: Option<u32>,
    /// Seeds samples, splits and trials [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How many proposals or trials run at once [default: 1, or as many trials as a cluster holds]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<usize>,

    /// A shell command as the proposer; implies --backend command
    #[arg(long, value_name = "CMD", help_heading = "Proposer")]
    pub proposer_command: Option<String>,
    /// The proposer's model
    #[arg(long, help_heading = "Proposer")]
    pub model: Option<String>,
    /// The proposer's reasoning effort
    #[arg(long, value_name = "LEVEL", help_heading = "Proposer")]
    pub effort: Option<String>,
    /// Time allowed for one proposal, such as 900 or 15m [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Proposer")]
    pub proposal_timeout: Option<f64>,
    /// Use a local model
    #[arg(long, help_heading = "Proposer")]
    pub oss: bool,
    /// The server of the local model; implies --oss
    #[arg(long, value_name = "NAME", value_parser = ["ollama", "lmstudio"], help_heading = "Proposer")]
    pub local_provider: Option<String>,
    /// Use the hosted model, although the config names a local one
    #[arg(long, conflicts_with_all = ["oss", "local_provider"], help_heading = "Proposer")]
    pub hosted: bool,
    /// A file of outside evidence for the proposer, such as production traces
    #[arg(long, value_name = "FILE", help_heading = "Proposer")]
    pub trace_evidence: Option<PathBuf>,

    /// Cap the dollars spent by proposers and trials, resumes included
    #[arg(long, value_name = "USD", help_heading = "Limits")]
    pub max_usd: Option<f64>,
    /// Start no round after this long, such as 3600 or 8h
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Limits")]
    pub max_time: Option<f64>,
    /// Stop once the best score reaches this
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true, help_heading = "Limits")]
    pub target: Option<f64>,
    /// Stop after this many rounds without a keep
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub patience: Option<u32>,

    /// A fixed number of repeats per case, in place of noise detection
    #[arg(long, value_name = "N", help_heading = "Search")]
    pub repeats: Option<u32>,
    /// `greedy` keeps any strictly better score, without allowing for noise
    #[arg(long, help_heading = "Search")]
    pub accept: Option<Accept>,
    /// Fixed screens, as case counts: 10,50
    #[arg(long, value_name = "N,N", value_delimiter = ',', help_heading = "Search")]
    pub stages: Option<Vec<usize>>,
    /// Where parents come from
    #[arg(long, value_name = "MODE", help_heading = "Search")]
    pub search_mode: Option<SearchMode>,
    /// Candidates per round
    #[arg(long, value_name = "N", help_heading = "Search")]
    pub proposal_batch_size: Option<i32>,
    /// `pareto` breaks ties by a context-size metric
    #[arg(long, value_name = "POLICY", help_heading = "Search")]
    pub selection_policy: Option<SelectionPolicy>,

    /// The files that `ablate` leaves out. All tasks are then search tasks, since nothing is fitted.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ablate: Option<Vec<String>>,
    /// Set by `refine`: the file that the frozen model revises, in place of a proposer. There is no verdict.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revise: Option<String>,

    #[command(flatten)]
    pub adhoc: Adhoc,
    #[command(flatten)]
    pub placement: Placement,

    /// Set for a run that is a cell of an experiment.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<super::CellSetup>,
}

/// Seconds, from a flag such as `90` or `15m`.
pub fn parse_time(text: &str) -> Result<f64, String> {
    let seconds = text.parse().or_else(|_| humantime::parse_duration(text).map(|time| time.as_secs_f64()));
    let seconds = seconds.map_err(|_| "write seconds, or a time such as 90s, 15m or 8h")?;
    super::seconds(seconds).map(|_| seconds)
}

impl Overrides {
    /// These settings, with those of an earlier start where none is given.
    pub fn over(&self, earlier: &Self) -> anyhow::Result<Self> {
        let mut earlier = earlier.clone();
        if self.backend.is_some() && self.backend != earlier.backend {
            (earlier.model, earlier.effort) = (None, None);
        }
        if self.hosted || self.oss || self.local_provider.is_some() {
            (earlier.hosted, earlier.oss, earlier.local_provider) = (false, false, None);
        }
        if self.proposer_command.is_some() {
            earlier.backend = None;
        }
        let adhoc = self.adhoc.resumed(&earlier.adhoc)?;
        let placement = self.placement.over(&earlier.placement);
        let mut merged = serde_json::to_value(earlier)?;
        for (key, value) in serde_json::to_value(self)?.as_object().into_iter().flatten() {
            if !matches!(value, Value::Null | Value::Bool(false)) {
                merged[key] = value.clone();
            }
        }
        Ok(Self { adhoc, placement, ..serde_json::from_value(merged)? })
    }

    pub(super) fn apply(&self, config: &mut Config) {
        fn set<T: Clone, S: From<T>>(setting: &mut S, flag: &Option<T>) {
            if let Some(value) = flag {
                *setting = value.clone().into();
            }
        }
        set(&mut config.backends.command.command, &self.proposer_command);
        set(&mut config.default_backend, &self.proposer_command.as_ref().map(|_| "command".to_owned()));
        set(&mut config.default_backend, &self.backend);
        set(&mut config.default_budget, &self.budget);
        set(&mut config.seed, &self.seed);
        set(&mut config.jobs, &self.jobs);
        set(&mut config.max_usd, &self.max_usd);
        set(&mut config.max_time_seconds, &self.max_time);
        set(&mut config.target, &self.target);
        set(&mut config.patience, &self.patience);
        set(&mut config.repeats, &self.repeats);
        set(&mut config.accept, &self.accept);
        set(&mut config.stages, &self.stages);
        set(&mut config.search_mode, &self.search_mode);
        set(&mut config.proposal_batch_size, &self.proposal_batch_size);
        set(&mut config.selection_policy, &self.selection_policy);
        self.placement.apply(config);
        let backends = &mut config.backends;
        let agent = match config.default_backend.as_deref() {
            Some("codex") => &mut backends.codex,
            Some("gemini") => &mut backends.gemini,
            Some("pi") => &mut backends.pi,
            Some("claude") => &mut backends.claude,
            _ => {
                set(&mut backends.command.model, &self.model);
                set(&mut backends.command.proposal_timeout_seconds, &self.proposal_timeout);
                return;
            }
        };
        if self.hosted {
            (agent.use_oss, agent.local_provider, agent.model) = (false, None, None);
        }
        agent.use_oss |= self.oss || self.local_provider.is_some();
        set(&mut agent.local_provider, &self.local_provider);
        set(&mut agent.model, &self.model);
        set(&mut agent.effort, &self.effort);
        set(&mut agent.proposal_timeout_seconds, &self.proposal_timeout);
    }
}
