"""One pass: takes requests of one type from their identifiers to their ledger entries."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import structs

from erasure import links, record, redaction
from erasure.apply import Application
from erasure.counts import count_rows
from erasure.definitions import Definitions
from erasure.estate import Estate
from erasure.plan import STORE, Report, Step, too_large
from erasure.planning import Planner, floor_ends, retained_reason, statements_for
from erasure.query_logs import QueryLogs
from erasure.requests import Outcome, Request, RequestBook
from erasure.scope import scope_of
from erasure.subjects import digests_of, key_of_type, selecting
from erasure.warehouses import Warehouses
from trail.digests import Digester
from trail.store import Store

_ROUNDS = 3
_REDACTED = "records that quote the subject are redacted; who did what, and when, stays"
_NO_LINEAGE = "The trail has no lineage yet, so copies of the declared tables cannot be found."


class Pass:
    """The requests have one type and the same attested datasets."""

    def __init__(self, estate: Estate, requests: Sequence[Request]) -> None:
        self._estate = estate
        self._settings = estate.settings
        self._book = RequestBook(estate.settings.store)
        self._requests = list(requests)
        self._kind = requests[0].type or ""
        self._scope = scope_of(estate, self._kind)
        self._logs = QueryLogs(estate.warehouses, requests)
        self._definitions = Definitions(estate.warehouses, requests)
        self._notes = [] if estate.has_lineage else [_NO_LINEAGE]

    def preview(self) -> Report:
        """It changes nothing."""
        steps = self._plan(self._requests)
        store = self._store() if self._estate.has_trail else None
        records = redaction.count(store, self._identifiers()) if store else {}
        outcomes = [
            *(step.outcome for step in steps),
            *self._in_sql_text(steps, apply=False),
            Outcome(STORE, "delete", sum(records.values()), _REDACTED),
        ]
        rows = [each.row() for each in outcomes]
        large = [f"{too_large(step)}." for step in steps if step.is_large(step.outcome.rows)]
        clean = not any(each.action == "blocked" for each in outcomes)
        return Report(rows, [*self._notes, *large, *_nothing_found(steps)], clean)

    def hold(self) -> None:
        """Plan requests that await approval, so that the approver sees what is asked."""
        self._share(self._plan(self._requests), self._requests)
        self._book.save(self._requests)

    def run(self) -> Report:
        """The caller holds the erasure lock."""
        started, everyone = datetime.now(UTC), self._requests
        steps = self._plan(everyone)
        self._notes += _nothing_found(steps) if not any(r.digests for r in everyone) else []
        held: list[Step] = []
        while large := self._large(steps):
            held = [
                s.saying(action="blocked", reason=too_large(s))
                for s in steps
                if s.is_large(s.outcome.rows)
            ]
            self._requests = [each for each in self._requests if each not in large]
            self._share(steps, large)
            self._book.save(large)
            steps = self._plan(self._requests) if self._requests else []
        rows = [step.outcome.row() for step in held]
        if self._requests:
            rows = self._carry_out(steps, started) + rows
        return Report(rows, self._notes, all(each.closed for each in everyone), everyone)

    def _carry_out(self, steps: list[Step], started: datetime) -> list[dict[str, object]]:
        before = {each.id: dict(each.recorded) for each in self._requests}
        was_open = {each.id: _open(each) for each in self._requests}
        digester = Digester.for_store(self._settings.store)
        store, records = self._store(), 0
        for round_ in range(1, _ROUNDS + 1):
            for request in self._requests:
                request.state = "waiting"
                request.digests |= digests_of(digester, request.identifiers)
            self._book.save(self._requests)  # Every identifier is safe before the first delete.
            redacted = sum(redaction.redact(store, self._identifiers()).values())
            records += redacted
            if redacted and any(step.action == "blocked" for step in steps):
                # An export's path may have named the subject, and must not reach the ledger.
                self._estate = Estate(self._estate.warehouses)
                self._scope = scope_of(self._estate, self._kind)
                steps = self._plan(self._requests)
            application = Application(self._estate, self._book, self._requests)
            steps = application.apply(steps)
            if round_ == _ROUNDS or not application.worth_repeating:
                break
            again = self._plan(self._requests)
            if any(step.is_large(step.outcome.rows) for step in again):
                break  # A bulk load of the subject's rows needs an approval of its own.
            steps = again
        redactions = [
            *self._in_sql_text(steps, apply=True),
            self._verify_store(store, records),
        ]
        self._share(steps, self._requests)
        for request in self._requests:
            self._conclude(request, self._definitions.share_of(request, redactions))
            if (
                request.deleted != request.recorded
                or _open(request) != was_open[request.id]
                or not _open(request)
            ):
                record.draft_entry(self._settings, request, started, [s.dataset for s in steps])
            if request.state == "complete":
                request.subject, request.identifiers = None, {}
        self._book.save(self._requests)
        self._notes += record.flush(self._settings, self._requests)

        def gone(name: str) -> int:
            return sum(r.deleted.get(name, 0) - before[r.id].get(name, 0) for r in self._requests)

        done = [
            s.saying(rows=gone(s.outcome.dataset)) if s.action == "delete" else s for s in steps
        ]
        return [step.outcome.row() for step in done] + [each.row() for each in redactions]

    def _plan(self, requests: list[Request]) -> list[Step]:
        notes = links.collect(self._estate, self._kind, [each.identifiers for each in requests])
        self._notes += [note for note in notes if note not in self._notes]
        ids = {each.id for each in requests}
        others = [each for each in self._book.all() if not each.closed and each.id not in ids]
        planner = Planner(self._estate, self._scope, requests, others)
        steps = planner.plan()
        for request in requests:
            request.loses_history |= planner.rebuilds.loses_history
            request.copies |= {claim for claim, holds in self._estate.copies.items() if holds}
        return steps

    def _large(self, steps: list[Step]) -> list[Request]:
        """Those that are large alone, or else all that are large together."""
        for step in (each for each in steps if each.is_large(each.outcome.rows)):
            counts = count_rows(step, [each.identifiers for each in self._requests])
            unapproved = [
                (each, rows)
                for each, rows in zip(self._requests, counts, strict=True)
                if rows and not (each.large and each.approved_by)
            ]
            if step.is_large(sum(rows for _, rows in unapproved)):
                alone = [each for each, rows in unapproved if step.is_large(rows)]
                for request in (large := alone or [each for each, _ in unapproved]):
                    request.state, request.approval_needed = "awaiting_approval", too_large(step)
                    request.large, request.approved_by = True, None
                return large
        return []

    def _share(self, steps: list[Step], requests: list[Request]) -> None:
        """Give each request its own part of the steps, with nothing of the others in it."""
        subjects = [each.identifiers for each in requests]
        for request in requests:
            request.outcomes = []
        for step in steps:
            counts: Sequence[int | None] = [None] * len(requests)
            if (
                step.table
                and step.selection
                and step.action != "blocked"
                and not step.outcome.verified
            ):
                counts = count_rows(step, subjects)
            for request, rows in zip(requests, counts, strict=True):
                if step.outcome.verified and step.action == "delete":
                    rows = request.deleted.get(step.outcome.dataset, 0)
                own = structs.replace(
                    step.outcome, rows=rows, statements=statements_for(step, request.identifiers)
                )
                if step.floor and step.table:
                    theirs = selecting(step.keys, [request.identifiers])
                    kept, until = floor_ends(step.table, theirs, step.floor, datetime.now(UTC))
                    if not kept:
                        continue
                    reason = retained_reason("a retention floor", own.legal_basis, until)
                    own = structs.replace(own, until=until, reason=reason)
                request.outcomes.append(own)

    def _conclude(self, request: Request, redactions: list[Outcome]) -> None:
        together = len(self._requests) > 1  # Then the count is no one request's.
        request.outcomes += (structs.replace(o, rows=None) if together else o for o in redactions)
        for outcome in (each for each in request.outcomes if each.action == "recompute"):
            request.loses_history.pop(outcome.dataset, None)
        request.state = "incomplete" if _open(request) else "complete"
        request.completed = None if _open(request) else datetime.now(UTC)

    def _in_sql_text(self, steps: list[Step], *, apply: bool) -> list[Outcome]:
        subjects = {each.id: self._identifiers([each]) for each in self._requests}
        planned = {step.table.warehouse for step in steps if step.table}
        return [
            *self._definitions.outcomes(subjects, planned, apply=apply),
            *self._logs.outcomes(self._identifiers(), apply=apply),
        ]

    def _verify_store(self, store: Store, records: int) -> Outcome:
        if left := redaction.remaining(store, self._identifiers()):
            return Outcome(STORE, "blocked", None, f"the subject may remain in {', '.join(left)}")
        method = "decoded and searched every data file of the store"
        limits = ("the log files that were ingested, and backups of the audit store",)
        return Outcome(STORE, "delete", records, _REDACTED, verified=method, limits=limits)

    def _identifiers(self, only: Sequence[Request] = ()) -> list[redaction.Identifier]:
        requests = only or self._requests
        kinds = {kind for request in requests for kind in request.identifiers}
        return [
            redaction.Identifier(value, columns, key.ignores_case_of(value))
            for kind in kinds
            for columns, key in [
                (self._scope.columns_of(kind), key_of_type(self._settings.erasure, kind))
            ]
            for request in requests
            for value in request.identifiers.get(kind, ())
        ]

    def _store(self) -> Store:
        return Store(self._settings.store, self._settings.storage)


def run_passes(
    warehouses: Warehouses, requests: Sequence[Request], estate: Estate | None = None
) -> Report:
    """As few passes as the requests allow. The caller holds the erasure lock."""
    notes = record.flush(warehouses.settings, requests)
    groups: dict[object, list[Request]] = {}
    for request in (each for each in requests if not each.closed):
        held = request.state == "awaiting_approval"
        groups.setdefault((request.type, held, *sorted(request.attestations)), []).append(request)
    rows = []
    for group in groups.values():
        one = Pass(estate or Estate(warehouses), group)
        estate = None  # A pass changes the trail.
        if group[0].state == "awaiting_approval":
            one.hold()
            continue
        report = one.run()
        rows += report.rows
        notes += report.notes
    return Report(rows, notes, all(each.closed for each in requests), list(requests))


def _open(request: Request) -> set[str]:
    return {each.dataset for each in request.outcomes if each.action == "blocked"}


def _nothing_found(steps: list[Step]) -> list[str]:
    if any(step.outcome.rows for step in steps) or not any(step.selection for step in steps):
        return []
    return ["No table that can be reached has a current row of the subject; check its spelling."]
