"""One call with everything in the prompt."""

from common.task import CODE, HTML
from common.trial import Result, Trial

TASKS = (HTML, CODE)


def run(trial: Trial) -> Result:
    reply = trial.model.ask(f"{trial.task.in_full}\n\n{trial.task.answer_format}")
    return trial.result_of(reply)
