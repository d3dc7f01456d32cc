"""What a new record says about the past, and how far back that reaches.

A table that is first named today may be what an unqualified name meant last year. So each build
keeps all that it took to hold at any time, and the next one compares.
"""

import io
import pickle
from collections.abc import Hashable, Iterator, Set
from typing import NamedTuple

import duckdb

from correlate.catalog import parts_of
from correlate.checkpoints import DataUnpickler
from correlate.lookups import ENDING, NEVER, PREFIX, SCHEMA, SPELLING, TEMPORARY, WORD, Key, Lookups
from correlate.places import World
from correlate.suspects import last_words
from correlate.tabulate import load
from trail.names import Dataset

_EVERYTHING = ("", "")


class Belief(NamedTuple):
    about: Key
    what: Hashable = None
    since: int = -NEVER


Knowledge = tuple[frozenset[Belief], ...]
"""What the survey found, and what the replay then added."""


def beliefs(world: World, named: Set[Dataset], temporary_names: Set[str]) -> Iterator[Belief]:
    catalog, naming = world.catalog, world.naming
    yield Belief(_EVERYTHING, tuple(sorted(naming.instances.items())))
    yield from (Belief(_EVERYTHING, credit, since=credit[0]) for credit in world.credited)
    yield from (Belief(dataset, "known") for dataset in catalog.known)
    yield from (Belief(dataset, "named") for dataset in named - catalog.known)
    yield from (Belief(dataset, since=time) for dataset, time in catalog.first_named.items())
    yield from (Belief(d, "absent") for d in catalog.first_absent | catalog.changes.first_absent)
    yield from (Belief(other, dataset) for other, dataset in naming.canonical.items())
    yield from (Belief((SPELLING, name[-1]), (at, name)) for at, name in naming.spelled_exactly)
    yield from (Belief((SCHEMA, name)) for name in catalog.schemas)
    yield from (Belief((TEMPORARY, name)) for name in temporary_names)
    for dataset, timeline in catalog.assumed.items():
        yield from map(Belief, [dataset] * len(timeline.times), timeline.values, timeline.times)


def store(db: duckdb.DuckDBPyConnection, knowledge: Knowledge, lookups: Lookups) -> None:
    db.execute("truncate beliefs; create temp table new_lookups as from lookups limit 0")
    db.execute("insert into beliefs values (?)", [pickle.dumps(knowledge)])
    load(db, "new_lookups", ((*key, first) for key, first in lookups.first.items()))
    db.execute("insert into lookups from new_lookups anti join lookups using (kind, name)")


def earliest_affected(db: duckdb.DuckDBPyConnection, knowledge: Knowledge) -> int:
    """The time of the first record that looked up something of which more or less is now known."""
    differing: set[Belief] = set()
    for (state,) in db.execute("from beliefs").fetchall():
        for before, now in zip(DataUnpickler(io.BytesIO(state)).load(), knowledge, strict=True):
            differing |= before ^ now
    keys = {(*key, belief.since) for belief in differing for key in _keys(belief)}
    db.execute("create or replace temp table news (kind text, name text, since bigint)")
    load(db, "news", keys)
    ((earliest,),) = db.execute(
        """
        select min(greatest(since, first)) from (
            select since, first from news join lookups using (kind, name)
            union all
            select since, first from news join (from lookups where kind = $1) prefixes
                on news.kind = $1 and starts_with(news.name, prefixes.name)
        )
        """,
        [PREFIX],
    ).fetchall()
    regardless = (belief.since for belief in differing if belief.about == _EVERYTHING)
    return min((NEVER if earliest is None else int(earliest), *regardless))


def _keys(belief: Belief) -> Iterator[Key]:
    yield belief.about
    if isinstance(belief.about, Dataset):
        name = belief.about.name
        yield from ((PREFIX, name), (ENDING, parts_of(name)[-1]))
        yield from ((WORD, word) for _, word in last_words(name))
