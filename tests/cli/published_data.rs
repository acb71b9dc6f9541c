//! Data sets in the shapes in which they are published, and the `choice` grader.

use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, FloatType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::common::Project;

/// A project whose one task has these keys. Its harness repeats the input, unless they name another.
fn with_table(file: &str, content: impl AsRef<[u8]>, keys: Value) -> Project {
    let project = Project::number();
    let mut task = json!({"id": "d", "type": "dataset", "path": file, "command": "cat"});
    task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.write(file, content).tasks(json!([task]));
    project.config(json!({"repeats": 1, "jobs": 1, "default_budget": 0}));
    project
}

/// These keys of each of the baseline's trials.
fn trials(project: &Project, keys: &[&str]) -> Value {
    project.optimize("");
    let trials = project.jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl");
    trials.iter().map(|trial| keys.iter().map(|key| trial[key].clone()).collect::<Value>()).collect()
}

fn article() -> String {
    let answers = |texts: &[&str]| texts.iter().map(|text| json!({"text": text})).collect::<Value>();
    json!({"version": "1", "data": [{"title": "Fruit", "paragraphs": [{"context": "Plums are blue.", "qas": [
        {"id": "q1", "question": "Which colour?", "answers": answers(&["blue", "are blue"])},
        {"id": "q2", "question": "Which fruit?", "answers": answers(&["Plums"])},
    ]}]}]})
    .to_string()
}

#[test]
fn nested_rows_reach_the_harness_as_one_object_under_both_protocols() {
    let by_line = r#"tee -a $OUT/asked | sed 's/"input".*/"output": "blue"}/'"#;
    for (protocol, command) in
        [("stdin", "cat >> $OUT/asked; echo >> $OUT/asked; echo blue"), ("jsonl", by_line)]
    {
        let keys = json!({
            "rows": "data.paragraphs.qas", "input": ["context", "question"], "expected": "answers.text",
            "case_id": "id", "protocol": protocol, "command": command,
        });
        let project = with_table("d.json", article(), keys);
        assert_eq!(
            trials(&project, &["case", "expected", "score"]),
            json!([["q1", ["blue", "are blue"], 1.0], ["q2", ["Plums"], 0.0]])
        );
        let asked: Value = serde_json::from_str(&project.noted("asked")[0]).unwrap();
        let input = if protocol == "jsonl" { &asked["input"] } else { &asked };
        assert_eq!(*input, json!({"context": "Plums are blue.", "question": "Which colour?"}));
    }
}

#[test]
fn rows_under_a_key_may_be_more_than_one_record_may_hold() {
    let rows: Value =
        (0..20).map(|n| json!({"input": n, "expected": n, "note": "x".repeat(1 << 20)})).collect();
    let file = json!({"examples": rows}).to_string();
    with_table("d.json", &file, json!({})).run("optimize").exits(2).says("name its list of rows in `rows`");
    let project = with_table("d.json", &file, json!({"rows": "examples", "sample": 2}));
    assert_eq!(trials(&project, &["score"]), json!([[1.0], [1.0]]));
}

