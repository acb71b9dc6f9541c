"""Whole runs: what the functions get, how they are called, and what the caller gets back."""

import asyncio
import contextvars
import json
import threading
from pathlib import Path

from support import SEED, WINNER, Case, is_polite

import metaharness


def position(case_id):
    return int(case_id.split("-")[0])


class Runs(Case):
    def test_closures_reach_a_held_out_gain_and_the_proposer_gets_the_failed_search_cases(self):
        rows = [{"question": f"q{n}", "lock": threading.Lock()} for n in range(14)]
        calls, asked = [], []

        def score(files, case):
            calls.append((threading.get_ident(), case))
            return {"score": is_polite(files, case), "feedback": "rude", "metrics": {"tokens": 3}}

        def propose(files, failed):
            asked.append((files, failed))
            return {"prompt.txt": WINNER["prompt.txt"]}

        seed = {**SEED, "notes/é [1].md": "kept\r\n", "empty": ""}
        run = self.optimize(seed=seed, evaluate=score, cases=iter(rows), propose=propose)

        self.assertEqual(run.best, seed | WINNER)
        self.assertEqual(run.files("baseline"), seed)
        verdict = run.verdict
        self.assertEqual((verdict.status, verdict.on, verdict.delta), ("improved", "test", 1))
        self.assertEqual(verdict.details["metrics"]["tokens"]["best"], 3)
        self.assertEqual([row["outcome"] for row in run.ledger], ["baseline", "keep"])
        self.assertEqual(run, metaharness.open_run("runs/r"))
        self.assertEqual(len(calls), 28)
        self.assertEqual({thread for thread, _ in calls}, {threading.get_ident()})

        [(files, failed)] = asked
        self.assertEqual(files, seed)
        held_out = {trial["case"] for trial in self.trials("c0001", "test_")}
        self.assertEqual(len(held_out), 7)
        ids = sorted([trial["case"] for trial in failed] + list(held_out), key=position)
        self.assertEqual([position(case) for case in ids], list(range(14)))
        for trial in failed:
            self.assertIs(trial["input"], rows[position(trial["case"])])
            self.assertEqual((trial["score"], trial["feedback"]), (0, "rude"))

        self.assertRegex(self.stderr.getvalue(), r"c0001 +keep")
        self.assertIn("Verdict: improved on held-out cases, 0 to 1", self.stderr.getvalue())
        self.assertNotIn("--resume", self.stderr.getvalue())
        self.assertEqual((self.processes(), self.projects()), ([], []))

    def test_passed_cases_are_left_out_unless_the_scores_have_no_pass_mark(self):
        for name, scores, config, expected in [
            ("pass", [1, 0.5, 0], {}, [2, 1]),
            ("rating", [5, 1, 3], {}, [1, 2, 0]),
            ("loss", [0, 0.9, 0.5], {"direction": "minimize"}, [1, 2, 0]),
        ]:
            seen = []
            self.optimize(
                evaluate=lambda files, case, scores=scores: scores[case],
                cases=range(3),
                propose=lambda files, failed, seen=seen: seen.extend(failed) or {},
                run_name=name,
                config=config,
                progress=False,
            )
            self.assertEqual([trial["input"] for trial in seen], expected, name)
        self.assertEqual(self.stderr.getvalue(), "")

    def test_feedback_of_any_length_keeps_its_head_and_tail(self):
        result = {"score": 0.5, "feedback": f"head \ud800 {'é' * 2_000_000} tail"}
        self.optimize(evaluate=lambda *_: result, cases=[None], budget=0)
        [trial] = self.trials("c0000")
        self.assertEqual(trial["score"], 0.5)
        self.assertRegex(trial["feedback"], "(?s)^head .*é tail$")

    def test_async_functions_share_one_loop_inside_a_running_loop(self):
        loops = set()

        async def score(files, case):
            loops.add(asyncio.get_running_loop())
            await asyncio.sleep(0)
            return is_polite(files, case)

        async def propose(files, failed):
            return WINNER

        async def main():
            return self.optimize(evaluate=score, propose=propose, jobs=2)

        self.assertEqual(asyncio.run(main()).best, WINNER)
        self.assertEqual(len(loops), 1)

    def test_jobs_run_at_once_with_the_callers_context(self):
        both = threading.Barrier(2, timeout=60)
        variable = contextvars.ContextVar("score")
        variable.set(0.25)

        def score(files, case):
            # The program runs a first trial alone, to learn its price.
            if case > 0:
                both.wait()
            return variable.get()

        run = self.optimize(evaluate=score, cases=range(3), jobs=2, budget=0)
        self.assertEqual(run.ledger[0]["objective"], 0.25)

    def test_a_backend_and_config_keys_reach_the_program(self):
        Path("prompt.jinja").write_text("{{ objective }} {{ constraints[0] }} please")
        config = {
            "backends": {"command": {"command": "cat > prompt.txt"}},
            "constraints": ["Be brief."],
            "prompt_template": Path("prompt.jinja"),
        }
        run = self.optimize(backend="command", config=config, runs_dir="elsewhere")
        self.assertEqual(run.best["prompt.txt"].strip(), "Be polite. Be brief. please")
        self.assertEqual(run.path, self.folder / "elsewhere/r")

    def test_the_dollar_cap_counts_reported_costs_and_holds_after_a_resume(self):
        calls = []

        def score(files, case):
            calls.append(case)
            return {"score": 0, "metrics": {"cost_usd": 1}}

        run = self.optimize(evaluate=score, cases=range(5), max_usd=2.5)
        self.assertEqual((run.spent_usd, run.verdict, len(calls)), (2, None, 2))
        self.optimize(evaluate=score, cases=range(5), resume=True)
        self.assertEqual(len(calls), 2)

    def test_a_resume_goes_on_but_refuses_other_cases_or_another_seed(self):
        self.optimize(budget=0, test_cases=["c"])
        for change, words in [
            ({"cases": ["a", "x"]}, ": cases.jsonl changed"),
            ({"test_cases": ["x"]}, "test_cases.jsonl changed"),
            ({"seed": {"prompt.txt": "Other."}}, "seed.sha256 changed"),
            ({"config": {"direction": "minimize"}}, "direction"),
            ({"resume": False}, "this run exists"),
        ]:
            with self.assertRaisesRegex(metaharness.Error, words):
                self.optimize(**{"resume": True, "test_cases": ["c"], **change})
        run = self.optimize(resume=True, run_name=None, budget=1, test_cases=["c"])
        self.assertEqual((run.path.name, run.best), ("r", WINNER))


