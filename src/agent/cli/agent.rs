//! A coding-agent CLI as an `Agent`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};

use super::recorder::Recorder;
use super::{Call, Cli, CommonOptions, Launch, Reader, Report, given};
use crate::agent::kind::{CliFacts, read_options, typed_options};
use crate::agent::outcome::{Usage, headline};
use crate::agent::{
    Agent, AgentKind, Billing, HarnessFiles, Loaded, Outcome, SandboxProbe, Session, instruction_place,
    version_of,
};
use crate::budget::Halt;
use crate::env::{Notice, Program};
use crate::input::{Object, Problem, default_options, merge_json};
use crate::process::Finished;
use crate::store::append_text;

/// The options that the Python metaharness repeats in a proposal's `metadata`.
const RECORDED_KEYS: [&str; 5] = ["use_oss", "local_provider", "output_format", "sandbox", "approval_mode"];
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// The registry's entry for a CLI. Its block of `backends` has the common keys, and the fields of `C`.
pub const fn cli_kind<C: Cli + Default + Serialize + DeserializeOwned + JsonSchema>() -> AgentKind {
    AgentKind {
        name: C::INFO.name,
        cli: Some(CliFacts {
            instruction_file: C::INFO.instruction_files[0],
            skills_folder: C::INFO.skills_folder,
            reports_cost: C::INFO.reports_cost,
            alternatives: C::INFO.alternatives,
        }),
        can_solve: true,
        flags_block: C::INFO.name,
        model_key: "model",
        defaults: || default_options::<C>().into_iter().chain(default_options::<CommonOptions>()).collect(),
        schema: schema::<C>,
        read_options: |block, place| {
            let mut options = read_options::<C>(block, place)?;
            options.extend(read_options::<CommonOptions>(block, place)?);
            Ok(options)
        },
        build: |block, project| Ok(Box::new(CliAgent::<C>::new(block, &project.dir)?)),
    }
}

fn schema<C: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = CommonOptions::json_schema(generator).to_value();
    merge_json(&mut schema, C::json_schema(generator).as_value());
    Schema::try_from(schema).unwrap_or_default()
}

/// A server that never ends cannot be told from tests that the agent waits for, so the session is not cut short.
const BACKGROUND_WORK: &str = "Claude Code gave its answer and then waited for a background command until its time ran \
     out, and its work so far counts; to prevent that, set CLAUDE_CODE_DISABLE_BACKGROUND_TASKS to 1 in backends.claude.env";

/// A CLI with its options.
pub struct CliAgent<C> {
    cli: C,
    common: CommonOptions,
    /// A name to look up in `PATH`, or an absolute path.
    binary: String,
    /// All its options, for records.
    block: Object,
}

impl<C: Cli + Default + Serialize + DeserializeOwned> CliAgent<C> {
    /// Reads and checks the CLI's block of `backends`. An error message begins with the key that is wrong.
    pub fn new(block: &Object, project_dir: &Path) -> Result<Self, String> {
        let cli: C = typed_options(block)?;
        let mut common: CommonOptions = typed_options(block)?;
        common.check()?;
        if cli.max_turns() == Some(0) {
            return Err("max_turns must be 1 or more".into());
        }
        cli.check(&common)?;
        // The CLI runs in a workspace, so paths from the project folder are made absolute.
        for folder in &mut common.extra_writable_dirs {
            *folder = project_dir.join(&*folder);
        }
        let binary = match cli.binary().unwrap_or(C::INFO.name) {
            path if path.contains('/') => project_dir.join(path).to_string_lossy().into_owned(),
            name => name.to_owned(),
        };
        Ok(Self { cli, common, binary, block: block.clone() })
    }
}

impl<C: Cli> CliAgent<C> {
    /// The command line for one session.
    pub fn launch(&self, call: &Call, prompt: &str) -> Result<Launch> {
        let mut launch = Launch::new(&self.binary, prompt);
        self.cli.launch(call, &mut launch)?;
        launch.add_own_options(call.options);
        Ok(launch)
    }

    /// A reader for the standard output of one session.
    pub fn reader(&self) -> Reader {
        Reader::new(C::INFO, Box::new(C::Stream::default()), &self.common, self.binary != C::INFO.name)
    }

    fn option(&self, key: &str) -> Value {
        self.block.get(key).cloned().unwrap_or_default()
    }

    fn outcome(&self, report: Report, finished: Finished, command: Vec<String>) -> Outcome {
        let mut details = Object::from_iter([
            ("command".into(), json!(command)),
            ("model".into(), json!(report.model)),
            ("turns".into(), json!(report.turns)),
        ]);
        details.extend(RECORDED_KEYS.map(|key| (key.to_owned(), self.option(key))));
        Outcome {
            status: report.status,
            summary: headline(&report.final_text),
            final_text: report.final_text,
            usage: Usage {
                turns: Some(report.turns.into()),
                input_tokens: report.usage.map(|usage| usage.input_tokens as f64),
                cached_input_tokens: report.usage.map(|usage| usage.cached_input_tokens as f64),
                output_tokens: report.usage.map(|usage| usage.output_tokens as f64),
                cost_usd: report.cost_usd,
                is_prepaid: false,
            },
            seconds: finished.seconds,
            finished: Some(finished),
            planned: report.planned_before_edit,
            is_unanswered: report.is_unanswered,
            blames_provider: false,
            tool_calls: report.tool_calls,
            refused_tools: report.refused_tools,
            skills: report.skills,
            files_read: report.files_read,
            files_written: report.files_written,
            warnings: report.warnings,
            output_file: Some(Session::STREAM_FILE),
            details,
        }
    }
}

