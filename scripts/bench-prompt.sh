#!/usr/bin/env bash
# Runs the prompt example on five intents of BANKING77, with SmolLM2-1.7B-Instruct as the proposer and as the frozen
# model. The first run downloads about 3.4 GB. benches/prompt_banking77.py fixes the task and the cases.
#
# Usage: scripts/bench-prompt.sh DATA_DIR WORK_DIR [SEED...]
#   DATA_DIR                holds BANKING77's train.csv and test.csv
#   WORK_DIR                gets the project and its runs; it must not exist
#   SEED                    one run for each (default: 1 2 3 4 5)
#   METAHARNESS             the binary to run (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Ollama and the model are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/local_model.sh
. "$root/scripts/lib/local_model.sh"

[ $# -ge 2 ] || fail "usage: $0 DATA_DIR WORK_DIR [SEED...]"
[[ -f $1/train.csv && -f $1/test.csv ]] || fail "$1 must hold BANKING77's train.csv and test.csv"
[ ! -e "$2" ] || fail "$2 exists: name a new folder"

install_model 1.7B
isolated /usr/bin OLLAMA="$ollama" MODEL_STORE="$store" PYTHONPATH="$root/scripts/lib" \
  python3 -B "$root/benches/prompt_banking77.py" "$@"
