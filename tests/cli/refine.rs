//! The `rubric` grader and `refine`, with a scripted judge and reviser.

use serde_json::{Value, json};

use crate::common::{Project, Ran};
use crate::provider::{Provider, Seen, says, status};

const TRIALS: &str = "runs/r/candidates/c0000/evaluation/trials.jsonl";

fn prompt(request: &Seen) -> &str {
    request.body["messages"][0]["content"].as_str().unwrap()
}

fn marks(marks: [u8; 5], issues: &[&str]) -> String {
    let [relevance, completeness, depth, specificity, structure] = marks;
    let marks = json!({"relevance": relevance, "completeness": completeness, "depth": depth,
        "specificity": specificity, "structure": structure, "issues": issues});
    format!("Here you are:\n```json\n{marks}\n```")
}

/// Judges a document by the word in it, and gives these revisions in turn.
fn editor(revisions: &'static [&str]) -> Provider {
    let revisions = std::sync::Mutex::new(revisions.iter());
    Provider::start(move |request| {
        let reply = match prompt(request) {
            text if text.starts_with("Revise") => (*revisions.lock().unwrap().next().unwrap()).to_owned(),
            text if text.contains("SUPERB") => marks([9; 5], &[]),
            text if text.contains("JUST") => marks([8; 5], &[]),
            text if text.contains("POOR") => marks([3; 5], &["Off topic"]),
            _ => marks([9, 8, 5, 5, 9], &["Generic advice in step two", "No figures"]),
        };
        says(request, &reply)
    })
}

fn refine(provider: &Provider, document: &str, flags: &str) -> (Project, Ran) {
    let project = Project::empty();
    project.write("my notes.md", document);
    let model = format!("--base-url {} --model m", provider.url);
    let ran = project.run(&format!("refine 'my notes.md' --task 'Explain it.' --run-name r {model} {flags}"));
    assert_eq!(project.read("my notes.md"), document);
    (project, ran)
}

fn per_round(result: &Value, key: &str) -> Value {
    result["rounds"].as_array().unwrap().iter().map(|round| round[key].clone()).collect()
}

#[test]
fn a_document_is_revised_against_its_issues_until_it_passes_at_eight() {
    let provider = editor(&["```markdown\nJUST so\n```"]);
    let (project, ran) = refine(&provider, "a draft\n", "--exit-code");
    ran.exits(0)
        .says("round 1: 6.95, 2 issues, weakest dimension depth")
        .says("round 2: 8.00, 0 issues")
        .says("PASS")
        .says("Cost: unknown");
    assert_eq!(project.read("my notes.refined.md"), "JUST so\n");
    assert_eq!(provider.seen().len(), 3);
    assert!(prompt(&provider.seen()[1]).contains("[placeholder] Generic advice in step two"));
    assert_eq!(project.column("outcome"), json!(["keep"]));
    project.run("diff r").exits(0).says("+JUST so");
}

#[test]
fn after_three_rounds_it_fails_and_gives_the_best_version_not_the_last() {
    let provider = editor(&["a fair draft", "POOR again"]);
    let (project, ran) = refine(&provider, "POOR\n", "--json");
    let result = ran.exits(0).json();
    assert_eq!(per_round(&result, "score"), json!([3.0, 6.95, 3.0]));
    assert_eq!(per_round(&result, "issue_count"), json!([1, 2, 1]));
    assert_eq!(json!([result["result"], result["best_round"]]), json!(["FAIL", 2]));
    assert_eq!(project.read("my notes.refined.md"), "a fair draft\n");
    refine(&provider, "POOR\n", "--max-rounds 1 --exit-code")
        .1
        .exits(1)
        .says("FAIL")
        .says("[task_drift] Off topic");
}

#[test]
fn a_missed_count_is_retried_however_well_the_judge_likes_it() {
    let provider = editor(&["## JUST\n## two"]);
    let (project, ran) =
        refine(&provider, "## SUPERB\n```\n## no heading\n```\n", "--count 2 --json --out new/best.md");
    let result = ran.exits(0).json();
    assert_eq!(
        (per_round(&result, "score"), per_round(&result, "passed")),
        (json!([9.0, 8.0]), json!([false, true]))
    );
    assert!(prompt(&provider.seen()[1]).contains("exactly 2 level-2 (`## `) headings, and has 1"));
    assert_eq!(project.read("new/best.md"), "## JUST\n## two\n");
}

#[test]
fn an_empty_or_unchanged_revision_is_a_round_without_a_score() {
    let (project, ran) = refine(&editor(&["", "a draft"]), "a draft\n", "--json");
    assert_eq!(per_round(&ran.exits(0).json(), "score"), json!([6.95, null, null]));
    assert_eq!(project.read("my notes.refined.md"), "a draft\n");
}

#[test]
fn a_judge_that_omits_a_dimension_is_asked_again_and_one_that_never_gives_it_gives_no_score() {
    let partial = r#"{"relevance": 9, "completeness": 8, "specificity": 5, "structure": 9}"#;
    let provider = Provider::start(move |request| {
        says(request, if request.number == 0 { partial } else { "Depth: 5/10" })
    });
    refine(&provider, "a draft\n", "--max-rounds 1").1.exits(0).says("round 1: 6.95");
    assert!(provider.seen()[1].body["messages"][2]["content"].as_str().unwrap().contains("for: depth."));

    let provider = Provider::start(move |request| says(request, partial));
    let (project, ran) = refine(&provider, "a draft\n", "");
    ran.exits(1).says("the judge gave no mark for depth");
    let trial = &project.jsonl(TRIALS)[0];
    assert_eq!(json!([trial["status"], trial["score"], provider.seen().len()]), json!(["error", null, 3]));
}

