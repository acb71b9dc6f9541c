"""What sets each harness apart. Every test runs through both SDKs."""

import json

from samples import FIELDS, PAGE, PROBLEM, RIGHT, SUBMIT, SUBMIT_DECOY, WRONG, fenced, select
from scripted import Reply, call


def test_single_shot_puts_everything_in_one_call(play):
    page = play("single_shot", PAGE, f"Sure {{}}:\n```json\n{json.dumps(FIELDS)}\n```")
    assert (page.fields, page.stop, page.metrics) == (FIELDS, "answered", {"tool_calls": 0})
    assert PAGE["html"] in page.seen[0].text
    assert page.seen[0].tools == []
    assert "temperature" not in page.seen[0].body

    code = play("single_shot", PROBLEM, fenced(RIGHT))
    assert code.output == f"{PROBLEM['prompt']}\n{RIGHT}"
    assert PROBLEM["tests"] in code.seen[0].text


def test_chain_of_thought_takes_the_code_after_the_reasoning(play):
    reasoning = f"{fenced(WRONG)}\nNo, that adds.\n{fenced(RIGHT)}\n{fenced('double(3)')}"
    played = play("chain_of_thought", PROBLEM, reasoning)
    assert "step by step" in played.seen[0].text
    assert played.output.endswith(RIGHT)


def test_react_feeds_tool_results_back_until_it_submits(play):
    both = Reply("Looking.", (("read_html", {}), ("extract_text", {})))
    played = play("react", PAGE, both, select("#item b"), SUBMIT)
    assert played.seen[0].tools == ["read_html", "css_select", "extract_text", "submit_answer"]
    assert "Café" not in played.seen[0].text
    assert played.seen[2].results == [PAGE["html"], "Mug $1 Café lamp $12 $9", "<b>$9</b>"]
    assert played.tools == ["read_html", "extract_text", "css_select", "submit_answer"]
    assert (played.fields, played.stop, played.metrics) == (FIELDS, "submitted", {"tool_calls": 4})


def test_react_has_the_code_tools_for_code(play):
    played = play(
        "react", PROBLEM, call("check_syntax", code="def ("), call("submit_answer", code=RIGHT)
    )
    assert played.seen[0].tools == ["check_syntax", "run_tests", "run_python", "submit_answer"]
    assert "SyntaxError" in played.seen[1].results[0]
    assert played.output.endswith(RIGHT)


def test_react_stops_at_the_turn_cap(play):
    played = play("react", PAGE, *[select("b")] * 3, HARNESS_MAX_TURNS="3")
    assert (played.output, played.stop, played.tools) == ("", "turn_cap", ["css_select"] * 3)


def test_multi_agent_keeps_three_histories_and_hands_off(play):
    played = play("multi_agent", PAGE, "PLAN-1", select("s"), SUBMIT_DECOY, "Old price.", SUBMIT)
    planner, executor, _, critic, revision = played.seen
    assert (planner.tools, critic.tools, len(critic.turns)) == ([], [], 1)
    assert "PLAN-1" in executor.text and "You are the planner" not in executor.text
    assert '"price": "$12"' in critic.text and "PLAN-1" not in critic.text
    assert revision.results[0] == "<s>$12</s>" and "Old price." in revision.turns[-1][1]
    hand_offs = [event["receiver"] for event in played.events("hand_off")]
    assert hand_offs == ["executor", "critic", "executor"]
    assert (played.fields, played.stop) == (FIELDS, "revised")


def test_multi_agent_ends_on_approval_and_keeps_a_draft_that_is_not_replaced(play):
    submit = call("submit_answer", code=RIGHT)
    assert play("multi_agent", PROBLEM, "Plan.", submit, "**Approved.**").stop == "approved"
    kept = play("multi_agent", PROBLEM, "Plan.", submit, "I do not APPROVE.", "I give up.")
    assert kept.stop == "draft_kept" and kept.output.endswith(RIGHT)


