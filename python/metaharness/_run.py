"""A run folder, as the program's reporting commands describe it."""

from __future__ import annotations

import html
import os
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ._program import query
from ._relay import read_files


@dataclass(frozen=True)
class Verdict:
    """The best candidate against the baseline, on fresh trials."""

    status: Literal["improved", "inconclusive", "regressed", "unchanged"]
    on: Literal["test", "search"]
    """`search` means that the cases which chose the winner have also judged it."""
    baseline: float | None
    best: float | None
    delta: float | None
    ci95: tuple[float, float] | None
    p_value: float | None
    details: dict[str, Any] = field(repr=False)
    """All keys of the run folder's `verdict`, such as `metrics` and `warnings`."""

    def __str__(self) -> str:
        text: str = self.status
        if self.baseline is not None and self.best is not None:
            cases = "held-out cases" if self.on == "test" else "the cases that chose the winner"
            text += f" on {cases}, {self.baseline:.4g} to {self.best:.4g}"
        if self.ci95 is not None:
            text += f" (95% interval of the difference: {self.ci95[0]:+.4g} to {self.ci95[1]:+.4g})"
        reason = self.details.get("voided") or self.details.get("note")
        return f"{text}: {reason}" if reason else text


@dataclass(frozen=True)
class Run:
    """A run as it was when it was opened. Get one from `optimize` or `open_run`."""

    path: Path
    status: Literal["running", "finished", "interrupted", "failed"]
    stop_reason: str | None
    spent_usd: float | None
    """The dollars that are known to have been spent."""
    best_id: str | None
    # `Any` in place of `None`, so that `optimize(...).verdict.status` needs no check.
    verdict: Verdict | Any
    """`None` if the run has not reached one."""
    ledger: list[dict[str, Any]] = field(repr=False)
    """A row for each candidate, as `metaharness ledger --json` prints it."""

    @cached_property
    def best(self) -> dict[str, str]:
        """The best candidate's files. They are the baseline's if nothing was kept."""
        return self.files(self.best_id or "best")

    def files(self, candidate: str) -> dict[str, str]:
        """The files of a candidate, such as `c0003` or `baseline`, by their paths."""
        with tempfile.TemporaryDirectory() as folder:
            query("checkout", f"--to={folder}", "--", str(self.path), candidate)
            return read_files(folder)

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "report.html")
            query("report", f"--out={file}", str(self.path))
            page = file.read_text(encoding="utf-8")
        # Without a base of its own, a link to a section would load the notebook into the frame.
        page = html.escape(page.replace("<head>", '<head><base href="about:srcdoc">', 1))
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="metaharness report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{page}"></iframe>'
        )


def open_run(path: str | os.PathLike[str]) -> Run:
    """Opens a run folder, whatever has made it, and also while the run is live."""
    state = query("inspect", "--", os.fspath(path))
    folder = Path(state["run_dir"]).absolute()
    return Run(
        path=folder,
        status=state["status"],
        stop_reason=state["stop_reason"],
        spent_usd=state["spent_usd"],
        best_id=state["best_candidate_id"],
        verdict=state["verdict"] and read_verdict(state["verdict"]),
        ledger=query("ledger", str(folder)),
    )


def read_verdict(keys: dict[str, Any]) -> Verdict:
    interval = keys["ci95"]
    return Verdict(
        status=keys["status"],
        on=keys["on"],
        baseline=keys["baseline"],
        best=keys["best"],
        delta=keys["delta"],
        ci95=(interval[0], interval[1]) if interval else None,
        p_value=keys["p_value"],
        details=keys,
    )
