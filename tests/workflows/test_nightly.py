"""The nightly recipe, from the checkout to the pull request."""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from runner import BINARY, Hub, write_wheel

KEY = "sk-test-0123456789abcdef"
RUN = "nightly-7-1"
BRANCH = f"metaharness/{RUN}"


def pull(branch, state, fork=False):
    url = "http://localhost/3"
    return {"headRefName": branch, "state": state, "isCrossRepository": fork, "url": url}


class Nightly(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        source = str(write_wheel(self.folder))
        context = {"vars.METAHARNESS_SOURCE": source, "secrets.ANTHROPIC_API_KEY": KEY}
        self.hub = Hub(self.folder, "docs/nightly.yml", context | {"inputs.afresh": ""})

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
        self.hub.pulls.write_text(json.dumps([pull(BRANCH, "OPEN")]))
        self.assertIn("close http://localhost/3", self.run_job("optimize").summary)
        self.assertFalse(self.hub.artifacts.exists())
        self.assert_nothing_is_proposed()

    def test_other_pull_requests_do_not_and_a_missing_source_is_named(self):
        self.publish()
        pulls = [pull(BRANCH, "OPEN", fork=True), pull("feature", "OPEN"), pull(BRANCH, "CLOSED")]
        self.hub.pulls.write_text(json.dumps(pulls))
        self.hub.context["vars.METAHARNESS_SOURCE"] = ""
        self.assertIn("Set the repository variable", self.run_job("optimize", "failure").log)


class ManyNights(unittest.TestCase):
    """What a night takes over. The harness is a number, and any above 10 passes every case."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        context = {"secrets.ANTHROPIC_API_KEY": KEY, "inputs.afresh": ""}
        self.hub = Hub(self.folder, "docs/nightly.yml", context | {"vars.METAHARNESS_SOURCE": ""})
        self.hub.workflow["env"] |= {"PROJECT": "my agent", "BACKEND": "command"}
        # The tests above cover the installation, which takes most of a night's time.
        [install] = [
            step
            for step in self.hub.workflow["jobs"]["optimize"]["steps"]
            if step.get("name", "").startswith("Install")
        ]
        install["run"] = 'mkdir "$RUNNER_TEMP/out"'
        (self.folder / "stubs/metaharness").symlink_to(Path(BINARY).resolve())

        self.proposer = self.folder / "proposer.sh"
        command = "[ $(cat n) -gt 10 ] && echo yes || echo no"
        task = {"id": "t", "type": "dataset", "path": "cases.csv", "command": command}
        config = {
            "objective": "Raise n.",
            "baseline_dir": ".",
            "tasks_file": "tasks.json",
            "allowed_write_paths": ["n"],
            "split": {"search": 0.5, "test": 0.5},
            "repeats": 1,
            "default_budget": 1,
            "backends": {"command": {"command": f"sh {self.proposer}"}},
        }
        self.project = self.folder / "tree/my agent"
        self.project.mkdir(parents=True)
        for name, text in {
            "n": "10\n",
            "cases.csv": "input,expected\n" + "".join(f"q{n},yes\n" for n in range(12)),
            "tasks.json": json.dumps([task]),
            "metaharness.json": json.dumps(config),
        }.items():
            (self.project / name).write_text(text)
        self.hub.publish(self.project.parent)

    def list_run(self, number, expired=False, **fields):
        """Makes that run the newest of the repository, with its artifact if it has one."""
        name = f"nightly-{number}-1"
        artifacts = []
        if expired or (self.hub.artifacts / name).exists():
            artifacts = [{"name": name, "expired": expired, "created_at": "2026-01-01T03:00:00Z"}]
        run = {"databaseId": number, "event": "schedule", "artifacts": artifacts}
        run |= {"file": "nightly.yml", "headBranch": "main"} | fields
        self.hub.runs.write_text(json.dumps([run, *json.loads(self.hub.runs.read_text())]))

    def copy_first_artifact(self, number, **fields):
        """Lists a run that must not be downloaded, without the time that a real one takes."""
        artifacts = self.hub.artifacts
        shutil.copytree(artifacts / "nightly-1-1", artifacts / f"nightly-{number}-1")
        self.list_run(number, **fields)

    def night(self, number, proposer, result="success"):
        self.proposer.write_text(proposer)
        self.hub.context["github.run_id"] = str(number)
        job = self.hub.run("optimize")
        self.assertEqual(job.result, result, job.log)
        self.list_run(number)
        return job

    def saved(self, number):
        """That night's run folder."""
        name = f"nightly-{number}-1"
        archive = self.hub.artifacts / name / "run.tar.gz"
        subprocess.run(["tar", "-xzf", archive, "-C", self.folder], check=True)
        return self.folder / name

    def origins(self, number):
        ledger = subprocess.check_output([BINARY, "ledger", self.saved(number), "--json"])
        return [row["origin"] for row in json.loads(ledger)]

    def commit(self, file, text):
        (self.project / file).write_text(text)
        self.hub.git(self.project, "commit", "-qam", "Edit")
        self.hub.git(self.project, "push", "-q", self.hub.remote, "main")

    def test_failed_ideas_and_winners_are_carried_over_until_the_winner_is_merged(self):
        first = self.night(1, "echo 3 > n; echo tried a three")
        self.assertIn("Starting afresh", first.summary)
        looks = 'cat; env; find "$RUNNER_TEMP" "$METAHARNESS_PROJECT_DIR" -type f; echo 15 > n'
        self.assertIn("Continuing from nightly-1-1", self.night(2, looks).summary)
        seen = (self.saved(2) / "candidates/c0001/proposal/stdout.txt").read_text()
        for part in ["discard: tried a three", "/my agent/metaharness.json", "/out/summary.json"]:
            self.assertIn(part, seen)
        for part in ["token-of-this-job", "GH_TOKEN", "/test_trials.jsonl", ".tar.gz", ".html"]:
            self.assertNotIn(part, seen)

        # No pull request was opened for that winner, so the next night offers it.
        self.night(3, "true")
        self.assertEqual(self.origins(3), ["baseline", "earlier", "proposer"])
        self.assertEqual(self.hub.run("propose").result, "success")
        self.assertIn("judged 2 winners", self.hub.calls("gh", "pr", "create")[0][-1])
        branch = "metaharness/nightly-3-1"
        changed = self.hub.git(self.hub.remote, "diff", "--name-only", "main", branch)
        self.assertEqual(changed, "my agent/n\n")

        self.hub.git(self.hub.remote, "update-ref", "refs/heads/main", branch)
        pulls = [pull(branch, "CLOSED", fork=True), pull(branch, "MERGED")]
        self.hub.pulls.write_text(json.dumps(pulls))
        self.assertIn("Continuing from nightly-3-1", self.night(4, "cat").summary)
        self.assertEqual(self.origins(4), ["baseline", "proposer"])
        seen = (self.saved(4) / "candidates/c0001/proposal/stdout.txt").read_text()
        self.assertIn("discard: tried a three", seen)
        self.assertEqual(self.hub.run("propose").result, "skipped")

    def test_runs_that_are_foreign_or_have_nothing_to_hand_on_are_passed_over(self):
        self.night(1, "echo 15 > n")
        foreign = [{"event": "pull_request"}, {"headBranch": "feature"}, {"file": "other.yml"}]
        for number, fields in enumerate(foreign, 2):
            self.copy_first_artifact(number, **fields)
        self.list_run(5, expired=True)
        self.list_run(6)  # A skipped night

        # One night fails before it has a run folder, and one before its baseline has a score.
        tasks = (self.project / "tasks.json").read_text()
        self.commit("tasks.json", "{")
        self.night(7, "", "failure")
        self.assertFalse((self.hub.artifacts / "nightly-7-1/run.tar.gz").exists())
        self.commit("tasks.json", json.dumps([json.loads(tasks)[0] | {"grader": "exit 3"}]))
        self.night(8, "", "failure")
        self.assertTrue(self.saved(8).is_dir())

        self.commit("tasks.json", tasks)
        self.assertIn("Continuing from nightly-1-1", self.night(9, "true").summary)
        self.assertEqual(self.origins(9), ["baseline", "earlier", "proposer"])

    def test_a_night_starts_afresh_after_a_closed_winner_or_by_hand_and_not_after_an_error(self):
        self.night(1, "echo 15 > n")
        self.copy_first_artifact(2)
        self.hub.pulls.write_text(json.dumps([pull("metaharness/nightly-2-1", "CLOSED")]))
        self.assertIn("nightly-2-1 was closed unmerged", self.night(3, "true").summary)
        self.assertEqual(self.origins(3), ["baseline", "proposer"])
        self.assertEqual(self.hub.run("propose").result, "skipped")

        config = json.loads((self.project / "metaharness.json").read_text())
        self.commit("metaharness.json", json.dumps(config | {"seed": 1}))
        self.assertIn("were search cases there", self.night(4, "true", "failure").log)
        shutil.rmtree(self.hub.artifacts / "nightly-4-1")  # Its download now fails.
        self.assertNotIn("## Optimize", self.night(5, "true", "failure").log)

        self.hub.context["inputs.afresh"] = "true"
        self.night(6, "true")
        self.assertFalse((self.saved(6) / "earlier.json").exists())
