//! Google's Gemini CLI: its command line and settings, and the events of `--output-format stream-json`.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cli::{
    Call, Cause, Cli, CliInfo, CommonOptions, Event, Failure, Fields, Launch, Stream, TokenUsage, Tool,
    ToolOutcome, Transcript, given,
};
use super::instructions::{HarnessFiles, Loading};
use crate::config::resolve;
use crate::input::merge_json;
use crate::workspace::write_scratch;

const LOCAL_MODEL: &str = "use the codex or pi backend for a local model";
/// Names the folder that holds `.gemini`.
const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
const SETTINGS: &str = ".gemini/settings.json";
/// The most attempts that Gemini accepts.
const MAX_ATTEMPTS: u32 = 10;
/// What Gemini keeps per working folder, which would carry over from one candidate to the next.
const PER_PROJECT_STATE: [&str; 3] = ["tmp", "history", "projects.json"];

/// How to run Gemini CLI. What is left out comes from its own settings.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gemini {
    /// The Gemini CLI program. Default: `gemini`.
    gemini_binary: Option<String>,
    /// The most model calls in one session.
    max_turns: Option<u32>,
    /// How often the CLI repeats a failed request before the session is given up. Default: 2.
    request_retries: Option<u32>,
    /// Only `stream-json`, the default, can be read.
    output_format: Option<String>,
    /// Gemini's own container sandbox.
    sandbox: Option<GeminiSandbox>,
    /// `yolo` (default), or `auto_edit` for edits without a shell.
    approval_mode: Option<String>,
}

/// Gemini's own sandbox.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a sandbox command such as \"docker\"")]
enum GeminiSandbox {
    /// On or off.
    Enabled(bool),
    /// The command that provides it, such as `docker` or `podman`.
    Command(String),
}

impl Cli for Gemini {
    const INFO: &'static CliInfo = &CliInfo {
        name: "gemini",
        instruction_files: &["GEMINI.md"],
        skills_folder: ".agents/skills",
        install: "npm install -g @google/gemini-cli",
        reports_cost: false,
        login_remedy: "run `gemini`, type /auth and choose an API key, which it takes from GEMINI_API_KEY, or Vertex AI; \
             a personal Google login is no longer accepted",
        tools_remedy: "remove backends.gemini.approval_mode, and check Gemini's policies and excluded tools",
        alternatives: &[
            ("use_oss", LOCAL_MODEL),
            ("local_provider", LOCAL_MODEL),
            ("network_access", "remove it, as commands have the network"),
        ],
    };
    type Stream = Events;

    fn binary(&self) -> Option<&str> {
        given(&self.gemini_binary)
    }

    fn max_turns(&self) -> Option<u32> {
        self.max_turns
    }

    fn check(&self, options: &CommonOptions) -> Result<(), String> {
        if given(&self.output_format).is_some_and(|format| format != "stream-json") {
            return Err(
                "output_format must be \"stream-json\", which carries usage and errors: remove it".into()
            );
        }
        if let Some(mode) = given(&self.approval_mode)
            && !["yolo", "auto_edit", "default"].contains(&mode)
        {
            return Err(format!(
                "approval_mode is {mode:?}, in which Gemini cannot edit: use \"yolo\" or \"auto_edit\""
            ));
        }
        thinking(options).map(drop)
    }

    fn loading(&self, common: &CommonOptions, files: &HarnessFiles) -> Loading {
        let mut loading = Loading::new(&[&["GEMINI.md"]], &[".agents/skills", ".gemini/skills"]);
        // Settings that cannot be read stop the first session, with a message of their own.
        let own = files.has(SETTINGS).then(|| files.root.to_owned());
        let settings = own
            .into_iter()
            .chain(user_home(common))
            .filter_map(|folder| read_settings(&folder.join(SETTINGS)).ok());
        for mut settings in settings {
            let names = match settings.pointer_mut("/context/fileName").map(Value::take) {
                Some(Value::Array(names)) => names,
                name => name.into_iter().collect(),
            };
            loading.choices[0].extend(names.iter().filter_map(Value::as_str).map(str::to_owned));
        }
        Loading { follows_imports: true, reads_subfolders: true, ..loading }
    }

    fn personal_places(&self, common: &CommonOptions) -> Vec<PathBuf> {
        let names = [".gemini/GEMINI.md", ".gemini/skills", ".agents/skills"];
        user_home(common).into_iter().flat_map(|home| names.map(|name| home.join(name))).collect()
    }

    fn launch(&self, call: &Call, launch: &mut Launch) -> anyhow::Result<()> {
        let options = call.options;
        launch.args(["--output-format", "stream-json"]);
        // Started from another Gemini's shell, it takes itself for interactive and exits unless this flag has a value.
        launch.args(["--prompt", " "]);
        launch.flag("--approval-mode", given(&self.approval_mode).or(Some("yolo")));
        launch.flag("--model", given(&options.model));
        for folder in &options.extra_writable_dirs {
            launch.flag("--include-directories", Some(folder));
        }
        match &self.sandbox {
            Some(GeminiSandbox::Enabled(enabled)) => launch.set("GEMINI_SANDBOX", enabled.to_string()),
            Some(GeminiSandbox::Command(command)) => launch.set("GEMINI_SANDBOX", command),
            None => {}
        }
        launch.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
        launch.set("TMPDIR", call.scratch_folder("tmp")?);

        // Gemini has no flag for a settings file, and a system settings file must belong to root. So it gets a
        // temporary home that links to the user's files, login included, and has its own settings.json.
        let user_home = resolve(&user_home(options).context("cannot find Gemini's settings: set HOME")?);
        refuse_enclosing_env(call, &user_home)?;
        let home = call.scratch_folder("gemini-home")?;
        call.scratch_folder("gemini-home/.gemini")?;
        link_home(&user_home, &home)?;
        let settings = settings(self, call, read_settings(&user_home.join(SETTINGS))?)?;
        write_scratch(&home.join(SETTINGS), format!("{settings:#}\n"))?;
        // The user's `env` must not replace this variable, or our settings would be lost. Its value was used above.
        launch.set_fixed(HOME_VARIABLE, home);
        Ok(())
    }
}

