"""The folders in which the docs' blocks run. `test: in a-b` names the function `a_b` here.

Each function fills an empty folder with what the page takes its reader to have. The real Claude
Code and Codex are on the path, with a scripted model, unless it calls `use_stand_in_agents`.
"""

import csv
import itertools
import json
import re
import shutil
import subprocess
import textwrap

from models import RULE
from place import ROOT
from scripted import Server

SCENES = {}


def scene(function):
    SCENES[function.__name__.replace("_", "-")] = function
    return function


@scene
def checkout(place):
    """A fresh clone, with the changes that are not committed yet."""
    listing = ["git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, text=True).split("\0"):
        if (ROOT / name).is_file():
            (place.dir / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, place.dir / name, follow_symlinks=False)
    place.shell("git init -q")


@scene
def empty(place):
    """Nothing at all."""


@scene
def number(place):
    """A project whose score is the number in a file."""
    place.write("baseline/n", "10\n")
    place.write("metaharness.json", {"objective": "Raise n."})
    place.write("tasks.json", [{"id": "n", "type": "metric", "command": "cat n"}])


@scene
def training(place):
    """A script that prints a loss, and no config."""
    place.write("train.py", "print('val_loss:', 0.9)\n")


@scene
def noisy_training(place):
    """A fit of a line whose learning rate is too high, and a scorer in a file of its own."""
    train = """\
        LEARNING_RATE = 0.9


        def fit(points):
            slope = 0.0
            for x, y in points:
                slope -= LEARNING_RATE * 2 * x * (slope * x - y)
            return slope
        """
    evaluate = """\
        import os
        import random

        from train import fit

        random.seed(os.environ.get("METAHARNESS_SEED"))
        points = [(x, 3 * x + random.gauss(0, 0.5)) for x in [1.0, -1.0] * 500]
        slopes = [fit(points[start : start + 25]) for start in range(0, 500, 25)]
        errors = [(slope * x - y) ** 2 for slope in slopes for x, y in points[500:]]
        print(f"val_loss: {sum(errors) / len(errors):.4f}")
        """
    place.write("train.py", textwrap.dedent(train))
    place.write("evaluate.py", textwrap.dedent(evaluate))


def serve_model(place, script):
    """Gives the reader a provider of their own, in the variables that OpenAI's SDK reads."""
    server = Server()
    server.script = script
    place.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "not-a-real-key"}
    place.notes.add("a scripted model")


@scene
def ticket_model(place):
    """An empty folder, and a model that sorts most tickets once its prompt names the categories."""
    categories = {}
    for file in (ROOT / "baselines/prompt/data").glob("*.csv"):
        rows = csv.DictReader(file.read_text().splitlines())
        categories |= {row["text"]: row["category"] for row in rows}
    names = ", ".join(sorted(set(categories.values())))
    proposals = itertools.count(1)

    def reply(seen):
        if category := categories.get(seen.text.strip()):
            is_named = category in seen.body["messages"][0]["content"]
            return category if is_named and len(seen.text) % 7 else "Other"
        prompt = f"Reply with the ticket's category: {names}."
        if prompt in seen.text:
            # A reply that changes nothing would be a crash.
            prompt += " Be brief." * next(proposals)
        return f"Hypothesis: The prompt should name the categories.\n\n```\n{prompt}\n```"

    serve_model(place, reply)


