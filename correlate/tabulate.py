"""Numbers datasets and meanings, and loads them into the index as tables."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import duckdb
import msgspec
import pyarrow as pa

from correlate.lookups import NEVER
from correlate.meaning import Meaning, Read, Write
from correlate.places import World
from trail.names import Dataset, split

Row = Sequence[Any]

_encode = msgspec.msgpack.Encoder(order="deterministic").encode
_STILL_MENTIONED = """
    select instance, name, bool_or(mention.certain)
    from (
        select dataset as id, certain from effects
        union all select counterpart, certain from effects
        union all select source, certain from flows
    ) mention
    join dataset_ids using (id) group by all
"""


def load(db: duckdb.DuckDBPyConnection, table: str, rows: Iterable[Row]) -> None:
    """Append rows to a table of `tables.sql`, through Arrow since that is far the fastest."""
    schema = db.sql(f"from {table} limit 0").to_arrow_table().schema
    columns = list(zip(*rows, strict=True))
    if columns:
        arrays = [pa.array(c, field.type) for c, field in zip(columns, schema, strict=True)]
        db.from_arrow(pa.table(arrays, schema=schema)).insert_into(table)


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


class Meanings:
    """A meaning's number is a digest of it, and so the same in every build."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db
        self._numbers: dict[tuple[frozenset[Read], frozenset[Write]], int] = {}
        self._seen: dict[int, tuple[Meaning, int]] = {}
        rows = db.execute("select instance, name, id from dataset_ids").fetchall()
        self._ids = {Dataset(instance, name): number for instance, name, number in rows}
        rows = db.execute(_STILL_MENTIONED).fetchall()
        self._stored = {Dataset(instance, name): certain for instance, name, certain in rows}

    def number(self, meaning: Meaning) -> int:
        if id(meaning) not in self._seen:
            key = (frozenset(meaning.reads.values()), frozenset(meaning.writes.values()))
            if (number := self._numbers.get(key)) is None:
                writes = (w._replace(edges=sorted(map(_encode, w.edges))) for w in key[1])  # type: ignore[arg-type]
                parts = sorted(map(_encode, (*key[0], *writes)))
                number = self._numbers[key] = digest(b"".join(parts))
            self._seen[id(meaning)] = (meaning, number)
        return self._seen[id(meaning)][1]

    def datasets(self) -> dict[Dataset, bool]:
        """Those that any meaning mentions, stored or new, and whether one does for certain."""
        mentions = set(self._stored.items())
        for reads, writes in self._numbers:
            mentions.update((read.dataset, read.certain) for read in reads)
            for write in writes:
                mentions.update((d, write.certain) for d in (write.dataset, write.counterpart) if d)
                mentions.update((edge.source, edge.certain) for edge in write.edges)
        return dict(sorted(mentions, key=lambda mention: mention[1]))

    def store(self, world: World) -> None:
        db, certain = self._db, self.datasets() | dict.fromkeys(world.catalog.known, True)
        new = enumerate(sorted(certain.keys() - self._ids), max(self._ids.values(), default=-1) + 1)
        numbers = self._ids | {dataset: number for number, dataset in new}
        datasets = sorted(certain)
        ids: dict[Dataset | None, int | None] = {None: None}
        ids |= {dataset: numbers[dataset] for dataset in datasets}
        db.execute("truncate dataset_ids; truncate dataset_names")
        load(db, "dataset_ids", (_described(d, ids[d], certain[d], world) for d in datasets))
        others = [(d, d) for d in datasets] + list(world.naming.canonical.items())
        load(db, "dataset_names", ((ids[d], *name, str(name)) for name, d in others if d in ids))
        query = "select distinct meaning from effects where meaning in (select unnest(?))"
        stored = set(db.execute(query, [list(self._numbers.values())]).fetchall())
        self._numbers = {key: n for key, n in self._numbers.items() if (n,) not in stored}
        load(db, "effects", self._effects(ids))
        load(db, "flows", self._flows(ids))

    def _effects(self, ids: dict[Dataset | None, int | None]) -> Iterator[Row]:
        for (reads, writes), number in self._numbers.items():
            for dataset, columns, possible, via, certain in reads:
                listed = None if columns is None else sorted(columns)
                maybe = sorted(possible - (columns or frozenset()))
                yield (number, ids[dataset], "read", certain, listed, maybe, ids[via], *[None] * 4)
            for write in writes:
                yield (
                    *(number, ids[write.dataset], "write", write.certain, write.columns, [], None),
                    *(write.operation, write.effect, ids[write.counterpart], write.fate),
                )

    def _flows(self, ids: dict[Dataset | None, int | None]) -> Iterator[Row]:
        for (_, writes), number in self._numbers.items():
            for write in writes:
                for source, *edge in write.edges:
                    yield (number, ids[write.dataset], ids[source], *edge)


def _described(dataset: Dataset, number: int | None, certain: bool, world: World) -> Row:
    columns, view = world.catalog.definition(dataset, NEVER)
    kind = "table"
    if "://" in dataset.name or dataset.name.startswith("@"):
        kind = "location"
    elif view:
        kind = "materialized view" if view.materialized else "view"
    last = split(dataset.name, "sql", exact=True)[-1:]
    platform = world.naming.platform(dataset.instance)
    return (number, *dataset, platform, "".join(last), kind, columns, certain)
