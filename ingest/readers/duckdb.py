"""Reads DuckDB's query log: one file, a folder's pair of files, stdout, or `duckdb_logs`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from ingest.batch import Batch, ReadOptions
from ingest.files import read_head
from ingest.forms.delimited import Header, read_csv
from ingest.history.cells import pick
from ingest.history.query_costs import holds_query_costs, read_query_costs
from ingest.history.statements import FAULT, USERLESS, Layout, read_history, to_batch
from ingest.records import Records, read_records
from ingest.times import parse_times
from trail.errors import SourceError

_ENTRIES, _CONTEXTS = "duckdb_log_entries", "duckdb_log_contexts"
_CONTEXT = {name: [name] for name in ("context_id", "connection_id", "query_id")}
_STDOUT_CELLS = (
    *("context_id", "scope", "connection_id", "transaction_id", "query_id", "thread_id"),
    *("timestamp", "type", "log_level", "message"),
)
_REMEMBERED = 100_000
"""Contexts and query numbers. A statement is logged as it starts, so never this far out of turn."""
_STDOUT_LINE = re.compile(rb"\d+\t[A-Z]+\t\d*\t")

LAYOUT = Layout(
    "duckdb",
    {**_CONTEXT, "start_time": ["timestamp"], "text": ["message"], "type": ["type"]},
    needs=[("start_time", "text", "type", held) for held in ("connection_id", "context_id")],
)


def read(path: Path, options: ReadOptions) -> Iterator[Batch]:
    if holds_query_costs(path):
        return read_query_costs(path, options)
    if _CONTEXTS in path.name:
        if not _sibling(path, _CONTEXTS, _ENTRIES):
            raise SourceError(f"{path} holds no statements; they are in {_ENTRIES}.csv")
        return iter(())  # It is read with its entries.
    log = QueryLog(_contexts(path, options))
    if _STDOUT_LINE.match(read_head(path, 100)):
        header = Header(0, "\t", _STDOUT_CELLS, dict(enumerate(_STDOUT_CELLS)))
        return (log.convert(each, options) for each in read_csv(path, header, options.batch_bytes))
    return read_history(path, options, LAYOUT, log.convert)


Context = tuple[str | None, str | None, str | None]
"""A context's id, its connection's and its query's."""


class QueryLog:
    """Follows one log in order, since every id in it starts again when the database reopens."""

    def __init__(self, contexts: Iterator[Context]) -> None:
        self._contexts = contexts
        self._upcoming: Context | None = None
        self._known: dict[str | None, Context] = {}
        self._forgotten_context = -1
        self._last_query: dict[str | None, int] = {}
        self._queries: set[int] = set()
        self._forgotten_query = -1
        self._opened: int | None = None

    def convert(self, records: Records, options: ReadOptions) -> Batch:
        self._forget()
        rows = pick(records.rows, LAYOUT.headers)
        if "connection_id" not in records.rows.columns and "context_id" in records.rows.columns:
            found = [self._context(each) for each in rows["context_id"]]
            schema = dict.fromkeys(_CONTEXT, pl.String)
            rows = rows.with_columns(pl.DataFrame(found, schema, orient="row").get_columns())
        rows = rows.filter(pl.col("type").str.to_lowercase() == "querylog")
        micros = parse_times(rows["start_time"], options).dt.epoch("us")
        numbers = rows["query_id"].cast(pl.Int64, strict=False)
        entries = zip(rows["connection_id"], numbers, micros, strict=True)
        opened = pl.Series([self._opening(*entry) for entry in entries], dtype=pl.Int64)
        rows = rows.with_columns(
            pl.when(pl.col("query_id").is_null())
            .then(pl.lit(f"it has no query_id, here or in {_CONTEXTS}.csv"))
            .alias(FAULT),
            pl.lit(True).alias(USERLESS),
            query_id=pl.concat_str(pl.lit(micros).fill_null(0), "query_id", separator="-"),
            session_id=pl.concat_str(pl.lit(opened), "connection_id", separator="-"),
            database=pl.lit(options.database and options.database.lower(), pl.String),
        )
        return to_batch(rows, records, LAYOUT, options, options.origin("duckdb"))

    def _forget(self) -> None:
        """Both kinds of number rise, so the highest one forgotten stands for all below it."""
        for context_id in list(self._known)[:-_REMEMBERED]:
            self._forgotten_context = max(self._forgotten_context, _number(context_id))
            del self._known[context_id]
        if old := sorted(self._queries)[:-_REMEMBERED]:
            self._forgotten_query = old[-1]
            self._queries.difference_update(old)
            self._last_query = {key: n for key, n in self._last_query.items() if n > old[-1]}

    def _context(self, context_id: str | None) -> Context:
        """DuckDB writes each context when it is first used, so the two files keep step."""
        while context_id and (upcoming := self._upcoming or next(self._contexts, None)):
            self._upcoming = upcoming
            if upcoming[0] != context_id and (
                context_id in self._known or 0 <= _number(context_id) <= self._forgotten_context
            ):
                break
            self._known.pop(upcoming[0], None)  # So that it counts as new.
            self._known[upcoming[0]], self._upcoming = upcoming, None
            if upcoming[0] == context_id:
                break
        return self._known.get(context_id, (context_id, None, None))

    def _opening(self, connection: str | None, query: int | None, time: int | None) -> int | None:
        """When this lifetime of the database logged its first statement."""
        if query is None or time is None:
            return None
        seen = query in self._queries or query <= self._forgotten_query
        if seen or query < self._last_query.get(connection, 0) or self._opened is None:
            self._forgotten_query = -1
            self._opened, self._queries, self._last_query = time, set(), {}
        self._queries.add(query)
        self._last_query[connection] = query
        return self._opened


def _number(context_id: str | None) -> int:
    return int(context_id[:20]) if context_id and context_id.isdecimal() else -1


def _contexts(entries: Path, options: ReadOptions) -> Iterator[Context]:
    path = _sibling(entries, _ENTRIES, _CONTEXTS)
    if path is None:
        raise SourceError(f"{entries} names no connections, and {_CONTEXTS}.csv is not beside it")
    for records in read_records(path, replace(options, batch_bytes=1 << 20), _CONTEXT, "duckdb"):
        yield from pick(records.rows, _CONTEXT).select(*_CONTEXT).iter_rows()


def _sibling(path: Path, own: str, other: str) -> Path | None:
    name = path.name.replace(own, other).removesuffix(".gz")
    candidates = (path.with_name(name), path.with_name(f"{name}.gz"))
    return next((each for each in candidates if own in path.name and each.is_file()), None)
