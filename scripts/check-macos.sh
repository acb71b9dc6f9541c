#!/usr/bin/env bash
# From Linux, type-checks and lints every target for macOS on Arm. Nothing is linked or run, and no C is compiled.
# The toolchain is conda-forge's, since its standard library for macOS must match the compiler exactly.
#
# Usage: scripts/check-macos.sh
#   METAHARNESS_TEST_CACHE  where the toolchain and its output go (default: ~/.cache/metaharness-tests)
set -euo pipefail
needs_binary=no
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/lib/common.sh"

version=1.96.0 target=aarch64-apple-darwin
tools=$cache/macos-rust$version
install_conda "$tools" --no-deps "rust=$version" "rust-std-$target=$version" \
  "rust-std-$(uname -m)-unknown-linux-gnu=$version"

# Build scripts want a C compiler for the target. A check reads nothing that it would make.
printf '#!/bin/sh\n' >"$tools/bin/no-compiler"
# shellcheck disable=SC2016
printf '#!/bin/sh\ntouch "$2"\n' >"$tools/bin/no-archiver"
chmod +x "$tools/bin/no-compiler" "$tools/bin/no-archiver"

cd "$root"
PATH=$tools/bin:$PATH CARGO_TARGET_DIR=$tools/target CARGO_INCREMENTAL=0 \
  CC_aarch64_apple_darwin=no-compiler AR_aarch64_apple_darwin=no-archiver \
  cargo clippy --quiet --locked --all-targets --target "$target" -- -D warnings
echo "The code checks for $target."
