"""Writes the temporary project that stands for the arguments of `optimize`.

The same arguments give the same tasks and hashed files, which is what lets a run resume.
"""

from __future__ import annotations

import json
import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._cases import Case, digest
from ._relay import SEED_FILE, write_files

# Paths come from variables, since a resume refuses a command that has changed.
RELAY = '"$METAHARNESS_PYTHON" -I -S "$METAHARNESS_RELAY"'
# A call in the caller's process cannot be killed, and a timeout would be scored as 0.
NO_TIMEOUT = 365 * 24 * 3600

# Keys that `config` may not have, and why.
RESERVED = {
    "objective": "use the argument `objective`",
    "baseline_dir": "use the argument `seed`",
    "runs_dir": "use the argument `runs_dir`",
    "jobs": "use the argument `jobs`",
    "tasks_file": "use the argument `cases`",
    "test_tasks_file": "use the argument `test_cases`",
    "selection_tasks_file": "use the argument `split`",
    "split": "use the argument `split`",
    "auto_split": "use the argument `split`",
    "executor": "`evaluate` runs in this process",
    "ray": "`evaluate` runs in this process",
    "model": "`evaluate` calls its model by itself, and a proposer's model goes under 'backends'",
}


def check_config(config: Mapping[str, Any]) -> None:
    for key in config:
        if key in RESERVED:
            raise ValueError(f"`config` cannot have the key {key!r}: {RESERVED[key]}")


def with_relayed_proposer(config: Mapping[str, Any]) -> dict[str, Any]:
    command = {"command": f"{RELAY} propose", "proposal_timeout_seconds": NO_TIMEOUT}
    return {**config, "backends": {**config.get("backends", {}), "command": command}}


def write_project(
    folder: Path,
    seed: dict[str, str],
    parts: dict[str, list[Case]],
    config: Mapping[str, Any],
) -> None:
    write_files(str(folder / "seed"), seed)
    files = {SEED_FILE: digest(seed)}
    keys = {
        "baseline_dir": "seed",
        "allowed_write_paths": list(seed),
        "required_files": [name for name, text in seed.items() if text.strip()],
        **config,
    }
    for part, cases in parts.items():
        prefix = "" if part == "search" else f"{part}_"
        keys[f"{prefix}tasks_file"] = f"{prefix}tasks.json"
        files[f"{prefix}tasks.json"] = json.dumps([task(part, f"{prefix}cases.jsonl")])
        files[f"{prefix}cases.jsonl"] = "".join(row(part, case) for case in cases)
    files["metaharness.json"] = json.dumps(keys, allow_nan=False, default=plain_setting)
    write_files(str(folder), files)
    token = secrets.randbelow(time.time_ns())
    os.utime(folder / SEED_FILE, ns=(token, token))


def plain_setting(value: object) -> object:
    """A path, or a number of NumPy, as JSON can hold it."""
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if hasattr(value, "item"):
        return value.item()
    raise TypeError(f"`config` holds {value!r}, which JSON cannot hold")


def task(part: str, path: str) -> dict[str, object]:
    """A data set, since its trials are saved one by one, and its grader can give no score."""
    return {
        "id": "cases" if part == "search" else f"{part}_cases",
        "type": "dataset",
        "path": path,
        "case_id": "id",
        # A harness that fails is scored as 0, but one that exits with 75 is not scored.
        "command": f"{RELAY} evaluate || exit 75",
        "grader": {"command": f"{RELAY} grade"},
        "timeout_seconds": NO_TIMEOUT,
        # The sandbox shows it to trials and, if any case is held out, hides it from proposers.
        "files": [SEED_FILE],
    }


def row(part: str, case: Case) -> str:
    shown = case.description if part == "search" else f"sha256:{case.digest}"
    # The program refuses a column that is all empty, as that of `cases=[None]` would be.
    if shown is None or not str(shown).strip():
        shown = repr(shown)
    return json.dumps({"id": case.id, "input": shown}) + "\n"
