//! `metaharness init`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::output::{print, print_json, typed, warn};
use crate::agent::{self, AGENTS};
use crate::config::{CONFIG_FILE, Config, SCHEMA_FILE};
use crate::input::invalid;
use crate::scaffold::{
    Findings, NewFile, SkillStatus, config_schema, example, example_names, tasks_schema, write_new,
    write_skill,
};

/// Write a config that fits your repository, or unpack an example
///
/// Asks nothing, runs nothing and overwrites nothing.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  metaharness init\n  metaharness init --example router demo\n  metaharness init --skill"
)]
pub struct Arguments {
    /// The folder [default: the current one; for an example, a new one in it unless it is empty]
    dir: Option<PathBuf>,
    #[arg(long, value_name = "NAME", help = format!("Unpack an example: {}", example_names().join(", ")))]
    example: Option<String>,
    /// Only write a skill with which your coding agent sets up and runs metaharness
    #[arg(long, conflicts_with_all = ["example", "schema"])]
    skill: bool,
    /// Only print a JSON Schema
    #[arg(long, value_name = "FILE", conflicts_with_all = ["dir", "example"])]
    schema: Option<SchemaFor>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A kind of file that users write.
#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaFor {
    /// metaharness.json
    Config,
    /// A task file that is a JSON array
    Tasks,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        match (self.schema, &self.example) {
            (Some(schema), _) => print_json(&match schema {
                SchemaFor::Config => config_schema(),
                SchemaFor::Tasks => tasks_schema(),
            }),
            (_, Some(name)) => self.unpack(name),
            _ if self.skill => self.add_skill(),
            _ => self.configure(),
        }
    }

    fn given_dir(&self) -> &Path {
        self.dir.as_deref().unwrap_or(Path::new("."))
    }

    /// Creates the folder if need be, and returns its canonical path.
    fn made_dir(&self) -> Result<PathBuf> {
        let given = self.given_dir();
        std::fs::create_dir_all(given).and_then(|()| given.canonicalize()).map_err(|error| {
            invalid!("{}: cannot be used as a folder: {error}; name another", given.display())
        })
    }

    fn add_skill(&self) -> Result<ExitCode> {
        let dir = self.made_dir()?;
        let done = write_skill(&dir)?;
        done.warnings.iter().for_each(|warning| warn(warning));
        if self.json {
            let written = done.skills.iter().filter(|copy| copy.status == SkillStatus::Written);
            return print_json(&json!({
                "dir": dir.to_string_lossy(),
                "written": Vec::from_iter(written.map(|copy| &copy.path)),
                "skills": done.skills,
                "warnings": done.warnings,
            }));
        }
        let lines = done.skills.iter().map(|copy| {
            let verb = match copy.status {
                SkillStatus::Written => "Wrote",
                SkillStatus::Current => "Up to date:",
                SkillStatus::Differs => "Kept",
            };
            format!("{verb} {}, for {}.\n", copy.path.display(), copy.agents.join(", "))
        });
        let lines: String = lines.collect();
        print(&format!(
            "{lines}Start your agent in the same folder, and ask it to use the metaharness skill.\n"
        ))
    }

    fn unpack(&self, name: &str) -> Result<ExitCode> {
        let files = example(name)?;
        let is_empty = || std::fs::read_dir(".").is_ok_and(|mut entries| entries.next().is_none());
        let dir = self.dir.clone().unwrap_or_else(|| if is_empty() { "." } else { name }.into());
        write_new(&dir, &files)?;
        let paths: Vec<&str> = files.iter().map(|file| file.path).collect();
        if self.json {
            return print_json(&json!({"dir": dir.canonicalize()?.to_string_lossy(), "written": paths}));
        }
        let steps = [
            ("README.md", "cat README.md"),
            (CONFIG_FILE, "metaharness check"),
            (CONFIG_FILE, "metaharness optimize"),
        ];
        // An example with a matrix needs a model and costs money, so the only suggested step is to read its README.
        let count = if paths.contains(&"matrix.json") { 1 } else { steps.len() };
        let steps = steps[..count].iter().filter(|(file, _)| paths.contains(file));
        let steps = steps.map(|(_, step)| (*step).to_owned());
        print(&format!(
            "Wrote the example {name} to {} ({} files).\n{}",
            typed(&dir),
            paths.len(),
            next(&dir, steps)
        ))
    }

    fn configure(&self) -> Result<ExitCode> {
        let given = self.given_dir();
        if given.join(CONFIG_FILE).symlink_metadata().is_ok() {
            return Err(invalid!(
                "{}: exists, and init overwrites nothing; go on with `metaharness check --quick`, or remove it to start again",
                given.join(CONFIG_FILE).display()
            ));
        }
        let dir = self.made_dir()?;
        let mut found = Findings::of(&dir)?;
        let mut files = vec![NewFile::json(CONFIG_FILE, &found.config(&dir))];
        if dir.join(SCHEMA_FILE).symlink_metadata().is_err() {
            files.push(NewFile::json(SCHEMA_FILE, &config_schema()));
        }
        write_new(&dir, &files)?;
        let tasks_file = Config::default().tasks_file;
        let has_tasks = dir.join(&tasks_file).exists();
        if has_tasks {
            found.warnings.push(format!(
                "{} exists and will be read as the tasks; if it is something else, change `tasks_file`",
                tasks_file.display()
            ));
        }
        found.warnings.iter().for_each(|warning| warn(warning));
        let written: Vec<&str> = files.iter().map(|file| file.path).collect();
        if self.json {
            return print_json(&json!({"dir": dir.to_string_lossy(), "written": written, "found": found}));
        }
        let rows = [
            ("instructions", found.instruction_files.join(", ")),
            ("skills", found.skills.join(", ")),
            ("scripts", found.scripts.join(", ")),
            ("test command", found.test_command.clone().unwrap_or_default()),
            ("agents", found.agents.join(", ")),
        ];
        let row = |(what, found): &(&str, String)| {
            format!("  {what:<14}{}\n", if found.is_empty() { "none" } else { found })
        };
        let agent = found.agents.first().copied().unwrap_or(AGENTS[0].name);
        let reports_cost = agent::find(agent).and_then(|kind| kind.cli).is_some_and(|cli| cli.reports_cost);
        let [check_cap, cap] = if reports_cost {
            ["--max-usd 20", "--max-usd 40"]
        } else {
            ["--max-trials 100", "--max-trials 400"]
        };
        let prices = if reports_cost {
            String::new()
        } else {
            format!(
                "{agent} reports no cost, so these caps count trials. For --max-usd, put its prices in \
                 `backends.{agent}.usd_per_million`.\n"
            )
        };
        let given_test =
            if found.test_command.is_some() { "" } else { " --test-command 'YOUR TEST COMMAND'" };
        let tasks = [
            format!("metaharness tasks from-git{given_test}"),
            format!("metaharness tasks from-mutations --append{given_test}"),
            "metaharness tasks review".into(),
        ];
        let steps = [
            "metaharness check --quick".into(),
            format!("metaharness check {check_cap} -j 4"),
            format!("metaharness optimize --backend {agent} {cap} -j 4"),
            "metaharness apply --branch better-agents-md".into(),
        ];
        let others = match found.other_instructions.join(", ") {
            names if names.is_empty() => names,
            names => {
                format!("It may not change these, which are for other tools or are not prose: {names}\n")
            }
        };
        print(&format!(
            "Found:\n{}Wrote {}.\nA proposer may change: {}\n{others}{}{prices}",
            rows.iter().map(row).collect::<String>(),
            written.join(" and "),
            found.editable().join(", "),
            next(given, tasks.into_iter().filter(|_| !has_tasks).chain(steps))
        ))
    }
}

/// The commands to run next, from the current folder.
fn next(dir: &Path, steps: impl Iterator<Item = String>) -> String {
    let enter = Some(typed(dir)).filter(|dir| dir != ".").map(|dir| format!("cd {dir}"));
    format!("Next:\n{}", enter.into_iter().chain(steps).map(|step| format!("  {step}\n")).collect::<String>())
}
