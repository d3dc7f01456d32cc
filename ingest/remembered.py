"""Keeps what was costly to work out, across batches, in a bounded amount of memory."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_MOST_BYTES = 48 << 20
_ENTRY_BYTES = 300


class Remembered(dict[Key, Value]):
    """Works out a missing key's value. Unlike `lru_cache` it is bounded by size, not by count."""

    def __init__(
        self, work_out: Callable[[Key], Value], size_of: Callable[[Key, Value], int]
    ) -> None:
        self._work_out, self._size_of = work_out, size_of
        self._size = 0

    def __missing__(self, key: Key) -> Value:
        value = self._work_out(key)
        if self._size > _MOST_BYTES:
            self.clear()
            self._size = 0
        self._size += _ENTRY_BYTES + self._size_of(key, value)
        self[key] = value
        return value
