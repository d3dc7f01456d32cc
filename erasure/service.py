"""What an operator or a service asks of erasure."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce

from erasure import record
from erasure.estate import Estate
from erasure.passes import Pass, run_passes
from erasure.plan import STORE, Report
from erasure.requests import (
    Attestation,
    Outcome,
    Request,
    RequestBook,
    RequestError,
    checked_subjects,
    checked_type,
    operator_name,
    submit,
)
from erasure.scope import scope_of
from erasure.subjects import key_of_type
from erasure.warehouses import Warehouses
from trail.errors import ErasureError
from trail.folder import StoreFolder
from trail.settings import Settings


@contextmanager
def turn(settings: Settings, *, changing: bool = True) -> Iterator[Warehouses]:
    """Whatever changes tables takes turns, so that two erasures never interleave."""
    with Warehouses(settings) as warehouses:
        if not changing:
            yield warehouses
            return
        (folder := StoreFolder(settings.store)).create()
        with folder.lock("erasure"):
            yield warehouses


@contextmanager
def unattended(settings: Settings) -> Iterator[None]:
    """An error goes to logs, which no erasure reaches, and a driver's may quote the subject."""
    try:
        yield
    except Exception as error:
        said = str(error).strip()
        if (unnamed := reduce(_unnamed, RequestBook(settings.store).all(), said)) == said:
            raise
        raise ErasureError(unnamed) from None


def erase(
    settings: Settings,
    subjects: Sequence[str],
    subject_type: str | None = None,
    *,
    apply: bool,
    operator: str | None = None,
    received: datetime | None = None,
    approve_large: bool = False,
) -> Report:
    """Erase the subjects in one pass. One that has an unfinished request continues it."""
    kind, subjects = checked_type(settings, subject_type), checked_subjects(subjects)
    fold = key_of_type(settings.erasure, kind).fold
    with turn(settings, changing=apply) as warehouses:
        book = RequestBook(settings.store)
        record.flush(settings, book.all() if apply else [])
        known = {fold(r.subject): r for r in book.all() if r.subject and r.type == kind}
        distinct = {fold(subject): subject for subject in subjects}
        if not apply:
            drafts = [known.get(key) or unsaved(kind, each) for key, each in distinct.items()]
            return _preview(warehouses, drafts)
        estate = Estate(warehouses)
        scope_of(estate, kind)  # Faulty settings must leave no request behind.
        requests = [
            known.get(key) or submit(settings, each, kind, operator=operator, received=received)
            for key, each in distinct.items()
        ]
        for request in requests:
            request.large |= approve_large
            if approve_large or (request.approval_needed and not request.large):
                _approve(request, operator)
        return _with_states(run_passes(warehouses, requests, estate))


def run_waiting(
    settings: Settings, *, retry_incomplete: bool = False, only: Collection[str] | None = None
) -> list[Request]:
    """Carry out every request that waits or was interrupted, and plan those that need approval."""

    def due(request: Request) -> bool:
        if only is not None and request.id not in only:
            return False
        if request.state == "awaiting_approval":
            return not request.outcomes
        return not request.closed and (
            request.state != "incomplete" or retry_incomplete or bool(request.unrecorded)
        )

    with turn(settings) as warehouses:
        waiting = list(filter(due, RequestBook(settings.store).all()))
        return run_passes(warehouses, waiting).requests


def resume(settings: Settings, ids: Sequence[str], *, apply: bool) -> Report:
    """Without ids, every unfinished request."""
    with turn(settings, changing=apply) as warehouses:
        every = RequestBook(settings.store).all
        requests = [_by_id(settings, each) for each in ids] or [r for r in every() if not r.closed]
        if not requests:
            return Report([], ["No request is unfinished."], True)
        return _with_states(
            run_passes(warehouses, requests) if apply else _preview(warehouses, requests)
        )


def approve(
    settings: Settings, ids: Sequence[str], *, apply: bool, operator: str | None = None
) -> Report:
    with turn(settings, changing=apply) as warehouses:
        requests = [_awaiting(settings, each) for each in dict.fromkeys(ids)]
        if not apply:
            return _preview(warehouses, requests)
        for request in requests:
            _approve(request, operator)
        RequestBook(settings.store).save(requests)
        return _with_states(run_passes(warehouses, requests))


