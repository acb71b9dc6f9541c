# Judges each pull request that changes the harness, comments with the verdict, and fails if it is `regressed`.
# Copy it to .github/workflows/verify.yml, and set the variable METAHARNESS_SOURCE and the agent's secret.
name: Verify the harness

on:
  pull_request:
    paths: # Those of `allowed_write_paths`
      - AGENTS.md
      - CLAUDE.md
      - .claude/**

permissions: {}

concurrency:
  group: metaharness-verify-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PROJECT: . # The folder of metaharness.json
  BACKEND: claude
  AGENT_PACKAGE: "@anthropic-ai/claude-code@2.1.358"
  MAX_USD: 30 # For one push

jobs:
  # The agent runs shell commands in this job, so its token can only read.
  verify:
    if: github.event.pull_request.head.repo.fork != true # A fork gets no secret
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    permissions:
      contents: read
    outputs:
      status: ${{ steps.verify.outputs.status }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # Agent tasks name old commits
          persist-credentials: false

      - name: Install metaharness and the agent
        env:
          SOURCE: ${{ vars.METAHARNESS_SOURCE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${SOURCE:?Set the repository variable METAHARNESS_SOURCE}"
          mkdir "$RUNNER_TEMP/bin" "$RUNNER_TEMP/out"
          ln -s "$RUNNER_TEMP/venv/bin/metaharness" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          if [ -n "$AGENT_PACKAGE" ]; then npm install --global "$AGENT_PACKAGE"; fi
          # Ubuntu restricts user namespaces, which the sandbox needs to hide the solutions.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      # Install what your tasks need here.

      # The checkout is the pull request merged into its base, which is that commit's first parent.
      - name: Verify
        id: verify
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          status=0 comment=$RUNNER_TEMP/out/comment.md
          metaharness verify "$PROJECT" --against "$(git rev-parse --short HEAD^1)" --backend "$BACKEND" \
            --max-usd "$MAX_USD" -j 2 --markdown --fail-on regressed > "$comment" || status=$?
          cat "$comment" >> "$GITHUB_STEP_SUMMARY"
          if [ "$status" != 0 ] && [ "$status" != 3 ]; then exit "$status"; fi
          echo "status=$status" >> "$GITHUB_OUTPUT"

      - uses: actions/upload-artifact@v7
        with:
          name: verdict
          path: ${{ runner.temp }}/out
          overwrite: true

  # This job can write. It has no model key, and runs none of the pull request's code.
  comment:
    needs: verify
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: verdict
          path: ${{ runner.temp }}/out
      - name: Comment, and fail if the harness got worse
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          STATUS: ${{ needs.verify.outputs.status }}
        run: |
          gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/out/comment.md"
          exit "$STATUS"