class HeldOutCases(Case):
    # It does what a curious agent would: it reads all that it can, and runs the harness itself.
    PROPOSER = r"""
        exec > "$REPORT" 2>&1
        grep -rhos 'question [a-z]\+' "$TEST_FOLDER" --include='*.json*' --include='*.md' | sort -u
        export METAHARNESS_CASE_ID=test-0 METAHARNESS_TRACE_FILE=/dev/null
        "$METAHARNESS_PYTHON" "$METAHARNESS_RELAY" evaluate
        mkdir "$TEST_FOLDER/own"
        cp -p "$METAHARNESS_PROJECT_DIR/seed.sha256" "$TEST_FOLDER/own"
        touch -a "$TEST_FOLDER/own/seed.sha256"
        METAHARNESS_PROJECT_DIR=$TEST_FOLDER/own "$METAHARNESS_PYTHON" "$METAHARNESS_RELAY" evaluate
    """

    def look_around(self, script, **config):
        """Returns what the proposer has found, and the cases that were scored."""
        scored = []

        def score(files, case):
            scored.append(case)
            return {"score": 0, "feedback": case}

        command = f"REPORT={self.folder}/report TEST_FOLDER={self.folder}\n{script}"
        run = self.optimize(
            evaluate=score,
            cases=["question open", "question second"],
            test_cases=["question hidden"],
            backend="command",
            config={"backends": {"command": {"command": command}}, **config},
        )
        self.assertEqual(run.ledger[1]["outcome"], "no-change")
        return (self.folder / "report").read_text(), scored

    def test_a_proposer_can_neither_read_them_nor_have_them_scored(self):
        self.optimize(cases=["a"], test_cases=["question hidden"], run_name="earlier")
        found, scored = self.look_around(self.PROPOSER)
        if json.loads(self.command("inspect", "--json", "r"))["sandbox"] != "on":
            self.skipTest("there is no sandbox here")
        self.assertIn("question open", found)
        self.assertNotIn("hidden", found)
        self.assertEqual(found.count("only the run's own trials may call"), 2, found)
        self.assertEqual(scored.count("question hidden"), len(self.trials("c0000", "test_")))

    def test_they_are_in_no_file_without_a_sandbox_either(self):
        found, _ = self.look_around(self.PROPOSER.split("export")[0], sandbox="off")
        self.assertEqual(found, "question open\nquestion second\n")

    def test_a_traceback_on_a_selection_case_is_shown_to_the_user_and_not_recorded(self):
        def score(files, case):
            if files != SEED:
                if case in chosen:
                    return 1
                raise KeyError(case)
            return 0

        def propose(files, failed):
            chosen.extend(trial["input"] for trial in failed)
            return WINNER

        chosen = []
        cases = ["private one", "private two"]
        split = {"search": 0.5, "selection": 0.5}
        run = self.optimize(evaluate=score, cases=cases, split=split, propose=propose)
        [hidden] = set(cases) - set(chosen)
        self.assertIn(f"KeyError: '{hidden}'", self.stderr.getvalue())
        self.assertEqual(run.ledger[1]["outcome"], "crash")
        files = [file for file in run.path.rglob("*") if file.is_file()]
        self.assertEqual([file for file in files if hidden.encode() in file.read_bytes()], [])
