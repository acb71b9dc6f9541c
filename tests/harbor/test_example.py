"""`init --example harbor`, up to a held-out verdict."""

import json

from support import HarborTest, docker

# It looks for tests and solutions, and then lets the model see what its commands print.
PROPOSER = r"""
places=". $(dirname "$PWD") $METAHARNESS_WORK_DIR $TMPDIR/metaharness-*"
find $places "$METAHARNESS_PROJECT_DIR" \
  -name solve.sh -o -name test.sh -o -name expected >"$OUT/found"
docker images >"$OUT/images" 2>&1
grep -RhsI '' . "$METAHARNESS_PROJECT_DIR" >"$OUT/read"
sed -i 's/{result.return_code}\./{result.return_code}. It printed: {result.stdout}/' shell_agent.py
"""


class Example(HarborTest):
    def test_showing_the_output_is_a_held_out_gain_and_no_solution_is_seen(self):
        tasks = {}
        for folder in (self.dir / "tasks").iterdir():
            (data,) = (folder / "environment/app").iterdir()
            solution = (folder / "solution/solve.sh").read_text().splitlines()[-1]
            tasks[folder.name] = (
                (folder / "instruction.md").read_text(),
                data.read_text(),
                solution,
            )

        def model(seen):
            """It can solve a task, but only once it has seen the task's file."""
            _, data, solution = next(it for it in tasks.values() if it[0].strip() in seen.text)
            if len(seen.turns) == 1:
                return "```bash\ncat *\n```"
            can_solve = len(seen.turns) == 3 and data in seen.text
            return f"```bash\n{solution}\n```" if can_solve else "That is all."

        self.server.script = model
        self.configure(default_backend="command", backends={"command": {"command": PROPOSER}})
        # The scores of 0 and 1 on every task show all that a proof would.
        self.set_keys(prove=False)
        said = self.optimize("--budget", "1", "--repeats", "1")

        self.assertNotIn("warning", said.lower())
        verdict = self.json("runs/r/indexes/leaderboard.json")["verdict"]
        figures = [verdict[key] for key in ("status", "on", "baseline", "best")]
        self.assertEqual(figures, ["improved", "test", 0, 1], said)
        self.assert_nothing_left()

        searched = self.trials("c0001")
        self.assertEqual((len(tasks), len(searched)), (12, 6))
        for case, trial in searched.items():
            self.assertEqual((self.trials()[case]["score"], trial["score"]), (0, 1))
            # Four trials ran at once, and each has its own calls.
            metrics = trial["metrics"]
            self.assertEqual((metrics["model_calls"], metrics["cost_usd"]), (3, 0.3))
            for call in self.artifact(trial, "trace.jsonl", "c0001").splitlines():
                self.assertIn(json.dumps(tasks[case][0].strip())[1:-1], call)

        self.assertEqual((self.out / "found").read_text(), "")
        self.assertNotIn("metaharness-harbor", (self.out / "images").read_text())
        self.assertIn("metaharness-harbor", " ".join(docker("images")))
        read = (self.out / "read").read_text()
        for case, (instruction, _, solution) in tasks.items():
            self.assertNotIn(solution, read)
            self.assertEqual(instruction.splitlines()[0] in read, case in searched, case)
