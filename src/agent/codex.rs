//! OpenAI's Codex: its command line, and the events of `codex exec --json`.

use std::path::{Path, PathBuf};

use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cli::{
    Call, Cause, Cli, CliInfo, CommonOptions, Event, Failure, Fields, Launch, Stream, TokenUsage, Tool,
    Transcript, given,
};
use super::instructions::{HarnessFiles, Loading};
use super::ollama::Ollama;
use crate::input::{Object, Problem};

const SKILLS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// The most bytes of its instruction file that Codex reads, unless its settings say otherwise.
const LONGEST_INSTRUCTIONS: usize = 32 << 10;

/// How to run Codex. What is left out comes from its own settings.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Codex {
    /// The Codex program. Default: `codex`.
    codex_binary: Option<String>,
    /// Use a local model server.
    use_oss: bool,
    /// Which local server, `ollama` or `lmstudio`. Implies `use_oss`.
    local_provider: Option<String>,
    /// Codex's own sandbox, `workspace-write` (default) or `danger-full-access`.
    sandbox_mode: Option<String>,
    /// When to ask for approval. Default: `never`, as nobody is there to answer.
    approval_policy: Option<String>,
    /// Let commands in Codex's sandbox use the network, loopback included.
    network_access: bool,
}

impl Cli for Codex {
    const INFO: &'static CliInfo = &CliInfo {
        name: "codex",
        instruction_files: &["AGENTS.md", "AGENTS.override.md"],
        skills_folder: ".agents/skills",
        install: "npm install -g @openai/codex",
        reports_cost: false,
        login_remedy: "run `codex login`, or set a valid API key in CODEX_API_KEY or your provider's variable",
        tools_remedy: "Codex's own sandbox is read-only or cannot start here: allow user namespaces, on Ubuntu with \
             `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`, or, on a machine \
             that you can throw away, set backends.codex.sandbox_mode to \"danger-full-access\"",
        alternatives: &[("max_turns", "set `proposal_timeout_seconds`")],
    };
    type Stream = Events;

    fn binary(&self) -> Option<&str> {
        given(&self.codex_binary)
    }

    fn provider(&self) -> Option<&str> {
        self.local_provider.as_deref()
    }

    fn check(&self, _: &CommonOptions) -> Result<(), String> {
        if let Some(mode) = given(&self.sandbox_mode)
            && !["workspace-write", "danger-full-access"].contains(&mode)
        {
            return Err(format!(
                "sandbox_mode is {mode:?}, in which Codex cannot edit: use \"workspace-write\""
            ));
        }
        match given(&self.local_provider) {
            None | Some("ollama" | "lmstudio") => Ok(()),
            Some(other) => Err(format!(
                "local_provider is {other:?}: use \"ollama\" or \"lmstudio\", or add the server to Codex's config.toml"
            )),
        }
    }

    fn loading(&self, common: &CommonOptions, files: &HarnessFiles) -> Loading {
        let mut loading = Loading::new(&[&["AGENTS.override.md"], &["AGENTS.md"]], &SKILLS);
        if let Some(value) = setting("project_doc_fallback_filenames", common, files) {
            let names = value.split(']').next().unwrap_or_default().split(['"', '\'']).skip(1).step_by(2);
            loading.choices.extend(names.map(|name| vec![name.to_owned()]));
        }
        loading
    }

    fn personal_places(&self, common: &CommonOptions) -> Vec<PathBuf> {
        let Some(home) = home(common) else { return Vec::new() };
        let main = ["AGENTS.override.md", "AGENTS.md"]
            .map(|name| home.join(name))
            .into_iter()
            .find(|file| file.exists());
        [main, Some(home.join("skills")), common.in_home(".agents/skills")].into_iter().flatten().collect()
    }

    fn caveats(&self, common: &CommonOptions, files: &HarnessFiles, studied: &[&Path]) -> Vec<Problem> {
        let mut problems = Vec::new();
        let is_long = |name: &&String| files.text(name).is_some_and(|text| text.len() > LONGEST_INSTRUCTIONS);
        if let Some(name) = self.loading(common, files).apply(files).chosen.iter().find(is_long)
            && setting("project_doc_max_bytes", common, files).is_none()
        {
            problems.push(Problem::new(
                format!("the solver codex loads only the first 32 KiB of {name}"),
                "shorten the file, or raise `project_doc_max_bytes` in Codex's config.toml",
            ));
        }
        let shows_descriptions =
            setting("omit_skill_descriptions", common, files).is_some_and(|value| value.starts_with("false"));
        if !shows_descriptions
            && studied.iter().any(|path| SKILLS.iter().any(|folder| path.starts_with(folder)))
        {
            problems.push(Problem::new(
                "since 0.177, the solver codex shows its model only the names of skills, so no description can draw it to one",
                "mention the skill in AGENTS.md, or set `features.omit_skill_descriptions = false` in Codex's config.toml",
            ));
        }
        problems
    }

    fn sandbox_probe(&self, common: &CommonOptions) -> Option<&'static [&'static str]> {
        let is_unconfined = given(&self.sandbox_mode) == Some("danger-full-access")
            || common.passes_any(&["--dangerously-bypass-approvals-and-sandbox", "--yolo"]);
        (!is_unconfined).then_some(&["sandbox", "--", "true"])
    }

    fn launch(&self, call: &Call, launch: &mut Launch) -> anyhow::Result<()> {
        let options = call.options;
        launch.args(["exec", "--json", "--skip-git-repo-check", "--ephemeral"]);
        launch.flag("-C", Some(call.workspace));
        launch.flag("-s", given(&self.sandbox_mode).or(Some("workspace-write")));
        launch.flag("-m", given(&options.model));
        // We do not read this file, but stand-in scripts for the Python metaharness expect to be given one.
        launch.flag("-o", Some(call.scratch.join("last_message.txt")));
        if self.use_oss || given(&self.local_provider).is_some() {
            launch.args(["--oss"]);
            launch.flag("--local-provider", given(&self.local_provider));
        }
        let quoted = |key: &str, value: &str| format!("{key}={}", Value::from(value));
        let settings = [
            Some(quoted("approval_policy", given(&self.approval_policy).unwrap_or("never"))),
            given(&options.effort).map(|effort| quoted("model_reasoning_effort", effort)),
            // Keep Codex from loading instructions or skills from enclosing folders, or memories of other candidates.
            Some("project_root_markers=[]".to_owned()),
            Some("features.memories=false".to_owned()),
            Some("features.unbounded_connection_retries=false".to_owned()),
            // A login shell reads /etc/profile, which on Debian replaces the PATH that the session was given.
            Some("allow_login_shell=false".to_owned()),
            // Other workspaces may be under /tmp. Commands get a temporary folder of their own.
            Some("sandbox_workspace_write.exclude_slash_tmp=true".to_owned()),
            self.network_access.then(|| "sandbox_workspace_write.network_access=true".to_owned()),
        ];
        for setting in settings {
            launch.flag("-c", setting);
        }
        launch.set("TMPDIR", call.scratch_folder("tmp")?);
        // Codex makes these folders read-only unless `--add-dir` names them, and that flag needs them to exist.
        for name in [".agents", ".codex"] {
            launch.flag("--add-dir", call.workspace_folder(name)?);
        }
        for folder in &options.extra_writable_dirs {
            launch.flag("--add-dir", Some(folder));
        }
        launch.args(["-"]);
        Ok(())
    }

    fn probe_server(&self, common: &CommonOptions, facts: &mut Object) -> anyhow::Result<()> {
        if self.local_provider.as_deref() != Some("ollama") {
            return Ok(());
        }
        let ollama = Ollama::probe(common)?;
        facts.extend([
            ("ollama_base_url".into(), json!(ollama.base_url)),
            ("ollama_version".into(), json!(ollama.version)),
            ("ollama_models".into(), json!(ollama.models)),
        ]);
        if let Some(model) = common.model.as_ref().filter(|model| !ollama.has(model)) {
            bail!("Ollama has no model `{model}`; run `ollama pull {model}`, or choose another with --model");
        }
        Ok(())
    }
}

