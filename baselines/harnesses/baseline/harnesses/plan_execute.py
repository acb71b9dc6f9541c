"""A planner that has not seen the page lists selectors. The executor has only what they match."""

from common.replies import string_list
from common.task import HTML
from common.tools import Toolbox
from common.trial import Result, Trial

TASKS = (HTML,)
MOST_SELECTORS = 12
PLAN = (
    "You cannot see the page. Reply with a JSON array of CSS selectors likely to hold the fields."
)


def run(trial: Trial) -> Result:
    task, tools = trial.task, Toolbox(trial.task, trial.trace)
    plan = string_list(trial.model.ask(f"{task.brief}\n\n{PLAN}"))[:MOST_SELECTORS]
    trial.trace.event("plan", selectors=plan)
    if not plan:
        return Result(None, "no_plan")
    found = "\n\n".join(
        f"{selector}:\n{tools.use('css_select', {'selector': selector}).text}" for selector in plan
    )
    prompt = f"What the plan's selectors match:\n\n{found}\n\n{task.brief}\n\n{task.answer_format}"
    return trial.result_of(trial.model.ask(prompt))
