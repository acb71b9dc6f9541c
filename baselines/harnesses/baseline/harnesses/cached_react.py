"""react, with tool results remembered within one trial. It saves tool work, not tokens."""

from __future__ import annotations

import json

from common.agent import Agent
from common.model import ToolCall
from common.task import HTML
from common.tools import Outcome
from common.trial import Result, Trial

TASKS = (HTML,)


class Caching(Agent):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.cache: dict[str, Outcome] = {}

    def act(self, call: ToolCall) -> Outcome:
        key = json.dumps([call.name, call.arguments], sort_keys=True)
        if key in self.cache:
            self.trial.trace.count("cache_hits")
            self.trial.trace.event("cache_hit", tool=call.name, arguments=call.arguments)
        else:
            self.cache[key] = super().act(call)
        return self.cache[key]


def run(trial: Trial) -> Result:
    return Caching(trial).run()
