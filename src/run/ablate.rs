//! `metaharness ablate`: the baseline against itself less some files, paired, as a run of two candidates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::error::MeasureError;
use super::events::{Event, Observer};
use super::record::commit_round;
use super::state::Run;
use super::study::{resumed_mode, study};
use super::verdict_anomalies::Examination;
use super::verdict_claims::{COSTS, compared_metrics, enter};
use super::verdict_plan::{verdict_plan, without_claim_from_one_case};
use super::verdict_sources::mutations_only;
use super::{Ended, Plan, RunChoice, RunError};
use crate::agent::AGENTS;
use crate::config::{Mode, Overrides, Pattern, RunOptions, Split};
use crate::input::invalid;
use crate::stats::{Moments, Paired, net};
use crate::store::{
    CandidateId, Manifest, MutationsOnly, Origin, Outcome, SourceFigures, Stage, StopReason, Verdict,
    write_bytes, write_json,
};
use crate::strategy::{Conclusion, VerdictStatus, conclude, tidy};
use crate::workspace::TreeId;

const WITHOUT: CandidateId = CandidateId(1);

/// `ablation.json`: what the files do.
#[derive(Serialize)]
pub struct Ablation {
    pub files: Vec<String>,
    /// `improved` means that the score is better with the files.
    pub status: VerdictStatus,
    pub score: Effect,
    pub p_value: Option<f64>,
    pub cases: usize,
    pub groups: Option<usize>,
    pub repeats: u32,
    pub more_cases: Option<usize>,
    pub more_groups: Option<usize>,
    /// The score by the tasks' source. `baseline` is without the files, and `best` is with them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, SourceFigures>,
    pub mutations_only: Option<MutationsOnly>,
    /// Why the figures support no claim, if the trials did not look like a measurement.
    pub voided: Option<String>,
    /// What else was odd about the trials.
    pub warnings: Vec<String>,
    /// Means per trial, of those that the trials report.
    pub costs: BTreeMap<&'static str, Effect>,
}

/// One figure with and without the files.
#[derive(Serialize)]
pub struct Effect {
    pub with: f64,
    pub without: f64,
    /// `with` less `without`.
    pub delta: f64,
    pub ci95: Option<[f64; 2]>,
}

/// Compares the project at `path` with and without `files`. There is no result if the run stopped early.
pub fn ablate(
    path: &Path,
    files: Vec<String>,
    overrides: Overrides,
    choice: RunChoice,
    observer: Observer,
) -> Result<(Ended, Option<Ablation>)> {
    let files = match resumed_mode(path, &choice, "ablate", "ablation")? {
        Some(Mode::Ablate { files: stored }) if files.is_empty() || files == stored => stored,
        Some(Mode::Ablate { files: stored }) => {
            return Err(invalid!(
                "that run leaves out {}; name no files, or start a new run",
                stored.join(", ")
            ));
        }
        _ => {
            if let Some(why) = files.iter().find_map(|file| Pattern::parse(file).err()) {
                return Err(invalid!("FILE {why}"));
            }
            // Agent tasks may need these files in the write scope even to load.
            let options =
                RunOptions { mode: Mode::Ablate { files: with_usual(&files) }, overrides: overrides.clone() };
            choose_files(&Plan::load(path, options)?, files)?
        }
    };
    let options = RunOptions { mode: Mode::Ablate { files: files.clone() }, overrides };
    let mut ablation = None;
    let ended = study(path, options, &choice, observer, |run| {
        ablation = Some(compare(run, files)?);
        Ok(StopReason::Budget)
    })?;
    Ok((ended, ablation))
}

/// The files that were named, or else every agent CLI's instruction file.
fn with_usual(named: &[String]) -> Vec<String> {
    let usual: BTreeSet<&str> = AGENTS.iter().filter_map(|kind| Some(kind.cli?.instruction_file)).collect();
    if named.is_empty() { usual.into_iter().map(str::to_owned).collect() } else { named.to_vec() }
}

