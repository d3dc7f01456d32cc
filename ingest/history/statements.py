"""Turns a source's raw records into statements, and sets aside those that cannot be."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ingest.batch import Batch, ReadOptions, Rejection
from ingest.files import MAX_REJECTIONS
from ingest.history import cells
from ingest.history.cells import Headers
from ingest.records import LINE, Records, read_records
from ingest.sniff import wrong_kind
from ingest.times import parse_times
from trail.errors import SourceError
from trail.facts import STATEMENTS

FAULT = "#fault"
"""A column in which a reader says why a record cannot be used."""
REPORT_ONLY = "#report_only"
"""True for a record that only says what some statement touched."""
TEXTLESS = "#textless"
"""True for a statement that rightly has no text, such as a load job."""
USERLESS = "#userless"
"""True where the source itself withholds the user, or has none."""

LEFT_OUT = "is left empty here and in other such rows, and their statements are kept"
_UNRECOGNISED_RECORDS = 1000
_STATUS_WORDS = {
    "ok": "ok|success|succeeded|successful|finished|done|completed?|committed",
    "running": "running|queued|pending|blocked|planning|starting|started|returning|finishing"
    "|compiling|compiled|dispatching|waiting_for_resources|resuming_warehouse",
    "failed": "fail|failed|failure|error|errored|incident|failed_with_error|failed_with_incident"
    "|cancell?ed|aborted|killed|timeout|timed_out",
    "denied": "denied|access_denied|permission_denied|forbidden|unauthorized|refused",
    "rolled_back": "rolled_back|rollback",
}
_REFUSAL = (
    r"(?i)(permission|access)[ _]?denied|insufficient[ _](privilege|permission)|not authorized"
    r"|access control error|must be (the )?owner|does not have [^.]{0,60}(permission|privilege)"
)
# Of two versions of an ended statement, the later news is the graver.
_GRAVITY = {"ok": 1, "failed": 2, "denied": 3, "rolled_back": 4}


@dataclass(frozen=True)
class Layout:
    """How one source's export differs from the table of statements."""

    kind: str
    headers: Headers
    needs: Sequence[Sequence[str]]
    """A file is of this kind if it has every column of one of these sets."""
    marks: Sequence[str] = ()
    """Or any one of these, which hold a whole record as a nested document."""
    assume_utc: bool = True
    key: Sequence[str] = ("query_id",)

    def missing(self, present: set[str]) -> list[str]:
        """The fewest headers that would make these columns a file of this kind."""
        found = {name for name, headers in self.headers.items() if present.intersection(headers)}
        lacking = ([name for name in names if name not in found] for names in self.needs)
        fewest = [] if found.intersection(self.marks) else min(lacking, key=len)
        return [self.header(name) for name in fewest]

    def header(self, column: str) -> str:
        return self.headers.get(column, [column])[0]


Convert = Callable[[Records, ReadOptions], Batch]
"""Raw records to statements, wherever the records came from."""


def read_history(
    path: Path, options: ReadOptions, layout: Layout, convert: Convert
) -> Iterator[Batch]:
    """Check that a file is of the layout's kind, and convert it batch by batch."""
    wanted = {header for headers in layout.headers.values() for header in headers}
    said: set[str] = set()
    for records in _recognised(read_records(path, options, wanted, layout.kind), path, layout):
        batch = convert(records, options)
        news = [each for each in batch.rejected if each.cause not in said]
        said.update(each.cause for each in news if each.cause.endswith(LEFT_OUT))
        yield replace(batch, rejected=news)


def _recognised(batches: Iterator[Records], path: Path, layout: Layout) -> Iterator[Records]:
    """JSON has no header, so a bad first record must not condemn the file."""
    held, present, count = [], set[str](), 0
    for records in batches:
        held.append(records)
        present.update(records.rows.columns)
        if not layout.missing(present):
            yield from held
            yield from batches
            return
        count += records.rows.height + len(records.rejected)
        if count > _UNRECOGNISED_RECORDS:
            break
    rejected = [each for records in held for each in records.rejected]
    if rejected and len(rejected) == count:
        raise wrong_kind(path, layout.kind, f"at line {rejected[0].line}, {rejected[0].cause}")
    if count or present - {LINE}:
        raise wrong_kind(path, layout.kind, f"it has no {', '.join(layout.missing(present))}")


