"""What mypy must accept and refuse of the installed package. This file is never run.

Under `--strict`, a `type: ignore` that silences nothing is an error.
"""

from __future__ import annotations

from dataclasses import dataclass

import metaharness


@dataclass
class Row:
    question: str


def score(files: dict[str, str], case: Row) -> float:
    return float(case.question in files["prompt.txt"])


async def judge(files: dict[str, str], case: Row) -> metaharness.Evaluation:
    return {"score": 1, "feedback": "Good.", "metrics": {"tokens": 3}}


def answer(files: dict[str, str], case: Row) -> str:
    return "yes"


seed, rows = {"prompt.txt": "Answer."}, [Row("Why?")]
run = metaharness.optimize(seed=seed, evaluate=score, cases=rows, objective="", backend="claude")
text: str = run.best["prompt.txt"] + run.verdict.status + run.ledger[0]["outcome"]
metaharness.optimize(seed=seed, evaluate=judge, cases=rows, objective="", propose=lambda f, _: f)

metaharness.optimize(seed=seed, evaluate=answer, cases=rows, objective="")  # type: ignore[arg-type]
metaharness.optimize(seed=seed, evaluate=score, cases=[1], objective="")  # type: ignore[arg-type]
number: int = metaharness.open_run("runs/r").best["prompt.txt"]  # type: ignore[assignment]
print(run.verdict.statsu)  # type: ignore[union-attr]
