"""Reads pgAudit's messages, and turns the objects that they name into reports."""

import msgspec
import polars as pl

from trail.names import split
from trail.reports import Mention, Report, Touched
from trail.shapes import Verb

_FIELD = r'"(?:[^"]|"")*"|[^",]*'
AUDIT_MESSAGE = (
    r"^AUDIT: (?:SESSION|OBJECT),(?P<audit_id>\d+),(?P<substatement>\d+),(?P<class>[A-Z_]+),"
    rf"(?P<command>[^,]*),(?P<type>[^,]*),(?P<name>{_FIELD}),(?P<text>{_FIELD})"
    r"(?:,(?P<parameters>(?s:.*)))?$"
)
_RELATIONS = ["TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE"]
_VERBS: dict[str, Verb] = {"INSERT": "insert", "UPDATE": "update", "DELETE": "delete"}
_SEPARATOR = "\0"  # No PostgreSQL name holds it.


def audit_fields(entries: pl.DataFrame) -> pl.DataFrame:
    """Add the message's fields as columns, with `object` describing a relation that was used."""
    parameters = pl.col("parameters")
    # DDL is left to the text: pgAudit logs a rename under the new name only.
    uses_relation = pl.col("class").is_in(["READ", "WRITE"]) & pl.col("type").is_in(_RELATIONS)
    described = pl.concat_str(
        pl.col("database").fill_null(""),
        *("class", "command", "type"),
        _unquoted("name"),
        separator=_SEPARATOR,
    )
    return (
        entries.with_columns(pl.col("message").str.extract_groups(AUDIT_MESSAGE).struct.unnest())
        .with_columns(
            pl.col("audit_id", "substatement").cast(pl.Int64, strict=False),
            text=pl.when(_unquoted("text") != "<previously logged>").then(_unquoted("text")),
            parameters=pl.when(
                ~parameters.str.contains(r"^<(?:none|not logged|previously logged)>")
            ).then(parameters),
            object=pl.when(uses_relation & (_unquoted("name") != "")).then(described),
        )
        .drop("class", "type", "name")
    )


def _unquoted(name: str) -> pl.Expr:
    field = pl.col(name)
    inside = field.str.strip_prefix('"').str.strip_suffix('"')
    return inside.str.replace_all('""', '"', literal=True)


def reports(objects: pl.Series) -> pl.Series:
    """A report as JSON for each list of objects, built once per distinct list."""
    joined = objects.list.join(_SEPARATOR * 2)
    first = joined.is_first_distinct()
    bodies = dict(
        zip(joined.filter(first), map(_report, objects.filter(first).to_list()), strict=True)
    )
    return joined.replace_strict(bodies, default=None, return_dtype=pl.String)


def _report(objects: list[str]) -> str:
    reads, writes = [], []
    for described in sorted(set(objects)):
        database, audit_class, command, kind, name = described.split(_SEPARATOR)[:5]
        parts = split(name, "postgres")
        mention = Mention((database, *parts) if database and len(parts) == 2 else parts)
        if audit_class == "READ":
            reads.append(Touched(mention, view=kind == "VIEW"))
        else:
            writes.append(Touched(mention, verb=_VERBS.get(command), view=kind == "VIEW"))
    return msgspec.json.encode(Report(tuple(reads), tuple(writes))).decode()


def audit_message(*fields: pl.Expr) -> pl.Expr:
    """pgAudit's own message again, from the nine fields into which a platform has split it."""
    *plain, name, text, parameters = fields
    quoted = (
        pl.format('"{}"', field.fill_null("").str.replace_all('"', '""', literal=True))
        for field in (name, text)
    )
    parameters = parameters.replace(["[not logged]", ""], None).fill_null("<not logged>")
    line = pl.concat_str(
        *(f.cast(pl.String).fill_null("") for f in plain), *quoted, parameters, separator=","
    )
    return pl.when(plain[0].is_not_null()).then("AUDIT: " + line)
