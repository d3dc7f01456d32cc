"""What a step reads, through views, and what flows from there into its result."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from correlate.bound import ALL, Bound
from correlate.catalog import Catalog, Located, View
from correlate.columns import bind
from correlate.meaning import Edge, Read, edges_from, through
from correlate.session import Stone
from trail.names import Dataset
from trail.shapes import Step

K = TypeVar("K")
V = TypeVar("V")
Source = tuple[Located, ...] | Stone
Columns = tuple[str, ...] | None
_Wanted = tuple[frozenset[str] | None, frozenset[str]]
"""Columns read for certain (None where unknown), and columns possibly read."""

_CACHED_BINDINGS = 50_000


class Derived(NamedTuple):
    columns: Columns
    edges: frozenset[Edge]


class Deriver:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Keyed by identity, since hashing an outline costs about as much as binding it. Each entry
        # keeps its key's object alive, so that the id is not reused.
        self._bound: dict[tuple[int, tuple[Columns, ...]], tuple[Step, Bound, bool]] = {}
        self._derived: dict[tuple[int, tuple[Source, ...]], tuple[Bound | None, Derived]] = {}
        self._read: dict[tuple[int, tuple[Source, ...]], tuple[Bound | None, list[Read]]] = {}

    def bind(self, step: Step, sources: Sequence[Source], target: Source, time: int) -> Bound:
        """Schemas are looked up only if the text leaves something open."""
        bound, settled = self._bind(step, (None,) * (len(sources) + 1))
        if settled:
            return bound
        return self._bind(step, tuple(self._columns(each, time) for each in (*sources, target)))[0]

    def _bind(self, step: Step, schemas: tuple[Columns, ...]) -> tuple[Bound, bool]:
        key = (id(step), schemas)
        if key not in self._bound:
            bound = bind(step, schemas[:-1], schemas[-1])
            _keep(self._bound, key, (step, bound, bound.is_settled))
        return self._bound[key][1:]

    def _columns(self, source: Source, time: int) -> Columns:
        if isinstance(source, Stone):
            return source.columns
        return self._catalog.columns(source[0].dataset, time) if len(source) == 1 else None

    def reads(self, bound: Bound | None, sources: Sequence[Source], time: int) -> Iterable[Read]:
        """Without `bound`, which columns were read is unknown."""
        alone = self._catalog.stands_alone
        if any(isinstance(s, Stone) or not all(alone(d) for d, _ in s) for s in sources):
            return self._reads(bound, sources, time)
        key = (id(bound), tuple(sources))
        if key not in self._read:
            _keep(self._read, key, (bound, list(self._reads(bound, sources, time))))
        return self._read[key][1]

    def _reads(self, bound: Bound | None, sources: Sequence[Source], time: int) -> Iterator[Read]:
        wanted = _by_table(len(sources), bound and [(u[0], u[1], u[3]) for u in bound.uses])
        for source, columns in zip(sources, wanted, strict=True):
            if not isinstance(source, Stone):
                for dataset, certain in source:
                    yield from self.expand(Read(dataset, *columns, None, certain), time)
            elif source.view:
                # A staging view has no name worth showing; the copy of a table stands for it.
                for read in self._underneath(source.view, columns, time):
                    yield from self.expand(read, time)

    def expand(self, named: Read, time: int) -> Iterator[Read]:
        """A read, and those that it causes under each view and in each partition, at `time`."""
        seen: dict[Dataset, Read] = {}
        waiting = [named]
        while waiting:
            read = waiting.pop()
            earlier = seen.get(read.dataset)
            read = seen[read.dataset] = earlier.plus(read) if earlier else read
            view = self._catalog.view(read.dataset, time)
            if read != earlier and view and not view.materialized:
                waiting += (
                    inner._replace(via=named.dataset, certain=inner.certain and read.certain)
                    for inner in self._underneath(view, (read.columns, read.possible_columns), time)
                )
        for read in seen.values():
            yield read
            for dataset, certain in self._catalog.relatives(read.dataset, time):
                yield read._replace(dataset=dataset, certain=certain and read.certain)

    def under(self, view: View, edges: frozenset[Edge], table: int, time: int) -> frozenset[Edge]:
        """Edges into a view's columns, as edges into those of one of its tables."""
        bound = self.bind(view.step, view.sources, (), time) if view.step else None

        def renamed(edge: Edge) -> Iterator[Edge]:
            if edge.column is None or (edge.column == ALL and edge.kind != "identity"):
                yield edge
            elif bound is None or edge.column == ALL:
                yield edge._replace(column=ALL, kind="unknown")
            else:
                for source, column, sure in _feeding(bound, edge.column):
                    if source == table:
                        yield edge._replace(column=column, certain=edge.certain and sure)

        return frozenset(each for edge in edges for each in renamed(edge))

    def derive(self, bound: Bound | None, sources: Sequence[Source]) -> Derived:
        if any(isinstance(source, Stone) for source in sources):
            return self._derive(bound, sources)
        key = (id(bound), tuple(sources))
        if key not in self._derived:
            _keep(self._derived, key, (bound, self._derive(bound, sources)))
        return self._derived[key][1]

    def _derive(self, bound: Bound | None, sources: Sequence[Source]) -> Derived:
        edges: set[Edge] = set()
        mentions: Counter[Dataset] = Counter()
        for table, source in enumerate(sources):
            if isinstance(source, Stone):
                outer = _edges(bound, table, Located(Dataset("", "")))
                own = {edge for each in outer for edge in through(each, source.edges)}
            else:
                own = {edge for located in source for edge in _edges(bound, table, located)}
            mentions.update({edge.source for edge in own})
            edges |= own
        if any(count > 1 for count in mentions.values()):
            edges = {
                edge._replace(repeated=True)
                if edge.source_column is None and mentions[edge.source] > 1
                else edge
                for edge in edges
            }
        names = tuple(dict.fromkeys(output.name for output in bound.outputs)) if bound else ()
        return Derived(names if names and ALL not in names else None, frozenset(edges))

    def _underneath(self, view: View, wanted: _Wanted, time: int) -> Iterator[Read]:
        used: list[tuple[int, str, bool]] | None = None
        if view.step is not None and wanted[0] is not None:
            bound = self.bind(view.step, view.sources, (), time)
            used = [(u.table, u.column, u.certain) for u in bound.uses if u.role != "output"]
            for columns, certain in ((wanted[0], True), (wanted[1], False)):
                used += (
                    (table, column, sure and certain)
                    for name in columns
                    for table, column, sure in _feeding(bound, name)
                )
        for source, inner in zip(view.sources, _by_table(len(view.sources), used), strict=True):
            for dataset, certain in source:
                yield Read(dataset, *inner, None, certain and view.certain)


