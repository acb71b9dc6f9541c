"""react that stops reading the stream once the answer is complete."""

from common.agent import Agent
from common.model import Message
from common.task import HTML
from common.tools import SUBMIT
from common.trial import Result, Trial

TASKS = (HTML,)


class Streaming(Agent):
    def think(self) -> Message:
        tools = list(self.tools.specs.values())
        return self.trial.model.reply_until(self.has_answer, self.history, tools)

    def has_answer(self, reply: Message) -> bool:
        if not reply.calls:
            return self.task.is_complete(self.task.answer_in(reply.text))
        answers = [self.task.submitted(c.arguments) for c in reply.calls if c.name == SUBMIT]
        return any(map(self.task.is_complete, answers))


def run(trial: Trial) -> Result:
    return Streaming(trial).run()
