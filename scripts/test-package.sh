#!/usr/bin/env bash
# Runs tests/package/test_*.py: the Python package of python/ with the binary, in scripts and in a Jupyter kernel.
# The tests get a network with nothing but loopback. scripts/test-install.sh tests the package as a wheel installs it.
#
# Usage: scripts/test-package.sh [unittest arguments, such as -k notebook]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Jupyter and pandas are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

nbclient=0.11.0 ipykernel=7.4.0 pandas=3.1.2
venv=$cache/package-nbclient$nbclient-ipykernel$ipykernel-pandas$pandas
install_python "$venv" "nbclient==$nbclient" "ipykernel==$ipykernel" "pandas==$pandas"
collect_garbage_rarely "$venv"

isolated "$venv/bin" PYTHONPATH="$root/python" PYTHONDONTWRITEBYTECODE=1 \
  "$venv/bin/python" -m unittest discover --verbose --start-directory "$root/tests/package" "$@"