def _keep(cache: dict[K, V], key: K, value: V) -> None:
    if len(cache) > _CACHED_BINDINGS:
        cache.clear()
    cache[key] = value


def _feeding(bound: Bound, name: str) -> Iterator[tuple[int, str, bool]]:
    """The columns behind one output of a view."""
    named = [output for output in bound.outputs if name in (output.name, ALL)]
    stars = [output for output in bound.outputs if output.name == ALL]
    # A column that the definition lacks shows that it is stale, so anything may be behind it.
    for output in named or stars or bound.outputs:
        alone = sum(len(star.flows) for star in stars) == 1
        for flow in output.flows:
            if flow.column != ALL:
                yield flow.table, flow.column, flow.certain and bool(named)
            elif flow.kind == "identity" and not named:
                yield flow.table, name, alone
            elif flow.kind != "count":
                yield flow.table, ALL, flow.certain and bool(named)


def _by_table(count: int, used: list[tuple[int, str, bool]] | None) -> list[_Wanted]:
    if used is None:
        return [(None, frozenset())] * count
    certain: list[set[str]] = [set() for _ in range(count)]
    possible: list[set[str]] = [set() for _ in range(count)]
    for table, column, sure in used:
        (certain if sure else possible)[table].add(column)
    return [(frozenset(c), frozenset(p - c)) for c, p in zip(certain, possible, strict=True)]


def _edges(bound: Bound | None, table: int, source: Located) -> Iterator[Edge]:
    if bound is None:
        return iter([Edge(source.dataset, None, None, "untraced", source.certain)])
    return edges_from(bound, table, source.dataset, certain=source.certain)
