"""Runs the model's reply as it is."""

from common.task import CODE
from common.trial import Result, Trial

TASKS = (CODE,)


def run(trial: Trial) -> Result:
    return Result(trial.model.ask(trial.task.brief), "answered")
