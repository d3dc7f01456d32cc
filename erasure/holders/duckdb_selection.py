"""A selection as a DuckDB condition with bound values, and the ENUM labels that it names."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa

from erasure.holders.duckdb_catalog import Catalog, Relation, literal, quoted, scalar
from erasure.holders.holder import BlockedError
from erasure.holders.matching import cutoff, resolve_column
from erasure.holders.relations import UUID, held_texts
from erasure.selection import KeyMatch, Selection
from trail.errors import ErasureError
from trail.names import dotted

_WIDE_INTEGER = pa.decimal256(76, 0)
_NOT_AS_EXPORTED = {"UUID": UUID, "BLOB": pa.binary()} | dict.fromkeys(
    ("HUGEINT", "UHUGEINT", "BIGNUM"), _WIDE_INTEGER
)


@dataclass(frozen=True)
class Condition:
    sql: str
    parameters: list[object]


def condition(catalog: Catalog, table: Relation, selection: Selection) -> Condition:
    matches = [_match(catalog, table, key) for key in selection.keys or ()]
    sql = "true" if selection.keys is None else " OR ".join(m.sql for m in matches) or "false"
    parameters = [value for match in matches for value in match.parameters]
    if age := selection.older_than:
        column = resolve_column(age.column, list(table.types))
        kind = table.types[column]
        if not kind.startswith(("DATE", "TIMESTAMP", "VARCHAR")):
            raise ErasureError(f"{column} is a {kind}, and an age needs a date or a timestamp")
        sql = f"({sql}) AND {quoted(column)}::TIMESTAMPTZ < ?"
        parameters.append(cutoff(age))
    return Condition(f"({sql})", parameters)


def _match(catalog: Catalog, table: Relation, key: KeyMatch) -> Condition:
    name = resolve_column(key.column, list(table.types))
    column, kind = quoted(name), table.types[name]
    exported = catalog.connection.sql(f"SELECT {column} FROM {table.sql} LIMIT 0")
    arrow = _NOT_AS_EXPORTED.get(kind) or exported.to_arrow_table().schema[0].type
    if pa.types.is_dictionary(arrow) or arrow == pa.string():
        arrow, value = pa.string(), "lower(v)" if key.ignore_case else "v"
        column = column if kind == "VARCHAR" else f"{column}::VARCHAR"
        column = f"lower({column})" if key.ignore_case else column
    else:
        value = "unhex(v)" if kind == "BLOB" else f"TRY_CAST(v AS {kind})"
    return Condition(
        f"{column} IN (SELECT {value} FROM unnest(?::VARCHAR[]) wanted(v))",
        [held_texts(key, arrow)],
    )


def labels_left(catalog: Catalog, table: Relation, selection: Selection) -> dict[str, list[str]]:
    """For each ENUM key column, the selected labels that its type has and no row needs."""
    found: dict[str, list[str]] = {}
    for key in selection.keys or ():
        column = resolve_column(key.column, list(table.types))
        if _is_enum(table.types[column]):
            used = f"SELECT list(DISTINCT {quoted(column)}::VARCHAR) FROM {table.sql}"
            needed = set(scalar(catalog.connection, used) or ())
            fold = str.lower if key.ignore_case else str
            wanted = set(map(fold, key.values))
            labels = _labels(catalog, table.types[column])
            if left := [each for each in labels if fold(each) in wanted and each not in needed]:
                found.setdefault(column, []).extend(left)
    return found


def drop_labels(catalog: Catalog, table: Relation, selection: Selection) -> None:
    """Take the labels out of every column and named type of that ENUM that can do without them."""
    for column, unwanted in labels_left(catalog, table, selection).items():
        old = table.types[column]
        labels = _labels(catalog, old)
        new = f"ENUM({', '.join(literal(each) for each in labels if each not in unwanted)})"
        try:
            freed = [_retype(catalog, each, old, new) for each in catalog.tables()]
            if all(freed):
                _redefine(catalog, labels, new)
        except duckdb.Error:
            raise BlockedError(
                f"the subject is a label of the ENUM in {dotted(table.name)}.{column}, and a "
                "constraint or dependency keeps DuckDB from changing that type; make its columns "
                "VARCHAR and drop the type, then resume"
            ) from None


def _retype(catalog: Catalog, table: Relation, old: str, new: str) -> bool:
    """Whether the table is now free of the old type."""
    free = True
    for name, kind in table.types.items():
        if old not in kind:
            continue
        column, narrower = quoted(name), kind.replace(old, new)
        converted = f"TRY_CAST({column} AS {narrower})"
        lost = f"{column}::VARCHAR IS DISTINCT FROM {converted}::VARCHAR"
        if scalar(catalog.connection, f"SELECT count(*) FROM {table.sql} WHERE {lost}"):
            free = False
            continue
        attached = catalog.attachments("trigger", table) + catalog.attachments("index", table)
        with catalog.without(attached):
            catalog.connection.execute(
                f"ALTER TABLE {table.sql} ALTER {column} TYPE {narrower} USING {converted}"
            )
    return free


def _redefine(catalog: Catalog, labels: list[str], new: str) -> None:
    for schema, name, held, comment in catalog.list_of(
        "types", "schema_oid, type_name, labels, comment", "NOT internal"
    ):
        if held == labels:
            named = quoted(catalog.database, *catalog.schemas[schema], name)
            catalog.connection.execute(f"CREATE OR REPLACE TYPE {named} AS {new}")
            if comment is not None:
                catalog.connection.execute(f"COMMENT ON TYPE {named} IS {literal(comment)}")


def _is_enum(kind: str) -> bool:
    return kind.startswith("ENUM(") and kind.endswith(")")


def _labels(catalog: Catalog, kind: str) -> list[str]:
    return list(scalar(catalog.connection, f"SELECT enum_range(NULL::{kind})"))
