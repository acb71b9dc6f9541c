"""Up to three attempts. Each is shown the last attempt and its test output."""

from common.task import CODE
from common.tools import Toolbox
from common.trial import Result, Trial

TASKS = (CODE,)
ATTEMPTS = 3


def run(trial: Trial) -> Result:
    task, tools = trial.task, Toolbox(trial.task, trial.trace)
    latest, feedback = None, ""
    for attempt in range(ATTEMPTS):
        if attempt:
            trial.trace.count("retries")
        code = task.answer_in(trial.model.ask(f"{task.in_full}\n\n{feedback}{task.answer_format}"))
        if code is None:
            feedback = "Your last reply held no code.\n\n"
            continue
        outcome = tools.use("run_tests", {"code": code})
        if outcome.ok:
            return Result(code, "tests_passed")
        latest, feedback = code, f"Your last attempt:\n{code}\n\nIt failed:\n{outcome.text}\n\n"
    return Result(latest, "attempt_cap")
