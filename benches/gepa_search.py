"""Measures the true gain of the gepa package in worlds A and B, with a scripted proposer.

Usage: scripts/bench-gepa.sh [--runs 200] [--verbose]. Each row's setting is chosen on some seeds,
and reported beside GEPA's default on others.
"""

from __future__ import annotations

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gepa
from worlds import BASELINE, World, WorldA, WorldB

# The candidate's only text, which holds its number in the world.
COMPONENT = "harness"
# Reported seeds count up from 0, so the choice of a setting never sees them.
FIRST_TUNING_SEED = 1_000_000
VALIDATION_REPEATS = (1, 2, 3, 4, 6, 8)
FINALISTS = 4


@dataclass(frozen=True)
class Row:
    world: type[World]
    proposals: int
    trials: int

    def __str__(self) -> str:
        return f"{self.world.name}, {self.proposals} proposals, {self.trials:,} trials"


ROWS = (
    Row(WorldA, 40, 5000),
    Row(WorldB, 40, 6100),
    Row(WorldA, 100, 1000),
    Row(WorldB, 100, 1000),
)


@dataclass(frozen=True)
class Setting:
    """The defaults are GEPA's."""

    minibatch: int = 3
    selection: str = "pareto"
    # The size of the validation set, as a multiple of the cases.
    validation: float = 1
    accept_ties: bool = False
    cache: bool = False

    def __str__(self) -> str:
        text = f"minibatch {self.minibatch}, {self.selection}, validation x{self.validation:g}"
        return text + ", ties accepted" * self.accept_ties + ", cache" * self.cache


@dataclass(frozen=True)
class Outcome:
    gain: float
    trials: int
    proposals: int


class Adapter:
    """GEPA's view of a world. The proposer sees the parent's minibatch, as a model would."""

    def __init__(self, world: World) -> None:
        self.world = world

    def evaluate(
        self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False
    ) -> gepa.EvaluationBatch[int, float]:
        number = int(candidate[COMPONENT])
        scores = [float(self.world.trial(number, case)) for case in batch]
        return gepa.EvaluationBatch(scores, scores, batch if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], batch: gepa.EvaluationBatch[int, float], _: list[str]
    ) -> dict[str, list[dict[str, Any]]]:
        trials = zip(batch.trajectories or [], batch.scores)
        return {COMPONENT: [{"case": case, "score": score} for case, score in trials]}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        shown: Mapping[str, Sequence[Mapping[str, Any]]],
        _: list[str],
    ) -> dict[str, str]:
        failed = [trial["case"] for trial in shown[COMPONENT] if not trial["score"]]
        return {COMPONENT: str(self.world.propose(int(candidate[COMPONENT]), failed))}


class QuietLogger:
    def log(self, message: str) -> None:
        # GEPA only logs an error in the proposer and goes on, which would pass for a poor result.
        if message.startswith("Traceback"):
            sys.exit(message)


def run(row: Row, setting: Setting, seed: int) -> Outcome:
    world = row.world(seed)
    result = gepa.optimize(
        seed_candidate={COMPONENT: str(BASELINE)},
        trainset=list(range(world.cases)),
        valset=[index % world.cases for index in range(round(setting.validation * world.cases))],
        adapter=Adapter(world),
        reflection_minibatch_size=setting.minibatch,
        candidate_selection_strategy=setting.selection,
        acceptance_criterion=(
            "improvement_or_equal" if setting.accept_ties else "strict_improvement"
        ),
        cache_evaluation=setting.cache,
        # Asked between iterations, so GEPA may overdraw its trials but is never cut short.
        stop_callbacks=lambda _: world.trials >= row.trials or world.proposals >= row.proposals,
        logger=QuietLogger(),
        track_best_outputs=False,
        seed=seed,
    )
    if result.total_metric_calls != world.trials:
        sys.exit(f"GEPA counted {result.total_metric_calls} trials and the world {world.trials}")
    return Outcome(world.gain(int(result.best_candidate[COMPONENT])), world.trials, world.proposals)


