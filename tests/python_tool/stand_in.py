#!/usr/bin/env python3
"""Stands in for Codex under both tools. Each call takes the next step from the file $STEPS."""

import json
import os
import sys
import time
from pathlib import Path


def solve(kind):
    """Makes the tasks of this type pass."""
    for task in json.loads(Path(os.environ["TASKS"]).read_text()):
        if task["type"] == kind == "file_phrase":
            with open(task["path"], "a") as file:
                file.write("\n" + "\n".join(task["required_phrases"]) + "\n")
        elif task["type"] == kind:
            Path(task["command"].split()[-1]).write_text("exit 0\n")


def main():
    if sys.argv[1] == "--version":
        print("codex-cli 1.2.3")
        return
    sys.stdin.read()
    steps = Path(os.environ["STEPS"])
    step, *rest = steps.read_text().split() or ["idle"]
    steps.write_text(" ".join(rest))
    item = {"id": "1", "type": "agent_message", "text": f"Step: {step}."}
    print(json.dumps({"type": "item.completed", "item": item}), flush=True)
    if step == "crash":
        sys.exit(3)
    elif step == "hang":
        time.sleep(600)
    elif step == "stray":
        Path("stray.txt").write_text("out of scope\n")
    elif step == "blank":
        Path("AGENTS.md").write_text("\n")
    elif step == "cosmetic":
        Path("scripts/notes.txt").write_text("no task reads this\n")
    elif step != "idle":
        solve(step)
    usage = {"input_tokens": 10, "cached_input_tokens": 1, "output_tokens": 5}
    print(json.dumps({"type": "turn.completed", "usage": usage}))


if __name__ == "__main__":
    main()
