"""PostgreSQL's tables and column types, and a selection as a condition with bound values."""

from dataclasses import dataclass
from typing import Any, Literal

import psycopg
import pyarrow as pa
from psycopg import sql

from erasure.holders.matching import cutoff, resolve_column
from erasure.holders.relations import UUID, find_table, held_texts
from erasure.selection import KeyMatch, Selection
from trail.errors import ErasureError
from trail.names import Name

Connection = psycopg.Connection[tuple[Any, ...]]

_KINDS: dict[str, Literal["table", "view", "materialized_view"]] = {
    "v": "view",
    "m": "materialized_view",
}
ARROW_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_KEY_TYPES = ARROW_TYPES | {"numeric": pa.decimal256(76, 30), "uuid": UUID, "time": pa.time64("us")}

_RELATIONS = """
SELECT n.nspname, c.relname, c.oid, c.relkind
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm')
  AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
"""
_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, attname, attgenerated <> '' AS computed, atttypid AS type
    FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT attnum, attname, computed, t.typbasetype
    FROM typed JOIN pg_type t ON t.oid = typed.type WHERE t.typtype = 'd'
)
SELECT attname, n.nspname, t.typname, t.typcategory, computed
FROM typed JOIN pg_type t ON t.oid = typed.type JOIN pg_namespace n ON n.oid = t.typnamespace
WHERE t.typtype <> 'd' ORDER BY attnum
"""
_FAMILY = """
WITH RECURSIVE family AS (
    SELECT $1::oid AS oid
  UNION
    SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT n.nspname, c.relname, c.oid, c.relkind
FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
"""
_ANCESTORS = _FAMILY.replace("SELECT inhrelid", "SELECT inhparent").replace(
    "ON inhparent", "ON inhrelid"
)


@dataclass(frozen=True)
class Relation:
    name: Name
    oid: int
    relkind: str

    @property
    def kind(self) -> Literal["table", "view", "materialized_view"]:
        return _KINDS.get(self.relkind, "table")

    @property
    def sql(self) -> sql.Identifier:
        return sql.Identifier(*self.name)


@dataclass(frozen=True)
class Column:
    """A column with its base type, which has no length or scale to cut a key down to."""

    name: str
    type_schema: str
    type: str
    category: str
    computed: bool


@dataclass(frozen=True)
class Condition:
    sql: sql.Composable
    parameters: list[object]


def scalar(connection: Connection, query: sql.Composed | str, *parameters: object) -> Any:
    return connection.execute(query, parameters).fetchall()[0][0]


def relations(connection: Connection) -> list[Relation]:
    return _listed(connection, _RELATIONS)


def find_relation(connection: Connection, table: Name) -> Relation | None:
    known = {relation.name: relation for relation in relations(connection)}
    schema = scalar(connection, "SELECT current_schema()") or "public"
    name = find_table(table, known, connection.info.dbname, schema)
    return known[name] if name else None


def family(connection: Connection, table: Relation) -> list[Relation]:
    """The table, its partitions, and the tables that inherit from it."""
    return _listed(connection, _FAMILY, table.oid)


def ancestors(connection: Connection, table: Relation) -> list[Relation]:
    """The table, and those that it is a part of."""
    return _listed(connection, _ANCESTORS, table.oid)


def _listed(connection: Connection, query: str, *parameters: object) -> list[Relation]:
    listed = connection.execute(query, parameters)
    return [Relation((schema, name), oid, kind) for schema, name, oid, kind in listed]


def columns(connection: Connection, table: Relation) -> dict[str, Column]:
    return {row[0]: Column(*row) for row in connection.execute(_COLUMNS, [table.oid])}


def column_named(name: str, known: dict[str, Column]) -> Column:
    return known[resolve_column(name, list(known))]


def condition(connection: Connection, table: Relation, selection: Selection) -> Condition:
    known = columns(connection, table)
    matches: list[sql.Composable] = [sql.Literal(selection.keys is None)]
    parameters: list[object] = []
    for key in selection.keys or ():
        column = column_named(key.column, known)
        parameters.append(key_texts(connection, column, key))
        matches.append(key_match(sql.Identifier(column.name), column, key, len(parameters)))
    selected = sql.SQL("({})").format(sql.SQL(" OR ").join(matches))
    if age := selection.older_than:
        column = column_named(age.column, known)
        if column.type not in ("date", "timestamp", "timestamptz", "text", "varchar"):
            raise ErasureError(
                f"{column.name} is a {column.type}, and an age needs a date or a timestamp"
            )
        parameters.append(cutoff(age))
        selected = sql.SQL("({} AND {}::timestamptz < ${})").format(
            selected, sql.Identifier(column.name), len(parameters)
        )
    return Condition(selected, parameters)


def key_match(value: sql.Composable, column: Column, key: KeyMatch, place: int) -> sql.Composed:
    """Whether `value` is among the texts bound at `place`."""
    if key.ignore_case and column.category in "SE":
        wanted = sql.SQL("unnest(${}::text[])").format(place)
        return sql.SQL("{} = ANY(ARRAY(SELECT {}))").format(_lower(value, key), _lower(wanted, key))
    if column.category == "E":
        template = "{value}::text = ANY(${place}::text[])"
    else:
        # An extension's operator, such as citext's, is not used unless it is on the search path.
        template = "{value}::{type} OPERATOR({schema}.=) ANY(${place}::text[]::{type}[])"
    return sql.SQL(template).format(
        value=value,
        place=place,
        schema=sql.Identifier(column.type_schema),
        type=sql.Identifier(column.type_schema, column.type),
    )


def _lower(value: sql.Composable, key: KeyMatch) -> sql.Composed:
    """Under the C collation `lower` knows only ASCII, so the key's other letters are listed."""
    lowered = sql.SQL("lower({}::text)").format(value)
    cases = {letter.upper() for text in key.values for letter in text if not letter.isascii()}
    if capitals := sorted(each for each in cases if len(each.lower()) == 1 and each.isupper()):
        small = "".join(map(str.lower, capitals))
        return sql.SQL("translate({}, {}, {})").format(lowered, "".join(capitals), small)
    return lowered


def key_texts(connection: Connection, column: Column, key: KeyMatch) -> list[str]:
    if column.category in "AC" or column.type in ("json", "jsonb"):
        raise ErasureError(f"{column.name} is a {column.type}, and a key must be a single value")
    if kind := _KEY_TYPES.get(column.type):
        return [("\\x" if kind == pa.binary() else "") + text for text in held_texts(key, kind)]
    texts = sorted(value for value in key.values if "\0" not in value)
    if column.category in "SE":
        return texts
    return [text for text in texts if _casts(connection, column, text)]


def _casts(connection: Connection, column: Column, text: str) -> bool:
    cast = sql.SQL("SELECT $1::text::{}").format(sql.Identifier(column.type_schema, column.type))
    try:
        with connection.transaction():
            connection.execute(cast, [text])
    except psycopg.DataError:
        return False
    return True
