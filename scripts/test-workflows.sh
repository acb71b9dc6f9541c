#!/usr/bin/env bash
# Lints the GitHub workflows and the recipes with actionlint and shellcheck, and then runs their shell steps
# on local repositories, and .ci/run with stand-ins: tests/workflows/test_*.py.
#
# Usage: scripts/test-workflows.sh [unittest arguments, such as -k inconclusive]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the tools are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

actionlint=1.7.12 shellcheck=0.11.0 pyyaml=6.0.3
tools=$cache/workflows-actionlint$actionlint-shellcheck$shellcheck
install_conda "$tools" "actionlint=$actionlint" "shellcheck=$shellcheck" jq
venv=$cache/workflows-pyyaml$pyyaml
install_python "$venv" "pyyaml==$pyyaml"
PATH=$tools/bin:$PATH

cd "$root"
actionlint .github/workflows/*.yml docs/*.yml
METAHARNESS=$binary "$venv/bin/python" -B -m unittest discover --verbose --start-directory tests/workflows "$@"
