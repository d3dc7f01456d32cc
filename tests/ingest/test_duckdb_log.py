import subprocess
import sys

import duckdb
import pytest

from tests.ingest.exports import read_file
from trail.errors import SourceError

TEXTS = ["create temp table t (a int)", "select 'x,\n\"y\"' from t", "select 2"]


def work(logging):
    connection = duckdb.connect()
    connection.execute(f"call enable_logging({logging})").fetchall()
    connection.execute(TEXTS[0]).fetchall()
    connection.execute(TEXTS[1]).fetchall()
    connection.cursor().execute(TEXTS[2]).fetchall()
    return connection


@pytest.mark.parametrize("batch_bytes", [300, 1 << 20])
@pytest.mark.parametrize("types", ["'QueryLog'", "['QueryLog', 'FileSystem', 'PhysicalOperator']"])
@pytest.mark.parametrize(("target", "log"), [("l.csv", "l.csv"), ("l", "l/duckdb_log_entries.csv")])
def test_each_connection_of_each_lifetime_is_a_session(tmp_path, target, log, types, batch_bytes):
    for _ in range(2):
        work(f"{types}, storage='file', storage_path='{tmp_path / target}'").close()
    rows, rejected = read_file("duckdb", tmp_path / log, batch_bytes=batch_bytes)
    assert ([row["text"] for row in rows], rejected) == (TEXTS * 2, [])
    sessions = [row["session_id"] for row in rows]
    assert [sessions.index(each) for each in sessions] == [0, 0, 2, 3, 3, 5]
    assert len({row["key"] for row in rows}) == 6
    assert {(row["user"], row["status"]) for row in rows} == {(None, None)}


@pytest.mark.parametrize("types", ["'QueryLog'", "['QueryLog', 'FileSystem', 'PhysicalOperator']"])
def test_forgetting_old_numbers_changes_no_session(tmp_path, monkeypatch, types):
    for _ in range(3):
        with work(f"{types}, storage='file', storage_path='{tmp_path}'") as connection:
            for number in range(30):
                connection.cursor().execute(f"select {number}").fetchall()
    expected = read_file("duckdb", tmp_path / "duckdb_log_entries.csv")
    monkeypatch.setattr("ingest.readers.duckdb._REMEMBERED", 3)
    assert read_file("duckdb", tmp_path / "duckdb_log_entries.csv", batch_bytes=300) == expected
    assert len(expected.rows) == 99


def test_contexts_are_read_with_their_entries(tmp_path):
    work(f"'QueryLog', storage='file', storage_path='{tmp_path}'").close()
    assert read_file("duckdb", tmp_path / "duckdb_log_contexts.csv") == ([], [])
    (tmp_path / "duckdb_log_contexts.csv").unlink()
    with pytest.raises(SourceError, match="not beside it"):
        read_file("duckdb", tmp_path / "duckdb_log_entries.csv")


@pytest.mark.parametrize("name", ["log.csv", "log.json", "log.parquet"])
def test_the_log_in_memory_copied_out(tmp_path, name):
    with work("'QueryLog'") as connection:
        connection.execute(f"copy (from duckdb_logs) to '{tmp_path / name}'")
    rows, _ = read_file("duckdb", tmp_path / name)
    assert [row["text"] for row in rows][:3] == TEXTS


def test_the_log_on_stdout(tmp_path):
    program = (
        "import duckdb; c = duckdb.connect();"
        "c.execute(\"call enable_logging('QueryLog', storage='stdout')\").fetchall();"
        "c.execute('select 1,\\n2').fetchall(); c.close()"
    )
    (tmp_path / "out").write_bytes(subprocess.check_output([sys.executable, "-c", program]))
    rows, rejected = read_file("duckdb", tmp_path / "out")
    assert ([row["text"] for row in rows], rejected) == (["select 1,\n2"], [])
