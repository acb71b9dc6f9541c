"""Routes a text to the label that its phrases vote for.

Reads {"id", "input"} lines on stdin and writes {"id", "output"} lines on stdout. All that it knows
is in rules.json, which maps a phrase to its votes: {"some phrase": {"some_label": 1.5}}. A phrase
is a word, a stem (a word's first four letters, then *) or two adjacent words, in lower case.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

Rules = dict[str, dict[str, float]]

STEM_LENGTH = 4


def phrases(text: str) -> list[str]:
    """The distinct words, stems and word pairs of a text."""
    words = re.findall(r"\w+(?:'\w+)*", text.casefold().replace("\u2019", "'"))
    stems = [word[:STEM_LENGTH] + "*" for word in words if len(word) >= STEM_LENGTH]
    pairs = [f"{first} {second}" for first, second in zip(words, words[1:])]
    return list(dict.fromkeys(words + stems + pairs))


def tally(rules: Rules, found: Iterable[str]) -> dict[str, float]:
    """Each label's total vote."""
    totals: dict[str, float] = {}
    for phrase in found:
        for label, weight in rules.get(phrase, {}).items():
            totals[label] = totals.get(label, 0.0) + weight
    return totals


def route(rules: Rules, text: str) -> str:
    """The label with the most votes, the first by name in a tie, or "" when no rule applies."""
    totals = tally(rules, phrases(text))
    return min(totals, key=lambda label: (-totals[label], label), default="")


def load_rules(path: Path) -> Rules:
    """Reads a rules file, or exits saying what is wrong with it."""
    shape = 'write it as {"phrase": {"label": 1.5}}'
    try:
        rules = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}; {shape}")
    if not isinstance(rules, dict):
        sys.exit(f"{path}: not a JSON object; {shape}")
    for phrase, votes in rules.items():
        if not isinstance(votes, dict) or any(type(v) not in (int, float) for v in votes.values()):
            sys.exit(f"{path}: the rule for {phrase!r} does not map labels to numbers; {shape}")
    return rules


def main() -> None:
    rules = load_rules(Path(__file__).with_name("rules.json"))
    for number, line in enumerate(sys.stdin.buffer, start=1):
        if not line.strip():
            continue
        try:
            request = json.loads(line)
            case, text = request["id"], str(request["input"])
        except (ValueError, KeyError, TypeError):
            sys.exit(f'stdin line {number}: send one {{"id": ..., "input": ...}} object per line')
        print(json.dumps({"id": case, "output": route(rules, text)}), flush=True)


if __name__ == "__main__":
    main()
