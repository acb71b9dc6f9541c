"""Measures the search, the verdict, `--reduce` and `prune` through the binary, in simulated worlds.

Usage: python3 benches/decisions.py [--runs 10] [--only TABLE] [BINARY]. It has far fewer seeds than
`cargo bench --bench search`, so it exits with 1 only if a figure is two standard errors short.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from worlds import BASELINE, WorldA, WorldB

WORLDS = {"A": WorldA, "B": WorldB}
# Case N passes with the chance on line N of `chances`, plus the numbers after "Adds" in notes.md.
# Its draw depends on the files, the case and the seed, and not on what else is in the batch.
HARNESS = r"""s=$(echo $METAHARNESS_SEED | cat - * | cksum)
exec awk -F'"' -v s=${s% *} 'BEGIN {
  srand(s % 2147483647)
  while ((getline line < "notes.md") > 0) if (line ~ /^Adds /) added += substr(line, 6)
  getline context < "context"
  while ((getline line < "chances") > 0) passes[n++] = rand() < line + added }
{ printf "{\"id\": \"%s\", \"output\": \"%d\", \"metrics\": {\"context\": %d}}\n",
    $4, passes[$8], context }'"""


def write_harness(folder: Path, chances: Sequence[float], notes: str = "") -> None:
    folder.mkdir(exist_ok=True)
    (folder / "chances").write_text("".join(f"{chance}\n" for chance in chances))
    (folder / "notes.md").write_text(notes)
    (folder / "context").write_text("4000\n")


def write_project(project: Path, chances: Sequence[float], notes: str = "", **more: object) -> None:
    write_harness(project / "baseline", chances, notes)
    rows = "".join(f"{case},1\n" for case in range(len(chances)))
    (project / "cases.csv").write_text("input,expected\n" + rows)
    task = {"id": "t", "type": "dataset", "path": "cases.csv", "protocol": "jsonl"}
    (project / "tasks.json").write_text(json.dumps([{**task, "command": HARNESS}]))
    keys = {"objective": "Pass more.", "keep_workspaces": "best", "sandbox": "off", **more}
    (project / "metaharness.json").write_text(json.dumps(keys))


