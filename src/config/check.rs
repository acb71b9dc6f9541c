//! The rules that a config must follow, beyond its types.

use std::path::PathBuf;

use super::agent_checks::check_agent_checks;
use super::{Config, Pattern, relative_path, seconds};

/// The error names the key and the fix.
pub(super) fn check(config: &Config) -> Result<(), String> {
    let allowed: Vec<String> = config.allowed_write_paths.iter().map(|entry| entry.path.clone()).collect();
    let lists = [
        ("allowed_write_paths", &allowed),
        ("cache_paths", &config.cache_paths),
        ("exclude_paths", &config.exclude_paths),
    ];
    for (key, entries) in lists {
        for (at, entry) in entries.iter().enumerate() {
            Pattern::parse(entry).map_err(|why| format!("`{key}[{at}]` {why}"))?;
        }
    }
    for (at, entry) in config.required_files.iter().enumerate() {
        relative_path(entry).map_err(|why| format!("`required_files[{at}]` {why}"))?;
    }
    check_agent_checks(&config.agent_checks)?;
    config.models().try_for_each(|(key, model)| model.check(key, config.max_usd.is_some()))?;
    for (key, time) in [
        ("command_timeout_seconds", Some(config.command_timeout_seconds)),
        ("max_time_seconds", config.max_time_seconds),
        ("retry.initial_seconds", Some(config.retry.initial_seconds)),
    ] {
        time.map(seconds).transpose().map_err(|why| format!("`{key}` {why}"))?;
    }
    let split = config.split.map(|shares| [shares.search, shares.selection, shares.test]);
    let twice = |part: usize, file: &Option<PathBuf>| {
        split.is_some_and(|shares| shares[part] > 0.0) && file.is_some()
    };
    let blank = |entries: &[String]| entries.iter().any(|entry| entry.trim().is_empty());
    let faults = [
        (
            config.objective.trim().is_empty(),
            "the key `objective` is missing or empty; state the goal in a sentence",
        ),
        (!(1..=1024).contains(&config.jobs), "`jobs` (-j) must be from 1 to 1024"),
        (config.proposal_batch_size > 1024, "`proposal_batch_size` must be at most 1024"),
        (
            config.repeats.is_some_and(|n| !(1..=10_000).contains(&n)),
            "`repeats` (--repeats) must be from 1 to 10000",
        ),
        (config.patience == Some(0), "`patience` (--patience) must be at least 1"),
        (config.max_file_bytes == Some(0), "`max_file_bytes` (--max-file-bytes) must be at least 1"),
        (config.max_trials == Some(0), "`max_trials` (--max-trials) must be at least 1"),
        (
            config.reduce.is_some() && config.margin.is_none(),
            "`reduce` (--reduce) needs `margin` (--margin): by how much the score may be worse, such as 0.05",
        ),
        (
            config.reduce.is_none() && config.margin.is_some(),
            "`margin` (--margin) needs `reduce` (--reduce): the metric to save on, such as cost_usd",
        ),
        (
            config.reduce.as_deref().is_some_and(|name| ["", "score", "objective"].contains(&name.trim())),
            "`reduce` (--reduce) must name a metric beside the score; to lower the score, set `direction` to \"minimize\"",
        ),
        (
            config.margin.is_some_and(|margin| !(margin.is_finite() && margin >= 0.0)),
            "`margin` (--margin) must be 0 or more",
        ),
        (
            config.reduce.is_some() && (config.target.is_some() || !config.stages.is_empty()),
            "`target` (--target) and `stages` (--stages) are about the score, and do not go with `reduce` (--reduce); remove them",
        ),
        (config.retry.attempts == 0, "`retry.attempts` must be at least 1"),
        (
            config.max_usd.is_some_and(|usd| !(usd.is_finite() && usd >= 0.0)),
            "`max_usd` (--max-usd) must be 0 or more",
        ),
        (
            config.target.is_some_and(|target| !target.is_finite()),
            "`target` (--target) must be a finite number",
        ),
        (
            config.stages.contains(&0) || !config.stages.is_sorted_by(|a, b| a < b),
            "`stages` (--stages) must be rising case counts, such as [10, 50]",
        ),
        (blank(&config.hidden_paths), "`hidden_paths` has an empty entry; remove it"),
        (blank(&config.leakage_forbidden), "`leakage_forbidden` has an empty entry; remove it"),
        (
            split.is_some_and(|shares| {
                shares.iter().any(|&share| share < 0.0) || (shares.iter().sum::<f64>() - 1.0).abs() > 0.011
            }),
            "the shares of `split` must not be negative, and must add up to 1",
        ),
        (
            twice(1, &config.selection_tasks_file),
            "`split.selection` and `selection_tasks_file` are both set; keep one",
        ),
        (twice(2, &config.test_tasks_file), "`split.test` and `test_tasks_file` are both set; keep one"),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, problem)| Err(problem.into()))
}
