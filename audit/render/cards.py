"""The table format of reads and writes, which have too many fields for one line each.

A card has a headline that says when, who and what, and below it a labelled line for each topic.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from duckdb import DuckDBPyRelation

from audit.render import Layout
from audit.render.cells import as_text, columns_of, fetch
from audit.render.grid import NO_ROWS
from audit.render.lines import hang, shorten, wrap
from audit.terminal import visible

Row = dict[str, Any]
Card = tuple[str, dict[str, str | None]]

_MARGIN = 12
_SHORT_HASH = 10
_LEADING_COMMENTS = re.compile(r"(?:\s+|--[^\n\r]*|/\*(?![!+]).*?\*/)*+", re.DOTALL)
_STATUS_WORDS = {"ok": None, "rolled_back": "ROLLED BACK"}
_CUT_SHORT = "Statements that end in … are cut short; --format json has them whole."
_REMEMBERED = 50_000
_BREAK = "\n"
_ANY_TIME = "0000-00-00T00:00:00.000Z"
_READ_CELLS = (
    "strftime(make_timestamp(epoch_us(time)), '%Y-%m-%dT%H:%M:%S.%gZ')",
    *('"user"', "dataset", "status", "certain", "via", "array_to_string(columns::text[], ', ')"),
    *("written_by", "job", "run_id", "query_id"),
)


def reads(rows: DuckDBPyRelation, width: int, notes: list[str]) -> Iterator[str]:
    """There may be millions, so the lines that repeat are laid out once."""

    @lru_cache(_REMEMBERED)
    def who(user: str | None, dataset: str, status: str | None, certain: bool) -> str:
        row = {"user": user, "dataset": dataset, "status": status, "certain": certain}
        first = headline(row | {"time": _ANY_TIME}, "read")
        return "\n".join(hang(visible(first), width)).removeprefix(_ANY_TIME) + "\n"

    @lru_cache(_REMEMBERED)
    def what(via: str | None, columns: str | None) -> str:
        listed = "unknown" if columns is None else columns or "none"
        return _details({"via": via, "columns": listed}, width)

    @lru_cache(_REMEMBERED)
    def whence(write: str | None, job: str | None, run: str | None) -> str:
        saw = labelled("the write by", write)
        return _details({"saw": saw, "job": joined(job, labelled("run", run))}, width)

    def batches() -> Iterator[str]:
        text = "statement" if "statement" in rows.columns else "null"
        for batch in fetch(rows, (*_READ_CELLS, text)):
            yield "".join(
                [
                    f"{r[0]}{who(*r[1:5])}{what(r[5], r[6])}{whence(r[7], r[8], r[9])}"
                    f"{detail('query', r[10], width) + _BREAK if r[10] else ''}"
                    f"{_statement(r[11], width, notes) if r[11] else ''}\n"
                    for r in batch
                ]
            )

    return _or_none(batches())


def writes(rows: DuckDBPyRelation, width: int, notes: list[str]) -> Iterator[str]:
    return cards(rows, write_card, width, notes)


def short(commit: str | None) -> str | None:
    return commit and commit[:_SHORT_HASH]


def write_card(row: Row) -> Card:
    commit, changed_in = short(row["commit"]), short(row["changed_in"])
    change = joined(
        labelled("model last changed in", changed_in), labelled("by", row["author"]), " "
    )
    count = row["rows"]
    return headline(row, row["operation"] or "write"), {
        "rows": None if count is None else f"{count:,}",
        "job": joined(row["job"], labelled("run", row["run_id"])),
        "dbt": joined(row["dbt_node"], labelled("invocation", row["dbt_invocation"])),
        "commit": joined(commit, change),
        "evidence": ", ".join(found) if isinstance(found := row["evidence"], list) else found,
        "query": row["query_id"],
    }


def headline(row: Row, action: str) -> str:
    status = row.get("status", "ok") or "status unknown"
    parts = (
        row["time"] and row["time"][:23] + "Z",
        row["user"] or "(user unknown)",
        action,
        row.get("dataset"),
        _STATUS_WORDS.get(status, status.upper()),
        "(possible)" if row.get("certain") is False else None,
    )
    return "  ".join(filter(None, parts))


def labelled(label: str, value: str | None) -> str | None:
    return value and f"{label} {value}"


def joined(first: str | None, second: str | None, between: str = ", ") -> str | None:
    return f"{first}{between}{second}" if first and second else first or second


def one_line(statement: str) -> str:
    """A statement without the comment that tools put before it, and without its line breaks."""
    comments = _LEADING_COMMENTS.match(statement)
    return " ".join((statement[comments.end() if comments else 0 :] or statement).split())


def cards(
    rows: DuckDBPyRelation, card: Callable[[Row], Card], width: int, notes: list[str]
) -> Iterator[str]:
    names = rows.columns
    cells = [
        as_text(value, kind) if kind.id.startswith("timestamp") else value
        for value, kind in columns_of(rows)
    ]

    def laid_out(values: tuple[Any, ...]) -> str:
        row = dict(zip(names, values, strict=True))
        first, details = card(row)
        text = "\n".join(hang(visible(first), width)) + "\n" + _details(details, width)
        if row.get("statement") and "sql" not in details:
            text += _statement(row["statement"], width, notes)
        return text + "\n"

    return _or_none("".join(map(laid_out, batch)) for batch in fetch(rows, cells))


def layout(card: Callable[[Row], Card]) -> Layout:
    return lambda rows, width, notes: cards(rows, card, width, notes)


def _or_none(batches: Iterator[str]) -> Iterator[str]:
    yield next(batches, NO_ROWS)
    yield from batches


def _details(details: dict[str, str | None], width: int) -> str:
    return "".join([detail(label, text, width) + "\n" for label, text in details.items() if text])


def _statement(text: str, width: int, notes: list[str]) -> str:
    whole = visible(one_line(text))
    shown = shorten(whole, width - _MARGIN)
    if shown != whole and _CUT_SHORT not in notes:
        notes.append(_CUT_SHORT)
    return _details({"sql": shown}, width)


def detail(label: str, text: str, width: int, margin: int = _MARGIN) -> str:
    if len(text) > width - margin or not (text.isascii() and text.isprintable()):
        text = ("\n" + " " * margin).join(wrap(visible(text), width - margin))
    return f"  {label}".ljust(margin) + text
