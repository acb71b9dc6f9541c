//! The run of `prune`: the baseline, a round of subsets that ends with the shorter file, and the verdict.

use std::path::Path;

use anyhow::{Context, Result};

use super::parts::Document;
use super::result::{PartStatus, PrunedPart, PruningResult};
use super::subsets::{Subsets, score};
use crate::config::{Mode, Overrides, Pruning, RunOptions};
use crate::input::{invalid, some_of};
use crate::run::baseline::score_baseline;
use crate::run::check::prove_verifiers;
use crate::run::contest::void;
use crate::run::error::MeasureError;
use crate::run::events::{Event, Observer};
use crate::run::gates::validate;
use crate::run::record::commit_round;
use crate::run::saving::must_report_goal;
use crate::run::state::Run;
use crate::run::study::{resumed_mode, study};
use crate::run::verdict::give_verdict;
use crate::run::verdict_claims::COSTS;
use crate::run::verdict_plan::price_of_verdict;
use crate::run::{Ended, Plan, RunChoice, RunError};
use crate::store::{CandidateId, Manifest, Outcome, read_json, write_bytes, write_json};
use crate::strategy::{Arm, MOST_PARTS};
use crate::workspace::TreeId;

/// Prunes a file of the project at `path`. A resume need not name it again.
pub fn prune(
    path: &Path,
    given: Pruning,
    overrides: Overrides,
    choice: &RunChoice,
    observer: Observer,
) -> Result<Ended> {
    let options =
        |pruning: &Pruning| RunOptions { mode: Mode::Prune(pruning.clone()), overrides: overrides.clone() };
    let resumed = resumed_mode(path, choice, "prune", "pruning")?;
    let pruning = match resumed {
        Some(Mode::Prune(stored)) if given == Pruning::default() || given == stored => stored,
        _ if given.file.is_empty() => {
            return Err(invalid!("name the file to prune, as in `metaharness prune AGENTS.md`"));
        }
        _ => {
            let pruning =
                Pruning { file: find_file(&Plan::load(path, options(&given))?, &given.file)?, ..given };
            match resumed {
                Some(Mode::Prune(stored)) if stored != pruning => {
                    return Err(invalid!(
                        "that run prunes {} in another way; name no file, or start a new run",
                        stored.file
                    ));
                }
                Some(Mode::Prune(_)) => {}
                _ => must_be_prunable(&Plan::load(path, options(&pruning))?, &pruning)?,
            }
            pruning
        }
    };
    study(path, options(&pruning), choice, observer, |run| {
        if run.history.is_empty() {
            prove_verifiers(run)?;
            score_baseline(run)?;
        }
        must_report_goal(run).map_err(|problem| invalid!("{problem}"))?;
        if run.history.len() == 1 {
            measure_parts(run, &pruning)?;
        }
        let result: PruningResult = read_json(&run.dir.pruning_file())?;
        give_verdict(run, run.history.best().candidate_id)?;
        Ok(result.stop_reason)
    })
}

/// The path in the baseline of the file that a user names from there, or from the current folder. A link is followed.
fn find_file(plan: &Plan, name: &str) -> Result<String> {
    let root = &plan.project.baseline_dir;
    let inside = |path: &Path| {
        let file = path.canonicalize().ok().filter(|file| file.is_file())?;
        Some(file.strip_prefix(root).ok()?.to_str()?.to_owned())
    };
    let found = inside(&root.join(name)).or_else(|| inside(Path::new(name)));
    found.ok_or_else(|| invalid!("{name}: not in the baseline; name a file of {}", root.display()))
}

fn must_be_prunable(plan: &Plan, pruning: &Pruning) -> Result<()> {
    let name = &pruning.file;
    if !plan.baseline()?.paths().any(|path| path == Path::new(name)) {
        return Err(invalid!("{name}: is left out of the baseline; name a file that git does not ignore"));
    }
    let content =
        std::fs::read(plan.project.baseline_dir.join(name)).with_context(|| format!("cannot read {name}"))?;
    split(&content, pruning).map(drop)
}

