"""Makes a question stand alone: its views, macros and values are written into it."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from secrets import token_hex
from typing import Any

import duckdb
from sqlglot import exp

from correlate.index import SUPPLEMENTS
from correlate.trino.definitions import definitions, parse
from correlate.trino.publish import Publisher, iceberg_type
from correlate.trino.trees import call, data_type, derived

_MOST_VALUES = 500
_WRITTEN_HERE = ("temp", "trail", *SUPPLEMENTS)
_RELATIONS = """
    select database_name, schema_name, table_name, false as is_view, path
    from duckdb_tables() join duckdb_databases() using (database_name)
    union all
    select database_name, schema_name, view_name, true, path
    from duckdb_views() v join duckdb_databases() using (database_name) where not v.internal
"""


class Expander:
    """`db` has the index attached. It is asked for definitions and constants, never for answers."""

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        publisher: Publisher,
        parameters: Mapping[str, Any] | Sequence[Any],
    ) -> None:
        self._db, self._publisher = db, publisher
        numbered = {str(number): value for number, value in enumerate(parameters, 1)}
        self._values = parameters if isinstance(parameters, Mapping) else numbered
        self._relations = db.execute(_RELATIONS).fetchall()
        self.schema: dict[str, dict[str, str]] = {}
        """The columns of the published tables that the question reads."""

    def expand(self, query: str) -> exp.Expr:
        tree = parse(query)
        unnamed = (each for each in tree.find_all(exp.Placeholder, bfs=False) if not each.this)
        for number, placeholder in enumerate(unnamed, 1):
            placeholder.set("this", str(number))
        return self._expanded(tree)

    def _expanded(self, tree: exp.Expr) -> exp.Expr:
        tree = tree.transform(self._settled, copy=False)
        for node in reversed(list(tree.find_all(exp.Anonymous, exp.Table, bfs=False))):
            if isinstance(node, exp.Table):
                if node.name not in self.schema and not _names_cte(node):
                    self._resolve(node)
            elif ("macro", node.name) in definitions():
                node.replace(self._macro(node))
        return tree

    def _settled(self, node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Placeholder):
            value = self._values[node.name]
            if isinstance(value, list | tuple):
                ((kind,),) = self._db.execute("select typeof(?)", [value]).fetchall()
                return _literal(value, kind) if value else exp.Array()
            return _literal(value)
        if isinstance(node, exp.Unnest) and isinstance(node.parent, exp.From | exp.Join):
            if not node.find(exp.Column):
                return derived(self._evaluated(exp.select("*").from_(node.copy())), node.alias)
        elif isinstance(node, exp.Select):
            if any(map(_is_hash, node.selects)):
                return self._without_hashes(node)
            unpacks = node.find(exp.Explode) and not node.find(exp.Table)
            if unpacks and (node.args.get("from_") or not node.find(exp.Column)):
                return self._evaluated(node)
        return node

    def _evaluated(self, constant: exp.Select) -> exp.Select:
        """A SELECT that only unpacks parameters. Trino limits the length of a statement."""
        used = {each.name: self._values[each.name] for each in constant.find_all(exp.Placeholder)}
        query = constant.sql("duckdb")
        rows = self._db.sql(query, params=used or None)
        if len(rows) <= _MOST_VALUES:
            return _values(rows)
        return exp.select("*").from_(self._copied("given", rows, repr((query, used))))

    def _macro(self, use: exp.Expr) -> exp.Expr:
        names, definition = definitions()["macro", use.name]
        arguments = dict(zip(names, use.expressions, strict=True))
        body = self._expanded(exp.Paren(this=parse(definition)))
        for column in list(body.find_all(exp.Column)):
            if column.name in arguments:
                column.replace(exp.paren(arguments[column.name]))
        return body

    def _resolve(self, table: exp.Table) -> None:
        homes = [(database, "main") for database in _WRITTEN_HERE]
        if table.db:
            homes = [("trail", table.db), (table.db, "main")]
        database, schema, name, is_view, file = next(
            each for home in homes for each in self._relations if each[:3] == (*home, table.name)
        )
        whole = exp.select("*").from_(exp.table_(name, schema, database, quoted=True))
        source: exp.Expr
        if schema == "facts":
            source = self._published(self._publisher.facts(name), self._db.sql(whole.sql("duckdb")))
        elif is_view and database in _WRITTEN_HERE:
            source = exp.Subquery(this=self._expanded(parse(definitions()["view", name].body)))
        elif database == "temp":
            source = exp.Subquery(this=_values(self._db.sql(whole.sql("duckdb"))))
        else:
            source = self._copied(name, self._db.sql(whole.sql("duckdb")), file or token_hex())
        source.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.replace(source)

    def _without_hashes(self, select: exp.Select) -> exp.Select:
        """Only DuckDB can work out the ids of facts, so they are published by each fact's key."""
        facts = select.args["from_"].this
        hashes = [each.unalias() for each in select.selects if _is_hash(each)]
        named = (exp.alias_(each, f"hash{place}") for place, each in enumerate(hashes))
        query = exp.select("key", *named).from_(facts.copy()).sql("duckdb")
        table = self._copied(
            f"{facts.name}_ids", self._db.sql(query), query + self._publisher.index
        )
        table.set("alias", exp.TableAlias(this=exp.to_identifier("hashes")))
        for place, each in enumerate(hashes):
            each.replace(exp.column(f"hash{place}", "hashes"))
        for star in select.selects:
            if isinstance(star, exp.Star):
                star.replace(exp.Column(this=star.copy(), table=facts.this.copy()))
        same_key = exp.column("key", facts.name).eq(exp.column("key", "hashes"))
        return select.join(table, on=same_key, copy=False)

    def _copied(self, label: str, rows: duckdb.DuckDBPyRelation, version: str) -> exp.Table:
        return self._published(self._publisher.copy(label, rows, version), rows)

    def _published(self, name: str, rows: duckdb.DuckDBPyRelation) -> exp.Table:
        kinds = (iceberg_type(str(kind)) for kind in rows.types)
        self.schema[name] = dict(zip(rows.columns, kinds, strict=True))
        return exp.table_(name)


