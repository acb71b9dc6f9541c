"""Runs hidden tests against solution.py, for the `pytest` grader.

Standard input holds {"mark", "tests"}. Each result is a line of standard output that starts with
the mark, so neither what the solution prints nor how the process exits can pass for one.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any, Protocol

IMPORT = (
    "globals().update({name: value for name, value in vars(__import__('solution')).items()"
    " if not name.startswith(('__', 'pytest'))})"
)


class Report(Protocol):
    """What is used of pytest's reports."""

    nodeid: str
    when: str
    passed: bool
    longrepr: object


class Reporter:
    """A pytest plugin that says what is to run and how each test went."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.out = os.dup(1)

    def say(self, **fields: object) -> None:
        os.write(self.out, f"\n{self.mark}{json.dumps(fields)}\n".encode())

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        # Tests that came with the solution are not the hidden ones.
        items[:] = [
            item for item in items if getattr(item.cls or item.obj, "__module__", "") != "solution"
        ]
        for item in items:
            self.say(event="collected", name=item.nodeid.partition("::")[2])

    def pytest_collectreport(self, report: Report) -> None:
        if not report.passed:
            self.say(event="broken", message=str(report.longrepr)[-600:])

    def pytest_runtest_logreport(self, report: Report) -> None:
        name = report.nodeid.partition("::")[2]
        if not report.passed:
            self.say(event="failed", name=name, message=str(report.longrepr)[-600:])
        elif report.when == "call":
            self.say(event="passed", name=name)


def fault_of(tests: str) -> str | None:
    """Why the tests cannot be loaded whatever the solution is."""
    try:
        statements = ast.parse(tests).body
    except SyntaxError as error:
        return f"SyntaxError: {error.msg} (line {error.lineno})"
    if "sys.path" in tests:
        return None
    names = [
        alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names
    ]
    names += [
        node.module for node in statements if isinstance(node, ast.ImportFrom) and node.module
    ]
    for name in names:
        package = name.partition(".")[0]
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            return f"No module named {package!r}"
    return None


def main() -> None:
    order = json.loads(sys.stdin.buffer.read())
    pytest = __import__("pytest")
    lines = order["tests"].split("\n")
    futures = [at + 1 for at, line in enumerate(lines) if line.startswith("from __future__")]
    lines.insert(max(futures, default=0), IMPORT)
    Path("test_solution.py").write_text("\n".join(lines), encoding="utf-8")
    Path("pytest.ini").write_text("[pytest]\n")
    reporter = Reporter(order["mark"])
    reporter.say(event="ready", fault=fault_of(order["tests"]))
    options = [
        "-q",
        "--tb=short",
        "--capture=no",
        "--color=no",
        "--noconftest",
        "-p",
        "no:cacheprovider",
    ]
    pytest.main([*options, "test_solution.py"], plugins=[reporter])
    reporter.say(event="done")


if __name__ == "__main__":
    main()
