"""What a harness is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass

from common.model import Model
from common.task import Task
from common.trace import Trace


@dataclass(frozen=True)
class Result:
    answer: str | None
    stop: str


@dataclass(frozen=True)
class Trial:
    task: Task
    model: Model
    trace: Trace
    max_turns: int

    def result_of(self, reply: str) -> Result:
        """Ends the trial with the answer in a reply's text."""
        answer = self.task.answer_in(reply)
        return Result(answer, "answered" if answer else "no_answer")
