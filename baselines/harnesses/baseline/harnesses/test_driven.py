"""Write, check the syntax, run the tests, revise. A submission that fails either is sent back."""

from __future__ import annotations

from common.agent import Agent
from common.model import ToolCall
from common.task import CODE
from common.tools import SUBMIT, Outcome
from common.trial import Result, Trial

TASKS = (CODE,)
ADVICE = "Write the function, check its syntax, run the tests, and revise it until they pass."
CHECKS = ("check_syntax", "run_tests")


class Tested(Agent):
    latest: str | None = None
    passed: str | None = None

    def act(self, call: ToolCall) -> Outcome:
        code = self.task.submitted(call.arguments)
        self.latest = code or self.latest
        if call.name == SUBMIT and code and code != self.passed:
            for check in CHECKS:
                outcome = self.tools.use(check, {"code": code})
                if not outcome.ok:
                    refusal = Outcome(False, f"Not submitted. Revise it:\n{outcome.text}")
                    return self.tools.record(SUBMIT, call.arguments, refusal)
        outcome = super().act(call)
        if call.name == "run_tests" and outcome.ok:
            self.passed = code
        return outcome


def run(trial: Trial) -> Result:
    agent = Tested(trial, ADVICE, (*CHECKS, SUBMIT))
    result = agent.run()
    return Result(result.answer or agent.passed or agent.latest, result.stop)
