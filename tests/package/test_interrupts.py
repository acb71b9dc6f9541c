"""Ctrl-C and SIGKILL for a script, and a real Jupyter kernel with its stop button."""

import html
import os
import re
import signal
import subprocess
import sys
import threading

import nbformat
from nbclient import NotebookClient
from support import Case, wait_until

import metaharness

# An unbroken run makes 12 calls. The fifth waits to be interrupted, and then pretends to be done.
PROGRAM = """
import asyncio, itertools, pathlib, subprocess, metaharness
numbers = itertools.count(1)

def note(text):
    with open("paid", "a") as file:
        print(text, file=file)

def score(files, case):
    if next(numbers) == 5 and not pathlib.Path("waiting").exists():
        try:
            subprocess.run("touch waiting; exec sleep 300", shell=True)
        except KeyboardInterrupt:
            pass
        return -100
    note(f"{files} {case}")
    return "please" in files["prompt.txt"]

def search(jobs=1):
    return metaharness.optimize(
        seed={"prompt.txt": "Answer."}, evaluate=score, cases=range(3), test_cases=range(3, 6),
        propose=lambda *_: note("proposal") or {"prompt.txt": "please"}, objective="Be polite.",
        run_name="r", resume=True, jobs=jobs, config={"repeats": 1},
    )

async def in_a_loop():
    search()
"""


class Interrupted(Case):
    def assert_paid_once(self):
        paid = (self.folder / "paid").read_text().splitlines()
        self.assertEqual((len(paid), len(set(paid))), (13, 13), paid)
        run = metaharness.open_run("runs/r")
        self.assertEqual([row["objective"] for row in run.ledger], [0, 1])
        self.assertEqual((run.status, run.verdict.delta), ("finished", 1))


class Scripts(Interrupted):
    def start(self, call):
        script = subprocess.Popen(
            [sys.executable, "-c", f"{PROGRAM}\n{call}"],
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background jobs ignore SIGINT, and a terminal's do not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.addCleanup(script.kill)
        return script

    def stop(self, call, number, calls_before=5):
        script = self.start(call)
        wait_until((self.folder / "waiting").exists)
        wait_until(lambda: (self.folder / "paid").read_text().count("\n") == calls_before)
        wait_until(lambda: len(self.trials("c0000") + self.trials("c0001")) == calls_before - 1)
        os.killpg(script.pid, number)
        return script.communicate(timeout=120)[1]

    def resume(self):
        self.assertEqual((self.processes(), self.projects()), ([], []))
        run = metaharness.open_run("runs/r")
        self.assertEqual((run.status, run.verdict), ("interrupted", None))
        script = self.start("search()")
        said = script.communicate(timeout=120)[1]
        self.assertEqual(script.returncode, 0, said)
        self.assert_paid_once()

    def test_ctrl_c_under_asyncio_run(self):
        said = self.stop("asyncio.run(in_a_loop())", signal.SIGINT)
        self.assertIn("resume=True", said)
        self.assertIn("KeyboardInterrupt", said)
        self.resume()

    def test_ctrl_c_with_threads(self):
        self.assertIn("KeyboardInterrupt", self.stop("search(2)", signal.SIGINT, calls_before=6))
        self.resume()

    def test_sigkill(self):
        self.stop("search()", signal.SIGKILL)
        wait_until(lambda: not self.processes())
        self.resume()


class Notebook(Interrupted):
    def test_a_notebook_is_interrupted_resumes_and_shows_the_report(self):
        cells = [PROGRAM, "search()", "metaharness.open_run('runs/r').status", "search()"]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        client = NotebookClient(notebook, timeout=120, allow_errors=True)

        def press_stop():
            wait_until((self.folder / "waiting").exists)
            # This is what Jupyter's button does.
            os.killpg(client.km.provisioner.pgid, signal.SIGINT)

        threading.Thread(target=press_stop, daemon=True).start()
        client.execute()

        _, stopped, status, resumed = (cell.outputs for cell in notebook.cells)
        self.assertEqual(stopped[-1].ename, "KeyboardInterrupt")
        self.assertEqual(status[-1].data["text/plain"], "'interrupted'")
        self.assertRegex("".join(it.get("text", "") for it in resumed), r"c0001 +keep")
        frame = re.fullmatch(
            r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', resumed[-1].data["text/html"]
        )
        self.command("report", "r")
        before, after = html.unescape(frame[1]).split('<base href="about:srcdoc">')
        self.assertEqual(before + after, (self.folder / "report.html").read_text())
        self.assert_paid_once()
        self.assertEqual((self.processes(), self.projects()), ([], []))
