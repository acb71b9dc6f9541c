"""A scripted model, and a project whose prompt decides how many questions that model gets right."""

import json
import os
import re
import subprocess

import pytest
from closed_network import require_closed_network
from scripted import INPUT_TOKENS, OUTPUT_TOKENS, Server

QUESTIONS = [
    (f"sum-{n}", f"What is {n} plus {1000 + 7 * n}?", str(1000 + 8 * n)) for n in range(10, 26)
]
PRICES = {"input": 1000, "output": 2000}
USD_PER_CALL = (INPUT_TOKENS * PRICES["input"] + OUTPUT_TOKENS * PRICES["output"]) / 1e6


def answer(seen):
    """Is right only about the first two questions, unless it is told to be careful."""
    asked = re.search(r"(\d+) plus (\d+)", seen.text)
    if not asked:
        return "hello, world"
    first, second = map(int, asked.groups())
    return str(first + second) if "careful" in seen.text or first < 12 else "no idea"


class Project:
    def __init__(self, folder, server):
        self.dir, self.seen, self.server = folder / "project", folder / "seen", server
        self.write("prompt.txt", "Answer.")
        self.proposer = f"cp -r . {self.seen}; echo 'Be careful.' > prompt.txt"
        self.config = {
            "objective": "Get the sums right.",
            "baseline_dir": ".",
            "allowed_write_paths": ["prompt.txt"],
            "auto_split": True,
            "default_budget": 1,
            "repeats": 1,
            "retry": {"attempts": 2, "initial_seconds": 0.01},
            "model": {
                "base_url": f"{server.url}/v1",
                "name": "scripted",
                "usd_per_million": PRICES,
            },
        }
        self.env = {
            **os.environ,
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "OPENAI_API_KEY": "no-real-key",
        }

    def write(self, name, text):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_text(text if isinstance(text, str) else json.dumps(text, indent=1))

    def run(self, *arguments, status=0):
        command = [os.environ["METAHARNESS"], *arguments]
        done = subprocess.run(command, cwd=self.dir, env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def optimize(self, *flags, status=0, **task):
        if task:
            self.write("metaharness.json", self.config)
            self.write("tasks.json", [{"id": "evals", "type": "suite", **task}])
        flags = ("--run-name", "r", "--proposer-command", self.proposer, *flags)
        return self.run("optimize", *flags, status=status)

    def lines(self, name):
        return [json.loads(line) for line in (self.dir / "runs/r" / name).read_text().splitlines()]

    def trials(self, prefix="", candidate=0):
        return self.lines(f"candidates/c{candidate:04}/evaluation/{prefix}trials.jsonl")

    def failures(self):
        return [trial for trial in self.trials() if trial["status"] == "failed"]

    def require_held_out_gain(self):
        """The verdict is on half of the cases, and the proposer has seen only the other half."""
        board = json.loads((self.dir / "runs/r/indexes/leaderboard.json").read_text())
        verdict = board["verdict"]
        assert (verdict["status"], verdict["on"]) == ("improved", "test"), verdict
        assert (verdict["cases"], verdict["best"]) == (len(QUESTIONS) // 2, 1)
        files = [file for file in self.seen.rglob("*") if file.is_file()]
        shown = "".join(file.read_text(errors="replace") for file in files)
        held_out = json.dumps([[trial["case"], trial["input"]] for trial in self.trials("test_")])
        hidden = [row for row in QUESTIONS if row[0] in held_out or row[1] in held_out]
        assert len(hidden) == verdict["cases"]
        for name, question, _ in hidden:
            assert name not in shown and question not in shown
        assert any(question in shown for _, question, _ in QUESTIONS)

    def require_whole_bill(self, calls_per_case=1):
        spent = sum(entry.get("usd", 0) for entry in self.lines("spend.jsonl"))
        assert spent == pytest.approx(len(self.server.seen) * USD_PER_CALL)
        cost = self.trials()[0]["metrics"]["cost_usd"]
        assert cost == pytest.approx(calls_per_case * USD_PER_CALL)


@pytest.fixture
def project(tmp_path):
    require_closed_network("test-suites.sh")
    with Server() as server:
        server.script = answer
        yield Project(tmp_path, server)
        server.shutdown()
    assert not server.faults
