"""Decodes jsonlog, and the envelopes that CloudNativePG, Cloud SQL and Heroku put on a log."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from ingest.batch import ReadOptions, Rejection
from ingest.forms.documents import Documents
from ingest.forms.objects import to_records
from ingest.readers.log_lines import TEXT
from ingest.readers.postgres.entries import Decoded, Fidelity, as_entries
from ingest.readers.postgres.pgaudit import audit_message
from ingest.readers.postgres.stderr import CONTINUES, SEVERITY, decode_stderr
from ingest.records import LINE, Records
from ingest.times import parse_times

JSONLOG = {
    **{"stamp": "timestamp", "pid": "pid", "session": "session_id", "user": "user"},
    **{"database": "dbname", "application": "application_name", "command_tag": "ps"},
    **{"severity": "error_severity", "sqlstate": "state_code", "message": "message"},
    **{"detail": "detail", "context": "context", "statement": "statement"},
}
_CLOUDNATIVE = JSONLOG | {
    **{"stamp": "log_time", "pid": "process_id", "user": "user_name", "statement": "query"},
    **{"database": "database_name", "command_tag": "command_tag", "sqlstate": "sql_state_code"},
}
_CLOUDNATIVE_AUDIT = (
    *("audit_type", "statement_id", "substatement_id", "class", "command"),
    *("object_type", "object_name", "statement", "parameter"),
)
_CLOUD_SQL_AUDIT = (
    *("audit_type", "statement_id", "substatement_id", "audit_class", "command"),
    *("object_type", "object", "statement", "parameter"),
)
CLOUD_SQL_COLUMNS = ("timestamp", "textpayload", "protopayload")

HEROKU = (
    r"^(?P<stamp>\d{4}-\S+) (?:\S+ )?app\[postgres\.(?P<pid>\d+)\]:? (?:\[\w+\] )?"
    r"\[(?P<number>\d+)-(?P<part>\d+)\] (?P<rest>.*)"
)
HEROKU_PREFIX = "%m [%p] %e "


def decode_jsonlog(batches: Iterable[Records], options: ReadOptions) -> Iterator[Decoded]:
    for records in batches:
        fields = records.rows.select(
            line=LINE, **{name: _column(records, key) for name, key in JSONLOG.items()}
        )
        yield as_entries(fields, Fidelity.JSON, records.rejected, options)


def decode_cloudnative(batches: Iterable[Records], options: ReadOptions) -> Iterator[Decoded]:
    """The operator's own messages have no `record`, and are skipped."""

    def decoded(records: Records) -> Decoded:
        rows = records.rows.select(LINE, record=_column(records, "record"))
        rows = rows.filter(pl.col("record").str.contains('"log_time"', literal=True))
        record = _opened(rows["record"], *_CLOUDNATIVE.values(), "session_line_num", "audit")
        audit = _opened(record["audit"], *_CLOUDNATIVE_AUDIT)
        message = pl.coalesce(audit_message(*map(pl.lit, audit)), "message")
        fields = record.with_columns(message=message).select(
            line=rows[LINE], position="session_line_num", **_CLOUDNATIVE
        )
        entries, rejected = as_entries(fields, Fidelity.CSV, records.rejected, options)
        positions = fields.select("line", pl.col("position").cast(pl.Int64, strict=False))
        return Decoded(entries.join(positions, on="line", maintain_order="left"), rejected)

    entries, rejected = _gathered(map(decoded, batches))
    yield from _in_batches(entries.sort("time", "position", "line").drop("position"), rejected)


def cloud_sql_lines(records: Records) -> pl.DataFrame:
    """The text log, with each entry's time put back in front of the prefix where that has none."""
    rows = records.rows.select(
        line=LINE, stamp=_column(records, "timestamp"), text=_column(records, "textpayload")
    )
    undated = ~CONTINUES & ~TEXT.str.contains(r"^\d{4}-\d\d-\d\d")
    text = pl.when(undated).then(pl.format("{} {}", "stamp", TEXT)).otherwise(TEXT)
    # An entry may hold a whole message, or only one of its lines.
    return rows.drop_nulls("text").with_columns(text=text.str.strip_suffix("\n"), ended=True)


