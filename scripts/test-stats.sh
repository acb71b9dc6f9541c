#!/usr/bin/env bash
# Runs tests/stats/test_*.py: `metaharness stats` against SciPy and statsmodels on seeded random tables.
#
# Usage: scripts/test-stats.sh [unittest arguments, such as -k power]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the libraries are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail

scipy=1.15.3 statsmodels=0.14.5

root=$(cd "$(dirname "$0")/.." && pwd)
binary=${METAHARNESS:-$root/target/debug/metaharness}
if [ ! -x "$binary" ]; then
  echo "test-stats: $binary is missing: run cargo build, or set METAHARNESS" >&2
  exit 1
fi

venv=${METAHARNESS_TEST_CACHE:-$HOME/.cache/metaharness-tests}/stats-scipy$scipy-statsmodels$statsmodels
if [ ! -e "$venv/installed" ]; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
    "scipy==$scipy" "statsmodels==$statsmodels" "pandas<3"
  touch "$venv/installed"
fi

METAHARNESS=$(realpath "$binary") OPENBLAS_NUM_THREADS=1 \
  "$venv/bin/python" -B -m unittest discover --verbose --start-directory "$root/tests/stats" "$@"
