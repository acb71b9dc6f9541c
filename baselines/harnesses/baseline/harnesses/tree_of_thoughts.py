"""Three candidate selectors, ranked by a heuristic. The best one's text goes to a second call."""

from __future__ import annotations

from common.replies import string_list
from common.task import HTML
from common.tools import MOST_CHARACTERS, Toolbox, clip, text_of
from common.trial import Result, Trial

TASKS = (HTML,)
CANDIDATES = 3
PROPOSE = (
    f"Reply with a JSON array of {CANDIDATES} different CSS selectors, "
    "each for a small part of the page that holds all the fields."
)


def run(trial: Trial) -> Result:
    task, tools = trial.task, Toolbox(trial.task, trial.trace)
    selectors = string_list(trial.model.ask(f"{task.in_full}\n\n{PROPOSE}"))[:CANDIDATES]
    ranks: dict[str, tuple[int, int]] = {}
    texts: dict[str, str] = {}
    for selector in selectors:
        tools.use("css_select", {"selector": selector})
        found = tools.select(selector) or []
        if text := "\n".join(map(text_of, found)).strip():
            # Enough pieces of text for every field, and then as little else as possible.
            pieces = sum(len(list(element.stripped_strings)) for element in found)
            ranks[selector], texts[selector] = (min(pieces, len(task.fields)), -len(text)), text
    ranking = sorted(ranks, key=ranks.__getitem__, reverse=True)
    trial.trace.event("ranking", selectors=ranking)
    if not ranking:
        return Result(None, "no_match")
    best = clip(texts[ranking[0]], MOST_CHARACTERS)
    prompt = f"Part of the page:\n{best}\n\n{task.brief}\n\n{task.answer_format}"
    return trial.result_of(trial.model.ask(prompt))