/// The file's parts, and whether each is pinned.
fn split(content: &[u8], pruning: &Pruning) -> Result<(Document, Vec<bool>)> {
    let name = &pruning.file;
    if content.contains(&0) {
        return Err(invalid!("{name}: is UTF-16, or is not text; save it as UTF-8"));
    }
    let document = Document::split(content, pruning.by_rule);
    let parts = &document.parts;
    let mut pinned = vec![false; parts.len()];
    let listed =
        |among: &[usize]| some_of(among.iter().map(|at| format!("{} `{}`", at + 1, parts[*at].title)), 20);
    let all: Vec<usize> = (0..parts.len()).collect();
    for pin in &pruning.pins {
        let wanted = pin.trim_start_matches(['#', ' ']).to_lowercase();
        let matching = |is_match: &dyn Fn(usize, String) -> bool| {
            let found = all.iter().copied().filter(|at| is_match(*at, parts[*at].title.to_lowercase()));
            Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        let found = matching(&|at, title| title == wanted || wanted.parse() == Ok(at + 1))
            .or_else(|| matching(&|_, title| title.contains(&wanted)));
        match found.as_deref() {
            Some([at]) => pinned[*at] = true,
            Some(several) => {
                return Err(invalid!("--pin {pin}: could be {}; give its number", listed(several)));
            }
            None => return Err(invalid!("--pin {pin}: {name} has no such part; it has {}", listed(&all))),
        }
    }
    match pinned.iter().filter(|is_pinned| !**is_pinned).count() {
        _ if parts.len() < 2 => Err(invalid!(
            "{name}: has no two sections or rules; to learn whether it helps as a whole, run `metaharness ablate {name}`"
        )),
        0 => Err(invalid!("{name}: every part is pinned, so there is nothing to measure")),
        count if count > MOST_PARTS => Err(invalid!(
            "{name}: has {count} parts, and at most {MOST_PARTS} can be measured; prune it by section first"
        )),
        _ => Ok((document, pinned)),
    }
}

/// The candidates of the round, in the order of their ids.
struct Round<'a> {
    file: &'a str,
    document: &'a Document,
    manifests: Vec<Manifest>,
}

impl Round<'_> {
    fn tree(&self, run: &Run, kept: &[bool]) -> Result<TreeId> {
        run.context.objects().with_content(
            run.context.baseline,
            Path::new(self.file),
            &self.document.with(kept),
        )
    }

    /// Adds the candidate with these parts.
    fn add(&mut self, run: &mut Run, kept: &[bool]) -> Result<Arm> {
        let id = CandidateId(1 + self.manifests.len());
        let tree = self.tree(run, kept)?;
        let patch = run.context.objects().patch(run.context.baseline, tree)?;
        write_bytes(&run.dir.candidate(id).proposal("workspace.diff"), &patch)?;
        let left_out = kept.iter().zip(1..).filter(|(is_kept, _)| !**is_kept).map(|(_, number)| number);
        let noun = if self.document.is_by_rule { "rule" } else { "section" };
        let ending = if kept.iter().filter(|is_kept| !**is_kept).count() == 1 { "" } else { "s" };
        self.manifests.push(Manifest {
            candidate_id: id,
            parent_candidate_ids: vec![CandidateId::BASELINE],
            compared_with: Some(CandidateId::BASELINE),
            round: run.runner.round,
            tree: Some(tree),
            valid: true,
            cost_usd: Some(0.0),
            proposal_applied: true,
            proposal_summary: format!("{} without the {noun}{ending} {}", self.file, some_of(left_out, 20)),
            changed_files: vec![self.file.to_owned()],
            outcome_summary: "a random subset, which was run only to measure the parts".into(),
            ..Manifest::default()
        });
        run.runner.add(id, tree)
    }
}