def to_batch(
    rows: pl.DataFrame, records: Records, layout: Layout, options: ReadOptions, origin: str
) -> Batch:
    """Finish `rows`: `LINE` and columns of `STATEMENTS`, with values still as text.

    `status` is the source's own word. `report` and the marks above, such as `FAULT`, may be
    there too. `records` are what the rows were made from.
    """
    rows = _with_defaults(rows)
    raw_start, raw_end = rows["start_time"], rows["end_time"]
    times = parse_times(_together(raw_start, raw_end), options, assume_utc=layout.assume_utc)
    start, end = times.head(rows.height), times.tail(rows.height)
    typed = _typed(rows).with_columns(start.alias("start_time"), end.alias("end_time"))
    faults = typed.select(_fault(layout, raw_start)).to_series()
    good = faults.is_null()
    rejected = [
        *records.rejected,
        *set_aside(rows.filter(~good), faults.filter(~good), records.rows),
        *_values_left_out(rows, typed, good, layout),
    ]
    finished = _finished(typed.filter(good), layout, origin)
    return Batch(STATEMENTS, finished, sorted(rejected), records.progress)


def _with_defaults(rows: pl.DataFrame) -> pl.DataFrame:
    texts = ("query_id", "session_id", "user", "text", "status", "error", "report", FAULT)
    absent = [name for name in (*texts, "start_time", "end_time") if name not in rows.columns]
    return rows.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in absent),
        *(
            (pl.col(name).fill_null(False) if name in rows.columns else pl.lit(False)).alias(name)
            for name in (REPORT_ONLY, TEXTLESS, USERLESS)
        ),
    )


def _together(start: pl.Series, end: pl.Series) -> pl.Series:
    """Both columns as one, so that a 13th in either settles the order of day and month."""
    if not end.count():
        end = end.cast(start.dtype)
    if start.dtype != end.dtype:
        start, end = start.cast(pl.String), end.cast(pl.String)
    return pl.concat([start, end.alias(start.name)])


def _typed(rows: pl.DataFrame) -> pl.DataFrame:
    readers = {pl.Int64: cells.whole, pl.Float64: cells.decimal, pl.Boolean: cells.flag}
    values = [
        read(rows[name]).alias(name)
        for name, kind in STATEMENTS.columns.items()
        for readable, read in readers.items()
        if kind == readable and rows.schema.get(name) == pl.String
    ]
    session = _id("session_id")
    return rows.with_columns(
        *values,
        cells.per_value(rows["status"], _status_meant).alias("status"),
        _id("query_id"),
        pl.when(~session.str.contains(cells.ROUNDED_ID)).then(session),
    )


def _id(column: str) -> pl.Expr:
    """pandas writes a column of whole numbers as 12.0 if any is null."""
    text = pl.col(column)
    exact = text.str.contains(r"^\d+\.0$") & ~text.str.contains(cells.ROUNDED_ID)
    return pl.when(exact).then(text.str.head(-2)).otherwise(text)


def _status_meant(word: str) -> str | None:
    word = word.lower().replace(" ", "_")
    return next((key for key, words in _STATUS_WORDS.items() if re.fullmatch(words, word)), None)


def _fault(layout: Layout, raw_start: pl.Series) -> pl.Expr:
    start = layout.header("start_time")
    needs_text = pl.col("report").is_null() & ~pl.col(TEXTLESS) & ~pl.col(REPORT_ONLY)
    faults = {
        f"it has no {layout.header('query_id')}": pl.col("query_id").is_null(),
        f"its {layout.header('query_id')} was rounded, as spreadsheets do; export it as text": (
            pl.col("query_id").str.contains(cells.ROUNDED_ID)
        ),
        f"it has no {layout.header('user')}": pl.col("user").is_null() & ~pl.col(USERLESS),
        f"it has no {start}": pl.lit(raw_start.is_null()),
        f"its {start} is not a time, or is one that its zone repeats or skips": (
            pl.col("start_time").is_null()
        ),
        f"it has no {layout.header('text')}": pl.col("text").is_null() & needs_text,
    }
    return pl.coalesce(FAULT, *(pl.when(test).then(pl.lit(why)) for why, test in faults.items()))


