"""A throw-away folder with a home and a path of its own, in which commands run."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from clis import configure, write
from pages import Drift

ROOT = Path(__file__).resolve().parents[2]
STAND_INS = ROOT / "tests/docs/stand_ins"
BINARY = os.environ["METAHARNESS"]


class Place:
    def __init__(self, parent, server_url):
        self.root = Path(tempfile.mkdtemp(dir=parent)).resolve()
        self.dir, self.bin, home = (self.root / name for name in ("my project", "bin", "home"))
        self.dir.mkdir()
        self.bin.mkdir()
        (self.bin / "metaharness").symlink_to(BINARY)
        (self.bin / "cargo").symlink_to(STAND_INS / "cargo")
        self.env = configure("claude", home, server_url) | configure("codex", home, server_url)
        self.env["PATH"] = f"{self.bin}:{self.env['PATH']}"
        self.env["CODEX_OSS_BASE_URL"] = f"{server_url}/v1"
        # Only for speed: pytest starts hundreds of times.
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        write(home / ".gitconfig", "[user]\nname = test\nemail = test@localhost\n")
        self.notes = set()
        """What differs here from a reader's machine."""

    def use_stand_in_agents(self):
        for name in ("claude", "codex"):
            (self.bin / name).symlink_to(STAND_INS / "agent")
        self.env["DOCS_TESTS"] = str(ROOT / "tests")
        self.notes.add("stand-in agents")

    def write(self, path, content):
        write(self.dir / path, content if isinstance(content, str) else json.dumps(content))

    def json(self, path):
        return json.loads((self.dir / path).read_text())

    def shell(self, script, exit_codes=(0,)):
        """Runs a script, and returns its stdout and stderr as a terminal would mix them."""
        done = subprocess.run(
            ["timeout", "300", "bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.dir,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if done.returncode not in exit_codes:
            raise Drift(f"exit status {done.returncode}:\n{done.stdout[-3000:]}")
        return done.stdout

    def require_no_crash(self):
        """A run exits with 0 although a candidate or a case crashed."""
        for file in self.dir.glob("**/candidates/*/manifest.json"):
            manifest = json.loads(file.read_text())
            if manifest["outcome"] in ("crash", "timeout"):
                raise Drift(f"{manifest['candidate_id']}: {manifest['outcome_summary']}")
        for file in self.dir.glob("**/candidates/*/evaluation/*trials.jsonl"):
            for trial in map(json.loads, file.read_text().splitlines()):
                if trial["status"] in ("error", "timeout"):
                    raise Drift(f"a trial of {trial['task']} crashed: {trial['feedback']}")
