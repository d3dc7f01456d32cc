"""The names in a syntax tree, as the trail keeps them."""

import re

from sqlglot import exp

from trail.names import Name, fold, fold_column, split
from trail.shapes import Table

_FILE = re.compile(r"[/\\]|\.(?:parquet|csv|tsv|json|jsonl|ndjson|xlsx|gz|zst)$", re.IGNORECASE)
_FILE_FORMATS = frozenset({"delta", "parquet", "csv", "json", "orc", "avro", "text", "binaryfile"})
_TRINO_METADATA = re.compile(
    r"\$(?:data|snapshots|history|files|manifests|partitions|refs|properties|entries)$"
)


class UnanalysableError(Exception):
    """Says why, without quoting the text."""


def location(path: str, platform: str) -> Table:
    """A path, a URL, or a stage without the path inside it."""
    if path.startswith("@"):
        path = "@" + ".".join(split(path[1:].partition("/")[0], platform))
    return Table((path,), location=True)


def table_named(text: str, platform: str) -> Table:
    holder, _, path = text.partition(".")
    if holder.lower() in _FILE_FORMATS and "/" in path:
        return location(path.strip("`"), platform)
    if text.startswith("@") or "://" in text:
        return location(text, platform)
    return Table(split(text, platform))


def is_temporary(table: Table) -> bool:
    """Whether its name alone says so."""
    return table.name[-1].startswith("#") or table.name[-2:-1] in (("pg_temp",), ("_SESSION",))


def table_of(node: exp.Expr, platform: str) -> Table | None:
    """None for a function."""
    this = node.this
    if isinstance(this, exp.DynamicIdentifier) or isinstance(node, exp.TableFromRows):
        this = this.this if isinstance(this, exp.DynamicIdentifier) else this
        if isinstance(this, exp.Func | exp.Dot) and isinstance(node, exp.TableFromRows):
            return None
        if not isinstance(this, exp.Literal | exp.RawString | exp.Var):
            raise UnanalysableError("a variable names a table")
    if isinstance(this, exp.Literal | exp.RawString | exp.Var):
        return table_named(this.name, platform)
    if isinstance(this, exp.Parameter | exp.Placeholder | exp.SessionParameter):
        raise UnanalysableError("a variable names a table")
    if not isinstance(node, exp.Table) or not isinstance(this, exp.Identifier | exp.Dot):
        return None
    if (platform == "duckdb" and not node.db and _FILE.search(node.name)) or (
        node.db.lower() in _FILE_FORMATS and "/" in node.name
    ):
        return location(node.name, platform)
    parts = [fold(p.name, platform, quoted=bool(p.args.get("quoted"))) for p in node.parts]
    if this.args.get("temporary") or this.args.get("global_"):
        parts[-1] = "#" + parts[-1]
    if node.catalog and not node.db:
        parts.insert(1, "")
    if platform == "bigquery":
        parts = ".".join(parts).split(".")
        parts[-1] = re.split("[$@]", parts[-1])[0]  # A partition or a past state of the table.
    elif platform in ("trino", "presto", "athena"):
        parts[-1] = _TRINO_METADATA.sub("", parts[-1])
    return Table(tuple(parts))


def column_of(node: exp.Expr, platform: str) -> str:
    while isinstance(inner := node.this, exp.Expr):
        node = inner
    return fold_column(node.name, platform, quoted=bool(node.args.get("quoted")))


def path_of(column: exp.Column | exp.Table, platform: str) -> Name:
    return tuple([column_of(part, platform) for part in column.parts])


def alias_of(node: exp.Expr, platform: str) -> tuple[Name, tuple[str, ...]]:
    """Its name, if it has one, and its columns' names."""
    alias = node.args.get("alias")
    if not isinstance(alias, exp.TableAlias):
        return (), ()
    name = (column_of(alias, platform),) if alias.this else ()
    return name, tuple(column_of(each, platform) for each in alias.columns)