/// The files that were named, checked, or else the instruction files that the baseline has.
fn choose_files(plan: &Plan, named: Vec<String>) -> Result<Vec<String>> {
    let baseline = plan.baseline()?;
    let folder = plan.project.baseline_dir.display();
    for (file, pattern) in named.iter().zip(Pattern::list(&named)) {
        if !baseline.paths().any(|path| pattern.covers(path)) {
            return Err(invalid!(
                "{file}: not in the baseline; name a file of {folder} that git does not ignore"
            ));
        }
    }
    let mut files = with_usual(&named);
    if named.is_empty() {
        files.retain(|name| baseline.paths().any(|path| path == Path::new(name)));
    }
    if files.is_empty() {
        return Err(invalid!(
            "{folder}: has no AGENTS.md, CLAUDE.md or GEMINI.md; name the files to leave out"
        ));
    }
    Ok(files)
}

fn compare(run: &mut Run, files: Vec<String>) -> Result<Ablation, RunError> {
    let sign = run.sign();
    let patterns = Pattern::list(&files);
    let with = run.context.baseline;
    let without =
        run.context.objects().without(with, |path| patterns.iter().any(|file| file.covers(path)))?;
    let arms = [run.runner.add(CandidateId::BASELINE, with)?, run.runner.add(WITHOUT, without)?];
    run.events.send(Event::Scoring { candidate: WITHOUT })?;
    let plan = verdict_plan(run);
    let metrics = compared_metrics(run);
    let (_, mut trials) = run.driver.trials(&mut run.runner, None);
    trials.metrics = metrics;
    let concluded = conclude(&plan, arms[0], arms[1], &mut trials);
    let names = ["the side with the files", "the side without the files"];
    let examination = Examination { stage: Stage::Search, arms, names, schedule: trials.schedule };
    run.verify_scoring_files()?;
    let mut verdict = Verdict::without_figures(Split::Search, WITHOUT, plan.weights.len());
    let set = run.plan.sets.for_verdict();
    verdict.groups = set.count_groups();
    let removal = match concluded {
        Ok(conclusion) => {
            examination.review(run, without_claim_from_one_case(run.plan, conclusion), &mut verdict)?
        }
        Err(MeasureError::NoScore(why)) => return Err(anyhow!("{why}").into()),
        Err(MeasureError::Batch(error)) => return Err(error.into()),
    };
    if arms
        .iter()
        .all(|&arm| run.runner.table(Stage::Search, arm).share_broken(&run.plan.sets.search, false) == 1.0)
    {
        return Err(anyhow!(
            "every trial crashed or timed out, with and without the files; `metaharness check` shows why"
        )
        .into());
    }
    if run.history.is_empty() {
        commit_arms(run, &files, without, &removal)?;
    }
    // As in any run, the leaderboard's verdict is on the change: here, on removing the files.
    verdict.baseline_broken = run.runner.table(Stage::Search, arms[0]).broken();
    verdict.best_broken = run.runner.table(Stage::Search, arms[1]).broken();
    enter(&mut verdict, removal.clone(), run);
    verdict.mutations_only = mutations_only(set, verdict.delta, &verdict.sources, sign);
    // Adding 0 keeps a difference of 0 from becoming -0.
    let turned = |value: f64| tidy(-value) + 0.0;
    let turned_ends = |[low, high]: [f64; 2]| [high, low].map(turned);
    let turned_figures = |figures: &SourceFigures| SourceFigures {
        baseline: figures.best,
        best: figures.baseline,
        delta: turned(figures.delta),
        ci95: figures.ci95.map(turned_ends),
        ..*figures
    };
    let ablation = Ablation {
        files,
        status: match removal.status {
            VerdictStatus::Improved => VerdictStatus::Regressed,
            VerdictStatus::Regressed => VerdictStatus::Improved,
            other => other,
        },
        score: Effect {
            with: tidy(removal.baseline * sign),
            without: tidy(removal.best * sign),
            delta: turned(removal.delta * sign),
            ci95: verdict.ci95.map(turned_ends),
        },
        p_value: removal.p_value,
        cases: removal.cases,
        groups: verdict.groups,
        repeats: removal.repeats,
        more_cases: removal.more_cases,
        more_groups: verdict.more_groups,
        sources: verdict
            .sources
            .iter()
            .map(|(source, figures)| (source.clone(), turned_figures(figures)))
            .collect(),
        mutations_only: mutations_only(set, verdict.delta, &verdict.sources, -sign),
        voided: verdict.voided.clone(),
        warnings: verdict.warnings.clone(),
        costs: COSTS.into_iter().filter_map(|name| Some((name, effect_on(run, name, arms)?))).collect(),
    };
    write_json(&run.dir.ablation_file(), &ablation, true)?;
    run.events.send(Event::Verdict(&verdict))?;
    run.board.verdict = Some(verdict);
    Ok(ablation)
}

