"""Paths through lineage. They share their beginnings, so a long chain costs no more than a tree."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

Stop = TypeVar("Stop")
MOST_SHOWN = 30


class Path(Generic[Stop]):
    __slots__ = ("_before", "first", "last", "steps")

    def __init__(self, last: Stop, before: "Path[Stop] | None" = None) -> None:
        self.last, self._before = last, before
        self.first: Stop = before.first if before else last
        self.steps: int = before.steps + 1 if before else 0

    def backwards(self) -> Iterator[Stop]:
        path: Path[Stop] | None = self
        while path:
            yield path.last
            path = path._before

    def shown(self, name: Callable[[Stop], str]) -> list[str]:
        """Where it starts and its last steps, with a count of any between."""
        ending = [name(stop) for stop in islice(self.backwards(), min(self.steps, MOST_SHOWN))]
        between = [f"({self.steps - MOST_SHOWN:,} more)"] if self.steps > MOST_SHOWN else []
        return [name(self.first), *between, *reversed(ending)]
