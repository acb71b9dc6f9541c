"""Runs scratch Python while it reasons. It cannot run the tests."""

from common.agent import Agent
from common.task import CODE
from common.tools import SUBMIT
from common.trial import Result, Trial

TASKS = (CODE,)
ADVICE = "Do not work things out in your head: try each idea with run_python and print the result."


def run(trial: Trial) -> Result:
    return Agent(trial, ADVICE, ("run_python", SUBMIT)).run()
