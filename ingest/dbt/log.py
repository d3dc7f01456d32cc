"""Turns dbt's JSON log into the facts that run results hold, under the same keys.

Its statements are not stored: they name no user, and the warehouse's log has each of them. Their
query ids are kept, which ties them to their node.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ingest.batch import Batch, ReadOptions, Rejection
from ingest.dbt.artifact import Row, batch_of, count
from ingest.dbt.metadata import check_times, utc
from ingest.dbt.results import Timing, outcome
from ingest.documents import Documents, Unreadable
from ingest.files import read_blocks, reject
from trail.names import platform_of
from trail.run_facts import DBT_RESULTS

_COMMAND = re.compile(
    r"(?<!\S)(run|build|seed|snapshot|test|retry|clone|compile|generate|show|freshness"
    r"|run-operation)(?!\S)"
)
_USED = {"MainReportArgs", "AdapterRegistered", "CommandCompleted", "SQLQueryStatus"}
_USED |= {"NodeStart", "NodeFinished"}


class _Info(Struct):
    name: str
    invocation_id: str
    ts: datetime

    def __post_init__(self) -> None:
        check_times(self.ts)


class _Relation(Struct):
    relation_name: str | None = None


class _NodeInfo(Struct):
    unique_id: str | None = None
    materialized: str | None = None
    node_relation: _Relation | None = None


class _RunResult(Struct):
    status: str
    message: str | None = None
    num_failures: int | None = None
    timing_info: list[Timing] | None = None
    adapter_response: dict[str, Any] | None = None


class _Data(Struct):
    node_info: _NodeInfo | None = None
    run_result: _RunResult | None = None
    args: dict[str, Any] | None = None
    adapter_name: str | None = None
    command: str | None = None
    query_id: str | None = None


class _Line(Struct):
    info: _Info
    data: Raw = Raw(b"{}")


def _decode(data: bytes) -> tuple[_Info, _Data] | None:
    line = msgspec.json.decode(data, type=_Line)
    if line.info.name not in _USED:
        return None
    return line.info, msgspec.json.decode(line.data, type=_Data, strict=False)


def read_log(path: Path, options: ReadOptions) -> Iterator[Batch]:
    """One batch, since what kind of command ran may be said only on the last line."""
    documents, log = Documents(path, _decode), _Log(options)
    rejected: list[Rejection] = []
    for block in read_blocks(path, options.batch_bytes):
        for line, entry in documents.feed(block):
            if isinstance(entry, Unreadable):
                reject(rejected, line, entry.cause, entry.data[:200])
            elif entry:
                log.note(*entry)
    yield batch_of(DBT_RESULTS, log.rows(), rejected)


class _Log:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._invocations: defaultdict[str, Row] = defaultdict(dict)
        self._nodes: dict[str, Row] = {}

    def rows(self) -> list[Row]:
        return [self._invocations[row["invocation"]] | row for row in self._nodes.values()]

    def note(self, info: _Info, data: _Data) -> None:
        invocation = self._invocations[info.invocation_id]
        if data.adapter_name:
            invocation["origin"] = self._options.origin(platform_of(data.adapter_name))
        typed = str((data.args or {}).get("invocation_command", ""))
        if typed:
            words = typed.split()
            invocation["empty"] = "--empty" in words
            invocation["full_refresh"] = "--full-refresh" in words or "-f" in words
            invocation["deferred"] = "--defer" in words
        if command := _COMMAND.search(data.command or typed):
            invocation["command"] = command[1]
        if data.node_info and data.node_info.unique_id:
            self._note_node(info, data, data.node_info)

    def _note_node(self, info: _Info, data: _Data, node: _NodeInfo) -> None:
        key, time = f"{info.invocation_id}/{node.unique_id}", utc(info.ts)
        row = self._nodes.setdefault(
            key,
            {
                "key": key,
                "revision": 0,
                "invocation": info.invocation_id,
                "node": node.unique_id,
                "relation": (node.node_relation and node.node_relation.relation_name) or None,
                "materialized": node.materialized or None,
                "start_time": time,
                "status": "running",
            },
        )
        if data.query_id:
            row.setdefault("logged_query_ids", []).append(data.query_id)
        if result := data.run_result:
            row |= outcome(result.timing_info, result.adapter_response, (row["start_time"], time))
            row |= {"revision": 1, "timed": True, "status": result.status.lower()}
            row |= {"message": result.message or None, "failures": count(result.num_failures)}
