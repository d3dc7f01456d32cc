from datetime import UTC, datetime

import pytest

from tests.ingest.exports import FORMS, pick, read_export
from trail.errors import SettingsError, SourceError

ROW = {"query_id": "1", "user": "ann", "start_time": "2024-01-25 13:30", "query_text": "select 1"}
HEADER = "query_id,user,start_time,query_text"


@pytest.mark.parametrize("form", FORMS)
def test_rows_in_every_form(tmp_path, form):
    given = {**ROW, "database": "Shop", "schema": '"Raw"', "session_id": 20234875336090535}
    (row,), rejected = read_export("sql", tmp_path, [given], form, dialect="postgres")
    assert pick(row, "origin", "database", "schema") == ("postgres", "shop", "Raw")
    assert row["session_id"] == "20234875336090535"
    assert (row["start_time"], rejected) == (datetime(2024, 1, 25, 13, 30, tzinfo=UTC), [])


def test_an_id_that_repeats_is_another_statement_unless_time_and_user_do_too(tmp_path):
    others = [{"user": "bob"}, {"start_time": "2024-01-26 13:30"}]
    versions = [{"status": "running"}, {}, {"end_time": "2024-01-25 13:31"}, {"status": "FAILED"}]
    rows, _ = read_export("sql", tmp_path, [ROW | change for change in others + versions])
    assert len({row["key"] for row in rows}) == 3
    revisions = [row["revision"] for row in rows[2:]]
    assert revisions == sorted(set(revisions))
    assert [row["status"] for row in rows[2:]] == ["running", None, "ok", "failed"]


@pytest.mark.parametrize("batch_bytes", [10, 1 << 20])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query_id": None}, "no query_id"),
        ({"query_id": "2.02E+16"}, "rounded"),
        ({"user": " NULL "}, "no user"),
        ({"start_time": "soon"}, "start_time is not a time"),
        ({"query_text": None}, "no query_text"),
    ],
)
def test_a_bad_first_row_is_set_aside(tmp_path, change, cause, batch_bytes):
    rows, (bad,) = read_export("sql", tmp_path, [ROW | change, ROW], batch_bytes=batch_bytes)
    assert (len(rows), bad.line) == (1, 1)
    assert cause in bad.cause
    assert "start_time: " in bad.record


def test_rounded_sessions_are_not_merged_and_their_statements_are_kept(tmp_path):
    content = f"{HEADER},session_id\n" + "1,ann,2024-01-25 13:30,select 1,2.02E+16\n" * 3
    rows, (note,) = read_export("sql", tmp_path, content, batch_bytes=10)
    assert [row["session_id"] for row in rows] == [None] * 3
    assert (note.line, note.record) == (2, "2.02E+16")
    assert "session_id was rounded" in note.cause


def test_padding_and_null_spellings(tmp_path):
    content = (
        f"{HEADER},schema,end_time,session_id\n 1 , nan ,2024-01-25 13:30,select 1 ,\\N,NaT,7.0"
    )
    (row,), rejected = read_export("sql", tmp_path, content)
    assert pick(row, "query_id", "user", "text", "session_id") == ("1", "nan", "select 1", "7")
    assert (row["schema"], row["end_time"], rejected) == (None, None, [])


def test_an_unknown_dialect(tmp_path):
    with pytest.raises(SettingsError, match="mysql"):
        read_export("sql", tmp_path, [ROW], dialect="mysequel")


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_another_source_is_named(tmp_path, form):
    row = {"QUERY_ID": "1", "USER_NAME": "A", "START_TIME": "x", "QUERY_TEXT": "select 1"}
    with pytest.raises(SourceError, match=r"it has no user\..*audit ingest snowflake"):
        read_export("sql", tmp_path, [row], form)


def test_a_file_of_empty_records_is_given_up(tmp_path):
    with pytest.raises(SourceError, match=r"gave up after 100,000 .* line 2: it has no query_id"):
        read_export("sql", tmp_path, [ROW, *[{}] * 100_001], "jsonl")
