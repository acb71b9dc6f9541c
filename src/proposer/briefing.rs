//! What a proposer is told: the prompt, and the files of `.metaharness/` that it points at.

use std::path::Path;

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::json;

use super::experience::Visible;
use super::{Bootstrap, Request};
use crate::agent::is_skills_folder;
use crate::config::{Project, ScopeMode, TextOr};
use crate::input::{invalid, read_prose};
use crate::process::clip;
use crate::store::{Manifest, write_bytes, write_json};
use crate::strategy::figure;
use crate::workspace::remove_all;

const TEMPLATE: &str = include_str!("../../proposers/prompt.md.jinja");
/// How many earlier candidates the prompt lists. The rest are in the experience folder.
const RECENT: usize = 8;

/// The parts of a proposer's input that are the same all through a run.
pub struct Briefing {
    templates: Environment<'static>,
    template_name: String,
    trace_evidence: Option<String>,
    pub bootstrap: Bootstrap,
    /// What the solvers do not load of the files that may be changed, in sentences without a full stop.
    pub solver_notes: Vec<String>,
    /// Whether files with held-out cases are missing from the workspace.
    pub has_withheld_files: bool,
    /// Each `prepare_command` of the search tasks.
    prepare_commands: Vec<String>,
}

impl Briefing {
    /// Reads the template and the outside evidence, and tries the template out.
    pub fn new(project: &Project, prepare_commands: Vec<String>) -> Result<Self> {
        let file = project.config.prompt_template.as_ref().map(|file| project.dir.join(file));
        let source = file.as_deref().map_or(Ok(TEMPLATE.to_owned()), read_prose)?;
        let template_name = file.map_or("the built-in prompt".into(), |file| file.display().to_string());
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        templates
            .add_template_owned("prompt", source)
            .map_err(|error| template_error(&template_name, &error))?;
        let trace_evidence = project.overrides.trace_evidence.as_deref().map(read_prose).transpose()?;
        let briefing = Self {
            templates,
            template_name,
            trace_evidence,
            bootstrap: Bootstrap::default(),
            solver_notes: Vec::new(),
            has_withheld_files: false,
            prepare_commands,
        };
        let history = [Manifest::default(), Manifest::default()];
        briefing.prompt(
            project,
            &Request { parents: vec![Default::default()], ..Request::default() },
            &history,
        )?;
        Ok(briefing)
    }

    /// The prompt for one candidate, given those before it.
    pub fn prompt(&self, project: &Project, request: &Request, history: &[Manifest]) -> Result<String> {
        let config = &project.config;
        let parent = &history[request.parents[0].0];
        let best = history.iter().rfind(|manifest| manifest.was_best()).unwrap_or(parent);
        let score = |manifest: &Manifest| manifest.objective.map_or("nothing".into(), figure);
        let line = |text: &str| clip(text, 300).split_whitespace().collect::<Vec<_>>().join(" ");
        let recent = history[history.len().saturating_sub(RECENT).max(1)..].iter().map(Visible::of);
        let recent = recent.map(|seen| json!({"id": seen.candidate_id, "outcome": seen.outcome, "idea": line(seen.idea()), "reason": line(seen.reason)}));
        let agent_checks = config.agent_checks.iter().map(|(name, check)| match check {
            TextOr::Text(command) => json!({"name": name, "command": command, "rubric": null}),
            TextOr::Keys(judged) => json!({"name": name, "command": null, "rubric": judged.in_words()}),
        });
        let mut write_paths = config.allowed_write_paths.iter().map(|entry| entry.path.trim_end_matches('/'));
        let values = json!({
            "objective": config.objective,
            "constraints": config.constraints,
            "direction": config.direction,
            "score": config.score,
            "reduce": config.reduce,
            "margin": config.margin.map(figure),
            "baseline_score": score(&history[0]),
            "allowed_write_paths": config.allowed_write_paths.iter().map(|entry| &entry.path).collect::<Vec<_>>(),
            "single_class": config.write_scope_mode == ScopeMode::SingleClass,
            "agent_checks": agent_checks.collect::<Vec<_>>(),
            "skills_folder": write_paths.find(|path| is_skills_folder(path)),
            "solver_notes": self.solver_notes,
            "has_withheld_files": self.has_withheld_files,
            "prepare_commands": self.prepare_commands,
            "required_files": config.required_files,
            "validate_command": config.validate_command,
            "candidate_id": request.id,
            "parent_id": parent.candidate_id,
            "parent_score": score(parent),
            "parent_summary": format!("Of its cases, {}.", parent.evaluation_summary),
            "best_id": best.candidate_id,
            "best_score": score(best),
            "other_parent_id": request.parents.get(1),
            "conflicts": request.conflicts,
            "batch_size": request.batch_size,
            "batch_position": request.batch_position,
            "has_trace_evidence": self.trace_evidence.is_some(),
            "history": recent.collect::<Vec<_>>(),
        });
        let text = self
            .templates
            .get_template("prompt")
            .and_then(|template| template.render(minijinja::value::Serde(&values)));
        Ok(text.map_err(|error| template_error(&self.template_name, &error))? + "\n")
    }

    /// Fills `state_dir`, and removes all else from it but `experience/`.
    pub fn write(&self, state_dir: &Path, prompt: &str, with_evidence: bool) -> Result<()> {
        for entry in std::fs::read_dir(state_dir).into_iter().flatten().flatten() {
            if entry.file_name() != "experience" || !entry.file_type()?.is_dir() {
                remove_all(&entry.path())?;
            }
        }
        write_bytes(&state_dir.join("AGENTS.md"), prompt.as_bytes())?;
        write_bytes(&state_dir.join("bootstrap/summary.md"), self.bootstrap.summary().as_bytes())?;
        write_json(&state_dir.join("bootstrap/snapshot.json"), &self.bootstrap, false)?;
        let evidence = self.trace_evidence.as_ref().filter(|_| with_evidence);
        evidence.map_or(Ok(()), |text| {
            write_bytes(&state_dir.join("evidence/trace_evidence.md"), text.as_bytes())
        })
    }

    /// Fills the `.metaharness/` of a stored workspace: what the proposer was told, and pointers to the rest.
    pub fn write_stored(&self, state_dir: &Path, prompt: &str, parent: Option<&Manifest>) -> Result<()> {
        self.write(state_dir, prompt, false)?;
        let parent = parent.map(Visible::of);
        let index = json!({"parent_id": parent.as_ref().map(|parent| parent.candidate_id), "candidates_dir": "../../../.."});
        write_json(&state_dir.join("experience/index.json"), &index, false)?;
        parent.map_or(Ok(()), |parent| {
            write_json(&state_dir.join("experience/parent_summary.json"), &parent, false)
        })
    }
}

fn template_error(name: &str, error: &minijinja::Error) -> anyhow::Error {
    let detail = error.detail().map_or(error.kind().to_string(), str::to_owned);
    invalid!(
        "{name}:{}: {detail}; correct the template, whose variables are in docs/proposers.md",
        error.line().unwrap_or(1)
    )
}
