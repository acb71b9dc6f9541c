//! `metaharness tasks review`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::flags::{check_writable, project_dir_of};
use super::review_text::{Detail, review_text};
use crate::agent;
use crate::budget::{Halt, Spent};
use crate::cli::flags::{agent_names, choice};
use crate::cli::newest::find_run;
use crate::cli::output::{print, print_json, say, warn};
use crate::config::{Mode, Overrides, Project, RunOptions, config_in, parse_time, runs_dir_of};
use crate::env::{Notice, choose_environment};
use crate::input::{invalid, plural, suggest};
use crate::process::listen_for_interrupts;
use crate::report::shorten;
use crate::store::{RunDir, Stage};
use crate::taskgen::{FlagKind, Outcomes, Review, Reviewer, Rewrite, Rewriter, TaskList};
use crate::workspace::CheckoutPool;

const REWRITING: &str = "Rewriting";
/// After this many failures in a row, the agent is at fault and not the tasks.
const MOST_FAILURES: usize = 3;

#[derive(clap::Args)]
pub(super) struct ReviewFlags {
    /// A task file [default: the config's task files]
    file: Option<PathBuf>,
    /// Review only this task, and show all of it; may be repeated
    #[arg(long, value_name = "ID")]
    task: Vec<String>,
    /// Show every task, flagged or not
    #[arg(long)]
    all: bool,
    /// The run whose trials show which tasks always pass or always fail [default: the newest, if there is one]
    #[arg(long, value_name = "RUN")]
    run: Option<PathBuf>,
    /// Remove the tasks with a flag on their prompt from the file, or else those with these flags
    #[arg(long, value_name = "FLAG,FLAG", num_args = 0.., require_equals = true, value_delimiter = ',', value_parser = choice::<FlagKind>())]
    drop_flagged: Option<Vec<FlagKind>>,
    /// Print JSON, with every task
    #[arg(long)]
    json: bool,

    /// Have the agent write the flagged prompts again, which costs money
    #[arg(long, help_heading = REWRITING)]
    rewrite: bool,
    #[arg(long, value_name = "NAME", requires = "rewrite", help_heading = REWRITING, help = format!("The agent: {}", agent_names().join(", ")))]
    backend: Option<String>,
    /// A shell command as the agent; implies --backend command
    #[arg(long, value_name = "CMD", requires = "rewrite", help_heading = REWRITING)]
    proposer_command: Option<String>,
    /// The agent's model
    #[arg(long, requires = "rewrite", help_heading = REWRITING)]
    model: Option<String>,
    /// The agent's reasoning effort
    #[arg(long, value_name = "LEVEL", requires = "rewrite", help_heading = REWRITING)]
    effort: Option<String>,
    /// Time allowed for one prompt [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "rewrite", help_heading = REWRITING)]
    proposal_timeout: Option<f64>,
    /// Cap the dollars that this command spends [default: the config's `max_usd`]
    #[arg(long, value_name = "USD", requires = "rewrite", help_heading = REWRITING)]
    max_usd: Option<f64>,
}

/// What `--rewrite` has done.
#[derive(Default)]
struct Rewritten {
    ids: Vec<String>,
    spent: Option<Spent>,
    /// Why it did not get to every prompt.
    halt: Option<Halt>,
}

