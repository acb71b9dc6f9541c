//! Decides what the end of a Harbor trial says about its agent: a score, or why there is none.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::job::End;
use crate::process::clip;
use crate::results::{HarborError, HarborResult};
use crate::store::{Metrics, TrialStatus};

/// How much of the end of a verifier's output is feedback.
const OUTPUT_BYTES: u64 = 3000;

/// The errors of a task's container and verifier. A failed build or set-up script is a `RuntimeError`.
const TASK_ERRORS: [&str; 9] = [
    "RuntimeError",
    "EnvironmentStartTimeoutError",
    "HealthcheckError",
    "SandboxBuildFailedError",
    "AddTestsDirError",
    "DownloadVerifierDirError",
    "RewardFileNotFoundError",
    "RewardFileEmptyError",
    "VerifierOutputParseError",
];

/// Whether a trial without a score may get one in another try.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    No,
    /// The cause may pass, like a failed download, or last, like a Dockerfile with a mistake.
    Briefly,
    /// The agent's provider has turned it away.
    AsAnOutage,
}

/// What one trial has come to.
pub(super) struct Outcome {
    pub score: Result<f64, Retry>,
    pub status: TrialStatus,
    pub feedback: String,
    /// The cause in a few words that quote nothing of the task, so that they may be shown for a held-out case.
    pub cause: String,
    /// The other rewards, and the agent's time.
    pub metrics: Metrics,
    /// The tokens and dollars that the agent has reported.
    pub usage: Metrics,
    pub seconds: f64,
    /// Whether the agent began its work, and so may have spent something.
    pub has_worked: bool,
    /// What some of its steps have cost, if `usage` has no cost.
    pub partial_usd: Option<f64>,
    /// Whether it has no score because of its container or its verifier, so that `ungraded_score` applies.
    pub is_tasks_fault: bool,
}

