"""Saves the replay's state at some moments, so that a later build starts from one of them.

They lie ever further apart towards the past. A record that arrives late then costs in proportion
to how many are newer than it.
"""

import io
import pickle
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import duckdb

from correlate.catalog import Changes
from correlate.lookups import NEVER
from correlate.meaning import Meaning
from correlate.places import Credit
from correlate.session import Outcome, Session, Stone
from trail.names import Dataset

REMEMBERED = 24 * 3600 * 10**6
"""How far before its own time a checkpoint still knows what each table was."""
DISTANCES = tuple(256 * 8**power for power in range(8))
"""How many records lie after each new checkpoint."""

_RECORDS = """
    select time, 1 as records from new_marks union all select ended, records from file_seconds
"""
_PLAIN_DATA = frozenset(
    {f"correlate.{each}" for each in ("catalog", "checkpoints", "knowledge", "locate", "meaning")}
    | {"correlate.session", "trail.names", "trail.outline", "trail.shapes"}
)


@dataclass(slots=True)
class Memory:
    """All that the replay carries from one record to the next."""

    changes: Changes = field(default_factory=Changes)
    staging: dict[Dataset, Stone] = field(default_factory=dict)
    sessions: dict[tuple[str, bool, str | None], Session] = field(default_factory=dict)
    logged_at: dict[Dataset, int] = field(default_factory=dict)
    runs: dict[str, Meaning] = field(default_factory=dict)
    credited: set[Credit] = field(default_factory=set)


class Place(NamedTuple):
    time: int
    records_before: int


class Checkpoint(NamedTuple):
    time: int
    """Every record before it has been replayed, and none since."""
    memory: Memory
    open_outcomes: list[Outcome]
    """Those that a later statement can still amend."""


def latest_by(db: duckdb.DuckDBPyConnection, time: int) -> Checkpoint:
    query = """
        select time, state from checkpoints
        where time = (select max(time) from checkpoints where time <= ?)
    """
    for found, state in db.execute(query, [time]).fetchall():
        unpickler = DataUnpickler(io.BytesIO(state))
        return Checkpoint(found, unpickler.load(), unpickler.load())
    return Checkpoint(-NEVER, Memory(), [])


def due(db: duckdb.DuckDBPyConnection, since: int) -> list[Place]:
    """Where to save, newest first. Of those at a like distance, two are enough."""
    ((total,),) = db.execute(f"select coalesce(sum(records), 0) from ({_RECORDS})").fetchall()
    bands: dict[int, list[int]] = {}
    for time, before in db.execute(
        "select time, records_before from checkpoints order by 1"
    ).fetchall():
        bands.setdefault(bisect_right(DISTANCES, total - before), []).append(time)
    if crowded := [time for band in bands.values() for time in band[1:-1]]:
        db.execute("delete from checkpoints where time in (select unnest(?))", [crowded])
    found = db.execute(
        f"""
        with counted as (
            select time, sum(records) over (order by time desc) as behind
            from ({_RECORDS}) where time >= $1
        )
        select distinct max(time), $3 - min(behind)
        from counted, unnest($2) wanted(distance)
        where behind >= distance and time > $1
            and (select max(behind) from counted) >= 2 * distance
        group by distance order by 1 desc
        """,
        [since, DISTANCES, total],
    )
    return [Place(*row) for row in found.fetchall()]


def save(db: duckdb.DuckDBPyConnection, place: Place, memory: Memory, runs: Iterable[str]) -> None:
    """Of the runs, only those named are remembered."""
    forgotten = place.time - REMEMBERED
    sessions = {key: each for key, each in memory.sessions.items() if each.matters_at(forgotten)}
    meanings = {key: memory.runs[key] for key in runs if key in memory.runs}
    state = io.BytesIO()
    pickler = _Pickler(state, forgotten)
    pickler.dump(replace(memory, sessions=sessions, runs=meanings))
    pickler.dump(list(pickler.outcomes))
    db.execute("insert into checkpoints values (?, ?, ?)", [*place, state.getvalue()])


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, forgotten: int) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._forgotten = forgotten
        self.outcomes: list[Outcome] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Outcome:
            self.outcomes.append(value)
        elif type(value) is Changes:
            recent = value.since(self._forgotten)
            return Changes, tuple(getattr(recent, name) for name in Changes.__slots__)
        return NotImplemented


class DataUnpickler(pickle.Unpickler):
    """A store may come from someone else, so its index can name no function."""

    def find_class(self, module: str, name: str) -> Any:
        found = module in _PLAIN_DATA and name.isidentifier() and super().find_class(module, name)
        if not isinstance(found, type) or found.__module__ != module or "ickler" in name:
            raise pickle.UnpicklingError(f"{module}.{name} does not belong in an index")
        return found
