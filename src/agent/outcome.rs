//! The result of one session of an agent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use crate::budget::Charge;
use crate::input::Object;
use crate::process::{Ending, Finished, clip};

/// How a session ended. This decides whether its work is used, and whether another session is tried.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Done,
    /// The session failed by its own fault, such as a context that grew too long or a cap on turns.
    Failed(String),
    /// The provider ended it part-way, for a reason that may lie in the conversation or in the account.
    Aborted(String),
    /// The model was at work when time ran out.
    TimedOut,
    /// The provider's fault, which says nothing about the session. It is tried again.
    Transient(String),
    /// A usage limit is reached, and no session can succeed before it resets.
    Limited { problem: String, resets_at: SystemTime },
    /// No session can succeed until the user acts.
    Fatal { problem: String, remedy: String },
    /// Its next call of the model does not fit under the cap.
    OutOfMoney,
}

impl Status {
    /// Whether the session could not do its work, because of an outage or a problem that the user must fix.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Transient(_) | Self::Limited { .. } | Self::Fatal { .. } | Self::OutOfMoney)
    }
}

/// What a session used. What the agent did not say is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub turns: Option<f64>,
    /// Includes the cached ones.
    pub input_tokens: Option<f64>,
    pub cached_input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub cost_usd: Option<f64>,
    /// Whether the gateway has already charged the cost to the budget.
    pub is_prepaid: bool,
}

/// The result of one session.
#[derive(Debug, Default)]
pub struct Outcome {
    pub status: Status,
    /// The agent's answer.
    pub final_text: String,
    /// One line of the answer.
    pub summary: String,
    pub usage: Usage,
    pub seconds: f64,
    /// How its program ended, if it has one.
    pub finished: Option<Finished>,
    /// Whether it made a plan before its first edit, if that is known.
    pub planned: Option<bool>,
    /// Whether its program would have shown a reply of the model, and showed none.
    pub is_unanswered: bool,
    /// Whether a program that prints no events failed with the words of a provider's error.
    pub blames_provider: bool,
    pub tool_calls: u32,
    /// The tools that it asked for and was not allowed to use.
    pub refused_tools: BTreeSet<String>,
    /// The names of the skills that it has loaded, if that is known.
    pub skills: Option<BTreeSet<String>>,
    /// How often its file tools used each path.
    pub files_read: BTreeMap<String, u32>,
    pub files_written: BTreeMap<String, u32>,
    pub warnings: Vec<String>,
    /// The name of the file in the session's folder that has the program's output.
    pub output_file: Option<&'static str>,
    /// Facts for the `metadata` of a proposal's record.
    pub details: Object,
}

impl Outcome {
    /// Whether its program was ended at the deadline.
    pub fn hit_deadline(&self) -> bool {
        self.finished.as_ref().is_some_and(|finished| finished.ending == Ending::TimedOut)
    }

    /// How it ended, to follow the agent's name in a sentence.
    pub fn ending_text(&self) -> String {
        self.finished.as_ref().map_or("ended".into(), Finished::ending_text)
    }

    /// Whether it says that it used a model, or `None` if it does not say.
    pub fn has_used_model(&self) -> Option<bool> {
        let Usage { turns, input_tokens, output_tokens, cost_usd, .. } = self.usage;
        let counts = [turns, input_tokens, output_tokens];
        // A cost of 0 shows nothing, since a local model is free.
        let has_used = self.tool_calls > 0 || counts.iter().chain([&cost_usd]).flatten().any(|&n| n > 0.0);
        (has_used || counts.iter().any(Option::is_some)).then_some(has_used)
    }

    /// What it adds to the spending.
    pub fn charge(&self) -> Charge {
        let Usage { turns, input_tokens, output_tokens, cost_usd, is_prepaid, .. } = self.usage;
        let has_worked =
            self.tool_calls > 0 || [turns, input_tokens, output_tokens].iter().flatten().any(|&n| n > 0.0);
        match cost_usd {
            Some(usd) if is_prepaid && !self.status.is_refusal() => Charge::Prepaid(usd),
            _ if is_prepaid => Charge::Nothing,
            Some(usd) if usd > 0.0 || !self.status.is_refusal() => Charge::Known(usd),
            Some(_) => Charge::Nothing,
            None if self.status.is_refusal() && !has_worked => Charge::Nothing,
            None => Charge::Unknown,
        }
    }
}

/// The first line of `text` that is not blank, shortened.
pub(super) fn headline(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    clip(line, 400).replace('\n', " ")
}
