"""Two simulated worlds for benchmarks of a search. Every true pass chance is known.

A case of difficulty N(1, 1.5²) passes with chance sigmoid(skill - difficulty), and skills start at
0. A candidate is its number in the world, in order of proposal.
"""

from __future__ import annotations

import math
import random
import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence

BASELINE = 0


class World(ABC):
    name: str
    cases: int
    topics: int

    def __init__(self, seed: int) -> None:
        # Separate generators, so that a search's use of trials does not change its luck in edits.
        cases, self._edits, self._noise = (
            random.Random(f"{self.name} {seed} {stream}") for stream in ("cases", "edits", "noise")
        )
        self._difficulty = [cases.gauss(1.0, 1.5) for _ in range(self.cases)]
        self._skills = [[0.0] * self.topics]
        self.trials = 0

    @property
    def proposals(self) -> int:
        return len(self._skills) - 1

    def chance(self, candidate: int, case: int) -> float:
        skill = self._skills[candidate][case % self.topics]
        return 1 / (1 + math.exp(self._difficulty[case] - skill))

    def chances(self, candidate: int) -> list[float]:
        return [self.chance(candidate, case) for case in range(self.cases)]

    def skills(self, candidate: int) -> list[float]:
        return list(self._skills[candidate])

    def restore(self, skills: Sequence[float], edit_seed: str) -> int:
        """Adds a candidate that another process made. The next edit is drawn from this seed."""
        self._edits.seed(edit_seed)
        self._skills.append(list(skills))
        return self.proposals

    def trial(self, candidate: int, case: int) -> bool:
        """Whether a fresh trial passes. There is no cache, so every call is counted."""
        self.trials += 1
        return self._noise.random() < self.chance(candidate, case)

    def propose(self, parent: int, failed: Sequence[int]) -> int:
        """Edits the parent. `failed` has the case of each failed trial that the proposer sees."""
        skills = list(self._skills[parent])
        self._edit(skills, failed)
        self._skills.append(skills)
        return self.proposals

    def gain(self, candidate: int) -> float:
        """The candidate's true mean pass chance less the baseline's, in points."""
        return 100 * statistics.fmean(
            self.chance(candidate, case) - self.chance(BASELINE, case) for case in range(self.cases)
        )

    @abstractmethod
    def _edit(self, skills: list[float], failed: Sequence[int]) -> None: ...


class WorldA(World):
    """An edit moves every case, mostly for the worse. It is `Kind::Skill(50)` of search/."""

    name, cases, topics = "A", 50, 1

    def _edit(self, skills: list[float], failed: Sequence[int]) -> None:
        skills[0] += self._edits.choices((-0.8, -0.2, 0.0, 0.4), weights=(30, 25, 25, 20))[0]


class WorldB(World):
    """An edit helps the topic of a failed trial, and often hurts another."""

    name, cases, topics = "B", 60, 6

    def _edit(self, skills: list[float], failed: Sequence[int]) -> None:
        # One draw however many trials failed, which `choice` does not promise.
        pool = failed or range(self.topics)
        helped = pool[int(self._edits.random() * len(pool))] % self.topics
        skills[helped] += self._edits.choice((0.4, 0.8, 1.6))
        if self._edits.random() < 0.6:
            hurt = (helped + self._edits.randrange(1, self.topics)) % self.topics
            skills[hurt] -= self._edits.choice((0.8, 1.6, 2.4))
