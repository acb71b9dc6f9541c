"""Runs that the command line has made, today and in the first release."""

import json
import subprocess

from support import ROOT, Case

import metaharness


class OpenRun(Case):
    def test_a_run_of_the_command_line_with_a_binary_file_and_a_link(self):
        (self.folder / "baseline").mkdir()
        (self.folder / "baseline/n").write_text("1\n")
        (self.folder / "baseline/blob").write_bytes(b"\xff\0")
        (self.folder / "baseline/link").symlink_to(self.folder / "tasks.json")
        (self.folder / "metaharness.json").write_text('{"objective": "Raise n."}')
        (self.folder / "tasks.json").write_text('[{"id":"n", "type":"metric", "command":"cat n"}]')
        self.command("optimize", "--run-name", "r", "--proposer-command", "echo 2 > n")

        run = metaharness.open_run(self.folder / "runs/r")
        self.assertEqual(
            (run.status, run.stop_reason, run.best_id), ("finished", "budget", "c0001")
        )
        self.assertEqual(run.best.keys(), {"n", "blob"})
        self.assertEqual(run.best["n"], "2\n")
        self.assertEqual(run.best["blob"].encode(errors="surrogateescape"), b"\xff\0")
        self.assertEqual((run.verdict.baseline, run.verdict.best), (1, 2))
        self.assertEqual(run.ledger, json.loads(self.command("ledger", "--json")))
        with self.assertRaisesRegex(metaharness.Error, "c0009"):
            run.files("c0009")

    def test_the_stored_runs_of_format_1(self):
        for archive in (ROOT / "tests/fixtures").glob("format-1*.tar.gz"):
            (self.folder / archive.name).mkdir()
            subprocess.run(["tar", "-xzf", archive, "-C", archive.name], check=True)
        folders = list(self.folder.glob("*/runs/*/indexes"))
        self.assertEqual(len(folders), 5)
        for indexes in folders:
            stored = json.loads((indexes / "leaderboard.json").read_text())
            run = metaharness.open_run(indexes.parent)
            self.assertEqual(run.best_id, stored["best_candidate_id"])
            self.assertEqual(
                run.verdict and run.verdict.status, (stored["verdict"] or {}).get("status")
            )
            if run.best_id is None:
                with self.assertRaisesRegex(metaharness.Error, "no candidate is finished"):
                    run.files("best")
                continue
            workspace = indexes.parent / "candidates" / run.best_id / "workspace"
            self.assertTrue(run.best)
            for name, text in run.best.items():
                self.assertEqual(text, (workspace / name).read_text())

    def test_a_folder_that_is_no_run_is_an_error(self):
        with self.assertRaisesRegex(metaharness.Error, "nowhere"):
            metaharness.open_run("runs/nowhere")
