#!/usr/bin/env bash
# Runs tests/faults: searches in which no edit does anything, while the provider, grader, solver or scorer
# fails at seeded random moments and the run is killed. They get a network with nothing but loopback.
#
# Usage: scripts/test-faults.sh [--full]
#   --full                   200 searches in place of 24, each with and without faults
#   METAHARNESS              the binary to test (default: target/debug/metaharness)
#   METAHARNESS_FAULTS_FROM  the first seed (default: 0)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

case $* in
  "") runs=24 ;;
  --full) runs=200 ;;
  *) fail "usage: scripts/test-faults.sh [--full]" ;;
esac

isolated "$(dirname "$BASH")" python3 -B "$root/tests/faults/run.py" \
  --runs $runs --first-seed "${METAHARNESS_FAULTS_FROM:-0}"
