"""Harbor's own agents, agents that call from inside a container, and tasks that are broken."""

import json

from support import HarborTest, docker

SKILL = "---\nname: finishing\ndescription: How to finish a task here.\n---\nMake the file /done.\n"
CALL = (
    'curl -sf "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" '
    '-d \'{"messages": [{"role": "user", "content": "from inside"}]}\' && cp /built /done'
)


class Agents(HarborTest):
    def test_terminus_gets_the_candidates_instructions_and_skills(self):
        def model(seen):
            is_told = "Use your skills." in seen.text and "How to finish a task here." in seen.text
            commands = [{"keystrokes": "touch /done\n", "duration": 2}] if is_told else []
            reply = {"analysis": "", "plan": "", "commands": commands, "task_complete": True}
            return json.dumps(reply)

        self.server.script = model
        self.only_tasks(one="Finish.", two="Finish too.")
        self.write("baseline/AGENTS.md", "Use your skills.")
        self.write("baseline/skills/finishing/SKILL.md", SKILL)
        self.set_keys(
            agent="terminus-2",
            instructions="AGENTS.md",
            skills="skills",
            agent_args=["--ak", "record_terminal_session=false"],
        )
        self.optimize()
        self.assertEqual(self.results(), {"one": ("passed", 1), "two": ("passed", 1)})
        trial = self.trials()["one"]
        self.assertEqual((trial["metrics"]["model_calls"], trial["metrics"]["cost_usd"]), (2, 0.2))
        self.assertIn("ATIF", self.artifact(trial, "agent/trajectory.json"))
        trace = map(json.loads, self.artifact(trial, "trace.jsonl").splitlines())
        steps = [line for line in trace if line["event"] == "step"]
        self.assertIn("touch /done", json.dumps(steps))

    def test_a_call_from_a_container_is_metered_and_its_image_is_kept(self):
        self.server.script = lambda seen: "Hello."
        self.only_tasks(one="Call.")
        dockerfile = "FROM debian:bookworm-slim\nRUN date +%s%N >/built\n"
        self.write("tasks/one/environment/Dockerfile", dockerfile)
        self.use_agent(f"await environment.exec({CALL!r})")
        self.set_keys(host_network=True)
        self.optimize()
        trial = self.trials()["one"]
        self.assertEqual((trial["score"], trial["metrics"]["cost_usd"]), (1, 0.1))
        self.assertRegex(trial["feedback"], r"\d{19}")
        docker("image", "prune", "--force")
        docker("build", "--quiet", "--tag", "again", str(self.dir / "tasks/one/environment"))
        (built,) = docker("run", "--rm", "--network=none", "again", "cat", "/built")
        self.assertIn(built, trial["feedback"], "the image's layers were not kept")

    def test_check_names_each_verifier_that_is_broken(self):
        self.only_tasks(free="A.", offline="B.", refused="C.", sound="D.", unbuilt="E.")
        self.write(
            "tasks/free/environment/Dockerfile", "FROM debian:bookworm-slim\nRUN touch /done\n"
        )
        test = "#!/bin/sh\npytest /tests && r=1 || r=0\necho $r >/logs/verifier/reward.txt\n"
        self.write("tasks/offline/tests/test.sh", test)
        self.write("tasks/refused/task.toml", '[environment]\ncpus = "many"\n')
        self.write("tasks/unbuilt/environment/Dockerfile", "FROM debian:bookworm-slim\nRUN false\n")
        said = self.run_binary("check", "--json", status=1)
        rows = json.loads(said[said.index("[") :])
        details = [row["detail"] for row in rows if row["check"] == "verifiers"]
        self.assertEqual(len(details), 2, details)
        self.assertIn("do not pass their own solution: offline, refused, unbuilt.", details[0])
        self.assertIn("pytest: not found", details[0])
        self.assertIn("pass with no work done: free.", details[1])
        self.assertEqual(self.server.seen, [])
        self.assert_nothing_left()
