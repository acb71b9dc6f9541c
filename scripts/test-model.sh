#!/usr/bin/env bash
# Runs tests/model: metaharness and the harnesses with a real model, SmolLM2-360M-Instruct on Ollama.
# The first run downloads about 750 MB. The tests get a network with nothing but loopback.
#
# Usage: scripts/test-model.sh [--full] [pytest arguments]
#   --full                  also the long tests, which .github/workflows/weekly.yml runs. One of them needs
#                           SmolLM2-1.7B-Instruct, a further 3.4 GB
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Ollama and the model are installed (default: ~/.cache/metaharness-tests)
#   METAHARNESS_DATA        a folder that holds humaneval/HumanEval.jsonl.gz; without it, HumanEval is skipped
#   METAHARNESS_KEEP        a folder to keep the projects and their runs in; it must not exist
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=scripts/lib/local_model.sh
. "$root/scripts/lib/local_model.sh"
install_harness_packages

data=${METAHARNESS_DATA:+$(realpath -m "$METAHARNESS_DATA")}
if [ -z "$data" ] || [ ! -f "$data/humaneval/HumanEval.jsonl.gz" ]; then
  echo "SKIPPED HumanEval: set METAHARNESS_DATA to a folder that holds humaneval/HumanEval.jsonl.gz"
  data=
fi
keep=()
if [ -n "${METAHARNESS_KEEP:-}" ]; then
  # pytest empties the folder that it is given.
  [ ! -e "$METAHARNESS_KEEP" ] || fail "$METAHARNESS_KEEP exists: set METAHARNESS_KEEP to a new folder"
  keep=(--basetemp "$(realpath -m "$METAHARNESS_KEEP")")
fi

larger_store=
if [[ " $* " = *" --full "* ]]; then
  install_model 1.7B
  larger_store=$store
fi
install_model 360M

isolated "$venv/bin" OLLAMA="$ollama" MODEL_STORE="$store" LARGER_MODEL_STORE="$larger_store" METAHARNESS_DATA="$data" \
  python3 -B -m pytest -v -rs --capture=no -p no:cacheprovider "${keep[@]}" "$root/tests/model" "$@"
