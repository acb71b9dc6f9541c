"""Lists rows a page at a time."""

from __future__ import annotations


def page(rows: list[dict[str, object]], number: int, size: int) -> dict[str, object]:
    """The rows of one page, counted from 1, and how many pages there are."""
    start = (number - 1) * size
    return {"rows": rows[start : start + size], "pages": -(-len(rows) // size)}
