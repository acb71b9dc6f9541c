#!/usr/bin/env bash
# Runs tests/python_tool/test_*.py: metaharness beside the Python metaharness, on the same projects and runs.
# That tool is only run, never read; its release 0.2.2 is under the Apache licence.
# The tests get a network with nothing but loopback, a throw-away home and none of your environment.
#
# Usage: scripts/test-python-tool.sh [unittest arguments, such as -k smoke]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the Python tool is installed (default: ~/.cache/metaharness-tests)
set -euo pipefail

version=0.2.2

fail() {
  echo "test-python-tool: $*" >&2
  exit 1
}

root=$(cd "$(dirname "$0")/.." && pwd)
binary=${METAHARNESS:-$root/target/debug/metaharness}
[ -x "$binary" ] || fail "$binary is missing: run cargo build, or set METAHARNESS"
binary=$(realpath "$binary")
PATH=$PATH:/usr/sbin:/sbin
for tool in python3 git unshare ip; do
  command -v "$tool" >/dev/null || fail "$tool is missing: install Python 3.11, git, util-linux and iproute2"
done

venv=$(realpath -m "${METAHARNESS_TEST_CACHE:-$HOME/.cache/metaharness-tests}/python-tool-$version")
if [ ! -e "$venv/installed" ]; then
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "superagentic-metaharness==$version"
  touch "$venv/installed"
fi

# Version managers' shims need the real home, so the program behind them goes on the path.
python=$(python3 -c 'import sys; print(sys.executable)')
path=$(dirname "$python"):/usr/local/bin:/usr/bin:/bin

# Bringing loopback up takes root in the namespace. An ordinary user then becomes that user again.
enter=(unshare --net) become=()
if ! "${enter[@]}" true 2>/dev/null; then
  enter=(unshare --user --map-root-user --net)
  become=(unshare --user --map-user="$(id -u)" --map-group="$(id -g)")
  "${enter[@]}" true || fail "cannot make a network namespace: allow user namespaces, or run as root"
fi

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
"${enter[@]}" sh -c 'ip link set lo up && exec "$@"' sh "${become[@]}" \
  env -i HOME="$home" PATH="$path" LANG=C.UTF-8 METAHARNESS="$binary" PYTHON_TOOL="$venv/bin/metaharness" \
  "$python" -B -m unittest discover --verbose --start-directory "$root/tests/python_tool" "$@"
