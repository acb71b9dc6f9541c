"""Functions that raise or return nonsense, and arguments that cannot be used."""

import os
from unittest import mock

from support import SEED, WINNER, Case, is_polite

import metaharness


class FailingFunctions(Case):
    def test_an_exception_on_the_seed_stops_the_run_and_a_mended_function_resumes_it(self):
        def broken(files, case):
            return 0 / case

        with self.assertRaisesRegex(metaharness.Error, r"case 1-\w+: ZeroDivisionError") as caught:
            self.optimize(evaluate=broken, cases=[1, 0])
        self.assertIsInstance(caught.exception.__cause__, ZeroDivisionError)
        self.assertIn("in broken\n    return 0 / case", self.stderr.getvalue())
        self.assertEqual([trial["case"][:2] for trial in self.trials("c0000")], ["0-"])
        self.assertEqual(self.processes(), [])
        self.assertEqual(self.optimize(cases=[1, 0], resume=True).best, WINNER)

    def test_a_candidate_without_a_score_is_a_crash_and_the_search_goes_on(self):
        # Every score is below 0, so a failure that counted as 0 would win.
        def score(files, case):
            text = files["prompt.txt"].format(case=case)
            return None if text == "none" else {"score": -1 / len(text), "metrics": {"cost_usd": 1}}

        edits = iter(["{unknown}", "none", WINNER["prompt.txt"]])
        run = self.optimize(
            evaluate=score, propose=lambda *_: {"prompt.txt": next(edits)}, cases=["a"], budget=3
        )
        outcomes = [(row["outcome"], row["objective"] is None) for row in run.ledger[1:]]
        self.assertEqual(outcomes, [("crash", True), ("crash", True), ("keep", False)])
        self.assertEqual([trial["score"] for trial in self.trials("c0001")], [None])
        self.assertIn("KeyError: 'unknown'", run.ledger[1]["outcome_summary"])
        shown = self.stderr.getvalue()
        self.assertRegex(shown, r'Traceback.*\n  File ".*test_failures.py", line \d+, in score\n')
        self.assertIn("the score is None, and must be a finite number", shown)
        self.assertNotIn("cost_usd", self.trials("c0001")[0]["metrics"])
        self.assertRegex(shown, "warning: .*cost")

    def test_what_a_start_up_file_of_the_shell_prints_changes_no_score(self):
        file = self.folder / "start.sh"
        file.write_text("echo modules loaded\n")
        with mock.patch.dict(os.environ, {"BASH_ENV": str(file)}):
            run = self.optimize()
        self.assertEqual([row["objective"] for row in run.ledger], [0, 1])

    def test_try_again_repeats_the_call_and_scores_nothing(self):
        def after_one_refusal(function):
            refusals = [metaharness.TryAgain("rate limit")]

            def call(*arguments):
                if refusals:
                    raise refusals.pop()
                return function(*arguments)

            return call

        run = self.optimize(
            evaluate=after_one_refusal(lambda files, case: 0.5 + is_polite(files, case) / 2),
            propose=after_one_refusal(lambda *_: WINNER),
            config={"retry": {"initial_seconds": 0.01}},
        )
        self.assertEqual([row["objective"] for row in run.ledger], [0.5, 1])
        self.assertIn("rate limit", self.stderr.getvalue())

    def test_a_proposer_that_keeps_failing_shows_why_and_fails_the_run(self):
        results = iter([None])

        def propose(files, failed):
            return next(results)

        with self.assertRaisesRegex(metaharness.Error, "(?s)2 proposals in a row.*resume=True"):
            self.optimize(propose=propose, budget=2)
        self.assertIn("None is no dict of file names", self.stderr.getvalue())
        self.assertIn("return next(results)", self.stderr.getvalue())
        run = metaharness.open_run("runs/r")
        self.assertEqual((run.status, run.best), ("failed", SEED))

    def test_sys_exit_in_a_coroutine_reaches_the_caller(self):
        async def score(files, case):
            raise SystemExit(4)

        with self.assertRaises(SystemExit):
            self.optimize(evaluate=score, jobs=2)
        self.assertEqual((self.trials("c0000"), self.processes()), ([], []))


class BadArguments(Case):
    def test_each_is_refused_before_a_run_is_made(self):
        for change, kind, words in [
            ({"seed": "Answer."}, ValueError, "no dict of file names"),
            ({"seed": {}}, ValueError, "`seed` is empty"),
            ({"seed": {"../x": "a"}}, ValueError, "no relative path"),
            ({"seed": {"/x": "a"}}, ValueError, "no relative path"),
            ({"seed": {"x": b"a"}}, ValueError, "must be a string"),
            ({"evaluate": 1}, TypeError, "must be functions"),
            ({"propose": None}, ValueError, "there is no proposer"),
            ({"backend": "claude", "propose": dict}, ValueError, "not both"),
            ({"cases": []}, ValueError, "`cases` is empty"),
            ({"cases": "cases.csv"}, TypeError, "`cases` is a str"),
            ({"cases": {"input": ["a"]}}, TypeError, "`cases` is a dict"),
            ({"split": {"search": 0.5}}, ValueError, "add up"),
            ({"split": {"search": 0.5, "dev": 0.5}}, ValueError, "add up"),
            ({"split": {"search": 0.9, "test": 0.1}}, ValueError, "none of the 2 cases for 'test'"),
            ({"split": {"search": 0.5, "test": 0.5}, "test_cases": [1]}, ValueError, "not both"),
            ({"config": {"executor": "ray"}}, ValueError, "runs in this process"),
            ({"config": {"patiense": 1}}, metaharness.Error, "did you mean `patience`"),
            ({"backend": "cluade"}, metaharness.Error, "cluade"),
            ({"budget": -1}, metaharness.Error, "--budget"),
            ({"jobs": 0}, metaharness.Error, "jobs"),
        ]:
            with self.subTest(change), self.assertRaisesRegex(kind, words):
                self.optimize(**change)
        self.assertFalse((self.folder / "runs/r").exists())
        self.assertEqual(self.projects(), [])

    def test_a_missing_program_is_named(self):
        without_it = mock.patch.dict(os.environ, PATH=str(self.temp))
        with without_it, self.assertRaisesRegex(metaharness.Error, "install metaharness-cli"):
            self.optimize()
