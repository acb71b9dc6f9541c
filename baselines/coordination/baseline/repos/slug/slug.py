"""Turns titles into the last part of a web address."""

import re


def slugify(title: str) -> str:
    """The title's words in lower case, joined by hyphens."""
    words = re.findall(r"[a-z0-9]+", title.lower())
    return "-".join(words)
