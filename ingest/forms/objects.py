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
# Polars prints nested values slowly and without escaping all that JSON requires, and prints an id
# that was rounded to a float as a whole number.
_RESPELLED = re.compile(rb'"([^"\\]{1,100})(?:"\s*:\s*[{\[]|(?<=[iI][dD])"\s*:\s*-?\d+[.eE])')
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
    marked = {key.decode(errors="replace") for key in _RESPELLED.findall(data, 0, _SAMPLE_BYTES)}
    exact = {name: keys for name, keys in known.items() if marked.intersection(keys)}
    try:
        rows = _decode_quickly(data, {name: known[name] for name in known if name not in exact})
        opens = rows.select(pl.all().str.contains(r"^[{\[]").any())
        exact |= {column.name: known[column.name] for column in opens if column[0]}
        redone = _decode_exactly(data, exact)
    except (pl.exceptions.PolarsError, ValueError, RecursionError):
        return None
    return pl.DataFrame(rows.to_dict() | {each.name: each for each in redone if each.count()})


def _decode_quickly(data: bytes, spellings: dict[str, list[str]]) -> pl.DataFrame:
    if not spellings:
        return pl.DataFrame()
    schema = dict.fromkeys(chain(*spellings.values()), pl.String)
    cells = pl.read_ndjson(data, schema=schema)
    held = {column.name for column in cells if column.count()}
    found = {name: [key for key in keys if key in held] for name, keys in spellings.items()}
    return cells.select(pl.coalesce(keys).alias(name) for name, keys in found.items() if keys)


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
