//! `metaharness tasks from-git`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::output::{print, print_json, say, typed, warn};
use super::progress::{TICK, bar};
use crate::config::{CONFIG_FILE, Config, Pattern, Project, config_in, parse_time, resolve};
use crate::env::{Sandbox, choose_environment};
use crate::input::{invalid, some_of};
use crate::process::listen_for_interrupts;
use crate::report::shorten;
use crate::store::Staged;
use crate::taskgen::{Examined, Layout, Miner, Reason, Recipe};
use crate::workspace::{CheckoutPool, History, Logged, Since};

/// Make tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metaharness tasks from-git --test-command 'pytest -q' --out tasks.json")]
pub struct Arguments {
    #[command(subcommand)]
    source: Source,
}

#[derive(clap::Subcommand)]
enum Source {
    FromGit(FromGit),
}

/// Make `agent` tasks from the commits that change both source and tests
///
/// A commit is kept if its tests fail on its parent and pass on it, twice each. They run in copies, with
/// `setup_command` and `cache_paths` of metaharness.json. No model is called, and your working tree is only read.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness tasks from-git --test-command 'pytest -q' --out tasks.json\n  metaharness tasks from-git --test-command 'pytest -q {tests}' \\\n    --since 2025-01-01 --limit 60 --hold-out 0.5 -j 4"
)]
struct FromGit {
    /// Runs the tests; {tests} stands for the test files that a commit changes
    #[arg(long, value_name = "CMD")]
    test_command: String,
    /// Where the tasks go
    #[arg(long, value_name = "FILE", default_value = "tasks.json")]
    out: PathBuf,
    /// The repository, or a subfolder of it
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Stop at this many tasks, the newest first
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Only commits from this date on (2025-01-31), of this age at most (6months), or after this commit
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Write this share of the tasks, the newest, to --test-out instead
    #[arg(long, value_name = "SHARE")]
    hold_out: Option<f64>,
    /// Where the held-out tasks go [default: the config's `test_tasks_file`, else test_tasks.json]
    #[arg(long, value_name = "FILE", requires = "hold_out")]
    test_out: Option<PathBuf>,
    /// More files that are tests, beside those of Python, Rust, JavaScript and Go; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Pattern::parse)]
    test_glob: Vec<Pattern>,
    /// Drop commits that add and remove more lines of source
    #[arg(long, value_name = "N", default_value_t = 500)]
    max_lines: usize,
    /// Time allowed for one run of the tests
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "10m")]
    timeout: f64,
    /// Give each task this many attempts; later ones see the failed check's output
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10))]
    attempts: Option<u32>,
    /// How many commits are tested at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,
    /// Replace the task files if they exist
    #[arg(long)]
    force: bool,
    /// Print JSON, with every commit's fate
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let Source::FromGit(arguments) = self.source;
        arguments.run()
    }
}