@scene
def benchmark(place):
    """Sums in GSM8K's format, and a model that does better when it is told to work in steps."""
    rows = [
        {"question": f"What is {n} + 17?", "answer": f"Add them.\n#### {n + 17}"} for n in range(40)
    ]
    place.write("test.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def reply(seen):
        found = re.search(r"What is (\d+)", seen.text)
        n = int(found[1]) if found else 0
        is_right = n % 8 != 1 if "step by step" in seen.text else n % 2
        return f"Answer: {n + 17 if is_right else 0}"

    serve_model(place, reply)


@scene
def document(place):
    place.write("guide.md", "## Cache\n\nKeep the compiler's output.\n")
    place.notes.add("a scripted model")


@scene
def repository(place, commits=12):
    """Each commit adds a function and its test, which also wants the function registered."""
    place.use_stand_in_agents()
    place.write("AGENTS.md", "Be brief.\n")
    place.write("pytest.ini", "[pytest]\npythonpath = .\n")
    place.write(".claude/skills/style/SKILL.md", "Use short names.\n")
    place.write("calc/registry.py", "NAMES = []\n")
    place.write("calc/__init__.py", "")
    place.shell(f"""
        git init -q -b main; git add .; git commit -qm Start; mkdir tests
        for n in $(seq {commits}); do
          printf 'def times_%s(x):\\n    return x * %s\\n' $n $n >> calc/__init__.py
          echo "NAMES.append('times_$n')" >> calc/registry.py
          printf '%s\\n' 'import calc.registry' 'def test_it():' \\
            "    assert calc.times_$n(2) == 2 * $n and 'times_$n' in calc.registry.NAMES" \\
            > tests/test_times_$n.py
          git add .; git commit -qm "Add times_$n, which multiplies by $n"
        done""")


@scene
def pull_request(place):
    """The branch `new-rule` adds the rule that the agent needs. `main` is checked out."""
    repository(place)
    place.shell(f"""
        git switch -qc new-rule; echo '{RULE}' >> AGENTS.md
        git commit -qam 'Tell the agent to register functions'; git switch -q main""")


@scene
def small_repository(place):
    repository(place, commits=2)


@scene
def small_repository_with_config(place):
    small_repository(place)
    place.shell("metaharness init")


@scene
def small_repository_with_tasks(place):
    small_repository_with_config(place)
    place.shell("metaharness tasks from-git")


@scene
def study(place):
    """A project with held-out tasks, and a folder to lay over its baseline."""
    place.use_stand_in_agents()
    place.write("baseline/AGENTS.md", "Be kind.\n")
    place.write("variants/skill/SKILL.md", RULE)
    split = {"search": 0.5, "test": 0.5}
    place.write("metaharness.json", {"objective": "Add the rule.", "split": split})
    task = {"type": "command", "command": f"grep -rqF '{RULE}' ."}
    place.write("tasks.json", [{"id": f"t{n}", **task} for n in range(2)])


@scene
def edited_instructions(place):
    """Instructions with an uncommitted edit that every case needs, at a token for each line."""
    place.use_stand_in_agents()
    sections = "## Tone\n\nBe kind.\n\n## Safety\n\nNever push.\n"
    place.write("baseline/AGENTS.md", sections)
    place.write("metaharness.json", {"objective": "Pass.", "allowed_write_paths": ["AGENTS.md"]})
    place.write("cases.csv", "input,expected\n" + "".join(f"{n},1\n" for n in range(8)))
    command = """printf '{"metrics": {"tokens": %s}}' $(wc -l <AGENTS.md) >"$METAHARNESS_TRACE_FILE"
        grep -c 'Run the tests' AGENTS.md || true"""
    place.write(
        "tasks.json", [{"id": "d", "type": "dataset", "path": "cases.csv", "command": command}]
    )
    place.shell("git init -q -b main; git add .; git commit -qm Start")
    place.write("baseline/AGENTS.md", "## Tests\n\nRun the tests.\n\n" + sections)


@scene
def results(place):
    """A finished run called `overnight`, and tables of trials."""
    number(place)
    place.shell("metaharness optimize --run-name overnight --proposer-command 'echo 11 > n'")
    rows = [
        {"config": config, "task": task, "passed": task < passes, "seconds": passes}
        for config, passes in (("solo", 3), ("team", 9))
        for task in range(10)
    ]
    place.write("results.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    place.write("results.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))


@scene
def python_project(place):
    """A project in the Python tool's layout. scripts/test-python-tool.sh uses that tool's own."""
    place.shell("metaharness scaffold coding-tool my-project")


def example(place, name):
    """The example or scaffold that a README is unpacked with. The two studies are cut down."""
    if name in ("skills", "smoke"):
        profile = {"smoke": "local-oss-smoke"}.get(name, name)
        place.shell(f"metaharness scaffold coding-tool . --profile {profile}")
        return
    place.shell(f"metaharness init --example {name} .")
    if name == "harnesses":
        place.write("tasks.json", [task | {"sample": 2} for task in place.json("tasks.json")])
        place.notes.add("a scripted model, 4 of the cases")
    elif name == "coordination":
        place.use_stand_in_agents()
        place.write("pairs.json", place.json("pairs.json")[:1])
        place.write("matrix.json", place.json("matrix.json") | {"trial_count": 1})
        place.notes.add("1 task, 1 trial")
