//! `metaharness ablate`: the baseline against itself less some files, paired, as a run of two candidates.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::events::{Event, Observer};
use super::open::{RunChoice, open};
use super::plan::{SANDBOX_FIX, Sandbox};
use super::run::{Ended, Engine, with_engine};
use super::verdict::enter;
use crate::agent::Cli;
use crate::config::{Overrides, Pattern, Project, Split, runs_dir_of};
use crate::eval::{Measured, OutOfMoney};
use crate::input::invalid;
use crate::stats::{Moments, Paired};
use crate::store::{
    CandidateId, Manifest, Origin, Outcome, RunDir, Stage, StopReason, Verdict, write_bytes, write_json,
};
use crate::strategy::{Conclusion, VerdictStatus, conclude, tidy};
use crate::workspace::{Baseline, TreeId};

const WITHOUT: CandidateId = CandidateId(1);
/// What the files may cost or save.
const COSTS: [&str; 4] = ["cost_usd", "tokens", "turns", "seconds"];

/// `ablation.json`: what the files do.
#[derive(Serialize)]
pub struct Ablation {
    pub files: Vec<String>,
    /// `improved` means that the score is better with the files.
    pub status: VerdictStatus,
    pub score: Effect,
    pub p_value: Option<f64>,
    pub cases: usize,
    pub repeats: u32,
    pub more_cases: Option<usize>,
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
    mut overrides: Overrides,
    mut choice: RunChoice,
    observer: Observer,
) -> Result<(Ended, Option<Ablation>)> {
    let runs_dir = runs_dir_of(path);
    let ablated = |run: &RunDir| run.config().ok()?.overrides.ablate;
    if choice.resume && choice.name.is_none() {
        let missing = || invalid!("{}: no ablation to resume; leave out --resume", runs_dir.display());
        choice.name = Some(RunDir::newest(&runs_dir, true).ok_or_else(missing)?.id());
    }
    let named = choice.name.as_ref().filter(|_| choice.resume).map(|name| RunDir::named(&runs_dir, name));
    let files = match named.transpose()?.as_ref().and_then(ablated) {
        Some(stored) if files.is_empty() || files == stored => stored,
        Some(stored) => {
            return Err(invalid!(
                "that run leaves out {}; name no files, or start a new run",
                stored.join(", ")
            ));
        }
        None => choose_files(&Project::load(path, overrides.clone())?, files)?,
    };
    let patterns = Pattern::list(&files);
    (overrides.ablate, overrides.budget) = (Some(files.clone()), Some(0));
    let opened = open(path, overrides, &choice)?;
    let (run, mut warnings, mut ablation) = (opened.run.clone(), opened.warnings.clone(), None);
    if let Sandbox::Unavailable(why) = &opened.sandbox {
        warnings.push(format!("no sandbox ({why}): a solver can read the repository; {SANDBOX_FIX}"));
    }
    let result = with_engine(opened, observer, |engine| {
        warnings.into_iter().try_for_each(|warning| engine.herald.warn(warning))?;
        let ending = match engine.compare(files, &patterns) {
            Err(error) if error.is::<OutOfMoney>() => Ok(StopReason::MaxUsd),
            compared => compared.map(|found| ablation = Some(found)).map(|()| StopReason::Budget),
        };
        engine.stop(ending)
    });
    Ok((Ended { run, error: result.err() }, ablation))
}

/// The files that were named, checked, or else the instruction files that the baseline has.
fn choose_files(project: &Project, named: Vec<String>) -> Result<Vec<String>> {
    let baseline = Baseline::of(project)?;
    let folder = project.baseline_dir.display();
    for file in &named {
        let pattern = Pattern::parse(file).map_err(|why| invalid!("FILE {why}"))?;
        if !baseline.paths().any(|path| pattern.covers(path)) {
            return Err(invalid!(
                "{file}: not in the baseline; name a file of {folder} that git does not ignore"
            ));
        }
    }
    let usual: std::collections::BTreeSet<&str> = Cli::ALL.map(Cli::instruction_file).into();
    let present = usual.into_iter().filter(|name| baseline.paths().any(|path| path == Path::new(name)));
    match if named.is_empty() { present.map(str::to_owned).collect() } else { named } {
        files if files.is_empty() => {
            Err(invalid!("{folder}: has no AGENTS.md, CLAUDE.md or GEMINI.md; name the files to leave out"))
        }
        files => Ok(files),
    }
}