fn tail(file: &Path) -> Option<String> {
    // A container may have left a link or a pipe in its place.
    let length = file.symlink_metadata().ok().filter(|stat| stat.is_file())?.len();
    let mut file = File::open(file).ok()?;
    file.seek(SeekFrom::Start(length.saturating_sub(OUTPUT_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
}

/// What the verifier of the trial in `folder` has printed last, or that of each step.
fn verifier_output(folder: &Path) -> String {
    let steps = std::fs::read_dir(folder.join("steps")).into_iter().flatten().flatten();
    let mut folders: Vec<_> = steps.map(|entry| entry.path()).chain([folder.to_owned()]).collect();
    folders.sort();
    let outputs = folders.iter().filter_map(|folder| tail(&folder.join("verifier/test-stdout.txt")));
    outputs.map(|output| format!("\nThe verifier printed:\n{output}")).collect()
}

fn describe(error: &HarborError) -> String {
    // Harbor does not know the errors of a candidate's own code, and their place is what a proposer needs.
    let is_unknown = error.policy.should_retry && error.policy.has_valid_reward;
    let mut places =
        error.exception_traceback.lines().map(str::trim).filter(|line| line.starts_with("File \""));
    let place = places.rfind(|line| is_unknown && !line.contains("/lib/python"));
    let place =
        place.and_then(|line| line.rsplit('/').next()).map(|it| format!(" (in {})", it.replace('"', "")));
    format!(
        "{}: {}{}",
        error.exception_type,
        clip(error.exception_message.trim(), 1500),
        place.unwrap_or_default()
    )
}

impl Outcome {
    pub fn unscored(retry: Retry, cause: &str, feedback: String) -> Self {
        Self {
            score: Err(retry),
            status: TrialStatus::Error,
            feedback,
            cause: cause.to_owned(),
            metrics: Metrics::new(),
            usage: Metrics::new(),
            seconds: 0.0,
            has_worked: false,
            partial_usd: None,
            is_tasks_fault: false,
        }
    }

    /// `key` names the reward that is the score.
    pub fn of(end: &End, key: Option<&str>) -> Self {
        match end {
            End::Written(folder) => match HarborResult::read(&folder.join("result.json")) {
                Ok(result) => {
                    let mut outcome = Self::of_result(&result, key);
                    outcome.feedback += &verifier_output(folder);
                    outcome
                }
                Err(error) => {
                    let problem = format!("{error:#}").replace(&format!("{}/", folder.display()), "");
                    let feedback = format!("Harbor's result cannot be read: {problem}");
                    Self { has_worked: true, ..Self::unscored(Retry::No, "an unreadable result", feedback) }
                }
            },
            End::Refused(why) => {
                let feedback = format!("Harbor cannot create the trial: …{}", why.trim());
                Self::unscored(Retry::No, "a trial that cannot be created", feedback)
            }
            End::Overran(limit) => {
                let feedback = format!(
                    "the agent went on beyond its {limit} s, and Harbor could not end it; it must not block the event loop"
                );
                let unscored = Self::unscored(Retry::No, "an overrun", feedback);
                Self {
                    score: Ok(0.0),
                    status: TrialStatus::Timeout,
                    seconds: *limit,
                    has_worked: true,
                    ..unscored
                }
            }
        }
    }

    fn of_result(result: &HarborResult, key: Option<&str>) -> Self {
        let errors = result.errors();
        let has = |name: &str| errors.clone().any(|error| error.exception_type == name);
        let is_tasks = |error: &HarborError| TASK_ERRORS.contains(&error.exception_type.as_str());
        let mut lines: Vec<String> = errors.clone().map(describe).collect();
        let spoilers: Vec<&HarborError> =
            errors.clone().filter(|error| !error.policy.has_valid_reward).collect();
        let cause = spoilers.first().copied().or(errors.clone().next());
        let mut metrics =
            Metrics::from_iter(result.agent_seconds().map(|it| ("agent_seconds".to_owned(), it)));
        let has_worked = result.agent_seconds().is_some();

        let (score, status) = match result.reward(key) {
            Ok((name, reward)) if result.is_graded() => {
                lines.insert(0, format!("The reward is {reward}."));
                let others = result.rewards().filter(|(other, _)| *other != name);
                metrics.extend(others.map(|(other, value)| (format!("reward_{other}"), value)));
                let status = match cause {
                    _ if reward >= 1.0 => TrialStatus::Passed,
                    Some(_) if has("AgentTimeoutError") => TrialStatus::Timeout,
                    Some(_) => TrialStatus::Error,
                    None => TrialStatus::Failed,
                };
                (Ok(reward), status)
            }
            // Tests overrun when the work that they run does, as a check of an `agent` task may.
            _ if has("VerifierTimeoutError") && spoilers.len() == 1 => (Ok(0.0), TrialStatus::Timeout),
            reward => {
                let may_pass = cause.is_some() && spoilers.iter().all(|error| error.policy.should_retry);
                let retry = match cause {
                    Some(error) if !result.is_graded() && may_pass && error.policy.should_retry => {
                        if has_worked && !spoilers.is_empty() {
                            Retry::AsAnOutage
                        } else {
                            Retry::Briefly
                        }
                    }
                    _ => Retry::No,
                };
                let why = reward.err().filter(|_| result.is_graded() || cause.is_none());
                lines.insert(0, why.unwrap_or("Harbor could not grade the trial.".into()));
                (Err(retry), TrialStatus::Error)
            }
        };
        Self {
            score,
            status,
            feedback: lines.join("\n"),
            cause: cause.map_or("no reward".into(), |error| error.exception_type.clone()),
            metrics,
            usage: result.usage(),
            partial_usd: result.usd_of_steps().filter(|_| !result.usage().contains_key("cost_usd")),
            is_tasks_fault: !result.is_graded()
                && errors.clone().any(is_tasks)
                && spoilers.iter().copied().all(is_tasks),
            seconds: result.seconds().unwrap_or_default(),
            has_worked,
        }
    }
}
