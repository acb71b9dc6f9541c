//! The flags that `tasks from-git` and `tasks from-mutations` share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::{CONFIG_FILE, Config, Pattern, parse_time, resolve};
use crate::input::invalid;
use crate::taskgen::{Existing, Layout, Recipe};
use crate::workspace::{History, Moment};

#[derive(clap::Args)]
pub(super) struct GenerateFlags {
    /// Runs the tests; {tests} stands for those that a commit changes [default: detected]
    #[arg(long, value_name = "CMD")]
    pub test_command: Option<String>,
    /// Installs the dependencies in a checkout [default: the config's `setup_command`, else detected]
    #[arg(long, value_name = "CMD")]
    pub setup_command: Option<String>,
    /// Where the tasks go
    #[arg(long, value_name = "FILE", default_value = "tasks.json")]
    pub out: PathBuf,
    /// The repository, or a subfolder of it
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub repo: PathBuf,
    /// Stop at this many new tasks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Only commits from this date on (2025-01-31), of this age at most (6months), or after this commit
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    /// Only commits up to this date, age or commit
    #[arg(long, value_name = "WHEN")]
    pub until: Option<String>,
    /// Write this share of the tasks, the newest, to --test-out instead
    #[arg(long, value_name = "SHARE")]
    pub hold_out: Option<f64>,
    /// Where the held-out tasks go [default: the config's `test_tasks_file`, else test_tasks.json]
    #[arg(long, value_name = "FILE", requires = "hold_out")]
    pub test_out: Option<PathBuf>,
    /// More files that are tests, beside those of Python, Rust, JavaScript and Go; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Pattern::parse)]
    pub test_glob: Vec<Pattern>,
    /// Drop changes that add and remove more lines of source
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub max_lines: usize,
    /// Time allowed for one run of the tests
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "10m")]
    pub timeout: f64,
    /// Give each task this many attempts; later ones see the failed check's output
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10))]
    pub attempts: Option<u32>,
    /// How many runs of the tests go on at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: u16,
    /// Replace the task files if they exist
    #[arg(long, conflicts_with = "append")]
    pub force: bool,
    /// Add to the task files, and pass over the tasks that they have
    #[arg(long)]
    pub append: bool,
    /// Go on where the same command stopped
    #[arg(long)]
    pub resume: bool,
    /// Print JSON, with what became of each commit or mutation
    #[arg(long)]
    pub json: bool,
}

/// The folder that the paths in the tasks of `file` are relative to: its own if that has a config, and otherwise the
/// current one.
pub(super) fn project_dir_of(file: &Path) -> Result<PathBuf> {
    let beside = file.parent().filter(|folder| folder.join(CONFIG_FILE).exists());
    let dir = Path::new(".")
        .join(beside.unwrap_or(Path::new("")))
        .canonicalize()
        .context("cannot find the current folder")?;
    if dir.to_str().is_none() {
        return Err(invalid!("the path {dir:?} is not UTF-8, so no run could use it; rename that folder"));
    }
    Ok(dir)
}

/// Refuses a task file that cannot be written, or that exists unless it `may_exist`.
pub(super) fn check_writable(file: &Path, may_exist: bool) -> Result<()> {
    if file.is_dir() || (file.symlink_metadata().is_ok() && !may_exist) {
        return Err(invalid!(
            "{}: exists; add --append to add to it or --force to replace it, or name another file",
            file.display()
        ));
    }
    let folder =
        std::path::absolute(file)?.ancestors().skip(1).find(|folder| folder.exists()).map(Path::to_owned);
    tempfile::tempfile_in(folder.unwrap_or_default())
        .map_err(|error| invalid!("{}: cannot be written: {error}; name another file", file.display()))?;
    Ok(())
}

impl GenerateFlags {
    /// Checks the flags early, so that a mistake is reported before time is spent on running tests.
    pub fn check(&self, test_out: &Path) -> Result<()> {
        if self.test_command.as_ref().is_some_and(|command| command.trim().is_empty()) {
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
        let mut files = [&*self.out].into_iter().chain(self.hold_out.map(|_| test_out));
        files.try_for_each(|file| check_writable(file, self.force || self.append || self.resume))
    }

    pub fn existing(&self) -> Existing {
        match (self.resume, self.append) {
            (true, _) => Existing::Resume,
            (false, true) => Existing::Append,
            (false, false) => Existing::Replace,
        }
    }

    pub fn recipe(&self, config: &Config) -> Recipe {
        Recipe {
            test_command: self.test_command.clone(),
            setup_command: self.setup_command.clone().or(config.setup_command.clone()),
            layout: Layout(self.test_glob.clone()),
            timeout: Duration::from_secs_f64(self.timeout),
            max_lines: self.max_lines,
            attempts: self.attempts,
        }
    }

    /// What `--since` and `--until` say.
    pub fn span(&self, history: &History) -> Result<[Option<Moment>; 2]> {
        let read = |flag: &str, text: &Option<String>, is_end| {
            let parse = |text: &String| {
                Moment::parse(text, history, is_end).ok_or_else(|| {
                    invalid!("{flag} {text}: write a date (2025-01-31), an age (6months), or a commit of this repository")
                })
            };
            text.as_ref().map(parse).transpose()
        };
        Ok([read("--since", &self.since, false)?, read("--until", &self.until, true)?])
    }
}