/// The folder that holds the user's `.gemini`.
fn user_home(options: &CommonOptions) -> Option<PathBuf> {
    options.env_path(HOME_VARIABLE).or_else(|| options.home())
}

/// `effort` as a setting, since there is no flag for it. It is attached to `chat-base`, which every chat model
/// extends, because Gemini replaces some model names with newer ones.
fn thinking(options: &CommonOptions) -> Result<Option<Value>, String> {
    let Some(effort) = given(&options.effort) else { return Ok(None) };
    let Some(model) = given(&options.model) else {
        return Err("effort has another form in each Gemini generation: set `model` too".into());
    };
    let config = match effort.parse::<u32>() {
        Ok(tokens) => json!({"thinkingBudget": tokens}),
        Err(_) if model.starts_with("gemini-2") => {
            return Err(format!("effort for {model} is a number of thinking tokens, such as \"8192\""));
        }
        Err(_) if ["minimal", "low", "medium", "high"].contains(&effort) => {
            json!({"thinkingLevel": effort.to_uppercase()})
        }
        Err(_) => {
            return Err(format!(
                "effort is {effort:?}: use minimal, low, medium, high or a number of tokens"
            ));
        }
    };
    Ok(Some(
        json!({"match": {"model": "chat-base"}, "modelConfig": {"generateContentConfig": {"thinkingConfig": config}}}),
    ))
}

/// Fails if Gemini would load a `.gemini/.env` from a folder above the workspace. No setting turns that off.
fn refuse_enclosing_env(call: &Call, user_home: &Path) -> anyhow::Result<()> {
    let homes = [Some(user_home.to_owned()), call.options.env_path("HOME").map(|home| resolve(&home))];
    let nearest = call.enclosing_folders().into_iter().find(|folder| folder.join(".gemini/.env").exists());
    if nearest.is_some() && !homes.contains(&nearest) && !call.workspace.join(".gemini/.env").exists() {
        bail!(
            "Gemini would load {}, which is no part of the candidate: set METAHARNESS_WORK_DIR to a folder elsewhere",
            nearest.unwrap_or_default().join(".gemini/.env").display()
        );
    }
    Ok(())
}

fn link_home(user_home: &Path, home: &Path) -> anyhow::Result<()> {
    let names =
        fs::read_dir(user_home.join(".gemini")).into_iter().flatten().flatten().map(|e| e.file_name());
    let shared = names.filter(|name| name != "settings.json" && !PER_PROJECT_STATE.iter().any(|s| name == s));
    for path in shared.map(|name| Path::new(".gemini").join(name)).chain([".env".into(), ".agents".into()]) {
        let target = user_home.join(&path);
        let link = home.join(&path);
        if target.exists() && link.symlink_metadata().is_err() {
            symlink(&target, &link).with_context(|| format!("cannot create {}", link.display()))?;
        }
    }
    Ok(())
}

fn read_settings(path: &Path) -> anyhow::Result<Value> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(json!({})),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{FEFF}'), &Default::default())
        .with_context(|| format!("{} is not valid JSON: repair it", path.display()))
}

