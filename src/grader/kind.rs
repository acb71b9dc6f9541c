//! The `Grader` trait, and the entry by which the registry knows each grader.

use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::expected::listed;
use super::proof::{Probe, Proof};
use super::{Answer, CaseData, Grading};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::Input;
use crate::input::{JsonPlace, Notation, Object, Problem, as_text, default_options, to_object};

/// Decides how good one answer is.
pub trait Grader: Send + Sync {
    fn score_range(&self) -> ScoreRange;

    /// The project's files that its grades depend on.
    fn inputs(&self) -> Vec<Input>;

    /// Grades an answer, or says why it cannot.
    fn grade(&self, answer: &Answer) -> Result<Grading, Halt>;

    /// Whether it runs a program or calls a model, so that each grade is worth saving at once.
    fn is_slow(&self) -> bool {
        false
    }

    /// Whether every case must have an expected answer.
    fn needs_expected(&self) -> bool {
        true
    }

    /// A further column that it reads if the table has one.
    fn extra_column(&self) -> Option<&'static str> {
        None
    }

    /// Settles what only all expected answers together show, and returns how they write numbers. The error has the
    /// position of the one at fault.
    fn settle_expected(&self, _column: &mut ExpectedColumn) -> Result<Notation, (usize, String)> {
        Ok(Notation::default())
    }

    /// Refuses an expected answer that it could never match or would always match, or puts it into its final form.
    /// `extra` is the cell of [`Self::extra_column`].
    fn prepare_expected(&self, _expected: &mut Value, _extra: &Value) -> Result<(), String> {
        Ok(())
    }

    /// What it may get wrong on these cases. Each completes the sentence "the task …", and quotes no case.
    fn warnings(&self, _cases: &[&CaseData]) -> Vec<Problem> {
        Vec::new()
    }

    /// The case's expected answer in each form in which a harness might give it. One of them should pass.
    fn own_answers(&self, case: &CaseData) -> Vec<Value> {
        let text = as_text(&case.expected);
        if text.trim().is_empty() {
            return Vec::new();
        }
        let first_listed = listed(&case.expected).and_then(|items| items.into_iter().next());
        let mut forms = vec![text.into(), case.expected.clone()];
        forms.dedup();
        forms.extend(first_listed.map(Value::from));
        forms
    }

    /// Tries it on answers whose grade is known, at no cost.
    fn prove(&self, probe: &Probe) -> Result<Proof, Halt> {
        probe.try_known_answers(&|case| self.own_answers(case), &|answer| self.grade(answer))
    }

    /// Refuses a machine that lacks what it needs, before anything is spent.
    fn check_machine(&self, _project: &Project) -> Result<()> {
        Ok(())
    }
}

/// All expected answers of a table.
pub struct ExpectedColumn<'a> {
    pub cells: Vec<&'a mut Value>,
    /// The input of each.
    pub inputs: &'a [Value],
    /// Whether a pattern has cut them out of longer texts.
    pub is_cut: bool,
}

/// The scores that a trial can get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScoreRange {
    /// 1 or 0.
    PassOrFail,
    /// Any number, of which 1 is full marks.
    OutOfOne,
    /// A mark on a scale with another top.
    OtherScale,
    /// A measured quantity with no top, such as a loss.
    Measurement,
}

/// A grader that a task can name.
pub(super) trait Configurable: Grader + Sized + 'static {
    const NAME: &'static str;
    /// Its keys beside `type`. They are part of the task's hash, in the order of the fields.
    type Options: Default + Serialize + DeserializeOwned + JsonSchema;

    fn new(options: Self::Options, project: &Project) -> Result<Self, String>;
}

/// The options of a grader that has none.
#[derive(Default, Serialize, serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoOptions {}

/// Makes a grader from its keys. Also returns them as its options have read them.
type Build = fn(Object, &JsonPlace, &Project) -> Result<(Box<dyn Grader>, Object)>;

/// One kind of grader.
pub(super) struct GraderKind {
    pub name: &'static str,
    pub defaults: fn() -> Object,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub build: Build,
}

impl GraderKind {
    pub const fn of<G: Configurable>() -> Self {
        Self {
            name: G::NAME,
            defaults: default_options::<G::Options>,
            schema: G::Options::json_schema,
            build: |keys, place, project| {
                let options: G::Options = place.parse(keys.into())?;
                let keys = to_object(&options);
                let grader = G::new(options, project).map_err(|problem| place.error(&problem))?;
                Ok((Box::new(grader), keys))
            },
        }
    }
}
