"""Replays, in time order, the statements and runs that others depend on.

Most statements change nothing and depend only on the catalog. Those are never visited: their
variant is resolved once for each span of time in which the catalog gave the same answers.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from correlate.catalog import Definition
from correlate.checkpoints import Memory
from correlate.locate import Scope
from correlate.lookups import NEVER
from correlate.meaning import Meaning
from correlate.naming import is_stepping_stone
from correlate.places import Places, World
from correlate.reported import follow_job, follow_record, named
from correlate.run import Description, Run
from correlate.session import Outcome, Session
from correlate.survey import NO_ORIGIN, schema_of
from correlate.variants import Variant, last_names, microseconds
from trail.reports import Report
from trail.shapes import Shape

_CLOCK_SKEW = 5_000_000
_ERRORS_ABORT = frozenset({"postgres", "redshift"})

Starts = Callable[[int], Sequence[int]]
"""When those statements of a variant started that take its meaning, in order."""


class Statement(NamedTuple):
    end: int
    id: int
    variant: int
    origin: str
    session: str | None
    user: str | None
    start: int
    status: str


class Replay:
    def __init__(self, world: World, shapes: dict[int | None, Shape], memory: Memory) -> None:
        self.world, self.memory = world, memory
        world.catalog.resume(memory.changes)
        world.staging, world.credited = memory.staging, memory.credited
        self._shapes = shapes
        self._sessions, self._logged_at = memory.sessions, memory.logged_at
        # Recent meanings, each with the catalog's version and the times for which it holds.
        self._jobs: dict[tuple[str, int | None, Report, str], tuple[int, int, Meaning]] = {}
        self._spans: dict[tuple[int, Scope], tuple[int, int, int, Meaning]] = {}

    def statement(self, statement: Statement, variant: Variant, *, plain: bool) -> Outcome:
        session = self._session(statement)
        scope = variant.scope._replace(user=statement.user)
        # Rounded times can put a statement's start before the end of the one that it followed.
        time = min(max(statement.start, session.last_time), statement.end)
        session.last_time = statement.end
        succeeded = statement.status == "ok"
        if not plain:
            places = self._places(variant, session, scope, time, statement.end, lasts=succeeded)
            follow_record(places, variant.shape, variant.reports)
            outcome = places.outcome
            self._logged_at.update(dict.fromkeys(places.defined, statement.end))
        else:
            outcome = Outcome(self._plain(variant, session.scope(scope), time), statement.end)
            for dataset in outcome.meaning.writes if succeeded else ():
                session.wrote(outcome, dataset)
        outcome.statement = statement.id
        failed = statement.status in ("failed", "denied")
        is_atomic = scope.platform in _ERRORS_ABORT and not variant.has("commit")
        if failed and variant.shape.writes_early and not is_atomic:
            # The log does not say how far the script got.
            for write in outcome.meaning.writes.values():
                outcome.amend(write._replace(fate=write.fate or "unconfirmed"))
        if failed and session.transaction:
            if variant.has("commit"):
                session.rollback(statement.end)
            elif scope.platform in _ERRORS_ABORT:
                session.transaction.aborted = True
        if not session.known:
            session.chosen = session.transaction = None
        return outcome

    def disconnect(self, marker: Statement) -> None:
        if session := self._sessions.pop((marker.origin, True, marker.session), None):
            session.rollback(marker.end)

    def run(self, run: Run) -> None:
        origin, catalog = run.origin or NO_ORIGIN, self.world.catalog
        start, end = microseconds(run.start_time), microseconds(run.end_time or run.start_time)
        key = (origin, run.shape_id, run.report, run.status)
        version, until, meaning = self._jobs.get(key, (-1, 0, Meaning()))
        if version != catalog.changes.version or end >= until:
            catalog.horizon, version = NEVER, catalog.changes.version
            # Where the log showed the same DDL, it has the exact text and time.
            outputs = (self.world.naming.mention(origin, t.dataset) for t in run.report.writes)
            logged = any(self._logged_at.get(d, -NEVER) >= start - _CLOCK_SKEW for d in outputs)
            lasts = run.status == "ok" and not logged
            meaning = self._job(origin, run.shape_id, run.report, end, lasts=lasts)
            # The next can be skipped only if it would find, and leave, all as this one did.
            names = last_names(self._shapes[run.shape_id], [run.report])
            if not logged and not any(map(is_stepping_stone, names)):
                self._jobs[key] = (version, catalog.horizon, meaning)
        self.memory.runs[run.key] = meaning

    def description(self, told: Description) -> None:
        """A schema that is newer than the last DDL seen replaces it."""
        catalog, time = self.world.catalog, microseconds(told.time)
        dataset, columns = schema_of(self.world.naming, told.origin or NO_ORIGIN, told.dataset)
        known = catalog.definition(dataset, time)
        if columns and known.columns != columns:
            catalog.define(dataset, time, Definition(columns, known.view))

    def declared(self, told: Description) -> Meaning:
        """What building the dataset would do."""
        report = Report(reads=told.inputs, writes=(told.dataset,))
        time = self.world.lookups.now = microseconds(told.time)
        return self._job(told.origin or NO_ORIGIN, told.shape_id, report, time, lasts=False)

    def finish(self) -> None:
        for session in self._sessions.values():
            session.abandon()

    def spans(self, variant: Variant, starts: Starts, since: int) -> Iterator[tuple[int, Meaning]]:
        """What the variant's statements that end after `since` mean, from each time on."""
        catalog, time = self.world.catalog, variant.since
        while time <= variant.until:
            catalog.horizon, self.world.lookups.now = NEVER, max(time, since)
            yield time, self._resolve(variant, variant.scope, time)
            time = catalog.horizon
            if time <= variant.until:
                # A span in which none of its statements started needs no meaning.
                times = starts(variant.id)
                time = int(times[bisect_left(times, time)])

    def _plain(self, variant: Variant, scope: Scope, time: int) -> Meaning:
        catalog = self.world.catalog
        key = (variant.id, scope if scope.user in catalog.schemas else scope._replace(user=None))
        since, until, version, meaning = self._spans.get(key, (0, 0, -1, Meaning()))
        if version != catalog.changes.version or not since <= time < until:
            catalog.horizon = NEVER
            meaning = self._resolve(variant, scope, time)
            self._spans[key] = (time, catalog.horizon, catalog.changes.version, meaning)
        return meaning

    def _resolve(self, variant: Variant, scope: Scope, time: int) -> Meaning:
        places = self._places(variant, Session(), scope, time, time, lasts=False)
        follow_record(places, variant.shape, variant.reports)
        return places.outcome.meaning

    def _places(
        self, variant: Variant, session: Session, scope: Scope, time: int, end: int, *, lasts: bool
    ) -> Places:
        reported = named(self.world.naming, scope.origin, variant.reports)
        return Places(self.world, session, scope, time, end, lasts, reported)

    def _job(
        self, origin: str, shape_id: int | None, report: Report, time: int, *, lasts: bool
    ) -> Meaning:
        reported = named(self.world.naming, origin, [report])
        places = Places(self.world, Session(), Scope(origin), time, time, lasts, reported)
        places.outcome.run_end = time
        follow_job(places, self._shapes[shape_id], report)
        return places.outcome.meaning

    def _session(self, statement: Statement) -> Session:
        known = statement.session is not None
        key = (statement.origin, known, statement.session if known else statement.user)
        if key not in self._sessions:
            self._sessions[key] = Session(known)
        return self._sessions[key]
