#!/usr/bin/env bash
# Opens reports in headless Chromium: the tests in tests/report/, or the benchmark of a run of 1,000 candidates.
#
# Usage: scripts/test-report.sh [--bench]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Playwright is installed (default: ~/.cache/metaharness-tests)
#   CHROMIUM                the browser (default: chromium on the path, installed from Debian if absent)
#   SCREENSHOTS             a folder for pictures of each page: desktop and phone, light and dark
set -euo pipefail

playwright=1.64.1

fail() {
  echo "test-report: $*" >&2
  exit 1
}

root=$(cd "$(dirname "$0")/.." && pwd)
binary=${METAHARNESS:-$root/target/debug/metaharness}
[ -x "$binary" ] || fail "$binary is missing: run cargo build, or set METAHARNESS"
for tool in node npm python3; do
  command -v "$tool" >/dev/null || fail "$tool is missing: install Node.js 20 and Python 3"
done

if ! command -v "${CHROMIUM:-chromium}" >/dev/null; then
  if [ -n "${CHROMIUM:-}" ] || [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    fail "${CHROMIUM:-chromium} is missing: install Chromium, or set CHROMIUM to it"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

tools=$(realpath -m "${METAHARNESS_TEST_CACHE:-$HOME/.cache/metaharness-tests}/report-playwright$playwright")
if [ ! -e "$tools/installed" ]; then
  mkdir -p "$tools"
  npm install --prefix "$tools" --no-audit --no-fund --loglevel=error "playwright-core@$playwright"
  touch "$tools/installed"
fi

METAHARNESS=$(realpath "$binary") CHROMIUM=$(command -v "${CHROMIUM:-chromium}") NODE_PATH=$tools/node_modules
export METAHARNESS CHROMIUM NODE_PATH
case ${1:-} in
  "") node --test --test-reporter=spec "$root/tests/report/pages.test.cjs" ;;
  --bench) node "$root/benches/report.cjs" ;;
  *) fail "unknown argument $1: give --bench or nothing" ;;
esac
