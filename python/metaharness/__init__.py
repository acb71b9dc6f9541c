"""Improves prompts and other text files by experiment, and says whether the winner is better.

This is a client of the `metaharness` program, which does the search and gives the verdict.
"""

from ._errors import Error, TryAgain
from ._optimize import optimize
from ._results import Evaluation, Trial
from ._run import Run, Verdict, open_run

__all__ = ["Error", "Evaluation", "Run", "Trial", "TryAgain", "Verdict", "open_run", "optimize"]
