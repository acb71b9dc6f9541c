"""The six topologies' control flow, with a stand-in agent, and the tasks' hidden checks."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parents[1] / "baselines/coordination"
PAIRS = {case["id"]: case for case in json.loads((EXAMPLE / "pairs.json").read_text())}


def python(arguments, folder, question, **env):
    return subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=folder,
        env={**os.environ, **env},
        input=json.dumps(question) + "\n",
        capture_output=True,
        text=True,
        timeout=120,
    )


def grade(pair, output):
    done = python(["grade_pair.py", "checks"], EXAMPLE, {"id": pair, "output": output})
    return json.loads(done.stdout)


class Topologies(unittest.TestCase):
    def start(self, topology, **env):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.log = Path(scratch.name) / "calls.jsonl"
        stand_in = [sys.executable, str(HERE / "coordination/stand_in.py"), scratch.name]
        env = {"TOPOLOGY": topology, "AGENT_COMMAND": shlex.join(stand_in), **env}
        return python(["coordinate.py"], EXAMPLE / "baseline", PAIRS["cart"], **env)

    def play(self, topology, **env):
        done = self.start(topology, **env)
        self.assertEqual(done.returncode, 0, done.stderr)
        answer = json.loads(done.stdout)
        self.calls = [json.loads(line) for line in self.log.read_text().splitlines()]
        self.metrics = answer["metrics"]
        self.assertEqual(self.metrics["agent_runs"], len(self.calls))
        return grade("cart", answer["output"])

    def shared(self, call):
        return [tool for tool in ("tasks", "notes", "inbox") if tool in call] + call["remotes"]

    def features(self, call):
        return [feature in call["prompt"] for feature in PAIRS["cart"]["input"]["features"]]

    def test_solo_gives_one_agent_both_features(self):
        self.assertEqual(self.play("solo")["score"], 1)
        self.assertEqual([self.features(call) for call in self.calls], [[True, True]])
        self.assertNotIn("cost_usd", self.metrics)

    def test_coop_shares_nothing_and_fails_on_a_conflict(self):
        self.assertEqual(self.play("coop"), {"score": 0, "feedback": "merge conflict in cart.py"})
        self.assertEqual([self.shared(call) for call in self.calls], [[], []])
        self.assertEqual([self.features(call) for call in self.calls], [[1, 0], [0, 1]])
        self.assertNotIn("By first", self.calls[1]["source"])

    def test_a_remote_avoids_the_conflict_only_if_it_is_used(self):
        self.assertEqual(self.play("coop+git")["score"], 1)
        self.assertEqual([self.shared(call) for call in self.calls], [["origin"]] * 2)
        self.assertEqual(self.play("coop+git", NEVER_PUSH="1")["score"], 0)

    def test_the_task_list_shows_what_the_other_did(self):
        self.assertEqual(self.play("coop+git+tasklist")["score"], 1)
        self.assertEqual(self.shared(self.calls[1]), ["tasks", "origin"])
        self.assertEqual(self.calls[1]["tasks"], "1. [done, first] step of first\n")

    def test_a_teams_lead_plans_first_and_resolves_the_conflict_last(self):
        self.assertEqual(self.play("team", NEVER_PUSH="1")["score"], 1)
        self.assertEqual([call["name"] for call in self.calls], ["lead", "first", "second", "lead"])
        _, first, _, lead = self.calls
        self.assertEqual((first["notes"], first["inbox"]), ("note of lead\n", "lead: hello\n"))
        self.assertIn("step of lead", first["tasks"])
        self.assertEqual(lead["inbox"], "first: hello\nsecond: hello\n")
        self.assertIn("<<<<<<<", lead["source"])
        self.assertIn("conflict markers in cart.py", lead["prompt"])
        self.assertEqual(self.metrics["conflicts"], 1)

    def test_team_noproto_lacks_only_the_messages(self):
        self.assertEqual(self.play("team-noproto")["score"], 1)
        lead, member = ["tasks", "notes"], ["tasks", "notes", "origin"]
        self.assertEqual([self.shared(call) for call in self.calls], [lead, member, member, lead])
        self.assertIn("The merge was clean.", self.calls[3]["prompt"])

    def test_an_agent_that_cannot_work_is_not_scored(self):
        for topology, command in [("coop", "false"), ("solo", "./absent"), ("sollo", "true")]:
            done = self.start(topology, AGENT_COMMAND=command)
            self.assertEqual((done.returncode, done.stdout), (75, ""), done.stderr)

    def test_the_matrix_has_every_topology(self):
        variants = json.loads((EXAMPLE / "matrix.json").read_text())["variants"]
        names = {v["env"]["TOPOLOGY"].replace("+", "_").replace("-", "_") for v in variants}
        files = (EXAMPLE / "baseline/topologies").glob("[a-z]*.py")
        self.assertEqual(names, {file.stem for file in files})


class Checks(unittest.TestCase):
    def test_each_task_fails_at_the_start_and_can_be_solved(self):
        for pair in PAIRS:
            name = f"{pair}.py"
            start = (EXAMPLE / "baseline/repos" / pair / name).read_text()
            self.assertEqual(
                grade(pair, {"files": {name: start}})["feedback"],
                "first: TypeError; second: TypeError; together: TypeError",
            )
            solution = (HERE / "coordination/solutions" / name).read_text()
            self.assertEqual(grade(pair, {"files": {name: solution}}), {"score": 1, "feedback": ""})

    def test_features_that_only_work_apart_fail(self):
        solution = (HERE / "coordination/solutions/cart.py").read_text()
        apart = solution.replace("and goods >=", "and sum(p * q for p, q in items) >=")
        graded = grade("cart", {"files": {"cart.py": apart}})
        self.assertEqual(graded, {"score": 0, "feedback": "together: AssertionError"})

    def test_an_early_exit_or_a_malformed_answer_fails(self):
        for output in [{"files": {"cart.py": "raise SystemExit"}}, {"files": {"../x": ""}}, "x"]:
            self.assertEqual(grade("cart", output)["score"], 0)
