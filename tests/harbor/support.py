"""A project that starts as the Harbor example, and a scripted model for it."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from closed_network import require_closed_network
from scripted import Server

BINARY = os.environ["METAHARNESS"]
# This network has no bridge for the containers.
OFFLINE = "services:\n  main:\n    network_mode: none\n"

AGENT = """
import asyncio, os, pathlib, time
from harbor.agents.base import BaseAgent

class Agent(BaseAgent):
    name = staticmethod(lambda: "mine")
    version = lambda self: "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
{body}
"""


def docker(*arguments):
    ran = subprocess.run(["docker", *arguments], capture_output=True, text=True, check=True)
    return ran.stdout.split()


def wait_until(happened):
    """The limit only turns a hang into a failure."""
    limit = time.monotonic() + 300
    while not happened():
        assert time.monotonic() < limit, "it never happened"
        time.sleep(0.2)


class HarborTest(unittest.TestCase):
    def setUp(self):
        require_closed_network("test-harbor.sh")
        engine = f"unix://{tempfile.gettempdir()}/podman-"
        if not os.environ.get("DOCKER_HOST", "").startswith(engine):
            raise RuntimeError(
                "these tests need an engine of their own: use scripts/test-harbor.sh"
            )
        self.out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.dir = self.out / "my project"
        self.dir.mkdir()
        self.run_binary("init", "--example", "harbor")
        self.server = Server()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)
        prices = {"input": 1000, "output": 0}
        self.configure(model={"base_url": self.server.url, "name": "m", "usd_per_million": prices})
        self.write("offline.yaml", OFFLINE)
        self.set_keys(compose=["quick-stop.yaml", "offline.yaml"])

    def write(self, path, text):
        (self.dir / path).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / path).write_text(text)

    def json(self, path):
        return json.loads((self.dir / path).read_text())

    def configure(self, **keys):
        self.write("metaharness.json", json.dumps(self.json("metaharness.json") | keys))

    def set_keys(self, **keys):
        self.write("tasks.json", json.dumps([self.json("tasks.json")[0] | keys]))

    def only_tasks(self, **instructions):
        """Replaces the example's tasks by ones that ask for the file `done`, and holds none out."""
        shutil.rmtree(self.dir / "tasks")
        for name, instruction in instructions.items():
            folder = f"tasks/{name}"
            self.write(f"{folder}/instruction.md", instruction)
            self.write(f"{folder}/task.toml", "")
            self.write(f"{folder}/environment/Dockerfile", "FROM debian:bookworm-slim\n")
            self.write(f"{folder}/solution/solve.sh", "#!/bin/sh\ntouch /done\n")
            test = "#!/bin/sh\ncat /done\necho $((1 - $?)) >/logs/verifier/reward.txt\n"
            self.write(f"{folder}/tests/test.sh", test)
        self.configure(split=None, repeats=1, default_budget=0, allowed_write_paths=[])
        self.set_keys(prove=False)

    def use_agent(self, *lines):
        self.write("baseline/mine.py", AGENT.format(body="\n".join(" " * 8 + it for it in lines)))
        self.set_keys(agent="mine:Agent")

    def start(self, *arguments):
        return subprocess.Popen(
            [BINARY, *arguments],
            cwd=self.dir,
            env=os.environ | {"OUT": str(self.out)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_binary(self, *arguments, status=0):
        with self.start(*arguments) as process:
            said = process.communicate()[0]
        self.assertEqual(process.returncode, status, said)
        return said

    def optimize(self, *arguments, status=0):
        return self.run_binary("optimize", "--run-name", "r", *arguments, status=status)

    def trials(self, candidate="c0000"):
        """The trials of the search, by case."""
        file = self.dir / f"runs/r/candidates/{candidate}/evaluation/trials.jsonl"
        return {trial["case"]: trial for trial in map(json.loads, file.read_text().splitlines())}

    def results(self, candidate="c0000"):
        return {case: (it["status"], it["score"]) for case, it in self.trials(candidate).items()}

    def artifact(self, trial, ending, candidate="c0000"):
        (name,) = (name for name in trial["artifacts"] if name.endswith(ending))
        return (self.dir / f"runs/r/candidates/{candidate}/evaluation" / name).read_text()

    def assert_nothing_left(self):
        self.assertEqual(docker("ps", "--all", "--quiet"), [])
        images = docker("images", "--format", "{{.Repository}}")
        self.assertEqual([image for image in images if "mh-" in image], [])
