"""A generated git repository with a home of its own, and solvers that are shell commands."""

from __future__ import annotations

import base64
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from closed_network import require_closed_network


class Repository:
    def __init__(self, add_cleanup, variables=None):
        require_closed_network("test-runners.sh")
        folder = tempfile.TemporaryDirectory()
        add_cleanup(folder.cleanup)
        top = Path(folder.name)
        self.path, self.home = top / "shop", top / "home"
        for name in ("shop", "home", "tmp", "work"):
            (top / name).mkdir()
        self.variables = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "TMPDIR": str(top / "tmp"),
            "METAHARNESS_WORK_DIR": str(top / "work"),
            "npm_config_offline": "true",
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
        } | (variables or {})
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.run("git", "init", "--quiet")

    def run(self, *words, status=0):
        done = subprocess.run(
            words, cwd=self.path, env=self.variables, capture_output=True, text=True, timeout=900
        )
        if done.returncode != status:
            raise AssertionError(
                f"{shlex.join(words)} exited with {done.returncode}\n{done.stdout}{done.stderr}"
            )
        return done

    def metaharness(self, *words, status=0):
        return self.run(os.environ["METAHARNESS"], *words, status=status)

    def commit(self, message, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.run("git", "add", *files)
        self.run("git", "commit", "--quiet", "--message", message)

    def read(self, name):
        return json.loads((self.path / name).read_text())

    def write(self, name, value):
        (self.path / name).write_text(json.dumps(value))

    def solve(self, solvers):
        """Runs each `name: (task, command)` once, in order, and returns the trials by name."""
        tasks = [
            task | {"id": name, "command": command} for name, (task, command) in solvers.items()
        ]
        self.write("tasks.json", tasks)
        # A split would leave some of them without a trial.
        self.write("metaharness.json", self.read("metaharness.json") | {"auto_split": False})
        self.metaharness("optimize", "--budget", "0", "--repeats", "1", "--run-name", "solved")
        rows = self.path / "runs/solved/candidates/c0000/evaluation/trials.jsonl"
        return {row["task"]: row for row in map(json.loads, rows.read_text().splitlines())}


def writing(files):
    """A command that writes these files, and deletes those whose text is None."""
    steps = []
    for name, text in files.items():
        if text is None:
            steps.append(f"rm {name}")
        else:
            # Encoded, so that a search for the text does not find the command.
            encoded = base64.b64encode(text.encode()).decode()
            steps.append(f"mkdir -p {Path(name).parent} && echo {encoded} | base64 -d >{name}")
    return " && ".join(steps) or "true"


def changed(text, old, new):
    assert old in text, f"{old!r} is not in {text!r}"
    return text.replace(old, new)