fn commit_arms(
    run: &mut Run,
    files: &[String],
    without: TreeId,
    removal: &Conclusion,
) -> Result<(), RunError> {
    let with = run.context.baseline;
    let objects = run.context.objects();
    write_bytes(&run.dir.candidate(WITHOUT).proposal("workspace.diff"), &objects.patch(with, without)?)?;
    let both = Manifest { valid: true, round_size: 2, cost_usd: Some(0.0), ..Manifest::default() };
    let smaller = Manifest {
        candidate_id: WITHOUT,
        parent_candidate_ids: vec![CandidateId::BASELINE],
        tree: Some(without),
        proposal_applied: true,
        proposal_summary: format!("without {}", files.join(", ")),
        changed_files: objects
            .changes(Some(with), without)?
            .iter()
            .map(|change| change.path.to_string())
            .collect(),
        compared_with: Some(CandidateId::BASELINE),
        delta: Some(tidy(removal.delta * run.sign())),
        outcome: if removal.status == VerdictStatus::Improved { Outcome::Keep } else { Outcome::Discard },
        outcome_summary: "decided by the verdict".into(),
        ..both.clone()
    };
    let baseline = Manifest {
        origin: Origin::Baseline,
        outcome: Outcome::Baseline,
        outcome_summary: "the starting point".into(),
        tree: Some(with),
        ..both
    };
    commit_round(run, vec![baseline, smaller])
}

/// The paired difference in a metric, over the cases for which both arms report it. A group is one observation.
fn effect_on(run: &Run, name: &str, arms: [usize; 2]) -> Option<Effect> {
    let mean = |arm: usize, case: usize| {
        let trials = run.runner.table(Stage::Search, arm).0.range((case, 0)..=(case, u32::MAX));
        let values: Moments = trials.filter_map(|(_, trial)| trial.figure(name)).collect();
        (values.count > 0).then_some(values.mean)
    };
    let mut with = Moments::default();
    let mut without = Moments::default();
    let mut clusters = BTreeMap::<usize, Vec<f64>>::new();
    for (case, cluster) in run.plan.sets.search.cluster_of().into_iter().enumerate() {
        let Some(pair) = mean(arms[0], case).zip(mean(arms[1], case)) else { continue };
        with.add(pair.0);
        without.add(pair.1);
        clusters.entry(cluster).or_default().push(pair.0 - pair.1);
    }
    // The shares are scaled so that their mean is the mean over the cases.
    let scale = clusters.len() as f64 / f64::from(with.count);
    let shares: Vec<f64> = clusters.into_values().map(|differences| scale * net(differences)).collect();
    let test = Paired::over_cases(&shares, without.mean.abs());
    (with.count > 0).then(|| Effect {
        with: tidy(with.mean),
        without: tidy(without.mean),
        delta: tidy(with.mean - without.mean),
        ci95: test.map(|test| test.ci95().map(tidy)),
    })
}
