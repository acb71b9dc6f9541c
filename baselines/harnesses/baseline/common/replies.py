"""Finds JSON and code in a model's prose."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator

# A reply that ran out of tokens leaves its last fence open.
FENCE = re.compile(r"^([ \t]*)```[^\n`]*\n(.*?)(?:^\1```|```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)


def json_values(text: str) -> Iterator[object]:
    """Each outermost JSON object or array in the text."""
    decoder, end = json.JSONDecoder(), 0
    for opening in re.finditer(r"[\[{]", text):
        if opening.start() >= end:
            try:
                value, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            yield value


def string_list(text: str) -> list[str]:
    """The last JSON array of strings in the text, without repeats."""
    found: list[str] = []
    for value in json_values(text):
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            found = list(dict.fromkeys(value))
    return found


def syntax_error(code: str) -> str | None:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    return None


def code_in(text: str, function: str) -> str | None:
    """The last fenced block that defines the function, else the first block, else bare code."""
    blocks = [
        re.sub(f"(?m)^{indent}", "", block).rstrip()
        for indent, block in FENCE.findall(text.replace("\r\n", "\n"))
    ]
    defines = re.compile(rf"^def {re.escape(function)}\b", re.MULTILINE)
    defining = [block for block in blocks if defines.search(block)]
    if blocks:
        return defining[-1] if defining else blocks[0]
    return text.strip() if defines.search(text) else None


def says(word: str, text: str) -> bool:
    """Whether the reply opens with this verdict, whatever its case and markup."""
    return re.match(rf"\W*{word}D?\b", text, re.IGNORECASE) is not None
