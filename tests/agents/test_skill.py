"""Each real CLI, as a user starts it, loads the skill of `init --skill` and can start a search.

Run by scripts/test-agents.sh.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from clis import configure, metaharness, write
from scripted_server import Answer, Run, ScriptedServer, Use, steps

PROMPT = "Improve my harness, please."
LISTED_AS_XML = "<name>metaharness</name>\n    <description>{description}</description>"


def texts(value):
    """All strings in a request's body."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(map(texts, value))
    return value if isinstance(value, str) else ""


class Skill:
    """The tests that every CLI must pass."""

    cli = ""
    flags = ""
    # The skill is invoked by the start of the prompt, or by calls of the model.
    mention = ""
    invocation = ()
    # What the CLI tells the model of the skill before that.
    entry = ""
    # How the skill says to keep a command running.
    background = "nohup {} > ../log 2>&1 &"

    def setUp(self):
        self.root = Path(tempfile.mkdtemp(prefix="agents-")).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        self.project = self.root / "project"
        subprocess.run(["git", "init", "--quiet", self.project], check=True)

    def session(self, env, prompt):
        done = subprocess.run(
            [self.cli, *self.flags.split()],
            cwd=self.project,
            env=env | {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
            input=prompt,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done

    def test_it_is_listed_once_and_its_whole_text_arrives_when_it_is_invoked(self):
        with ScriptedServer(steps(*self.invocation)) as server:
            env = configure(self.cli, self.root / "home", server.url)
            done = metaharness(["init", "--skill", "--json"], env, timeout=600, cwd=self.project)
            self.assertEqual(done.returncode, 0, done.stderr)
            # All four CLIs are installed, so each one also meets the copy that is for the others.
            copies = json.loads(done.stdout)["skills"]
            self.assertEqual(len(copies), 2)
            [path] = [copy["path"] for copy in copies if self.cli in copy["agents"]]
            complaints = self.session(env, self.mention + PROMPT).stderr
        _, head, body = (self.project / path).read_text().split("---\n", 2)
        description = re.search("description: (.*)", head)[1]
        first, last = texts(server.requests[0].body), texts(server.requests[-1].body)
        self.assertEqual(first.count(self.entry.format(description=description)), 1, first)
        self.assertEqual(last.count(body.strip()), 1, last)
        self.assertNotRegex(complaints, "(?i)skill")

    def test_it_can_start_a_search_in_which_it_is_also_the_proposer(self):
        write(self.project / "loss", "3\n")
        binary = os.environ["METAHARNESS"]
        search = f"{binary} optimize --run-name first --backend {self.cli} --budget 1"
        search += " --edit loss --eval 'cat loss' --minimize '([0-9])'"

        def model(request):
            if PROMPT not in request.text:
                return steps(Run("echo 1 > loss"))(request)
            if request.step == 0:
                return Run(self.background.format(search))
            has_ended = re.search("status=(finished|failed|interrupted)", request.tool_results[-1])
            if has_ended or request.step > 120:
                return Answer()
            # Gemini takes equal commands for a loop.
            return Run(f"sleep 1; {binary} inspect first; echo {request.step}")

        with ScriptedServer(model) as server:
            self.session(configure(self.cli, self.root / "home", server.url), PROMPT)
        self.assertIn("Verdict: improved", server.requests[-1].tool_results[-1])


class Codex(Skill, unittest.TestCase):
    cli = "codex"
    # A login shell would lose the path on which the tests have the CLIs.
    flags = "exec --sandbox danger-full-access -c allow_login_shell=false -"
    mention = "$metaharness "
    # It lists a skill by its name alone.
    entry = "- metaharness:"
    background = "{}"


class Gemini(Skill, unittest.TestCase):
    cli = "gemini"
    flags = "--approval-mode yolo"
    invocation = (Use("activate_skill", {"name": "metaharness"}),)
    entry = LISTED_AS_XML


class Pi(Skill, unittest.TestCase):
    cli = "pi"
    flags = "-p --offline --approve"
    mention = "/skill:metaharness "
    entry = LISTED_AS_XML


class Claude(Skill, unittest.TestCase):
    cli = "claude"
    flags = "-p --allowedTools=Bash"
    invocation = (Use("Skill", {"skill": "metaharness"}),)
    entry = "- metaharness: {description}"
