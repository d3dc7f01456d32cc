"""The outline of a query: enough of its structure to resolve columns once schemas are known."""

from typing import Literal

from msgspec import Struct

from trail.names import Name

FlowKind = Literal[
    "identity",  # The value arrives unchanged, or as a grouping key.
    "transform",  # Computed from values of the same row.
    "aggregate",  # Computed over many rows, and may reveal their values: max, sum, array_agg.
    "count",  # Computed over many rows, and reveals only how many.
    "window",  # Computed from other rows by a window function or a scalar subquery.
    "unknown",  # The source is named, but not what is done to it.
]
Role = Literal["output", "filter", "join", "group", "sort", "partition"]

ALL = "*"
"""Stands for columns whose names are unknown."""
TARGET = -1
"""In place of an index into `Step.tables`: the table that is being changed."""
PROPOSED = -1
"""In place of a CTE's number: the rows that an INSERT brought, which ON CONFLICT can name."""

_STRENGTH = ("identity", "transform", "unknown", "aggregate", "window", "count")


def stronger(one: FlowKind, other: FlowKind) -> FlowKind:
    """What is done to a value that goes through both."""
    return other if _STRENGTH.index(other) > _STRENGTH.index(one) else one


class Ref(Struct, frozen=True, omit_defaults=True):
    """What an expression takes a value from: a name, a subquery, or an output by its position.

    With a subquery, the position is among its outputs. With none of them it is the rows
    themselves, as in `count(*)`.
    """

    name: Name = ()
    """As written. It ends in ALL for `*` and `t.*`."""
    kind: FlowKind = "identity"
    role: Role = "output"
    query: "Query | None" = None
    position: int = 0
    equals: Name = ()
    """A column that it must equal. If that is another table's, the role is `join`."""
    certain: bool = True
    """False for some of the columns, picked by a pattern or a number."""


class Value(Struct, frozen=True, omit_defaults=True):
    """An output. One named ALL stands for several."""

    name: str
    refs: tuple[Ref, ...] = ()
    inserted: int = 0
    """Its place in the VALUES of a MERGE, which cannot see the target."""


class Star(Struct, frozen=True, omit_defaults=True):
    """`*` or `t.*` among the outputs, with what it leaves out, replaces and renames."""

    qualifier: Name = ()
    without: tuple[str, ...] = ()
    replaced: tuple[Value, ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()


class Item(Struct, frozen=True, omit_defaults=True):
    value: Value | None = None
    star: Star | None = None


class Source(Struct, frozen=True, omit_defaults=True):
    """An item of FROM: one of the step's tables, a CTE by its number, or a query."""

    alias: Name = ()
    table: int | None = None
    cte: int | None = None
    query: "Query | None" = None
    columns: tuple[str, ...] = ()
    """New names for its first columns."""
    lateral: bool = False
    using: tuple[str, ...] = ()
    """(ALL,) for a natural join."""
    keeps_unmatched: bool = False
    """A right or full join."""
    optional: bool = False
    """A left or full join: rows that it does not match stay, with nulls for its columns."""
    only_filters: bool = False
    """A semi or anti join, which adds no columns."""


class Cte(Struct, frozen=True, omit_defaults=True):
    number: int
    query: "Query"
    columns: tuple[str, ...] = ()
    recursive: bool = False


class Query(Struct, frozen=True, omit_defaults=True):
    """A SELECT, or with `arms` a UNION. An UPDATE or MERGE outputs what it assigns."""

    sources: tuple[Source, ...] = ()
    items: tuple[Item, ...] = ()
    conditions: tuple[Ref, ...] = ()
    """All that is read outside the outputs."""
    ctes: tuple[Cte, ...] = ()
    arms: tuple["Query", ...] = ()
    by_name: bool = False
    """Its arms, or its target's columns, are matched by name and not by position."""
    windows: tuple[tuple[Ref, ...], ...] = ()
    """The partition of each thing that looks across rows: a window, DISTINCT ON, a LIMIT."""
    totals: bool = False
    """ROLLUP or the like adds rows in which the grouping keys are null."""


EVERYTHING = (Item(star=Star()),)


def whole(source: Source) -> Query:
    return Query((source,), EVERYTHING)
