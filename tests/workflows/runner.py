"""Runs the shell steps of a workflow's jobs here, with a bare repository in place of GitHub.

Checkouts and artifacts are imitated, and other actions do nothing. `gh`, `sudo`, `npm`, `rustup`
and `cargo` note their arguments, and `gh` also lists pull requests, runs and artifacts, and
downloads those. An expression that this file does not know is an error.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ["METAHARNESS"]
VERSION = subprocess.check_output([BINARY, "--version"], text=True).split()[1]

STUB = """#!{python} -S
import json, os, pathlib, shutil, sys
words = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
if words[0] == "gh" and not os.environ.get("GH_TOKEN"):
    sys.exit("gh: no token")
if "--body-file" in words:
    words.append(pathlib.Path(words[words.index("--body-file") + 1]).read_text())
with open({calls!r}, "a") as calls:
    print(json.dumps(words), file=calls)
hub = pathlib.Path({folder!r})
flags = dict(zip(words, words[1:]))
def show(listing, **wanted):
    rows = json.loads((hub / listing).read_text())
    rows = [row for row in rows if all(value in (None, row[key]) for key, value in wanted.items())]
    print(json.dumps([{{key: row[key] for key in flags["--json"].split(",")}} for row in rows]))
if words[:3] == ["gh", "pr", "list"]:
    state = {{"open": "OPEN", "all": None}}[flags["--state"]]
    show("pulls.json", state=state, headRefName=flags.get("--head"))
elif words[:3] == ["gh", "run", "list"]:
    show("runs.json", file=flags.get("--workflow"), headBranch=flags.get("--branch"))
elif words[:2] == ["gh", "api"]:
    path = "repos/owner/name/actions/runs/%d/artifacts"
    runs = json.loads((hub / "runs.json").read_text())
    [run] = [run for run in runs if words[2] == path % run["databaseId"]]
    print(json.dumps({{"artifacts": run["artifacts"]}}))
elif words[:3] == ["gh", "run", "download"]:
    shutil.copytree(hub / "artifacts" / flags["--name"], flags["--dir"])
