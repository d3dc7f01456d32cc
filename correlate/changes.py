"""Shows the index the store's facts, and finds the earliest one that it was not built on."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import duckdb
import msgspec
import polars as pl
from msgspec.structs import replace

from correlate.lookups import NEVER
from correlate.run import Description, Run
from correlate.scripts import script
from correlate.tabulate import Row, digest, load
from correlate.variants import microseconds
from trail.facts import STATEMENTS, FactTable
from trail.store import FACT_TABLES, Store


def expose_facts(db: duckdb.DuckDBPyConnection, store: Store) -> None:
    """A view of each fact table, fixed to the files that it has now."""
    indexed = dict(db.execute("from fact_files").fetchall())
    intact = {path for path, stamp in indexed.items() if stamp and stamp == _stamp(path)}
    files = {table: store.files(table, intact) for table in FACT_TABLES}
    db.execute("truncate fact_files; create schema if not exists facts")
    load(db, "fact_files", ((path, _stamp(path)) for paths in files.values() for path in paths))
    for table, paths in files.items():
        db.execute(f"create or replace view facts.{table.name} as {_rows_of(db, table, paths)}")
    new = [path for path in files[STATEMENTS] if path not in indexed]
    rows = f"filename from {_scan(new)}" if new else "'' as filename from facts.statements limit 0"
    db.execute(f"create temp view new_statements as select *, {rows}")


def earliest_change(
    db: duckdb.DuckDBPyConnection,
    told: Sequence[Run | Description],
    families: Mapping[str, str],
) -> int:
    db.execute("create temp table new_marks as from marks limit 0")
    load(db, "new_marks", set(_marks(told, families)))
    db.execute(script("changes"))
    ((time,),) = db.execute("select min(time) from changes").fetchall()
    return NEVER if time is None else int(time)


def replayed_at(told: Run | Description) -> int:
    return microseconds(told.end_time or told.start_time if isinstance(told, Run) else told.time)


def _marks(told: Sequence[Run | Description], families: Mapping[str, str]) -> Iterator[Row]:
    encode = msgspec.msgpack.Encoder().encode
    reports: dict[int, int] = {}  # Runs share theirs, and a report is most of a run.
    for each in told:
        if isinstance(each, Description):
            yield None, None, replayed_at(each), digest(encode(each))
            continue
        if id(each.report) not in reports:
            reports[id(each.report)] = digest(encode(each.report))
        family = families[each.key]
        content = (family, reports[id(each.report)], replace(each, report=None))
        yield each.key, family, replayed_at(each), digest(encode(content))


def _stamp(path: str) -> int | None:
    """Reading every file's digest again at each update would be most of its time."""
    with suppress(FileNotFoundError):
        return Path(path).stat().st_ctime_ns
    return None


def _rows_of(db: duckdb.DuckDBPyConnection, table: FactTable, paths: Sequence[str]) -> str:
    if paths:
        return f"from {_scan(paths)}"
    empty = db.from_arrow(pl.DataFrame(schema=table.columns).to_arrow())
    columns = zip(empty.columns, empty.types, strict=True)
    return "select " + ", ".join(f'null::{kind} as "{name}"' for name, kind in columns) + " limit 0"


def _scan(paths: Sequence[str]) -> str:
    listed = ", ".join(str(duckdb.ConstantExpression(glob.escape(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"
