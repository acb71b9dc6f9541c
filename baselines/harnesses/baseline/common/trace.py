"""Appends a trial's tool calls, stop reason and counts to its trace, a JSON line each."""

from __future__ import annotations

import json
from collections import Counter


class Trace:
    def __init__(self, path: str | None) -> None:
        self.path = path
        # Tokens and model calls are not counted here: the gateway meters those.
        self.counts = Counter({"tool_calls": 0})

    def event(self, name: str, **details: object) -> None:
        self._append({"event": name, **details})

    def count(self, metric: str) -> None:
        self.counts[metric] += 1

    def stop(self, harness: str, reason: str) -> None:
        self.event("stop", harness=harness, reason=reason)
        self._append({"metrics": self.counts})

    def _append(self, line: dict[str, object]) -> None:
        if self.path:
            with open(self.path, "a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