fn settings(gemini: &Gemini, call: &Call, mut settings: Value) -> anyhow::Result<Value> {
    let ours = json!({
        "context": {"memoryBoundaryMarkers": []},
        "advanced": {"ignoreLocalEnv": true},
        "general": {"maxAttempts": call.request_retries(gemini.request_retries).saturating_add(1).min(MAX_ATTEMPTS)},
    });
    merge_json(&mut settings, &ours);
    if let Some(turns) = gemini.max_turns {
        merge_json(&mut settings, &json!({"model": {"maxSessionTurns": turns}}));
    }
    if let Some(thinking) = thinking(call.options).map_err(anyhow::Error::msg)? {
        let mut overrides = settings["modelConfigs"].list("customOverrides").to_vec();
        overrides.push(thinking);
        merge_json(&mut settings, &json!({"modelConfigs": {"customOverrides": overrides}}));
    }
    Ok(settings)
}

fn tool(name: &str) -> Tool {
    match name {
        "read_file" => Tool::Read,
        "write_file" | "replace" => Tool::Write,
        "run_shell_command" => Tool::Shell,
        "activate_skill" => Tool::Skill,
        "write_todos" | "enter_plan_mode" => Tool::Plan,
        _ => Tool::Other,
    }
}

#[derive(Default)]
pub struct Events;

impl Stream for Events {
    fn read(&mut self, transcript: &mut Transcript, line: &Value) -> Option<Vec<Event>> {
        let event = match line.text("type") {
            "init" => {
                transcript.set_model(line.text("model"));
                Event::default()
            }
            "message" if line.text("role") == "assistant" => {
                transcript.replying();
                transcript.say_more(line.text("content"));
                Event::text(line.text("content"))
            }
            // The echo of the prompt, which is stored anyway.
            "message" => return Some(Vec::new()),
            "tool_use" => {
                transcript.replying();
                let name = line.text("tool_name");
                let event = transcript.tool_call(line.text("tool_id"), name, tool(name), &line["parameters"]);
                transcript.say("");
                event
            }
            "tool_result" => {
                let outcome = match (line.text("status"), line["error"].text("type")) {
                    ("success", _) => ToolOutcome::Worked,
                    (_, "tool_not_registered" | "policy_violation") => ToolOutcome::Denied,
                    _ => ToolOutcome::Failed,
                };
                let output = line["output"].as_str().unwrap_or(line["error"].text("message"));
                transcript.tool_result(line.text("tool_id"), outcome, output)
            }
            "error" => {
                let message = line.text("message");
                if message.starts_with("Loop detected") || message.starts_with("Maximum session turns") {
                    transcript.retrying(Failure::new(Cause::Attempt, message));
                } else if line.text("severity") == "warning" {
                    transcript.warn(message);
                } else {
                    transcript.retrying(Failure::of_call(message, None));
                }
                Event::text(message)
            }
            "result" => result(transcript, line),
            _ => return None,
        };
        Some(vec![event])
    }

    /// Gemini leaves the status out of its message, and exits with it modulo 256.
    fn http_status_of_exit(&self, status: i32) -> Option<u64> {
        (400..=404).find(|&http| u64::try_from(status) == Ok(http % 256))
    }

    fn cause_of_exit(&self, status: i32) -> Cause {
        match status {
            41 => Cause::Login,
            42 | 44 | 52 => Cause::Arguments,
            55 => Cause::Untrusted,
            _ => Cause::Attempt,
        }
    }
}

fn result(transcript: &mut Transcript, line: &Value) -> Event {
    let stats = &line["stats"];
    let input_tokens = stats.count("input_tokens");
    // `output_tokens` leaves thinking out; the total has it.
    let output_tokens =
        stats.count("total_tokens").saturating_sub(input_tokens).max(stats.count("output_tokens"));
    let usage = TokenUsage {
        input_tokens,
        cached_input_tokens: stats.count("cached"),
        cache_write_tokens: 0,
        output_tokens,
    };
    transcript.usage = (!usage.is_zero() || !transcript.answered()).then_some(usage);
    // With automatic routing, a small model picks the one that does the work.
    let models = stats["models"].as_object().into_iter().flatten();
    if let Some((model, _)) = models.max_by_key(|(_, stats)| stats.count("total_tokens")) {
        transcript.set_model(model);
    }
    let error = &line["error"];
    let message = error.text("message");
    transcript.verdict = Some(match transcript.pending_failure.take() {
        _ if error.text("type") == "TerminalQuotaError" => Err(Failure::new(Cause::Quota, message)),
        _ if !message.is_empty() => Err(Failure::of_call(message, None)),
        Some(failure) => Err(failure),
        None if !matches!(line.text("status"), "success" | "") => Err(Failure::of_call("", None)),
        None if usage.is_zero() && !transcript.answered() => Err(Failure::new(
            Cause::Attempt,
            "Gemini sent no request, as happens when the prompt is too long",
        )),
        None => Ok(()),
    });
    Event::text(message)
}
