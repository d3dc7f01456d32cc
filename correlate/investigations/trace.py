"""Where data went from some moment on, and who read it there.

A copy is exposed from the write that brought the data until a write replaces it. A view is exposed
while it is defined and its source is.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from correlate.answer import Answer, Window
from correlate.index import Index
from correlate.investigations.columns import Link, carry
from correlate.investigations.focus import find_focus
from correlate.investigations.rows import FOREVER, Record, ask, labels_of, relation, settled
from correlate.run import from_micros
from correlate.silence import coverage_notes
from correlate.variants import microseconds

_TYPES = {
    **{"time": "timestamptz", "event": "text", "user": "text", "dataset": "text"},
    **{"columns": ["text"], "source": "text", "via": "text", "certain": "bool"},
    **{"query_id": "text", "replaced_at": "timestamptz"},
}


class Route(NamedTuple):
    """A write from a dataset, or the life of a view on it. Times are in microseconds."""

    target: int
    start: int
    time: int
    until: int
    live: bool
    operation: str
    user: str | None
    write_id: str | None
    links: list[Link]


class Routes(NamedTuple):
    views: list[Route]
    writes: list[Route]
    """By time."""
    longest: int


class Exposure(NamedTuple):
    since: int
    until: int
    dataset: int
    column: str
    """Empty where the whole dataset is traced."""
    certain: bool


class Hop(NamedTuple):
    source: int
    route: Route
    exposure: Exposure


def trace(index: Index, dataset: str, window: Window, *, column: str | None = None) -> Answer:
    focus = find_focus(index, dataset, column)
    since, until = map(microseconds, window.parameters().values())
    root = Exposure(since, until, focus.dataset.id, focus.column or "", True)
    hops, exposures = spread(root, cache(partial(_routes_from, index)))
    moves = relation(index, _moves(index, hops, None if window.since else since), _TYPES)
    reads = ask(
        index,
        "exposed_reads",
        exposures=[
            {"id": dataset, "col": name, "since": start, "until": end, "sure": certain}
            for start, end, dataset, name, certain in exposures
        ],
        copies=["", *{hop.route.write_id or "" for hop in hops if not hop.route.live}],
        root=root.dataset,
    )
    rows = moves.union(settled(index, reads)).order(
        """time nulls first, event = 'view', query_id, dataset, event, "user", via, columns"""
    )
    return Answer(rows, [f"Trace of {focus}.", *focus.notes, *coverage_notes(index, window)])


def _moves(index: Index, hops: Sequence[Hop], timeless: int | None) -> list[Record]:
    """One row for each write or view. `timeless` is the start of a range that has none."""
    labels = labels_of(index, (end for hop in hops for end in (hop.source, hop.route.target)))
    moves: dict[tuple[int, int, str | None], list[Hop]] = defaultdict(list)
    for hop in hops:
        moves[hop.exposure.since, hop.route.target, hop.route.write_id].append(hop)
    rows = []
    for (time, target, write_id), same in moves.items():
        route = same[0].route
        stays = route.live or route.until == FOREVER
        rows.append(
            {
                "time": None if time == timeless else from_micros(time),
                "event": "view"
                if route.live
                else "export"
                if "export" in route.operation
                else "copy",
                "user": route.user,
                "dataset": labels[target][0],
                "columns": sorted({hop.exposure.column for hop in same} - {""}) or None,
                "source": ", ".join(sorted({labels[hop.source][0] for hop in same})),
                "certain": any(hop.exposure.certain for hop in same),
                "query_id": write_id,
                "replaced_at": None if stays else from_micros(route.until),
            }
        )
    return rows


def spread(
    root: Exposure, routes_from: Callable[[int], Routes]
) -> tuple[list[Hop], list[Exposure]]:
    """Every hop, and every stretch of exposure. Taken in time order, no stretch is walked twice."""
    hops: list[Hop] = []
    exposures: list[Exposure] = []
    covered: dict[tuple[int, str, bool], int] = {}
    waiting: list[tuple[int, bool, int, Exposure, Hop | None]] = [
        (root.since, False, 0, root, None)
    ]
    count = 0
    while waiting:
        *_, here, hop = heapq.heappop(waiting)
        key = (here.dataset, here.column, here.certain)
        reached = max(covered.get(k, root.since - 1) for k in (key, (*key[:2], True)))
        if hop and (reached < here.since or not hop.route.live):
            hops.append(hop)
        fresh = here._replace(since=max(here.since, reached), until=min(here.until, root.until))
        if fresh.since >= fresh.until:
            continue
        covered[key] = fresh.until
        exposures.append(fresh)
        for onward in _onward(fresh, routes_from(here.dataset), reached >= here.since):
            count += 1
            there = onward.exposure
            heapq.heappush(waiting, (there.since, not there.certain, count, there, onward))
    return hops, exposures


def _onward(here: Exposure, routes: Routes, continued: bool) -> Iterator[Hop]:
    """`continued` says that the dataset was exposed just before, too."""
    for view in routes.views:
        since, until = max(view.time, here.since), min(view.until, here.until)
        if since < until:
            maker = view if since == view.time else view._replace(user=None, write_id=None)
            yield from _hops(here, maker, since, until, here.certain)
    first, last = (
        bisect_left(routes.writes, time, key=lambda write: write.time)
        for time in (here.since, here.until + routes.longest + 1)
    )
    for write in routes.writes[first:last]:
        # A write that was under way when the data arrived may have missed it.
        early = write.start < here.since
        if write.start < here.until and not (early and continued):
            yield from _hops(here, write, write.time, write.until, here.certain and not early)


def _hops(here: Exposure, route: Route, since: int, until: int, certain: bool) -> Iterator[Hop]:
    arrivals = [("", any(link.certain for link in route.links))]
    if here.column:
        carried = carry(here.column, route.links)
        arrivals = [(name, sure) for name, kind, sure in carried if kind != "count"]
    for column, sure in arrivals:
        if (route.target, column) != (here.dataset, here.column):
            there = Exposure(since, until, route.target, column, certain and sure)
            yield Hop(here.dataset, route, there)


def _routes_from(index: Index, dataset: int) -> Routes:
    grouped: dict[Sequence[object], list[Link]] = defaultdict(list)
    for row in ask(index, "routes", source=dataset).fetchall():
        grouped[row[:-4]].append(Link(*row[-4:]))
    routes = [Route._make((*fields, links)) for fields, links in grouped.items()]
    writes = [route for route in routes if not route.live]
    longest = max((write.time - write.start for write in writes), default=0)
    return Routes([route for route in routes if route.live], writes, longest)
