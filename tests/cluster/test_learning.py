"""A suite, a preparation and artifacts give on the cluster what they give locally."""

from support import RAY, OnCluster, without_time

TRAIN = """cd "$METAHARNESS_STATE_DIR"
echo "$(cat "$OLDPWD/level")-$METAHARNESS_REPEAT" >> "$SIGNALS/trained"
head -c 3000000 /dev/zero | tr '\\0' '\\377' > weights
printf 'echo %s' "$(cat "$OLDPWD/level")" > level; chmod +x level
echo '{"cost_usd": 2}'
"""
SUITE = """[ "$(wc -c < "$METAHARNESS_STATE_DIR/weights")" = 3000000 ] || exit 1
for n in $(seq 16); do
  mkdir "$METAHARNESS_ARTIFACTS/q$n"; printf '\\377%s' $n > "$METAHARNESS_ARTIFACTS/q$n/seen"
  echo "{\\"id\\": \\"q$n\\", \\"score\\": $("$METAHARNESS_STATE_DIR/level")}"
done > "$METAHARNESS_RESULTS"
"""


class Learning(OnCluster):
    def make_learner(self, task, files):
        files = files | {"baseline/train.sh": TRAIN.replace("$SIGNALS", str(self.signals))}
        config = {"auto_split": True, "repeats": 2, "default_budget": 1}
        self.make([task | {"id": "t", "prepare_command": "sh train.sh"}], files, **config)

    def assert_trained_once(self, count):
        trained = self.noted("trained")
        self.assertEqual((len(trained), len(set(trained))), (count, count), trained)
        board = self.board("ray")
        self.assertEqual((board["verdict"]["status"], board["spent_usd"]), ("improved", 2 * count))

    def test_a_state_reaches_every_worker(self):
        command = 'sleep 0.3; "$METAHARNESS_STATE_DIR/level"'
        task = {"type": "dataset", "path": "cases.csv", "command": command}
        rows = "input,expected\n" + "".join(f"{n},1\n" for n in range(12))
        self.make_learner(task, {"cases.csv": rows})
        self.optimize("ray", *RAY)
        self.assert_trained_once(8)
        self.assertEqual({t["worker"] for t in self.trials("ray")}, {"127.0.0.2", "127.0.0.3"})
        self.assert_nothing_is_left()

    def test_a_suite_is_listed_split_and_judged_and_its_artifacts_come_back(self):
        task = {"type": "suite", "command": 'sh "$METAHARNESS_PROJECT_DIR/suite.sh"'}
        self.make_learner(task, {"suite.sh": SUITE})
        self.optimize("ray", *RAY)
        # A suite that runs whole gets a second look, with a repeat of its own.
        self.assert_trained_once(10)
        self.optimize("local")
        self.assertEqual(*(without_time(self.board(run)["verdict"]) for run in ("ray", "local")))
        trials = [trial for trial in self.trials("ray") if trial["case"]]
        self.assertTrue(trials)
        for trial in trials:
            folder = (self.project / "runs/ray/candidates" / trial["file"]).parent
            (seen,) = (folder / name for name in trial["artifacts"] if name.endswith("/seen"))
            self.assertEqual(seen.read_bytes(), b"\xff" + trial["case"][1:].encode())

    def test_a_proposers_try_is_prepared_and_run_on_the_workers(self):
        task = {"type": "dataset", "path": "cases.csv", "command": '"$METAHARNESS_STATE_DIR/level"'}
        self.make_learner(task, {"cases.csv": "input,expected\n1,1\n2,1\n"})
        proposer = "echo 1 > level; metaharness try --cases 2"
        self.optimize("ray", *RAY, "--proposer-command", proposer)
        folder = self.project / "runs/ray/candidates/c0001"
        self.assertIn("It fixes 2 of 2", (folder / "proposal/stdout.txt").read_text())
        self.assertEqual((folder / "proposal/try_trials.jsonl").read_text().count('"worker"'), 2)
        self.assertIn('"try_usd": 2.0', (folder / "manifest.json").read_text())
        self.assert_nothing_is_left()
