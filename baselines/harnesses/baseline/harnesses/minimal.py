"""Only css_select. Every turn but the last is pruned to a line of a rolling summary."""

from __future__ import annotations

from common.agent import Agent
from common.model import Message
from common.task import HTML
from common.tools import SUBMIT, clip
from common.trial import Result, Trial

TASKS = (HTML,)
SUMMARY_LINES = 8
LINE_CHARACTERS = 200


class Pruning(Agent):
    def think(self) -> Message:
        turns = [at for at, message in enumerate(self.history) if message.role == "assistant"]
        last = turns[-1] if turns else 1
        earlier = self.history[1:last]
        calls = [call for message in earlier for call in message.calls]
        results = [message.text for message in earlier if message.role == "tool"]
        lines = [
            f"{call.raw_arguments} gave: {clip(' '.join(result.split()), LINE_CHARACTERS)}"
            for call, result in zip(calls, results)
        ]
        opening = self.history[0].text
        if lines:
            opening += "\n\nSo far:\n" + "\n".join(lines[-SUMMARY_LINES:])
        messages = [Message("user", opening), *self.history[last:]]
        return self.trial.model.reply(messages, list(self.tools.specs.values()))


def run(trial: Trial) -> Result:
    return Pruning(trial, tools=("css_select", SUBMIT)).run()