fn home(common: &CommonOptions) -> Option<PathBuf> {
    common.env_path("CODEX_HOME").or_else(|| common.in_home(".codex"))
}

/// The text after `key =` in `extra_args` or a config.toml. That is enough for advice, and decides no score.
fn setting(key: &str, common: &CommonOptions, files: &HarnessFiles) -> Option<String> {
    let personal = home(common).and_then(|home| std::fs::read_to_string(home.join("config.toml")).ok());
    let mut sources =
        common.extra_args.iter().cloned().chain(files.text(".codex/config.toml")).chain(personal);
    sources.find_map(|text| {
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
        Some(lines.join("\n").split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start().to_owned())
    })
}

#[derive(Default)]
pub struct Events {
    /// Whether Codex has tried a call again since the model last replied.
    has_retried: bool,
    running_tools: u32,
}

impl Stream for Events {
    fn read(&mut self, transcript: &mut Transcript, line: &Value) -> Option<Vec<Event>> {
        let event = match line.text("type") {
            "thread.started" | "turn.started" => Event::default(),
            "item.started" | "item.updated" => {
                self.running_tools += u32::from(line["type"] == "item.started" && is_tool(&line["item"]));
                item_under_way(transcript, line)
            }
            "item.completed" => {
                let item = &line["item"];
                let event = item_completed(transcript, item);
                self.has_retried &= transcript.pending_failure.is_some();
                if is_tool(item) {
                    self.running_tools = self.running_tools.saturating_sub(1);
                    transcript.awaits_model = self.running_tools == 0;
                }
                event
            }
            "error" => {
                self.has_retried |= line.text("message").starts_with("Reconnecting");
                transcript.retrying(Failure::of_call(line.text("message"), None));
                Event::text(line.text("message"))
            }
            "turn.completed" => {
                let usage = &line["usage"];
                let usage = TokenUsage {
                    input_tokens: usage.count("input_tokens"),
                    cached_input_tokens: usage.count("cached_input_tokens"),
                    cache_write_tokens: usage.count("cache_write_input_tokens"),
                    output_tokens: usage.count("output_tokens"),
                };
                if !usage.is_zero() {
                    transcript.add_usage(usage);
                }
                transcript.verdict = Some(Ok(()));
                Event::default()
            }
            "turn.failed" => {
                let message = line["error"].text("message");
                // Codex retries what it takes for an outage, so an error that it gave up on at once is a refusal.
                let unknown = if self.has_retried { Cause::Provider } else { Cause::Request };
                let failure =
                    Failure::recognize(message, None).unwrap_or_else(|| Failure::new(unknown, message));
                transcript.verdict = Some(Err(failure));
                Event::text(message)
            }
            _ => return None,
        };
        Some(vec![event])
    }