"""


def write_wheel(folder):
    """A wheel of the binary under test. The real one is the business of test-install.sh."""
    name = f"metaharness_cli-{VERSION}"
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.write(BINARY, f"{name}.data/scripts/metaharness")
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: metaharness-cli\nVersion: {VERSION}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"{name}.dist-info/{file}", text)
    return path


@dataclass
class Job:
    """How a job ended: `success`, `failure` or `skipped`."""

    result: str = "success"
    log: str = ""
    summary: str = ""


@dataclass
class Hub:
    """A workflow, with its repository and artifacts in `folder`."""

    folder: Path
    file: str
    context: dict = field(default_factory=dict)
    other_repositories: dict = field(default_factory=dict)
    """The paths of their files, which are empty, by each repository's name."""

    def __post_init__(self):
        self.workflow = yaml.safe_load((ROOT / self.file).read_text())
        self.remote, self.artifacts = self.folder / "remote.git", self.folder / "artifacts"
        self.pulls, self._calls = self.folder / "pulls.json", self.folder / "calls.jsonl"
        self.runs = self.folder / "runs.json"
        self.pulls.write_text("[]")
        self.runs.write_text("[]")
        self._calls.touch()
        stubs = self.folder / "stubs"
        stubs.mkdir()
        stub = STUB.format(python=sys.executable, calls=str(self._calls), folder=str(self.folder))
        for name in ["gh", "sudo", "npm", "rustup", "cargo"]:
            (stubs / name).write_text(stub)
            (stubs / name).chmod(0o755)
        self._base = {
            "PATH": f"{stubs}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "GIT_CONFIG_NOSYSTEM": "1",
            "PIP_NO_INDEX": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "METAHARNESS_WORK_DIR": str(self.folder / "checkouts"),
        }
        self.context = {
            "github.token": "token-of-this-job",
            "github.repository": "owner/name",
            "github.server_url": "http://localhost",
            "github.event_name": "push",
            "github.ref_name": "main",
            "github.ref_type": "branch",
            "github.run_id": "7",
            "github.run_attempt": "1",
        } | self.context

    def git(self, folder, *words):
        who = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(
            ["git", "-C", folder, *who, *words], env=self._base, text=True
        )

    def publish(self, tree):
        """Makes the files of `tree` the repository, with two commits."""
        self.git(tree, "init", "-q", "-b", "main")
        self.git(tree, "commit", "-q", "--allow-empty", "-m", "Start")
        self.git(tree, "add", ".")
        self.git(tree, "commit", "-q", "-m", "Add the project")
        self.git(tree, "clone", "-q", "--bare", ".", self.remote)

    def calls(self, *start):
        """The stubs' calls that begin with these words."""
        calls = map(json.loads, self._calls.read_text().splitlines())
        return [words for words in calls if tuple(words[: len(start)]) == start]

    def run(self, name):
        """Runs one job on a new machine."""
        job, ended = self.workflow["jobs"][name], Job()
        if not self._holds(job.get("if", "always()")):
            return Job("skipped")
        machine = Path(tempfile.mkdtemp(dir=self.folder))
        work, temp = machine / "work", machine / "temp"
        work.mkdir()
        temp.mkdir()
        for key in [key for key in self.context if key.startswith("steps.")]:
            del self.context[key]
        self.context["runner.temp"] = str(temp)
        files = {f"GITHUB_{key}": machine / key for key in ["OUTPUT", "PATH", "STEP_SUMMARY"]}
        for file in files.values():
            file.touch()
        env = self._fill(self.workflow.get("env", {}) | job.get("env", {}))
        self.context |= {f"env.{key}": value for key, value in env.items()}
        env |= self._base | {key: str(file) for key, file in files.items()}
        env |= {
            "RUNNER_TEMP": str(temp),
            "GITHUB_REF_NAME": self.context["github.ref_name"],
            "GITHUB_REF_TYPE": self.context["github.ref_type"],
            "GITHUB_WORKFLOW_REF": f"owner/name/{self.file}@refs/heads/main",
        }
        for step in job["steps"]:
            condition, outcome = step.get("if"), "skipped"
            files["GITHUB_OUTPUT"].write_text("")
            may_run = ended.result == "success" or "always()" in (condition or "")
            if may_run and (condition is None or self._holds(condition)):
                path = [*reversed(files["GITHUB_PATH"].read_text().splitlines()), env["PATH"]]
                outcome = self._step(step, work, env | {"PATH": ":".join(path)}, ended)
            self.context[f"steps.{step.get('id')}.outcome"] = outcome
            for line in files["GITHUB_OUTPUT"].read_text().splitlines():
                key, value = line.split("=", 1)
                self.context[f"steps.{step['id']}.outputs.{key}"] = value
        for key, value in self._fill(job.get("outputs", {})).items():
            self.context[f"needs.{name}.outputs.{key}"] = value
        ended.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        return ended

    def _step(self, step, work, env, ended):
        if "uses" in step:
            self._act(step["uses"].split("@")[0], self._fill(step.get("with", {})), work)
            return "success"
        assert "${{" not in step["run"], "values reach a script through `env`, never as code"
        ran = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=work,
            env=env | self._fill(step.get("env", {})),
            capture_output=True,
            text=True,
        )
        ended.log += f"## {step['name']}\n{ran.stdout}{ran.stderr}"
        if ran.returncode == 0:
            return "success"
        ended.result = "failure"
        return "failure"

    def _act(self, action, inputs, work):
        if action == "actions/checkout" and "repository" in inputs:
            for path in self.other_repositories[inputs["repository"]]:
                file = work / inputs["path"] / path
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()
        elif action == "actions/checkout":
            depth = [] if inputs.get("fetch-depth") == "0" else ["--depth=1"]
            self.git(work, "clone", "-q", *depth, self.remote.as_uri(), ".")
            if inputs.get("persist-credentials") == "False":
                self.git(work, "remote", "set-url", "--push", "origin", "/no-credentials")
        elif action == "actions/upload-artifact":
            shutil.copytree(work / inputs["path"], self.artifacts / inputs["name"])
        elif action == "actions/download-artifact":
            for artifact in self.artifacts.glob(inputs.get("name") or inputs["pattern"]):
                shutil.copytree(artifact, work / inputs["path"], dirs_exist_ok=True)
        elif action == "PyO3/maturin-action":
            write_wheel(work / inputs["args"].split("--out ")[1])

    def _value(self, name):
        return self.context.get(name, "") if ".outputs." in name else self.context[name]

    def _fill(self, values):
        return {
            key: re.sub(r"\$\{\{ (.*?) \}\}", lambda found: self._value(found[1]), str(value))
            for key, value in values.items()
        }

    def _holds(self, condition):
        def holds(term):
            if found := re.fullmatch(r"(\S+) ([=!])= '?([^']*)'?", term):
                return (self._value(found[1]) == found[3]) == (found[2] == "=")
            if term.startswith("!"):
                return not holds(term[1:])
            return term == "always()" or bool(self._value(term))

        return all(map(holds, condition.split(" && ")))
