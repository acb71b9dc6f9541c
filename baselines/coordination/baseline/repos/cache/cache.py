"""An in-memory cache."""

from __future__ import annotations


class Cache:
    def __init__(self) -> None:
        self._entries: dict[str, object] = {}

    def put(self, key: str, value: object) -> None:
        self._entries[key] = value

    def get(self, key: str) -> object:
        """The value, or None."""
        return self._entries.get(key)

    def __len__(self) -> int:
        return len(self._entries)
