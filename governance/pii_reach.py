"""Which columns PII reaches: a pure function over column edges, whoever supplies them."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from correlate.investigations.columns import Link, carry
from governance.paths import Path

Table = TypeVar("Table", bound=Hashable)


class Reach(NamedTuple, Generic[Table]):
    path: Path[tuple[Table, str]]
    """From the tagged column to this one. A column `*` is one that cannot be named."""
    certain: bool = True


def reach(
    tagged: Iterable[tuple[Table, str]],
    links: Mapping[tuple[Table, Table], Iterable[list[Link]]],
    anonymised: Callable[[Table, str], bool],
) -> dict[tuple[Table, str], Reach[Table]]:
    """Every column reached, each by its shortest certain path or else its shortest possible one.

    `links` has, for each (source, target), one list for each way in which the target was written.

    >>> step = [Link("email", "contact", "transform"), Link("email", "n", "count")]
    >>> list(reach([("a", "email")], {("a", "b"): [step]}, lambda table, column: False))
    [('a', 'email'), ('b', 'contact')]
    """
    onward: dict[Table, list[tuple[Table, list[Link]]]] = defaultdict(list)
    for (source, target), ways in links.items():
        onward[source] += ((target, way) for way in ways)
    found: dict[tuple[Table, str], Reach[Table]] = {}
    sure: deque[Reach[Table]] = deque(Reach(Path(column)) for column in tagged)
    possible: deque[Reach[Table]] = deque()
    while sure or possible:
        here = (sure or possible).popleft()
        table, column = here.path.last
        if (table, column) in found or anonymised(table, column):
            continue
        found[table, column] = here
        for target, way in onward[table]:
            for name, kind, certain in carry(column, way):
                if kind != "count" and (target, name) not in found:
                    there = Reach(Path((target, name), here.path), here.certain and certain)
                    (sure if there.certain else possible).append(there)
    return found
