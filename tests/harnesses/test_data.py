"""The tasks can be solved, and their decoys and hidden tests tell wrong answers apart."""

import importlib
import json

import pytest
from samples import PAGES, PROBLEMS, PROJECT

from common.python import run_pytest
from common.task import Task
from common.tools import Toolbox, text_of
from common.trace import Trace


def parse(case):
    return Task.parse(json.dumps(case["input"]).encode())


def test_there_are_sixteen_harnesses_and_ten_tasks_of_each_kind():
    names = [path.stem for path in (PROJECT / "baseline" / "harnesses").glob("[!_]*.py")]
    kinds = [importlib.import_module(f"harnesses.{name}").TASKS for name in names]
    both, html, code = ("html_extract", "code_gen"), ("html_extract",), ("code_gen",)
    assert [len(kinds), *map(kinds.count, (both, html, code))] == [16, 5, 7, 4]
    assert len(PAGES) >= 10 and len(PROBLEMS) >= 10


@pytest.mark.parametrize("case", PAGES, ids=lambda case: case["id"])
def test_each_field_is_on_the_page_beside_a_decoy(case):
    task = parse(case)
    tools = Toolbox(task, Trace(None))
    assert 3 <= len(task.fields) <= 5 and task.fields.keys() == case["expected"].keys()
    for name, value in case["expected"].items():
        assert [text_of(each) for each in tools.select(case["selectors"][name])] == [value]
        decoy = case["decoys"][name]
        assert decoy != value and decoy in " ".join(str(tools.page).split())


@pytest.mark.parametrize("case", PROBLEMS, ids=lambda case: case["id"])
def test_the_reference_solution_passes_and_the_stub_fails(case):
    task = parse(case)
    passed, output = run_pytest(task.output(case["solution"]), f"{task.tests}\n{case['expected']}")
    assert passed, output
    assert not run_pytest(task.prompt, case["expected"])[0]
    assert case["expected"].count("assert") > task.tests.count("assert")
