"""The folders in which the docs' blocks run. `test: in a-b` names the function `a_b` here.

Each function fills an empty folder with what the page takes its reader to have. The real Claude
Code and Codex are on the path, with a scripted model, unless it calls `use_stand_in_agents`.
"""

import json
import shutil
import subprocess

from models import RULE
from place import ROOT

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
