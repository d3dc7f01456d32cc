"""Cleans the cells of raw records: padding, spellings of NULL, ids, numbers and flags."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from ingest.forms.frame import LINE

Headers = Mapping[str, Sequence[str]]
"""For each column wanted, the headers that may hold it, best first."""

# Not NA, nan or none: those are also the names of schemas and of people.
_NULLS = ["", "NULL", "null", "\\N", "(null)", "<null>", "[NULL]", "None", "NaN", "N/A", "#N/A"]
NO_VALUE = r"(?i)^(na|n/a|nan|nat|none|null|-+)$"
"""More spellings of NULL, for columns that hold no names."""
ROUNDED_ID = r"^\d([.,]\d+)?[eE]\+\d+$|^\d\.\d+[eE]\d\d$|^9\d{15}\.0$"
"""An id that has been through a float, and has lost its last digits."""
_FLAGS = {
    **dict.fromkeys(("true", "t", "1", "yes", "y"), True),
    **dict.fromkeys(("false", "f", "0", "no", "n"), False),
}


def pick(raw: pl.DataFrame, headers: Headers) -> pl.DataFrame:
    """`LINE` and exactly these columns, without padding, and null where a source has none."""
    used = {name for names in headers.values() for name in names}
    texts = pl.selectors.string() & pl.selectors.by_name(used, require_all=False)
    raw = raw.with_columns(texts.str.strip_chars())
    raw = raw.with_columns(pl.when(~texts.is_in(_NULLS)).then(texts))

    def column(names: Sequence[str]) -> pl.Expr:
        found = [name for name in names if name in raw.columns]
        return pl.coalesce(found) if found else pl.lit(None, pl.String)

    return raw.select(LINE, *(column(names).alias(name) for name, names in headers.items()))


def whole(text: pl.Series) -> pl.Series:
    """Counts, also with thousands separators or as floats. Null where unreadable."""
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    grouped = text.str.contains(r"^[1-9]\d{0,2}([,.'\s]\d{3})+$")
    plain = text.str.replace_all(r"\D", "").zip_with(grouped.fill_null(False), text)
    # 12.000 is twelve to a database and twelve thousand to a German spreadsheet.
    plain = plain.set(text.str.contains(r"^\d{1,3}\.000$").fill_null(False), None)
    return numbers.fill_null(decimal(plain).round().cast(pl.Int64, strict=False))


def decimal(text: pl.Series) -> pl.Series:
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def flag(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def per_value(values: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    """Convert each distinct value once."""
    distinct = values.drop_nulls().unique()
    if distinct.is_empty():
        return values
    converted = pl.Series([convert(value) for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, converted, default=None, return_dtype=pl.String)


def tags_as_object(text: str) -> str | None:
    """Labels or a tag map as one JSON object, whether given so or as key and value pairs."""
    try:
        tags: Any = json.loads(text)
        if isinstance(tags, list):
            tags = dict(
                (tag["key"], tag["value"]) if isinstance(tag, dict) else tag for tag in tags
            )
    except (ValueError, TypeError, KeyError, RecursionError):
        return text
    return json.dumps(tags, sort_keys=True, ensure_ascii=False) if tags else None
