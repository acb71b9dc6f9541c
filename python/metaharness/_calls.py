"""Answers the relay's requests by calling the user's functions."""

from __future__ import annotations

import inspect
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._cases import Case
from ._errors import TryAgain
from ._event_loop import EventLoop
from ._results import BadResult, Trial, check_evaluation, check_files

# The run folder keeps no more than this of a text.
LONGEST_TEXT = 16 << 10


@dataclass(frozen=True)
class Reply:
    message: dict[str, object]
    """What the relay gets."""
    heading: str = ""
    """Which call has failed."""
    problem: str = ""
    """How it has failed. This is for the user, and may quote a held-out case."""
    fatal: Exception | None = None
    """The failure, if it ends the run."""


class Calls:
    def __init__(
        self,
        evaluate: Callable[..., object],
        propose: Callable[..., object] | None,
        seed: dict[str, str],
        parts: dict[str, list[Case]],
        is_minimizing: bool,
        token: int,
        loop: EventLoop,
    ) -> None:
        self._evaluate = evaluate
        self._propose = propose
        self._seed = seed
        self._cases = {case.id: case for cases in parts.values() for case in cases}
        self._search_ids = {case.id for case in parts["search"]}
        self._is_minimizing = is_minimizing
        self._token = token
        self._loop = loop
        self._has_costs = False

    def answer(self, request: dict[str, Any]) -> Reply:
        if request.get("call") == "evaluate" and request.get("token") == self._token:
            return self._score(request["files"], self._cases[request["case"]])
        if request.get("call") == "propose" and self._propose:
            return self._edit(self._propose, request["files"], request["trials"])
        return Reply({"error": "only the run's own trials may call `evaluate`"})

    def _call(self, function: Callable[..., object], *arguments: object) -> object:
        value = function(*arguments)
        return self._loop.wait_for(value) if inspect.isawaitable(value) else value

    def _score(self, files: dict[str, str], case: Case) -> Reply:
        started = time.perf_counter()
        try:
            result = check_evaluation(self._call(self._evaluate, dict(files), case.value))
        except TryAgain as error:
            is_shown = case.id in self._search_ids
            return Reply({"try_again": f"`evaluate` raised {error!r}" if is_shown else "TryAgain"})
        except Exception as error:
            return self._no_score(files, case, error)
        self._has_costs = self._has_costs or "cost_usd" in result.get("metrics", {})
        # The time is measured here, since the program's figure would include starting the relay.
        metrics = {"seconds": time.perf_counter() - started, **result.get("metrics", {})}
        message: dict[str, object] = {"score": result["score"], "metrics": metrics}
        if result.get("feedback"):
            message["feedback"] = storable(result["feedback"])
        return Reply(message)

    def _no_score(self, files: dict[str, str], case: Case, error: Exception) -> Reply:
        problem = explain(error)
        # No edit can be the cause, and a recorded failure would still be there after a resume.
        if files == self._seed:
            heading = f"`evaluate` gave the seed no score for case {case.id}"
            return Reply({}, heading, problem, fatal=error)
        # Proposers read why a candidate has crashed.
        why = for_the_record(error) if case.id in self._search_ids else type(error).__name__
        message: dict[str, object] = {"error": why}
        if self._has_costs:
            message["metrics"] = {"cost_usd": None}
        return Reply(message, f"`evaluate` gave a candidate no score for case {case.id}", problem)

    def _edit(
        self, propose: Callable[..., object], files: dict[str, str], rows: list[dict[str, Any]]
    ) -> Reply:
        try:
            edits = check_files(self._call(propose, dict(files), self._failed(rows)))
        except TryAgain as error:
            return Reply({"try_again": f"`propose` raised {error!r}"})
        except Exception as error:
            return Reply({"error": for_the_record(error)}, "`propose` failed", explain(error))
        changed = {name: text for name, text in edits.items() if files.get(name) != text}
        return Reply({"files": changed, "summary": f"Changed {', '.join(changed) or 'nothing'}"})

    def _failed(self, rows: list[dict[str, Any]]) -> list[Trial]:
        """The worst trial of each case that has failed, the worst first."""
        scored = [row for row in rows if row["score"] is not None]
        scored.sort(key=lambda row: row["score"], reverse=self._is_minimizing)
        # A loss, or a rating from 1 to 5, would pass every case and leave nothing to learn from.
        has_pass_mark = not self._is_minimizing and all(row["score"] <= 1 for row in scored)
        worst: dict[str, Trial] = {}
        for row in scored:
            if row["case"] in worst or row["case"] not in self._search_ids:
                continue
            if row["status"] != "passed" or not has_pass_mark:
                worst[row["case"]] = Trial(
                    case=row["case"],
                    input=self._cases[row["case"]].value,
                    score=row["score"],
                    feedback=row.get("feedback", ""),
                    metrics=row.get("metrics", {}),
                )
        return list(worst.values())


def headline(error: Exception) -> str:
    if isinstance(error, BadResult):
        return f"in its result, {error}"
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def for_the_record(error: Exception) -> str:
    """The ledger shows only the start, so the exception comes before its traceback."""
    trace = "" if isinstance(error, BadResult) else f"\n{explain(error)}"
    return storable(headline(error) + trace)


def storable(text: str) -> str:
    """Valid Unicode, and short enough that the program does not cut the relay's line of JSON."""
    if len(text) > LONGEST_TEXT:
        text = f"{text[: LONGEST_TEXT // 2]}\n[...]\n{text[-LONGEST_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def explain(error: Exception) -> str:
    """The traceback from the user's function on, or what is wrong with its result."""
    if isinstance(error, BadResult):
        return f"In its result, {error}"
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