def _is_hash(column: exp.Expr) -> bool:
    value = column.unalias()
    return isinstance(value, exp.Anonymous) and value.name == "hash"


def _names_cte(table: exp.Table) -> bool:
    child: exp.Expr = table
    within: set[int] = set()
    while child.parent and not table.db:
        within.add(id(child))
        child = child.parent
        for cte in child.ctes if isinstance(child, exp.Query) else ():
            if id(cte) in within:
                break  # It sees only those before it.
            if cte.alias == table.name:
                return True
    return False


def _values(rows: duckdb.DuckDBPyRelation) -> exp.Select:
    kinds, found = list(map(str, rows.types)), rows.fetchall()
    # Trino would take a struct that stands alone for a whole row, so each row has a filler.
    tuples = [(0, *map(_literal, row, kinds)) for row in found or [(None,) * len(kinds)]]
    names = [f"c{number}" for number in range(len(kinds))]
    typed = (
        exp.alias_(
            exp.Cast(this=exp.column(c), to=data_type(iceberg_type(kind))), name, quoted=True
        )
        for c, kind, name in zip(names, kinds, rows.columns, strict=True)
    )
    query = exp.select(*typed).from_(exp.values(tuples, "given", ["filler", *names]))
    return query if found else query.where(exp.false())


def _literal(value: Any, kind: str = "") -> exp.Expr:
    if isinstance(value, list | tuple | dict):  # An array constructor takes only 254 items.
        parsed = call("json_parse", exp.Literal.string(json.dumps(value)))
        return exp.Cast(this=parsed, to=data_type(iceberg_type(kind)))
    if isinstance(value, datetime):
        text = exp.Literal.string(value.astimezone(UTC).isoformat(" ", "microseconds"))
        return exp.Cast(this=text, to=data_type("timestamptz"))
    if isinstance(value, timedelta):
        return call("parse_duration", exp.Literal.string(f"{value // timedelta(milliseconds=1)}ms"))
    if isinstance(value, float | Decimal | date):
        kind = "date" if isinstance(value, date) else "double"
        return exp.Cast(this=exp.Literal.string(value), to=data_type(kind))
    return exp.convert(value)
