"""Flattens BigQuery's nested records: REST jobs, audit log entries and DataHub's query log."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

import msgspec

from ingest.history.bigquery_tables import job_report, table
from ingest.history.reports import encode
from ingest.history.statements import REPORT_ONLY
from ingest.remembered import Remembered
from trail.reports import Report, Touched

Document = dict[str, Any]
Row = dict[str, Any]

_JOB_NAME = re.compile(r"projects/([^/]+)/(?:locations/[^/]+/)?jobs/([^/]+)")
_PERMISSION_DENIED = "7"
_ON_DEMAND = "unreserved"
_JOBS_IN_ENTRY = (
    ("metadata", "jobChange", "job"),
    ("metadata", "jobInsertion", "job"),
    ("serviceData", "jobCompletedEvent", "job"),
    ("serviceData", "jobInsertResponse", "resource"),
    ("serviceData", "jobQueryResponse", "job"),
)
_CONFIGURATIONS = {
    "QUERY": ("query", "queryConfig"),
    "LOAD": ("load", "loadConfig"),
    "COPY": ("copy", "tableCopy", "tableCopyConfig"),
    "EXTRACT": ("extract", "extractConfig"),
}
_REPORTS = Remembered[bytes, str | None](
    lambda given: encode(job_report(**msgspec.json.decode(given))),
    lambda given, report: len(given) + len(report or ""),
)


def dig(document: Any, *keys: str) -> Any:
    """The value of the first key that has one."""
    if document:
        for key in keys:
            if (value := document.get(key)) or value == 0:
                return value
    return None


def job_rows(job: Document, user: str | None = None) -> Iterator[Row]:
    """A job. The REST API and the two layouts of audit log differ only in their names."""
    configuration = dig(job, "configuration", "jobConfig", "jobConfiguration") or {}
    if dig(configuration, "dryRun"):
        return
    kinds = ((kind, dig(configuration, *keys)) for kind, keys in _CONFIGURATIONS.items())
    job_type, details = next(((kind, found) for kind, found in kinds if found), ("QUERY", {}))
    statistics = dig(job, "statistics", "jobStats", "jobStatistics") or {}
    totals = {**statistics, **(dig(statistics, "query", "queryStats") or {})}
    statement_type = dig(details, "statementType") or dig(totals, "statementType")
    status = dig(job, "status", "jobStatus") or job
    error = dig(status, "errorResult", "error")
    project, job_id = _job_name(dig(job, "jobReference", "jobName"))
    default = dig(details, "defaultDataset") or {}
    if isinstance(default, str):
        default = dict(zip(("projectId", "datasetId"), default.split("/")[1::2], strict=True))
    parent = dig(statistics, "parentJobName")
    report = _report(
        job_type=job_type,
        statement_type=statement_type,
        destination=dig(totals, "ddlTargetTable") or dig(details, "destinationTable"),
        tables=dig(totals, "referencedTables") or _one_or_many(details, "sourceTable"),
        views=dig(totals, "referencedViews") or (),
        source_uris=_one_or_many(details, "sourceUri"),
        destination_uris=_one_or_many(details, "destinationUri"),
        disposition=dig(details, "writeDisposition"),
    )
    changed = dig(totals, "numDmlAffectedRows")
    labels = dig(configuration, "labels")
    reservation = dig(statistics, "reservation_id", "reservation")
    yield {
        "project": project,
        "query_id": job_id,
        "parent_query_id": _job_name(parent)[1] if parent else dig(statistics, "parentJobId"),
        "session_id": dig(dig(statistics, "sessionInfo"), "sessionId"),
        "user": user or dig(job, "user_email", "principal_subject"),
        "database": dig(default, "projectId") or project,
        "schema": dig(default, "datasetId"),
        "start_time": dig(statistics, "startTime", "creationTime", "createTime"),
        "end_time": dig(statistics, "endTime"),
        "status": _outcome(dig(status, "state", "jobState"), error),
        "error": dig(error, "message", "reason"),
        "text": dig(details, "query"),
        "truncated": dig(details, "queryTruncated"),
        "query_tag": labels and msgspec.json.encode(labels).decode(),
        "rows_returned": dig(totals, "outputRowCount", "queryOutputRowCount"),
        "rows_written": dig(dig(totals, "load"), "outputRows") if changed is None else changed,
        "bytes_scanned": dig(totals, "totalBytesProcessed", "totalProcessedBytes"),
        "bytes_billed": dig(totals, "totalBytesBilled", "totalBilledBytes"),
        "compute_ms": dig(totals, "totalSlotMs"),
        "warehouse": None if reservation == _ON_DEMAND else reservation,
        "cache_hit": dig(totals, "cacheHit"),
        "statement_type": statement_type,
        "job_type": job_type,
        "report": report,
    }


def entry_rows(payload: Document, time: Any, entry_id: str | None) -> Iterator[Row]:
    """An audit log entry: a job, what a job did to one table, or an access without a job."""
    if "metadataJson" in payload or "servicedata_v1_bigquery" in payload:  # From a log sink.
        metadata = msgspec.json.decode(payload.get("metadataJson") or "null")
        legacy = payload.get("servicedata_v1_bigquery")
        payload = {**payload, "metadata": metadata, "serviceData": legacy}
    user = dig(dig(payload, "authenticationInfo"), "principalEmail", "principalSubject")
    if job := next(filter(None, (reduce(dig, path, payload) for path in _JOBS_IN_ENTRY)), None):
        job = {**job, "jobName": dig(job, "jobName") or payload.get("resourceName")}
        for row in job_rows(job, user):
            row["start_time"] = row["start_time"] or time
            yield row
            if scanned := payload.get("serviceData") and encode(_legacy_reads(payload)):
                known = {name: row[name] for name in ("project", "query_id", "user", "start_time")}
                yield {**known, "report": scanned, REPORT_ONLY: True}
        return
    resource = payload.get("resourceName") or ""
    event, report = _table_event(payload, resource)
    if not (encoded := encode(report)):
        return
    row = {"user": user, "start_time": time, "report": encoded}
    if job_name := dig(event, "jobName"):
        project, job_id = _job_name(job_name)
        yield {**row, "project": project, "query_id": job_id, REPORT_ONLY: True}
    else:
        status = dig(payload, "status")
        error = status if dig(status, "code") else None
        yield {
            **row,
            "project": resource.split("/")[1],
            "query_id": entry_id,
            "entry_time": time,  # An entry's id is unique only together with its time.
            "end_time": time,
            "status": _outcome("DONE", error),
            "error": dig(error, "message"),
            "statement_type": dig(event, "reason"),
        }


def datahub_rows(record: Document) -> Iterator[Row]:
    """A query as DataHub's BigQuery source saves it."""
    job = record["extra_info"]
    report = _report(
        job_type="QUERY",
        statement_type=job.get("statement_type"),
        destination=job.get("destination_table"),
        tables=job.get("referenced_tables") or (),
    )
    yield {
        "project": record.get("default_db"),
        "query_id": job.get("job_id"),
        "session_id": record.get("session_id"),
        "user": (record.get("user") or "").removeprefix("urn:li:corpuser:"),
        "database": record.get("default_db"),
        "start_time": record.get("timestamp"),
        "text": record.get("query"),
        "statement_type": job.get("statement_type"),
        "report": report,
    }


