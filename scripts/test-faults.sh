#!/usr/bin/env bash
# Runs tests/faults: searches in which no edit does anything, while the provider, grader, solver or scorer
# fails at seeded random moments and the run is killed. They get a network with nothing but loopback.
#
# Usage: scripts/test-faults.sh [--runs N] [--first-seed N]
#   --runs N     how many searches, each with and without faults (default: 24; the full set is 200)
#   METAHARNESS  the binary to test (default: target/debug/metaharness)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

isolated "$(dirname "$BASH")" python3 -B "$root/tests/faults/run.py" "$@"
