"""Statements that share a shape, a report and their defaults, and so mostly share a meaning."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import duckdb
import msgspec

from correlate.locate import USER_SCHEMA, Scope
from correlate.naming import is_stepping_stone
from correlate.reported import mentions
from correlate.scripts import script
from correlate.steps import RESHAPING
from trail.reports import Report
from trail.shapes import Shape, Step, Table

K = TypeVar("K")
T = TypeVar("T")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SESSION_VERBS = {"use", "reset", "begin", "commit", "rollback", "savepoint", "prepare", "execute"}
_LOGS_ITS_DEFAULTS = frozenset({"snowflake", "trino", "bigquery"})


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def all_steps(steps: tuple[Step, ...]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from all_steps(step.body)


def tables_of(step: Step) -> tuple[Table, ...]:
    return (*step.tables, step.target) if step.target else step.tables


def last_names(shape: Shape, reports: Iterable[Report]) -> list[str]:
    names = [table.name[-1] for step in shape.steps for table in tables_of(step)]
    return names + [t.dataset.name[-1] for report in reports for t in mentions(report)]


@dataclass(frozen=True, slots=True)
class Variant:
    id: int
    scope: Scope
    shape: Shape
    reports: tuple[Report, ...]
    first: int
    """When the first of its statements to end had started."""
    succeeded: bool
    since: int
    """With `until`, the first and last start of those of its statements that are pending."""
    until: int

    def has(self, *verbs: str) -> bool:
        return any(step.verb in verbs for step in self.shape.steps)

    @property
    def sets_defaults(self) -> bool:
        logged = self.scope.platform in _LOGS_ITS_DEFAULTS and self.scope.path
        return self.has("use") and not logged

    @property
    def searches_user_schema(self) -> bool:
        """Whether a schema named after the user would change what it means."""
        unqualified = any(len(t.name) == 1 for s in self.shape.steps for t in tables_of(s))
        return unqualified and USER_SCHEMA in self.scope.search_path

    @property
    def writes(self) -> bool:
        return any(s.target for s in self.shape.steps) or any(r.writes for r in self.reports)

    @property
    def last_names(self) -> list[str]:
        return last_names(self.shape, self.reports)

    def is_eventful(self, temporary_names: set[str]) -> bool:
        """Whether each of its statements must be followed by itself, in order."""
        return (
            self.shape.problem is not None
            or self.shape.writes_early
            or self.has(*RESHAPING, *_SESSION_VERBS)
            or any(each.verb in RESHAPING for report in self.reports for each in report.writes)
            or any(each.schema or each.view for report in self.reports for each in report.writes)
            or any(name in temporary_names or is_stepping_stone(name) for name in self.last_names)
        )


def temporary_names(variants: Iterable[Variant]) -> set[str]:
    steps = (step for variant in variants for step in all_steps(variant.shape.steps))
    return {s.target.name[-1] for s in steps if s.target and (s.temporary or s.verb == "rename")}


class Shapes(dict[int | None, Shape]):
    """By key. A store holds far more than one build needs, so they are decoded on request."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db
        self[None] = Shape()

    def load(self, keys: Iterable[int | None]) -> None:
        self.update(_decoded(self._db, "shapes", Shape, set(keys) - self.keys()))


def load_variants(db: duckdb.DuckDBPyConnection, shapes: Shapes, *, pending: bool) -> list[Variant]:
    rows = db.execute(script("variants"), {"pending": pending}).fetchall()
    shapes.load(row[4] for row in rows)
    reports = _decoded(
        db, "reports", Report, {k for row in rows if row[5] for k in row[5].split(",")}
    )
    return [
        Variant(
            variant,
            Scope(origin, database, (schema,) if schema else ()),
            shapes[shape_id],
            tuple(reports[key] for key in report_ids.split(",")) if report_ids else (),
            *seen,
        )
        for variant, origin, database, schema, shape_id, report_ids, *seen in rows
    ]


def _decoded(db: duckdb.DuckDBPyConnection, table: str, kind: type[T], keys: set[K]) -> dict[K, T]:
    query = f"select key, body from facts.{table} where key in (select unnest(?))"
    rows = db.execute(query, [list(keys)]).fetchall() if keys else []
    decode = msgspec.json.Decoder(kind).decode
    return {key: decode(body) for key, body in rows}