def set_aside(rows: pl.DataFrame, causes: pl.Series, raw: pl.DataFrame) -> list[Rejection]:
    if rows.is_empty():
        return []
    if rows.height > MAX_REJECTIONS:
        first = f"line {rows[LINE][0]}: {causes[0]}"
        raise SourceError(f"gave up after {MAX_REJECTIONS:,} unusable records; {first}")
    # A JSON array on one line gives all its records one number.
    raw = raw.filter(pl.col(LINE).is_in(rows[LINE].implode()), pl.col(LINE).is_unique())
    originals = dict(zip(raw[LINE], _spelled_out(raw), strict=True))
    return [
        Rejection(line, cause, originals.get(line, converted))
        for line, cause, converted in zip(rows[LINE], causes, _spelled_out(rows), strict=True)
    ]


def _spelled_out(rows: pl.DataFrame) -> Iterator[str]:
    """Values stay unescaped, so that the scrubbing of secrets finds them as in any SQL."""
    for row in rows.iter_rows(named=True):
        fields = ((name, value) for name, value in row.items() if name[0] != "#")
        yield "\n".join(f"{name}: {value}" for name, value in fields if value is not None)


def _values_left_out(
    raw: pl.DataFrame, typed: pl.DataFrame, good: pl.Series, layout: Layout
) -> Iterator[Rejection]:
    """Who read what matters more than a count or a session, so such a row is kept, and noted."""
    for name in STATEMENTS.columns:
        if raw.schema.get(name) != pl.String or raw[name].null_count() == typed[name].null_count():
            continue
        lost = raw.filter(good & typed[name].is_null(), ~pl.col(name).str.contains(cells.NO_VALUE))
        if lost.height:
            why = "was rounded, as spreadsheets do" if name == "session_id" else "cannot be read"
            cause = f"{layout.header(name)} {why}; it {LEFT_OUT}"
            yield Rejection(lost[LINE][0], cause, lost[name][0])


def _finished(rows: pl.DataFrame, layout: Layout, origin: str) -> pl.DataFrame:
    said, error = pl.col("status"), pl.col("error")
    # Snowflake ends a running statement in 1970.
    ended = (pl.col("end_time").dt.year() > 1970) & said.ne_missing("running")
    failed = (said == "failed") | (said.is_null() & error.is_not_null())
    status = (
        pl.when(failed & error.str.contains(_REFUSAL))
        .then(pl.lit("denied"))
        .when(failed)
        .then(pl.lit("failed"))
        .otherwise(pl.coalesce(said, pl.when(ended).then(pl.lit("ok"))))
    )
    gravity = said.replace_strict(_GRAVITY, default=0, return_dtype=pl.Int64)
    whole_text = pl.col("truncated").ne_missing(True) if "truncated" in rows.columns else 1
    revision = (
        pl.when(REPORT_ONLY)
        .then(0)
        .when(said == "running")
        .then(1)
        .otherwise(2 + 4 * gravity + 2 * pl.col("end_time").is_not_null() + whole_text)
    )
    parts = (pl.col(name).to_physical().cast(pl.String).fill_null("") for name in layout.key)
    kept = [name for name in (*STATEMENTS.columns, "report") if name in rows.columns]
    return (
        rows.lazy()
        .with_columns(status=status, end_time=pl.when(ended).then("end_time"))
        .select(
            *kept,
            key=pl.concat_str(pl.lit(origin), *parts, separator="|"),
            revision=revision.cast(pl.Int64),
            origin=pl.lit(origin),
        )
        .collect()
    )
