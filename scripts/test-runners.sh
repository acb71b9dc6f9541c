#!/usr/bin/env bash
# Runs tests/runners/test_*.py: makes and scores tasks in small generated repositories, with the real pytest, Cargo, Go,
# Vitest, Jest and `node --test`. Their packages are fetched first, and the tests get a network with nothing but loopback.
#
# Usage: scripts/test-runners.sh [unittest arguments, such as -k Cargo]
#   METAHARNESS             the binary to test (default: target/debug/metaharness)
#   METAHARNESS_TEST_CACHE  where the tools are installed (default: ~/.cache/metaharness-tests)
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

vitest=3.2.7
jest=30.5.2
python_packages=(pytest==8.4.2 setuptools==84.2.1 polib==1.2.0)

# download_wheels FOLDER PACKAGE...: fills a folder that pip can install from, once.
download_wheels() (
  unless_installed "$1"
  python3 -m venv --clear "$1"
  "$1/bin/pip" download --quiet --disable-pip-version-check --dest "$1/wheels" "${@:2}"
  touch "$1/installed"
)

# lock_package FOLDER PACKAGE: leaves a lock file, and a cache from which `npm ci` can install it offline.
lock_package() {
  install_node "$1" --cache "$1/cache" --omit-lockfile-registry-resolved=false --save-dev --save-exact "$2"
}

need python3 rustc node
python=$(python3 -c 'import sys; print(sys.executable)')
wheels=$cache/runners-wheels-$({ python3 -VV; echo "${python_packages[*]}"; } | sha256sum | cut -c1-12)
download_wheels "$wheels" "${python_packages[@]}"
install_uv
install_go
lock_package "$cache/runners-vitest$vitest" "vitest@$vitest"
lock_package "$cache/runners-jest$jest" "jest@$jest"

# rustup's proxies need the real home, so the toolchain behind them goes on the path.
isolated "$go:$(rustc --print sysroot)/bin:$(dirname "$(node -p process.execPath)")" \
  PYTHONPATH="$root/scripts/lib" "${go_variables[@]}" WHEELS="$wheels/wheels" UV_FOLDER="$uv" \
  VITEST_PACKAGE="$cache/runners-vitest$vitest" JEST_PACKAGE="$cache/runners-jest$jest" \
  "$python" -B -m unittest discover --verbose --start-directory "$root/tests/runners" "$@"
