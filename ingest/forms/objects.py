"""Turns JSON Lines into a frame of text columns."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from ingest.files import is_utf8, reject
from ingest.forms.documents import Documents
from ingest.forms.frame import LINE, Records, Wanted, wanted_name

_SAMPLE_BYTES = 1 << 16
_KEY = re.compile(rb'"([^"\\]{1,100})"\s*:')
_FLOAT_ID = r'[iI][dD]"\s*:\s*-?[0-9]+[.eE]'
_STYLES: tuple[Callable[[str], str], ...] = (
    str.lower,
    str.upper,
    lambda name: name.replace("_", " ").title(),
    lambda name: re.sub("_(.)", lambda letter: letter[1].upper(), name),
)
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def to_records(documents: Documents, wanted: Wanted) -> Records:
    rejected = list(documents.rejected)
    data, lines = documents.data, documents.lines
    rows = _frame(data, wanted) if wanted is not None else None
    if rows is None or rows.height != len(lines):
        good, lines, keys = [], [], set[str]()
        for line, text in documents.numbered():
            try:
                keys.update(_OBJECT.decode(text))
                cause = None if is_utf8(text) else "it is not valid UTF-8"
            except (ValueError, RecursionError) as error:
                cause = json_fault(error)
            if cause:
                reject(rejected, line, cause, text)
            else:
                good.append(text)
                lines.append(line)
        rows = _decode_exactly(b"\n".join(good), _spellings(keys, wanted))
    numbers = pl.DataFrame({LINE: pl.Series(lines, dtype=pl.Int64)})
    return Records(numbers.with_columns(rows.get_columns()), rejected, documents.progress)


def json_fault(error: Exception) -> str:
    """Why msgspec refused a record."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError):
        return "it is not valid UTF-8"
    if isinstance(error, msgspec.ValidationError):
        return f"it is not the expected JSON: {error}"
    return f"it is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"


def _frame(data: bytes, wanted: Wanted) -> pl.DataFrame | None:
    """All lines at once, or None if one of them is bad."""
    if not data.startswith(b"{"):
        return None
    # Exports leave out null fields, so the sample shows how keys are spelled, but not all keys.
    seen = {key.decode(errors="replace") for key in _KEY.findall(data, 0, _SAMPLE_BYTES)}
    known = _spellings(seen, wanted)
    telling = {name: keys for name, keys in known.items() if "_" in name}
    styles = [
        style
        for style in _STYLES
        if any(style(name) in keys for name, keys in telling.items() or known.items())
    ]
    if not styles:
        return None
    for name in wanted or ():
        known.setdefault(name, list(dict.fromkeys(style(name) for style in styles)))
    try:
        schema = {key: pl.String for keys in known.values() for key in keys}
        cells = pl.read_ndjson(data, schema=schema)
        found = {
            name: used
            for name, keys in known.items()
            if (used := [key for key in keys if cells[key].null_count() < cells.height])
        }
        rows = cells.select(pl.coalesce(keys).alias(name) for name, keys in found.items())
        # Polars prints nested values without escaping all that JSON requires.
        opens = rows.select(pl.all().str.contains(r"^[{\[]").any())
        # It also prints floats anew, which would pass off a rounded id as a whole one.
        floats = pl.Series([data]).cast(pl.String).str.contains(_FLOAT_ID)[0]
        respelled = {
            name: keys
            for name, keys in found.items()
            if opens[name][0] or (floats and name.endswith("id"))
        }
        return rows.with_columns(_decode_exactly(data, respelled).get_columns())
    except (pl.exceptions.PolarsError, ValueError, RecursionError):
        return None


def _spellings(keys: set[str], wanted: Wanted) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for key in sorted(keys):
        if name := wanted_name(key, wanted):
            spellings[name].append(key)
    return dict(spellings)


def _decode_exactly(data: bytes, spellings: dict[str, list[str]]) -> pl.DataFrame:
    """Strings as their text, and every other value as the file spells it."""
    if not spellings:
        return pl.DataFrame()
    fields = {f"f{at}": key for at, key in enumerate(chain(*spellings.values()))}
    null = msgspec.Raw(b"null")
    record: Any = msgspec.defstruct(
        "Record", [(name, msgspec.Raw, null) for name in fields], rename=fields, gc=False
    )
    records = msgspec.json.Decoder(record).decode_lines(data)
    cells = pl.DataFrame(
        {key: [bytes(getattr(each, name)) for each in records] for name, key in fields.items()},
        schema=dict.fromkeys(fields.values(), pl.Binary),
    ).cast(pl.String)
    return cells.select(
        pl.coalesce(map(_unquoted, (pl.nth(cells.columns.index(key)) for key in keys))).alias(name)
        for name, keys in spellings.items()
    )


def _unquoted(raw: pl.Expr) -> pl.Expr:
    quoted = raw.str.starts_with('"')
    text = pl.when(quoted).then(raw).str.json_path_match("$")
    return pl.when(quoted).then(text).when(raw != "null").then(raw)
