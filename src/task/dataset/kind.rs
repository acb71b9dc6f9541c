//! A data set's options, and the `stdin` protocol: one process for each case.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::jsonl;
use super::table::Table;
use super::ungraded::{AnswerStore, Ungraded};
use crate::budget::Halt;
use crate::config::Project;
use crate::env::{Attempt, Input, Use, Variables};
use crate::grader::{self, AnswerPattern, CaseData, Grader};
use crate::input::{JsonPlace, TableFormat, as_text, column_names};
use crate::store::Metrics;
use crate::task::harness::{Harness, broken_status};
use crate::task::kind::{Configurable, TaskFault, required};
use crate::task::run::bounded;
use crate::task::{Loader, Payment, Preparation, Properties, Scored, Start, TaskInfo, TaskRun, TaskType};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The table, in the project folder: CSV, TSV, JSON, JSON Lines or Parquet.
    path: Option<String>,
    /// The key or dotted path under which the file has its list of rows.
    rows: Option<String>,
    /// The names of the columns, for a CSV file that has no header.
    header: Option<Vec<String>>,
    /// The column that the harness is given, or a list of columns, which it gets as one JSON object. Default: `input`.
    #[schemars(extend("type" = ["string", "array", "null"]))]
    input: Option<Value>,
    /// The column with the right answers. It may be a dotted path, like any column. Default: `expected`.
    expected: Option<String>,
    /// A regular expression whose group cuts the right answer out of that column.
    expected_pattern: Option<String>,
    /// A regular expression whose group cuts the answer out of the harness's output.
    output_pattern: Option<String>,
    /// The column that names each case. Without it, cases are numbered from 1.
    case_id: Option<String>,
    /// The harness, which runs in the workspace.
    command: Option<String>,
    /// Runs once for each candidate and repeat, and leaves what it has learned in `$METAHARNESS_STATE_DIR`.
    prepare_command: Option<String>,
    /// Seconds allowed for one run of `prepare_command`. Default: 3600.
    prepare_timeout_seconds: Option<f64>,
    #[serde(default)]
    #[schemars(schema_with = "grader::schema")]
    grader: Option<Value>,
    protocol: Option<Protocol>,
    /// Use a seeded sample of this many cases.
    sample: Option<usize>,
    /// The ids of the cases to use, if not all.
    cases: Option<Vec<Value>>,
    /// The table's encoding, such as `windows-1250`. Default: UTF-8, or what a byte-order mark says.
    encoding: Option<String>,
    /// The character between the cells of a CSV file, or `tab`. Default: the one that the header shows.
    delimiter: Option<String>,
}

/// How a harness receives a data set's cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    /// A process per case.
    #[default]
    Stdin,
    /// One process for many cases, a JSON line each.
    Jsonl,
}

pub struct Dataset {
    table: Table,
    command: String,
    grader: Box<dyn Grader>,
    protocol: Protocol,
    preparation: Option<Preparation>,
}

impl Configurable for Dataset {
    const NAME: &'static str = "dataset";
    type Options = Options;

    fn new(options: &mut Options, place: &JsonPlace, loader: &mut Loader) -> Result<Self, TaskFault> {
        if options.sample == Some(0) {
            return Err("`sample` is 0; make it at least 1, or remove it".into());
        }
        if options.cases.as_ref().is_some_and(Vec::is_empty) {
            return Err("`cases` is empty; name at least one case, or remove it".into());
        }
        let loaded = grader::load(options.grader.clone(), &place.key("grader"), loader.project);
        let (mut grader, hashed_form) = loaded.map_err(TaskFault::Located)?;
        if let Some(written) = &mut options.grader {
            *written = hashed_form;
        }
        let pattern =
            |key, text: &Option<String>| text.as_ref().map(|it| AnswerPattern::new(it, key)).transpose();
        if let Some(pattern) = pattern("output_pattern", &options.output_pattern)? {
            grader = pattern.before(grader);
        }
        let format = TableFormat::new(options.encoding.as_deref(), options.delimiter.as_deref())?;
        let input = options.input.clone().unwrap_or("input".into());
        let needs_expected = grader.needs_expected() || options.expected_pattern.is_some();
        let table = Table {
            path: loader.project.dir.join(required("path", &options.path)?),
            format: format.shaped(options.rows.clone(), options.header.clone())?,
            input: column_names("input", &input)?,
            is_input_object: input.is_array(),
            expected: options.expected.clone().or(needs_expected.then(|| "expected".into())),
            expected_pattern: pattern("expected_pattern", &options.expected_pattern)?,
            case_id: options.case_id.clone(),
            sample: options.sample,
            wanted: options.cases.as_ref().map(|ids| ids.iter().map(|id| as_text(id).into_owned()).collect()),
        };
        let command = required("command", &options.command)?;
        let preparation = Preparation::new(&options.prepare_command, options.prepare_timeout_seconds)?;
        Ok(Self { table, command, grader, protocol: options.protocol.unwrap_or_default(), preparation })
    }
}

