#!/usr/bin/env bash
# Runs tests/agents/test_*.py: metaharness with the four real agent CLIs against a scripted model server.
# The tests get a network with nothing but loopback, a throw-away home and none of your environment.
#
# Usage: scripts/test-agents.sh [unittest arguments, such as -k codex]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the CLIs are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

codex=0.169.0 gemini=0.61.0 pi=0.73.1 claude=2.1.328 pytest=8.4.2

clis=$cache/agents-codex$codex-gemini$gemini-pi$pi-claude$claude
install_node "$clis" "@openai/codex@$codex" "@google/gemini-cli@$gemini" \
  "@mariozechner/pi-coding-agent@$pi" "@anthropic-ai/claude-code@$claude"
# The generated repository of test_workflow.py is tested with pytest.
tools=$cache/agents-pytest$pytest
install_python "$tools" "pytest==$pytest"

isolated "$clis/node_modules/.bin:$tools/bin:$(dirname "$(node -p process.execPath)")" \
  "$(python3 -c 'import sys; print(sys.executable)')" -B -m unittest discover --verbose \
  --start-directory "$root/tests/agents" "$@"
