"""Erasure's results as frames, and typed options as values, for the command line and the API."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import duckdb
import polars as pl

from audit import terminal
from audit.render import Format, show_rows
from audit.render.exports import WRITERS
from audit.render.lines import wrap
from audit.times import TypedTime, time_range
from erasure.certificate import certificate
from erasure.requests import Request
from trail.errors import QuestionError

if TYPE_CHECKING:
    from erasure.export import Part

_TIME = pl.Datetime("us", "UTC")
PLAN: dict[str, Any] = {"dataset": str, "action": str, "rows": int, "reason": str}
FINDINGS: dict[str, Any] = {"request": str, **PLAN}
DETAILS: dict[str, Any] = {"request": str, "state": str, **PLAN, "until": pl.Date, "verified": str}
REQUESTS: dict[str, Any] = {
    "id": str,
    "type": str,
    "state": str,
    "received": _TIME,
    "deadline": _TIME,
    "overdue": bool,
    "completed": _TIME,
    "operator": str,
    "rows_deleted": int,
    "open": str,
}


def frame(rows: Iterable[Mapping[str, Any]], columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame([[row[name] for name in columns] for row in rows], columns, orient="row")


def received_at(typed: TypedTime | None) -> datetime | None:
    time = None if typed is None else time_range(since=typed)[0]
    if time and time > datetime.now(UTC):
        raise QuestionError("a request cannot be received in the future")
    return time


def export_notes(parts: Iterable["Part"]) -> Iterator[str]:
    return (f"Left out {part.dataset}: {part.note}." for part in parts if part.note)


def print_export(parts: Iterable["Part"], format: Format) -> None:
    """Each row is its dataset, and its record as JSON."""
    rows = [
        {"dataset": part.dataset, "record": record}
        for part in parts
        if part.rows
        for record in _written(part, Format.JSONL).split("\n")[:-1]
    ]
    show_rows(frame(rows, {"dataset": str, "record": str}), format)


def save_export(parts: Iterable["Part"], folder: Path, format: Format) -> None:
    folder.mkdir(mode=0o700, parents=True)
    for part in (each for each in parts if each.rows):
        file = folder / f"{quote(part.dataset, safe='')}.{format}"
        file.write_text(_written(part, format), encoding="utf-8")
        terminal.tell(f"Wrote {file}.")


def _written(part: "Part", format: Format) -> str:
    with duckdb.connect() as connection:
        return "".join(WRITERS[format](connection.from_arrow(part.rows)))


def print_certificates(requests: Iterable[Request]) -> None:
    for line in (line for each in requests for line in (*certificate(each).lines(), "")):
        item = terminal.visible(line.removeprefix("  - "))
        if line.startswith("  - "):
            first, *rest = wrap(item, terminal.width() - 4)
            item = "\n    ".join([f"  - {first}", *rest])
        terminal.emit([item, "\n"], sys.stdout)
