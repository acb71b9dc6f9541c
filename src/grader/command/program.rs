//! Runs the user's grader once, and makes a grade or a failure of how it ended.

use std::sync::{LazyLock, OnceLock};

use anyhow::anyhow;
use regex::Regex;
use serde_json::{Value, json};

use super::failure::{Cause, Crash, Failure};
use super::printed::{Printed, Reader};
use crate::budget::{Halt, ReportedCost, parse_report};
use crate::env::{Attempt, Notice, Program, Role};
use crate::grader::answer::NoGrade;
use crate::grader::literal::leading_object;
use crate::grader::{Answer, Grade, Grading, ScoreLine};
use crate::input::fixed_regex;
use crate::process::{DeadlineChange, Ending, Finished, clip};
use crate::store::{Metrics, TrialStatus};

/// Wrong answers of different shapes. A grader that parses its answer takes at least one of them otherwise than the rest.
pub(super) const NONSENSE: [&str; 4] =
    ["-987654", "{}", "This is (no answer", "```python\nNor is (this\n```"];
const WORKSPACE_VARIABLE: &str = "METAHARNESS_WORKSPACE";
/// How much of a long output is searched for the score.
const MOST_OUTPUT: usize = 32 << 20;
/// A larger file of the grader's is data.
const LARGEST_SOURCE: u64 = 16 << 20;

pub(super) type Outcome = Result<Grading, Box<Failure>>;

/// What the grader's command and files show.
#[derive(Clone, Copy, Default)]
pub(super) struct GraderProperties {
    /// It looks at the candidate's files, so the answer alone does not decide the grade.
    pub reads_workspace: bool,
    /// It may import modules from a folder of its choice.
    pub sets_import_path: bool,
    /// It may call a model.
    pub may_pay: bool,
}

pub(super) struct GraderProgram {
    pub command: String,
    properties: OnceLock<GraderProperties>,
    fails_by_status: OnceLock<bool>,
}

/// What the grader reads on its standard input.
pub(super) fn question(answer: &Answer) -> Value {
    let Answer { case, output, .. } = *answer;
    let id = case.id.as_deref().unwrap_or_default();
    json!({"id": id, "input": case.input, "expected": case.expected, "output": output})
}

/// What the grader is called in a message.
pub(super) fn name(answer: &Answer) -> String {
    format!("the grader of the {} task `{}`", answer.split.name(), answer.task)
}

/// Books what a run has cost that gives no trial.
pub(super) fn book(answer: &Answer, grading: &Grading) -> Result<(), Halt> {
    grading
        .metrics
        .get("cost_usd")
        .filter(|usd| **usd > 0.0)
        .map_or(Ok(()), |usd| (answer.book_loss)(Some(*usd)))
}

impl GraderProgram {
    pub fn new(command: String) -> Self {
        Self { command, properties: OnceLock::new(), fails_by_status: OnceLock::new() }
    }

    pub fn properties(&self, answer: &Answer) -> GraderProperties {
        static IMPORT_PATH: LazyLock<Regex> =
            LazyLock::new(|| fixed_regex(r"PYTHONPATH|NODE_PATH|sys\.path|chdir|cwd|(?-u:\b)cd "));
        static MODEL: LazyLock<Regex> = LazyLock::new(|| {
            fixed_regex(concat!(
                "(?i-u)openai|anthropic|litellm|genai|openrouter|bedrock|claude -|codex exec|gemini",
                "|_API_KEY|chat/completions|/v1/messages|cost_usd",
            ))
        });
        *self.properties.get_or_init(|| {
            let files = (answer.grader_files)().into_iter();
            let small = files.filter(|file| file.metadata().is_ok_and(|it| it.len() <= LARGEST_SOURCE));
            let sources = small.filter_map(|file| std::fs::read(file).ok());
            let mut properties = GraderProperties::default();
            for source in sources.chain([self.command.clone().into_bytes()]) {
                let source = String::from_utf8_lossy(&source);
                properties.reads_workspace |= source.contains(WORKSPACE_VARIABLE);
                properties.sets_import_path |= IMPORT_PATH.is_match(&source);
                properties.may_pay |= MODEL.is_match(&source);
            }
            properties
        })
    }

    /// Grades the answer once.
    pub fn run(&self, answer: &Answer) -> Result<Outcome, Halt> {
        let finished = self.start(answer, &format!("{}\n", question(answer)), true)?;
        self.read(answer, &finished)
    }

    /// Grades an answer that is no trial's.
    pub fn try_on(&self, answer: &Answer) -> Result<Outcome, Halt> {
        self.try_with(answer, &format!("{}\n", question(answer)), true)
    }