def mean_gain(outcomes: Sequence[Outcome]) -> float:
    return statistics.fmean(outcome.gain for outcome in outcomes)


def mean_trials(outcomes: Sequence[Outcome]) -> float:
    return statistics.fmean(outcome.trials for outcome in outcomes)


def table_line(row: Row, label: str, setting: Setting, outcomes: Sequence[Outcome]) -> str:
    error = statistics.stdev(outcome.gain for outcome in outcomes) / math.sqrt(len(outcomes))
    proposals = statistics.fmean(outcome.proposals for outcome in outcomes)
    return (
        f"| {row} | {label}: {setting} | {mean_gain(outcomes):.1f} ± {error:.1f} "
        f"| {mean_trials(outcomes):,.0f} | {proposals:.1f} |"
    )


class Tuner:
    """Finds a row's best setting: a grid on few seeds, then its leaders on more."""

    def __init__(self, row: Row, runs: int) -> None:
        self.row = row
        self.few, self.many = max(2, runs // 10), max(2, runs // 2)
        self.tried: dict[Setting, list[Outcome]] = {}

    def measure(self, setting: Setting, runs: int) -> list[Outcome]:
        outcomes = self.tried.setdefault(setting, [])
        while len(outcomes) < runs:
            outcomes.append(run(self.row, setting, FIRST_TUNING_SEED + len(outcomes)))
        return outcomes[:runs]

    def rank(self, settings: Sequence[Setting], runs: int) -> list[Setting]:
        return sorted(settings, key=lambda setting: -mean_gain(self.measure(setting, runs)))

    def spends_all(self, setting: Setting) -> bool:
        return mean_trials(self.measure(setting, self.few)) >= self.row.trials

    def grid(self) -> list[Setting]:
        settings = []
        minibatches = (3, 10, 25, self.row.world.cases)
        for minibatch, selection in itertools.product(minibatches, ("pareto", "current_best")):
            # Where trials run out first, less validation buys more proposals.
            if self.spends_all(Setting(minibatch, selection)):
                settings.append(Setting(minibatch, selection, 0.5))
            # Where proposals run out first, more validation puts the spare trials to use.
            for repeats in VALIDATION_REPEATS:
                settings.append(Setting(minibatch, selection, repeats))
                if self.spends_all(settings[-1]):
                    break
        return settings

    def winner(self, settings: Sequence[Setting]) -> Setting:
        return self.rank(self.rank(settings, self.few)[:FINALISTS], self.many)[0]

    def best(self) -> Setting:
        winner = self.winner(self.grid())
        variants = [
            replace(winner, accept_ties=accept_ties, cache=cache)
            for accept_ties, cache in itertools.product((False, True), repeat=2)
        ]
        return self.rank(variants, self.many)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="seeds for each reported figure")
    parser.add_argument("--verbose", action="store_true", help="list the settings tried on stderr")
    args = parser.parse_args()
    if args.runs < 2:
        parser.error("--runs must be at least 2, for a standard error")

    print("| World and limits | GEPA setting | True gain, points | Trials used | Proposals used |")
    print("|---|---|---|---|---|")
    for row in ROWS:
        tuner = Tuner(row, args.runs)
        chosen = {"best": tuner.best()}
        # The best may leave trials unspent. This line shows what spending them would bring.
        if not tuner.spends_all(chosen["best"]):
            spenders = [setting for setting in tuner.grid() if tuner.spends_all(setting)]
            chosen["best that spends all trials"] = tuner.winner(spenders)
        chosen["default"] = Setting()
        if args.verbose:
            for setting, outcomes in tuner.tried.items():
                label = f"{len(outcomes)} tuning seeds"
                print(table_line(row, label, setting, outcomes), file=sys.stderr)
        for label, setting in chosen.items():
            outcomes = [run(row, setting, seed) for seed in range(args.runs)]
            print(table_line(row, label, setting, outcomes), flush=True)


if __name__ == "__main__":
    main()
