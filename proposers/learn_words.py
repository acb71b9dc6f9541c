"""An offline proposer that teaches a phrase-voting router from its failed trials.

It runs in a workspace that holds router.py and rules.json, and knows only what is in
.metaharness/experience/. Each round it makes one kind of edit (see MOVES). It replays the edit on
the parent's trials first, and proposes it only if more of them would pass.
"""

from __future__ import annotations

import importlib
import json
import math
import os
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Rules = dict[str, dict[str, float]]

EXPERIENCE = Path(".metaharness/experience")
CHANGE_MANIFEST = Path(".metaharness/change_manifest.json")
RULES = Path("rules.json")

# Chosen on splits of search data, never on held-out cases.
NEW_RULES_PER_LABEL = 15  # In one round, so that the strongest evidence is used first.
PAIR_SCALE = 0.25  # A pair repeats the evidence of its two words.
MARGIN = 3.0  # The lead over its closest rival that a correction aims to give the right label.
STEP = 0.1  # The most that one case moves one vote.
FAINTEST_VOTE = 0.05


@dataclass(frozen=True)
class Router:
    """The workspace's own router, so that a replay cannot drift from what is scored."""

    phrases: Callable[[str], list[str]]
    tally: Callable[[Rules, Iterable[str]], dict[str, float]]
    route: Callable[[Rules, str], str]


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    phrases: list[str]
    label: str
    failed: bool


@dataclass(frozen=True)
class Lesson:
    """All that a move learns from."""

    router: Router
    cases: list[Case]
    seed: str


@dataclass(frozen=True)
class Move:
    """A kind of edit. Its name opens the summary, which is how later rounds recognize it."""

    name: str
    hypothesis: str
    edit: Callable[[Rules, Lesson], None]


def is_stem(phrase: str) -> bool:
    return phrase.endswith("*")


def is_pair(phrase: str) -> bool:
    return " " in phrase


def is_word(phrase: str) -> bool:
    return not is_stem(phrase) and not is_pair(phrase)


def add_rules(
    rules: Rules,
    lesson: Lesson,
    of_kind: Callable[[str], bool],
    scale: float = 1.0,
    rare: bool = False,
) -> None:
    """Adds rules for the phrases of one kind that say most about each label's failed cases.

    A phrase's votes come from each label's unit-length tf-idf centroid (Rocchio's classifier): it
    counts for more the more typical it is of the label and the rarer it is elsewhere. Phrases
    that only one case has are weak evidence, so they are added on their own, under `rare`.
    """
    seen = Counter(phrase for case in lesson.cases for phrase in case.phrases if of_kind(phrase))
    rarity = {phrase: math.log(1 + len(lesson.cases) / count) for phrase, count in seen.items()}
    centroids: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    missed: defaultdict[str, set[str]] = defaultdict(set)
    for case in lesson.cases:
        found = [phrase for phrase in case.phrases if phrase in rarity]
        length = math.hypot(*(rarity[phrase] for phrase in found))
        for phrase in found:
            centroids[case.label][phrase] += rarity[phrase] / length
            if case.failed and phrase not in rules and (seen[phrase] == 1) == rare:
                missed[case.label].add(phrase)
    chosen: set[str] = set()
    for label, phrases in missed.items():
        ranked = sorted((-centroids[label][phrase], phrase) for phrase in phrases)
        chosen.update(phrase for _, phrase in ranked[:NEW_RULES_PER_LABEL])
    for label, centroid in centroids.items():
        length = math.hypot(*centroid.values())
        for phrase in chosen & centroid.keys():
            vote = scale * rarity[phrase] * centroid[phrase] / length
            rules.setdefault(phrase, {})[label] = vote


def correct(rules: Rules, lesson: Lesson) -> None:
    """Moves votes from the closest rival to the right label, wherever that loses or barely wins.

    These are capped passive-aggressive updates. Small steps keep one odd case from undoing what
    many others taught.
    """
    for case in random.Random(lesson.seed).sample(lesson.cases, len(lesson.cases)):
        found = [phrase for phrase in case.phrases if phrase in rules]
        totals = lesson.router.tally(rules, found)
        own = totals.pop(case.label, 0.0)
        if not totals:
            continue
        rival = max(totals, key=totals.__getitem__)
        shortfall = MARGIN + totals[rival] - own
        if shortfall <= 0:
            continue
        step = min(STEP, shortfall / (2 * len(found)))
        for phrase in found:
            votes = rules[phrase]
            votes[case.label] = votes.get(case.label, 0.0) + step
            votes[rival] = votes.get(rival, 0.0) - step


def prune(rules: Rules, lesson: Lesson) -> None:
    """Drops the votes that back more wrong answers than they have cases on their side."""
    balance: Counter[tuple[str, str]] = Counter()
    for case in lesson.cases:
        balance.update((phrase, case.label) for phrase in case.phrases)
        if case.failed:
            answer = lesson.router.route(rules, case.text)
            balance.subtract((phrase, answer) for phrase in case.phrases)
    for (phrase, label), support in balance.items():
        if support < 0 and rules.get(phrase, {}).get(label, 0.0) > 0:
            del rules[phrase][label]


