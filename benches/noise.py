"""Measures the search through the binary: a planted gain on coin flips, and a parallel round.

Usage: python3 benches/noise.py [--runs 100] [BINARY]. Exits with 1 if a required figure is missed.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Each case passes with the sum of the files `p*`, independently for each tree, case and seed.
HARNESS = r"""s=$(echo $METAHARNESS_SEED | cat - * | cksum)
exec awk -F'"' -v p=$(awk '{ t += $1 } END { print t }' p*) -v s=${s% *} '
BEGIN { srand(s % 2147483647) }
{ printf "{\"id\": %d, \"output\": \"%s\"}\n", $4, rand() < p ? "heads" : "tails" }'"""


def optimize(binary: str, project: Path, config: dict[str, Any], *flags: str) -> dict[str, Any]:
    (project / "metaharness.json").write_text(
        json.dumps({"objective": "Raise the score.", **config})
    )
    done = subprocess.run(
        [binary, "optimize", str(project), "--json", *flags], capture_output=True, check=True
    )
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def planted_run(binary: str, seed: int) -> bool:
    """Whether a gain of 25 points, among five useless or harmful edits, is kept and claimed."""
    effects = [0.25, 0.0, 0.0, 0.0, -0.1, -0.25]
    random.Random(seed).shuffle(effects)
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "baseline").mkdir()
        (project / "baseline/p0").write_text("0.5\n")
        for number, effect in enumerate(effects, 1):
            (project / f"edits/{number}").mkdir(parents=True)
            (project / f"edits/{number}/p{number}").write_text(f"{effect}\n")
        (project / "cases.csv").write_text(
            "input,expected\n" + "".join(f"{n},heads\n" for n in range(30))
        )
        task = {
            "id": "coin",
            "type": "dataset",
            "path": "cases.csv",
            "protocol": "jsonl",
            "command": HARNESS,
        }
        (project / "tasks.json").write_text(json.dumps([task]))
        config = {"backends": {"fake": {"edits_dir": "edits"}}, "keep_workspaces": "best"}
        summary = optimize(binary, project, config, "--budget", "6", "--seed", str(seed))
        kept = (Path(summary["best_workspace_dir"]) / f"p{effects.index(0.25) + 1}").exists()
        return kept and bool(summary["improved"])


def round_seconds(binary: str, proposers: int) -> float:
    """The time of a whole run of one round, in which each proposer sleeps for 2 s."""
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "baseline").mkdir()
        (project / "baseline/n").write_text("0\n")
        (project / "tasks.json").write_text(
            json.dumps([{"id": "n", "type": "metric", "command": "cat n"}])
        )
        command = "sleep 2; echo $METAHARNESS_SEED > n"
        config = {"backends": {"command": {"command": command}}, "proposal_batch_size": proposers}
        start = time.perf_counter()
        optimize(binary, project, config, "--backend", "command", "-j", str(proposers))
        return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", default="target/release/metaharness")
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    binary: str = arguments.binary
    ratio = statistics.median(round_seconds(binary, 8) / round_seconds(binary, 1) for _ in range(3))
    print(f"eight proposers take {ratio:.2f} times as long as one (required: under 1.25)")
    with ThreadPoolExecutor(2) as pool:
        found = sum(pool.map(lambda seed: planted_run(binary, seed), range(arguments.runs)))
    print(
        f"the planted gain was kept and claimed in {found} of {arguments.runs} runs (required: 85%)"
    )
    return 0 if ratio < 1.25 and found >= 0.85 * arguments.runs else 1


if __name__ == "__main__":
    sys.exit(main())
