//! `tasks review`.

use serde_json::{Value, json};

use crate::common::{Project, Ran};

const OPENING: &str = "Make this change in the repository. Tests that you cannot see will check it.";
const FAIR: &str = "Add `clamp`, with a `ceiling`. Below zero it raises `value is below zero`.";
/// Notes its prompt, and answers for a dollar.
const WRITER: &str = r#"cat >> "$OUT/asked"; echo call >> "$OUT/calls"
echo 'Add `clamp`, with a `ceiling`. Below zero it raises `value is below zero`.'; echo '{"cost_usd": 1}'"#;

/// One change to a Python module, as a task for each of these prompts. Their ids are t0, t1 and so on.
fn with_prompts(prompts: &[&str]) -> Project {
    let project = Project::empty();
    project
        .write("calc.py", "def add(a, b):\n    return a + b\n")
        .write("tests/test_calc.py", "import calc\n");
    project.shell(
        r#"git init -q; git add .; git commit -qm Start
        cat >> calc.py <<END

def clamp(x, ceiling=9):
    """For example, "some sample" is no number."""
    if x < 0:
        raise ValueError(f"value is below zero: {x}")
    result = sorted([x, ceiling])[0]
    return result
END
        cat >> tests/test_calc.py <<END
def test_clamp():
    result = calc.clamp(5, ceiling=3)
    assert sorted([result]) == [3], "some sample"
    with pytest.raises(ValueError, match="value is below zero"):
        calc.clamp(-1)
END
        git commit -qam Clamp"#,
    );
    let task = |(at, prompt): (usize, &&str)| {
        json!({"id": format!("t{at}"), "type": "agent", "prompt": format!("{OPENING}\n\n{prompt}"), "commit": "HEAD~",
               "check_commit": "HEAD", "check": "pytest", "check_files": ["tests"]})
    };
    project.tasks(prompts.iter().enumerate().map(task).collect());
    project
}

fn kinds(ran: &Ran) -> Value {
    let of = |task: &Value| {
        task["flags"].as_array().unwrap().iter().map(|flag| flag["kind"].clone()).collect::<Value>()
    };
    ran.json()["tasks"].as_array().unwrap().iter().map(of).collect()
}

fn ids(project: &Project) -> Value {
    project.json("tasks.json").as_array().unwrap().iter().map(|task| task["id"].clone()).collect()
}

#[test]
fn each_fault_of_a_prompt_is_flagged_with_its_evidence_and_a_fair_one_is_not() {
    let quoting = format!("{FAIR} Use `result = sorted([x,ceiling])[0]`.");
    let signature = format!("{FAIR} It is `def clamp(x, ceiling=9)`.");
    let project = with_prompts(&[FAIR, "Keep numbers in range.", "Closes #12", &quoting, &signature]);
    let ran = project.run("tasks review --json").exits(0);
    let unsolvable = ["empty-prompt", "missing-name", "missing-string"];
    assert_eq!(kinds(&ran), json!([[], unsolvable[1..], unsolvable, ["quotes-solution"], []]));
    let flags = &ran.json()["tasks"][1]["flags"];
    let place = "in tests/test_calc.py, from calc.py";
    assert_eq!(flags[0]["evidence"], json!([format!("`clamp` {place}"), format!("`ceiling` {place}")]));
    assert_eq!(flags[1]["evidence"], json!([format!("\"value is below zero\" {place}")]));

    let ran = project
        .run("tasks review")
        .exits(0)
        .says("Flagged 3 of 5")
        .says("+def test_clamp")
        .says("+def clamp");
    assert!(!ran.stdout.contains("== t0"));
    project.run("tasks review --task t0").exits(0).says("== t0");
    project.run("tasks review --task t9").exits(2).says("no such agent task");
    project.run("tasks review --drop-flagged=empty-prompt").exits(0);
    assert_eq!(ids(&project), json!(["t0", "t1", "t3", "t4"]));
    project.run("tasks review --drop-flagged tasks.json").exits(0);
    assert_eq!(ids(&project), json!(["t0", "t4"]));

    project.in_every_task(json!({"commit": "gone"}));
    assert_eq!(
        kinds(&project.run("tasks review --json --drop-flagged").exits(0)),
        json!([["unreadable"], ["unreadable"]])
    );
    assert_eq!(ids(&project), json!(["t0", "t4"]));
}

#[test]
fn a_module_that_was_empty_is_not_a_missing_name_but_a_new_one_is() {
    for (first_file, flags) in [("calc/__init__.py", json!([[]])), ("other.py", json!([["missing-name"]]))] {
        let project = Project::empty();
        project.write(first_file, "").shell("git init -q; git add .; git commit -qm Start");
        project
            .write("calc/__init__.py", "def double(x):\n    return 2 * x\n")
            .write("tests/test_double.py", "import calc\nassert calc.double(2) == 4\n")
            .shell("git add .; git commit -qm Double");
        project.tasks(json!([{
            "id": "t", "type": "agent", "prompt": "Add `double`, which multiplies by two.", "commit": "HEAD~",
            "check_commit": "HEAD", "check": "pytest", "check_files": ["tests"],
        }]));
        assert_eq!(kinds(&project.run("tasks review --json").exits(0)), flags, "{first_file}");
    }
}

