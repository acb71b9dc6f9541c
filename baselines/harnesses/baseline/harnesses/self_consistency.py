"""Five samples, then a vote: per field, or over AST-normalized code."""

from __future__ import annotations

import ast
import json
from collections import Counter
from collections.abc import Callable

from common.replies import syntax_error
from common.task import CODE, HTML
from common.trial import Result, Trial

TASKS = (HTML, CODE)
SAMPLES = 5
# The gateway passes it on only under `allow_temperature`, as many models refuse it.
TEMPERATURE = 0.7


def run(trial: Trial) -> Result:
    task = trial.task
    prompt = f"{task.in_full}\n\n{task.answer_format}"
    replies = [trial.model.sample(prompt, TEMPERATURE, number) for number in range(SAMPLES)]
    answers = [answer for answer in map(task.answer_in, replies) if answer]

    def vote(subject: str, options: list[str], key: Callable[[str], str]) -> str:
        """The commonest option. The earliest wins a tie."""
        winner, votes = Counter(map(key, options)).most_common(1)[0]
        trial.trace.event("vote", subject=subject, votes=votes, voters=len(options))
        return next(option for option in options if key(option) == winner)

    if task.kind == CODE:
        programs = [code for code in answers if not syntax_error(task.output(code))]
        if not programs:
            return Result(None, "no_answer")
        return Result(vote("code", programs, lambda code: shape(task.output(code))), "voted")

    records = [json.loads(answer) for answer in answers]
    values = {name: [each[name] for each in records if name in each] for name in task.fields}
    answer = task.submitted({name: vote(name, got, fold) for name, got in values.items() if got})
    return Result(answer, "voted" if answer else "no_answer")


def fold(value: str) -> str:
    return " ".join(value.casefold().split())


def shape(code: str) -> str:
    """The same for programs that differ only in layout, comments and docstrings."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(tree)
