//! What to do next with task files that have just been written.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::output::{say, warn};
use crate::config::{CONFIG_FILE, Config, resolve};
use crate::input::some_of;

/// Warns if an earlier file of held-out tasks has some of the tasks that were just written to `out`.
pub(super) fn warn_of_overlap<'a>(ids: impl Iterator<Item = &'a str>, out: &Path, test_out: &Path) {
    let Ok(held_out) = std::fs::read_to_string(test_out) else { return };
    let shared: Vec<&str> = ids.filter(|id| held_out.contains(id)).collect();
    if !shared.is_empty() && resolve(out) != resolve(test_out) {
        warn(&format!(
            "{} has {} too, so it no longer holds them out; remove it, or make both files with --hold-out",
            test_out.display(),
            some_of(&shared, 3)
        ));
    }
}

/// Says what the config still lacks for these files to be used well.
pub(super) fn advise(
    config: &Config,
    dir: &Path,
    (out, count): (&Path, usize),
    (test_out, held_out): (&Path, usize),
) {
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
        warn(
            "fewer than 6 tasks, counting a group as one, can never show a gain; `tasks from-mutations --append` makes more",
        );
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
                "Fewer than 12 tasks, counting a group as one, are too few to hold half out, so a verdict will only measure fit."
            }
            (false, _) => {
                "No task is held out, so a verdict will only measure fit; set `auto_split` or `test_tasks_file`."
            }
        });
    }
    say("Next, `metaharness tasks review` flags doubtful prompts, and `metaharness check --quick` is free.");
    say("Without --quick it runs the agent on your tasks at full price, which --max-usd caps.");
}
