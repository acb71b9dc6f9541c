#!/usr/bin/env bash
# Prints the gain that `metaharness check` says N held-out agent tasks can show: the table in docs/agents-md-guide.md.
# No model is called. The solver is a script that passes each task with probability one half.
#
# Usage: scripts/detectable-gain.sh [N...]
#   METAHARNESS  the binary (default: target/debug/metaharness)
set -euo pipefail

binary=$(realpath "${METAHARNESS:-$(dirname "$0")/../target/debug/metaharness}")
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$project"
git init --quiet
touch AGENTS.md
git add .
git -c user.name=test -c user.email=test@localhost commit --quiet -m Start

tasks() {
  for n in $(seq "$2"); do
    echo "{\"id\": \"$1$n\", \"type\": \"agent\", \"prompt\": \"Flip.\", \"commit\": \"HEAD\", \"check\": \"test -e heads\"}"
  done
}

cat >metaharness.json <<'JSON'
{
  "objective": "None.", "baseline_dir": ".", "allowed_write_paths": ["AGENTS.md"],
  "test_tasks_file": "test_tasks.json", "default_backend": "command",
  "backends": {"command": {"command": "echo $METAHARNESS_TASK_ID $METAHARNESS_SEED | sha256sum | grep -q '^[0-7]' && touch heads; true"}}
}
JSON
tasks search 40 >tasks.json
[ $# -gt 0 ] || set -- 10 20 40 80 160
for count; do
  tasks test "$count" >test_tasks.json
  "$binary" check -j 2 | grep -E 'noise|detectable gain'
done
