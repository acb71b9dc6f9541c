//! OpenAI's Codex: its command line, and the events of `codex exec --json`.

use serde_json::Value;

use super::event::{Event, Fields};
use super::failure::Failure;
use super::launch::{Call, Launch, given};
use super::report::TokenUsage;
use super::transcript::{Tool, Transcript};
use crate::config::AgentOptions;

pub(super) fn check(options: &AgentOptions) -> Result<(), String> {
    if let Some(mode) = given(&options.sandbox_mode)
        && !["workspace-write", "danger-full-access"].contains(&mode)
    {
        return Err(format!("sandbox_mode is {mode:?}, in which Codex cannot edit: use \"workspace-write\""));
    }
    match given(&options.local_provider) {
        None | Some("ollama" | "lmstudio") => Ok(()),
        Some(other) => Err(format!(
            "local_provider is {other:?}: use \"ollama\" or \"lmstudio\", or add the server to Codex's config.toml"
        )),
    }
}

pub(super) fn launch(call: &Call, launch: &mut Launch) -> anyhow::Result<()> {
    let options = call.options;
    launch.args(["exec", "--json", "--skip-git-repo-check", "--ephemeral"]);
    launch.flag("-C", Some(call.workspace));
    launch.flag("-s", given(&options.sandbox_mode).or(Some("workspace-write")));
    launch.flag("-m", given(&options.model));
    // Unread by us, but stand-in scripts for the Python metaharness expect a file to write to.
    launch.flag("-o", Some(call.scratch.join("last_message.txt")));
    if options.use_oss || given(&options.local_provider).is_some() {
        launch.args(["--oss"]);
        launch.flag("--local-provider", given(&options.local_provider));
    }
    let quoted = |key: &str, value: &str| format!("{key}={}", Value::from(value));
    let settings = [
        Some(quoted("approval_policy", given(&options.approval_policy).unwrap_or("never"))),
        given(&options.effort).map(|effort| quoted("model_reasoning_effort", effort)),
        // No instructions or skills from enclosing folders, and no memories of other candidates.
        Some("project_root_markers=[]".to_owned()),
        Some("features.memories=false".to_owned()),
        Some("features.unbounded_connection_retries=false".to_owned()),
        // Other workspaces may be under /tmp. Commands get a temporary folder of their own.
        Some("sandbox_workspace_write.exclude_slash_tmp=true".to_owned()),
        options.network_access.then(|| "sandbox_workspace_write.network_access=true".to_owned()),
    ];
    for setting in settings {
        launch.flag("-c", setting);
    }
    launch.set("TMPDIR", call.scratch_folder("tmp")?);
    // These are read-only unless named, and can be named only if they exist.
    for name in [".agents", ".codex"] {
        launch.flag("--add-dir", call.workspace_folder(name)?);
    }
    for folder in &options.extra_writable_dirs {
        launch.flag("--add-dir", Some(folder));
    }
    launch.args(["-"]);
    Ok(())
}

/// The events for a line, or `None` if its type is unknown.
pub(super) fn read(transcript: &mut Transcript, line: &Value) -> Option<Vec<Event>> {
    let event = match line.text("type") {
        "thread.started" | "turn.started" => Event::default(),
        "item.started" | "item.updated" => item_under_way(transcript, line),
        "item.completed" => item_completed(transcript, &line["item"]),
        "error" => {
            transcript.retrying(Failure::of_call(line.text("message"), None));
            Event::text(line.text("message"))
        }
        "turn.completed" => {
            let usage = &line["usage"];
            let usage = TokenUsage {
                input_tokens: usage.count("input_tokens"),
                cached_input_tokens: usage.count("cached_input_tokens"),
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
            transcript.verdict = Some(Err(Failure::of_call(message, None)));
            Event::text(message)
        }
        _ => return None,
    };
    Some(vec![event])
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
    match (tool, item.text("status")) {
        (Tool::Shell | Tool::Write, "declined") => transcript.denied("it needed an approval"),
        (Tool::Shell, "failed") if output.is_some_and(|output| output.starts_with("bwrap: ")) => {
            transcript.denied(item.text("aggregated_output"));
        }
        (Tool::Shell, _) => transcript.acted = true,
        (Tool::Write, "completed" | "") => {
            event.file_changes =
                item.list("changes").iter().map(|c| transcript.wrote(c.text("path"))).collect();
        }
        _ => {}
    }
    event
}

/// An edit that the sandbox refuses produces no event, only a line in the log.
pub(super) fn read_stderr(transcript: &mut Transcript, stderr: &str) {
    if let Some(line) = stderr.lines().find(|line| line.contains("blocked by read-only sandbox")) {
        transcript.denied(line);
    }
}
