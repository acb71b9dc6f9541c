"""The recipe that judges a pull request."""

import json
import tempfile
import unittest
from pathlib import Path

from runner import Hub, write_wheel


class Verify(unittest.TestCase):
    def pull_request(self, number):
        """A repository whose last commit changes the score from 10 to `number`."""
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        folder = Path(temporary.name)
        context = {
            "vars.METAHARNESS_SOURCE": str(write_wheel(folder)),
            "secrets.ANTHROPIC_API_KEY": "sk-test-0123456789abcdef",
            "github.event.pull_request.number": "12",
            "github.event.pull_request.head.repo.fork": "false",
        }
        hub = Hub(folder, "docs/verify.yml", context)
        tree = folder / "tree"
        (tree / "baseline").mkdir(parents=True)
        (tree / "metaharness.json").write_text(json.dumps({"objective": "Raise n."}))
        task = {"id": "n", "type": "metric", "command": "cat n"}
        (tree / "tasks.json").write_text(json.dumps([task]))
        (tree / "baseline/n").write_text("10\n")
        hub.publish(tree)
        (tree / "baseline/n").write_text(f"{number}\n")
        hub.git(tree, "commit", "-qam", "Edit")
        hub.git(tree, "push", "-q", hub.remote, "main")
        return hub

    def test_the_verdict_is_a_comment_and_only_a_regression_fails(self):
        for number, status, result in [(11, "improved", "success"), (9, "regressed", "failure")]:
            with self.subTest(status):
                hub = self.pull_request(number)
                job = hub.run("verify")
                self.assertEqual(job.result, "success", job.log)
                self.assertIn(f"### metaharness verdict: {status}", job.summary)
                self.assertEqual((hub.artifacts / "verdict/comment.md").read_text(), job.summary)
                self.assertEqual(hub.run("comment").result, result)
                self.assertEqual(len(hub.calls("gh", "pr", "comment", "12")), 1)

    def test_trials_that_give_no_score_fail_the_job(self):
        job = self.pull_request("no number").run("verify")
        self.assertEqual(job.result, "failure", job.log)
        self.assertIn("neither a pass nor a fail", job.log)

    def test_a_fork_spends_nothing(self):
        hub = self.pull_request(11)
        hub.context["github.event.pull_request.head.repo.fork"] = "true"
        self.assertEqual(hub.run("verify").result, "skipped")
