"""What must hold of a reader, whatever the file."""

import json
import re
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl

from ingest.batch import ReadOptions
from ingest.pipeline import ingest
from ingest.readers import reader
from trail.errors import AuditError
from trail.facts import REPORTS, SHAPES, STATEMENTS
from trail.reports import Report
from trail.shapes import Shape
from trail.versions import fold_versions

ONE_FACT_A_RECORD = ("sql", "trino", "openlineage")
# Polars takes a bad escape in a field that is not read, and respells a float given as a user.
# It reads only the batches that have no bad line.
READ_TWO_WAYS = re.compile(rb'\\u(?![0-9a-fA-F]{4})|\\u[dD][89a-fA-F]|"user": *-?\d+[.eE]')
BODIES = {REPORTS: Report, SHAPES: Shape}


class Facts:
    """Stands in for the store, whose commits would take nearly all of the time."""

    def __init__(self):
        self.keys = defaultdict(set)

    def read(self, table, columns):
        return pl.DataFrame(schema=table.columns).select(columns)

    def upsert(self, table, rows):
        rows = fold_versions(table, table.conform(rows))
        assert not rows["key"].has_nulls(), "a fact has no key"
        assert not (table.time and rows[table.time].has_nulls()), "a fact has no time"
        rows.rows()  # Python must be able to hold each value, or no question could return it.
        for body in rows["body"] if table in BODIES else ():
            msgspec.json.decode(body, type=BODIES[table])
        if table is STATEMENTS:
            rows = rows.filter(pl.col("status").ne_missing("disconnected"))
        self.keys[table] |= set(rows["key"])
        return rows["key"]


def check(kind, data):
    with tempfile.TemporaryDirectory() as folder, suppress(AuditError):
        path, facts = Path(folder, "source"), Facts()
        path.write_bytes(data)
        zone = "America/New_York" if len(data) % 4 else None
        (result,) = ingest(facts, kind, [path], ReadOptions(tz=zone))
        if result.error:
            return
        counted = result.accepted + result.duplicates + result.rejected
        if kind in ONE_FACT_A_RECORD and (records := json_lines(data)):
            # A statement with an unreadable field is stored, and reported as well.
            assert counted - result.rejected <= records <= counted, (
                f"{records} records, but {result}"
            )
        if len(data) % 3 == 0 and not READ_TWO_WAYS.search(data):
            small = ReadOptions(tz=zone, batch_bytes=max(len(data) // 3, 1))
            batches = [batch for batch in reader(kind)(path, small) if batch.rows.height]
            for table in {batch.table for batch in batches}:
                rows = pl.concat(table.conform(b.rows) for b in batches if b.table is table)
                if table is STATEMENTS:
                    rows = rows.filter(pl.col("status").ne_missing("disconnected"))
                assert set(rows["key"]) == facts.keys[table], "the batch size changes the facts"


def json_lines(data):
    """How many records the standard library finds, if every line is one."""
    with suppress(ValueError, RecursionError):
        records = [json.loads(line) for line in data.decode().split("\n") if line.strip()]
        return len(records) if all(isinstance(record, dict) for record in records) else None
