//! Reads a run folder of the Python metaharness (0.2.2 to 0.7.0) into our records. It is never written to.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail};
use chrono::DateTime;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::benchmark_name;
use crate::process::parse_json_line;
use crate::store::{
    CandidateDir, CandidateId, Leaderboard, Manifest, Origin, Outcome, RunConfig, RunDir, RunStatus, Stage,
    StopReason, Trial, TrialStatus,
};
use crate::strategy::tidy;
use crate::workspace::{Objects, STATE_DIR, TreeId};

/// Top-level folders that the Python tool's reports leave out.
const TRANSIENT: [&str; 5] = [".venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

/// The state that only a run of the Python tool needs.
#[derive(Default)]
pub struct PythonRun {
    /// How many transient files each proposal changed.
    transient: BTreeMap<CandidateId, usize>,
    /// Such a run has no snapshots, so its `workspace/` folders are stored here when they are asked for.
    store: OnceLock<TempDir>,
}

/// A run of the Python tool, in the form of our own records.
pub(super) struct Converted {
    pub config: RunConfig,
    pub manifests: Vec<Manifest>,
    pub board: Leaderboard,
    pub python: PythonRun,
}

/// Whether each task passed, by id.
type TaskResults = BTreeMap<String, bool>;

fn is_transient(path: &Path) -> bool {
    TRANSIENT.iter().any(|folder| path.starts_with(folder))
        || path.extension().is_some_and(|ending| ending == "pyc" || ending == "pyo")
}

/// Reads a JSON object, or gives `null` if there is no file. The Python tool writes `-Infinity` for a missing score,
/// which is read as `null`.
fn read(file: &Path) -> Result<Value> {
    match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Value::Null),
        Err(error) => bail!("cannot read {}: {error}", file.display()),
        Ok(bytes) => parse_json_line(&bytes).with_context(|| {
            format!("{} is damaged: not a JSON object; restore or delete it", file.display())
        }),
    }
}

