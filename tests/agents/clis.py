"""Sets up each real agent CLI, in a throw-away home, as a user of a scripted server would."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from closed_network import require_closed_network

CLIS = ("codex", "gemini", "pi", "claude")
INSTRUCTION_FILES = {
    "codex": "AGENTS.md",
    "gemini": "GEMINI.md",
    "pi": "AGENTS.md",
    "claude": "CLAUDE.md",
}
API_KEY = "scripted-server-key-0123456789"

_CODEX_CONFIG = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_API_KEY"
wire_api = "responses"
"""


def configure(cli: str, home: Path, url: str) -> dict[str, str]:
    """Writes the CLI's settings into `home` and returns the whole environment to run it with."""
    require_closed_network("test-agents.sh")
    temp = home / "tmp"
    temp.mkdir(parents=True, exist_ok=True)
    env = {"HOME": str(home), "TMPDIR": str(temp), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    if cli == "codex":
        write(home / ".codex/config.toml", _CODEX_CONFIG.format(url=url))
        return env | {"SCRIPTED_API_KEY": API_KEY}
    if cli == "gemini":
        settings = {
            "model": {"name": "gemini-2.5-pro"},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        write(home / ".gemini/settings.json", json.dumps(settings))
        # Gemini would start itself a second time, which takes twice as long.
        env["GEMINI_CLI_NO_RELAUNCH"] = "true"
        return env | {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": API_KEY}
    if cli == "pi":
        model = {
            "id": "scripted",
            "cost": {"input": 1, "output": 10, "cacheRead": 0.1, "cacheWrite": 0},
        }
        provider = {
            "baseUrl": f"{url}/v1",
            "api": "openai-completions",
            "apiKey": API_KEY,
            "models": [model],
        }
        write(home / ".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
        write(
            home / ".pi/agent/settings.json",
            json.dumps({"defaultProvider": "scripted", "defaultModel": "scripted"}),
        )
        return env | {"PI_TELEMETRY": "0"}
    if cli == "claude":
        quiet = (
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
        )
        return (
            env
            | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": API_KEY}
            | dict.fromkeys(quiet, "1")
        )
    raise ValueError(f"unknown CLI {cli!r}")


def write(path: Path, text: str) -> None:
    """Writes a file and the folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def metaharness(
    arguments: list[str], env: dict[str, str], timeout: float, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs the binary under test, with no input."""
    return subprocess.run(
        [os.environ["METAHARNESS"], *arguments],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