def test_self_consistency_votes_per_field(play, api):
    # No sample has both winners.
    samples = [("Café lamp", "$12"), ("CAFÉ  lamp", "$1"), ("Mug", "$9"), ("Jug", "$9")]
    replies = [json.dumps({"name": name, "price": price}) for name, price in samples]
    played = play("self_consistency", PAGE, "No idea.", *replies, METAHARNESS_SEED="40")
    assert (played.fields, played.stop) == (FIELDS, "voted")
    assert [(vote["votes"], vote["voters"]) for vote in played.events("vote")] == [(2, 4)] * 2
    assert [seen.body["temperature"] for seen in played.seen] == [0.7] * 5
    if api == "openai":
        assert [seen.body["seed"] for seen in played.seen] == [40, 41, 42, 43, 44]


def test_self_consistency_votes_on_the_syntax_tree(play):
    commented = "def double(n):\n    # twice\n    return (n*2)"
    documented = 'def double( n ):\n  """Doc."""\n  return n * 2'
    samples = [WRONG, WRONG, RIGHT, commented, documented]
    played = play("self_consistency", PROBLEM, *map(fenced, samples))
    assert played.output.endswith(RIGHT) and played.events("vote")[0]["votes"] == 3
    broken = play("self_consistency", PROBLEM, *map(fenced, ["def double(:"] * 4 + [RIGHT]))
    assert broken.output.endswith(RIGHT)


def test_tool_use_with_validation_feeds_errors_back(play):
    partial = call("submit_answer", name="Café lamp")
    played = play("tool_use_with_validation", PAGE, select(7), partial, SUBMIT)
    first, second = played.seen[2].results
    assert "strike 1 of 3" in first and "$.selector: 7 is not of type 'string'" in first
    assert "strike 2 of 3" in second and "'price' is a required property" in second
    assert (played.fields, played.metrics["schema_errors"]) == (FIELDS, 2)
    assert play("react", PAGE, partial).fields == {"name": "Café lamp"}


def test_tool_use_with_validation_ends_at_the_third_strike(play):
    replies = [call("browse"), select("b"), call("read_html", url="x"), call("css_select")]
    played = play("tool_use_with_validation", PAGE, *replies)
    assert (played.output, played.stop) == ("", "three_strikes")


def test_plan_execute_plans_blind_and_follows_the_list(play):
    played = play("plan_execute", PAGE, 'Try ["h1", ".cost", "b"]', json.dumps(FIELDS))
    planner, executor = played.seen
    assert "Café" not in planner.text
    assert [e["arguments"]["selector"] for e in played.events("tool_call")] == ["h1", ".cost", "b"]
    assert "<h1>Café lamp</h1>" in executor.text and ".cost:\nNo match." in executor.text
    assert "Mug" not in executor.text
    assert played.fields == FIELDS
    assert play("plan_execute", PAGE, "Show me the page.").stop == "no_plan"


def test_reflexion_reads_its_trace_and_retries_once(play):
    played = play("reflexion", PAGE, select("s"), SUBMIT_DECOY, "It was struck out.", SUBMIT)
    critique, retry = played.seen[2:]
    assert "css_select" in critique.text and "<s>$12</s>" in critique.text
    assert len(retry.turns) == 1 and "It was struck out." in retry.text
    assert (played.fields, played.metrics["retries"]) == (FIELDS, 1)


def test_reflexion_retries_unless_a_complete_answer_is_confirmed(play):
    assert play("reflexion", PAGE, SUBMIT, "CORRECT").fields == FIELDS
    partial = call("submit_answer", name="Mug")
    assert play("reflexion", PAGE, partial, "CORRECT", SUBMIT).fields == FIELDS


def test_minimal_has_one_tool_and_a_rolling_summary(play):
    misses = [select(f".miss{number}") for number in range(8)]
    played = play("minimal", PAGE, call("read_html"), select("h1"), *misses, select("b"), SUBMIT)
    assert played.seen[0].tools == ["css_select", "submit_answer"]
    assert "There is no tool read_html" in played.seen[1].results[0]
    assert all(len(seen.results) == 1 for seen in played.seen[1:])
    assert "<h1>Café lamp</h1>" in played.seen[10].turns[0][1]
    last = played.seen[11]
    assert "Café" not in last.text and last.text.count(".miss") == 8
    assert (last.results, played.fields) == (["<b>$9</b>"], FIELDS)