def _report(**job: Any) -> str | None:
    # Every plain SELECT has a destination of its own, and would so need a report of its own.
    if job["statement_type"] == "SELECT" and not table(job["destination"]):
        job["destination"] = None
    return _REPORTS[msgspec.json.encode(job)]


def _table_event(payload: Document, resource: str) -> tuple[Document | None, Report]:
    dataset = table(resource) if re.match(r"projects/.+/tables/", resource) else None
    if dataset is None:
        return None, Report()
    metadata = dig(payload, "metadata") or {}
    if (event := metadata.get("tableDataRead")) is not None:
        if event.get("reason") in ("GET_QUERY_RESULTS_REQUEST", "QUERY_REQUEST"):
            return None, Report()  # The job's own results, on their way to its client.
        # Part of the list would pass for all of it, and hide who read the other columns.
        columns = None if event.get("fieldsTruncated") else _fields(event, "fields")
        return event, Report((Touched(dataset, columns),))
    if (event := metadata.get("tableDataChange")) is not None:
        return event, Report(writes=(Touched(dataset),))
    if (event := metadata.get("tableDeletion")) is not None:
        return event, Report(writes=(Touched(dataset, verb="drop"),))
    # A job's own entry tells better what it created.
    if (event := metadata.get("tableCreation")) is not None and not event.get("jobName"):
        view = bool(dig(dig(event, "table"), "view"))
        created = Touched(dataset, verb="create_view" if view else "create", view=view)
        return event, Report(writes=(created,))
    method = (payload.get("methodName") or "").lower()
    if method.endswith(("tabledataservice.list", ".createreadsession")):
        return None, Report((Touched(dataset),))
    return None, Report()


def _legacy_reads(payload: Document) -> Report:
    events = dig(dig(payload, "serviceData"), "tableDataReadEvents") or ()
    return Report(
        tuple(
            Touched(dataset, _fields(event, "referencedFields"))
            for event in events
            if (dataset := table(event.get("tableName")))
        )
    )


def _fields(event: Document, key: str) -> tuple[str, ...] | None:
    """Top-level columns: reading `address.city` is reading `address`."""
    return tuple(sorted({name.split(".")[0].lower() for name in event.get(key) or ()})) or None


def _one_or_many(details: Document, key: str) -> list[Any]:
    return dig(details, f"{key}s") or ([one] if (one := dig(details, key)) else [])


def _job_name(name: Document | str | None) -> tuple[str | None, str | None]:
    if isinstance(name, str):
        found = _JOB_NAME.match(name)
        return (found[1], found[2]) if found else (None, None)
    return dig(name, "projectId"), dig(name, "jobId")


def _outcome(state: str | None, error: Document | None) -> str | None:
    """A job that failed is DONE too."""
    if not dig(error, "message", "reason", "code"):
        return state
    refused = str(dig(error, "reason", "code")) in ("accessDenied", _PERMISSION_DENIED)
    return "denied" if refused else "failed"