def run(binary: str, project: Path, *arguments: object) -> dict[str, Any]:
    words = [binary, *map(str, arguments), "--json"]
    done = subprocess.run(words, cwd=project, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    printed = json.loads(done.stdout)
    return printed if isinstance(printed, dict) else {"rows": printed}


def propose(name: str, seed: int) -> None:
    """Edits the harness in the current folder, as the world's proposer does."""
    world = WORLDS[name](seed)
    skills = json.loads(Path("skills").read_text())
    parent = world.restore(skills, f"{seed} {os.environ['METAHARNESS_CANDIDATE_ID']}")
    lines = Path(".metaharness/experience/parent/trials.jsonl").read_text().splitlines()
    trials = map(json.loads, lines)
    child = world.propose(parent, sorted(int(it["input"]) for it in trials if it["score"] == 0))
    Path("skills").write_text(json.dumps(world.skills(child)))
    write_harness(Path(), world.chances(child), os.environ["METAHARNESS_CANDIDATE_ID"])


def search(binary: str, name: str, flags: str, project: Path, seed: int) -> list[float]:
    """The true gain and the trials of the search."""
    world = WORLDS[name](seed)
    write_project(project, world.chances(BASELINE))
    (project / "baseline/skills").write_text(json.dumps(world.skills(BASELINE)))
    script = f"import decisions; decisions.propose({name!r}, {seed})"
    here = shlex.quote(str(Path(__file__).resolve().parent))
    proposer = f"PYTHONPATH={here} {shlex.join([sys.executable, '-BSc', script])}"
    arguments = ["--proposer-command", proposer, "--seed", str(seed), *flags.split()]
    best = Path(run(binary, project, "optimize", *arguments)["best_workspace_dir"])
    gain = world.gain(world.restore(json.loads((best / "skills").read_text()), ""))
    return [gain, sum(row["trial_count"] for row in run(binary, project, "ledger")["rows"])]


def verdict(binary: str, pairs: list[list[list[float]]], project: Path, seed: int) -> list[float]:
    """The trials, whether it claims a difference, whether it covers the truth, and its error."""
    old, new = random.Random(seed).choice(pairs)
    write_project(project, new, "new")
    write_harness(project / "old", old)
    found = run(binary, project, "verify", "--against", "old", "--seed", seed)["verdict"]
    truth = statistics.fmean(new) - statistics.fmean(old)
    low, high = found["ci95"] or (math.inf, -math.inf)
    is_claimed = found["status"] != "inconclusive"
    error = found["delta"] - truth
    return [found["trials"], 100 * is_claimed, 100 * (low <= truth <= high), 100 * error]


def saving(binary: str, flags: str, edit: str, project: Path, seed: int) -> list[float]:
    """Whether the edit is kept, and whether the verdict is `improved`."""
    axes = {"pareto": {"context": "minimize"}} if not flags else {}
    write_project(project, WorldB(seed).chances(BASELINE), "", **axes)
    arguments = ["--proposer-command", edit, "--seed", str(seed), *flags.split()]
    summary = run(binary, project, "optimize", *arguments)
    return [100 * summary["keep_candidate_count"], 100 * summary["improved"]]


def pruning(binary: str, project: Path, seed: int) -> list[float]:
    """Whether all three sections are named, whether an idle one is, and all trials."""
    generator = random.Random(seed)
    effects = generator.sample([0.2, 0.2, -0.15] + [0.0] * 9, 12)
    notes = "".join(f"## Section {at}\n\nAdds {effect}\n\n" for at, effect in enumerate(effects))
    write_project(project, [generator.uniform(0.2, 0.55) for _ in range(60)], notes)
    summary = run(binary, project, "prune", "notes.md", "--max-trials", 1200, "--seed", seed)
    statuses = [part["status"] for part in summary["pruning"]["sections"]]
    found = list(zip(effects, statuses, strict=True))
    is_named = all(it == ("helps" if effect > 0 else "hurts") for effect, it in found if effect)
    is_flagged = any(it != "no-effect-shown" for effect, it in found if not effect)
    trials = sum(row["trial_count"] for row in run(binary, project, "ledger")["rows"][:-1])
    # The last row may share the trials of a subset, so only its own pass is counted.
    return [100 * is_named, 100 * is_flagged, trials + 60 + summary["verdict"]["trials"]]


def recorded_pairs(low: float, high: float) -> list[list[list[float]]]:
    """The pass rates of the pairs of recorded agents whose difference is in this range."""
    passed: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    with Path(os.environ["METAHARNESS_DATA"], "terminal-bench/trials.csv").open() as file:
        for row in csv.DictReader(file):
            passed[row["config"]][row["task"]].append(int(row["passed"]))
    agents = [[statistics.fmean(it[task]) for task in sorted(it)] for it in passed.values()]
    mean = statistics.fmean
    return [[a, b] for a in agents for b in agents if low <= mean(b) - mean(a) <= high]


Bounds = dict[str, tuple[float, float]]


def measure(name: str, trial: Callable[[Path, int], list[float]], runs: int, bounds: Bounds) -> int:
    """Prints the mean of each figure, and returns how many are clearly outside their bounds."""

    def once(seed: int) -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            return trial(Path(folder), seed)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        columns = zip(*pool.map(once, range(runs)), strict=True)
    cells, misses = [], 0
    for (label, (low, high)), values in zip(bounds.items(), columns, strict=True):
        mean, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(runs)
        is_missed = not low - 2 * error <= mean <= high + 2 * error
        cells.append(f"{label} {mean:.1f} ± {error:.1f}{' MISSED' if is_missed else ''}")
        misses += is_missed
    print(f"{name}, {runs} runs: {', '.join(cells)}", flush=True)
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", default="target/release/metaharness")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", choices=["search", "verdict", "saving", "prune"])
    arguments = parser.parse_args()
    binary, runs = str(Path(arguments.binary).resolve()), arguments.runs
    misses = 0
    if arguments.only in (None, "search"):
        # The verdict takes 500 of the trials in world A, and 480 in B.
        for name, flags, gain, trials in [
            ("A", "--budget 40", 36, 5000),
            ("B", "--budget 40", 21, 6100),
            ("A", "--budget 100 --max-trials 1500", 11, 1000),
            ("B", "--budget 100 --max-trials 1480", 5, 1000),
        ]:
            bounds: Bounds = {"gain": (gain, 100), "trials": (0, trials)}
            misses += measure(f"{name} {flags}", partial(search, binary, name, flags), runs, bounds)
    if arguments.only in (None, "verdict") and "METAHARNESS_DATA" not in os.environ:
        print("SKIPPED the verdicts: set METAHARNESS_DATA to a folder that holds terminal-bench/")
    elif arguments.only in (None, "verdict"):
        for name, band, trials, claimed in [
            ("No gain", (0.0, 0.0), 240, (0, 5)),
            ("A gain over 20 points", (0.2, 1.0), 160, (97, 100)),
        ]:
            bounds = {"trials": (0, trials), "claimed": claimed, "covered": (93, 100)}
            trial = partial(verdict, binary, recorded_pairs(*band))
            misses += measure(name, trial, 10 * runs, {**bounds, "bias": (-1, 1)})
    if arguments.only in (None, "saving"):
        cheaper, goal = "echo 1000 > context", "--reduce context --margin 0.1"
        worse = f"{cheaper}; echo Adds -0.25 > notes.md"
        for name, flags, edit, kept, improved in [
            ("As good and cheaper, as a goal", goal, cheaper, (90, 100), (70, 100)),
            ("As good and cheaper, as an axis", "", cheaper, (85, 100), (0, 5)),
            ("Worse and cheaper, as a goal", goal, worse, (0, 10), (0, 5)),
        ]:
            bounds = {"kept": kept, "improved": improved}
            misses += measure(name, partial(saving, binary, flags, edit), 5 * runs, bounds)
    if arguments.only in (None, "prune"):
        bounds = {"named": (85, 100), "flagged": (0, 5), "trials": (0, 1200)}
        misses += measure("Twelve sections", partial(pruning, binary), 3 * runs, bounds)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
