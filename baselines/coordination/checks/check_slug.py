"""Hidden checks, run in the merged repository."""

from importlib import import_module

slugify = import_module("slug").slugify


def unchanged() -> None:
    assert slugify("Hello, World 2!") == "hello-world-2"


def first() -> None:
    assert slugify("red green blue", max_length=9) == "red-green"
    assert slugify("red green blue", max_length=8) == "red"
    assert slugify("magenta blue", max_length=4) == "mage"


def second() -> None:
    assert slugify("red", taken={"blue"}) == "red"
    assert slugify("red", taken={"red", "red-2", "red-4"}) == "red-3"


def together() -> None:
    assert slugify("red green blue", max_length=9, taken={"red-green"}) == "red-2"
    assert slugify("magenta", max_length=5, taken={"magen"}) == "mag-2"
