"""Write the statements of a Snowflake history as each other source would have logged them."""

import csv
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

Record = dict[str, Any]

_SOURCE = re.compile(r"(?:FROM|JOIN) (\w+\.\w+\.\w+) AS (\w)")
_TARGET = re.compile(r"(?:INTO|TABLE) (\w+\.\w+\.\w+)")
_COLUMN = re.compile(r"\b([fdr])\.(\w+)")


class Statement(NamedTuple):
    number: int
    text: str
    verb: str
    user: str
    pid: int
    start: datetime
    milliseconds: int

    @property
    def end(self) -> datetime:
        return self.start + timedelta(milliseconds=self.milliseconds)

    @property
    def digest(self) -> str:
        return hashlib.blake2b(b"%d" % self.number, digest_size=20).hexdigest()

    def reads(self) -> dict[str, list[str]]:
        """Each table, with its columns."""
        columns = dict.fromkeys(_COLUMN.findall(self.text))
        return {
            table: [name for owner, name in columns if owner == alias]
            for table, alias in _SOURCE.findall(self.text)
        }

    def target(self) -> str | None:
        return None if self.verb == "SELECT" else _TARGET.findall(self.text)[0]


def read_statements(history: Path) -> list[Statement]:
    rows = pl.read_csv(history).select(
        pl.int_range(pl.len()),
        *("QUERY_TEXT", "QUERY_TYPE"),
        pl.col("USER_NAME").str.to_lowercase(),
        pl.col("SESSION_ID").rank("dense") + 1000,
        pl.col("START_TIME").str.to_datetime("%F %T%.f %z").dt.replace_time_zone(None),
        "TOTAL_ELAPSED_TIME",
    )
    return list(map(Statement._make, rows.iter_rows()))


def _stamp(time: datetime, between: str = " ") -> str:
    return time.isoformat(between, "milliseconds")


def _sql(statement: Statement) -> Record:
    return {
        **{"query_id": statement.number, "user": statement.user, "query_text": statement.text},
        **{"start_time": _stamp(statement.start), "end_time": _stamp(statement.end)},
        **{"database": "analytics", "schema": "marts", "session_id": statement.pid, "status": "ok"},
    }


def _bigquery_parts(statement: Statement) -> tuple[str, str]:
    """The kind of statement, and its destination, which a plain SELECT has too."""
    hidden = hashlib.blake2b(statement.user.encode(), digest_size=20).hexdigest()
    kind = statement.verb.replace("CREATE", "CREATE_TABLE_AS_SELECT")
    return kind, statement.target() or f"analytics._{hidden}.anon{statement.digest}"


def _bigquery_job(statement: Statement) -> Record:
    def table(name: str) -> Record:
        return dict(zip(("project_id", "dataset_id", "table_id"), name.split("."), strict=True))

    kind, destination = _bigquery_parts(statement)
    start = f"{_stamp(statement.start)} UTC"
    return {
        **{"creation_time": start, "project_id": "analytics", "project_number": "381620945117"},
        **{"user_email": f"{statement.user}@example.com", "job_id": f"job_{statement.digest[:27]}"},
        **{"job_type": "QUERY", "statement_type": kind, "priority": "INTERACTIVE"},
        **{"start_time": start, "end_time": f"{_stamp(statement.end)} UTC"},
        **{"query": statement.text, "state": "DONE", "cache_hit": False},
        "total_bytes_processed": str(statement.milliseconds * 40_961),
        "total_bytes_billed": str(statement.milliseconds << 20),
        "total_slot_ms": str(statement.milliseconds * 7),
        "destination_table": table(destination),
        "referenced_tables": [table(name) for name in statement.reads()],
        "labels": [{"key": "team", "value": f"team_{statement.pid % 12}"}],
    }


