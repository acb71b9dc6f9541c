#!/usr/bin/env bash
# Opens reports in headless Chromium: the tests in tests/report/, or the benchmark of a run of 1,000 candidates.
#
# Usage: scripts/test-report.sh [--bench | TEST_FILE...]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Playwright is installed (default: ~/.cache/metaharness-tests)
#   CHROMIUM                the browser (default: chromium on the path, installed from Debian if absent)
#   SCREENSHOTS             a folder for pictures of each page: desktop and phone, light and dark
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

playwright=1.64.1

if ! command -v "${CHROMIUM:-chromium}" >/dev/null; then
  if [ -n "${CHROMIUM:-}" ] || [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    fail "${CHROMIUM:-chromium} is missing: install Chromium, or set CHROMIUM to it"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

tools=$cache/report-playwright$playwright
install_node "$tools" "playwright-core@$playwright"

METAHARNESS=$binary CHROMIUM=$(command -v "${CHROMIUM:-chromium}") NODE_PATH=$tools/node_modules
export METAHARNESS CHROMIUM NODE_PATH
case ${1:-} in
  "") node --test --test-reporter=spec "$root"/tests/report/*.test.cjs ;;
  *.test.cjs) node --test --test-reporter=spec "$@" ;;
  --bench) node "$root/benches/report.cjs" ;;
  *) fail "unknown argument $1: give --bench, files of tests/report/, or nothing" ;;
esac
