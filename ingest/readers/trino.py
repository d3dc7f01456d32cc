"""Reads the events of Trino's listeners, decoding only the few fields that matter."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import polars as pl

from ingest.batch import Batch, ReadOptions
from ingest.files import read_head, reject
from ingest.flat_rows import STEP_BYTES, FlatRows, in_batches
from ingest.forms.documents import Documents, is_json, read_documents
from ingest.forms.objects import json_fault
from ingest.history.statements import Layout, to_batch
from ingest.history.trino_event import Context, Envelope, Event, Failure, Metadata
from ingest.history.trino_tables import report_of
from ingest.records import Records
from ingest.sniff import wrong_kind

LAYOUT = Layout(
    "trino",
    {
        "query_id": ["metadata.queryId"],
        "user": ["context.user"],
        "start_time": ["createTime"],
        "text": ["metadata.query"],
    },
    needs=(),
)
_SECONDS = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")
_DECODER = msgspec.json.Decoder(Event, strict=False)
_ENVELOPE_DECODER = msgspec.json.Decoder(Envelope, strict=False)
_NO_FAILURE = Failure()


def read(path: Path, options: ReadOptions) -> Iterator[Batch]:
    head = read_head(path)
    if head.strip(b"[] \r\n\t") and not (is_json(head) and b'"queryId"' in head):
        raise wrong_kind(path, "trino", "it is not JSON with a metadata.queryId")
    steps = read_documents(path, min(options.batch_bytes, STEP_BYTES))
    for parts in in_batches(steps, options):
        yield _convert(parts, options)


def trimmed(event: bytes) -> bytes:
    """Without its plans, which are too large for a broker. An unreadable event is left as it is."""
    try:
        return msgspec.json.encode(_decode(event))
    except (ValueError, RecursionError):
        return event


def convert(documents: Documents, options: ReadOptions) -> Batch:
    return _convert([documents], options)


def _convert(parts: Iterable[Documents], options: ReadOptions) -> Batch:
    flat, rejected, progress = FlatRows(_COLUMNS), [], None
    for documents in parts:
        rejected += documents.rejected
        progress = documents.progress
        for line, text in documents.numbered():
            try:
                event = _decode(text)
            except (ValueError, RecursionError) as error:
                reject(rejected, line, json_fault(error), text)
            else:
                flat.add(line, _row(event, options).values(), report_of(event))
    texts = pl.selectors.string()
    rows = flat.frame().with_columns(pl.when(texts != "").then(texts))
    records = Records(rows, rejected, progress)
    return to_batch(rows, records, LAYOUT, options, options.origin("trino"))


def _decode(text: bytes) -> Event:
    try:
        return _DECODER.decode(text)
    except msgspec.ValidationError:
        if event := _ENVELOPE_DECODER.decode(text).event_payload:
            return event
        raise


def _row(event: Event, options: ReadOptions) -> dict[str, str | None]:
    metadata, context, statistics = event.metadata, event.context, event.statistics
    failure = event.failure_info or _NO_FAILURE
    code = failure.error_code.name if failure.error_code else None
    state = metadata.query_state if event.end_time else "running"
    user = context.original_user or context.user
    return {
        "query_id": metadata.query_id,
        "session_id": metadata.transaction_id,
        "user": user,
        "role": context.user if context.user != user else None,
        "application": context.source,
        "database": (context.catalog or options.database or "").lower(),
        "schema": (context.schema or "").lower(),
        "start_time": _text(event.create_time),
        "end_time": _text(event.end_time),
        "status": "denied" if code == "PERMISSION_DENIED" else state,
        "error": failure.failure_message or code,
        "text": metadata.prepared_query or metadata.query,
        "parameters": metadata.prepared_query and metadata.query,
        "query_tag": json.dumps(sorted(context.client_tags)) if context.client_tags else None,
        "rows_returned": None if metadata.update_type else _text(statistics.output_rows),
        "rows_written": _text(statistics.written_rows) if metadata.update_type else None,
        "bytes_scanned": _text(statistics.physical_input_bytes),
        "warehouse": ".".join(context.resource_group_id or ()),
        "execution_ms": _milliseconds(statistics.execution_time),
        "compute_ms": _milliseconds(statistics.cpu_time),
        "statement_type": metadata.update_type or context.query_type,
    }


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _milliseconds(duration: float | str | None) -> str | None:
    if isinstance(duration, str) and (parts := _SECONDS.fullmatch(duration)):
        hours, minutes, seconds = map(float, parts.groups("0"))
        duration = hours * 3600 + minutes * 60 + seconds
    return f"{duration * 1000:.0f}" if isinstance(duration, float) else duration


_COLUMNS = list(_row(Event(Metadata(""), Context()), ReadOptions()))
