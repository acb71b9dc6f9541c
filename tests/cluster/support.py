"""The one cluster that all tests share, and projects to run on it."""

import atexit
import functools
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from ray_cluster import ADDRESS, Cluster, processes, wait_for

WORKERS = {2: ("--num-cpus", "2"), 3: ("--num-cpus", "2", "--num-gpus", "2")}
RAY = ("--ray-address", ADDRESS)


@functools.cache
def cluster():
    started = Cluster()
    atexit.register(started.stop)
    shutil.copy(os.environ["METAHARNESS"], started.root / "metaharness")
    started.start_head()
    return started


def without_time(verdict):
    """A verdict without the wall time, which differs from run to run."""
    metrics = {name: claim for name, claim in verdict["metrics"].items() if name != "seconds"}
    return verdict | {"metrics": metrics}


class OnCluster(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.cluster = cluster()
        self.start_workers()
        self.project = Path(tempfile.mkdtemp(prefix="my project ", dir=self.cluster.driver))
        # The only folder through which a test sees what trials do.
        self.signals = Path(tempfile.mkdtemp(prefix="signals", dir=self.cluster.root))
        self.env = dict(self.cluster.env)

    def start_workers(self):
        for number, options in WORKERS.items():
            if number not in self.cluster.nodes:
                self.cluster.start_worker(number, *options)
        self.cluster.wait_for_nodes()

    def write(self, files):
        for name, content in files.items():
            file = self.project / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content if isinstance(content, str) else json.dumps(content))

    def make(self, tasks, files=None, **config):
        """A project whose proposer adds one to the number in `level`."""
        proposer = {"command": {"command": "echo $(( $(cat level) + 1 )) > level"}}
        config = {
            "objective": "Pass.",
            "default_backend": "command",
            "backends": proposer,
            "sandbox": "require",
            # Sending the binary is slow. Tests with a `ray` or a config of their own still send it.
            "ray": {"binary": str(self.cluster.root / "metaharness")},
            **config,
        }
        own = {"metaharness.json": config, "tasks.json": tasks, "baseline/level": "0\n"}
        self.write(own | (files or {}))

    def make_cases(self, count, script, protocol="stdin", **config):
        """Cases 0, 1, …, each of which expects `yes` from the shell script."""
        rows = "input,expected\n" + "".join(f"{n},yes\n" for n in range(count))
        task = {"id": "cases", "type": "dataset", "path": "cases.csv", "command": "sh harness.sh"}
        files = {"cases.csv": rows, "baseline/harness.sh": script}
        self.make([task | {"protocol": protocol}], files, **config)

    def start(self, *arguments):
        child = subprocess.Popen(
            [os.environ["METAHARNESS"], *map(str, arguments)],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.addCleanup(lambda: child.poll() is None and (child.kill(), child.communicate()))
        return child

    def finish(self, child, status=0):
        out, errors = child.communicate(timeout=300)
        self.assertEqual(child.returncode, status, out + errors)
        return subprocess.CompletedProcess(child.args, status, out, errors)

    def call(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def optimize(self, name, *arguments, status=0):
        return self.call("optimize", "--run-name", name, *arguments, status=status)

    def read(self, run, name):
        return json.loads((self.project / "runs" / run / name).read_text())

    def board(self, run):
        return self.read(run, "indexes/leaderboard.json")

    def trials(self, run):
        """Every stored trial, with the name of its file."""
        folder = self.project / "runs" / run / "candidates"
        return [
            json.loads(line) | {"file": str(file.relative_to(folder))}
            for file in sorted(folder.glob("*/evaluation/*trials.jsonl"))
            for line in file.read_text().splitlines()
        ]

    def results(self, run):
        """All of a run that does not depend on the clock or the machine."""
        ledger = json.loads(self.call("ledger", run, "--json").stdout)
        timed = ("seconds", "_at", "run_id", "_dir", "worker")
        steady = lambda row: {k: v for k, v in row.items() if not any(t in k for t in timed)}  # noqa: E731
        trials = sorted(json.dumps(steady(trial), sort_keys=True) for trial in self.trials(run))
        board = self.board(run)
        return [steady(row) for row in ledger], trials, without_time(board["verdict"])

    def assert_same(self, run, other):
        for ours, theirs in zip(self.results(run), self.results(other)):
            self.assertTrue(ours)
            self.assertEqual(ours, theirs)

    def noted(self, name):
        file = self.signals / name
        return file.read_text().splitlines() if file.exists() else []

    def assert_nothing_is_left(self):
        ours = ("cluster-worker", "mh-supervisor", "harness.sh", "sleep 600", "sys.stdin.buffer")
        left = lambda: [line for *_, line in processes() if any(word in line for word in ours)]  # noqa: E731
        wait_for("our processes to end", lambda: not left())
        checkouts = [list(self.cluster.work_dir(number).glob("*/*")) for number in WORKERS]
        self.assertEqual(checkouts, [[], []])