impl FromGit {
    fn run(self) -> Result<ExitCode> {
        listen_for_interrupts()?;
        let started = Instant::now();
        // Paths in a task are relative to its project. That is the folder of --out if it has a config, and otherwise
        // the current folder.
        let beside = self.out.parent().filter(|folder| folder.join(CONFIG_FILE).exists());
        let dir = Path::new(".")
            .join(beside.unwrap_or(Path::new("")))
            .canonicalize()
            .context("cannot find the current folder")?;
        if dir.to_str().is_none() {
            return Err(invalid!(
                "the path {dir:?} is not UTF-8, so no run could use it; rename that folder"
            ));
        }
        let config = config_in(&dir)?.unwrap_or_default();
        let test_out = self.test_out.clone().or(config.test_tasks_file.as_ref().map(|file| dir.join(file)));
        let test_out = test_out.unwrap_or(self.out.with_file_name("test_tasks.json"));
        self.check(&test_out)?;
        let history = History::open(&self.repo).map_err(|why| {
            invalid!("{}: {why}", std::path::absolute(&self.repo).unwrap_or_default().display())
        })?;
        let log = history.log(&self.since(&history)?)?;
        if log.first().is_some_and(|newest| newest.revision.tree.is_none()) {
            return Err(invalid!(
                "{}: git tracks nothing in this folder; commit it, or name the repository with --repo",
                history.folder.display()
            ));
        }
        if history.is_shallow {
            warn("this is a shallow clone, so older commits are missing; `git fetch --unshallow` gets them");
        }
        let recipe = self.recipe();
        let pool = CheckoutPool::open()?;
        let environment = choose_environment(&config, &pool)?;
        let sandbox = environment.sandbox();
        sandbox.must_meet(config.sandbox).map_err(|problem| invalid!("{problem}"))?;
        match sandbox {
            Sandbox::On => {}
            Sandbox::Off => warn("no sandbox (it is off): the tests can reach your working tree"),
            Sandbox::Unavailable(why) => {
                warn(&format!("no sandbox ({why}): the tests can reach your working tree"))
            }
        }
        let project = Project::without_run(&dir, config.clone());
        let miner = Miner::new(&project, &pool, &*environment, &history, &recipe)?;
        let (examined, stopped) = self.examine(&miner, &log);

        // Tasks that were verified before an interrupt or an error are still written.
        let mut tasks: Vec<&Value> = examined.iter().filter_map(|commit| commit.task.as_ref()).collect();
        let share = self.hold_out.map_or(0, |share| ((share * tasks.len() as f64).round() as usize).max(1));
        let held_out: Vec<&Value> = tasks.drain(..share.min(tasks.len().saturating_sub(1))).collect();
        // With no task to hold out, an earlier file of held-out tasks would stay beside the new search tasks, and
        // might have some of them too.
        let would_mix = self.hold_out.is_some() && held_out.is_empty() && test_out.exists();
        let files = [(&self.out, &tasks), (&test_out, &held_out)];
        let files = files.into_iter().filter(|(_, tasks)| !tasks.is_empty() && !would_mix);
        write_together(files.clone())?;
        let seconds = started.elapsed().as_secs_f64();
        if self.json {
            let written: BTreeMap<_, _> =
                files.map(|(file, tasks)| (file.to_string_lossy(), tasks.len())).collect();
            print_json(
                &json!({"kept": tasks.len() + held_out.len(), "written": written, "seconds": seconds, "commits": examined}),
            )?;
        } else {
            let written: String =
                files.map(|(file, tasks)| format!("Wrote {} to {}.\n", tasks.len(), typed(file))).collect();
            print(&(summary(&examined, seconds) + &written))?;
        }
        let unwritten = format!(
            "one task is too few for --hold-out, so {} and {} are as they were",
            self.out.display(),
            test_out.display()
        );
        if would_mix && !tasks.is_empty() && stopped.is_err() {
            warn(&unwritten);
        }
        stopped?;
        if tasks.is_empty() {
            bail!("no commit gave a task, so {} was not written; the reasons are above", self.out.display());
        }
        if would_mix {
            bail!("{unwritten}; leave out --hold-out, or take more commits");
        }
        if self.hold_out.is_none() {
            warn_of_overlap(&tasks, &self.out, &test_out);
        }
        advise(&config, &dir, (&self.out, tasks.len()), (&test_out, held_out.len()));
        Ok(ExitCode::SUCCESS)
    }

    /// Checks the flags early, so that a mistake is reported before time is spent on running tests.
    fn check(&self, test_out: &Path) -> Result<()> {
        if self.test_command.trim().is_empty() {
            return Err(invalid!("--test-command is empty; give the command that runs the tests"));
        }
        if self.hold_out.is_some_and(|share| !(share > 0.0 && share < 1.0)) {
            return Err(invalid!("--hold-out must be a share above 0 and below 1, such as 0.5"));
        }
        if self.hold_out.is_some()
            && resolve(&std::path::absolute(test_out)?) == resolve(&std::path::absolute(&self.out)?)
        {
            return Err(invalid!("--out and --test-out are both {}; name two files", self.out.display()));
        }
        for file in [&*self.out].into_iter().chain(self.hold_out.map(|_| test_out)) {
            if file.is_dir() || (file.symlink_metadata().is_ok() && !self.force) {
                return Err(invalid!(
                    "{}: exists; name another file, or add --force to replace a file",
                    file.display()
                ));
            }
            let folder = std::path::absolute(file)?
                .ancestors()
                .skip(1)
                .find(|folder| folder.exists())
                .map(Path::to_owned);
            tempfile::tempfile_in(folder.unwrap_or_default()).map_err(|error| {
                invalid!("{}: cannot be written: {error}; name another file", file.display())
            })?;
        }
        Ok(())
    }

    fn recipe(&self) -> Recipe {
        Recipe {
            test_command: self.test_command.clone(),
            layout: Layout(self.test_glob.clone()),
            timeout: Duration::from_secs_f64(self.timeout),
            max_lines: self.max_lines,
            attempts: self.attempts,
        }
    }

    /// Examines the commits, with a line for each.
    fn examine(&self, miner: &Miner, log: &[Logged]) -> (Vec<Examined>, Result<()>) {
        let limit = self.limit.map_or(usize::MAX, |limit| limit as usize);
        let bar = bar("{spinner} {bar:24} {pos}/{len} commits  {elapsed}  {msg}", log.len());
        bar.enable_steady_tick(TICK);
        let found = miner.examine_all(log, limit, self.jobs.into(), |examined, kept| {
            bar.inc(1);
            bar.set_message(format!("{kept} kept"));
            let line = format!("[{}/{}] {}", bar.position(), log.len(), outcome_line(examined));
            bar.suspend(|| say(&line));
        });
        bar.finish_and_clear();
        found
    }

