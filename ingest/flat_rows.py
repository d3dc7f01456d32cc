"""Gathers the rows that a reader makes of nested records, and the steps that make a batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import TypeVar

import polars as pl

from ingest.batch import ReadOptions
from ingest.forms.frame import LINE

T = TypeVar("T")

STEP_BYTES = 1 << 20
"""A piece of a file this small is still in the processor's cache when it is decoded."""


def in_batches(steps: Iterator[T], options: ReadOptions) -> Iterator[Iterator[T]]:
    """The steps through a file, in runs that each make one batch. Use each run up."""
    for first in steps:
        yield chain([first], islice(steps, (options.batch_bytes - 1) // STEP_BYTES))


class FlatRows:
    """All cells go into one list, which Polars converts far faster than rows or dictionaries."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._lines: list[int] = []
        self._cells: list[str | None] = []
        self._report_numbers: list[int] = []
        self._reports: dict[str | None, int] = defaultdict(count().__next__)

    def add(self, line: int, cells: Iterable[str | None], report: str | None) -> None:
        """One cell for each name."""
        self._lines.append(line)
        self._cells += cells
        self._report_numbers.append(self._reports[report])

    def frame(self) -> pl.DataFrame:
        """The named columns, `report` and `LINE`. Rows with equal reports share one text."""
        cells, width = pl.Series(self._cells, dtype=pl.String), len(self._names)
        columns = {name: cells.gather_every(width, at) for at, name in enumerate(self._names)}
        reports = pl.Series(list(self._reports), dtype=pl.String).gather(self._report_numbers)
        lines = pl.Series(self._lines, dtype=pl.Int64)
        return pl.DataFrame({**columns, "report": reports, LINE: lines})
