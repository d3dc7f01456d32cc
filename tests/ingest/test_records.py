import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ingest import files
from ingest.batch import ReadOptions
from ingest.records import LINE, read_records
from tests.ingest.exports import FORMS, encode
from trail.errors import SourceError


@pytest.fixture
def read(tmp_path):
    def read(content, batch_bytes=1 << 20):
        path = tmp_path / "export"
        path.write_bytes(content)
        batches = list(read_records(path, ReadOptions(batch_bytes=batch_bytes), {"id", "sql_text"}))
        rows = [
            (row[LINE], row.get("id"), row.get("sql_text"))
            for batch in batches
            for row in batch.rows.to_dicts()
        ]
        return rows, [each for batch in batches for each in batch.rejected]

    return read


@pytest.mark.parametrize("form", FORMS)
def test_any_text_survives_any_form_and_batch_size(read, form):
    rng = random.Random(form)
    pieces = ['"', '""', ",", "\n", "\r\n", "\\", "é", "{", "}", "[", "a", " ", "\t", "\x01", ";"]
    records = [
        {"id": str(n), "sql_text": "".join(rng.choices(pieces, k=rng.randint(1, 12)))}
        for n in range(30)
    ]
    whole, rejected = read(encode(records, form))
    assert [row[1:] for row in whole] == [tuple(record.values()) for record in records]
    assert rejected == []
    assert read(encode(records, form), batch_bytes=61) == (whole, [])


@pytest.mark.parametrize(
    "content",
    [
        b"ID,SQL Text\n1,a\n2,b\n",
        b"sql_text;extra;id\r\na;;1\r\nb;x;2",
        b"\xef\xbb\xbfsep=|\nid|sqlText\n1|a\n\n|\n  \n2|b\n",
        b'History, January\nexported by "Ann\n\nid\tsql_text\n1\ta\n2\tb\n',
        b'id, sql_text\n1, "a" \n2,b,\n',
        b"id,sql_text,\n1,a\n2,b,\n",
        b"id,sql_text\n1,a\nid,sql_text\n2,b\n",
        b'\xef\xbb\xbf{"ID": 1, "SQL_TEXT": "a"}\r\n\r\n{"id": 2, "Sql Text": "b"}',
        b'{"id":1,"sql_text":"a"}{"id":2,"sql_text":"b"}',
        b'[\n{"id":1,"sql_text":"a"},\n{"id":2,"sql_text":"b"}\n]',
    ],
)
def test_files_as_people_save_them(read, content):
    rows, rejected = read(content)
    assert ([row[1:] for row in rows], rejected) == ([("1", "a"), ("2", "b")], [])


@pytest.mark.parametrize("batch_bytes", [7, 1 << 20])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"2", "1 fields"),
        (b"2,b,c", "3 fields"),
        (b'2,"open', "quote"),
        (b'2,"b"c', "quote"),
        (b"2,caf\xe9", "UTF-8"),
    ],
)
def test_a_bad_csv_record_costs_only_itself(read, bad, cause, batch_bytes):
    rows, (rejection,) = read(b'id,sql_text\n1,"a\nb"\n' + bad + b'\n3,c\n4,"d"\n', batch_bytes)
    assert rows == [(2, "1", "a\nb"), (5, "3", "c"), (6, "4", "d")]
    assert rejection.line == 4
    assert cause in rejection.cause


def test_two_stray_quotes_do_not_swallow_the_rows_between(read):
    rows, rejected = read(b'id,sql_text\n1,"open\n2,b\n3,c",extra\n4,d\n')
    assert rows == [(3, "2", "b"), (5, "4", "d")]
    assert [each.line for each in rejected] == [2, 4]


@pytest.mark.parametrize("batch_bytes", [7, 1 << 20])
@pytest.mark.parametrize(
    "bad",
    [b'{"id": 2, "sql', b"7", b'{"id": "\xff"}', b'{"id":' + b"[" * 5000 + b"]" * 5000 + b"}"],
)
@pytest.mark.parametrize("layout", [b"%b\n%b\n%b\n%b\n", b"[%b,\n%b,\n%b,\n%b]"])
def test_a_bad_json_record_costs_only_itself(read, layout, bad, batch_bytes):
    content = layout % (b'{"id": 0}', b'{"id": 1}', bad, b'{"id": 3}')
    rows, (rejection,) = read(content, batch_bytes if len(bad) < 99 else 4096)
    assert rows == [(1, "0", None), (2, "1", None), (4, "3", None)]
    assert rejection.line == 3


def test_a_bad_parquet_row_costs_only_itself(read):
    texts = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    pq.write_table(pa.table({"sql_text": texts, "id": [1, 2, 3]}), file := pa.BufferOutputStream())
    rows, (rejection,) = read(file.getvalue().to_pybytes())
    assert (rows, rejection.line) == ([(1, "1", "a"), (3, "3", "c")], 2)


def test_a_broken_pretty_printed_record(read):
    content = encode([{"id": n, "other": {"id": 9}} for n in (1, 2, 3)], "json")
    rows, (rejection,) = read(content.replace(b'"id": 2', b'"id": oops'))
    assert (rows, rejection.line) == ([(2, "1", None), (14, "3", None)], 8)


@pytest.mark.parametrize("form", ["csv", "jsonl", "json"])
def test_a_cut_off_gzip_keeps_what_came_before(read, form):
    records = [{"id": str(n), "sql_text": f"select {n**5}"} for n in range(500)]
    packed = gzip.compress(encode(records, form))
    rows, rejected = read(packed[: len(packed) // 2])
    assert len(rows) > 100
    assert [row[1:] for row in rows] == [tuple(each.values()) for each in records[: len(rows)]]
    assert "cut off" in rejected[-1].cause


def test_large_numbers_and_nested_values_stay_exact(read):
    nested = {'k"ey': ["\x01", 20234875336090535]}
    ((_, number, text),), _ = read(encode([{"id": 20234875336090535, "sql_text": nested}], "jsonl"))
    assert (number, json.loads(text)) == ("20234875336090535", nested)


@pytest.mark.parametrize("start", [b"id,sql_text\n1,", b'{"id":1}\n{"id":"', b'[{"id":"'])
def test_an_endless_record_is_refused(read, start):
    with pytest.raises(SourceError, match="over 64 MB"):
        read(start + b"a" * (130 << 20))


def test_endless_garbage_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_REJECTIONS", 10)
    with pytest.raises(SourceError, match="gave up after 10 unreadable records; line 2"):
        read(b"id,sql_text\n" + b"x\n" * 50)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,sql_text\n1,a\n".encode("utf-16"), "UTF-16"),
        (b"id,sql_text\r1,a\r", "bare CR"),
        (b"PK\x03\x04....", "workbook"),
        (b"PAR1 and no more", "cut off or damaged"),
        (b"select 1;\n", "SQL script"),
        (b"2024-01-25 10:00:00 UTC [1] LOG:  statement: select 1\n", "audit ingest postgres"),
    ],
)
def test_other_files_are_named(read, content, message):
    with pytest.raises(SourceError, match=message):
        read(content)


@pytest.mark.parametrize("content", [b"", b"\n", b"[]", b"id,sql_text"])
def test_an_export_of_nothing(read, content):
    assert read(content) == ([], [])


@pytest.mark.parametrize("last", [b"", b"{broken"])
def test_an_id_that_is_a_float_keeps_its_spelling_whatever_its_neighbours(read, last):
    rows, _ = read(b'{"id":1.50,"sql_text":"a"}\n{"id":2.02348e16,"sql_text":"b"}\n' + last)
    assert [row[1] for row in rows] == ["1.50", "2.02348e16"]
