"""An index that was updated step by step says what one that was built at once says."""

import json
import os
import pickle
import random
import shutil
from io import BytesIO

import polars as pl
import pytest

from audit import Trail
from correlate import checkpoints
from correlate.index import open_index
from correlate.replay import Replay
from tests.correlate.history import History, at, dataset, event, run_id, statement
from trail.facts import REPORTS, SHAPES
from trail.store import FACT_TABLES, Store

SEEDS = range(int(os.environ.get("AUDIT_SEEDS", "4")))
NAMED = "(select instance || '/' || name from dataset_ids where id = {})".format
CONTENTS = (
    "from accesses",
    "from writes",
    "from runs",
    "from lineage",
    "from tags",
    "from links",
    "from coverage",
    "from unanalysed",
    "select * exclude (id) from dataset_ids",
    f"select * replace ({NAMED('source')} as source, {NAMED('target')} as target)"
    " from edges_by_source",
)
TEXTS = (
    "select * from {a}",
    "select id, email from {a} join {b} using (id)",
    "select x from {a}, {b}",
    "insert into {a} select * from {b}",
    "insert into {a} select * from {b}",
    "update {a} set x = 1",
    "create table {a} (id int, email text)",
    "create table {a} as select id, 1 as x from {b}",
    "create temp table {bare} as select * from {b}",
    "create or replace view {a} as select * from {b}",
    "create table s.{bare}__dbt_tmp as select * from {b}",
    "alter table s.{bare}__dbt_tmp rename to {bare}",
    "alter table {a} rename to {bare}",
    "alter table {a} add column y int",
    "alter table {a} attach partition {b} default",
    "drop table {a}",
    "drop schema r cascade",
    "set search_path = r, s",
    "prepare p as select * from {a}",
    "execute p",
    "begin",
    "begin",
    "commit",
    "rollback",
    "garbled {a} ( insert",
    '/* {{"app": "dbt", "node_id": "model.p.{bare}"}} */ insert into s.{bare} select * from {b}',
)


@pytest.fixture(autouse=True)
def close_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "DISTANCES", (1, 2, 4, 8, 16, 32))


def contents(trail):
    with open_index(trail.settings) as index:
        return {query: sorted(map(repr, index.fetch(query))) for query in CONTENTS}


def assert_as_if_built_at_once(trail, folder):
    updated = contents(trail)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(trail.settings.store, folder, ignore=shutil.ignore_patterns("index"))
    for query, rows in contents(Trail(store=folder)).items():
        assert updated[query] == rows, query


