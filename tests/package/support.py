"""A folder for each test, and a small problem: the prompt must hold the word "please"."""

import contextlib
import io
import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import metaharness

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ["METAHARNESS"]
SEED = {"prompt.txt": "Answer."}
WINNER = {"prompt.txt": "Answer, please."}


def is_polite(files, case):
    return "please" in files["prompt.txt"]


def add_please(files, failed):
    return WINNER


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("what the test waits for has not happened")
        time.sleep(0.02)


class Case(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.temp = self.folder / "tmp"
        self.temp.mkdir()
        (self.folder / "bin").mkdir()
        (self.folder / "bin/metaharness").symlink_to(BINARY)
        variables = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}", "TMPDIR": str(self.temp)}
        stack.enter_context(mock.patch.dict(os.environ, variables))
        stack.enter_context(mock.patch.object(tempfile, "tempdir", str(self.temp)))
        stack.callback(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.stderr = stack.enter_context(contextlib.redirect_stderr(io.StringIO()))

    def optimize(self, **changes):
        """One repeat of two cases, unless the test needs more. Each trial starts two processes."""
        arguments = {
            "seed": SEED,
            "evaluate": is_polite,
            "cases": ["a", "b"],
            "objective": "Be polite.",
            "propose": None if "backend" in changes else add_please,
            "run_name": "r",
            **changes,
        }
        arguments["config"] = {"repeats": 1, **changes.get("config", {})}
        return metaharness.optimize(**arguments)

    def trials(self, candidate, prefix=""):
        file = self.folder / f"runs/r/candidates/{candidate}/evaluation/{prefix}trials.jsonl"
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    def command(self, *arguments):
        return subprocess.check_output([BINARY, *arguments], text=True, stderr=subprocess.DEVNULL)

    def processes(self):
        """The command lines of the other processes that have this test's temp folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"TMPDIR={self.temp}\0".encode() in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_text())
        return found

    def projects(self):
        return list(self.temp.glob("metaharness-*/python"))
