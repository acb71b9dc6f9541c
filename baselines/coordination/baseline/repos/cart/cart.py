"""A shopping cart. All prices are in cents."""

from __future__ import annotations

SHIPPING = 500


def total(items: list[tuple[int, int]]) -> int:
    """What the customer pays for these (price, quantity) pairs."""
    if not items:
        return 0
    goods = sum(price * quantity for price, quantity in items)
    return goods + SHIPPING
