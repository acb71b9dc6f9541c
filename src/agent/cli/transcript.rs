//! What has happened so far in an attempt, in terms that all the CLIs share, and in bounded memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::event::{Event, LABEL_LIMIT};
use super::failure::Failure;
use super::report::TokenUsage;
use super::skills::{skill_at, skills_printed};
use crate::process::clip;

const ANSWER_LIMIT: usize = 64 * 1024;
const FILE_LIMIT: usize = 1000;
const OPEN_CALL_LIMIT: usize = 256;
const COMMAND_LIMIT: usize = 8 * 1024;
const WARNING_LIMIT: usize = 20;
/// How many login or quota errors in a row end the session. One or two may only mean that the CLI is about to renew its
/// login token.
const MOST_PERMANENT_FAILURES: u32 = 3;

/// What a tool does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Read,
    Write,
    Shell,
    Plan,
    /// Loads a skill by its name.
    Skill,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolOutcome {
    Worked,
    Failed,
    /// The CLI would not run it.
    Denied,
}

#[derive(Debug)]
struct OpenCall {
    id: String,
    name: String,
    tool: Tool,
    path: Option<String>,
    /// The command of a shell, or the name of a skill.
    argument: String,
}

#[derive(Debug, Default)]
pub struct Transcript {
    /// The paths of the working folder, with and without links resolved. They are stripped from the paths of files.
    pub workspace: Vec<PathBuf>,
    /// Whether any event of the CLI came, as opposed to a stand-in's output.
    pub started: bool,
    /// The final result of the attempt, as the CLI reported it.
    pub verdict: Option<Result<(), Failure>>,
    /// An error that the CLI may yet recover from.
    pub pending_failure: Option<Failure>,
    permanent_failures: u32,
    /// Whether the CLI has started work in the background, after which it may go on beyond a successful result.
    pub has_background_work: bool,
    /// Whether every tool has given its result, so that the next move is the model's.
    pub awaits_model: bool,
    pub final_text: String,
    pub usage: Option<TokenUsage>,
    pub cost_usd: Option<f64>,
    pub model: Option<String>,
    pub turns: u32,
    in_reply: bool,
    pub tool_calls: u32,
    open_calls: VecDeque<OpenCall>,
    pub files_read: BTreeMap<String, u32>,
    pub files_written: BTreeMap<String, u32>,
    /// The names of the skills that were loaded.
    pub skills: BTreeSet<String>,
    planned: bool,
    pub planned_before_edit: Option<bool>,
    /// Whether an edit or a command was allowed to run.
    pub acted: bool,
    /// Why the first refused edit or command was refused.
    pub denial: Option<String>,
    pub refused_tools: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Transcript {
    pub fn finished(&self) -> bool {
        let is_final =
            self.verdict.as_ref().is_some_and(|verdict| verdict.is_err() || !self.has_background_work);
        is_final || self.permanent_failures >= MOST_PERMANENT_FAILURES
    }

    pub fn answered(&self) -> bool {
        self.turns > 0
    }

    pub fn working_in(&mut self, folder: &str) {
        if self.workspace.is_empty() && !folder.is_empty() {
            self.workspace.push(clip(folder, LABEL_LIMIT).into_owned().into());
        }
    }

    pub fn set_model(&mut self, model: &str) {
        if !model.is_empty() {
            self.model = Some(clip(model, LABEL_LIMIT).into_owned());
        }
    }

    pub fn add_usage(&mut self, usage: TokenUsage) {
        self.usage = Some(self.usage.unwrap_or_default().plus(usage));
    }

    /// The model produced something, so earlier errors are over.
    pub fn replying(&mut self) {
        if !self.in_reply {
            self.turns = self.turns.saturating_add(1);
            self.in_reply = true;
        }
        self.awaits_model = false;
        self.verdict = None;
        self.pending_failure = None;
        self.permanent_failures = 0;
    }

    /// Whatever the model produces next belongs to a new reply.
    pub fn reply_over(&mut self) {
        self.in_reply = false;
    }

    pub fn retrying(&mut self, failure: Failure) {
        self.permanent_failures =
            if failure.is_permanent() { self.permanent_failures.saturating_add(1) } else { 0 };
        self.pending_failure = Some(failure);
        self.reply_over();
    }

    /// A whole message of the model, which replaces the one before.
    pub fn say(&mut self, text: &str) {
        self.final_text = clip(text, ANSWER_LIMIT).into_owned();
        self.planned |= is_plan(text);
    }

    /// The next piece of a message.
    pub fn say_more(&mut self, text: &str) {
        let room = ANSWER_LIMIT.saturating_sub(self.final_text.len());
        self.final_text.push_str(&text[..text.floor_char_boundary(room)]);
    }

    pub fn warn(&mut self, warning: &str) {
        let warning = clip(warning, LABEL_LIMIT).into_owned();
        if self.warnings.len() < WARNING_LIMIT && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Counts a call of a tool, whenever its result comes.
    pub fn count_call(&mut self, tool: Tool) {
        self.tool_calls = self.tool_calls.saturating_add(1);
        self.planned |= tool == Tool::Plan || is_plan(&self.final_text);
        if tool == Tool::Write {
            self.planned_before_edit.get_or_insert(self.planned);
        }
    }

    /// The model asked for a tool. `tool_result` follows with the same id.
    pub fn tool_call(&mut self, id: &str, name: &str, tool: Tool, arguments: &Value) -> Event {
        self.count_call(tool);
        let path = ["file_path", "path", "notebook_path"].iter().find_map(|key| arguments[key].as_str());
        let path = path.map(|path| self.relative(path));
        let argument = ["skill", "command", "name"].iter().find_map(|key| arguments[key].as_str());
        if self.open_calls.len() == OPEN_CALL_LIMIT {
            self.open_calls.pop_front();
        }
        self.open_calls.push_back(OpenCall {
            id: clip(id, LABEL_LIMIT).into_owned(),
            name: clip(name, LABEL_LIMIT).into_owned(),
            tool,
            path,
            argument: clip(argument.unwrap_or_default(), COMMAND_LIMIT).into_owned(),
        });
        let shown = clip(&arguments.to_string(), LABEL_LIMIT).into_owned();
        Event { arguments: Some(shown), ..Event::tool(name, arguments["command"].as_str(), None) }
    }

    pub fn tool_result(&mut self, id: &str, outcome: ToolOutcome, output: &str) -> Event {
        self.reply_over();
        let position = self.open_calls.iter().position(|call| call.id == id);
        let Some(call) = position.and_then(|position| self.open_calls.remove(position)) else {
            return Event::tool("", None, Some(output));
        };
        self.awaits_model = self.open_calls.is_empty();
        if outcome == ToolOutcome::Denied {
            self.refused(&call.name);
        }
        let mut event = Event::tool(&call.name, None, Some(output));
        // The CLI is right to refuse a path outside the workspace, so that is not a sign of wrong permissions.
        let outside = call.path.as_ref().is_some_and(|path| path.starts_with('/') || path.starts_with("../"));
        match (outcome, call.tool, call.path) {
            (ToolOutcome::Denied, Tool::Write | Tool::Shell, _) if !outside => self.denied(output),
            (ToolOutcome::Denied, ..) => self.warn(&format!("{} was refused: {output}", call.name)),
            (ToolOutcome::Worked, Tool::Read, Some(path)) => {
                self.loaded(skill_at(&path));
                count_file(&mut self.files_read, path);
            }
            (ToolOutcome::Worked, Tool::Skill, _) => {
                self.loaded([call.argument.trim_start_matches('/').into()])
            }
            (ToolOutcome::Worked, Tool::Write, Some(path)) => event.file_changes.push(self.wrote(&path)),
            (_, Tool::Shell, _) => self.ran(&call.argument, output),
            (_, Tool::Write, _) => self.acted = true,
            _ => {}
        }
        event
    }

    /// Notes a shell command that was allowed to run, whether or not it succeeded.
    pub fn ran(&mut self, command: &str, output: &str) {
        self.acted = true;
        self.loaded(skills_printed(command, output));
    }

    fn loaded(&mut self, skills: impl IntoIterator<Item = String>) {
        for name in skills {
            if !name.is_empty() && self.skills.len() < FILE_LIMIT {
                self.skills.insert(clip(&name, LABEL_LIMIT).into_owned());
            }
        }
    }

    /// Notes the name of a tool that the CLI would not run.
    pub fn refused(&mut self, tool: &str) {
        if !tool.is_empty() && self.refused_tools.len() < WARNING_LIMIT {
            self.refused_tools.insert(clip(tool, LABEL_LIMIT).into_owned());
        }
    }

    pub fn denied(&mut self, reason: &str) {
        self.warn(&format!("an edit or a command was refused: {reason}"));
        self.denial.get_or_insert_with(|| clip(reason, LABEL_LIMIT).into_owned());
    }

    /// Counts a written file and returns its path within the workspace.
    pub fn wrote(&mut self, path: &str) -> String {
        let path = self.relative(path);
        self.acted = true;
        count_file(&mut self.files_written, path.clone());
        path
    }

    fn relative(&self, path: &str) -> String {
        let inside = self.workspace.iter().find_map(|root| Path::new(path).strip_prefix(root).ok()?.to_str());
        clip(inside.unwrap_or(path).trim_start_matches("./"), LABEL_LIMIT).into_owned()
    }
}

fn count_file(counts: &mut BTreeMap<String, u32>, path: String) {
    if counts.len() < FILE_LIMIT || counts.contains_key(&path) {
        let count = counts.entry(path).or_default();
        *count = count.saturating_add(1);
    }
}

/// Whether the text lists at least two numbered or check-box steps.
fn is_plan(text: &str) -> bool {
    let is_step = |line: &&str| {
        let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
        line.starts_with("- [ ]")
            || (rest.len() < line.len() && (rest.starts_with(". ") || rest.starts_with(") ")))
    };
    text.lines().map(str::trim_start).filter(is_step).nth(1).is_some()
}
