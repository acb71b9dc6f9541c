"""Every suite, and every slow part of one, is run by `.ci/run` or by the weekly workflow."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import yaml
from runner import ROOT, Hub

SUITES = sorted(ROOT.glob("scripts/test-*.sh"))
ALLOW_NAMESPACES = "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.tree = self.folder / "tree"
        self.log = self.folder / "log"

    def write_stand_in(self, path, then=""):
        """A program that notes its name and arguments, and then runs the shell code `then`."""
        write_program(path, f'echo {path.name} "$@" >> {self.log}\n{then}')

    def calls(self):
        return self.log.read_text().splitlines()


class CiRun(Case):
    """The real script, with stand-ins for all that it starts."""

    def setUp(self):
        super().setUp()
        self.bin = self.folder / "bin"
        for path in [
            *(self.tree / "scripts" / suite.name for suite in SUITES),
            *(self.folder / "cache/lint/bin" / name for name in ["pip", "ruff", "mypy"]),
            *(self.bin / name for name in ["cargo", "apt-get"]),
        ]:
            self.write_stand_in(path, 'test "$CI" = true')
        self.write_stand_in(self.bin / "python3", 'echo "$0"')
        self.write_stand_in(self.bin / "id", "echo 0")
        self.write_stand_in(self.bin / "mount")
        self.write_stand_in(self.bin / "umount")
        (self.tree / ".ci").mkdir()
        (self.tree / ".ci/run").symlink_to(ROOT / ".ci/run")

    def run_ci(self, *flags, status=0, **variables):
        """Returns the result of each row of the table at the end."""
        env = {
            "PATH": f"{self.bin}:{os.environ['PATH']}",
            "METAHARNESS_TEST_CACHE": str(self.folder / "cache"),
            **variables,
        }
        done = subprocess.run(
            [self.tree / ".ci/run", *flags], env=env, capture_output=True, text=True, timeout=300
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        rows = re.findall(r"^ *\d+  (\w+) +(.*)$", done.stdout, re.MULTILINE)
        return {name: result for result, name in rows}

    def suites_called(self):
        return sorted(call for call in self.calls() if call.startswith("test-"))

    def test_it_runs_every_suite(self):
        table = self.run_ci()
        self.assertEqual(self.suites_called(), [suite.name for suite in SUITES])
        self.assertEqual({table[f"scripts/{suite.name}"] for suite in SUITES}, {"passed"})
        self.assertIn("cargo test --locked", self.calls())

    def test_failed_rust_tests_fail_the_run(self):
        self.write_stand_in(self.bin / "cargo", 'test "$*" != "test --locked"')
        for flags, status in ([], 123), (["--quick"], 1):
            self.assertEqual(self.run_ci(*flags, status=status)["cargo test --locked"], "FAILED")

    def test_temporary_files_go_to_a_tmpfs_that_is_removed_even_after_a_failure(self):
        script = f'echo "uses $TMPDIR $METAHARNESS_TEST_TEMP" >> {self.log}; exit 1'
        self.write_stand_in(self.tree / "scripts/test-docs.sh", script)
        self.run_ci(status=123)
        [folder] = re.findall(r"^mount -t tmpfs tmpfs (.+)$", self.log.read_text(), re.MULTILINE)
        self.assertIn(f"uses {folder} {folder}", self.calls())
        self.assertEqual(self.calls()[-1], f"umount --lazy {folder}")
        self.assertFalse(Path(folder).exists())

    def test_nothing_is_mounted_where_a_temporary_folder_is_given(self):
        self.run_ci(METAHARNESS_TEST_TEMP="/tmp")
        self.assertEqual([call for call in self.calls() if "mount" in call], [])

    def test_without_the_right_to_mount_they_stay_on_disk(self):
        self.write_stand_in(self.bin / "mount", "exit 32")
        self.write_stand_in(self.tree / "scripts/test-docs.sh", 'test -z "$TMPDIR"')
        self.assertEqual(self.run_ci()["scripts/test-docs.sh"], "passed")

    def test_without_root_it_says_that_harbor_is_skipped(self):
        self.write_stand_in(self.bin / "id", "echo 1000")
        table = self.run_ci()
        self.assertEqual(table["scripts/test-harbor.sh: run it as root"], "SKIPPED")
        others = [suite.name for suite in SUITES if suite.name != "test-harbor.sh"]
        self.assertEqual(self.suites_called(), others)

    def test_quick_runs_the_linters_and_cargo_test_and_no_suite(self):
        table = self.run_ci("--quick")
        self.assertLessEqual({"mypy", "ruff check .", "cargo test --locked"}, set(self.calls()))
        self.assertEqual(self.suites_called(), [])
        self.assertEqual(set(table.values()), {"passed"})

    def test_a_failed_suite_fails_the_run_and_the_others_still_run(self):
        self.write_stand_in(self.tree / "scripts/test-cluster.sh", "exit 255")
        table = self.run_ci(status=123)
        self.assertEqual(table["scripts/test-cluster.sh"], "FAILED")
        self.assertEqual(table["in all"], "FAILED")
        self.assertEqual(len(self.suites_called()), len(SUITES))

    def test_a_failed_step_ends_the_run(self):
        self.write_stand_in(self.folder / "cache/lint/bin/mypy", "exit 1")
        table = self.run_ci(status=1)
        self.assertEqual(table["mypy"], "FAILED")
        self.assertEqual([call.split()[0] for call in self.calls()[-2:]], ["mypy", "umount"])


class AgentVersions(Case):
    """The real installer, with a stand-in for npm whose latest release of anything is 99.0.0."""

    def install(self, *words):
        cache = self.folder / "cache"
        self.write_stand_in(cache / "node22/bin/npm", 'test "$1" = install || echo 99.0.0')
        self.write_stand_in(cache / "node22/bin/node")
        (cache / "node22/installed").touch()
        script = 'needs_binary=no; . "$(dirname "$0")/lib/common.sh"; install_agent_clis "$@"'
        subprocess.run(
            ["bash", "-euc", script, ROOT / "scripts/test-agents.sh", *words],
            env={"PATH": os.environ["PATH"], "METAHARNESS_TEST_CACHE": str(cache)},
            capture_output=True,
            check=True,
        )
        return dict(re.findall(r" (@\S+)@(\S+)", self.calls()[-1]))

    def test_the_pins_are_the_documented_ones_and_newest_replaces_each(self):
        manual = (ROOT / "docs/agents.md").read_text()
        documented = dict(re.findall(r"^\| `\w+` \| `(@\S+)` .* (\S+) \|$", manual, re.MULTILINE))
        self.assertEqual(len(documented), 4)
        self.assertEqual(self.install(), documented)
        self.assertEqual(self.install("newest"), dict.fromkeys(documented, "99.0.0"))


class Workflows(Case):
    def test_the_weekly_workflow_passes_every_flag_that_adds_tests(self):
        hub = Hub(self.folder, ".github/workflows/weekly.yml")
        # YAML reads the key `on` as true.
        self.assertIn("schedule", hub.workflow[True])
        hub.other_repositories["openai/human-eval"] = ["data/HumanEval.jsonl.gz"]
        for suite in SUITES:
            self.write_stand_in(self.tree / "scripts" / suite.name)
        has_data = 'test -e "$METAHARNESS_DATA/humaneval/HumanEval.jsonl.gz"'
        self.write_stand_in(self.tree / "scripts/test-model.sh", has_data)
        hub.publish(self.tree)
        for name in hub.workflow["jobs"]:
            job = hub.run(name)
            self.assertEqual(job.result, "success", job.log)
        # Those two flags run something else in place of the tests.
        documented = [
            f"{suite.name} {flag}"
            for suite in SUITES
            for flag in set(re.findall(r"--[a-z]+", usage(suite))) - {"--bench", "--run"}
        ]
        self.assertCountEqual(self.calls(), documented)

    def test_ubuntu_allows_the_sandbox_before_any_test(self):
        jobs = ("test.yml", "linux"), ("weekly.yml", "slow"), ("weekly.yml", "newest-agents")
        for file, job in jobs:
            workflow = yaml.safe_load((ROOT / ".github/workflows" / file).read_text())
            script = "\n".join(step.get("run", "") for step in workflow["jobs"][job]["steps"])
            first_test = re.search(r"\.ci/run|cargo test|scripts/test-", script)
            self.assertIn(ALLOW_NAMESPACES, script[: first_test.start()], file)


def usage(script):
    """The part of a script's opening comment that says how to call it."""
    return re.search(r"^# Usage:.*(\n#.*)*", script.read_text(), re.MULTILINE)[0]
