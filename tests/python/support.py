"""A scratch copy of the router, driven through the same interfaces that metaharness uses."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "baselines/router"
PROPOSER = ROOT / "proposers/learn_words.py"


def tickets(name):
    with open(EXAMPLE / "data" / name, newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


class WorkspaceTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.workspace = Path(scratch.name) / "workspace"
        shutil.copytree(
            EXAMPLE / "baseline", self.workspace, ignore=shutil.ignore_patterns("__pycache__")
        )
        self.rules = self.workspace / "rules.json"

    def run_script(self, script, stdin="", **env):
        return subprocess.run(
            [sys.executable, str(script)],
            cwd=self.workspace,
            env={**os.environ, **env},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )

    def route(self, *texts):
        requests = [{"id": str(n), "input": text, "seed": 0} for n, text in enumerate(texts)]
        result = self.run_script("router.py", json_lines(requests))
        self.assertEqual(result.returncode, 0, result.stderr)
        answers = [json.loads(line) for line in result.stdout.splitlines()]
        self.assertEqual([a["id"] for a in answers], [r["id"] for r in requests])
        return [answer["output"] for answer in answers]
