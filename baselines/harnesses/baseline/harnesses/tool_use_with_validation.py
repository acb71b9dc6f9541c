"""react, with arguments checked against their schema. The third bad call ends the trial."""

from __future__ import annotations

from jsonschema import Draft202012Validator

from common.agent import Agent
from common.model import ToolCall
from common.task import CODE, HTML
from common.tools import Outcome
from common.trial import Result, Trial

TASKS = (HTML, CODE)
STRIKES = 3


class Validating(Agent):
    strikes = 0

    def problems(self, call: ToolCall) -> list[str]:
        if call.name not in self.tools.specs:
            return [f"there is no such tool; use {', '.join(self.tools.specs)}"]
        if call.arguments is None:
            return ["the arguments are not a JSON object"]
        errors = Draft202012Validator(self.tools.specs[call.name].schema).iter_errors(
            call.arguments
        )
        return [f"{error.json_path}: {error.message}" for error in errors]

    def act(self, call: ToolCall) -> Outcome:
        problems = self.problems(call)
        if not problems:
            return super().act(call)
        self.strikes += 1
        self.trial.trace.count("schema_errors")
        text = f"Invalid call, strike {self.strikes} of {STRIKES}: {'; '.join(problems)}"
        return self.tools.record(call.name, call.arguments, Outcome(False, text))

    def review(self) -> str | None:
        return "three_strikes" if self.strikes >= STRIKES else None


def run(trial: Trial) -> Result:
    return Validating(trial).run()
