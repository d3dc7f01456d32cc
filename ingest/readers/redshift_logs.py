"""Reads Redshift's user activity log, and the disconnections in its connection log."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import polars as pl

from ingest.batch import Batch, ReadOptions
from ingest.readers.log_lines import (
    EVERY_LINE,
    TEXT,
    UNFINISHED,
    LogLines,
    join_lines,
    rejections,
    whole_records,
)
from ingest.readers.log_sequence import Sequencer, first_line, process_session
from trail.facts import STATEMENTS

Log = Literal["activity", "connection", "user"]

_OPENING = r"^'\d{4}-\d\d-\d\dT\S+ UTC \["
_BEFORE_QUOTE = re.compile(r"\n(?![^'])")
_HEADER = (
    r"^'(?P<stamp>\S+) UTC \[ db=(?P<database>.*?) user=(?P<user>.*?) pid=(?P<pid>\d+) "
    r"userid=\d+ xid=(?P<xid>\d+) \]$"
)
_MARKS: dict[Log, str] = {
    "activity": _OPENING,
    "connection": r"^[a-z_ ]+\|\w{3}, \d\d? \w{3} \d{4} ",
    "user": r"^\d+ *\|[^|]*\|[^|]*\|(?:create|alter|drop|rename) *\|",
}
_NOT_A_RECORD = "it does not begin as the records of this Redshift log do"


def recognise_log(path: Path) -> Log | None:
    """By the first line, as an export may quote a log. A piece of an activity log has no such."""
    lines = LogLines(path).head().filter(TEXT != "")["text"]
    for log, mark in _MARKS.items():
        if lines.head(1).str.contains(mark).any():
            return log
    header = lines.head(20).str.contains(r"(?i)start[_ ]?time.*(?:txt|text)|(?:txt|text).*start")
    return "activity" if lines.str.contains(_OPENING).any() and not header.any() else None


def read_log(path: Path, log: Log, options: ReadOptions) -> Iterator[Batch]:
    if log == "user":
        return  # The statements that changed these users are in the activity log.
    file, sequencer = LogLines(path), Sequencer()
    opening, between = (_OPENING, _BEFORE_QUOTE) if log == "activity" else (".", EVERY_LINE)
    frames = file.frames(options.batch_bytes, between)
    for lines, last in whole_records(frames, lambda rows: rows["text"].str.contains(opening)):
        records = join_lines(lines).filter(TEXT.str.contains(r"\S"))
        rejected = rejections(records.filter(~pl.col("ended")), UNFINISHED)
        records = records.filter("ended")
        rows = _statements(records) if log == "activity" else _disconnections(records)
        rows = rows.with_columns(pl.col("pid").cast(pl.Int64, strict=False))
        readable = pl.col("logged").is_not_null() & pl.col("pid").is_not_null()
        rejected += rejections(rows.filter(~readable), _NOT_A_RECORD)
        rows = rows.filter(readable & pl.col("statement").ne_missing(""))
        # More lines of the last statement may yet be written, and must then replace it.
        facts = _facts(rows, sequencer, options).with_columns(revision=2 if last else 3)
        yield Batch(STATEMENTS, facts, sorted(rejected), file.progress)


def _statements(records: pl.DataFrame) -> pl.DataFrame:
    halves = TEXT.str.splitn("' LOG:", 2).struct
    return records.with_columns(
        halves[0].str.extract_groups(_HEADER).struct.unnest(), statement=halves[1].str.strip_chars()
    ).with_columns(
        logged=_utc("stamp", "%Y-%m-%dT%H:%M:%S%.fZ"),
        mark=pl.concat_str("xid", first_line(pl.col("statement"))),
        status=pl.lit("ok"),
    )


def _disconnections(records: pl.DataFrame) -> pl.DataFrame:
    """Not the connections: timed to the millisecond, they would follow their first statements."""
    fields = {"stamp": 1, "pid": 4, "database": 5, "user": 6}
    cells = TEXT.str.split("|").list
    other_event = TEXT.str.contains(_MARKS["connection"]) & ~TEXT.str.starts_with("disconnecting")
    return (
        records.filter(~other_event)
        .with_columns(
            cells.get(at, null_on_oob=True).str.strip_chars().alias(name)
            for name, at in fields.items()
        )
        .with_columns(
            logged=_utc("stamp", "%a, %d %b %Y %H:%M:%S:%3f"),
            statement=pl.lit(None, pl.String),
            mark=pl.lit(""),
            status=pl.lit("disconnected"),
        )
    )


def _utc(column: str, form: str) -> pl.Expr:
    return pl.col(column).str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False)


def _facts(rows: pl.DataFrame, sequencer: Sequencer, options: ReadOptions) -> pl.DataFrame:
    origin = pl.lit(options.origin("redshift"))
    rows = rows.drop("text").sort("pid", maintain_order=True)
    rows = rows.with_columns(
        pl.col("database").str.to_lowercase(),
        start_time="logged",
        end_time=pl.lit(None, rows.schema["logged"]),
    )
    return sequencer.place(rows).select(
        *("query_id", "user", "database", "start_time", "status"),
        key=pl.concat_str(origin, "query_id", separator="|"),
        origin=origin,
        session_id=process_session(),
        text="statement",
    )
