from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pyarrow.parquet as pq
import pytest

from erasure.redaction import Identifier, count, redact, remaining
from ingest.batch import ReadOptions
from ingest.pipeline import ingest
from trail.errors import StoreError
from trail.facts import REPORTS, STATEMENTS
from trail.store import FACT_TABLES, Store

ANN = "ann@example.com"
SUBJECT = [Identifier(ANN, ignore_case=True)]
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv("AUDIT_DIGEST_KEY", raising=False)
    return Store(tmp_path / "store")


def statement(key, who=ANN):
    row = {"key": key, "start_time": NOON, "user": "dana", "text": f"select '{who}'"}
    return pl.DataFrame([row])


def files_with(store, text):
    def content(path):
        if path.suffix == ".parquet":
            return repr((pq.read_table(path).to_pylist(), pq.read_metadata(path).to_dict()))
        return path.read_bytes().decode("latin-1")

    files = (path for path in store.folder.path.parent.rglob("*") if path.is_file())
    return [path for path in files if text in content(path)]


def test_every_free_text_column_is_redacted_and_stays_so(store):
    facts = {REPORTS: pl.DataFrame({"key": "r", "body": f'["s3://b/{ANN}/x"]'})}
    for table in FACT_TABLES:
        rows = [
            {"key": name, name: f"'{ANN}'", table.time or "time": NOON} for name in table.free_text
        ]
        facts |= {table: pl.DataFrame(rows)} if rows else {}
    for table, rows in facts.items():
        store.merge(table, rows)
    expected = {table.name: rows.height for table, rows in facts.items()}
    assert count(store, SUBJECT) == remaining(store, SUBJECT) == expected
    assert not store.folder.path.with_name("store.key").exists()
    assert files_with(store, ANN)

    assert redact(store, SUBJECT) == expected

    assert remaining(store, SUBJECT) == {}
    assert [Store(store.folder.path).merge(*fact) for fact in facts.items()] == [0] * len(facts)
    assert files_with(store, "example") == []


def test_who_did_what_stays(store):
    store.merge(STATEMENTS, pl.concat([statement("1"), statement("2", f"jo{ANN}")]))
    redact(store, [*SUBJECT, Identifier("dana")])
    assert store.read(STATEMENTS, ["user", "start_time", "text"]).sort("text").rows() == [
        ("dana", NOON, "select '[erased]'"),
        ("dana", NOON, f"select 'jo{ANN}'"),
    ]


def test_an_interrupted_redaction_is_noticed_and_finished(store, monkeypatch):
    store.merge(STATEMENTS, statement("1"))
    with monkeypatch.context() as patch:
        patch.setattr(store, "purge", lambda: None)
        redact(store, SUBJECT)
    assert count(store, SUBJECT) == {}
    assert remaining(store, SUBJECT) == {"statements": 1}
    redact(store, SUBJECT)
    assert files_with(store, ANN) == []


def test_a_running_ingest_cannot_slip_the_subject_past(store):
    other = Store(store.folder.path)
    with ThreadPoolExecutor(1) as pool:
        writes = [pool.submit(other.merge, STATEMENTS, statement(str(n))) for n in range(8)]
        writes[1].result()
        redact(store, SUBJECT)
    assert [write.result() for write in writes] == [1] * 8
    assert files_with(store, ANN) == []


def test_ingest_stops_without_the_key(store):
    redact(store, SUBJECT)
    store.folder.path.with_name("store.key").unlink()
    with pytest.raises(StoreError, match="key is missing"):
        store.merge(STATEMENTS, statement("1"))
    assert store.read(STATEMENTS).is_empty()


def test_a_replayed_log_is_all_duplicates(store, tmp_path):
    log = tmp_path / "history.csv"
    pl.DataFrame(
        {
            "query_id": ["1", "2", "3"],
            "user": "dana",
            "start_time": ["2026-01-01T12:00:00Z", "2026-01-01T12:01:00Z", "never"],
            "query_text": [
                f"select * from t where email = '{ANN}'",
                f"copy t to 's3://exports/{ANN}/all.csv'",
                f"select '{ANN}'",
            ],
        }
    ).write_csv(log)
    options = ReadOptions(dialect="duckdb")
    ingest(store, "sql", [log], options)
    assert redact(store, SUBJECT) == {"statements": 2, "rejected": 1, "shapes": 1}
    [again] = ingest(store, "sql", [log], options)
    log.unlink()
    assert (again.accepted, again.duplicates) == (0, 2)
    assert files_with(store, ANN) == []


def test_a_word_typed_in_a_names_quotes_leaves_text_error_and_shape(store, tmp_path):
    def log(*rows):
        file = tmp_path / "history.csv"
        pl.DataFrame(rows, ["query_text", "status"], orient="row").with_columns(
            query_id="query_text",
            user=pl.lit("dana"),
            start_time=pl.lit("2026-01-01T12:00:00Z"),
        ).with_columns(pl.col("query_id").hash()).write_csv(file)
        ingest(store, "sql", [file], ReadOptions(dialect="postgres"))
        file.unlink()

    subject = [Identifier("octocat", frozenset({"actor"}))]
    log(
        ('select n from events e where e.actor = "octocat"', "ok"),
        ('select n from events where actor in ("bob", "octocat")', "failed"),
        ('update events set actor = "octocat"', "failed"),
    )
    store.merge(STATEMENTS, statement("1").with_columns(error=pl.lit('column "octocat" not found')))
    assert count(store, subject) == redact(store, subject) == {"statements": 4, "shapes": 3}
    log(('select 1 from events where "octocat" = actor', "failed"))
    assert files_with(store, "octocat") == []

    log(("select octocat from stickers where actor = 'x' and octocat > 1", "ok"))
    assert redact(store, subject) == {}
