//! The `scripted` agent, for tests of the loop: it writes given texts into a file, and starts no program.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::Configurable;
use super::outcome::Usage;
use super::{Agent, Billing, Outcome, Session, Status};
use crate::budget::Halt;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Options {
    file: String,
    /// The file's text after each proposal. `FAIL` makes the session fail, and `FATAL` makes it stop the run.
    texts: Vec<String>,
    /// What each session costs.
    usd: Option<f64>,
    /// How many sessions meet an outage before any succeeds.
    outages: usize,
}

pub struct Scripted {
    options: Options,
    sessions: AtomicUsize,
}

impl Configurable for Scripted {
    const NAME: &'static str = "scripted";
    const CAN_SOLVE: bool = true;
    type Options = Options;

    fn new(options: Options, _: &Path) -> Result<Self, String> {
        Ok(Self { options, sessions: AtomicUsize::new(0) })
    }
}

impl Agent for Scripted {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn model(&self) -> Option<&str> {
        None
    }

    fn identity(&self) -> Vec<String> {
        self.options.texts.clone()
    }

    fn instruction_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn billing(&self) -> Billing {
        Billing::Reported
    }

    fn run(&self, session: &Session) -> Result<Outcome, Halt> {
        let Options { file, texts, usd, outages } = &self.options;
        let is_in_outage = self.sessions.fetch_add(1, Ordering::Relaxed) < *outages;
        let file = session.workspace.path_to_edit().join(file);
        let status = match texts[session.number - 1].as_str() {
            _ if is_in_outage => {
                std::fs::write(file.with_file_name("half-done.txt"), "cut off")?;
                Status::Transient("overloaded".into())
            }
            "FAIL" => Status::Failed("it gave up".into()),
            "FATAL" => Status::Fatal { problem: "not logged in".into(), remedy: "log in".into() },
            text => {
                std::fs::write(file, text)?;
                Status::Done
            }
        };
        Ok(Outcome { status, usage: Usage { cost_usd: *usd, ..Usage::default() }, ..Outcome::default() })
    }
}
