"""Models, agents, keys and the dollar cap."""

import json
import subprocess
import threading
import time

from clis import API_KEY, configure
from scripted_server import Answer, Fail, Run, ScriptedServer, fail_first
from support import RAY, OnCluster

KEY = "only-the-driver-has-this-key"
# Every call of the scripted server costs exactly $1.
PRICES = {"input": 0, "cached_input": 0, "output": 20_000}
HARNESS = """import json, os, sys, urllib.request
case = sys.stdin.read()
body = {"messages": [{"role": "user", "content": case}], "stream": True}
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), key))
is_right = b"forty-two" in reply.read() and "PROVIDER_KEY" not in os.environ
print("yes" if is_right and "event-stream" in reply.headers["content-type"] else "no")
"""
DEAR_AFTER_AN_EDIT = """while read -r line; do
  id=${line#*:}; [ $(cat level) = 0 ] && usd=0.01 || usd=1
  echo '{"id":'${id%%,*}',"output":"yes","cost_usd":'$usd'}'
  [ $usd = 0.01 ] || sleep 100
done
"""


class OwnCosts(OnCluster):
    def test_a_jsonl_case_that_the_cap_cuts_off_leaves_the_spending_unknown(self):
        proposer = {"command": {"command": """echo 1 > level; echo '{"cost_usd": 0}'"""}}
        self.make_cases(20, DEAR_AFTER_AN_EDIT, "jsonl", repeats=1, backends=proposer)
        self.optimize("ray", *RAY, "--budget", 1, "--max-usd", 1.5)
        board = self.board("ray")
        self.assertAlmostEqual(board["spent_usd"], 1.2)
        self.assertEqual((board["stop_reason"], board["unpriced_steps"]), ("max-usd", 1))


class Gateway(OnCluster):
    def make_callers(self, server, count, **model):
        model |= {"base_url": server.url, "name": "m", "api_key_env": "PROVIDER_KEY"}
        self.env["PROVIDER_KEY"] = KEY
        retry = {"initial_seconds": 0.01}
        config = {"model": model | {"usd_per_million": PRICES}, "repeats": 1, "retry": retry}
        self.make_cases(count, "python3 harness.py", default_budget=0, **config)
        self.write({"baseline/harness.py": HARNESS})

    def test_calls_go_through_the_driver_with_its_queue_and_are_metered_the_same(self):
        lock, overlaps = threading.Lock(), []

        def model(_request):
            is_alone = lock.acquire(blocking=False)
            overlaps.append(not is_alone)
            time.sleep(0.1)
            if is_alone:
                lock.release()
            return Answer("forty-two")

        with ScriptedServer(model) as server:
            self.make_callers(server, 6, concurrency=1)
            self.optimize("local")
            self.optimize("ray", *RAY)
        self.assert_same("ray", "local")
        self.assertEqual(self.board("ray")["best_objective"], 1)
        self.assertEqual(self.board("ray")["spent_usd"], len(overlaps) / 2)
        self.assertFalse(any(overlaps))
        trace = next((self.project / "runs/ray").glob("candidates/c0000/*/logs/*.trace.jsonl"))
        self.assertEqual(json.loads(trace.read_text())["response"]["text"], "forty-two")

    def test_the_cap_holds_across_workers_and_a_resume_goes_on(self):
        with ScriptedServer(lambda _: Answer("forty-two")) as server:
            self.make_callers(server, 12)
            self.optimize("ray", *RAY, "--max-usd", "5")
            board = self.board("ray")
            self.assertEqual((board["stop_reason"], board["spent_usd"]), ("max-usd", 5))
            self.assertEqual((len(server.requests), len(self.trials("ray"))), (5, 5))
            self.optimize("ray", "--resume", "--max-usd", "100")
            self.assertEqual(len(server.requests), len(self.trials("ray")))

    def test_an_outage_is_never_scored_and_a_bad_key_stops_the_run(self):
        with ScriptedServer(fail_first(3, Fail(503), lambda _: Answer("forty-two"))) as server:
            self.make_callers(server, 2, retries=0)
            self.assertIn("trying again", self.optimize("ray", *RAY).stderr)
        self.assertEqual({trial["status"] for trial in self.trials("ray")}, {"passed"})
        with ScriptedServer(lambda _: Fail(401)) as server:
            self.make_callers(server, 2)
            self.assertIn("PROVIDER_KEY", self.optimize("refused", *RAY, status=1).stderr)
        self.assertEqual(self.trials("refused"), [])

    def test_the_judge_is_reached_through_the_driver_too(self):
        with ScriptedServer(lambda _: Answer('{"depth": 8, "issues": []}')) as server:
            grader = {"type": "rubric", "dimensions": {"depth": 1}}
            task = {
                "id": "t",
                "type": "dataset",
                "path": "c.csv",
                "command": "cat",
                "grader": grader,
            }
            judge = {"base_url": server.url, "name": "m", "usd_per_million": PRICES}
            self.make(
                [task], {"c.csv": "input\nWrite.\n"}, judge=judge, default_budget=0, repeats=1
            )
            self.optimize("ray", *RAY)
        board = self.board("ray")
        self.assertEqual((board["best_objective"], board["spent_usd"]), (8, len(server.requests)))


