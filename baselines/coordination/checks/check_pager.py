"""Hidden checks, run in the merged repository."""

from importlib import import_module

page = import_module("pager").page
ROWS = [
    {"user": "a", "open": False},
    {"user": "a", "open": True},
    {"user": "b", "open": True},
    {"user": "b", "open": True},
    {"user": "c", "open": False},
]


def unchanged() -> None:
    assert page(ROWS, 3, 2) == {"rows": ROWS[4:], "pages": 3}


def first() -> None:
    assert page(ROWS, 1, 2, where={"open": True}) == {"rows": ROWS[1:3], "pages": 2}
    assert page(ROWS, 1, 2, where={"open": True, "user": "c"}) == {"rows": [], "pages": 0}


def second() -> None:
    assert page(ROWS, 2, 2, unique_by="user") == {"rows": ROWS[4:], "pages": 2}


def together() -> None:
    listed = page(ROWS, 1, 2, where={"open": True}, unique_by="user")
    assert listed == {"rows": ROWS[1:3], "pages": 1}
