"""From a repository to a better AGENTS.md on a branch, with real CLIs. See scripts/test-agents.sh.

The scripted model is both solver and proposer. As the solver it can write any function that a task
asks for, but registers it, which the hidden tests need, only if its instructions say so.
"""

import json
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from clis import INSTRUCTION_FILES, configure, metaharness, write
from scripted_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Answer,
    Fail,
    Run,
    ScriptedServer,
    fail_first,
)

RULE = "Register each new function in calc/registry.py."
TASK = re.compile(r"Add times_(\d+), which multiplies")
CLUE = "is not registered"


def function(n):
    return f"def times_{n}(x):\n    return x * {n}\n"


def registration(n):
    return f"NAMES.append('times_{n}')\n"


def append(text, path):
    return f"printf %s {shlex.quote(text)} >> {path}"


def model(request):
    # A proposer's prompt quotes the tasks that failed.
    if (task := TASK.search(request.text)) and "You are improving a harness" not in request.text:
        n = task[1]
        edits = [append(function(n), "calc/__init__.py")]
        if RULE in request.text:
            edits.append(append(registration(n), "calc/registry.py"))
        return Answer() if request.step else Run("; ".join(edits))
    # The proposer learns the rule from the solver's logs, or not at all.
    if request.step == 0:
        return Run("grep -rh AssertionError .metaharness/experience/parent/logs | head -3")
    if request.step == 1 and CLUE in request.tool_results[0]:
        return Run(append(RULE + "\n", "AGENTS.md"))
    return Answer("Named the registry.")


class Repository(unittest.TestCase):
    def generate(self, features, instructions):
        self.root = Path(tempfile.mkdtemp(prefix="workflow-")).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        self.repo = self.root / "my repo"
        write(self.repo / "AGENTS.md", instructions)
        write(self.repo / "pytest.ini", "[pytest]\npythonpath = .\n")
        for name in ("CLAUDE.md", "GEMINI.md"):
            (self.repo / name).symlink_to("AGENTS.md")
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@localhost")
        for n in range(features + 1):
            added = range(1, n + 1)
            write(self.repo / "calc/__init__.py", "".join(map(function, added)))
            names = "NAMES = []\n" + "".join(map(registration, added))
            write(self.repo / "calc/registry.py", names)
            if n:
                write(
                    self.repo / f"tests/test_times_{n}.py",
                    "import calc.registry\n\ndef test_it():\n"
                    f"    assert calc.times_{n}(2) == {2 * n}\n"
                    f"    assert 'times_{n}' in calc.registry.NAMES, 'it {CLUE}'\n",
                )
            self.git("add", ".")
            self.git("commit", "-qm", f"Add times_{n}, which multiplies by {n}" if n else "Start")

    def git(self, *arguments):
        return subprocess.check_output(["git", "-C", self.repo, *arguments], text=True)

    def shell(self, command, env, exit_code=0):
        done = metaharness(shlex.split(command)[1:], env, timeout=600, cwd=self.repo)
        self.assertEqual(done.returncode, exit_code, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def set_keys(self, **keys):
        file = self.repo / "metaharness.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | keys))


class FiveCommands(Repository):
    def test_from_a_repository_to_a_branch(self):
        # Six wins without a loss are the fewest that can be called a gain.
        self.generate(6, "Be brief.\n")
        head = self.git("rev-parse", "HEAD")
        with ScriptedServer(model) as server:
            env = configure("claude", self.root / "home", server.url)
            said = [
                self.shell(command, env)
                for command in (
                    "metaharness init",
                    "metaharness tasks from-git --test-command 'pytest -q' --out tasks.json",
                    "metaharness check",
                    "metaharness optimize --backend claude --max-usd 40 -j 4",
                    "metaharness apply --branch better-agents-md",
                )
            ]
        self.assertIn("Kept 6 of 7 commits", said[1])
        self.assertIn("all 6 checks fail", said[2])
        self.assertIn("Verdict: improved", said[3])
        self.assertEqual(self.git("diff", "--name-only", "main", "better-agents-md"), "AGENTS.md\n")
        self.assertIn(RULE, self.git("show", "better-agents-md:AGENTS.md"))
        self.assertIn("improved", self.git("log", "-1", "better-agents-md"))
        self.assertEqual(self.git("rev-parse", "HEAD"), head)
        self.assertEqual(self.git("status", "--porcelain", "--untracked-files=no"), "")

        [file] = self.repo.glob("*/*/indexes/leaderboard.json")
        board = json.loads(file.read_text())
        self.assertEqual((board["verdict"]["baseline"], board["verdict"]["best"]), (0, 1))
        run = file.parents[1]
        trials = [
            json.loads(line)
            for path in run.glob("candidates/*/evaluation/*trials.jsonl")
            for line in path.read_text().splitlines()
        ]
        proposals = [json.loads(path.read_text()) for path in run.glob("*/*/proposal/result.json")]
        paid = [
            trial["metrics"] for trial in trials if not trial.get("reading", {}).get("is_reused")
        ]
        self.assertEqual(len(trials) - len(paid), 12, "`check` has paid for the baseline")
        costs = [step["cost_usd"] for step in proposals + paid]
        self.assertGreater(min(costs), 0)
        self.assertAlmostEqual(board["spent_usd"], sum(costs))
        self.assertTrue(list(run.glob("candidates/c0000/evaluation/logs/*.attempt1.jsonl")))


class Solvers(Repository):
    def prepare(self, cli, server):
        self.generate(1, RULE + "\n")
        env = configure(cli, self.root / "home", server.url)
        self.shell("metaharness init", env)
        self.shell("metaharness tasks from-git --test-command 'pytest -q'", env)
        self.set_keys(default_backend=cli, sandbox="require", default_budget=0, repeats=1)
        return env

    def trials(self):
        [file] = self.repo.glob("*/r/candidates/c0000/evaluation/trials.jsonl")
        return [json.loads(line) for line in file.read_text().splitlines()]

    def test_each_cli_solves_a_task_under_the_candidates_instructions(self):
        for cli in INSTRUCTION_FILES:
            with self.subTest(cli), ScriptedServer(model) as server:
                self.shell("metaharness optimize --run-name r", self.prepare(cli, server))
                [trial] = self.trials()
                self.assertEqual(trial["status"], "passed", trial["feedback"])
                self.assertEqual(trial["metrics"]["turns"], 2)
                self.assertEqual(trial["metrics"]["tokens"], 2 * (INPUT_TOKENS + OUTPUT_TOKENS))
                self.assertEqual("cost_usd" in trial["metrics"], cli in ("pi", "claude"))
                [name] = [name for name in trial["artifacts"] if name.endswith(".transcript.txt")]
                [file] = self.repo.glob(f"*/r/candidates/c0000/evaluation/{name}")
                self.assertRegex(
                    file.read_text(), r"(?s)\n> \w+: [^\n]*printf.*registry\.py.*\nDone\.\s*$"
                )

    def test_a_bad_key_stops_the_run_and_a_rate_limit_is_waited_out(self):
        with ScriptedServer(lambda request: Fail(401)) as server:
            env = self.prepare("claude", server)
            self.set_keys(backends={"claude": {"request_retries": 0}})
            said = self.shell("metaharness optimize --run-name r", env, exit_code=1)
            self.assertIn("ANTHROPIC_API_KEY", said)
            self.assertEqual(self.trials(), [])
            server.script = fail_first(1, Fail(429), model)
            self.assertIn("trying again", self.shell("metaharness optimize --resume", env))
        self.assertEqual([trial["status"] for trial in self.trials()], ["passed"])