class Cap(OnCluster):
    def test_traced_costs_are_booked_once_and_warnings_reach_the_driver(self):
        trace = """echo '{"cost_usd": 1, "metrics": {"steps": 1}}' >> "$METAHARNESS_TRACE_FILE"\n"""
        self.make_cases(3, trace * 2 + "echo yes", default_budget=0, repeats=1)
        self.assertIn("`steps` more than once", self.optimize("ray", *RAY).stderr)
        self.assertEqual(self.board("ray")["spent_usd"], 2 * len(self.trials("ray")))

    def test_a_far_dearer_candidate_does_not_start_everywhere_at_once(self):
        command = 'echo \'{"score": 1, "metrics": {"cost_usd": \'$(cat level).01\'}}\''
        tasks = [{"id": f"t{n}", "type": "metric", "command": command} for n in range(12)]
        self.make(tasks, repeats=1, accept="greedy")
        self.optimize("ray", *RAY, "--max-usd", "2")
        board = self.board("ray")
        self.assertEqual(board["stop_reason"], "max-usd")
        # One job at a time would stop at the same sum: the step that crosses the cap had no price.
        self.assertLess(board["spent_usd"], 2 + 1.01)


class Agents(OnCluster):
    def git(self, *arguments):
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", "-C", self.project, *author, *arguments], text=True)

    def make_repository(self, solver, **config):
        """The second commit is the solution. Workers never get the repository."""
        self.git("init", "--quiet")
        for files in {"code": "old\n"}, {"code": "new\n", "test.sh": "grep -x new code"}:
            self.write(files | {"CLAUDE.md": "Be brief.\n"})
            self.git("add", ".")
            self.git("commit", "--quiet", "--message", "Work")
        task = {"type": "agent", "prompt": "Mend it.", "commit": "HEAD~", "check": "sh test.sh"}
        task |= {"check_commit": "HEAD", "check_files": ["test.sh"], **solver}
        backends = {"command": {"command": "echo Say new. >> CLAUDE.md"}} | config.pop(
            "backends", {}
        )
        tasks = [task | {"id": f"task{n}"} for n in range(2)]
        scope = {"baseline_dir": ".", "allowed_write_paths": ["CLAUDE.md"], "backends": backends}
        self.make(tasks, repeats=1, **scope, **config)

    def test_a_solver_gets_its_commit_and_its_key_but_not_the_solution(self):
        solver = """test ! -e test.sh && ! cat "$METAHARNESS_PROJECT_DIR"/cod? || exit 1
          test "$(git log --oneline | wc -l)" = 1 && grep -q 'Say new' CLAUDE.md && echo new > code
          echo "{\\"summary\\": \\"used $SOLVER_KEY\\", \\"cost_usd\\": 0.5}" """
        command = {"command": 'sh "$METAHARNESS_PROJECT_DIR/solve.sh"'}
        self.make_repository(command, ray={"pass_env": ["SOLVER_KEY"]})
        self.write({"solve.sh": solver})
        self.assertIn(
            "SOLVER_KEY, which `ray.pass_env`", self.optimize("ray", *RAY, status=2).stderr
        )
        self.env["SOLVER_KEY"] = KEY
        self.optimize("local")
        self.optimize("ray", *RAY)
        self.assert_same("ray", "local")
        ours, theirs = self.board("ray"), self.board("local")
        self.assertEqual((ours["best_objective"], ours["spent_usd"]), (1, theirs["spent_usd"]))
        self.assertEqual({t["output"] for t in self.trials("ray")}, {"used [redacted:SOLVER_KEY]"})
        self.assert_nothing_is_left()

    def test_agent_checks_and_their_scripts_reach_the_workers(self):
        checks = {"lines": 'sh "$METAHARNESS_PROJECT_DIR/count.sh"'}
        solver = {"command": """echo new > code; echo '{"skills": ["mend"]}'"""}
        self.make_repository(solver, agent_checks=checks, score="score - 0.1 * lines")
        self.write({"count.sh": 'grep -c "^[-+][a-z]" "$METAHARNESS_DIFF"'})
        self.optimize("ray", *RAY)
        seen = {(t["metrics"]["lines"], *t["skills"]) for t in self.trials("ray")}
        self.assertEqual(seen, {(2, "mend")})

    def test_real_claude_code_solves_tasks_on_the_workers(self):
        def model(request):
            is_told = "Say new." in request.text and not request.step
            return Run("echo new > code; printenv ANTHROPIC_API_KEY") if is_told else Answer()

        with ScriptedServer(model) as server:
            env = configure("claude", self.signals / "home", server.url)
            self.env |= env
            self.make_repository({"backend": "claude"}, ray={"pass_env": list(env)})
            self.optimize("ray", *RAY)
        verdict = self.board("ray")["verdict"]
        self.assertEqual((verdict["baseline"], verdict["best"]), (0, 1))
        logs = list((self.project / "runs/ray").glob("candidates/c0001/*/logs/*attempt1.jsonl"))
        self.assertEqual(len(logs), 2)
        self.assertIn("echo new > code", logs[0].read_text())
        self.assertIn("[redacted", logs[0].read_text())
        self.assertNotIn(API_KEY, logs[0].read_text())
        self.assertGreater(self.board("ray")["spent_usd"], 0)
