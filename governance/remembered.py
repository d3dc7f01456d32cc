"""Keeps what was last worked out from the index, for as long as that has not changed."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from correlate.index import Index

T = TypeVar("T")


def remembered(work_out: Callable[[Index], T]) -> Callable[[Index], T]:
    """Callers share the result, and must not change it."""
    last: tuple[object, T] | None = None

    @wraps(work_out)
    def recall(index: Index) -> T:
        nonlocal last
        key = index.version or index.db, index.settings
        known = last  # Another thread may replace it.
        if known is None or known[0] != key:
            last = known = key, work_out(index)
        return known[1]

    return recall
