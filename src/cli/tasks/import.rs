//! `metaharness tasks import`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;

use super::advice::advise;
use super::flags::{check_writable, project_dir_of};
use crate::cli::output::{print, print_json, say, typed, warn};
use crate::config::{Project, config_in, resolve};
use crate::env::choose_environment;
use crate::input::{invalid, plural, some_of};
use crate::process::listen_for_interrupts;
use crate::report::shorten;
use crate::taskgen::{Existing, Imported, Layout, Prover, Recipe, Skip, TaskFiles, import_rows, read_rows};
use crate::workspace::{CheckoutPool, History};

#[derive(clap::Args)]
pub(super) struct ImportFlags {
    /// The rows, as JSON, JSON Lines or CSV
    file: PathBuf,
    /// Where the tasks go
    #[arg(long, value_name = "FILE", default_value = "tasks.json")]
    out: PathBuf,
    /// A clone of the rows' repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Runs the tests; {tests} stands for the files of a row's tests [default: detected]
    #[arg(long, value_name = "CMD")]
    test_command: Option<String>,
    /// Installs the dependencies in a checkout [default: the config's `setup_command`, else detected]
    #[arg(long, value_name = "CMD")]
    setup_command: Option<String>,
    /// Stop at this many new tasks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Replace the task file if it exists
    #[arg(long, conflicts_with = "append")]
    force: bool,
    /// Add to the task file, and pass over the tasks that it has
    #[arg(long)]
    append: bool,
    /// Print JSON, with what became of each row
    #[arg(long)]
    json: bool,
}

pub(super) fn import(flags: &ImportFlags) -> Result<ExitCode> {
    listen_for_interrupts()?;
    if flags.test_command.as_ref().is_some_and(|command| command.trim().is_empty()) {
        return Err(invalid!("--test-command is empty; give the command that runs the tests"));
    }
    if resolve(&std::path::absolute(&flags.file)?) == resolve(&std::path::absolute(&flags.out)?) {
        return Err(invalid!(
            "{}: the tasks would replace the rows; name another --out",
            flags.out.display()
        ));
    }
    check_writable(&flags.out, flags.force || flags.append)?;
    let dir = project_dir_of(&flags.out)?;
    let config = config_in(&dir)?.unwrap_or_default();
    let rows = read_rows(&flags.file)?;
    let history = History::open(&flags.repo).map_err(|why| {
        invalid!("{}: {why}", std::path::absolute(&flags.repo).unwrap_or_default().display())
    })?;
    let test_out = dir.join(config.test_tasks_file.as_deref().unwrap_or("test_tasks.json".as_ref()));
    let existing = if flags.append { Existing::Append } else { Existing::Replace };
    let mut files = TaskFiles::open([flags.out.clone(), test_out.clone()], None, existing)?;

    let recipe = Recipe {
        test_command: flags.test_command.clone(),
        setup_command: flags.setup_command.clone().or(config.setup_command.clone()),
        layout: Layout(Vec::new()),
        timeout: Duration::ZERO,
        max_lines: usize::MAX,
        attempts: None,
    };
    let pool = CheckoutPool::open()?;
    let environment = choose_environment(&config, &pool)?;
    let project = Project::without_run(&dir, config.clone());
    let prover = Prover::new(&project, &pool, &*environment, &history, &recipe)?;
    let limit = flags.limit.map_or(usize::MAX, |limit| limit as usize);
    let fates = import_rows(&prover, &rows, limit, &mut files)?;

    let kept = files.written[0];
    if flags.json {
        let skipped: BTreeMap<Skip, usize> =
            by_reason(&fates).into_iter().map(|(why, all)| (why, all.len())).collect();
        print_json(&json!({"kept": kept, "skipped": skipped, "rows": fates}))?;
    } else {
        let written =
            if kept > 0 { format!("Wrote {kept} to {}.\n", typed(&flags.out)) } else { String::new() };
        print(&(summary(&fates, kept) + &written))?;
    }
    warn_of_doubts(&fates);
    for copy in &files.copies {
        warn(&format!(
            "the task file's comments could not be kept, so it was first copied to {}",
            copy.display()
        ));
    }
    if kept == 0 && !fates.iter().any(|fate| fate.skipped == Some(Skip::Duplicate)) {
        bail!("no row gave a task, so {} was not written", flags.out.display());
    }
    say(
        "No test was run. `metaharness check --quick` shows whether the true solutions pass on this machine.",
    );
    advise(&config, &dir, (&flags.out, files.search_groups), (&test_out, 0));
    Ok(ExitCode::SUCCESS)
}

fn by_reason(fates: &[Imported]) -> BTreeMap<Skip, Vec<&Imported>> {
    let mut skipped: BTreeMap<Skip, Vec<&Imported>> = BTreeMap::new();
    for fate in fates {
        if let Some(reason) = fate.skipped {
            skipped.entry(reason).or_default().push(fate);
        }
    }
    skipped
}

fn summary(fates: &[Imported], kept: usize) -> String {
    let because = if kept < fates.len() { " Skipped, because the row:" } else { "" };
    let mut text = format!("Kept {kept} of {}.{because}\n", plural(fates.len(), "row"));
    for (reason, all) in by_reason(fates) {
        let detail =
            all[0].detail.as_ref().map(|detail| format!(": {}", shorten(detail, 200))).unwrap_or_default();
        text += &format!("{:>6}  {}\n        such as {}{detail}\n", all.len(), reason.text(), all[0].id);
    }
    text
}

fn warn_of_doubts(fates: &[Imported]) {
    let kept = || fates.iter().filter(|fate| fate.skipped.is_none());
    let left_out: Vec<&String> = kept().flat_map(|fate| &fate.left_out).collect();
    if let Some(first) = left_out.first() {
        warn(&format!(
            "{} of the rows' test ids {} left out, which --json lists; {first}",
            left_out.len(),
            if left_out.len() == 1 { "is" } else { "are" }
        ));
    }
    let mut doubts: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for fate in kept() {
        fate.warnings.iter().for_each(|doubt| doubts.entry(doubt).or_default().push(&fate.id));
    }
    doubts.iter().for_each(|(doubt, ids)| warn(&format!("{}: {doubt}", some_of(ids, 3))));
}
