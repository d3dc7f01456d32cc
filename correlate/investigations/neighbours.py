"""The edges around some datasets: by a query for each step of a walk, until the walk grows long."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from correlate.index import Index
from correlate.investigations.rows import listed

_MOST_QUERIES = 300
Row = tuple[Any, ...]


class Neighbours:
    """`query` selects the column `near` first, and has `{which}` among its conditions."""

    def __init__(self, index: Index, query: str, near: str, *parameters: Any) -> None:
        self._index, self._query, self._near, self._parameters = index, query, near, parameters
        self._asked = 0
        self._all: dict[int, list[Row]] | None = None

    def of(self, datasets: Collection[int]) -> list[Row]:
        self._asked += 1
        if self._asked <= _MOST_QUERIES:
            return self._fetch(f"{self._near} in ({listed(datasets)})")
        if self._all is None:
            self._all = defaultdict(list)
            for row in self._fetch("true"):
                self._all[row[0]].append(row)
        return [row for dataset in datasets for row in self._all[dataset]]

    def _fetch(self, which: str) -> list[Row]:
        return self._index.fetch(self._query.format(which=which), *self._parameters)
