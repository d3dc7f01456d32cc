"""Turns decoded events into facts, wherever they came from."""

import re
from hashlib import blake2b

import polars as pl
from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import astuple

from ingest.batch import Batch, ReadOptions, Rejection
from ingest.documents import UNDECODABLE, Unreadable
from ingest.files import reject
from ingest.flat_rows import FlatRows
from ingest.forms.frame import LINE
from ingest.openlineage import spec
from ingest.openlineage.datasets import datasets_of, tag_value
from ingest.openlineage.naming import mention
from ingest.times import parse_times
from trail.facts import TEXT, WHOLE
from trail.names import platform_of
from trail.namespaces import locate, without_login
from trail.run_facts import LINEAGE_EVENTS

_RUN_STATES = {"START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"}
_IDENTIFYING = re.compile(rb'"(?:eventType|eventTime|runId)"\s*:\s*"[^"]{0,64}"')
_NO_RUN_FACETS, _NO_JOB_FACETS = spec.RunFacets(), spec.JobFacets()


class _Row(Struct, omit_defaults=True, gc=False):
    time: str
    event_type: str
    run_id: str | None = None
    job_namespace: str | None = None
    job: str | None = None
    integration: str | None = None
    job_type: str | None = None
    parent_run_id: str | None = None
    parent_job: str | None = None
    root_job: str | None = None
    origin: str | None = None
    query_id: str | None = None
    text: str | None = None
    error: str | None = None
    dbt_invocation: str | None = None
    dbt_node: str | None = None
    repository: str | None = None
    code_path: str | None = None
    code_version: str | None = None
    rows_written: int | None = None
    row_counts: str | None = None
    tags: str | None = None
    owners: str | None = None


class EventBatch:
    """Collects events, and hands them over as one batch."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._rows = FlatRows(_Row.__struct_fields__)
        self._keys: list[str] = []
        self._written: list[int | None] = []
        self._rejected: list[Rejection] = []

    def add(self, line: int, event: spec.Event | Unreadable) -> None:
        if isinstance(event, Unreadable):
            self._reject(line, event.cause, event.data)
            return
        try:
            row = _row(event)
            datasets = datasets_of(event, from_dbt=row.integration == "DBT")
        except (ValueError, *UNDECODABLE) as error:
            self._reject(line, str(error), encode(event))
            return
        row.origin = _sql_origin(event, datasets.engines)
        self._keys.append(blake2b(encode(row) + datasets.digest, digest_size=16).hexdigest())
        self._written.append(row.rows_written)
        row.rows_written = None  # The other cells are text.
        self._rows.add(line, astuple(row), datasets.report)

    def finish(self, progress: float | None = None) -> Batch:
        rows = self._rows.frame().with_columns(
            key=pl.Series(self._keys, dtype=TEXT),
            rows_written=pl.Series(self._written, dtype=WHOLE),
        )
        times = parse_times(rows["time"], self._options)
        for line, written in rows.filter(times.is_null()).select(LINE, "time").iter_rows():
            cause = f"eventTime {written[:64]!r} is not a time"
            self._reject(line, cause, encode({"eventTime": written}))
        rows = rows.with_columns(time=times).drop(LINE).drop_nulls("time")
        return Batch(LINEAGE_EVENTS, rows, sorted(self._rejected), progress)

    def _reject(self, line: int, cause: str, data: bytes) -> None:
        # The rest may be facets of environment variables and passwords, which nothing can scrub.
        reject(self._rejected, line, cause, b", ".join(_IDENTIFYING.findall(data)[:4]))


def _row(event: spec.Event) -> _Row:
    row = _Row(event.event_time, _event_type(event))
    if event.job is None:
        return row
    row.job_namespace, row.job = event.job.namespace, event.job.name
    job, run = event.job.facets or _NO_JOB_FACETS, _NO_RUN_FACETS
    if event.run:
        row.run_id, run = event.run.run_id.lower(), event.run.facets or _NO_RUN_FACETS
    if job.job_type:
        row.integration, row.job_type = job.job_type.integration, job.job_type.job_type
    elif (event.producer or "").endswith("integration/dbt"):
        row.integration = "DBT"
    if parent := run.parent or run.parent_run:
        row.parent_run_id = parent.run.run_id.lower() if parent.run and parent.run.run_id else None
        row.parent_job = parent.job.name if parent.job else None
        row.root_job = parent.root.job.name if parent.root and parent.root.job else None
    if run.external_query and run.external_query.external_query_id:
        row.query_id = str(run.external_query.external_query_id)
    if failure := run.error_message or run.spark_exception:
        row.error = failure.message
    if code := job.source_code_location:
        row.repository = without_login(code.repo_url or code.url or "") or None
        row.code_path, row.code_version = code.path, code.version
    if job.ownership and job.ownership.owners:
        row.owners = encode([owner.name for owner in job.ownership.owners]).decode()
    row.text = (job.sql.query or None) if job.sql else None
    row.dbt_invocation = run.dbt_run.invocation_id if run.dbt_run else None
    row.dbt_node = job.dbt_node.unique_id if job.dbt_node else None
    row.tags = _tags(job.tags, run.tags)
    _count_rows(row, event.outputs or ())
    return row


def _event_type(event: spec.Event) -> str:
    if event.run is None:
        if event.job is None and event.dataset is None:
            raise ValueError("the event has no run, job or dataset")
        return "JOB" if event.job else "DATASET"
    if event.job is None or not event.run.run_id:
        raise ValueError("a run event needs a job and a runId")
    state = (event.event_type or "OTHER").upper()
    if state not in _RUN_STATES:
        raise ValueError(f"eventType {state[:64]!r} is none of {', '.join(sorted(_RUN_STATES))}")
    return state


def _tags(*facets: spec.Tags | None) -> str | None:
    tags = {
        tag.key: tag_value(tag)
        for facet in facets
        if facet and facet.tags
        for tag in facet.tags
        if tag.source != "OPENLINEAGE_CLIENT"
    }
    return encode(tags, order="sorted").decode() if tags else None


def _count_rows(row: _Row, outputs: tuple[spec.Dataset, ...]) -> None:
    counts = [
        (output, count)
        for output in outputs
        if output.output_facets
        and (statistics := output.output_facets.output_statistics)
        and (count := statistics.row_count) is not None
        and 0 <= count < 1 << 63
    ]
    if counts and len(outputs) == 1:
        row.rows_written = counts[0][1]
    elif counts:
        named = [(mention(output.namespace, output.name), count) for output, count in counts]
        row.row_counts = encode(named).decode()


def _sql_origin(event: spec.Event, origins: tuple[str, ...]) -> str | None:
    """The engine that the facets name, made exact by a dataset on that platform."""
    run = (event.run and event.run.facets) or _NO_RUN_FACETS
    job = (event.job and event.job.facets) or _NO_JOB_FACETS
    named = (run.external_query and run.external_query.source) or (job.sql and job.sql.dialect)
    if not named and job.job_type and job.job_type.integration == "SPARK":
        named = "spark"
    if not named:
        return origins[0] if origins else None
    origin = locate(named)[0]
    if ":" in origin:
        return origin
    platform = platform_of(origin)
    return next((one for one in origins if platform_of(one) == platform), platform)
