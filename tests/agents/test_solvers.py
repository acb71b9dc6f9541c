"""What the real CLIs load and do as solvers. Run by scripts/test-agents.sh."""

import json
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from clis import CLIS, configure, metaharness, write
from scripted_server import Answer, Fail, Run, ScriptedServer, Use, steps

SOLVE = Run("touch done")
MAIN_FILES = ["AGENTS.md", "CLAUDE.md", "GEMINI.md"]
OTHER_FILES = [
    *("AGENTS.override.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/AGENTS.md"),
    *(".claude/rules/a.md", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md", ".cursorrules"),
]
PERSONAL_FILES = [
    ".claude/CLAUDE.md",
    ".codex/AGENTS.md",
    ".gemini/GEMINI.md",
    ".pi/agent/AGENTS.md",
]


class Case(unittest.TestCase):
    def prepare(self, cli, server, files):
        """A repository with one task, which passes once the file `done` exists."""
        self.root = Path(tempfile.mkdtemp(prefix="solvers-")).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        self.repo, self.home = self.root / "repo", self.root / "home"
        for path, text in files.items():
            write(self.repo / path, text)
        commit = "git init -q; git add .; git -c user.name=a -c user.email=a@localhost commit -qm a"
        subprocess.run(["sh", "-ec", commit], cwd=self.repo, check=True)
        task = {
            "id": "t",
            "type": "agent",
            "prompt": "Go.",
            "commit": "HEAD",
            "check": "test -e done",
        }
        write(self.repo / "tasks.json", json.dumps([task]))
        config = {"objective": "x", "baseline_dir": ".", "allowed_write_paths": list(files)}
        config |= {"default_backend": cli, "default_budget": 0, "repeats": 1, "sandbox": "require"}
        write(self.repo / "metaharness.json", json.dumps(config))
        self.env = configure(cli, self.home, server.url)

    def call(self, command, exit_code=0):
        done = metaharness(command.split(), self.env, timeout=600, cwd=self.repo)
        self.assertEqual(done.returncode, exit_code, done.stdout + done.stderr)
        return done

    def trials(self):
        file = self.repo / "runs/r/candidates/c0000/evaluation/trials.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        return [json.loads(line) for line in lines]

    def statuses(self):
        return [trial["status"] for trial in self.trials()]


class Skills(Case):
    def test_a_skill_that_is_read_is_recorded_and_another_is_reported(self):
        text = "---\nname: {}\ndescription: Helps.\n---\nHelp.\n"
        files = {f".agents/skills/{name}/SKILL.md": text.format(name) for name in ("used", "idle")}
        for cli in CLIS:
            script = steps(Run("cat .agents/skills/used/SKILL.md"), SOLVE)
            with self.subTest(cli), ScriptedServer(script) as server:
                self.prepare(cli, server, files)
                said = self.call("optimize --run-name r").stderr
                self.assertEqual(self.trials()[0]["skills"], ["used"])
                self.assertIn("never loaded its skill `idle`", said)


class Instructions(Case):
    def test_check_and_the_record_agree_with_what_each_cli_sends(self):
        for cli in CLIS:
            for names in ["AGENTS.md", "GEMINI.md"], MAIN_FILES, MAIN_FILES + OTHER_FILES:
                # Each session is turned away at once, which ends the run.
                with (
                    self.subTest(cli, files=len(names)),
                    ScriptedServer(lambda _: Fail(400)) as server,
                ):
                    self.compare(cli, server, names)

    def test_they_also_agree_when_the_workspaces_lie_in_the_home_folder(self):
        with ScriptedServer(lambda _: Fail(400)) as server:
            self.compare("claude", server, MAIN_FILES, work_dir="home/work")

    def compare(self, cli, server, names, work_dir="work"):
        files = {name: f"OWN({name})\n" for name in names}
        # The imported one is among the files that Gemini would not load otherwise.
        files["GEMINI.md"] += "@CLAUDE.md\n"
        self.prepare(cli, server, files)
        self.env["METAHARNESS_WORK_DIR"] = str(self.root / work_dir)
        for name in PERSONAL_FILES:
            write(self.home / name, f"PERSONAL({name})\n")
        self.call("optimize --run-name r", exit_code=1)
        self.assertEqual(self.statuses(), [])
        sent = server.requests[0].text
        unsent = set(names) - set(re.findall(r"OWN\((.*?)\)", sent))
        # A folder of rules is named as a whole.
        unsent = {name.replace("rules/a.md", "rules") for name in unsent}
        said = self.call("check --quick --json").stdout
        named = re.search(r"does not load (.*?), which", said)[1]
        listed, _, more = named.partition(" and ")
        self.assertLessEqual(set(listed.split(", ")), unsent)
        self.assertEqual(len(listed.split(", ")) + int(more.split()[0] if more else 0), len(unsent))
        recorded = json.loads((self.repo / "runs/r/run_config.json").read_text())
        self.assertEqual(
            list(recorded["personal_instructions"]),
            [str(self.home / name) for name in re.findall(r"PERSONAL\((.*?)\)", sent)],
        )


class Codex(Case):
    def test_its_commands_find_the_programs_of_the_set_up(self):
        with ScriptedServer(steps(Run("finish done"))) as server:
            self.prepare("codex", server, {"AGENTS.md": "x"})
            # Some systems' /etc/profile replaces the path too.
            write(self.home / ".profile", "PATH=/usr/bin:/bin\n")
            [task] = json.loads((self.repo / "tasks.json").read_text())
            script = "printf '#!/bin/sh\\ntouch $1\\n' > .venv/bin/finish"
            task["setup_command"] = f"mkdir -p .venv/bin; {script}; chmod +x .venv/bin/finish"
            write(self.repo / "tasks.json", json.dumps([task]))
            self.call("optimize --run-name r")
        self.assertEqual(self.statuses(), ["passed"])

    def test_check_finds_out_whether_its_own_sandbox_starts(self):
        with ScriptedServer(steps()) as server:
            self.prepare("codex", server, {"AGENTS.md": "x"})
            self.assertIn("its own sandbox starts", self.call("check --quick").stdout)
            # In a user namespace of its own, which may hold no further one.
            codex = shutil.which("codex")
            limit = "echo 0 > /proc/sys/user/max_user_namespaces"
            script = f'#!/bin/sh\nexec unshare -Ur sh -c \'{limit} && exec "$@"\' sh {codex} "$@"\n'
            write(self.root / "bin/codex", script)
            (self.root / "bin/codex").chmod(0o755)
            self.env["PATH"] = f"{self.root / 'bin'}:{self.env['PATH']}"
            said = self.call("check --quick", exit_code=1).stdout
        self.assertIn("bwrap", said)
        self.assertIn("sysctl", said)
        self.assertEqual(server.requests, [])


class Claude(Case):
    def test_it_goes_on_after_a_background_command(self):
        def model(request):
            if request.step == 0:
                return Use("Bash", {"command": "sleep 7", "run_in_background": True})
            has_ended = "<status>completed" in json.dumps(request.body["messages"][3:])
            return SOLVE if request.step == 1 and has_ended else Answer()

        with ScriptedServer(model) as server:
            self.prepare("claude", server, {"CLAUDE.md": "x"})
            self.call("optimize --run-name r")
        self.assertEqual(self.statuses(), ["passed"])

    def test_it_may_use_skills_and_read_anywhere_and_a_refusal_is_shown(self):
        skill = (
            "---\nname: lint\ndescription: Lints.\nallowed-tools: Bash(ruff *)\n---\nSKILL_TEXT\n"
        )
        with ScriptedServer(steps()) as server:
            self.prepare(
                "claude", server, {"CLAUDE.md": "x", ".claude/skills/lint/SKILL.md": skill}
            )
            outside = self.root / "library.py"
            write(outside, "OUTSIDE_TEXT\n")
            server.script = steps(
                Use("Skill", {"skill": "lint"}),
                Use("Read", {"file_path": str(outside)}),
                Use("Write", {"file_path": str(self.root / "new.py"), "content": ""}),
                SOLVE,
            )
            said = self.call("optimize --run-name r").stderr
        self.assertIn("SKILL_TEXT", server.requests[-1].text)
        self.assertEqual(self.trials()[0]["skills"], ["lint"])
        self.assertIn("OUTSIDE_TEXT", server.requests[-1].text)
        self.assertEqual(set(re.findall(r"refused its tool `(\w+)`", said)), {"Write"})

    def test_a_subscriptions_limit_stops_a_run_that_has_no_time_to_wait(self):
        reset = int(time.time()) + 7200
        limit = {"status": "rejected", "representative-claim": "five_hour", "reset": str(reset)}
        headers = tuple(
            (f"anthropic-ratelimit-unified-{key}", value) for key, value in limit.items()
        )
        login = {"accessToken": "made-up", "expiresAt": (reset + 7200) * 1000}
        login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
        with ScriptedServer(steps(Run("true"), Fail(429, headers=headers))) as server:
            self.prepare("claude", server, {"CLAUDE.md": "x"})
            del self.env["ANTHROPIC_API_KEY"]
            write(self.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
            self.env["TZ"] = "UTC"
            said = self.call("optimize --run-name r --max-time 1h", exit_code=1).stderr
        self.assertIn(time.strftime("resets at %Y-%m-%d %H:%M:%S", time.gmtime(reset)), said)
        self.assertEqual(self.statuses(), [])
