"""Polls a warehouse's history views by windows of time, reading again where rows come late."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from ingest.collectors.collector import Seen, decode_cursor, read_options, refusal
from ingest.files import InMemory
from ingest.parcels import Label, Parcel, wanted_columns
from trail.errors import MissingExtraError, SourceError
from trail.health import describe
from trail.settings.collect import BigQuery, Databricks, Redshift, Snowflake

PAGE_ROWS = 10_000
PAGE_BYTES = 16 << 20

Row = dict[str, Any]
Query = Callable[[str, datetime, datetime], Iterable[Row]]
"""Runs SQL with the parameters `since` and `until`."""


@dataclass(frozen=True)
class View:
    name: str
    sql: str
    lag: timedelta
    """How long after its time a row may still appear or change."""
    window: timedelta = timedelta(days=1)
    hint: str = ""
    together: str | None = None
    """A column by which the rows are ordered, whose equal values must share a page."""
    kept: timedelta = timedelta.max
    """How long the warehouse keeps a row, where an outage may last longer."""


def windows(since: datetime, until: datetime, size: timedelta) -> list[tuple[datetime, datetime]]:
    starts = (since + size * step for step in range(-((since - until) // size)))
    return [(start, min(start + size, until)) for start in starts]


class Poller:
    """The cursor has, for each view, a time up to which all that had then arrived was sent."""

    def __init__(
        self,
        source: Snowflake | BigQuery | Redshift | Databricks,
        saved: bytes,
        views: Sequence[View],
        connect: Callable[[], AbstractContextManager[Query]],
        pack: Callable[[Parcel], list[Parcel]] = lambda page: [page],
    ) -> None:
        self._source, self._views, self._connect, self._pack = source, views, connect, pack
        self._reached = decode_cursor(saved, dict[str, datetime]) or {}
        self._seen: defaultdict[str, Seen] = defaultdict(Seen)
        self._label = Label(source.kind, read_options(source))

    def cursor(self) -> dict[str, datetime]:
        return self._reached

    def poll(self) -> Iterator[list[Parcel]]:
        now, faults = datetime.now(UTC), []
        if fresh := [view.name for view in self._views if view.name not in self._reached]:
            # Saved before all else, so that a first outage does not move the start.
            for view in self._views:
                if view.name in fresh:
                    self._reached[view.name] = now - self._source.since + self._lag(view)
            yield []
        with self._connect() as query:
            for view in self._views:
                try:
                    yield from self._read(query, view, now)
                except Exception as error:  # The other views may be readable.
                    faults.append(f"{view.name}{view.hint}: {describe(error)}")
        if faults:
            raise SourceError("; ".join(faults))

    def _lag(self, view: View) -> timedelta:
        return max(view.lag, self._source.lag)

    def _read(self, query: Query, view: View, now: datetime) -> Iterator[list[Parcel]]:
        lag, seen = self._lag(view), self._seen[view.name]
        seen.begin()
        expired = self._expired(view, now)
        for since, until in windows(self._reached[view.name] - lag, now, view.window):
            for page in self._pages(query(view.sql, since, until), view.together):
                yield seen.news(self._pack(Parcel(self._label, page)), remember=until > now - lag)
            self._reached[view.name] = max(self._reached[view.name], until)
            yield expired  # Not before a query has worked, or each retry would add another.
            expired = []

    def _expired(self, view: View, now: datetime) -> list[Parcel]:
        if now - (reached := self._reached[view.name]) <= view.kept:
            return []
        cause = (
            f"statements from {reached:%Y-%m-%dT%H:%MZ} to {now - view.kept:%Y-%m-%dT%H:%MZ} "
            f"may be missing: the warehouse keeps them for {view.kept.days} days"
        )
        return refusal(self._source.kind, InMemory(view.name), cause)

    def _pages(self, rows: Iterable[Row], together: str | None) -> Iterator[list[bytes]]:
        wanted = wanted_columns(self._source.kind)
        page: list[bytes] = []
        size, last = 0, None
        for row in rows:
            apart = together is None or row[together] != last
            if apart and (len(page) >= PAGE_ROWS or size >= PAGE_BYTES):
                yield page
                page, size = [], 0
            kept = {k: v for k, v in row.items() if v is not None and k.lower() in wanted}
            page.append(msgspec.json.encode(kept))
            size, last = size + len(page[-1]), row[together] if together else None
        if page:
            yield page


def fetched(cursor: Any) -> Iterator[Row]:
    """The rows of a DB-API cursor."""
    names = [column[0].lower() for column in cursor.description]
    while rows := cursor.fetchmany(PAGE_ROWS):
        yield from (dict(zip(names, row, strict=True)) for row in rows)


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(f"collecting from {name}", name.lower()) from error