pub(super) fn review(flags: &ReviewFlags) -> Result<ExitCode> {
    listen_for_interrupts()?;
    let dir = project_dir_of(flags.file.as_deref().unwrap_or(Path::new("")))?;
    let mut list = flags.read_tasks(&dir)?;
    let (run, outcomes) = match read_trials(flags.run.as_deref(), &dir) {
        Err(error) if flags.run.is_none() => {
            warn(&format!("the newest run is left out: {error:#}"));
            Default::default()
        }
        read => read?,
    };
    let pool = CheckoutPool::open()?;
    let mut reviewer = Reviewer::new(&dir, &list, outcomes, &pool)?;
    let reviews = (0..list.tasks.len()).map(|number| reviewer.review(&list, number));
    let mut reviews: Vec<Review> = reviews.collect::<Result<_>>()?;

    let mut rewritten = Rewritten::default();
    if flags.rewrite {
        let project = flags.project(&dir)?;
        let environment = choose_environment(&project.config, &pool)?;
        environment.sandbox().must_meet(project.config.sandbox).map_err(|problem| invalid!("{problem}"))?;
        let rewriter = Rewriter::new(&project, &pool, &*environment, &show_notice)?;
        rewritten.halt =
            rewrite_all(&rewriter, &mut reviewer, &mut list, &mut reviews, &mut rewritten.ids).err();
        rewritten.spent = Some(rewriter.spent());
    }
    // A task that the agent never got to may yet be mended.
    let kinds = flags.drop_flagged.as_ref().filter(|_| rewritten.halt.is_none());
    let is_dropped = |kind: FlagKind| {
        kinds.is_some_and(
            |kinds| if kinds.is_empty() { kind.is_about_prompt() } else { kinds.contains(&kind) },
        )
    };
    let dropped: Vec<usize> =
        (0..reviews.len()).filter(|&at| reviews[at].flags.iter().any(|flag| is_dropped(flag.kind))).collect();
    list.remove(&dropped)?;

    let dropped: Vec<&str> = dropped.iter().map(|&at| reviews[at].id.as_str()).collect();
    flags.report(&reviews, run.as_deref(), &rewritten, &dropped)?;
    advise(flags, &list, &reviews);
    match rewritten.halt {
        Some(Halt::OutOfMoney) => {
            warn("--max-usd is reached, so nothing is dropped; run this again for the other prompts")
        }
        Some(halt) => return Err(halt.into_error()),
        None => {}
    }
    Ok(ExitCode::SUCCESS)
}

impl ReviewFlags {
    fn read_tasks(&self, dir: &Path) -> Result<TaskList> {
        let mut files = Vec::from_iter(self.file.clone());
        if files.is_empty() {
            let config = config_in(dir)?.unwrap_or_default();
            if !config.tasks_file.exists() {
                let name = config.tasks_file.display();
                return Err(invalid!(
                    "{name}: not found; name a task file, or make one with `metaharness tasks from-git`"
                ));
            }
            let named = [Some(config.tasks_file), config.selection_tasks_file, config.test_tasks_file];
            files.extend(named.into_iter().flatten().collect::<indexmap::IndexSet<_>>());
        }
        let mut list = TaskList::read(files.clone())?;
        if self.rewrite || self.drop_flagged.is_some() {
            files.iter().try_for_each(|file| check_writable(file, true))?;
        }
        let ids = || list.tasks.iter().map(|task| task.id.as_str());
        if let Some(id) = self.task.iter().find(|id| !ids().any(|own| own == *id)) {
            return Err(invalid!(
                "--task {id}: there is no such agent task; {}",
                shorten(&suggest(id, ids()), 200)
            ));
        }
        list.tasks.retain(|task| self.task.is_empty() || self.task.contains(&task.id));
        Ok(list)
    }

    /// The project, with the agent that the flags name. It needs no config file.
    fn project(&self, dir: &Path) -> Result<Project> {
        let overrides = Overrides {
            backend: self.backend.clone(),
            proposer_command: self.proposer_command.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            proposal_timeout: self.proposal_timeout,
            max_usd: self.max_usd,
            ..Overrides::default()
        };
        let mut project = Project::load_or_default(dir, RunOptions::optimize(overrides))?;
        project.config.setup_command = None;
        agent::configure(&mut project)?;
        Ok(project)
    }

    fn report(
        &self,
        reviews: &[Review],
        run: Option<&str>,
        rewritten: &Rewritten,
        dropped: &[&str],
    ) -> Result<ExitCode> {
        if self.json {
            return print_json(&json!({
                "flagged": reviews.iter().filter(|review| !review.flags.is_empty()).count(),
                "run": run,
                "rewritten": rewritten.ids,
                "spent_usd": rewritten.spent.and_then(|spent| spent.usd),
                "unpriced_sessions": rewritten.spent.map(|spent| spent.unpriced_steps),
                "dropped": dropped,
                "tasks": reviews,
            }));
        }
        let detail = match (self.task.is_empty(), self.all) {
            (false, _) => Detail::Whole,
            (true, true) => Detail::All,
            (true, false) => Detail::Flagged,
        };
        let mut text = review_text(reviews, run, detail);
        if let Some(spent) = rewritten.spent {
            let cost = match (spent.usd, spent.unpriced_steps) {
                (None, _) => "is not known".into(),
                (Some(usd), 0) => format!("was ${usd:.2}"),
                (Some(usd), _) => format!("was at least ${usd:.2}"),
            };
            text += &format!("Prompts written again: {}. The cost {cost}.\n", rewritten.ids.len());
        }
        if self.drop_flagged.is_some() {
            text += &format!("Tasks dropped: {}.\n", dropped.len());
        }
        print(&text)
    }
}

