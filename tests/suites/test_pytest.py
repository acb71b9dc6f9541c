"""Suites of the real pytest."""

from conftest import QUESTIONS, answer
from scripted import Reply

AGENT = """
import openai

def ask(question):
    client = openai.OpenAI(max_retries=0)
    messages = [{"role": "user", "content": open("prompt.txt").read() + question}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
"""
TESTS = f"""
import pytest
from agent import ask

class TestSums:
    @pytest.mark.parametrize("question, total", {[row[1:] for row in QUESTIONS]})
    def test_sum(self, question, total):
        print("asking", question)
        assert ask(question) == total

@pytest.mark.skip
def test_later():
    pass
"""
JUNIT = "pytest --junitxml=$METAHARNESS_RESULTS"


def write_suite(project):
    project.write("agent.py", AGENT)
    project.write("conftest.py", "")
    project.write("tests/test_sums.py", TESTS)


def test_one_task_gives_a_verdict_by_case(project):
    write_suite(project)
    project.optimize(format="junit", command=JUNIT)
    project.require_held_out_gain()
    project.require_whole_bill()
    assert "assert 'no idea' == '1" in project.failures()[0]["feedback"]
    assert (project.seen / "agent.py").exists()


def test_flags_alone_do_the_same(project):
    write_suite(project)
    project.optimize("--edit", "prompt.txt", "--eval", JUNIT, "--results", "junit", "--budget", "1")
    project.require_held_out_gain()


def test_with_its_own_ids_pytest_runs_only_the_wanted_cases(project):
    write_suite(project)
    listing = "pytest --collect-only -q tests/test_sums.py::TestSums"
    command = f"{JUNIT} @$METAHARNESS_CASES"
    project.optimize("--budget", "0", format="junit", list_command=listing, command=command)
    assert project.trials()[0]["case"].startswith("tests/test_sums.py::TestSums::test_sum[What is")
    assert project.trials()[0]["reading"]["suite"]["cases"] == len(QUESTIONS) // 2
    assert project.failures()
    assert all("no idea" in trial["feedback"] for trial in project.failures())


def test_a_candidate_that_breaks_an_import_fails_every_case_and_is_told_why(project):
    write_suite(project)
    project.config["allowed_write_paths"] = ["agent.py"]
    project.proposer = "echo 'def (' >> agent.py"
    project.optimize(format="junit", command=JUNIT)
    trials = project.trials(candidate=1)
    assert {trial["score"] for trial in trials} == {0}
    assert "SyntaxError" in trials[0]["feedback"]


def test_a_rate_limit_is_not_scored(project):
    write_suite(project)
    del project.config["model"]
    project.server.script = lambda seen: (
        Reply(status=429) if len(project.server.seen) > 16 else answer(seen)
    )
    said = project.optimize(format="junit", command=JUNIT, status=1)
    assert "RateLimitError" in said and "Nothing was scored" in said
    assert not project.trials()
