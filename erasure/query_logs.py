"""Redacts the statements that `audit.tagging` recorded in a DuckDB warehouse."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import polars as pl

from erasure.redaction import Identifier, keyless
from erasure.requests import Outcome, Request
from erasure.selection import Selection
from erasure.warehouses import Table, Warehouses
from trail.errors import ErasureError
from trail.facts import STATEMENTS
from trail.names import Dataset, dotted

if TYPE_CHECKING:
    from erasure.holders.duckdb import DuckDBHolder

_NAME = ("main", "_query_costs")
_AS_FACTS = {"statement": "text", "query_tag": "query_tag", "error": "error"}
_REDACTED = "statements that audit.tagging recorded are redacted where they quote the subject"


class QueryLogs:
    def __init__(self, warehouses: Warehouses, requests: Sequence[Request]) -> None:
        self._warehouses = warehouses
        self._tables = {
            label: table
            for key, each in warehouses.settings.warehouses.items()
            if each.kind == "duckdb" and each.path and each.path.is_file()
            for label in [dotted((key, *_NAME))]
            if label not in requests[0].attestations
            if (table := warehouses.table(Dataset(key, label)))
        }

    def outcomes(self, identifiers: Sequence[Identifier], *, apply: bool) -> Iterator[Outcome]:
        for label, table in self._tables.items():
            try:
                if self._warehouses.describe(table):
                    changes = _recorded(table, identifiers)
                    planned = Outcome(label, "delete", changes.height, _REDACTED)
                    yield _applied(planned, table, changes, identifiers) if apply else planned
            except ErasureError as error:
                yield Outcome(label, "blocked", None, f"it may quote the subject, and {error}")


def _applied(
    planned: Outcome, table: Table, changes: pl.DataFrame, identifiers: Sequence[Identifier]
) -> Outcome:
    if changes.height:
        cast("DuckDBHolder", table.holder).update(table.name, "query_id", changes.to_arrow())
    table.holder.settle()  # Also where nothing changed: an earlier attempt may have died here.
    check = table.holder.verify_forgotten(table.name)
    if check.remains or _recorded(table, identifiers).height:
        raise ErasureError("verification still finds them: pause its writers, then resume")
    return Outcome(planned.dataset, "delete", planned.rows, _REDACTED, verified=check.method)


def _recorded(table: Table, identifiers: Sequence[Identifier]) -> pl.DataFrame:
    """The rows that quote anyone, as they should be."""
    redactor = keyless(identifiers)
    changed = [pl.DataFrame(schema=dict.fromkeys(["query_id", *_AS_FACTS], pl.String))]
    for batch in table.holder.rows(table.name, Selection(None)):
        rows = pl.DataFrame(batch.select(changed[0].columns))
        facts = STATEMENTS.conform(rows.rename(_AS_FACTS).with_columns(origin=pl.lit("duckdb")))
        after = redactor.redact(STATEMENTS, facts).select("query_id", **_AS_FACTS)
        changed.append(after.filter(after.to_struct().ne_missing(rows.to_struct())))
    return pl.concat(changed)
