"""Runs searches in which no edit does anything, each once without faults and once with them.

It fails if the faults lead to more claims of a gain, if a run reports less than the mock billed
without saying that part is unknown, or if a run cannot be finished.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGINT, SIGKILL

import projects
from server import Mock, Window

BINARY = os.environ["METAHARNESS"]
PROPOSER = '. "$CALL"; act proposer'
MOST_STARTS = 12
AMPLE_USD = 10_000


@dataclass
class Result:
    ticks: int = 0
    bill: float = 0.0
    verdict: str = "none"
    is_cost_known: bool = True
    met: set = field(default_factory=set)
    problems: list = field(default_factory=list)


def search(seed, windows=(), kills=(), cap=None):
    kind = projects.KINDS[seed % len(projects.KINDS)]
    mock = Mock(seed, kind.is_metered, windows, dict(kills))
    result = Result()
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "project")
        projects.create(kind, folder, mock.url)
        mock.edit_files = projects.editor(kind, folder)
        env = {
            **os.environ,
            "MOCK": mock.url,
            "CALL": str(projects.PROGRAMS / "call.sh"),
            "METAHARNESS_WORK_DIR": root,
        }
        jobs = 1 + seed // len(projects.KINDS) % 2
        command = [BINARY, "optimize", "--run-name", "r", "--resume", "--seed", str(seed)]
        command += ["--proposer-command", PROPOSER, "-j", str(jobs)]
        if seed % 3 == 0:
            command += ["--budget", "1", "--proposal-batch-size", "2"]
        for _ in range(MOST_STARTS):
            limit = ["--max-usd", str(cap)] if cap else []
            with mock.lock:
                process = subprocess.Popen(
                    command + limit,
                    cwd=folder,
                    env=env,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                )
                mock.send_signal = process.send_signal
            said = process.communicate(timeout=300)[1].decode()
            mock.mend()
            note_ending(result, folder, mock.bill)
            if process.returncode == 0 and cap in (None, AMPLE_USD):
                break
            if cap:
                mock.met.add("cap")
                cap = AMPLE_USD
        else:
            result.problems.append(f"it never finished: {said}")
    mock.close()
    result.ticks, result.bill, result.met = mock.tick, mock.bill, mock.met - {None}
    return result


def note_ending(result, folder, bill):
    """What a user would be told now, whether the run has finished, stopped or been killed."""
    shown = subprocess.run([BINARY, "summarize", "--json"], cwd=folder, capture_output=True)
    if shown.returncode != 0:
        result.problems.append(f"it cannot be read: {shown.stderr.decode()}")
        return
    [summary] = json.loads(shown.stdout)
    # A claim counts even if a later resume takes it back.
    if result.verdict != "improved":
        result.verdict = summary["verdict_status"] or "none"
    result.is_cost_known = summary["spent_usd"] is not None and summary["unpriced_steps"] == 0
    if result.is_cost_known and summary["spent_usd"] < bill - 1e-6:
        result.problems.append(f"it reports ${summary['spent_usd']} of a bill of ${bill:.2f}")


def plan_faults(seed, ticks, bill):
    """Faults, kills and a cap for a run of that size. The faults take turns in coming first."""
    draw = random.Random(seed)
    turn, position = divmod(seed, len(projects.KINDS))
    faults = [fault for fault in projects.KINDS[position].faults if fault]
    windows = []
    for fault in [faults[turn % len(faults)], *draw.sample(faults, draw.randrange(3))]:
        # The first one falls in the later half, which is mostly the verdict.
        start = draw.randrange(1 if windows else ticks // 2, ticks - 2)
        length = 1 if fault == "slow start" else draw.choice([3, ticks // 8, ticks // 4, ticks])
        windows.append(Window(fault, start, start + length))
    moments = [draw.randrange(1, ticks) for _ in range(draw.choice([0, 0, 1, 2]))]
    kills = {tick: draw.choice([SIGKILL, SIGKILL, SIGINT]) for tick in moments}
    cap = round(bill * draw.uniform(0.3, 1), 2) if draw.random() < 0.25 else None
    return windows, kills, cap


def both(seed):
    clean = search(seed)
    if not clean.is_cost_known or clean.verdict in ("none", "unchanged"):
        clean.problems.append("without faults it must have a winner and a known cost")
    windows, kills, cap = plan_faults(seed, max(clean.ticks, 8), clean.bill)
    plan = f"seed {seed}: {windows}, kills at {kills}, a first cap of {cap}"
    return plan, clean, search(seed, windows, kills, cap)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    with ProcessPoolExecutor(2) as pool:
        runs = list(pool.map(both, seeds))

    for plan, clean, faulty in runs:
        if faulty.verdict == "improved" and clean.verdict != "improved":
            faulty.problems.append("a claim that needs the faults")
        for note in clean.problems + faulty.problems:
            print(f"{plan}\n  {note}")
    clean, faulty = ([run[side] for run in runs] for side in (1, 2))
    met = Counter(fault for result in faulty for fault in result.met)
    print(f"Faults met, in runs: {dict(met.most_common())}")
    verdicts = [Counter(result.verdict for result in results) for results in (clean, faulty)]
    print(
        f"Verdicts without faults: {dict(verdicts[0])}\nVerdicts with faults: {dict(verdicts[1])}"
    )
    unknown = sum(not result.is_cost_known for result in faulty)
    troubled = sum(bool(result.problems) for result in clean + faulty)
    print(f"Runs with spending marked unknown: {unknown}; runs with a problem above: {troubled}")
    return 1 if troubled or not met else 0


if __name__ == "__main__":
    sys.exit(main())