def _bigquery_entry(statement: Statement) -> Record:
    def table(name: str) -> str:
        return "projects/{}/datasets/{}/tables/{}".format(*name.split("."))

    kind, destination = _bigquery_parts(statement)
    name = f"projects/analytics/jobs/job_{statement.digest[:27]}"
    start, end = (f"{_stamp(time, 'T')}Z" for time in (statement.start, statement.end))
    query = {
        **{"createDisposition": "CREATE_IF_NEEDED", "destinationTable": table(destination)},
        **{"priority": "QUERY_INTERACTIVE", "query": statement.text, "statementType": kind},
        "writeDisposition": "WRITE_TRUNCATE",
    }
    totals = {
        **{"billingTier": 1, "outputRowCount": str(statement.number % 1000)},
        "referencedTables": [table(name) for name in statement.reads()],
        "totalBilledBytes": str(statement.milliseconds << 20),
        "totalProcessedBytes": str(statement.milliseconds * 40_961),
    }
    job = {
        "jobConfig": {"queryConfig": query, "type": "QUERY"},
        "jobName": name,
        "jobStats": {"createTime": start, "endTime": end, "queryStats": totals, "startTime": start},
        "jobStatus": {"jobState": "DONE"},
    }
    allowed = {"granted": True, "permission": "bigquery.jobs.create", "resource": "projects/a"}
    return {
        "insertId": statement.digest[:12],
        "logName": "projects/analytics/logs/cloudaudit.googleapis.com%2Fdata_access",
        "operation": {"id": name, "last": True, "producer": "bigquery.googleapis.com"},
        "protoPayload": {
            "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
            "authenticationInfo": {"principalEmail": f"{statement.user}@example.com"},
            "authorizationInfo": [allowed],
            "metadata": {
                "@type": "type.googleapis.com/google.cloud.audit.BigQueryAuditMetadata",
                "jobChange": {"after": "DONE", "job": job},
            },
            "methodName": "google.cloud.bigquery.v2.JobService.InsertJob",
            "requestMetadata": {"callerIp": "203.0.113.1", "callerSuppliedUserAgent": "gl-python"},
            **{"resourceName": name, "serviceName": "bigquery.googleapis.com", "status": {}},
        },
        "receiveTimestamp": end,
        "resource": {"labels": {"location": "US"}, "type": "bigquery_project"},
        **{"severity": "INFO", "timestamp": end},
    }


def _redshift_row(statement: Statement) -> Record:
    """SYS_QUERY_HISTORY pads its text columns, and spells a line break out."""
    return {
        **{"user_id": statement.pid % 300 + 100, "username": statement.user.ljust(32)},
        **{"query_id": statement.number + 1, "query_label": "default".ljust(32)},
        **{"transaction_id": statement.number + 5000, "session_id": statement.pid},
        **{"database_name": "analytics".ljust(32), "query_type": statement.verb.ljust(32)},
        **{"status": "success".ljust(10), "result_cache_hit": "f"},
        **{"start_time": _stamp(statement.start), "end_time": _stamp(statement.end)},
        "elapsed_time": statement.milliseconds * 1000,
        "execution_time": statement.milliseconds * 900,
        **{"error_message": None, "returned_rows": statement.number % 1000},
        "query_text": statement.text.replace("\n", "\\n"),
    }


def _redshift_line(statement: Statement) -> str:
    return (
        f"'{statement.start.isoformat('T', 'seconds')}Z UTC [ db=analytics user={statement.user} "
        f"pid={statement.pid} userid={statement.pid % 300 + 100} xid={statement.number + 5000} ]' "
        f"LOG: {statement.text}\n"
    )


