"""A selection as a mask over Arrow data, and a key's canonical text."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, reduce
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from erasure.selection import KeyMatch, OlderThan, Selection
from trail.errors import ErasureError

_HEX = "\\x"
_UUID_BYTES = 16
_MOST_DIGITS = 400  # Beyond any column's range, and "1e999999999" must not be expanded.
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name spelled exactly so, or else the only one that differs in letter case."""
    alike = {name for name in names if name.lower() == wanted.lower()}
    if wanted in alike:
        return wanted
    if len(alike) > 1:
        raise ErasureError(f"{wanted} could be {' or '.join(sorted(alike))}: spell it exactly")
    return alike.pop() if alike else None


def resolve_column(wanted: str, names: Sequence[str]) -> str:
    found = find_name(wanted, names)
    if found is None:
        raise ErasureError(f"there is no column {wanted}; the columns are {', '.join(names)}")
    return found


def selection_columns(selection: Selection) -> list[str]:
    """The columns that decide whether a row is selected."""
    columns = [key.column for key in selection.keys or ()]
    if selection.older_than:
        columns.append(selection.older_than.column)
    return list(dict.fromkeys(columns))


def cutoff(age: OlderThan) -> datetime:
    return age.time if age.time.tzinfo else age.time.replace(tzinfo=UTC)


def mask_of(
    columns: Callable[[str], Sequence[pa.Array]], length: int, selection: Selection
) -> pa.Array:
    """True for each selected row, and never null. A column is several arrays, or none if NULL."""
    nothing = pa.repeat(False, length)
    if selection.keys is None:
        selected = pa.repeat(True, length)
    else:
        hits = (key_mask(array, key) for key in selection.keys for array in columns(key.column))
        selected = reduce(pc.or_, hits, nothing)
    if limit := selection.older_than:
        older = (_before(array, cutoff(limit), limit.column) for array in columns(limit.column))
        selected = pc.and_(selected, reduce(pc.or_, older, nothing))
    return selected.combine_chunks() if isinstance(selected, pa.ChunkedArray) else selected


def key_mask(column: pa.Array, key: KeyMatch) -> pa.Array:
    column = _plain(column)
    if pa.types.is_null(column.type):
        return pa.repeat(False, len(column))
    wanted = typed_values(key, column.type)
    if key.ignore_case and is_text(column.type):
        column, wanted = pc.utf8_lower(column), pc.utf8_lower(wanted)
    elif key.ignore_case and column.type in (pa.binary(), pa.large_binary()):
        with suppress(pa.ArrowInvalid):  # Impala and early Spark store text as plain bytes.
            as_written = key_mask(column.cast(pa.large_string()), key)
            return pc.or_(as_written, pc.is_in(column, value_set=wanted))
    if len(wanted) == 1:  # Several times faster than hashing every row.
        return pc.equal(column, wanted[0]).fill_null(False)
    return pc.is_in(column, value_set=wanted)


