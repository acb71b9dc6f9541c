"""`metaharness optimize` with each real CLI, in the sandbox. Run by scripts/test-agents.sh."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import ClassVar

from clis import API_KEY, INSTRUCTION_FILES, configure, metaharness, write
from scripted_server import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Answer,
    Fail,
    Hang,
    Run,
    ScriptedServer,
    Write,
    fail_first,
    steps,
)

EXAMPLE = Path(__file__).resolve().parents[2] / "baselines/coding-tool"
# Takes a CLI's place on the path. It reads the prompt, stops metaharness, which is the parent of
# its supervisor, and becomes the CLI.
STOPPER = """#!/bin/bash
if [ "$1" != --version ]; then
  cat > {folder}/prompt
  exec < {folder}/prompt
  read -r _ _ _ run _ < /proc/$PPID/stat
  echo $run > {folder}/pid
  kill -STOP $run
fi
exec {cli} "$@"
"""


def skill(name, description):
    return f"---\nname: {name}\ndescription: {description}\n---\nSay hello.\n"


class Proposer:
    """The tests that every CLI must pass."""

    cli = ""
    remedy = ""
    # Without the CLI's own retries, a 429 reaches metaharness.
    options: ClassVar = {}
    descriptions: ClassVar = {"INNER_skill"}

    def setUp(self):
        self.root = Path(tempfile.mkdtemp(prefix="agents-")).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        self.project = self.root / "project"
        self.outer = self.root / "outer"
        self.bin = self.root / "bin"
        self.run_folder = self.project / "runs/r"
        self.candidate = self.run_folder / "candidates/c0001"
        shutil.copytree(EXAMPLE, self.project, ignore=shutil.ignore_patterns("runs"))
        (self.outer / "work").mkdir(parents=True)
        self.config = json.loads((self.project / "metaharness.json").read_text())
        self.config |= {
            "sandbox": "require",
            "retry": {"attempts": 5, "initial_seconds": 0.1},
            "backends": {self.cli: self.options},
        }

    def prepare_home(self, home):
        """Settings of one CLI that have no option."""

    def improvement(self):
        """A command that appends to AGENTS.md the phrases that the tasks miss in it."""
        tasks = json.loads((self.project / self.config["tasks_file"]).read_text())
        tasks = [
            task for task in tasks if task["type"] == "file_phrase" and task["path"] == "AGENTS.md"
        ]
        text = (self.project / self.config["baseline_dir"] / "AGENTS.md").read_text()
        missing = [
            phrase for task in tasks for phrase in task["required_phrases"] if phrase not in text
        ]
        self.assertTrue(missing)
        return Run(shlex.join(["printf", r"%s\n", *missing]) + " >> AGENTS.md")

    def optimize(self, script, *flags, exit_code=0):
        (self.project / "metaharness.json").write_text(json.dumps(self.config))
        command = ["optimize", str(self.project), "--backend", self.cli]
        command += ["--budget", "1", "--run-name", "r", *flags]
        with ScriptedServer(script) as server:
            env = configure(self.cli, self.root / "home", server.url)
            # Here Gemini starts as it does for users, as two processes that must both end.
            env.pop("GEMINI_CLI_NO_RELAUNCH", None)
            env["METAHARNESS_WORK_DIR"] = str(self.outer / "work")
            env["PATH"] = f"{self.bin}:{env['PATH']}"
            self.prepare_home(self.root / "home")
            done = metaharness(command, env, timeout=600)
            # Before the server closes, which would release an agent that still waits for it.
            self.assertEqual(self.survivors(), [])
        self.requests = server.requests
        self.stderr = done.stderr
        self.assertEqual(done.returncode, exit_code, done.stdout + done.stderr)
        self.assertTrue(self.requests, done.stderr)

    def survivors(self):
        """The processes that still work in this test's folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(self.root):
                    found.append((process / "comm").read_text().strip())
        return found

    def outcomes(self):
        manifests = sorted(self.run_folder.glob("candidates/*/manifest.json"))
        return [json.loads(manifest.read_text())["outcome"] for manifest in manifests]

    def test_an_improvement_is_kept(self):
        leftovers = Run("nohup sleep 900 >/dev/null 2>&1 & env | grep API_KEY")
        self.optimize(steps(self.improvement(), leftovers, Answer("Named the scripts.")))
        self.assertEqual(self.outcomes(), ["baseline", "keep"])
        result = json.loads((self.candidate / "proposal/result.json").read_text())
        self.assertEqual(result["changed_files"], ["AGENTS.md"])
        self.assertEqual(result["final_text"], "Named the scripts.")
        usage = {
            "input_tokens": INPUT_TOKENS,
            "cached_input_tokens": CACHED_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        }
        self.assertEqual(result["token_usage"], {key: 3 * count for key, count in usage.items()})
        self.assertEqual(result["cost_usd"] is not None, self.cli in ("pi", "claude"))
        events = json.loads((self.candidate / "proposal/events.json").read_text())
        self.assertTrue(any("AGENTS.md" in (event["command"] or "") for event in events))
        stored = [path for path in self.run_folder.rglob("*") if path.is_file()]
        self.assertEqual([path for path in stored if API_KEY.encode() in path.read_bytes()], [])

    def test_a_bad_key_stops_the_run_with_the_remedy(self):
        self.optimize(lambda request: Fail(401), exit_code=1)
        self.assertIn(self.remedy, self.stderr)
        self.assertEqual(self.outcomes(), ["baseline"])

    def test_a_rate_limit_is_waited_out_without_using_the_budget(self):
        self.optimize(fail_first(1, Fail(429), steps(self.improvement())))
        self.assertEqual([request.step for request in self.requests], [0, 0, 1])
        self.assertEqual(self.outcomes(), ["baseline", "keep"])

    def test_a_silent_server_is_no_failed_idea(self):
        self.config["retry"]["attempts"] = 1
        # Time in which metaharness is stopped does not count, so the CLI may take any time to ask.
        stopper = STOPPER.format(
            folder=shlex.quote(str(self.bin)), cli=shlex.quote(shutil.which(self.cli))
        )
        write(self.bin / self.cli, stopper)
        (self.bin / self.cli).chmod(0o755)

        def continue_and_hang(_request):
            os.kill(int((self.bin / "pid").read_text()), signal.SIGCONT)
            return Hang()

        self.optimize(continue_and_hang, "--proposal-timeout", "6", exit_code=1)
        self.assertIn("the model did not answer before the timeout", self.stderr)
        self.assertEqual(self.outcomes(), ["baseline"])

    def test_only_the_candidates_instructions_reach_the_model(self):
        subprocess.run(["git", "init", "--quiet", self.outer], check=True)
        for name in (
            "AGENTS.md",
            "CLAUDE.md",
            "CLAUDE.local.md",
            "GEMINI.md",
            ".claude/rules/rule.md",
        ):
            write(self.outer / name, "OUTER_instructions\n")
        write(self.outer / ".env", "FROM_DOTENV=OUTER_env\n")
        write(self.outer / "OUTER_git_status", "")
        baseline = self.project / self.config["baseline_dir"]
        for folder in (".agents", ".claude"):
            for root, name in (self.outer, "outer"), (baseline, "inner"):
                text = skill(f"{name}-skill", f"{name.upper()}_skill")
                write(root / folder / f"skills/{name}-skill/SKILL.md", text)
        with (baseline / INSTRUCTION_FILES[self.cli]).open("a") as file:
            file.write("\nINNER_instructions\n")
        self.optimize(steps(Run("echo $FROM_DOTENV; git status --short")))
        sent = "".join(request.text for request in self.requests)
        self.assertEqual(
            set(re.findall(r"(?:INNER|OUTER)_[a-z_]+|(?:inner|outer)-skill", sent)),
            {"INNER_instructions", "inner-skill"} | self.descriptions,
        )
        self.assertEqual(self.outcomes(), ["baseline", "no-change"])

    def test_agent_folders_can_be_written(self):
        self.config["allowed_write_paths"] += [".claude", ".agents"]
        by_tool = [".agents/skills/new/SKILL.md", ".claude/skills/new/SKILL.md"]
        writes = [Write(path, skill("new", "Greets.")) for path in by_tool]
        self.optimize(steps(*writes, Run("echo a > .agents/notes.md; echo a > .claude/notes.md")))
        result = json.loads((self.candidate / "proposal/result.json").read_text())
        self.assertCountEqual(
            result["changed_files"], [*by_tool, ".agents/notes.md", ".claude/notes.md"]
        )
        self.assertCountEqual(result["files_written"], by_tool)


class Codex(Proposer, unittest.TestCase):
    cli = "codex"
    remedy = "codex login"
    # It lists a skill by its name alone.
    descriptions: ClassVar = set()


class Gemini(Proposer, unittest.TestCase):
    cli = "gemini"
    remedy = "GEMINI_API_KEY"
    options: ClassVar = {"request_retries": 0}


class Pi(Proposer, unittest.TestCase):
    cli = "pi"
    remedy = "/login"

    def prepare_home(self, home):
        path = home / ".pi/agent/settings.json"
        retry = {"enabled": False, "provider": {"maxRetries": 0}}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"retry": retry}))


class Claude(Proposer, unittest.TestCase):
    cli = "claude"
    remedy = "ANTHROPIC_API_KEY"
    options: ClassVar = {"request_retries": 0}
