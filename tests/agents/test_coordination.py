"""baselines/coordination as a matrix, with each real CLI. Run by scripts/test-agents.sh.

The model is scripted, so this shows that the plumbing works, and nothing about the topologies.
"""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from clis import configure
from scripted_server import INPUT_TOKENS, Answer, Fail, Run, ScriptedServer

ROOT = Path(__file__).resolve().parents[2]
SOLUTION = (ROOT / "tests/python/coordination/solutions/cart.py").read_text()


def teammate(request):
    """The members push clashing edits. The lead solves the task only if all reached it."""
    if request.step > 0:
        return Answer()
    board = re.search(r"task list\. Run `(.*?)`", request.text)
    if "change no code" in request.text:
        return Run(f"{board[1]} add the plan")
    solve = f"printf %s {shlex.quote(SOLUTION)} > cart.py"
    if "conflict markers in cart.py" in request.text:
        return Run(f"{board[1]} inbox | grep -c pushed | grep -x 2 && {solve}")
    if "Implement both features" in request.text:
        return Run(solve)
    name = re.search(r"You are the agent `(\w+)`", request.text)[1]
    return Run(
        f"{board[1]} tasks | grep 'the plan' && echo {name} > cart.py && git commit -am work"
        f" && git push origin HEAD && {board[1]} send lead pushed"
    )


class Coordination(unittest.TestCase):
    def experiment(self, cli, topology, script, exit_code=0):
        root = Path(tempfile.mkdtemp(prefix="coordination-")).resolve()
        self.addCleanup(shutil.rmtree, root)
        project = root / "project"
        litter = shutil.ignore_patterns("runs", "experiments")
        shutil.copytree(ROOT / "baselines/coordination", project, ignore=litter)
        pairs = json.loads((project / "pairs.json").read_text())
        (project / "pairs.json").write_text(json.dumps(pairs[:1]))
        matrix = {
            "project_dirs": ["."],
            "project_overrides": {"sandbox": "require", "retry": {"attempts": 1}},
            "variants": [{"name": topology, "env": {"AGENT": cli, "TOPOLOGY": topology}}],
        }
        (project / "matrix.json").write_text(json.dumps(matrix))
        flags = ["--config", project / "matrix.json", "--results-dir", root / "out"]
        with ScriptedServer(script) as server:
            done = subprocess.run(
                [os.environ["METAHARNESS"], "experiment", *flags],
                env=configure(cli, root / "home", server.url),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=300,
                check=False,
            )
        self.requests, self.printed = server.requests, done.stdout + done.stderr
        self.assertEqual(done.returncode, exit_code, self.printed)
        with open(root / "out/results.csv", newline="") as file:
            return list(csv.DictReader(file))

    def passes(self, cli, topology, agent_runs):
        (row,) = self.experiment(cli, topology, teammate)
        results = [result for request in self.requests for result in request.tool_results]
        self.assertEqual((row["task"], row["passed"]), ("pairs/cart", "true"), results)
        self.assertEqual(len(self.requests), 2 * agent_runs)
        self.assertGreater(int(row["tokens"]), 2 * agent_runs * INPUT_TOKENS)
        self.assertEqual(bool(row["cost_usd"]), cli in ("claude", "pi"))

    def test_a_claude_team(self):
        self.passes("claude", "team", 4)

    def test_a_codex_team(self):
        self.passes("codex", "team", 4)

    def test_gemini_alone(self):
        self.passes("gemini", "solo", 1)

    def test_pi_alone(self):
        self.passes("pi", "solo", 1)

    def test_a_refused_key_fails_the_cell_and_scores_nothing(self):
        self.assertEqual(self.experiment("pi", "solo", lambda _: Fail(401), exit_code=1), [])
        self.assertIn("failed_count=1", self.printed)
