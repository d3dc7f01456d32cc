"""Reads BigQuery's INFORMATION_SCHEMA.JOBS, REST job resources and Cloud Audit Logs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ingest.batch import Batch, ReadOptions
from ingest.flat_rows import FlatRows
from ingest.history.bigquery_documents import Row, datahub_rows, entry_rows, job_rows
from ingest.history.bigquery_tables import RESULTS_DATASET, job_report
from ingest.history.cells import per_value, pick, tags_as_object
from ingest.history.reports import MALFORMED, with_reports
from ingest.history.statements import (
    FAULT,
    REPORT_ONLY,
    TEXTLESS,
    USERLESS,
    Layout,
    read_history,
    to_batch,
)
from ingest.records import LINE, Records
from ingest.times import parse_times
from trail.reports import Report

_NAME_PARTS = ("project_id", "dataset_id", "table_id")
_JOB_COLUMNS = {
    "project": ["project_id"],
    "query_id": ["job_id"],
    "parent_query_id": ["parent_job_id"],
    "session_id": ["session_info_session_id", "session_id"],
    "user": ["user_email", "principal_subject"],
    "schema": ["default_dataset_dataset_id"],
    "database": ["default_dataset_project_id"],
    "start_time": ["start_time", "creation_time"],
    "end_time": ["end_time"],
    "status": ["state"],
    "error": ["error_result_message", "error_message"],
    "text": ["query"],
    "query_tag": ["labels"],
    "bytes_scanned": ["total_bytes_processed"],
    "bytes_billed": ["total_bytes_billed"],
    "compute_ms": ["total_slot_ms"],
    "warehouse": ["reservation_id"],
    "cache_hit": ["cache_hit"],
    "statement_type": ["statement_type"],
    "job_type": ["job_type"],
}
_JOBS = {
    **_JOB_COLUMNS,
    "reason": ["error_result_reason", "error_reason"],
    **{name: [name] for name in ("error_result", "session_info", "default_dataset")},
    **{name: [name] for name in ("destination_table", "referenced_tables", "dml_statistics")},
    **{part: [f"destination_table_{part}", f"destination_{part}"] for part in _NAME_PARTS},
}
# A record with one of these is a nested document, and not a row of JOBS.
_DOCUMENT = {
    "entry": ["proto_payload", "protopayload_auditlog"],
    "jobReference": ["job_reference"],
    "extra_info": ["extra_info"],
    "page": ["jobs", "entries"],
}
_NESTED = {name: [name] for name in ("configuration", "statistics", "status")}
_BESIDE = {
    name: [name]
    for name in (
        "timestamp",
        "insert_id",
        "user_email",
        "user",
        "query",
        "default_db",
        "session_id",
    )
}
_FLAT = (
    *_JOB_COLUMNS,
    "truncated",
    "rows_returned",
    "rows_written",
    "entry_time",
    REPORT_ONLY,
    FAULT,
)

LAYOUT = Layout(
    "bigquery",
    {**_JOBS, **_DOCUMENT, **{f"document_{name}": [name] for name in (*_NESTED, *_BESIDE)}},
    needs=[
        *(("query_id", "user", "start_time", held) for held in ("text", "job_type")),
        ("query_id", "user", "start_time", "referenced_tables"),
    ],
    marks=list(_DOCUMENT),
    key=("project", "query_id", "entry_time"),
)


def read(path: Path, options: ReadOptions) -> Iterator[Batch]:
    return read_history(path, options, LAYOUT, convert)


def convert(records: Records, options: ReadOptions) -> Batch:
    marks = pick(records.rows, _DOCUMENT).select(
        pl.any_horizontal(pl.col(*_DOCUMENT).is_not_null())
    )
    nested = marks.to_series()
    rows = _from_jobs(records.rows.filter(~nested), options)
    if nested.any():
        flattened = _from_documents(records.rows.filter(nested))
        rows = pl.concat([rows, flattened], how="diagonal_relaxed") if rows.height else flattened
    rows = rows.with_columns(parse_times(rows["entry_time"], options))
    return to_batch(rows, records, LAYOUT, options, options.origin("bigquery"))


def _from_jobs(raw: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    rows = pick(raw, _JOBS)

    def inside(column: str, key: str) -> pl.Expr:
        return pl.col(column).str.json_path_match(f"$.{key}")

    parts = pl.concat_str(_NAME_PARTS, separator=".")
    destination = pl.coalesce("destination_table", parts)
    # Every plain SELECT has a destination of its own, and would so need a report of its own.
    hidden = destination.str.contains(rf'["./:]{RESULTS_DATASET}["./]')
    rows = rows.with_columns(destination_table=pl.when(~hidden).then(destination))
    described = ("job_type", "statement_type", "destination_table", "referenced_tables")
    rows = with_reports(rows, described, _jobs_report)

    reason = pl.coalesce("reason", inside("error_result", "reason"))
    plain_error = pl.when(~pl.col("error_result").str.starts_with("{")).then("error_result")
    error = pl.coalesce("error", inside("error_result", "message"), reason, plain_error)
    project = pl.coalesce("project", pl.lit(options.database, pl.String))
    changed = [
        inside("dml_statistics", f"{verb}_row_count").cast(pl.Int64, strict=False)
        for verb in ("inserted", "updated", "deleted")
    ]
    # JOBS does not say what an extract read, but that it ran is still worth keeping.
    runs_no_sql = pl.col("job_type").str.to_uppercase() != "QUERY"
    return rows.with_columns(
        runs_no_sql.fill_null(False).alias(TEXTLESS),
        project=project,
        entry_time=pl.lit(None, pl.String),
        database=pl.coalesce("database", inside("default_dataset", "project_id"), project),
        schema=pl.coalesce("schema", inside("default_dataset", "dataset_id")),
        session_id=pl.coalesce("session_id", inside("session_info", "session_id")),
        status=pl.when(reason == "accessDenied")
        .then(pl.lit("denied"))
        .when(error.is_not_null())
        .then(pl.lit("failed"))
        .otherwise("status"),
        error=error,
        statement_type=pl.col("statement_type").str.to_uppercase(),
        query_tag=per_value(rows["query_tag"], tags_as_object),
        rows_written=pl.when(pl.coalesce(changed).is_not_null()).then(pl.sum_horizontal(changed)),
    )


def _jobs_report(
    job_type: str | None, statement_type: str | None, destination: str | None, tables: str | None
) -> Report:
    listed = _decoded(tables) or []
    if isinstance(listed, str):  # As STRING_AGG joins them for CSV.
        listed = [name.strip() for name in listed.split(",")]
    if isinstance(listed, dict):  # The console's CSV wraps a nested value in its column's name.
        listed = listed.get("referenced_tables", [listed])
    target = _decoded(destination)
    if isinstance(target, dict):
        target = target.get("destination_table", target)
    return job_report(job_type, statement_type, target, listed)


def _decoded(cell: str | None) -> Any:
    return msgspec.json.decode(cell) if cell and cell[0] in "[{" else cell


def _from_documents(raw: pl.DataFrame) -> pl.DataFrame:
    flat = FlatRows(_FLAT)
    records = pick(raw, _DOCUMENT | _NESTED | _BESIDE)
    nested = [name for name in (*_DOCUMENT, *_NESTED) if records[name].count()]
    for record in records.iter_rows(named=True):
        try:
            for name in nested:
                record[name] = _decoded(record[name])
            found = list(_document_rows(record))
        except MALFORMED as error:
            found = [{FAULT: f"it is not laid out as BigQuery's records are: {error}"}]
        for row in found:
            cells = [None if value is None else str(value) for value in map(row.get, _FLAT)]
            flat.add(record[LINE], cells, row.get("report"))
    cell = pl.col(*_FLAT).str.strip_chars()
    rows = flat.frame().with_columns(pl.when(cell != "").then(cell))
    return rows.with_columns(
        per_value(rows["query_tag"], tags_as_object),
        pl.col(REPORT_ONLY).is_not_null(),
        # Audit logs leave out some callers from other organisations. They still read the table.
        pl.lit(True).alias(USERLESS),
        pl.col("job_type").ne("QUERY").fill_null(False).alias(TEXTLESS),
    )


def _document_rows(record: dict[str, Any]) -> Iterator[Row]:
    if entry := record.get("entry") or record.get("protoPayload"):
        entry_id = record.get("insert_id") or record.get("insertId")
        yield from entry_rows(entry, record.get("timestamp"), entry_id)
    elif record.get("jobReference"):
        yield from job_rows(record)
    elif record.get("extra_info"):
        yield from datahub_rows(record)
    elif "page" in record:
        for each in record["page"] or ():
            yield from _document_rows(each)
    else:
        yield {FAULT: "it is neither a job nor an audit log entry"}
