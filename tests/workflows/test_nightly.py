"""The nightly recipe, from the checkout to the pull request."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from runner import BINARY, Hub, write_wheel

KEY = "sk-test-0123456789abcdef"
RUN = "nightly-7-1"
BRANCH = f"metaharness/{RUN}"


class Nightly(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        source = str(write_wheel(self.folder))
        context = {"vars.METAHARNESS_SOURCE": source, "secrets.ANTHROPIC_API_KEY": KEY}
        self.hub = Hub(self.folder, "docs/nightly.yml", context)

    def publish(self, example="router", backend="command", project=".", before="", **config):
        """A repository with that example in `project`. `before` precedes its proposer."""
        tree = self.folder / "tree"
        self.metaharness("init", "--example", example, tree / project)
        file = tree / project / "metaharness.json"
        config = json.loads(file.read_text()) | {"default_budget": 2} | config
        if before:
            command = config["backends"]["command"]
            command["command"] = before + command["command"]
        file.write_text(json.dumps(config))
        self.hub.publish(tree)
        self.hub.workflow["env"] |= {"PROJECT": project, "BACKEND": backend}

    def metaharness(self, *words):
        return subprocess.run([BINARY, *words], check=True, capture_output=True, text=True).stdout

    def run_job(self, name, result="success"):
        job = self.hub.run(name)
        self.assertEqual(job.result, result, job.log)
        return job

    def saved_run(self):
        """Unpacks the artifact's run folder, and gives its leaderboard."""
        artifact = self.hub.artifacts / RUN
        self.assertIn("<!doctype html>", (artifact / "report.html").read_text())
        subprocess.run(["tar", "-xzf", artifact / "run.tar.gz", "-C", self.folder], check=True)
        self.assertIn("c0000", self.metaharness("ledger", self.folder / RUN))
        return json.loads((self.folder / RUN / "indexes/leaderboard.json").read_text())

    def assert_nothing_is_proposed(self):
        self.run_job("propose", "skipped")
        self.assertEqual(self.hub.git(self.hub.remote, "branch"), "* main\n")
        self.assertEqual(self.hub.calls("gh", "pr", "create"), [])

    def test_an_improvement_becomes_a_pull_request_with_the_files_that_were_scored(self):
        self.publish(project="my agent", before="env; ")
        self.assertIn("Verdict: improved", self.run_job("optimize").summary)
        self.hub.context["github.run_attempt"] = "2"
        self.run_job("propose")

        self.assertEqual(self.saved_run()["verdict"]["on"], "test")
        rules = "my agent/baseline/rules.json"
        changed = self.hub.git(self.hub.remote, "diff", "--name-only", "main", BRANCH)
        self.assertEqual(changed, f"{rules}\n")
        self.metaharness("checkout", self.folder / RUN, "best", "--to", self.folder / "best")
        pushed = self.hub.git(self.hub.remote, "show", f"{BRANCH}:{rules}")
        self.assertEqual(pushed, (self.folder / "best/rules.json").read_text())
        [call] = self.hub.calls("gh", "pr", "create")
        self.assertEqual(call[3:7], ["--base", "main", "--head", BRANCH])
        for part in ["on the held-out test tasks", "95% interval", "/actions/runs/7"]:
            self.assertIn(part, call[-1])

        files = [file for file in (self.folder / RUN).rglob("*") if file.is_file()]
        stored = b"".join(file.read_bytes() for file in files).decode(errors="replace")
        self.assertTrue("ANTHROPIC_API_KEY=[redacted" in stored)
        self.assertFalse(KEY in stored or "GH_TOKEN" in stored)

    def test_an_inconclusive_winner_is_saved_and_not_proposed(self):
        self.publish("coding-tool", "fake")
        self.assertIn("Verdict: inconclusive", self.run_job("optimize").summary)
        self.assertEqual(self.saved_run()["verdict"]["best_candidate_id"], "c0001")
        self.assert_nothing_is_proposed()

    def test_the_dollar_cap_holds(self):
        costly = """trap 'echo "{\\"cost_usd\\": 8}"' EXIT; """
        self.publish(before=costly, default_budget=6)
        self.run_job("optimize")
        board = self.saved_run()
        self.assertEqual((board["stop_reason"], board["spent_usd"]), ("max-usd", 16))

    def test_a_failed_run_fails_the_job_and_can_be_resumed_from_the_artifact(self):
        outage = self.folder / "outage"
        outage.touch()
        before = f'[ "$METAHARNESS_CANDIDATE_ID" = c0001 ] || [ ! -e "{outage}" ] || exit 75; '
        self.publish(before=before, retry={"attempts": 1, "initial_seconds": 0.01})
        self.run_job("optimize", "failure")
        self.assertEqual(self.saved_run()["status"], "failed")
        self.assert_nothing_is_proposed()

        outage.unlink()
        project = self.folder / "tree"
        (project / "runs").mkdir()
        (self.folder / RUN).rename(project / "runs" / RUN)
        resumed = self.metaharness("optimize", project, "--resume", "--run-name", RUN, "--json")
        self.assertEqual(json.loads(resumed)["verdict"]["status"], "improved")
        self.metaharness("apply", project / "runs" / RUN, "--branch", "winner")
        changed = self.hub.git(project, "diff", "--name-only", "main", "winner")
        self.assertEqual(changed, "baseline/rules.json\n")

    def test_an_open_pull_request_stops_the_spending(self):
        self.publish()
        pull = {"headRefName": BRANCH, "isCrossRepository": False, "url": "http://localhost/3"}
        self.hub.pulls.write_text(json.dumps([pull]))
        self.assertIn("close http://localhost/3", self.run_job("optimize").summary)
        self.assertFalse(self.hub.artifacts.exists())
        self.assert_nothing_is_proposed()

    def test_other_pull_requests_do_not_and_a_missing_source_is_named(self):
        self.publish()
        pulls = [
            {"headRefName": BRANCH, "isCrossRepository": True, "url": "a fork's"},
            {"headRefName": "feature", "isCrossRepository": False, "url": "a colleague's"},
        ]
        self.hub.pulls.write_text(json.dumps(pulls))
        self.hub.context["vars.METAHARNESS_SOURCE"] = ""
        self.assertIn("Set the repository variable", self.run_job("optimize", "failure").log)
