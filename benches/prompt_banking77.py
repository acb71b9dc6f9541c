"""The prompt example on BANKING77, with one run for each seed. scripts/bench-prompt.sh starts it.

It exits with 1 unless every verdict is `improved`.

BANKING77 is by PolyAI (Casanueva et al., 2020), CC BY 4.0. Its two files are in banking_data/ of
https://github.com/PolyAI-LDN/task-specific-datasets
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from local_model import serve

INTENTS = 5
SEARCH_PER_INTENT = 4
TEST_PER_INTENT = 8
# The search stops at the first prompt that beats a constant answer, which scores 0.2.
OPTIONS = "--budget 5 --target 0.25 --repeats 1"
ROOT = Path(__file__).resolve().parents[1]

Row = dict[str, str]


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def shortest_intents(rows: list[Row]) -> list[str]:
    """Short names take the fewest output tokens. Ties go by the alphabet."""
    return sorted({row["category"] for row in rows}, key=lambda name: (len(name), name))[:INTENTS]


def write_cases(path: Path, rows: list[Row], intents: list[str], count: int) -> None:
    """Writes the `count` queries of each intent whose texts have the lowest SHA-256."""
    rows = sorted(rows, key=lambda row: hashlib.sha256(row["text"].encode()).digest())
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["text", "category"])
        writer.writeheader()
        for intent in intents:
            writer.writerows([row for row in rows if row["category"] == intent][:count])


def make_project(data: Path, project: Path, url: str) -> None:
    shutil.copytree(ROOT / "baselines/prompt", project, ignore=shutil.ignore_patterns("runs"))
    # The checkout's template, so that a new wording can be measured without a build.
    shutil.copy(ROOT / "proposers/model.md.jinja", project)
    train, test = read(data / "train.csv"), read(data / "test.csv")
    intents = shortest_intents(train)
    print(f"Intents: {', '.join(intents)}\n")
    write_cases(project / "data/search.csv", train, intents, SEARCH_PER_INTENT)
    write_cases(project / "data/test.csv", test, intents, TEST_PER_INTENT)
    config = json.loads((project / "metaharness.json").read_bytes())
    config["model"].update(base_url=url, name="smol")
    config["backends"]["model"]["prompt_template"] = "model.md.jinja"
    (project / "metaharness.json").write_text(json.dumps(config, indent=2))


def run(project: Path, seed: int) -> bool:
    """Prints one row of the table, and says whether the verdict is `improved`."""
    name = f"seed-{seed}"
    options = f"--run-name {name} --seed {seed} {OPTIONS}".split()
    command = [os.environ["METAHARNESS"], "optimize", str(project), *options]
    start = time.monotonic()
    status = subprocess.run(command, stdout=sys.stderr, check=False).returncode
    seconds = time.monotonic() - start
    if status != 0:
        print(f"| {seed} | | | | failed with status {status} | | {seconds:.0f} |", flush=True)
        return False
    folder = project / "runs" / name
    verdict = json.loads((folder / "indexes/leaderboard.json").read_bytes())["verdict"]
    manifests = [
        json.loads(path.read_bytes()) for path in folder.glob("candidates/*/manifest.json")
    ]
    keeps = sum(manifest["outcome"] == "keep" for manifest in manifests)
    rounds = f"{keeps} of {len(manifests) - 1}"
    interval = "{:.2f} to {:.2f}".format(*verdict["ci95"]) if verdict["ci95"] else "none"
    cells = seed, verdict["baseline"], verdict["best"], interval, verdict["status"]
    print("|", " | ".join(map(str, cells)), f"| {rounds} | {seconds:.0f} |", flush=True)
    return bool(verdict["status"] == "improved")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("seeds", type=int, nargs="*", default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True)
    project = arguments.work / "project"
    with serve(Path(os.environ["MODEL_STORE"]), 11434, arguments.work / "ollama.log") as url:
        make_project(arguments.data, project, url)
        print("| Seed | Baseline | Best | 95% interval of the gain | Verdict | Kept | Seconds |")
        print("|---" * 7 + "|", flush=True)
        improved = [run(project, seed) for seed in arguments.seeds]
    return 0 if all(improved) else 1


if __name__ == "__main__":
    sys.exit(main())
