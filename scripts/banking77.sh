#!/usr/bin/env bash
# Runs the example router and its proposer, unchanged, on BANKING77, and fails unless held-out
# accuracy reaches 0.55. It searches on 3,000 cases of train.csv and holds out all of test.csv.
#
# BANKING77 is by PolyAI (Casanueva et al., 2020), CC BY 4.0. Its two files are in banking_data/ of
# https://github.com/PolyAI-LDN/task-specific-datasets
set -euo pipefail

refuse() {
  echo "$1" >&2
  exit 2
}

if (($# < 1 || $# > 2)); then
  refuse "usage: $0 DATA_DIR [WORK_DIR]
  DATA_DIR     holds BANKING77's train.csv and test.csv
  WORK_DIR     gets the project and its runs (default: a new temporary folder)
  METAHARNESS  in the environment, the command to run (default: cargo run --release --)"
fi

data=$1
for file in train.csv test.csv; do
  [[ -f $data/$file ]] || refuse "$data/$file: not found; DATA_DIR must hold BANKING77's train.csv and test.csv"
done

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
work=${2:-$(mktemp -d "${TMPDIR:-/tmp}/banking77.XXXXXX")}
mkdir -p -- "$work"
work=$(CDPATH='' cd -- "$work" && pwd)
if [[ -n $(ls -A "$work") && ! -e $work/.banking77 ]]; then
  refuse "$work: holds files that this script did not write; give a new or empty WORK_DIR"
fi

touch "$work/.banking77"
mkdir -p "$work/baseline" "$work/proposers" "$work/data"
cp "$root"/baselines/router/baseline/{router.py,rules.json} "$work/baseline/"
cp "$root/baselines/router/metaharness.json" "$work/"
cp "$root/proposers/learn_words.py" "$work/proposers/"
cp -f -- "$data"/{train.csv,test.csv} "$work/data/"

common='"type": "dataset", "input": "text", "expected": "category",
  "command": "python3 router.py", "protocol": "jsonl", "grader": "exact"'
cat >"$work/tasks.json" <<JSON
[{"id": "banking77-search", "path": "data/train.csv", "sample": 3000,
  $common}]
JSON
cat >"$work/test_tasks.json" <<JSON
[{"id": "banking77-held-out", "path": "data/test.csv",
  $common}]
JSON

run=banking77-$(date +%Y%m%d-%H%M%S)-$$
# Cargo needs the repository; a relative METAHARNESS needs the caller's folder.
[[ -n ${METAHARNESS:-} ]] || cd "$root"
if [[ -f ${METAHARNESS:-} ]]; then
  command=("$METAHARNESS")
else
  read -ra command <<<"${METAHARNESS:-cargo run --release --}"
fi
"${command[@]}" optimize "$work" --run-name "$run" --seed 0

python3 - "$work/runs/$run/indexes/leaderboard.json" <<'PYTHON'
import json
import sys

REQUIRED = 0.55
path = sys.argv[1]
try:
    with open(path, encoding="utf-8") as file:
        leaderboard = json.load(file)
except (OSError, ValueError) as error:
    sys.exit(f"{path}: {error}")
verdict = leaderboard.get("verdict") or {}
if verdict.get("on") != "test" or None in (verdict.get("baseline"), verdict.get("best")):
    sys.exit(f"{path}: no verdict on the held-out cases; see the run's output above")
print(f"search accuracy:   {leaderboard['best_objective']:.3f}")
print(f"held-out accuracy: {verdict['best']:.3f} (baseline {verdict['baseline']:.3f})")
if not verdict["best"] >= REQUIRED:
    sys.exit(f"{path}: held-out accuracy is below {REQUIRED}")
PYTHON
