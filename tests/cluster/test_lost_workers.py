"""A candidate that takes its workers down, as one that uses up a node's memory does."""

import contextlib
import json
import os
import signal

from ray_cluster import processes, wait_for
from support import RAY, OnCluster


class LostWorkers(OnCluster):
    def make_fatal(self, *candidates):
        """Every other candidate passes. The baseline is `0`."""
        hang = f"cat level >> {self.signals}/tries; sleep 600"
        script = f"case $(cat level) in {'|'.join(candidates)}) {hang};; c*) echo yes;; esac"
        backends = {"command": {"command": "echo $METAHARNESS_CANDIDATE_ID > level"}}
        self.make_cases(1, script, backends=backends, repeats=1, accept="greedy")

    def optimize_and_kill(self, *flags, status=0):
        """Kills Ray's worker under each trial that hangs."""
        seen = len(self.noted("tries"))
        child = self.start("optimize", "--run-name", "ray", *RAY, "-j", "1", *flags)
        while child.poll() is None:
            wait_for(
                "a try", lambda n=seen: len(self.noted("tries")) > n or child.poll() is not None
            )
            seen = len(self.noted("tries"))
            for pid, _, line in processes():
                if line.startswith("ray::metaharness_job"):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
        return self.finish(child, status).stderr

    def ledger(self):
        return json.loads(self.call("ledger", "ray", "--json").stdout)

    def test_it_is_a_crash_after_four_tries_by_itself_and_the_search_goes_on(self):
        self.make_fatal("c0001")
        self.optimize_and_kill("--budget", "1", "--proposal-batch-size", "2")
        lost, kept = self.ledger()[-2:]
        self.assertEqual(
            (lost["outcome"], lost["objective"], kept["outcome"]), ("crash", None, "keep")
        )
        self.assertIn("lost 4 workers in a row", lost["outcome_summary"])
        self.assertEqual(self.noted("tries"), ["c0001"] * 8)
        self.assertEqual({trial["file"][:5] for trial in self.trials("ray")}, {"c0000", "c0002"})
        self.assert_nothing_is_left()

    def test_three_in_a_row_stop_the_run_and_a_resume_gets_past_them(self):
        self.make_fatal("c0001", "c0002", "c0003")
        said = self.optimize_and_kill("--budget", "4", status=1)
        self.assertIn("in 3 rounds in a row, every candidate lost its workers", said)
        self.optimize_and_kill("--resume")
        self.assertEqual([row["outcome"] for row in self.ledger()[-4:]], [*["crash"] * 3, "keep"])

    def test_the_baseline_is_never_blamed(self):
        self.make_fatal("0")
        said = self.optimize_and_kill(status=1)
        self.assertIn("task `cases` lost 4 workers in a row with c0000", said)
        self.assertEqual((self.trials("ray"), self.ledger()), ([], []))
