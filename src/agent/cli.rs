//! The supported CLIs, and what each can be asked to do.

use std::path::{Path, PathBuf};

use super::launch::{Call, Launch, given};
use super::{Reader, claude, codex, gemini, pi};
use crate::config::AgentOptions;

/// A coding-agent CLI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cli {
    Codex,
    Gemini,
    Pi,
    Claude,
}

impl Cli {
    pub const ALL: [Cli; 4] = [Cli::Codex, Cli::Gemini, Cli::Pi, Cli::Claude];

    /// The backend's name, which is also the name of the program.
    pub fn name(self) -> &'static str {
        match self {
            Cli::Codex => "codex",
            Cli::Gemini => "gemini",
            Cli::Pi => "pi",
            Cli::Claude => "claude",
        }
    }

    pub fn from_name(name: &str) -> Option<Cli> {
        Cli::ALL.into_iter().find(|cli| cli.name() == name)
    }

    /// The file in the workspace that the CLI reads as its instructions.
    pub fn instruction_file(self) -> &'static str {
        match self {
            Cli::Codex | Cli::Pi => "AGENTS.md",
            Cli::Gemini => "GEMINI.md",
            Cli::Claude => "CLAUDE.md",
        }
    }

    /// The command that installs the CLI.
    pub fn install_hint(self) -> &'static str {
        match self {
            Cli::Codex => "npm install -g @openai/codex",
            Cli::Gemini => "npm install -g @google/gemini-cli",
            Cli::Pi => "npm install -g @mariozechner/pi-coding-agent",
            Cli::Claude => "npm install -g @anthropic-ai/claude-code",
        }
    }

    /// Whether to expect a cost. Pi and Claude still report none for a model whose prices they do not know.
    pub fn reports_cost(self, options: &AgentOptions) -> bool {
        options.usd_per_million.is_some() || matches!(self, Cli::Pi | Cli::Claude)
    }

    /// The program to run: a name to look up in `PATH`, or a path.
    pub fn binary(self, options: &AgentOptions) -> &str {
        let configured = match self {
            Cli::Codex => &options.codex_binary,
            Cli::Gemini => &options.gemini_binary,
            Cli::Pi => &options.pi_binary,
            Cli::Claude => &options.claude_binary,
        };
        given(configured).unwrap_or(self.name())
    }

    /// Where the program is. The error completes "the …", and says how to install it.
    pub fn find_program(self, options: &AgentOptions) -> Result<PathBuf, String> {
        let (name, binary, install) = (self.name(), self.binary(options), self.install_hint());
        which::which(binary).map_err(|_| {
            format!("program `{binary}` was not found; install it with `{install}`, or set `backends.{name}.{name}_binary`")
        })
    }

    /// Refuses options that this CLI cannot honour, and says what to do instead.
    pub fn check_options(self, options: &AgentOptions) -> Result<(), String> {
        self.check_ownership(options)
            .and_then(|()| check_values(options))
            .and_then(|()| match self {
                Cli::Codex => codex::check(options),
                Cli::Gemini => gemini::check(options),
                Cli::Pi | Cli::Claude => Ok(()),
            })
            .map_err(|problem| format!("backends.{}.{problem}", self.name()))
    }

    /// Refuses the options that belong to another CLI.
    pub fn check_ownership(self, options: &AgentOptions) -> Result<(), String> {
        use Cli::{Claude, Codex, Gemini, Pi};
        let local = match self {
            Pi => "add the local server to Pi's models.json and set `provider`",
            Claude => "set ANTHROPIC_BASE_URL to the local server under `env`",
            Codex | Gemini => "use the codex or pi backend for a local model",
        };
        let remove = "remove it";
        let keys: [(&str, bool, &[Cli], &str); 16] = [
            ("codex_binary", given(&options.codex_binary).is_some(), &[Codex], remove),
            ("gemini_binary", given(&options.gemini_binary).is_some(), &[Gemini], remove),
            ("pi_binary", given(&options.pi_binary).is_some(), &[Pi], remove),
            ("claude_binary", given(&options.claude_binary).is_some(), &[Claude], remove),
            ("max_turns", options.max_turns.is_some(), &[Gemini, Claude], "set `proposal_timeout_seconds`"),
            ("request_retries", options.request_retries.is_some(), &[Gemini, Claude], remove),
            ("use_oss", options.use_oss, &[Codex], local),
            ("local_provider", given(&options.local_provider).is_some(), &[Codex], local),
            ("sandbox_mode", given(&options.sandbox_mode).is_some(), &[Codex], remove),
            ("approval_policy", given(&options.approval_policy).is_some(), &[Codex], remove),
            ("network_access", options.network_access, &[Codex], "remove it, as commands have the network"),
            ("output_format", given(&options.output_format).is_some(), &[Gemini], remove),
            ("sandbox", options.sandbox.is_some(), &[Gemini], remove),
            ("approval_mode", given(&options.approval_mode).is_some(), &[Gemini], remove),
            ("provider", given(&options.provider).is_some(), &[Pi], remove),
            ("permission_mode", given(&options.permission_mode).is_some(), &[Claude], remove),
        ];
        match keys.into_iter().find(|(_, set, owners, _)| *set && !owners.contains(&self)) {
            None => Ok(()),
            Some((key, _, owners, fix)) => {
                let owners: Vec<_> = owners.iter().map(|cli| cli.name()).collect();
                Err(format!("{key} works only with {}: {fix}", owners.join(" and ")))
            }
        }
    }

    /// The command line for one attempt.
    ///
    /// `workspace` is the working folder and must be absolute; empty folders may be made in it. `scratch` is a
    /// private folder outside it that the CLI can write to. `max_usd` is what is left to spend.
    pub fn launch(
        self,
        options: &AgentOptions,
        workspace: &Path,
        scratch: &Path,
        prompt: &str,
        max_usd: Option<f64>,
    ) -> anyhow::Result<Launch> {
        let call = Call { options, workspace, scratch, max_usd };
        let mut launch = Launch::new(self.binary(options), prompt);
        // Git, run by the CLI or by the agent, must not find a repository around the workspace.
        if let Some(parent) = workspace.parent() {
            launch.set("GIT_CEILING_DIRECTORIES", parent);
        }
        match self {
            Cli::Codex => codex::launch(&call, &mut launch)?,
            Cli::Gemini => gemini::launch(&call, &mut launch)?,
            Cli::Pi => pi::launch(&call, &mut launch),
            Cli::Claude => claude::launch(&call, &mut launch)?,
        }
        launch.args(&options.extra_args);
        for (name, value) in &options.env {
            // Gemini's home has been taken into account already, and now holds our settings.
            if !(self == Cli::Gemini && name == gemini::HOME_VARIABLE) {
                launch.set(name, value);
            }
        }
        Ok(launch)
    }

    /// A reader for the standard output of one attempt.
    pub fn reader(self) -> Reader {
        Reader::new(self)
    }
}

fn check_values(options: &AgentOptions) -> Result<(), String> {
    if options.proposal_timeout_seconds.is_some_and(|seconds| !(seconds.is_finite() && seconds > 0.0)) {
        return Err("proposal_timeout_seconds must be above 0".into());
    }
    if options.usd_per_million.is_some_and(|prices| !prices.is_valid()) {
        return Err("usd_per_million must hold prices of 0 or more".into());
    }
    if options.max_turns == Some(0) {
        return Err("max_turns must be 1 or more".into());
    }
    match options.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        Some(name) => {
            Err(format!("env has {name:?}, which cannot name a variable: write \"NAME\": \"value\""))
        }
        None => Ok(()),
    }
}
