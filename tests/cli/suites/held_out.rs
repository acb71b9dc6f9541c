//! Nothing of a held-out case reaches the proposer, although the command runs all cases.

use serde_json::{Value, json};

use super::{SUITE, project_with, trials};
use crate::common::{Project, files_holding};

const COPY: &str = "cp -r . \"$OUT/seen-$METAHARNESS_CANDIDATE_ID\"";

/// Tells of each case in every way that a suite can.
const CHATTY: [&str; 7] = [
    "secret = f'secret-{name}'",
    "row['feedback'] = secret; print(secret); print(secret, file=sys.stderr)",
    "trace = open(os.environ['METAHARNESS_TRACE_FILE'], 'a')",
    "print(json.dumps({'id': name, 'note': 'traced-' + secret}), secret, sep='\\n', file=trace, flush=True)",
    "folder = os.environ['METAHARNESS_ARTIFACTS']; os.mkdir(f'{folder}/{name}')",
    "print('kept-' + secret, file=open(f'{folder}/{name}/own.txt', 'w')); print(secret, file=open(f'{folder}/{secret}', 'w'))",
    "if n == 11 and at == 39: results.write('{\"id\": \"' + secret); sys.exit(secret)",
];

fn ids(project: &Project, file: &str) -> Vec<String> {
    let trials = project.jsonl(&format!("runs/r/candidates/c0000/evaluation/{file}"));
    assert!(!trials.is_empty(), "{file} is empty");
    trials.iter().map(|trial| trial["case"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn logs_traces_artifacts_and_errors_of_the_whole_command_stay_private() {
    let project = project_with(&CHATTY, json!({}));
    let proposals = [11, 12, 40].map(|n| format!("{COPY}; echo {n} > n"));
    project
        .config(json!({"auto_split": true}))
        .proposals(&proposals.each_ref().map(String::as_str))
        .optimize("");
    assert_eq!(project.column("outcome")[0], "crash");
    for id in ids(&project, "test_trials.jsonl") {
        assert_eq!(files_holding(&project.out, &id), Vec::<std::path::PathBuf>::new());
    }
    let searched = &ids(&project, "trials.jsonl")[0];
    for kind in ["\"", "traced-", "kept-"] {
        assert!(!files_holding(&project.out, &format!("{kind}secret-{searched}")).is_empty(), "{kind}");
    }
    assert!(
        project.read("runs/r/candidates/c0001/evaluation/logs/evals.r0.private.log").contains("secret-q39")
    );
}

#[test]
fn with_no_held_out_case_the_proposer_gets_the_whole_log() {
    let project = project_with(&CHATTY, json!({}));
    project.proposals(&[COPY]).optimize("");
    let log = project.read(project.out.join("seen-c0001/.metaharness/experience/parent/logs/evals.r0.log"));
    assert!(log.contains("secret-q39"), "{log}");
}

#[test]
fn a_proposer_still_hears_that_its_code_does_not_load() {
    let project = project_with(&["sys.path.insert(0, '.'); import answer"], json!({}));
    project.write("baseline/answer.py", "").config(json!({"auto_split": true}));
    project.proposals(&["echo 'def (' > answer.py"]).optimize("");
    let feedback = trials(&project, 1)[0]["feedback"].to_string();
    assert!(feedback.contains("answer.py") && feedback.contains("SyntaxError"), "{feedback}");
}

#[test]
fn the_files_with_the_cases_are_scored_but_kept_from_the_proposer() {
    let project = Project::empty();
    let suite =
        SUITE.replace("[f\"q{at:02}\" for at in range(40)]", "open('data/' + 'cases').read().split()");
    project.write("n", "10\n").write("README", "Raise n.\n").write("suite.py", suite.replace("EXTRA", ""));
    project.write("data/cases", (0..40).map(|at| format!("case-{at}\n")).collect::<String>());
    let proposer =
        format!("{COPY}; cat \"$METAHARNESS_PROJECT_DIR/data/cases\" > \"$OUT/original\"; echo 40 > n");
    let flags = "--edit n --eval 'python3 suite.py' --results jsonl --budget 1 --proposer-command";
    project.optimize(&format!("{flags} {}", shlex::try_quote(&proposer).unwrap())).says("improved");

    assert_eq!(project.column("changed_files"), json!([["n"]]));
    let seen = project.out.join("seen-c0001");
    assert_eq!(
        ["README", "suite.py", "data/cases"].map(|name| seen.join(name).exists()),
        [true, false, false]
    );
    assert!(project.read("runs/r/candidates/c0001/proposal/prompt.txt").contains("own files are missing"));
    if Project::has_sandbox() {
        assert!(project.noted("original").is_empty());
    }
}

#[test]
fn cases_that_the_proposer_may_edit_are_warned_of() {
    let project = project_with(&[], json!({}));
    project.write("baseline/cases.txt", (0..40).map(|at| format!("q{at:02}\n")).collect::<String>());
    project
        .config(json!({"auto_split": true}))
        .optimize("--budget 0")
        .says("cases.txt seems to hold held-out cases");
}

#[test]
fn the_data_that_a_suites_files_read_is_withheld_and_a_search_that_finds_nothing_says_so() {
    let project = Project::empty();
    let suite = format!(
        "# q00 to q39 come from sums.json\n{}",
        SUITE.replace("EXTRA", "row['input'] = 'Сколько будет?'")
    );
    project.write("n", "10\n").write("hidden/run.py", &suite).write("notes.json", "{}");
    project.write("sums.json", "[]").write("tests/more/a.csv", "a").write("ru.md", "Сколько будет?");
    let flags = "--edit n --results jsonl --budget 0 --eval";
    project.optimize(&format!("{flags} 'python3 hidden/run.py'"));
    let withheld = &project.json("runs/r/run_config.json")["withheld"];
    assert_eq!(*withheld, json!(["hidden/run.py", "ru.md", "sums.json", "tests/more/a.csv"]));
    project.write("hidden/run.py", SUITE.replace("EXTRA", "")).shell("rm -r ru.md tests");
    project.run(&format!("optimize {flags} 'python3 h*/r*'")).exits(0).says("no file was found");
}

#[test]
fn cases_named_by_plain_words_are_found_in_each_of_several_files() {
    let project = Project::empty();
    let read = "[name for file in sorted(os.listdir('data')) for name in json.load(open('data/' + file))]";
    let suite =
        SUITE.replace("[f\"q{at:02}\" for at in range(40)]", read).replace("EXTRA", "# tool_schema.json");
    project.write("n", "10\n").write("suite.py", suite).write("schema.json", "{}");
    for part in ['a', 'b', 'c', 'd'] {
        let names: Value = ('a'..='p').map(|letter| format!("town{part}{letter}")).collect();
        project.write(&format!("data/{part}.json"), names.to_string());
    }
    project.optimize("--edit n --results jsonl --budget 0 --eval 'python3 suite.py'");
    let expected = json!(["data/a.json", "data/b.json", "data/c.json", "data/d.json", "suite.py"]);
    assert_eq!(project.json("runs/r/run_config.json")["withheld"], expected);
}
