"""Runs the fenced code in the model's reply."""

from common.task import CODE
from common.trial import Result, Trial

TASKS = (CODE,)


def run(trial: Trial) -> Result:
    return trial.result_of(trial.model.ask(trial.task.brief))
