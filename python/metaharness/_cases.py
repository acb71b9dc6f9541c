"""Divides the cases, and describes them in JSON. The cases themselves stay in this process."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

PARTS = ("search", "selection", "test")
# As for the config's `auto_split`: fewer cases cannot show a gain.
FEWEST_HELD_OUT = 6


@dataclass(frozen=True)
class Case:
    id: str
    value: Any
    description: object
    digest: str


def divide(
    cases: Iterable[Any],
    test_cases: Iterable[Any] | None,
    split: Mapping[str, float] | None,
    seed: object,
) -> dict[str, list[Case]]:
    """The cases of each part that has any.

    The program's own `split` would need the held-out cases in a file, which only a sandbox hides.
    """
    pool = read_cases(cases, "cases", "")
    if split is None:
        holds_out = test_cases is None and len(pool) // 2 >= FEWEST_HELD_OUT
        split = {"search": 0.5, "test": 0.5} if holds_out else {"search": 1}
    check_split(split, test_cases is not None)
    # Equal cases end up next to each other, and so nearly always in one part.
    pool.sort(key=lambda case: (digest([seed, case.digest]), digest([seed, case.id])))
    parts = {}
    start, share = 0, 0.0
    for name in PARTS:
        if not split.get(name):
            continue
        share += split[name]
        end = math.floor(share * len(pool) + 0.5)
        if end == start:
            raise ValueError(f"`split` leaves none of the {len(pool)} cases for {name!r}")
        parts[name] = sorted(pool[start:end], key=lambda case: int(case.id.split("-")[0]))
        start = end
    if test_cases is not None:
        parts["test"] = read_cases(test_cases, "test_cases", "test-")
    warn_of_overlap(parts)
    return parts


def check_split(split: Mapping[str, float], has_test_cases: bool) -> None:
    is_sound = (
        isinstance(split, Mapping)
        and all(name in PARTS and share >= 0 for name, share in split.items())
        and split.get("search", 0) > 0
        and math.isclose(sum(split.values()), 1)
    )
    if not is_sound:
        raise ValueError(
            f"`split` is {split!r}; give shares of 'search', 'selection' and 'test' that add up "
            "to 1, such as {'search': 0.7, 'test': 0.3}"
        )
    if has_test_cases and split.get("test"):
        raise ValueError("give `test_cases` or a share of 'test' in `split`, and not both")


def warn_of_overlap(parts: dict[str, list[Case]]) -> None:
    seen = {case.digest for case in parts["search"]}
    for name in PARTS[1:]:
        count = sum(case.digest in seen for case in parts.get(name, []))
        if count:
            message = f"{count} of the {name} cases are also search cases, which proposers see"
            warnings.warn(message, stacklevel=4)


def read_cases(cases: Any, argument: str, prefix: str) -> list[Case]:  # noqa: ANN401
    # A loop over a data frame of Polars or pandas would give its columns.
    if hasattr(cases, "to_dicts"):
        cases = cases.to_dicts()
    elif hasattr(cases, "columns") and hasattr(cases, "to_dict"):
        cases = cases.to_dict("records")
    if isinstance(cases, (str, bytes, Mapping, set, frozenset)) or not isinstance(cases, Iterable):
        raise TypeError(f"`{argument}` is a {type(cases).__name__}; give a list of cases")
    found = []
    for position, value in enumerate(cases):
        description = describe(value)
        hashed = digest(description)
        # The hash in the id lets `--from` recognize a case that has moved to another part.
        found.append(Case(f"{prefix}{position}-{hashed[:12]}", value, description, hashed))
    if not found:
        raise ValueError(f"`{argument}` is empty; give at least one case")
    return found


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def describe(value: Any, around: tuple[int, ...] = ()) -> object:  # noqa: ANN401
    """A value as strict JSON. A resume compares it, so it must be the same in each process."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if id(value) in around:
        return "..."
    around = (*around, id(value))
    if isinstance(value, Mapping):
        return {str(describe(key, around)): describe(it, around) for key, it in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return describe(value._asdict(), around)
    if isinstance(value, (list, tuple)):
        return [describe(item, around) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((describe(item, around) for item in value), key=json.dumps)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value) if field.repr]
            return describe({name: getattr(value, name) for name in names}, around)
        for method in ("to_dict", "tolist"):
            if hasattr(value, method):
                return describe(getattr(value, method)(), around)
        if repr(value) == object.__repr__(value) and hasattr(value, "__dict__"):
            public = {name: it for name, it in vars(value).items() if not name.startswith("_")}
            return describe(public, around)
    return describe(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)))
