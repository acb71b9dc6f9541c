"""Has agents build each task's two features, and answers with the merged files.

Speaks metaharness's `jsonl` protocol. harness.json holds the settings; the variables TOPOLOGY,
AGENT and AGENT_MODEL replace them, and AGENT_COMMAND names a program to use as the agent.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from crew.agents import Agents, Unavailable
from crew.job import Job, MergeConflict

HERE = Path(__file__).resolve().parent
# Tells metaharness that the fault is not the harness's, so that nothing is scored.
TEMPORARY_FAILURE = 75


def solve(repo: str, features: list[str]) -> dict[str, object]:
    """Runs the chosen topology on one task."""
    settings = json.loads((HERE / "harness.json").read_text(encoding="utf-8"))
    name = os.environ.get("TOPOLOGY", settings["topology"])
    module = name.replace("+", "_").replace("-", "_")
    if not (HERE / "topologies" / f"{module}.py").is_file():
        raise Unavailable(f"no topology {name!r}: add topologies/{module}.py, or correct the name")
    agents = Agents(
        cli=os.environ.get("AGENT", settings["agent"]),
        model=os.environ.get("AGENT_MODEL", settings["model"]),
        command=os.environ.get("AGENT_COMMAND"),
        seconds=settings["agent_seconds"],
    )
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="crew-") as scratch:
        job = Job(HERE / "repos" / repo, features, agents, Path(scratch).resolve())
        output: dict[str, object]
        try:
            output = {"files": import_module(f"topologies.{module}").run(job).files()}
        except MergeConflict as conflict:
            output = {"files": {}, "problem": str(conflict)}
    metrics = {"seconds": time.monotonic() - started, "conflicts": job.conflicts}
    return {"output": output, "metrics": metrics | agents.metrics()}


def main() -> None:
    for line in sys.stdin:
        case = json.loads(line)
        try:
            answer = solve(case["input"]["repo"], case["input"]["features"])
        except Unavailable as error:
            print(error, file=sys.stderr)
            sys.exit(TEMPORARY_FAILURE)
        print(json.dumps({"id": case["id"], **answer}), flush=True)


if __name__ == "__main__":
    main()
