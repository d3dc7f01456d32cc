"""Turns run results and source freshness results into one fact per node."""

from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from ingest.batch import Batch, ReadOptions
from ingest.dbt.artifact import Entries, Row, batch_of, count
from ingest.dbt.metadata import Metadata, check_times, utc
from trail.run_facts import DBT_RESULTS


class Timing(Struct):
    name: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None

    def __post_init__(self) -> None:
        check_times(self.started_at, self.completed_at)


class _Result(Struct):
    unique_id: str
    status: str
    timing: list[Timing] | None = None
    adapter_response: dict[str, Any] | None = None
    message: str | int | None = None
    error: str | int | None = None
    failures: int | None = None
    relation_name: str | None = None
    compiled_code: str | None = None
    max_loaded_at: datetime | None = None

    def __post_init__(self) -> None:
        # For an empty table, dbt gives the first moment of the year 1.
        if self.max_loaded_at and self.max_loaded_at.year in (MINYEAR, MAXYEAR):
            self.max_loaded_at = self.max_loaded_at.replace(tzinfo=UTC)


class _Arguments(Struct, frozen=True):
    which: str | None = None
    rpc_method: str | None = None
    target: str | None = None
    empty: bool | None = None
    full_refresh: bool | None = None
    defer: bool | None = None


class _Results(Struct):
    results: list[Raw]
    elapsed_time: Annotated[float, Meta(ge=0, le=1e8)] | None = None
    args: _Arguments | None = None


def read_results(data: bytes, metadata: Metadata, options: ReadOptions) -> Batch:
    artifact, entries = msgspec.json.decode(data, type=_Results, strict=False), Entries(data)
    args = artifact.args or _Arguments()
    freshness = "/sources/" in metadata.dbt_schema_version
    whole = metadata.time - timedelta(seconds=artifact.elapsed_time or 0), metadata.time
    rows = [
        outcome(result.timing, result.adapter_response, whole)
        | {
            "key": f"{metadata.invocation}/{result.unique_id}",
            "revision": 2,
            "invocation": metadata.invocation,
            "node": result.unique_id,
            "command": "freshness" if freshness else args.which or args.rpc_method,
            "target": args.target,
            "empty": bool(args.empty),
            "full_refresh": bool(args.full_refresh),
            "deferred": bool(args.defer),
            "relation": result.relation_name,
            "status": result.status.lower(),
            "message": str(result.message or result.error or "") or None,
            "failures": count(result.failures),
            "max_loaded_at": result.max_loaded_at and utc(result.max_loaded_at),
            "compiled_code": result.compiled_code,
        }
        for result in entries.listed(artifact.results, _Result)
    ]
    return batch_of(DBT_RESULTS, rows, entries.rejected)


def outcome(
    timing: list[Timing] | None, response: dict[str, Any] | None, whole: tuple[datetime, datetime]
) -> Row:
    """A node's times and its adapter's figures. `whole` stands in where dbt gives no timing."""
    starts = [utc(step.started_at) for step in timing or () if step.started_at]
    ends = [utc(step.completed_at) for step in timing or () if step.completed_at]
    # Early versions drop the timing of the step that failed.
    timed = any(step.name != "compile" and step.completed_at for step in timing or ())
    response = response or {}
    query_id = response.get("query_id") or response.get("job_id")
    return {
        "start_time": min(starts, default=whole[0]),
        "end_time": max(ends) if timed else whole[1],
        "timed": timed,
        "query_id": str(query_id) if query_id else None,
        "rows_affected": count(response.get("rows_affected")),
        "bytes_billed": count(response.get("bytes_billed")),
        "compute_ms": count(response.get("slot_ms")),
    }
