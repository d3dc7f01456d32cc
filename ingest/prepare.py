"""Turn a reader's rows into facts: scrubbed, with their claims, shapes and reports."""

from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import polars as pl

from ingest.batch import Rejection
from ingest.sql.claims import with_claims
from ingest.sql.secret_text import Scrubber
from ingest.sql.secrets import scrub
from ingest.sql.shapes import CUT_SHORT, NO_TEXT, NewShapes, Shaper
from trail.facts import REJECTED, STATEMENTS, TEXT, FactTable
from trail.names import platform_of

LONGEST_RECORD = 4000
"""Characters kept of a rejected record. Its file and line lead to the rest."""

IS_MARKER = pl.col("status").eq_missing("disconnected")


@dataclass(frozen=True)
class Prepared:
    table: FactTable
    rows: pl.DataFrame
    """The table's columns, and any others that came with the rows, in no particular order."""
    shapes: list[NewShapes]
    reports: pl.DataFrame


def prepare(table: FactTable, rows: pl.DataFrame, kind: str, shaper: Shaper) -> Prepared:
    rows = rows.with_columns(source=pl.lit(kind))
    rows, reports = _with_report_ids(rows.with_columns(table.conform(rows)))
    parts, shapes = [], []
    for platform, part in _by_platform(rows):
        part = scrub(part, table.free_text, platform)
        if table is STATEMENTS:
            part = with_claims(part, platform)
        if "shape_id" in table.columns:
            ids, new = shaper.assign(*_to_analyse(table, part), platform)
            part = part.with_columns(shape_id=ids)
            shapes.append(new)
        parts.append(part)
    return Prepared(table, pl.concat(parts), shapes, reports)


def rejected_rows(rejected: list[tuple[Path, Rejection]], kind: str) -> pl.DataFrame:
    """Rows for `REJECTED`. The same record of the same file always has the same key."""
    rows = pl.DataFrame(
        [
            (_storable(str(path.absolute())), line, _storable(cause), _storable(record))
            for path, (line, cause, record) in rejected
        ],
        {name: REJECTED.columns[name] for name in ("file", "line", "cause", "record")},
        orient="row",
    )
    rows = scrub(rows, REJECTED.free_text).with_columns(
        pl.col(REJECTED.free_text).str.head(LONGEST_RECORD), source=pl.lit(kind)
    )
    keys = [
        _digest(f"{kind}\n{Path(file).name}\n{line}\n{record}")
        for file, line, record in rows["file", "line", "record"].iter_rows()
    ]
    return rows.with_columns(key=pl.Series(keys, dtype=TEXT))


def _storable(text: str) -> str:
    # More than is kept, so that the cut does not hide from the scrubbing what a secret is.
    return text[: 4 * LONGEST_RECORD].encode(errors="replace").decode()


def _by_platform(rows: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    if "origin" not in rows.columns:
        return [("sql", rows)]
    origins = rows["origin"].fill_null("")
    platforms = {origin: platform_of(origin) for origin in origins.unique()}
    distinct = sorted(set(platforms.values()))
    if len(distinct) == 1:
        return [(distinct[0], rows)]
    each = origins.replace_strict(platforms)
    return [(platform, rows.filter(each == platform)) for platform in distinct]


def _to_analyse(table: FactTable, rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Each row's text, and what is known to be wrong with it."""
    text, problem = pl.col("text"), pl.lit(None, TEXT)
    if table is STATEMENTS:
        told = (text.is_not_null() | pl.col("report_ids").is_not_null()).any().over("key")
        silent = ~told & ~IS_MARKER if rows["text"].has_nulls() else pl.lit(False)
        problem = pl.when(silent).then(pl.lit(NO_TEXT)).when("truncated").then(pl.lit(CUT_SHORT))
        text = pl.when(silent).then(pl.lit("")).otherwise(text)
    chosen = rows.with_columns(text=text, problem=problem)
    return chosen["text"], chosen["problem"]


def _with_report_ids(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    given = rows.get_column("report", default=pl.Series(dtype=TEXT)).cast(TEXT)
    distinct = given.drop_nulls().unique()
    # Within JSON, a URL's secret stands before an @ or in its query.
    suspect = distinct.str.contains("[@?&]")
    bodies = [
        Scrubber().urls(body) if look else body
        for body, look in zip(distinct, suspect, strict=True)
    ]
    keys = pl.Series([_digest(body) for body in bodies], dtype=TEXT)
    if bodies:
        ids = given.replace_strict(distinct, keys, default=None)
        rows = rows.with_columns(report_ids=ids)
    return rows.drop("report", strict=False), pl.DataFrame({"key": keys, "body": bodies})


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=12).hexdigest()