#[test]
fn the_projects_model_and_cap_are_used_and_no_earlier_result_is_replaced() {
    let (provider, project) = (editor(&["POOR", "SUPERB"]), Project::empty());
    let config = json!({"model": provider.model(json!({"api": "messages"})), "judge": provider.model(json!({"name": "judge"}))});
    project
        .write("metaharness.json", config.to_string())
        .write("a.md", "a draft")
        .write("a.refined.md", "mine");
    let result = project.run("refine a.md --task T --max-usd 4.5 --json").exits(0).json();
    assert_eq!(
        json!([result["stop_reason"], result["spent_usd"], result["output"]]),
        json!(["max-usd", 3.0, "a.refined-2.md"])
    );
    let calls: Value = provider.seen().iter().map(|seen| json!([seen.body["model"], seen.path])).collect();
    let judge = json!(["judge", "/v1/chat/completions"]);
    assert_eq!(calls, json!([judge, ["frozen", "/v1/messages"], judge]));
    assert_eq!(project.read("a.refined.md"), "mine");
}

#[test]
fn a_revisions_cost_includes_its_failed_tries() {
    let provider = Provider::start(|request| match request.number {
        1 => status(502, "bad gateway"),
        2 => says(request, "a better draft"),
        _ => says(request, &marks([5; 5], &["Thin"])),
    });
    let project = Project::empty();
    let config = json!({"model": provider.model(json!({})), "retry": {"initial_seconds": 0.01}});
    project.write("metaharness.json", config.to_string()).write("a.md", "a draft");
    project.run("refine a.md --task T --run-name r --max-rounds 2").exits(0);
    let calls = project.jsonl("runs/r/candidates/c0001/proposal/calls.jsonl");
    let extra_usd = calls[0]["extra_usd"].as_f64().unwrap();
    let record = project.json("runs/r/candidates/c0001/proposal/result.json");
    assert!(extra_usd > 0.0);
    assert!((record["cost_usd"].as_f64().unwrap() - 1.0 - extra_usd).abs() < 1e-9, "{record}");
}

#[test]
fn bad_input_costs_nothing_and_a_refused_key_names_the_remedy() {
    let provider = Provider::start(|_| status(401, "who are you"));
    for (flags, message) in [
        ("--out './my notes.md'", "is the document itself"),
        ("--threshold 80", "at most 10"),
        ("--max-usd 1", "usd_per_million"),
        ("--api-key-env NOT_SET_ANYWHERE", "NOT_SET_ANYWHERE"),
    ] {
        let (project, ran) = refine(&provider, "a draft", flags);
        ran.exits(2).says(message);
        assert!(provider.seen().is_empty() && !project.dir.join("runs").exists());
    }
    Project::empty().run("refine a.md --task T").exits(2).says("--base-url");
    refine(&provider, "a draft", "").1.exits(1).says("api_key_env");
}

#[test]
fn over_many_documents_reports_give_the_composite_and_the_weakest_dimension() {
    let (provider, project) = (editor(&[]), Project::number());
    let rows = json!([{"input": "## SUPERB: exactly one item"}, {"input": "a draft of exactly five items"}]);
    project.write("cases.json", rows.to_string());
    project.tasks(
        json!([{"id": "t", "type": "dataset", "path": "cases.json", "command": "cat", "grader": "rubric"}]),
    );
    project.run("optimize").exits(2).says("add a `judge` or a `model` block");
    project.config(json!({"judge": provider.model(json!({})), "default_budget": 0, "repeats": 1}));
    let rubric = project.optimize("--json").json()["baseline_rubric"].clone();
    // 0.7 × (9 + 6.95) / 2 + 3 × 1 / 2
    assert_eq!(json!([rubric["composite"], rubric["weakest_dimension"]]), json!([7.0825, "depth"]));
    assert_eq!(
        rubric["dimensions"],
        json!({"completeness": 8.5, "depth": 7.0, "relevance": 9.0, "specificity": 7.0, "structure": 9.0})
    );
    assert_eq!(
        rubric["issues"],
        json!({"count_violation": 0.5, "encoding_corruption": 0.0, "other": 0.5, "placeholder": 0.5, "task_drift": 0.0})
    );
    assert_eq!(project.board()["spent_usd"], provider.seen().len() as f64);
    project.run("inspect r").exits(0).says("weakest dimension depth");
}

#[test]
fn a_rubric_takes_its_own_dimensions() {
    let (provider, project) =
        (Provider::start(|request| says(request, r#"{"wit": 10, "tact": 2}"#)), Project::number());
    let grader = json!({"type": "rubric", "dimensions": {"wit": 3, "tact": 1}, "threshold": 8.5, "instructions": "Tact is kindness."});
    project
        .write("cases.json", r#"[{"input": "a joke"}]"#)
        .config(json!({"model": provider.model(json!({}))}));
    project.tasks(
        json!([{"id": "t", "type": "dataset", "path": "cases.json", "command": "cat", "grader": grader}]),
    );
    project.optimize("--budget 0 --repeats 1");
    let trial = &project.jsonl(TRIALS)[0];
    assert_eq!(
        json!([trial["score"], trial["status"], trial["metrics"]["model_calls"]]),
        json!([8.0, "failed", 0.0])
    );
    assert!(prompt(&provider.seen()[0]).contains("Tact is kindness."));
}

#[test]
fn one_mark_out_of_ten_is_not_a_perfect_baseline() {
    let provider = Provider::start(|request| says(request, &marks([1; 5], &[])));
    let project = provider.project("stdin", 1, "print('text')");
    let mut tasks = project.json("tasks.json");
    tasks[0]["grader"] = "rubric".into();
    project.tasks(tasks).run("check").exits(0).says("scores 1:");
}
