//! What a proposer is told: the prompt, and the files of `.metaharness/` that it points at.

use std::path::{Path, PathBuf};

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::evidence::Sample;
use super::experience::Visible;
use super::variables::{add_model_variables, of_config, of_history, of_trials, with_one_of_each};
use super::{Bootstrap, Request, SearchState};
use crate::agent::is_skills_folder;
use crate::config::{Config, Project};
use crate::input::{invalid, read_prose, to_object};
use crate::store::{Earlier, Manifest, write_bytes, write_json};
use crate::task::TaskSet;
use crate::workspace::remove_all;

const AGENT_TEMPLATE: &str = include_str!("../../proposers/prompt.md.jinja");
const MODEL_TEMPLATE: &str = include_str!("../../proposers/model.md.jinja");

/// A prompt's template.
pub(super) struct Template {
    environment: Environment<'static>,
    name: String,
    has_steering: bool,
}

impl Template {
    /// Reads the user's `file`, if there is one.
    fn new(project: &Project, file: Option<&PathBuf>, built_in: &str) -> Result<Self> {
        let file = file.map(|file| project.dir.join(file));
        let source = file.as_deref().map_or(Ok(built_in.to_owned()), read_prose)?;
        let name = file.map_or("the built-in prompt".into(), |file| file.display().to_string());
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.add_template_owned("prompt", source).map_err(|error| template_error(&name, &error))?;
        let has_steering =
            environment.get_template("prompt")?.undeclared_variables(false).contains("steering");
        Ok(Self { environment, name, has_steering })
    }

    pub fn render(&self, values: &Value) -> Result<String> {
        let template = self.environment.get_template("prompt");
        let text = template.and_then(|template| template.render(minijinja::value::Serde(values)));
        let mut text = text.map_err(|error| template_error(&self.name, &error))? + "\n";
        // `steer` promises its text to every proposal, whatever the template.
        let notes = values["steering"].as_array().into_iter().flatten().filter(|_| !self.has_steering);
        text.extend(notes.filter_map(Value::as_str).map(|note| format!("\nThe user adds: {note}\n")));
        Ok(text)
    }
}

/// The parts of a proposer's input that are the same all through a run.
pub struct Briefing {
    pub(super) for_agents: Template,
    /// For a model that is asked directly.
    pub(super) for_model: Template,
    pub(super) trace_evidence: Option<String>,
    pub bootstrap: Bootstrap,
    /// What the solvers do not load of the files that may be changed, in sentences without a full stop.
    pub solver_notes: Vec<String>,
    /// Whether files with held-out cases are missing from the workspace.
    pub has_withheld_files: bool,
    /// What the run has taken over with `--from`.
    pub earlier: Option<Earlier>,
    /// Each `prepare_command` of the search tasks.
    prepare_commands: Vec<String>,
}

impl Briefing {
    /// Reads the templates and the outside evidence, and tries the templates out.
    pub fn new(
        project: &Project,
        model_template: Option<&PathBuf>,
        prepare_commands: Vec<String>,
    ) -> Result<Self> {
        let briefing = Self {
            for_agents: Template::new(project, project.config.prompt_template.as_ref(), AGENT_TEMPLATE)?,
            for_model: Template::new(project, model_template, MODEL_TEMPLATE)?,
            trace_evidence: project.overrides.trace_evidence.as_deref().map(read_prose).transpose()?,
            bootstrap: Bootstrap::default(),
            solver_notes: Vec::new(),
            has_withheld_files: false,
            earlier: None,
            prepare_commands,
        };
        let empty = briefing.empty_variables(&project.config);
        // A loop over an empty list hides its mistakes, which would stop the run after rounds were paid for.
        for mut values in [with_one_of_each(empty.clone()), empty] {
            briefing.for_agents.render(&values)?;
            add_model_variables(&mut values);
            briefing.for_model.render(&values)?;
        }
        Ok(briefing)
    }

    /// The variables of the prompt for one candidate.
    pub(super) fn variables(
        &self,
        config: &Config,
        state: &SearchState,
        request: &Request,
        steering: &[String],
        sample: &Sample,
    ) -> Value {
        let write_paths = config.allowed_write_paths.iter().map(|entry| entry.path.trim_end_matches('/'));
        let is_loaded = |path: &&str| !self.solver_notes.iter().any(|note| note.contains(path));
        let own = json!({
            "solver_notes": self.solver_notes,
            "skills_folder": write_paths.filter(is_loaded).find(|path| is_skills_folder(path)),
            "has_withheld_files": self.has_withheld_files,
            "prepare_commands": self.prepare_commands,
            "has_trace_evidence": self.trace_evidence.is_some(),
            "steering": steering,
        });
        let parts = [
            of_config(config),
            of_history(state, request, self.earlier.as_ref()),
            of_trials(config, state, request, sample),
            own,
        ];
        Value::Object(parts.iter().flat_map(to_object).collect())
    }

    /// The same before there is any trial, to try a template out.
    pub(super) fn empty_variables(&self, config: &Config) -> Value {
        let state = SearchState {
            history: &[Manifest::default()],
            set: &TaskSet { cases: Vec::new() },
            tables: vec![None],
            axes: Vec::new(),
            frontier: Vec::new(),
        };
        let request = Request { parents: vec![Default::default()], ..Request::default() };
        self.variables(config, &state, &request, &[], &Sample::default())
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
