#!/usr/bin/env bash
# Runs tests/harnesses: the sixteen harnesses against a scripted model server, through both providers'
# SDKs, alone and behind the gateway. The tests get a network with nothing but loopback.
#
# Usage: scripts/test-harnesses.sh [pytest arguments, such as -k reflexion]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where packages are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"
install_harness_packages

isolated "$venv/bin" python3 -B -m pytest -q -p no:cacheprovider "$root/tests/harnesses" "$@"