def test_tree_of_thoughts_sends_on_only_the_best_of_three(play):
    played = play("tree_of_thoughts", PAGE, '["body", "h1", "#item", "p"]', json.dumps(FIELDS))
    assert played.events("ranking")[0]["selectors"] == ["#item", "body", "h1"]
    assert "Café lamp $12 $9" in played.seen[1].text and "Mug" not in played.seen[1].text
    assert (played.fields, played.metrics) == (FIELDS, {"tool_calls": 3})
    assert play("tree_of_thoughts", PAGE, '[".none", "<<"]').stop == "no_match"


def test_react_with_replan_asks_after_the_same_miss_twice(play):
    selectors = [".cost", ".price", "b", "b", ".cost", "h1"]
    played = play("react_with_replan", PAGE, *map(select, selectors), SUBMIT)
    assert [seen.text.count("new plan") for seen in played.seen] == [0, 0, 0, 0, 0, 1, 1]
    assert played.events("replan")[0]["selector"] == ".cost"
    assert (played.fields, played.metrics["replans"]) == (FIELDS, 1)


def test_cached_react_runs_a_repeated_call_once_per_trial(play):
    for _ in range(2):
        played = play("cached_react", PAGE, select("b"), select("s"), select("b"), SUBMIT)
        assert played.seen[3].results == ["<b>$9</b>", "<s>$12</s>", "<b>$9</b>"]
        assert played.metrics == {"tool_calls": 3, "cache_hits": 1}


def test_streaming_react_hangs_up_once_the_answer_is_complete(play, server):
    answer = Reply(calls=SUBMIT.calls + select("s").calls, ending="hang-up")
    played = play("streaming_react", PAGE, select("b"), answer)
    assert server.hung_up.wait(20)
    assert all(seen.body["stream"] for seen in played.seen)
    assert played.seen[1].results == ["<b>$9</b>"]
    assert (played.fields, played.metrics) == (FIELDS, {"tool_calls": 2, "early_stops": 1})


def test_streaming_react_reads_past_a_partial_answer_but_not_a_whole_one(play):
    decoy = json.dumps({"name": "Mug", "price": "$1"})
    text = f'So far {{"name": "Café"}}. Now {json.dumps(FIELDS)}, or perhaps {decoy}'
    assert play("streaming_react", PAGE, Reply(text, ending="hang-up")).fields == FIELDS


def test_test_driven_sends_back_code_until_it_parses_and_passes(play):
    submissions = [call("submit_answer", code=code) for code in ("def double(:", WRONG, RIGHT)]
    played = play("test_driven", PROBLEM, *submissions)
    syntax, failure = played.seen[2].results
    assert "SyntaxError" in syntax and "assert 5 == 6" in failure
    round_ = ["check_syntax", "run_tests", "submit_answer"]
    assert played.tools == ["check_syntax", "submit_answer", *round_, *round_]
    assert played.output.endswith(RIGHT) and played.stop == "submitted"


def test_test_driven_keeps_the_code_that_passed_at_the_turn_cap(play):
    replies = [call("run_tests", code=RIGHT), call("check_syntax", code=WRONG)]
    played = play("test_driven", PROBLEM, *replies, HARNESS_MAX_TURNS="2")
    assert played.output.endswith(RIGHT) and played.stop == "turn_cap"


def test_retry_on_fail_shows_only_the_last_test_output(play):
    played = play("retry_on_fail", PROBLEM, *map(fenced, [WRONG, "def double(n): return 0", WRONG]))
    assert "assert 5 == 6" in played.seen[1].text
    assert "assert 0 == 6" in played.seen[2].text and "5 == 6" not in played.seen[2].text
    assert (played.stop, played.metrics) == ("attempt_cap", {"tool_calls": 3, "retries": 2})


def test_retry_on_fail_stops_at_the_first_pass(play):
    played = play("retry_on_fail", PROBLEM, "What?", fenced(RIGHT))
    assert played.output.endswith(RIGHT) and played.stop == "tests_passed"


def test_program_aided_runs_scratch_python(play):
    scratch = call("run_python", code="print(21 * 2)")
    played = play("program_aided", PROBLEM, scratch, call("submit_answer", code=RIGHT))
    assert played.seen[0].tools == ["run_python", "submit_answer"]
    assert played.seen[1].results == ["42"] and played.output.endswith(RIGHT)