@lru_cache(maxsize=32)
def typed_values(key: KeyMatch, kind: pa.DataType) -> pa.Array:
    """Those of the key's values that the type holds exactly."""
    if pa.types.is_nested(kind):
        raise ErasureError(f"{key.column} is a {kind}, and a key must be a single value")
    if is_text(kind):
        return pa.array(sorted(key.values), kind)
    held = [pa.array([], kind)]
    for text in sorted(key.values):
        with suppress(ValueError, ArithmeticError, pa.ArrowException):
            held.append(_parse(text, kind))
    return pa.concat_arrays(held)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Each value as the text that selects it again when given in a `KeyMatch`.

    Numbers have no trailing zeros, so that 42.00 in one table finds 42 or "42" in the next.

    >>> as_text(pa.array([Decimal("42.00"), Decimal("0.50"), None])).to_pylist()
    ['42', '0.5', None]
    """
    column = _plain(column)
    kind = column.type
    if pa.types.is_nested(kind):
        raise ErasureError(f"a {kind} cannot be used as an identifier")
    if _is_binary(kind):
        fixed = pa.types.is_fixed_size_binary(kind)
        texts = [None if raw is None else _bytes_text(raw, fixed) for raw in column.to_pylist()]
        return pa.array(texts, pa.string())
    if pa.types.is_timestamp(kind) and kind.tz:
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    text = column.cast(pa.string())
    if pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        texts = [number and _number_text(number) for number in text.to_pylist()]
        return pa.array(texts, pa.string())
    return text


def distinct_text(parts: Iterable[Sequence[pa.Array]], columns: Sequence[str]) -> pa.Table:
    """The distinct rows of all parts, as text. Each part has one array for each column."""
    places = [str(place) for place in range(len(columns))]

    def distinct(rows: pa.Table) -> pa.Table:
        return rows.group_by(places, use_threads=False).aggregate([])

    found = [pa.schema((place, pa.string()) for place in places).empty_table()]
    found += (distinct(pa.table([as_text(array) for array in part], places)) for part in parts)
    return distinct(pa.concat_tables(found)).rename_columns(list(columns))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _plain(column: pa.Array) -> pa.Array:
    """The same values in a type that Arrow's comparisons take."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(column.cast(kind.storage_type))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    return column


def _parse(text: str, kind: pa.DataType) -> pa.Array:
    if _is_binary(kind):
        return pa.array([_text_bytes(text, kind)], kind)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return _parse_number(text, kind)
    if pa.types.is_time(kind):
        return pa.array([f"1970-01-01 {text}"]).cast(pa.timestamp(kind.unit)).cast(kind)
    if pa.types.is_timestamp(kind):
        # Through nanoseconds where needed, as another table may print more zeros.
        for via in (pa.timestamp(unit, tz) for unit in (kind.unit, "ns") for tz in (None, "UTC")):
            with suppress(pa.ArrowInvalid):
                return pa.array([text]).cast(via).cast(kind)
    return pa.array([text]).cast(kind)


def _parse_number(text: str, kind: pa.DataType) -> pa.Array:
    number = Decimal(text)
    if "_" in text or not text.isascii() or abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError("not a number")
    held = pa.array([_number_text(text)]).cast(kind)
    # A float rounds silently, and would then be a neighbour's key.
    if Decimal(held.cast(pa.string())[0].as_py()) != number and held[0].as_py() != number:
        raise ValueError("not held exactly")
    return held


def _number_text(text: str) -> str:
    digits = format(Decimal(text), "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _bytes_text(raw: bytes, fixed: bool) -> str:
    if fixed and len(raw) == _UUID_BYTES:
        return str(UUID(bytes=raw))
    with suppress(UnicodeDecodeError):
        text = raw.decode()
        if text.isprintable() and not text.startswith(_HEX):
            return text
    return _HEX + raw.hex()


def _text_bytes(text: str, kind: pa.DataType) -> bytes:
    if text.startswith(_HEX):
        return bytes.fromhex(text.removeprefix(_HEX))
    if kind == pa.binary(_UUID_BYTES):
        with suppress(ValueError):
            return UUID(text).bytes
    return text.encode()


def _before(column: pa.Array, time: datetime, name: str) -> pa.Array:
    """Times without a zone are UTC, and a date is its first instant."""
    column = _plain(column)
    if pa.types.is_null(column.type):
        return pa.repeat(False, len(column))
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if is_text(column.type):
        column = _iso_times(column, name)
    if not pa.types.is_timestamp(column.type):
        raise ErasureError(f"{name} is a {column.type}, and an age needs a date or a timestamp")
    micros = pa.scalar(time).value
    limit = -(-micros * _PER_SECOND[column.type.unit] // 10**6)
    limit = max(-(2**63), min(limit, 2**63 - 1))
    return pc.less(column.cast(pa.int64()), limit).fill_null(False)


def _iso_times(column: pa.Array, name: str) -> pa.Array:
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", zone))
    raise ErasureError(f"{name} holds text that is not an ISO 8601 time, so its age is unknown")
