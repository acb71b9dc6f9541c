"""react, asked for a new plan whenever the same selector has missed twice."""

from __future__ import annotations

from collections import Counter

from common.agent import Agent
from common.model import ToolCall
from common.task import HTML
from common.tools import Outcome
from common.trial import Result, Trial

TASKS = (HTML,)
MISSES = 2


class Replanning(Agent):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.misses: Counter[str] = Counter()

    def act(self, call: ToolCall) -> Outcome:
        outcome = super().act(call)
        if call.name == "css_select" and not outcome.ok:
            self.misses[str((call.arguments or {}).get("selector")).strip()] += 1
        return outcome

    def review(self) -> str | None:
        for selector in [each for each, count in self.misses.items() if count >= MISSES]:
            del self.misses[selector]
            self.trial.trace.count("replans")
            self.trial.trace.event("replan", selector=selector)
            self.tell(f"`{selector}` has missed twice. State a new plan, then call another tool.")
        return None


def run(trial: Trial) -> Result:
    return Replanning(trial).run()
