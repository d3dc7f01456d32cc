"""Gathers the rows that a reader makes of nested records, without keeping an object for each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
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
    """Rows go in as JSON objects, which Polars parses faster than it converts Python's values."""

    def __init__(self, schema: Mapping[str, pl.DataType]) -> None:
        self._schema = pl.Schema(schema)
        self._lines: list[int] = []
        self._rows: list[bytes] = []
        self._report_numbers: list[int] = []
        self._reports: dict[str | None, int] = defaultdict(count().__next__)

    def add(self, line: int, row: bytes, report: str | None) -> None:
        self._lines.append(line)
        self._rows.append(row)
        self._report_numbers.append(self._reports[report])

    def frame(self) -> pl.DataFrame:
        """The schema's columns, `report` and `LINE`. Rows with equal reports share one text."""
        rows = pl.DataFrame(schema=self._schema)
        if self._rows:
            rows = pl.read_ndjson(b"\n".join(self._rows), schema=self._schema)
        reports = pl.Series("report", list(self._reports), pl.String)
        return rows.with_columns(
            reports.gather(self._report_numbers), pl.Series(LINE, self._lines, pl.Int64)
        )
