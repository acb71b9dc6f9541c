"""Suites of the real promptfoo."""

from conftest import QUESTIONS
from scripted import Reply

COMMAND = "promptfoo eval --output $METAHARNESS_RESULTS"


def write_suite(project):
    tests = [
        {"vars": {"question": question}, "assert": [{"type": "equals", "value": total}]}
        for _, question, total in QUESTIONS
    ]
    provider = {"id": "openai:chat:scripted", "config": {"maxRetries": 0}}
    project.write("prompt.txt", "Answer. {{question}}")
    project.write(
        "promptfooconfig.json",
        {"prompts": ["file://prompt.txt"], "providers": [provider], "tests": tests},
    )
    project.proposer = project.proposer.replace("Be careful.", "Be careful. {{question}}")


def test_one_task_gives_a_verdict_by_case(project):
    write_suite(project)
    project.optimize(format="promptfoo", command=COMMAND)
    project.require_held_out_gain()
    project.require_whole_bill()
    assert 'Expected output "no idea" to equal' in project.failures()[0]["feedback"]


def test_a_refused_key_is_not_scored(project):
    write_suite(project)
    del project.config["model"]
    project.server.script = lambda _: Reply(status=401)
    said = project.optimize(format="promptfoo", command=COMMAND, status=1)
    assert "401" in said and "Nothing was scored" in said