MOVES = (
    Move(
        "Add words",
        "Cases fail because no rule covers their words.",
        partial(add_rules, of_kind=is_word),
    ),
    Move(
        "Add stems",
        "Forms of one word should share their evidence.",
        partial(add_rules, of_kind=is_stem),
    ),
    Move("Correct votes", "The right label loses to a close rival.", correct),
    Move(
        "Add word pairs",
        "Labels that share words differ in how they combine them.",
        partial(add_rules, of_kind=is_pair, scale=PAIR_SCALE),
    ),
    Move("Prune votes", "Some votes mislead more often than they help.", prune),
    Move(
        "Add rare words",
        "The remaining failures turn on words that were seen only once.",
        partial(add_rules, of_kind=is_word, rare=True),
    ),
)


def tidy(rules: Rules) -> Rules:
    """The rules as they are stored: sorted, rounded and without votes too faint to matter."""
    stored = {
        phrase: {k: round(v, 2) for k, v in sorted(votes.items()) if abs(v) >= FAINTEST_VOTE}
        for phrase, votes in sorted(rules.items())
    }
    return {phrase: votes for phrase, votes in stored.items() if votes}


def write_rules(rules: Rules) -> None:
    """Writes a rule per line, so that a diff shows which phrases changed."""
    lines = (json.dumps({p: votes}, ensure_ascii=False)[1:-1] for p, votes in rules.items())
    # A lone surrogate has no UTF-8 form; its backslash escape is valid JSON.
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    RULES.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_cases(path: Path, router: Router) -> list[Case]:
    """The labelled cases of a trials file, in name order. A case fails if any repeat does."""
    if not path.exists():
        return []
    cases: dict[str, Case] = {}
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        trial = parse_object(line, f"{path} line {number}")
        text, label, status = trial.get("input"), trial.get("expected"), trial.get("status")
        # A timeout or an error says nothing about the rules.
        if isinstance(text, str) and isinstance(label, str) and status in ("passed", "failed"):
            name = f"{trial.get('task')}/{trial.get('case')}"
            if name not in cases or status == "failed":
                cases[name] = Case(name, text, router.phrases(text), label, status == "failed")
    return [cases[name] for name in sorted(cases)]


def parse_object(data: bytes, place: str) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except ValueError as error:
        sys.exit(f"{place}: {error}; expected a JSON object")
    if not isinstance(value, dict):
        sys.exit(f"{place}: expected a JSON object")
    return value


def untried_moves(index: dict[str, Any]) -> list[Move]:
    """The moves not yet made on this parent, the least used in the whole run first."""
    uses: Counter[Move] = Counter()
    tried = set()
    for candidate in index.get("candidates", []):
        for move in MOVES:
            if (candidate.get("summary") or "").startswith(move.name):
                uses[move] += 1
                if index.get("parent_id") in (candidate.get("parent_candidate_ids") or []):
                    tried.add(move)
    return sorted((move for move in MOVES if move not in tried), key=uses.__getitem__)


def propose(rules: Rules, lesson: Lesson, moves: list[Move]) -> str:
    """Writes the first move that fixes more cases than it breaks, and says what was done."""
    failed = {case.name for case in lesson.cases if case.failed}
    if not lesson.cases:
        return "No change: the parent has no trials with an input and an expected answer"
    if not failed:
        return "No change: the parent passes every case"
    for move in moves:
        edited = {phrase: dict(votes) for phrase, votes in rules.items()}
        move.edit(edited, lesson)
        edited = tidy(edited)
        changed = sum(rules.get(p) != edited.get(p) for p in rules.keys() | edited.keys())
        if not changed:
            continue
        wrong = {c.name for c in lesson.cases if lesson.router.route(edited, c.text) != c.label}
        if len(wrong) >= len(failed):
            continue
        fixes = sorted(failed - wrong)
        write_rules(edited)
        manifest = {"hypothesis": move.hypothesis, "predicted_fixes": fixes}
        CHANGE_MANIFEST.write_text(json.dumps(manifest), encoding="utf-8")
        return (
            f"{move.name} ({changed} rules): should fix {len(fixes)} of {len(failed)} failures"
            f" and break {len(wrong - failed)}"
        )
    return f"No change: no untried edit reduces the failures ({len(failed)} left)"


def main() -> None:
    index_path = EXPERIENCE / "index.json"
    for path in (Path("router.py"), RULES, index_path):
        if not path.is_file():
            sys.exit(f"{path}: not found; run this as the command proposer of a router project")
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.getcwd())
    module = importlib.import_module("router")
    router = Router(module.phrases, module.tally, module.route)
    cases = read_cases(EXPERIENCE / "parent" / "trials.jsonl", router)
    lesson = Lesson(router, cases, os.environ.get("METAHARNESS_SEED", "0"))
    moves = untried_moves(parse_object(index_path.read_bytes(), str(index_path)))
    summary = propose(module.load_rules(RULES), lesson, moves)
    print(json.dumps({"summary": summary, "cost_usd": 0}))


if __name__ == "__main__":
    main()
