"""react, a critique of its own trace, and one retry from a fresh history."""

from common.agent import Agent
from common.replies import says
from common.task import HTML
from common.trial import Result, Trial

TASKS = (HTML,)
REFLECT = (
    "That was your attempt. Reply CORRECT if the evidence supports every field. "
    "Otherwise say what went wrong and what to do instead."
)


def run(trial: Trial) -> Result:
    agent = Agent(trial)
    first = agent.run()
    critique = trial.model.ask(f"{trial.task.brief}\n\n{agent.transcript()}\n\n{REFLECT}")
    trial.trace.event("critique", text=critique)
    # The grader's verdict is out of reach, so the critique decides whether to try again.
    if trial.task.is_complete(first.answer) and says("CORRECT", critique):
        return first
    trial.trace.count("retries")
    second = Agent(trial, f"Your critique of an earlier attempt:\n{critique}").run()
    return Result(first.answer, "draft_kept") if first.answer and not second.answer else second
