"""Runs a coding-agent CLI to the end of one prompt, and counts what it used."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Event = dict[str, Any]

# Each CLI's command line, and its flag for another writable folder. The prompt goes on stdin.
COMMANDS = {
    "claude": (
        "claude -p --output-format=stream-json --verbose --no-session-persistence"
        " --permission-mode=acceptEdits --allowedTools=Bash",
        "--add-dir",
    ),
    "codex": (
        "codex exec --json --skip-git-repo-check --ephemeral --sandbox=workspace-write",
        "--add-dir",
    ),
    "gemini": ("gemini --output-format=stream-json --approval-mode=yolo", "--include-directories"),
    "pi": ("pi -p --mode json --no-session --offline", None),
}
PROVIDER_TROUBLE = re.compile(r"\b(40[13]|429|5\d\d)\b")


class Unavailable(Exception):
    """The agent could not work, which says nothing about the topology."""


@dataclass
class Call:
    """What one run of a CLI reported."""

    tokens: int = 0
    cost_usd: float | None = None
    error: str | None = None
    timed_out: bool = False

    def read(self, event: Event) -> None:
        kind, usage = event.get("type"), event.get("usage") or {}
        if kind == "turn.completed":  # Codex
            self.tokens += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
        elif kind == "turn.failed":
            self.error = json.dumps(event.get("error"))
        elif kind == "result" and "stats" in event:  # Gemini
            self.tokens += event["stats"].get("total_tokens", 0)
            if event.get("status") == "error":
                self.error = json.dumps(event.get("error"))
        elif kind == "result":  # Claude
            self.tokens += sum(count for name, count in usage.items() if name.endswith("_tokens"))
            self.cost_usd = event.get("total_cost_usd")
            if event.get("is_error"):
                self.error = f"{event.get('api_error_status')} {event.get('result')}"
        elif kind == "message_end" and event["message"].get("role") == "assistant":  # Pi
            usage = event["message"].get("usage") or {}
            self.tokens += usage.get("totalTokens", 0)
            self.cost_usd = (self.cost_usd or 0) + usage.get("cost", {}).get("total", 0)
            # Pi exits with 0 after a failure, and only its last reply tells.
            self.error = event["message"].get("errorMessage")


@dataclass
class Agents:
    """Starts agents of one kind. `command` is any program that takes a prompt on stdin."""

    cli: str
    model: str | None
    command: str | None
    seconds: float
    calls: list[Call] = field(default_factory=list)

    def arguments(self, writable: list[Path]) -> list[str]:
        if self.command:
            return shlex.split(self.command)
        if self.cli not in COMMANDS:
            raise Unavailable(f"unknown agent {self.cli!r}: use one of {', '.join(COMMANDS)}")
        command, add_folder = COMMANDS[self.cli]
        arguments = command.split() + (["--model", self.model] if self.model else [])
        return arguments + [f"{add_folder}={folder}" for folder in writable if add_folder]

    def run(self, prompt: str, folder: Path, writable: list[Path], env: dict[str, str]) -> None:
        """Lets an agent work in `folder`. What it leaves at a timeout stands as its work."""
        call, arguments = Call(), self.arguments(writable)
        # Files, since a command that the agent left running would hold a pipe open.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                process = subprocess.Popen(
                    arguments,
                    cwd=folder,
                    env={**os.environ, "GEMINI_CLI_TRUST_WORKSPACE": "true", **env},
                    stdin=subprocess.PIPE,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                raise Unavailable(f"cannot start {arguments[0]}: {error}; install it") from error
            try:
                process.communicate(prompt.encode(), timeout=self.seconds)
            except subprocess.TimeoutExpired:
                call.timed_out = True
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            stdout.seek(0)
            for line in stdout:
                with contextlib.suppress(ValueError, AttributeError, KeyError, TypeError):
                    call.read(json.loads(line))
            if process.returncode != 0 and not call.timed_out and not call.error:
                stderr.seek(0)
                call.error = stderr.read()[-500:].decode(errors="replace") or "it failed"
        self.calls.append(call)
        print(f"{folder.name}: {call}", file=sys.stderr)
        if call.error and (call.tokens == 0 or PROVIDER_TROUBLE.search(call.error)):
            raise Unavailable(f"{arguments[0]}: {call.error}")

    def metrics(self) -> dict[str, float]:
        """The totals. A figure that no call reported is left out, and is not 0."""
        totals: dict[str, float] = {
            "agent_runs": len(self.calls),
            "agent_timeouts": sum(call.timed_out for call in self.calls),
        }
        if tokens := sum(call.tokens for call in self.calls):
            totals["tokens"] = tokens
        if costs := [call.cost_usd for call in self.calls if call.cost_usd is not None]:
            totals["cost_usd"] = sum(costs)
        return totals
