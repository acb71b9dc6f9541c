#!/usr/bin/env bash
# Runs tests/python_tool/test_*.py: metaharness beside the Python metaharness, on the same projects and runs.
# That tool is only run, never read; its release 0.2.2 is under the Apache licence.
# The tests get a network with nothing but loopback, a throw-away home and none of your environment.
#
# Usage: scripts/test-python-tool.sh [unittest arguments, such as -k smoke]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the Python tool is installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

version=0.2.2
venv=$cache/python-tool-$version
install_python "$venv" "superagentic-metaharness==$version"

python=$(python3 -c 'import sys; print(sys.executable)')
isolated "$(dirname "$python")" PYTHON_TOOL="$venv/bin/metaharness" \
  "$python" -B -m unittest discover --verbose --start-directory "$root/tests/python_tool" "$@"
