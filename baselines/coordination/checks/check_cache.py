"""Hidden checks, run in the merged repository."""

from importlib import import_module

Cache = import_module("cache").Cache


def unchanged() -> None:
    cache = Cache()
    cache.put("a", 1)
    assert (cache.get("a"), cache.get("b"), len(cache)) == (1, None, 1)


def first() -> None:
    now = [0]
    cache = Cache(ttl=10, clock=lambda: now[0])
    cache.put("a", 1)
    cache.put("b", 2)
    now[0] = 9
    cache.put("b", 3)
    assert cache.get("a") == 1
    now[0] = 11
    assert (len(cache), cache.get("a"), cache.get("b")) == (1, None, 3)


def second() -> None:
    cache = Cache(max_size=2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def together() -> None:
    now = [0]
    cache = Cache(ttl=10, clock=lambda: now[0], max_size=2)
    cache.put("a", 1)
    now[0] = 5
    cache.put("b", 2)
    cache.get("a")
    now[0] = 11
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [None, 2, 3]
