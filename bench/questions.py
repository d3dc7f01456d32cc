"""Time who-read and who-wrote on a large store, as whole processes: python -m bench.questions

The peer is what people do without this tool: an ILIKE scan of the raw history in DuckDB.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import duckdb
import polars as pl

from audit import Trail
from bench.history import TABLES, cached_history, write_store
from bench.process import run_audit
from trail.facts import STATEMENTS
from trail.store import Store

TIMES_FASTER = 10
MOST_GROWTH = 1.5
_SMALL = 100_000
_REPEATS = 3
_ARRIVING = 1000
_SCAN = "select user_name, start_time, query_id from read_csv(?) where query_text ilike ?"


def ask(folder: Path, *words: str, format: str = "json") -> float:
    return statistics.median(
        run_audit(folder, *words, format=format).seconds for _ in range(_REPEATS)
    )


def scan(history: Path, table: str) -> float:
    start = time.perf_counter()
    duckdb.connect().sql(_SCAN, params=[str(history), f"%{table}%"]).to_arrow_table()
    return time.perf_counter() - start


def middle_minute(folder: Path) -> str:
    query = "select min(since) + (max(until) - min(since)) / 2 from coverage"
    return f"{Trail(store=folder / '.audit').sql(query).item():%Y-%m-%d %H:%M}"


def add_statements(folder: Path) -> None:
    """The store's newest statements run once more."""
    store = Store(folder / ".audit")
    newest = pl.scan_parquet(store.files(STATEMENTS)).select(pl.max("start_time")).collect().item()
    recent = pl.col("start_time") > newest - timedelta(hours=2)
    rows = pl.scan_parquet(store.files(STATEMENTS)).filter(recent).collect().head(_ARRIVING)
    later = pl.col("start_time", "end_time") + timedelta(hours=2)
    store.merge(STATEMENTS, rows.with_columns(later, pl.col("key", "query_id") + "+"))


def verdicts(large: Path, small: Path, history: Path, table: str) -> Iterator[bool]:
    peer = scan(history, table)
    print(f"ILIKE scan: {peer:.1f} s")
    first = run_audit(large, "status")
    print(f"building the index, once: {first.seconds:.1f} s")
    for command in ("who-read", "who-wrote"):
        for format in ("json", "table"):
            seconds = ask(large, command, table, format=format)
            print(f"{command} as {format}: {seconds:.2f} s, {peer / seconds:.1f} times as fast")
            yield peer / seconds >= TIMES_FASTER
        here, there = (
            ask(each, command, table, "--at", middle_minute(each)) for each in (large, small)
        )
        print(f"{command} --at: {here:.2f} s, {here / there:.2f} times that at {_SMALL:,}")
        yield here / there <= MOST_GROWTH
    add_statements(large)
    seconds = run_audit(large, "who-read", table, "--at", middle_minute(small)).seconds
    print(f"the first question after {_ARRIVING:,} new statements: {seconds:.1f} s")
    print(f"targets: {TIMES_FASTER} times as fast, and with --at at most {MOST_GROWTH} times")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=10_000_000)
    parser.add_argument("--shapes", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as large, tempfile.TemporaryDirectory() as small:
        for folder, size in ((large, options.statements), (small, _SMALL)):
            write_store(Path(folder), size, options.shapes, options.seed)
        history = cached_history(options.statements, options.shapes, options.seed)
        table = TABLES[options.seed % len(TABLES)]
        print(f"{options.statements:,} statements in {options.shapes:,} shapes; {table}")
        return int(not all(list(verdicts(Path(large), Path(small), history, table))))


if __name__ == "__main__":
    sys.exit(main())
