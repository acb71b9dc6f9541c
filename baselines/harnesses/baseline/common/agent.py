"""The tool loop. A harness varies it by overriding think, act or review."""

from __future__ import annotations

from collections.abc import Sequence

from common.model import Message, ToolCall
from common.task import CODE
from common.tools import SUBMIT, Outcome, Toolbox, clip
from common.trial import Result, Trial


class Agent:
    def __init__(self, trial: Trial, advice: str = "", tools: Sequence[str] = ()) -> None:
        self.trial, self.task = trial, trial.task
        self.tools = Toolbox(trial.task, trial.trace, tools)
        # The page is behind the tools.
        task = self.task.in_full if self.task.kind == CODE else self.task.brief
        parts = [task, advice, f"Use the tools, then call {SUBMIT}."]
        self.history = [Message("user", "\n\n".join(filter(None, parts)))]

    def run(self) -> Result:
        """Takes turns until there is an answer or the turn cap is reached."""
        for _ in range(self.trial.max_turns):
            reply = self.think()
            self.history.append(reply)
            if not reply.calls:
                return self.trial.result_of(reply.text)
            answer = None
            # Both APIs want a result for every call, also for those after the answer.
            for call in reply.calls:
                outcome = self.act(call)
                self.history.append(Message("tool", outcome.text, call_id=call.id))
                if call.name == SUBMIT and outcome.ok:
                    answer = self.task.submitted(call.arguments)
            if answer:
                return Result(answer, "submitted")
            if stop := self.review():
                return Result(None, stop)
        return Result(None, "turn_cap")

    def think(self) -> Message:
        return self.trial.model.reply(self.history, list(self.tools.specs.values()))

    def act(self, call: ToolCall) -> Outcome:
        return self.tools.use(call.name, call.arguments)

    def review(self) -> str | None:
        """Runs after each turn without an answer. Returns a stop reason to give up."""
        return None

    def tell(self, text: str) -> None:
        self.history.append(Message("user", text))

    def transcript(self) -> str:
        """The turns so far, as text for another prompt."""
        lines = []
        for message in self.history[1:]:
            if message.text:
                lines.append(f"{message.role}: {clip(message.text, 1500)}")
            lines += [f"call: {call.name} {call.raw_arguments}" for call in message.calls]
        return "\n".join(lines)