/// The name of the run, if there is one, and what its trials came to.
fn read_trials(run: Option<&Path>, dir: &Path) -> Result<(Option<String>, Outcomes)> {
    let mut outcomes = Outcomes::default();
    let runs_dir = runs_dir_of(dir);
    let newest = || RunDir::newest(&runs_dir, Mode::has_winner);
    let path = match run {
        Some(name) if runs_dir.join(name).is_dir() => Some(runs_dir.join(name)),
        Some(path) => Some(path.to_owned()),
        None => newest().map(|run| run.path().to_owned()),
    };
    let Some(path) = path else { return Ok((None, outcomes)) };
    let view = find_run(Some(&path))?;
    for manifest in &view.manifests {
        for stage in Stage::ALL {
            view.trials(manifest.candidate_id, stage, |trial| outcomes.add(manifest.tree, trial))?;
        }
    }
    Ok((Some(view.dir.id()), outcomes))
}

/// Each new prompt is saved and reviewed as it arrives, and its task's id is added to `ids`.
fn rewrite_all(
    rewriter: &Rewriter,
    reviewer: &mut Reviewer,
    list: &mut TaskList,
    reviews: &mut [Review],
    ids: &mut Vec<String>,
) -> Result<(), Halt> {
    let is_wanted = |review: &Review| review.has_doubtful_prompt() && review.original_prompt.is_none();
    let wanted: Vec<usize> = (0..reviews.len()).filter(|&at| is_wanted(&reviews[at])).collect();
    let mut failures = 0;
    for (done, &number) in wanted.iter().enumerate() {
        let label = format!("[{}/{}] {}", done + 1, wanted.len(), reviews[number].id);
        match rewriter.rewrite(reviewer, list, number, &reviews[number])? {
            Rewrite::Saved => {
                failures = 0;
                ids.push(reviews[number].id.clone());
                reviews[number] = reviewer.review(list, number)?;
                let rest = if reviews[number].has_doubtful_prompt() { ", which is flagged too" } else { "" };
                say(&format!("{label} has a new prompt{rest}"));
            }
            Rewrite::Failed(why) => {
                failures +=
                    usize::from(reviews[number].flags.iter().all(|flag| flag.kind != FlagKind::Unreadable));
                warn(&format!("{label} keeps its prompt: {}", shorten(&why, 300)));
            }
        }
        if failures == MOST_FAILURES && done + 1 < wanted.len() {
            let fix = "see that it works when you run it yourself, or name other tasks with --task";
            return Err(
                anyhow::anyhow!("the agent gave no prompt {MOST_FAILURES} times in a row; {fix}").into()
            );
        }
    }
    Ok(())
}

fn show_notice(notice: Notice) {
    match notice {
        Notice::Warning(warning) => warn(&warning),
        Notice::Retrying { what, problem, wait } => {
            warn(&format!("{what} will be tried again in {} s: {problem}", wait.as_secs()));
        }
        _ => {}
    }
}

fn advise(flags: &ReviewFlags, list: &TaskList, reviews: &[Review]) {
    if list.others > 0 {
        say(&format!("Only `agent` tasks are reviewed, which leaves out {}.", plural(list.others, "task")));
    }
    for copy in &list.copies {
        warn(&format!(
            "the task file's comments could not be kept, so it was first copied to {}",
            copy.display()
        ));
    }
    list.emptied().for_each(|file| warn(&format!("{} has no tasks", file.display())));
    if flags.drop_flagged.is_none() && reviews.iter().any(Review::has_doubtful_prompt) {
        let rewrite =
            if flags.rewrite { "You can edit them," } else { "--rewrite has your agent write them again," };
        say(&format!("Some prompts are doubtful. {rewrite} and --drop-flagged removes their tasks."));
    }
}
