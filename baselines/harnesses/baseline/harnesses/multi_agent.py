"""A planner, an executor and a critic. Each sees only what is handed to it."""

from common.agent import Agent
from common.replies import says
from common.task import CODE, HTML
from common.trial import Result, Trial

TASKS = (HTML, CODE)
PLAN = "You are the planner. Write a short numbered plan for the executor. Do not answer."
JUDGE = "You are the critic. Reply APPROVE if the answer is right. Otherwise say what is wrong."


def run(trial: Trial) -> Result:
    task, model = trial.task, trial.model
    plan = model.ask(f"{task.brief}\n\n{PLAN}")
    trial.trace.event("hand_off", sender="planner", receiver="executor", text=plan)
    executor = Agent(trial, f"You are the executor. Follow this plan:\n{plan}")
    draft = executor.run()
    if draft.answer is None:
        return draft

    trial.trace.event("hand_off", sender="executor", receiver="critic", text=draft.answer)
    critique = model.ask(f"{task.in_full}\n\nAnswer:\n{draft.answer}\n\n{JUDGE}")
    if says("APPROVE", critique):
        return Result(draft.answer, "approved")

    trial.trace.event("hand_off", sender="critic", receiver="executor", text=critique)
    executor.tell(f"The critic objects:\n{critique}\n\nSubmit a corrected answer.")
    revised = executor.run()
    return (
        Result(revised.answer, "revised") if revised.answer else Result(draft.answer, "draft_kept")
    )
