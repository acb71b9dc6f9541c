"""One server that stands in for the provider, and decides what the graders, solvers and scorers do.

Time is counted in requests, so a seed puts its faults and kills at the same steps on any machine.
"""

import json
import random
import shlex
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from signal import SIGKILL

PRICES = {"input": 1000, "cached_input": 100, "output": 10000}
CALL_USD = 0.3


def error(status, message, /, **more):
    return status, {"error": {"message": message, **more}}


REFUSALS = {
    "key limit": error(403, "Key limit exceeded"),
    "unknown model": error(404, "The model `m` does not exist", code="model_not_found"),
    "usage limit": error(400, "You have reached your specified API usage limits."),
    "temperature": error(400, "`temperature` is deprecated for this model."),
    "spending limit": error(400, "Billing hard limit has been reached"),
    "workspace": error(400, "anthropic-workspace-id is required"),
    "bad key": error(400, "Please pass a valid API key", status="INVALID_ARGUMENT"),
    "refusal in new words": error(400, "This tenancy is paused."),
    "no choices": (200, {"choices": []}),
    "server error": error(500, "Internal error"),
}
# Each of these calls is billed CALL_USD.
USUAL_USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
USAGES = {
    "thinking in the total": {"prompt_tokens": 100, "completion_tokens": 1, "total_tokens": 120},
    "usage of zeros": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    "no usage": None,
    # A write to the cache costs a quarter more than plain input, for which the config has no price.
    "cache writes": {
        "prompt_tokens": 80,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cache_write_tokens": 80},
    },
    "compaction": {
        "input_tokens": 50,
        "output_tokens": 10,
        "iterations": [{"type": "compaction", "input_tokens": 50, "output_tokens": 10}],
    },
}
TRACEBACK = 'Traceback (most recent call last):\n  File "g.py", line 1\nOSError: no route'
GRADES = {
    None: "exit {failed}",
    "indented grade": "printf '{{\\n  \"score\": {passed}\\n}}\\n'",
    "grade as a dict": "echo \"{{'score': {passed}}}\"",
    "grade as a word": "[ {passed} = 1 ] && echo True || echo False",
    "long feedback": """printf '{{"score": {passed}, "feedback": "%0200000d"}}' 0""",
    "slow grader": "sleep 0.05; exit {failed}",
    "grade before a log line": "echo '{{\"score\": {passed}}}'; echo done",
    "grade cut off": "printf '{{\"score\": '",
    "grader's exception": f"echo {shlex.quote(TRACEBACK)} >&2; exit 1",
    "grader killed": "kill -9 $$",
}
HARNESS_FAULTS = {
    "harness crashes": "exit 1",
    "harness hides an outage": "output=unsure",
    "harness asks for a retry": "exit 75",
    "slow start": "sleep 30",
}
TRACED = "echo '{}' >> $METAHARNESS_TRACE_FILE"
COSTS = {
    None: TRACED.format('{"metrics": {"cost_usd": 0.3}}'),
    "cost at the top level": TRACED.format('{"cost_usd": 0.3}'),
    "cost as a string": TRACED.format('{"metrics": {"cost_usd": "0.3"}}'),
    "cost in three lines": "; ".join([TRACED.format('{"metrics": {"cost_usd": 0.1}}')] * 3),
    "crash before the cost": "exit 1",
}
NUMBERS = {
    None: "echo 'loss: {loss}'",
    "no number": "true",
    "nan": "echo 'loss: 0.01'; echo 'loss: nan'",
    "scorer crashes": "echo 'loss: 0.01'; exit 1",
}
CHECKS = {None: "exit {failed}", "checks fail in an outage": "exit 1", "check killed": "kill -9 $$"}


def events(*records):
    return "; ".join(f"echo {shlex.quote(json.dumps(record))}" for record in records)


def session(text, usd, tokens, **more):
    usage = {"input_tokens": tokens, "output_tokens": tokens}
    message = {"id": "m", "content": [{"type": "text", "text": text}], "usage": usage}
    result = {"subtype": "success", "result": text, "total_cost_usd": usd, "usage": usage}
    return events(
        {"type": "system", "subtype": "init"},
        {"type": "assistant", "message": {**message, "model": "m" if tokens else "<synthetic>"}},
        {"type": "result", "num_turns": 1, "is_error": not tokens, **result, **more},
    )


