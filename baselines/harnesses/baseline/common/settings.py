"""Reads harness.json and the variables that override it."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from common.errors import UsageError

ROOT = Path(__file__).resolve().parent.parent
VARIABLES = {
    "harness": "HARNESS",
    "api": "HARNESS_API",
    "max_turns": "HARNESS_MAX_TURNS",
    "reasoning_effort": "HARNESS_REASONING_EFFORT",
}
EFFORTS = ["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Settings:
    harness: str
    api: str
    max_turns: int
    reasoning_effort: str

    @staticmethod
    def load() -> Settings:
        try:
            saved = json.loads((ROOT / "harness.json").read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read harness.json: {error}") from error
        if not isinstance(saved, dict) or saved.keys() != VARIABLES.keys():
            raise UsageError(f"harness.json must be an object with the keys {', '.join(VARIABLES)}")

        def read(key: str, choices: list[str] | None = None) -> str:
            override = os.environ.get(VARIABLES[key])
            value = (override or str(saved[key])).strip()
            if value in choices if choices else value.isdecimal() and int(value) > 0:
                return value
            place = VARIABLES[key] if override else f"harness.json: `{key}`"
            fix = f"one of {', '.join(choices)}" if choices else "a whole number above 0"
            raise UsageError(f"{place} is `{value}`; make it {fix}")

        names = sorted(path.stem for path in (ROOT / "harnesses").glob("[!_]*.py"))
        apis = ["openai", "anthropic"]
        effort = read("reasoning_effort", EFFORTS)
        return Settings(read("harness", names), read("api", apis), int(read("max_turns")), effort)
