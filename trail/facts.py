"""The tables of the store. They hold what sources said; `correlate` joins them.

Rows with the same `key` are one fact. The store keeps the one with the highest `revision`, and
fills its nulls from the others, so that the order of arrival does not matter.
"""

from dataclasses import dataclass

import polars as pl

TIME = pl.Datetime("us", "UTC")
TEXT = pl.String()
WHOLE = pl.Int64()
FLAG = pl.Boolean()
TEXTS = pl.List(TEXT)


@dataclass(frozen=True, eq=False)
class FactTable:
    name: str
    columns: dict[str, pl.DataType]
    time: str | None = None
    """A column that is never null and moves by under two days between versions of one fact."""
    free_text: tuple[str, ...] = ()
    """Text columns that may hold a secret or a person's data, and so are scrubbed and redacted."""

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Exactly this table's columns, in order, with nulls for those that `rows` lacks."""
        if list(rows.schema.items()) == list(self.columns.items()):
            return rows
        absent = (pl.lit(None).alias(name) for name in self.columns if name not in rows.columns)
        return rows.with_columns(absent).select(
            pl.col(name).cast(kind) for name, kind in self.columns.items()
        )


STATEMENTS = FactTable(
    "statements",
    {
        "key": TEXT,  # Origin and query id, plus whatever makes the id unique on that platform.
        "revision": WHOLE,  # 0: only a report about it; 1: still running; 2 and up: ended.
        "source": TEXT,  # The kind that was ingested.
        "origin": TEXT,
        "query_id": TEXT,
        "parent_query_id": TEXT,
        "session_id": TEXT,
        "user": TEXT,
        "role": TEXT,
        "application": TEXT,
        "database": TEXT,  # The defaults for unqualified names, folded.
        "schema": TEXT,
        "start_time": TIME,
        "end_time": TIME,
        # ok, failed, denied, running, or rolled_back where the source says so. `disconnected` is
        # no statement: it marks that the session ended, or that its id now names a new one.
        "status": TEXT,
        "error": TEXT,
        "text": TEXT,
        "truncated": FLAG,  # The source cut the text short.
        "parameters": TEXT,
        "query_tag": TEXT,  # As given; labels and tag maps as a JSON object.
        "rows_returned": WHOLE,
        "rows_written": WHOLE,
        "bytes_scanned": WHOLE,
        "warehouse": TEXT,  # Or the BigQuery reservation, or the Trino resource group.
        "warehouse_size": TEXT,
        "execution_ms": WHOLE,  # Without queueing and compiling, where the source tells them apart.
        "compute_ms": WHOLE,  # Slot, task or CPU time.
        "bytes_billed": WHOLE,
        "cloud_credits": pl.Float64(),
        "cache_hit": FLAG,
        "statement_type": TEXT,  # The source's own word, such as SCRIPT.
        # Filled by the ingest, not by readers.
        "shape_id": WHOLE,
        "report_ids": TEXT,  # Sorted and joined by commas. Versions of a fact add theirs up.
        "dbt_node": TEXT,  # This and the next: what a comment or a tag claims.
        "claimed_run": TEXT,  # A run id or a dbt invocation id.
        "comment_tags": TEXT,  # The comments that hold tags, with U+001E between them.
    },
    time="start_time",
    free_text=("text", "parameters", "error", "query_tag", "application", "comment_tags"),
)

SHAPES = FactTable(
    "shapes",
    {"key": WHOLE, "analysed": FLAG, "body": TEXT},  # A `trail.shapes.Shape`, as JSON.
)

REPORTS = FactTable("reports", {"key": TEXT, "body": TEXT})  # A `trail.reports.Report`, as JSON.

REJECTED = FactTable(
    "rejected",
    {"key": TEXT, "source": TEXT, "file": TEXT, "line": WHOLE, "cause": TEXT, "record": TEXT},
    free_text=("cause", "record"),
)