#[test]
fn a_file_that_does_not_fit_is_refused_with_what_would() {
    let nested = r#"{"q": "a", "gold": {"text": "b"}}"#.to_owned();
    let chat = r#"{"turns": [{"text": "a"}, {"text": "b"}], "none": []}"#;
    let qas = "data.paragraphs.qas";
    for (file, content, keys, message) in [
        (
            "d.json",
            article(),
            json!({}),
            "\"rows\": \"data.paragraphs.qas\" has the columns `id`, `question`",
        ),
        ("d.json", article(), json!({"rows": "qas"}), "such lists under `data`, `data.paragraphs`"),
        ("d.json", article(), json!({"rows": qas, "input": "context"}), "`answers.text`"),
        (
            "d.jsonl",
            nested.clone(),
            json!({"input": "q", "expected": "gold.txt"}),
            "did you mean `gold.text`?",
        ),
        ("d.jsonl", nested.clone(), json!({"input": ["q", "gold"], "expected": "gold.text"}), "must not see"),
        ("d.jsonl", nested.clone(), json!({"input": "gold", "expected": "gold.text"}), "must not see"),
        ("d.jsonl", chat.into(), json!({"input": "turns", "expected": "turns.1.text"}), "must not see"),
        ("d.jsonl", chat.into(), json!({"input": "turns.text", "expected": "turns[1].text"}), "must not see"),
        (
            "d.jsonl",
            chat.into(),
            json!({"input": "turns.0.text", "expected": "none.text"}),
            "answer is empty",
        ),
        (
            "d.csv",
            "t\n1=1\n".into(),
            json!({"input": "t", "expected": "t", "expected_pattern": "=(.)"}),
            "must not see",
        ),
        (
            "d.json",
            r#"{"expected": "x", "all": [{"input": 1, "expected": 1}, {"input": 2}]}"#.into(),
            json!({"rows": "all"}),
            "row 2: no column `expected`",
        ),
        ("d.parquet", "<!DOCTYPE html>".into(), json!({}), "cannot be read as Parquet"),
        ("d.jsonl", nested.clone(), json!({"input": []}), "a list of names"),
        ("d.jsonl", nested.clone(), json!({"input": ["q", "q"]}), "names `q` twice"),
        ("d.jsonl", nested, json!({"output_pattern": "("}), "correct `output_pattern`"),
        ("d.csv", "Which?,x,y,A\n".into(), json!({}), "in the task's `header`"),
        ("d.csv", "input,expected\na,b\n".into(), json!({"rows": "examples"}), "remove `rows`"),
        (
            "d.csv",
            "input,expected\na,#### 1\nb,so 2\n".into(),
            json!({"expected_pattern": "#### (.+)"}),
            "line 3: `expected_pattern` finds nothing in the expected answer, which ends with \"so 2\"",
        ),
    ] {
        with_table(file, content, keys).run("optimize").exits(2).says(message);
    }
}

#[test]
fn patterns_cut_both_answers_out_of_their_texts() {
    let rows = json!([
        {"input": "Answer: 18\nThat took 3 steps.", "expected": "9 * 2 = 18\n#### 18"},
        {"input": "Answer: 1125", "expected": "#### 1,125"},
        {"input": "Answer: 4, or 5", "expected": "#### 4"},
        {"input": "7", "expected": "#### 7"},
    ]);
    let keys =
        json!({"expected_pattern": "#### (.+)", "output_pattern": "^Answer: (.+)$", "grader": "numeric"});
    let project = with_table("d.json", rows.to_string(), keys);
    assert_eq!(
        trials(&project, &["expected", "status", "feedback"]),
        json!([
            ["18", "passed", ""],
            ["1125", "passed", ""],
            ["4", "failed", "the pattern took `4, or 5` as the answer"],
            ["7", "failed", "the output has no answer that the pattern `^Answer: (.+)$` finds"],
        ])
    );
    project.run("check").says("passes expected answers and fails an empty one");
}

#[test]
fn an_output_without_an_answer_is_no_loss_of_zero() {
    let keys = json!({"output_pattern": "=(.+)", "grader": "echo 5"});
    let project = with_table("d.csv", "input\nnothing\n", keys);
    project
        .config(json!({"direction": "minimize"}))
        .run("optimize")
        .exits(1)
        .says("has no answer that the pattern");
}

#[test]
fn a_choice_is_graded_under_either_name_and_in_every_form() {
    let command = r#"sed 's/{"q":"\([^"]*\)".*/\1/'"#;
    for (grader, answer) in [
        ("choice", json!(2)),
        ("multiple_choice", json!("C")),
        ("choice", json!("(C)")),
        ("choice", json!("blue")),
    ] {
        let row = |reply| json!({"q": reply, "choices": ["red", "green", "blue"], "expected": answer});
        let rows = json!(["The answer is **C**.", "Blue", "(A) red", "B or C"].map(row));
        let keys = json!({"input": ["q", "choices"], "grader": grader, "command": command});
        assert_eq!(
            trials(&with_table("d.json", rows.to_string(), keys), &["score", "feedback"]),
            json!([
                [1.0, ""],
                [1.0, ""],
                [0.0, "the reply chooses (A) red; the right one is (C) blue"],
                [0.0, "the reply does not settle on one option; the right one is (C) blue"],
            ]),
            "{answer}"
        );
    }
}