    /// An edit that the sandbox refuses produces no event, only a line in the log.
    fn read_stderr(&self, transcript: &mut Transcript, stderr: &str) {
        if let Some(line) = stderr.lines().find(|line| line.contains("blocked by read-only sandbox")) {
            transcript.refused("file_change");
            transcript.denied(line);
        }
    }

    /// Codex never exits with 0 after a failed turn.
    fn is_exit_status_reliable(&self) -> bool {
        true
    }
}

fn is_tool(item: &Value) -> bool {
    ["command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search"]
        .contains(&item.text("type"))
}

fn item_under_way(transcript: &mut Transcript, line: &Value) -> Event {
    let item = &line["item"];
    transcript.replying();
    // A plan is completed only at the end of the turn, so it counts from its start.
    if item.text("type") == "todo_list" && line.text("type") == "item.started" {
        transcript.count_call(Tool::Plan);
    }
    Event::tool(item.text("type"), item["command"].as_str(), None)
}

fn item_completed(transcript: &mut Transcript, item: &Value) -> Event {
    let kind = item.text("type");
    let tool = match kind {
        "error" => {
            transcript.warn(item.text("message"));
            return Event::text(item.text("message"));
        }
        "agent_message" | "reasoning" => {
            transcript.replying();
            if kind == "agent_message" {
                transcript.say(item.text("text"));
            }
            return Event::text(item.text("text"));
        }
        "command_execution" => Tool::Shell,
        "file_change" => Tool::Write,
        "mcp_tool_call" | "collab_tool_call" | "web_search" => Tool::Other,
        _ => return Event::default(),
    };
    transcript.replying();
    transcript.count_call(tool);
    transcript.reply_over();
    let output = item["aggregated_output"].as_str();
    let mut event = Event::tool(kind, item["command"].as_str(), output);
    event.exit_status = item["exit_code"].as_i64();
    match (tool, item.text("status")) {
        (Tool::Shell | Tool::Write, "declined") => {
            transcript.refused(kind);
            transcript.denied("it needed an approval");
        }
        (Tool::Shell, "failed") if output.is_some_and(|output| output.starts_with("bwrap: ")) => {
            transcript.refused(kind);
            transcript.denied(item.text("aggregated_output"));
        }
        (Tool::Shell, _) => transcript.ran(item.text("command"), output.unwrap_or_default()),
        (Tool::Write, "completed" | "") => {
            event.file_changes =
                item.list("changes").iter().map(|c| transcript.wrote(c.text("path"))).collect();
        }
        _ => {}
    }
    event
}