/// Reads a record. A key or a metric whose value is `null` is treated as absent.
fn record<T: DeserializeOwned>(mut value: Value, file: &Path) -> Result<T> {
    if let Some(members) = value.as_object_mut() {
        members.retain(|_, value| !value.is_null());
        for metrics in members.values_mut().filter_map(Value::as_object_mut) {
            metrics.retain(|_, value| value.is_number());
        }
    }
    serde_path_to_error::deserialize(value).map_err(|error| anyhow!("{} is damaged: {error}", file.display()))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Reads the run whose `run_config.json` gave `config`.
pub(super) fn convert(dir: &RunDir, mut config: RunConfig) -> Result<Converted> {
    let mut python = PythonRun::default();
    let mut manifests = Vec::<Manifest>::new();
    let mut results = BTreeMap::<CandidateId, TaskResults>::new();
    let mut first_proposal = Value::Null;
    for id in dir.candidate_ids() {
        let folder = dir.candidate(id);
        let stored = read(&folder.manifest_file())?;
        if stored.is_null() {
            continue;
        }
        let mut manifest: Manifest = record(stored, &folder.manifest_file())?;
        if manifest.candidate_id != id {
            bail!("{} is damaged: it is not {id}'s", folder.manifest_file().display());
        }
        let proposal = read(&folder.proposal("result.json"))?;
        let evaluation = read(&folder.evaluation("result.json"))?;
        let claims = read(&folder.proposal("change_manifest.json"))?;
        python.transient.insert(id, fill_in_proposal(&mut manifest, &proposal, &claims));
        manifest.validation_summary = text(&read(&folder.validation_file())?["summary"]);
        manifest.evaluation_summary = text(&evaluation["summary"]);
        results.insert(id, task_results(&evaluation["metadata"]));
        fill_in_comparison(&mut manifest, &manifests, &results);
        manifest.origin = if id == CandidateId::BASELINE { Origin::Baseline } else { Origin::Proposer };
        manifest.round = id.0.div_ceil(config.proposal_batch_size.max(1)) as u32;
        manifest.decided_at = manifest.updated_at.clone();
        if first_proposal.is_null() {
            first_proposal = proposal["metadata"].clone();
        }
        manifests.push(manifest);
    }
    fill_in_backend(&mut config, &first_proposal);
    config.benchmark_name = benchmark_name(&config.baseline);
    config.sandbox = "off".into();
    let board = leaderboard(dir, &config, &manifests)?;
    Ok(Converted { config, manifests, board, python })
}

/// Copies a proposal's facts into the manifest. Returns how many changed files were left out as transient.
fn fill_in_proposal(manifest: &mut Manifest, proposal: &Value, claims: &Value) -> usize {
    let (transient, mut changed): (Vec<String>, Vec<String>) =
        items(&proposal["changed_files"]).map(text).partition(|path| is_transient(Path::new(path)));
    changed.sort();
    manifest.changed_files = changed;
    manifest.proposal_summary = text(&proposal["summary"]);
    // The Python tool writes 0 when a CLI reported no usage.
    let tokens = |key: &str| proposal["token_usage"][key].as_u64().filter(|&n| n > 0);
    manifest.token_input = tokens("input_tokens");
    manifest.token_output = tokens("output_tokens");
    manifest.cost_usd = proposal["cost_usd"].as_f64();
    manifest.tool_call_count = proposal["tool_call_count"].as_u64().unwrap_or(0) as u32;
    let descriptions = items(&claims["changes"]).map(|change| text(&change["description"]));
    manifest.hypothesis = descriptions.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("; ");
    manifest.predicted_fixes =
        items(&claims["changes"]).flat_map(|change| items(&change["predicted_fixes"])).map(text).collect();
    transient.len()
}

/// Both forms are read, because version 0.2.2 has only `details`, and an evaluator written against the library may
/// give only `task_results`.
fn task_results(metadata: &Value) -> TaskResults {
    let details = items(&metadata["details"]).map(|task| (text(&task["id"]), task["status"] == "passed"));
    let listed = metadata["task_results"].as_object().into_iter().flatten();
    details.chain(listed.map(|(id, result)| (id.clone(), result == "pass"))).collect()
}

/// Each task's result as a trial. Its time and output were not recorded.
pub(super) fn trials(folder: &CandidateDir, stage: Stage) -> Result<Vec<Trial>> {
    let result = read(&folder.evaluation(&format!("{}result.json", stage.prefix())))?;
    let trial = |(task, passed): (String, bool)| {
        let detail = items(&result["metadata"]["details"]).find(|detail| detail["id"] == task);
        Trial {
            task,
            case: None,
            repeat: 0,
            status: if passed { TrialStatus::Passed } else { TrialStatus::Failed },
            score: Some(passed.into()),
            input: Value::Null,
            expected: Value::Null,
            output: Value::Null,
            feedback: detail.map(|detail| text(&detail["message"])).unwrap_or_default(),
            metrics: Default::default(),
            skills: None,
            seconds: 0.0,
            round: 0,
            task_hash: String::new(),
            returncode: None,
            changed_checkout: false,
            reading: Default::default(),
            artifacts: Vec::new(),
            artifacts_left_out: Vec::new(),
            worker: None,
        }
    };
    Ok(task_results(&result["metadata"]).into_iter().map(trial).collect())
}

/// Compares the candidate with its parent, which is one of `earlier`, and puts the result into its manifest.
fn fill_in_comparison(
    manifest: &mut Manifest,
    earlier: &[Manifest],
    results: &BTreeMap<CandidateId, TaskResults>,
) {
    let after = &results[&manifest.candidate_id];
    manifest.complete = manifest.objective.is_some();
    manifest.trial_count = after.len();
    manifest.metrics = manifest.search_metrics.clone();
    let parent =
        earlier.iter().find(|other| manifest.parent_candidate_ids.first() == Some(&other.candidate_id));
    let Some(parent) = parent else { return };
    let Some(score) = manifest.objective else { return };
    manifest.compared_with = Some(parent.candidate_id);
    manifest.delta = parent.objective.map(|before| tidy(score - before));
    let changed_to = |to: bool| -> Vec<String> {
        let before = results[&parent.candidate_id].iter();
        before
            .filter(|&(id, &passed)| passed != to && after.get(id) == Some(&to))
            .map(|(id, _)| id.clone())
            .collect()
    };
    manifest.fixed = changed_to(true);
    manifest.broken = changed_to(false);
    manifest.fixed_count = manifest.fixed.len();
    manifest.broken_count = manifest.broken.len();
}

/// Copies the backend's settings from a proposal, which is the only place where they are recorded.
fn fill_in_backend(config: &mut RunConfig, metadata: &Value) {
    let mut words = items(&metadata["command"]).skip_while(|word| *word != "-m" && *word != "--model");
    config.model = words.nth(1).map(text);
    config.use_oss = metadata["use_oss"].as_bool();
    config.local_provider = metadata["local_provider"].as_str().map(str::to_owned);
    config.proposal_timeout_seconds = metadata["timeout_seconds"].as_f64();
}

fn leaderboard(dir: &RunDir, config: &RunConfig, manifests: &[Manifest]) -> Result<Leaderboard> {
    // A run name that is used again keeps the old candidates, and the old leaderboard until the new run ends.
    let is_current = |time: &str| {
        DateTime::parse_from_rfc3339(time).ok() >= DateTime::parse_from_rfc3339(&config.started_at).ok()
    };
    let stored = Some(read(&dir.leaderboard_file())?).filter(Value::is_object).unwrap_or(json!({}));
    let mut board: Leaderboard = record(stored, &dir.leaderboard_file())?;
    if board.completed_at.as_deref().is_some_and(is_current) {
        board.status = RunStatus::Finished;
        board.stop_reason = Some(StopReason::Budget);
    } else {
        let is_kept =
            |manifest: &&Manifest| manifest.outcome == Outcome::Keep && is_current(&manifest.updated_at);
        let best = manifests.iter().rfind(is_kept).map_or(CandidateId::BASELINE, |best| best.candidate_id);
        board = Leaderboard {
            best_candidate_id: Some(best),
            status: RunStatus::Interrupted,
            ..Default::default()
        };
    }
    let proposals = || manifests.iter().filter(|manifest| manifest.origin == Origin::Proposer);
    board.spent_usd = proposals().filter_map(|manifest| manifest.cost_usd).reduce(|a, b| a + b);
    board.unpriced_steps = proposals().filter(|manifest| manifest.cost_usd.is_none()).count() as u64;
    Ok(board)
}

impl PythonRun {
    /// How many of the files that this candidate changed are left out of reports.
    pub(super) fn transient_count(&self, id: CandidateId) -> usize {
        self.transient.get(&id).copied().unwrap_or(0)
    }

    /// A temporary store, which lasts as long as this value does.
    pub(super) fn objects(&self) -> Result<Objects> {
        if let Some(folder) = self.store.get() {
            return Ok(Objects::open(folder.path()));
        }
        let folder = TempDir::with_prefix("metaharness-").context("cannot create a temporary folder")?;
        Objects::create(folder.path())?;
        Ok(Objects::open(self.store.get_or_init(|| folder).path()))
    }

    /// Puts a `workspace/` folder into that store.
    pub(super) fn snapshot(&self, workspace: &Path) -> Result<TreeId> {
        self.objects()?.import(workspace, |path| path == Path::new(STATE_DIR) || is_transient(path))
    }
}
