"""Copies of the harnesses project, run by the real binary."""

import json
import os
import shutil
import subprocess

from samples import PROJECT

# Held out by default, so that the verdict does not ask the model everything again.
FREE_TASK = {"id": "free", "type": "command", "command": "true"}


def metaharness(folder, *arguments, **variables):
    return subprocess.run(
        [os.environ["METAHARNESS"], *arguments],
        cwd=folder,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=3600,
    )


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def dataset(kind, *cases):
    """The project's task of this kind, with only these cases."""
    tasks = json.loads((PROJECT / "tasks.json").read_bytes())
    return {**next(task for task in tasks if task["id"] == kind), "cases": list(cases)}


class Copy:
    def __init__(self, folder, **model):
        ignore = shutil.ignore_patterns("runs", ".venv", "__pycache__")
        self.folder = shutil.copytree(PROJECT, folder / "project", ignore=ignore)
        self.config = json.loads((PROJECT / "metaharness.json").read_bytes())
        self.config["model"].update(model)

    def write(self, name, value):
        (self.folder / name).write_text(json.dumps(value))

    def use(self, search, test=FREE_TASK):
        """Replaces the project's tasks and its split."""
        self.write("tasks.json", [search])
        self.write("test_tasks.json", [test])
        self.config["test_tasks_file"] = "test_tasks.json"
        self.config.pop("split", None)

    def optimize(self, name, *options, **variables):
        """Runs each case once, and returns the run's summary."""
        self.write("metaharness.json", self.config)
        options = ("--run-name", name, "--repeats", "1", "--json", *options)
        done = metaharness(self.folder, "optimize", *options, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def score(self, harness, api, *options, **variables):
        """The search trials of one harness."""
        name = f"{harness}-{api}"
        self.optimize(
            name, "--budget", "0", *options, HARNESS=harness, HARNESS_API=api, **variables
        )
        return read_lines(self.folder / "runs" / name / "candidates/c0000/evaluation/trials.jsonl")

    def trace(self, harness, api):
        """The lines of all traces that `score` left."""
        logs = self.folder / "runs" / f"{harness}-{api}" / "candidates/c0000/evaluation/logs"
        return [line for path in sorted(logs.rglob("*.trace.jsonl")) for line in read_lines(path)]
