"""Runs model-written Python in a scratch folder, with a deadline and without the gateway's token.

This is no sandbox: confining a trial is metaharness's job.
"""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

SCRIPT_SECONDS = 10
TEST_SECONDS = 30
MOST_FILE_BYTES = 16 << 20
MOST_OUTPUT = 3000
INHERITED = ("PATH", "HOME", "PYTHONPATH", "LD_LIBRARY_PATH")


def run_script(code: str) -> tuple[bool, str]:
    return run({"scratch.py": code}, ["scratch.py"], SCRIPT_SECONDS)


def run_pytest(code: str, tests: str) -> tuple[bool, str]:
    files = {
        "solution.py": code,
        "test_solution.py": f"from solution import *\n\n{tests}",
        "pytest.ini": "",
    }
    # -qq leaves out the time taken, which would make prompts differ between repeats.
    return run(files, ["-m", "pytest", "-qq", "--tb=short", "test_solution.py"], TEST_SECONDS)


def limit_files() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_FILE_BYTES, MOST_FILE_BYTES))


def run(files: dict[str, str], arguments: list[str], seconds: float) -> tuple[bool, str]:
    """Whether the program succeeded, and the end of its output."""
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    env.update(PYTHONUTF8="1", PYTHONHASHSEED="0", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        for name, text in files.items():
            Path(folder, name).write_bytes(text.encode(errors="replace"))
        child = subprocess.Popen(
            [sys.executable, "-B", "-u", *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=limit_files,
        )
        note = ""
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            note = f"\nStopped after {seconds} seconds."
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        succeeded = child.wait() == 0
        log.seek(max(0, log.seek(0, os.SEEK_END) - MOST_OUTPUT))
        output = log.read().decode(errors="replace").replace(folder + os.sep, "")
    return succeeded, (output.strip() + note).strip()