#[test]
fn an_expression_from_the_solution_gives_it_away() {
    let prompts = ["x < 0", "a + b", "x < 1"].map(|code| format!("{FAIR} Look at `{code}`."));
    let project = with_prompts(&prompts.each_ref().map(String::as_str));
    assert_eq!(kinds(&project.run("tasks review --json").exits(0)), json!([["quotes-solution"], [], []]));
}

#[test]
fn a_mutation_may_leave_out_names_but_must_not_give_the_place() {
    let project = with_prompts(&[
        "Sums come out wrong when we add.",
        "Something in calc.py is off.",
        "Now clamp() is off.",
    ]);
    let patch = project.shell("sed -i 's/x < 0/x > 0/' calc.py; git diff calc.py; git checkout -q calc.py");
    project.in_every_task(json!({"commit": "HEAD", "check_commit": null, "start_patch": patch}));
    let ran = project.run("tasks review --json").exits(0).says("the function `clamp` of calc.py");
    assert_eq!(kinds(&ran), json!([[], ["names-place"], ["names-place"]]));
}

#[test]
fn only_several_scored_trials_of_the_same_task_mark_it() {
    let project = Project::with_features(3);
    project.for_agents(r#"echo 'done 3' > src/3; echo call >> "$OUT/calls"; echo '{"cost_usd": 0}'"#, "true");
    assert_eq!(kinds(&project.run("tasks review --json")), json!([[], [], []]));
    project.optimize("--budget 0 --repeats 2");
    let each = project.noted("calls").len() / 3;
    let counts = format!("{each} of {each} trials passed");
    let marked = json!([["always-passes"], ["always-fails"], ["always-fails"]]);
    assert_eq!(kinds(&project.run("tasks review --json").exits(0).says(&counts)), marked);

    let mut tasks = project.json("tasks.json");
    tasks[1]["prompt"] = "Write the second feature.".into();
    // The last task is left with a single trial that has a score.
    let mut seen = 0;
    for file in project.shell("ls runs/r/candidates/c0000/evaluation/*trials.jsonl").lines() {
        let mut trials = project.jsonl(file);
        for trial in trials.iter_mut().filter(|trial| trial["task"] == tasks[2]["id"]) {
            seen += 1;
            if seen > 1 {
                trial["score"] = Value::Null;
            }
        }
        project.write(file, trials.iter().map(|trial| format!("{trial}\n")).collect::<String>());
    }
    project.tasks(tasks);
    assert_eq!(
        kinds(&project.run("tasks review --json --run r").exits(0)),
        json!([["always-passes"], [], []])
    );
    project.run("tasks review --run other").exits(2).says("no such run");
}

#[test]
fn rewriting_stops_at_the_cap_and_pays_for_no_prompt_twice() {
    let project = with_prompts(&["Closes #1", FAIR, "Closes #2", "Closes #3"]);
    project.write("metaharness.json", r#"{"objective": "x"}"#).proposer(WRITER).run("tasks review").exits(0);
    assert!(project.noted("calls").is_empty());
    let ran = project
        .run("tasks review --rewrite --max-usd 2.5 --drop-flagged --json")
        .exits(0)
        .says("--max-usd is reached");
    let report = ran.json();
    assert_eq!(
        json!([report["rewritten"], report["spent_usd"], report["flagged"]]),
        json!([["t0", "t2"], 2.0, 1])
    );
    let task = &project.json("tasks.json")[0];
    assert_eq!(task["prompt"], format!("{OPENING}\n\n{FAIR}"));
    assert_eq!(task["original_prompt"], format!("{OPENING}\n\nCloses #1"));
    let asked = project.noted("asked").join("\n");
    assert!(
        ["Closes #1", "+def test_clamp", "+def clamp"].iter().all(|part| asked.contains(part)),
        "{asked}"
    );

    // This reply is still doubtful, and is not paid for again either.
    project.proposer(r#"echo call >> "$OUT/calls"; echo '{"summary": "Keep numbers in range."}'"#);
    project.run("tasks review --rewrite").exits(0).says("flagged too").says("The cost is not known");
    project.run("tasks review --rewrite").exits(0).says("Flagged 1 of 4");
    assert_eq!(project.noted("calls").len(), 3);
}

#[test]
fn a_failed_reply_changes_nothing_and_a_cap_needs_costs() {
    let project = with_prompts(&["Closes #1", "Closes #2"]);
    let before = project.read("tasks.json");
    for command in ["true", "echo Half an issue about; exit 3"] {
        project
            .run(&format!("tasks review --rewrite --proposer-command '{command}'"))
            .exits(0)
            .says("keeps its prompt");
    }
    project.run("tasks review --rewrite").exits(2).says("needs a real agent");
    project.run("tasks review --rewrite --backend codex --max-usd 1").exits(2).says("reports no cost");
    assert_eq!(project.read("tasks.json"), before);
    project
        .run("tasks review --rewrite --max-usd 9 --proposer-command 'echo Keep numbers small'")
        .exits(1)
        .says("cannot hold");
    let tasks = project.json("tasks.json");
    assert!(tasks[0]["original_prompt"].is_string() && tasks[1]["original_prompt"].is_null());
}
