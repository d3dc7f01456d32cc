"""What fed a dataset at one moment, and what it fed. The cost follows the neighbourhood alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from correlate.answer import Answer, Window, iso
from correlate.index import Index
from correlate.investigations.columns import Link, carry
from correlate.investigations.focus import find_focus
from correlate.investigations.neighbours import Neighbours
from correlate.investigations.rows import FOREVER, Record, labels_of, relation
from correlate.run import from_micros
from correlate.silence import coverage_notes
from correlate.variants import microseconds

Side = Literal["upstream", "downstream"]
Direction = Literal["upstream", "downstream", "both"]
Node = tuple[int, str | None]

_TYPES = {
    **{"direction": "text", "depth": "int", "source": "text", "source_column": "text"},
    **{"target": "text", "target_column": "text", "kind": "text", "certain": "bool"},
    **{"basis": "text", "since": "timestamptz", "write_id": "text"},
    **{"source_kind": "text", "target_kind": "text"},
}
_STEP = """
select {near}, {far}, source_column, target_column, kind, certain, live, basis, since, write_id
from edges_by_{near}
where {{which}} and since < $1 and until >= $1 and ($2 or source_column is null)
"""


class Origin(NamedTuple):
    """How an edge came to be known."""

    live: bool
    basis: str
    since: int
    write_id: str | None


class Step(NamedTuple):
    near: Node
    far: Node
    kind: str
    certain: bool
    origin: Origin


def lineage(
    index: Index,
    dataset: str,
    before: datetime | None = None,
    *,
    column: str | None = None,
    direction: Direction = "both",
    depth: int | None = None,
    limit: int | None = None,
) -> Answer:
    """One row for each edge, nearest first. `limit` bounds the edges on each side."""
    focus = find_focus(index, dataset, column)
    moment = f"just before {iso(before)}" if before else "the latest records"
    notes = [f"Lineage of {focus}, as of {moment}.", *focus.notes]
    found: list[tuple[Side, int, Step]] = []
    sides: tuple[Side, ...] = ("upstream", "downstream") if direction == "both" else (direction,)
    labels: dict[int, tuple[str, str]] = {}
    for side in sides:
        reached: list[tuple[int, Step]] = []
        for level, each in enumerate(
            walk(index, (focus.dataset.id, focus.column), side, before), 1
        ):
            reached += ((level, step) for step in each)
            if (depth is not None and level > depth) or (
                limit is not None and len(reached) > limit
            ):
                break
        named = labels_of(index, (end[0] for _, step in reached for end in (step.near, step.far)))
        labels |= named
        for taken, (level, step) in enumerate(_in_order(reached, named)):
            if (depth is not None and level > depth) or taken == limit:
                cut = f"{taken} edges" if taken == limit else f"depth {depth}"
                notes.append(f"There is more {side}, beyond {cut}.")
                break
            found.append((side, level, step))
    rows = []
    for side, level, (near, far, kind, certain, origin) in found:
        since = from_micros(origin.since) if origin.since > -FOREVER else None
        row: Record = {"direction": side, "depth": level, "kind": kind, "certain": certain}
        row |= {"basis": origin.basis, "since": since, "write_id": origin.write_id}
        ends = (far, near) if side == "upstream" else (near, far)
        for end, (number, name) in zip(("source", "target"), ends, strict=True):
            row |= {end: labels[number][0], f"{end}_kind": labels[number][1], f"{end}_column": name}
        rows.append(row)
    return Answer(
        relation(index, rows, _TYPES), notes + coverage_notes(index, Window(None, before))
    )


def _in_order(reached: list[tuple[int, Step]], datasets: Iterable[int]) -> list[tuple[int, Step]]:
    """By depth, and then as `datasets` are ordered."""
    places = {number: place for place, number in enumerate(datasets)}

    def key(each: tuple[int, Step]) -> tuple[int, list[Node]]:
        level, step = each
        return level, [(places[number], column) for number, column in (step.near, step.far)]

    return sorted(reached, key=key)


def walk(index: Index, start: Node, side: Side, before: datetime | None) -> Iterator[list[Step]]:
    """The edges at each depth."""
    edges = _edges(index, start, side, before)
    seen, frontier = {start}, [start]
    while frontier:
        yield (found := _steps(edges, frontier, side))
        frontier = sorted({step.far for step in found} - seen)
        seen.update(frontier)


def steps(index: Index, nodes: list[Node], side: Side, before: datetime | None) -> list[Step]:
    """The edges in force on one side of some datasets, or of some columns."""
    return _steps(_edges(index, nodes[0], side, before), nodes, side)


def _edges(index: Index, like: Node, side: Side, before: datetime | None) -> Neighbours:
    near, far = ("target", "source") if side == "upstream" else ("source", "target")
    moment = microseconds(before) if before else FOREVER
    return Neighbours(index, _STEP.format(near=near, far=far), near, moment, like[1] is not None)


def _steps(edges: Neighbours, nodes: list[Node], side: Side) -> list[Step]:
    rows = edges.of({number for number, _ in nodes})
    ways: dict[int, dict[tuple[int, Origin], list[Link]]] = defaultdict(lambda: defaultdict(list))
    for here, there, *rest in rows:
        link = Link(*rest[:4])
        ways[here][there, Origin(*rest[4:])].append(link.reversed() if side == "upstream" else link)
    found = [
        Step((here, column), (there, name), kind, certain, origin)
        for here, column in nodes
        for (there, origin), links in ways[here].items()
        for name, kind, certain in (carry(column, links) if column else _whole(origin, links))
        if (there, name) != (here, column)
    ]
    best: dict[tuple[Node, Node], Step] = {}
    found.sort(key=lambda s: (s.origin.basis, s.origin.write_id or ""))
    for step in sorted(found, key=lambda s: (s.near, s.far, not s.certain, s.origin.since, s.kind)):
        best.setdefault((step.near, step.far), step)
    return list(best.values())


def _whole(origin: Origin, links: list[Link]) -> list[tuple[str | None, str, bool]]:
    return [(None, "view" if origin.live else "copy", any(link.certain for link in links))]
