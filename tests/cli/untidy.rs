//! Files as spreadsheets, Windows and editors save them give the clean file's result, or name the cause.

use std::io::Write;

use serde_json::{Value, json};

use crate::common::Project;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A project whose harness answers each case of this data set with its input.
pub fn echoing(name: &str, content: impl AsRef<[u8]>, grader: &str) -> Project {
    let project = Project::number();
    project
        .config(json!({"repeats": 1}))
        .tasks(json!([{"id": "d", "type": "dataset", "path": name, "command": "cat", "grader": grader}]))
        .write(name, content);
    project
}

/// These keys of the baseline's trials.
fn trials(project: &Project, keys: &[&str]) -> Value {
    project.optimize("--budget 0");
    let trials = project.jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl");
    trials.iter().map(|trial| keys.iter().map(|key| trial[key].clone()).collect::<Value>()).collect()
}

#[test]
fn a_data_set_gives_the_same_cases_however_it_was_saved() {
    let clean = "input,expected\n\"é, \"\"b\"\"\nc\",Größe\n007,007\n7,007\n";
    let lines = r#"{"input": "é, \"b\"\nc", "expected": "Größe"}
        {"input": "007", "expected": "007"}
        {"Expected": "007", "Input": "7", "note": null}"#;
    let tabs = "input\texpected\r\n\"é, \"\"b\"\"\nc\"\tGröße\r\n007\t007\r\n7\t007\r\n";
    let excel = b"sep=;\r\nMay;\r\n;\r\n Input ;EXPECTED\r\n\"\xe9, \"\"b\"\"\nc\";Gr\xf6\xdfe\r\n007;007\r\n;\r\n7;007";
    let files: [(&str, Vec<u8>); 10] = [
        ("d.csv", clean.into()),
        ("d.csv", clean.replace('\n', "\r").into()),
        ("d.csv", clean.replace("\n7", "\n\u{feff}input,expected\n7").into()),
        ("d.csv", "input, expected\n\"é, \"\"b\"\"\nc\", \"Größe\"\n007, 007\n7, 007\n".into()),
        ("d.CSV", excel.into()),
        ("d.txt", utf16(tabs)),
        ("d.tsv.gz", gzip(&utf16(tabs))),
        ("d.jsonl", lines.replace('\n', "\r\n\u{feff}").into()),
        ("d.jsonl.gz", gzip(lines.as_bytes())),
        ("d.json", format!("```json\n[ // cases\n{},]\n```\n", lines.replace('\n', ",\n")).into()),
    ];
    for (name, bytes) in files {
        assert_eq!(
            trials(&echoing(name, &bytes, "exact"), &["input", "expected", "status"]),
            json!([["é, \"b\"\nc", "Größe", "failed"], ["007", "007", "passed"], ["7", "007", "failed"]]),
            "{name}: {}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn a_guessed_encoding_is_named_once_and_the_keys_replace_the_guesses() {
    let polish = b"input:expected\n\xa3\xf3d\x9f:a,b\n";
    let with_keys = |keys: Value| {
        let task = |id: &str| {
            let mut task = json!({"id": id, "type": "dataset", "path": "d.csv", "command": "cat"});
            task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
            task
        };
        let project = echoing("d.csv", polish, "exact");
        project.tasks(json!([task("a"), task("b")]));
        project
    };
    let guessed = with_keys(json!({"delimiter": ":"})).optimize("--budget 0").says("`encoding`");
    assert_eq!(guessed.stderr.matches("d.csv: not UTF-8, so it was read as windows-1252").count(), 1);

    let project = with_keys(json!({"delimiter": ":", "encoding": "windows-1250"}));
    assert!(!project.run("check").exits(0).stderr.contains("UTF-8"));
    assert_eq!(trials(&project, &["input", "expected"]), json!([["Łódź", "a,b"], ["Łódź", "a,b"]]));

    with_keys(json!({"encoding": "polish"})).run("optimize").exits(2).says("`encoding` is \"polish\"");
    with_keys(json!({"delimiter": "::"})).run("optimize").exits(2).says("`delimiter` is \"::\"");
}

#[test]
fn rows_that_two_stray_quotes_join_are_warned_of() {
    let joined = "input\texpected\na\t1\n\"Never again\t2\nb\t3\na screen of 27\"\t4\n";
    echoing("d.tsv", joined, "exact")
        .optimize("--budget 0")
        .says("d.tsv: quotes make one row of lines 3 to 5");
    let quoted = "input\texpected\n\"if a:\n\tb\"\t1\n";
    assert!(!echoing("d.tsv", quoted, "exact").optimize("--budget 0").stderr.contains("quotes"));
}

#[test]
fn stray_quotes_are_warned_of_in_adjacent_lines_and_under_a_quoted_header() {
    let is_warned_of = |name: &str, text: &str| {
        let ran = echoing(name, text, "exact").run("check --quick").exits(0);
        format!("{}{}", ran.stdout, ran.stderr).contains("quotes make one row of lines 3 to 4")
    };
    for (name, delimiter) in [("d.csv", ","), ("d.tsv", "\t")] {
        for header in ["input,expected", r#""input","expected""#] {
            let text =
                format!("{header}\na,1\n\"Never again,2\na screen of 27\",3\n").replace(',', delimiter);
            assert!(is_warned_of(name, &text), "{text}");
        }
    }
    assert!(!is_warned_of("d.csv", "input,expected\na,1\n\"Hi,\nhelp me\",2\n"));
    assert!(!is_warned_of("d.csv", "\"input\",\"expected\"\n\"a\",\"1\"\n\"x,y\nz\",\"2\"\n"));
}

#[test]
fn a_row_of_totals_is_no_trial() {
    let project = Project::empty();
    for (row, cause) in [("Total,,1", "`task` has no value"), ("Total,all,2", "`2` in the column `passed`")] {
        project.write("t.csv", format!("config,task,passed\na,1,1\na,2,1\n{row}\n"));
        project.run("stats t.csv").exits(2).says(&format!("line 4: {cause}")).says("or remove the row");
    }
}

#[test]
fn expected_numbers_are_read_in_their_columns_notation() {
    for written in [
        ["12000", "0.25", "-1234.5", "1.125"],
        ["12,000", "0.25", "-1,234.5", "1.125"],
        ["12.000", "0,25", "−1.234,5", "1,125"],
        ["12\u{a0}000", "2,5E-01", "-1 234,5", "1,125"],
    ] {
        let rows =
            ["12000", "0.25", "-1234.5", "1.125"].iter().zip(written).map(|(a, b)| format!("{a};{b}\n"));
        let project = echoing("d.csv", format!("input;expected\n{}", rows.collect::<String>()), "numeric");
        assert_eq!(trials(&project, &["status"]), json!(vec![["passed"]; 4]), "{written:?}");
    }
}

#[test]
fn a_data_set_that_could_be_misread_is_refused_with_the_cause() {
    let files: [(&str, &[u8], &str); 10] = [
        ("d.csv", b"input;expected\na;1,234\n", "line 2: `1,234` could be 1.234 or 1234"),
        ("d.csv", b"input;expected\na;0,5\nb;0.5\nc;1.234\n", "line 4: `1.234` could be"),
        ("d.csv", b"input,expected\ra,1\rb,#DIV/0!\r", "line 3: `#DIV/0!` is not a plain number"),
        ("d.csv", b"input,expected\na,1\n\"b,2\nc,3\n", "line 3: a quote is never closed"),
        ("d.csv", b"input,expected\n,1\n,2\n", "the column `input` is empty"),
        ("d.csv", b"input,expected\ncaf\xc3\xa9,1\ncaf\xe9,2\n", "line 3: not valid UTF-8"),
        ("d.csv", b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ("d.csv.gz", &gzip(b"input,expected\na,1\n")[..20], "damaged gzip data"),
        ("d.json", br#"{"input": ["a", "b"], "expected": [1, 2]}"#, "holds whole columns"),
        ("d.json", b"[\n\n{\"input\": \"a\", \"expected\": null}]", "record 1: the expected answer is empty"),
    ];
    for (name, bytes, cause) in files {
        echoing(name, bytes, "numeric").run("optimize").exits(2).says(&format!("{name}: {cause}"));
    }
}

#[test]
fn settings_and_prose_from_windows_reach_the_proposer_as_clean_text() {
    let config = r#"{ // the goal
        "objective": "Améliorer", "prompt_template": "p.j2", "default_backend": "command",
        "backends": {"command": {"command": "cat .metaharness/evidence/trace_evidence.md > seen"}},
    }"#;
    let project = Project::number();
    project
        .write("metaharness.json", utf16(&config.replace('\n', "\r")))
        .write(
            "tasks.json",
            b"```json\r\n{\"id\": \"caf\xe9\", \"type\": \"metric\", \"command\": \"cat n\"}\r\n```",
        )
        .write("p.j2", utf16("«{{ objective }}»\r\nnow\r\n"))
        .write("traces.md", b"\x93caf\xe9\x94\r\nend\r\n");
    project.optimize("--budget 1 --trace-evidence traces.md");
    assert_eq!(project.jsonl("runs/r/candidates/c0000/evaluation/trials.jsonl")[0]["task"], "café");
    assert_eq!(project.read("runs/r/candidates/c0001/proposal/prompt.txt"), "«Améliorer»\nnow\n");
    assert_eq!(project.read("runs/r/candidates/c0001/workspace/seen"), "“café”\nend\n");
}

#[test]
fn an_empty_or_padded_file_is_refused_before_anything_is_spent() {
    let project = Project::number();
    project
        .write("blank", "\u{feff}\r\n")
        .run("optimize --trace-evidence blank")
        .exits(2)
        .says("blank: is empty");
    project.config(json!({"prompt_template": "blank"})).run("optimize").exits(2).says("blank: is empty");
    project.tasks(json!([{"id": "a", "type": "metric", "command": "cat n\0"}]));
    project.run("optimize").exits(2).says("`command` holds a NUL");
    project.write("metaharness.json", "").run("optimize").exits(2).says("metaharness.json: is empty");
    assert!(!project.dir.join("runs").exists());
}