def _databricks(statement: Statement) -> Record:
    user = f"{statement.user}@example.com"
    compute = {"type": "WAREHOUSE", "cluster_id": None, "warehouse_id": f"{statement.pid % 5:016x}"}
    return {
        **{"workspace_id": 6051921418418893, "statement_id": statement.digest[:36]},
        **{"session_id": f"{statement.pid:036x}", "execution_status": "FINISHED"},
        **{"compute": msgspec.json.encode(compute).decode(), "executed_by": user},
        **{"statement_text": statement.text, "statement_type": statement.verb},
        **{"error_message": None, "client_application": "Databricks SQL Editor"},
        "total_duration_ms": statement.milliseconds,
        "execution_duration_ms": statement.milliseconds - 20,
        "total_task_duration_ms": statement.milliseconds * 7,
        "start_time": f"{_stamp(statement.start, 'T')}+00:00",
        "end_time": f"{_stamp(statement.end, 'T')}+00:00",
        **{"produced_rows": statement.number % 1000, "read_bytes": statement.milliseconds * 40_961},
        **{"from_result_cache": "false", "executed_as": user},
    }


_TRINO_TIMES = "cpu wall queued scheduled analysis planning execution inputBlocked outputBlocked"
_TRINO_COUNTS = "peakUserMemory physicalInput processedInput internalNetwork total output written"
_TRINO_STATISTICS = [
    *(f"{name}Time" for name in _TRINO_TIMES.split()),
    *(name + unit for name in _TRINO_COUNTS.split() for unit in ("Bytes", "Rows")),
]


def _trino(statement: Statement) -> Record:
    """An event without its plans, which are a hundred times as large as the rest."""

    def table(name: str, catalog: str) -> Record:
        return dict(zip((catalog, "schema", "table"), name.split("."), strict=True))

    query_id = f"{statement.start:%Y%m%d_%H%M%S}_{statement.number % 100_000:05}_6bg2w"
    reads, target = statement.reads(), statement.target()
    tables = [
        table(name, "catalog")
        | {"authorization": statement.user, "filters": [], "directlyReferenced": True}
        | {"columns": [{"column": column} for column in columns]}
        for name, columns in reads.items()
    ]
    scanned = {"physicalInputBytes": statement.number * 41, "physicalInputRows": statement.number}
    inputs = [
        table(name, "catalogName") | {"columns": columns, "connectorMetrics": {}} | scanned
        for name, columns in reads.items()
    ]
    written = [
        {"columnName": each, "sourceColumns": [table(name, "catalog") | {"columnName": each}]}
        for name, columns in reads.items()
        for each in columns
    ]
    output = {"output": table(target, "catalogName") | {"columns": written}} if target else {}
    update = {"updateType": statement.verb.replace("CREATE", "CREATE TABLE")} if target else {}
    return {
        "metadata": {
            **{"queryId": query_id, "transactionId": statement.digest[:36], **update},
            **{"query": statement.text, "queryState": "FINISHED", "tables": tables},
            **{"routines": [], "uri": f"http://trino.example.com:8080/v1/query/{query_id}"},
        },
        "statistics": {
            name: statement.milliseconds / 1000 if name.endswith("Time") else statement.milliseconds
            for name in _TRINO_STATISTICS
        },
        "context": {
            **dict.fromkeys(("user", "originalUser", "principal"), statement.user),
            **{"enabledRoles": [], "groups": [], "remoteClientAddress": "203.0.113.1"},
            **{"userAgent": "Trino Python Client/0.341.0", "source": "trino-python-client"},
            **{"clientTags": [], "timezone": "UTC", "catalog": "analytics", "schema": "marts"},
            **{"resourceGroupId": ["global"], "sessionProperties": {}, "serverVersion": "434"},
            **{"queryType": "INSERT" if target else "SELECT", "retryPolicy": "NONE"},
        },
        "ioMetadata": {"inputs": inputs, **output},
        "warnings": [],
        **dict.fromkeys(("createTime", "executionStartTime"), f"{_stamp(statement.start, 'T')}Z"),
        "endTime": f"{_stamp(statement.end, 'T')}Z",
    }


def _duckdb_context(statement: Statement) -> Record:
    return {
        **{"context_id": 3 * statement.number + 7, "scope": "CONNECTION"},
        **{"connection_id": statement.pid, "transaction_id": statement.number + 2},
        **{"query_id": statement.number + 2, "thread_id": None},
    }


