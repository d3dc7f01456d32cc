"""What an operator must run in a warehouse that erasure has no connection to."""

from dataclasses import dataclass
from datetime import UTC, date, timedelta
from itertools import count

from sqlglot import exp

from erasure.holders.matching import cutoff
from erasure.selection import KeyMatch, Selection
from trail.errors import ErasureError
from trail.names import Name


@dataclass(frozen=True)
class _History:
    days: int
    """The longest that deleted rows can be recovered, or the default where there is no longest."""
    note: str
    afterwards: tuple[tuple[str, str], ...] = ()
    """Maintenance commands that SQLGlot has no tree for: the verb, and what follows it."""


_HISTORY = {
    "snowflake": _History(
        90 + 7,
        "Time Travel lasts DATA_RETENTION_TIME_IN_DAYS (1 day by default, 90 at most), and "
        "Fail-safe 7 days more; clones and replicas keep their own rows",
    ),
    "bigquery": _History(
        7 + 7,
        "time travel lasts 7 days at most, and fail-safe 7 days more; table snapshots and clones "
        "keep their own rows",
    ),
    "redshift": _History(
        35,
        "automated snapshots last 35 days at most; manual ones last until they are deleted",
        (("VACUUM", "DELETE ONLY {} TO 100 PERCENT"),),
    ),
    "databricks": _History(
        7,
        "old files stay until a VACUUM after delta.deletedFileRetentionDuration (7 days by "
        "default), so run the VACUUM again then",
        (("REORG", "TABLE {} APPLY (PURGE)"), ("VACUUM", "{}")),
    ),
}
PLATFORMS = frozenset(_HISTORY)


@dataclass(frozen=True)
class Instructions:
    statements: tuple[str, ...]
    history_ends: date
    """When time travel, fail-safe or snapshots stop holding the rows."""
    note: str


def instructions(
    platform: str, table: Name, selection: Selection, run_on: date, *, placeholders: bool = False
) -> Instructions:
    """Names are as the platform's catalog spells them. `placeholders` leaves the keys out.

    >>> keys = (KeyMatch("email", frozenset({"ann@example.com"})),)
    >>> instructions("bigquery", ("d", "t"), Selection(keys), date(2027, 1, 1)).statements
    ("DELETE FROM `d`.`t` WHERE CAST(email AS STRING) IN ('ann@example.com')",)
    """
    if platform not in _HISTORY:
        raise ErasureError(f"there are no erasure statements for {platform}")
    history = _HISTORY[platform]
    parts = [exp.to_identifier(part, quoted=True) for part in reversed(table)]
    if not 1 <= len(parts) <= 3:
        raise ErasureError(f"a table of {platform} has a name of one to three parts")
    target = exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))
    where = exp.Where(this=_condition(selection, placeholders))
    statements = [
        exp.Delete(this=target, where=where),
        *(
            exp.Command(this=verb, expression=exp.Literal.string(rest.format(target.sql(platform))))
            for verb, rest in history.afterwards
        ),
    ]
    return Instructions(
        tuple(statement.sql(platform) for statement in statements),
        run_on + timedelta(days=history.days),
        history.note,
    )


def _condition(selection: Selection, placeholders: bool) -> exp.Expr:
    numbers = count(1)

    def match(key: KeyMatch) -> exp.Expr:
        # The column's type is unknown. As text, no cast can fail, or round to a neighbour's key.
        column: exp.Expr = exp.cast(exp.column(key.column), exp.DataType.Type.TEXT)
        values: list[exp.Expr] = [
            exp.Placeholder(this=f"key_{next(numbers)}")
            if placeholders
            else exp.Literal.string(value)
            for value in sorted(key.values)
        ]
        if key.ignore_case:
            column, values = exp.Lower(this=column), [exp.Lower(this=value) for value in values]
        return exp.In(this=column, expressions=values)

    matches = [match(key) for key in selection.keys or () if key.values]
    selected = exp.or_(*matches) if matches else exp.Boolean(this=selection.keys is None)
    if age := selection.older_than:
        time = exp.Literal.string(cutoff(age).astimezone(UTC).isoformat(" "))
        zoned = exp.DataType.Type.TIMESTAMPTZ
        older = exp.LT(
            this=exp.cast(exp.column(age.column), zoned), expression=exp.cast(time, zoned)
        )
        return exp.and_(selected, older)
    return selected
