"""The project under the real binary: harness, SDK, gateway, scripted server, grader."""

import json

import pytest
from projects import Copy, dataset
from samples import PAGES, PROBLEMS, fenced, select
from scripted import INPUT_TOKENS, OUTPUT_TOKENS, Reply, call

PAGE = PAGES[0]
SUBMIT = call("submit_answer", **PAGE["expected"])


@pytest.fixture
def project(server, tmp_path):
    prices = {"input": 2, "output": 10}
    copy = Copy(tmp_path, base_url=server.url, name="the-model", usd_per_million=prices, retries=0)
    copy.config["retry"] = {"initial_seconds": 0.01}
    return copy


def test_the_reference_answers_pass_every_task_of_the_project(project, server):
    answers = {case["input"]["html"]: json.dumps(case["expected"]) for case in PAGES}
    answers |= {case["input"]["prompt"].strip(): fenced(case["solution"]) for case in PROBLEMS}
    server.script = lambda seen: next(text for key, text in answers.items() if key in seen.text)
    searched = project.score("single_shot", "openai", "-j", "2")
    run = project.folder / "runs" / "single_shot-openai"
    verdict = json.loads((run / "indexes/leaderboard.json").read_text())["verdict"]
    assert [trial["status"] for trial in searched] == ["passed"] * (len(answers) // 2)
    assert (verdict["on"], verdict["baseline"]) == ("test", 1)
    assert len({seen.text for seen in server.seen}) == len(answers)
    assert not any("test_case_" in seen.text for seen in server.seen)


def test_a_tool_loop_is_frozen_metered_and_traced(project, server, api):
    project.use(dataset("html_extract", PAGE["id"]))
    project.config["model"]["api_key_env"] = "PROVIDER_KEY"
    server.script = [select("h1"), select("h1"), SUBMIT]
    [trial] = project.score("cached_react", api, PROVIDER_KEY="the-provider-key")
    metrics = trial["metrics"]
    assert (trial["status"], metrics["tool_calls"], metrics["cache_hits"]) == ("passed", 2, 1)
    usage = [metrics[name] for name in ("model_calls", "input_tokens", "output_tokens")]
    assert usage == [3, 3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS]
    assert metrics["cost_usd"] == pytest.approx(3 * (2 * INPUT_TOKENS + 10 * OUTPUT_TOKENS) / 1e6)
    for seen in server.seen:
        sent = [seen.body[key] for key in ("model", "max_tokens")]
        assert sent == ["the-model", 2048] and "the-provider-key" in str(seen.headers)
        assert "temperature" not in seen.body
    events = [line["event"] for line in project.trace("cached_react", api) if "event" in line]
    turns = ["model_call", "tool_call", "model_call", "cache_hit", "model_call", "tool_call"]
    assert events == [*turns, "stop"]


def test_samples_keep_their_temperature_and_a_decoy_fails(project, server, api):
    project.use(dataset("html_extract", PAGE["id"]))
    project.config["model"]["allow_temperature"] = True
    decoy = {**PAGE["expected"], "price": PAGE["decoys"]["price"]}
    server.script = [json.dumps(fields) for fields in [PAGE["expected"]] * 2 + [decoy] * 3]
    [trial] = project.score("self_consistency", api)
    assert [seen.body["temperature"] for seen in server.seen] == [0.7] * 5
    assert (trial["status"], trial["feedback"]) == ("failed", "wrong fields: price")


def test_a_stream_that_is_left_early_is_still_paid_for(project, server, api):
    project.use(dataset("html_extract", PAGE["id"]))
    server.script = [Reply(json.dumps(PAGE["expected"]) + " Let me explain." * 20)]
    [trial] = project.score("streaming_react", api)
    metrics = trial["metrics"]
    assert (trial["status"], metrics["early_stops"], metrics["model_calls"]) == ("passed", 1, 1)
    assert metrics["output_tokens"] >= OUTPUT_TOKENS


def test_an_outage_is_retried_and_hidden_tests_catch_what_visible_ones_miss(project, server):
    project.use(dataset("code_gen", "is-leap-year"))
    server.script = [Reply(status=503), fenced("def is_leap_year(year): return year % 4 == 0")]
    [trial] = project.score("retry_on_fail", "openai")
    assert (trial["status"], trial["metrics"]["model_calls"]) == ("failed", 1)
    assert "is_leap_year(1900)" in trial["feedback"]
    stops = [
        line["reason"] for line in project.trace("retry_on_fail", "openai") if "reason" in line
    ]
    assert stops == ["tests_passed"]
