# The tests that take too long for .ci/run, and those whose result changes with other people's releases.
name: Weekly

on:
  schedule:
    - cron: "23 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: openai/human-eval
          ref: 6d43fb980f9fee3c892a914eda09951f772ad10d
          path: human-eval
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
          init-shell: none
      - name: Move HumanEval out of the checkout
        run: |
          mkdir -p "$RUNNER_TEMP/data/humaneval"
          mv human-eval/data/HumanEval.jsonl.gz "$RUNNER_TEMP/data/humaneval"
          rm -rf human-eval
      - name: Allow user namespaces, for the sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install Rust and build
        run: |
          echo "$RUNNER_TEMP/micromamba" >> "$GITHUB_PATH"
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo build --locked
      - name: Kill runs 200 times
        run: METAHARNESS_KILLS=200 cargo test --locked --test cli crashes
      - name: Run 200 searches with faults
        run: scripts/test-faults.sh --full
      - name: Run every test with a real model
        run: METAHARNESS_DATA="$RUNNER_TEMP/data" scripts/test-model.sh --full
      - name: Install an optimized build by each route
        run: scripts/test-install.sh --release

  newest-agents:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
          init-shell: none
      - name: Allow user namespaces, for the sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install Rust and build
        run: |
          echo "$RUNNER_TEMP/micromamba" >> "$GITHUB_PATH"
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo build --locked
      - name: Test the latest release of each agent CLI
        run: scripts/test-agents.sh --newest
