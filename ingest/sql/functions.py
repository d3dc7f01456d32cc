"""Outlines the items of FROM that are computed: table functions and pivots."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from ingest.sql.expressions import Clauses
from ingest.sql.spelling import UnanalysableError, alias_of, column_of, location
from trail.outline import ALL, EVERYTHING, FlowKind, Item, Query, Source, Value
from trail.shapes import Table

_NOT_ARGUMENTS = frozenset({"alias", "joins", "laterals", "pivots"})
_FILE_READERS = ("read_", "st_read", "parquet_scan", "iceberg_scan", "delta_scan")
_RUNS_TEXT = frozenset(
    {"result_scan", "dblink", "dblink_exec", "external_query", "query", "query_table", "openquery"}
    | {"query_to_xml", "table_to_xml", "crosstab", "postgres_query", "postgres_scan", "to_query"}
    | {"table_changes", "sqlite_scan", "openrowset", "identifier"}
)


def hidden_reads(calls: Iterable[exp.Expr]) -> Iterator[str]:
    for call in calls:
        if (name := call.name.lower()) in _RUNS_TEXT:
            yield f"{name} reads what only its arguments name"


def restore_tables(root: exp.Expr) -> None:
    """Mend the tables that SQLGlot takes for columns."""
    for node in list(root.find_all(exp.Anonymous, exp.Unnest)):
        column = node.expressions[0] if node.expressions else None
        if not isinstance(column, exp.Column):
            continue
        parts = dict(zip(("this", "db", "catalog"), reversed(column.parts), strict=False))
        places = {part.meta.get("start") for part in column.parts}
        if isinstance(node, exp.Anonymous) and node.name.lower() == "table":
            column.replace(exp.Table(**parts))  # Trino's f(input => TABLE(t)).
        elif isinstance(node, exp.Unnest) and len(places - {None}) == 1 < len(parts):
            # BigQuery's `d.t` in one pair of backticks, after a table whose alias is `d`.
            alias = node.args.get("alias")
            alias = alias and exp.TableAlias(this=alias.columns[0])
            node.replace(exp.Table(**parts, alias=alias))


def is_outer_array(table: exp.Table) -> bool:
    """BigQuery's `(SELECT … FROM t.items)`, where `t` is a row of an enclosing query."""
    if not table.db or table.meta.get("quoted_table"):
        return False
    first, node = table.parts[0].name.lower(), table.parent_select
    while node and (outer := node.parent_select):
        clause: exp.Expr = node
        while clause.parent and clause.parent is not outer:
            clause = clause.parent
        joined = (outer.args.get("from_"), *(outer.args.get("joins") or ()))
        aliases = {each.this.alias_or_name.lower() for each in joined if each}
        if clause.arg_key not in ("from_", "joins", "with_") and first in aliases:
            return True
        node = outer
    return False


def files_read(node: exp.Expr, platform: str) -> list[Table]:
    """Empty unless it is a function that reads files."""
    call = node.this if isinstance(node.this, exp.Func) else node
    name = call.sql_name() if isinstance(call, exp.Func) else ""
    name = (call.name if isinstance(call, exp.Anonymous) else name).lower()
    if not name.startswith(_FILE_READERS):
        return []
    first = next(call.iter_expressions(), call)
    paths = first.expressions if isinstance(first, exp.Array) else [first]
    if not paths or not all(path.is_string for path in paths):
        raise UnanalysableError("an expression names a file")
    return [location(path.name, platform) for path in paths]


def computed(node: exp.Expr, clauses: Clauses) -> Source:
    """Each of a function's columns may hold whatever its arguments do."""
    arguments = (each for each in node.iter_expressions() if each.arg_key not in _NOT_ARGUMENTS)
    refs = tuple(ref for each in arguments for ref in clauses.refs(each, kind="transform"))
    names = list(alias_of(node, clauses.platform)[1])
    if names and isinstance(offset := node.args.get("offset"), exp.Identifier):
        names.append(column_of(offset, clauses.platform))
    # BigQuery's alias names the element, and the fields of a struct come along unnamed.
    items = tuple(Item(Value(each, refs)) for each in names or [ALL])
    return Source(query=Query(items=items), lateral=True)


def pivoted(source: Source, pivot: exp.Expr, clauses: Clauses) -> Source:
    """Its columns are named by values, so each may hold whatever it names."""
    kind: FlowKind = "transform" if pivot.args.get("unpivot") else "aggregate"
    parts = (each for each in pivot.iter_expressions() if each.arg_key != "alias")
    refs = tuple(ref for each in parts for ref in clauses.refs(each, "output", kind))
    query = clauses.finished(Query((source,), (*EVERYTHING, Item(Value(ALL, refs)))))
    alias, columns = alias_of(pivot, clauses.platform)
    return Source(alias or source.alias, query=query, columns=columns)
