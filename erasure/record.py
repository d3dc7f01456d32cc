"""Records what a pass did: in the ledger, in the trail, and at an OpenLineage backend."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import msgspec

from correlate.answer import iso
from erasure import ledger
from erasure.plan import STORE
from erasure.requests import Request, RequestBook
from trail.names import Dataset, dotted, split
from trail.settings import Settings
from trail.store import Store

OPERATOR_TAG = "audit.operator"
Event = dict[str, Any]
"""As JSON. The client is slow to import, so only sending uses its classes."""


def draft_entry(
    settings: Settings, request: Request, started: datetime, written: list[Dataset]
) -> None:
    """Put what happened since the request's last entry into the request, to be saved with it."""
    deleted = {
        name: rows - request.recorded.get(name, 0)
        for name, rows in request.deleted.items()
        if rows > request.recorded.get(name, 0)
    }
    outcomes = [each for each in request.outcomes if each.dataset != STORE]
    rebuilt = [each.dataset for each in outcomes if each.action == "recompute" and each.verified]
    plain = settings.erasure.plain_subject_in_ledger and request.subject
    entry = {
        "ts": iso(datetime.now(UTC)),
        "action": "gdpr_delete" if request.type else "retention_delete",
        "subject": plain or request.subject_digest,
        "subject_type": request.type,
        "tables_affected": [*deleted, *rebuilt],
        "rows_deleted": deleted,
        "operator": request.operator,
        "request_id": request.id,
        "entry_id": f"{request.id}/{len(request.entries) + 1}",
        "status": request.state,
        "received": iso(request.received),
        "approved_by": request.approved_by,
        "recomputed": rebuilt,
        "records_redacted": sum(e.rows or 0 for e in request.outcomes if e.dataset == STORE),
        "retained": [
            {"dataset": e.dataset, "rows": e.rows, "legal_basis": e.legal_basis, "until": e.until}
            for e in outcomes
            if e.action == "retain"
        ],
        "blocked": {each.dataset: each.reason for each in outcomes if each.action == "blocked"},
        "attested": request.attestations,
        "verified": {each.dataset: each.verified for each in request.outcomes if each.verified},
        "limits": list(dict.fromkeys(limit for each in outcomes for limit in each.limits)),
    }
    affected = {*deleted, *rebuilt}
    outputs = [each for each in written if affected & {each.name, str(each)}]
    request.unrecorded = msgspec.to_builtins(
        {"entry": entry, "started": iso(started), "outputs": outputs}
    )
    request.recorded = dict(request.deleted)


def flush(settings: Settings, requests: Sequence[Request]) -> list[str]:
    """Each part can be repeated harmlessly. Returns notes."""
    drafts = [(each, each.unrecorded) for each in requests if each.unrecorded]
    if not drafts:
        return []
    hashes = ledger.append(settings.store, [draft["entry"] for _, draft in drafts])
    runs = [draft for _, draft in drafts if draft["outputs"]]
    notes = []
    if runs:
        store_events(settings, [event for run in runs for event in _events(settings, run, False)])
    if runs and settings.erasure.openlineage:
        notes = _send(settings, [event for run in runs for event in _events(settings, run, True)])
    for (request, _), digest in zip(drafts, hashes, strict=True):
        request.entries.append(digest)
        request.unrecorded = None
    RequestBook(settings.store).save(request for request, _ in drafts)
    return notes


def _events(settings: Settings, draft: dict[str, Any], outside: bool) -> list[Event]:
    entry = draft["entry"]
    tags = {OPERATOR_TAG: entry["operator"], "audit.request": entry["request_id"]}
    facet = {"tags": [{"key": key, "value": value} for key, value in tags.items()]}
    run_id = str(uuid5(NAMESPACE_URL, f"{entry['entry_id']}/{entry['ts']}"))
    outputs = (_named(settings, Dataset(*each), outside) for each in draft["outputs"])
    shared = {
        "run": {"runId": run_id, "facets": {"tags": facet}},
        "job": {"namespace": "audit", "name": "erasure" if entry["subject_type"] else "retention"},
        "outputs": [{"namespace": namespace, "name": name} for namespace, name in outputs],
    }
    times = {"START": draft["started"], "COMPLETE": entry["ts"]}
    return [{"eventType": state, "eventTime": time, **shared} for state, time in times.items()]


def _named(settings: Settings, dataset: Dataset, outside: bool) -> tuple[str, str]:
    """A backend gets the producers' names. In the trail, a new one could split an instance."""
    if dataset.instance not in settings.warehouses:
        return dataset.instance, dataset.name.removeprefix("file://")
    warehouse = settings.warehouses[dataset.instance]
    if not (outside and warehouse.namespaces):
        return warehouse.kind, dataset.name
    key, *rest = split(dataset.name, "sql", exact=True)
    return warehouse.namespaces[0], dotted((warehouse.database or key, *rest))


def store_events(settings: Settings, events: list[Event]) -> None:
    from ingest.batch import ReadOptions
    from ingest.openlineage.events import EventBatch
    from ingest.openlineage.spec import decode_event
    from ingest.pipeline import store_batch

    batch = EventBatch(ReadOptions())
    for line, event in enumerate(events, 1):
        batch.add(line, decode_event(msgspec.json.encode(event)))
    store_batch(Store(settings.store, settings.storage), "openlineage", batch.finish())


def _send(settings: Settings, events: list[Event]) -> list[str]:
    """A backend that is down must not keep a finished request open."""
    from openlineage.client.event_v2 import Job, OutputDataset, Run, RunEvent, RunState
    from openlineage.client.facet_v2 import tags_run
    from openlineage.client.transport import get_default_factory

    try:
        transport = get_default_factory().create(dict(settings.erasure.openlineage or {}))
        for event in events:
            run = event["run"]
            tags = [tags_run.TagsRunFacetFields(**tag) for tag in run["facets"]["tags"]["tags"]]
            sent = RunEvent(
                eventType=RunState(event["eventType"]),
                eventTime=event["eventTime"],
                run=Run(run["runId"], {"tags": tags_run.TagsRunFacet(tags)}),
                job=Job(**event["job"]),
                outputs=[OutputDataset(**each) for each in event["outputs"]],
            )
            transport.emit(sent)
        transport.close()
    except Exception as error:  # Each transport has errors of its own, which may quote a URL.
        return [f"The run was not sent to erasure.openlineage: {type(error).__name__}."]
    return []
