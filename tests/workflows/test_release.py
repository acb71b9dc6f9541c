"""The release workflow's shell steps, and the versions that the workflows repeat."""

import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from runner import ROOT, VERSION, Hub


class Release(unittest.TestCase):
    def tagged(self, tag):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        context = {"github.ref_type": "tag", "github.ref_name": tag, "matrix.target": "here"}
        hub = Hub(Path(folder.name), ".github/workflows/release.yml", context)
        tree = hub.folder / "tree"
        tree.mkdir()
        for name in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"]:
            shutil.copy(ROOT / name, tree)
        hub.publish(tree)
        return hub

    def test_a_tag_drafts_a_release_whose_program_runs(self):
        hub = self.tagged(f"v{VERSION}")
        for name in ["build", "draft"]:
            job = hub.run(name)
            self.assertEqual(job.result, "success", job.log)
        [call] = hub.calls("gh", "release", "create", f"v{VERSION}", "--draft")
        wheel = f"./metaharness_cli-{VERSION}-py3-none-any.whl"
        self.assertCountEqual(call[-3:], ["./metaharness-here.tar.gz", wheel, "../SHA256SUMS"])
        archive = hub.artifacts / "dist-here/metaharness-here.tar.gz"
        subprocess.run(["tar", "-xzf", archive, "-C", hub.folder], check=True)
        said = subprocess.check_output([hub.folder / "metaharness-here/metaharness", "-V"])
        self.assertEqual(said.decode(), f"metaharness {VERSION}\n")

    def test_a_tag_that_is_not_the_version_is_refused(self):
        job = self.tagged("v99.0.0").run("build")
        self.assertEqual(job.result, "failure")
        self.assertIn("The tag is v99.0.0", job.log)

    def test_pinned_versions_agree(self):
        def pinned(file, pattern):
            return re.search(pattern + r"([\d.]+)", (ROOT / file).read_text())[1]

        release, test = ".github/workflows/release.yml", ".github/workflows/test.yml"
        rust = pinned("Cargo.toml", 'rust-version = "')
        self.assertEqual(pinned(release, 'RUST: "'), rust)
        self.assertEqual(pinned(test, 'RUSTUP_TOOLCHAIN: "'), rust)
        self.assertEqual(pinned(".github/workflows/weekly.yml", 'RUSTUP_TOOLCHAIN: "'), rust)
        self.assertEqual(pinned(release, "MATURIN: v"), pinned("pyproject.toml", "maturin=="))
        tested = pinned("scripts/lib/common.sh", "claude-code@")
        self.assertEqual(pinned("docs/nightly.yml", "claude-code@"), tested)