    fn since(&self, history: &History) -> Result<Since> {
        let Some(text) = &self.since else { return Ok(Since::Start) };
        Since::parse(text, history).ok_or_else(|| {
            invalid!(
                "--since {text}: write a date (2025-01-31), an age (6months), or a commit of this repository"
            )
        })
    }
}

/// Writes task files. None is replaced until all are complete.
fn write_together<'a>(files: impl Iterator<Item = (&'a PathBuf, &'a Vec<&'a Value>)>) -> Result<()> {
    let mut complete = Vec::new();
    for (file, tasks) in files {
        let mut staged = Staged::new(&std::path::absolute(file)?)?;
        staged.write(format!("{:#}\n", json!(tasks)).as_bytes())?;
        complete.push(staged);
    }
    // Waiting for the disk would widen the gap in which a kill leaves one file old and the other new.
    let is_alone = complete.len() == 1;
    complete.into_iter().try_for_each(|staged| staged.finish(is_alone))
}

/// Warns if an earlier file of held-out tasks has some of the tasks that were just written to `out`.
fn warn_of_overlap(tasks: &[&Value], out: &Path, test_out: &Path) {
    let Ok(held_out) = std::fs::read_to_string(test_out) else { return };
    let ids = tasks.iter().filter_map(|task| task["id"].as_str());
    let shared: Vec<&str> = ids.filter(|id| held_out.contains(id)).collect();
    if !shared.is_empty() && resolve(out) != resolve(test_out) {
        warn(&format!(
            "{} has {} too, so it no longer holds them out; remove it, or make both files with --hold-out",
            test_out.display(),
            some_of(&shared, 3)
        ));
    }
}

fn outcome_line(commit: &Examined) -> String {
    let name = format!("{} {}", &commit.commit[..10], shorten(&commit.subject, 50));
    let detail =
        commit.detail.as_ref().map(|detail| format!(" ({})", shorten(detail, 300))).unwrap_or_default();
    commit
        .dropped
        .map_or(format!("kept    {name}"), |reason| format!("dropped {name}: {}{detail}", reason.text()))
}

fn summary(examined: &[Examined], seconds: f64) -> String {
    let mut counts: BTreeMap<Reason, usize> = BTreeMap::new();
    examined
        .iter()
        .filter_map(|commit| commit.dropped)
        .for_each(|reason| *counts.entry(reason).or_default() += 1);
    let line = |(reason, count): (&Reason, &usize)| {
        format!(
            "{count:>6}  {}{}\n",
            reason.text(),
            reason.remedy().map(|remedy| format!(" ({remedy})")).unwrap_or_default()
        )
    };
    format!(
        "Kept {} of {} commits in {seconds:.1} s.{}\n{}",
        examined.len() - counts.values().sum::<usize>(),
        examined.len(),
        if counts.is_empty() { "" } else { " Dropped, because the commit:" },
        counts.iter().map(line).collect::<String>()
    )
}

/// Says what the config still lacks for these files to be used well.
fn advise(config: &Config, dir: &Path, (out, count): (&Path, usize), (test_out, held_out): (&Path, usize)) {
    let is_named = |file: &Path, named: Option<&PathBuf>| {
        named.is_some_and(|named| dir.join(named).canonicalize().ok() == file.canonicalize().ok())
    };
    let set = |key: &str, file: &Path| {
        let full = file.canonicalize().unwrap_or(file.to_owned());
        say(&format!(
            "Set \"{key}\": {} in {CONFIG_FILE}.",
            json!(full.strip_prefix(dir).unwrap_or(&full).to_string_lossy())
        ));
    };
    if count + held_out < 6 {
        warn("fewer than 6 tasks can never show a gain; see docs/agents-md-guide.md");
    }
    if !is_named(out, Some(&config.tasks_file)) {
        set("tasks_file", out);
    }
    if held_out > 0 && !is_named(test_out, config.test_tasks_file.as_ref()) {
        set("test_tasks_file", test_out);
    } else if held_out == 0 && config.test_tasks_file.is_none() && config.split.is_none() {
        say(match (config.auto_split, count) {
            (true, 12..) => "A run will hold out half of these tasks for its verdict.",
            (true, _) => {
                "Fewer than 12 tasks are too few to hold half out, so a verdict will only measure fit."
            }
            (false, _) => "No task is held out, so a verdict will only measure fit; see --hold-out.",
        });
    }
    say("Read the prompts, and remove the tasks that nobody could solve from them. Then: metaharness check");
    say("It runs the agent on your tasks at full price: --max-usd caps that, and --quick leaves it out.");
}
