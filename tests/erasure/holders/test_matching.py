from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from erasure.holders.matching import as_text, distinct_text, mask_of, resolve_column
from erasure.selection import KeyMatch, OlderThan, Selection
from trail.errors import ErasureError


def mask(rows, selection):
    def arrays(name):
        return [rows[resolve_column(name, rows.column_names)]]

    return mask_of(arrays, len(rows), selection)


def selected(column, *values, ignore_case=False):
    key = KeyMatch("K", frozenset(values), ignore_case)
    return mask(pa.table({"k": column}), Selection((key,))).to_pylist()


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["o'%_", "o'ab", None]),
        pa.array(["a", "b", None]).dictionary_encode(),
        pa.array(["a", "b", None], pa.string_view()),
        pa.array([2**63 - 1, 2**63 - 2, None]),
        pa.array([2**64 - 1, 2, None], pa.uint64()),
        pa.array([0.1, 0.2, None], pa.float32()),
        pa.array([1e22, 2.0, None]),
        pa.array([Decimal("100.00"), Decimal("1.00"), None]),
        pa.array([Decimal("0.00000001"), Decimal(0), None]),
        pa.array([True, False, None]),
        pa.array([date(2026, 1, 2), date(2026, 1, 3), None]),
        pa.array([time(1, 2, 3, 4), time(1, 2, 3), None]),
        pa.array([10**18 + 1, 10**18, None], pa.timestamp("ns")),
        pa.array([10**15 + 1, 10**15, None], pa.timestamp("us", "Asia/Tokyo")),
        pa.array([UUID(int=1).bytes, UUID(int=2).bytes, None], pa.uuid()),
        pa.array([b"\xff\x00", b"ann", None]),
        pa.array([b"\\x61", b"a", None]),
    ],
    ids=lambda column: str(column.type),
)
def test_canonical_text_selects_its_own_row_only(column):
    first, second, null = as_text(column).to_pylist()
    assert null is None
    assert selected(column, first) == [True, False, False]
    assert selected(column, first, second) == [True, True, False]


@pytest.mark.parametrize("value", ["2.5", "two", "", "258", "0_2", "1e999999999", "nan", "inf"])
def test_a_value_that_the_type_cannot_hold_matches_nothing(value):
    assert selected(pa.array([2, 3, 0, None], pa.int8()), value) == [False] * 4


def test_numbers_compare_as_numbers_and_text_as_text():
    assert selected(pa.array([42, 4]), "042.0") == [True, False]
    assert selected(pa.array(["42", "042"]), "42") == [True, False]
    assert selected(pa.array([float(2**53)]), str(2**53 + 1)) == [False]


def test_case_counts_unless_ignored():
    column = pa.array(["Änn@x", "änn@x"])
    assert selected(column, "Änn@x") == [True, False]
    assert selected(column, "ÄNN@X", ignore_case=True) == [True, True]


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("ns"), pa.timestamp("s", "UTC"), pa.string()]
)
def test_older_than_is_strict_and_spares_null(kind):
    rows = pa.table({"at": pa.array([date(2026, 1, 1), date(2026, 1, 2), None]).cast(kind)})
    selection = Selection(None, OlderThan("at", datetime(2026, 1, 2, tzinfo=UTC)))
    assert mask(rows, selection).to_pylist() == [True, False, False]


def test_no_keys_is_no_row_and_none_is_every_row():
    rows = pa.table({"k": [1]})
    assert mask(rows, Selection(())).to_pylist() == [False]
    assert mask(rows, Selection(None)).to_pylist() == [True]


def test_a_missing_column_is_an_error():
    with pytest.raises(ErasureError, match="no column id"):
        mask(pa.table({"k": [1]}), Selection((KeyMatch("id", frozenset("1")),)))


def test_distinct_text_joins_parts_of_different_types():
    parts = [[pa.array([1, 1, 2])], [pa.array(["2", "3"])]]
    assert distinct_text(parts, ["k"]).to_pydict() == {"k": ["1", "2", "3"]}


def test_text_that_is_stored_as_bytes_ignores_case_too():
    selection = Selection((KeyMatch("k", frozenset({"ann@x.de"}), ignore_case=True),))
    rows = pa.table({"k": [b"Ann@x.de", b"ann@x.de", b"bob@x.de", None]})
    assert mask(rows, selection).to_pylist() == [True, True, False, False]
    assert mask(pa.table({"k": [b"ann@x.de", b"\xff"]}), selection).to_pylist() == [True, False]