def random_records(chance):
    """Names keep appearing, some records are late, and some are told twice."""
    minute = 0
    for number in range(90):
        minute += chance.choices([0.001, 1, 3, 30, 2000], [2, 10, 5, 2, 0.5])[0]
        names = [f"t{n}" for n in range(3 + number // 30)]
        a, b = (chance.choice(["s.", "s.", "s.", "r.", ""]) + chance.choice(names) for _ in "ab")
        arrives = number + chance.choices([0, 3, 25], [12, 3, 1])[0]
        run, ends = (
            f"r{chance.randrange(number // 4, number // 4 + 3)}",
            minute + chance.choice([0, 2, 9]),
        )
        if chance.random() < 0.15:
            parent = {
                "run": {"runId": run_id(f"r{number // 4 - 1}")},
                "job": {"namespace": "j", "name": "p"},
            }
            facets = {"parent": parent} if chance.random() < 0.4 else {}
            schema = {"fields": [{"name": "id"}, {"name": chance.choice("xyz")}]}
            touched = [f"db.s.{chance.choice(names)}"], [dataset(f"db.s.{a[-2:]}", schema=schema)]
            yield arrives, "openlineage", event(minute, "START", run, *touched, **facets)
            yield arrives + 4, "openlineage", event(ends, "COMPLETE", run, *touched, **facets)
            continue
        text = chance.choice(TEXTS).format(a=a, b=b, bare=chance.choice(names))
        row = statement(minute, chance.choice(["ann", "bob", "svc"]), text, query_id=f"q{number}")
        row |= {"query_tag": f"run_id={run_id(run)}"} if chance.random() < 0.2 else {}
        if chance.random() < 0.1:
            yield arrives - 2, "sql", row | {"status": "running"}
        yield (
            arrives,
            "sql",
            row | {"end_time": at(ends), "status": chance.choice(["ok"] * 9 + ["failed"])},
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_histories(tmp_path, seed):
    history, records = History(tmp_path / "live"), list(random_records(random.Random(seed)))
    for step in (40, 55, 62, 70, 73, 80, 86, 90, 120):
        for kind, options in (("sql", {"dialect": "postgres"}), ("openlineage", {})):
            if due := [row for arrives, each, row in records if each == kind and arrives < step]:
                history.ingest(kind, due, **options)
        records = [each for each in records if each[0] >= step]
        assert_as_if_built_at_once(history.trail, tmp_path / "fresh")


def test_the_recorded_incident_as_it_happened(tmp_path, shared):
    incident, whole = shared / "incident", Trail(store=tmp_path / "whole")
    whole.ingest("postgres", incident / "postgres/postgresql.json")
    whole.ingest("openlineage", incident / "openlineage.jsonl")
    whole.ingest("dbt", incident / "dbt")
    source, live = Store(whole.settings.store), Store(tmp_path / "live")
    facts = {table: source.read(table) for table in FACT_TABLES}
    starts = facts[FACT_TABLES[0]]["start_time"].sort()
    for until in (*starts.gather_every(len(starts) // 6, offset=9), starts.max()):
        for table, rows in reversed(facts.items()):
            timeless = table in (SHAPES, REPORTS) or "time" not in (table.time or "")
            live.merge(table, rows if timeless else rows.filter(pl.col(table.time) <= until))
        assert_as_if_built_at_once(Trail(store=tmp_path / "live"), tmp_path / "fresh")


@pytest.fixture
def replayed(monkeypatch):
    ids, follow = [], Replay.statement

    def counted(self, each, *others, **options):
        ids.append(each.id)
        return follow(self, each, *others, **options)

    monkeypatch.setattr(Replay, "statement", counted)
    return ids


@pytest.fixture
def long_history(history):
    first = [statement(0, "ann", "select * from later", session_id="other")]
    rebuilds = [
        statement(n, "svc", "create table s.t as select id from s.u") for n in range(1, 200)
    ]
    history.ingest("sql", first + rebuilds, dialect="snowflake").datasets()
    return history


def test_only_recent_statements_are_replayed_again(long_history, replayed):
    new = [statement(300, "bob", "create table other.t as select * from s.t")]
    assert long_history.ingest("sql", new, dialect="snowflake").reads("s.t") == ["bob"]
    assert 0 < len(replayed) < 5


def test_compaction_replays_next_to_nothing(long_history, replayed):
    store = Store(long_history.trail.settings.store)
    long_history.ingest("sql", [statement(300, "bob", "select 1")], dialect="snowflake").datasets()
    before, _ = store.files(FACT_TABLES[0]), replayed.clear()
    store.maintain()
    assert len(long_history.writes("s.t")) == 199
    assert store.files(FACT_TABLES[0]) != before and len(replayed) < 5


def test_a_new_table_can_explain_an_old_statement(long_history):
    new = [statement(300, "bob", "select * from s.later")]
    assert long_history.ingest("sql", new, dialect="snowflake").reads("s.later") == ["ann", "bob"]


def test_a_commit_confirms_a_write_from_days_before(history):
    quiet = [statement(n * 100, "bob", "select * from s.u") for n in range(1, 60)]
    opened = [statement(0, "ann", "begin"), statement(1, "ann", "update s.t set x = 1")]
    history.ingest("sql", opened + quiet, dialect="postgres")
    assert history.writes("t", "status") == ["unconfirmed"]
    history.ingest("sql", [statement(7000, "ann", "commit")], dialect="postgres")
    assert history.writes("t", "status") == ["ok"]


def test_a_running_question_keeps_its_index(history):
    history.ran("ann: select * from s.t")
    with open_index(history.trail.settings) as earlier:
        history.ingest("sql", [statement(9, "bob", "select * from s.t")], dialect="postgres")
        assert history.reads("t") == ["ann", "bob"]
        assert earlier.fetch('select "user" from accesses') == [("ann",)]


def test_a_damaged_index_is_built_again(history):
    history.ran("ann: select * from s.t").datasets()
    (file,) = (history.trail.settings.store / "index").glob("*.duckdb")
    file.write_bytes(b"damaged" * 9999)
    history.ingest("sql", [statement(9, "bob", "select * from s.t")], dialect="postgres")
    assert history.reads("t") == history.reads("t") == ["ann", "bob"]
    assert list(file.parent.glob("*-*.duckdb"))


@pytest.mark.parametrize("named", [json.loads, checkpoints.save, checkpoints.DataUnpickler])
def test_a_checkpoint_can_name_no_code(named):
    with pytest.raises(pickle.UnpicklingError, match="does not belong"):
        checkpoints.DataUnpickler(BytesIO(pickle.dumps(named))).load()


def test_an_update_keeps_nothing_that_was_redacted(long_history):
    """Even if the erasure is killed before it removes the index."""
    trail, late = long_history.trail, [statement(0, "bob", "garbled ( 'secret'", query_id="x")]
    long_history.ingest("sql", late, dialect="snowflake").datasets()
    redacted = pl.col("text").str.replace("secret", "gone")
    Store(trail.settings.store).rewrite(FACT_TABLES[0], lambda rows: rows.with_columns(redacted))
    assert trail.sql("select text from unanalysed").item() == "garbled ( 'gone'"


def idle(since, count=12):
    """Enough records that a checkpoint lies after what came before."""
    return [statement(since + n, "svc", "drop table s.idle") for n in range(count)]


def test_a_schema_named_after_a_user_explains_their_reads(history):
    """Even in a log that has statements without a user."""
    history.ingest("sql", idle(0), dialect="postgres")
    nobody = pl.lit(None, pl.String).alias("user")
    store = Store(history.trail.settings.store)
    store.rewrite(FACT_TABLES[0], lambda rows: rows.with_columns(nobody))
    history.datasets()
    history.ingest("sql", [statement(20, "bob", "select * from t"), *idle(21)], dialect="postgres")
    history.datasets()
    history.ingest("sql", [statement(40, "svc", "select * from bob.t")], dialect="postgres")
    assert history.reads("bob.t") == ["bob", "svc"]


@pytest.mark.parametrize(
    "texts",
    [
        ("set search_path = s", "select * from t"),
        ("drop table if exists s.t", "select * from s.t"),
    ],
)
def test_old_statements_are_not_replayed_at_every_update(history, replayed, tmp_path, texts):
    old = [statement(n, "ann", text) for n, text in enumerate(texts)]
    history.ingest("sql", old + idle(10), dialect="postgres").datasets()
    replayed.clear()
    history.ingest("sql", idle(30, 1), dialect="postgres").datasets()
    assert len(replayed) < 5
    assert_as_if_built_at_once(history.trail, tmp_path / "fresh")


def ran_sql(minute, text):
    told = event(minute, "COMPLETE", f"r{minute}", ["db.s.u"])
    told["job"]["facets"] = {"sql": {"query": text, "dialect": "postgres"}}
    return told


def test_a_run_gets_the_write_when_its_staging_table_is_put_in_place(history, tmp_path):
    built = ran_sql(0, "create table db.s.t__dbt_tmp as select id from db.s.u")
    history.ingest("openlineage", [built]).ingest("sql", idle(1), dialect="postgres").datasets()
    renamed = statement(20, "svc", "alter table db.s.t__dbt_tmp rename to t")
    history.ingest("sql", [renamed], dialect="postgres")
    assert history.writes("s.t", "run_id") == [run_id("r0")]
    assert_as_if_built_at_once(history.trail, tmp_path / "fresh")


@pytest.mark.parametrize(
    "texts",
    [
        ["create table if not exists db.s.t as select id from db.s.u"],
        [
            "create table db.s.t__dbt_tmp as select id from db.s.u",
            "alter table db.s.t__dbt_tmp rename to t",
        ],
    ],
)
def test_a_repeated_run_means_the_same_after_a_checkpoint(history, tmp_path, texts):
    runs = [ran_sql(minute, text) for minute, text in enumerate(texts * 6)]
    history.ingest("openlineage", runs[:-1]).datasets()
    history.ingest("openlineage", runs[-1:])
    assert_as_if_built_at_once(history.trail, tmp_path / "fresh")


def test_lineage_is_in_order_of_name_whichever_table_came_first(history):
    for minute, source in enumerate("za"):
        copy = statement(minute, "ann", f"insert into s.t select * from s.{source}")
        history.ingest("sql", [copy], dialect="postgres").datasets()
    assert history.trail.lineage("s.t")["source"].to_list() == ["db.s.a", "db.s.z"]


def test_a_script_gives_way_to_its_late_children(history, tmp_path):
    def job(minute, kind, text, **more):
        row = {"job_id": f"j{minute}", "project_id": "p", "user_email": "ann", "state": "DONE"}
        times = dict.fromkeys(("creation_time", "start_time", "end_time"), at(minute))
        return row | times | {"job_type": "QUERY", "statement_type": kind, "query": text, **more}

    text, others = "select * from d.t", [job(n, "SELECT", "select 1") for n in range(1, 30)]
    script = job(0, "SCRIPT", f"{text}; select * from d.skipped")
    assert history.ingest("bigquery", [script, *others[:12]]).reads("d.t", "query_id") == ["j0"]
    history.ingest("bigquery", [job(40, "SELECT", text, parent_job_id="j0")])
    assert history.reads("d.t", "query_id") == ["j40"]
    history.ingest("bigquery", others[12:])
    assert_as_if_built_at_once(history.trail, tmp_path / "fresh")
