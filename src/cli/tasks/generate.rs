//! Runs `tasks from-git` and `tasks from-mutations`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::advice::{advise, warn_of_overlap};
use super::flags::{GenerateFlags, project_dir_of};
use super::summary::{extra_line, outcome_line, summary};
use crate::cli::output::{print, print_json, say, typed, warn};
use crate::cli::progress::{TICK, bar};
use crate::config::{Config, Project, config_in};
use crate::env::{Environment, Sandbox, choose_environment};
use crate::input::{invalid, sha256};
use crate::process::listen_for_interrupts;
use crate::taskgen::{
    Collected, Collector, Examined, Head, MOST_BROKEN_IN_A_ROW, Mutator, Prover, Reason, TaskFiles,
    mine_history,
};
use crate::workspace::{CheckoutPool, History, Logged, Moment};

const DEFAULT_MUTATIONS: usize = 200;

/// What tasks are made from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Git,
    Mutations { seed: u64 },
}

impl Source {
    /// The tasks' tag, and what is examined.
    fn words(self) -> (&'static str, &'static str) {
        if self == Self::Git { ("git", "commit") } else { ("mutation", "mutation") }
    }
}

pub(super) fn generate(flags: &GenerateFlags, source: Source) -> Result<ExitCode> {
    listen_for_interrupts()?;
    let started = Instant::now();
    let dir = project_dir_of(&flags.out)?;
    let config = config_in(&dir)?.unwrap_or_default();
    let test_out = flags.test_out.clone().or(config.test_tasks_file.as_ref().map(|file| dir.join(file)));
    let test_out = test_out.unwrap_or(flags.out.with_file_name("test_tasks.json"));
    flags.check(&test_out)?;
    let open_files =
        || TaskFiles::open([flags.out.clone(), test_out.clone()], flags.hold_out, flags.existing());
    // A broken file is reported now, but another command may add to it while the tests first run.
    open_files()?;
    let history = History::open(&flags.repo).map_err(|why| {
        invalid!("{}: {why}", std::path::absolute(&flags.repo).unwrap_or_default().display())
    })?;
    let [since, until] = flags.span(&history)?;
    let log = history.log(since.as_ref(), until.as_ref())?;
    let newest = match (source, &until) {
        (Source::Mutations { .. }, Some(until)) => {
            let commit = history.log(None, Some(until))?.into_iter().next();
            commit.ok_or_else(|| invalid!("--until: no commit is that old; name a later date"))?.revision
        }
        _ => history.find("HEAD").map_err(|why| invalid!("HEAD {why}"))?,
    };
    let tree = newest.tree.ok_or_else(|| {
        invalid!(
            "{}: git tracks nothing in this folder; commit it, or name the repository with --repo",
            history.folder.display()
        )
    })?;
    if history.is_shallow && source == Source::Git {
        warn("this is a shallow clone, so older commits are missing; `git fetch --unshallow` gets them");
    }

    let recipe = flags.recipe(&config);
    let pool = CheckoutPool::open()?;
    let environment = choose_environment(&config, &pool)?;
    check_sandbox(&*environment, &config)?;
    let project = Project::without_run(&dir, config.clone());
    let prover = Prover::new(&project, &pool, &*environment, &history, &recipe)?;
    let head = Head::prove(&prover, tree, source != Source::Git, &say)?;
    say(&head.summary());
    head.warnings.iter().for_each(|warning| warn(warning));

    let default_limit = if source == Source::Git { usize::MAX } else { DEFAULT_MUTATIONS };
    let limit = flags.limit.map_or(default_limit, |limit| limit as usize);
    let length = if source == Source::Git { log.len() } else { limit };
    let bar = bar("{spinner} {bar:24} {pos}/{len}  {elapsed}  {msg}", length);
    bar.enable_steady_tick(TICK);
    let watch = |examined: &Examined, proved: usize| {
        // The jobs that are under way when the limit is reached still finish.
        let kept = proved.min(limit);
        let is_extra = proved > limit && examined.dropped.is_none();
        bar.set_position(if source == Source::Git { bar.position() + 1 } else { kept as u64 });
        bar.set_message(format!("{kept} kept"));
        if examined.dropped != Some(Reason::InPullRequest) {
            let outcome = if is_extra { extra_line(examined) } else { outcome_line(examined) };
            let line = format!("[{}/{length}] {outcome}", bar.position());
            bar.suspend(|| say(&line));
        }
    };
    let globs: Vec<&str> = flags.test_glob.iter().map(|glob| glob.text()).collect();
    let settings =
        json!([recipe.test_command, recipe.setup_command, globs, flags.max_lines, flags.timeout, newest.id]);
    let settings = sha256(settings.to_string().as_bytes())?[..12].to_owned();
    let collector =
        Collector::open(open_files()?, flags.existing(), (source.words().0, settings), limit, &watch)?;
    let is_complete = match source {
        Source::Git => mine_history(&prover, &head, &log, flags.jobs.into(), &collector),
        Source::Mutations { seed } => changed_files(&history, since.as_ref(), &log).and_then(|changed| {
            let is_wanted = |path: &Path| changed.as_ref().is_none_or(|changed| changed.contains(path));
            Mutator::new(&prover, &head, &newest.id)?.mutate(
                is_wanted,
                seed,
                flags.jobs.into(),
                &collector,
            )?;
            Ok(true)
        }),
    };
    bar.finish_and_clear();
    // Tasks that were proved before an interrupt or an error are still written.
    let collected = collector.finish(matches!(is_complete, Ok(true)))?;
    report(flags, source, &collected, started.elapsed().as_secs_f64())?;
    if matches!(is_complete, Ok(false)) {
        warn(&format!(
            "{MOST_BROKEN_IN_A_ROW} changes in a row could not be installed or failed their own tests, so older ones \
             were not tried; the same command with --resume tries them, and --setup-command may mend the cause"
        ));
    }
    conclude(flags, source, &collected, is_complete.map(drop))?;
    let TaskFiles { paths: [out, test_out], written: [_, held_out], .. } = &collected.files;
    advise(&config, &dir, (out, collected.files.search_groups), (test_out, *held_out));
    Ok(ExitCode::SUCCESS)
}

