# A tag such as v0.1.0 makes a draft release with binaries, wheels and the sdist. Started by hand, this only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST: "1.95"
  MATURIN: v1.16.0

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    # macOS is not supported yet, so its failure leaves a draft with the Linux files.
    continue-on-error: ${{ startsWith(matrix.runner, 'macos') }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # On Linux this builds in a container with glibc 2.28, so that the program runs on older systems.
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: ${{ env.MATURIN }}
          rust-toolchain: ${{ env.RUST }}
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out wheels
      - name: Try the wheel
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index wheels/*.whl
          cd "$RUNNER_TEMP"
          found=$(venv/bin/metaharness --version)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$found" != "metaharness ${GITHUB_REF_NAME#v}" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but this is $found. Change the version in Cargo.toml."
            exit 1
          fi
          venv/bin/metaharness init --example router
          venv/bin/metaharness optimize router --json | jq -e '.verdict | .status == "improved" and .on == "test"'
      - name: Pack the wheel's program by itself
        env:
          TARGET: ${{ matrix.target }}
        run: |
          mkdir dist "metaharness-$TARGET"
          cp "$RUNNER_TEMP/venv/bin/metaharness" README.md LICENSE-* "metaharness-$TARGET"
          tar -czf "dist/metaharness-$TARGET.tar.gz" "metaharness-$TARGET"
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: ${{ env.MATURIN }}
          rust-toolchain: ${{ env.RUST }}
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist-sdist
          path: dist
          if-no-files-found: error

  draft:
    if: github.event_name == 'push'
    needs: [build, sdist]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          cd dist
          sha256sum -- * > ../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./* ../SHA256SUMS