impl Engine<'_> {
    fn compare(&mut self, files: Vec<String>, patterns: &[Pattern]) -> Result<Ablation> {
        self.board = Default::default();
        self.write_leaderboard()?;
        let (with, sign, plan) = (self.site.baseline, self.config().direction.sign(), self.verdict_plan());
        let without =
            self.site.objects.without(with, |path| patterns.iter().any(|file| file.covers(path)))?;
        let arms = [self.bench.enrol(CandidateId::BASELINE, with)?, self.bench.enrol(WITHOUT, without)?];
        self.herald.tell(Event::Scoring { candidate: WITHOUT })?;
        let concluded = self
            .referee
            .with_trials(&mut self.bench, None, |_, trials| conclude(&plan, arms[0], arms[1], trials));
        self.verify_seal()?;
        let removal = self.temper(concluded?);
        if arms.iter().all(|&arm| {
            self.bench.sheet(Stage::Search, arm).share_broken(&self.plan.project.search, false) == 1.0
        }) {
            anyhow::bail!(
                "every trial crashed or timed out, with and without the files; `metaharness check` shows why"
            );
        }
        if self.history.is_empty() {
            self.commit_arms(&files, without, &removal)?;
        }
        // As in any run, the leaderboard's verdict is on the change: here, on removing the files.
        let mut verdict = Verdict::without_figures(Split::Search, WITHOUT, removal.cases);
        enter(&mut verdict, removal.clone(), sign);
        let turned = |value: f64| tidy(-value) + 0.0;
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
                ci95: verdict.ci95.map(|[low, high]| [high, low].map(turned)),
            },
            p_value: removal.p_value,
            cases: removal.cases,
            repeats: removal.repeats,
            more_cases: removal.more_cases,
            costs: COSTS.into_iter().filter_map(|name| Some((name, self.effect_on(name, arms)?))).collect(),
        };
        write_json(&self.run.ablation_file(), &ablation, true)?;
        self.herald.tell(Event::Verdict(&verdict))?;
        self.board.verdict = Some(verdict);
        Ok(ablation)
    }

    fn commit_arms(&mut self, files: &[String], without: TreeId, removal: &Conclusion) -> Result<()> {
        let (with, objects) = (self.site.baseline, &self.site.objects);
        write_bytes(&self.run.candidate(WITHOUT).proposal("workspace.diff"), &objects.patch(with, without)?)?;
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
            delta: Some(tidy(removal.delta * self.config().direction.sign())),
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
        self.commit_round(vec![baseline, smaller])
    }

    /// The paired difference in a metric, over the cases for which both arms report it.
    fn effect_on(&self, name: &str, arms: [usize; 2]) -> Option<Effect> {
        let figure = |trial: &Measured| {
            trial.metrics.get(name).copied().or((name == "seconds").then_some(trial.seconds))
        };
        let mean = |arm: usize, case: usize| {
            let trials = self.bench.sheet(Stage::Search, arm).0.range((case, 0)..=(case, u32::MAX));
            let values: Moments = trials.filter_map(|(_, trial)| figure(trial)).collect();
            (values.count > 0).then_some(values.mean)
        };
        let cases = 0..self.plan.project.search.cases.len();
        let pairs: Vec<(f64, f64)> =
            cases.filter_map(|case| mean(arms[0], case).zip(mean(arms[1], case))).collect();
        let [with, without]: [Moments; 2] =
            [pairs.iter().map(|pair| pair.0).collect(), pairs.iter().map(|pair| pair.1).collect()];
        let differences: Vec<f64> = pairs.iter().map(|(with, without)| with - without).collect();
        let test = Paired::over_cases(&differences, without.mean.abs());
        (!pairs.is_empty()).then(|| Effect {
            with: tidy(with.mean),
            without: tidy(without.mean),
            delta: tidy(with.mean - without.mean),
            ci95: test.map(|test| test.ci95().map(tidy)),
        })
    }
}
