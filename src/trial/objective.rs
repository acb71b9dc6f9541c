//! What a trial is worth to the search: its score, or the config's expression over its metrics.

use crate::config::{Config, Direction};
use crate::store::Trial;
use crate::strategy::Expression;
use crate::task::Case;

/// The config's `score` and `direction`.
#[derive(Clone, Debug)]
pub struct Objective {
    expression: Option<Expression>,
    /// The names of the config's `agent_checks`.
    agent_checks: Vec<String>,
    pub direction: Direction,
}

impl Objective {
    /// The error says what is wrong with `score`.
    pub fn new(config: &Config) -> Result<Self, String> {
        let expression = config
            .score
            .as_deref()
            .map(Expression::parse)
            .transpose()
            .map_err(|why| format!("`score` {why}"))?;
        let agent_checks = config.agent_checks.keys().cloned().collect();
        Ok(Self { expression, agent_checks, direction: config.direction })
    }

    /// The trial's finite value, or why it has none.
    pub fn value(&self, case: &Case, trial: &Trial) -> Result<f64, String> {
        let broke = trial.broke_off();
        let score = trial.counted_score(self.direction).ok_or_else(|| trial.feedback.clone())?;
        let Some(expression) = &self.expression else { return Ok(score) };
        let could_report = !broke && !case.task.properties.is_check();
        // The checks also run on the work of a solver that broke off, so one that is missing could not measure.
        let is_agent_check =
            |name: &str| case.task.kind.solver().is_some() && self.agent_checks.iter().any(|it| it == name);
        let lookup = |name: &str| match name {
            "score" => Some(score),
            "seconds" => Some(trial.metrics.get(name).copied().unwrap_or(trial.seconds)),
            _ if is_agent_check(name) => trial.metrics.get(name).copied(),
            _ => trial.metrics.get(name).copied().or((!could_report).then_some(0.0)),
        };
        match expression.evaluate(&lookup) {
            Ok(value) if value.is_finite() => Ok(value),
            // A failed case must fail, not void the candidate, when `score / tokens` comes to 0 / 0.
            Ok(_) if broke => Ok(0.0),
            Ok(value) => Err(format!("the `score` expression comes to {value}")),
            Err(name) if is_agent_check(name) => {
                // The end of the feedback says why.
                let heading = format!("the agent check `{name}` could not measure");
                let why = trial.feedback.split_once(&heading).map_or("", |(_, why)| why.trim());
                Err(format!("{heading}, and the `score` expression needs it: {why}"))
            }
            Err(name) => Err(format!("it reports no metric `{name}`, which the `score` expression needs")),
        }
    }
}
