#!/usr/bin/env bash
# Opens reports in headless browsers: the tests in tests/report/, or the benchmark of a run of 1,000 candidates.
#
# Usage: scripts/test-report.sh [--bench | TEST_FILE...]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where Playwright is installed (default: ~/.cache/metaharness-tests)
#   BROWSERS                those that run the tests (default: "chromium firefox"); the benchmark uses Chromium
#   CHROMIUM, FIREFOX       their programs (default: chromium and firefox-esr, installed from Debian if absent)
#   SCREENSHOTS             a folder for pictures of each page: desktop and phone, light and dark
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

playwright=1.64.1
browsers=${BROWSERS:-chromium firefox}
case ${1:-} in
  "") command=(node --test --test-reporter=spec "$root"/tests/report/*.test.cjs) ;;
  *.test.cjs) command=(node --test --test-reporter=spec "$@") ;;
  --bench)
    command=(node "$root/benches/report.cjs")
    browsers=chromium
    ;;
  *) fail "unknown argument $1: give --bench, files of tests/report/, or nothing" ;;
esac

# install_program PROGRAM PACKAGE
install_program() {
  ! command -v "$1" >/dev/null || return 0
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    fail "$1 is missing: install the package $2"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" fonts-dejavu-core >/dev/null
}

install_program rsvg-convert librsvg2-bin
tools=$cache/report-playwright$playwright
install_node "$tools" "playwright-core@$playwright"

for browser in $browsers; do
  case $browser in
    chromium) package=chromium program=${CHROMIUM:-chromium} ;;
    firefox) package=firefox-esr program=${FIREFOX:-firefox-esr} ;;
    *) fail "unknown browser $browser in BROWSERS: give chromium or firefox" ;;
  esac
  [ "$program" != "$package" ] || install_program "$program" "$package"
  need "$program"
  echo "== $browser"
  (isolated "$(dirname "$(command -v node)"):$(dirname "$(command -v rsvg-convert)")" \
    BROWSER_NAME="$browser" BROWSER_PROGRAM="$(command -v "$program")" NODE_PATH="$tools/node_modules" \
    SCREENSHOTS="${SCREENSHOTS:-}" "${command[@]}")
done
