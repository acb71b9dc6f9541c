//! Reads the `result.json` that Harbor writes for each trial.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use chrono::DateTime;
use serde::Deserialize;
use serde_json::Value;

use crate::input::{read_json, some_of};
use crate::store::Metrics;

/// The name that Harbor gives to the number in `reward.txt`.
const PLAIN_REWARD: &str = "reward";

/// One trial, as far as a score and a cost depend on it.
#[derive(Debug, Deserialize)]
pub struct HarborResult {
    /// Whether Harbor counts the rewards. It does not after a provider's error, for example.
    reward_valid: bool,
    verifier_result: Option<Verified>,
    exception_info: Option<HarborError>,
    agent_result: Option<AgentUsage>,
    agent_execution: Option<Span>,
    step_results: Option<Vec<Step>>,
    started_at: Option<String>,
    finished_at: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Step {
    verifier_result: Option<Verified>,
    exception_info: Option<HarborError>,
    agent_result: Option<AgentUsage>,
    agent_execution: Option<Span>,
}

#[derive(Debug, Deserialize)]
struct Verified {
    /// Harbor writes `null` for a number that is not finite.
    rewards: Option<BTreeMap<String, Value>>,
}

/// An exception that a trial met.
#[derive(Debug, Deserialize)]
pub struct HarborError {
    pub exception_type: String,
    pub exception_message: String,
    #[serde(default)]
    pub exception_traceback: String,
    pub policy: ErrorPolicy,
}

/// What Harbor makes of a type of exception.
#[derive(Debug, Deserialize)]
pub struct ErrorPolicy {
    pub should_retry: bool,
    pub has_valid_reward: bool,
}

#[derive(Debug, Deserialize)]
struct AgentUsage {
    n_input_tokens: Option<f64>,
    n_cache_tokens: Option<f64>,
    n_output_tokens: Option<f64>,
    cost_usd: Option<f64>,
}

#[derive(Debug, Deserialize)]
struct Span {
    started_at: Option<String>,
    finished_at: Option<String>,
}

fn seconds_between(start: &Option<String>, end: &Option<String>) -> Option<f64> {
    let time = |text: &Option<String>| DateTime::parse_from_rfc3339(text.as_deref()?).ok();
    Some((time(end)? - time(start)?).as_seconds_f64().max(0.0))
}

impl HarborResult {
    /// The error names the file and the place in it.
    pub fn read(file: &Path) -> Result<Self> {
        let (document, place) = read_json(file)?;
        place.parse(document)
    }

    fn steps(&self) -> impl Iterator<Item = &Step> + Clone {
        self.step_results.iter().flatten()
    }

    /// Whether the rewards are of the whole task. After a step that broke off, Harbor averages only the earlier ones.
    pub fn is_graded(&self) -> bool {
        self.reward_valid
            && !self.steps().any(|step| step.exception_info.is_some() && step.verifier_result.is_none())
    }

    /// The dollars of the steps that state theirs.
    pub fn usd_of_steps(&self) -> Option<f64> {
        self.steps().filter_map(|step| step.agent_result.as_ref()?.cost_usd).reduce(|a, b| a + b)
    }

    /// The trial's own exception, and then those of its steps.
    pub fn errors(&self) -> impl Iterator<Item = &HarborError> + Clone {
        self.exception_info.iter().chain(self.steps().filter_map(|step| step.exception_info.as_ref()))
    }

    fn written_rewards(&self) -> impl Iterator<Item = (&String, &Value)> + Clone {
        self.verifier_result.iter().flat_map(|result| &result.rewards).flatten()
    }

