"""A tool loop, until an answer or the turn cap."""

from common.agent import Agent
from common.task import CODE, HTML
from common.trial import Result, Trial

TASKS = (HTML, CODE)


def run(trial: Trial) -> Result:
    return Agent(trial).run()
