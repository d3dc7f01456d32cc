"""Rows from this package's SQL files and from Python values, and the facts that they are given."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from duckdb import DuckDBPyRelation

from correlate.index import Index
from trail.names import Dataset

FOREVER = 2**62
Record = dict[str, Any]
_ROWS_AT_ONCE = 2000  # DuckDB takes some forty times the size of the JSON that it reads.


class Mark(NamedTuple):
    """A column that holds or held PII. `*` is some column that cannot be named."""

    dataset: Dataset
    column: str
    certain: bool


def ask(index: Index, name: str, **parameters: Any) -> DuckDBPyRelation:
    return index.ask(f"../investigations/{name}", **parameters)


def settled(index: Index, rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """The rows, worked out once, so that they can be read twice or joined to others."""
    return index.db.from_arrow(rows.to_arrow_table())


def records(rows: DuckDBPyRelation) -> list[Record]:
    names = rows.columns
    return [dict(zip(names, row, strict=True)) for row in rows.fetchall()]


def relation(index: Index, rows: Sequence[Record], types: Mapping[str, Any]) -> DuckDBPyRelation:
    """`types` gives each column's SQL type; a list or a dict there is a list or a struct."""
    if len(rows) > _ROWS_AT_ONCE:
        import pyarrow as pa

        parts = (rows[at : at + _ROWS_AT_ONCE] for at in range(0, len(rows), _ROWS_AT_ONCE))
        tables = [relation(index, part, types).to_arrow_table() for part in parts]
        return index.db.from_arrow(pa.concat_tables(tables))
    return index.db.sql(
        "select unnest(from_json_strict($1, $2), max_depth := 2)",
        # DuckDB takes one text far faster than it takes a long list.
        params=[json.dumps(_only(rows, [types]), default=str), json.dumps([types])],
    )


def _only(value: Any, types: Any) -> Any:
    if value is None or isinstance(types, str):
        return value
    if isinstance(types, list):
        return [_only(each, types[0]) for each in value]
    return {name: _only(value.get(name), kind) for name, kind in types.items()}


def marks_of(pii: Sequence[Mark]) -> list[Record]:
    """As a parameter. The first matches nothing, and gives an empty list its type."""
    return [
        {"instance": dataset.instance, "name": dataset.name, "col": column.lower(), "sure": certain}
        for dataset, column, certain in (Mark(Dataset("", ""), "", False), *pii)
    ]


def marks_note(pii: Sequence[Mark]) -> list[str]:
    return [] if pii else ["No column is tagged as PII, so none is marked; see `audit pii`."]


def labels_of(index: Index, ids: Iterable[int]) -> dict[int, tuple[str, str]]:
    """The label and kind of each dataset, in order of name. Ids are in order of arrival."""
    rows = index.fetch(
        f"""
        select l.id, label, l.kind from labels l join dataset_ids d on d.id = l.id
        where l.id in ({listed(ids)}) order by instance, name
        """
    )
    return {number: (label, kind) for number, label, kind in rows}


def statement_texts(index: Index, ids: Iterable[int | None]) -> dict[int | None, str]:
    return dict(index.fetch(f"select id, text from statement_facts where id in ({listed(ids)})"))


def listed(ids: Iterable[int | None]) -> str:
    """Constants, unlike a list parameter, let DuckDB skip blocks."""
    return ", ".join(sorted({f"{number:d}" for number in ids if number is not None})) or "null"
