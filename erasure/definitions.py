"""Finds subjects in a database's own definitions, which only their authors can change."""

from collections.abc import Collection, Iterator, Sequence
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
    SELECT 'pg_class'::regclass, indexrelid, pg_get_expr(indpred, indrelid) FROM pg_index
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
        self._seen = {outcome.dataset for each in requests for outcome in each.outcomes}

    def outcomes(
        self, identifiers: Sequence[Identifier], planned: Collection[str], *, apply: bool
    ) -> Iterator[Outcome]:
        """A server is searched only if it is among the `planned`: another may be out of reach."""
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
                if names := _quoting(found.with_columns(origin=pl.lit(kind)), identifiers):
                    mend = "change or drop each, then resume, or run `audit erasure attest`"
                    reason = f"the subject is written into {', '.join(names)}: {mend}"
                    yield Outcome(label, "blocked", None, reason)
                elif apply and label in self._seen:
                    holder.settle()  # A dropped definition stays in a file's free space.
            except ErasureError as error:
                yield Outcome(label, "blocked", None, f"they may quote the subject, and {error}")


def _quoting(definitions: pl.DataFrame, identifiers: Sequence[Identifier]) -> list[str]:
    before = STATEMENTS.conform(definitions)
    after = keyless(identifiers).redact(STATEMENTS, before)
    return sorted(set(before.filter(after["text"] != before["text"])["key"]))
