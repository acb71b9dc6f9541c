"""`optimize`: turns its arguments into a project and flags, and runs the program on them."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar, Union

from ._calls import Calls
from ._cases import divide
from ._event_loop import EventLoop
from ._program import find_program
from ._project import check_config, with_relayed_proposer, write_project
from ._relay import read_token
from ._results import BadResult, Trial, check_files
from ._run import Run, open_run
from ._search import Search

CaseT = TypeVar("CaseT")
Score = Union[SupportsFloat, Mapping[str, object]]
Files = Mapping[str, str]


def optimize(
    *,
    seed: Mapping[str, str],
    evaluate: Callable[[dict[str, str], CaseT], Score | Awaitable[Score]],
    cases: Iterable[CaseT],
    objective: str,
    backend: str | None = None,
    propose: Callable[[dict[str, str], list[Trial]], Files | Awaitable[Files]] | None = None,
    budget: int | None = None,
    test_cases: Iterable[CaseT] | None = None,
    split: Mapping[str, float] | None = None,
    max_usd: float | None = None,
    max_trials: int | None = None,
    max_time: float | str | None = None,
    jobs: int = 1,
    run_name: str | None = None,
    runs_dir: str | os.PathLike[str] = "runs",
    resume: bool = False,
    from_run: Run | str | os.PathLike[str] | None = None,
    config: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Run:
    """Searches for files that score better than `seed`, and returns the run with its verdict.

    Args:
        seed: The files to improve, as texts by their relative paths.
        evaluate: Scores the files on one case. It returns a number, a bool, or a dict with
            `score` and optionally `feedback` and `metrics`. It may be `async`.
        cases: Any objects, or the rows of a data frame. Of 12 or more, half are held out.
        objective: The goal, in words, for the proposer.
        backend: The proposer, as for `--backend`, such as "claude" or "model".
        propose: A proposer in place of `backend`. It gets the files and their failed trials, and
            returns the files that it changes. It may be `async`.
        budget: The number of rounds, resumes included. The default is 1.
        test_cases: The held-out cases, if they are not to be taken from `cases`.
        split: The shares of `cases` for "search", "selection" and "test".
        max_usd: A cap on the proposer's cost and the `cost_usd` metrics of `evaluate`.
        max_trials: A cap on the trials, each of which is one call of `evaluate`.
        max_time: No round starts after this many seconds, or after a time such as "8h".
        jobs: How many calls run at once. Above 1, they run in threads.
        run_name: The name of the run's folder in `runs_dir`. The default is a new one.
        runs_dir: The folder of runs.
        resume: Continues the run called `run_name`, or else the newest one.
        from_run: An earlier run, from whose winner and history this one starts.
        config: Other keys of metaharness.json, such as `backends`, `direction` or `pareto`.
        progress: Prints a line for each candidate, the warnings and the verdict to stderr.

    Raises:
        Error: The run was refused or has failed, or `evaluate` gave the seed no score.
        KeyboardInterrupt: The run was interrupted, and can be resumed.
    """
    files = check_seed(seed)
    keys = dict(config or {})
    check_config(keys)
    if not callable(evaluate) or not (propose is None or callable(propose)):
        raise TypeError("`evaluate` and `propose` must be functions")
    if propose is not None and backend is not None:
        raise ValueError("give `backend` or `propose`, and not both")
    if propose is None and backend is None and budget != 0 and "default_backend" not in keys:
        raise ValueError("there is no proposer; give `backend`, such as 'claude', or `propose`")
    if propose is not None:
        backend = "command"
        keys = with_relayed_proposer(keys)
    keys.update(objective=objective, runs_dir=os.path.abspath(runs_dir))
    parts = divide(cases, test_cases, split, keys.get("seed", 0))

    earlier = from_run.path if isinstance(from_run, Run) else from_run
    # These are flags and not keys, since a resume remembers flags: a cap stays if it is left out.
    options = {
        "backend": backend,
        "budget": budget,
        "max-usd": max_usd,
        "max-trials": max_trials,
        "max-time": max_time,
        "jobs": jobs,
        "run-name": run_name,
        "from": None if earlier is None else os.path.abspath(earlier),
    }
    command = [find_program(), "optimize", "--json", *(["--resume"] if resume else [])]
    command += [f"--{name}={value}" for name, value in options.items() if value is not None]

    is_minimizing = keys.get("direction") == "minimize"
    with tempfile.TemporaryDirectory(prefix="metaharness-") as folder, closing(EventLoop()) as loop:
        project = Path(folder, "python")
        write_project(project, files, parts, keys)
        token = read_token(str(project))
        calls = Calls(evaluate, propose, files, parts, is_minimizing, token, loop)
        summary = Search(calls, Path(folder), jobs, progress).run([*command, str(project)])
    run = open_run(summary["run_dir"])
    if progress:
        print(f"Verdict: {run.verdict or 'none'}\nThe run is in {run.path}", file=sys.stderr)
    return run


def check_seed(seed: Mapping[str, str]) -> dict[str, str]:
    try:
        files = check_files(seed)
    except BadResult as problem:
        raise ValueError(f"in `seed`, {problem}") from None
    if not files:
        raise ValueError("`seed` is empty; give at least one file, as in {'prompt.txt': '...'}")
    return files