fn measure_parts(run: &mut Run, pruning: &Pruning) -> Result<(), RunError> {
    let content = run.context.objects().file_in(run.context.baseline, Path::new(&pruning.file))?;
    let content = content.with_context(|| format!("the snapshot lacks {}", pruning.file))?;
    let (document, pinned) = split(&content, pruning)?;
    let free: Vec<usize> = (0..pinned.len()).filter(|at| !pinned[*at]).collect();
    let mut round = Round { file: &pruning.file, document: &document, manifests: Vec::new() };
    let mut subsets = Subsets::new(run, free.len())?;
    for row in subsets.design.rows.clone() {
        let mut arms = [0; 2];
        for (arm, side) in arms.iter_mut().zip([true, false]) {
            let mut kept = pinned.clone();
            free.iter().zip(&row).for_each(|(at, is_in)| kept[*at] = *is_in == side);
            *arm = match run.runner.arm_of(Some(round.tree(run, &kept)?)) {
                Some(arm) => arm,
                None => round.add(run, &kept)?,
            };
        }
        subsets.arms.push(arms);
    }
    run.events.send(Event::Subsets { parts: free.len(), subsets: 2 * subsets.arms.len() })?;
    let stop_reason = subsets.run(run)?;

    let sections = describe_parts(run, &document, &free, &subsets)?;
    let kept: Vec<bool> = sections.iter().map(|part| part.kept).collect();
    if kept.contains(&false) {
        add_shorter_file(run, &mut round, &kept)?;
    }
    let result = PruningResult {
        file: pruning.file.clone(),
        by: if document.is_by_rule { "rule" } else { "section" }.into(),
        trials: subsets.trials(),
        usual_trials: subsets.usual_trials(),
        stop_reason,
        subsets: 2 * subsets.arms.len(),
        bytes_before: content.len(),
        bytes_after: document.with(&kept).len(),
        sections,
    };
    write_json(&run.dir.pruning_file(), &result, true)?;
    let round_size = round.manifests.len();
    commit_round(run, round.manifests.into_iter().map(|it| Manifest { round_size, ..it }).collect())
}

/// `free` are the parts that the subsets have varied.
fn describe_parts(
    run: &Run,
    document: &Document,
    free: &[usize],
    subsets: &Subsets,
) -> Result<Vec<PrunedPart>> {
    let scores = subsets.effects(run, score).context("many subsets gave no score")?;
    let costs =
        COSTS.into_iter().filter_map(|name| Some((name, subsets.effects(run, |trial| trial.figure(name))?)));
    let costs: Vec<_> = costs.collect();
    let describe = |at: usize| {
        let part = &document.parts[at];
        let column = free.iter().position(|other| *other == at);
        let status = column.map_or(PartStatus::Pinned, |column| PartStatus::of(&scores[column], run.sign()));
        PrunedPart {
            number: at + 1,
            title: part.title.clone(),
            line: part.line,
            bytes: part.bytes,
            status,
            kept: matches!(status, PartStatus::Helps | PartStatus::Pinned),
            score: column.map(|column| scores[column].into()),
            costs: costs
                .iter()
                .filter_map(|(name, effects)| Some((name.to_string(), effects[column?].into())))
                .collect(),
        }
    };
    Ok((0..document.parts.len()).map(describe).collect())
}

/// Adds the file with only these parts as the winner, if it is valid and has a score.
fn add_shorter_file(run: &mut Run, round: &mut Round, kept: &[bool]) -> Result<(), RunError> {
    let arm = round.add(run, kept)?;
    let tree = round.tree(run, kept)?;
    let manifest = round.manifests.last_mut().context("it was just added")?;
    validate(run, manifest, tree)?;
    if !manifest.valid {
        return Ok(());
    }
    run.budget.hold_back(price_of_verdict(run));
    let measured = run.driver.measure_baseline(&mut run.runner, arm);
    run.verify_scoring_files()?;
    match measured {
        Ok(()) => {
            manifest.outcome = Outcome::Keep;
            manifest.outcome_summary = "the parts that are pinned or were shown to help".into();
        }
        Err(MeasureError::NoScore(no_score)) => void(manifest, &no_score),
        Err(MeasureError::Batch(error)) => return Err(error.into()),
    }
    Ok(())
}
