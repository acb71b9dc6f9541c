#!/usr/bin/env bash
# Runs tests/stats/test_*.py: `metaharness stats` against SciPy and statsmodels on seeded random tables.
#
# Usage: scripts/test-stats.sh [unittest arguments, such as -k power]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the libraries are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

scipy=1.15.3 statsmodels=0.14.5
venv=$cache/stats-scipy$scipy-statsmodels$statsmodels
install_python "$venv" --no-compile "scipy==$scipy" "statsmodels==$statsmodels" "pandas<3"

METAHARNESS=$binary OPENBLAS_NUM_THREADS=1 \
  "$venv/bin/python" -B -m unittest discover --verbose --start-directory "$root/tests/stats" "$@"
