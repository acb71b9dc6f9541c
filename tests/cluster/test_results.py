"""A run on the cluster finds what a local run finds."""

import json
import os
import re
import shutil
import sys

from ray_cluster import ADDRESS, CLIENT_ADDRESS
from support import RAY, OnCluster

DEEP = '{"id": "1", "output": ' + "[" * 125 + "]" * 125 + "}"
GRADER = """import json, pathlib, sys
case = json.load(sys.stdin)
bonus = float(pathlib.Path("secret" + "/bonus").read_text())
print(json.dumps({"score": bonus * (case["output"] == case["expected"])}))
"""


class Results(OnCluster):
    def test_the_router_example_has_the_same_ledger_and_each_snapshot_is_shipped_once(self):
        self.call("init", "--example", "router", ".")
        self.optimize("local")
        self.env |= {"RAY_ADDRESS": ADDRESS, "METAHARNESS_DEBUG": "1", "NO_COLOR": "1"}
        said = self.optimize("ray", "--executor", "ray").stderr
        self.assertIn("2 nodes with room for 4 trials", said)
        self.assert_same("ray", "local")
        self.assertEqual(self.board("ray")["verdict"]["status"], "improved")
        self.assertEqual({t["worker"] for t in self.trials("ray")}, {"127.0.0.2", "127.0.0.3"})
        shipped = re.findall(r'shipping name="([^"]+\.pack)"', said)
        scored = {trial["file"].split("/")[0] for trial in self.trials("ray")}
        # One more holds the project's own files.
        self.assertEqual((len(shipped), len(set(shipped))), (len(scored) + 1,) * 2)
        self.assert_nothing_is_left()

    def test_a_noisy_search_under_a_cap_on_trials_decides_the_same(self):
        draw = "$(echo $(cat) $METAHARNESS_SEED | cat - level | cksum | cut -d' ' -f1)"
        self.make_cases(
            14, f"[ $(( {draw} % 10 )) -lt $((3 + $(cat level))) ] && echo yes || echo no"
        )
        self.optimize("local", "--budget", 4, "--max-trials", 170)
        self.optimize("ray", "--budget", 4, "--max-trials", 170, *RAY)
        self.assertTrue(self.board("ray")["noise"]["noisy"])
        self.assert_same("ray", "local")

    def test_every_kind_of_task_scores_the_same_and_sends_its_logs(self):
        metric = {"type": "metric", "command": 'sh "$METAHARNESS_PROJECT_DIR/score.sh"'}
        cases = {"type": "dataset", "path": "../cases.csv", "grader": "python3 grade.py"}
        tasks = [
            {"id": "phrase", "type": "file_phrase", "path": "level", "required_phrases": ["1"]},
            {"id": "build", "type": "command", "command": "cp cache/tool built"},
            {"id": "use", "type": "command", "command": "test -e built"},
            {"id": "metric", **metric, "pattern": r"^level (\S+)$"},
            {"id": "cases", **cases, "command": "echo asked >&2; cat level"},
            {"id": "deep", **cases, "command": f"echo '{DEEP}'", "protocol": "jsonl"},
            {"id": "slow", "type": "command", "command": "sleep 600", "timeout_seconds": 0.2},
        ]
        files = {
            "../cases.csv": "input,expected\na,1\nb,2\nc,1\n",
            "score.sh": "echo level 0.$(cat level)",
            "grade.py": GRADER,
            "secret/bonus": "0.5",
        }
        setup = {"setup_command": "mkdir cache; touch cache/tool", "cache_paths": ["cache"]}
        self.make(tasks, files, default_budget=2, repeats=1, hidden_paths=["secret"], **setup)
        self.optimize("local")
        self.optimize("ray", *RAY)
        for run in "local", "ray":
            for file in (self.project / "runs" / run).glob("candidates/*/evaluation/*trials.jsonl"):
                file.write_text(re.sub(r"after [\d.]+ s", "", file.read_text()))
        self.assertEqual(self.results("ray")[1:], self.results("local")[1:])
        passed = {trial["task"] for trial in self.trials("ray") if trial["score"]}
        self.assertEqual(passed, {"phrase", "build", "use", "metric", "cases"})
        logs = [
            self.project / "runs" / run / "candidates/c0000/evaluation/logs"
            for run in ("ray", "local")
        ]
        ours, theirs = (
            {file.name: file.read_text() for file in folder.iterdir()} for folder in logs
        )
        self.assertEqual(ours, theirs)
        self.assertIn("asked\n", ours.values())

    def test_workers_have_the_sandbox_and_none_of_the_drivers_files(self):
        own = '"$METAHARNESS_PROJECT_DIR"'
        probes = {
            "driver": f'test -z "$(ls {self.cluster.driver})"',
            "plain": f"cd {own}; cat note*",
            "included": f"cd {own}; cat ignored/wanted*",
            "ignored": f"cd {own}; ! cat ignored/other*",
            "excluded": f"cd {own}; ! cat big*",
            "answers": f"cd {own}; ! cat held*csv && ! cat held*json",
            "scorer": f"cd {own}; test -e held*sh && ! cat held*sh",
            "read-only": f"cd {own}; ! touch new",
            "setup": '! find "$METAHARNESS_WORK_DIR" -name "*.pack" | grep .',
            "token": "! env | grep ^RAY_AUTH_MODE && ! cat $RAY_AUTH_TOKEN_PATH",
        }
        tasks = [{"id": id, "type": "command", "command": probe} for id, probe in probes.items()]
        held = [
            {"id": "held", "type": "dataset", "path": "held.csv", "command": f"sh {own}/held.sh"}
        ]
        files = dict.fromkeys(
            ["note.txt", "ignored/wanted.txt", "ignored/other.txt", "big.bin"], "x"
        )
        files |= {".gitignore": "ignored\n", "held.csv": "input,expected\na,a\n", "held.sh": "cat"}
        ray = {"include_paths": ["ignored/want*"], "exclude_paths": ["big.bin"]}
        config = {"test_tasks_file": "held.json", "validate_command": "! cat $RAY_AUTH_TOKEN_PATH"}
        self.make(tasks, files | {"held.json": held}, ray=ray, **config)
        self.optimize("ray", *RAY, "--budget", "0")
        self.assertEqual([t for t in self.trials("ray") if t["status"] != "passed"], [])
        self.assertEqual({trial["task"] for trial in self.trials("ray")}, {*probes, "held"})

    def test_a_task_that_holds_the_value_of_a_secret_keeps_its_hash(self):
        self.env["METRIC_KEY"] = "accuracy"
        task = {"id": "t", "type": "command", "command": "true", "description": "The accuracy."}
        self.make([task])
        self.optimize("local", "--budget", "0")
        self.optimize("ray", *RAY, "--budget", "0")
        self.assert_same("ray", "local")

    def test_what_a_task_lists_in_files_is_sent_although_git_ignores_it(self):
        read = 'cd "$METAHARNESS_PROJECT_DIR"; cat */gol* && ! cat */oth*'
        task = {"id": "read", "type": "command", "command": read, "files": ["ignored/*.dat"]}
        files = {".gitignore": "ignored\n", "ignored/gold.dat": "x", "ignored/other.txt": "x"}
        self.make([task], files)
        self.optimize("ray", *RAY, "--budget", "0")
        self.assertEqual({trial["status"] for trial in self.trials("ray")}, {"passed"})

    def test_links_and_empty_folders_travel_and_a_file_that_cannot_is_never_scored(self):
        own = '"$METAHARNESS_PROJECT_DIR"'
        probes = [f"cat {own}/{name}" for name in ("ignored", "absolute", "shared")]
        probes += [f"ls {own}/empty", f"cd {own}; cat link*/data"]
        tasks = [{"id": str(n), "type": "command", "command": it} for n, it in enumerate(probes)]
        ray = {"include_paths": ["linked/data"]}
        self.make(tasks, {"real": "x", ".gitignore": "ignored\n", "../outside": "x"}, ray=ray)
        (self.signals / "data").write_text("x")
        links = {"ignored": "real", "absolute": self.project / "real", "linked": self.signals}
        links["shared"] = os.path.relpath(self.signals / "data", self.project)
        for name, target in links.items():
            (self.project / name).symlink_to(target)
        (self.project / "empty").mkdir()
        self.optimize("ray", *RAY, "--budget", "0")
        self.assertEqual(self.board("ray")["best_objective"], 1)
        self.make([tasks[0] | {"command": f"cat {own}/../outside"}])
        self.assertIn("/../outside, which is not", self.optimize("no", *RAY, status=1).stderr)
        self.assertEqual(self.trials("no"), [])

    def test_without_a_sandbox_a_changed_scorer_stops_the_run(self):
        score = 'echo "# mine" >> "$0"; echo \'{"score": 1}\''
        task = {"id": "m", "type": "metric", "command": 'sh "$METAHARNESS_PROJECT_DIR/score.sh"'}
        self.make([task], {"score.sh": score}, sandbox="off")
        said = self.optimize("ray", *RAY, status=1).stderr
        self.assertIn("the copy of score.sh was changed during a trial", said)
        self.assertEqual(self.trials("ray"), [])

    def test_an_experiment_has_the_same_trials(self):
        self.make_cases(4, 'test "$(cat)" -lt "${KNOWN:-0}" && echo yes')
        variants = [{"name": f"knows{n}", "env": {"KNOWN": str(n)}} for n in (1, 3)]
        self.write({"matrix.json": {"project_dirs": ["."], "variants": variants, "trial_count": 2}})
        tables = []
        self.env |= {"METAHARNESS_DEBUG": "1", "NO_COLOR": "1"}
        for name, flags in ("local", ()), ("ray", RAY):
            flags = ("--config", "matrix.json", "--results-dir", name, "-j", "2", *flags)
            said = self.call("experiment", *flags).stderr
            configs = json.loads(self.call("stats", name, "--json").stdout)["configs"]
            tables.append(sorted((row["config"], row["passed"], row["n"]) for row in configs))
            trials = [
                t
                for run in (self.project / "runs").iterdir()
                for t in self.trials(run.name)
                if run.is_dir()
            ]
            self.assertEqual([len(trials), sum(t["score"] for t in trials)], [16, 8])
            self.assertEqual({"worker" in trial for trial in trials}, {name == "ray"})
            shutil.rmtree(self.project / name)
            shutil.rmtree(self.project / "runs")
        self.assertEqual(tables, [[("knows1", 2, 8), ("knows3", 6, 8)]] * 2)
        # The four runs share one connection and one copy of the files.
        self.assertEqual(len(re.findall(r'shipping name="[^"]+\.pack"', said)), 2)

    def test_a_machine_outside_the_cluster_drives_it_through_ray_client(self):
        # The first connection fails, in the words of a client server that died as it started.
        why = "ConnectionAbortedError: Initialization failure from server"
        failed = json.dumps({"Failed": {"kind": "Connect", "why": why}})
        python = self.signals / "python"
        once = f"mkdir {self.signals}/once 2>/dev/null && echo '{failed}' && exit 1"
        python.write_text(f'#!/bin/sh\n{once}\nexec {sys.executable} "$@"\n')
        python.chmod(0o755)
        self.make_cases(3, 'test "$(cat level)" = 1 && echo yes', ray={"python": str(python)})
        self.optimize("local")
        self.optimize("ray", "--ray-address", CLIENT_ADDRESS)
        self.assertTrue((self.signals / "once").exists())
        self.assert_same("ray", "local")
        self.assert_nothing_is_left()
