"""Measures the memory and the time of `stats` on millions of trials.

Usage: python3 benches/stats_memory.py [BINARY]. It needs about 1 GB in the temp folder, and exits
with 1 if any peak is above the bound.
"""

from __future__ import annotations

import json
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from overhead import run

MOST_MB = 300


def run_folder(folder: Path, binary: Path, candidates: int, cases: int, repeats: int) -> Path:
    """A real run of one trial, whose baseline is copied and given seeded trials."""
    (folder / "baseline").mkdir()
    (folder / "metaharness.json").write_text(json.dumps({"objective": "Pass."}))
    task = {"id": "tickets", "type": "command", "command": "true"}
    (folder / "tasks.json").write_text(json.dumps([task]))
    run([binary, "optimize", folder, "--run-name", "r", "--budget", "0"])
    baseline = folder / "runs/r/candidates/c0000"
    manifest = json.loads((baseline / "manifest.json").read_text())
    trial = json.loads((baseline / "evaluation/trials.jsonl").read_text().splitlines()[0])
    draw = random.Random(1)
    for number in reversed(range(candidates)):
        candidate = baseline.with_name(f"c{number:04}")
        if number > 0:
            shutil.copytree(baseline, candidate)
            own = {"candidate_id": candidate.name, "outcome": "discard"}
            (candidate / "manifest.json").write_text(json.dumps(manifest | own))
        with open(candidate / "evaluation/trials.jsonl", "w") as file:
            for at in range(cases * repeats):
                score = round(draw.random(), 3)
                trial["status"] = "passed" if score > 0.5 else "failed"
                trial |= {"case": f"case-{at % cases}", "repeat": at // cases, "score": score}
                trial["metrics"] = {"tokens": draw.randrange(9000), "cost_usd": score / 100}
                file.write(json.dumps(trial) + "\n")
    return folder / "runs/r"


def table(folder: Path) -> Path:
    """As many rows as a table may have."""
    draw = random.Random(1)
    path = folder / "trials.csv"
    with open(path, "w") as file:
        file.write("group,config,task,repeat,passed,seconds\n")
        for at in range(2_000_000):
            names = f"model-{at % 2},agent-{at % 20}/model,repair-the-build-{at // 20 % 10_000}"
            result = f"{draw.randrange(2)},{draw.random() * 900:.1f}"
            file.write(f"{names},{at // 200_000},{result}\n")
    return path


def main() -> int:
    binary = Path(sys.argv[1] if len(sys.argv) > 1 else "target/release/metaharness").resolve()
    sources: dict[str, Callable[[Path], Path]] = {}
    for candidates, cases, repeats in ((23, 100_000, 1), (1_000, 2_300, 1), (2, 1_000, 1_150)):
        name = f"a run: {candidates} candidates, {cases} cases, {repeats} repeats"
        sources[name] = partial(
            run_folder, binary=binary, candidates=candidates, cases=cases, repeats=repeats
        )
    sources["a CSV file of 2,000,000 rows"] = table
    peaks = []
    for name, make in sources.items():
        with tempfile.TemporaryDirectory() as folder:
            cost = run([binary, "stats", make(Path(folder)), "--json"])
        peaks.append(cost.peak_mib * 2**20 / 1e6)
        print(f"{name}: {peaks[-1]:.0f} MB, {cost.seconds:.0f} s", flush=True)
    return 1 if max(peaks) > MOST_MB else 0


if __name__ == "__main__":
    sys.exit(main())
