"""`metaharness try` from inside each real CLI, and the transcript of that session.

Run by scripts/test-agents.sh.
"""

import json
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from clis import CLIS, configure, metaharness, write
from scripted_server import Answer, Run, ScriptedServer, Write, steps

# It knows the words in the file `known`, and in `learned` if there is one.
HARNESS = 'read -r word; if grep -qsx "$word" known learned; then echo yes; else echo no; fi'
TASK = {"id": "words", "type": "dataset", "path": "words.csv", "case_id": "input"}
CONFIG = {"objective": "Know more words.", "sandbox": "require", "repeats": 1}
FIXED = "words/new  passed, 1 (parent 0), fixed"
BROKEN = "words/old  failed, 0 (parent 1), BROKEN"


def proposer(request):
    """Fixes one case and breaks another, and tries each edit with the command of its prompt."""
    command = re.search(r"`([^` ]*metaharness try)`", request.text)[1] + " --cases 2"
    script = steps(
        Write("learned", "new\n"),
        Run(command),
        Run(f"rm known; {command}"),
        Answer("Swapped a word."),
    )
    return script(request)


class Try(unittest.TestCase):
    def test_the_model_sees_what_each_edit_fixes_and_breaks(self):
        for cli in CLIS:
            with self.subTest(cli), ScriptedServer(proposer) as server:
                proposal = self.optimize(cli, server)
                _, first, second = server.requests[-1].tool_results
                self.assertIn(FIXED, first)
                self.assertNotIn("BROKEN", first)
                self.assertIn(FIXED, second)
                self.assertIn(BROKEN, second)
                rows = (proposal / "try_trials.jsonl").read_text().splitlines()
                self.assertCountEqual(
                    [(trial["case"], trial["score"]) for trial in map(json.loads, rows)],
                    [("old", 1), ("new", 1), ("old", 0), ("new", 1)],
                )
                result = json.loads((proposal / "result.json").read_text())
                self.assertCountEqual(result["changed_files"], ["known", "learned"])

                # Each step is in the transcript once, in its order.
                transcript = (proposal / "stdout.transcript.txt").read_text()
                told = ["changed learned", "try --cases 2", f"| {FIXED}"]
                told += ["try --cases 2", f"| {BROKEN}", f"| {FIXED}", "Swapped a word."]
                found = re.findall("|".join(map(re.escape, told)), transcript)
                self.assertEqual(found, told, transcript)

    def optimize(self, cli, server):
        """Runs one round, and returns the folder of its proposal."""
        root = Path(tempfile.mkdtemp(prefix="try-")).resolve()
        self.addCleanup(shutil.rmtree, root)
        project = root / "my project"
        write(project / "baseline/known", "old\n")
        write(project / "words.csv", "input,expected\nold,yes\nnew,yes\n")
        write(project / "tasks.json", json.dumps([TASK | {"command": HARNESS}]))
        write(project / "metaharness.json", json.dumps(CONFIG))
        env = configure(cli, root / "home", server.url)
        command = f"optimize --backend {cli} --budget 1 --run-name r"
        done = metaharness(command.split(), env, timeout=600, cwd=project)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return project / "runs/r/candidates/c0001/proposal"
