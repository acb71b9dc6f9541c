"""Learns rules that route support tickets, and tests them on tickets that the search never saw.

It needs no key and no network. With a real model, `evaluate` would send it the prompt and the
ticket, and `backend="claude"` could take the place of `propose`.
"""

from __future__ import annotations

from collections import Counter

import metaharness

TOPICS = {
    "billing": ["invoice", "refund"],
    "shipping": ["parcel", "delivery"],
    "account": ["password", "login"],
}
OPENINGS = ["Where is my", "I need help with my", "Something is wrong with the", "Please check my"]
TICKETS = [
    {"text": f"{opening} {topic}", "queue": queue}
    for queue, topics in TOPICS.items()
    for topic in topics
    for opening in OPENINGS
]


def route(rules: str, text: str) -> str:
    """Follows the first rule, of the form `word: queue`, whose word is in the text."""
    for rule in rules.splitlines():
        word, _, queue = rule.partition(": ")
        if word in text.split():
            return queue
    return "other"


def evaluate(files: dict[str, str], ticket: dict[str, str]) -> metaharness.Evaluation:
    queue = route(files["rules.txt"], ticket["text"])
    return {"score": queue == ticket["queue"], "feedback": f"It went to {queue}."}


def propose(files: dict[str, str], failed: list[metaharness.Trial]) -> dict[str, str]:
    """Adds a rule for each word that ends a ticket which went wrong, the most frequent first."""
    tickets = [trial["input"] for trial in failed]
    rules = Counter(f"{ticket['text'].split()[-1]}: {ticket['queue']}\n" for ticket in tickets)
    return {"rules.txt": files["rules.txt"] + "".join(rule for rule, _ in rules.most_common(3))}


run = metaharness.optimize(
    seed={"rules.txt": "payment: billing\n"},
    evaluate=evaluate,
    cases=TICKETS,
    objective="Route each support ticket to the right queue.",
    propose=propose,
    budget=2,
)
print(run.best["rules.txt"])
print(run.verdict.status)