SOLVER_FAULTS = {
    "solver has no login": session("Not logged in · Please run /login", 0, 0) + "; exit 1",
    "solver is refused in new words": session("This tenancy is paused.", 0, 0) + "; exit 1",
    "solver's monthly limit": session("You've hit your monthly spend limit", 0, 0) + "; exit 1",
    "solver dies at its start": "echo 'TypeError: x is not a function' >&2; exit 1",
}
# The project's files are changed while these last.
EDITS = ["scorer edited", "scorer edited and killed"]
SOLVER_EDITS = ["solver edited", "solver edited and killed"]


@dataclass
class Window:
    fault: str
    start: int
    end: int


class Mock:
    """No edit changes any answer. Edits are only lucky in the search, so that there is a winner."""

    def __init__(self, seed, is_metered, windows, kills):
        self.seed, self.is_metered, self.windows, self.kills = seed, is_metered, windows, kills
        self.tick, self.bill, self.met = 0, 0.0, set()
        self.send_signal = self.edit_files = self.edit = None
        self.lock = threading.Lock()
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with mock.lock:
                    status, reply = mock.act(body) if self.path == "/act" else mock.complete(body)
                    mock.advance()
                data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        # A killed caller breaks its connection.
        self.server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def open_windows(self):
        return [window for window in self.windows if window.start <= self.tick < window.end]

    def fault(self, among):
        found = next((w.fault for w in self.open_windows() if w.fault in among), None)
        self.met.add(found)
        return found

    def advance(self):
        self.tick += 1
        edit = self.fault(EDITS + SOLVER_EDITS)
        is_edit_killed = self.edit is not None and self.edit.endswith("killed")
        if stop := SIGKILL if is_edit_killed else self.kills.get(self.tick):
            self.met.add(stop.name)
            self.send_signal(stop)
        self.set_edit(edit)

    def set_edit(self, edit):
        if edit != self.edit:
            self.edit = edit
            self.edit_files(edit)

    def mend(self):
        """What a user does about a run that has stopped."""
        with self.lock:
            for window in self.open_windows():
                window.end = self.tick
            self.set_edit(None)

    def draw(self, case, seed, notes):
        """High is good. All edits share their luck, so the verdict is the same for any winner."""
        luck = random.Random(f"{self.seed} {case} {seed} {notes == 'c0000'}").random()
        if case.startswith("s"):
            return luck + 1 if notes != "c0000" else luck - (case in ("s0", "s1"))
        return luck

    def answer(self, case, seed, notes):
        return f"{'yes' if self.draw(case, seed, notes) > 0.25 else 'no'} {case}"

    def complete(self, body):
        if fault := self.fault(REFUSALS):
            return REFUSALS[fault]
        self.bill += CALL_USD
        words = body["messages"][0]["content"].split()
        message = {"role": "assistant", "content": self.answer(*words) if len(words) == 3 else "ok"}
        usage = USAGES.get(self.fault(USAGES), USUAL_USAGE)
        return 200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}

    def act(self, request):
        role, *words = request.split()
        return 200, getattr(self, role)(*words)

    def proposer(self):
        self.bill += 1
        return """echo $METAHARNESS_CANDIDATE_ID > notes; echo '{"cost_usd": 1}'"""

    def harness(self, *trial):
        if fault := self.fault(HARNESS_FAULTS):
            return HARNESS_FAULTS[fault]
        if self.is_metered:
            return "true"
        self.bill += CALL_USD
        return f"{COSTS[self.fault(COSTS)]}; output='{self.answer(*trial)}'"

    def grader(self, passed):
        return GRADES[self.fault(GRADES)].format(passed=passed, failed=1 - int(passed))

    def check(self, *trial):
        return CHECKS[self.fault(CHECKS)].format(failed=int(self.answer(*trial).startswith("no")))

    def scorer(self, *trial):
        return NUMBERS[self.fault(NUMBERS)].format(loss=round(3 - self.draw(*trial), 4))

    def solver(self, *trial):
        if fault := self.fault(SOLVER_FAULTS):
            return SOLVER_FAULTS[fault]
        self.bill += CALL_USD
        return f"echo {self.answer(*trial)} > answer; {session('Done.', CALL_USD, 10)}"
