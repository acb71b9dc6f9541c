"""What the user's functions get and return, and the checks of what they return."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, SupportsFloat, TypedDict


class _Score(TypedDict):
    score: float


class Evaluation(_Score, total=False):
    """What `evaluate` may return in place of a bare number. Only `score` is required."""

    feedback: str
    metrics: Mapping[str, float]


class Trial(TypedDict):
    """One call of `evaluate`, as `propose` gets it."""

    case: str
    """The case's id: its position in `cases`, from 0, and a hash, as in `17-5d41402abc4b`."""
    input: Any
    """The case itself."""
    score: float
    feedback: str
    metrics: dict[str, float]


class BadResult(Exception):
    """A function has returned something that cannot be used."""


def check_evaluation(value: object) -> Evaluation:
    if not isinstance(value, Mapping):
        return {"score": check_number(value, "the score")}
    unknown = [key for key in value if key not in ("score", "feedback", "metrics")]
    if unknown:
        raise BadResult(f"the key {unknown[0]!r} is unknown; use 'score', 'feedback' and 'metrics'")
    if "score" not in value:
        raise BadResult("the key 'score' is missing")
    feedback = value.get("feedback")
    if not isinstance(feedback, (str, type(None))):
        raise BadResult(f"the feedback is {reprlib.repr(feedback)}, and must be a string")
    metrics = {} if value.get("metrics") is None else value["metrics"]
    if not isinstance(metrics, Mapping) or not all(isinstance(name, str) for name in metrics):
        raise BadResult(f"the metrics are {reprlib.repr(metrics)}, and must map names to numbers")
    return {
        "score": check_number(value["score"], "the score"),
        "feedback": feedback or "",
        "metrics": {name: check_number(it, f"the metric {name!r}") for name, it in metrics.items()},
    }


def check_number(value: object, what: str) -> float:
    # NumPy's strings have a `__float__`, and so do its arrays, whose call then fails.
    if isinstance(value, SupportsFloat) and not isinstance(value, (str, bytes)):
        try:
            if math.isfinite(value):
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    raise BadResult(f"{what} is {reprlib.repr(value)}, and must be a finite number or a bool")


def check_files(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise BadResult(f"{reprlib.repr(value)} is no dict of file names and their texts")
    for name, text in value.items():
        if not isinstance(name, str) or not is_plain_path(name):
            raise BadResult(f"{name!r} is no relative path such as 'prompts/system.txt'")
        if not isinstance(text, str):
            raise BadResult(f"the text of {name!r} is {reprlib.repr(text)}, and must be a string")
    return dict(value)


def is_plain_path(name: str) -> bool:
    path = PurePosixPath(name)
    is_inside = not path.is_absolute() and not {"..", ".git", ".metaharness"} & set(path.parts)
    return is_inside and bool(path.parts) and str(path) == name and "\0" not in name
