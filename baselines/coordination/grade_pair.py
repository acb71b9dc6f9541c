"""Grades a merged repository: it passes when both features work, alone and together.

Usage: python3 grade_pair.py CHECKS, with {"id", "output": {"files", "problem"}} on stdin.
"""

from __future__ import annotations

import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKS = ("unchanged", "first", "second", "together")
# Printed after a check, so that code which exits early does not pass.
REACHED_THE_END = "the check reached its end"


def failure(checks: Path, name: str, folder: Path) -> str | None:
    """Why one check fails on the files in `folder`, if it does."""
    command = [sys.executable, "-B", str(Path(__file__).resolve()), str(checks), name]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        return f"{name}: timed out"
    if done.returncode == 0 and done.stdout.rstrip().endswith(REACHED_THE_END):
        return None
    # Only the kind of error: a proposer reads this, and the checks are hidden from it.
    last_line = (done.stderr.strip().splitlines() or ["exited early"])[-1]
    return f"{name}: {last_line.split(':')[0]}"


def failures(checks: Path, output: object) -> list[str]:
    """What is wrong with a harness's answer."""
    if not isinstance(output, dict) or not isinstance(output.get("files"), dict):
        return ['the output has no object "files"']
    if output.get("problem"):
        return [str(output["problem"])]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name, text in output["files"].items():
            file = (folder / name).resolve()
            if folder not in file.parents:
                return [f"{name} is outside the repository"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(str(text), encoding="utf-8")
        return [found for name in CHECKS if (found := failure(checks, name, folder))]


def main() -> None:
    if len(sys.argv) == 3:
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_path(sys.argv[1])[sys.argv[2]]()
        print(REACHED_THE_END)
        return
    case = json.load(sys.stdin)
    found = failures(Path(sys.argv[1], f"check_{case['id']}.py").resolve(), case["output"])
    print(json.dumps({"score": int(not found), "feedback": "; ".join(found)}))


if __name__ == "__main__":
    main()
