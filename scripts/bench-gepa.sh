#!/usr/bin/env bash
# Runs benches/gepa_search.py with no network: GEPA's true gain in the simulated worlds A and B.
#
# Usage: scripts/bench-gepa.sh [--runs 200] [--verbose]
#   METAHARNESS_TEST_CACHE  where GEPA is installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
needs_binary=no
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

gepa=0.1.4
venv=$cache/gepa$gepa
install_python "$venv" "gepa==$gepa"

# Under CI=true, `isolated` would check the sandbox of a binary that this does not use.
CI=false isolated "$venv/bin" python -B "$root/benches/gepa_search.py" "$@"