    /// The rewards that are numbers.
    pub fn rewards(&self) -> impl Iterator<Item = (&str, f64)> {
        self.written_rewards().filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?)))
    }

    /// The reward called `key`, with its name. Without a key it is the only one, or else the one called `reward`.
    pub fn reward(&self, key: Option<&str>) -> Result<(&str, f64), String> {
        let mut all = self.written_rewards();
        let names = some_of(all.clone().map(|(name, _)| format!("`{name}`")), 10);
        let count = all.clone().count();
        let wanted = key.unwrap_or(PLAIN_REWARD);
        match all.find(|(name, _)| *name == wanted || (key.is_none() && count == 1)) {
            Some((name, value)) => match value.as_f64() {
                Some(reward) => Ok((name, reward)),
                None => Err(format!("the reward `{name}` is {value}, which is not a finite number")),
            },
            None if count == 0 => Err("the verifier gave no reward".into()),
            None => Err(format!(
                "the verifier gave no reward called `{wanted}`, only {names}; name one of them as `reward`"
            )),
        }
    }

    /// The tokens and dollars that the agent reports. A figure that one step lacks is unknown.
    pub fn usage(&self) -> Metrics {
        let of_steps = self.steps().filter_map(|step| step.agent_result.as_ref());
        let all: Vec<&AgentUsage> =
            self.agent_result.as_ref().map_or_else(|| of_steps.collect(), |whole| vec![whole]);
        let sum = |figure: fn(&AgentUsage) -> Option<f64>| {
            let amounts = all.iter().map(|usage| figure(usage).filter(|amount| *amount >= 0.0));
            amounts.reduce(|sum, more| Some(sum? + more?))?
        };
        let figures = [
            ("input_tokens", sum(|usage| usage.n_input_tokens)),
            ("cached_input_tokens", sum(|usage| usage.n_cache_tokens)),
            ("output_tokens", sum(|usage| usage.n_output_tokens)),
            ("tokens", sum(|usage| Some(usage.n_input_tokens? + usage.n_output_tokens?))),
            ("cost_usd", sum(|usage| usage.cost_usd)),
        ];
        figures.into_iter().filter_map(|(name, sum)| Some((name.to_owned(), sum?))).collect()
    }

    /// The time from the build to the removal of the container.
    pub fn seconds(&self) -> Option<f64> {
        seconds_between(&self.started_at, &self.finished_at)
    }

    /// The time that the agent worked, if it began to.
    pub fn agent_seconds(&self) -> Option<f64> {
        let spans = self.agent_execution.iter().chain(self.steps().flat_map(|step| &step.agent_execution));
        spans.filter_map(|span| seconds_between(&span.started_at, &span.finished_at)).reduce(|a, b| a + b)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_rewards(rewards: Value) -> HarborResult {
        serde_json::from_value(json!({"reward_valid": true, "verifier_result": {"rewards": rewards}}))
            .unwrap()
    }

    #[test]
    fn a_reward_is_chosen_only_where_there_is_no_doubt() {
        assert_eq!(with_rewards(json!({"accuracy": 0.5})).reward(None), Ok(("accuracy", 0.5)));
        assert_eq!(with_rewards(json!({"a": 0, "reward": 1})).reward(None), Ok(("reward", 1.0)));
        let two = with_rewards(json!({"a": 0, "b": 1}));
        assert_eq!(two.reward(Some("b")), Ok(("b", 1.0)));
        assert!(two.reward(None).unwrap_err().contains("only `a`, `b`"));
        assert!(with_rewards(json!({"a": 1})).reward(Some("b")).unwrap_err().contains("only `a`"));
        for rewards in [json!({"reward": null}), json!({"reward": "1"}), json!({}), Value::Null] {
            assert!(with_rewards(rewards.clone()).reward(None).is_err(), "{rewards}");
        }
    }

    #[test]
    fn steps_add_up_and_a_figure_that_one_lacks_is_unknown() {
        let step = |usd: Value| {
            json!({
                "agent_result": {"n_input_tokens": 10, "n_output_tokens": 2, "cost_usd": usd},
                "agent_execution": {"started_at": "2026-01-01T00:00:00Z", "finished_at": "2026-01-01T00:00:01.5Z"},
            })
        };
        let read = |steps: Value| -> HarborResult {
            serde_json::from_value(json!({"reward_valid": true, "step_results": steps})).unwrap()
        };
        let whole = read(json!([step(json!(0.25)), step(json!(0.5))]));
        assert_eq!((whole.usage()["cost_usd"], whole.usage()["tokens"]), (0.75, 24.0));
        assert_eq!(whole.agent_seconds(), Some(3.0));
        assert!(!read(json!([step(json!(0.25)), step(Value::Null)])).usage().contains_key("cost_usd"));
    }
}
