"""The offline proposer, run as a command on experience folders built from real routing."""

import json

from support import PROPOSER, WorkspaceTest, json_lines, tickets

PLANTS = [
    ("an old oak", "tree"),
    ("oak leaves", "tree"),
    ("one red rose", "flower"),
    ("rose petals", "flower"),
]
OTHER_THAN_PRUNING = ["Add words", "Add stems", "Correct votes", "Add word pairs", "Add rare words"]


class LearnWordsTest(WorkspaceTest):
    def setUp(self):
        super().setUp()
        self.experience = self.workspace / ".metaharness/experience"
        (self.experience / "parent").mkdir(parents=True)
        self.trials = self.experience / "parent/trials.jsonl"
        self.parent = "c0000"
        self.candidates = [
            {"candidate_id": "c0000", "parent_candidate_ids": [], "summary": None},
        ]

    def evaluate(self, cases):
        outputs = self.route(*(text for text, _ in cases))
        return [
            {
                "task": "t",
                "case": str(number),
                "repeat": 0,
                "status": "passed" if output == label else "failed",
                "input": text,
                "expected": label,
                "output": output,
            }
            for number, ((text, label), output) in enumerate(zip(cases, outputs))
        ]

    def failures(self, cases):
        return {f"t/{t['case']}" for t in self.evaluate(cases) if t["status"] == "failed"}

    def record(self, summary, outcome):
        name = f"c{len(self.candidates):04}"
        self.candidates.append(
            {
                "candidate_id": name,
                "parent_candidate_ids": [self.parent],
                "outcome": outcome,
                "summary": summary,
            }
        )
        if outcome == "keep":
            self.parent = name

    def propose(self, trials, seed="1", **env):
        index = {"parent_id": self.parent, "direction": "maximize", "candidates": self.candidates}
        (self.experience / "index.json").write_text(json.dumps(index))
        if trials is not None:
            self.trials.write_text(json_lines(trials))
        result = self.run_script(PROPOSER, METAHARNESS_SEED=seed, **env)
        self.assertEqual(result.returncode, 0, result.stderr)
        report = json.loads(result.stdout.splitlines()[-1])
        self.assertEqual(report["cost_usd"], 0)
        return report["summary"]

    def assert_no_change(self, trials):
        before = self.rules.read_bytes()
        self.assertRegex(self.propose(trials), "^No change")
        self.assertEqual(self.rules.read_bytes(), before)

    def test_what_it_learns_carries_over_to_new_texts(self):
        self.propose(self.evaluate(PLANTS))
        self.assertEqual(self.route("a tall oak", "the white rose"), ["tree", "flower"])
        written = {path.name for path in self.workspace.iterdir()}
        self.assertEqual(written, {"router.py", "rules.json", ".metaharness"})

    def test_each_round_fixes_what_it_predicts_and_held_out_accuracy_rises(self):
        search, test = tickets("search.csv"), tickets("test.csv")
        before = self.failures(search)
        for _ in range(4):
            self.record(self.propose(self.evaluate(search)), "keep")
            after = self.failures(search)
            manifest = json.loads((self.experience.parent / "change_manifest.json").read_text())
            self.assertEqual(set(manifest["predicted_fixes"]), before - after)
            self.assertLess(len(after), len(before))
            before = after
        self.assertGreater(1 - len(self.failures(test)) / len(test), 0.4)  # Chance is 0.125.

    def test_a_discarded_edit_is_never_repeated(self):
        trials = self.evaluate(tickets("search.csv"))
        edits = []
        while not (summary := self.propose(trials)).startswith("No change"):
            self.assertNotIn(self.rules.read_text(), edits)
            edits.append(self.rules.read_text())
            self.record(summary, "discard")
            self.rules.write_text("{}")
        self.assertGreater(len(edits), 1)

    def test_pairs_separate_labels_that_share_all_their_words(self):
        cases = [("dog bites man", "dull"), ("man bites dog", "news")] * 2
        for move in ["Add words", "Add stems", "Add rare words"]:
            self.record(move, "discard")
        self.assertRegex(self.propose(self.evaluate(cases)), "^Add word pairs")
        self.assertEqual(self.failures(cases), set())

    def test_a_misleading_vote_is_pruned(self):
        self.rules.write_text('{"oak": {"tree": 1}, "rose": {"flower": 1}, "red": {"tree": 9}}')
        for move in OTHER_THAN_PRUNING:
            self.record(move, "discard")
        self.assertRegex(self.propose(self.evaluate(PLANTS)), "^Prune votes")
        self.assertEqual(set(json.loads(self.rules.read_text())), {"oak", "rose"})

    def test_only_the_seed_decides_a_correction(self):
        cases = [("oak rose", "flower"), ("rose", "flower"), ("oak", "tree")] * 10
        parent = '{"oak": {"tree": 2}, "rose": {"flower": 1}}'
        self.rules.write_text(parent)
        trials = self.evaluate(cases)
        self.record("Add stems", "discard")

        def edit(trials, seed, hash_seed):
            self.rules.write_text(parent)
            self.assertRegex(self.propose(trials, seed, PYTHONHASHSEED=hash_seed), "^Correct")
            return self.rules.read_text()

        first = edit(trials, "1", "1")
        self.assertEqual(edit(trials[::-1], "1", "2"), first)
        self.assertNotEqual(edit(trials, "2", "1"), first)

    def test_repeats_count_as_one_case(self):
        trials = self.evaluate(PLANTS)
        passed = [{**trial, "repeat": 1, "status": "passed"} for trial in trials]
        self.assertIn("fix 4 of 4 failures", self.propose(passed + trials + passed))

    def test_nothing_changes_when_every_case_passes(self):
        self.propose(self.evaluate(PLANTS))
        self.assert_no_change(self.evaluate(PLANTS))

    def test_nothing_changes_when_the_labels_contradict_each_other(self):
        self.rules.write_text('{"oak": {"tree": 1}}')
        self.assert_no_change(self.evaluate([("oak", "tree"), ("oak", "wood")]))

    def test_nothing_changes_without_usable_trials(self):
        self.assert_no_change(None)
        self.assert_no_change([{"task": "t", "status": "failed", "input": None, "expected": None}])
        self.assert_no_change([{**t, "status": "timeout"} for t in self.evaluate(PLANTS)])

    def test_odd_texts_and_labels_survive(self):
        labels = ['a\t"b"\n', "\u00e9\ud800"]
        cases = [("Gr\u00f6\u00dfe", labels[0]), ("\u65e5\u672c", labels[1]), ("?!", "none")] * 2
        self.propose(self.evaluate(cases))
        self.assertEqual(self.route("GR\u00d6SSE", "\u65e5\u672c"), labels)

    def test_bad_experience_is_refused_with_its_place(self):
        self.assertIn("index.json: not found", self.run_script(PROPOSER).stderr)
        (self.experience / "index.json").write_text("{}")
        self.trials.write_text("{}\n{oops\n")
        result = self.run_script(PROPOSER)
        self.assertEqual(result.returncode, 1)
        self.assertIn("trials.jsonl line 2", result.stderr)
        self.assertEqual(self.rules.read_text(), "{}\n")
