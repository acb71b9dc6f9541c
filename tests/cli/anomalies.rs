//! What a run makes of trials that do not look like a measurement.

use serde_json::{Value, json};

use crate::common::Project;

/// Sets `side` to `old` or `new`, and `n` to the number of held-out trials that this side has begun.
const COUNT: &str = r#"side=$(cat side); case $q in t*) echo "$side $q" >> "$OUT/order";; esac
    n=$(grep -c "^$side" "$OUT/order" 2>/dev/null); n=${n:-0}"#;

fn table(tag: &str, cases: usize) -> String {
    (0..cases).fold("input,expected\n".to_owned(), |rows, n| rows + &format!("{tag}{n},yes\n"))
}

/// The one edit wins on the search cases. `held_out` is the shell code that answers the held-out case `$q`.
fn project(protocol: &str, cases: usize, held_out: &str) -> Project {
    let answer = format!(
        "answer() {{ q=$1; {COUNT}
           case $q in s*) [ -e \"$OUT/down-$side\" ] && exit 1; [ $side = new ] && echo yes || echo no;; *) {held_out};; esac; }}"
    );
    let main = match protocol {
        "jsonl" => {
            r#"while IFS='"' read -r _ _ _ id _ _ _ q _; do echo "{\"id\": \"$id\", \"output\": \"$(answer $q)\"}"; done"#
        }
        _ => "answer $(cat)",
    };
    let task = |id: &str| json!([{"id": id, "type": "dataset", "path": format!("{id}.csv"), "protocol": protocol, "command": "sh h.sh"}]);
    let project = Project::number();
    project.write("baseline/side", "old").write("baseline/h.sh", format!("{answer}\n{main}\n"));
    project.write("s.csv", table("s", 8)).write("t.csv", table("t", cases));
    project.tasks(task("s")).write("test.json", task("t").to_string());
    project.config(json!({"test_tasks_file": "test.json"})).proposals(&["echo new > side"]);
    project
}

fn verdict(project: &Project) -> Value {
    project.board()["verdict"].clone()
}