def reject(
    settings: Settings, request_id: str, reason: str, *, apply: bool, operator: str | None = None
) -> None:
    """Close a request that awaits approval, and forget its subject."""
    with turn(settings, changing=apply):
        request = _awaiting(settings, request_id)
        if request.digests:
            raise RequestError(f"{request.id} has begun, so it can only be finished")
        if not apply:
            return
        request.state, request.approval_needed = "rejected", None
        request.operator = operator_name(operator)
        request.outcomes = [Outcome("(request)", "blocked", None, _unnamed(reason, request))]
        request.subject, request.identifiers = None, {}
        record.draft_entry(settings, request, datetime.now(UTC), [])
        RequestBook(settings.store).save([request])
        record.flush(settings, [request])


def attest(
    settings: Settings,
    request_id: str,
    datasets: Sequence[str],
    *,
    operator: str,
    note: str,
    apply: bool,
) -> Report:
    """Record that a named operator settled blocked datasets by hand, and go on with the rest."""
    if not (operator.strip() and note.strip()):
        raise RequestError("an attestation needs an operator's name and a note on what was done")
    with turn(settings, changing=apply) as warehouses:
        request = _by_id(settings, request_id)
        blocked = {each.dataset for each in request.outcomes if each.action == "blocked"} - {STORE}
        if request.state != "incomplete":
            raise RequestError(f"{request.id} is {request.state}, so there is nothing to attest")
        for typed in datasets:
            ending = (f".{typed.lower()}", f"/{typed.lower()}")
            meant = {typed} & blocked or {
                each for each in blocked if f".{each.lower()}".endswith(ending)
            }
            if len(meant) != 1:
                raise RequestError(f"name one of what is blocked: {', '.join(sorted(blocked))}")
            attestation = Attestation(operator.strip(), datetime.now(UTC), _unnamed(note, request))
            request.attestations[meant.pop()] = attestation
        if not apply:
            return _preview(warehouses, [request])
        RequestBook(settings.store).save([request])
        return _with_states(run_passes(warehouses, [request]))


def unsaved(kind: str, subject: str) -> Request:
    now = datetime.now(UTC)
    return Request(
        id="", type=kind, identifiers={kind: {subject}}, received=now, deadline=now, operator=""
    )


def _preview(warehouses: Warehouses, requests: Sequence[Request]) -> Report:
    groups: dict[object, list[Request]] = {}
    for request in (each for each in requests if not each.closed):
        groups.setdefault((request.type, *sorted(request.attestations)), []).append(request)
    estate = Estate(warehouses)
    reports = [Pass(estate, group).preview() for group in groups.values()]
    notes = [note for each in reports for note in each.notes]
    return Report(
        [row for each in reports for row in each.rows],
        [*notes, "This is the plan, and nothing was changed. --yes carries it out."],
        all(each.clean for each in reports),
    )


def _with_states(report: Report) -> Report:
    def state(request: Request) -> str:
        if request.state == "awaiting_approval":
            return f"awaits `audit erasure approve {request.id}`: {request.approval_needed}"
        if request.state == "incomplete":
            return f"is incomplete, and due by {request.deadline:%F}: {request.summary()['open']}"
        return f"is {request.state}"

    states = [f"Request {each.id} {state(each)}." for each in report.requests]
    return replace(report, notes=[*report.notes, *states])


def _approve(request: Request, operator: str | None) -> None:
    request.approved_by, request.approval_needed = operator_name(operator), None
    if request.state == "awaiting_approval":
        request.state = "waiting"


def _by_id(settings: Settings, request_id: str) -> Request:
    request = RequestBook(settings.store).get(request_id)
    if request is None or request.type is None:
        raise RequestError("no request has that id; `audit erasure list` shows them")
    return request


def _awaiting(settings: Settings, request_id: str) -> Request:
    request = _by_id(settings, request_id)
    if request.state != "awaiting_approval":
        raise RequestError(f"{request.id} is {request.state}, and awaits no approval")
    return request


def _unnamed(note: str, request: Request) -> str:
    """A note outlives the subject, and so must not name them."""
    values = sorted(
        (v for each in request.identifiers.values() for v in each), key=len, reverse=True
    )
    for value in values:
        note = re.sub(rf"(?i)(?<!\w){re.escape(value)}(?!\w)", "[erased]", note)
    return note.strip()
