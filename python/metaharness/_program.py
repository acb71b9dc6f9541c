"""Finds the `metaharness` program, and runs its reporting commands."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

from ._errors import Error


def find_program() -> str:
    """The program of this package's own wheel. Only a package without one looks on `PATH`."""
    site = str(Path(__file__).parent.parent)
    for distribution in metadata.distributions(name="metaharness-cli", path=[site]):
        for file in distribution.files or []:
            path = Path(str(file.locate())).resolve()
            if file.name == "metaharness" and path.is_file():
                return str(path)
    found = shutil.which("metaharness")
    if found is None:
        raise Error(
            "the `metaharness` program is neither installed with this package nor on PATH; "
            "install metaharness-cli again"
        )
    return found


def environment() -> dict[str, str]:
    """Jupyter forces colour on a kernel's programs, but their messages are read here."""
    return {name: value for name, value in os.environ.items() if name != "CLICOLOR_FORCE"}


def query(command: str, *arguments: str) -> Any:  # noqa: ANN401
    """Runs a command with `--json`, and returns what it has printed."""
    done = subprocess.run(
        [find_program(), command, "--json", *arguments],
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise failure(done.stderr, done.returncode)
    return json.loads(done.stdout)


def failure(stderr: str, status: int) -> Error:
    """The program's own message, without the progress before it."""
    _, marker, message = f"\n{stderr}".partition("\nerror: ")
    if marker:
        return Error(message.strip())
    return Error(f"metaharness ended with status {status}\n{stderr[-2000:]}".strip())
