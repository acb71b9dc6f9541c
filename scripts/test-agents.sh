#!/usr/bin/env bash
# Runs tests/agents/test_*.py: metaharness with the four real agent CLIs against a scripted model server.
# The tests get a network with nothing but loopback, a throw-away home and none of your environment.
#
# Usage: scripts/test-agents.sh [unittest arguments, such as -k codex]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the CLIs are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail

codex=0.169.0 gemini=0.61.0 pi=0.73.1 claude=2.1.328 pytest=8.4.2

fail() {
  echo "test-agents: $*" >&2
  exit 1
}

root=$(cd "$(dirname "$0")/.." && pwd)
binary=${METAHARNESS:-$root/target/debug/metaharness}
[ -x "$binary" ] || fail "$binary is missing: run cargo build, or set METAHARNESS"
binary=$(realpath "$binary")
PATH=$PATH:/usr/sbin:/sbin
for tool in node npm python3 git unshare ip; do
  command -v "$tool" >/dev/null || fail "$tool is missing: install Node.js 20, Python 3, git, util-linux and iproute2"
done

cache=${METAHARNESS_TEST_CACHE:-$HOME/.cache/metaharness-tests}
clis=$(realpath -m "$cache/agents-codex$codex-gemini$gemini-pi$pi-claude$claude")
if [ ! -e "$clis/installed" ]; then
  mkdir -p "$clis"
  npm install --prefix "$clis" --no-audit --no-fund --loglevel=error \
    "@openai/codex@$codex" "@google/gemini-cli@$gemini" \
    "@mariozechner/pi-coding-agent@$pi" "@anthropic-ai/claude-code@$claude"
  touch "$clis/installed"
fi

# The generated repository of test_workflow.py is tested with pytest.
tools=$(realpath -m "$cache/agents-pytest$pytest")
if [ ! -e "$tools/installed" ]; then
  python3 -m venv --clear "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check "pytest==$pytest"
  touch "$tools/installed"
fi

# Version managers' shims need the real home, so the programs behind them go on the path.
python=$(python3 -c 'import sys; print(sys.executable)')
node=$(node -p process.execPath)
path=$clis/node_modules/.bin:$tools/bin:$(dirname "$node"):$(dirname "$python"):/usr/local/bin:/usr/bin:/bin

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
  env -i HOME="$home" PATH="$path" LANG=C.UTF-8 METAHARNESS="$binary" \
  "$python" -B -m unittest discover --verbose --start-directory "$root/tests/agents" "$@"
