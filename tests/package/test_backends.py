"""The program's own proposers and commands, on a run from Python."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support import SEED, WINNER, Case, is_polite

import metaharness


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        message = {"role": "assistant", "content": f"```\n{WINNER['prompt.txt']}\n```"}
        usage = {"prompt_tokens": 999_990, "completion_tokens": 10}
        reply = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


class Backends(Case):
    def test_a_model_shares_the_rounds_and_gets_the_feedback_and_a_steer(self):
        server = HTTPServer(("127.0.0.1", 0), Model)
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)

        def score(files, case):
            if files == SEED:
                self.command("steer", "runs/r", "Mind your manners.")
            return {"score": is_polite(files, case), "feedback": f"rude to {case}"}

        model = {
            "base_url": f"http://127.0.0.1:{server.server_port}",
            "name": "scripted",
            "usd_per_million": {"input": 2, "output": 2},
        }
        backends = {"model": model, "command": {"command": "echo Now. >> prompt.txt"}}
        run = self.optimize(
            evaluate=score,
            cases=["the clerk"],
            test_cases=["the judge"],
            backend="command,model",
            budget=2,
            config={"backends": backends},
        )
        self.assertEqual([row["outcome"] for row in run.ledger[1:]], ["discard", "keep"])
        self.assertEqual((run.best["prompt.txt"].strip(), run.spent_usd), ("Answer, please.", 2))
        [request] = server.requests
        self.assertIn("rude to the clerk", request)
        self.assertIn("Mind your manners.", request)
        self.assertNotIn("the judge", request)

    def test_try_calls_evaluate_while_a_proposer_works(self):
        scored = []

        def score(files, case):
            scored.append((files["prompt.txt"], case))
            return 0

        command = "printf draft > prompt.txt && metaharness try && printf final > prompt.txt"
        self.optimize(
            evaluate=score,
            cases=["a"],
            test_cases=["b"],
            backend="command",
            config={"backends": {"command": {"command": command}}},
        )
        self.assertEqual([case for text, case in scored if text == "draft"], ["a"])

    def test_a_run_starts_from_the_winner_of_another(self):
        seen = []
        earlier = self.optimize(run_name="earlier")
        run = self.optimize(from_run=earlier, propose=lambda files, _: seen.append(files) or {})
        self.assertEqual(seen, [WINNER])
        self.assertEqual((run.files("baseline"), run.verdict.delta), (SEED, 1))

    def test_cases_that_the_earlier_run_searched_on_cannot_judge_its_winner(self):
        a, b, c = ([{"text": name * 20000}] for name in "abc")
        first = self.optimize(run_name="a", cases=a, test_cases=c, budget=0)
        second = self.optimize(run_name="b", cases=b, test_cases=c, budget=0, from_run=first)
        with self.assertRaisesRegex(metaharness.Error, "test cases were search cases there"):
            self.optimize(cases=b, test_cases=a, from_run=second)
