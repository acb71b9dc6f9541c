"""Runs both tools on the same input and compares what they print and write."""

import http.server
import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

OURS, THEIRS = os.environ["METAHARNESS"], os.environ["PYTHON_TOOL"]
STAND_IN = Path(__file__).with_name("stand_in.py")
PROFILES = ["standard", "local-oss-smoke", "local-oss-medium"]
# One proposal for each outcome.
STEPS = "crash stray cosmetic idle file_phrase blank hang command"
OUTCOMES = "baseline crash scope-violation discard no-change keep discard timeout keep"


def pairs(text):
    return dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))


def plain(value):
    """No score is None, and numbers are compared to six places."""
    if isinstance(value, float):
        return round(value, 6) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    below = (key_paths(item, f"{prefix}{key}.") for key, item in value.items())
    return {prefix + key for key in value}.union(*below)


def files(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(p): (folder / p).read_bytes() for p in found if ".metaharness" not in p.parts}


class Case(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.root = Path(tempfile.mkdtemp()).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.root)
        (cls.root / "bin").mkdir()
        for name in ["codex", "gemini"]:
            shutil.copy(STAND_IN, cls.root / "bin" / name)

    @classmethod
    def call(cls, tool, arguments, steps="", project="", status=0):
        (cls.root / "steps").write_text(steps)
        env = os.environ | {
            "PATH": f"{cls.root / 'bin'}:{os.environ['PATH']}",
            "STEPS": str(cls.root / "steps"),
            "TASKS": str(cls.root / "tasks-for-the-stand-in.json"),
        }
        if project:
            shutil.copy(cls.root / project / "tasks.json", env["TASKS"])
        done = subprocess.run(
            [tool, *arguments.split()],
            cwd=cls.root,
            env=env,
            capture_output=True,
            text=True,
            timeout=90,
        )
        if done.returncode != status:
            # A traceback would quote the Python tool's source.
            errors = done.stderr if tool == OURS else done.stderr.strip().rpartition("\n")[2]
            raise AssertionError(f"{tool} {arguments}: exit {done.returncode}\n{errors}")
        return done

    @classmethod
    def scaffold(cls, name, profile="standard"):
        """The Python tool's project, with the stand-in as its `codex_binary`."""
        cls.call(THEIRS, f"scaffold coding-tool {name} --profile {profile}")
        file = cls.root / name / "metaharness.json"
        config = json.loads(file.read_text())
        config["backends"]["codex"]["codex_binary"] = str(cls.root / "bin/codex")
        file.write_text(json.dumps(config))

    def rows(self, tool, arguments):
        return plain(json.loads(self.call(tool, f"{arguments} --json").stdout))

    def assert_same_rows(self, ours, theirs, but=()):
        """Every key of theirs is in ours, and but for the named ones has the same value."""
        self.assertEqual(len(ours), len(theirs))
        self.assertTrue(theirs)
        for our, their in zip(ours, theirs):
            self.assertEqual(their.keys() - our.keys(), set())
            keys = their.keys() - set(but)
            self.assertEqual({k: our[k] for k in keys}, {k: their[k] for k in keys})

    def assert_columns_in_order(self, ours, theirs):
        """Later releases put columns between those of 0.2.2, and ours follow them."""
        ours, theirs = (text.partition("\n")[0].split("\t") for text in (ours, theirs))
        self.assertEqual([column for column in ours if column in theirs], theirs)


