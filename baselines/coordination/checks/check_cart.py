"""Hidden checks, run in the merged repository."""

from importlib import import_module

total = import_module("cart").total


def unchanged() -> None:
    assert (total([]), total([(300, 2)])) == (0, 1100)


def first() -> None:
    assert (total([(999, 1)], percent_off=10), total([(999, 1)], percent_off=100)) == (1400, 500)
    for wrong in (-1, 101):
        try:
            total([(1, 1)], percent_off=wrong)
        except ValueError:
            continue
        raise AssertionError(wrong)


def second() -> None:
    assert total([(1000, 2)], free_shipping_from=2000) == 2000
    assert total([(1999, 1)], free_shipping_from=2000) == 2499
    assert total([(5, 1)], free_shipping_from=0) == 5


def together() -> None:
    assert total([(2000, 1)], percent_off=10, free_shipping_from=2000) == 2300
    assert total([(4000, 1)], percent_off=50, free_shipping_from=2000) == 2000