fn warning_kinds(project: &Project) -> Vec<String> {
    let warnings = project.board()["warnings"].as_array().unwrap().clone();
    warnings.iter().map(|warning| warning["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_sides_alternate_case_by_case_so_an_outage_makes_no_claim() {
    for outage in ["-le 30", "-gt 30"] {
        let project =
            project("stdin", 30, &format!("[ $(wc -l < \"$OUT/order\") {outage} ] && exit 1; echo yes"));
        project.optimize("").says("both sides crashed or timed out on 15 cases in a row");
        assert_eq!(
            (&verdict(&project)["status"], &verdict(&project)["delta"]),
            (&json!("inconclusive"), &json!(0.0))
        );
        let order = project.noted("order");
        assert!(order.chunks(2).all(|pair| pair[0][3..] == pair[1][3..] && pair[0] != pair[1]), "{order:?}");
        let baseline_first = order.chunks(2).filter(|pair| pair[0].starts_with("old")).count();
        assert!((5..=25).contains(&baseline_first), "{order:?}");
    }
}

#[test]
fn a_streak_of_errors_on_one_side_voids_the_verdict_everywhere_and_a_resume_measures_afresh() {
    let project =
        project("stdin", 30, "[ $side = old ] && [ $n -gt 9 ] && [ $n -le 21 ] && exit 1; echo yes");
    let reason = "the baseline alone crashed or timed out in a streak of 12 trials";
    project.optimize("").says("Verdict: inconclusive").says(reason).says("the baseline had 12 errors");
    let voided = verdict(&project);
    assert!(voided["voided"].as_str().unwrap().contains(reason) && voided["p_value"].is_null(), "{voided}");
    project.run("report r --out report.html").exits(0);
    assert!(project.read("report.html").contains(reason));

    project.optimize("--resume");
    let afresh = verdict(&project);
    assert_eq!(
        (&afresh["voided"], &afresh["delta"], &afresh["baseline"]),
        (&Value::Null, &json!(0.0), &json!(1.0))
    );
    assert_eq!(project.jsonl("runs/r/candidates/c0000/evaluation/test_voided.jsonl").len(), 30);
}

#[test]
fn errors_of_one_side_throughout_the_verdict_are_checked_again() {
    for (fault, reason) in [
        ("[ $n -le 12 ] && exit 1", "in none of 8 that were run again"),
        ("touch \"$OUT/down-old\" && exit 1", "now does so on cases that it answered in the search"),
    ] {
        let project = project("stdin", 12, &format!("[ $side = old ] && {fault}; echo yes"));
        project.optimize("").says("Verdict: inconclusive").says(reason);
    }
}

#[test]
fn curing_real_crashes_is_a_gain_even_if_they_lie_side_by_side() {
    for (protocol, crashing) in [("stdin", "t1?"), ("stdin", "t*"), ("jsonl", "t1?")] {
        let project = project(
            protocol,
            30,
            &format!("case $side$q in old{crashing}) kill $$; exit 1;; esac; echo yes"),
        );
        let errors = if crashing == "t*" { 30 } else { 10 };
        project
            .optimize("")
            .says("Verdict: improved")
            .says(&format!("had {errors} errors, and c0001 had none"));
        assert_eq!(verdict(&project)["baseline_broken"], json!({"errors": errors, "timeouts": 0}));
    }
}

#[test]
fn an_outage_that_a_jsonl_harness_hides_in_wrong_answers_makes_no_claim() {
    for start in [0, 10, 20, 30] {
        let is_down =
            format!("all=$(wc -l < \"$OUT/order\"); [ $all -gt {start} ] && [ $all -le $(({start} + 30)) ]");
        let project = project("jsonl", 40, &format!("{is_down} && echo unsure || echo yes"));
        project.optimize("").says("Verdict: inconclusive").says("comes from one stretch of time");
    }
}

#[test]
fn a_lead_over_a_side_that_dipped_in_one_block_must_show_again() {
    // The baseline fails one case in each block of ten, and seven more in its second block.
    let is_down = "[ $side = old ] && [ $n -le 40 ] && [ $((n % 10)) = 0 -o $n -gt 10 -a $n -le 17 ]";
    let outage = project("jsonl", 40, &format!("{is_down} && echo unsure || echo yes"));
    outage.optimize("").says("Verdict: inconclusive").says("on `t` the baseline scored less in one stretch");

    let is_down = is_down.replace("[ $n -le 40 ] &&", "n=$((n % 40)) &&");
    let weakness = project("jsonl", 40, &format!("{is_down} && echo unsure || echo yes"));
    weakness.optimize("").says("Verdict: improved");
    assert_eq!(weakness.noted("order").len(), 160);

    // A real gain does not make the figures of an outage right.
    let is_down = "[ $side = old ] && [ $n -gt 10 -a $n -le 20 ]";
    let both = project(
        "jsonl",
        40,
        &format!(
            "case $side$q in oldt?|oldt1[0-3]) false;; *) ! {{ {is_down}; }};; esac && echo yes || echo no"
        ),
    );
    both.optimize("").says("Verdict: inconclusive").says("did clearly better in a second look");

    let even = project("jsonl", 40, "[ $side = old ] && [ $((n % 3)) = 0 ] && echo unsure || echo yes");
    even.optimize("").says("Verdict: improved");
    assert_eq!(even.noted("order").len(), 80);
}

#[test]
fn a_streak_of_wrong_answers_on_one_side_makes_no_claim() {
    let project =
        project("stdin", 30, "[ $side = old ] && [ $n -gt 9 ] && [ $n -le 21 ] && echo unsure || echo yes");
    project.optimize("").says("Verdict: inconclusive").says("the baseline alone failed in a streak of 12");
}

/// Twelve held-out `command` tasks in one checkout. `$all` counts the trials of both sides.
fn commands(passes_if: &str) -> Project {
    let project = project("stdin", 0, "true");
    let task = |n: usize| {
        let command = format!("q=t{n}; {COUNT}; all=$(wc -l < \"$OUT/order\"); {passes_if}");
        json!({"id": format!("t{n}"), "type": "command", "command": command})
    };
    project.write("test.json", (0..12).map(task).collect::<Value>().to_string());
    project
}

#[test]
fn an_outage_in_one_pass_of_tasks_that_share_a_checkout_makes_no_claim() {
    for (is_up, flags, reason) in [
        ("[ $all -gt 12 ]", "", "did not show again in a second look"),
        ("[ $all -le 12 ]", "", "did not show again in a second look"),
        ("[ $all -le 12 -o $all -gt 24 ]", "", "did not show again in a second look"),
        ("[ $all -le 12 -o $all -gt 24 ]", "--repeats 3", "comes from one stretch of time"),
    ] {
        commands(is_up).optimize(flags).says("Verdict: inconclusive").says(reason);
    }
    let project = commands("case $side$q in oldt[0-7]) false;; esac");
    for flags in ["", "--resume"] {
        project.optimize(flags).says("Verdict: improved").says("0.3333 → 1");
        assert_eq!(project.noted("order").len(), 48);
    }
}

#[test]
fn an_outage_in_an_earlier_verdict_is_no_gain_of_a_later_winner() {
    for (is_down, status) in [("[ $n -le 12 ]", "inconclusive"), ("true", "improved")] {
        let project =
            project("stdin", 12, &format!("[ $side = old ] && {is_down} && echo unsure || echo yes"));
        project.optimize("--budget 0").says("It scores 0 on the test tasks");
        project.optimize("--resume --budget 1");
        assert_eq!(verdict(&project)["status"], status);
    }
}

#[test]
fn a_cap_with_no_room_for_a_second_look_leaves_the_claim_and_says_so() {
    let project = project("stdin", 12, "[ $side = old ] && exit 1; echo yes");
    let harness = project.read("baseline/h.sh");
    project
        .write("baseline/h.sh", format!("echo '{{\"cost_usd\": 1}}' >> $METAHARNESS_TRACE_FILE\n{harness}"));
    project.proposer("echo new > side; echo '{\"cost_usd\": 0}'");
    project.optimize("--budget 1 --max-usd 60").says("Verdict: improved").says("no room for a second look");
    project.optimize("--resume --max-usd 100").says("Verdict: improved");
    assert_eq!((&verdict(&project)["warnings"], &project.board()["spent_usd"]), (&json!([]), &json!(72.0)));
}

#[test]
fn a_crash_that_saves_its_cost_is_no_gain() {
    let project = project("stdin", 12, "echo yes");
    let harness = project.read("baseline/h.sh").replace(
        "answer $(cat)",
        "q=$(cat); case $(cat side)$q in newt*) exit 1;; esac
         echo '{\"cost_usd\": 2}' >> $METAHARNESS_TRACE_FILE; answer $q",
    );
    project.write("baseline/h.sh", harness).config(json!({"score": "score - cost_usd"}));
    project
        .optimize("")
        .says("Verdict: inconclusive")
        .says("the winner leads mostly by trials in which it crashed");
}

#[test]
fn a_verdict_trial_with_no_number_runs_again_and_then_leaves_the_verdict_open() {
    for (silent_calls, status) in [("5", "improved"), ("[5-9]", "inconclusive")] {
        let project = Project::number();
        let command = format!(
            "[ $(cat n) = 20 ] && echo . >> \"$OUT/calls\" && case $(wc -l < \"$OUT/calls\") in {silent_calls}) exit;; esac; cat n"
        );
        project.tasks(json!([{"id": "num", "type": "metric", "command": command}]));
        let ran = project.proposals(&["echo 20 > n"]).optimize("--repeats 3");
        assert_eq!(verdict(&project)["status"], status);
        ran.says(if status == "improved" {
            "1 of its trials gave no score at first"
        } else {
            "the winner gave no score"
        });
        let stats = project.run("stats runs/r --json").exits(0).json();
        let mut configs = stats["configs"].as_array().unwrap().iter();
        let winner = configs.find(|it| it["group"] == "verdict" && it["config"] == "c0001").unwrap();
        assert_eq!((&winner["n"], winner["passed"] == 3), (&json!(3), status == "improved"));
    }
}

#[test]
fn the_resume_of_a_finished_ablation_comes_to_the_same_figures() {
    let project = Project::number();
    let task = |n: usize| {
        let command = format!("[ $(echo {n} $METAHARNESS_SEED $(ls) | cksum | cut -c3) -lt 5 ]");
        json!({"id": format!("c{n}"), "type": "command", "command": command})
    };
    project.write("baseline/AGENTS.md", "Be brief.").tasks((0..6).map(task).collect());
    let verdicts = [(); 2].map(|()| {
        project.run("ablate --run-name r --resume").exits(0);
        verdict(&project)
    });
    assert_eq!(verdicts[0], verdicts[1]);
}

#[test]
fn timeouts_are_named_on_the_line_and_in_the_verdict() {
    let project = Project::number();
    project.write("d.csv", table("q", 2)).tasks(json!([
        {"id": "d", "type": "dataset", "path": "d.csv", "protocol": "jsonl", "command": "sleep 60", "timeout_seconds": 0.2},
    ]));
    project
        .optimize("--budget 0 --repeats 1")
        .says("0 of 2 passed, with 2 timeouts in 2 trials")
        .says("In the verdict's trials, the baseline had 2 timeouts");
    assert_eq!(warning_kinds(&project), ["errors"]);
}

#[test]
fn an_outage_in_the_search_is_named_at_the_keep() {
    let project = Project::number();
    let command = "echo . >> \"$OUT/calls\"; [ $(wc -l < \"$OUT/calls\") -le 12 ] && exit 1; echo yes";
    project.write("d.csv", table("q", 12));
    project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": command}]));
    project
        .proposals(&["echo 11 > n"])
        .optimize("--repeats 2")
        .says("12 trials of c0000 in a row crashed or timed out")
        .says("c0001 was kept mostly for 12 errors or timeouts of c0000")
        .says("Verdict: inconclusive");
}

#[test]
fn candidates_that_all_crash_are_warned_of() {
    let project = Project::number();
    project.proposals(&["echo a > n", "echo b > n", "echo c > n"]).optimize("").says("3 candidates in a row");
}

#[test]
fn identical_outputs_are_warned_of_until_a_candidate_differs() {
    let project = Project::number();
    project.proposals(&["echo a > note", "echo b > note", "echo c > note", "echo 9 > n"]);
    project.optimize("--budget 3").says("Warning: several different candidates gave identical output");
    assert_eq!(warning_kinds(&project), ["identical-outputs"]);
    project.optimize("--resume --budget 4");
    assert!(warning_kinds(&project).is_empty());
}

#[test]
fn a_gain_in_the_grading_of_identical_answers_is_no_gain() {
    let project = Project::number();
    let grader = r#"echo . >> "$OUT/graded"; [ $(cat "$METAHARNESS_WORKSPACE/n") = 11 ] || [ $(($(wc -l < "$OUT/graded") % 7)) = 0 ]"#;
    project.write("d.csv", table("q", 12));
    project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": "cat", "grader": {"command": grader}}]));
    project
        .proposals(&["echo 11 > n"])
        .optimize("--repeats 2")
        .says("Verdict: inconclusive")
        .says("only the grading differed");
}

#[test]
fn model_calls_with_no_cost_are_unknown_spending_and_no_saving() {
    let project = Project::number();
    let line = |metrics: &str| format!("{{\"score\": 1, \"metrics\": {{\"tokens\": 900{metrics}}}}}");
    project.write("baseline/n", line("")).optimize("--budget 0").says("used a model but have no cost");
    assert_eq!(
        (warning_kinds(&project), &project.board()["spent_usd"]),
        (vec!["no-cost".to_owned()], &Value::Null)
    );

    let project = Project::number();
    project.write("baseline/n", line(", \"cost_usd\": 0.5")).config(json!({"score": "score - cost_usd"}));
    project.proposals(&[&format!("echo '{}' > n", line(", \"cost_usd\": 0"))]);
    project.optimize("").says("Verdict: inconclusive").says("has no cost, which `score` counts");
}

#[test]
fn a_paid_harness_that_crashes_before_it_reports_leaves_the_spending_unknown() {
    let project = Project::number();
    project.write("baseline/n", r#"{"score": 1, "metrics": {"cost_usd": 1}}"#);
    project.proposals(&["rm n; echo '{\"cost_usd\": 0}'"]).optimize("").says("plus 1 step of unknown cost");
}

#[test]
fn the_words_agree_with_the_score() {
    let project = Project::number();
    let zero =
        |n: usize| json!({"id": format!("m{n}"), "type": "metric", "command": format!("echo 0 # {n}")});
    project
        .tasks((0..6).map(zero).collect())
        .optimize("--budget 0")
        .says("6 of 6 gave a number, for a mean score of 0");

    let project = Project::number();
    let command = "[ $(( ($METAHARNESS_REPEAT + $METAHARNESS_CASE_ID) % 2 )) = 0 ] && echo yes || echo no";
    project.write("d.csv", table("q", 12));
    project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": command}]));
    project.proposals(&["true"]).optimize("--repeats 2").says("12 of 24 trials passed");
    assert!(project.read("runs/r/candidates/c0001/proposal/prompt.txt").contains("12 of 24 trials passed"));
}

#[test]
fn decisions_and_verdicts_do_not_depend_on_the_unit() {
    let runs = ["0", "-5", "-200", "200"].map(|exponent| {
        let project = Project::number();
        let noise = "$(echo $METAHARNESS_SEED | cat - n | cksum | cut -c2-4)";
        project.tasks(
            json!([{"id": "num", "type": "metric", "command": format!("echo $(cat n).{noise}e{exponent}")}]),
        );
        let ran =
            project.proposals(&["echo 12 > n", "echo 9 > n", "echo 012 > n", "echo 14 > n"]).optimize("");
        let shown = ran.stdout.split("best_objective=").nth(1).unwrap().lines().next().unwrap();
        let unit: f64 = format!("1e{exponent}").parse().unwrap();
        assert!((14.0..15.0).contains(&(shown.parse::<f64>().unwrap() / unit)), "{shown}");
        project.run("report r --out report.html").exits(0);
        let p_value = verdict(&project)["p_value"].as_f64().unwrap();
        (
            project.column("outcome"),
            project.column("trial_count"),
            format!("{p_value:.5e}"),
            verdict(&project)["status"].clone(),
        )
    });
    assert_eq!(runs[0].3, "improved");
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:?}");
}

/// Proposals cost $1 each, and a pass over the cases costs what the candidate's `price` says, times ten.
fn paid_project(edit: &str) -> Project {
    let project = Project::number();
    let command =
        r#"echo "{\"metrics\": {\"cost_usd\": $(cat price)}}" >> $METAHARNESS_TRACE_FILE; cat answer"#;
    project.write("baseline/answer", "no").write("baseline/price", "0.1").write("d.csv", table("q", 10));
    project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": command}]));
    project.proposer(&format!(
        "echo . >> \"$OUT/paid\"; echo yes > answer; echo $METAHARNESS_CANDIDATE_ID > n; {edit}; echo '{{\"cost_usd\": 1}}'"
    ));
    project
}

#[test]
fn a_batch_under_a_cap_makes_only_the_proposals_that_can_be_judged() {
    for jobs in [1, 4] {
        let project = paid_project("true");
        project
            .optimize(&format!("--budget 1 --max-usd 12 --proposal-batch-size 8 -j {jobs}"))
            .says("Verdict: improved");
        assert_eq!((project.noted("paid").len(), project.column("outcome")), (2, json!(["keep", "discard"])));
    }
}

#[test]
fn a_cap_that_is_reached_midway_keeps_what_was_judged() {
    let project = paid_project("case $METAHARNESS_CANDIDATE_ID in c0002) echo 0.9 > price;; esac");
    project
        .optimize("--budget 1 --max-usd 12 --proposal-batch-size 2 --repeats 1")
        .says("before 1 of this round's proposals");
    assert_eq!(project.column("outcome"), json!(["keep"]));
    project.optimize("--resume --budget 2 --max-usd 100");
    assert_eq!((project.noted("paid").len(), project.ledger().len()), (3, 4));
}

#[test]
fn a_verdict_says_that_it_used_the_selection_tasks() {
    let project = Project::number();
    project.write(
        "selection.json",
        json!([{"id": "other", "type": "metric", "command": "cat ./n"}]).to_string(),
    );
    project.config(json!({"selection_tasks_file": "selection.json"})).proposals(&["echo 11 > n"]);
    project.optimize("").says("on the selection tasks that chose it");
    assert_eq!(
        (&verdict(&project)["on"], &verdict(&project)["split"]),
        (&json!("search"), &json!("selection"))
    );
}

#[test]
fn check_does_not_call_a_gain_detectable_that_the_baseline_has_no_room_for() {
    for (failing, status) in [("q0", "warn"), ("q1*", "ok")] {
        let project = Project::number();
        let command = format!("case $(cat) in {failing}) echo no;; *) echo yes;; esac");
        project.write("d.csv", table("q", 20));
        project.tasks(json!([{"id": "d", "type": "dataset", "path": "d.csv", "command": command}]));
        let rows = project.run("check --json").exits(0).json();
        let row = rows.as_array().unwrap().iter().find(|row| row["check"] == "detectable gain").unwrap();
        assert_eq!((&row["status"], &row["value"]), (&json!(status), &json!(0.395)), "{row}");
        // One pass shows no noise, but it does show how few cases there are to fix.
        let rows = project.run("check --json --repeats 1").exits(0).json();
        let row = rows.as_array().unwrap().iter().find(|row| row["check"] == "detectable gain").unwrap();
        assert_eq!(row["status"], status, "{row}");
    }
}
