#!/usr/bin/env bash
# Runs the code blocks of the README, docs/ and the examples' READMEs, and checks their links.
# docs/testing-the-docs.md has the rules. The blocks get a network with nothing but loopback.
#
# Usage: scripts/test-docs.sh [PAGE...]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where tools are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
install_agent_clis
install_harness_packages

markdown=4.4.0
reader=$cache/docs-markdown$markdown
install_python "$reader" "markdown-it-py==$markdown"

isolated "$venv/bin:$agent_clis" PYTHONPATH="$root/scripts/lib:$root/tests/agents:$root/tests/harnesses" \
  "$reader/bin/python" -B "$root/tests/docs/run.py" "$@"
