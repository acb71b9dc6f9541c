"""Suites of the real Inspect."""

import pytest
from conftest import QUESTIONS

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template

@task
def sums():
    solver = [prompt_template(open("prompt.txt").read() + " {prompt}"), generate()]
    return Task(dataset=json_dataset("sums.json"), solver=solver, scorer=match())
"""
COMMAND = "inspect eval task.py --model openai/scripted --log-dir $METAHARNESS_RESULTS"


def write_suite(project):
    project.write("task.py", TASK)
    project.write("sums.json", [dict(zip(("id", "input", "target"), row)) for row in QUESTIONS])


def test_one_task_gives_a_verdict_by_case(project):
    write_suite(project)
    project.optimize(format="inspect", command=COMMAND)
    project.require_held_out_gain()
    # Inspect makes one call of its own when it starts, which eight cases share.
    project.require_whole_bill(calls_per_case=9 / 8)
    trial = project.failures()[0]
    assert (trial["output"], trial["feedback"]) == ("no idea", "no idea")
    assert trial["reading"]["suite"]["cases"] == len(QUESTIONS) // 2


def test_json_logs_with_epochs_are_averaged(project):
    write_suite(project)
    project.server.script = ["1080", "wrong"] * 8
    command = f"{COMMAND} --log-format json --epochs 2 --limit 1 -M responses_api=false"
    project.optimize("--budget", "0", format="inspect", command=command)
    assert [(trial["case"], trial["score"]) for trial in project.trials()] == [("sum-10", 0.5)]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("; truncate -s -30 $METAHARNESS_RESULTS/*.eval", "cut off"),
        (" --no-log-samples", "no samples"),
    ],
)
def test_a_log_that_is_not_whole_gives_no_score(project, damage, problem):
    write_suite(project)
    command = f"{COMMAND} --limit 1{damage}"
    assert problem in project.optimize(format="inspect", command=command, status=1)
