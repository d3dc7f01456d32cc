"""Keep passwords and keys out of the store.

One vectorised search picks the few rows that may hold one, and only those are read closely.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl

from ingest.sql.lexicon import Lexicon, lexicon_of
from ingest.sql.secret_text import HIDDEN, JSON, KEY_FUNCTION, SECRET_NAME, Scrubber

_SQL_COLUMNS = ("text", "compiled_code")
_MESSAGE_COLUMNS = ("error", "cause", "message")

# Plain words are found ten times as fast as the pattern that they stand before.
_KEYWORDS = (
    "pass|pwd|secret|token|credential|authorization|key|connection|crypt|hmac|identified"
    "|signature|bearer|://|sig=|\\\\u003d|http_h|raw_bytes"
)
_INSERTS_SECRET = rf"insert\s[^(]*\([^()]*{SECRET_NAME}[^()]*\)\s*values"
_SUSPECT = (
    rf"(?i){SECRET_NAME}(?:[\"'`\])]|\\+[\"'nrt]|\s)*"
    r"(?:[=:<!'\"$\\%?]|/[*/]|--|#|[enrbx]['\"\\]|u&|(?:to|i?like|in|text|varchar|string)[\s(])"
    rf"|{KEY_FUNCTION}\s*\(|{_INSERTS_SECRET}|(?:user|role|login)\s(?s:.*)password"
    rf"|identified\s|signature=|bearer |private key|http_headers|[?&](?:sig|key)="
    r"|://[^\s/]*[:@]|\\u003d"
)
_BINDS_SECRET = re.compile(
    rf"{SECRET_NAME}[\"`\]]?\s*(?:=|\si?like|\sin)?\s*(?:\w*\(\s*)?[$?:@%]"
    rf"|{KEY_FUNCTION}\s*\(|identified\s+by",
    re.IGNORECASE,
)
_PARAMETER = re.compile(r"""'((?:[^']|'')+)'|"((?:[^"\\]|\\.)+)\"""")


def scrub(rows: pl.DataFrame, columns: Sequence[str], platform: str = "sql") -> pl.DataFrame:
    """`rows` with `***` for each secret in those of `columns` that it has: text, or lists of it."""
    columns = [name for name in columns if name in rows.columns]
    found = [_suspects(rows[name]) for name in columns if rows[name].count()]
    places = pl.concat([pl.Series(dtype=pl.UInt32), *found]).unique()
    if places.is_empty():
        return rows
    suspects = rows.select(columns)[places]
    distinct = suspects.unique()
    lexicon = lexicon_of(platform)
    scrubbed = pl.DataFrame(
        [_scrubbed_row(row, lexicon) for row in distinct.iter_rows(named=True)], distinct.schema
    )
    numbers = suspects.join(
        distinct.with_row_index("number"), columns, nulls_equal=True, maintain_order="left"
    )["number"]
    source = pl.int_range(rows.height, eager=True).scatter(places, numbers + rows.height)
    return rows.with_columns(pl.concat([rows.select(columns), scrubbed])[source])


def _suspects(column: pl.Series) -> pl.Series:
    """The places of the values that may hold a secret."""
    texts = column.list.join("\n") if column.dtype == pl.List else column
    places = texts.str.to_lowercase().str.contains(_KEYWORDS).arg_true()
    return places.filter(texts.gather(places).str.contains(_SUSPECT))


def _scrubbed_row(row: dict[str, Any], lexicon: Lexicon) -> dict[str, Any]:
    scrubber = Scrubber()

    def scrubbed(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [scrubbed(name, item) for item in value]
        if not value:
            return value
        if name in _SQL_COLUMNS:
            return scrubber.sql(value, lexicon)
        return scrubber.sql(value, JSON) if _is_json(value) else scrubber.prose(value)

    result = {name: scrubbed(name, value) for name, value in row.items()}
    if row.get("parameters") and _binds_secret(row.get("text") or ""):
        scrubber.found.update(a or b for a, b in _PARAMETER.findall(row["parameters"]))
        result["parameters"] = HIDDEN
    for name in _MESSAGE_COLUMNS:
        if result.get(name):
            result[name] = scrubber.quoted_in(result[name])
    return result


def _binds_secret(text: str) -> bool:
    head = re.split(r"(?i)\bvalues\b", text, maxsplit=1)
    inserts = len(head) > 1 and re.search(SECRET_NAME, head[0], re.IGNORECASE)
    return bool(inserts or _BINDS_SECRET.search(text))


def _is_json(text: str) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        return isinstance(msgspec.json.decode(text), dict | list)
    return False
