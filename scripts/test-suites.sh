#!/usr/bin/env bash
# Runs tests/suites: `suite` tasks with the real pytest, Go, Inspect and promptfoo, against a scripted model server.
# Their packages are installed first, and the tests get a network with nothing but loopback, and no telemetry.
#
# Usage: scripts/test-suites.sh [pytest arguments, such as -k inspect]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the tools are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

promptfoo=0.126.0
python_packages=(inspect-ai==0.3.298 openai==3.76.1 pytest==9.2.0)

venv=$cache/suites-$({ python3 -VV; echo "${python_packages[*]}"; } | sha256sum | cut -c1-12)
install_python "$venv" "${python_packages[@]}"
collect_garbage_rarely "$venv"
install_go
install_conda "$cache/node22" nodejs=22
PATH=$cache/node22/bin:$PATH install_node "$cache/promptfoo$promptfoo" "promptfoo@$promptfoo"

isolated "$venv/bin:$cache/promptfoo$promptfoo/node_modules/.bin:$cache/node22/bin:$go" \
  DO_NOT_TRACK=1 PROMPTFOO_DISABLE_TELEMETRY=1 PROMPTFOO_DISABLE_UPDATE=1 PROMPTFOO_DISABLE_SHARING=1 \
  PYTHONPATH="$root/scripts/lib:$root/tests/harnesses" "${go_variables[@]}" \
  python3 -B -m pytest -q -p no:cacheprovider "$root/tests/suites" "$@"
