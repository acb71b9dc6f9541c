"""Answers one task: the task on stdin, the answer on stdout. With --check, only loads the harness.

harness.json chooses the harness, the API, the turn cap and the reasoning effort. HARNESS,
HARNESS_API, HARNESS_MAX_TURNS and HARNESS_REASONING_EFFORT override it.
"""

from __future__ import annotations

import importlib
import os
import sys

from common.errors import HarnessError, UsageError
from common.model import Model, load_api
from common.settings import Settings
from common.task import Task
from common.trace import Trace
from common.trial import Result, Trial


def answer(settings: Settings, trace: Trace) -> None:
    harness = importlib.import_module(f"harnesses.{settings.harness}")
    task = Task.parse(sys.stdin.buffer.read())
    if task.kind not in harness.TASKS:
        raise UsageError(
            f"{settings.harness} does not take {task.kind} tasks; choose another harness, "
            f"or a tasks_file with only {' and '.join(harness.TASKS)} tasks"
        )
    model = Model(load_api(settings)(), task.role, trace)
    result: Result = harness.run(Trial(task, model, trace, settings.max_turns))
    trace.stop(settings.harness, result.stop)
    sys.stdout.buffer.write(task.output(result.answer).encode(errors="replace") + b"\n")


def main() -> int:
    trace = Trace(os.environ.get("METAHARNESS_TRACE_FILE"))
    try:
        if sys.argv[1:] not in ([], ["--check"]):
            raise UsageError("usage: python3 run.py [--check] < TASK")
        settings = Settings.load()
        if sys.argv[1:]:
            load_api(settings)
            for module in (f"harnesses.{settings.harness}", "common.tools", "pytest"):
                importlib.import_module(module)
            return 0
        try:
            answer(settings, trace)
        except HarnessError as error:
            trace.stop(settings.harness, error.stop)
            raise
    except HarnessError as error:
        print(f"run.py: {error}", file=sys.stderr)
        return error.status
    except ModuleNotFoundError as error:
        print(f"run.py: {error}; run pip install -r requirements.txt", file=sys.stderr)
        return UsageError.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