    /// Runs it on any input, and perhaps without telling it of the workspace.
    pub fn try_with(&self, answer: &Answer, stdin: &str, has_workspace: bool) -> Result<Outcome, Halt> {
        let outcome = self.read(answer, &self.start(answer, stdin, has_workspace)?)?;
        book(answer, outcome.as_ref().unwrap_or_else(|failure| &failure.grading))?;
        Ok(outcome)
    }

    fn start(&self, answer: &Answer, stdin: &str, has_workspace: bool) -> Result<Finished, Halt> {
        let workspace = answer.workspace()?;
        let variables = (answer.trial_variables)();
        let program = Program::shell(&self.command, answer.timeout)
            .in_folder(&answer.context.project.dir)
            .variables(if has_workspace { variables.workspace(workspace.path()) } else { variables })
            .stdin(stdin);
        answer.context.retries().run(&name(answer), || {
            // `Finished` has only the head and the tail of a long output, and the score may be in neither.
            let mut whole = Vec::new();
            let mut finished = workspace.run_with(Role::Grader, program.clone(), &mut |line: &[u8]| {
                if whole.len() <= MOST_OUTPUT {
                    whole.extend_from_slice(line);
                    whole.push(b'\n');
                }
                DeadlineChange::Same
            })?;
            if (finished.stdout.len() + 2..=MOST_OUTPUT).contains(&whole.len()) {
                finished.stdout = String::from_utf8_lossy(&whole).into_owned();
            }
            check_cost(answer, cost_in(&finished).as_ref())?;
            if !finished.succeeded() {
                workspace.ensure_room()?;
            }
            if finished.ending == Ending::TRY_AGAIN {
                book(answer, &with_metrics(answer, Grading::pass_or_fail(false), &finished))?;
            }
            Ok(Attempt::of(finished))
        })
    }

    fn crash(&self, finished: &Finished) -> Option<Crash> {
        // What a grader prints on standard output may be the traceback of an answer that it ran.
        let is_merged = self.command.contains("2>&1");
        let errors =
            if is_merged && finished.stderr.is_empty() { &finished.stdout } else { &finished.stderr };
        // A shell exits so when it cannot find or run a program.
        let is_unstarted = matches!(finished.ending, Ending::Exited(126 | 127));
        Crash::find(errors).or_else(|| is_unstarted.then(|| Crash::at_start(errors.trim())))
    }

    fn read(&self, answer: &Answer, finished: &Finished) -> Result<Outcome, Halt> {
        let printed = format!("{}\n{}", finished.stdout.trim(), finished.stderr.trim());
        let by_status =
            |passed| with_metrics(answer, Ok(Grade::pass_or_fail(passed, printed.trim())).into(), finished);
        let crash = self.crash(finished);
        // The 0 of a grader that fails would be the best possible loss.
        let is_wrong = finished.ending == Ending::Exited(1) && !answer.is_loss();
        if is_wrong && crash.is_none() {
            return Ok(Ok(by_status(false)));
        }
        if finished.ending == Ending::Exited(0) {
            let given = [&answer.case.input, &answer.case.expected, answer.output];
            let reader = Reader { given, is_loss: answer.is_loss() };
            let result = match reader.read(&finished.stdout) {
                // A pipe hides the status of a program that died.
                Printed::Log if crash.is_some() => Printed::Hint(None),
                Printed::Log => reader.read_errors(&finished.stderr),
                result => result,
            };
            match result {
                Printed::Score(line) => return Ok(Ok(scored(answer, line, finished)?)),
                Printed::Log => {
                    // With a `score` expression, such a grader only vouches for the answer.
                    if answer.is_loss() && answer.context.project.config.score.is_none() {
                        answer.warn(
                            "has a grader that prints no score, so an answer counts as 1 though lower is better; \
                             print the loss as the last line, as in {\"score\": 0.5}",
                        );
                    }
                    return Ok(Ok(by_status(true)));
                }
                Printed::Hint(Some(1.0)) => return Ok(Ok(by_status(true))),
                Printed::Hint(score) if self.fails_by_status(answer, crash.as_ref())? => {
                    if score.is_some() {
                        answer.warn(
                            "has a grader that fails answers by its exit status, so what looks like a score in its \
                             log is not used; for part marks, print {\"score\": 0.5} as the last line",
                        );
                    }
                    return Ok(Ok(by_status(true)));
                }
                Printed::Hint(score @ Some(_)) => {
                    let line = ScoreLine { score, feedback: printed.trim().into(), ..ScoreLine::default() };
                    return Ok(Ok(scored(answer, line, finished)?));
                }
                Printed::Hint(None) | Printed::Unreadable => {}
            }
        }
        let text = match finished.ending {
            Ending::Exited(0) => {
                let output = clip(printed.trim(), 2000);
                format!("exited with status 0, but printed no score that can be read: {output}")
            }
            _ => finished.explain(),
        };
        let grading = match is_wrong {
            true => by_status(false),
            false => with_metrics(answer, Err(NoGrade::ProgramFailed(text.clone())).into(), finished),
        };
        Ok(Err(Box::new(Failure { ending: finished.ending, crash, text, grading })))
    }