/// Two questions, with a list and a group, each in a row group of its own.
fn questions_in_parquet(compression: Compression) -> Vec<u8> {
    let schema = "message m {
        required binary question (UTF8);
        required group choices (LIST) { repeated group list { required binary element (UTF8); } }
        required group gold { required int64 index; }
        required float weight;
    }";
    let properties = WriterProperties::builder().set_compression(compression).build();
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    for (question, index) in [("Größer?", 1), ("Kleiner?", 0)] {
        let mut group = writer.next_row_group().unwrap();
        macro_rules! column {
            ($kind:ty, $values:expr, $defined:expr, $repeated:expr) => {
                let mut column = group.next_column().unwrap().unwrap();
                column.typed::<$kind>().write_batch($values, $defined, $repeated).unwrap();
                column.close().unwrap();
            };
        }
        column!(ByteArrayType, &[question.into()], None, None);
        column!(ByteArrayType, &["ant", "ox"].map(ByteArray::from), Some(&[1, 1]), Some(&[0, 1]));
        column!(Int64Type, &[index], None, None);
        column!(FloatType, &[0.1], None, None);
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn parquet_is_read_whatever_its_name_and_refused_when_it_is_damaged() {
    let keys = json!({
        "input": ["question", "choices", "weight"], "expected": "gold.index", "grader": "choice", "command": "echo ox",
    });
    let input = |question| json!({"question": question, "choices": ["ant", "ox"], "weight": 0.1});
    for (file, compression) in
        [("d.parquet", Compression::SNAPPY), ("data", Compression::ZSTD(Default::default()))]
    {
        let project = with_table(file, questions_in_parquet(compression), keys.clone());
        let expected = json!([[input("Größer?"), 1.0], [input("Kleiner?"), 0.0]]);
        assert_eq!(trials(&project, &["input", "score"]), expected);
    }
    let whole = questions_in_parquet(Compression::SNAPPY);
    let project = with_table("d.parquet", &whole, json!({"input": "question"}));
    project.run("optimize").exits(2).says("use one of `question`, `choices`, `gold`, `weight`, `gold.index`");
    let mut overwritten = whole.clone();
    overwritten[6..60].fill(0xff);
    for damaged in [&whole[..whole.len() / 2], &overwritten] {
        let ran = with_table("d.parquet", damaged, keys.clone()).run("optimize").exits(2);
        assert!(!ran.says("d.parquet: cannot be read as Parquet").stderr.contains("panicked"));
    }
}

#[test]
fn flags_alone_take_a_file_without_a_header_to_a_held_out_verdict() {
    let project = Project::empty();
    let rows: String = (0..40).map(|n| format!("question-{n},no,yes,B\n")).collect();
    project.write("quiz.csv", rows).write("answer.sh", "echo A\n");
    let proposer = "--proposer-command 'ls > $OUT/seen; echo echo The answer is yes. > answer.sh'";
    project.optimize(&format!(
        "--edit answer.sh --eval 'sh answer.sh' --dataset quiz.csv --header q,A,B,key --input q,A,B --expected key \
         --grader choice --budget 1 {proposer}"
    ));
    let summary = project.run("optimize --resume --json").exits(0).json();
    assert_eq!(summary["verdict"]["status"], "improved", "{summary}");
    assert_eq!(project.noted("seen"), ["answer.sh"]);
    assert_eq!(
        project
            .jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl")
            .iter()
            .filter(|it| it["repeat"] == 0)
            .count(),
        20
    );
    project.run("optimize --resume --expected A --dataset quiz.csv").exits(2).says("--expected was \"key\"");
}

#[test]
fn a_column_may_be_named_by_a_number() {
    let project = with_table("d.csv", "q,1,expected\na,b,c\n", json!({"input": ["q", "1"]}));
    assert_eq!(trials(&project, &["input"]), json!([[{"q": "a", "1": "b"}]]));
}

#[test]
fn cases_picks_rows_by_id() {
    let project = Project::number();
    project.write("cases.csv", "name,input,expected\na,1,1\nb,2,2\nc,3,3\n");
    let task = |cases: Value| json!([{"id": "t", "type": "dataset", "path": "cases.csv", "case_id": "name", "command": "cat", "cases": cases}]);
    project.tasks(task(json!(["a", "d"]))).run("optimize").exits(2).says("has no case `d`");
    project.tasks(task(json!(["c", "a"]))).config(json!({"default_budget": 0, "repeats": 1}));
    assert_eq!(trials(&project, &["case"]), json!([["a"], ["c"]]));
}