def _duckdb_entry(statement: Statement) -> Record:
    return {
        **{"context_id": 3 * statement.number + 7, "timestamp": f"{statement.start}+00"},
        **{"type": "QueryLog", "log_level": "INFO", "message": statement.text},
    }


def _postgres_record(statement: Statement) -> Record:
    """With log_min_duration_statement = 0."""
    return {
        **{"timestamp": f"{_stamp(statement.end)} UTC", "user": statement.user},
        **{"dbname": "analytics", "pid": statement.pid, "remote_host": "203.0.113.1"},
        **{"remote_port": 55832, "session_id": f"69f3ed00.{statement.pid:x}"},
        **{"line_num": statement.number, "ps": statement.verb},
        **{"session_start": "2026-05-01 00:00:00 UTC", "vxid": "3/0", "txid": 0},
        "error_severity": "LOG",
        "message": f"duration: {statement.milliseconds}.125 ms  statement: {statement.text}",
        **{"application_name": "psql", "backend_type": "client backend", "query_id": 0},
    }


def _postgres_line(statement: Statement) -> str:
    line = "{timestamp} [{pid}] {user}@{dbname} LOG:  {message}"
    return line.format_map(_postgres_record(statement)).replace("\n", "\n\t") + "\n"


def _postgres_csv_line(statement: Statement) -> str:
    line = (
        '{timestamp},"{user}","{dbname}",{pid},"{remote_host}:{remote_port}",{session_id},'
        '{line_num},"{ps}",{session_start},{vxid},0,LOG,00000,"{message}",,,,,,,,,'
        '"{application_name}","{backend_type}",,0\n'
    )
    record = _postgres_record(statement)
    return line.format_map(record | {"message": record["message"].replace('"', '""')})


def _as_text(line: Callable[[Statement], str], path: Path, statements: Iterable[Statement]) -> None:
    with path.open("w") as file:
        file.writelines(map(line, statements))


def _as_json(row: Callable[[Statement], Record], path: Path, every: Iterable[Statement]) -> None:
    _as_text(lambda statement: msgspec.json.encode(row(statement)).decode() + "\n", path, every)


def _as_csv(row: Callable[[Statement], Record], path: Path, every: Iterable[Statement]) -> None:
    records: Iterator[Record] = map(row, every)
    first = next(records)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([first.keys(), first.values()])
        writer.writerows(record.values() for record in records)


class Format(NamedTuple):
    kind: str
    files: dict[str, Callable[[Path, list[Statement]], None]]


FORMATS = {
    "sql": Format("sql", {"rows.csv": partial(_as_csv, _sql)}),
    "bigquery-jobs": Format("bigquery", {"jobs.jsonl": partial(_as_json, _bigquery_job)}),
    "bigquery-audit": Format("bigquery", {"audit.jsonl": partial(_as_json, _bigquery_entry)}),
    "redshift-sys": Format("redshift", {"sys.csv": partial(_as_csv, _redshift_row)}),
    "redshift-log": Format("redshift", {"activity.log": partial(_as_text, _redshift_line)}),
    "databricks": Format("databricks", {"history.csv": partial(_as_csv, _databricks)}),
    "trino": Format("trino", {"events.jsonl": partial(_as_json, _trino)}),
    "duckdb": Format(
        "duckdb",
        {
            "duckdb_log_contexts.csv": partial(_as_csv, _duckdb_context),
            "duckdb_log_entries.csv": partial(_as_csv, _duckdb_entry),
        },
    ),
    "postgres-stderr": Format("postgres", {"pg.log": partial(_as_text, _postgres_line)}),
    "postgres-csvlog": Format("postgres", {"pg.csv": partial(_as_text, _postgres_csv_line)}),
    "postgres-jsonlog": Format("postgres", {"pg.json": partial(_as_json, _postgres_record)}),
}


def write_format(name: str, folder: Path, statements: list[Statement]) -> None:
    folder.mkdir()
    for file, write in FORMATS[name].files.items():
        write(folder / file, statements)
