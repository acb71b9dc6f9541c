# Continues a project's search every night, and opens a pull request if the verdict is `improved`.
# Copy it to .github/workflows/nightly.yml, and set the variable METAHARNESS_SOURCE and the agent's secret.
name: Nightly optimization

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      afresh:
        description: Start at the baseline, and forget the earlier nights
        type: boolean

permissions: {}

concurrency:
  group: metaharness-nightly

defaults:
  run:
    shell: bash

env:
  PROJECT: . # The folder of metaharness.json
  BACKEND: claude
  AGENT_PACKAGE: "@anthropic-ai/claude-code@2.1.358"
  MAX_USD: 20 # For one night
  MAX_TIME: 4h # Leaves time for the last round and the verdict
  RUN: nightly-${{ github.run_id }}-${{ github.run_attempt }}

jobs:
  # The agent runs shell commands in this job, so its token can only read.
  optimize:
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    permissions:
      actions: read
      contents: read
      pull-requests: read
    outputs:
      improved_run: ${{ steps.verdict.outputs.improved_run }}
    steps:
      - name: Spend nothing while an earlier winner waits for review
        id: gate
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          waiting=$(gh pr list --state open --limit 1000 --json headRefName,isCrossRepository,url | jq -r '
            .[] | select((.isCrossRepository | not) and (.headRefName | startswith("metaharness/nightly-"))) | .url')
          if [ -n "$waiting" ]; then
            echo "No run tonight. Merge or close $waiting first." | tee -a "$GITHUB_STEP_SUMMARY"
          else
            echo go=true >> "$GITHUB_OUTPUT"
          fi

      - uses: actions/checkout@v6
        if: steps.gate.outputs.go
        with:
          fetch-depth: 0 # Agent tasks name old commits
          persist-credentials: false

      - name: Install metaharness and the agent
        if: steps.gate.outputs.go
        env:
          SOURCE: ${{ vars.METAHARNESS_SOURCE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${SOURCE:?Set the repository variable METAHARNESS_SOURCE}"
          mkdir "$RUNNER_TEMP/bin" "$RUNNER_TEMP/out"
          ln -s "$RUNNER_TEMP/venv/bin/metaharness" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          if [ -n "$AGENT_PACKAGE" ]; then npm install --global "$AGENT_PACKAGE"; fi
          # Ubuntu restricts user namespaces, which the sandbox needs to hide the held-out tasks.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      # Install what your tasks need here.

      - name: Fetch the newest saved run
        id: earlier
        if: steps.gate.outputs.go && !inputs.afresh
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          file=${GITHUB_WORKFLOW_REF%%@*}
          # A fork's pull request can also run this file, from a branch of the same name, but not by these events.
          nights=$(gh run list --workflow "${file##*/}" --branch "$GITHUB_REF_NAME" --limit 100 --json databaseId,event |
            jq '.[] | select(.event == "schedule" or .event == "workflow_dispatch") | .databaseId')
          # The run holds the held-out answers. Inside the project, the sandbox hides it from the agent.
          saved=$PROJECT/.earlier-night
          for night in $nights; do
            name=$(gh api "repos/$GH_REPO/actions/runs/$night/artifacts" | jq -r '
              .artifacts | map(select((.expired | not) and (.name | startswith("nightly-")))) | max_by(.created_at).name // ""')
            [ -n "$name" ] || continue
            state=$(gh pr list --state all --head "metaharness/$name" --json isCrossRepository,state |
              jq -r 'map(select(.isCrossRepository | not))[0].state')
            if [ "$state" = CLOSED ]; then
              echo "The winner of $name was closed unmerged." | tee -a "$GITHUB_STEP_SUMMARY"
              break
            fi
            gh run download "$night" --name "$name" --dir "$saved"
            if [ -f "$saved/run.tar.gz" ]; then
              tar -xzf "$saved/run.tar.gz" -C "$saved"
              find "$saved" -maxdepth 1 -type f -delete
              scored=$(metaharness ledger "$saved/$name" --json | jq 'any(.is_best and .valid)')
              if [ "$scored" = true ]; then
                echo "from=$saved/$name" >> "$GITHUB_OUTPUT"
                echo "Continuing from $name." | tee -a "$GITHUB_STEP_SUMMARY"
                exit 0
              fi
            fi
            rm -rf "$saved" # That night failed before it had a score.
          done
          echo "Starting afresh, with no earlier run." | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Optimize
        id: optimize
        if: steps.gate.outputs.go
        timeout-minutes: 330 # Below the job's limit, so that an unfinished run is saved too
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          FROM: ${{ steps.earlier.outputs.from }}
        run: |
          exec metaharness optimize "$PROJECT" --run-name "$RUN" ${FROM:+--from "$FROM"} --backend "$BACKEND" \
            --max-usd "$MAX_USD" --max-time "$MAX_TIME" -j 2 --json > "$RUNNER_TEMP/out/summary.json"

      - name: Commit the winner, if it is better
        id: verdict
        if: steps.gate.outputs.go
        run: |
          cd "$PROJECT"
          { echo '```'; metaharness inspect "$RUN"; echo '```'; } >> "$GITHUB_STEP_SUMMARY"
          [ "$(jq -r .verdict.status "$RUNNER_TEMP/out/summary.json")" = improved ] || exit 0
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          metaharness apply "$RUN" --branch "metaharness/$RUN"
          git bundle create "$RUNNER_TEMP/out/winner.bundle" "HEAD..metaharness/$RUN"
          echo "improved_run=$RUN" >> "$GITHUB_OUTPUT"

      # A plain artifact would lose links, modes and hidden files.
      - name: Pack the run, however it ended
        if: always() && steps.optimize.outcome != 'skipped'
        run: |
          cd "$PROJECT"
          folder=$(metaharness inspect "$RUN" | sed -n 's/^run_dir=//p')
          tar -czf "$RUNNER_TEMP/out/run.tar.gz" -C "$(dirname "$folder")" "$RUN"
          metaharness report "$RUN" --out "$RUNNER_TEMP/out/report.html"

      - uses: actions/upload-artifact@v7
        if: always() && steps.optimize.outcome != 'skipped'
        with:
          name: ${{ env.RUN }}
          path: ${{ runner.temp }}/out
          retention-days: 30

  # This job can write. It has no model key, and runs none of the winner's code.
  propose:
    needs: optimize
    if: needs.optimize.outputs.improved_run
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    env:
      RUN: ${{ needs.optimize.outputs.improved_run }} # The same if only this job is run again
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          name: ${{ env.RUN }}
          path: ${{ runner.temp }}/out
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          LOG: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: |
          branch=metaharness/$RUN
          git fetch "$RUNNER_TEMP/out/winner.bundle" "$branch:$branch"
          git push origin "$branch"
          {
            echo '````text'
            git log -1 --format=%b "$branch"
            echo '````'
            echo "The report and the run folder: $LOG"
          } > "$RUNNER_TEMP/body.md"
          gh pr create --base "$GITHUB_REF_NAME" --head "$branch" \
            --title "Improve the harness ($RUN)" --body-file "$RUNNER_TEMP/body.md"