impl<C: Cli> Agent for CliAgent<C> {
    fn name(&self) -> &'static str {
        C::INFO.name
    }

    fn model(&self) -> Option<&str> {
        self.common.model.as_deref()
    }

    fn identity(&self) -> Vec<String> {
        let settings = [
            self.cli.provider().map(str::to_owned),
            self.common.model.clone(),
            self.common.effort.as_ref().map(|effort| format!("effort {effort}")),
            self.cli.max_turns().map(|turns| format!("{turns} turns")),
        ];
        settings.into_iter().flatten().collect()
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        C::INFO.instruction_files
    }

    fn instruction_choices(&self) -> Vec<Vec<String>> {
        let no_files = HarnessFiles { root: Path::new(""), paths: BTreeSet::new() };
        self.cli.loading(&self.common, &no_files).choices
    }

    fn loads(&self, files: &HarnessFiles) -> Option<Loaded> {
        let mut loading = self.cli.loading(&self.common, files);
        // Each CLI has flags that take a file of instructions.
        let values = self.common.extra_args.iter().filter_map(|argument| argument.rsplit('=').next());
        let names = values.map(|value| value.trim_start_matches("./"));
        let is_file = |path: &Path| files.paths.contains(path) || instruction_place(path).is_some();
        loading.always.extend(names.filter(|name| is_file(Path::new(name))).map(str::to_owned));
        Some(loading.apply(files))
    }

    fn caveats(&self, files: &HarnessFiles, studied: &[&Path]) -> Vec<Problem> {
        self.cli.caveats(&self.common, files, studied)
    }

    fn personal_files(&self) -> Vec<PathBuf> {
        // Codex keeps the skills that it ships in a hidden folder among the user's.
        let is_shown =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let walk =
            |place| WalkDir::new(place).follow_links(true).max_depth(4).into_iter().filter_entry(is_shown);
        let entries = self.cli.personal_places(&self.common).into_iter().flat_map(walk).flatten();
        let files = entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path);
        files.filter(|file| file.extension().is_some_and(|ending| ending == "md")).collect()
    }

    fn sandbox_probe(&self) -> Option<SandboxProbe> {
        let words =
            [self.binary.as_str()].into_iter().chain(self.cli.sandbox_probe(&self.common)?.iter().copied());
        let program = Program::new(words, PROBE_TIMEOUT).variables(self.common.env.iter().collect());
        Some(SandboxProbe { program, remedy: C::INFO.tools_remedy })
    }

    fn billing(&self) -> Billing {
        if C::INFO.reports_cost || self.common.usd_per_million.is_some() {
            Billing::Reported
        } else {
            Billing::NeedsPrices
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        Some(PathBuf::from(&self.binary)).filter(|path| path.is_absolute()).into_iter().collect()
    }

    fn find_program(&self) -> Result<Option<PathBuf>, Problem> {
        let name = C::INFO.name;
        which::which(&self.binary).map(Some).map_err(|_| {
            Problem::new(
                format!("program `{}` was not found", self.binary),
                format!("install it with `{}`, or set `backends.{name}.{name}_binary`", C::INFO.install),
            )
        })
    }

    fn probe(&self, facts: &mut Object) -> Result<()> {
        let program =
            self.find_program().map_err(|problem| anyhow!("the {problem}"))?.context("no program")?;
        let output = version_of(&program, tempfile::tempdir()?.path()).map_err(anyhow::Error::msg)?;
        let version = output.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let is_local = self.option("use_oss") == true || !self.option("local_provider").is_null();
        let found = [
            ("binary", json!(program.to_string_lossy())),
            ("version", json!(version.unwrap_or(&output))),
            ("probe_output", json!(output)),
            ("oss", json!(is_local.then_some(true))),
            ("local_provider", self.option("local_provider")),
            ("model", json!(self.common.model)),
            ("output_format", self.option("output_format")),
            ("approval_mode", self.option("approval_mode")),
            ("sandbox", self.option("sandbox")),
            ("proposal_timeout", json!(self.common.proposal_timeout_seconds)),
        ];
        let known = found.into_iter().filter(|(_, value)| !value.is_null());
        facts.extend(known.map(|(key, value)| (format!("{}_{key}", C::INFO.name), value)));
        self.cli.probe_server(&self.common, facts)
    }

    fn run(&self, session: &Session) -> Result<Outcome, Halt> {
        let workspace = session.workspace.path_to_edit();
        let scratch = session.workspace.scratch()?;
        let call = Call {
            options: &self.common,
            workspace: &workspace,
            scratch: &scratch,
            max_usd: session.max_usd,
        };
        let launch = self.launch(&call, session.prompt)?;
        let command = launch.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();

        let events_file = session.folder.map(|folder| folder.join(Session::EVENTS_FILE));
        let reader = self.reader().within(&workspace);
        let mut recorder =
            Recorder::new(reader, session.stream_file, events_file.as_deref(), session.timeout)?;
        let finished =
            session.run(launch.into_program(session.timeout), given(&self.common.model), &mut recorder)?;
        let report = recorder.close(&finished)?;
        if report.outlasted_by_background_work {
            session.context.notify(Notice::Warning(BACKGROUND_WORK.into()));
        }
        if let Some(folder) = session.folder {
            append_text(&folder.join("last_message.txt"), &report.final_text)?;
        }
        Ok(self.outcome(report, finished, command))
    }
}