class OneSearchInBothTools(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.scaffold("p")
        flags = "--backend codex --budget 8 --model m1 --proposal-timeout 12"
        cls.printed = {
            name: pairs(cls.call(tool, f"run p {flags} --run-name {name}", STEPS, "p").stdout)
            for name, tool in [("theirs", THEIRS), ("ours", OURS)]
        }
        cls.runs = cls.root / "p/runs"

    def test_run_prints_the_same_lines(self):
        theirs = self.printed["theirs"]
        renamed = [(key, value.replace("/theirs", "/ours")) for key, value in theirs.items()]
        self.assertEqual(list(self.printed["ours"].items()), renamed)
        self.assertEqual(theirs["best_objective"], "1.000")

    def test_every_candidate_gets_the_same_outcome_and_score(self):
        theirs, ours = (
            self.rows(THEIRS, "ledger p/runs/theirs"),
            self.rows(OURS, "ledger p/runs/ours"),
        )
        self.assertEqual([row["outcome"] for row in theirs], OUTCOMES.split())
        theirs[0]["proposal_applied"] = False  # Nobody proposed the baseline.
        prose = [key for key in theirs[0] if key.endswith("_summary")]
        differ = ["run_id", "token_input", "token_output", "cost_usd", "change_manifest_valid"]
        self.assert_same_rows(ours, theirs, but=[*prose, *differ, "frontier_rank"])

    def test_our_run_folder_has_its_files_and_keys(self):
        found = [
            path.relative_to(self.runs / "theirs") for path in (self.runs / "theirs").rglob("*.*")
        ]
        records = [path for path in found if ".metaharness" not in path.parts]
        self.assertGreater(len(records), 100)
        for path in records:
            with self.subTest(path=str(path)):
                self.assertTrue((self.runs / "ours" / path).exists())
                if path.suffix == ".json":
                    theirs, ours = (
                        key_paths(json.loads((self.runs / name / path).read_text()))
                        for name in ["theirs", "ours"]
                    )
                    # Of a CLI that was cut short, it records 0 tokens and we record no count.
                    if {"c0001", "c0007"} & set(path.parts):
                        theirs = {key for key in theirs if not key.startswith("token_usage.")}
                    self.assertEqual(theirs - ours, set())

    def test_we_read_its_ledger_as_it_does(self):
        ours, theirs = (self.rows(tool, "ledger p/runs/theirs") for tool in [OURS, THEIRS])
        self.assertIn(
            "-Infinity", (self.runs / "theirs/candidates/c0001/manifest.json").read_text()
        )
        for row in theirs:
            row["change_manifest_valid"] = bool(row["change_manifest_valid"])
            row.update({key: row[key] or None for key in ["token_input", "token_output"]})
        self.assert_same_rows(ours, theirs)

    def test_we_read_its_summary_as_it_does(self):
        ours, theirs = (self.rows(tool, "compare p/runs/theirs") for tool in [OURS, THEIRS])
        self.assert_same_rows(ours, theirs)
        self.assertEqual((ours[0]["improved"], ours[0]["verdict"]), (True, None))
        self.assertIn(ours[0], self.rows(OURS, "summarize p"))

    def test_we_inspect_its_run_as_it_does(self):
        ours, theirs = (self.rows(tool, "inspect p/runs/theirs") for tool in [OURS, THEIRS])
        self.assert_same_rows([ours], [theirs], but=["candidates"])
        for row in theirs["candidates"]:
            row["change_manifest_valid"] = bool(row["change_manifest_valid"])
        self.assert_same_rows(ours["candidates"], theirs["candidates"])

    def test_key_value_lines_agree(self):
        for command in ["inspect", "compare"]:
            ours, theirs = (
                pairs(self.call(t, f"{command} p/runs/theirs").stdout) for t in [OURS, THEIRS]
            )
            self.assertGreaterEqual(len(theirs), 4)
            for key, value in theirs.items():
                with self.subTest(command=command, key=key):
                    if re.fullmatch(r"\d+\.\d+", value):
                        self.assertAlmostEqual(
                            float(ours[key]), float(value), delta=float(value) / 1000
                        )
                    else:
                        self.assertEqual(ours[key], value)

    def test_tsv_columns_are_in_its_order_and_cells_agree(self):
        for command in ["ledger", "compare"]:
            ours, theirs = (
                self.call(t, f"{command} p/runs/theirs --tsv").stdout for t in [OURS, THEIRS]
            )
            self.assert_columns_in_order(ours, theirs)
            ours, theirs = (
                [dict(zip(lines[0].split("\t"), line.split("\t"))) for line in lines[1:]]
                for lines in (ours.splitlines(), theirs.replace("\t-inf", "\t").splitlines())
            )
            self.assert_same_rows(
                ours, theirs, but=["token_input", "token_output", "change_manifest_valid"]
            )

    def test_its_winner_comes_out_as_files_and_as_a_patch(self):
        winner = files(Path(self.printed["theirs"]["best_workspace_dir"]))
        self.call(OURS, "checkout p/runs/theirs best --to winner")
        self.assertEqual(files(self.root / "winner"), winner)
        patched = shutil.copytree(self.root / "p/baseline", self.root / "patched")
        patch = self.call(OURS, "diff p/runs/theirs").stdout
        subprocess.run(["git", "apply"], input=patch, text=True, cwd=patched, check=True)
        self.assertEqual(files(patched), winner)

    def test_its_run_gives_a_page_and_statistics(self):
        self.call(OURS, "report p/runs/theirs --out page.html")
        page = (self.root / "page.html").read_text()
        tasks = json.loads((self.root / "p/tasks.json").read_text())
        self.assertEqual([task["id"] for task in tasks if task["id"] not in page], [])
        configs = {row["config"]: row for row in self.rows(OURS, "stats p/runs/theirs")["configs"]}
        self.assertEqual(configs["c0008"]["passed"], len(tasks))

    def test_its_run_is_neither_resumed_nor_overwritten(self):
        before = files(self.runs / "theirs")
        refused = self.call(OURS, "run p --run-name theirs --resume", status=2)
        self.assertIn("Python metaharness made it", refused.stderr)
        self.call(OURS, "run p --run-name theirs", status=2)
        self.assertEqual(files(self.runs / "theirs"), before)


class Ollama(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"version": "0.9", "models": [{"name": "small:1b"}, {"name": "b:2b"}]}')

    def log_message(self, *_):
        pass


class Commands(Case):
    def test_each_scaffolded_project_runs_untouched(self):
        for profile in PROFILES:
            with self.subTest(profile=profile):
                self.call(THEIRS, f"scaffold coding-tool {profile} --profile {profile}")
                self.call(THEIRS, f"run {profile}")
                self.assertIn("canned edit", self.call(OURS, f"run {profile}").stderr)
                rows = self.rows(OURS, f"summarize {profile}")
                self.assertEqual([row["best_candidate_id"] for row in rows], ["c0001", "c0001"])
                self.assertEqual(rows[0]["baseline_objective"], rows[1]["baseline_objective"])

    def test_scaffold_and_onboard_write_the_same_names(self):
        commands = [f"scaffold coding-tool --profile {profile}" for profile in PROFILES]
        for number, command in enumerate([*commands, "onboard"]):
            folders = [self.root / f"{side}{number}" for side in "ab"]
            ours, theirs = (
                self.call(t, f"{command} {to}").stdout for t, to in zip([OURS, THEIRS], folders)
            )
            self.assertEqual((ours.count("\n"), pairs(ours)), (theirs.count("\n"), pairs(theirs)))
            self.assertLessEqual(set(os.listdir(folders[1])), set(os.listdir(folders[0])))

    def test_every_flag_of_its_help_is_in_ours(self):
        commands = (
            "scaffold,run,experiment,smoke codex,smoke gemini,inspect,ledger,summarize,compare"
        )
        for command in commands.split(","):
            ours, theirs = (
                set(re.findall(r"--[a-z-]+", self.call(tool, f"{command} --help").stdout))
                for tool in [OURS, THEIRS]
            )
            self.assertGreater(len(theirs), 1)
            self.assertEqual(theirs - ours, set(), command)

    def test_smoke_prints_the_same_lines(self):
        # Ollama's usual port, which is free in this network namespace.
        server = http.server.HTTPServer(("127.0.0.1", 11434), Ollama)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.scaffold("s", "local-oss-smoke")
        for arguments, status in [
            ("codex s --model small:1b", 0),
            ("codex s --probe-only --hosted", 0),
            ("codex s --probe-only --model absent", 1),
            ("gemini s --probe-only --model g", 0),
        ]:
            printed = []
            for tool in [OURS, THEIRS]:
                shutil.rmtree(self.root / "s/runs", ignore_errors=True)
                done = self.call(tool, f"smoke {arguments}", "file_phrase", "s", status)
                printed.append(pairs(done.stdout))
            if arguments.startswith("gemini"):
                # It takes the whole line for Gemini's version, and the stand-in's has a name in it.
                printed[1]["gemini_version"] = printed[1]["gemini_version"].split()[-1]
            self.assertEqual(*(list(lines.items()) for lines in printed))

    def test_search_flags_give_the_same_candidates(self):
        self.scaffold("f", "local-oss-smoke")
        flags = "--backend codex --hosted --search-mode frontier --selection-policy pareto"
        ledgers = []
        for name, tool in [("ours", OURS), ("theirs", THEIRS)]:
            self.call(tool, f"run f {flags} --run-name {name}", "cosmetic file_phrase", "f")
            rows = self.rows(tool, f"ledger f/runs/{name}")
            ledgers.append(
                [(r["outcome"], r["objective"], r["parent_candidate_ids"]) for r in rows]
            )
        self.assertEqual(*ledgers)
        self.assertEqual(len(ledgers[0]), 3)


class OneExperimentInBothTools(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        config = {
            "project_dirs": ["../My_Project"],
            "backends": ["codex"],
            "models": ["m1", "m:2"],
            "budgets": [1],
            "trial_count": 2,
            "results_dir": "../out/matrix",
            "backend_overrides": {
                "use_oss": False,
                "local_provider": None,
                "proposal_timeout_seconds": 60,
            },
            "project_overrides": {"proposal_batch_size": 1, "search_mode": "hill-climb"},
        }
        # The tools run the second and third cell in opposite orders.
        steps = "file_phrase stray stray command"
        cls.printed = {}
        for side, tool in [("theirs", THEIRS), ("ours", OURS)]:
            cls.scaffold(f"{side}/My_Project", "local-oss-smoke")
            (cls.root / side / "configs").mkdir()
            (cls.root / side / "configs/matrix.json").write_text(json.dumps(config))
            arguments = f"experiment --config {side}/configs/matrix.json"
            cls.printed[side] = cls.call(tool, arguments, steps, f"{side}/My_Project").stdout

    def texts(self, name):
        """A file of both experiments, ours first, without the folder that tells them apart."""
        return [
            (self.root / side / "out/matrix" / name).read_text().replace(f"/{side}/", "/")
            for side in ["ours", "theirs"]
        ]

    def test_it_prints_the_same_first_lines(self):
        ours, theirs = (
            self.printed[s].replace(f"/{s}/", "/").split("\n")[:3] for s in ["ours", "theirs"]
        )
        self.assertEqual(ours, theirs)

    def test_trials_and_aggregates_agree(self):
        for name, count in [("trials", 4), ("aggregates", 2)]:
            with self.subTest(name=name):
                self.assert_columns_in_order(*self.texts(f"{name}.tsv"))
                ours, theirs = (plain(json.loads(text)) for text in self.texts(f"{name}.json"))
                self.assertEqual(len(theirs), count)
                times = [key for key in theirs[0] if "duration" in key or "time_to" in key]
                self.assert_same_rows(
                    ours, theirs, but=[*times, "improved", "improved_count", "success_rate"]
                )

    def test_the_record_has_its_keys(self):
        ours, theirs = (json.loads(text) for text in self.texts("experiment.json"))
        self.assertEqual(key_paths(theirs) - key_paths(ours), set())
        self.assert_same_rows(
            [ours], [theirs], but=["started_at", "completed_at", "trials", "aggregates", "paths"]
        )

    def test_we_open_the_runs_of_its_experiment_and_leave_its_results_alone(self):
        ours, theirs = (self.rows(tool, "summarize theirs/My_Project") for tool in [OURS, THEIRS])
        self.assert_same_rows(ours, theirs)
        before = files(self.root / "theirs")
        self.call(OURS, "experiment --config theirs/configs/matrix.json", status=2)
        refused = self.call(OURS, "stats theirs/out/matrix", status=2)
        self.assertIn("Python metaharness made this experiment", refused.stderr)
        self.assertEqual(files(self.root / "theirs"), before)
