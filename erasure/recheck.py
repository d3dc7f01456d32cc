"""Finds erased subjects that came back, and retained rows whose time is up, by keyed digest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import pyarrow as pa

from erasure import links
from erasure.estate import Estate
from erasure.holders.matching import resolve_column
from erasure.passes import run_passes
from erasure.plan import Report, Step
from erasure.planning import Planner
from erasure.requests import Request, RequestBook
from erasure.scope import Place, scope_of
from erasure.selection import Selection
from erasure.service import turn
from erasure.subjects import digest_of, number_digest, selecting
from trail.digests import Digester
from trail.errors import ErasureError
from trail.settings import Settings

Row = dict[str, object]


def recheck(settings: Settings, *, apply: bool, holds_only: bool = False) -> Report:
    """With `apply`, their requests are opened again and carried out."""
    with turn(settings, changing=apply) as warehouses:
        book = RequestBook(settings.store)
        by_type: dict[str, list[Request]] = defaultdict(list)
        for request in book.all():
            if request.closed and request.digests and (request.retains or not holds_only):
                by_type[request.type or ""].append(request)
        if not by_type:
            return Report([], ["No completed request needs checking."], True)
        estate = Estate(warehouses)
        rows = [row for kind, some in by_type.items() for row in _findings(estate, kind, some)]
        due = {row["request"]: row for row in rows if row["request"]}
        checked = [request for some in by_type.values() for request in some]
        notes = [f"Requests checked: {len(checked)}. With something to erase: {len(due)}."]
        if not (apply and due):
            return Report(rows, notes + ["--yes erases it."] * bool(due), not rows)
        reopened = [request for request in checked if request.id in due]
        for request in reopened:
            if any(row["request"] == request.id and row["reason"] == _BACK for row in rows):
                request.attestations = {}  # What they vouched for may have been loaded again too.
            request.state, request.completed, request.large = "waiting", None, False
            request.deadline = datetime.now(UTC) + settings.erasure.deadline
        book.save(reopened)
        done = run_passes(warehouses, reopened, estate)
        notes += [*done.notes, *(f"Request {each.id} is {each.state}." for each in reopened)]
        return Report(rows, notes, done.clean and all(row["request"] for row in rows), reopened)


_BACK = "an erased subject came back"
_ENDED = "what kept it has ended"


def _findings(estate: Estate, kind: str, requests: list[Request]) -> Iterator[Row]:
    """Fills in the requests' identifiers, with those that the tables hold."""
    # A backfill into a copy sets it apart from its source, and must still be found.
    estate.copies |= {claim: True for request in requests for claim in request.copies}
    scope = scope_of(estate, kind)
    digester = Digester.for_store(estate.settings.store)
    owners: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        for digest in request.digests:
            owners[digest].append(request)
    places = {place.label: place for place in scope.places}
    searched = []
    for place in (each for each in scope.places if each.table and each.by_subject):
        try:
            _recognise(estate, place, digester, owners)
            searched.append(place)
        except ErasureError as error:
            places.pop(place.label, None)
            yield _row(None, place.label, "blocked", None, f"it could not be checked: {error}")
    links.disown(estate, kind, [each.identifiers for each in requests])
    present = [each for each in requests if any(each.identifiers.values())]
    seen, counted = set(), {place.label for place in searched if not place.past_differs}
    for place in searched if present else ():
        for step in Planner(estate, scope, present, ()).steps_for(place):
            if step.deletes:
                for request, rows in _holding(step, present):
                    seen.add((request.id, place.label))
                    was_kept = place.label in _retained(request)
                    yield _row(request, place.label, "delete", rows, _ENDED if was_kept else _BACK)
    for request in requests:
        for label in sorted(_retained(request) & places.keys()):
            if (request.id, label) in seen or (label in counted and not _is_due(request, label)):
                continue
            steps = Planner(estate, scope, [request], ()).steps_for(places[label])
            if all(step.action != "retain" for step in steps):
                yield _row(request, label, steps[0].action if steps else "none", None, _ENDED)


def _recognise(
    estate: Estate, place: Place, digester: Digester, owners: dict[str, list[Request]]
) -> None:
    table = place.table
    described = table and estate.warehouses.describe(table)
    if not (table and described and described.kind != "view"):
        return
    schema = table.holder.rows(table.name, Selection(())).schema
    for column, key in place.keys.items():
        kind = schema.field(resolve_column(column, schema.names)).type
        numeric = (
            pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind)
        )
        for batch in table.holder.values(table.name, Selection(None), [column]).to_batches(65_536):
            for value in filter(None, batch.column(0).to_pylist()):
                digest = (
                    number_digest(digester, key.type, value)
                    if numeric
                    else digest_of(digester, key, value)
                )
                for request in owners.get(digest, ()):
                    request.identifiers.setdefault(key.type, set()).add(value)


def _holding(step: Step, requests: Sequence[Request]) -> Iterator[tuple[Request, int]]:
    """Those with rows to delete, in any version."""
    assert step.table and step.selection
    for request in requests:
        selection = selecting(step.keys, [request.identifiers], step.older_than)
        found = step.table.holder.find(step.table.name, selection)
        if found.rows or found.hidden:
            yield request, found.rows


def _is_due(request: Request, label: str) -> bool:
    ends = (each.until for each in request.outcomes if each.dataset == label)
    return any(end and end <= datetime.now(UTC).date() for end in ends)


def _retained(request: Request) -> set[str]:
    return {each.dataset for each in request.outcomes if each.action == "retain"}


def _row(request: Request | None, dataset: str, action: str, rows: int | None, reason: str) -> Row:
    found = {"dataset": dataset, "action": action, "rows": rows, "reason": reason}
    return {"request": request and request.id, **found}
