"""Outages, bad settings, bad tasks and a model's mistakes."""

import json
import shutil
import subprocess
import sys

import pytest
from samples import FIELDS, PAGE, PROBLEM, PROJECT, RIGHT, SUBMIT, WRONG, fenced, select
from scripted import Reply, call

from common import python
from common.replies import code_in
from common.task import Task


@pytest.mark.parametrize("harness", ["single_shot", "streaming_react"])
@pytest.mark.parametrize(("http", "status"), [(429, 75), (503, 75), (401, 75), (400, 1), (403, 1)])
def test_only_a_refused_request_counts_against_the_harness(play, harness, http, status):
    played = play(harness, PAGE, Reply(status=http), status=status)
    assert "scripted error" in played.errors and played.output == ""
    assert played.stop == ("outage" if status == 75 else "request_refused")


@pytest.mark.parametrize("harness", ["react", "streaming_react"])
def test_signed_reasoning_goes_back_with_its_tool_call(play, api, harness):
    signed = Reply(calls=select("h1").calls, signature="c2ln")
    messages = play(harness, PAGE, signed, SUBMIT).seen[1].body["messages"]
    said = next(message for message in messages if message["role"] == "assistant")
    if api == "openai":
        assert said["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "c2ln"}}
    else:
        thinking = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
        assert said["content"][0] == thinking


@pytest.mark.parametrize("api", ["openai"])
@pytest.mark.parametrize("harness", ["react", "streaming_react"])
def test_reasoning_is_off_unless_the_model_or_the_user_wants_it(play, harness):
    def efforts(*replies, **more):
        played = play(harness, PAGE, *replies, **more)
        return [seen.body.get("reasoning_effort") for seen in played.seen]

    refusal = Reply(status=400, error="Thinking cannot be turned off for this model.")
    assert efforts(select("h1"), SUBMIT) == ["none", "none"]
    assert efforts(refusal, select("h1"), SUBMIT) == ["none", None, None]
    assert efforts(SUBMIT, HARNESS_REASONING_EFFORT="default") == [None]
    assert efforts(refusal, status=1, HARNESS_REASONING_EFFORT="high") == ["high"]


def test_a_stream_that_breaks_off_is_an_outage(play):
    played = play("streaming_react", PAGE, Reply("The pri", ending="cut"), status=75)
    assert played.errors == "run.py: the model's stream broke off\n"


def test_a_reply_cut_by_the_token_limit_is_counted_and_still_read(play):
    played = play("single_shot", PROBLEM, Reply(f"```python\n{RIGHT}", truncated=True))
    assert played.output.endswith(RIGHT) and played.metrics["truncated_replies"] == 1


def test_an_empty_reply_is_no_answer(play):
    played = play("react", PAGE, "")
    assert (played.output, played.stop) == ("", "no_answer")


def test_bad_tool_calls_are_explained_to_the_model(play):
    torn = Reply(calls=(("css_select", '{"selector": "b'),))
    replies = [torn, select("b["), select("b::after"), call("submit_answer", x="1"), SUBMIT]
    played = play("streaming_react", PAGE, *replies)
    invalid = "Not a valid CSS selector."
    explained = ["Give `selector` as text.", invalid, invalid, "The arguments hold no answer."]
    assert (played.seen[-1].results, played.fields) == (explained, FIELDS)


def test_scratch_code_is_bounded_and_has_no_token(play):
    scripts = ["import os; print(list(os.environ.values()))", "print('x' * 10**6)"]
    replies = [call("run_python", code=script) for script in scripts]
    environment, flood = play("program_aided", PROBLEM, *replies, "Done.").seen[-1].results
    assert "/bin" in environment and "trial-token" not in environment
    assert set(flood) == {"x"} and len(flood) <= python.MOST_OUTPUT


def test_scratch_code_that_hangs_is_stopped(play, monkeypatch):
    monkeypatch.setattr(python, "SCRIPT_SECONDS", 2)
    hang = call("run_python", code="import time; time.sleep(600)")
    played = play("program_aided", PROBLEM, hang, "Done.")
    assert played.seen[-1].results == ["Stopped after 2 seconds."]


@pytest.mark.parametrize(
    ("harness", "task", "variables", "message"),
    [
        ("raect", PAGE, {}, "HARNESS is `raect`; make it one of cached_react, "),
        ("react", PAGE, {"HARNESS_API": "gemini"}, "one of openai, anthropic"),
        ("react", PAGE, {"HARNESS_MAX_TURNS": "0"}, "a whole number above 0"),
        ("react", PAGE, {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}, "add a `model` block"),
        ("minimal", PROBLEM, {}, "minimal does not take code_gen tasks"),
        ("react", '{"type": ', {}, "not valid UTF-8 JSON"),
        ("react", "", {}, "it defines no function"),
        ("react", {**PAGE, "fields": []}, {}, "needs `fields`"),
        ("react", {**PAGE, "html": None}, {}, "needs text under `html`"),
        ("react", {**PAGE, "type": "html"}, {}, "make it html_extract or code_gen"),
    ],
)
def test_bad_usage_is_refused_before_any_call(play, harness, task, variables, message):
    assert message in play(harness, task, status=2, **variables).errors


def test_the_check_finds_a_broken_edit(tmp_path):
    workspace = shutil.copytree(PROJECT / "baseline", tmp_path / "workspace")

    def check(*options):
        command = [sys.executable, *options, "run.py", "--check"]
        done = subprocess.run(command, cwd=workspace, capture_output=True, text=True)
        return done.returncode, done.stderr

    assert check() == (0, "")
    assert "pip install -r requirements.txt" in check("-S")[1]
    (workspace / "harnesses" / "react.py").write_text("def run(:")
    assert check()[0] == 1
    (workspace / "harness.json").write_text('{"harnes": "react"}')
    status, errors = check()
    assert status == 2 and "with the keys harness, api, max_turns" in errors


def test_a_bare_stub_keeps_its_imports_and_gets_tests_from_its_examples(play):
    stub = (
        'from typing import List\n\ndef double(n: List[int]):\n    """Twice n.\n'
        '    >>> double(3)\n    6\n    >>> double(4) is even\n    """\n'
    )
    right = "def double(n: List[int]):\n    return 2 * n"
    played = play("retry_on_fail", stub, fenced(WRONG), fenced(right))
    assert "assert 5 == 6" in played.seen[1].text and played.stop == "tests_passed"


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f"```\n{RIGHT}```",
        f"```py\n{RIGHT}\n```".replace("\n", "\r\n"),
        f"```sh\npip install x\n```\n{fenced(RIGHT)}",
        "1. Write:\n   ```python\n   def double(n):\n       return n * 2\n   ```",
    ],
)
def test_code_is_found_however_it_is_fenced(reply):
    assert code_in(reply, "double") == RIGHT


def test_fields_are_found_among_other_braces():
    task = Task.parse(json.dumps(PAGE).encode())
    reply = 'In h1 {color: red} [1]: {"name": "A}", "price": 9, "note": 0} {"other": 1}'
    assert json.loads(task.answer_in(reply)) == {"name": "A}", "price": "9"}