    /// Whether it exits with 1 for wrong answers and never with 0. Then status 0 is its word that an answer is right.
    /// `logged` is a traceback that it has printed before it exited with 0.
    fn fails_by_status(&self, answer: &Answer, logged: Option<&Crash>) -> Result<bool, Halt> {
        if answer.is_loss() {
            return Ok(false);
        }
        if let Some(&is_so) = self.fails_by_status.get() {
            return Ok(is_so);
        }
        let mut has_failed = false;
        for output in NONSENSE.map(Value::from) {
            let wrong = Answer { output: &output, ..*answer };
            let finished = self.start(&wrong, &format!("{}\n", question(&wrong)), true)?;
            book(answer, &with_metrics(answer, Grading::pass_or_fail(false), &finished))?;
            if finished.ending == Ending::Exited(0) {
                // A grader of the workspace passes any answer when the workspace is right.
                let is_by_status = self.properties(answer).reads_workspace;
                return Ok(*self.fails_by_status.get_or_init(|| is_by_status));
            }
            let is_caught = |crash: &Crash| logged.is_some_and(|logged| logged.place == crash.place);
            let is_verdict = self
                .crash(&finished)
                .is_none_or(|crash| crash.cause == Cause::Assertion || is_caught(&crash));
            has_failed |= finished.ending == Ending::Exited(1) && is_verdict;
        }
        Ok(has_failed && *self.fails_by_status.get_or_init(|| true))
    }
}

/// The cost in the last line, or else in the last score line, which a log or a crash may have followed.
fn cost_in(finished: &Finished) -> Option<ReportedCost> {
    let lines = finished.stdout.trim_end().rsplit(['\n', '\r']);
    // The whole output may be one indented object.
    [finished.stdout.as_str()].into_iter().chain(lines).enumerate().find_map(|(at, text)| {
        let as_printed = || {
            let (_, object) = leading_object(Some(text).filter(|text| at < 2 && text.starts_with("{'"))?)?;
            object?.as_object().cloned()
        };
        let line = parse_report(text.as_bytes()).or_else(as_printed)?;
        ReportedCost::of(&line).filter(|_| at < 2 || line.contains_key("score"))
    })
}

/// Warns of a cost that is no plain amount, or refuses it if the run has a cap to keep.
fn check_cost(answer: &Answer, cost: Option<&ReportedCost>) -> Result<(), Halt> {
    let Some(cost) = cost else { return Ok(()) };
    let who = format!("the grader of the task `{}`", answer.task);
    let cap = answer.context.project.config.max_usd;
    if cost.usd(cap).is_none() {
        (answer.book_loss)(None)?;
    }
    if let Some(refusal) = cost.refusal(&who, cap) {
        return Err(anyhow!(refusal).into());
    }
    if let Some(warning) = cost.warning(&who, cap) {
        answer.context.notify(Notice::Warning(warning));
    }
    Ok(())
}

fn with_cost(answer: &Answer, mut metrics: Metrics, cost: Option<ReportedCost>) -> Metrics {
    let usd = cost.and_then(|cost| cost.usd(answer.context.project.config.max_usd));
    metrics.extend(usd.map(|usd| ("cost_usd".to_owned(), usd)));
    metrics
}

/// Adds the metrics of the last line, and the cost.
fn with_metrics(answer: &Answer, grading: Grading, finished: &Finished) -> Grading {
    let metrics = ScoreLine::read(&finished.stdout).map(|line| line.metrics).unwrap_or_default();
    Grading { metrics: with_cost(answer, metrics, cost_in(finished)), ..grading }
}

fn scored(answer: &Answer, line: ScoreLine, finished: &Finished) -> Result<Grading, Halt> {
    check_cost(answer, line.cost.as_ref())?;
    let metrics = with_cost(answer, line.metrics, line.cost.or_else(|| cost_in(finished)));
    let grade = line.score.map(|score| {
        let status = if answer.is_loss() || score >= 1.0 { TrialStatus::Passed } else { TrialStatus::Failed };
        Grade { status, score, feedback: line.feedback }
    });
    let result = grade.ok_or_else(|| NoGrade::ProgramFailed("printed no score".into()));
    Ok(Grading { metrics, ..result.into() })
}