fn check_sandbox(environment: &dyn Environment, config: &Config) -> Result<()> {
    let sandbox = environment.sandbox();
    sandbox.must_meet(config.sandbox).map_err(|problem| invalid!("{problem}"))?;
    match sandbox {
        Sandbox::On => {}
        Sandbox::Off => warn("no sandbox (it is off): the tests can reach your working tree"),
        Sandbox::Unavailable(why) => {
            warn(&format!("no sandbox ({why}): the tests can reach your working tree"))
        }
    }
    Ok(())
}

/// The files that the commits of `log` change, if there is a `since`.
fn changed_files(
    history: &History,
    since: Option<&Moment>,
    log: &[Logged],
) -> Result<Option<HashSet<std::path::PathBuf>>> {
    if since.is_none() {
        return Ok(None);
    }
    let objects = history.objects();
    let mut changed = HashSet::new();
    for commit in log.iter().filter(|commit| commit.parents.len() < 2) {
        if let Some(tree) = commit.revision.tree {
            let changes = objects.changes(commit.parents.first().and_then(|parent| parent.tree), tree);
            changed.extend(
                changes
                    .context("cannot follow --since")?
                    .iter()
                    .map(|change| change.path.as_path().to_owned()),
            );
        }
    }
    Ok(Some(changed))
}

fn report(flags: &GenerateFlags, source: Source, collected: &Collected, seconds: f64) -> Result<()> {
    let Collected { examined, files, resumed, .. } = collected;
    let written = files.paths.iter().zip(files.written).filter(|(_, count)| *count > 0);
    let noun = source.words().1;
    if flags.json {
        let written: BTreeMap<_, _> = written.map(|(file, count)| (file.to_string_lossy(), count)).collect();
        let kept = resumed + examined.iter().filter(|examined| examined.dropped.is_none()).count();
        print_json(
            &json!({"kept": kept, "written": written, "seconds": seconds, format!("{noun}s"): examined}),
        )?;
    } else {
        let earlier = match *resumed {
            0 => String::new(),
            1 => "1 task was kept before.\n".to_owned(),
            count => format!("{count} tasks were kept before.\n"),
        };
        let written: String =
            written.map(|(file, count)| format!("Wrote {count} to {}.\n", typed(file))).collect();
        print(&(summary(examined, noun, seconds) + &earlier + &written))?;
    }
    for copy in &files.copies {
        warn(&format!(
            "the task file's comments could not be kept, so it was first copied to {}",
            copy.display()
        ));
    }
    if collected.is_full {
        warn("a task file can hold no more tasks with so many tests, so the work stopped there");
    }
    Ok(())
}

/// Fails if the work was `stopped`, or has left no task.
fn conclude(flags: &GenerateFlags, source: Source, collected: &Collected, stopped: Result<()>) -> Result<()> {
    let Collected { examined, files, .. } = collected;
    let [out, test_out] = files.paths.each_ref().map(|path| path.display());
    let kept: Vec<&str> =
        examined.iter().filter(|it| it.dropped.is_none()).map(|it| it.id.as_str()).collect();
    let is_unwritten = files.written == [0, 0] && !kept.is_empty();
    let unwritten =
        format!("one task or group is too few for --hold-out, so {out} and {test_out} are as they were");
    if stopped.is_err() && !examined.is_empty() {
        warn(if is_unwritten { &unwritten } else { "the same command with --resume goes on from here" });
    }
    stopped?;
    if is_unwritten {
        bail!("{unwritten}; leave out --hold-out, or make more tasks");
    }
    let (tag, noun) = source.words();
    if files.written == [0, 0] && !files.fixed().any(|task| task["tags"]["source"] == tag) {
        bail!("no {noun} gave a task, so {out} was not written; the reasons are above");
    }
    if flags.hold_out.is_none() {
        warn_of_overlap(kept.into_iter(), &files.paths[0], &files.paths[1]);
    }
    Ok(())
}
