"""Measures the optimizer's own cost, beside the Python tool and the floor, in one run.

Usage: python3 benches/overhead.py [--only NAME,...] [BINARY]. The proposer edits one line, the task
is trivial, and the sandbox is required. Each time is that of a whole command, clean-up included.
It needs about 10 GB in the temp folder, and exits with 1 if a required figure is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

PYTHON_TOOL = "0.2.2"
STAND_IN = '#!/bin/sh\ncat > /dev/null\necho "$$ $(date +%N)" > edited.txt\n'
ECHO = """import json, sys
for line in sys.stdin:
    case = json.loads(line)
    print(json.dumps({"id": case["id"], "output": case["input"]}), flush=True)
"""


@dataclass
class Cost:
    seconds: float
    peak_mib: float
    disk_kb: float = 0.0


def run(command: Sequence[str | Path], stdin: Path | None = None) -> Cost:
    """Runs a command on a settled disk, and reads its output through a pipe."""
    os.sync()
    with open(stdin or os.devnull, "rb") as source, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, stderr=errors)
        assert child.stdout is not None
        while child.stdout.read(1 << 16):
            pass
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = status
        errors.seek(0)
        if status != 0:
            sys.exit(f"{command} failed:\n{errors.read().decode()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def median_seconds(times: int, measure: Callable[[], Cost]) -> float:
    return statistics.median(measure().seconds for _ in range(times))


class Measurements:
    def __init__(self, binary: Path, python_tool: Path, root: Path) -> None:
        self.ours = binary
        self.theirs = python_tool
        self.root = root
        self.missed = 0

    def report(
        self, measure: str, value: float, limit: float, detail: str, at_most: bool = True
    ) -> None:
        met = value <= limit if at_most else value >= limit
        self.missed += not met
        sign = "<=" if at_most else ">="
        print(
            f"{'ok  ' if met else 'MISS'} {measure}: {value:.2f} ({sign} {limit:g}); {detail}",
            flush=True,
        )

    def project(self, files: int, size: int) -> Path:
        """A project whose baseline has this many files of random bytes, 100 to a folder."""
        project = Path(tempfile.mkdtemp(dir=self.root))
        draw = random.Random(0)
        for number in range(files):
            folder = project / f"baseline/{number // 5000}/{number // 100}"
            if number % 100 == 0:
                folder.mkdir(parents=True)
            (folder / f"{number}.txt").write_text(draw.randbytes(size // 2).hex())
        (project / "baseline/edited.txt").write_text("start\n")
        (project / "codex").write_text(STAND_IN)
        (project / "codex").chmod(0o755)
        backends = {"codex": {"codex_binary": str(project / "codex")}}
        config = {"objective": "Edit one line.", "backends": backends, "sandbox": "require"}
        (project / "metaharness.json").write_text(json.dumps(config))
        (project / "tasks.json").write_text('[{"id": "t", "type": "command", "command": "true"}]')
        return project

    def optimize(
        self, tool: Path, project: Path, budget: int, *flags: str, keep: bool = False
    ) -> Cost:
        name = f"{'ours' if tool == self.ours else 'theirs'}-{budget}"
        cost = run(
            [
                tool,
                "run",
                project,
                "--backend",
                "codex",
                "--run-name",
                name,
                "--budget",
                str(budget),
                *flags,
            ]
        )
        cost.disk_kb = float(
            subprocess.check_output(["du", "-sk", project / "runs" / name]).split()[0]
        )
        if not keep:
            shutil.rmtree(project / "runs" / name)
        return cost

    def candidate(self) -> None:
        project = self.project(10_000, 1000)
        walk = median_seconds(
            9, lambda: run(["find", project / "baseline", "-printf", "%p %s %T@\n"])
        )

        def one_more(tool: Path, few: int, many: int, times: int) -> float:
            ends = [
                median_seconds(times, partial(self.optimize, tool, project, n)) for n in (few, many)
            ]
            return (ends[1] - ends[0]) / (many - few)

        ours = one_more(self.ours, 2, 102, 3)
        theirs = one_more(self.theirs, 1, 4, 1)
        detail = f"{ours * 1e3:.0f} ms, a walk {walk * 1e3:.0f} ms, Python {theirs / walk:.0f}"
        self.report("one more candidate on 10,000 files, in stat walks", ours / walk, 4, detail)

    def tree(self) -> None:
        project = self.project(20_000, 10_000)
        copies = []
        firsts = []
        for number in range(3):
            copies.append(
                run(["cp", "-a", project / "baseline", project / f"copy{number}"]).seconds
            )
            firsts.append(self.optimize(self.ours, project, 0).seconds)
        copy = statistics.median(copies)
        first = statistics.median(firsts)
        their_first, theirs = (self.optimize(self.theirs, project, budget) for budget in (0, 1))
        detail = (
            f"{first:.2f} s, cp -a {copy:.2f} s, the Python tool {their_first.seconds / copy:.1f}"
        )
        self.report("first snapshot and checkout of 200 MB, in cp -a", first / copy, 8, detail)
        few, many = (self.optimize(self.ours, project, budget) for budget in (1, 11))
        detail = f"the Python tool {theirs.disk_kb - their_first.disk_kb:.0f}"
        self.report("disk per candidate, KB", (many.disk_kb - few.disk_kb) / 10, 200, detail)
        self.report(
            "peak memory, MiB", many.peak_mib, 100, f"the Python tool {theirs.peak_mib:.0f}"
        )
        with open(project / "baseline/large.bin", "wb") as large:
            for _ in range(1000):
                large.write(os.urandom(1_000_000))
        cost = self.optimize(self.ours, project, 2)
        self.report(
            "peak memory with a 1 GB file, MiB", cost.peak_mib, 100, f"{cost.seconds:.0f} s"
        )

    def tenfold(self, what: str, small: Cost, large: Cost) -> None:
        detail = f"{small.seconds:.2f} s to {large.seconds:.2f} s"
        self.report(f"ten times the {what}, time", large.seconds / small.seconds, 12, detail)
        detail = f"{small.disk_kb / 1000:.1f} MB to {large.disk_kb / 1000:.1f} MB"
        self.report(f"ten times the {what}, disk", large.disk_kb / small.disk_kb, 12, detail)

    def candidates(self) -> None:
        project = self.project(10, 100)
        small, large = (self.optimize(self.ours, project, n, keep=True) for n in (100, 1000))
        self.tenfold("candidates (100 to 1,000)", small, large)
        self.optimize(self.theirs, project, 1000, keep=True)
        ours = median_seconds(
            7, lambda: run([self.ours, "ledger", project / "runs/ours-1000", "--tsv"])
        )
        theirs = median_seconds(
            7, lambda: run([self.theirs, "ledger", project / "runs/theirs-1000", "--tsv"])
        )
        detail = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms"
        self.report(
            "ledger of 1,000 candidates, times faster", theirs / ours, 5, detail, at_most=False
        )

    def files(self) -> None:
        small, large = (
            self.optimize(self.ours, self.project(n, 1000), 5) for n in (20_000, 200_000)
        )
        self.tenfold("files (20,000 to 200,000)", small, large)

    def echo_project(self, cases: int) -> Path:
        project = self.project(1, 10)
        (project / "baseline/echo.py").write_text(ECHO)
        (project / "cases.csv").write_text(
            "input,expected\n" + "".join(f"case {n},case {n}\n" for n in range(cases))
        )
        task: dict[str, Any] = {
            "id": "echo",
            "type": "dataset",
            "path": "cases.csv",
            "protocol": "jsonl",
        }
        (project / "tasks.json").write_text(
            json.dumps([{**task, "command": f"{sys.executable} echo.py"}])
        )
        lines = (
            json.dumps({"id": str(n), "input": f"case {n}", "seed": 1}) + "\n" for n in range(cases)
        )
        (project / "questions").write_text("".join(lines))
        return project

    def cases(self) -> None:
        small = self.echo_project(10_000)
        large = self.echo_project(100_000)
        self.tenfold(
            "cases (10,000 to 100,000)", *(self.optimize(self.ours, p, 2) for p in (small, large))
        )
        harness: list[str | Path] = [sys.executable, large / "baseline/echo.py"]
        bare = 100_000 / median_seconds(5, lambda: run(harness, large / "questions"))
        seconds = median_seconds(2, lambda: self.optimize(self.ours, large, 2))
        self.optimize(self.ours, large, 2, keep=True)
        trials = sum(
            len(file.read_bytes().splitlines()) for file in large.glob("runs/*/*/*/*/*trials.jsonl")
        )
        detail = f"{trials / seconds:,.0f} trials a second against {bare:,.0f}"
        self.report(
            "jsonl rate as a share of a bare pipe's",
            trials / seconds / bare,
            0.5,
            detail,
            at_most=False,
        )


def install_python_tool() -> Path:
    cache = Path(os.environ.get("METAHARNESS_TEST_CACHE", Path.home() / ".cache/metaharness-tests"))
    venv = cache / f"python-tool-{PYTHON_TOOL}"
    if not (venv / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run(
            [venv / "bin/pip", "install", "-q", f"superagentic-metaharness=={PYTHON_TOOL}"],
            check=True,
        )
        (venv / "installed").touch()
    return venv / "bin/metaharness"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", type=Path, default=Path("target/release/metaharness"))
    parser.add_argument("--only", default="candidate,tree,candidates,files,cases")
    arguments = parser.parse_args()
    python_tool = install_python_tool()
    missed = 0
    for name in arguments.only.split(","):
        with tempfile.TemporaryDirectory() as root:
            # The Python tool starts a login shell per task, whose profile is not its cost.
            os.environ["HOME"] = root
            measurements = Measurements(arguments.binary.resolve(), python_tool, Path(root))
            getattr(measurements, name)()
            missed += measurements.missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
