"""One call that reasons before it answers."""

from common.task import CODE
from common.trial import Result, Trial

TASKS = (CODE,)
REASON = "First reason step by step: work through an example, and list the edge cases."


def run(trial: Trial) -> Result:
    reply = trial.model.ask(f"{trial.task.in_full}\n\n{REASON} {trial.task.answer_format}")
    return trial.result_of(reply)
