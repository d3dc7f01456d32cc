"""Finds subjects in a database's own definitions, which only their authors can change."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import polars as pl

from erasure.redaction import Identifier, keyless
from erasure.requests import Outcome, Request
from erasure.warehouses import Warehouses
from trail.errors import ErasureError
from trail.facts import STATEMENTS

if TYPE_CHECKING:
    from erasure.holders.duckdb import DuckDBHolder
    from erasure.holders.postgres import PostgresHolder

_DUCKDB = """
select schema_name || '.' || view_name as key, sql as text from duckdb_views() where not internal
union all
select schema_name || '.' || function_name, macro_definition
from duckdb_functions() where not internal
union all
select schema_name || '.' || table_name, expression from duckdb_constraints()
union all
select schema_name || '.' || table_name, column_default from duckdb_columns() where not internal
"""
# The server prints `id in (1, 2)` as `id = ANY (ARRAY[1, 2])`, which is recognised too.
_POSTGRES = """
SELECT type || ' ' || identity AS key, text
FROM (
    SELECT tableoid, oid, pg_get_viewdef(oid) FROM pg_class WHERE relkind IN ('v', 'm')
    UNION ALL
    SELECT tableoid, oid, coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
    UNION ALL
    SELECT tableoid, oid,
        concat_ws(' ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
    FROM pg_policy
    UNION ALL
    SELECT tableoid, oid, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'c'
    UNION ALL
    SELECT 'pg_class'::regclass, indexrelid, pg_get_indexdef(indexrelid) FROM pg_index
    UNION ALL
    SELECT tableoid, oid, pg_get_expr(relpartbound, oid) FROM pg_class WHERE relispartition
    UNION ALL
    SELECT tableoid, oid, pg_get_ruledef(oid) FROM pg_rewrite WHERE rulename <> '_RETURN'
    UNION ALL
    SELECT tableoid, oid, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL
    SELECT 'pg_type'::regclass, enumtypid, quote_literal(enumlabel) FROM pg_enum
    UNION ALL
    SELECT tableoid, oid, pg_get_expr(adbin, adrelid) FROM pg_attrdef
) defined(class, id, text), pg_identify_object(class, id, 0)
WHERE id >= 16384 AND text IS NOT NULL -- Lower ones are the server's own.
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, id, 'e'))
"""
_QUERIES = {"duckdb": _DUCKDB, "postgres": _POSTGRES}


class Definitions:
    def __init__(self, warehouses: Warehouses, requests: Sequence[Request]) -> None:
        self._warehouses = warehouses
        self._attested = requests[0].attestations
        self._seen = {(o.dataset, each.id) for each in requests for o in each.outcomes}
        self._blocked: dict[str, dict[str, Outcome]] = {}
        """By label and request id."""

    def outcomes(
        self, subjects: Mapping[str, Sequence[Identifier]], planned: Collection[str], *, apply: bool
    ) -> Iterator[Outcome]:
        """`subjects` are by request id.

        A server is searched only if it is among the `planned`: another may be out of reach.
        """
        everyone = [each for theirs in subjects.values() for each in theirs]
        for key, warehouse in self._warehouses.settings.warehouses.items():
            label, kind = f"(definitions in {key})", warehouse.kind
            near = warehouse.path.is_file() if warehouse.path else key in planned
            if kind not in _QUERIES or not near or label in self._attested:
                continue
            holder = cast("DuckDBHolder | PostgresHolder | None", self._warehouses.holder(key))
            if holder is None:
                continue
            try:
                found = pl.DataFrame(holder.query(_QUERIES[kind]).read_all())
                found = _quoting(found.with_columns(origin=pl.lit(kind)), everyone)
                blocked = {
                    id_: _blocked_by(label, own)
                    for id_, theirs in subjects.items()
                    if found.height and (own := _quoting(found, theirs)).height
                }
                if apply and any((label, id_) in self._seen for id_ in subjects.keys() - blocked):
                    holder.settle()  # A dropped definition stays in a file's free space.
            except ErasureError as error:
                yield Outcome(label, "blocked", None, f"they may quote the subject, and {error}")
                continue
            if blocked:
                self._blocked[label] = blocked
                yield _blocked_by(label, found)

    def share_of(self, request: Request, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """A definition holds up only the requests of those whom it quotes."""
        own = (
            self._blocked[each.dataset].get(request.id) if each.dataset in self._blocked else each
            for each in outcomes
        )
        return [each for each in own if each]


def _quoting(definitions: pl.DataFrame, identifiers: Sequence[Identifier]) -> pl.DataFrame:
    before = STATEMENTS.conform(definitions)
    after = keyless(identifiers).redact(STATEMENTS, before)
    return before.filter(after["text"] != before["text"])


def _blocked_by(label: str, definitions: pl.DataFrame) -> Outcome:
    names = ", ".join(sorted(set(definitions["key"])))
    mend = "change or drop each, then resume, or run `audit erasure attest`"
    return Outcome(label, "blocked", None, f"the subject is written into {names}: {mend}")
