#!/usr/bin/env bash
# Runs tests/model: metaharness and the harnesses with a real model, SmolLM2-360M-Instruct on Ollama.
# The first run downloads about 750 MB. The tests get a network with nothing but loopback.
#
# Usage: scripts/test-model.sh [--full] [pytest arguments]
#   --full                  also the long tests, which .github/workflows/weekly.yml runs
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Ollama and the model are installed (default: ~/.cache/metaharness-tests)
#   METAHARNESS_DATA        a folder that holds humaneval/HumanEval.jsonl.gz; without it, HumanEval is skipped
#   METAHARNESS_KEEP        a folder to keep the projects and their runs in; it must not exist
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
install_harness_packages

ollama_version=0.24.0 hub_version=2.8.0 model=HuggingFaceTB/SmolLM2-360M-Instruct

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

ollama=$cache/ollama-$ollama_version
install_conda "$ollama" "ollama=$ollama_version=cpu*"

store=$cache/smollm2-360m-ollama-$ollama_version
if [ ! -e "$store/downloaded" ]; then
  python3 -m venv --clear "$store/hub"
  "$store/hub/bin/pip" install --quiet --disable-pip-version-check "huggingface_hub==$hub_version"
  HF_HUB_DISABLE_TELEMETRY=1 "$store/hub/bin/hf" download "$model" --local-dir "$store/weights" \
    config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json
  rm -rf "$store/hub"
  touch "$store/downloaded"
fi

isolated "$venv/bin" OLLAMA="$ollama/bin/ollama" MODEL_STORE="$store" METAHARNESS_DATA="$data" \
  python3 -B -m pytest -v -rs --capture=no -p no:cacheprovider "${keep[@]}" "$root/tests/model" "$@"
