"""The entry: one server message, in the same columns whichever form the log has."""

from enum import IntEnum
from typing import NamedTuple

import polars as pl

from ingest.batch import ReadOptions, Rejection
from ingest.files import reject
from ingest.times import parse_times

_TEXT_FIELDS = (
    *("stamp", "pid", "session", "user", "database", "application", "command_tag"),
    *("severity", "sqlstate", "message", "detail", "context", "statement"),
)


class Fidelity(IntEnum):
    """Of two entries for one statement, the higher says more."""

    MAYBE_CUT = 0  # The last message of a text log, of which more lines may yet be written.
    TEXT = 1
    CSV = 2
    JSON = 3


class Decoded(NamedTuple):
    entries: pl.DataFrame
    rejected: list[Rejection]


def as_entries(
    fields: pl.DataFrame, fidelity: Fidelity, rejected: list[Rejection], options: ReadOptions
) -> Decoded:
    """Type and complete a decoder's columns, which are `line` and any of the text fields."""
    entries = fields.select(
        "line",
        *(
            (pl.col(name) if name in fields.columns else pl.lit(None)).cast(pl.String).alias(name)
            for name in _TEXT_FIELDS
        ),
        fidelity=pl.lit(fidelity.value, pl.Int64),
    )
    stamps = entries["stamp"].rle()
    parsed = parse_times(stamps.struct.field("value"), options)
    pid_in_session = (
        pl.col("session").str.extract(r"\.(\w+)$").str.to_integer(base=16, strict=False)
    )
    entries = entries.with_columns(
        *(_known(name) for name in ("session", "user", "database", "application")),
        time=parsed.gather(entries["stamp"].rle_id()),
        pid=pl.coalesce(pl.col("pid").cast(pl.Int64, strict=False), pid_in_session, 0),
    )
    undated = entries.filter(pl.col("time").is_null()).select("line", "stamp", "message")
    rejected = list(rejected)
    for line, stamp, message in undated.iter_rows():
        cause = f"the time {stamp!r} cannot be read" if stamp else "no time"
        reject(rejected, line, cause, (message or "").encode())
    return Decoded(entries.drop_nulls("time").drop("stamp"), sorted(rejected))


def _known(name: str) -> pl.Expr:
    return pl.when(~pl.col(name).is_in(["", "[unknown]"])).then(name).alias(name)