impl TaskType for Dataset {
    fn properties(&self) -> Properties {
        let start = if self.protocol == Protocol::Jsonl { Start::PerBatch } else { Start::PerCase };
        Properties { is_sample: true, score: self.grader.score_range(), payment: Payment::Metered, start }
    }

    fn inputs(&self) -> Vec<Input> {
        let own =
            [Input::path(self.table.path.clone(), Use::Cases), Input::command(&self.command, Use::Scorer)];
        own.into_iter()
            .chain(self.preparation.iter().map(Preparation::input))
            .chain(self.grader.inputs())
            .collect()
    }

    fn cases(&self, task: &TaskInfo, seed: u64) -> Result<Vec<CaseData>> {
        self.table.cases(&*self.grader, &task.id, seed)
    }

    fn preparation(&self) -> Option<&Preparation> {
        self.preparation.as_ref()
    }

    fn question(&self, case: &CaseData) -> Option<String> {
        Some(as_text(&case.input).into_owned())
    }

    fn grader(&self) -> Option<&dyn Grader> {
        Some(&*self.grader)
    }

    fn check_machine(&self, project: &Project) -> Result<()> {
        self.grader.check_machine(project)
    }

    fn run(&self, run: &TaskRun) -> Result<(), Halt> {
        let harness = Harness::new(run, &self.command);
        if self.protocol == Protocol::Jsonl {
            return jsonl::run(harness, &*self.grader);
        }
        for &(position, case) in &run.cases {
            let store = AnswerStore::open(run, &*self.grader);
            let scored = match store.find(case) {
                Some(answer) => answer.grade(run, &*self.grader, position, case)?.0,
                None => run_alone(harness, &*self.grader, &store, position, case)?,
            };
            store.release(case, run.save(vec![scored]))?;
        }
        Ok(())
    }
}

fn run_alone(
    harness: Harness,
    grader: &dyn Grader,
    store: &AnswerStore,
    position: usize,
    case: &CaseData,
) -> Result<Scored, Halt> {
    let run = harness.run;
    let (finished, usage) = harness.run_case(case, |program, watch| {
        let variables = Variables::default().case(case.id.as_deref().unwrap_or_default());
        let program = program.variables(variables).stdin(as_text(&case.input).as_bytes());
        Ok(Attempt::of(watch.run_harness(program)?))
    })?;
    run.log(case.id.as_deref(), &finished.stderr)?;
    let output = Value::from(finished.stdout.trim_end_matches(['\r', '\n']));
    let mut used = harness.used(Metrics::new(), &usage);
    used.keep_artifacts(run, case, &harness.artifacts_dir()?)?;
    if finished.succeeded() {
        let answer = Ungraded { output, feedback: String::new(), used, seconds: finished.seconds };
        store.keep([(case, &answer)].into_iter())?;
        return Ok(answer.grade(run, grader, position, case)?.0);
    }
    let why = format!("the harness {}", finished.explain());
    let mut trial = run.trial(case, broken_status(&finished), Some(0.0), &why);
    trial.output = bounded(&output);
    trial.seconds = finished.seconds;
    let prepaid_usd = used.add_to(&mut trial);
    Ok(Scored { position, trial, prepaid_usd })
}