def decode_cloud_sql(
    batches: Iterable[Records], patterns: list[str], options: ReadOptions
) -> Iterator[Decoded]:
    lines, audits, rejected = [], [], []
    for records in batches:
        lines.append(cloud_sql_lines(records))
        audits.append(_cloud_sql_audits(records))
        rejected += records.rejected
    logged = decode_stderr([_oldest_first(pl.concat(lines), options)], patterns, options)
    audited = _joined_chunks(_oldest_first(pl.concat(audits), options))
    entries, rejected = _gathered([*logged, as_entries(audited, Fidelity.JSON, rejected, options)])
    yield from _in_batches(entries.sort("time", maintain_order=True), rejected)


def _cloud_sql_audits(records: Records) -> pl.DataFrame:
    rows = records.rows.select(
        line=LINE, stamp=_column(records, "timestamp"), payload=_column(records, "protopayload")
    ).filter(pl.col("payload").str.contains("PgAuditEntry", literal=True))
    request = _opened(rows["payload"], "request")["request"]
    names = (*_CLOUD_SQL_AUDIT, "user", "database", "database_session_id", "chunk_index")
    return rows.drop("payload").hstack(_opened(request, *names))


def _joined_chunks(audits: pl.DataFrame) -> pl.DataFrame:
    """Cloud SQL spreads a long statement over several entries."""
    audits = audits.with_columns(
        pl.col("statement_id", "substatement_id", "chunk_index").cast(pl.Int64, strict=False)
    )
    pieces = pl.col("statement", "parameter").sort_by("chunk_index").str.join("")
    same = ["database_session_id", "statement_id", "substatement_id", "audit_type", "audit_class"]
    same += ["command", "object_type", "object", "user", "database"]
    # A process id comes round again, with the same statement ids.
    audits = audits.with_columns(round=pl.int_range(pl.len()).over(*same, "chunk_index"))
    whole = audits.group_by(*same, "round", maintain_order=True).agg(
        pl.col("line", "stamp").first(), pieces
    )
    return whole.select(
        *("line", "stamp", "user", "database"),
        pid="database_session_id",
        severity=pl.lit("LOG"),
        message=audit_message(*map(pl.col, _CLOUD_SQL_AUDIT)),
    )


def heroku_lines(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The text log in `HEROKU_PREFIX`, with the parts of each message brought together."""
    lines = pl.concat(
        frame.select("line", "ended", TEXT.str.extract_groups(HEROKU).struct.unnest()).drop_nulls()
        for frame in frames
    )
    rest = pl.col("rest")
    labelled = rf"^ ?(?:sql_error_code = (\w{{5}}).*? )?({SEVERITY}.*)"
    opening = pl.format(
        "{} [{}] {} {}",
        *("stamp", "pid"),
        rest.str.extract(labelled, 1).fill_null("00000"),
        rest.str.extract(labelled, 2),
    )
    first_line = pl.col("line").min().over("stamp", "pid", "number")
    return lines.sort(first_line, pl.col("part").cast(pl.Int64)).select(
        "line", "ended", text=pl.coalesce(opening, "\t" + rest.str.strip_prefix("\t"))
    )


def _oldest_first(rows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Log viewers export the newest entry first, and entries of one instant in that order too."""
    rows = rows.with_columns(time=parse_times(rows["stamp"], replace(options, tz=None)))
    backwards = rows.select(pl.col("time").diff().dt.total_microseconds().sign().sum() < 0).item()
    return (rows.reverse() if backwards else rows).sort("time", maintain_order=True).drop("time")


def _gathered(pieces: Iterable[Decoded]) -> Decoded:
    every = list(pieces)
    rejected = [rejection for piece in every for rejection in piece.rejected]
    return Decoded(pl.concat(piece.entries for piece in every), rejected)


def _in_batches(entries: pl.DataFrame, rejected: list[Rejection]) -> Iterator[Decoded]:
    yield Decoded(entries.clear(), rejected)
    for piece in entries.iter_slices(100_000):
        yield Decoded(piece, [])


def _column(records: Records, name: str) -> pl.Expr:
    return (pl.col(name) if name in records.rows.columns else pl.lit(None)).cast(pl.String)


def _opened(objects: pl.Series, *names: str) -> pl.DataFrame:
    """These fields of each JSON object as text, whatever they hold; null for what is no object."""
    places = objects.is_not_null().arg_true()
    lines = objects.gather(places).str.replace_all("\n", " ", literal=True)
    records = to_records(Documents("\n".join(lines).encode(), places.to_list()), names)
    every = pl.select(pl.int_range(len(objects)).alias(LINE))
    found = records.rows.select(LINE, *(_column(records, name).alias(name) for name in names))
    return every.join(found, on=LINE, how="left", maintain_order="left").drop(LINE)
