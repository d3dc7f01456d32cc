"""Log text as frames of numbered lines, cut so that no record spans two frames."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from ingest.batch import Rejection
from ingest.files import CUT_OFF, MAX_RECORD_BYTES, read_blocks, reject
from trail.errors import SourceError

TEXT = pl.col("text")
STARTS = pl.col("starts")
UNFINISHED = (
    "this last line has no line feed, so it may be cut off; ingest the file again once it has "
    "grown, or add the line feed if it is whole"
)
MOST_BATCH_BYTES = 16 << 20
"""Decoding copies the text several times, so larger batches cost memory and gain no speed."""
_HEAD_BYTES = 1 << 18
_MOST_LINES = 500_000
"""In one frame, and in one record: a row costs far more memory than an empty line has bytes."""
EVERY_LINE = re.compile("\n")


class LogLines:
    """A file's lines: `line` (its number), `text`, and `ended` (false for a cut-off last line)."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.progress = 0.0

    def head(self) -> pl.DataFrame:
        """The first lines, by which to tell the form. No option changes how many they are."""
        return next(self.frames(_HEAD_BYTES))

    def frames(self, size: int, between: re.Pattern[str] = EVERY_LINE) -> Iterator[pl.DataFrame]:
        """Lines stay together in one row where `between` passes over their line feed."""
        first = 1
        for block in read_blocks(self.path, min(size, MOST_BATCH_BYTES)):
            data = block.data if block.lost is None else block.lost or CUT_OFF.encode()
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").removesuffix(b"\r")
            self.progress = block.progress
            for pieces in _split(data.decode(errors="replace"), between):
                lines = _numbered(pieces, first)
                first = lines["line"][-1]
                yield lines if lines["text"][-1] else lines[:-1]


def _split(text: str, between: re.Pattern[str]) -> Iterator[pl.Series]:
    """As `re.split`, the last piece of each run is what follows its last line feed."""
    while len(pieces := between.split(text, _MOST_LINES)) > _MOST_LINES:
        text, pieces[-1] = pieces[-1], ""
        yield pl.Series(pieces)
    yield pl.Series(pieces)


def _numbered(pieces: pl.Series, first: int) -> pl.DataFrame:
    heights = pieces.str.count_matches("\n").cast(pl.Int64) + 1
    return pl.select(
        line=heights.cum_sum() - heights + first,
        text=pieces,
        ended=pl.int_range(len(pieces)) < len(pieces) - 1,
    )


def whole_records(
    frames: Iterable[pl.DataFrame], starts: Callable[[pl.DataFrame], pl.Series]
) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Cut frames again, just before a row that `starts` a record, which is also added as a column.

    The flag marks the last frame.
    """
    rest = None
    for frame in frames:
        rows = frame if rest is None else pl.concat([rest.drop("starts"), frame], rechunk=True)
        rows = rows.with_columns(starts=starts(rows))
        cut = rows.select(STARTS.arg_true().max()).item() or 0
        rest = rows[cut:]
        if cut:
            yield rows[:cut], False
        if rest["text"].str.len_bytes().sum() > MAX_RECORD_BYTES or rest.height > _MOST_LINES:
            raise SourceError(
                f"the record at line {rest['line'][0]} is over the limit of "
                f"{MAX_RECORD_BYTES >> 20} MB or {_MOST_LINES:,} lines"
            )
    if rest is not None:
        yield rest, True


def join_lines(lines: pl.DataFrame, starts: pl.Expr = STARTS, text: pl.Expr = TEXT) -> pl.DataFrame:
    """One row per record, numbered by its first line. `text` is what each line contributes."""
    marked = lines.select("line", "ended", text=text, starts=starts.fill_null(False))
    if marked["starts"].all():
        return marked.drop("starts")
    return (
        marked.group_by(STARTS.cum_sum().set_sorted(), maintain_order=True)
        .agg(pl.col("line").first(), pl.col("ended").last(), TEXT)
        .select("line", "ended", TEXT.list.join("\n"))
    )


def rejections(records: pl.DataFrame, cause: str) -> list[Rejection]:
    rejected: list[Rejection] = []
    for line, text in records.select("line", "text").iter_rows():
        reject(rejected, line, cause, text.encode())
    return rejected
