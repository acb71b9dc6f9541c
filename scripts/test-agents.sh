#!/usr/bin/env bash
# Runs tests/agents/test_*.py: metaharness with the four real agent CLIs against a scripted model server.
# The tests get a network with nothing but loopback, a throw-away home and none of your environment.
#
# Usage: scripts/test-agents.sh [--newest] [unittest arguments, such as -k codex]
#   --newest                test the CLIs' latest releases, in place of the pinned ones
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the CLIs are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

pytest=8.4.2

if [ "${1:-}" = --newest ]; then
  shift
  install_agent_clis newest
else
  install_agent_clis
fi
# The generated repository of test_workflow.py is tested with pytest.
tools=$cache/agents-pytest$pytest
install_python "$tools" "pytest==$pytest"
collect_garbage_rarely "$tools"

isolated "$agent_clis:$tools/bin" PYTHONPATH="$root/scripts/lib" \
  "$(python3 -c 'import sys; print(sys.executable)')" -B -m unittest discover --verbose \
  --start-directory "$root/tests/agents" "$@"
